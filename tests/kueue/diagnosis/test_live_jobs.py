"""A Workload beside its job and its pods: they are compared, and a fix goes where the field is owned."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, kinds, prose, starts, why
from tests.kueue.jobs import manifests as j

NEW = "q/job-new"
CLASSES = [j.priority_class("low", 100), j.priority_class("high", 900)]
SITE = [b.flavor(nodeLabels={"pool": "a"}), b.queue("q", 8), CLASSES]


def workload(gpus=4, count=3, kind="WorkloadPriorityClass", name="low", minutes=30, **pod):
    found = j.owned(b.pending(NEW, gpus, count=count, minutes=minutes, **pod), name="new")
    found["spec"]["priorityClassRef"] = {"kind": kind, "name": name}
    return found


def job(gpus=4, count=3, priority="low", **pod):
    template = j.template(gpus, **pod) | {"metadata": {"labels": {"controller-uid": "u1"}}}
    spec = {"suspend": True, "parallelism": count, "template": template, "selector": {}}
    return j.job(name="new", spec=spec, priority=priority, uid="u1", creationTimestamp=b.ago(30))


def test_an_owners_fix_changes_the_job_and_never_its_workload():
    objects = [SITE, job(), workload()]
    found = why(*objects, name=NEW)
    assert {each["kind"] for fix in found.fixes for each in fix.objects} == {"ClusterQueue", "Job"}
    assert all(starts(b.cluster(*objects).update(fix.objects), NEW) for fix in found.fixes)
    fewer, smaller = fix_by(found, "fewer-pods"), fix_by(found, "smaller-pods")
    assert (fewer.objects[0]["metadata"]["uid"], fewer.notes) == ("u1", [])
    assert "create it again" in smaller.notes[0] and "u1" not in str(smaller.objects)


def test_a_limit_is_cut_with_its_request_although_only_the_job_states_it():
    limited = job()
    resources = limited["spec"]["template"]["spec"]["containers"][0]["resources"]
    resources["limits"] = dict(resources["requests"])
    [changed] = fix_by(why(SITE, limited, workload(), name=NEW), "smaller-pods").objects
    [container] = changed["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": {b.GPU: "2"}, "limits": {b.GPU: "2"}}


@pytest.mark.parametrize("kind", ["Job", "Pod", "TrainJob"])
def test_without_its_job_an_owners_fix_has_no_objects(kind):
    found = why(SITE, j.owned(workload(), kind, "new"), name=NEW)
    fix = fix_by(found, "fewer-pods")
    assert (fix.objects, fix.diff) == ([], "") and f"Make the change in {kind} new" in fix.notes[0]
    assert fix_by(found, "quota").objects


def test_half_of_a_fix_is_not_given_as_its_objects():
    queue = b.queue("q", 8, within="Never")
    found = why(b.flavor(), queue, b.running("q/old", 8, 100), workload(count=1), name=NEW)
    fix = fix_by(found, "priority", "own-queue-policy")
    assert fix.objects == [] and "withinClusterQueue" in fix.diff and "Workload" not in fix.diff


def test_the_workload_owns_its_activation():
    off = workload(count=1)
    off["spec"]["active"] = False
    [changed] = why(SITE, job(count=1), off, name=NEW).fixes[0].objects
    assert (changed["kind"], changed["spec"]["active"]) == ("Workload", True)


def test_a_class_that_the_input_lacks_keeps_the_value_that_the_workload_shows():
    found = why(b.flavor(), b.queue("q", 8), b.running("q/old", 8, 50), job(), workload(), name=NEW)
    assert b.names(fix_by(found, "fewer-pods").plan) == ["q/old"]


def test_a_workload_with_the_pods_class_follows_a_new_label_only_in_a_new_job():
    normal, old = j.priority_class("normal", 100, "PriorityClass"), b.running("q/old", 8, 500)
    ours = job(count=1, priority=None, priorityClassName="normal"), workload(4, 1, "PriorityClass", "normal")
    assert "create it again" in fix_by(why(SITE, normal, old, *ours, name=NEW), "priority").notes[0]
    assert not fix_by(why(SITE, old, job(count=1), workload(count=1), name=NEW), "priority").notes


def test_a_selector_that_was_corrected_in_the_job_alone():
    stale = workload(count=1, spec={"nodeSelector": {"pool": "gone"}})
    found = why(SITE, job(count=1, nodeSelector={"pool": "a"}), stale, name=NEW)
    assert "differ in the node selector" in found.reasons[0].message and kinds(found) == [["resubmit"]]


def test_a_job_that_is_submitted_again_loses_its_place_in_line():
    queue, later = b.queue("q", 8, queueingStrategy="StrictFIFO"), b.pending("q/later", 8, minutes=5)
    found = why(b.flavor(), queue, CLASSES, job(), workload(), later, name=NEW)
    assert ["fewer-pods"] in kinds(found) and ["smaller-pods"] not in kinds(found)


@pytest.mark.parametrize(
    ("minutes", "spec", "status"),
    [(9, {}, "held"), (0, {}, "running"), (9, {"managedBy": "kueue.x-k8s.io/multikueue"}, "running")],
)
def test_an_admitted_job_that_stays_suspended(minutes, spec, status):
    admitted, suspended = j.owned(b.running(NEW, 4), name="new"), job(count=1)
    admitted["status"]["conditions"].append(b.condition("Admitted", minutes))
    suspended["spec"] |= spec
    assert why(SITE, suspended, admitted, name=NEW).status == status


@pytest.mark.parametrize(("minutes", "status"), [(2, "fits"), (120, "behind")])
def test_only_an_eviction_that_has_lasted_long_holds_up_the_line(minutes, status):
    victim = b.running("q/old", 6, minutes=200)
    victim["status"]["conditions"].append(b.condition("Evicted", minutes, "Preempted"))
    objects = b.flavor(), b.queue("q", 8), victim, b.pending("q/head", 4, 500), b.pending("q/new", 1)
    assert why(*objects).status == status
    for name in ("q/head", "q/old"):
        assert ("looks stuck" in prose(why(*objects, name=name))) == (status == "behind")


def pod(name, node):
    found = b.manifest("Pod", name, j.template(4, nodeName=node)["spec"], "q", "v1")
    return b.annotated(found, "workload", name)


@pytest.mark.parametrize(("hosts", "warns"), [("n1 n2 n1 n2", True), ("n1 n1 n2 n2", False)])
def test_solve_warns_of_victims_that_free_no_node(hosts, warns):
    running = [[b.running(f"q/v{n}", 4, n), pod(f"v{n}", host)] for n, host in enumerate(hosts.split())]
    site = b.flavor(), b.queue("q", 16), b.node("n1"), b.node("n2")
    plan = reprieve.solve(b.cluster(*site, running, b.pending("q/new", 8)), "q/new")
    assert (b.names(plan), "no-node" in b.codes(plan)) == (["q/v0", "q/v1"], warns)


def test_the_taint_of_a_requested_resource_keeps_no_pod_off():
    node = b.node("n1", taints=[{"key": b.GPU, "value": "present", "effect": "NoSchedule"}])
    assert "no room" not in why(b.flavor(), b.queue("q", 8), node, b.pending("q/new", 8)).summary
