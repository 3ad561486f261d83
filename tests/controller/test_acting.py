"""Our victims go, Kueue's stay, and the preemptor starts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from reprieve_models.control import ControlRecord
from tests import builders as b
from tests.controller.real_kueue import MERGE
from tests.controller.scenes import by, crowded, fill, smalls
from tests.controller.stand_in import condition
from tests.programs import REPRIEVE, Program, metric, reprieve


def test_one_eviction_instead_of_four(site):
    crowded(site, drain=1)
    controller = site.control()
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0")

    (record,) = controller.records()
    assert ControlRecord(**record).action == "evict"
    assert (record["victims"], record["kueue_victims"]) == (["a/big-0"], smalls())
    assert (record["evictions_spared"], record["queue"], record["proof"]) == (3, "a", "optimal")

    victim, uid = site.workload("a/big-0"), site.workload("a/urgent")["metadata"]["uid"]
    evicted, preempted = condition(victim, "Evicted"), condition(victim, "Preempted")
    assert (evicted["reason"], preempted["reason"]) == ("Preempted", "InClusterQueue")
    assert f"(UID: {uid}, JobUID: " in evicted["message"] == preempted["message"]
    assert evicted["observedGeneration"] == victim["metadata"]["generation"]
    assert [each["count"] for each in victim["status"]["schedulingStats"]["evictions"]] == [1]

    assert "urgent" in site.until(lambda: site.events("a/big-0"))["Preempted"]
    assert (
        "1 eviction instead of Kueue's 4" in site.until(lambda: site.events("a/urgent"))["PreemptedWorkload"]
    )
    assert metric(controller, "reprieve_control_evictions_total", queue="a") == 1
    assert metric(controller, "reprieve_control_evictions_spared_total", queue="a") == 3
    assert metric(controller, "reprieve_control_decision_seconds_count") == 1

    site.finish("a/urgent")
    site.starts("a/big-0")
    site.submit("a/next", 8)
    site.starts("a/next")
    assert site.workload("a/big-0")["status"]["schedulingStats"]["evictions"][0]["count"] == 2
    assert controller.stop() == 0
    assert "sparing 3 evictions" in controller.log


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_nobody_takes_the_room_while_victims_drain_unevenly(site, strategy):
    site.open(b.flavor(), b.queue("a", 8, queueingStrategy=strategy), b.queue("b", 8), b.queue("c", 0))
    site.run(("b/quick", 4, 21))
    site.run(("b/slow", 4, 20), drain=4)
    site.run(*((key, 1, 10) for key in smalls("b", 8)))
    controller = site.control()
    site.submit("a/owner", 8)
    controller.record("evict")
    site.submit("c/rival", 4, priority=50)
    site.starts("a/owner")
    assert site.evicted() == by("reprieve", "b/quick", "b/slow")
    assert [each["action"] for each in controller.records() if each["preemptor"] == "a/owner"] == ["evict"]


def test_the_audit_tells_our_evictions_from_kueues(site):
    crowded(site)
    folder, kubeconfig = site.folder / "recording", site.plane.kubeconfig("reprieve")
    recorder = Program(site.folder, "record", *REPRIEVE, "record", folder, f"--kubeconfig={kubeconfig}")
    site.stack.enter_context(recorder).said("recording")
    controller = site.control()
    site.submit("a/first", 4)
    site.starts("a/first")
    controller.stop()
    site.submit("a/second", 4)
    site.starts("a/second")
    recorder.stop()
    decisions = json.loads(reprieve(site.folder, "audit", folder, "-ojson").stdout)["decisions"]
    assert [(each["chosen_by"], len(each["victims"])) for each in decisions] == [
        ("reprieve", 1),
        ("scheduler", 4),
    ]
    assert {each["verdict"] for each in decisions} == {"optimal"}


def test_fair_sharing(site):
    strategies = b.fair_sharing("LessThanOrEqualToFinalShare", "LessThanInitialShare")
    site.open(b.flavor(), b.queue("a", 0), b.queue("b", 0), b.queue("idle", 8), configuration=strategies)
    fill(site, "b", drain=1)
    site.control()
    site.submit("a/fair", 4, priority=0)
    site.starts("a/fair")
    assert site.evicted() == by("reprieve", "b/big-0")
    assert condition(site.workload("b/big-0"), "Preempted")["reason"] == "InCohortFairSharing"


def test_topology(site):
    topology, flavor = b.topology()
    flavor["spec"]["nodeLabels"] = {b.RACK: "r1"}
    site.open(topology, flavor, b.queue("a", 16), b.node("n1", 4), b.node("n2", 4))
    one_node = {"topologyRequest": {"required": b.HOST}}
    fill(site, **one_node)
    site.control()
    site.submit("a/urgent", 4, **one_node)
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0")


def test_two_flavors(site):
    site.open(b.flavor("a"), b.flavor("b"), b.queue("a", {"a": {b.GPU: 4}, "b": {b.GPU: 4}}))
    site.run(*((key, 1, 10) for key in smalls()))
    site.run(("a/big", 4, 20), drain=2)
    controller = site.control()
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big")
    assert controller.record("evict")["kueue_victims"] == smalls()


def test_twenty_preemptors_at_once_are_all_answered(site):
    queues = [f"q{each}" for each in range(20)]
    site.open(b.flavor(), *(b.queue(name, {"a": {b.GPU: (4, 0)}}) for name in queues))
    site.run(("q0/first", 0, 0))
    with ThreadPoolExecutor(5) as pool:
        jobs = (("big", 2, 20), ("small-0", 1, 10), ("small-1", 1, 10))
        list(pool.map(lambda queue: site.run(*((f"{queue}/{name}", *rest) for name, *rest in jobs)), queues))
    controller = site.control()
    for queue in queues:
        site.submit(f"{queue}/urgent", 2)
    site.starts(*(f"{queue}/urgent" for queue in queues))
    answers = {each["queue"]: each["action"] for each in reversed(controller.records())}
    assert sorted(answers) == sorted(queues)
    ours = {queue for queue, action in answers.items() if action == "evict"}
    theirs = [key for queue in set(queues) - ours for key in smalls(queue, 2)]
    assert ours
    assert site.evicted() == by("reprieve", *(f"{queue}/big" for queue in ours)) | by("kueue", *theirs)


def test_a_protection_is_kept_even_by_a_larger_plan(site):
    site.open(b.flavor(), b.queue("a", 8))
    site.run(*((key, 1, 30) for key in smalls()), ("a/young", 4, 1))
    controller = site.control("--protect=min-runtime=10m")
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", *smalls())
    assert controller.record("evict")["evictions_spared"] == -3
    assert metric(controller, "reprieve_control_evictions_added_total") == 3


@pytest.mark.parametrize("flag", ["--cohort=inner", "--selector=trial=yes"])
def test_outside_its_scope_nothing_is_refused(site, flag):
    covered = b.queue("a", {"a": {b.GPU: (8, 0)}}, cohort="inner")
    covered[0]["metadata"]["labels"] = {"trial": "yes"}
    site.open(b.flavor(), b.cohort("inner", "all"), covered, b.queue("b", {"a": {b.GPU: (8, 0)}}))
    fill(site, "a")
    fill(site, "b")
    controller = site.control(flag)
    assert site.heartbeat()["queues"] == ["a"]
    site.submit("a/urgent", 4)
    site.submit("b/urgent", 4)
    site.starts("a/urgent", "b/urgent")
    assert site.evicted() == by("reprieve", "a/big-0") | by("kueue", *smalls("b"))
    assert [each["queue"] for each in controller.records()] == ["a"]


def test_a_conflict_is_planned_for_again(site):
    crowded(site, bigs=2, drain=2)
    controller = site.control(conflicts=[2])
    site.submit("a/urgent", 8)
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0", "a/big-1")
    assert [each["evictions_spared"] for each in controller.records()] == [7, -1]


@pytest.mark.parametrize("event", ["the preemptor leaves", "room appears"])
def test_a_plan_stops_when_it_is_no_longer_needed(site, event):
    site.open(b.flavor(), b.queue("a", 20))
    site.run(("a/important", 4, 30), priority=200)
    fill(site, bigs=2, drain=8)
    controller = site.control(linger_after=1)
    site.submit("a/urgent", 8)
    controller.said("lingering")
    if event == "room appears":
        site.finish("a/important")
    else:
        inactive = {"spec": {"active": False}}
        site.plane.send("PATCH", site.address(site.workload("a/urgent")), inactive, headers=MERGE)
    assert len(controller.record("evict")["victims"]) == 1
    assert [who for key, who in site.evicted().items() if key != "a/urgent"] == ["reprieve"]
