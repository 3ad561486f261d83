"""Minimise the measures one after another, over all the problems of a decision."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from reprieve.objectives import Cost
from reprieve.search.bounds import MARGIN, Pool, lower_bound, merit, narrow
from reprieve.search.branching import BRANCHING, Branching
from reprieve.search.core import solve_core
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import OutOfTimeError, Problem

# Budgets count work, not time, so the same input always gives the same plan.
_DIVE_STEPS = 5000
_BRANCHING_WORK = 150.0
_LATER_EFFORT = 0.03
"""CP-SAT's deterministic seconds for each measure that the proof does not rest on."""
_LATER_CORE = 200
"""The most candidates in a model for such a measure."""
_SMALL = 150
_SMALL_EFFORT = 2.0
"""The same budget when there are at most `_SMALL` candidates, where it is rarely reached."""


@dataclass
class Proofs:
    """A lower bound for each measure, among plans that are no worse in the earlier ones."""

    bounds: dict[str, int] = field(default_factory=dict)
    impossible: bool = False


@dataclass
class _Part:
    """One problem during one stage."""

    problem: Problem
    pool: Pool
    bound: int
    branching: Branching
    exhausted: bool = False


def minimise(problems: Iterable[Problem], best: Incumbent, required: int) -> Proofs:
    """Improve the incumbent. The first `required` measures get all the time that they need."""
    proofs = Proofs({name: best.costs[name].least for name in best.objective})
    pools: Iterable[tuple[Problem, Pool]] = (
        (each, Pool(each.rows, np.minimum(each.cover * (1 + MARGIN), 1))) for each in problems
    )
    for index, name in enumerate(best.objective):
        stage = _Stage(best, best.costs[name], required - index)
        in_time = stage.run(pools)
        proofs.bounds[name] = stage.bound()
        if best.choice is None:
            proofs.impossible = in_time and not stage.open_parts()
        if best.choice is None or not in_time:
            break
        best.settle(name)
        pools = stage.survivors()
    return proofs


class _Stage:
    def __init__(self, best: Incumbent, goal: Cost, required_left: int) -> None:
        self._best, self._goal, self._required_left = best, goal, required_left
        self._parts: list[_Part] = []
        self._complete = False
        """Every problem has been seen, so the least of their bounds is a bound."""

    def run(self, pools: Iterable[tuple[Problem, Pool]]) -> bool:
        """Return False if time ran out."""
        try:
            for problem, pool in pools:
                self._best.horizon.check_time()
                self._add(problem, pool)
            self._complete = True
            self._parts.sort(key=lambda part: part.bound)
            if BRANCHING not in self._best.passes_off:
                self._branch()
            self._solve()
        except OutOfTimeError:
            return False
        return True

    def open_parts(self) -> list[_Part]:
        return [part for part in self._parts if self._is_open(part)]

    def bound(self) -> int:
        if not self._complete:
            return self._goal.least
        reached = [self._best.values[self._goal.name]] if self._best.choice else []
        return min([*reached, *(part.bound for part in self.open_parts())], default=self._goal.least)

    def survivors(self) -> list[tuple[Problem, Pool]]:
        """Return the problems that may still equal the incumbent in this measure."""
        value = self._best.values[self._goal.name]
        return [(part.problem, part.pool) for part in self._parts if part.bound <= value]

    def _is_open(self, part: _Part) -> bool:
        return not part.exhausted and self._best.beaten_by(self._goal, part.bound)

    def _add(self, problem: Problem, pool: Pool) -> None:
        best, goal = self._best, self._goal
        no_worse = [(goal, best.values[goal.name])] if best.choice else []
        narrowed = narrow(pool, [*best.room(), *no_worse], best.passes_off)
        if narrowed is None:
            return
        bound = lower_bound(narrowed, goal)
        part = _Part(problem, narrowed, bound, Branching(problem, narrowed, goal, best))
        self._parts.append(part)
        # An early plan shrinks every problem that follows.
        if BRANCHING not in best.passes_off and self._is_open(part):
            part.branching.dive(_DIVE_STEPS)

    def _branch(self) -> None:
        work = _BRANCHING_WORK
        for part in self.open_parts():
            share = max(work / 2, 3.0)
            work -= share - part.branching.run(share, part.bound)
            part.exhausted = part.branching.exhausted

    def _solve(self) -> None:
        best, goal = self._best, self._goal
        effort = None
        if self._required_left <= 0:
            effort = _SMALL_EFFORT if len(goal.each) <= _SMALL else _LATER_EFFORT
        # With a plan in hand, leave half of the time to a required measure that follows.
        reserve = best.horizon.seconds_left() / 2 if self._required_left > 1 else 0.0
        for part in self._parts:
            if not self._is_open(part) or (effort is not None and effort <= 0):
                continue
            best.horizon.check_time()
            pool = narrow(part.pool, best.room(goal), best.passes_off)
            if pool is None:
                part.exhausted = True
                continue
            seconds = best.horizon.seconds_left() - (reserve if best.choice else 0)
            core = pool if effort is None else self._most_promising(pool)
            result = solve_core(part.problem, core, goal, best, seconds, effort)
            if core is pool:
                part.exhausted, part.bound = result.exhausted, max(part.bound, result.bound)
            if effort is not None:
                effort -= result.effort

    def _most_promising(self, pool: Pool) -> Pool:
        """Cut a large pool down. What is proven about the rest is then no bound on the whole."""
        if len(pool.rows) <= _LATER_CORE:
            return pool
        rating = merit(pool, self._best.room(self._goal), self._goal)
        rating[np.isin(pool.rows, self._best.rows)] = np.inf
        return pool.only(np.sort(np.argsort(-rating, kind="stable")[:_LATER_CORE]))
