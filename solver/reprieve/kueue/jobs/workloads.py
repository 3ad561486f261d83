"""The upkeep of derived Workloads: each is added, revised or removed when its job changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice

from reprieve.kueue.jobs.deriving import MOST_COPIES, Submission, derived, is_resubmitted, revised
from reprieve.kueue.jobs.eligibility import SUBMITTED, exemption, group_of, submitters, why_none
from reprieve.kueue.jobs.notices import advice
from reprieve.kueue.versions import release
from reprieve.store import Changes, Entry, Store
from reprieve_models.job_kinds import OTHER_JOB, RUNTIME_KINDS
from reprieve_models.jobs import QUEUE_LABEL, OtherJob
from reprieve_models.kubernetes import Submitted
from reprieve_models.workloads import Workload

_SURROUNDINGS = (
    *("Configuration", "LocalQueue", "Namespace", "PriorityClass", "WorkloadPriorityClass"),
    *RUNTIME_KINDS,
    *release.KINDS,
)
"""What a derived Workload depends on, beside its job."""


class Derived(Entry):
    """A Workload that we made from a job. It follows the job, until a real Workload replaces it."""

    __slots__ = ()


def with_workloads(before: Store, changes: Changes) -> Changes:
    """Add to the changes what they mean for the Workloads of jobs."""
    changes = _without_jobs_of_removed(before, changes)
    if not _bear_on_jobs(before, changes):
        return changes
    store = before.changed(changes)
    submissions = list(_submissions(store))
    if not submissions and not any(before.entries(kind) for kind in SUBMITTED):
        return changes
    found = dict(_differences(before, store, submissions, changes.keys().isdisjoint(_SURROUNDINGS)))
    return {**changes, "Workload": {**changes.get("Workload", {}), **found}} if found else changes


def jobs_of(store: Store, workload: Workload) -> list[Entry]:
    """Return the job, or the pods, that own a Workload and are in the input."""
    owners = (each for each in workload.owners if each.kind in SUBMITTED)
    found = (store.entries(each.kind).get(f"{workload.namespace}/{each.name}") for each in owners)
    return [each for each in found if each]


def why_no_workload(store: Store, key: str, kinds: Sequence[str] = SUBMITTED) -> str | None:
    """Say why the job of this name has none."""
    for entry in filter(None, (store.entries(kind).get(key) for kind in kinds)):
        if isinstance(entry.model, Submitted):
            why = why_none(store, entry, entry.model) or "its Workload has another name"
            return f"{entry.origin}: {entry.title} has no Workload here: {why}"
    for entry in store.entries(OTHER_JOB).values():
        if isinstance(other := entry.model, OtherJob):
            kind, _, name = other.name.partition("/")
            if key == f"{other.namespace}/{name}":
                return f"{entry.origin}: {kind} {key} has no Workload here: {advice(other)}"
    return None


def _bear_on_jobs(before: Store, changes: Changes) -> bool:
    """Most changes in a live cluster are to Workloads that Kueue made and to pods that name no queue."""
    if changes.keys() & {*SUBMITTED, *_SURROUNDINGS} - {"Pod"}:
        return True
    old, new = before.entries("Pod"), changes.get("Pod", {})
    pods = (each.model for key in new for each in (new[key], old.get(key)) if each)
    if any(isinstance(each, Submitted) and QUEUE_LABEL in each.labels for each in pods):
        return True
    arrived = (each.model for each in changes.get("Workload", {}).values() if each)
    return any(before.entries(kind) for kind in SUBMITTED) and any(
        _is_derived(before, f"{each.namespace}/{owner.name}")
        for each in arrived
        if isinstance(each, Workload)
        for owner in submitters(each)
    )


def _is_derived(store: Store, key: str) -> bool:
    return isinstance(store.entries("Workload").get(key), Derived)


def _without_jobs_of_removed(before: Store, changes: Changes) -> Changes:
    """A derived Workload would come back if its job stayed."""
    for key, new in changes.get("Workload", {}).items():
        if new is None and _is_derived(before, key) and (workload := before.get("Workload", key, Workload)):
            for job in jobs_of(before, workload):
                changes = {**changes, job.kind: {job.model.key: None, **changes.get(job.kind, {})}}
    return changes


def _submissions(store: Store) -> Iterator[Submission]:
    groups: dict[tuple[str, str], Submission] = {}
    for kind in SUBMITTED:
        found = store.entries(kind)
        jobs = (each.model for each in found.values() if isinstance(each.model, Submitted))
        for job in sorted((each for each in jobs if not exemption(store, each)), key=lambda each: each.key):
            if name := group_of(job):
                groups.setdefault((job.namespace, name), Submission(job, [])).entries.append(found[job.key])
            else:
                yield Submission(job, [found[job.key]])
    yield from groups.values()


def _differences(
    before: Store, store: Store, submissions: Sequence[Submission], same_surroundings: bool
) -> Iterator[tuple[str, Entry | None]]:
    present = dict(store.entries("Workload").items())
    given = {key: each.model for key, each in present.items() if not isinstance(each, Derived)}
    owned: dict[tuple[str, str], list[tuple[str, Workload]]] = defaultdict(list)
    for workload in given.values() if submissions else ():
        if isinstance(workload, Workload):
            for owner in submitters(workload):
                owned[owner.kind, f"{workload.namespace}/{owner.name}"].append((owner.uid, workload))
    taken = set(given)
    for submission in submissions:
        job, old = (
            submission.job,
            [before.entries(submission.kind).get(each.model.key) for each in submission.entries],
        )
        known = [
            each
            for uid, each in owned.get((submission.kind, job.key), ())
            if (uid == job.uid if uid and job.uid else not each.has("Finished"))
        ]
        if group_of(job) and f"{job.namespace}/{group_of(job)}" in given:
            continue
        if old[0] and old[0].model != job and not group_of(job) and submission.kind != "CronJob":
            waiting = (each for each in known if not (each.has("QuotaReserved") or each.has("Finished")))
            anew = is_resubmitted(old[0], job.uid)
            yield from ((each.key, revised(store, submission, present[each.key], anew)) for each in waiting)
        for name in _names(submission, known, taken):
            was = present.get(key := f"{job.namespace}/{name}")
            if not (same_surroundings and old == submission.entries and _is_of(was, submission)):
                entry = Derived(*derived(store, submission, name))
                if entry != was:
                    yield key, entry
    yield from ((key, None) for key in present.keys() - taken)


def _names(submission: Submission, known: Sequence[Workload], taken: set[str]) -> Iterator[str]:
    """Name the Workloads that a job still lacks: `web`, `web-2` and so on. A clash adds its kind."""
    stem, own = group_of(submission.job) or submission.job.name.rstrip("-"), {each.name for each in known}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    missing = min(submission.copies, MOST_COPIES) - len(known)
    for name in islice((each for each in names if each not in own), max(missing, 0)):
        while f"{submission.job.namespace}/{name}" in taken:
            name = f"{submission.kind.lower()}-{name}"
        taken.add(f"{submission.job.namespace}/{name}")
        yield name


def _is_of(workload: Entry | None, submission: Submission) -> bool:
    owners = workload.model.owners if workload and isinstance(workload.model, Workload) else ()
    named = [(each.kind, f"{submission.job.namespace}/{each.name}") for each in owners]
    return named == [(each.kind, each.model.key) for each in submission.entries]
