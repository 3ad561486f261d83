"""The greedy and the audit against the answers that were recorded from eight earlier releases."""

import copy
import os
from collections import Counter
from functools import cache

import pytest

import reprieve
from reprieve.kueue.versions.release import stated
from reprieve.kueue.versions.table import RECORDED
from reprieve_models.releases import Version
from tests.builders import codes
from tests.kueue.auditing.histories import manager, of_recorded
from tests.kueue.test_recorded import as_recorded
from tests.shared import cluster_of, kueue_cases

EXACT = ["v0.16.9", "v0.17.8", "v0.18.6", "v0.19.0"]
EARLIER = ["v0.12.10", "v0.13.10", "v0.14.8", "v0.15.8"]
STEP = 1 if os.environ.get("ALL_VERSIONS") else 25
"""Each answer that differs from v0.19.2's is tried, and one in so many of the rest."""
AUDIT_STEPS = (1, 1) if STEP == 1 else (200, 10)
"""The audit gets one in so many of the answers that are as v0.19.2's, and of those that differ."""


@cache
def cases(file):
    return {each["name"]: each for each in kueue_cases(file)} if file != "versions" else kueue_cases(file)


def case_of(answer):
    """Return the case as that release was given it."""
    case = cases(answer["file"])[answer["name"]]
    objects = case["objects"]
    if Version.parse(answer["version"]) < Version(0, 15, 0):
        objects = copy.deepcopy(objects)
        for queue in (each for each in objects if each["kind"] == "ClusterQueue"):
            queue["spec"].get("flavorFungibility", {}).pop("preference", None)
    return case | {"objects": objects}


def greedy_in(answer):
    case = case_of(answer)
    release = stated(answer["version"], answer.get("feature_gates"))
    cluster = cluster_of(case | {"objects": case["objects"] + release})
    return reprieve.solve(cluster, case["workload"], policy="greedy")


def is_as_today(answer):
    today = cases(answer["file"])[answer["name"]]
    return all(answer.get(each) == today.get(each) for each in ("kueue", "kueue_placement"))


def audit_of(answer, folder):
    """Return the verdicts on an audit log in which that release made its recorded evictions."""
    history = of_recorded(case := case_of(answer), answer["kueue"]["victims"])
    gates = ",".join(f"{name}={str(on).lower()}" for name, on in answer.get("feature_gates", {}).items())
    history.manager = manager(answer["version"], gates)
    return [each for each in history.audited(folder).decisions if each.newcomer.name == case["workload"]]


@pytest.mark.parametrize("version", EARLIER + EXACT)
def test_each_answer_is_kueues_or_has_the_warning(version):
    answers = [each for each in cases("versions") if each["version"] == version]
    differing = warned = 0
    for number, answer in enumerate(answers):
        weight = STEP if is_as_today(answer) else 1
        if number % weight:
            continue
        plan = greedy_in(answer)
        is_same = as_recorded(plan) in [answer["kueue"], *answer.get("kueue_alternatives", [])]
        is_same &= plan.model_dump()["placement"] == answer.get("kueue_placement")
        has_warning = "kueue-version" in codes(plan)
        assert is_same or has_warning, answer["name"]
        differing, warned = differing + weight * (not is_same), warned + weight * has_warning
    if version in EXACT:
        assert differing <= 0.01 * len(answers)
        assert warned <= 0.05 * len(answers)


@pytest.mark.parametrize("version", EARLIER + EXACT)
def test_the_audit_calls_an_answer_illegal_only_for_a_fault_that_the_model_release_has_too(version, tmp_path):
    """Those faults break K3 where Kueue's last check fails, K5 by its issue 14543, and K6."""
    answers = [e for e in cases("versions") if e["version"] == version and e["kueue"].get("victims")]
    alike, differing = ([e for e in answers if is_as_today(e) == same] for same in (True, False))
    verdicts = Counter()
    for answer in [*alike[:: AUDIT_STEPS[0]], *differing[:: AUDIT_STEPS[1]]]:
        decisions = audit_of(answer, tmp_path)
        verdicts.update(each.verdict for each in decisions)
        if broken := illegal_by(decisions):
            verdicts.update(broken)
            assert broken <= ({"K3", "K5", "K6"} if answer.get("kueue_recheck_fails") else {"K5", "K6"}), (
                answer["name"]
            )
            assert answer["kueue"] == cases(answer["file"])[answer["name"]]["kueue"], answer["name"]
    print(version, dict(verdicts))
    assert verdicts["optimal"]


def test_an_answer_that_is_legal_in_its_release_is_illegal_when_put_down_to_another(tmp_path):
    """Before v0.18, the search for victims counted the quota for pods."""
    answer = next(e for e in cases("versions") if (e["version"], e["name"]) == ("v0.17.8", "classical-0508"))
    assert not illegal_by(audit_of(answer, tmp_path))
    assert illegal_by(audit_of(answer | {"version": str(RECORDED)}, tmp_path))


def illegal_by(decisions):
    return {one.rule for each in decisions if each.verdict == "illegal" for one in each.violations}
