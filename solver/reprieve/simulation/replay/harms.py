"""This module bounds the harm of the cheapest plan for a held job, without making a plan.

Harm is what patience weighs against waiting: a fixed cost for each victim, plus the work that it loses.
"""

import math
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats
from reprieve.kueue.api.checkpoints import unsaved_s
from reprieve.simulation.replay.cache import FitBounds, QuotaCache
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.replay.shapes import FlavorOption

_QUEUE, _PRIORITY, _RUNS, _SIZE, _STARTED, _INTERVAL, _WARM_UP, _RESTART, _FACTS = range(9)


class VictimLimits(NamedTuple):
    """These limit the victims beyond the queue's policies: by priority, and to other queues."""

    priority: float = math.inf
    own_queue: bool = True


class HarmBound:
    """This is a lower bound on the harm of making room in one cohort tree.

    It keeps one column of an array for each job that holds quota, with only what a policy could know of it.
    """

    def __init__(self, cache: QuotaCache, eviction_cost: float) -> None:
        self._cache, self._eviction_cost = cache, eviction_cost
        self._pairs = {pair: _FACTS + index for index, pair in enumerate(cache.ledger.used)}
        self._facts = np.zeros((_FACTS + len(self._pairs), 0))
        self._places: dict[SimulatedJob, int] = {}
        self._free: list[int] = []
        self._known: dict[tuple[FitBounds, VictimLimits], float] = {}
        self._known_at = -1.0
        self._harms: Floats = np.zeros(0)
        """What it would cost to evict each job at that time."""

    def shift(self, job: SimulatedJob, sign: int) -> None:
        """Add (+1) or remove (-1) a job that holds quota. 0 is for one that has begun to drain."""
        self._known_at, runs = -1.0, job.evicted_at is None
        if sign < 0:
            self._free.append(place := self._places.pop(job))
            self._facts[_PRIORITY, place] = math.inf
            return
        if job not in self._places:
            self._places[job] = self._free_place()
        interval, restart = job.arrival.reported
        self._facts[:, self._places[job]] = (
            *(self._cache.tree.queues[job.queue], job.shape.priority, runs, job.shape.size, job.started),
            *(interval, restart if job.warm_up else 0.0, restart),
            *(job.usage.get(pair, 0) for pair in self._pairs),
        )

    def _free_place(self) -> int:
        if not self._free:
            width = self._facts.shape[1]
            self._free = list(range(width, width + width // 2 + 8))
            more = np.ones((len(self._facts), len(self._free)))
            more[_QUEUE], more[_PRIORITY] = 0, math.inf
            self._facts = np.hstack([self._facts, more])
        return self._free.pop()

    def least(self, bounds: FitBounds, limits: VictimLimits, now: float) -> float:
        """Return a lower bound on the harm of every plan within the limits."""
        if self._known_at != now:
            self._known, self._known_at, facts = {}, now, self._facts
            lost = unsaved_s(now - facts[_STARTED], facts[_INTERVAL], facts[_WARM_UP]) + facts[_RESTART]
            self._harms = (self._eviction_cost + facts[_SIZE] * lost / 3600) * facts[_RUNS]
        if (bounds, limits) not in self._known:
            self._known[bounds, limits] = max(
                min((self._least_on(each, bounds, limits) for each in options), default=0.0)
                for options in bounds.shape.options
            )
        return self._known[bounds, limits]

    def next_save(self, bounds: FitBounds, since: float) -> float:
        """Return when a possible victim next saves a checkpoint."""
        options = (each for options in bounds.shape.options for each in options)
        facts = self._facts[
            :, np.any([self._may_go(each, bounds, VictimLimits()) for each in options], axis=0)
        ]
        begun, interval = facts[_STARTED] + facts[_WARM_UP], facts[_INTERVAL]
        return since + float((interval - np.maximum(since - begun, 0) % interval).min(initial=math.inf))

    def _least_on(self, option: FlavorOption, bounds: FitBounds, limits: VictimLimits) -> float:
        if not (shortages := list(bounds.shortages(option))):
            return 0.0
        may_go = self._may_go(option, bounds, limits)
        return max(
            _cheapest_cover(self._harms, self._facts[self._pairs[pair]] * may_go, short)
            for pair, short in shortages
        )

    def _may_go(self, option: FlavorOption, bounds: FitBounds, limits: VictimLimits) -> Bools:
        below = np.minimum(bounds.victims_below(option), limits.priority + 1)
        if not limits.own_queue:
            below[bounds.queue] = -math.inf
        found: Bools = self._facts[_PRIORITY] < below[self._facts[_QUEUE].astype(int)]
        return found


def _cheapest_cover(harms: Floats, amounts: Floats, short: int) -> float:
    """Return the least harm that frees this much, as a fractional knapsack: victims may go in part."""
    useful = amounts.nonzero()
    parts = np.minimum(amounts[useful], short)
    rates = harms[useful] / parts
    order = rates.argsort()
    parts = parts[order]
    return float(rates[order] @ np.minimum(parts, np.maximum(short - parts.cumsum() + parts, 0)))
