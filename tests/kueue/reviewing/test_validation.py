"""What Kueue's schemas and webhooks refuse."""

import copy

import pytest

import reprieve
from tests import builders as b
from tests.builders import GPU, HOST, RACK

QUOTA = "spec.resourceGroups[0].flavors[0].resources"


def queue(quota=4, **settings):
    return b.queue("q", quota, **settings)[0]


def grouped(*groups):
    return queue(resourceGroups=[each for quota in groups for each in b.groups(quota)])


def covering(*names):
    return queue(resourceGroups=[b.groups({"a": {"cpu": 1, GPU: 1}})[0] | {"coveredResources": list(names)}])


def taint(key="k", effect="NoSchedule"):
    return {"key": key, "effect": effect}


REJECTED = [
    (queue({"a": {GPU: (4, None, 5)}}), [f"{QUOTA}[0].lendingLimit"]),
    (queue({"a": {GPU: (4, 1, 1)}}, cohort=None), [f"{QUOTA}[0].borrowingLimit", f"{QUOTA}[0].lendingLimit"]),
    (
        queue({"a": {"cpu": -1, GPU: ("4x", -2)}}),
        [f"{QUOTA}[0].nominalQuota", f"{QUOTA}[1].borrowingLimit", f"{QUOTA}[1].nominalQuota"],
    ),
    (queue(reclaim="Never", borrow={}), ["spec.preemption.borrowWithinCohort"]),
    (
        queue(reclaim="any", within="Any"),
        ["spec.preemption.withinClusterQueue", "spec.preemption.reclaimWithinCohort"],
    ),
    (queue(flavorFungibility={"whenCanBorrow": "Borrow"}), ["spec.flavorFungibility.whenCanBorrow"]),
    (
        queue(flavorFungibility={"preference": "PreemptionOverBorrowing"}),
        ["spec.flavorFungibility.preference"],
    ),
    (queue(fairSharing={"weight": "1n"}), ["spec.fairSharing.weight"]),
    (queue(cohort="Big_Org"), ["spec.cohortName"]),
    (queue(stopPolicy="Stop", queueingStrategy="FIFO"), ["spec.queueingStrategy", "spec.stopPolicy"]),
    (
        queue(namespaceSelector={"matchExpressions": [{"key": "team", "operator": "In"}]}),
        ["spec.namespaceSelector.matchExpressions[0].values"],
    ),
    (
        queue(admissionChecksStrategy={"admissionChecks": [{"name": "c", "onFlavors": ["z"]}]}),
        ["spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]"],
    ),
    (queue(resourceGroups="all"), ["spec.resourceGroups"]),
    (covering(GPU, "cpu"), [QUOTA]),
    (covering("cpu"), [QUOTA]),
    (grouped({"a": {"cpu": 1}}, {"a": {GPU: 1}}), ["spec.resourceGroups[1].flavors[0].name"]),
    (grouped({"a": {GPU: 1}}, {"b": {GPU: 1}}), ["spec.resourceGroups[1].coveredResources[0]"]),
    (grouped({"a": {"a gpu": 1}}), ["spec.resourceGroups[0].coveredResources[0]"]),
    (grouped({f"f{n}": {GPU: 1} for n in range(65)}), ["spec.resourceGroups[0].flavors"]),
    (b.cohort("c", quota={"a": {GPU: (1, 1)}}), [f"{QUOTA}[0].borrowingLimit"]),
    (b.flavor("f", topologyName="site"), ["spec.nodeLabels"]),
    (b.flavor("f", nodeLabels={"type": "a b"}), ["spec.nodeLabels.type"]),
    (
        b.flavor("f", nodeTaints=[taint(), taint(), taint(effect="Never")]),
        ["spec.nodeTaints[2].effect", "spec.nodeTaints[1].key"],
    ),
    (b.flavor("f", tolerations=[{"value": "x"}]), ["spec.tolerations[0].operator"]),
    (
        b.flavor("f", tolerations=[{"key": "k", "operator": "Exists", "value": "x"}]),
        ["spec.tolerations[0].value"],
    ),
    (b.flavor("F"), ["metadata.name"]),
    (b.topology((HOST, RACK))[0], ["spec.levels[0].nodeLabel"]),
    (b.manifest("AdmissionCheck", "c"), ["spec.controllerName"]),
]
ACCEPTED = [
    queue({"a": {GPU: (4, 0, 4)}}, borrow={"maxPriorityThreshold": -5}, fairSharing={"weight": 0}),
    queue(flavorFungibility={"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}),
    b.cohort("c", "all", {"a": {GPU: (1, 1, 9)}}),
    b.flavor(
        "f",
        nodeLabels={"example.com/a.b": ""},
        nodeTaints=[taint(), taint(effect="NoExecute")],
        tolerations=[{"operator": "Exists"}],
    ),
]
LOCAL = b.queue("q", 4)[1]
PLACED = b.flavor("f", nodeLabels={"pool": "x"}, topologyName="site")
IMMUTABLE = [
    (LOCAL, {"clusterQueue": "r"}, "spec.clusterQueue"),
    (PLACED, {"nodeLabels": {"pool": "y"}}, "spec.nodeLabels"),
    (b.topology()[0], {"levels": [{"nodeLabel": HOST}]}, "spec.levels"),
]


def fields(manifest, base=None):
    found = reprieve.review(
        [b.flavor(), b.queue("r", 4)[0], copy.deepcopy(manifest)], base and [b.flavor(), base]
    )
    return [each.field for each in found.rejections]


@pytest.mark.parametrize(("manifest", "expected"), REJECTED)
def test_every_fault_is_named(manifest, expected):
    assert fields(manifest) == expected


@pytest.mark.parametrize("manifest", ACCEPTED)
def test_what_kueue_takes_is_not_rejected(manifest):
    assert fields(manifest) == []


@pytest.mark.parametrize(("old", "spec", "field"), IMMUTABLE)
def test_immutable_fields(old, spec, field):
    assert (fields(old, old), fields(old | {"spec": old["spec"] | spec}, old)) == ([], [field])


def test_v1beta1_has_its_own_spellings():
    spec = {
        "cohort": "all",
        "flavorFungibility": {"whenCanBorrow": "Borrow"},
        "resourceGroups": b.groups({"a": {GPU: (4, 1)}}),
    }
    assert fields(b.manifest("ClusterQueue", "q", spec, api="kueue.x-k8s.io/v1beta1")) == []


def test_what_cannot_be_read_leaves_the_bases_object_in_place():
    found = reprieve.review([queue(reclaim="Sometimes")], [b.flavor(), queue()])
    assert [each.is_reviewed for each in found.rejections] == [False]
    assert ([each.holds for each in found.guarantees], found.changes.objects) == ([True], [])
