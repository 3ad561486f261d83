"""The Workload that Kueue would make for one job, as in `jobframework.ConstructWorkload`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reprieve.kueue.api.namespaces import lacks_labels, managed_namespaces
from reprieve.kueue.jobs.eligibility import group_of, label_of, queue_name
from reprieve.kueue.jobs.pod_sets import Json, group_pod_sets, job_pod_sets
from reprieve.kueue.versions.release import Release
from reprieve.reading.manifests import entries
from reprieve.store import Entry, Store
from reprieve_models.errors import located
from reprieve_models.hints import HINTS
from reprieve_models.jobs import PRIORITY_LABEL, Job
from reprieve_models.kubeflow import KubeflowJob
from reprieve_models.kubernetes import PriorityClass, Submitted
from reprieve_models.workloads import ASSUMED, Workload

MOST_COPIES = 200
"""The most Workloads that are derived from one Deployment or LeaderWorkerSet."""

_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
_COPIED = ("kueue.x-k8s.io/elastic-job", "kueue.x-k8s.io/admission-gated-by", *HINTS)
_GROUPS_OF_PODS = ("LeaderWorkerSet", "StatefulSet")
_VERSION = "kueue.x-k8s.io/v1beta2"


class Submission(NamedTuple):
    """The objects that are submitted as one: a job, a pod, or the pods of a group."""

    job: Submitted
    entries: list[Entry]

    @property
    def kind(self) -> str:
        return self.entries[0].kind

    @property
    def copies(self) -> int:
        return self.job.copies if isinstance(self.job, Job) else 1


def derived(store: Store, submission: Submission, name: str) -> Entry:
    job = submission.job
    owners = [each.model for each in submission.entries if isinstance(each.model, Submitted)]
    annotations = {key: job.annotations[key] for key in _COPIED if key in job.annotations}
    if group_of(job) or submission.kind in _GROUPS_OF_PODS:
        annotations["kueue.x-k8s.io/is-group-workload"] = "true"
    metadata = {
        "name": name,
        "namespace": job.namespace,
        "annotations": annotations,
        "ownerReferences": [{"kind": submission.kind, "name": each.name, "uid": each.uid} for each in owners],
        **(
            {"creationTimestamp": job.created.isoformat()}
            if job.created and submission.kind != "CronJob"
            else {}
        ),
    }
    return _completed(store, submission, {"metadata": metadata})


def revised(store: Store, submission: Submission, workload: Entry, anew: bool = False) -> Entry:
    """Kueue carries a change of a waiting job over to its Workload.

    A job that is submitted `anew` loses its age and its history. The Workload keeps its name here.
    """
    manifest = workload.manifest()
    if anew:
        manifest["metadata"].pop("creationTimestamp", None)
        manifest.pop("status", None)
    active = {key: value for key, value in manifest["spec"].items() if key == "active"}
    known = workload.model if isinstance(workload.model, Workload) else None
    return _completed(store, submission, {**manifest, "spec": active}, known)


def is_resubmitted(before: Entry, uid: str) -> bool:
    """Whether a job that existed has been replaced by one with no `uid`, which is yet to be created."""
    return isinstance(before.model, Submitted) and bool(before.model.uid) and not uid


def _completed(
    store: Store, submission: Submission, start: Mapping[str, Json], was: Workload | None = None
) -> Entry:
    """Complete the start of a Workload's manifest from the job."""
    job, first, assumed = submission.job, submission.entries[0], _remarks(store, submission)
    with located(file=first.origin, object=first.title):
        pod_sets = _group_pod_sets(submission, assumed) if group_of(job) else job_pod_sets(store, first)
    spec = {"queueName": queue_name(store, job), **_priority(store, job, pod_sets, assumed, was)}
    metadata = start["metadata"]
    if assumed:
        notes = {**(metadata.get("annotations") or {}), ASSUMED: " ".join(assumed)}
        metadata = {**metadata, "annotations": notes}
    manifest = {"apiVersion": _VERSION, "kind": "Workload", **start, "metadata": metadata}
    manifest["spec"] = {**start.get("spec", {}), **spec, "podSets": pod_sets}
    return next(entries([(f"{first.origin}: {first.title}", manifest)]))


def _remarks(store: Store, submission: Submission) -> list[str]:
    title, copies, remarks = submission.entries[0].title, submission.copies, []
    if isinstance(submission.job, Job) and submission.job.started:
        remarks.append(f"{title} is running, but the input lacks its Workload. It was taken as pending.")
    if lacks_labels(store, managed_namespaces(store), name := submission.job.namespace):
        remarks.append(
            f"Namespace {name} is not in the input. Assumed that managedJobsNamespaceSelector selects it."
        )
    if submission.kind == "CronJob":
        remarks.append(f"This is the Workload of the next Job that {title} starts.")
    if copies > 1:
        remarks.append(
            f"Kueue admits each of the {copies} replicas of {title} alone, and this is one of them."
        )
    if copies > MOST_COPIES:
        remarks.append(f"Only the first {MOST_COPIES} were given a Workload.")
    return remarks


def _group_pod_sets(submission: Submission, assumed: list[str]) -> list[Json]:
    pod_sets, size = group_pod_sets(submission.entries), submission.job.annotations.get(_GROUP_SIZE, "")
    given = len(submission.entries)
    missing = int(size) - given if size.isdecimal() and len(size) < 10 else 0
    if missing > 0:
        pod_sets[-1]["count"] += missing
        assumed.append(
            f"The input has {given} of the {size} pods of group {group_of(submission.job)}. "
            f"Assumed that the rest are like {pod_sets[-1]['name']}."
        )
    return pod_sets


def _priority(
    store: Store, job: Submitted, pod_sets: Sequence[Json], assumed: list[str], was: Workload | None
) -> Json:
    kind, name = _priority_class(store, job, pod_sets)
    found = store.get(kind, name, PriorityClass)
    if not found and was and was.priority is not None and was.priority_class:
        is_default = not name and was.priority_kind == "PriorityClass"
        if is_default or name == was.priority_class:  # The input lacks the class, but this shows its value.
            return {"priority": was.priority}
    if name and not found:
        assumed.append(
            f"{kind} {name} is not in the input. Assumed priority 0. If the cluster lacks it too, "
            f"Kueue makes no Workload for {job.key}."
        )
    return {"priority": found.value if found else 0}


def _priority_class(store: Store, job: Submitted, pod_sets: Sequence[Json]) -> tuple[str, str]:
    """Kueue's own label comes first, then the pods' class, then the cluster's default."""
    if named := label_of(job, PRIORITY_LABEL):
        return "WorkloadPriorityClass", named
    if "default" in store.entries("WorkloadPriorityClass") and Release(store).on(
        "WorkloadPriorityClassDefaulting"
    ):
        return "WorkloadPriorityClass", "default"
    defaults = (each for each in store.models("PriorityClass", PriorityClass).values() if each.global_default)
    names = [
        job.priority_class if isinstance(job, KubeflowJob) else "",
        *((each["template"]["spec"] or {}).get("priorityClassName") for each in pod_sets),
        *(each.name for each in sorted(defaults, key=lambda each: each.value)),
    ]
    return "PriorityClass", str(next(filter(None, names), ""))
