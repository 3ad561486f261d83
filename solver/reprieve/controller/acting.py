"""The leader's work: answer each signal with evictions, a hold, or a pass."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import count, duration, figure, some
from reprieve.controller import doubts
from reprieve.controller.accounts import Account, compared
from reprieve.controller.context import Context
from reprieve.controller.evicting import carry_out, purpose
from reprieve.controller.heartbeat import DeposedError
from reprieve.controller.holding import Holds
from reprieve.controller.judging import Judgement, Question, unmodelled_in
from reprieve.controller.planning import LATE_S
from reprieve.controller.preemptors import Preemptor, Preemptors
from reprieve.controller.runs import Run, runs_of
from reprieve.controller.saying import say
from reprieve.controller.signals import Signal, is_hung, is_our_victim, last_word, new_victims, signal_of
from reprieve.controller.watchdog import Watchdog
from reprieve.controller.writes import is_webhook_down
from reprieve_models import InputError
from reprieve_models.control import HandOver
from reprieve_models.workloads import Workload

MOST_ROUNDS = 3
"""How often we evict for one preemptor before Kueue decides."""
_OVERDUE_S = 8.0
"""A signal that has had no answer for so long is handed over, whatever kept us."""
_PASS_S = 2.0
"""A pass for victims that we have judged lasts so long. A later attempt of Kueue's gets its own answer."""
_CATCH_UP_S, _MISMATCH_S = 0.4, 2.5
"""Kueue's message may differ from our greedy for so long before we ask again, and before we hand over."""
_WAIT_S = 0.5
"""The time between two looks at a preemptor whose victims drain."""
_LONGEST_REFUSAL_S = 3.0
"""While victims drain that suffice, Kueue may ask for others for so long before we hold its preemptor."""


class Actor:
    """One term of leadership. It starts from the objects alone."""

    def __init__(self, context: Context, holds: Holds) -> None:
        self._context, self._holds, self.term = context, holds, context.beat.term
        self._view, self._ticks, self._settings = context.view, context.clock.ticks, context.settings
        self._journal, self._health, self._accounts = (
            context.journal,
            context.health,
            context.witness.accounts,
        )
        self._preemptors, self._watchdog = Preemptors(self._view, context.clock), Watchdog(context)

    def hear(self) -> None:
        """Take note of all that has changed."""
        for change in self._view.changes():
            self._preemptors.hear(change)
            self._watchdog.hear(change)
            self._holds.hear(change)
            with self._faults_caught(None):
                self._context.witness.hear(change)

    def step(self) -> bool:
        """Do the most urgent thing. Return whether there may be more."""
        is_searching = self._context.planner.is_busy
        due = [
            each
            for each in self._due()
            if not (each.awaits_search and is_searching and self._owed(each) <= LATE_S)
        ]
        if due:
            with self._faults_caught(due[0]):
                self._answer(due[0])
        busy = bool(due)
        if not self._health.kueue_is_down:
            self.hear()
            with self._faults_caught(None):
                busy |= self._holds.keep()
        if not due:
            with self._faults_caught(None):
                self._watch()
        self._context.beat.news["pass"] = self._preemptors.passed()
        return busy

    def _due(self, but: Preemptor | None = None) -> list[Preemptor]:
        """Return those to look at, after handing over all that we have failed to answer in time."""
        self.hear()
        for each in self._preemptors.due():
            if each is not but and self._owed(each) > _OVERDUE_S:
                self._hand_over(each, "backlog", f"It has had no answer for {figure(_OVERDUE_S)} s.")
        self._context.beat.news["pass"] = self._preemptors.passed()
        return self._preemptors.due()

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
            self._health.write_failed(error)
            reason, why = "write-failed", str(error)
            # A write that was not refused may have landed. Kueue must not add its victims to ours.
            if preemptor and not 400 <= error.code < 500:
                preemptor.heard, preemptor.next_look = None, self._ticks() + _WAIT_S
                if is_webhook_down(error):
                    preemptor.answered(preemptor.next_look)
                return
        except InputError as error:
            reason, why = "unreadable", str(error)
        except Exception as error:
            reason, why = "error", f"{type(error).__name__}: {error}"
            say(f"fault: {why}, at {traceback.extract_tb(error.__traceback__)[-1]}")
            self._health.fault(why)
        if preemptor:
            self._hand_over(preemptor, reason, why)

    def _watch(self) -> None:
        for workload in self._watchdog.found():
            why = f"It could preempt, yet Kueue gives no signal that we know: {last_word(workload)[:300]}"
            self._hand_over(self._preemptors.of(workload), "unrecognised", why)
            self._health.fault(why)

    def _answer(self, preemptor: Preemptor) -> None:
        workload = self._view.snapshot.pending[preemptor.key]
        signal, preemptor.awaits_search = signal_of(workload), False
        preemptor.owed_since = preemptor.owed_since or self._ticks()
        if signal is None:
            return
        if not self._settings.scope.covers(self._view.snapshot, self._preemptors.of(workload).queue):
            preemptor.passed_until, preemptor.passed_victims = math.inf, ()
            if signal.refused:
                self._hand_over(preemptor, "out-of-scope", "We do not cover its queue.")
        elif self._health.kueue_is_down and preemptor.heard is None:
            preemptor.answered(self._ticks() + _WAIT_S)
        elif trouble := self._health.trouble_now():
            if self._health.kueue_is_down:
                preemptor.answered(self._ticks() + _WAIT_S)
            else:
                self._hand_over(
                    preemptor, "not-armed" if trouble[0] == "not-armed" else "write-failed", trouble[1]
                )
        elif why := doubts.unreadable_near(self._view, preemptor.queue):
            self._hand_over(preemptor, "unreadable", why)
        else:
            self._compare(preemptor, signal)

    def _compare(self, preemptor: Preemptor, signal: Signal) -> None:
        """Go on only where our greedy tries what Kueue says that it tries."""
        question = Question(self._view.now(), preemptor.key, self._settings)
        greedy = question.greedy
        if why := unmodelled_in(greedy):
            return self._hand_over(preemptor, "unmodelled", why, warnings=greedy.warnings)
        if why := doubts.mismatch(question.cluster, signal, greedy):
            return self._doubt(preemptor, why)
        preemptor.doubted_since = None
        account, hung = self._accounts.of(question, self._holds.passers(preemptor.key)), self._hung(question)
        if not hung and not new_victims(greedy):
            preemptor.refused_since = None
            return preemptor.answered(self._ticks() + _WAIT_S)
        asked = Question(question.cluster, preemptor.key, self._settings, hung) if hung else question
        if judgement := self._context.planner.judgement(asked, self._owed(preemptor)):
            return self._decide(preemptor, account, judgement, is_refused=bool(new_victims(greedy)))
        preemptor.awaits_search = True
        return None

    def _hung(self, question: Question) -> list[str]:
        """If Kueue waits for a victim of ours that has had its time to stop, name all such Workloads."""
        awaited = {each.name for each in question.greedy.victims if each.already_evicted}
        if not awaited:
            return []
        table, now = question.state.request(question.name).table, question.cluster.now
        draining = (question.state.workload(each.name) for each in table.holdings[: table.draining_count])
        hung = [each for each in draining if is_hung(each, now, self._settings.longest_drain_s)]
        return [each.key for each in hung] if any(e.key in awaited and is_our_victim(e) for e in hung) else []

    def _doubt(self, preemptor: Preemptor, why: str) -> None:
        """The message may be stale, or Kueue may lag. Only one that Kueue writes anew is a mismatch."""
        now = self._ticks()
        since = preemptor.doubted_since = preemptor.doubted_since or now
        preemptor.next_look = now + 0.05
        if preemptor.asked < since or not self._preemptors.is_current(preemptor):
            if now - since > _CATCH_UP_S:
                self._ask_again(preemptor)
        elif now - since > _MISMATCH_S:
            self._hand_over(preemptor, "mismatch", why)

    def _ask_again(self, preemptor: Preemptor) -> None:
        preemptor.heard, preemptor.asked = None, self._ticks()
        if not self._context.writer.ask_again(preemptor.key):
            self._context.writer.refresh(preemptor.key)

    def _decide(self, preemptor: Preemptor, account: Account, judgement: Judgement, is_refused: bool) -> None:
        if judgement.reason == "error":
            self._health.fault(judgement.message)
        else:
            self._health.forgive()
        workload, hung = self._view.snapshot.pending[preemptor.key], judgement.question.hung
        if not new_victims(judgement.chosen) and judgement.is_ours_to_do:
            self._wait(preemptor, account, judgement, is_refused)
        elif hung and not judgement.is_ours_to_do:
            self._give_up_on_hung(preemptor, judgement, is_refused)
        elif not (account.by_us or account.by_kueue or hung) and self._hold(workload, account, judgement):
            pass
        elif doubt := self._why_kueue(workload, preemptor, account, judgement):
            self._concede(preemptor, account, judgement, *doubt)
        elif self._preemptors.is_current(preemptor):
            self._evict(preemptor, account, judgement)
        else:
            self._context.planner.keep(judgement)
            self._ask_again(preemptor)

    def _why_kueue(
        self, workload: Workload, preemptor: Preemptor, account: Account, judgement: Judgement
    ) -> tuple[HandOver, str] | None:
        """Whoever has begun to evict for a preemptor goes on. Only a protection comes before that."""
        limit, plan = self._settings.evictions_per_minute, judgement.chosen
        if judgement.protects or judgement.question.hung:
            return None
        if preemptor.rounds >= MOST_ROUNDS:
            return "rounds", f"{MOST_ROUNDS} rounds have not started it."
        if account.by_us and not account.by_kueue and judgement.is_ours_to_do:
            return None
        if judgement.reason:
            return judgement.reason, judgement.message
        if account.by_kueue:
            return "begun", "Kueue has evicted for it already."
        if self._context.witness.recent() + len(new_victims(plan)) > limit:
            return "rate-limit", f"Our plan would pass the limit of {count(limit, 'eviction')} a minute."
        if not self._holds.can_hold(workload) and judgement.question.would_be_refused(plan):
            return (
                "would-not-admit",
                "Kueue would ask for other victims until ours stop, and it cannot be held.",
            )
        return None

    def _hold(self, workload: Workload, account: Account, judgement: Judgement) -> bool:
        """Return whether patience holds it. A hold needs no current signal: it evicts nobody."""
        if not (advice := self._holds.advice(judgement)):
            return False
        preemptor = self._preemptors.of(workload)
        account.was_held = True
        if self._holds.begin(workload, account, advice):
            fields = compared(judgement, {})
            self._journal.record(
                "hold", *account.who, advice.message, decision_s=self._owed(preemptor), **fields
            )
            preemptor.answered(0.0)
        else:
            self._context.planner.keep(judgement)
            self._context.writer.refresh(workload.key)
        return True

    def _evict(self, preemptor: Preemptor, account: Account, judgement: Judgement) -> None:
        done, seconds = dict[Run, float](), 0.0
        try:
            for lost in carry_out(self._context, account, judgement):
                seconds = seconds or self._owed(preemptor)
                done |= lost
                self._due(but=preemptor)
        finally:
            if done:
                is_plain = not judgement.reason and not judgement.question.hung
                message, fields = (
                    judgement.message if is_plain else purpose(judgement),
                    compared(judgement, done),
                )
                self._context.witness.record("evict", account, done, message, decision_s=seconds, **fields)
                preemptor.rounds += 1
                preemptor.owed_since = preemptor.refused_since = None
        preemptor.next_look = self._ticks() + 0.05

    def _wait(self, preemptor: Preemptor, account: Account, judgement: Judgement, is_refused: bool) -> None:
        """Those that drain suffice. If Kueue goes on asking for others, a hold ends its refusals."""
        workload, now = self._view.snapshot.pending[preemptor.key], self._ticks()
        if not account.by_us and not account.by_kueue:
            message = (
                f"{count(len(judgement.chosen.victims), 'Workload')} already draining will make the room."
            )
            fields = {**compared(judgement, {}), **self._accounts.entry(account)}
            self._journal.record("wait", *account.who, message, **fields)
            account.by_us = True
        since = preemptor.refused_since = (
            (preemptor.refused_since or preemptor.owed_since) if is_refused else None
        )
        preemptor.answered(now + _WAIT_S)
        is_long = since is not None and now - since > _LONGEST_REFUSAL_S
        if is_long and self._holds.can_hold(workload) and self._holds.begin(workload, account, None):
            self._journal.record("hold", *account.who, "Kueue asks for other victims while ours stop.")

    def _give_up_on_hung(self, preemptor: Preemptor, judgement: Judgement, is_refused: bool) -> None:
        """Nobody else could make the room. It is looked at again, since that may change."""
        if is_refused or not preemptor.is_told_of_hung:
            why = (
                f"{some(judgement.question.hung)} did not stop in "
                f"{duration(self._settings.longest_drain_s)}, and no other victims would do."
            )
            self._hand_over(preemptor, "slow-drain", why, until=self._ticks() + _PASS_S)
        preemptor.is_told_of_hung = True
        preemptor.answered(self._ticks() + _PASS_S)

    def _concede(
        self, preemptor: Preemptor, account: Account, judgement: Judgement, reason: HandOver, why: str
    ) -> None:
        expected = runs_of(judgement.question.cluster, [each.name for each in new_victims(judgement.kueue)])
        fields = {**compared(judgement, {}), **self._accounts.entry(account, expected)}
        victims, unused = [each.uid for each in expected], preemptor.passed_victims
        self._hand_over(preemptor, reason, why, until=self._ticks() + _PASS_S, **fields)
        # If the cluster changes before Kueue acts, its victims may be protected ones. So the pass names
        # those that we judged, unless Kueue has left such a pass unused, and so has others in mind.
        if self._settings.protections and victims != unused:
            preemptor.passed_victims = victims
        if reason == "protected":
            self._context.writer.tell(
                self._view.state.workload(account.key), "ProtectionOverruled", why, "Warning"
            )

    def _hand_over(
        self, preemptor: Preemptor, reason: HandOver, why: str, until: float = math.inf, **fields: Any
    ) -> None:
        """Where we cannot tell what Kueue will do, the pass stands until the preemptor starts."""
        self._journal.record(
            "hand-over", *preemptor.who, why, reason=reason, decision_s=self._owed(preemptor), **fields
        )
        preemptor.passed_until, preemptor.passed_victims = until, ()
        preemptor.answered(0.0)

    def _owed(self, preemptor: Preemptor) -> float:
        return self._ticks() - preemptor.owed_since if preemptor.owed_since else 0.0
