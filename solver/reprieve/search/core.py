"""This module runs CP-SAT on the remaining candidates of one problem, for one measure."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from reprieve.measures.objectives import Cost
from reprieve.search.bounds import Budget, CandidatePool, most_victims
from reprieve.search.cpsat import Linear, Model, negated
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Reader

Encoder = Callable[[Model, Mapping[int, int], int], Reader]

_EFFORT_PER_VARIABLE = 2e-5
"""The deterministic seconds charged for building and loading each variable, which CP-SAT does not count."""


class CoreResult(NamedTuple):
    """What one run of CP-SAT proved, and the effort that it took."""

    exhausted: bool
    """The pool has nothing better than the incumbent."""
    bound: int
    """No improvement from the pool goes below this."""
    effort: float


class Allowance(NamedTuple):
    """The time and the effort that one run of CP-SAT may take."""

    seconds: float
    effort: float
    """CP-SAT's deterministic seconds."""


class Core:
    """A CP-SAT model with a Boolean for each candidate, the budget, the problem's rules and the goal."""

    def __init__(
        self, model: Model, encode: Encoder, pool: CandidatePool, goal: Cost, budget: Budget
    ) -> None:
        self.model, self._goal = model, goal
        self.take = {row: model.variable() for row in pool.rows.tolist()}
        self._stay_within(budget)
        self._read = encode(model, self.take, most_victims(pool, budget))
        self._levels = self._minimise()

    def solve(self, best: Incumbent, effort: float, *, learns: bool = True) -> CoreResult:
        """Offer the best plan found. If the encoding `learns` from one that it rejects, solve again."""
        bound, spent = self._goal.least, 0.0
        with suppress(OutOfTimeError):
            while spent < effort:
                solution = self.model.solve(effort - spent)
                spent += solution.effort + _EFFORT_PER_VARIABLE * (len(self.take) + 50)
                if solution.values is None and solution.finished:
                    return CoreResult(True, bound, spent)
                bound = max(bound, self._value_of(solution.bound))
                if solution.values is None:
                    break
                victims = [row for row, variable in self.take.items() if solution[variable]]
                if choice := self._read(solution, victims):
                    best.offer(choice, victims)
                    return CoreResult(solution.finished, bound, spent)
                if not learns:
                    break
        return CoreResult(False, bound, spent)

    def _stay_within(self, budget: Budget) -> None:
        for cost, left in budget:
            each = self._terms(cost)
            if cost.summed:
                self.model.at_most(Linear(each), left)
            else:
                for variable, value in each.items():
                    if value > left:
                        self.model.any_of([negated(variable)])

    def _minimise(self) -> list[int] | None:
        """A maximum is minimised by its rank; return the value of each rank."""
        model, each = self.model, self._terms(self._goal)
        if self._goal.summed:
            model.minimise(each)
            return None
        levels = sorted({self._goal.least, *each.values()})
        rank = {value: index for index, value in enumerate(levels)}
        highest = model.variable(len(levels) - 1)
        for variable, value in each.items():
            model.at_least(Linear({highest: 1}), rank[value], [variable])
        model.minimise({highest: 1})
        return levels

    def _value_of(self, objective: int) -> int:
        return self._levels[min(max(objective, 0), len(self._levels) - 1)] if self._levels else objective

    def _terms(self, cost: Cost) -> dict[int, int]:
        return dict(zip(self.take.values(), cost.each[list(self.take)].tolist(), strict=True))


def solve_core(
    encode: Encoder,
    pool: CandidatePool,
    goal: Cost,
    best: Incumbent,
    allowance: Allowance,
    *,
    learns: bool = True,
) -> CoreResult:
    """Look for a plan that beats the incumbent in `goal`.

    The model rules the incumbent out, so it cannot serve as a hint.
    """
    try:
        model = Model(time.monotonic() + allowance.seconds, best.work)
        core = Core(model, encode, pool, goal, best.budget(goal))
    except OutOfTimeError:
        return CoreResult(False, goal.least, 0.0)
    return core.solve(best, allowance.effort, learns=learns)
