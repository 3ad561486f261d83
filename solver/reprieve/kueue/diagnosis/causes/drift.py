"""A comparison of a Workload with its job and its priority class, where Kueue has not kept them in step."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from reprieve.common.wording import duration
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.jobs.deriving import Submission, revised
from reprieve.kueue.jobs.eligibility import exemption, unmanaged
from reprieve.kueue.jobs.workloads import Derived, jobs_of
from reprieve.placement.requests import pod_request
from reprieve.store import Entry
from reprieve_models.explanations import Reason
from reprieve_models.jobs import PRIORITY_LABEL, Job
from reprieve_models.kubernetes import PriorityClass
from reprieve_models.workloads import TopologyRequest, Workload

_TO_RESUME = timedelta(minutes=1)
"""Kueue needs less than this to lift the suspension of a job that it has admitted."""


class Drift(NamedTuple):
    """How a waiting Workload differs from the one that Kueue would make if its job were submitted again."""

    priority: int | None = None
    """The priority that it would then have, if that is another."""
    fields: tuple[str, ...] = ()
    """What else would change, in words."""


def job_of(snapshot: Snapshot, workload: Workload) -> tuple[Entry, Job] | None:
    """Return the one job of which Kueue has made this Workload, if the input has it."""
    jobs = jobs_of(snapshot.store, workload)
    if len(jobs) != 1 or isinstance(snapshot.store.entries("Workload")[workload.key], Derived):
        return None
    job, uids = jobs[0].model, {each.uid for each in workload.owners}
    return (jobs[0], job) if isinstance(job, Job) and (not job.uid or uids & {job.uid, ""}) else None


def drift_of(snapshot: Snapshot, workload: Workload) -> Drift:
    store, found = snapshot.store, job_of(snapshot, workload)
    if workload.has("QuotaReserved"):
        return Drift()
    if found and not exemption(store, found[1]):
        fresh = revised(
            store, Submission(found[1], [found[0]]), store.entries("Workload")[workload.key]
        ).model
        if isinstance(fresh, Workload):
            meant, ours, theirs = fresh.priority, _fields(workload), _fields(fresh)
            fields = tuple(name for name in ours if ours[name] != theirs[name])
            is_known = not fresh.assumed and meant != snapshot.settings.base_priority(workload)
            return Drift(meant if is_known else None, fields)
    named = store.get(workload.priority_kind, workload.priority_class, PriorityClass)
    return Drift(named.value if named and workload.priority not in (None, named.value) else None)


def _fields(workload: Workload) -> dict[str, object]:
    sets = workload.pod_sets
    wishes = [each.topology_request or TopologyRequest() for each in sets]
    return {
        "queue name": workload.queue_name,
        "number of pods": [each.count for each in sets],
        "requests": [pod_request(each.spec) for each in sets],
        "node selector": [each.spec.node_selector for each in sets],
        "node affinity": [each.spec.node_terms for each in sets],
        "tolerations": [each.spec.tolerations for each in sets],
        "topology request": [(e.required, e.preferred, bool(e.unconstrained), e.layers) for e in wishes],
    }


def drift_reasons(snapshot: Snapshot, workload: Workload) -> Iterator[Reason]:
    (priority, fields), found = drift_of(snapshot, workload), job_of(snapshot, workload)
    title, label = (found[0].title, found[1].label(PRIORITY_LABEL)) if found else ("", "")
    if priority is not None:
        has = f"Kueue goes by the Workload's priority, which is {snapshot.settings.base_priority(workload)}"
        if label and workload.priority_kind == "PriorityClass":
            message = f"{has}. It ignores the label {PRIORITY_LABEL}: {label} ({priority}) on {title}."
            source = f"the pods' PriorityClass {workload.priority_class}"
            why = f"The Workload took its priority from {source}, and such a Workload follows no label."
        else:
            name = label or workload.priority_class
            message = (
                f"{has}, although {f'its class {name}' if name else title} now has the value {priority}."
            )
            why = (
                "A Workload takes that value when it is made, and may be edited. Kueue carries a later "
                "change over only from a WorkloadPriorityClass, and only from v0.15.3 on."
            )
        cure = f"Submitting the job again, or editing the Workload's spec.priority, gives it {priority}."
        yield Reason(code="stale-priority", message=message, details=[why, cure])
    if fields:
        message = f"{title} and its Workload differ in the {listed(fields, 7)}. Kueue goes by the Workload."
        why = "It does not carry every change of a job over. Submitting the job again makes a new Workload."
        yield Reason(code="stale-workload", message=message, details=[why])


def left_alone(snapshot: Snapshot, workload: Workload) -> Iterator[Reason]:
    """The job's namespace may have lost its label since Kueue made the Workload."""
    if (found := job_of(snapshot, workload)) and (why := unmanaged(snapshot.store, found[1])):
        message = f"Even if this Workload is admitted, {found[0].title} stays suspended: {why}."
        yield Reason(code="unmanaged-namespace", message=message)


def still_suspended(snapshot: Snapshot, workload: Workload, now: datetime) -> Reason | None:
    """A job that another controller manages, such as MultiKueue, may well stay suspended here."""
    found, admitted = job_of(snapshot, workload), workload.condition("Admitted")
    since = admitted and admitted.holds and admitted.last_transition_time
    if not (found and since and now - since > _TO_RESUME):
        return None
    (entry, job), spec = found, found[0].manifest().get("spec") or {}
    policy = spec.get("runPolicy") or spec
    if policy.get("suspend") is not True or "multikueue" in str(policy.get("managedBy")):
        return None
    waited = duration((now - since).total_seconds())
    message = f"{entry.title} still has suspend: true, {waited} after the admission, so it has no pods."
    command = f"kubectl describe {entry.kind.lower()} {job.name} -n {job.namespace}"
    refused = (
        "Kueue's update of the job was refused, as by a webhook, or undone, as by a GitOps tool. "
        f"`{command}` shows its events."
    )
    why = unmanaged(snapshot.store, job)
    return Reason(
        code="suspended", message=message, details=[f"Kueue leaves it alone: {why}." if why else refused]
    )
