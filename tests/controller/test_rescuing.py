"""Rescues and moves, with a clock that the test moves. `Promises` watches every tick."""

from typing import NamedTuple

import pytest

from reprieve.client.apiserver import ApiError
from reprieve.contract.protections import parse_protections
from reprieve.kueue.api.eviction import set_condition
from reprieve.patience import Patience
from tests import builders as b
from tests.controller.promises import HUNG_S, Promises, hosts_of
from tests.controller.scenes import by
from tests.controller.stand_in import condition, key_of
from tests.controller.world import Killed, World
from tests.kueue.rescuing import scenes
from tests.kueue.rescuing.scenes import gang

RACK_1 = ["b/new-n1", "b/new-n2", "b/old-n1", "b/old-n2"]
MOVED = ["b/on-n1", "b/on-n2"]


def opened(objects, drain=0, **settings):
    world = World(
        [e for e in objects if e["kind"] not in ("Workload", "Configuration")],
        **{"rescue": "Move", **settings},
    )
    for each in (each for each in objects if each["kind"] == "Workload"):
        world.add(each, drain)
    Promises(world)
    world.run(2)
    return world


def reclaimed_rack(drain=0, **settings):
    return opened(scenes.borrowed(), drain, **settings), gang(), RACK_1


def moved_jobs(drain=0, **settings):
    """Small jobs go to a node of their own, since any other room is needed."""
    objects = [*scenes.scattered(), scenes.node("n5", 3, "r3"), *b.queue("c", 3, cohort=None)]
    return opened(objects, drain, **settings), gang(), MOVED


def other_flavors(drain=0, **settings):
    queues, low, high = scenes.h100()
    world = opened(queues, **settings)
    world.add(low, drain)
    assert starts(world, "asr/low")
    assert world.logged("rescue")[0].message.endswith("with no eviction.")
    world.records.clear()
    return world, high, ["asr/low"]


SCENES = [reclaimed_rack, moved_jobs, other_flavors]
SMALL_QUEUE = {reclaimed_rack: "b", moved_jobs: "c", other_flavors: "asr"}


def starts(world, name, seconds=10):
    return world.run(seconds, until=lambda: name in world.running())


def held(world):
    found = [each for each in world.server.workloads.items() if each[0] not in world.having("Finished", ())]
    return {
        name
        for name, each in found
        if "requeueState" in each.get("status", {}) or condition(each, "Requeued").get("status") == "False"
    }


def evictions(world):
    return sorted(each.victim for each in world.server.evictions)


@pytest.mark.parametrize("drain", [0, 3, 50])
@pytest.mark.parametrize("scene", SCENES)
def test_it_starts_with_exactly_the_planned_evictions_while_small_jobs_arrive(scene, drain):
    world, waiting, planned = scene(drain)
    world.add(waiting)
    for number in range(12):
        world.submit(f"{SMALL_QUEUE[scene]}/small-{number}", 1, 0)
        world.run(0.5)
    assert key_of(waiting) in world.having("Admitted")
    world.run(drain + 3)
    [record] = world.logged("rescue")
    assert evictions(world) == sorted(record.victims) == planned
    assert world.evicted() == by("reprieve", *planned)
    assert record.evictions_spared == -len(planned)
    assert sorted(record.moved) == sorted(each.preemptor for each in world.logged("move"))
    assert set(record.moved) <= world.running()
    said = [
        condition(world.server.workloads[e], "QuotaReserved")["message"]
        for e in (key_of(waiting), *record.moved)
    ]
    assert [each.rpartition(", ")[2] for each in said] == [
        "in a rescue",
        *["after a move"] * len(record.moved),
    ]
    assert not held(world)


@pytest.mark.parametrize("mishap", ["killed", "reply lost", "request lost"])
@pytest.mark.parametrize("drain", [0, 15])
@pytest.mark.parametrize("scene", SCENES)
def test_whatever_befalls_each_write_the_rescue_is_finished(scene, drain, mishap):
    for write in range(20):
        world, waiting, planned = scene(drain)
        world.mishaps = [""] * write + [mishap]
        world.add(waiting)
        assert starts(world, key_of(waiting), 25), write
        world.run(
            40, until=lambda w=world: not held(w) and not w.having("Evicted") & w.having("QuotaReserved")
        )
        assert evictions(world) == planned, write
        assert scene is not moved_jobs or set(MOVED) <= world.running(), write
        assert not held(world), write
        if world.mishaps:
            break
    assert len(planned) + 2 < write < 19


@pytest.mark.parametrize("write", range(4))
@pytest.mark.parametrize("scene", SCENES[:2])
def test_with_no_successor_every_hold_ends_and_no_quota_is_exceeded(scene, write):
    world, waiting, _ = scene(3)
    running = world.running()
    world.mishaps = [""] * write + ["killed"]
    world.add(waiting)
    world.run(5, until=lambda: world.has("dead"))
    world.befall("dead", 100)
    world.run(50)
    assert not held(world)
    assert key_of(waiting) in world.running() or world.running() == running


def test_it_is_off_by_default_and_a_policy_switches_it_on():
    world, waiting, _ = moved_jobs(rescue=None)
    world.add(waiting)
    assert not starts(world, "a/gang")
    world.server.put_policy(b.policy(rescue="Evict"))
    assert not starts(world, "a/gang")
    world.server.put_policy(b.policy(rescue="Move", clusterQueues=["a"]))
    assert starts(world, "a/gang")


def test_a_victim_keeps_its_place_in_line():
    world, waiting, planned = reclaimed_rack()
    world.add(waiting)
    world.run(5)
    assert {condition(world.server.workloads[each], "Evicted")["reason"] for each in planned} == {"Preempted"}


def test_a_newcomer_that_takes_a_moved_jobs_place_is_reported():
    world = opened([*scenes.scattered(), *b.queue("d", 4)], 5)
    world.add(gang())
    assert starts(world, "a/gang")
    world.submit("d/quick", 4)
    world.run(8)
    [lost], [placed] = world.logged("move-lost"), world.logged("move")
    assert sorted([lost.preemptor, placed.preemptor]) == MOVED
    assert (lost.preemptor, "MoveLost") in {each[:2] for each in world.server.events}
    assert not held(world)


def test_no_admission_is_written_into_room_that_was_taken_after_the_evictions():
    world, waiting, _ = moved_jobs()
    thief = b.running("c/thief", 1, 500, minutes=0, hosts=["n1"])
    world.when(lambda: len(world.server.evictions) == 2, lambda: world.add(thief))
    world.add(waiting)
    world.run(20)
    assert "a/gang" not in world.running()
    assert "We gave up" in world.logged("no-rescue")[0].message
    assert set(MOVED) <= world.running()
    assert not held(world)


class Crossing(NamedTuple):
    seconds_later: int
    protections: tuple
    undone: str


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    "crossing",
    [Crossing(0, (), "c/new"), Crossing(-2, (), "a/gang"), Crossing(0, ("min-runtime=1m",), "a/gang")],
)
def test_of_two_admissions_into_one_room_the_later_is_undone(crossing, is_killed):
    world, waiting, _ = moved_jobs(drain=20, protections=parse_protections(crossing.protections))

    def admit_a_newcomer():
        minutes = (b.NOW - world.now().replace(microsecond=0)).total_seconds() - crossing.seconds_later
        world.add(b.running("c/new", 1, 500, minutes=minutes / 60, hosts=["n1"]))
        if is_killed:
            world.befall("dead", 1)
            raise Killed

    world.when(lambda: "a/gang" in world.running(), admit_a_newcomer)
    world.add(waiting)
    world.run(14)
    assert evictions(world) == sorted([*MOVED, crossing.undone])
    assert [each.victims for each in world.logged("undo")] == [[crossing.undone]]
    assert not world.logged("overruled")


def test_a_newcomer_that_overdraws_the_cohort_is_undone_and_no_moved_job():
    world = opened([*scenes.scattered(), scenes.node("n5", 4, "r3")])
    crossed = b.running("a/next", 4, minutes=0, hosts=["n5"])

    def admit_a_newcomer():
        moment = condition(world.server.workloads["a/gang"], "QuotaReserved")["lastTransitionTime"]
        condition(crossed, "QuotaReserved")["lastTransitionTime"] = moment
        world.add(crossed)

    world.when(lambda: len(world.logged("move")) == 2 and not held(world), admit_a_newcomer)
    world.add(gang())
    world.run(14)
    assert [each.victims for each in world.logged("undo")] == [["a/next"]]
    assert {"a/gang", *MOVED} <= world.running()


def test_a_strict_fifo_head_is_not_held_so_nobody_passes_it():
    world = opened([*scenes.scattered(queueingStrategy="StrictFIFO")])
    world.add(gang())
    world.submit("a/behind", 1, 0)
    assert starts(world, "a/gang")
    assert not any(condition(e, "Requeued") for e in world.server.history if e["metadata"]["name"] == "gang")
    assert "a/behind" not in world.running()


def test_an_admission_that_kueue_erases_is_written_again():
    world = opened(scenes.borrowed(queueingStrategy="StrictFIFO"), 2)

    def erase():
        pending = next(each for each in reversed(world.server.history[:-1]) if key_of(each) == "a/gang")
        world.server.store(pending)

    world.when(lambda: "a/gang" in world.running(), erase)
    world.add(gang())
    world.run(10)
    assert "a/gang" in world.having("Admitted")
    assert evictions(world) == RACK_1


def test_a_moved_job_that_never_stops_keeps_no_other_waiting():
    objects = scenes.scattered()
    world = opened([each for each in objects if each is not scenes.named(objects, "on-n1")])
    world.add(scenes.named(objects, "on-n1"), HUNG_S)
    world.add(gang())
    world.run(100)
    assert {"a/gang", "b/on-n2"} <= world.running()
    assert set(hosts_of(world.server.workloads["b/on-n2"])) < {"n3", "n4"}


def test_patience_puts_a_rescue_off_and_holds_nobody():
    world, waiting, _ = reclaimed_rack(patience=Patience(max_hold_s=20))
    world.add(waiting)
    assert not starts(world, "a/gang", 18)
    assert not held(world)
    assert starts(world, "a/gang", 5)


def test_the_senior_of_two_gangs_gets_the_only_rack():
    world, *_ = reclaimed_rack()
    world.add(gang("a/junior", priority=1))
    world.add(gang("a/senior", priority=2))
    world.run(10)
    assert [each.preemptor for each in world.logged("rescue")] == ["a/senior"]


def test_a_gang_that_ends_halfway_leaves_nobody_held():
    world, waiting, _ = reclaimed_rack()
    running = world.running()
    world.when(lambda: len(world.server.evictions) == 2, lambda: world.finish("a/gang"))
    world.add(waiting)
    world.run(6)
    assert (len(evictions(world)), world.running(), held(world)) == (2, running, set())


@pytest.mark.parametrize("cause", ["counts more", "reason of its own", "--configuration"])
def test_it_says_once_why_it_does_not_rescue(cause):
    world, waiting, _ = reclaimed_rack(configuration=cause != "--configuration")
    waiting["status"] = {}
    if cause == "counts more":
        waiting["status"]["resourceRequests"] = [{"name": "main", "resources": {b.GPU: "16", "cpu": "1"}}]
    elif cause == "reason of its own":
        set_condition(waiting, "QuotaReserved", False, "Pending", b.NOW, "A webhook says no")
        world.befall("kueue-stale", 100)
    world.add(waiting)
    world.run(70)
    [record] = world.logged("no-rescue")
    assert cause in record.message
    assert [each[:2] for each in world.server.events] == [("a/gang", "NotRescued")]
    assert not evictions(world)


def test_before_many_evictions_those_that_would_take_the_room_are_held():
    objects = [each for each in scenes.borrowed() if each["kind"] != "Workload"]
    places = [(number, node) for number in range(4) for node in scenes.NODES]
    world = opened([*objects, *(b.running(f"b/{e}-{n}", 2, minutes=10 + n, hosts=[e]) for n, e in places)])
    world.submit("b/rival", 2, 0)
    world.submit("b/giant", 9, 0)
    world.when(
        lambda: len(world.server.evictions) == 2, lambda: (world.befall("waiting", 2), world.pass_time(1.5))
    )
    world.add(gang())
    world.run(10)
    assert "a/gang" in world.running()
    assert len(evictions(world)) == 8
    assert {key for key, reason, _ in world.server.events if reason == "Released"} == {
        "b/rival",
        *evictions(world),
    }
    assert not held(world)


def test_nobody_is_evicted_for_an_admission_that_would_be_refused():
    world, waiting, _ = reclaimed_rack()
    serve = world.server.serve

    def refuse(method, path, body, *rest):
        if "gang" in path and body and "admission" in body["status"]:
            raise ApiError("a webhook says no", 403)
        return serve(method, path, body, *rest)

    world.server.serve = refuse
    world.add(waiting)
    world.run(120)
    assert ["a webhook says no" in each.message for each in world.logged("no-rescue")] == [True] * 3
    assert (evictions(world), held(world), world.controller.troubles.now) == ([], set(), {})


def test_a_protection_that_raises_keeps_the_veto_armed():
    class Raises:
        name = "raises"

        def limits(self, candidates):
            raise RuntimeError("out of order")

    world, waiting, _ = reclaimed_rack(protections=[Raises()])
    world.add(waiting)
    world.run(10)
    [record] = world.logged("no-rescue")
    assert "out of order" in record.message
    assert (evictions(world), world.controller.troubles.now) == ([], {})
