"""Dynamic resource allocation."""

import pytest

from tests import builders as b
from tests.builders import GPU
from tests.kueue.scenes import NEW, plain, said, solve

DRA = "resource.k8s.io/v1"
CLAIM = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "two"}]}


def mapped(sources=(), **gates):
    mapping = {"name": GPU, "deviceClassNames": ["gpus"], "sources": list(sources)}
    return b.configuration(resources={"deviceClassMappings": [mapping]}, featureGates=gates)


def template(request=None, **exactly):
    request = request or {"exactly": {"deviceClassName": "gpus", "count": 2, **exactly}}
    return b.manifest(
        "ResourceClaimTemplate", "two", {"spec": {"devices": {"requests": [request]}}}, "ours", DRA
    )


def device_class(name, minutes=0):
    found = b.manifest("DeviceClass", name, {"extendedResourceName": "example.com/gpu"}, api=DRA)
    found["metadata"]["creationTimestamp"] = b.ago(minutes)
    return found


def recorded(workload, gpus):
    return workload | {"status": {"resourceRequests": [{"name": "main", "resources": {GPU: str(gpus)}}]}}


def test_each_pod_is_charged_its_claims():
    plans = [solve(plain(mapped(), template(), b.pending(NEW, {}, count=n, spec=CLAIM))) for n in (1, 2)]
    assert [len(plan.victims) for plan in plans] == [1, 2] and plans[0].warnings == []


@pytest.mark.parametrize(
    ("objects", "claim", "cause"),
    [
        ([mapped()], {"resourceClaims": [{"name": "gpu", "resourceClaimName": "mine"}]}, "not a template"),
        ([mapped()], CLAIM, "kubectl get"),
        ([b.configuration(), template()], CLAIM, "does not map"),
        ([mapped(), template({"firstAvailable": [{"deviceClassName": "gpus"}]})], CLAIM, "firstAvailable"),
        ([mapped(), template(allocationMode="All")], CLAIM, "All"),
        ([mapped(), template(adminAccess=True)], CLAIM, "adminAccess"),
        ([mapped(KueueDRAIntegration=False), template()], CLAIM, "KueueDRAIntegration is off"),
    ],
)
def test_claims_that_kueue_refuses(objects, claim, cause):
    plan = solve(plain(objects, b.pending(NEW, {}, spec=claim)))
    assert plan.outcome == "blocked" and cause in said(plan, "device-claim")


@pytest.mark.parametrize(
    ("classes", "gate", "outcome"),
    [
        ([device_class("gpus", 1), device_class("other", 9)], True, "preempt"),
        ([device_class("gpus", 9), device_class("other", 1)], True, "blocked"),
        ([device_class("gpus"), device_class("other")], True, "preempt"),
        ([device_class("gpus")], False, "blocked"),
    ],
)
def test_the_newest_class_renames_an_extended_resource(classes, gate, outcome):
    config = mapped(KueueDRAIntegrationExtendedResource=gate)
    assert solve(plain(config, classes, b.pending(NEW, {"example.com/gpu": 2}))).outcome == outcome


@pytest.mark.parametrize(
    ("objects", "workload"),
    [
        ([mapped()], b.pending(NEW, {}, count=2, spec=CLAIM)),
        ([mapped([{"counter": {"driver": "d"}}]), template()], b.pending(NEW, {}, count=2, spec=CLAIM)),
        ([mapped()], b.pending(NEW, {"example.com/gpu": 1}, count=2)),
        ([], b.pending(NEW, {"example.com/gpu": 1}, count=2)),
    ],
    ids=["no template", "counters", "no classes", "no Configuration"],
)
def test_kueues_own_figure_stands_in_for_what_the_input_lacks(objects, workload):
    plan = solve(plain(objects, recorded(workload, 2)))
    assert b.names(plan) == ["ours/low"] and "status.resourceRequests" in said(plan, "devices-unknown")


def test_selectors_are_assumed_to_match():
    selective = template(selectors=[{"cel": {"expression": "device.driver == 'd'"}}])
    plan = solve(plain(mapped(), selective, b.pending(NEW, {}, spec=CLAIM)))
    assert b.names(plan) == ["ours/low"] and "selectors" in said(plan, "devices-unknown")
