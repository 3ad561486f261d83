"""This module has the search's problem for a quota change."""

from collections.abc import Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.search.cpsat import Model
from reprieve.search.problem import Choice, NoPlan, Reader
from reprieve.yunikorn.optimum.relief import Relief
from reprieve.yunikorn.optimum.sums import FreedAmounts, twins


class QuotaProblem:
    """This is the `Problem` of ending a set part of a queue's excess, with victims anywhere under it."""

    def __init__(self, relief: Relief, points: int, fewest_victims: int = 0) -> None:
        """`fewest_victims` is a proven bound, which the search then need not prove again."""
        self._relief, self._points, self._freed = relief, points, FreedAmounts(relief.table)
        self._table = relief.table
        self.rows = rows = relief.rows
        lines = [*relief.sums.cover(rows)]
        lines += [relief.points_each(rows) / points] if points else []
        lines += [np.full(len(rows), 1 / fewest_victims)] if fewest_victims else []
        self.cover = np.array(lines, dtype=float).reshape(len(lines), len(rows))

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        freed = self._freed.of(victims)
        if self._relief.sums.passes_ceiling(freed):
            return NoPlan.DEAD
        return self._table.choice(victims) if self._relief.points(freed) >= self._points else NoPlan.SHORT

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        return twins(self._table, row, others, list(self._relief.excess))

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        self._relief.sums.encode(model, take)
        model.at_least(self._relief.encode(model, take), self._points)
        return lambda solution, victims: self._table.choice(victims)
