"""Damaged objects, the parts that objects share, and fields that an API version lacks."""

import copy
import json
import random

import pytest

import reprieve
from reprieve.reading.decoding import as_json
from reprieve.reading.files import read_paths
from reprieve.reading.manifests import entries
from tests.reading.test_reading import ITEMS
from tests.shared import ROOT, kueue_cases, shared

ODD = [None, "", "x", "7", 7, -1, 2**31, 2.5, True, [], {}, ["x"], [{}], {"x": None}, "2026-01-01T00:00:00"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def outcomes_when_damaged(found, rounds):
    """Return the kinds of answer that objects get with one field changed. Any other error escapes."""
    dice, outcomes = random.Random(0), set()
    for entry in found:
        for _ in range(rounds):
            manifest = entry.manifest()
            holder, key = dice.choice([each for each in places(manifest) if each[1] != "kind"])
            if dice.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(dice.choice(ODD))
            try:
                list(entries([("damaged", manifest)], with_jobs=True))
                outcomes.add("read")
            except reprieve.InputError as error:
                outcomes.add(f"refused in {error.file}")
    return outcomes


def test_a_damaged_object_is_read_or_refused_and_never_crashes():
    paths = [ROOT / "examples" / each for each in ("gpu-cluster.yaml", "topology", "h100")]
    cases = [("", each["objects"]) for each in kueue_cases("features")[::40]]
    found = entries([*read_paths(paths), *cases], with_jobs=True)
    assert outcomes_when_damaged(found, rounds=12) == {"read", "refused in damaged"}


def test_workloads_that_differ_only_in_unread_fields_share_their_pod_sets():
    first = next(each for each in ITEMS if each["kind"] == "Workload")
    other_image, other_count = copy.deepcopy(first), copy.deepcopy(first)
    container(other_image)["image"] = "another"
    other_count["spec"]["podSets"][0]["count"] += 1
    one, same, larger = (each.model.pod_sets for each in entries([("", [first, other_image, other_count])]))
    assert one is same and one != larger and one[0].spec is larger[0].spec


def edited(kind, change):
    items = json.loads(as_json(ITEMS))
    target = next(each for each in items if each["kind"] == kind)
    change(target)
    return reprieve.from_objects(items), target


def unknown(cluster):
    return [each.message for each in cluster.warnings if each.code == "unknown-field"]


def quota(queue):
    return queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]


def container(workload):
    return workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("kind", "change", "said"),
    [
        ("ClusterQueue", lambda q: quota(q).update(lendingLimt=0), "[0].lendingLimt|mean lendingLimit?"),
        ("ClusterQueue", lambda q: q["spec"].update(cohort="x"), "spec.cohort |v1beta1's|mean cohortName?"),
        ("ClusterQueue", lambda q: q["spec"].update(admissionChecks=["x"]), "admissionChecksStrategy?"),
        ("ClusterQueue", lambda q: q["spec"].update(withinClusterQueue=1), "spec.preemption.withinCluster"),
        ("ClusterQueue", lambda q: q["metadata"].update(lables={}), "metadata.lables|mean labels?"),
        ("LocalQueue", lambda q: q["spec"].update(StopPolicy="Hold"), "mean stopPolicy?"),
        ("Workload", lambda w: w["spec"].update(priorityClassName="x"), "mean priorityClassRef?"),
        ("Workload", lambda w: container(w)["resources"].update(limit={"cpu": 1}), "mean limits?"),
    ],
)
def test_an_unknown_field_is_named_and_changes_nothing(kind, change, said):
    cluster, target = edited(kind, change)
    (message,) = unknown(cluster)
    assert all(part in message for part in [f"{kind} ", target["metadata"]["name"], *said.split("|")]), (
        message
    )
    plan, clean = (
        reprieve.solve(each, "speech/finetune") for each in (cluster, reprieve.from_objects(ITEMS))
    )
    assert plan.victims == clean.victims != [] and message in [each.message for each in plan.warnings]


@pytest.mark.parametrize(
    ("version", "field", "joins"),
    [("v1beta1", "cohort", True), ("v1beta1", "cohortName", False), ("v1beta2", "cohort", False)],
)
def test_only_its_own_versions_field_puts_a_queue_in_a_cohort(version, field, joins):
    def change(queue):
        queue["apiVersion"] = f"kueue.x-k8s.io/{version}"
        queue["spec"][field] = queue["spec"].pop("cohortName")

    cluster, _ = edited("ClusterQueue", change)
    assert (reprieve.solve(cluster, "speech/finetune").outcome == "preempt") == joins
    assert bool(unknown(cluster)) != joins


def test_the_warning_follows_the_object():
    cluster, queue = edited("ClusterQueue", lambda q: q["spec"].update(typo=1))
    assert unknown(cluster) and cluster.source("ClusterQueue", queue["metadata"]["name"]) == queue
    assert not unknown(cluster.update(remove=[queue]))
    del queue["spec"]["typo"]
    assert not unknown(cluster.update([queue]))


def test_a_real_dump_has_no_unknown_field():
    for name in ("mid", "mid-v1beta1"):
        assert not unknown(reprieve.load(shared(f"recordings/classical/{name}.yaml")))
