"""This module finds the jobs in a Kueue cluster's history: their arrivals, requests and durations."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from reprieve.common.wording import count
from reprieve.history.changes import HistoryGap, Revision, mapping
from reprieve.history.merging import steps_of
from reprieve.history.sources import Source
from reprieve.kueue.auditing.evidence import is_preemption
from reprieve.kueue.preemption.roster import preemptions
from reprieve.simulation.traces.jobs import Durations, JobOutcome, QueueEdit, Trace, TraceJob
from reprieve.store import Entry
from reprieve_models import Notice
from reprieve_models.hints import CHECKPOINT_INTERVAL, HINTS, MAX_HOLD, RESTART_COST, seconds_in
from reprieve_models.queues import ClusterQueue
from reprieve_models.workloads import Workload

_POD_FIELDS = ("resources", "overhead", "runtimeClassName", "nodeSelector", "affinity", "tolerations")
_EDITED = ("ClusterQueue", "Cohort", "PreemptionConfig", "PreemptionPolicy")
_KUEUES_OWN = "kueue.x-k8s.io/"
_MOST_HOLES = 3
"""The most gaps in a history that get a warning each."""


@dataclass
class _WorkloadHistory:
    """This is what the history has shown of one Workload so far."""

    entry: Entry
    workload: Workload
    admitted: Workload | None = None
    """Its last version that held quota."""
    since: float | None = None
    """When it got the quota that it holds."""
    first_start: float | None = None
    longest: float | None = None
    finished: bool = False
    left: float | None = None
    """When it was deleted or deactivated."""
    left_running: bool = False
    preemptions: int = 0
    draining_since: float | None = None
    drains: list[float] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        """Whether its last run was all that its owner wanted."""
        return self.finished or (self.left is not None and self.left_running)

    def follow(self, workload: Workload, clock: float, is_write: bool) -> None:
        if self.finished:
            return
        reserved, finished, evicted = (
            _time_of(workload, each) for each in ("QuotaReserved", "Finished", "Evicted")
        )
        self._note_preemption(workload, clock if is_write else None)
        if workload.active:
            self.left = None
        elif finished is None:
            self.leave(clock)
        if reserved is not None and workload.admission:
            if reserved != self.since:
                self.stop(reserved)
            self.since, self.admitted = reserved, workload
            self.first_start = reserved if self.first_start is None else self.first_start
        if finished is not None:
            # The run that ended the job says how long it takes, whatever went before.
            self.longest = self.longest if self.since is None else None
            self.finished = self.since is not None
            self.stop(finished)
            self.leave(finished)
        elif evicted is not None or reserved is None or not workload.active:
            self.stop(evicted or clock)

    def _note_preemption(self, workload: Workload, clock: float | None) -> None:
        evicted = workload.condition("Evicted")
        is_preempted = bool(evicted and evicted.holds and is_preemption(evicted))
        seen = self.preemptions + (1 if is_preempted and self.since is not None else 0)
        self.preemptions = max(seen, preemptions(workload))
        if is_preempted and workload.admission:
            self.draining_since = self.draining_since or clock
        else:
            if self.draining_since and clock:
                self.drains.append(clock - self.draining_since)
            self.draining_since = None

    def stop(self, moment: float) -> None:
        if self.since is not None:
            self.longest, self.since = max(self.longest or 0, moment - self.since), None

    def leave(self, moment: float) -> None:
        if self.left is None and not self.finished:
            self.left, self.left_running = moment, self.since is not None
            self.stop(moment)


class _Objects:
    """These are the objects other than Workloads. Queues start as first seen; the rest are as last seen."""

    def __init__(self) -> None:
        self.initial: dict[tuple[str, str], Entry] = {}
        self.edits: dict[float, dict[tuple[str, str], Mapping[str, Any]]] = {}
        self._specs: dict[tuple[str, str], object] = {}

    def follow(self, entry: Entry, clock: float) -> None:
        key = entry.kind, entry.model.key
        if entry.kind not in _EDITED:
            self.initial[key] = entry
            return
        manifest = entry.manifest()
        self.initial.setdefault(key, entry)
        ruled = isinstance(queue := entry.model, ClusterQueue) and (queue.labels, queue.preemption_config)
        if self._specs.setdefault(key, spec := (manifest.get("spec"), ruled)) != spec:
            self._specs[key] = spec
            self.edits.setdefault(clock // 1, {})[key] = manifest


def read_arrivals(sources: Sequence[Source]) -> Trace:
    histories: dict[tuple[str, str], _WorkloadHistory] = {}
    objects, holes, clock = _Objects(), list[Notice](), 0.0
    for step in steps_of(sources):
        if isinstance(step, HistoryGap) and len(holes) < _MOST_HOLES:
            holes.append(Notice(code=step.code, message=step.message))
        if not isinstance(step, Revision):
            continue
        if step.kind in ("Workload", *_EDITED):
            clock = max(clock, moment.timestamp() if (moment := step.time or step.stamp) else 0)
        if step.kind == "Workload":
            _follow(histories, step, clock)
        elif step.entry and step.kind != "Pod":
            objects.follow(step.entry, clock)
    for history in histories.values():
        history.stop(clock)
    jobs, told = _jobs([history for history in histories.values() if history.workload.created])
    start = min((job.submitted for job in jobs), default=0)
    edits = [QueueEdit(time - start, list(each.values())) for time, each in objects.edits.items()]
    message = (
        f"{told} Queues and cohorts change when they really did ({count(len(edits), 'time')}). "
        "Nodes stay as they were last seen."
    )
    return Trace(
        [job._replace(submitted=job.submitted - start) for job in jobs],
        start,
        objects=[entry.manifest() for entry in objects.initial.values()],
        assumptions=[Notice(code="trace", message=message)],
        warnings=holes,
        edits=edits,
        record_ends=clock - start,
    )


def _follow(histories: dict[tuple[str, str], _WorkloadHistory], change: Revision, clock: float) -> None:
    identity = change.key, change.uid
    if change.entry and isinstance(workload := change.entry.model, Workload):
        history = histories.setdefault(identity, _WorkloadHistory(change.entry, workload))
        history.follow(workload, clock, change.how in ("created", "written"))
    elif identity in histories:
        histories[identity].leave(clock)


def _jobs(histories: Sequence[_WorkloadHistory]) -> tuple[list[TraceJob], str]:
    """Return the jobs, and what was assumed about them."""
    durations = Durations(
        (history.longest or 0 for history in histories if history.finished),
        (history.longest or 0 for history in histories),
    )
    drains = [each for history in histories for each in history.drains]
    usual_drain = fmean(drains) if drains else None
    guessed = [history for history in histories if not history.has_ended]
    return [_job(history, durations, usual_drain) for history in histories], (
        "A job arrives when its Workload was created, with the pods that it was admitted with, and needs as "
        f"long as the run that ended it took. For {count(len(guessed), 'Workload')}, of which "
        f"{sum(each.first_start is None for each in guessed):,} never ran, that is not known: each gets the "
        "median of the jobs that took longer than it ever ran. One that was deleted or deactivated while it "
        "waited gives up at that time."
    )


def _time_of(workload: Workload, kind: str) -> float | None:
    found = workload.condition(kind)
    moment = found.last_transition_time if found and found.holds else None
    return moment.timestamp() if moment else None


def _job(history: _WorkloadHistory, durations: Durations, usual_drain: float | None) -> TraceJob:
    manifest, workload = history.entry.manifest(), history.admitted or history.workload
    metadata = {key: dict(mapping(manifest["metadata"].get(key))) for key in ("labels", "annotations")}
    for key in HINTS:
        metadata["annotations"].pop(key, None)
    sources = (*(each.hints for each in workload.pod_sets), workload.hints)
    hints = {key: text for each in sources for key, text in (each or {}).items()}
    scheduling = {key: text for key, text in metadata["annotations"].items() if key.startswith(_KUEUES_OWN)}
    if hints.get(MAX_HOLD):
        scheduling[MAX_HOLD] = hints[MAX_HOLD]
    created = history.workload.created.timestamp() if history.workload.created else 0
    wait = None if history.first_start is None else max(0.0, history.first_start - created)
    return TraceJob(
        name=workload.name,
        submitted=created,
        duration=(history.longest or 0) if history.has_ended else durations.beyond(history.longest or 0),
        pod_sets=json.dumps(list(_pod_sets(manifest, workload)), sort_keys=True),
        queue=f"{workload.namespace}/{workload.queue_name}",
        priority=(workload.priority_class or 0) if workload.priority is None else workload.priority,
        checkpoint=seconds_in(hints.get(CHECKPOINT_INTERVAL, "")) or None,
        metadata=metadata,
        pod_labels={key: text for each in workload.pod_sets for key, text in each.labels.items()},
        priority_class=workload.priority_class,
        annotations=tuple(sorted((key, str(text)) for key, text in scheduling.items() if text is not None)),
        drain=fmean(history.drains) if history.drains else usual_drain,
        restart=seconds_in(hints.get(RESTART_COST, "")),
        gives_up_after=math.inf
        if history.has_ended or history.left is None
        else max(0.0, history.left - created),
        outcome=JobOutcome(wait, history.has_ended, history.preemptions),
        is_guessed=not history.has_ended,
    )


def _pod_sets(manifest: Mapping[str, Any], workload: Workload) -> Iterator[dict[str, Any]]:
    """Keep what bears on scheduling. A command line could tell a policy how long the job runs."""
    assigned = workload.admission.pod_set_assignments if workload.admission else ()
    counts = {each.name: each.count for each in assigned}
    for source in manifest["spec"]["podSets"]:
        spec, name = source["template"]["spec"], source.get("name") or "main"
        kept = {key: spec[key] for key in _POD_FIELDS if key in spec}
        for kind in ("containers", "initContainers"):
            kept[kind] = [
                {key: each[key] for key in ("resources", "restartPolicy") if key in each}
                for each in spec.get(kind) or ()
            ]
        partly = source.get("minCount") is not None and counts.get(name)
        pod_set = {"name": name, "count": partly or source.get("count", 1), "template": {"spec": kept}}
        yield pod_set | {key: source[key] for key in ("topologyRequest",) if key in source}
