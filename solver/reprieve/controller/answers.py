"""Answers a signal that we have judged, with evictions, a hold, a wait, or a pass that lets Kueue decide."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reprieve.common.wording import count, duration, some
from reprieve.controller.accounts import Account, compared
from reprieve.controller.context import Context
from reprieve.controller.evicting import carry_out, purpose
from reprieve.controller.holding import Holds
from reprieve.controller.preemptors import PreemptorRecord, Preemptors
from reprieve.controller.signals import Signal, draining_for
from reprieve.kueue.judging.answer import Progress, answer_to
from reprieve.kueue.judging.attempt import Attempt, Barrier, Judgement
from reprieve.kueue.judging.runs import Run, new_victims, runs_of
from reprieve_models import InputError
from reprieve_models.control import HandOver
from reprieve_models.workloads import Workload

WAIT_S = 0.5
"""The time between two looks at a preemptor whose victims drain."""
_PASS_S = 2.0
"""A pass for victims that we have judged lasts so long. A later attempt of Kueue's gets its own answer."""
_PASS_ARRIVES_S = 0.6
"""The time that a pass is given to reach the API server's admission, before a refusal counts against it."""
_REFUSING_S = 1.0
"""The time between two judgements of a preemptor that a protection keeps waiting, and that cannot be held."""
_LONGEST_REFUSAL_S = 3.0
"""While victims drain that suffice, Kueue may ask for others for so long before we hold its preemptor."""


class Answers:
    """Gives the answers of one term of leadership."""

    def __init__(
        self,
        context: Context,
        holds: Holds,
        preemptors: Preemptors,
        meanwhile: Callable[[PreemptorRecord], object],
    ) -> None:
        """`meanwhile` looks after the others between two evictions for one preemptor."""
        self._context, self._holds, self._preemptors, self._meanwhile = context, holds, preemptors, meanwhile
        self._view, self._ticks, self._settings = context.view, context.clock.ticks, context.settings
        self._journal, self._health = context.journal, context.health
        self._accounts = context.bookkeeper.accounts

    def give(
        self, preemptor: PreemptorRecord, account: Account, judgement: Judgement, is_refused: bool
    ) -> None:
        """`is_refused` says that Kueue asks for new victims, and does not only wait for some that drain."""
        if judgement.reason == "error":
            self._health.fault(judgement.message)
        else:
            self._health.forgive()
        workload, recent = self._view.snapshot.pending[preemptor.key], self._context.bookkeeper.recent()
        can_hold = self._holds.can_hold(workload)
        answer = answer_to(
            judgement, Progress(preemptor.rounds, account.by_us, account.by_kueue, recent, can_hold)
        )
        if answer.kind == "wait":
            self._wait(preemptor, account, judgement, is_refused)
        elif answer.kind == "hung":
            self._give_up_on_hung(preemptor, judgement, is_refused)
        elif answer.kind == "protected" and judgement.barrier:
            if not self._bar(preemptor, judgement.barrier, **compared(judgement, {})):
                self._context.planner.keep(judgement)
        elif answer.may_be_patient and self._hold(workload, account, judgement):
            pass
        elif answer.kind == "hand-over":
            self._concede(preemptor, account, judgement, answer.reason, answer.why)
        elif self._preemptors.is_current(preemptor):
            self._evict(preemptor, account, judgement)
        else:
            self._context.planner.keep(judgement)
            self.ask_again(preemptor)

    def _bar(self, preemptor: PreemptorRecord, barrier: Barrier, **fields: Any) -> bool:
        """Make it wait for a protection. Return False if the Workload changed first."""
        workload, now = self._view.snapshot.pending[preemptor.key], self._ticks()
        preemptor.passed_until, preemptor.passed_victims = 0.0, ()
        if not self._holds.for_protections.begin(workload, barrier, decision_s=preemptor.owed(now), **fields):
            self._context.writer.refresh(workload.key)
            return False
        preemptor.answered(now + _REFUSING_S if workload.uid in self._holds.for_protections.refused else 0.0)
        return True

    def leave_in_doubt(
        self, preemptor: PreemptorRecord, attempt: Attempt, reason: HandOver, why: str, **fields: Any
    ) -> None:
        """Leave to Kueue a decision that we do not follow, unless it seems to need a protected victim.

        The veto would keep that victim, but Kueue's other victims would be evicted for nothing.
        """
        barrier = attempt.barrier_to(attempt.greedy)
        if barrier and not self._holds.for_protections.is_on_trial(preemptor.uid):
            doubt = f"{barrier.why} We look for no other plan: {why}"
            self._bar(preemptor, barrier._replace(why=doubt), in_doubt=True)
        else:
            self.hand_over(preemptor, reason, why, **fields)

    def follow_pass(self, preemptor: PreemptorRecord, signal: Signal) -> None:
        """Hold a preemptor that Kueue is refused for even with its pass, as it wants a protected victim."""
        now, in_effect = self._ticks(), preemptor.passed_at + _PASS_ARRIVES_S
        if now < in_effect:
            return preemptor.answered(in_effect)
        barrier, next_end_s = None, math.inf
        with suppress(InputError):
            attempt = Attempt(self._view.now(), preemptor.key, self._settings)
            barrier, next_end_s = attempt.barrier_to(attempt.greedy), attempt.next_end_s
        # While any of its victims drains, Kueue does not mention that others were refused.
        if not (signal.refused or barrier):
            preemptor.answered(now + WAIT_S)
        elif preemptor.asked >= in_effect and self._preemptors.is_current(preemptor):
            why = "Kueue wants a victim that a hard protection keeps, and we cannot tell which."
            self._bar(preemptor, barrier or Barrier("", why, next_end_s), in_doubt=True)
        else:
            self.ask_again(preemptor)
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
                "hold", *account.who, advice.message, decision_s=preemptor.owed(self._ticks()), **fields
            )
            preemptor.answered(0.0)
        else:
            self._context.planner.keep(judgement)
            self._context.writer.refresh(workload.key)
        return True

    def _evict(self, preemptor: PreemptorRecord, account: Account, judgement: Judgement) -> None:
        done, seconds = dict[Run, float](), 0.0
        try:
            for lost in carry_out(self._context, account, judgement):
                seconds = seconds or preemptor.owed(self._ticks())
                done |= lost
                self._meanwhile(preemptor)
        finally:
            if done:
                is_plain = not judgement.reason and not judgement.attempt.hung
                message, fields = (
                    judgement.message if is_plain else purpose(judgement),
                    compared(judgement, done),
                )
                self._context.bookkeeper.record("evict", account, done, message, decision_s=seconds, **fields)
                preemptor.rounds += 1
                preemptor.owed_since = preemptor.refused_since = None
        preemptor.next_look = self._ticks() + 0.05

    def _wait(
        self, preemptor: PreemptorRecord, account: Account, judgement: Judgement, is_refused: bool
    ) -> None:
        """Those that drain suffice. If Kueue goes on asking for others, a hold ends its refusals."""
        workload, now = self._view.snapshot.pending[preemptor.key], self._ticks()
        was_waiting, account.awaited = account.awaited, [each.name for each in judgement.chosen.victims]
        if not (was_waiting or account.by_us or account.by_kueue):
            message = (
                f"{count(len(judgement.chosen.victims), 'Workload')} already draining will make the room."
            )
            fields = {**compared(judgement, {}), **self._accounts.entry(account)}
            self._journal.record("wait", *account.who, message, **fields)
        since = preemptor.refused_since = (
            (preemptor.refused_since or preemptor.owed_since) if is_refused else None
        )
        preemptor.answered(now + WAIT_S)
        is_long = since is not None and now - since > _LONGEST_REFUSAL_S
        barrier = judgement.attempt.barrier_to(judgement.kueue) if is_long else None
        if is_long and self._holds.can_hold(workload, even_if_strict=barrier is not None):
            if self._holds.begin(workload, account, None):
                self._journal.record("hold", *account.who, "Kueue asks for other victims while ours stop.")
        elif barrier:
            self._bar(preemptor, barrier)
        elif is_long and not judgement.protects and not draining_for(self._view.snapshot, workload):
            why = "Those that drain would do, but it cannot be held until they have stopped."
            self._concede(preemptor, account, judgement, "slow-drain", why)

    def _give_up_on_hung(self, preemptor: PreemptorRecord, judgement: Judgement, is_refused: bool) -> None:
        """Nobody else could make the room. It is looked at again, since that may change."""
        if is_refused or not preemptor.is_told_of_hung:
            why = (
                f"{some(judgement.attempt.hung)} did not stop in "
                f"{duration(self._settings.longest_drain_s)}, and no other victims would do."
            )
            self.hand_over(preemptor, "slow-drain", why, until=self._ticks() + _PASS_S)
        preemptor.is_told_of_hung = True
        preemptor.answered(self._ticks() + _PASS_S)

    def _concede(
        self, preemptor: PreemptorRecord, account: Account, judgement: Judgement, reason: HandOver, why: str
    ) -> None:
        expected = runs_of(judgement.attempt.cluster, [each.name for each in new_victims(judgement.kueue)])
        fields = {**compared(judgement, {}), **self._accounts.entry(account, expected)}
        victims, unused = [each.uid for each in expected], preemptor.passed_victims
        self.hand_over(preemptor, reason, why, until=self._ticks() + _PASS_S, **fields)
        # If the cluster changes before Kueue acts, its victims may be protected ones. So the pass names
        # those that we judged, unless Kueue has left such a pass unused, and so has others in mind.
        if judgement.attempt.protections and victims != unused:
            preemptor.passed_victims = victims

    def hand_over(
        self, preemptor: PreemptorRecord, reason: HandOver, why: str, until: float = math.inf, **fields: Any
    ) -> None:
        """Where we cannot tell what Kueue will do, the pass stands until the preemptor starts."""
        self._journal.record(
            "hand-over",
            *preemptor.who,
            why,
            reason=reason,
            decision_s=preemptor.owed(self._ticks()),
            **fields,
        )
        preemptor.passed_until, preemptor.passed_victims, preemptor.passed_at = until, (), self._ticks()
        preemptor.answered(0.0)

    def ask_again(self, preemptor: PreemptorRecord) -> bool:
        """Wipe its signal. Return False if the Workload changed first."""
        preemptor.heard, preemptor.asked = None, self._ticks()
        if not (is_wiped := self._context.writer.ask_again(preemptor.key)):
            self._context.writer.refresh(preemptor.key)
        return is_wiped
