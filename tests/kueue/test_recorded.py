"""The greedy, the checker and the optimum against answers recorded from Kueue."""

import pytest

import reprieve
from tests.builders import codes, names
from tests.shared import cluster_of, kueue_cases

FILES = {"v0.6.2-table": 1, "upstream-tables": 1, "reports": 1, "classical": 6, "fair": 4, "topology": 2}
PARTS = [(name, part, parts) for name, parts in FILES.items() for part in range(parts)]
RULE_OF = {None: set(), "does not fit": {"K3"}, "no legal order": {"K5"}}


def as_recorded(plan):
    return {
        "outcome": plan.outcome,
        "flavors": plan.flavors,
        "counts": plan.counts,
        "contested": [list(pair) for pair in plan.contested],
        "victims": {victim.name: victim.reason for victim in plan.victims},
    }


@pytest.mark.parametrize(("file", "part", "parts"), PARTS)
def test_every_recorded_case(file, part, parts):
    cases = kueue_cases(file)[part::parts]
    assert cases
    for case in cases:
        cluster, name, label = cluster_of(case), case["workload"], case["name"]
        plan = reprieve.solve(cluster, name, time_limit=60)
        greedy, reference = plan.baseline, case.get("reference", {})

        assert as_recorded(greedy) in [case["kueue"], *case.get("kueue_alternatives", [])], label
        assert greedy.model_dump()["placement"] == case.get("kueue_placement"), label

        # The reference judges only preemptions, so it passes a `fits` that Kueue's last check rejects.
        expected = {"K3"} if case.get("kueue_recheck_fails") else RULE_OF[reference.get("kueue_breaks")]
        assert {each.rule for each in reprieve.check(cluster, name, greedy).violations} == expected, label

        assert plan.proof == "optimal" and "internal-error" not in codes(plan), label
        assert reprieve.check(cluster, name, plan, guard=True).legal, label
        legal = greedy.outcome != "blocked" and not greedy.violations
        if legal:
            assert plan.outcome != "blocked", label
            assert plan.measures["victims"] <= greedy.measures["victims"], label

        if "fewest" in reference:
            kept = reprieve.solve(cluster, name, flavors="keep", guard=legal, time_limit=60)
            fewest = None if kept.outcome == "blocked" else kept.measures["victims"]
            assert (fewest, kept.proof) == (reference["fewest"], "optimal"), label


def test_the_h100_report_gets_a_plan_that_kueue_would_not_follow():
    [case] = [each for each in kueue_cases("reports") if each["name"] == "h100/as reported"]
    plan = reprieve.solve(cluster_of(case), case["workload"])
    assert plan.baseline.outcome == "blocked"
    assert names(plan) == ["default/pytorch-simple-low-priority"]
    assert not plan.scheduler_would_admit
