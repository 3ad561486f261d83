"""This module reads what a Workload and its job state about how long it runs."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from reprieve.history.changes import mapping
from reprieve.kueue.api.checkpoints import Annotations
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.jobs.eligibility import SUBMITTED
from reprieve.kueue.jobs.workloads import jobs_of
from reprieve.measures.devices import devices_in
from reprieve.placement.requests import pod_request
from reprieve_models.hints import EXPECTED_RUNTIME, moment_in, seconds_in
from reprieve_models.quantities import to_amounts
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import PodSet, Workload, int32_in

_TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_DEADLINE = "activeDeadlineSeconds"


class Length(NamedTuple):
    """What is stated of one Workload's running time, in seconds. What is not stated is infinite."""

    time_limit: float = math.inf
    """What its earlier runs have left of `maximumExecutionTimeSeconds`."""
    deadline: float = math.inf
    """Its `activeDeadlineSeconds`, which begins anew with each run."""
    expected: float = math.inf
    """From the annotation."""
    reported_end: float = math.inf
    """The Unix time at which a TrainJob last expected to end."""
    reported_at: float = -math.inf
    job_began: float = -math.inf
    """The Unix time from which its job counts the deadline."""
    is_misspelt: bool = False
    """It has the annotation, but that is no duration."""

    @property
    def has_estimate(self) -> bool:
        return min(self.expected, self.reported_end) < math.inf

    @property
    def is_known(self) -> bool:
        return self.has_estimate or min(self.time_limit, self.deadline) < math.inf


_NO_LENGTH = Length()


class Lengths:
    """The lookup of what the Workloads of one snapshot state."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._store, self._annotations = snapshot.store, Annotations(snapshot.store, snapshot.policies)
        self._known: dict[tuple[str, str], Length] = {}
        hints = [each.hints for each in snapshot.forest.queues.values()]
        hints += [each.hints for each in self._store.models("LocalQueue", LocalQueue).values()]
        self._has_defaults = any(EXPECTED_RUNTIME in (each or ()) for each in hints)
        self._has_jobs = any(map(self._store.entries, SUBMITTED))

    def may_state(self, workload: Workload) -> bool:
        """A quick test, which most Workloads of a large cluster fail."""
        if (
            self._has_defaults
            or workload.hints
            or workload.time_limit_s
            or (self._has_jobs and workload.owners)
        ):
            return True
        first = workload.pod_sets[0]
        return bool(first.hints or first.deadline_s or len(workload.pod_sets) > 1)

    def of(self, workload: Workload, queue: str) -> Length:
        if not self.may_state(workload):
            return _NO_LENGTH
        if (key := (workload.key, queue)) not in self._known:
            said = [
                e[EXPECTED_RUNTIME] for e in self._annotations.on(workload, queue) if EXPECTED_RUNTIME in e
            ]
            jobs = jobs_of(self._store, workload)
            self._known[key] = _length(workload, jobs[0].manifest() if jobs else {}, said)
        return self._known[key]


def _length(workload: Workload, job: object, said: Iterable[str]) -> Length:
    limit = _seconds(workload.time_limit_s or _at(job, "metadata", "labels", _TIME_LIMIT))
    expected = [seconds_in(each) for each in said]
    report = _at(job, "status", "trainerStatus")
    remaining = int32_in(str(_at(report, "estimatedRemainingSeconds")))
    reported = _unix_time(_at(report, "lastUpdatedTime"))
    return Length(
        limit - (workload.past_runs_s or 0),
        min(_deadline(job), max(_seconds(each.deadline_s) for each in workload.pod_sets)),
        next(filter(None, expected), math.inf),
        math.inf if remaining is None or reported is None else reported + remaining,
        reported or -math.inf,
        _unix_time(_at(job, "status", "startTime")) or -math.inf,
        not all(expected),
    )


def states_an_end(job: object) -> bool:
    """Whether a job's manifest says something about its end that its Workload does not."""
    is_annotated = _at(job, "metadata", "annotations", EXPECTED_RUNTIME)
    return bool(is_annotated or _at(job, "status", "trainerStatus") or _deadline(job) < math.inf)


def devices_of(pod_sets: Iterable[PodSet]) -> float:
    """Count the GPUs and other accelerators of a job, by which it is like other jobs."""
    return sum(each.count * devices_in(to_amounts(pod_request(each.spec)).items()) for each in pod_sets)


def began(workload: Workload, now: datetime) -> float:
    """Return when a Workload that holds quota was admitted. One that awaits a check begins now at best."""
    since = workload.condition("Admitted") or workload.condition("QuotaReserved")
    return ((since and since.holds and since.last_transition_time) or now).timestamp()


def _deadline(job: object) -> float:
    """A JobSet runs until the last of its Jobs has ended."""
    spec = _at(job, "spec", "jobTemplate", "spec") or _at(job, "spec")
    jobs = _at(spec, "replicatedJobs")
    parts = (_deadline(_at(each, "template")) for each in (jobs if isinstance(jobs, list) else ()))
    return min(
        _seconds(_at(spec, _DEADLINE) or _at(spec, "runPolicy", _DEADLINE)), max(parts, default=math.inf)
    )


def _at(value: object, *path: str) -> Any:
    for key in path:
        value = mapping(value).get(key)
    return value


def _seconds(given: object) -> float:
    """Anything but a whole number above 0 sets no limit, as for Kueue's label."""
    return max(int32_in(str(given).removesuffix(".0")) or 0, 0) or math.inf


def _unix_time(given: object) -> float | None:
    moment = moment_in(str(given))
    return moment.timestamp() if moment else None
