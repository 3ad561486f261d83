"""This module turns a trace and the caller's settings into scenarios, and lists what it had to assume."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from reprieve.cluster import Cluster, from_objects
from reprieve.common.lazy import cached_property
from reprieve.common.wording import count, duration, figure, some
from reprieve.contract.options import Options
from reprieve.kueue.api import checkpoints
from reprieve.kueue.judging.options import DEFAULT_OBJECTIVE
from reprieve.kueue.preemption.config_rules import labels_read
from reprieve.kueue.preemption.waiters import top_priority
from reprieve.reading.manifests import identity
from reprieve.simulation.assumed import assumed_queues, local_queue
from reprieve.simulation.scenario import Arrival, JobSpec, Scenario, snapshot_of
from reprieve.simulation.traces.jobs import Annotations, QueueEdit, Trace, TraceJob
from reprieve.simulation.traces.sheets import MOST_ROWS
from reprieve_models import InputError, Notice
from reprieve_models.hints import CHECKPOINT_INTERVAL, RESTART_COST, seconds_in
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.queues import LocalQueue

Manifests = Sequence[Mapping[str, Any]]

GUESSED = "guessed-durations"
"""The code of the assumption that most durations are guesses."""
MOST_COPIES = 100
"""The most copies of a trace that may be laid over one another."""

_DAY = 86400
_PRIORITIES = {0: 50, 100: 35, 1000: 15}
"""The priorities that are drawn for jobs that have none, each with its chance in percent."""
_USUAL_LOAD = 0.85
"""The mean demand over nominal quota that assumed queues are sized for, unless the caller gives one."""


@dataclass(frozen=True)
class ReplaySettings:
    """These are the caller's choices of which jobs to replay, and of what an eviction costs them.

    Durations are in seconds.
    """

    from_day: float | None = None
    days: float | None = None
    load: float | None = None
    checkpoint: float = 3600.0
    drain: float | None = None
    """None is as recorded, or else no time."""
    restart: float = 0.0
    weights: Mapping[str, float] = field(default_factory=dict)
    copies: int = 1
    priorities: str = "auto"
    """`auto` is the input's own, or else drawn. With `equal`, every job has the same."""

    def __post_init__(self) -> None:
        if self.priorities not in ("auto", "equal"):
            raise InputError(f"expected auto or equal, not {self.priorities!r}", field="priorities")
        if not (isinstance(self.copies, int) and 1 <= self.copies <= MOST_COPIES):
            raise InputError(f"expected a whole number from 1 to {MOST_COPIES}", field="copies")
        Options(weights=self.weights)  # Refuses bad weights.
        for name, least, most in (("from_day", 0, 36500), ("days", 1e-5, 36500), ("load", 0.01, 100)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and least <= value <= most):
                raise InputError(f"expected a number from {least:g} to {most}, not {value!r}", field=name)


class Experiment:
    """This is a trace with its queues and overlays. It makes one scenario for each seed and overlay."""

    def __init__(
        self, trace: Trace, settings: ReplaySettings, overlays: Mapping[str, Manifests] | None = None
    ) -> None:
        self._settings, self._notes = settings, list(trace.assumptions)
        self._first_day = trace.first_day if settings.from_day is None else settings.from_day
        self._start = trace.start + self._first_day * _DAY
        self._jobs = _window(_copied(trace, settings.copies), self._first_day, settings.days)
        self._weights = {**trace.weights, **settings.weights}
        self._names = sorted({*trace.queues, *(job.queue for job in self._jobs if job.queue)}) or ["default"]
        self._assumes_queues = not any(each["kind"] == "ClusterQueue" for each in trace.objects)
        skipped = self._first_day * _DAY
        self._edits = [each._replace(time=max(0.0, each.time - skipped)) for each in trace.edits]
        self._record_ends = (
            None if trace.record_ends is None or settings.copies > 1 else trace.record_ends - skipped
        )
        before = self._queues(trace.objects)
        self._routes = _routes(self._names, before)
        before = before.update(local_queue(name) for name, route in self._routes.items() if route is None)
        self._overlays = overlays or {}
        self.clusters: dict[str | None, Cluster] = {None: before}
        """The queues as they are, and under each overlay."""
        self.clusters.update((name, before.update(each)) for name, each in self._overlays.items())
        if settings.priorities == "equal":
            top = top_priority(snapshot_of(before), None, in_use=[0])
            self._jobs = [job._replace(priority=top, priority_class="") for job in self._jobs]
            self._notes = [each for each in self._notes if each.code != "guessed-priorities"]

    @cached_property
    def objectives(self) -> set[str]:
        """The objectives that the controller would take for the queues. With no PreemptionPolicy, none."""
        snapshots = list(map(snapshot_of, self.clusters.values()))
        edited = (each["kind"] for edit in self._edits for each in edit.manifests)
        if POLICY not in edited and not any(each.policies for each in snapshots):
            return set()
        found = (e.policies.objective(name, has_flag=False) for e in snapshots for name in e.forest.queues)
        return {(each and each.spec.objective) or DEFAULT_OBJECTIVE for each in found}

    def _queues(self, objects: Sequence[Mapping[str, Any]]) -> Cluster:
        if self._assumes_queues:
            span = self._settings.days * _DAY if self._settings.days else _span(self._jobs)
            assumed = assumed_queues(self._jobs, self._names, span, self._settings.load or _USUAL_LOAD)
            return from_objects(assumed).update(objects)
        if self._settings.load is not None:
            raise InputError(
                "it sizes the quotas of assumed queues, and these jobs have their own", field="load"
            )
        cluster = from_objects(objects)
        if self._names == ["default"] and self._jobs[0].queue is None:
            self._names = list(snapshot_of(cluster).forest.queues)
            if len(self._names) > 1:
                raise InputError(f"the jobs need a column queue, to choose among {some(self._names)}")
        return cluster

    def scenario(self, seed: int, overlay: str | None = None) -> Scenario:
        """Return a scenario. The seed draws what the trace lacks, and the UIDs by which Kueue breaks ties."""
        dice, settings, seen = random.Random(seed), self._settings, Counter[tuple[str, str]]()
        drawn = dice.choices(list(_PRIORITIES), list(_PRIORITIES.values()), k=len(self._jobs))
        spec_of, arrivals = cache(self._spec), []
        defaults_of = cache(partial(_queue_defaults, self.clusters[overlay], settings))
        edits = self._edits_under(self._overlays[overlay] if overlay else ())
        keys = sorted(_labels_read(self.clusters[overlay], edits))
        for job, priority in zip(self._jobs, drawn, strict=True):
            queue = job.queue or dice.choice(self._names)
            given = priority if job.priority is None else job.priority
            spec = spec_of(queue, given, job.pod_sets, job.priority_class, job.annotations)
            if keys:
                spec = spec._replace(labels=tuple(map((job.metadata or {}).get("labels", {}).get, keys)))
            name = job.name.replace("/", "-") or "job"
            while seen[spec.namespace, name]:
                seen[spec.namespace, name] += 1
                name = f"{name}.{seen[spec.namespace, name]}"
            seen[spec.namespace, name] = 1
            checkpoint, restart = defaults_of(spec.namespace, spec.local_queue)
            arrival = Arrival(
                name,
                f"{dice.getrandbits(64):016x}",
                spec,
                job.submitted,
                job.duration,
                checkpoint=checkpoint if job.checkpoint is None else job.checkpoint,
                metadata=job.metadata,
                drain=(job.drain or 0.0) if settings.drain is None else settings.drain,
                restart=restart if job.restart is None else job.restart,
                withdrawn=job.submitted + job.gives_up_after,
                outcome=job.outcome,
                pod_labels=job.pod_labels,
            )
            arrivals.append(arrival)
        return Scenario(
            self.clusters[overlay], arrivals, self._start, self._weights, edits, self._record_ends
        )

    def _edits_under(self, overlay: Manifests) -> list[QueueEdit]:
        """Return the recorded changes to queues, without those to objects that the overlay replaces."""
        fixed = set(map(identity, overlay))
        edits = (
            QueueEdit(time, [each for each in edit if identity(each) not in fixed])
            for time, edit in self._edits
        )
        return [each for each in edits if each.manifests]

    def _spec(
        self, queue: str, priority: int | str, pod_sets: str, priority_class: str, annotations: Annotations
    ) -> JobSpec:
        if isinstance(priority, str):
            classes = snapshot_of(self.clusters[None]).settings.priority_classes
            if priority not in classes:
                message = f"{priority[:60]!r} is neither a number nor a priority class in the manifests"
                raise InputError(message, field="priority")
            priority_class, priority = priority, classes[priority].value
        return JobSpec(
            *(self._routes[queue] or (queue, queue)), priority, pod_sets, priority_class, annotations
        )

    def assumptions(self) -> list[Notice]:
        return [*self._notes, *(Notice(code=code, message=message) for code, message in self._assumed())]

    def _assumed(self) -> Iterator[tuple[str, str]]:
        jobs, settings = self._jobs, self._settings
        yield (
            "arrivals",
            f"The arrivals of {count(len(jobs), 'job')} span {duration(jobs[-1].submitted)}, from day "
            f"{figure(self._first_day)} of the input. The cluster starts empty, and the replay goes on "
            "until every job has finished or can never start.",
        )
        if 2 * (guessed := sum(job.is_guessed for job in jobs)) > len(jobs):
            yield GUESSED, f"Most durations are guesses: {guessed:,} of {len(jobs):,} jobs never finished."
        if settings.copies > 1:
            yield "copies", f"The jobs come {settings.copies} times over, each copy rotated evenly in time."
        if self._assumes_queues:
            yield (
                "queues",
                f"One cohort has {count(len(self._names), 'ClusterQueue')}, with BestEffortFIFO, "
                "reclaimWithinCohort: Any and withinClusterQueue: LowerPriority. A nominal quota is the "
                f"queue's mean demand divided by {settings.load or _USUAL_LOAD:g}, rounded to a multiple of "
                "8 GPUs (or of 1 shared GPU, core or GiB), and never 0.",
            )
        deals = any(job.queue is None for job in jobs) and len(self._names) > 1
        if deals:
            yield "drawn-queues", "The seed deals each job to a queue, all equally likely."
        if settings.priorities == "equal":
            yield "equal-priorities", "Every job has the same priority, whatever the input says."
        if any(job.priority is None for job in jobs):
            yield "drawn-priorities", "The seed draws priorities 0, 100 and 1000 at 50%, 35% and 15%."
        elif not deals:
            yield (
                "fixed-jobs",
                "The input leaves a seed nothing to draw but the order of ties. Intervals are then about "
                "these very jobs, and other weeks may differ by more.",
            )
        rules = (
            rule for each in snapshot_of(self.clusters[None]).policies.all for rule in each.spec.protections
        )
        by_label = any(each.do_not_evict and each.do_not_evict.requirements for each in rules)
        if by_label and not any((job.metadata or {}).get("labels") for job in jobs):
            yield (
                "no-labels",
                "A policy protects jobs by label, and none has any. A table needs the column labels.",
            )
        yield "evictions", _eviction_costs(settings, any(job.drain for job in jobs))
        given = ", ".join(f"{name} {weight:g}" for name, weight in self._weights.items())
        yield (
            "size",
            "A job takes as long on any flavor. GPU-hours are in GPU-equivalents: a GPU is 1, a CPU 1/32 and "
            "a GiB of memory 1/256" + (f", except for these weights: {given}." if given else "."),
        )


def _copied(trace: Trace, copies: int) -> Sequence[TraceJob]:
    """Lay copies of a trace over one another, as if the cluster had that many times its users."""
    if copies == 1:
        return trace.jobs
    first = trace.first_day * _DAY
    jobs = [job for job in trace.jobs if job.submitted >= first]
    if len(jobs) * copies > MOST_ROWS:
        raise InputError(f"that makes more jobs than the limit of {MOST_ROWS:,}", field="copies")
    span = max((job.submitted for job in jobs), default=first) - first + 1
    return [
        job._replace(submitted=first + (job.submitted - first + copy * span // copies) % span)
        for copy in range(copies)
        for job in jobs
    ]


def _window(jobs: Sequence[TraceJob], first_day: float, days: float | None) -> list[TraceJob]:
    start, length = first_day * _DAY, days * _DAY if days else math.inf
    within = [
        job._replace(submitted=job.submitted - start) for job in jobs if 0 <= job.submitted - start < length
    ]
    if not jobs:
        raise InputError("found no jobs to replay")
    if not within:
        days_of = [job.submitted / _DAY for job in jobs]
        raise InputError(
            f"no job arrives in those days, only from day {min(days_of):.1f} to {max(days_of):.1f}"
        )
    return sorted(within, key=lambda job: (job.submitted, job.name))


def _span(jobs: Sequence[TraceJob]) -> float:
    """Return the time over which demand is averaged: at least as long as the median job runs."""
    durations = sorted(job.duration for job in jobs)
    return max(jobs[-1].submitted, durations[len(jobs) // 2], 1)


def _routes(names: Sequence[str], cluster: Cluster) -> dict[str, tuple[str, str] | None]:
    """Return the LocalQueue for each name. None is a ClusterQueue that needs one."""
    snapshot = snapshot_of(cluster)
    local = snapshot.store.models("LocalQueue", LocalQueue).values()
    routes: dict[str, tuple[str, str] | None] = {}
    for name in names:
        if name in snapshot.forest.queues:
            found = [each for each in local if each.cluster_queue == name and each.stop_policy == "None"]
        else:
            found = [each for each in local if name in (each.key, each.name)]
            if len(found) > 1:
                raise InputError(f"{name!r} may be any of {some(each.key for each in found)}", field="queue")
            if not found and "/" not in name:
                known = some(snapshot.forest.queues, 10)
                raise InputError(
                    f"{name[:60]!r} is no LocalQueue, and not among the ClusterQueues {known}", field="queue"
                )
        namespace, slash, rest = name.partition("/")
        routes[name] = (found[0].namespace, found[0].name) if found else (namespace, rest) if slash else None
    return routes


def _labels_read(cluster: Cluster, edits: Sequence[QueueEdit]) -> set[str]:
    later = (each for edit in edits for each in edit.manifests if each["kind"] == "PreemptionConfig")
    versions = [cluster, *(cluster.update([each]) for each in later)]
    return labels_read(config for each in versions for config in snapshot_of(each).forest.configs.values())


def _queue_defaults(
    cluster: Cluster, settings: ReplaySettings, namespace: str, queue: str
) -> tuple[float, float]:
    """Return the checkpoint interval and the restart cost that a job's queues give it, or else the caller."""
    snapshot = snapshot_of(cluster)
    local = snapshot.store.get("LocalQueue", f"{namespace}/{queue}", LocalQueue)
    lookup = checkpoints.Annotations(snapshot.store, snapshot.policies)
    nearest_first = lookup.of_queues(namespace, queue, local.cluster_queue if local else "")
    hints = {key: text for each in reversed(nearest_first) for key, text in each.items()}
    interval, restart = (seconds_in(hints.get(key, "")) for key in (CHECKPOINT_INTERVAL, RESTART_COST))
    return interval or settings.checkpoint, settings.restart if restart is None else restart


def _eviction_costs(settings: ReplaySettings, has_own_drains: bool) -> str:
    kept = {0: "keeps all its work", math.inf: "starts over, as there are no checkpoints"}.get(
        settings.checkpoint
    ) or f"resumes from its last checkpoint, saved after every {duration(settings.checkpoint)} of work"
    leaves = f"holds its quota for {duration(settings.drain)} more" if settings.drain else "leaves at once"
    restart = f"A restart takes {duration(settings.restart)}." if settings.restart else "Restarts are free."
    if settings.drain is None and has_own_drains:
        leaves = "holds its quota for as long as it really did, or else as the average victim did"
    return (
        f"A victim {leaves}, requeues with its first creation time, and {kept}. {restart} What a job's row, "
        "its annotations or those of its queues say of checkpoints and restarts comes first."
    )
