"""The leading replica's rescues, one at a time: from the Workload that the scout finds to its admission."""

from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from reprieve.cluster import Cluster
from reprieve.common.wording import some
from reprieve.controller.accounts import Account
from reprieve.controller.context import Context
from reprieve.controller.evicting import evict
from reprieve.controller.scouting import Finding, Scout, judged
from reprieve.controller.settling import Settler
from reprieve.controller.signals import is_hung, queue_of, signal_of
from reprieve.controller.starting import SETTLE_S, TAKEN, Starter
from reprieve.controller.view import WorkloadChange
from reprieve.kueue.api.back_off import is_held, is_part_of_rescue
from reprieve.kueue.api.marks import HELD_FOR_RESCUE
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.judging.answer import MOST_ROUNDS
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.runs import Run, draining_near
from reprieve.kueue.preemption.waiters import waited
from reprieve.kueue.rescuing.judging import RescueAnswer, in_words, protections_for
from reprieve.kueue.rescuing.room import with_moves_done
from reprieve.kueue.rescuing.turns import rivals_of
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.control import Action
from reprieve_models.workloads import Workload

_WHY = "We admit it as soon as its victims are evicted."
_AGAIN_S = 0.2
"""The pause before a rescue that could not go on is judged again."""
_PATIENCE_S, _LONGEST_S = 5.0, 30.0
"""A rescue is given up if it could not go on for so long: before its first eviction, and after it."""
_FEW = 4
"""So many evictions are written before Kueue can give the room of the first to another."""
_REST_S, _LONGEST_REST_S = 30.0, 3600.0
"""A Workload whose rescue has failed, or is just done, is left alone for so long: at first, and at most."""


@dataclass
class _Rescue:
    """The rescue that is under way. Times are by `Clock.ticks`."""

    key: str
    uid: str
    since: float
    due: float
    search: Future[tuple[RescueAnswer, list[Workload]]] | None = None
    rounds: int = 0
    """How often its room was taken after we had evicted for it."""


class Rescues:
    """The rescues of one term of leadership. One that an earlier leader began is found in the objects."""

    def __init__(self, context: Context) -> None:
        self._context, self._view, self._settings = context, context.view, context.settings
        self._ticks, shared = (
            context.clock.ticks,
            (context.view, context.writer, context.back_offs, context.clock),
        )
        self._starter = Starter(*shared, self._evict)
        self.settler = Settler(
            *shared, self._starter, lambda: protections_for(self._settings, self._view.state), self._report
        )
        self._scout = Scout(context.view, context.clock, context.settings)
        self._scouting: Future[list[Finding]] | None = None
        self._rescue: _Rescue | None = None
        self._evicted: dict[Run, float] = {}
        """Our evictions that the log does not have yet."""
        self._rests: dict[str, float] = {}
        """By UID, until when a Workload is not tried again."""
        self._failures: Counter[str] = Counter()
        """By UID, how often we have evicted for a pending Workload in vain."""

    def hear(self, change: WorkloadChange) -> None:
        self.settler.hear(change)
        if change.old and change.key not in change.after.pending:
            self._failures.pop(change.old.uid, None)

    def step(self, *, may_begin: bool) -> bool:
        """Go on with the rescue that is under way, or look for the next. Return whether there is more."""
        if self._rescue is None and (gang := next(filter(_is_ours, self.settler.underway()), None)):
            self._rescue = _Rescue(gang.key, gang.uid, self._ticks(), self._ticks() + SETTLE_S)
        if self._rescue:
            return self._go_on(self._rescue)
        if (
            may_begin
            and self._scouting is None
            and self._scout.is_due()
            and not self._context.planner.is_busy
        ):
            self._rests = {uid: until for uid, until in self._rests.items() if until > self._ticks()}
            work = self._scout.batch(self._ground, self._context.bookkeeper.recent(), self._rests)
            self._scouting = self._context.planner.beside(work)
        if self._scouting is None or not self._scouting.done():
            return False
        scouting, self._scouting = self._scouting, None
        for attempt, answer in scouting.result():
            if answer.kind == "cannot":
                self._report("no-rescue", attempt.request.workload, answer.why)
            elif answer.kind == "rescue":
                self._scout.restart()
                self._begin(attempt.request.workload)
        return True

    def _ground(self) -> tuple[Cluster, Collection[str]]:
        """Return the cluster once the moves under way are done, and those that cannot be victims there."""
        snapshot, now = self._view.snapshot, self._context.clock.now()
        draining = (
            each
            for tree in snapshot.forest.trees
            for each in draining_near(snapshot, next(iter(tree.queues), ""))
        )
        hung = {each.key for each in draining if is_hung(each, now, self._settings.longest_drain_s)}
        cluster = with_moves_done(self._view.now(), moving := self.settler.moving() - hung)
        return cluster, hung | (moving - set(cluster.pending()) if moving else set())

    def _begin(self, gang: Workload) -> None:
        self.settler.begin(gang)
        self._rescue = _Rescue(gang.key, gang.uid, self._ticks(), self._ticks())

    def _is_steady(self, rescue: _Rescue, gang: Workload) -> bool:
        """Keep it held, and return whether that stands.

        If Kueue erases the admission of one that may not be held, its victims show that the rescue is under
        way, and we write that again.
        """
        if not is_part_of_rescue(gang):
            if not self._starter.may_hold(gang):
                return True
            rescue.search, rescue.due = None, self._ticks() + SETTLE_S
        return self._starter.hold(gang, _WHY)

    def _go_on(self, rescue: _Rescue) -> bool:
        gang, ticks = self._view.snapshot.pending.get(rescue.key), self._ticks()
        if gang is None or gang.uid != rescue.uid:
            self._rescue = None
            return True
        has_begun = bool(self.settler.victims(gang))
        if why := refusal(self._view.snapshot, gang):
            return self._give_up(gang, why.message)
        if ticks - rescue.since > _LONGEST_S or rescue.rounds >= MOST_ROUNDS:
            return self._give_up(gang, "Others kept taking its room.")
        if not is_part_of_rescue(gang) and (is_held(gang) or signal_of(gang)):
            # Kueue has found a way, so the usual answers take over. Our victims stay held until it starts.
            return not has_begun and self._give_up(gang, "Kueue finds a way to start it.")
        if self._context.health.trouble_now() or not self._is_steady(rescue, gang):
            return False
        if rescue.search is None and ticks >= rescue.due and not self._context.planner.is_busy:
            cluster, hung = self._ground()
            attempt = Attempt(cluster, gang.key, self._settings, hung)
            work = partial(_searched, attempt, self._context.bookkeeper.recent(), has_begun)
            rescue.search = self._context.planner.beside(work)
        if rescue.search is None or not rescue.search.done():
            return False
        search, rescue.search, rescue.due = rescue.search, None, self._ticks() + _AGAIN_S
        answer, rivals = search.result()
        if answer.kind == "rescue" and answer.plan:
            self._starter.keep_back(gang, rivals)
            self._carry_out(rescue, answer.plan)
        elif answer.kind != "wait" or ticks - rescue.since > (_LONGEST_S if has_begun else _PATIENCE_S):
            self._give_up(self._view.state.workload(gang.key), answer.why)
        return True

    def _carry_out(self, rescue: _Rescue, plan: Plan) -> None:
        self._context.writer.refresh(rescue.key)
        self._view.advance()
        gang = self._view.snapshot.pending.get(rescue.key)
        if gang is None or gang.uid != rescue.uid or signal_of(gang):
            return
        cluster, hung = self._ground()
        if self._starter.why_stale(cluster, plan, protections_for(self._settings, self._view.state, hung)):
            return
        if why := self._starter.why_refused(plan):
            self._give_up(gang, why, is_failure=True)
            return
        why, seconds = "The API server did not answer.", max(0.0, waited(gang, cluster.now))
        try:
            why = self._starter.carry_out(plan, self.settler.moving())
        finally:
            if why and self._evicted:
                self._report("evict", gang, f"We evicted to rescue it, and have not admitted it yet. {why}")
        if why:
            rescue.rounds += why.startswith(TAKEN)
            return
        moved = [each.name for each in plan.moves]
        self._report(
            "rescue",
            gang,
            in_words(plan),
            moved=moved,
            waited_s=seconds,
            proof=plan.proof,
            warnings=plan.warnings,
        )
        self._rescue, self._rests[gang.uid] = None, self._ticks() + _REST_S

    def _give_up(self, gang: Workload, why: str, *, is_failure: bool = False) -> bool:
        """Return False if it is still held. Each failure doubles the time for which it is then left alone."""
        victims = [each.key for each in self.settler.victims(gang)]
        if not self.settler.give_up(gang, why):
            return False
        rest_s = _PATIENCE_S
        if victims or is_failure:
            rest_s = min(_REST_S * 2 ** self._failures[gang.uid], _LONGEST_REST_S)
            self._failures[gang.uid] += 1
            freed = f", and let {some(victims)} go on" if victims else ""
            self._report("no-rescue", gang, f"We gave up its rescue{freed}. {why}")
        self._rescue, self._rests[gang.uid] = None, self._ticks() + rest_s
        return True

    def _evict(
        self, gang: Workload, name: str, reason: str, ground: str, held_until: datetime | None
    ) -> bool:
        lost = evict(self._context, self._account(gang), name, reason, ground, held_until)
        self._evicted |= lost
        return bool(lost)

    def _account(self, workload: Workload) -> Account:
        """Kueue alone would evict nobody for it, so each of our evictions counts against our savings."""
        fresh = Account(workload.key, workload.uid, queue_of(self._view.snapshot, workload))
        accounts = self._context.bookkeeper.accounts.open
        return (
            accounts.setdefault(workload.uid, fresh)
            if workload.key in self._view.snapshot.pending
            else accounts.get(workload.uid, fresh)
        )

    def _report(self, action: Action, workload: Workload, why: str, **fields: object) -> None:
        evicted, self._evicted, account = self._evicted, {}, self._account(workload)
        if evicted:
            account.evicted |= evicted
            self._context.bookkeeper.record(action, account, evicted, why, **fields)
        else:
            self._context.journal.record(action, *account.who, why, **fields)
        if event := _EVENTS.get(action):
            self._context.writer.tell(workload, event[0], why, event[1])


_EVENTS = {
    "rescue": ("Rescued", "Normal"),
    "no-rescue": ("NotRescued", "Warning"),
    "move": ("Moved", "Normal"),
    "move-lost": ("MoveLost", "Warning"),
}
"""The reason and the type of the Event that goes with a record."""


def _searched(attempt: Attempt, recent: int, has_begun: bool) -> tuple[RescueAnswer, list[Workload]]:
    """Judge a rescue. Also return the rivals to hold, unless its few evictions will be over in an instant."""
    answer = judged(attempt, recent, has_begun=has_begun)
    if answer.kind != "rescue" or answer.plan is None or (len(answer.plan.victims) <= _FEW and not has_begun):
        return answer, []
    return answer, list(rivals_of(attempt.cluster, answer.plan, Cutoff.after(SETTLE_S)))


def _is_ours(gang: Workload) -> bool:
    """One that `drain --for` holds is left to that command."""
    requeued = gang.condition("Requeued")
    return not (requeued and is_part_of_rescue(gang)) or requeued.message == f"{HELD_FOR_RESCUE} {_WHY}"
