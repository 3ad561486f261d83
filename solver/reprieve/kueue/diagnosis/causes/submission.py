"""The mistakes that keep a job from becoming a Workload at all, such as a misplaced queue label."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.editing import Patch, Size, WorkingCopy, section, switch
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.api.namespaces import NAME_LABEL, managed_namespaces
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.jobs.eligibility import (
    SUBMITTED,
    exemption,
    label_of,
    misspelt_queue_label,
    parent_of,
    queue_name,
    unmanaged,
    why_none,
)
from reprieve.kueue.jobs.workloads import Derived, jobs_of
from reprieve.store import Entry, Store
from reprieve_models.explanations import Reason
from reprieve_models.job_kinds import JOB_KINDS
from reprieve_models.jobs import PRIORITY_LABEL, QUEUE_LABEL, Job
from reprieve_models.kubernetes import LabelSelector, Submitted
from reprieve_models.workloads import Workload

_UNMANAGED = "Kueue does not manage the job: it makes no Workload, and lifts no suspension."
_ON_PODS = ("deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")
"""Each of these integrations switches the one for pods on too."""


class Unqueued(NamedTuple):
    """A job of which Kueue makes no Workload, with the patch that changes that, if there is one."""

    assessment: Assessment
    repair: Patch | None


def unqueued(snapshot: Snapshot, name: str) -> Unqueued | None:
    """Explain a job that has no Workload because of its namespace, or of where its queue name stands."""
    store = snapshot.store
    if snapshot.workload(name):
        return None
    entry = next(filter(None, (store.entries(kind).get(name) for kind in SUBMITTED)), None)
    if not (entry and isinstance(job := entry.model, Submitted)) or parent_of(job):
        return None
    return _outside(store, job) if queue_name(store, job) else _misplaced(store, entry, job)


def _outside(store: Store, job: Submitted) -> Unqueued | None:
    if not (why := unmanaged(store, job)) or why != exemption(store, job):
        return None
    workloads = (
        each for each in store.models("Workload", Workload).values() if each.namespace == job.namespace
    )
    if any(owner.name == job.name for each in workloads for owner in each.owners):
        return None
    reason = Reason(code="unmanaged-namespace", message=_UNMANAGED)
    found = Assessment("blocked", job.key, f"is in no queue: {why}.", [reason], [reason.code], cause=why)
    return Unqueued(found, labelling(managed_namespaces(store), job.namespace))


def labelling(selector: LabelSelector | None, namespace: str) -> Patch | None:
    """Label the namespace, if that is all it takes for the selector to select it."""
    if selector is None or selector.match_expressions or NAME_LABEL in (labels := selector.match_labels):
        return None

    def label(draft: WorkingCopy) -> None:
        section(draft.edit("Namespace", namespace), "metadata", "labels").update(labels)

    words = f"Label namespace {namespace} with {listed(f'{k}: {v}' for k, v in labels.items())}."
    return switch("namespace", "admin", words, label)


def _misplaced(store: Store, entry: Entry, job: Submitted) -> Unqueued | None:
    """The job's queue name stands where Kueue does not look."""
    place = job.labels_at if isinstance(job, Job) else ("metadata",)
    misspelt = QUEUE_LABEL if QUEUE_LABEL in job.labels else misspelt_queue_label(job)
    queue = job.labels[misspelt] if misspelt else _taken_out(entry.manifest())
    if not queue:
        return None

    def write(draft: WorkingCopy) -> None:
        manifest = draft.edit(entry.kind, job.key)
        if misspelt:
            del manifest["metadata"]["labels"][misspelt]
        _taken_out(manifest)
        section(manifest, *place, "labels")[QUEUE_LABEL] = queue

    why, command = why_none(store, entry, job), f"get {entry.kind.lower()} {job.name} -n {job.namespace}"
    reason = Reason(code="queue-name", message=_UNMANAGED)
    verdict = f"is in no queue: {why}. `kubectl {command} --show-labels` shows what Kueue sees."
    found = Assessment("blocked", job.key, verdict, [reason], [reason.code], cause=str(why))
    words = f"Put the label {QUEUE_LABEL}: {queue} in {'.'.join(map(str, place))}.labels."
    return Unqueued(found, switch("queue-name", "owner", words, write, size=Size.CORRECTION))


def _taken_out(value: Any) -> str:
    """Remove the queue label from wherever it stands in a manifest, and return its value."""
    if isinstance(value, dict) and QUEUE_LABEL in value:
        return str(value.pop(QUEUE_LABEL))
    parts = [each for key, each in value.items() if key != "selector"] if isinstance(value, dict) else value
    return next(filter(None, map(_taken_out, parts if isinstance(parts, list) else ())), "")


def _job(snapshot: Snapshot, workload: Workload) -> Entry | None:
    """Return the job of a Workload that we made. Of one that Kueue made, nothing here is in doubt."""
    derived = isinstance(snapshot.store.entries("Workload")[workload.key], Derived)
    return next(iter(jobs_of(snapshot.store, workload)), None) if derived else None


def _frameworks(snapshot: Snapshot) -> list[str] | None:
    """Return None if there is no Configuration."""
    config = snapshot.store.entries("Configuration").get("")
    integrations = config.manifest().get("integrations") if config else None
    frameworks = integrations.get("frameworks") if isinstance(integrations, dict) else None
    return frameworks if isinstance(frameworks, list) else [] if config else None


def _lacking(entry: Entry, frameworks: list[str]) -> str | None:
    needed = JOB_KINDS[entry.kind].integration if entry.kind in JOB_KINDS else "pod"
    job = entry.model
    by_template = needed == "deployment" and isinstance(job, Job) and QUEUE_LABEL not in job.labels
    enough = ("pod", *_ON_PODS) if needed == "pod" or by_template else (needed,)
    return None if any(each in frameworks for each in enough) else needed


def integration_off(snapshot: Snapshot, workload: Workload) -> str | None:
    """Name the integration that the job needs, if the Configuration lists others and not that."""
    entry = _job(snapshot, workload)
    return _lacking(entry, frameworks) if entry and (frameworks := _frameworks(snapshot)) else None


def unstated_integration(snapshot: Snapshot, workload: Workload) -> Iterator[Reason]:
    """A Configuration that lists none is usually an excerpt, so this casts doubt and no more."""
    entry = _job(snapshot, workload)
    if entry and _frameworks(snapshot) == [] and (needed := _lacking(entry, ["batch/job"])):
        message = (
            "The Configuration lists no integrations.frameworks. If it is whole, Kueue manages only "
            f"batch/job, and leaves this job suspended until {needed} is listed."
        )
        yield Reason(code="integration-unstated", message=message)


def integrating(framework: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        draft.edit("Configuration", "")["integrations"]["frameworks"].append(framework)

    words = f"Add {framework} to integrations.frameworks in Kueue's Configuration."
    return switch("integration", "admin", words, write, note="Kueue reads that only when it starts.")


def running_job(snapshot: Snapshot, workload: Workload) -> str | None:
    entry = _job(snapshot, workload)
    return f"its {entry.kind}" if entry and isinstance(entry.model, Job) and entry.model.started else None


def missing_class(snapshot: Snapshot, workload: Workload) -> str | None:
    """Name the job's WorkloadPriorityClass, if the input has others and not that."""
    entry, known = _job(snapshot, workload), snapshot.store.entries("WorkloadPriorityClass")
    name = label_of(entry.model, PRIORITY_LABEL) if entry and isinstance(entry.model, Submitted) else ""
    return name if name and known and name not in known else None
