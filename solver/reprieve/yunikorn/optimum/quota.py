"""Quota change: the least excess within the shares, or any victims that end the excess."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd, lcm

import numpy as np

from reprieve.arrays import Bools, Ints
from reprieve.search.bounds import Room
from reprieve.search.cpsat import Linear, Model
from reprieve.search.problem import Choice, Horizon, Reader, Standing
from reprieve.yunikorn.optimum.sums import Sums, Tally, rows_of, twins, weighted
from reprieve.yunikorn.reach import Slot
from reprieve.yunikorn.shares import QuotaChange
from reprieve.yunikorn.table import Table

_FINEST = 2**44
"""The most points that ending one type's excess is worth."""


class _SumsProblem:
    """Victims anywhere, held only by floors and ceilings."""

    def __init__(self, sums: Sums, rows: Ints, types: Sequence[str]) -> None:
        self._sums, self._types, self._tally = sums, types, Tally(sums.table)
        self.rows, self.cover = rows, sums.cover(rows)

    def judge(self, victims: Sequence[int]) -> Choice | Standing:
        freed = self._tally.of(victims)
        if self._sums.passes_ceiling(freed):
            return Standing.DEAD
        return self._choice(victims) if self._is_enough(freed) else Standing.SHORT

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        return twins(self._sums.table, row, others, self._types)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        self._sums.encode(model, take)
        return lambda solution, victims: self._choice(victims)

    def _is_enough(self, freed: Mapping[Slot, int]) -> bool:
        return self._sums.reaches_floors(freed)

    def _choice(self, victims: Sequence[int]) -> Choice:
        keys = tuple(self._sums.table.partition.pods[row].key for row in sorted(victims))
        return Choice("preempt" if keys else "fits", keys)


def under_max_problem(change: QuotaChange, table: Table) -> _SumsProblem:
    path = change.queue.path
    rows = np.flatnonzero(table.movable & table.is_under(path, slice(None)) & table.holds_any(change.excess))
    floors = {(path, name): amount for name, amount in change.excess.items()}
    return _SumsProblem(Sums(table, floors), rows, list(change.excess))


@dataclass(frozen=True)
class Attained:
    """The most relief found, and what is proven about it."""

    victims: Sequence[int]
    points: int
    most_points: int
    fewest_victims: int = 1
    """No plan with this many points has fewer."""


class Relief:
    """Points for the excess that victims end. Each type's whole excess is worth the same."""

    def __init__(self, change: QuotaChange, table: Table) -> None:
        self._path, self._table, self.excess = change.queue.path, table, change.excess
        ceilings = {
            (leaf, name): most for leaf, share in change.shares.items() for name, most in share.items()
        }
        self.sums = Sums(table, ceilings=ceilings)
        self.rows = self._q1_candidates(change)
        self._unit = {
            name: gcd(amount, *set(table.amounts(name)[self.rows].tolist()))
            for name, amount in self.excess.items()
        }
        steps = {name: amount // self._unit[name] for name, amount in self.excess.items()}
        whole = min(lcm(*steps.values()), _FINEST)
        self._worth = {name: max(whole // count, 1) for name, count in steps.items()}
        self.full = sum(self._worth[name] * count for name, count in steps.items())

    def _q1_candidates(self, change: QuotaChange) -> Ints:
        table = self._table
        able = np.zeros(len(table.queue), dtype=bool)
        for leaf, share in change.shares.items():
            able |= table.is_under(leaf, slice(None)) & table.holds_any(share)
        rows = np.flatnonzero(able & table.movable)
        return rows[self.sums.fit_alone(rows)]

    def points(self, freed: Mapping[Slot, int]) -> int:
        return sum(
            min(freed.get((self._path, name), 0), amount) // self._unit[name] * self._worth[name]
            for name, amount in self.excess.items()
        )

    def points_of(self, victims: Sequence[int]) -> int:
        return self.points(Tally(self._table).of(victims))

    def points_each(self, rows: Ints) -> Ints:
        each = np.zeros(len(rows), dtype=np.int64)
        for name, amount in self.excess.items():
            each += (
                np.minimum(self._table.amounts(name)[rows], amount) // self._unit[name] * self._worth[name]
            )
        return each

    def encode(self, model: Model, take: Mapping[int, int]) -> Linear:
        """Return the points. A variable may stand for several pods that are like its row."""
        parts = []
        for name, amount in self.excess.items():
            freed = weighted(take, self._table.amounts(name)[rows_of(take)] // self._unit[name])
            cap = amount // self._unit[name]
            if self._may_pass_excess(name, rows_of(take)):
                counted = Linear({model.variable(cap): 1})
                model.at_most(counted - freed, 0)
                freed = counted
            parts.append(freed * self._worth[name])
        return Linear.sum(parts)

    def _may_pass_excess(self, name: str, rows: Ints) -> bool:
        """A leaf may free a type without limit when that type is not in its share."""
        pods, ceilings = self._table.partition.pods, self.sums.ceilings
        slots = {(pods[row].queue, name) for row in rows.tolist() if name in pods[row].resource}
        return not slots <= ceilings.keys() or sum(ceilings[slot] for slot in slots) > self.excess[name]

    def best(self, start: Sequence[int], room: Room, horizon: Horizon) -> Attained:
        """Find the most points, then the fewest victims for them, by counting pods that are alike."""
        found = Attained(start, self.points_of(start), self.full)
        groups = self._alike(room)
        if found.points < self.full and horizon.seconds_left() > 0:
            model, counts, points = self._model(groups, room, found)
            model.minimise((points * -1).terms)
            solution = model.solve(horizon.seconds_left() * 0.7)
            if solution.values is not None and solution.bound is not None:
                victims = [row for first, rows in groups.items() for row in rows[: solution[counts[first]]]]
                found = Attained(victims, self.points_of(victims), min(-solution.bound, self.full))
        if len(found.victims) > 1 and horizon.seconds_left() > 0:
            model, counts, _ = self._model(groups, room, found)
            model.minimise(dict.fromkeys(counts.values(), 1))
            solution = model.solve(horizon.seconds_left())
            if solution.values is not None and solution.bound is not None:
                victims = [row for first, rows in groups.items() for row in rows[: solution[counts[first]]]]
                found = replace(
                    found, victims=victims, points=self.points_of(victims), fewest_victims=solution.bound
                )
        return found

    def _alike(self, room: Room) -> dict[int, list[int]]:
        """Group the affordable candidates, each group under its first row and the cheapest first."""
        table, rows = self._table, self.rows
        for cost, left in room:
            rows = rows[cost.each[rows] <= left]
        rows = rows[np.lexsort((~table.saved[rows], table.priority[rows]))]
        columns = [
            table.queue,
            *map(table.amounts, self.excess),
            *(cost.each for cost, _ in room if cost.summed),
        ]
        groups = defaultdict(list)
        for row, *traits in np.column_stack([rows, *(each[rows] for each in columns)]).tolist():
            groups[tuple(traits)].append(row)
        return {members[0]: members for members in groups.values()}

    def _model(
        self, groups: Mapping[int, list[int]], room: Room, found: Attained
    ) -> tuple[Model, dict[int, int], Linear]:
        model, taken = Model(), set(found.victims)
        counts = {first: model.variable(len(rows)) for first, rows in groups.items()}
        self.sums.encode(model, counts)
        for cost, left in room:
            if cost.summed:
                model.at_most(weighted(counts, cost.each[rows_of(counts)]), left)
        points = self.encode(model, counts)
        model.at_least(points, found.points)
        model.hint({counts[first]: len(taken.intersection(rows)) for first, rows in groups.items()})
        return model, counts, points


class ShareProblem(_SumsProblem):
    """The plans within the shares that give as much relief as was attained."""

    def __init__(self, relief: Relief, attained: Attained) -> None:
        super().__init__(relief.sums, relief.rows, list(relief.excess))
        self._relief, self._points = relief, attained.points
        by_count = np.full(len(self.rows), 1 / max(attained.fewest_victims, 1))
        self.cover = np.vstack([relief.points_each(self.rows) / attained.points, by_count])

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        model.at_least(self._relief.encode(model, take), self._points)
        return super().encode(model, take, most)

    def _is_enough(self, freed: Mapping[Slot, int]) -> bool:
        return self._relief.points(freed) >= self._points
