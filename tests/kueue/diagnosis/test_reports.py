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
def cases(file="cases"):
    with gzip.open(shared(f"cases/reports/{file}.jsonl.gz")) as lines:
        return {each["name"]: each for each in map(json.loads, lines)}


def report(name, file="cases"):
    case = cases(file)[name]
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


LATER = {
    "behind-stuck-victim": ("behind", ["behind proteins/fold", "stopping for 5h 30m", "dock-x7k2p"]),
    "stuck-victim": (
        "preempts",
        ["looks stuck", "dock-x7k2p is still terminating on node gpu-07, which is not"],
    ),
    "unmanaged-namespace": ("blocked", ["does not select namespace survey"]),
    "taints-unseen": (
        "fits",
        ["would find no room", "repair=fan:NoSchedule of ka-2", "kubernetes.io/hostname"],
    ),
    "node-named-as-domain": ("blocked", ["from v0.19.1 on", "node annex (named as its example.com/block)"]),
    "priority-label-ignored": ("blocked", ["ignores the label", "again as it is, so that the Workload gets"]),
    "class-value-changed": ("blocked", ["which is 150, although its class clinic now has the value 3500"]),
    "node-booked-twice": ("running", ["evals/bench names node hx-2 too", "cannot move"]),
    "admitted-without-placement": (
        "running",
        ["node blade-3", "tunnels/bore holds quota in flavor hpc and has no"],
    ),
    "finished-pod-set": ("blocked", ["pod set prepare of voices/pipeline, pods have completed", "15219"]),
    "skipped-for-shared-victim": ("preempts", ["same victim, hobby/spare-0", "UponPreemptionTargetsOverlap"]),
    "admitted-still-suspended": ("held", ["Job books/index still has suspend: true"]),
    "victims-on-different-nodes": ("preempts", ["would find no room", "level kubernetes.io/hostname"]),
    "reserved-by-whom": ("blocked", ["replay-1 (on y-1) and replay-2 (on y-2)"]),
    "openshift-settings": ("preempts", ["evicts omega/run-3,"]),
}
"""The status and the words, for the reports in the second file."""


@pytest.mark.parametrize("name", LATER)
def test_the_true_obstacle_is_named(name):
    (cluster, workload, _), (status, phrases) = report(name, "ccd16c7"), LATER[name]
    why = reprieve.explain(cluster, workload, time_limit=120)
    assert (why.status, [each for each in phrases if each not in prose(why)]) == (status, [])
    assert "lowest WorkloadPriorityClass" not in prose(why)
    assert all(starts(cluster.update(fix.objects), workload) for fix in why.fixes)


@pytest.mark.parametrize(
    ("file", "name", "said", "unsaid"),
    [
        ("tas-plain-job.yaml", "a/plain", "podset-unconstrained-topology", "selector or affinity rules out"),
        ("wrong-rack-named.json.gz", "ads/gang", "taken up by vision/job-j6-", "nlp/job-pretrain"),
        ("rack-too-small.yaml", "a/gang", "Each example.com/rack is too small", "hardware is the limit"),
    ],
)
def test_an_operators_file_is_explained(file, name, said, unsaid):
    words = prose(reprieve.explain(reprieve.load(shared(f"cases/operator/{file}")), name, time_limit=120))
    assert said in words and unsaid not in words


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
