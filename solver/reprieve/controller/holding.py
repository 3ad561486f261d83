"""Patience in a live Kueue: a preemptor is held by a short back-off, which we renew and Kueue ends.

The Workloads are the only record of who is held and since when, so a restart loses nothing.
"""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from reprieve.common.wording import clock_time
from reprieve.controller.clock import Clock
from reprieve.controller.journal import Journal
from reprieve.controller.judging import Judgement, Question, lost_work
from reprieve.controller.preemptors import queue_of
from reprieve.controller.settings import Settings
from reprieve.controller.signals import new_victims
from reprieve.controller.view import View
from reprieve.controller.writes import Writer
from reprieve.kueue.cycle import HELD_BY_REPRIEVE
from reprieve.kueue.devices import uses_dra
from reprieve.kueue.waiters import advice_for
from reprieve.patience import RECHECK_S
from reprieve_models import Plan
from reprieve_models.patience import Advice
from reprieve_models.workloads import Workload

_TERM, _RENEWAL = timedelta(seconds=40), timedelta(seconds=25)
"""A hold runs for one term, and is renewed with so much of it left. A dead controller holds no longer."""
_SECOND = timedelta(seconds=1)
_LOOK_S = 0.1


@dataclass
class _Held:
    uid: str
    since: datetime
    advice: Advice | None = None
    kueue: Plan | None = None
    """What Kueue would have done, when it was first held."""
    planned_at: float = 0.0
    looked_at: float = 0.0
    surroundings: list[object] = field(default_factory=list)
    ended: bool = False


def is_held(workload: Workload) -> bool:
    requeued = workload.condition("Requeued")
    return requeued is not None and not requeued.holds and requeued.message.startswith(HELD_BY_REPRIEVE)


class Holds:
    def __init__(
        self, view: View, writer: Writer, clock: Clock, journal: Journal, settings: Settings
    ) -> None:
        self._view, self._writer, self._clock = view, writer, clock
        self._journal, self._settings = journal, settings
        self._held: dict[str, _Held] = {}

    def __len__(self) -> int:
        return sum(not each.ended for each in list(self._held.values()))

    def advice(self, judgement: Judgement) -> Advice | None:
        """Return the advice to hold a preemptor, if there is any and it may be followed."""
        patience, plan = self._settings.patience, judgement.chosen
        if not patience or judgement.reason in ("error", "unmodelled") or self._backs_off(plan.workload):
            return None
        if any(each.already_evicted for each in plan.victims):
            return None  # Only Kueue's attempts keep others out of the room that is being freed.
        if uses_dra(self._view.snapshot, self._view.state.workload(plan.workload)):
            return None  # After a back-off Kueue forgets what its devices cost (Kueue issue 13930).
        advice = advice_for(self._view.state, plan, patience, self._settings.weights)
        return advice if advice and advice.not_before - self._clock.now() > _SECOND else None

    def begin(self, workload: Workload, advice: Advice, kueue: Plan) -> bool:
        """Return False if the Workload changed first."""
        if not self._write(workload, advice):
            return False
        earlier = self._held.get(workload.key)
        first = earlier.kueue if earlier and earlier.uid == workload.uid else None
        self._held[workload.key] = _Held(
            workload.uid, self._clock.now(), advice, first or kueue, time.monotonic()
        )
        self._writer.tell(workload, "Held", _why(advice))
        return True

    def hear(self, key: str) -> None:
        """Note a change to a Workload: adopt a hold of an earlier leader, or count one that has ended."""
        workload, held = self._view.snapshot.workload(key), self._held.get(key)
        if held and (workload is None or workload.uid != held.uid):
            del self._held[key]
        elif held and workload and workload.has("QuotaReserved"):
            self._end(workload, held, "It has started.")
            self._started(workload, self._held.pop(key))
        elif held and workload and not is_held(workload):
            self._end(workload, held, "Its hold ran out.")
        if workload and is_held(workload) and (key not in self._held or self._held[key].ended):
            requeued = workload.condition("Requeued")
            since = (requeued and requeued.last_transition_time) or self._clock.now()
            self._held[key] = _Held(workload.uid, since)

    def forget(self, key: str) -> None:
        """Someone is evicted for it after all."""
        self._held.pop(key, None)

    def keep(self) -> bool:
        """Look at the hold that has waited longest for a look. Return whether there was one."""
        due = [(held.looked_at, key) for key, held in self._held.items() if not held.ended]
        if not due or time.monotonic() - min(due)[0] < _LOOK_S:
            return False
        key = min(due)[1]
        held, workload = self._held[key], self._view.snapshot.workload(key)
        held.looked_at = time.monotonic()
        if workload is None or not is_held(workload):
            self.hear(key)
            return True
        try:
            over = self._why_over(workload, held)
        except Exception:
            self._lift(workload, held, "Planning for it failed.")
            raise
        if over:
            self._lift(workload, held, over)
        elif held.advice and (until := workload.requeue_at) and self._is_ending(until, held.advice):
            self._write(workload, held.advice)
        return True

    def _why_over(self, workload: Workload, held: _Held) -> str:
        """A change nearby costs a run of the greedy. The search runs again only when it is time."""
        view, key = self._view, workload.key
        queue = queue_of(view.snapshot, workload)
        if (
            key not in view.snapshot.pending
            or not queue
            or not self._settings.scope.covers(view.snapshot, queue)
        ):
            return "It no longer waits in a queue that we cover."
        surroundings = self._surroundings(queue)
        is_time = not held.advice or self._clock.now() >= held.advice.not_before
        is_time |= time.monotonic() - held.planned_at > RECHECK_S
        if not is_time and [*map(id, surroundings)] == [*map(id, held.surroundings)]:
            return ""
        question = Question(view.now(), key, self._settings)
        held.surroundings, kueue = surroundings, question.greedy
        if kueue.outcome != "preempt":
            return "It fits now." if kueue.outcome == "fits" else "There is nobody left to evict for it."
        held.kueue = held.kueue or kueue
        if is_time or time.monotonic() - held.planned_at > 10 * self._settings.time_limit:
            held.advice, held.planned_at = self.advice(question.judge()), time.monotonic()
        return "" if held.advice else "It has waited long enough."

    def _surroundings(self, queue: str) -> list[object]:
        """Return parts of the snapshot, of which one is replaced whenever room may have appeared."""
        snapshot = self._view.snapshot
        queues = snapshot.books if snapshot.topology.layouts else snapshot.forest.tree_of[queue].queues
        return [snapshot.forest, snapshot.topology, *map(snapshot.books.get, queues)]

    def _backs_off(self, key: str) -> bool:
        """Whether it has a back-off or a retry of its own, which our hold would overwrite."""
        status, workload = self._view.manifest(key).get("status") or {}, self._view.state.workload(key)
        retries = any(
            each.get("state") == "Retry" or each.get("retryCount") or "requeueAfterSeconds" in each
            for each in status.get("admissionChecks") or ()
        )
        waits = workload.requeue_at is not None and workload.requeue_at > self._clock.now()
        return retries or "count" in (status.get("requeueState") or {}) or (waits and not is_held(workload))

    def _term_end(self, advice: Advice) -> datetime:
        return min(self._clock.now() + _TERM, advice.at_latest).replace(microsecond=0)

    def _is_ending(self, until: datetime, advice: Advice) -> bool:
        return until - self._clock.now() < _RENEWAL and until < self._term_end(advice)

    def _write(self, workload: Workload, advice: Advice) -> bool:
        return self._writer.hold(workload.key, self._term_end(advice), _why(advice))

    def _lift(self, workload: Workload, held: _Held, why: str) -> None:
        if self._backs_off(workload.key):
            self._end(workload, held, "It has a back-off of its own now, which Kueue will end.")
        elif self._writer.lift(workload.key, f"No longer held. {why}"):
            self._writer.tell(workload, "Released", f"No longer held by reprieve. {why}")
            self._end(workload, held, why)
        else:
            held.advice = None

    def _end(self, workload: Workload, held: _Held, why: str) -> None:
        if not held.ended:
            held.ended, held.surroundings = True, []
            seconds = max(0.0, (self._clock.now() - held.since).total_seconds())
            self._journal.record("release", *self._who(workload), why, held_s=seconds)

    def _started(self, workload: Workload, held: _Held) -> None:
        victims, lost = (new_victims(held.kueue), lost_work(held.kueue)) if held.kueue else ([], 0.0)
        self._journal.record(
            "start",
            *self._who(workload),
            "It started after a hold, with no eviction.",
            kueue_victims=[each.name for each in victims],
            kueue_lost_work=lost,
            evictions_spared=len(victims),
            work_saved=lost,
        )

    def _who(self, workload: Workload) -> tuple[str, str, str]:
        return workload.key, workload.uid, queue_of(self._view.snapshot, workload)


def _why(advice: Advice) -> str:
    return f"{HELD_BY_REPRIEVE} until {clock_time(advice.at_latest)} at the latest. {advice.message}"
