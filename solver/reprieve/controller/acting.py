"""The leading replica picks the signal that has waited longest, and sees whether it understands it."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import figure
from reprieve.controller import doubts
from reprieve.controller.accounts import Account
from reprieve.controller.answers import WAIT_S, Answers
from reprieve.controller.context import Context
from reprieve.controller.heartbeat import DeposedError
from reprieve.controller.holding import Holds
from reprieve.controller.journal import say
from reprieve.controller.planning import LATE_S
from reprieve.controller.preemptors import PreemptorRecord, Preemptors
from reprieve.controller.rescuing import Rescues
from reprieve.controller.signals import Signal, is_hung, is_our_victim, last_word, signal_of
from reprieve.controller.watchdog import Watchdog
from reprieve.controller.writes import is_webhook_down
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.doubts import unmodelled_in
from reprieve.kueue.judging.runs import draining_near, new_victims
from reprieve_models import InputError
from reprieve_models.control import HandOver

_OVERDUE_S = 8.0
"""A signal that has had no answer for so long is handed over, whatever kept us."""
_ASK_AFTER_S = (0.4, 2.5)
"""When Kueue's message has differed from our greedy for each of these times, we wipe it."""


class Leader:
    """The work of the leading replica during one term of leadership.

    Each term starts from the objects alone.
    """

    def __init__(self, context: Context, holds: Holds) -> None:
        self._context, self._holds, self.term = context, holds, context.beat.term
        self._view, self._ticks, self._settings = context.view, context.clock.ticks, context.settings
        self._health, self._accounts = context.health, context.bookkeeper.accounts
        self._preemptors, self._watchdog = (
            Preemptors(self._view, context.clock, context.guarded),
            Watchdog(context),
        )
        self._answers = Answers(context, holds, self._preemptors, self._due)
        self.rescues = Rescues(context)

    def hear(self) -> None:
        """Take note of all that has changed."""
        for change in self._view.changes():
            self._preemptors.hear(change)
            self._watchdog.hear(change)
            self._holds.hear(change)
            self.rescues.hear(change)
            self._context.guarded.hear(change)
            with self._faults_caught(None):
                self._context.bookkeeper.hear(change)

    def step(self) -> bool:
        """Do the most urgent thing. Return whether there may be more."""
        is_searching = self._context.planner.is_busy
        due = [
            each
            for each in self._due()
            if not (each.awaits_search and is_searching and each.owed(self._ticks()) <= LATE_S)
        ]
        if due:
            with self._faults_caught(due[0]):
                self._answer(due[0])
        busy = bool(due)
        if not self._health.kueue_is_down:
            self.hear()
            with self._faults_caught(None):
                busy |= self._holds.keep()
            with self._faults_caught(None):
                busy |= self._holds.for_protections.keep()
            with self._faults_caught(None):
                busy |= self.rescues.settler.keep()
            self.hear()
            with self._faults_caught(None):
                busy |= self.rescues.step(may_begin=not due)
        if not due:
            with self._faults_caught(None):
                self._watch()
        self._context.beat.news |= self._preemptors.passes()
        return busy

    def _due(self, but: PreemptorRecord | None = None) -> list[PreemptorRecord]:
        """Return those to look at, after handing over all that we have failed to answer in time."""
        self.hear()
        for each in self._preemptors.due():
            if each is not but and each.owed(self._ticks()) > _OVERDUE_S:
                self._answers.hand_over(each, "backlog", f"It has had no answer for {figure(_OVERDUE_S)} s.")
        self._context.beat.news |= self._preemptors.passes()
        return self._preemptors.due()

    @contextmanager
    def _faults_caught(self, preemptor: PreemptorRecord | None) -> Iterator[None]:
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
                preemptor.heard, preemptor.next_look = None, self._ticks() + WAIT_S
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
            self._answers.hand_over(preemptor, reason, why)

    def _watch(self) -> None:
        for workload in self._watchdog.found():
            why = f"It could preempt, yet Kueue gives no signal that we know: {last_word(workload)[:300]}"
            self._answers.hand_over(self._preemptors.of(workload), "unrecognised", why)
            self._health.fault(why)

    def _answer(self, preemptor: PreemptorRecord) -> None:
        workload = self._view.snapshot.pending[preemptor.key]
        signal, preemptor.awaits_search = signal_of(workload), False
        preemptor.owed_since = preemptor.owed_since or self._ticks()
        if signal is None:
            return
        if self._preemptors.may_be_refused(self._preemptors.of(workload)) and not self._health.kueue_is_down:
            self._answers.follow_pass(preemptor, signal)
        elif not self._context.answers_for(preemptor.queue):
            preemptor.passed_until, preemptor.passed_victims = math.inf, ()
            if signal.refused:
                self._answers.hand_over(preemptor, "out-of-scope", "We do not cover its queue.")
        elif self._health.kueue_is_down and preemptor.heard is None:
            preemptor.answered(self._ticks() + WAIT_S)
        elif trouble := self._health.trouble_now():
            if self._health.kueue_is_down:
                preemptor.answered(self._ticks() + WAIT_S)
            else:
                self._answers.hand_over(
                    preemptor, "not-armed" if trouble[0] == "not-armed" else "write-failed", trouble[1]
                )
        elif why := doubts.unreadable_near(self._view, preemptor.queue):
            self._answers.hand_over(preemptor, "unreadable", why)
        else:
            self._compare(preemptor, signal)

    def _compare(self, preemptor: PreemptorRecord, signal: Signal) -> None:
        """Go on only where our greedy tries what Kueue says that it tries."""
        attempt = Attempt(self._view.now(), preemptor.key, self._settings)
        greedy = attempt.greedy
        if why := unmodelled_in(greedy):
            return self._answers.leave_in_doubt(
                preemptor, attempt, "unmodelled", why, warnings=greedy.warnings
            )
        if why := doubts.mismatch(attempt.cluster, signal, greedy):
            return self._doubt(preemptor, attempt, why)
        preemptor.doubted_since = None
        account = self._accounts.of(attempt, self._holds.passers(preemptor.key))
        hung = self._hung(attempt, account)
        if not hung and not new_victims(greedy):
            preemptor.refused_since = None
            return preemptor.answered(self._ticks() + WAIT_S)
        asked = Attempt(attempt.cluster, preemptor.key, self._settings, hung) if hung else attempt
        if judgement := self._context.planner.judgement(asked, preemptor.owed(self._ticks())):
            return self._answers.give(preemptor, account, judgement, is_refused=bool(new_victims(greedy)))
        preemptor.awaits_search = True
        return None

    def _hung(self, attempt: Attempt, account: Account) -> list[str]:
        """If by our doing it waits for a Workload that has had its time to stop, name all such Workloads."""
        queue, now = attempt.request.queue.name, attempt.cluster.now
        draining = draining_near(attempt.state.snapshot, queue)
        hung = [each for each in draining if is_hung(each, now, self._settings.longest_drain_s)]
        counted = {each.name for each in attempt.greedy.victims}
        awaited = (
            each.key in account.awaited or (each.key in counted and is_our_victim(each)) for each in hung
        )
        return [each.key for each in hung] if any(awaited) else []

    def _doubt(self, preemptor: PreemptorRecord, attempt: Attempt, why: str) -> None:
        """The message may be stale, or Kueue may lag. Only one that Kueue writes twice more is a mismatch."""
        now = self._ticks()
        if preemptor.doubted_since is None:
            preemptor.doubted_since, preemptor.asked_in_doubt = now, 0
        preemptor.next_look, asked = now + 0.05, preemptor.asked_in_doubt
        if asked >= len(_ASK_AFTER_S) and self._preemptors.is_current(preemptor):
            self._answers.leave_in_doubt(preemptor, attempt, "mismatch", why)
        elif now - preemptor.doubted_since > _ASK_AFTER_S[min(asked, len(_ASK_AFTER_S) - 1)]:
            preemptor.asked_in_doubt += self._answers.ask_again(preemptor)
