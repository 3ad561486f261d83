"""Decides when a preemptor in a live Kueue is held, and when its hold ends.

A hold opens a `Loan`, which stays open until the preemptor starts. The heartbeat keeps the open loans, so
a successor goes on with them.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import clock_time, some
from reprieve.contract.protections import hard_ones
from reprieve.controller.accounts import Account
from reprieve.controller.context import Context
from reprieve.controller.guarding import RoomKeeper
from reprieve.controller.heartbeat import DeposedError
from reprieve.controller.loans import Loan, in_the_way, is_overdrawn, may_go
from reprieve.controller.protecting import ProtectionHolds
from reprieve.controller.signals import queue_of, surroundings_of
from reprieve.controller.view import WorkloadChange
from reprieve.kueue.api.back_off import held_for, is_held, is_held_for_protection, is_part_of_rescue
from reprieve.kueue.api.marks import HELD_BY_REPRIEVE
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.judging.answer import Progress, answer_to
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve.kueue.judging.runs import new_victims, runs_of
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.patience import RECHECK_S, Patience
from reprieve_models.patience import Advice
from reprieve_models.workloads import Workload

_SHORTEST = timedelta(seconds=1)
"""A shorter hold is not worth its writes."""
_LOOK_S, _QUIET_S = 0.1, 0.5
"""The time between two looks at one hold: while the cluster changes, and while it does not."""
_DUE_S = 1.0
"""A preemptor whose patience is over is reviewed this often, even if nothing changes."""
_FOR_THE_DRAIN = f"{HELD_BY_REPRIEVE} while its victims stop, since Kueue would evict others meanwhile."


class Holds:
    """The Workloads that we hold, and the open loans. They outlast a term of leadership."""

    def __init__(self, context: Context) -> None:
        self._context, self._view, self._clock = context, context.view, context.clock
        self._settings, self._accounts = context.settings, context.bookkeeper.accounts
        self._back_offs = context.back_offs
        self._room = RoomKeeper(context, self._back_offs)
        self.for_protections = ProtectionHolds(context, self._back_offs)
        self._loans: dict[str, Loan] = {}
        """The oldest first."""
        self._others: dict[str, float] = {}
        """The next look at each held Workload that has no loan: it is held for another, or runs."""

    def __len__(self) -> int:
        on_loan = sum(each.held_since is not None for each in list(self._loans.values()))
        return on_loan + len(self._others) + len(self.for_protections)

    def inherit(self, loans: Iterable[Mapping[str, Any]]) -> None:
        """Begin a term with the loans that another leader left, and with every hold that the objects show."""
        self._loans = {loan.key: loan for loan in map(Loan.read, loans)} | self._loans
        for workload in filter(is_held, self._view.snapshot.store.models("Workload", Workload).values()):
            self._adopt(workload)
        self._publish()

    def hear(self, change: WorkloadChange) -> None:
        self.for_protections.hear(change)
        if change.new and is_held(change.new):
            self._adopt(change.new)
        if loan := self._loans.get(change.key):
            loan.looked_at = 0.0

    def passers(self, key: str) -> list[str]:
        loan = self._loans.get(key)
        return [each.name for each in loan.passers(self._view.snapshot)] if loan else []

    def can_hold(self, workload: Workload, *, even_if_strict: bool = False) -> bool:
        queue = cluster_queue(self._view.snapshot, workload)
        if queue is None or not self._back_offs.can_hold(workload):
            return False
        return even_if_strict or not is_strict(queue) or self._patience(queue.name).hold_strict_fifo

    def advice(self, judgement: Judgement) -> Advice | None:
        """Return the advice to hold a preemptor, if there is any and it may be followed."""
        plan, attempt = judgement.chosen, judgement.attempt
        workload, loan = self._view.snapshot.pending[plan.workload], self._loans.get(plan.workload)
        if (loan and loan.is_due) or not self.can_hold(workload) or is_overdrawn(attempt):
            return None
        advice = advice_for(attempt.request, plan, self._settings.patience, self._settings.weights)
        return advice if advice and advice.not_before - self._clock.now() > _SHORTEST else None

    def begin(self, workload: Workload, account: Account, advice: Advice | None) -> bool:
        """Hold a preemptor as advised, or else while its victims drain. Return False if it changed first."""
        snapshot, loan = self._view.snapshot, self._loans.get(workload.key)
        if loan is None or loan.uid != workload.uid:
            loan = Loan.begun(snapshot, account, self._clock.now(), advice.harm if advice else 0.0)
        # If the reply is lost, the hold may stand all the same.
        self._loans[workload.key] = loan
        self._publish()
        loan.advice, loan.planned_at, loan.is_due = advice, self._clock.ticks(), advice is None
        loan.surroundings = []
        if advice is None:
            self._room.hold_victims(self._room.leaving(workload))
        if not self._write(workload, loan):
            return False
        loan.held_since = self._clock.now()
        self._context.writer.tell(workload, "Held", _why(advice))
        return True

    def keep(self) -> bool:
        """Look at one hold, the oldest of those that are due. Return whether there was one."""
        now, snapshot = self._clock.ticks(), self._view.snapshot

        def next_look(loan: Loan) -> float:
            return loan.looked_at + (_QUIET_S if loan.seen is snapshot and loan.surroundings else _LOOK_S)

        loan = min(self._loans.values(), key=next_look, default=None)
        other = min(self._others, key=self._others.__getitem__, default=None)
        if other and self._others[other] <= min(now, next_look(loan) if loan else now):
            self._others[other] = now + _LOOK_S
            self._look_at_other(other)
        elif loan and next_look(loan) <= now:
            loan.looked_at, loan.seen = now, snapshot
            self._look(loan)
        else:
            return False
        return True

    def _adopt(self, workload: Workload) -> None:
        if is_part_of_rescue(workload):
            return
        if held_for(workload) or workload.key not in self._view.snapshot.pending:
            self._others.setdefault(workload.key, 0.0)
            return
        if is_held_for_protection(workload):
            self.for_protections.adopt(workload)
            return
        requeued = workload.condition("Requeued")
        since = (requeued and requeued.last_transition_time) or self._clock.now()
        if workload.key not in self._loans:
            # Who was admitted in the very second of the hold may have come before it.
            self._loans[workload.key] = Loan(workload.key, workload.uid, since + _SHORTEST, frozenset(), 0.0)
            self._publish()

    def _publish(self) -> None:
        self._context.beat.news["loans"] = [each.kept() for each in self._loans.values()]

    def _look_at_other(self, key: str) -> None:
        workload = self._view.snapshot.workload(key)
        if workload is None or not is_held(workload) or is_part_of_rescue(workload):
            del self._others[key]
        elif key not in self._view.snapshot.pending:
            # Kueue may admit a held Workload in its last try. A `requeueAt` must not stay on it.
            if not (workload.admission and workload.has("Evicted")):
                self._back_offs.lift(workload, "It waits no more.")
        elif held_for(workload):
            self._room.look(workload, self._loans)
        else:
            del self._others[key]
            self._adopt(workload)

    def _look(self, loan: Loan) -> None:
        snapshot = self._view.snapshot
        workload = snapshot.pending.get(loan.key)
        if workload is None or workload.uid != loan.uid:
            return self._close(loan, "It has started." if snapshot.holding(loan.key) else "It waits no more.")
        if held_for(workload) or is_held_for_protection(workload) or is_part_of_rescue(workload):
            loan.surroundings = []
            return None
        loan.queue = queue_of(snapshot, workload)
        if not is_held(workload):
            self._released(loan, "Its hold ran out.")
        elif loan.held_since is None:
            requeued = workload.condition("Requeued")
            loan.held_since = (requeued and requeued.last_transition_time) or self._clock.now()
        if refusal(snapshot, workload) or not self._context.answers_for(loan.queue):
            return self._end(workload, loan, "It no longer waits in a queue that we cover.", for_good=True)
        try:
            leaving = self._room.leaving(workload)
            if loan.held_since and (loan.advice or leaving):
                self._write(workload, loan)
            if loan.held_since or any(self._view.state.workload(each).requeue_at for each in leaving):
                self._room.hold_victims(leaving)
            return self._review(self._view.state.workload(loan.key), loan, leaving)
        except (ApiError, DeposedError):
            loan.surroundings = []
            raise
        except Exception:
            self._end(self._view.state.workload(loan.key), loan, "Planning for it failed.", for_good=True)
            raise

    def _review(self, workload: Workload, loan: Loan, leaving: Sequence[str]) -> None:
        """A change nearby costs a run of the greedy. The search runs again only when it is time."""
        surroundings = surroundings_of(self._view.snapshot, workload)
        if [*map(id, surroundings)] == [*map(id, loan.surroundings)] and not self._is_time(loan):
            return
        loan.surroundings = surroundings
        loan.planned_at = self._clock.ticks() if loan.is_due else loan.planned_at
        attempt = Attempt(self._view.now(), loan.key, self._settings)
        greedy = attempt.greedy
        if loan.held_since:
            self._accounts.of(attempt, self.passers(loan.key)).was_held = True
        if greedy.outcome == "fits":
            self._end(workload, loan, "It fits now.")
        elif greedy.outcome == "blocked":
            self._review_blocked(attempt, loan, leaving)
        elif leaving and loan.held_since and new_victims(greedy):
            loan.is_due, loan.advice = True, None
            self._keep_room(attempt, loan, leaving)
        elif loan.held_since and (why := self._why_over(attempt, loan)):
            loan.is_due = True
            self._end(workload, loan, why)

    def _review_blocked(self, attempt: Attempt, loan: Loan, leaving: Sequence[str]) -> None:
        """Kueue would find no victims for it. If that is its passers' doing, it gets the room back."""
        workload = attempt.state.workload(loan.key)
        passers = loan.passers(self._view.snapshot) if loan.is_owed else []
        put_off = loan.put_off(attempt) if passers else []
        passers += put_off
        allowed = in_the_way(attempt, may_go(attempt, passers, attempt.protections), leaving)
        if allowed is None and (hard := hard_ones(attempt.protections)) != attempt.protections:
            allowed = in_the_way(attempt, may_go(attempt, passers, hard), leaving)
        needed = in_the_way(attempt, passers, leaving) if allowed is None else allowed
        if needed is None:
            return self._end(workload, loan, "There is nobody left to evict for it.", for_good=True)
        is_patient = (
            not loan.is_due and loan.advice and self._clock.now() + _SHORTEST < loan.advice.not_before
        )
        if is_patient and not leaving and not self._cost_more(loan, needed) and self.can_hold(workload):
            loan.planned_at = self._clock.ticks()
            self._write(workload, loan)
            return None
        loan.is_due = True
        self._accounts.of(attempt).was_held = True
        self._end(workload, loan, "It gets back the room that others took meanwhile.")
        if allowed is None:
            self._tell_of_obstacle(workload, loan, needed)
        elif self._keep_room(attempt, loan, leaving, allowed) and allowed:
            self._room.take_back(attempt, allowed, put_off)
            loan.surroundings, loan.looked_at = [], 0.0
        return None

    def _keep_room(
        self, attempt: Attempt, loan: Loan, leaving: Sequence[str], next_to_go: Sequence[Holding] = ()
    ) -> bool:
        """Return whether all who could take its room are held."""
        self._room.hold_victims(leaving)
        keys = list(self._loans)
        freed, juniors = [*leaving, *(each.name for each in next_to_go)], keys[keys.index(loan.key) + 1 :]
        if not (is_kept := self._room.keep_others_back(attempt, freed, juniors)):
            loan.surroundings = []
        return is_kept

    def _why_over(self, attempt: Attempt, loan: Loan) -> str:
        """Say why a hold for patience should end now, although Kueue would still have to evict."""
        if loan.is_due:
            return "It has waited long enough."
        if attempt.patience is None:
            return "Its queue has no patience any more."
        if is_overdrawn(attempt):
            return "Kueue has admitted others on the room of its victims."
        victims = {each.name for each in new_victims(attempt.greedy)}
        passers = [each for each in loan.passers(self._view.snapshot) if each.name in victims]
        if self._cost_more(loan, passers):
            return "Those that passed it would cost more than its hold can save."
        ticks = self._clock.ticks()
        if self._is_time(loan) or ticks - loan.planned_at > 10 * self._settings.time_limit:
            loan.planning_since = loan.planning_since or ticks
            judgement = self._context.planner.judgement(attempt, ticks - loan.planning_since)
            if judgement is None:
                loan.surroundings = []
                return ""
            loan.advice = self.advice(judgement) if answer_to(judgement, Progress()).may_be_patient else None
            loan.planned_at, loan.planning_since = ticks, None
            loan.harm = loan.harm or (loan.advice.harm if loan.advice else 0.0)
        return "" if loan.advice else "It has waited long enough."

    def _is_time(self, loan: Loan) -> bool:
        if self._clock.ticks() - loan.planned_at > (_DUE_S if loan.is_due else RECHECK_S):
            return True
        return not loan.is_due and (loan.advice is None or self._clock.now() >= loan.advice.not_before)

    def _cost_more(self, loan: Loan, passers: Sequence[Holding]) -> bool:
        lost = runs_of(self._view.now(), [each.name for each in passers])
        price = self._patience(loan.queue).eviction_cost
        return bool(loan.harm) and sum(lost.values()) + price * len(lost) > loan.harm

    def _patience(self, queue: str) -> Patience:
        return self._settings.patience_in(self._view.snapshot, queue) or Patience()

    def _write(self, workload: Workload, loan: Loan) -> bool:
        advice = loan.advice
        return self._back_offs.hold(workload, _why(advice), advice.at_latest if advice else None)

    def _end(self, workload: Workload, loan: Loan, why: str, *, for_good: bool = False) -> None:
        """Lift the hold. Unless this is `for_good`, the loan stays open until the preemptor has started."""
        if is_held(workload) and not self._back_offs.lift(workload, why):
            loan.surroundings = []
        elif for_good:
            self._close(loan, why)
        else:
            self._released(loan, why)

    def _close(self, loan: Loan, why: str) -> None:
        self._released(loan, why)
        del self._loans[loan.key]
        self._publish()

    def _released(self, loan: Loan, why: str) -> None:
        if loan.held_since:
            seconds = max(0.0, (self._clock.now() - loan.held_since).total_seconds())
            self._context.journal.record("release", loan.key, loan.uid, loan.queue, why, held_s=seconds)
            loan.held_since = None

    def _tell_of_obstacle(self, workload: Workload, loan: Loan, passers: Sequence[Holding]) -> None:
        if not loan.is_told_of_obstacle:
            loan.is_told_of_obstacle = True
            why = f"Since its hold it needs the room of {some(e.name for e in passers)}, which we must spare."
            self._context.journal.record("wait", loan.key, loan.uid, loan.queue, why)
            self._context.writer.tell(workload, "Passed", why, "Warning")


def _why(advice: Advice | None) -> str:
    if advice is None:
        return _FOR_THE_DRAIN
    return f"{HELD_BY_REPRIEVE} until {clock_time(advice.at_latest)} at the latest. {advice.message}"
