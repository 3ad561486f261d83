"""This module has cheap lower bounds, and uses them to drop candidates.

These work in floats, always with a margin on the safe side: they may keep a hopeless candidate,
but never drop a useful one. They read only costs and limits, so they hold for any measure.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import ceil
from operator import and_
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.measures.objectives import NOTHING, Cost
from reprieve.search.passes import TOO_SMALL, UNAFFORDABLE

MARGIN = 1e-9
"""The relative rounding error that every bound in floats allows for."""
_SIDE_LIMIT = 0.25
"""How much a limit other than the goal's counts when candidates are rated."""


class CandidatePool(NamedTuple):
    """Candidates still in question, and the part of each remaining shortage that each one ends."""

    rows: Ints
    cover: Floats

    @classmethod
    def of(cls, rows: Ints, cover: Floats) -> "CandidatePool":
        """Take a problem's rows and cover, with the margin."""
        return cls(rows, np.minimum(cover * (1 + MARGIN), 1))

    def only(self, keep: Bools | Ints) -> "CandidatePool":
        """Return this very pool if the marks keep all of it."""
        positions = keep.nonzero()[0] if keep.dtype == bool else keep
        if positions is not keep and len(positions) == len(keep):
            return self
        return CandidatePool(self.rows[positions], self.cover.take(positions, axis=1))

    def after(self, position: int) -> "CandidatePool":
        """Return what is left to do, and by whom, once this candidate is taken."""
        left = 1 - self.cover[:, position]
        short = left > 1e-6
        cover = np.minimum(self.cover[short] / (left[short, None] - MARGIN), 1)
        keep = np.arange(len(self.rows)) != position
        return CandidatePool(self.rows[keep], cover[:, keep])


Budget = Sequence[tuple[Cost, int]]
"""How much each limited measure may still take."""


def budget_within(costs: Mapping[str, Cost], limits: Mapping[str, int]) -> Budget:
    return [(costs[name], limit) for name, limit in limits.items()]


def budget_after(budget: Budget, taken: Sequence[int]) -> Budget | None:
    """Return what is left of a budget once these rows are taken, or None if they exceed it."""
    left = []
    for cost, limit in budget:
        if (spent := cost.of(taken)) > limit:
            return None
        left.append((cost, limit - spent if cost.summed else limit))
    return left


def narrow(pool: CandidatePool, budget: Budget, passes_off: frozenset[str]) -> CandidatePool | None:
    """Apply the reductions. None means that no legal set fits the budget."""
    if any(left < cost.least for cost, left in budget):
        return None
    if budget and UNAFFORDABLE not in passes_off:
        pool = pool.only(reduce(and_, [cost.each[pool.rows] <= left for cost, left in budget]))
    if not can_cover(pool):
        return None
    for cost, left in budget:
        if cost.summed and len(pool.cover) and TOO_SMALL not in passes_off:
            before, pool = pool, _drop_too_small(pool, cost.each[pool.rows], left)
            if pool is not before and not can_cover(pool):
                return None
    return pool


def can_cover(pool: CandidatePool) -> bool:
    return bool(min(np.add.reduce(pool.cover, axis=1).tolist(), default=1) >= 1 - MARGIN)


def _drop_too_small(pool: CandidatePool, each: Ints, left: int) -> CandidatePool:
    if np.add.reduce(each) <= left:
        return pool
    if 2 * np.minimum.reduce(each) > left:
        return pool.only(np.minimum.reduce(pool.cover) >= 1 - MARGIN)
    least, excess = _fractional_cover(pool.cover, each)
    return pool.only(np.maximum.reduce(least[:, None] + np.maximum(excess, 0) * (1 - MARGIN)) <= left)


def _fractional_cover(cover: Floats, each: Ints) -> tuple[Floats, Floats]:
    """Price each shortage as if victims could be split.

    Return the least cost of ending each one, and how much more it costs with each candidate taken
    whole, where that is positive. This is a Lagrangian bound: any price gives a true one, and the
    break-even price the best.
    """
    if len(cover) > 1:
        cover = np.concatenate([cover, np.add.reduce(cover, keepdims=True) / len(cover)])
    ratio = np.divide(each, cover, out=np.full(cover.shape, np.inf), where=cover > 0)
    line = np.arange(len(cover))
    order = ratio.argsort(axis=1, kind="stable")
    reached = cover[line[:, None], order].cumsum(axis=1) >= 1 - MARGIN
    price = ratio[line, order[line, reached.argmax(axis=1)]]
    excess = each - price[:, None] * cover
    gain = np.add.reduce(np.minimum(excess, 0), axis=1)
    return price * (1 - 4 * MARGIN) + gain * (1 + MARGIN), excess


def lower_bound(pool: CandidatePool, cost: Cost) -> int:
    """Return a value that no legal set from this pool, which can cover, goes below."""
    if not len(pool.cover):
        return cost.least
    each = cost.each[pool.rows]
    if cost.summed:
        return max(0, ceil(_fractional_cover(pool.cover, each)[0].max()))
    order = each.argsort()
    reached = pool.cover[:, order].cumsum(axis=1) >= 1 - 2 * MARGIN
    return max(NOTHING, int(each[order[reached.argmax(axis=1).max()]]))


def most_victims(pool: CandidatePool, budget: Budget) -> int:
    """Return the size of the largest set that the budget allows."""
    most = len(pool.rows)
    for cost, left in budget:
        if cost.summed:
            cheapest = np.sort(cost.each[pool.rows]).cumsum()
            most = min(most, int(cheapest.searchsorted(left, side="right")))
    return most


def merit(pool: CandidatePool, budget: Budget, goal: Cost) -> Floats:
    """Rate each candidate by the shortage that it ends for the budget that it uses."""
    gives = pool.cover.sum(axis=0) if len(pool.cover) else np.ones(len(pool.rows))
    takes = np.full(len(pool.rows), MARGIN)
    for cost, left in budget:
        if cost.summed and cost is not goal:
            takes += cost.each[pool.rows] / (left + 1) * _SIDE_LIMIT
    each = goal.each[pool.rows]
    if goal.summed:
        takes += each / (next((left for cost, left in budget if cost is goal), each.max()) + 1)
    else:
        takes += np.unique(each, return_inverse=True)[1]
    rating: Floats = gives / takes
    return rating
