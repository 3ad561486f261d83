"""Explanations and fixes for every recorded case that its scheduler blocks."""

import pytest

import reprieve
from tests.kueue.diagnosis.checks import answer, cites_rule_numbers, starts, with_objects
from tests.shared import cluster_of, kueue_cases
from tests.yunikorn.test_recorded import recorded

PARTS = [(file, part) for file in ("classical", "fair", "topology") for part in range(2)]


@pytest.mark.parametrize(("file", "part"), PARTS)
def test_what_kueue_blocks_gets_a_reason_and_fixes_that_work(file, part):
    blocked = [each for each in kueue_cases(file) if each["kueue"]["outcome"] == "blocked"][part::2]
    assert blocked
    for case in blocked:
        why = reprieve.explain(cluster_of(case), case["workload"], time_limit=120)
        assert why.status in ("blocked", "missed") and why.reasons and why.fixes, case["name"]
        assert not cites_rule_numbers(why), case["name"]
        harms = [fix.plan.measures["victims"] for fix in why.fixes if fix.changes[0].code != "rescue"]
        assert harms == sorted(harms), case["name"]
        for fix in why.fixes:
            changed = cluster_of(case | {"objects": with_objects(case["objects"], fix.objects)})
            plan = answer(changed, case["workload"])
            assert plan.outcome != "blocked" and plan.victims == fix.victims and fix.diff, case["name"]


def test_what_yunikorn_blocks_gets_a_reason_and_fixes_that_work():
    asks = [(case, cluster) for case, cluster in recorded("random") if case["kind"] != "quota-change"]
    stuck = [(case, cluster) for case, cluster in asks if not starts(cluster, case["ask"])]
    assert stuck
    for case, cluster in stuck:
        why = reprieve.explain(cluster, case["ask"], time_limit=120)
        assert why.status in ("blocked", "missed") and why.reasons, case["name"]
        assert not cites_rule_numbers(why), case["name"]
        assert why.fixes or case["kind"] == "required-node", case["name"]
        assert all(starts(cluster.update(fix.objects), case["ask"]) for fix in why.fixes), case["name"]
