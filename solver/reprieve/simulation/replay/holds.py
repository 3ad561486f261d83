"""This module keeps preemptors out of their queues while patience says to wait, as the controller would."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reprieve.kueue.preemption.waiters import is_within_nominal, waiter_of
from reprieve.patience import RECHECK_S, Patience, Waiter, advise
from reprieve.simulation.replay.cache import FitBounds, QuotaCache
from reprieve.simulation.replay.harms import HarmBound, VictimLimits
from reprieve.simulation.replay.jobs import Nominee, SimulatedJob
from reprieve.simulation.replay.shapes import JobShape
from reprieve_models import Plan

_GRAIN_S = 1e-6
"""This is added to a job's wait, so that rounding cannot extend a hold that ends just now."""

_SOONEST_S = 5.0
"""The least time between two looks at a held job.

Harm grows while the job waits, so the end of its hold would otherwise recede in ever smaller steps.
"""

_TRUSTED_S = 600.0
"""For this long, a plan's harm is taken to rise and fall with its lower bound."""


@dataclass
class HoldLog:
    """This records how long jobs were held, and which of them went on to preempt.

    Each stay of a job in its queue has one key: the job, and its evictions so far.
    """

    seconds: dict[tuple[SimulatedJob, int], float] = field(default_factory=dict)
    preempted: set[tuple[SimulatedJob, int]] = field(default_factory=set)


class _LastPlan(NamedTuple):
    """This is the last plan for a shape of job. `over_bound` is its harm over the lower bound then."""

    made_at: float
    limits: VictimLimits
    over_bound: float
    victims: Sequence[tuple[SimulatedJob, float]]
    """With the start of their runs."""

    def stands(self, now: float) -> bool:
        return now - self.made_at < _TRUSTED_S and all(
            job.assignment and job.started == started and job.kept(now) == job.kept(self.made_at)
            for job, started in self.victims
        )


@dataclass(slots=True)
class _Outlook:
    """This is how long the jobs of one shape must have waited, for as long as no quota changes hands."""

    waiter: Waiter
    longest: float
    for_one_victim: float
    due: float = -math.inf
    """The wait for the harm that was expected at `due_at`."""
    due_at: float = -math.inf
    grows_until: float | None = None


class HeldJobs:
    """These are the held jobs of one cohort tree, and the rule for when to look at each again.

    The controller plans again every `RECHECK_S`. A replay does so only where that may end a hold.
    """

    def __init__(self, patience: Mapping[str, Patience], top: float, cache: QuotaCache, log: HoldLog) -> None:
        """`patience` is that of each ClusterQueue that has any."""
        self._patience, self._top, self.log = patience, top, log
        self._cache, self._ledger = cache, cache.ledger
        self._harm_bound = HarmBound(cache, min(each.eviction_cost for each in patience.values()))
        self.until: dict[SimulatedJob, float] = {}
        """When each held job is next looked at."""
        self._since: dict[SimulatedJob, float] = {}
        self._waiters: dict[tuple[JobShape, bool], Waiter] = {}
        self._last_plans: dict[JobShape, _LastPlan] = {}
        self._outlooks: dict[FitBounds, _Outlook | None] = {}

    def shift(self, job: SimulatedJob, sign: int) -> None:
        self._harm_bound.shift(job, sign)
        self._outlooks.clear()

    def place(self, job: SimulatedJob, until: float, now: float) -> None:
        self.until[job] = until
        self._since.setdefault(job, now)

    def lift(self, job: SimulatedJob, now: float) -> None:
        del self.until[job]
        key = job, job.evictions
        self.log.seconds[key] = self.log.seconds.get(key, 0.0) + now - self._since.pop(job)

    def advised(self, bounds: FitBounds, plan: Plan, nominee: Nominee, now: float) -> float | None:
        """Return when to look again, or None to carry this plan out."""
        job = nominee.job
        if (patience := self._patience.get(job.queue)) is None:
            return None
        within = is_within_nominal(bounds.queue, nominee.assignment.usage.items(), self._ledger)
        waiter = self._waiter(job.shape, within)
        advice = advise(plan, waiter, now - job.queued_at + _GRAIN_S, patience)
        self._last_plans.pop(job.shape, None)
        self._outlooks.pop(bounds, None)
        if not advice.holds:
            return None
        taken = [*plan.victims, *(plan.baseline.victims if plan.baseline else ())]
        highest = max(each.priority for each in taken)
        limits = VictimLimits(highest, any(each.queue == job.queue for each in taken))
        if bound := self._harm_bound.least(bounds, limits, now):
            victims = [(each, each.started) for each in nominee.victims]
            self._last_plans[job.shape] = _LastPlan(now, limits, advice.harm / bound, victims)
        return _next_look(job, patience.wait_for(advice.harm, waiter), advice.longest_hold_s, now)

    def foreseen(self, bounds: FitBounds, job: SimulatedJob, now: float) -> float | None:
        """Return when to look again if the harm's bound alone shows that the job is held, or else None."""
        if bounds not in self._outlooks:
            self._outlooks[bounds] = self._outlook(bounds)
        outlook, waited = self._outlooks[bounds], now - job.queued_at + _GRAIN_S
        if outlook is None or waited >= outlook.longest:
            return None
        if waited < outlook.for_one_victim and not self._cache.draining:
            return job.queued_at + outlook.for_one_victim
        # Harm only grows for a while, so an earlier figure will do if it lasts beyond the next look.
        lasts = outlook.due >= min(waited + RECHECK_S, outlook.longest)
        if outlook.due_at != now and not (lasts and now < self._grows_until(bounds, outlook)):
            due = self._patience[job.queue].wait_for(self._expected_harm(bounds, now), outlook.waiter)
            outlook.due, outlook.due_at, outlook.grows_until = due, now, None
        return _next_look(job, outlook.due, outlook.longest, now) if waited < outlook.due else None

    def _outlook(self, bounds: FitBounds) -> _Outlook | None:
        shape = bounds.shape
        patience, policies = self._patience.get(shape.queue), shape.request.snapshot.policies
        # The bound takes each job's checkpoints as they are, and a policy may tell the search otherwise.
        if patience is None or policies.tenant_annotations or bounds.has_rules or not bounds.is_short():
            return None
        within = all(
            any(is_within_nominal(bounds.queue, each.asked, self._ledger) for each in options)
            for options in shape.options
        )
        waiter = self._waiter(shape, within)
        return _Outlook(
            waiter, patience.longest_hold(waiter), patience.wait_for(patience.eviction_cost, waiter)
        )

    def _grows_until(self, bounds: FitBounds, outlook: _Outlook) -> float:
        """Return when the expected harm may next fall: at a checkpoint, or when the last plan is too old."""
        if outlook.grows_until is None:
            outlook.grows_until = self._harm_bound.next_save(bounds, outlook.due_at) - _GRAIN_S
            if (last := self._last_plans.get(bounds.shape)) and last.stands(outlook.due_at):
                outlook.grows_until = min(outlook.grows_until, last.made_at + _TRUSTED_S - _GRAIN_S)
        return outlook.grows_until

    def _expected_harm(self, bounds: FitBounds, now: float) -> float:
        last = self._last_plans.get(bounds.shape)
        if last and last.stands(now):
            return last.over_bound * self._harm_bound.least(bounds, last.limits, now)
        return self._harm_bound.least(bounds, VictimLimits(), now)

    def _waiter(self, shape: JobShape, within_nominal: bool) -> Waiter:
        if (shape, within_nominal) not in self._waiters:
            top = self._patience[shape.queue].top_priority
            waiter = waiter_of(shape.request, {}, self._ledger, self._top if top is None else top, {})
            self._waiters[shape, within_nominal] = waiter._replace(
                size=shape.size, within_nominal=within_nominal
            )
        return self._waiters[shape, within_nominal]


def _next_look(job: SimulatedJob, due: float, longest: float, now: float) -> float:
    return min(max(job.queued_at + due, now + _SOONEST_S), now + RECHECK_S, job.queued_at + longest)
