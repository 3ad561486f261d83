"""This module is YuniKorn's side of an audit.

Each decision is judged in the last dump before it, after the events in between have been applied to that
dump.
"""

import heapq
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from reprieve.auditing.scheduler import AuditConfig, HistorySummary, Judged, names_of
from reprieve.auditing.verdicts import doubted
from reprieve.common.wording import clock_time, some
from reprieve.history.sources import Source
from reprieve.yunikorn.auditing.decisions import RecordedDecision, decisions_in
from reprieve.yunikorn.auditing.parties import Parties
from reprieve.yunikorn.auditing.rebuilt import PodDetails, RebuiltDump, details_in
from reprieve.yunikorn.auditing.verdicts import DecisionReplay, unjudged
from reprieve.yunikorn.decision import SCHEDULER
from reprieve.yunikorn.draft import facts_without
from reprieve.yunikorn.notices import build_notices
from reprieve.yunikorn.reading.history import DumpAt, Event, Recording, Span, read_recording
from reprieve_models import AuditedDecision, InputError, Notice
from reprieve_models.findings import OtherEviction
from reprieve_models.yunikorn import StateDump, moment_of
from reprieve_models.yunikorn_events import Happening

_LONGEST_HOLE = 10 * 10**9
"""Bounds the nanoseconds without events that are let pass, between two files or a dump and the first event.
"""
_OTHER_REASONS = {Happening.TIMED_OUT: "ALLOC_TIMEOUT", Happening.LOST_WITH_NODE: "ALLOC_NODEREMOVED"}
_ADVICE = {
    "repeated-preemptor": "Look at how often this queue's max is lowered, and at its quota.preemption.delay.",
    "queue-loop": "Look at the guaranteed resources of these queues, and at their preemption.delay.",
    "lost-work": "Look at the queue's guaranteed resources against what it uses, at its preemption.policy, "
    "and at how often its jobs save checkpoints.",
}
_RULES = {
    "L0": "Preemption is on, and the ask may preempt now.",
    "L1": "Each victim is a candidate: its queue, its priority and its resources allow taking it.",
    "L2": "The node has room once its victims are gone, and the ask may run there.",
    "L3": "No queue on the ask's path ends above its max.",
    "L4": "The ask stays within its queue's guarantee.",
    "L5": "Each victim's queue is above its guarantee when it is taken.",
    "S": "No other queue falls below its guarantee.",
    "Q0": "The partition enforces quotas, and the queue has a quota.preemption.delay.",
    "Q1": "Each victim holds what its leaf has too much of, and has no required node.",
    "Q2": "No leaf gives more than its share of the excess.",
}


class YuniKornHistory:
    """This is the `History` of a YuniKorn cluster, read from state dumps and events."""

    rules: Mapping[str, str] = _RULES
    advice: Mapping[str, str] = _ADVICE

    def __init__(self, sources: Sequence[Source], config: AuditConfig, tick: Callable[[], None]) -> None:
        if config.version or config.gates:
            raise InputError(
                "--kueue-version and --feature-gates are for Kueue, and this is YuniKorn's history"
            )
        self._config, self._recording = config, read_recording(sources, tick)
        events = self._recording.events
        self._spans = _joined(self._recording.spans)
        self._queues = {e.reference: e.subject for e in events if e.what is Happening.APPLICATION_QUEUED}
        self._rebuilt: RebuiltDump | None = None
        self._others: list[OtherEviction] = []
        self._known_queues = set(self._queues.values())
        self._names = {name for e in events for name in (e.subject, e.reference)}
        """What a pod or its application may be called, by the events and the dumps."""
        self._ended: set[str] = set()
        """The pods that ended before the latest dump."""
        self._since_dump: list[int] = []
        self._builds: dict[Notice, None] = {}
        self._refuted: dict[int, Notice] = {}
        """The decisions, by id, whose state the next dump shows to have been wrong."""

    def work(self) -> Iterator[Callable[[], list[Judged]]]:
        recording = self._recording
        recorded = decisions_in(recording.events)
        details = _details(recording) if recorded else {}
        number = 0
        steps: list[Sequence[DumpAt | RecordedDecision | Event]] = [
            recording.dumps,
            recorded,
            recording.events,
        ]
        for step in heapq.merge(*steps, key=lambda each: each.time):
            if isinstance(step, DumpAt):
                entry = step.entry()
                if isinstance(entry.model, StateDump):
                    self._builds |= dict.fromkeys(build_notices(entry.model.cluster_info))
                self._start_from(RebuiltDump(entry.manifest(), details, self._queues))
            elif isinstance(step, RecordedDecision):
                number += 1
                yield from self._work_for(number, step)
                if self._rebuilt:
                    self._rebuilt.decided(step)
            else:
                self._follow(step)

    def summary(self, decisions: list[AuditedDecision]) -> HistorySummary:
        times = [each.time for each in self._recording.dumps]
        times += [time for span in self._spans for time in (span.first, span.last)]
        return HistorySummary(
            decisions=[
                doubted(each, self._refuted[each.id]) if each.id in self._refuted and each.states else each
                for each in decisions
            ],
            other_evictions=self._others,
            warnings=[*self._recording.notices, *self._shortcomings(), *self._builds, *self._unheeded()],
            start=moment_of(min(times)) if times else None,
            end=moment_of(max(times)) if times else None,
            scheduler=SCHEDULER,
            queues=self._known_queues,
            workloads=self._names,
        )

    def _unheeded(self) -> Iterator[Notice]:
        accounting = self._config.accounting
        if not self._config.is_for_fewest and (accounting.checkpoint_s < math.inf or accounting.restart_s):
            message = (
                "With YuniKorn, --checkpoint and --restart price the plans, but do not choose them. A plan "
                "that is better by the objective may therefore lose more work."
            )
            yield Notice(code="costs-not-searched", message=message)

    @property
    def _parties(self) -> Parties:
        return Parties(self._rebuilt, self._queues, self._config)

    def _start_from(self, rebuilt: RebuiltDump) -> None:
        """Go on from a new dump, and doubt the decisions since the last one if the two do not agree.

        Pods that change while a dump is written may differ without any event being lost.
        """
        old = self._rebuilt
        if old and self._since_dump and self._is_covered(old.since, rebuilt.since):
            changing = {
                e.reference for e in self._recording.events if abs(e.time - rebuilt.since) <= _LONGEST_HOLE
            }
            if lost := (old.draft.allocations.keys() ^ rebuilt.draft.allocations.keys()) - changing:
                text = f"The next dump disagrees with the events about {some(lost)}, so some were lost."
                self._refuted |= dict.fromkeys(self._since_dump, Notice(code="gap", message=text))
        self._ended |= old.gone if old else set()
        self._rebuilt, self._since_dump = rebuilt, []
        self._known_queues.update(rebuilt.draft.queues)
        pods = rebuilt.draft.allocations | rebuilt.draft.requests if self._config.selection.workload else {}
        for key, (application, _) in pods.items():
            job = str(application.get("applicationID", ""))
            self._names |= names_of(job, key, self._parties.pod_name(key) or "")

    def _follow(self, event: Event) -> None:
        if event.what in _OTHER_REASONS:
            other = OtherEviction(
                **dict(self._parties.party(event.reference, event.subject)),
                time=moment_of(event.time),
                reason=_OTHER_REASONS[event.what],
            )
            if self._config.selection.takes(other.time, [other]):
                self._others.append(other)
        if self._rebuilt:
            self._rebuilt.follow(event)

    def _work_for(self, number: int, recorded: RecordedDecision) -> Iterator[Callable[[], list[Judged]]]:
        parties, rebuilt = self._parties, self._rebuilt
        decision = parties.decision(number, recorded)
        if not self._config.selection.covers(decision.time, number):
            return
        if rebuilt is None:
            yield partial(unjudged, decision, "There is no state dump from before it.")
        elif why := next(self._unusable(rebuilt, recorded), None):
            yield partial(unjudged, decision, why)
        else:
            self._since_dump.append(number)
            documents = self._documents(rebuilt, recorded)
            yield DecisionReplay(
                decision, recorded.node, documents, frozenset(rebuilt.undescribed), self._config
            )

    def _unusable(self, rebuilt: RebuiltDump, recorded: RecordedDecision) -> Iterator[str]:
        draft, dump = rebuilt.draft, f"the dump of {clock_time(moment_of(rebuilt.since))}"
        if len(draft.manifest["partitions"]) > 1:
            yield "The cluster has several partitions, which events do not tell apart."
        if not self._is_covered(rebuilt.since, recorded.time):
            yield f"Events are missing between {dump} and this decision."
        if rebuilt.contradiction:
            yield f"The events do not fit {dump}: {rebuilt.contradiction}."
        known = draft.requests if recorded.application else draft.queues
        unknown = [key for key in recorded.keys if key not in draft.allocations or key in rebuilt.undescribed]
        if recorded.preemptor not in known or recorded.preemptor in rebuilt.undescribed:
            unknown.append(recorded.preemptor)
        if unknown:
            yield (
                f"No dump describes {some(unknown)}, and events do not give a pod's priority or required "
                "node. Take dumps more often."
            )
        if any(draft.allocations[key][1].get("preempted") for key in recorded.keys):
            yield f"A victim is already marked in {dump}, which was taken too late."

    def _documents(self, rebuilt: RebuiltDump, recorded: RecordedDecision) -> str:
        """Return the dump and the facts for a decision, as JSON.

        That the decision was made shows that its timer had expired, and that its ask was not passed over.
        """
        if recorded.application:
            application, request = rebuilt.draft.requests[recorded.preemptor]
            application |= {"applicationState": "Running", "placeholderData": []}
            request["allocationLog"] = []
        facts = {
            **facts_without(self._recording.facts, self._ended | rebuilt.gone),
            "quotaTimerExpired": True,
        }
        return json.dumps([{**rebuilt.draft.manifest, "timestamp": recorded.time}, facts])

    def _is_covered(self, start: int, end: int) -> bool:
        """Whether one run of events covers this period.

        Two spans that were not joined have a hole or a restart between them.
        """
        near = [span for span in self._spans if span.first <= end and start - _LONGEST_HOLE <= span.last]
        return (
            len(near) == 1 and near[0].first - _LONGEST_HOLE <= start and end <= near[0].last + _LONGEST_HOLE
        )

    def _shortcomings(self) -> Iterator[Notice]:
        if not self._spans:
            text = "A dump does not say whom a pod was evicted for, so nothing can be judged. Add the events."
            yield Notice(code="lone-dump", message=text)
        elif not self._recording.dumps:
            text = (
                "Events alone do not show the state before a decision, so nothing can be judged. Add dumps."
            )
            yield Notice(code="no-starting-state", message=text)
        for before, after in pairwise(self._spans):
            hole = f"{clock_time(moment_of(before.last))} and {clock_time(moment_of(after.first))}"
            what = "Events may be missing" if before.instance == after.instance else "YuniKorn restarted"
            yield Notice(code="gap", message=f"{what} between {hole}.")


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.first, each.last)):
        last = joined[-1] if joined else None
        if (
            last
            and span.first <= last.last + _LONGEST_HOLE
            and len({last.instance, span.instance} - {""}) <= 1
        ):
            last.last = max(last.last, span.last)
        else:
            joined.append(replace(span))
    return joined


def _details(recording: Recording) -> dict[str, PodDetails]:
    """Describe the pods that arrive between two dumps from the later dump, if they still exist then."""
    arrivals = {e.reference for e in recording.events if e.what in (Happening.ASKED, Happening.ALLOCATED)}
    details: dict[str, PodDetails] = {}
    for dump in recording.dumps[1:]:
        details |= details_in(dump.entry().manifest(), arrivals - details.keys())
    return details
