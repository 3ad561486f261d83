"""The rules for which jobs get a Workload, why the others do not, and which job a Workload stands for."""

import re
from collections.abc import Iterator

from reprieve.common.spelling import near_names
from reprieve.kueue.api.namespaces import (
    is_always_respected,
    lacks_labels,
    managed_namespaces,
    selects_namespace,
)
from reprieve.store import Entry, Store
from reprieve_models.job_kinds import JOB_KINDS, queue_named_at
from reprieve_models.jobs import QUEUE_LABEL, ComposedJob, Job
from reprieve_models.kubernetes import Owner, Pod, Submitted
from reprieve_models.workloads import Workload

SUBMITTED = (*JOB_KINDS, "Pod")
FINISHED = "it has finished"

_RUN_AS_PODS = ("Deployment", "LeaderWorkerSet", "StatefulSet")
_GROUP = "kueue.x-k8s.io/pod-group-name"
_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_MADE_BY = {
    "Pod": ("Deployment", re.compile(rf"(.+)-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}")),
    "Job": ("CronJob", re.compile(r"(.+)-[0-9]{8}")),
}
"""How Kubernetes names the pods of a Deployment and the Jobs of a CronJob."""


def submitters(workload: Workload) -> Iterator[Owner]:
    """Yield a Workload's owners, and after each the Deployment or CronJob that its name shows."""
    for owner in workload.owners:
        yield owner
        if owner.kind in _MADE_BY and (found := _MADE_BY[owner.kind][1].fullmatch(owner.name)):
            yield Owner(kind=_MADE_BY[owner.kind][0], name=found[1])


def label_of(job: Submitted, key: str) -> str:
    return job.label(key) if isinstance(job, Job) else job.labels.get(key, "")


def queue_name(store: Store, job: Submitted) -> str:
    """A LocalQueue named `default` takes the new jobs of its namespace that name no other."""
    if named := label_of(job, QUEUE_LABEL):
        return named
    is_new = isinstance(job, Job) and not job.uid
    return "default" if is_new and f"{job.namespace}/default" in store.entries("LocalQueue") else ""


def group_of(job: Submitted) -> str:
    return job.labels.get(_GROUP) or job.annotations.get(_GROUP, "") if isinstance(job, Pod) else ""


def parent_of(job: Submitted) -> Owner | None:
    """Return the owner whose Workload covers this job. A CronJob's Jobs each have their own."""
    owners = (
        each for each in job.owners if isinstance(job, Pod) or each.kind in JOB_KINDS.keys() - {"CronJob"}
    )
    return next(owners, None)


def runtime_of(job: ComposedJob) -> tuple[str, str]:
    """Return the kind and the key of a TrainJob's runtime."""
    reference = job.spec.get("runtimeRef")
    fields = reference if isinstance(reference, dict) else {}
    if fields.get("kind") == "TrainingRuntime":
        return "TrainingRuntime", f"{job.namespace}/{fields.get('name', '')}"
    return "ClusterTrainingRuntime", str(fields.get("name", ""))


def exemption(store: Store, job: Submitted) -> str | None:
    """Say why no Workload is made for this job, or return None where one is."""
    return _own_exemption(store, job) or unmanaged(store, job)


def unmanaged(store: Store, job: Submitted) -> str | None:
    """Say that Kueue leaves the job alone for its namespace. One with unknown labels counts as selected."""
    selector, name = managed_namespaces(store), job.namespace
    if selects_namespace(store, selector, name) or lacks_labels(store, selector, name):
        return None
    if isinstance(job, Job) and job.kind not in _RUN_AS_PODS and not is_always_respected(store):
        return None
    return f"managedJobsNamespaceSelector in Kueue's Configuration does not select namespace {name}"


def _own_exemption(store: Store, job: Submitted) -> str | None:
    if not queue_name(store, job):
        return f"it has no {QUEUE_LABEL} label, so it is in none of Kueue's queues"
    if owner := parent_of(job):
        return f"it is part of {owner.kind} {owner.name}"
    if prebuilt := _prebuilt_name(job):
        return f"it uses the prebuilt Workload {prebuilt}"
    if isinstance(job, Pod):
        return "it has already started" if job.spec.node_name or job.phase not in ("", "Pending") else None
    if not isinstance(job, Job) or job.finished or job.deleted:
        return FINISHED
    if not job.copies:
        return "it is scaled to 0 replicas"
    if isinstance(job, ComposedJob):
        return _missing_runtime(store, job) if job.kind == "TrainJob" else None
    return None if job.parts() else "it brings no Ray cluster of its own"


def why_none(store: Store, entry: Entry, job: Submitted) -> str | None:
    """Like `exemption`, and it points at a queue name that stands where Kueue does not look."""
    why = exemption(store, job)
    if queue_name(store, job):
        return why
    if place := queue_named_at(entry.manifest()):
        right = ".".join(map(str, job.labels_at)) if isinstance(job, Job) else "metadata"
        if place != f"{right}.labels":
            return f"its {QUEUE_LABEL} stands in {place}, and Kueue looks for it in {right}.labels"
    near = misspelt_queue_label(job)
    return f"{why}; its label {near} is spelt differently" if near else why


def misspelt_queue_label(job: Submitted) -> str | None:
    """Return the label of a job that is nearly, but not quite, the one that names a queue."""
    return next(iter(near_names(QUEUE_LABEL, job.labels, likeness=0.88)), None)


def is_prebuilt(store: Store, job: Submitted) -> bool:
    """Whether it names a Workload that is in the input."""
    return f"{job.namespace}/{_prebuilt_name(job)}" in store.entries("Workload")


def _prebuilt_name(job: Submitted) -> str | None:
    return job.labels.get(_PREBUILT) or job.annotations.get(_PREBUILT)


def _missing_runtime(store: Store, job: ComposedJob) -> str | None:
    kind, key = runtime_of(job)
    if key in store.entries(kind):
        return None
    namespace, _, name = key.rpartition("/")
    if not name:
        return "it names no runtime in spec.runtimeRef"
    scope = f" -n {namespace}" if namespace else ""
    command = f"kubectl get {kind.lower()} {name}{scope} -o yaml"
    return f"its pods are described in the {kind} {key}, which is not in the input; add it with `{command}`"
