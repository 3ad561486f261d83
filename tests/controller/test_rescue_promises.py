"""Rescues keep the promises in any order of arrivals, finishes and faults."""

from collections import Counter

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from reprieve.contract.protections import parse_protections
from reprieve.controller.settling import Settler
from tests import builders as b
from tests.controller import test_promises as drawn
from tests.controller.promises import HUNG_S, PROTECTED, PROTECTION, Promises, hosts_of
from tests.controller.stand_in import condition
from tests.controller.world import MISHAPS, World
from tests.kueue.rescuing import scenes

SEEN = Counter()
GANG = {
    "shape": st.sampled_from([(8, 2), (8, 2), (8, 1), (4, 4)]),
    "mishap": st.sampled_from(["", *MISHAPS[1:], "slow-watch", "crossed"]),
    "write": st.integers(0, 5),
    "arrivals": st.lists(st.tuples(drawn.QUEUES, st.sampled_from([1, 2, 4]), drawn.PAUSES), max_size=3),
}


class Racks(drawn.Cluster):
    """The rules of the other machine all apply here too, on two racks in which gangs need a rescue."""

    @initialize(data=st.data())
    def open(self, data):
        scene = data.draw(st.sampled_from([scenes.borrowed, scenes.scattered]))
        strategy = data.draw(st.sampled_from(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"]))
        objects = scene(queueingStrategy=strategy)
        self.world = world = World(
            [each for each in objects if each["kind"] not in ("Workload", "Configuration")],
            rescue=data.draw(st.sampled_from(["Move", "Move", "Evict"])),
            protections=parse_protections(data.draw(st.sampled_from([[], [PROTECTION]]))),
            longest_drain_s=8,
        )
        for each in (each for each in objects if each["kind"] == "Workload"):
            drain = data.draw(st.sampled_from([0] * 6 + [2, 4, 7] * 3 + [HUNG_S]))
            world.add(each, drain, data.draw(st.sampled_from([None] * 7 + [PROTECTED])))
        self.promises, self.jobs = Promises(world), 0
        world.run(7)
        self.a_gang_arrives(**data.draw(st.fixed_dictionaries(GANG)))

    @rule(**GANG)
    def a_gang_arrives(self, shape, mishap, write, arrivals):
        """The mishap meets one of the writes of its rescue, while others arrive."""
        self.jobs += 1
        name = f"a/gang-{self.jobs}"
        self.promises.on_both(lambda cluster: cluster.add(scenes.gang(name, *shape)))
        self.world.run(0.75)
        if mishap == "slow-watch":
            self.world.befall(mishap, 4)
        elif mishap == "crossed":
            self.world.when(lambda: self._is_rescued(name), lambda: self._admit_beside(name, write - 2))
        else:
            self.world.mishaps += [""] * write + [mishap]
        self.arrive([(queue, gpus, 0, 2, pause) for queue, gpus, pause in arrivals])

    def _is_rescued(self, name):
        return "in a rescue" in condition(self.world.server.workloads[name], "QuotaReserved").get(
            "message", ""
        )

    def _admit_beside(self, name, seconds_later):
        """Play a cycle of Kueue's that has not seen our admission."""
        world = self.world
        minutes = ((b.NOW - world.now().replace(microsecond=0)).total_seconds() - min(seconds_later, 0)) / 60
        world.add(
            b.running(
                f"b/beside-{self.jobs}",
                1,
                minutes=minutes,
                hosts=[min(hosts_of(world.server.workloads[name]))],
            )
        )

    def teardown(self):
        super().teardown()
        if world := self.world:
            world.run(60, until=lambda: not self._held())
            assert not self._held(), "P3: a rescue leaves a job held"
            SEEN.update(self.promises.seen + Counter(each.action for each in world.records))

    def _held(self):
        waiting = (
            self.world.server.workloads.keys()
            - self.world.having("QuotaReserved", ())
            - self.world.having("Finished", ())
        )
        said = (condition(self.world.server.workloads[each], "Requeued") for each in waiting)
        return [each for each in said if each.get("status") == "False" and "rescue" in each["message"]]


def explore(chance=1):
    chosen = settings(
        max_examples=settings().max_examples * 2 // 3,
        stateful_step_count=4,
        derandomize=False,
        print_blob=False,
    )
    run_state_machine_as_test(seed(chance)(type("Seeded", (Racks,), {})), settings=chosen)


def test_every_promise_holds_with_rescues():
    SEEN.clear()
    explore()
    assert all(SEEN[each] for each in ("rescued", "moved", "move", "move-lost", "undone")), SEEN


def test_the_same_runs_find_a_controller_that_does_not_look_again(monkeypatch):
    monkeypatch.setattr(Settler, "_is_alone", lambda *_: True)
    with pytest.raises(AssertionError, match="P1"):
        explore()
