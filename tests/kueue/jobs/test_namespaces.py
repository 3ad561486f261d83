"""`managedJobsNamespaceSelector` decides which jobs become Workloads."""

import pytest

import reprieve
from reprieve.kueue.versions.release import stated
from tests import builders as b
from tests.kueue.jobs import manifests as j

GATE = "ManagedJobsNamespaceSelectorAlwaysRespected"
OPT_IN = b.configuration(managedJobsNamespaceSelector={"matchLabels": {"managed": "true"}})
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "q"}}


def cluster(*objects):
    return b.cluster(b.flavor(), b.queue("q", 4), *objects)


def test_explain_names_the_selector_and_its_fix_works():
    before = cluster(OPT_IN, NAMESPACE, j.job())
    found = reprieve.explain(before, "q/train")
    assert (before.pending(), found.status) == ([], "blocked")
    assert "managedJobsNamespaceSelector" in found.summary and "unread-job" in b.codes(before)
    after = before.update(found.fixes[0].objects)
    assert reprieve.explain(after, "q/train").status == "fits"
    assert after.update(NAMESPACE).pending() == []


@pytest.mark.parametrize(
    ("version", "gates", "job_is_managed"),
    [
        ("v0.12.3", None, True),
        ("v0.14.2", None, True),
        ("v0.14.2", {GATE: True}, False),
        ("v0.18.1", None, False),
        ("v0.18.1", {GATE: False}, True),
    ],
)
def test_without_the_gate_the_selector_binds_only_pods(version, gates, job_is_managed):
    pod, web = j.job("Pod", "pod", j.template()["spec"]), j.job("Deployment", "web")
    found = cluster(OPT_IN, NAMESPACE, j.job(), pod, web).update(stated(version, gates))
    assert found.pending() == (["q/train"] if job_is_managed else [])


def test_by_default_kueues_own_namespace_is_left_out():
    found = reprieve.explain(cluster(b.configuration(namespace="q"), j.job()), "q/train")
    assert found.status == "blocked" and "does not select namespace q" in found.summary and not found.fixes


def test_a_namespace_that_is_not_in_the_input_is_assumed_to_be_selected():
    plan = reprieve.solve(cluster(OPT_IN, j.job()), "q/train")
    assert plan.outcome == "fits"
    assert any("managedJobsNamespaceSelector selects it" in each.message for each in plan.warnings)


def test_a_workload_that_kueue_made_earlier_still_counts():
    found = cluster(OPT_IN, NAMESPACE, j.job(uid="u1"), j.owned(b.pending("q/job-train-1a2b3", 1)))
    assert reprieve.solve(found, "q/train").outcome == "fits"
    assert "Job q/train stays suspended" in reprieve.explain(found, "q/train").reasons[0].message
