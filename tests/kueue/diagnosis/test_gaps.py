"""Inputs that cannot be taken at their word: never a false "fits now", and never a false "cannot"."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.diagnosis.checks import kinds, prose, why
from tests.kueue.jobs import manifests as j

NEW, JOB = "q/new", "q/train"


def reporting(queue, gpus, workloads, **more):
    usage = [{"name": "a", "resources": [{"name": b.GPU, "total": str(gpus)}]}]
    return [
        queue[0] | {"status": {"flavorsReservation": usage, "reservingWorkloads": workloads, **more}},
        queue[1],
    ]


def test_usage_that_only_another_queues_status_shows():
    found = why(b.flavor(), b.queue("q", 0), reporting(b.queue("r", 8), 6, 2), b.pending(NEW, 4))
    assert found.status == "unknown" and "ClusterQueue r shows quota held by 2 Workloads" in found.summary
    assert "`kubectl get workloads -A -o yaml`" in found.summary


def test_unseen_usage_that_leaves_room_is_only_a_warning():
    found = why(b.flavor(), reporting(b.queue("q", 8), 4, 1), b.pending(NEW, 4))
    assert found.status == "fits" and "missing-workloads" in b.codes(found.plan)


def test_a_status_that_only_lags_behind_an_eviction_is_no_gap():
    cluster = b.cluster(
        b.flavor(),
        reporting(b.queue("q", 4), 4, 1),
        b.running("q/old", 4),
        b.pending("q/first", 1, 999),
        b.pending(NEW, 3),
    )
    found = reprieve.explain(cluster.apply(reprieve.solve(cluster, "q/first")), NEW)
    assert found.status == "fits" and "missing-workloads" not in b.codes(found)


def test_a_strict_queue_whose_other_waiters_are_not_in_the_input():
    queue = reporting(b.queue("q", 8, queueingStrategy="StrictFIFO"), 0, 0, pendingWorkloads=3)
    assert "2 pending workloads that the input lacks" in why(b.flavor(), queue, b.pending(NEW, 4)).summary


def test_a_topology_with_no_nodes():
    found = why(b.topology(), b.queue("q", 8), b.pending(NEW, 4))
    assert found.status == "unknown" and "no Nodes" in found.summary and "kubectl get nodes" in found.summary


@pytest.mark.parametrize(
    ("objects", "status", "words"),
    [
        (b.queue("q", 4), "unknown", "kubectl get resourceflavors"),
        ([b.flavor(), b.queue("q", 4)[0]], "unknown", "kubectl get localqueues -n q"),
        ([b.flavor("other"), b.queue("q", 4)], "blocked", "ResourceFlavor a is not in the input"),
    ],
)
def test_a_kind_that_the_input_lacks_altogether_proves_nothing(objects, status, words):
    found = why(*objects, b.pending(NEW, 4))
    assert (found.status, words in found.summary, kinds(found)[0]) == (status, True, ["missing-object"])


def test_a_queue_name_that_is_a_cluster_queues():
    others = b.manifest("LocalQueue", "qq", {"clusterQueue": "r"}, "q"), b.queue("r", 4)
    found = why(b.flavor(), b.queue("q", 4), *others, j.job(queue="q"), name=JOB)
    assert "is that of a ClusterQueue" in found.summary and "LocalQueue main leads there" in found.summary
    assert found.fixes[0].changes[0].message == "Submit it to LocalQueue main."


def misplaced(*path, key=j.QUEUE):
    holder = job = j.job(queue=None)
    for step in path:
        holder = holder.setdefault(step, {})
    holder[key] = "main"
    return job


@pytest.mark.parametrize(
    "job",
    [
        misplaced("spec", "template", "metadata", "labels"),
        misplaced("metadata", "annotations"),
        misplaced("metadata", "labels", key="kueue.x-k8s.io/queue_name"),
    ],
)
def test_a_queue_name_in_the_wrong_place(job):
    cluster = b.cluster(b.flavor(), b.queue("q", 4), job)
    found = reprieve.explain(cluster, JOB)
    assert (found.status, kinds(found)) == ("blocked", [["queue-name"]])
    assert reprieve.explain(cluster.update(found.fixes[0].objects), JOB).status == "fits"


@pytest.mark.parametrize(("frameworks", "status"), [(["pod"], "blocked"), (["pod", "batch/job"], "fits")])
def test_an_integration_that_is_off(frameworks, status):
    config = b.configuration(integrations={"frameworks": frameworks})
    assert why(config, b.flavor(), b.queue("q", 4), j.job(), name=JOB).status == status


def test_a_running_job_without_its_workload():
    found = why(b.flavor(), b.queue("q", 4), j.job(status={"active": 1}), name=JOB)
    assert found.status == "unknown" and "its Job is running" in found.summary


def test_a_drained_queue_gives_up_its_workloads():
    objects = (
        b.flavor(),
        b.queue("q", 4),
        b.queue("r", 0, stopPolicy="HoldAndDrain"),
        b.running("r/old", 4),
        b.pending(NEW, 4),
    )
    found = why(*objects, victim="r/old")
    assert (found.status, found.summary) == (
        "held",
        "q/new waits for r/old to stop, which frees enough room.",
    )
    assert "evicted all the same" in found.victim.details[0]
    assert "HoldAndDrain" in prose(why(*objects, name="r/old"))


def test_it_only_waits_for_an_eviction_that_is_under_way():
    found = why(
        b.flavor(), b.queue("q", 4, within="Never"), b.running("q/old", 4, draining=True), b.pending(NEW, 4)
    )
    assert "waits for q/old to stop" in found.summary
