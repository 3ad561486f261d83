"""Follows the Workloads that show a signal, and knows whether each signal is current.

A message does not prove that Kueue is trying a Workload now: it stays when Kueue turns to another. We take
a signal as current only if we saw it being written and nothing has happened since. Otherwise we wipe it.
If Kueue is trying the Workload, it writes the signal again at once. If it is not, it will when it is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reprieve.controller.clock import Clock
from reprieve.controller.guarded import GuardedQueues
from reprieve.controller.signals import ASKED, last_word, queue_of, signal_of
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.kueue.api.back_off import is_held
from reprieve.kueue.cycle.line import second_passes
from reprieve.kueue.request import awaits_second_pass
from reprieve_models.workloads import Workload

_FORGET_S = 30.0
"""After so long without a signal, a preemptor's rounds and its pass are forgotten."""
_REPLY_S = 1.0
"""A signal that is back within this time, after a wipe or a skipped cycle, is still owed its answer."""
_UNSTEADY_S = 5.0
"""For so long after our watch broke, what it brings may be old, and Kueue's own view may be, too."""


@dataclass
class PreemptorRecord:
    """A Workload for which Kueue has tried to preempt. Times are by `Clock.ticks`."""

    key: str
    uid: str
    queue: str
    signalled: float
    """When it last showed a signal."""
    heard: float | None = None
    """When we saw Kueue write its signal, while that is current."""
    asked: float = -math.inf
    """When we last wiped its signal."""
    owed_since: float | None = None
    """Since when it has been waiting for an answer."""
    doubted_since: float | None = None
    """Since when its signal and our greedy have differed."""
    asked_in_doubt: int = 0
    refused_since: float | None = None
    """Since when Kueue has been refused while we wait for victims that suffice."""
    next_look: float = 0.0
    passed_at: float = 0.0
    passed_until: float = 0.0
    passed_victims: Sequence[str] = ()
    """The UIDs of the only victims that its pass is good for. With none, it is good for any."""
    awaits_search: bool = False
    is_told_of_hung: bool = False
    rounds: int = 0

    @property
    def who(self) -> tuple[str, str, str]:
        return self.key, self.uid, self.queue

    def owed(self, now: float) -> float:
        """Return the seconds for which it has been waiting for an answer."""
        return now - self.owed_since if self.owed_since else 0.0

    def has_open_pass(self, now: float) -> bool:
        """Whether it is left to Kueue with a pass that names no victims."""
        return self.passed_until > now and not self.passed_victims

    def answered(self, next_look: float) -> None:
        """Whatever more we do for it needs a new signal."""
        self.heard = self.owed_since = self.doubted_since = None
        self.next_look, self.awaits_search = next_look, False


class Preemptors:
    """The preemptors that one term of leadership knows of. At its start, no signal is current."""

    def __init__(self, view: ClusterView, clock: Clock, guarded: GuardedQueues) -> None:
        self._view, self._ticks, self._guarded = view, clock.ticks, guarded
        self._known: dict[str, PreemptorRecord] = {}
        self._second_passes = {each.key: each.uid for _, each in second_passes(view.snapshot)}
        for workload in filter(signal_of, view.snapshot.pending.values()):
            self.of(workload)

    def passes(self) -> dict[str, list[str] | None]:
        """Return the fields of the heartbeat that leave preemptors to Kueue, by their UIDs and their names.

        Those whose signal we could not see are passed in advance. Kueue gives none in a second pass.
        """
        unseen = self._second_passes | {
            key: each["metadata"]["uid"]
            for (kind, key), (each, _) in self._view.unreadable.items()
            if kind == "Workload"
        }
        passed = {*unseen, *unseen.values()}
        queues = {""} if passed else set[str]()
        for each in self._known.values():
            if each.passed_until > self._ticks():
                for name in (each.uid, each.key):
                    passed.update([f"{name}/{victim}" for victim in each.passed_victims] or [name])
                queues.update(() if each.passed_victims else [each.queue])
        return {"pass": sorted(passed), "unprotected": self._guarded.unprotected(queues) if queues else None}

    def may_be_refused(self, preemptor: PreemptorRecord) -> bool:
        """Whether it has a pass that does not cover every victim that Kueue might choose."""
        return preemptor.has_open_pass(self._ticks()) and self._guarded.is_near(preemptor.queue)

    def of(self, workload: Workload) -> PreemptorRecord:
        known = self._known.get(workload.key)
        if known is None or known.uid != workload.uid:
            known = self._known[workload.key] = PreemptorRecord(workload.key, workload.uid, "", self._ticks())
        known.queue = queue_of(self._view.snapshot, workload)
        return known

    def is_current(self, preemptor: PreemptorRecord) -> bool:
        """A signal that answers our wiping also shows that Kueue has seen all that happened before."""
        broken = self._view.watches.broken_at
        return preemptor.heard is not None and (
            preemptor.heard > broken + _UNSTEADY_S or preemptor.heard >= preemptor.asked > broken
        )

    def hear(self, change: WorkloadChange) -> None:
        key, workload = change.key, change.new
        self._second_passes.pop(key, None)
        if workload and awaits_second_pass(change.after.settings, workload):
            self._second_passes[key] = workload.uid
        if workload is None or key not in change.after.pending:
            self._known.pop(key, None)
        elif (signal := signal_of(workload)) and not is_held(workload):
            preemptor = self.of(workload)
            preemptor.next_look = 0.0
            if change.is_live and not (change.old and last_word(change.old) == last_word(workload)):
                # Kueue tries one Workload of a queue at a time.
                for other in self._known.values():
                    other.heard = None if other.queue == preemptor.queue else other.heard
                preemptor.heard = change.heard
                preemptor.owed_since = preemptor.owed_since or change.heard
                if signal.draining and preemptor.passed_until < math.inf:
                    preemptor.passed_until, preemptor.passed_victims = 0.0, ()

    def due(self) -> list[PreemptorRecord]:
        """Return those to look at, the longest owed first."""
        snapshot, now, due = self._view.snapshot, self._ticks(), []
        for each in list(self._known.values()):
            workload = snapshot.pending.get(each.key)
            if workload and signal_of(workload) and not is_held(workload):
                each.signalled = now
                if each.next_look <= now and (each.passed_until <= now or self.may_be_refused(each)):
                    due.append(each)
            elif now - each.signalled > _FORGET_S:
                del self._known[each.key]
            elif now - each.signalled > _REPLY_S:
                each.heard = each.owed_since = each.refused_since = None
                # A busy Kueue may take longer to write a wiped signal again, and our doubt is about that one.
                if not (workload and last_word(workload) == ASKED):
                    each.doubted_since = None
        return sorted(due, key=lambda each: (each.owed_since or now, each.next_look))
