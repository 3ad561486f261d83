"""Keeps a preemptor waiting for as long as no plan keeps the hard protections.

It is held out of its queue, so that Kueue is not refused and others may pass it. Those that do keep their
room, unlike after a hold for patience. The hold's message marks it, so a successor goes on from the objects.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime

from reprieve.controller.back_offs import BackOffs
from reprieve.controller.context import Context
from reprieve.controller.signals import queue_of, surroundings_of
from reprieve.controller.view import WorkloadChange
from reprieve.kueue.api.back_off import is_held_for_protection
from reprieve.kueue.api.marks import HELD_FOR_PROTECTION
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cycle.line import is_strict, rank
from reprieve.kueue.judging.attempt import STAMP_S, Attempt, Barrier
from reprieve.patience import RECHECK_S
from reprieve_models.workloads import Workload

_LOOK_S = 0.1
"""The least time between two rounds of looks at the held preemptors."""
_SEARCH_S = 1.0
"""The least time between two searches for one preemptor. With many held, each waits a tenth of it more."""
_FIRST_RETRY_S, _LAST_RETRY_S = 15.0, 600.0
"""Where we cannot tell whom Kueue would evict, it may try again after these times, doubling in between."""
_STRICT = " Its queue is StrictFIFO, but later jobs may pass it meanwhile."


@dataclass(eq=False)
class _Wait:
    """One held preemptor. Times other than `since` are by `Clock.ticks`."""

    key: str
    uid: str
    queue: str
    since: datetime
    message: str
    protection: str = ""
    retry_at: float | None = None
    """Where our picture of its decision is in doubt: when Kueue may try again."""
    is_barred_in_sight: bool = True
    """Whether our own greedy takes a protected victim for it."""
    searched_at: float = 0.0
    search_due: float = 0.0
    searching_since: float | None = None
    surroundings: list[object] = field(default_factory=list)
    is_searched: bool = True
    """Whether a search has been made since its surroundings last changed."""


class ProtectionHolds:
    """The preemptors that wait because of a hard protection. They outlast a term of leadership."""

    def __init__(self, context: Context, back_offs: BackOffs) -> None:
        self._context, self._back_offs = context, back_offs
        self._view, self._clock = context.view, context.clock
        self._waits: dict[str, _Wait] = {}
        self._round: list[_Wait] = []
        self._round_began = 0.0
        self._retries: dict[str, int] = {}
        """By UID, how often Kueue has been let try again for a preemptor that is in doubt."""
        self._on_trial: set[str] = set()
        self.refused: dict[str, float] = {}
        """By UID, when we last refused a preemptor that cannot be held."""

    def __len__(self) -> int:
        return len(self._waits)

    def adopt(self, workload: Workload) -> None:
        """Go on with a hold that a Workload shows."""
        requeued, known = workload.condition("Requeued"), self._waits.get(workload.key)
        if requeued and not (known and known.uid == workload.uid):
            queue, since = queue_of(self._view.snapshot, workload), requeued.last_transition_time
            self._waits[workload.key] = _Wait(
                workload.key, workload.uid, queue, since or self._clock.now(), requeued.message
            )

    def hear(self, change: WorkloadChange) -> None:
        old = change.before.pending.get(change.key)
        if old and (change.key not in change.after.pending or not change.old):
            self._retries.pop(old.uid, None)
            self._on_trial.discard(old.uid)
            self.refused.pop(old.uid, None)

    def is_on_trial(self, uid: str) -> bool:
        """Whether its hold was lifted so that Kueue may try again, although our greedy sees no way."""
        return uid in self._on_trial

    def begin(
        self, workload: Workload, barrier: Barrier, *, in_doubt: bool = False, **fields: object
    ) -> bool:
        """Hold a preemptor, or say that it cannot be held. Return False if the Workload changed first."""
        queue, ticks = cluster_queue(self._view.snapshot, workload), self._clock.ticks()
        who = workload.key, workload.uid, queue.name if queue else ""
        if not self._back_offs.can_hold(workload):
            if workload.uid not in self.refused:
                why = f"{barrier.why} It cannot be held safely, so Kueue is refused and its queue stops."
                self._context.journal.record("refuse", *who, why, protection=barrier.protection, **fields)
                self._context.writer.tell(workload, "ProtectionBlocksQueue", why, "Warning")
            self.refused[workload.uid] = ticks
            return True
        why = f"{barrier.why}{_STRICT if queue and is_strict(queue) else ''}"
        wait = _Wait(*who, self._clock.now(), f"{HELD_FOR_PROTECTION} {why}", barrier.protection)
        if not self._back_offs.hold(workload, wait.message):
            return False
        wait.searched_at, wait.search_due = ticks, ticks + _until_search(barrier.next_end_s)
        if in_doubt:
            pause = min(_FIRST_RETRY_S * 2 ** min(self._retries.get(workload.uid, 0), 10), _LAST_RETRY_S)
            wait.is_barred_in_sight = bool(barrier.protection)
            wait.retry_at = ticks + min(
                pause, math.inf if barrier.protection else barrier.next_end_s + STAMP_S
            )
        self._waits[workload.key] = wait
        self._on_trial.discard(workload.uid)
        self.refused.pop(workload.uid, None)
        self._context.journal.record("hold", *who, why, protection=barrier.protection or "unknown", **fields)
        self._context.writer.tell(workload, "Held", wait.message)
        return True

    def keep(self) -> bool:
        """Look at one held preemptor. Return whether there was one.

        They are taken in Kueue's own order, so that the one whom Kueue would start first is released first.
        """
        snapshot, ticks = self._view.snapshot, self._clock.ticks()
        if not self._round and self._waits and ticks - self._round_began >= _LOOK_S:
            pending = filter(None, map(snapshot.pending.get, self._waits))
            places = {each.key: rank(snapshot.settings, each) for each in pending}
            self._round = sorted(self._waits.values(), key=lambda each: places.get(each.key, ()))[::-1]
            self._round_began = ticks
        if not self._round:
            return False
        if self._waits.get((wait := self._round.pop()).key) is wait:
            self._look(wait)
        return True

    def _look(self, wait: _Wait) -> None:
        snapshot = self._view.snapshot
        workload = snapshot.pending.get(wait.key)
        if workload is None or workload.uid != wait.uid:
            return self._close(wait, "It has started." if snapshot.holding(wait.key) else "It waits no more.")
        if not is_held_for_protection(workload):
            return self._close(wait, "Its hold ran out.")
        why = "Kueue no longer tries it." if refusal(snapshot, workload) else self._why_over(wait, workload)
        if not why:
            self._back_offs.hold(workload, wait.message)
        elif self._back_offs.lift(workload, why):
            self._close(wait, why)
        else:
            wait.surroundings, wait.search_due = [], 0.0
        return None

    def _why_over(self, wait: _Wait, workload: Workload) -> str:
        """A change nearby costs a run of the greedy. The search runs at most once a second."""
        ticks, around = self._clock.ticks(), surroundings_of(self._view.snapshot, workload)
        if wait.retry_at is not None and ticks >= wait.retry_at:
            self._retries[wait.uid] = self._retries.get(wait.uid, 0) + 1
            self._on_trial.add(wait.uid)
            return "Kueue may try again."
        has_changed = [*map(id, around)] != [*map(id, wait.surroundings)]
        wait.surroundings, wait.is_searched = around, wait.is_searched and not has_changed
        has_rested = ticks - wait.searched_at >= _SEARCH_S * max(1, len(self._waits) / 10)
        is_due = ticks >= wait.search_due or (has_rested and not wait.is_searched)
        if not (has_changed or is_due):
            return ""
        attempt = Attempt(self._view.now(), wait.key, self._context.settings)
        if attempt.greedy.outcome == "fits":
            return "It fits now."
        barrier = attempt.barrier_to(attempt.greedy)
        wait.protection = wait.protection or (barrier.protection if barrier else "")
        if not barrier and (wait.is_barred_in_sight or not attempt.hard_bounds):
            is_blocked = attempt.greedy.outcome == "blocked"
            return (
                "Kueue finds no victims now." if is_blocked else "Kueue's choice keeps the protections now."
            )
        return self._why_searched_out(wait, attempt) if is_due else ""

    def _why_searched_out(self, wait: _Wait, attempt: Attempt) -> str:
        ticks = self._clock.ticks()
        if wait.retry_at is None:
            wait.searching_since = wait.searching_since or ticks
            if (judgement := self._context.planner.judgement(attempt, ticks - wait.searching_since)) is None:
                wait.search_due = 0.0
                return ""
            wait.searching_since = None
            if not judgement.barrier:
                return "A plan keeps the protections now."
        wait.searched_at, wait.is_searched = ticks, True
        wait.search_due = ticks + _until_search(attempt.next_end_s)
        return ""

    def _close(self, wait: _Wait, why: str) -> None:
        del self._waits[wait.key]
        seconds = max(0.0, (self._clock.now() - wait.since).total_seconds())
        self._context.journal.record(
            "release",
            wait.key,
            wait.uid,
            wait.queue,
            why,
            held_s=seconds,
            protection=wait.protection or "unknown",
        )


def _until_search(next_end_s: float) -> float:
    return min(RECHECK_S, next_end_s + STAMP_S)
