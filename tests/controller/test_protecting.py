"""Hard protections hold on every path, soft ones give way, and a policy is followed.

The test moves the clock.
"""

import pytest

from reprieve.contract.protections import parse_protections
from reprieve.controller import doubts
from reprieve.kueue.judging import attempt
from reprieve.kueue.judging.options import Scope
from reprieve.placement.matching import parse_selector
from tests import builders as b
from tests.controller.promises import PROTECTED, PROTECTION, Promises, is_held_for_protection
from tests.controller.scenes import by, smalls
from tests.controller.stand_in import condition
from tests.controller.world import World

SERVING = {"doNotEvict": {"matchLabels": PROTECTED}}


def under(rules, *queues, watched=True, **settings):
    world = World(b.flavor(), *queues, **settings)
    for each in filter(None, [rules]):
        world.server.put_policy(each)
    if watched:
        Promises(world)
    world.run(1)
    return world


def barred(rules=None, strategy="BestEffortFIFO", **settings):
    """Only a protected job could make room for a/urgent, and one GPU is free."""
    world = under(
        rules or b.policy("serving", SERVING), b.queue("a", 9, queueingStrategy=strategy), **settings
    )
    world.start(("a/serving", 8), labels=PROTECTED)
    world.submit("a/urgent", 4)
    return world


def starts(world, key, seconds):
    return world.run(seconds, until=lambda: key in world.running())


def is_waiting(world, key="a/urgent"):
    return is_held_for_protection(world.server.workloads[key])


def actions(world):
    return [each.action for each in world.records]


def status(world, name):
    found = world.server.policies[name]["status"]
    return (
        found["conditions"][0]["status"],
        found["conditions"][0]["reason"],
        found["clusterQueues"],
        found["problems"],
    )


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
@pytest.mark.parametrize(
    "settings", [{}, {"evictions_per_minute": 0}, {"time_limit": 0}, {"policy": "greedy"}]
)
def test_the_preemptor_waits_and_is_passed_and_starts_when_the_room_frees_itself(strategy, settings):
    world = barred(strategy=strategy, **settings)
    world.run(1)
    world.submit("a/small", 1, priority=0)
    assert starts(world, "a/small", 1)
    assert not starts(world, "a/urgent", 100)
    [hold] = world.logged("hold")
    assert hold.protection == "do-not-evict=tier=serving of PreemptionPolicy serving"
    assert ("StrictFIFO" in hold.message) == (strategy == "StrictFIFO")
    world.finish("a/serving")
    assert starts(world, "a/urgent", 1)
    assert world.evicted() == {}
    assert len(world.server.refusals) <= 2  # Kueue tries a Workload once more after its hold.


def test_a_flag_is_as_hard_as_a_policy():
    world = under(None, b.queue("a", 8), protections=parse_protections(PROTECTION))
    world.start(("a/serving", 8), labels=PROTECTED)
    world.submit("a/urgent", 4)
    assert not starts(world, "a/urgent", 30)
    assert is_waiting(world)


def test_a_minimum_running_time_delays_one_queues_eviction_and_not_anothers():
    policy = b.policy("patient", {"minRuntime": "100s"}, clusterQueues=["a"])
    world = under(policy, b.queue("a", 4, cohort=None), b.queue("b", 4, cohort=None))
    began = world.now()
    world.start(("a/young", 4), ("b/young", 4))
    world.submit("a/urgent", 4)
    world.submit("b/urgent", 4)
    assert starts(world, "b/urgent", 2)
    assert starts(world, "a/urgent", 110)
    assert 100 <= (world.server.evictions[-1].time - began).total_seconds() <= 102.5
    assert "until 2026-01-01 12:18:21Z" in world.logged("hold")[0].message


def test_it_starts_as_soon_as_a_plan_appears_that_kueue_would_not_choose():
    world = under(b.policy("young", {"minRuntime": "40s"}), b.queue("a", 8))
    world.start(("a/older", 4))
    world.run(20)
    world.start(("a/younger", 4))
    world.submit("a/urgent", 4)
    assert not starts(world, "a/urgent", 17)
    assert starts(world, "a/urgent", 5)
    assert world.evicted() == by("reprieve", "a/older")


def test_an_edit_takes_effect_at_once():
    world = barred()
    assert not starts(world, "a/urgent", 5)
    world.server.put_policy(b.policy("serving", {"doNotEvict": {"matchLabels": {"tier": "other"}}}))
    assert starts(world, "a/urgent", 2)


def test_a_successor_goes_on_with_the_wait():
    world = barred()
    world.run(2)
    world.befall("dead", 1)
    assert not starts(world, "a/urgent", 90)
    world.finish("a/serving")
    assert starts(world, "a/urgent", 1)


def test_with_no_controller_kueue_decides():
    world = barred()
    world.run(2)
    world.befall("dead", 1000)
    assert starts(world, "a/urgent", 45)
    assert world.evicted() == by("kueue", "a/serving")


def test_of_several_that_wait_the_one_that_kueue_ranks_first_starts():
    world = barred()
    world.run(1)
    world.submit("a/low", 8, priority=50)
    world.submit("a/high", 8, priority=200)
    world.run(3)
    world.finish("a/serving")
    assert starts(world, "a/high", 2)
    assert not world.run(5, until=world.evicted)


def test_a_soft_protection_gives_way_by_the_last_listed_and_the_victim_is_told():
    policy = b.policy("both", SERVING | {"soft": True}, {"minRuntime": "600s", "soft": True})
    world = under(policy, b.queue("a", 8))
    world.start(("a/batch", 4))
    world.start(("a/serving", 4), labels=PROTECTED)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 2)
    assert world.evicted() == by("reprieve", "a/batch")
    world.run(1)
    assert [each.protection for each in world.logged("gave-way")] == [
        "soft:min-runtime=600s of PreemptionPolicy both"
    ]
    assert [key for key, reason, _ in world.server.events if reason == "ProtectionOverruled"] == ["a/batch"]


def test_where_kueues_own_choice_gives_way_no_further_it_stands():
    world = barred(b.policy("serving", SERVING | {"soft": True}))
    assert starts(world, "a/urgent", 2)
    assert world.evicted() == by("kueue", "a/serving")


def test_a_soft_protection_gives_way_to_kueues_choice_where_no_plan_of_ours_is_safe(monkeypatch):
    monkeypatch.setattr(attempt, "_is_legal", lambda _: False)
    world = under(b.policy("serving", SERVING | {"soft": True}), b.queue("a", 8), watched=False)
    world.start(("a/batch", 4))
    world.start(("a/serving", 4), labels=PROTECTED)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 2)
    assert (world.evicted(), world.records[0].reason) == (by("kueue", "a/serving"), "protected")


def outside(*running, watched=True):
    """The queue b is outside the scope, and reclaims what the queue a has borrowed."""
    ours = b.queue("a", 4)
    ours[0]["metadata"]["labels"] = {"ours": "yes"}
    scope = Scope(labels=parse_selector("ours"))
    world = under(b.policy("serving", SERVING), ours, b.queue("b", 4), scope=scope, watched=watched)
    for key, labels in running:
        world.start((key, 4), labels=labels)
    world.submit("b/urgent", 4)
    return world


def test_a_preemptor_outside_the_scope_waits_too():
    world = outside(("a/one", PROTECTED), ("a/two", PROTECTED))
    assert not starts(world, "b/urgent", 60)
    world.finish("a/one")
    assert starts(world, "b/urgent", 1)


@pytest.mark.parametrize(("order", "chooser"), [(1, "reprieve"), (-1, "kueue")])
def test_and_gets_the_victim_that_is_not_protected(order, chooser):
    world = outside(*[("a/batch", None), ("a/serving", PROTECTED)][::order])
    assert starts(world, "b/urgent", 2)
    assert world.evicted() == by(chooser, "a/batch")


def test_a_hand_over_that_cannot_see_the_victims_still_keeps_the_protected(monkeypatch):
    monkeypatch.setattr(doubts, "unreadable_near", lambda *_: "something cannot be read")
    world = barred()
    assert not starts(world, "a/urgent", 100)
    assert (world.evicted(), is_waiting(world), world.records[0].reason) == ({}, True, "unreadable")
    assert len(world.logged("hold")) == 3
    world.finish("a/serving")
    assert starts(world, "a/urgent", 1)


def test_such_a_hand_over_lets_kueue_take_the_others(monkeypatch):
    monkeypatch.setattr(doubts, "unreadable_near", lambda *_: "something cannot be read")
    world = under(b.policy("serving", SERVING), b.queue("a", 8))
    world.start(("a/serving", 4), labels=PROTECTED)
    world.start(*((key, 1) for key in smalls()))
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 2)
    assert (world.evicted(), world.logged("hold")) == (by("kueue", *smalls()), [])


def test_in_doubt_kueue_does_not_at_once_evict_the_others_for_nothing(monkeypatch):
    monkeypatch.setattr(doubts, "mismatch", lambda *_: "Kueue says otherwise.")
    world = under(b.policy("serving", SERVING), b.queue("a", 8))
    world.start(("a/serving", 4), labels=PROTECTED)
    world.start(("a/batch", 4))
    world.submit("a/urgent", 8)
    world.run(15)
    assert (world.evicted(), is_waiting(world)) == ({}, True)


def test_one_that_cannot_be_held_is_refused_and_raises_the_alarm():
    world = under(b.policy("serving", SERVING), b.queue("a", 8), watched=False)
    world.start(("a/serving", 8), labels=PROTECTED)
    world.submit("a/urgent", 4)
    world.server.store(world.server.workloads["a/urgent"] | {"status": {"requeueState": {"count": 1}}})
    assert not starts(world, "a/urgent", 40)
    assert (actions(world), world.controller.gauges()["refused_workloads"]) == (["refuse"], 1)
    assert [reason for _, reason, _ in world.server.events] == ["ProtectionBlocksQueue"]
    world.finish("a/serving")
    assert starts(world, "a/urgent", 1)
    world.run(1)
    assert world.controller.gauges()["refused_workloads"] == 0


def test_a_protection_whose_plug_in_fails_protects_everybody():
    class Broken:
        name = "broken"

        def limits(self, candidates):
            raise RuntimeError

    world = under(None, b.queue("a", 8), watched=False, protections=[Broken()])
    world.start(("a/low", 8))
    world.submit("a/urgent", 4)
    assert not starts(world, "a/urgent", 10)


def test_patience_and_the_objective_are_those_of_the_preemptors_queue():
    patience = {"maxHold": "10s", "waitPerGpuHour": "10h"}
    policy = b.policy("slow", clusterQueues=["a"], patience=patience, objective="lost-work")
    world = under(policy, b.queue("a", 8, cohort=None), b.queue("b", 8, cohort=None), watched=False)
    for queue in "ab":
        world.start((f"{queue}/big", 4))
        world.run(10)
        world.start(*((key, 1) for key in smalls(queue)))
    world.submit("a/urgent", 4)
    world.submit("b/urgent", 4)
    assert starts(world, "b/urgent", 2)
    assert not starts(world, "a/urgent", 6)
    assert starts(world, "a/urgent", 6)
    assert world.evicted() == by("reprieve", "b/big") | by("kueue", *smalls("a"))


def test_a_saving_is_booked_to_the_queues_whose_jobs_it_spares_and_costs():
    world = under(None, b.queue("a", 8), b.queue("b", 0), b.queue("c", 0))
    world.start(("b/big", 4), *((key, 1) for key in smalls("c")))
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 2)
    [record] = world.logged("evict")
    assert {name: each.evictions_spared for name, each in record.by_queue.items()} == {"b": -1, "c": 4}
    assert sum(each.work_saved for each in record.by_queue.values()) == pytest.approx(record.work_saved)


def test_the_status_says_what_is_in_force_and_what_is_wrong():
    world = barred(b.policy("serving", SERVING, clusterQueues=["a", "aa"], objective="fewst"))
    world.server.put_policy(b.policy("nowhere", cohorts=["none"]))
    world.run(3)
    in_force, reason, queues, problems = status(world, "serving")
    assert (in_force, reason, queues, is_waiting(world)) == ("True", "HasProblems", ["a"], True)
    assert ["did you mean a?" in problems[0], "did you mean fewest?" in problems[1]] == [True, True]
    assert status(world, "nowhere")[:3] == ("False", "NoQueues", [])
    writes = len(world.server.history)
    world.run(5)
    assert len(world.server.history) == writes


def test_a_version_that_cannot_be_read_leaves_the_last_one_in_force():
    world = barred(watched=False)
    world.run(2)
    world.server.put_policy(b.policy("serving", {"fromALaterRelease": 1}))
    assert not starts(world, "a/urgent", 10)
    assert "its last version holds" in status(world, "serving")[3][0]


def test_a_policy_is_not_in_force_for_a_kueue_that_we_do_not_act_on():
    world = under(b.policy("serving", SERVING), b.queue("a", 8), version="v0.12.0", watched=False)
    world.run(2)
    assert status(world, "serving")[:2] == ("False", "Unsupported")
    assert condition(world.server.policies["serving"], "InForce")["message"].startswith("Kueue decides alone")
