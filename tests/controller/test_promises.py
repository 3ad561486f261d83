"""The controller keeps its promises in any order of arrivals, finishes and faults."""

from collections import Counter

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from reprieve.contract.protections import parse_protections
from reprieve.patience import Patience
from tests import builders as b
from tests.controller.old_faults import FAULTS
from tests.controller.promises import HUNG_S, PROTECTED, PROTECTION, Promises
from tests.controller.world import MISHAPS, World

SEEN = Counter()
QUEUES = st.sampled_from("aab")
DRAINS = st.sampled_from([0, 0, 2, 4, 7, HUNG_S])
LABELS = st.sampled_from([None, None, None, PROTECTED])
SIZES, PRIORITIES = st.sampled_from([1, 2, 4, 4, 8]), st.sampled_from([0, 50, 100, 100])
PAUSES = st.sampled_from([0, 0.25, 0.25, 1, 3])
FAULTS_OF_A_DECISION = ["slow search", "slow-writes", *MISHAPS]
PATIENCE = Patience(wait_per_gpu_hour_s=36000, max_hold_s=12)

BY_LABEL, YOUNG = {"doNotEvict": {"matchLabels": PROTECTED}}, {"minRuntime": "25s"}
RULES = st.sampled_from([BY_LABEL, YOUNG, BY_LABEL | {"soft": True}, YOUNG | {"soft": True}])
POLICIES = st.fixed_dictionaries(
    {"protections": st.lists(RULES, min_size=1, max_size=2)},
    optional={
        "clusterQueues": st.sampled_from([["a"], ["b"]]),
        "objective": st.sampled_from(["fewest", "balanced"]),
    },
)

LINE = {
    "gpus": st.sampled_from([4, 8, 9, 2]),
    "priority": PRIORITIES,
    "sizes": st.lists(st.sampled_from([1, 2, 3]), min_size=1, max_size=3),
    "frees": st.booleans(),
}
DECISION = {"gpus": st.sampled_from([4, 2, 8]), "pause": st.sampled_from([6, 0, 1])}
RESTART = {
    "sizes": st.tuples(st.sampled_from([1, 2, 4]), st.sampled_from([4, 8])),
    "seconds": st.sampled_from([1, 7, 12]),
}
START = {
    "strict": st.sampled_from([False, False, False, True]),
    "reclaim": st.sampled_from(["Any", "LowerPriority"]),
    "patient": st.booleans(),
    "spare": st.sampled_from([0, 0, 0, 1, 3]),
    "large": st.tuples(st.sampled_from([4, 0, 7, HUNG_S]), LABELS),
    "small": st.lists(st.tuples(QUEUES, DRAINS), min_size=4, max_size=4),
    "protected": st.sampled_from([3, 2, None]),
    "policy": st.none(),
}
HOLDING = {"patient": st.just(True), "strict": st.just(False), "protected": st.none()}
HANGING = {"large": st.just((HUNG_S, None)), "small": st.just([("a", 0)] * 4), "protected": st.none()}
OPENINGS = {
    "a line": (START, "arrive_in_a_line", LINE),
    "a line behind a hold": (START | HOLDING | {"spare": st.integers(0, 3)}, "arrive_in_a_line", LINE),
    "a policy": (START | {"policy": POLICIES}, "arrive_in_a_line", LINE),
    "a policy and a fault": (
        START | {"policy": POLICIES},
        "arrive_and_fail",
        {"fault": st.sampled_from(FAULTS_OF_A_DECISION), **DECISION},
    ),
    "a hung victim": (START | HANGING, "arrive", {"jobs": st.just([("a", 4, 100, 0, 1)])}),
    "a restart": (
        START | {"patient": st.just(False), "spare": st.just(0)},
        "kueue_restarts_between_two_arrivals",
        RESTART,
    ),
    "a restart during a hold": (START | HOLDING, "kueue_restarts_between_two_arrivals", RESTART),
    **{
        each: (START, "arrive_and_fail", {"fault": st.just(each), **DECISION})
        for each in FAULTS_OF_A_DECISION
    },
}
"""A cluster, and the first rule with its arguments. By chance alone, the two would seldom meet."""


class Cluster(RuleBasedStateMachine):
    """`Promises` checks P1 to P6 at every tick of the clock, and so after every step."""

    world = opening = None

    @initialize(data=st.data())
    def open(self, data):
        start, name, arguments = OPENINGS[self.opening]
        self._fill(**data.draw(st.fixed_dictionaries(start)))
        getattr(self, name)(**data.draw(st.fixed_dictionaries(arguments)))
        self.world.run(data.draw(st.sampled_from([0, 0, 60])))

    def _fill(self, strict, reclaim, patient, spare, large, small, protected, policy):
        """Kueue takes the small and young jobs first, where an old and large one would often do."""
        strategy = "StrictFIFO" if strict else "BestEffortFIFO"
        self.world = world = World(
            b.flavor(),
            b.queue("a", 8 + spare, reclaim=reclaim, queueingStrategy=strategy),
            b.queue("b", 3, reclaim=reclaim),
            patience=PATIENCE if patient else None,
            protections=parse_protections([] if protected is None or policy else [PROTECTION]),
            longest_drain_s=8,
        )
        if policy:
            world.server.put_policy(b.policy(**policy))
        self.promises, self.jobs = Promises(world), 0
        world.start(("a/older", 3))
        world.start(("a/large", 4), drain=large[0], labels=large[1])
        for number, (queue, drain) in enumerate(small):
            labels = PROTECTED if number == protected else None
            world.start((f"{queue}/small-{number}", 1), drain=drain, labels=labels)
        world.run(7)

    @rule(jobs=st.lists(st.tuples(QUEUES, SIZES, PRIORITIES, DRAINS, PAUSES), min_size=1, max_size=3))
    def arrive(self, jobs):
        for queue, gpus, priority, drain, pause in jobs:
            self.jobs += 1
            self._submit(f"{queue}/job-{self.jobs}", gpus, priority, drain)
            self.world.run(pause)

    @rule(**LINE)
    def arrive_in_a_line(self, gpus, priority, sizes, frees):
        """Smaller jobs of the same priority follow a preemptor, and may pass it."""
        self.arrive([("a", gpus, priority, 0, 1)])
        if frees:
            self.finish(0, 0)
        self.arrive([("a", each, priority, 2, 0.25) for each in sizes])

    @rule(fault=st.sampled_from(FAULTS_OF_A_DECISION), **DECISION)
    def arrive_and_fail(self, fault, gpus, pause):
        """The fault meets the decision for a preemptor."""
        if fault == "slow search":
            self.world.search_s = 13 if gpus > 2 else 2.5
        elif fault in MISHAPS:
            self.world.mishaps.append(fault)
        else:
            self.world.befall(fault, 20)
        self.arrive([("a", gpus, 100, 0, pause)])

    @rule(**RESTART)
    def kueue_restarts_between_two_arrivals(self, sizes, seconds):
        """Kueue forgets which preemptor was the head of its queue, and that some are held."""
        self.arrive([("a", sizes[0], 50, 0, 1)])
        self.world.befall("kueue-down", seconds)
        self.arrive([("a", sizes[1], 100, 0, seconds + 1)])

    @rule(choice=st.integers(0, 20), pause=PAUSES)
    def finish(self, choice, pause):
        if running := sorted(self.world.running()):
            self.promises.on_both(lambda cluster: cluster.finish(running[choice % len(running)]))
        self.world.run(pause)

    @precondition(lambda self: self.world.server.policies)
    @rule(spec=POLICIES, name=st.sampled_from(["rules", "more"]), pause=PAUSES)
    def edit_a_policy(self, spec, name, pause):
        self.world.server.put_policy(b.policy(name, **spec))
        self.world.run(pause)

    @rule(seconds=st.sampled_from([2, 6, 14]))
    def wait(self, seconds):
        self.world.run(seconds)

    @rule(seconds=st.sampled_from([1, 8]), stale=st.sampled_from([0, 6]))
    def api_server_restarts(self, seconds, stale):
        """Kueue's watches take their time to come back."""
        self.world.befall("server-down", seconds)
        self.world.befall("kueue-stale", seconds + stale)
        self.world.run(1)

    @rule(
        fault=st.sampled_from(["dead", "paused", "slow-writes", "slow-watch", "kueue-stale"]),
        seconds=st.sampled_from([1, 4, 25]),
    )
    def fail(self, fault, seconds):
        self.world.befall(fault, min(seconds, 4) if fault == "kueue-stale" else seconds)

    def teardown(self):
        if self.world:
            self.world.mishaps.clear()
            self.world.run(6)
            self.world.run(
                120,
                until=lambda: (
                    not self.promises.episode and self.world.time > max([0, *self.world.until.values()]) + 14
                ),
            )
            SEEN.update(
                self.promises.seen + Counter(each.reason or each.action for each in self.world.records)
            )
            SEEN["protection"] += any(each.protection for each in self.world.logged("hold"))

    def _submit(self, key, gpus, priority, drain):
        self.promises.on_both(lambda cluster: cluster.submit(key, gpus, priority, drain))


def explore(opening, chance=1):
    """A line or a restart has more ways to go than a fault in one decision."""
    examples = settings().max_examples // (3 if opening in FAULTS_OF_A_DECISION else 1)
    chosen = settings(max_examples=examples, stateful_step_count=5, derandomize=False, print_blob=False)
    run_state_machine_as_test(seed(chance)(type("Seeded", (Cluster,), {"opening": opening})), settings=chosen)


def test_every_promise_holds():
    SEEN.clear()
    for opening in OPENINGS:
        explore(opening)
    assert not SEEN["unreadable"]
    assert all(
        SEEN[each]
        for each in ("ours", "passed", "in place", "gave way", "protection", "compared", "hold", "start")
    )


@pytest.mark.parametrize("fault", FAULTS, ids=lambda each: each.__name__)
def test_a_fault_that_is_put_back_is_found(fault, monkeypatch):
    """These are the very runs of the test above, with the opening that finds the fault."""
    promise, opening = fault(monkeypatch)
    with pytest.raises(AssertionError, match=promise):
        explore(opening)
