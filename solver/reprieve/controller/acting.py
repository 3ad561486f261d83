"""The leader's work: answer each signal with evictions, a hold, or a pass."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import count, duration
from reprieve.controller import doubts
from reprieve.controller.clock import Clock
from reprieve.controller.evicting import Evictor
from reprieve.controller.health import Health
from reprieve.controller.heartbeat import DeposedError, Heartbeat
from reprieve.controller.holding import Holds, is_held
from reprieve.controller.journal import Journal, compared
from reprieve.controller.judging import Judgement, Question, evicted_for, unmodelled_in
from reprieve.controller.preemptors import Preemptor, Preemptors
from reprieve.controller.saying import say
from reprieve.controller.settings import Settings
from reprieve.controller.signals import Signal, last_word, new_victims, signal_of
from reprieve.controller.view import View
from reprieve.controller.watchdog import Watchdog, is_strange
from reprieve.controller.writes import Writer
from reprieve_models import InputError, Plan, Victim
from reprieve_models.control import HandOver

MOST_ROUNDS = 3
_BACKLOG_S = 3.0
_CATCH_UP_S, _CATCH_UP_IN_A_DRAIN_S, _CATCH_UP_WITH_US_S = 0.4, 2.0, 10.0
"""Kueue's message may lag behind our view for so long before that counts as a mismatch.

The last is longest: a Kueue that has not yet seen our evictions would add its own to them.
"""


class Actor:
    """One term of leadership. It starts from the objects alone."""

    def __init__(
        self,
        view: View,
        writer: Writer,
        beat: Heartbeat,
        health: Health,
        journal: Journal,
        clock: Clock,
        settings: Settings,
    ) -> None:
        self._view, self._writer, self._beat, self._health = view, writer, beat, health
        self._journal, self._settings = journal, settings
        self._preemptors = Preemptors(view)
        self._evictor = Evictor(view, writer, clock, settings)
        self._watchdog = Watchdog(view, self._preemptors, settings)
        self.holds = Holds(view, writer, clock, journal, settings)
        view.touched = dict.fromkeys(view.snapshot.pending, time.monotonic())
        for workload in view.snapshot.pending.values():
            if workload.uid in beat.passed:
                self._preemptors.of(workload).passed_at = time.monotonic()

    def step(self) -> bool:
        """Do the most urgent thing. Return whether there may be more."""
        touched, self._view.touched = self._view.touched, {}
        for key, heard in touched.items():
            self._preemptors.hear(key, heard)
            self._watchdog.hear(key)
            self.holds.hear(key)
        due = self._preemptors.due()
        # One that has its victims has had its answer. With a pass, Kueue might add its own to them.
        late = [each for each in due if not each.has_victims and _owed(each) > _BACKLOG_S]
        for preemptor in late:
            self._hand_over(preemptor, "backlog", f"Other decisions kept it waiting for {_BACKLOG_S:.0f} s.")
        if due and not late:
            with self._faults_caught(due[0]):
                self._answer(due[0])
        busy = bool(due)
        with self._faults_caught(None):
            busy |= self.holds.keep()
        if not due:
            with self._faults_caught(None):
                self._watch()
        self._beat.passed = self._preemptors.passed()
        return busy

    @contextmanager
    def _faults_caught(self, preemptor: Preemptor | None) -> Iterator[None]:
        """Objects that we cannot use are a tenant's doing, and must not count towards lifting the veto."""
        reason: HandOver
        try:
            yield
            return
        except DeposedError:
            raise
        except ApiError as error:
            reason, why = "write-failed", str(error)
            self._health.check_soon()
        except InputError as error:
            reason, why = "unreadable", str(error)
        except Exception as error:
            reason, why = "error", f"{type(error).__name__}: {error}"
            say(f"fault: {why}, at {traceback.extract_tb(error.__traceback__)[-1]}")
        if reason != "unreadable":
            self._health.fault(why)
        if preemptor:
            self._hand_over(preemptor, reason, why)

    def _watch(self) -> None:
        for workload in self._watchdog.found():
            message = last_word(workload)
            why = f"It could preempt, yet Kueue gives no signal that we know. It says: {message[:300]}"
            self._hand_over(self._preemptors.of(workload), "unrecognised", why)
            if is_strange(message):
                self._health.fault(why)

    def _answer(self, preemptor: Preemptor) -> None:
        workload = self._view.snapshot.pending[preemptor.key]
        signal = signal_of(workload)
        if signal is None or is_held(workload):
            preemptor.rest(1.0)
        elif not self._settings.scope.covers(self._view.snapshot, preemptor.queue):
            preemptor.passed_at = time.monotonic()
            if signal.refused:
                self._hand_over(preemptor, "out-of-scope", "We do not cover its queue.")
        elif why := self._health.why_not_armed():
            self._hand_over(preemptor, "not-armed", why)
        elif why := doubts.unreadable_near(self._view, preemptor.queue):
            self._hand_over(preemptor, "unreadable", why)
        else:
            self._compare(preemptor, signal)

    def _compare(self, preemptor: Preemptor, signal: Signal) -> None:
        question = Question(self._view.now(), preemptor.key, self._settings)
        greedy = question.greedy
        draining = [each.name for each in greedy.victims if each.already_evicted]
        preemptor.has_victims |= any(
            evicted_for(self._view.snapshot, each) == preemptor.uid for each in draining
        )
        if why := unmodelled_in(greedy):
            self._hand_over(preemptor, "unmodelled", why, warnings=greedy.warnings)
        elif why := doubts.mismatch(question.cluster, signal, greedy):
            in_a_drain = signal.draining or draining or greedy.outcome == "fits"
            grace = _CATCH_UP_IN_A_DRAIN_S if in_a_drain else _CATCH_UP_S
            self._doubt(preemptor, why, _CATCH_UP_WITH_US_S if preemptor.has_victims else grace)
        else:
            preemptor.doubted_since = None
            if new_victims(greedy):
                self._decide(preemptor, question.judge())
            else:
                self._wait(preemptor, greedy, 0.25)

    def _doubt(self, preemptor: Preemptor, why: str, grace: float) -> None:
        preemptor.doubted_since = preemptor.doubted_since or time.monotonic()
        preemptor.rest(0.05)
        if time.monotonic() - preemptor.doubted_since > grace:
            self._hand_over(preemptor, "mismatch", why)

    def _decide(self, preemptor: Preemptor, judgement: Judgement) -> None:
        if judgement.reason == "error":
            self._health.fault(judgement.message)
        else:
            self._health.forgive()
        plan, limit = judgement.ours, self._settings.evictions_per_minute
        if not judgement.reason and not new_victims(plan):
            self._wait(preemptor, plan, 1.0, judgement)
        elif preemptor.rounds >= MOST_ROUNDS:
            self._concede(preemptor, judgement, "rounds", f"{MOST_ROUNDS} rounds have not started it.")
        elif not preemptor.has_victims and self._holds(preemptor, judgement):
            pass
        elif judgement.reason:
            self._concede(preemptor, judgement, judgement.reason, judgement.message)
        elif self._evictor.exceeds_rate(plan):
            why = f"Our plan would pass the limit of {count(limit, 'eviction')} a minute."
            self._concede(preemptor, judgement, "rate-limit", why)
        else:
            self._evict(preemptor, judgement)

    def _holds(self, preemptor: Preemptor, judgement: Judgement) -> bool:
        if not (advice := self.holds.advice(judgement)):
            return False
        if self.holds.begin(self._view.snapshot.pending[preemptor.key], advice, judgement.kueue):
            fields = compared(judgement, [], counted=False)
            self._journal.record(
                "hold", *preemptor.who, advice.message, decision_s=_owed(preemptor), **fields
            )
        else:
            preemptor.rounds += 1
            self._writer.refresh(preemptor.key)
        preemptor.rest(0.0)
        return True

    def _evict(self, preemptor: Preemptor, judgement: Judgement) -> None:
        preemptor.rounds += 1
        done, seconds = list[Victim](), 0.0
        try:
            for victim in self._evictor.carry_out(judgement):
                seconds = seconds or _owed(preemptor)
                done.append(victim)
        finally:
            if done:
                fields = compared(judgement, done, again=preemptor.has_victims)
                self._journal.record("evict", *preemptor.who, judgement.message, decision_s=seconds, **fields)
                preemptor.has_victims, preemptor.draining_since = True, None
                self.holds.forget(preemptor.key)
        preemptor.rest(0.05)

    def _wait(
        self, preemptor: Preemptor, plan: Plan, seconds: float, judgement: Judgement | None = None
    ) -> None:
        """Those that are draining suffice. With a judgement, Kueue would evict more meanwhile."""
        if preemptor.draining_since is None and judgement and not preemptor.has_victims:
            message = f"{count(len(plan.victims), 'Workload')} already draining will make the room."
            self._journal.record("wait", *preemptor.who, message, **compared(judgement, []))
            preemptor.has_victims = True
        preemptor.draining_since = preemptor.draining_since or time.monotonic()
        preemptor.rest(seconds)
        if time.monotonic() - preemptor.draining_since > self._settings.longest_drain_s:
            why = f"Its victims have been draining for {duration(self._settings.longest_drain_s)}."
            self._hand_over(preemptor, "slow-drain", why)

    def _concede(self, preemptor: Preemptor, judgement: Judgement, reason: HandOver, why: str) -> None:
        self._hand_over(preemptor, reason, why, **compared(judgement, None, again=preemptor.has_victims))

    def _hand_over(self, preemptor: Preemptor, reason: HandOver, why: str, **fields: Any) -> None:
        preemptor.passed_at = time.monotonic()
        self.holds.forget(preemptor.key)
        self._journal.record(
            "hand-over", *preemptor.who, why, reason=reason, decision_s=_owed(preemptor), **fields
        )
        if reason == "protected" and (workload := self._view.snapshot.workload(preemptor.key)):
            self._writer.tell(workload, "ProtectionOverruled", why, "Warning")


def _owed(preemptor: Preemptor) -> float:
    return time.monotonic() - preemptor.owed_since if preemptor.owed_since else 0.0
