"""This module keeps the best plan so far, and the limits that a better one must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reprieve.measures.objectives import Cost
from reprieve.search.bounds import Budget, budget_within
from reprieve.search.problem import Choice, Cutoff
from reprieve.search.work import Work


@dataclass(eq=False, repr=False)
class Incumbent:
    """The best choice that a search has found, with the objective and limits by which others are compared."""

    costs: Mapping[str, Cost]
    objective: Sequence[str]
    limits: dict[str, int]
    """The caller's limits, and the value reached in each finished stage."""
    cutoff: Cutoff
    passes_off: frozenset[str]
    work: Work = field(default_factory=Work)
    choice: Choice | None = None
    rows: Sequence[int] = ()
    values: dict[str, int] = field(default_factory=dict)
    _settled: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not len(self.work.considered):
            self.work.considered = np.zeros(len(self.costs["victims"].each), dtype=bool)

    def offer(self, choice: Choice, rows: Sequence[int]) -> None:
        """Keep a legal choice if it is within the limits and better than the one held."""
        values = {name: self.costs[name].of(rows) for name in {*self.objective, *self.limits}}
        if any(values[name] > limit for name, limit in self.limits.items()):
            return
        if self.beaten_by_values(self._rank(values)):
            self.choice, self.rows, self.values = choice, rows, values
            self.limits.update({name: values[name] for name in self._settled})
            if self.objective[0] == "victims":
                self.cutoff.most_victims = values["victims"]

    def settle(self, name: str) -> None:
        """End a measure's stage: from now on, no plan may be worse in it."""
        self._settled.append(name)
        self.limits[name] = self.values[name]

    def budget(self, goal: Cost | None = None) -> Budget:
        """Return the limits; with a goal, those of a plan that is strictly better in it."""
        limits = self.limits
        if goal and self.choice:
            limits = limits | {goal.name: self.values[goal.name] - 1}
        return budget_within(self.costs, limits)

    def beaten_by(self, goal: Cost, bound: int) -> bool:
        """Whether a plan with this value of the goal would be an improvement."""
        return self.choice is None or bound < self.values[goal.name]

    def beaten_by_values(self, values: list[int]) -> bool:
        """Whether a plan with these values, in the objective's order, would be an improvement."""
        return self.choice is None or values < self._rank(self.values)

    def _rank(self, values: Mapping[str, int]) -> list[int]:
        return [values[name] for name in self.objective]
