"""This module finds the most of a queue's excess that can be ended, and the fewest victims for that.

Its model counts pods that are alike. A large queue has thousands of pods and a few hundred sizes. With a
Boolean for each pod, CP-SAT spends its time on their symmetry.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reprieve.search.bounds import Budget
from reprieve.search.cpsat import Model
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve.search.work import Work
from reprieve.yunikorn.optimum.relief import Relief
from reprieve.yunikorn.optimum.sums import rows_of, weighted

_FOR_POINTS = 0.7
"""The part of the time that may go to the most points. The rest is for the fewest victims."""

_Groups = Mapping[int, Sequence[int]]
"""Pods that are alike, the cheapest first, under the row of that one."""


@dataclass(frozen=True)
class Attained:
    """These are the victims with the most of `Relief`'s points so far, and what is proven of them."""

    victims: Sequence[int]
    points: int
    most_points: int
    fewest_victims: int = 0
    """No plan with this many points has fewer."""


class CountingModel:
    """This is the CP-SAT model of a quota change, with one integer for each group of like pods."""

    def __init__(self, relief: Relief, budget: Budget, work: Work) -> None:
        self._work = work
        self._relief, self._limits = relief, [(cost, left) for cost, left in budget if cost.summed]
        table, rows = relief.table, relief.rows
        for cost, left in budget:
            rows = rows[cost.each[rows] <= left]
        rows = rows[np.lexsort((~table.saved[rows], table.priority[rows]))]
        columns = [table.queue, *map(table.amounts, relief.excess), *(cost.each for cost, _ in self._limits)]
        groups = defaultdict(list)
        for row, *traits in np.column_stack([rows, *(each[rows] for each in columns)]).tolist():
            groups[tuple(traits)].append(row)
        self._groups: _Groups = {members[0]: members for members in groups.values()}

    def ending_all(self, cutoff: Cutoff) -> Attained | None:
        """Return None if the whole excess cannot be ended, or no way was found in time."""
        found = self._fewest(self._groups, Attained((), self._relief.full, self._relief.full), cutoff)
        return found if found.victims else None

    def best(self, start: Sequence[int], cutoff: Cutoff) -> Attained:
        """Leaves are first solved apart, which is exact unless that breaks a limit on their total."""
        relief = self._relief
        if not any(relief.may_pass_excess(name, relief.rows) for name in relief.excess):
            apart = self._leaf_by_leaf(start, cutoff)
            if all(cost.of(apart.victims) <= left for cost, left in self._limits):
                return apart
        return self._together(self._groups, start, cutoff)

    def _leaf_by_leaf(self, start: Sequence[int], cutoff: Cutoff) -> Attained:
        queue = self._relief.table.queue
        leaves: dict[int, dict[int, Sequence[int]]] = defaultdict(dict)
        for first, rows in self._groups.items():
            leaves[int(queue[first])][first] = rows
        parts: list[Attained] = []
        for leaf, groups in leaves.items():
            own = [row for row in start if queue[row] == leaf]
            parts.append(self._together(groups, own, cutoff.part(2 / (len(leaves) - len(parts) + 1))))
        points, most = sum(each.points for each in parts), sum(each.most_points for each in parts)
        # Below the most points, one leaf could make up for another, and their bounds do not add up.
        fewest = sum(each.fewest_victims for each in parts) if points == most else 0
        return Attained(
            [row for each in parts for row in each.victims], points, min(most, self._relief.full), fewest
        )

    def _together(self, groups: _Groups, start: Sequence[int], cutoff: Cutoff) -> Attained:
        found = Attained(start, self._relief.points_of(start), self._relief.full)
        if found.points < found.most_points and (
            best := self._solve(groups, found, False, cutoff.part(_FOR_POINTS))
        ):
            found = Attained(best[0], self._relief.points_of(best[0]), min(-best[1], found.most_points))
        return self._fewest(groups, found, cutoff)

    def _fewest(self, groups: _Groups, found: Attained, cutoff: Cutoff) -> Attained:
        best = self._solve(groups, found, True, cutoff)
        if best is None or len(best[0]) > len(found.victims) > 0:
            return found
        return replace(found, victims=best[0], points=self._relief.points_of(best[0]), fewest_victims=best[1])

    def _solve(
        self, groups: _Groups, found: Attained, by_count: bool, cutoff: Cutoff
    ) -> tuple[list[int], int] | None:
        """Minimise the victims, or else minus the points. Return the victims and the objective's bound."""
        try:
            model = Model(cutoff.deadline, self._work)
            counts = self._encode(model, groups, found, by_count)
            solution = model.solve()
        except OutOfTimeError:
            return None
        if solution.values is None:
            return None
        victims = [row for first, rows in groups.items() for row in rows[: solution[counts[first]]]]
        return victims, solution.bound

    def _encode(self, model: Model, groups: _Groups, found: Attained, by_count: bool) -> dict[int, int]:
        """State the problem, and return each group's variable: how many of its pods are taken."""
        taken = set(found.victims)
        counts = {first: model.variable(len(rows)) for first, rows in groups.items()}
        self._relief.sums.encode(model, counts)
        for cost, left in self._limits:
            model.at_most(weighted(counts, cost.each[rows_of(counts)]), left)
        points = self._relief.encode(model, counts)
        model.at_least(points, found.points)
        model.minimise(dict.fromkeys(counts.values(), 1) if by_count else (points * -1).terms)
        if taken:
            model.hint({counts[first]: len(taken.intersection(rows)) for first, rows in groups.items()})
        return counts
