"""The greedy, the checker and the optimum against Kueue's answers for its further features."""

import pytest

import reprieve
from reprieve.kueue.notices.cluster import is_unmodelled
from tests.builders import codes
from tests.kueue.test_recorded import as_recorded
from tests.shared import cluster_of, kueue_cases

FEATURES = [
    *("slices", "groups", "admission-checks", "admission-fair-sharing"),
    *("priority-boost", "elastic", "dra", "preemption-gate"),
]
KUEUE_BREAKS = {
    # The leader is seated against its own selector.
    **dict.fromkeys(["groups-0140", "groups-0148", "groups-0161", "groups-0189"], "K6"),
    # A victim passes the share test only while another, later spared, is gone.
    **dict.fromkeys(["slices-0061", "admission-fair-sharing-0005"], "K5"),
    # With PreemptionOverBorrowing, a resource that borrows hides one that is short.
    "elastic-0025": "K3",
}


@pytest.mark.parametrize("feature", FEATURES)
def test_every_recorded_case(feature):
    cases = [each for each in kueue_cases("features") if each["needs"] == [feature]]
    assert cases
    for case in cases:
        cluster, name, label = cluster_of(case), case["workload"], case["name"]
        plan = reprieve.solve(cluster, name, time_limit=60)
        greedy = plan.baseline

        assert as_recorded(greedy) == case["kueue"], label
        assert greedy.model_dump()["placement"] == case.get("kueue_placement"), label
        broken = {each.rule for each in greedy.violations}
        if case.get("kueue_recheck_fails"):
            assert broken and broken <= {"K3", "K6"}, label
        else:
            assert broken == ({KUEUE_BREAKS[label]} if label in KUEUE_BREAKS else set()), label

        assert plan.proof == "optimal" and "internal-error" not in codes(plan), label
        assert reprieve.check(cluster, name, plan, guard=True).legal, label
        assert {each.code for each in plan.warnings if is_unmodelled(each)} <= {"gates-unknown"}, label
        if greedy.outcome != "blocked" and not broken:
            assert plan.outcome != "blocked", label
            assert plan.measures["victims"] <= greedy.measures["victims"], label
