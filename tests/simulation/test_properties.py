"""What holds in every replay, on random queues and jobs."""

import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.replay.scheduler import Scheduler
from reprieve.simulation.report.figures import run_of, warnings_of
from reprieve.simulation.scenario import Arrival, JobSpec, Scenario
from reprieve.simulation.traces.jobs import one_pod_set
from tests import builders as b

CONTENDERS = contenders_of(["largest-first"], ["fewest", "least-lost-work"])
GREEDY = CONTENDERS[0]
contenders = st.sampled_from(CONTENDERS)


def random_queue(dice, name, flavors, resources, cohorts, spare):
    def line():
        nominal = dice.randint(0, 6) + spare
        return nominal, dice.choice([None, None, 2]), dice.choice([None, None, dice.randint(0, nominal)])

    reclaim = dice.choice(["Any", "Any", "LowerPriority", "Never"])
    fungibility = {
        "whenCanBorrow": dice.choice(["MayStopSearch", "TryNextFlavor"]),
        "whenCanPreempt": dice.choice(["MayStopSearch", "TryNextFlavor"]),
    }
    return b.queue(
        name,
        {flavor: {resource: line() for resource in resources} for flavor in flavors},
        cohort=dice.choice(cohorts),
        within=dice.choice(["LowerPriority", "LowerOrNewerEqualPriority", "Never"]),
        reclaim=reclaim,
        borrow={} if reclaim != "Never" and dice.random() < 0.2 else None,
        queueingStrategy=dice.choice(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"]),
        flavorFungibility=dice.choice([{}, {}, fungibility]),
    )


def random_nodes(dice, flavors):
    """Return two racks of small nodes. The flavors share them, or the second has no topology."""
    nodes = [
        b.node(f"n{n}", dice.choice([2, 3, 4]), f"r{n % 2}", allocatable={"cpu": "6"})
        for n in range(dice.randint(3, 5))
    ]
    placed = flavors[: dice.randint(1, 2)]
    others = (b.flavor(name, **({"topologyName": "site"} if name in placed else {})) for name in flavors[1:])
    return [*b.topology(), *others, *nodes]


def random_scenario(seed, racks=False, spare=0):
    """`spare` is added to each quota, so that nodes run out first."""
    dice = random.Random(seed)
    flavors, resources = dice.choice(["a", "a", "ab"]), [b.GPU, *dice.choice([[], [], ["cpu"], ["pods"]])]
    names, cohorts = "xyz"[: dice.randint(2, 3)], dice.choice([["all"], ["all"], ["all", "inner"]])
    cohorts = [*cohorts, None] if racks and dice.random() < 0.3 else cohorts
    objects = [
        *(random_nodes(dice, flavors) if racks else map(b.flavor, flavors)),
        b.cohort("all", quota=dice.choice([None, None, 2])),
        b.cohort("inner", "all"),
        *(random_queue(dice, name, flavors, resources, cohorts, spare) for name in names),
        *([b.fair_sharing()] if dice.random() < 0.25 else []),
    ]
    checkpoint, arrivals = dice.choice([0, 25, math.inf]), []
    for index, submitted in enumerate(sorted(dice.randrange(0, 200, 5) for _ in range(18))):
        requests = tuple((name, str(dice.choice([1, 1, 2, 3]))) for name in resources if name != "pods")
        queue, priority, pods = dice.choice(names), dice.randrange(3), dice.choice([1, 1, 2])
        level = dice.choice([None, b.RACK, b.RACK, b.HOST]) if racks else None
        spec = JobSpec(queue, "main", priority, one_pod_set(requests, pods, level))
        arrivals.append(
            Arrival(f"job-{index}", f"{index:02}", spec, submitted, dice.randrange(150), checkpoint)
        )
    costs = {"drain": dice.choice([0, 7]), "restart": dice.choice([0, 4])}
    return Scenario(b.cluster(*objects), [each._replace(**costs) for each in arrivals], 0, {})


scenarios = st.builds(random_scenario, st.integers(0, 10**9), st.booleans())


def outcome(replay):
    replay.run()
    return [(job.finished_at, job.evictions, job.lost) for job in replay.jobs]


class Watched(Replay):
    """Puts each admission to the checker, and counts each job's finishes."""

    def run(self):
        self.finishes = []
        super().run()
        return self

    def start(self, nominee):
        assignments = nominee.assignment.admission["podSetAssignments"]
        flavors = {each["name"]: each["flavors"] for each in assignments}
        proposal = reprieve.Proposal(flavors=flavors, placement=nominee.assignment.placement)
        cluster = self.decider.mirror.cluster(self.now, nominee.job)
        assert set(self.decider.mirror.jobs.values()) == {
            nominee.job,
            *(job for job in self.jobs if job.assignment),
        }
        assert reprieve.check(cluster, nominee.job.arrival.key, proposal).violations == []
        super().start(nominee)

    def _finish(self, job):
        self.finishes.append(job.arrival.key)
        super()._finish(job)


@given(scenarios, contenders)
def test_quota_and_nodes_are_never_exceeded(scenario, contender):
    run = run_of(Watched(scenario, contender).run(), 0)
    assert max(each.gpus_in_use for each in run.timeline) <= run.quota_gpus


@given(scenarios, contenders)
def test_every_job_ends_once_or_is_reported_unfinished(scenario, contender):
    replay = Watched(scenario, contender).run()
    run = run_of(replay, 0)
    assert sorted(replay.finishes + run.unfinished_jobs) == sorted(each.key for each in scenario.arrivals)
    assert run.unfinished == len(run.unfinished_jobs) == run.timeline[-1].waiting
    assert not any(job.assignment for job in replay.jobs)
    for job in replay.jobs:
        assert job.finished_at is None or job.finished_at >= job.arrival.submitted + job.arrival.duration


@given(scenarios, contenders)
def test_useful_and_lost_work_add_up_to_the_quota_held(scenario, contender):
    replay = Replay(scenario, contender)
    replay.run()
    run = run_of(replay, 0)
    assert run.useful_gpu_hours + run.lost_gpu_hours == pytest.approx(run.used_gpu_hours)
    for groups in (run.by_queue, run.by_priority):
        assert sum(each.lost_gpu_hours for each in groups.values()) == pytest.approx(run.lost_gpu_hours)
        assert sum(each.evictions for each in groups.values()) == run.timeline[-1].evictions
    assert not {"internal-error", "plugin-illegal", "plugin-failed"} & {w.code for w in warnings_of(replay)}


@settings(max_examples=15)
@given(st.integers(0, 10**9), contenders)
def test_a_seed_repeats_exactly(seed, contender):
    assert outcome(Replay(random_scenario(seed), contender)) == outcome(
        Replay(random_scenario(seed), contender)
    )


@given(scenarios, contenders)
def test_the_short_cuts_give_the_policys_own_answers(scenario, contender):
    assert outcome(Replay(scenario, contender)) == outcome(Replay(scenario, contender, short_cuts=False))


HARD = [
    [{"doNotEvict": {}}],
    [{"doNotEvict": {"matchLabels": {"tier": "serving"}}}],
    [{"minRuntime": "40s"}],
    [{"minRuntime": "20s"}, {"minRuntime": "45s"}, {"maxEvictions": 1}],
    [{"minRuntime": "30s", "withinNominal": True}, {"doNotEvict": {"matchLabels": {"tier": "serving"}}}],
]


def protected_scenario(seed):
    """Its jobs have few shapes, so that many twins wait. Half of the clusters are one plain cohort."""
    dice, scenario = random.Random(seed), random_scenario(seed, racks=seed % 7 == 0)
    specs, arrivals = [each.spec for each in scenario.arrivals[:6]], []
    for each in scenario.arrivals:
        labels = {"tier": dice.choice(["serving", "batch"])}
        withdrawn = each.submitted + dice.choice([math.inf, math.inf, 60])
        arrivals.append(
            each._replace(spec=dice.choice(specs), metadata={"labels": labels}, withdrawn=withdrawn)
        )
    covered = dice.choice([{}, {}, {"clusterQueues": ["x"]}])
    policy = b.policy("rules", *HARD[seed % len(HARD)], **covered)
    quota = {"a": {b.GPU: 6, "cpu": 7}}
    plain = [
        b.queue(name, quota, cohort="all", reclaim=dice.choice(["Any", "LowerPriority"])) for name in "xy"
    ]
    queues = scenario.queues.update([policy, *(plain if seed % 2 else ())])
    return replace(scenario, queues=queues, arrivals=arrivals)


@pytest.mark.parametrize("seed", range(20))
def test_the_short_cuts_hold_whom_the_controller_would_for_a_hard_protection(seed):
    scenario, controller = protected_scenario(seed), contenders_of([], [])[-1].governed({"careful"})
    assert outcome(Replay(scenario, controller)) == outcome(Replay(scenario, controller, short_cuts=False))


def test_kueue_has_victims_wherever_the_bounds_are_sure_of_it(monkeypatch):
    asked, checked = Scheduler._asked, []

    def watched(scheduler, job, now):
        nominee = asked(scheduler, job, now)
        if scheduler._bounds[job.shape].surely_evicts():
            checked.append(bool(nominee and nominee.victims))
        return nominee

    monkeypatch.setattr(Scheduler, "_asked", watched)
    for seed in range(1, 40, 2):
        Replay(protected_scenario(seed), GREEDY).run()
    assert set(checked) == {True}


def test_a_backlog_behind_protected_jobs_is_never_put_to_the_controller():
    arrivals = [
        Arrival(
            f"job-{n}", f"{n:03}", JobSpec("x", "main", min(n, 1), one_pod_set(((b.GPU, "1"),), 1)), n, 500, 0
        )
        for n in range(100)
    ]
    arrivals[0] = arrivals[0]._replace(duration=10**6)
    queues = b.cluster(b.flavor(), b.queue("x", 2), b.policy("rules", {"doNotEvict": {}}))
    replay = Replay(Scenario(queues, arrivals, 0, {}), contenders_of([], [])[-1].governed({"careful"}))
    assert [evictions for finished, evictions, _ in outcome(replay) if finished] == [0] * 100
    assert not replay.decider.seconds


def test_a_job_that_is_short_of_pods_stays_the_head_while_kueue_nominates_too_few_victims():
    """The short cut once parked such a job, and so let those behind it pass."""
    scenario = random_scenario(2295, racks=True)
    assert outcome(Replay(scenario, GREEDY)) == outcome(Replay(scenario, GREEDY, short_cuts=False))


class Spy:
    """Follows the greedy, and writes down all that it is shown."""

    name = "spy"

    def __init__(self):
        self.seen = []

    def propose(self, situation):
        names = [situation.workload, *(each.name for each in situation.candidates)]
        sources = [situation.cluster.source("Workload", name) for name in names]
        self.seen.append((situation.now.timestamp(), sources, situation.candidates.unsaved_s.tolist()))
        return situation.greedy if situation.check(situation.greedy).legal else None


@settings(max_examples=5)
@given(scenarios)
def test_a_policy_cannot_tell_how_long_a_job_will_run(scenario):
    def seen(extra):
        arrivals = [each._replace(duration=each.duration + extra) for each in scenario.arrivals]
        spy = Spy()
        Replay(replace(scenario, arrivals=arrivals), contenders_of([spy], [])[1]).run()
        return [each for each in spy.seen if each[0] < 200]

    assert seen(200) == seen(260)


@pytest.mark.parametrize("racks", [False, True])
def test_the_random_scenarios_are_eventful(racks):
    replays = [Replay(random_scenario(seed, racks), GREEDY) for seed in range(20)]
    outcomes = list(map(outcome, replays))
    assert sum(any(evictions for _, evictions, _ in each) for each in outcomes) >= 15
    assert 0 < sum(end is None for each in outcomes for end, _, _ in each) < 200
