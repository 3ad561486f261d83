"""The obstacle is named from the data: nodes, pods, the line, each of Kueue's features, and its faults."""

import pytest

import reprieve
from reprieve.diagnosis import overview
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, kinds, prose, why

NEW = "q/new"


def said(kind, reason, message, status="True", minutes=0):
    return b.condition(kind, minutes, reason) | {"status": status, "message": message}


def pod(name, gpus, node=None, **metadata):
    found = b.manifest(
        "Pod", name, b.pod_set(gpus)["template"]["spec"] | ({"nodeName": node} if node else {}), "q", "v1"
    )
    found["metadata"] |= metadata
    return found


def annotated(workload, **annotations):
    workload["metadata"]["annotations"] = {
        f"kueue.x-k8s.io/{k.replace('_', '-')}": v for k, v in annotations.items()
    }
    return workload


def test_an_admitted_job_whose_pods_are_unschedulable():
    stuck = pod("new-0", 8, annotations={"kueue.x-k8s.io/workload": "new"})
    stuck["status"] = {
        "conditions": [said("PodScheduled", "Unschedulable", "0/1 nodes are available", "False")]
    }
    found = why(b.flavor(), b.queue("q", 8), b.running(NEW, 8), stuck, b.node("n1", 4))
    assert found.status == "running" and "1 pod of it cannot be scheduled" in found.summary
    assert "0/1 nodes are available" in prose(found) and "largest node of flavor a has 4" in prose(found)


def test_a_job_that_fits_a_quota_above_the_hardware():
    scene = b.flavor(), b.queue("q", 16), b.running("q/old", 6), b.node("n1", 8)
    assert "would find no room" in why(*scene, b.pending(NEW, 4)).summary
    assert why(*scene, b.pending(NEW, 2)).reasons == []


def test_more_quota_is_no_fix_where_the_nodes_are_full():
    scene = b.flavor(), b.queue("q", 8), b.running("q/old", 8, 500), b.pending(NEW, 8)
    assert kinds(why(*scene, b.node("n1", 8))) == [["priority"]]
    assert kinds(why(*scene, b.node("n1", 16))) == [["quota"], ["priority"]]


def test_nodes_that_are_too_small_or_left_out_are_named():
    found = why(
        b.topology(), b.queue("q", 16), b.node("n1", 4), b.node("n2", unschedulable=True), b.pending(NEW, 8)
    )
    assert "node n1 has 4 GPUs" in prose(found) and "n2 (cordoned)" in prose(found)
    assert "adds up to 16 GPUs" in prose(found) and kinds(found)[0] == ["uncordon"]


@pytest.mark.parametrize(
    ("reclaim", "words"),
    [("LowerPriority", "for a job of priority above 100"), ("Never", "No other ClusterQueue's policy")],
)
def test_who_may_take_a_loan_back(reclaim, words):
    found = why(b.flavor(), b.queue("q", 1), b.queue("r", 8, reclaim=reclaim), b.pending(NEW, 4))
    assert found.status == "fits" and "borrows 3 of its 4 GPUs" in prose(found) and words in prose(found)


def test_the_room_goes_to_another_queue_first():
    scene = b.flavor(), b.queue("q", 0), b.queue("r", 4), b.pending("r/first", 4, 0), b.pending(NEW, 4)
    found = why(*scene)
    assert found.status == "behind" and "r/first" in found.summary
    assert reprieve.explain(b.cluster(*scene).update(found.fixes[0].objects), NEW).status == "fits"


def test_it_does_not_fit_now_if_it_must_preempt_once_others_have_started():
    found = why(
        b.flavor(),
        b.queue("q", 8),
        b.running("q/old", 4),
        b.pending("q/first", 4, minutes=9),
        b.pending(NEW, 4),
    )
    assert found.status == "preempts" and "evicts q/old" in found.summary


def test_an_eviction_is_told_with_names():
    message = "Preempted to accommodate a workload (UID: uid-r-big, JobUID: UNKNOWN) due to reclamation"
    conditions = [
        said("Evicted", "Preempted", message, minutes=5),
        said("Preempted", "InCohortReclamation", message),
    ]
    conditions.append(said("QuotaReserved", "Pending", message, "False"))
    victim = b.pending(NEW, 4) | {"status": {"conditions": conditions}}
    found = why(b.flavor(), b.queue("q", 0), b.queue("r", 4), b.running("r/big", 4), victim)
    assert "evicted at 2026-01-01 11:55:00Z to make room for r/big, which took back quota" in prose(found)
    assert "(r/big, " in found.scheduler_says


def test_a_hold_of_the_controller_says_until_when():
    held = said("Requeued", "AdmissionCheck", "Held by reprieve until 12:30 at the latest.", "False")
    workload = b.pending(NEW, 4) | {
        "status": {"conditions": [held], "requeueState": {"requeueAt": b.ago(-1)}}
    }
    found = why(b.flavor(), b.queue("q", 4), b.running("q/old", 4), workload)
    assert (found.status, found.reasons[0].code) == ("held", "held-by-reprieve") and "12:30" in prose(found)


def test_a_closed_preemption_gate():
    gated = b.pending(NEW, 4)
    gated["spec"]["preemptionGates"] = [{"name": "example.com/gate"}]
    config = b.configuration(featureGates={"MultiKueueOrchestratedPreemption": True})
    found = why(config, b.flavor(), b.queue("q", 4), b.running("q/old", 4), gated)
    assert (found.status, "example.com/gate is closed" in prose(found)) == ("held", True)
    assert "evicts q/old" in prose(found) and b.names(fix_by(found, "preemption-gate")) == ["q/old"]


def test_a_priority_boost_on_either_side():
    config, old = b.configuration(featureGates={"PriorityBoost": True}), b.running("q/old", 4, 100)
    new = annotated(b.pending(NEW, 4, 100), priority_boost="5")
    found = why(config, b.flavor(), b.queue("q", 4), annotated(old, priority_boost="50"), new)
    assert "priority 150, with a priority-boost of +50" in prose(found) and "counts as 105" in prose(found)
    assert fix_by(found, "priority").objects[0]["spec"]["priority"] == 146


def test_an_elastic_slice_needs_only_the_difference():
    grown = annotated(b.pending(NEW, 2, count=3), workload_slice_replacement_for="q/old")
    found = why(b.flavor(), b.queue("q", 5), b.running("q/old", 2, 100), grown)
    assert "needs a further 4 GPUs" in prose(found) and "from 5 to 6" in prose(found)


def test_a_failed_node_that_cannot_be_replaced():
    hurt = b.running(NEW, 8, 999, hosts=["gone"])
    hurt["status"]["conditions"].append(b.condition("Admitted"))
    hurt["status"]["unhealthyNodes"] = [{"name": "gone"}]
    found = why(b.topology(), b.node("n1"), b.queue("q", 16), b.running("q/old", 8, hosts=["n1"]), hurt)
    assert found.status == "blocked" and "never preempts" in prose(found) and "q/old (8)" in prose(found)


def test_fewer_pods_come_in_whole_slices():
    wish = {"podSetSliceRequiredTopology": b.HOST, "podSetSliceSize": 2}
    found = why(
        b.topology(), b.node("n1", 3), b.queue("q", 8), b.pending(NEW, 1, count=4, topologyRequest=wish)
    )
    assert fix_by(found, "fewer-pods").changes[0].message == "Run 2 pods instead of 4."


def test_a_pod_set_that_ends_the_scan():
    sets = [b.pod_set({"example.com/odd": 0}, name="first"), b.pod_set(1, name="second")]
    found = why(b.flavor(), b.queue("q", 4), b.pending(NEW, pod_sets=sets))
    assert "second gets no flavor" in prose(found) and found.fixes


def test_the_release_that_fixes_it_is_named():
    release = b.manifest("KueueRelease", "given", {"version": "v0.15.0"}, api="reprieve.dev/v1")
    found = why(release, b.flavor(), b.queue("q", 4), b.pending(NEW, {b.GPU: 1, "example.com/odd": 0}))
    assert "from v0.16.0 on, Kueue starts it" in prose(found) and "zero request" in prose(found)


def test_the_overview_has_a_place_a_status_and_a_cause_for_each():
    line = [
        b.pending("q/head", 9, minutes=9),
        b.pending(NEW, 1),
        annotated(b.pending("q/gated", 1), admission_gated_by="x"),
    ]
    cluster = b.cluster(b.flavor(), b.queue("q", 4, queueingStrategy="StrictFIFO"), line)
    rows = overview(cluster, cluster.pending())
    assert [(each.workload, each.place, each.status) for each in rows] == [
        ("q/head", 1, "blocked"),
        (NEW, 2, "behind"),
        ("q/gated", None, "held"),
    ]
    assert all("never use more than 4" in each.cause for each in rows[:2])


def test_a_leader_that_requests_nothing():
    wish = {"required": b.RACK, "podSetGroupName": "team"}
    sets = [
        b.pod_set({}, name="leader", topologyRequest=wish),
        b.pod_set(1, 2, "workers", topologyRequest=wish),
    ]
    queue = b.queue("q", {"a": {b.GPU: 8, "cpu": 8}})
    found = why(b.topology(), b.node("n1", allocatable={"cpu": "8"}), queue, b.pending(NEW, pod_sets=sets))
    assert "its pods request nothing" in prose(found) and kinds(found) == [["request"]]
