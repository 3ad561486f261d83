"""The greedy against the answers that were recorded from eight earlier releases."""

import copy
import os
from functools import cache

import pytest

import reprieve
from reprieve.kueue.versions.release import stated
from reprieve_models.releases import Version
from tests.builders import codes
from tests.kueue.test_recorded import as_recorded
from tests.shared import cluster_of, kueue_cases

EXACT = ["v0.16.9", "v0.17.8", "v0.18.6", "v0.19.0"]
EARLIER = ["v0.12.10", "v0.13.10", "v0.14.8", "v0.15.8"]
STEP = 1 if os.environ.get("ALL_VERSIONS") else 25
"""Each answer that differs from v0.19.2's is tried, and one in so many of the rest."""


@cache
def cases(file):
    return {each["name"]: each for each in kueue_cases(file)} if file != "versions" else kueue_cases(file)


def greedy_in(answer):
    case = cases(answer["file"])[answer["name"]]
    objects = case["objects"]
    if Version.parse(answer["version"]) < Version(0, 15, 0):
        objects = copy.deepcopy(objects)
        for queue in (each for each in objects if each["kind"] == "ClusterQueue"):
            queue["spec"].get("flavorFungibility", {}).pop("preference", None)
    cluster = cluster_of(case | {"objects": objects + stated(answer["version"], answer.get("feature_gates"))})
    return reprieve.solve(cluster, case["workload"], policy="greedy")


def is_as_today(answer):
    today = cases(answer["file"])[answer["name"]]
    return all(answer.get(each) == today.get(each) for each in ("kueue", "kueue_placement"))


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
        # Kueue breaks K3 where its last check fails, K5 by its issue 14543, and K6 by faults of a release.
        if not has_warning:
            broken = {each.rule for each in plan.violations} - {"K5", "K6"}
            assert broken <= ({"K3"} if answer.get("kueue_recheck_fails") else set()), answer["name"]
    if version in EXACT:
        assert differing <= 0.01 * len(answers)
        assert warned <= 0.05 * len(answers)
