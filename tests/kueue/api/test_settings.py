"""Settings that change Kueue's answer: those that we follow, and those that get a warning."""

import pytest
import yaml

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.decision import KueueDecision
from tests import builders as b
from tests.builders import GPU
from tests.shared import shared

NEW = "ours/new"


def solved(*objects, workload=None, **spec):
    base = b.flavor(), b.queue("ours", 4, **spec), b.running("ours/old", 2), workload or b.pending(NEW, 2)
    return reprieve.solve(b.cluster(*base, *objects), NEW)


def test_an_excluded_resource_needs_no_quota():
    workload = b.pending(NEW, {GPU: 2, "example.com/nic": 1})
    excluding = b.configuration(resources={"excludeResourcePrefixes": ["example.com/"]})
    assert (solved(workload=workload).outcome, solved(excluding, workload=workload).outcome) == (
        "blocked",
        "fits",
    )


@pytest.mark.parametrize(("strategy", "outcome"), [("Replace", "preempt"), ("Retain", "blocked")])
def test_a_transformation_charges_its_outputs(strategy, outcome):
    rule = {"input": "example.com/slice", "strategy": strategy, "outputs": {GPU: "500m"}}
    transforming = b.configuration(resources={"transformations": [rule]})
    assert solved(transforming, workload=b.pending(NEW, {"example.com/slice": 5})).outcome == outcome


def test_a_namespace_selector_reads_the_namespaces_labels():
    def namespace(team):
        found = b.manifest("Namespace", "ours", api="v1")
        found["metadata"]["labels"] = {"team": team}
        return found

    selector = {"namespaceSelector": {"matchLabels": {"team": "x"}}}
    assert solved(namespace("x"), **selector).outcome == "fits"
    refused, assumed = solved(namespace("y"), **selector), solved(**selector)
    assert refused.outcome == "blocked" and "namespace-not-selected" in b.codes(refused)
    assert assumed.outcome == "fits" and "missing-namespace" in b.codes(assumed)


@pytest.mark.parametrize(("timestamp", "outcome"), [("Eviction", "blocked"), ("Creation", "preempt")])
def test_the_requeuing_timestamp_decides_who_is_newer(timestamp, outcome):
    requeued = b.pending(NEW, 4, priority=0, minutes=90)
    requeued["status"] = {"conditions": [b.condition("Evicted", 5, "PodsReadyTimeout")]}
    waiting = b.configuration(waitForPodsReady={"requeuingStrategy": {"timestamp": timestamp}})
    assert solved(waiting, workload=requeued, within="LowerOrNewerEqualPriority").outcome == outcome


def test_a_gate_that_is_modelled_is_followed():
    elastic = b.pending(NEW, 1, count=9, minCount=2)
    assert solved(workload=elastic).counts == {"main": 4}
    assert (
        solved(b.configuration(featureGates={"PartialAdmission": False}), workload=elastic).outcome
        == "blocked"
    )


@pytest.mark.parametrize(
    ("gates", "warned"),
    [
        ({"TASBalancedPlacement": True}, True),
        ({"MultiKueueUnheard": False}, True),
        ({"Unheard": True}, True),
        ({"PriorityBoost": False, "MultiKueue": True}, False),
    ],
)
def test_an_unusual_gate_is_named(gates, warned):
    said = [each.message for each in solved(b.configuration(featureGates=gates)).warnings]
    assert [next(iter(gates)) in each for each in said] == [True] * warned


def test_a_workload_that_is_held_back_gets_a_warning():
    gated = b.annotated(b.pending(NEW, 2), "admission-gated-by", "example.com/gate")
    assert b.codes(solved(b.configuration(), workload=gated)) == {"held-back"}


def test_a_queue_with_a_missing_flavor_is_inactive_as_in_kueue():
    plan = reprieve.solve(b.cluster(b.queue("ours", 4), b.pending(NEW, 1)), NEW)
    assert plan.outcome == "blocked" and "inactive-queue" in b.codes(plan)


@pytest.mark.parametrize(
    ("version", "section", "fair"),
    [("v1beta1", {}, False), ("v1beta1", {"enable": True}, True), ("v1beta2", {}, True)],
)
def test_the_configuration_is_found_in_its_config_map(version, section, fair):
    inner = {
        "apiVersion": f"config.kueue.x-k8s.io/{version}",
        "kind": "Configuration",
        "fairSharing": section,
    }
    data = {"controller_manager_config.yaml": yaml.safe_dump(inner)}
    plan = solved(b.manifest("ConfigMap", "kueue-manager-config", api="v1", data=data))
    assert (bool(plan.fair_shares), plan.warnings) == (fair, [])


@pytest.mark.parametrize(("recording", "suspected"), [("classical", False), ("fair-sharing", True)])
def test_a_dump_that_contradicts_the_assumed_defaults_is_noticed(recording, suspected):
    found = b.codes(reprieve.load(shared(f"recordings/{recording}/mid.yaml")))
    assert ("default-configuration" in found, "fair-sharing-suspected" in found) == (True, suspected)


def test_the_greedy_can_start_its_scan_at_a_later_flavor():
    quota = {"a": {GPU: 4}, "b": {GPU: 4}}
    cluster = b.cluster(b.flavor("a"), b.flavor("b"), b.queue("ours", quota), b.pending(NEW, 2))
    scans = (
        KueueDecision(state_of(cluster).request(NEW), b.NOW, [], {("main", GPU): first}) for first in (0, 1)
    )
    assert [each.greedy().flavors["main"][GPU] for each in scans] == ["a", "b"]
