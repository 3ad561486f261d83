"""What changed after v0.19.2, and the warnings that follow the decision."""

import pytest

import reprieve
from reprieve.cluster import state_as
from reprieve.controller.essentials import essentials
from reprieve.kueue.state import KueueState
from reprieve.kueue.versions.scopes import SCOPES
from reprieve.kueue.versions.table import switches
from tests import builders as b
from tests.builders import GPU
from tests.kueue.rescuing import scenes
from tests.kueue.scenes import NEW, gates, plain, release, said, solve
from tests.shared import cluster_of, kueue_cases


def test_every_scope_is_used_and_can_be_asked_of_any_decision():
    assert {each.meets for each in switches().values()} == SCOPES.keys()
    met = set()
    for case in kueue_cases("features")[::10]:
        request = state_as(cluster_of(case), KueueState).request(case["workload"])
        met |= {name for name, meets in SCOPES.items() if meets(request)}
    assert {"topology", "groups", "placed-sets", "slice-remainder"} <= met


@pytest.mark.parametrize("version", ["v0.16.0", "v0.17.8", "v0.18.11", "v0.19.7", "v0.20.0"])
def test_a_plain_decision_has_no_warning_in_any_known_release(version):
    plan = solve(plain(release(version), b.configuration(), b.pending(NEW, 2)))
    assert (b.names(plan), plan.warnings, plan.scheduler) == (["ours/low"], [], f"kueue {version}")


@pytest.mark.parametrize(("version", "modelled"), [("v0.17.9", "v0.17.8"), ("v0.21.0", "v0.20.0")])
def test_a_release_that_we_do_not_know_is_named(version, modelled):
    plan = solve(plain(release(version), b.pending(NEW, 2)))
    assert f"{version} is newer than {modelled}" in said(plan, "kueue-version")


@pytest.mark.parametrize(("version", "warns"), [("v0.16.4", True), ("v0.16.5", False)])
def test_the_warning_names_what_the_decision_meets(version, warns):
    cluster = reprieve.from_objects([*scenes.borrowed(), scenes.gang(), release(version)], now=b.NOW)
    messages = [each.message for each in reprieve.solve(cluster, "a/gang").warnings]
    assert any("fewer resources are contested" in each for each in messages) == warns


@pytest.mark.parametrize(("version", "victims"), [("v0.17.8", 2), ("v0.19.6", 1), ("v0.19.7", 2)])
def test_whether_the_search_makes_room_for_pods(version, victims):
    jobs = [b.running(f"ours/{name}", {GPU: 2, "pods": 1}) for name in ("one", "two")]
    queue = b.queue("ours", {"a": {GPU: 4, "pods": 2}})
    cluster = b.cluster(release(version), b.flavor(), queue, *jobs, b.pending(NEW, 1, count=2))
    assert len(solve(cluster, policy="greedy").victims) == victims


@pytest.mark.parametrize(("version", "outcome"), [("v0.19.2", "fits"), ("v0.19.3", "preempt")])
def test_whether_a_limit_beats_the_default_request_of_a_limit_range(version, outcome):
    limits = {"limits": [{"type": "Container", "defaultRequest": {GPU: "1"}}]}
    workload = b.pending(NEW, 2)
    workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: "2"}}
    limit_range = b.manifest("LimitRange", "defaults", limits, namespace="ours", api="v1")
    assert solve(plain(release(version), limit_range, workload, quota=5)).outcome == outcome


@pytest.mark.parametrize(("version", "outcome"), [("v0.19.3", "blocked"), ("v0.19.4", "fits")])
def test_whether_a_finished_pod_set_frees_its_nodes(version, outcome):
    done = b.running("a/done", 8, 500, hosts=["n1", "n3"])
    done["status"]["reclaimablePods"] = [{"name": "main", "count": 2}]
    objects = [*scenes.racks(), *b.queue("a", 32), done, scenes.gang(), release(version)]
    assert reprieve.solve(reprieve.from_objects(objects, now=b.NOW), "a/gang").outcome == outcome


@pytest.mark.parametrize(("gate", "outcome"), [(True, "fits"), (None, "fits"), (False, "preempt")])
def test_effective_quotas_take_the_place_of_the_specs(gate, outcome):
    cluster = plain(*([] if gate is None else [gates(DynamicQuotaOrchestration=gate)]), b.pending(NEW, 2))
    queue = cluster.source("ClusterQueue", "ours")
    queue["status"] = {"effectiveQuotas": {"resourceGroups": b.groups(6)}}
    assert solve(cluster.update([essentials(queue)])).outcome == outcome


@pytest.mark.parametrize(("gate", "warns"), [(True, True), (None, True), (False, False)])
def test_a_queue_that_names_a_missing_preemption_config_gets_a_warning(gate, warns):
    cluster = plain(*([] if gate is None else [gates(ConfigurablePreemptions=gate)]), b.pending(NEW, 2))
    queue = b.annotated(cluster.source("ClusterQueue", "ours"), "preemption-config-name", "rules")
    cluster = cluster.update([queue])
    assert ("preemption-config" in b.codes(solve(cluster))) == warns
    assert ("preemption-config" in b.codes(reprieve.review(cluster))) == warns
    shared = cluster.update(b.queue("theirs", 4, cohort=queue["spec"]["cohortName"]))
    holding = {each.queue: each.holds for each in reprieve.review(shared).guarantees}
    assert holding == {"ours": True, "theirs": None if warns else True}
