"""Keeps the room for a held preemptor. Kueue does not, because it is not trying that preemptor.

The Workloads that passed it and are in its way are evicted. They, and the waiting jobs that would take the
room while it drains, are held until the preemptor has started.
"""

from collections.abc import Iterable, Mapping, Sequence

from reprieve.common.wording import some
from reprieve.controller.back_offs import BackOffs
from reprieve.controller.context import Context
from reprieve.controller.evicting import evict
from reprieve.controller.loans import Loan, rivals
from reprieve.controller.signals import draining_for, is_hung, is_our_victim, queue_of
from reprieve.kueue.api.back_off import held_for
from reprieve.kueue.api.marks import HELD_BY_REPRIEVE, PASSED, PUT_OFF
from reprieve.kueue.cache.devices import uses_dra
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.runs import Run
from reprieve_models.workloads import Workload

_TURN_S = 0.25
"""One turn of the loop spends so long on these writes, so that signals get their answers in between."""


class RoomKeeper:
    """Evicts and holds other Workloads, so that a preemptor that we have held gets its room."""

    def __init__(self, context: Context, back_offs: BackOffs) -> None:
        self._context, self._back_offs = context, back_offs
        self._view, self._clock, self._settings = context.view, context.clock, context.settings

    def leaving(self, preemptor: Workload) -> list[str]:
        """Name those that drain for it or that it waits for, but for those that have had their time."""
        snapshot, account = self._view.snapshot, self._context.bookkeeper.accounts.open.get(preemptor.uid)
        awaited = filter(None, map(snapshot.holding, account.awaited if account else ()))
        names = {each.key for each in draining_for(snapshot, preemptor)}
        names.update(each.name for each in awaited if each.draining)
        now, longest = self._clock.now(), self._settings.longest_drain_s
        return [name for name in sorted(names) if not is_hung(self._view.state.workload(name), now, longest)]

    def take_back(self, attempt: Attempt, victims: Sequence[Holding], put_off: Sequence[Holding]) -> None:
        """Evict passers. Each is held by the same write, since Kueue would requeue it into the same room."""
        context, began, done = self._context, self._clock.ticks(), dict[Run, float]()
        account = context.bookkeeper.accounts.of(attempt)
        try:
            for each in victims:
                reason = "InClusterQueue" if each.queue == account.queue else "InCohortReclamation"
                workload, ground = (
                    self._view.state.workload(each.name),
                    PUT_OFF if each in put_off else PASSED,
                )
                if not (
                    lost := evict(context, account, each.name, reason, ground, self._back_offs.term_end())
                ):
                    break
                done |= lost
                why = f"Preempted by reprieve to accommodate {account.key}, {ground} whose hold is over."
                context.writer.tell(workload, "Preempted", why)
                if self._clock.ticks() - began > _TURN_S:
                    break
        finally:
            if done:
                why = f"Its hold is over, and it gets the room of {some(each.name for each in done)} back."
                context.bookkeeper.record("take-back", account, done, why)

    def keep_others_back(self, attempt: Attempt, leaving: Sequence[str], juniors: Iterable[str]) -> bool:
        """Hold those who would take the room of the victims that are `leaving`. Return whether all are."""
        snapshot, began = attempt.state.snapshot, self._clock.ticks()
        lender = attempt.state.workload(attempt.name)
        why = f"{HELD_BY_REPRIEVE} to accommodate a workload (UID: {lender.uid}) whose room is being freed."
        for each in rivals(attempt, leaving, juniors):
            if self._clock.ticks() - began > _TURN_S:
                return False
            covered = self._settings.scope.covers(snapshot, queue_of(snapshot, each))
            if covered and self._back_offs.can_hold(each) and not self._back_offs.hold(each, why):
                return False
        return True

    def hold_victims(self, leaving: Sequence[str]) -> None:
        """See to it that each of our draining victims is still held at the moment that it has drained."""
        for victim in map(self._view.state.workload, leaving):
            if (
                is_our_victim(victim)
                and self._back_offs.is_ending(victim)
                and not uses_dra(self._view.snapshot, victim)
            ):
                self._context.writer.hold_victim(victim.key, self._back_offs.term_end())

    def look(self, workload: Workload, loans: Mapping[str, Loan]) -> None:
        """Renew the hold of a Workload that is kept from another's room, or lift it if that is over."""
        requeued, uid = workload.condition("Requeued"), held_for(workload)
        since = (requeued and requeued.last_transition_time) or self._clock.now()
        in_time = (self._clock.now() - since).total_seconds() <= self._settings.longest_drain_s + 1
        if requeued and in_time and any(each.uid == uid for each in loans.values()):
            self._back_offs.hold(workload, requeued.message)
        else:
            self._back_offs.lift(workload, "The room is no longer kept for another Workload.")
