"""What `apply` writes, and which plans `apply` and `check` refuse."""

import pytest

import reprieve
from tests import builders as b

NEW = "q/new"


def full(*more, **queue):
    return b.cluster(b.flavor(), b.queue("q", 4, **queue), b.running("q/old", 4), b.pending(NEW, 4), *more)


def conditions(cluster, name):
    return {each["type"]: each["status"] for each in cluster.source("Workload", name)["status"]["conditions"]}


def test_a_victim_that_was_created_again_is_another_workload():
    plan, again = reprieve.solve(full(), NEW), b.running("q/old", 4)
    again["metadata"]["uid"] = "second"
    later = full().update([again])
    assert reprieve.check(full(), NEW, plan).legal
    assert [each.rule for each in reprieve.check(later, NEW, plan).violations] == ["uid"]
    with pytest.raises(reprieve.InputError, match="created again"):
        later.apply(plan)
    assert reprieve.check(later, NEW, reprieve.Proposal(victims=["q/old"])).legal


def test_a_plan_holds_only_for_its_own_workload():
    cluster = full(b.pending("q/twin", 4))
    assert [
        each.rule for each in reprieve.check(cluster, "q/twin", reprieve.solve(cluster, NEW)).violations
    ] == ["workload"]


@pytest.mark.parametrize(("on", "admitted"), [([], "False"), (["a"], "False"), (["other"], "True")])
def test_it_is_not_admitted_while_a_check_is_open(on, admitted):
    check = b.manifest("AdmissionCheck", "budget", status={"conditions": [b.condition("Active")]})
    cluster = full(check, admissionChecksStrategy={"admissionChecks": [{"name": "budget", "onFlavors": on}]})
    after = cluster.apply(reprieve.solve(cluster, NEW))
    assert conditions(after, NEW) == {"QuotaReserved": "True", "Admitted": admitted}
    assert after.pending() == ["q/old"] and conditions(after, "q/old")["Evicted"] == "True"
    assert reprieve.explain(after, NEW).status == ("running" if admitted == "True" else "held")


def test_a_new_slice_finishes_the_old_one():
    grown = b.pending("q/grown", 1, count=3)
    grown["metadata"]["annotations"] = {"kueue.x-k8s.io/workload-slice-replacement-for": "q/old"}
    cluster = b.cluster(b.flavor(), b.queue("q", 3), b.running("q/old", 1), grown)
    after = cluster.apply(reprieve.solve(cluster, "q/grown"))
    assert conditions(after, "q/old")["Finished"] == "True" and after.pending() == []


def test_a_provisioned_workload_is_placed_on_its_second_pass():
    spec = {"controllerName": "kueue.x-k8s.io/provisioning-request"}
    check = b.manifest("AdmissionCheck", "nodes", spec, status={"conditions": [b.condition("Active")]})
    queue = b.queue("q", 8, admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]})
    cluster = b.cluster(b.topology(), check, queue, b.pending(NEW, 8))
    reserved = cluster.apply(reprieve.solve(cluster, NEW)).source("Workload", NEW)
    assert reserved["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"] == "Pending"
    reserved["status"]["admissionChecks"][0]["state"] = "Ready"
    ready = cluster.update([reserved, b.node("n1")])
    placed = ready.apply(reprieve.solve(ready, NEW))
    assert conditions(placed, NEW)["Admitted"] == "True"
    assert (
        "topologyAssignment" in placed.source("Workload", NEW)["status"]["admission"]["podSetAssignments"][0]
    )
