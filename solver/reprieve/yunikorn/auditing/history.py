"""YuniKorn's side of an audit: each decision is tried in the last dump before it, carried forward."""

import heapq
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from reprieve.auditing.brief import Account, Brief, Judged
from reprieve.auditing.verdicts import doubted
from reprieve.common.wording import clock_time, some
from reprieve.history.sources import Source
from reprieve.yunikorn.auditing.decisions import Seen, decisions_in
from reprieve.yunikorn.auditing.parties import Parties
from reprieve.yunikorn.auditing.verdicts import Trial, unjudged
from reprieve.yunikorn.auditing.world import Traits, World, traits_in
from reprieve.yunikorn.decision import SCHEDULER
from reprieve.yunikorn.draft import facts_without
from reprieve.yunikorn.notices import build_notices
from reprieve.yunikorn.reading.history import DumpAt, Event, Recording, Span, read_recording
from reprieve_models import AuditedDecision, InputError, Notice
from reprieve_models.findings import OtherEviction
from reprieve_models.yunikorn import StateDump, moment_of
from reprieve_models.yunikorn_events import Happening

_SEAM = 10 * 10**9
"""A hole of this many nanoseconds is let pass, between two files or a dump and the first event."""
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
    rules: Mapping[str, str] = _RULES
    advice: Mapping[str, str] = _ADVICE

    def __init__(self, sources: Sequence[Source], brief: Brief, tick: Callable[[], None]) -> None:
        if brief.version or brief.gates:
            raise InputError(
                "--kueue-version and --feature-gates are for Kueue, and this is YuniKorn's history"
            )
        self._brief, self._recording = brief, read_recording(sources, tick)
        events = self._recording.events
        self._spans = _joined(self._recording.spans)
        self._queues = {e.reference: e.subject for e in events if e.what is Happening.APPLICATION_QUEUED}
        self._world: World | None = None
        self._others: list[OtherEviction] = []
        self._ended: set[str] = set()
        """The pods that ended in earlier worlds."""
        self._since_dump: list[int] = []
        self._builds: dict[Notice, None] = {}
        self._refuted: dict[int, Notice] = {}
        """The decisions, by id, whose state the next dump shows to have been wrong."""

    def work(self) -> Iterator[Callable[[], list[Judged]]]:
        recording = self._recording
        seen = decisions_in(recording.events)
        traits = _traits(recording) if seen else {}
        number = 0
        steps: list[Sequence[DumpAt | Seen | Event]] = [recording.dumps, seen, recording.events]
        for step in heapq.merge(*steps, key=lambda each: each.time):
            if isinstance(step, DumpAt):
                entry = step.entry()
                if isinstance(entry.model, StateDump):
                    self._builds |= dict.fromkeys(build_notices(entry.model.cluster_info))
                self._start_from(World(entry.manifest(), traits, self._queues))
            elif isinstance(step, Seen):
                number += 1
                yield from self._work_for(number, step)
                if self._world:
                    self._world.decided(step)
            else:
                self._follow(step)

    def account(self, decisions: list[AuditedDecision]) -> Account:
        times = [each.time for each in self._recording.dumps]
        times += [time for span in self._spans for time in (span.first, span.last)]
        return Account(
            decisions=[
                doubted(each, self._refuted[each.id]) if each.id in self._refuted and each.states else each
                for each in decisions
            ],
            other_evictions=self._others,
            warnings=[*self._recording.notices, *self._shortcomings(), *self._builds],
            start=moment_of(min(times)) if times else None,
            end=moment_of(max(times)) if times else None,
            scheduler=SCHEDULER,
        )

    @property
    def _parties(self) -> Parties:
        return Parties(self._world, self._queues, self._brief)

    def _start_from(self, world: World) -> None:
        """Pods that change while a dump is written may differ without any event being lost."""
        old = self._world
        if old and self._since_dump and self._is_covered(old.since, world.since):
            changing = {e.reference for e in self._recording.events if abs(e.time - world.since) <= _SEAM}
            if lost := (old.draft.allocations.keys() ^ world.draft.allocations.keys()) - changing:
                text = f"The next dump disagrees with the events about {some(lost)}, so some were lost."
                self._refuted |= dict.fromkeys(self._since_dump, Notice(code="gap", message=text))
        self._ended |= old.gone if old else set()
        self._world, self._since_dump = world, []

    def _follow(self, event: Event) -> None:
        if event.what in _OTHER_REASONS:
            other = OtherEviction(
                **dict(self._parties.party(event.reference, event.subject)),
                time=moment_of(event.time),
                reason=_OTHER_REASONS[event.what],
            )
            if self._brief.selection.takes(other.time, [other]):
                self._others.append(other)
        if self._world:
            self._world.follow(event)

    def _work_for(self, number: int, seen: Seen) -> Iterator[Callable[[], list[Judged]]]:
        parties, world = self._parties, self._world
        decision = parties.decision(number, seen)
        if not self._brief.selection.takes(decision.time, [decision.newcomer, *decision.evictions], number):
            return
        if world is None:
            yield partial(unjudged, decision, "There is no state dump from before it.")
        elif why := next(self._unusable(world, seen), None):
            yield partial(unjudged, decision, why)
        else:
            self._since_dump.append(number)
            documents = self._documents(world, seen)
            yield Trial(decision, seen.node, documents, frozenset(world.strangers), self._brief)

    def _unusable(self, world: World, seen: Seen) -> Iterator[str]:
        draft, dump = world.draft, f"the dump of {clock_time(moment_of(world.since))}"
        if len(draft.manifest["partitions"]) > 1:
            yield "The cluster has several partitions, which events do not tell apart."
        if not self._is_covered(world.since, seen.time):
            yield f"Events are missing between {dump} and this decision."
        if world.contradiction:
            yield f"The events do not fit {dump}: {world.contradiction}."
        known = draft.requests if seen.application else draft.queues
        unknown = [key for key in seen.keys if key not in draft.allocations or key in world.strangers]
        if seen.preemptor not in known or seen.preemptor in world.strangers:
            unknown.append(seen.preemptor)
        if unknown:
            yield (
                f"No dump describes {some(unknown)}, and events do not give a pod's priority or required "
                "node. Take dumps more often."
            )
        if any(draft.allocations[key][1].get("preempted") for key in seen.keys):
            yield f"A victim is already marked in {dump}, which was taken too late."

    def _documents(self, world: World, seen: Seen) -> str:
        """That the decision was made shows that its timer had expired, and its ask was not passed over."""
        if seen.application:
            application, request = world.draft.requests[seen.preemptor]
            application |= {"applicationState": "Running", "placeholderData": []}
            request["allocationLog"] = []
        facts = {**facts_without(self._recording.facts, self._ended | world.gone), "quotaTimerExpired": True}
        return json.dumps([{**world.draft.manifest, "timestamp": seen.time}, facts])

    def _is_covered(self, start: int, end: int) -> bool:
        """Two spans that were not joined have a hole or a restart between them."""
        near = [span for span in self._spans if span.first <= end and start - _SEAM <= span.last]
        return len(near) == 1 and near[0].first - _SEAM <= start and end <= near[0].last + _SEAM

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
        if last and span.first <= last.last + _SEAM and len({last.instance, span.instance} - {""}) <= 1:
            last.last = max(last.last, span.last)
        else:
            joined.append(replace(span))
    return joined


def _traits(recording: Recording) -> dict[str, Traits]:
    """A pod that arrives between two dumps is described by the later one, if it still exists then."""
    arrivals = {e.reference for e in recording.events if e.what in (Happening.ASKED, Happening.ALLOCATED)}
    traits: dict[str, Traits] = {}
    for dump in recording.dumps[1:]:
        traits |= traits_in(dump.entry().manifest(), arrivals - traits.keys())
    return traits
