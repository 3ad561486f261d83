"""This module defines the jobs to replay, whichever kind of file they came from."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from reprieve_models import Notice

Annotations = tuple[tuple[str, str], ...]

GPU = "nvidia.com/gpu"
_UNKNOWN_S = 3600.0
"""The duration that is assumed when no job of the trace ever ran."""


class JobOutcome(NamedTuple):
    """This is what had become of a job by the end of the record, in reality or in a replay."""

    wait: float | None
    """Until its first start."""
    finished: bool
    evictions: int


class QueueEdit(NamedTuple):
    """This is a change to ClusterQueues, Cohorts or rules of preemption in the course of a trace."""

    time: float
    manifests: Sequence[Mapping[str, Any]]


class TraceJob(NamedTuple):
    """This is one job as a file describes it.

    Times are in seconds. What the file does not say is None.
    """

    name: str
    submitted: float
    duration: float
    pod_sets: str
    """A Workload's `spec.podSets`, as JSON."""
    queue: str | None = None
    """A ClusterQueue, or a LocalQueue with or without its namespace."""
    priority: int | str | None = None
    """A number, or the name of a priority class."""
    checkpoint: float | None = None
    metadata: Mapping[str, Any] | None = None
    """Labels and annotations, for plug-ins to read."""
    pod_labels: Mapping[str, str] | None = None
    """Protections read these too, and the rules of a PreemptionConfig do not."""
    priority_class: str = ""
    annotations: Annotations = ()
    """Those that can change how it is scheduled: Kueue's own, and the limit on a hold."""
    drain: float | None = None
    restart: float | None = None
    gives_up_after: float = math.inf
    """It was deleted or cancelled while it waited, this long after it came."""
    outcome: JobOutcome | None = None
    is_guessed: bool = False
    """It was never seen to finish, so its duration is a guess."""


@dataclass(frozen=True)
class Trace:
    """This is the jobs of one input, with whatever else the input says about their cluster."""

    jobs: Sequence[TraceJob]
    """Submission times count from the start of the trace."""
    start: float = 0.0
    """That start, as a Unix time, if the file has dates."""
    queues: Sequence[str] = ()
    """Queues that exist even if they get no job. Jobs without a queue are dealt among them."""
    objects: Sequence[Mapping[str, Any]] = ()
    """The manifests that came with the jobs."""
    weights: Mapping[str, float] = field(default_factory=dict)
    first_day: float = 0.0
    """Where a replay begins, unless it is told otherwise."""
    assumptions: Sequence[Notice] = ()
    warnings: Sequence[Notice] = ()
    edits: Sequence[QueueEdit] = ()
    record_ends: float | None = None
    """Until when the jobs' outcomes are known."""


class Durations:
    """This guesses how long a job would take that was never seen to finish."""

    def __init__(self, finished: Iterable[float], others: Iterable[float] = ()) -> None:
        """`others` are the longest runs of unfinished jobs. They serve if no job finished."""
        self._known = sorted(finished) or sorted(filter(None, others)) or [_UNKNOWN_S]

    def beyond(self, longest_run: float) -> float:
        """Return the median of the jobs that took longer than it has already run."""
        first = bisect_right(self._known, longest_run)
        return self._known[(first + len(self._known)) // 2] if first < len(self._known) else longest_run


@lru_cache(maxsize=4096)
def one_pod_set(requests: tuple[tuple[str, str], ...], count: int = 1, required: str | None = None) -> str:
    """Return `spec.podSets` as JSON. All pods must lie in one domain of the level `required`, if any."""
    container = {"name": "main", "resources": {"requests": dict(sorted(requests))}}
    pod_set = {"name": "main", "count": count, "template": {"spec": {"containers": [container]}}}
    return json.dumps([pod_set | ({"topologyRequest": {"required": required}} if required else {})])
