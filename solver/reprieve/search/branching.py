"""This small depth-first search finds first plans, and proves the easy ones without a solver."""

from typing import NamedTuple

import numpy as np

from reprieve.measures.objectives import Cost
from reprieve.search.bounds import Budget, CandidatePool, budget_after, merit, most_victims, narrow
from reprieve.search.incumbent import Incumbent
from reprieve.search.passes import DOMINATED
from reprieve.search.problem import Choice, NoPlan, Problem


class _Node(NamedTuple):
    taken: tuple[int, ...]
    pool: CandidatePool
    passed_over: int | None
    """Where in the pool the candidate is whose sets were just tried; None on the first visit."""


class Branching:
    """A branch-and-bound search that takes the most promising candidate, and then does without it."""

    def __init__(
        self, problem: Problem, pool: CandidatePool, goal: Cost, best: Incumbent, taken: tuple[int, ...] = ()
    ) -> None:
        """`pool` is what is left to do once `taken` are gone."""
        self._problem, self._goal, self._best = problem, goal, best
        self._stack = [_Node(taken, pool, None)]
        self._skipped_some = False

    @property
    def exhausted(self) -> bool:
        """Whether it is now proven that the problem has nothing better than the incumbent."""
        return not self._stack and not self._skipped_some

    def dive(self, steps: int) -> None:
        """Go down until the first dead end or plan."""
        depth = 0
        while len(self._stack) > depth and depth < steps:
            depth = len(self._stack)
            self._step()

    def run(self, work: float, bound: int) -> float:
        """Search until the work is spent or the bound is met; return the work left."""
        while self._stack and work > 0 and self._best.beaten_by(self._goal, bound):
            work -= 1 + len(self._stack[-1].pool.rows) / 500
            self._step()
        return work

    def _step(self) -> None:
        self._best.cutoff.check_time()
        self._best.work.nodes += 1
        taken, pool, passed_over = self._stack.pop()
        budget = budget_after(self._best.budget(self._goal), taken)
        if budget is None:
            return
        if passed_over is not None:
            pool = self._without(pool, passed_over, budget, len(taken))
        narrowed = narrow(pool, budget, self._best.passes_off)
        if narrowed is None:
            return
        worth_judging = len(taken) > 1 or not len(pool.cover)
        if passed_over is None and worth_judging and not self._needs_more(taken):
            return
        if len(narrowed.rows):
            position = self._pick(narrowed, budget)
            row = int(narrowed.rows[position])
            self._stack.append(_Node(taken, narrowed, position))
            self._stack.append(_Node((*taken, row), narrowed.after(position), None))

    def _needs_more(self, taken: tuple[int, ...]) -> bool:
        verdict = self._problem.judge(taken)
        if isinstance(verdict, Choice):
            self._best.offer(verdict, taken)
            return False
        self._skipped_some |= verdict is NoPlan.UNSURE
        return verdict is not NoPlan.DEAD

    def _pick(self, pool: CandidatePool, budget: Budget) -> int:
        """Return the position of the best-rated candidate. The objective's measures break ties, in order."""
        rating = merit(pool, budget, self._goal)
        tied = np.flatnonzero(rating >= rating.max() * 0.999)
        if len(tied) == 1:
            return int(tied[0])
        costs = [self._best.costs[name].each[pool.rows[tied]] for name in self._best.objective]
        return int(tied[np.lexsort(costs[::-1])[0]])

    def _without(self, pool: CandidatePool, position: int, budget: Budget, taken: int) -> CandidatePool:
        """Drop a candidate whose sets were all tried, and the dearer ones that it can stand in for."""
        row = int(pool.rows[position])
        drop = pool.rows == row
        if DOMINATED not in self._best.passes_off:
            dearer = np.ones(len(pool.rows), dtype=bool)
            for cost, left in [(self._goal, self._goal.least), *budget]:
                if cost.summed or cost.each[row] > left:
                    dearer &= cost.each[pool.rows] >= cost.each[row]
            most = taken + most_victims(pool, budget)
            drop[dearer] |= self._problem.stands_in_for(row, pool.rows[dearer], most)
        return pool.only(~drop)
