"""The preemptors that patience keeps out of line, as the controller would."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reprieve.kueue.preemption.waiters import is_within_nominal, waiter_of
from reprieve.patience import RECHECK_S, Patience, Waiter, advise
from reprieve.simulation.accounts import Accounts, Prospects
from reprieve.simulation.harms import Guard, Harms
from reprieve.simulation.jobs import Bid, SimulatedJob
from reprieve.simulation.shapes import Shape
from reprieve_models import Plan

_GRAIN_S = 1e-6
"""A job whose hold ends now has waited long enough, however the sum of two times was rounded."""

_SOONEST_S = 5.0
"""Harm grows while a job waits, so the end of a hold recedes in ever smaller steps. This is the least."""

_TRUSTED_S = 600.0
"""For this long, a plan's harm is taken to rise and fall with its lower bound."""


@dataclass
class HoldLog:
    """Each stay of a job in its queue is one key: the job, and its evictions so far."""

    seconds: dict[tuple[SimulatedJob, int], float] = field(default_factory=dict)
    preempted: set[tuple[SimulatedJob, int]] = field(default_factory=set)


class _LastPlan(NamedTuple):
    made_at: float
    guard: Guard
    over_bound: float
    victims: Sequence[tuple[SimulatedJob, float]]
    """With the start of their runs."""

    def stands(self, now: float) -> bool:
        return now - self.made_at < _TRUSTED_S and all(
            job.assignment and job.started == started and job.kept(now) == job.kept(self.made_at)
            for job, started in self.victims
        )


class Holds:
    """The controller plans again every `RECHECK_S`. A replay does so only where that may end a hold."""

    def __init__(self, patience: Patience, top: int, accounts: Accounts, log: HoldLog) -> None:
        self._patience, self._top, self._ledger, self.log = patience, top, accounts.ledger, log
        self.harms = Harms(accounts, patience.eviction_cost)
        self.until: dict[SimulatedJob, float] = {}
        """When each held job is next looked at."""
        self._since: dict[SimulatedJob, float] = {}
        self._waiters: dict[tuple[Shape, bool], Waiter] = {}
        self._last_plans: dict[Shape, _LastPlan] = {}

    def place(self, job: SimulatedJob, until: float, now: float) -> None:
        self.until[job] = until
        self._since.setdefault(job, now)

    def lift(self, job: SimulatedJob, now: float) -> None:
        del self.until[job]
        key = job, job.evictions
        self.log.seconds[key] = self.log.seconds.get(key, 0.0) + now - self._since.pop(job)

    def advised(self, prospects: Prospects, plan: Plan, bid: Bid, now: float) -> float | None:
        """Return when to look again, or None to carry this plan out."""
        job = bid.job
        within = is_within_nominal(prospects.queue, bid.assignment.usage.items(), self._ledger)
        waiter = self._waiter(job.shape, within)
        advice = advise(plan, waiter, now - job.queued_at + _GRAIN_S, self._patience)
        self._last_plans.pop(job.shape, None)
        if not advice.holds:
            return None
        taken = [*plan.victims, *(plan.baseline.victims if plan.baseline else ())]
        guard = Guard(max(each.priority for each in taken), any(each.queue == job.queue for each in taken))
        if bound := self.harms.least(prospects, guard, now):
            victims = [(each, each.started) for each in bid.victims]
            self._last_plans[job.shape] = _LastPlan(now, guard, advice.harm / bound, victims)
        return self._next_look(job, self._patience.wait_for(advice.harm, waiter), waiter, now)

    def foreseen(self, prospects: Prospects, job: SimulatedJob, now: float) -> float | None:
        """Like `advised`, without a plan. None means that one is needed."""
        if not prospects.is_short():
            return None
        within = all(
            any(is_within_nominal(prospects.queue, each.asked, self._ledger) for each in options)
            for options in job.shape.options
        )
        waiter, waited = self._waiter(job.shape, within), now - job.queued_at + _GRAIN_S
        if waited >= self._patience.longest_hold(waiter):
            return None
        for_one_victim = self._patience.wait_for(self._patience.eviction_cost, waiter)
        if waited < for_one_victim and not self.harms.draining:
            return job.queued_at + for_one_victim
        due = self._patience.wait_for(self._expected_harm(prospects, now), waiter)
        return self._next_look(job, due, waiter, now) if waited < due else None

    def _expected_harm(self, prospects: Prospects, now: float) -> float:
        last = self._last_plans.get(prospects.shape)
        if last and last.stands(now):
            return last.over_bound * self.harms.least(prospects, last.guard, now)
        return self.harms.least(prospects, Guard(), now)

    def _next_look(self, job: SimulatedJob, due: float, waiter: Waiter, now: float) -> float:
        latest = job.queued_at + self._patience.longest_hold(waiter)
        return min(max(job.queued_at + due, now + _SOONEST_S), now + RECHECK_S, latest)

    def _waiter(self, shape: Shape, within_nominal: bool) -> Waiter:
        if (shape, within_nominal) not in self._waiters:
            waiter = waiter_of(shape.request, {}, self._ledger, self._top, {})
            self._waiters[shape, within_nominal] = waiter._replace(
                size=shape.size, within_nominal=within_nominal
            )
        return self._waiters[shape, within_nominal]
