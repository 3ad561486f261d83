"""This module measures how much of a queue's excess a set of victims ends, as one integer."""

from collections.abc import Mapping, Sequence
from math import gcd, lcm

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.search.cpsat import Linear, Model
from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.optimum.sums import FreedAmounts, FreedLimits, rows_of, weighted
from reprieve.yunikorn.preemptor import Slot
from reprieve.yunikorn.shares import OverMaxQueue
from reprieve.yunikorn.table import Table

_FINEST = 2**44
"""The most points that ending one type's excess is worth."""


class Relief:
    """This gives points for the excess that victims end. Each type's whole excess is worth the same."""

    def __init__(self, change: OverMaxQueue, table: Table, excess: Amounts, reach_max: bool) -> None:
        """`excess` is what counts: the queue's whole excess, or a part of it."""
        self._path, self.table, self.excess = change.queue.path, table, excess
        shares = {self._path: excess} if reach_max else change.shares
        amounts = {(at, name): amount for at, share in shares.items() for name, amount in share.items()}
        self.sums = FreedLimits(table, floors=amounts) if reach_max else FreedLimits(table, ceilings=amounts)
        self.rows = self._candidates(shares)
        self._unit = {
            name: gcd(amount, *set(table.amounts(name)[self.rows].tolist()))
            for name, amount in self.excess.items()
        }
        steps = {name: amount // self._unit[name] for name, amount in self.excess.items()}
        whole = min(lcm(*steps.values()), _FINEST)
        self._worth = {name: max(whole // count, 1) for name, count in steps.items()}
        self.full = sum(self._worth[name] * count for name, count in steps.items())

    def _candidates(self, shares: Mapping[str, Amounts]) -> Ints:
        """Rule Q1: the pods that hold a type of their queue's share."""
        table = self.table
        able = np.zeros(len(table.queue), dtype=bool)
        for queue, share in shares.items():
            able |= table.is_under(queue, slice(None)) & table.holds_any(share)
        rows = np.flatnonzero(able & table.movable)
        return rows[self.sums.fit_alone(rows)]

    def points(self, freed: Mapping[Slot, int]) -> int:
        return sum(
            min(freed.get((self._path, name), 0), amount) // self._unit[name] * self._worth[name]
            for name, amount in self.excess.items()
        )

    def points_of(self, victims: Sequence[int]) -> int:
        return self.points(FreedAmounts(self.table).of(victims))

    def points_each(self, rows: Ints) -> Ints:
        each = np.zeros(len(rows), dtype=np.int64)
        for name, amount in self.excess.items():
            each += np.minimum(self.table.amounts(name)[rows], amount) // self._unit[name] * self._worth[name]
        return each

    def encode(self, model: Model, take: Mapping[int, int]) -> Linear:
        """Return the points. A variable may stand for several pods that are like its row."""
        parts = []
        for name, amount in self.excess.items():
            freed = weighted(take, self.table.amounts(name)[rows_of(take)] // self._unit[name])
            cap = amount // self._unit[name]
            if self.may_pass_excess(name, rows_of(take)):
                counted = Linear({model.variable(cap): 1})
                model.at_most(counted - freed, 0)
                freed = counted
            parts.append(freed * self._worth[name])
        return Linear.sum(parts)

    def may_pass_excess(self, name: str, rows: Ints) -> bool:
        """Whether these pods could free more of a type than its excess, while keeping within the shares.

        A leaf may free a type without limit when that type is not in its share.
        """
        pods, ceilings = self.table.partition.pods, self.sums.ceilings
        slots = {(pods[row].queue, name) for row in rows.tolist() if name in pods[row].resource}
        return not slots <= ceilings.keys() or sum(ceilings[slot] for slot in slots) > self.excess[name]
