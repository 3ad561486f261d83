"""Two slips in manifests that must not give a wrong answer in silence."""

import pytest

import reprieve
from tests import builders as b


def crowded(resource):
    running = [b.running(f"team/{n}", {resource: 8}, minutes=minutes) for n, minutes in enumerate([300, 60])]
    return b.cluster(
        b.flavor(), b.queue("team", {"a": {resource: 16}}), running, b.pending("team/new", {resource: 8})
    )


@pytest.mark.parametrize("resource", ["gpu", "tpu", "amd.com/gpu"])
def test_a_gpu_or_a_tpu_weighs_one(resource):
    plan = reprieve.solve(crowded(resource), "team/new", objective="least-lost-work")
    assert (plan.measures["lost-work"], plan.victims[0].gpus, "no-weight" in b.codes(plan)) == (8, 8, False)


@pytest.mark.parametrize(
    ("options", "is_warned"),
    [
        *(({"objective": each}, True) for each in ("least-lost-work", "no-regret", "balanced", "careful")),
        ({"objective": "fewest"}, False),
        ({"objective": "least-lost-work", "weights": {"npu": 0}}, False),
        ({"objective": "least-lost-work", "weights": {"npu": 1}}, False),
    ],
)
def test_lost_work_without_a_weight_is_named(options, is_warned):
    plan = reprieve.solve(crowded("npu"), "team/new", **options)
    assert ["npu" in each.message for each in plan.warnings if each.code == "no-weight"] == [True] * is_warned


def test_an_admission_without_its_condition_is_named():
    whole = crowded("gpu").source("Workload", "team/0")
    slipped = crowded("gpu").update([whole | {"status": {"admission": whole["status"]["admission"]}}])
    [said] = [
        e.message for e in reprieve.solve(slipped, "team/new").warnings if e.code == "missing-condition"
    ]
    assert "team/0" in said and "QuotaReserved" in said
    assert "missing-condition" not in b.codes(slipped.update([whole]))
