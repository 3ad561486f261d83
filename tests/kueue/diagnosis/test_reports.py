"""Public bug reports retold as inputs, each with the answer that it must get."""

import gzip
import json
from datetime import datetime
from functools import cache

import pytest

import reprieve
from tests.kueue.diagnosis.checks import kinds, prose, starts
from tests.shared import shared

ANSWERS = {
    "deployment": ("preempts", ["evicts api/eval,"], None),
    "mpijob": ("preempts", ["evicts cfd/coarse,"], None),
    "fix-missing": ("blocked", ["cohort research instead of reserch", "32 GPUs"], "cohort"),
    "fix-order": (
        "blocked",
        ["borrowingLimit of ClusterQueue apps in flavor g5 from 0 to 1"],
        "borrowing-limit",
    ),
    "integration-off": ("blocked", ["kubeflow.org/pytorchjob is not among integrations"], "integration"),
    "status-usage": ("blocked", ["3 Workloads", "kubectl get workloads", "14 GPUs", "only 2 are free"], None),
    "pod-limit": ("blocked", ["vx-1 has a pod limit of 3", "does not weigh bio/uploader"], "fewer-pods"),
    "slices": ("blocked", ["each slice of 2 in one example.com/rack", "maps/tiles"], "smaller-pods"),
    "pod-set-group": ("blocked", ["front in north", "shards in south", "15373"], "selector"),
    "quota-above-hardware": ("running", ["adds up to 18 GPUs", "node has 7", "geo/sandbox-0"], None),
    "strict-head": (
        "behind",
        ["billing/year-end", "reserves the idle quota", "only 4 are free"],
        "queueing-strategy",
    ),
    "fits-by-borrowing": (
        "fits",
        ["by borrowing", "ClusterQueue fraud may take that back for any job"],
        None,
    ),
    "side-resource": ("blocked", ["Only its CPU quota", "from 20 to 25"], "quota"),
    "no-requests": ("fits", ["requests no resources", "any node"], None),
    "share-other-flavor": ("blocked", ["borrowing 30 GPUs in flavor thrift"], "quota"),
    "foreign-pod": ("blocked", ["pod ops/burn-in-7 (8)", "never evicts it"], None),
    "held-ahead": ("fits", [], None),
    "not-requeued": ("fits", [], None),
    "many-victims": ("missed", ["cuts its list", "pods (2 against 1)"], "max"),
    "node-shortfall": ("preempts", ["without YUNIKORN-3449", "5 CPUs against the ask's 8"], None),
    "queue-shortfall": ("missed", ["3 CPUs against the ask's 6", "3 CPUs free under its max", "3450"], "max"),
}
"""The status, what the words must say, and the first fix."""
BY_OTHER_CALLS = ("batch-job-name", "held-rival", "other-workload", "stale-apply", "stale-check")


@cache
def cases():
    with gzip.open(shared("cases/reports/cases.jsonl.gz")) as lines:
        return {each["name"]: each for each in map(json.loads, lines)}


def report(name):
    case = cases()[name]
    now = datetime.fromisoformat(case["now"])
    cluster = reprieve.from_objects(case.get("objects") or case["state"], now=now, facts=case.get("extra"))
    return cluster, case["workload"], case.get("via")


def test_every_report_has_its_answer_here():
    assert cases().keys() == {*ANSWERS, *BY_OTHER_CALLS}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_report_is_explained(name):
    (cluster, workload, _), (status, phrases, first) = report(name), ANSWERS[name]
    why = reprieve.explain(cluster, workload, time_limit=120)
    assert (why.status, kinds(why)[:1]) == (status, [[first]] if first else [])
    assert [each for each in phrases if each not in prose(why)] == []
    assert all(starts(cluster.update(fix.objects), workload) for fix in why.fixes)


def test_gpu_quota_is_no_fix_while_the_queue_has_lent_out_its_own():
    assert "GPU nominalQuota" not in prose(reprieve.explain(*report("side-resource")[:2]))


def test_a_batch_takes_the_name_of_a_job_that_it_leaves_out():
    cluster, workload, via = report("batch-job-name")
    assert reprieve.solve_batch(cluster, [workload, *via["with"]]).admitted == ["news/weather"]


def test_a_gated_workload_is_no_rival():
    assert reprieve.solve(*report("held-rival")[:2], rivals=True).rivals == []


@pytest.mark.parametrize("name", ["other-workload", "stale-check", "stale-apply"])
def test_a_plan_about_other_objects_is_refused(name):
    cluster, workload, via = report(name)
    plan, later = reprieve.solve(cluster, via.get("plan_for", workload)), cluster.update(via.get("then", []))
    assert not reprieve.check(later, workload, plan).legal
    if "then" in via:
        with pytest.raises(reprieve.InputError, match="created again"):
            later.apply(plan)
