"""Admission checks: inactive queues, delayed placement, the second pass and node replacement."""

import pytest

from tests import builders as b
from tests.builders import GPU, HOST, RACK
from tests.kueue.scenes import (
    MULTIKUEUE,
    NEW,
    PROVISIONING,
    RACKS,
    check,
    checked,
    placed,
    plain,
    racks,
    said,
    solve,
    where,
)

FULL = [b.running(f"ours/on-{host}", 4, priority=n, hosts=[host]) for n, host in enumerate(RACKS)]


@pytest.mark.parametrize(
    ("checks", "rules", "cause"),
    [
        ([check("c", active=False)], ["c"], "is not active"),
        ([check("c", MULTIKUEUE), check("d", MULTIKUEUE)], ["c", "d"], "more than one MultiKueue"),
        ([check("c", MULTIKUEUE)], [{"name": "c", "onFlavors": ["a"]}], "only some flavors"),
        ([check("c", MULTIKUEUE), check("d", PROVISIONING)], ["c", "d"], "beside the provisioning"),
    ],
)
def test_checks_that_make_a_queue_inactive(checks, rules, cause):
    plan = solve(plain(checks, b.pending(NEW, 1), quota={"a": {GPU: 4}, "b": {GPU: 4}}, **checked(*rules)))
    assert plan.outcome == "blocked" and cause in said(plan, "inactive-queue")


@pytest.mark.parametrize("controller", [PROVISIONING, MULTIKUEUE])
def test_with_delayed_placement_quota_alone_decides(controller):
    plan = solve(racks(FULL, check("c", controller), b.pending(NEW, 4), **checked("c")))
    assert (plan.outcome, plan.placement) == ("fits", None) and "delayed-placement" in b.codes(plan)


def test_a_check_that_is_not_in_the_input_is_asked_for():
    queue = b.queue("ours", 8, **checked("c"))
    queue[0]["status"] = {"conditions": [b.condition("Active")]}
    plan = solve(b.cluster(b.topology(), b.node("n1"), queue, b.pending(NEW, 4)))
    assert plan.outcome == "fits" and "kubectl get admissionchecks" in said(plan, "missing-admission-check")


def provisioned(state="Ready", **update):
    workload = b.running(NEW, 4, priority=100)
    workload["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"] = "Pending"
    updates = [{"name": "main", **update}]
    workload["status"]["admissionChecks"] = [{"name": "c", "state": state, "podSetUpdates": updates}]
    return [workload, check("c", PROVISIONING)]


def test_the_second_pass_evicts_for_room_on_the_nodes_that_its_checks_name():
    cluster = racks(FULL, provisioned(nodeSelector={RACK: "r2"}), **checked("c"))
    plan = solve(cluster)
    assert (b.names(plan), b.names(plan.baseline), where(plan)) == (["ours/on-n4"], ["ours/on-n4"], {"n4": 1})
    assert b.broken(cluster, NEW, "ours/on-n1", placement=placed(main={"n1": 1})) == {"K6"}
    assert cluster.pending() == [] and "second-pass" in b.codes(plan)


def test_kueues_second_pass_counts_its_request_twice_and_we_do_not():
    nodes = [b.node(name, 4) for name in ("n1", "n2")]
    cluster = b.cluster(b.topology(), nodes, b.queue("ours", 12, **checked("c")), FULL[:2], provisioned())
    assert b.names(solve(cluster).baseline) == ["ours/on-n1"]
    tighter = b.cluster(b.topology(), nodes, b.queue("ours", 8, **checked("c")), FULL[:2], provisioned())
    plan = solve(tighter)
    assert (len(plan.baseline.victims), b.names(plan)) == (2, ["ours/on-n1"])


def test_there_is_no_second_pass_before_the_checks_are_ready():
    with pytest.raises(ValueError, match="already holds quota"):
        solve(racks(provisioned("Pending"), **checked("c")))


def failing(hosts, wish, gpus=4, failed=("n1",)):
    workload = b.running(NEW, gpus, priority=100, hosts=hosts)
    workload["spec"]["podSets"][0]["topologyRequest"] = wish
    workload["status"]["conditions"].append(b.condition("Admitted"))
    workload["status"]["unhealthyNodes"] = [{"name": name} for name in failed]
    return workload


def test_a_replacement_moves_only_the_failed_nodes_pods_within_the_required_domain():
    cluster = racks(failing(["n1", "n2"], {"required": RACK}), down=["n1"])
    plan = solve(cluster)
    assert (plan.outcome, where(plan), plan.baseline.violations) == ("fits", {"n2": 1, "n3": 1}, [])
    assert b.broken(cluster, NEW, placement=placed(main={"n2": 1, "n4": 1})) == {"K6"}
    assert b.broken(cluster, NEW, placement=placed(main={"n4": 1, "n5": 1})) == {"K6"}


def test_pods_may_stay_on_a_tainted_node_and_none_may_join_them():
    tainted = b.node("tainted", 4, taints=[{"key": "k", "effect": "NoSchedule"}])
    cluster = racks(tainted, failing(["n1", "tainted"], {"preferred": RACK}, gpus=1), down=["n1"])
    assert b.broken(cluster, NEW, placement=placed(main={"tainted": 1, "n2": 1})) == set()
    assert b.broken(cluster, NEW, placement=placed(main={"tainted": 2})) == {"K6"}


def test_a_replacement_mends_its_broken_slice():
    workload = failing(
        ["n1", "n2", "n4", "n5"], b.sliced((RACK, 2), unconstrained=True), gpus=2, failed=["n4"]
    )
    assert where(solve(racks(workload, down=["n4"]))) == {"n1": 1, "n2": 1, "n5": 2}


def test_a_replacement_never_preempts():
    cluster = racks(failing(["n1", "n2"], {"required": RACK}), FULL[2], down=["n1"])
    plan = solve(cluster)
    assert (plan.outcome, plan.proof, plan.baseline.outcome) == ("blocked", "optimal", "blocked")
    assert "NodeFailures" in said(plan, "second-pass")
    assert b.broken(cluster, NEW, "ours/on-n3") == {"K0"}


def test_a_second_node_that_is_down_leaves_no_replacement():
    workload = failing(["n1", "n2"], {"preferred": HOST}, failed=["n1", "n2"])
    assert solve(racks(workload, down=["n1", "n2"])).outcome == "blocked"
