"""This module chooses the options that reach a drain's goal at the least cost, within the protections.

It minimises each measure in turn, as `search/` does. But there a pick is one victim. Here a pick, such as a
node, evicts several, and two picks can share a victim.
"""

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from reprieve.contract.protections import Bound
from reprieve.draining.goals import DrainGoal
from reprieve.measures.objectives import Cost
from reprieve.search.cpsat import Linear, Model
from reprieve.search.deadline import OutOfTimeError

_LATER_EFFORT = 0.25
"""Bounds CP-SAT's deterministic seconds for each measure after the first."""


@dataclass
class Chosen:
    """This is the best set of picks so far, if there is one, with what is proven about it."""

    picks: Collection[int] | None
    bounds: dict[str, int] = field(default_factory=dict)
    """A lower bound for each measure, among the picks that are no worse in the earlier measures."""
    is_impossible: bool = False


class Chooser:
    """A chooser is the search for the cheapest picks that reach one goal."""

    def __init__(self, goal: DrainGoal, costs: Sequence[Cost], protections: Sequence[Bound]) -> None:
        self._goal, self._costs = goal, costs
        self._limits = [(set(each.rows.tolist()), each.at_most) for each in protections]
        self._open = [option for option in range(len(goal.options)) if self._is_allowed([option])]

    def victims(self, picks: Collection[int]) -> list[int]:
        return sorted({row for option in picks for row in self._goal.options[option]})

    def run(self, deadline: float) -> Chosen:
        best = Chosen(self._first_guess(), {each.name: each.least for each in self._costs})
        settled: list[tuple[Cost, int]] = []
        with suppress(OutOfTimeError):
            for cost in self._costs:
                self._improve(best, cost, settled, deadline)
                if best.picks is None:
                    break
                settled.append((cost, cost.of(self.victims(best.picks))))
        return best

    def has_choice(self, deadline: float) -> bool:
        """Whether any picks within the protections are found in time."""
        best = Chosen(self._first_guess(), {each.name: each.least for each in self._costs})
        if best.picks is None:
            with suppress(OutOfTimeError):
                self._improve(best, self._costs[0], [], deadline)
        return best.picks is not None

    def _is_allowed(self, picks: Collection[int]) -> bool:
        victims = set(self.victims(picks)) if self._limits else set()
        return all(len(victims & rows) <= most for rows, most in self._limits)

    def _first_guess(self) -> list[int] | None:
        """Keep adding the option that costs least. An option gets cheaper as others take its victims."""
        goal, picks, gone = self._goal, dict[int, None](), set[int]()
        sharing: dict[int, list[int]] = {}
        for option in self._open:
            for row in goal.options[option]:
                sharing.setdefault(row, []).append(option)

        def price(option: int) -> tuple[list[float], int]:
            rows = [row for row in goal.options[option] if row not in gone]
            worth = goal.worth(option)
            return [each.of(rows) / (worth if each.summed else 1) for each in self._costs], option

        heap = sorted(map(price, self._open))
        while heap and not goal.is_met(picks):
            _, option = heapq.heappop(heap)
            if option not in picks and self._is_allowed([*picks, option]):
                picks[option], fresh = None, set(goal.options[option]) - gone
                gone |= fresh
                for other in {each for row in fresh for each in sharing[row]} - picks.keys():
                    heapq.heappush(heap, price(other))
        return self._trimmed(picks) if goal.is_met(picks) else None

    def _trimmed(self, picks: Collection[int]) -> list[int]:
        kept = set(picks)
        for option in reversed(list(picks)):
            if self._goal.is_met(kept - {option}):
                kept.remove(option)
        return sorted(kept)

    def _improve(self, best: Chosen, cost: Cost, settled: list[tuple[Cost, int]], deadline: float) -> None:
        """Minimise one measure.

        Only picks that beat `best` are looked for, so if there are none, it is optimal.
        """
        value = None if best.picks is None else cost.of(self.victims(best.picks))
        if value == cost.least:
            return
        budget = settled if value is None else [*settled, (cost, value - 1)]
        fitting = self._open
        for own, most in settled:
            fitting = self._within(fitting, own, most)
        if value is not None:
            best.bounds[cost.name] = min([value, *self._goal.lower_bounds(fitting, cost)])
            fitting = self._within(fitting, cost, value - 1)
        if (few := self._goal.all_picks(fitting) if fitting else ()) is None:
            self._solve(best, cost, fitting, budget, Model(deadline), _LATER_EFFORT if settled else math.inf)
            return
        tried = [(picks, self.victims(picks)) for picks in few if self._is_allowed(picks)]
        better = [
            (cost.of(rows), picks)
            for picks, rows in tried
            if all(own.of(rows) <= most for own, most in budget)
        ]
        if better:
            value, best.picks = min(better, key=lambda each: each[0])
        if value is not None:
            best.bounds[cost.name] = value
        best.is_impossible = value is None

    def _within(self, among: Sequence[int], cost: Cost, most: int) -> list[int]:
        return [
            each
            for each, bound in zip(among, self._goal.lower_bounds(among, cost), strict=True)
            if bound <= most
        ]

    def _solve(
        self,
        best: Chosen,
        cost: Cost,
        fitting: Sequence[int],
        budget: Sequence[tuple[Cost, int]],
        model: Model,
        effort: float,
    ) -> None:
        picked = {option: model.variable() for option in fitting}
        evicted = self._evictions(model, picked)
        self._goal.require(model, picked)
        for rows, most in self._limits:
            model.at_most(Linear({each: len(rows.intersection(own)) for each, own in evicted.items()}), most)
        for own, most in budget:
            if own.summed:
                model.at_most(Linear({each: own.of(rows) for each, rows in evicted.items()}), most)
        levels = _minimise(model, {each: cost.of(rows) for each, rows in evicted.items()}, cost)
        solution = model.solve(effort)
        if solution.values is not None:
            best.picks = self._trimmed([option for option, each in picked.items() if solution[each]])
        if best.picks is None:
            best.is_impossible = solution.finished
            return
        value, bound = cost.of(self.victims(best.picks)), max(solution.bound, 0)
        bound = max(best.bounds[cost.name], levels[min(bound, len(levels) - 1)] if levels else bound)
        best.bounds[cost.name] = value if solution.finished else min(value, bound)

    def _evictions(self, model: Model, picked: Mapping[int, int]) -> dict[int, list[int]]:
        """Candidates that the same options evict share one Boolean. Return the rows of each."""
        causes: dict[int, list[int]] = {}
        for option, variable in picked.items():
            for row in self._goal.options[option]:
                causes.setdefault(row, []).append(variable)
        groups: dict[tuple[int, ...], list[int]] = {}
        for row, own in causes.items():
            groups.setdefault(tuple(own), []).append(row)
        evicted = {}
        for variables, rows in groups.items():
            evicted[goes := model.variable() if variables[1:] else variables[0]] = rows
            for each in variables if variables[1:] else ():
                model.implies(each, goes)
        return evicted


def _minimise(model: Model, prices: Mapping[int, int], cost: Cost) -> list[int]:
    """A maximum is minimised by its rank; return the value of each rank."""
    if cost.summed:
        model.minimise(prices)
        return []
    levels = sorted({cost.least, *prices.values()})
    rank, highest = {value: index for index, value in enumerate(levels)}, model.variable(len(levels) - 1)
    for variable, value in prices.items():
        model.at_least(Linear({highest: 1}), rank[value], [variable])
    model.minimise({highest: 1})
    return levels
