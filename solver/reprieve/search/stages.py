"""This module minimises the measures one after another, over all the problems of a decision.

Each measure has a stage. A stage tries cheap bounds first, then local search and branching, and gives
CP-SAT only the problems that are still open.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from reprieve.measures.objectives import Cost
from reprieve.search.bounds import CandidatePool, lower_bound, merit, narrow
from reprieve.search.branching import Branching
from reprieve.search.bundles import Bundled
from reprieve.search.core import Allowance, CoreResult, solve_core
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.local import LocalSearch, offer_completed
from reprieve.search.lone import try_lone_victims
from reprieve.search.passes import BRANCHING, BUNDLES, LONE, RELAXATION, SLICES
from reprieve.search.pricing import Priced, priced_bound
from reprieve.search.problem import Problem
from reprieve.search.relaxation import encode_shortages, undominated
from reprieve.search.work import Proofs
from reprieve_models.plans import Prover

# Budgets count work, not time, so the same input always gives the same plan.
_MOST_WAITING = 3
"""The most problems that are put off while later ones are tried for a plan with a single victim."""
_DIVE_STEPS = 5000
"""The most victims that branching takes on its way down to a first plan."""
_BRANCHING_WORK = 200.0
"""The steps of branching that one stage may spend before CP-SAT takes over. Large pools count extra."""
_PLAIN_CORE = 60
"""With no more candidates than this, the whole model is as quick as a relaxation."""
_RELAXED_CORE = 600
"""The most undominated candidates for which a relaxation is built."""
_RELAXED_EFFORT = 0.3
"""CP-SAT's deterministic seconds for one relaxation."""
_BRIEF_EFFORT = 0.1
"""CP-SAT's deterministic seconds for one neighbourhood, or for a first try of a large model."""
_LATER_EFFORT = 0.03
"""CP-SAT's deterministic seconds for each measure that the proof does not rest on."""
_LATER_CORE = 200
"""The most candidates in a model for such a measure."""
_SMALL = 150
"""A decision with at most this many running workloads gets `_SMALL_EFFORT`."""
_SMALL_EFFORT = 2.0
"""This replaces `_LATER_EFFORT` in a small decision, where it is rarely used up."""
_SPECTRAL_STEP_SECONDS = 0.5
"""A step of the spectral bound cannot be interrupted, so none begins with less time left than this."""


@dataclass(eq=False, repr=False)
class _Subproblem:
    """One problem during one stage."""

    problem: Problem
    pool: CandidatePool
    bound: int
    branching: Branching
    first_bound: int
    """The bound before any search."""
    local: LocalSearch | None
    exhausted: bool = False
    modelled: bool = False


def minimise(
    problems: Iterable[Problem], best: Incumbent, required: int, stop_at: int | None = None
) -> Proofs:
    """Improve the incumbent. The first `required` measures get all the time that they need.

    If the first measure ends at `stop_at`, the others are left as they are.
    """
    proofs = Proofs({name: best.costs[name].least for name in best.objective})
    pools: Iterable[tuple[Problem, CandidatePool]] = _unsettled(problems, best)
    for index, name in enumerate(best.objective):
        stage = _Stage(best, best.costs[name], required - index)
        in_time = stage.run(pools)
        proofs.bounds[name] = stage.bound()
        if prover := stage.prover():
            proofs.provers[name] = prover
        if best.choice is None:
            proofs.impossible = in_time and not stage.open_parts()
        if best.choice is None or not in_time or best.values[best.objective[0]] == stop_at:
            break
        best.settle(name)
        if not (pools := stage.survivors()):
            later = best.objective[index + 1 :]
            proofs.bounds.update({each: best.values[each] for each in later})
            proofs.provers.update(dict.fromkeys(later, "bounds"))
            break
    return proofs


def _unsettled(problems: Iterable[Problem], best: Incumbent) -> Iterator[tuple[Problem, CandidatePool]]:
    """Try each problem for a plan with one victim, and yield those that could still beat the incumbent.

    A few are held back each time, as a single victim in a later problem would rule them out cheaply.
    """
    waiting: list[tuple[Problem, float]] = []
    for problem in problems:
        best.cutoff.check_time()
        best.work.considered[problem.rows] = True
        fewest = 0 if LONE in best.passes_off else try_lone_victims(problem, best)
        if _is_of_use(fewest, best):
            waiting.append((problem, fewest))
        if len(waiting) > _MOST_WAITING:
            yield from _pools(waiting, best)
            waiting = []
    yield from _pools(waiting, best)


def _pools(
    waiting: Iterable[tuple[Problem, float]], best: Incumbent
) -> Iterator[tuple[Problem, CandidatePool]]:
    for problem, fewest in waiting:
        if _is_of_use(fewest, best):
            yield problem, CandidatePool.of(problem.rows, problem.cover)


def _is_of_use(victims: float, best: Incumbent) -> bool:
    return not victims or best.choice is None or victims <= best.values["victims"]


class _Stage:
    """The minimisation of one measure, among the plans that are optimal in the earlier ones."""

    def __init__(self, best: Incumbent, goal: Cost, required_left: int) -> None:
        self._best, self._goal, self._required_left = best, goal, required_left
        self._parts: list[_Subproblem] = []
        self._complete = False
        """Every problem has been seen, so the least of their bounds is a bound."""
        later = _SMALL_EFFORT if len(goal.each) <= _SMALL else _LATER_EFFORT
        self._effort = math.inf if required_left > 0 else later
        self._reserve = min(best.cutoff.seconds_left(), 1e9) / 2 if required_left > 1 else 0.0
        """The seconds that are kept back for a later required measure, once there is a plan."""

    def run(self, pools: Iterable[tuple[Problem, CandidatePool]]) -> bool:
        """Return False if the deadline cut it short."""
        try:
            for problem, pool in pools:
                self._best.cutoff.check_time()
                self._add(problem, pool)
            self._complete = True
            self._parts.sort(key=lambda part: part.bound)
            if self._parts:
                self._close_parts()
        except OutOfTimeError:
            return False
        return True

    def open_parts(self) -> list[_Subproblem]:
        return [part for part in self._parts if self._is_open(part)]

    def bound(self) -> int:
        if not self._complete:
            return self._goal.least
        reached = [self._best.values[self._goal.name]] if self._best.choice else []
        return min([*reached, *(part.bound for part in self.open_parts())], default=self._goal.least)

    def prover(self) -> Prover | None:
        if not self._complete or self.open_parts():
            return None
        searched = [part for part in self._parts if self._best.beaten_by(self._goal, part.first_bound)]
        return "cp-sat" if any(part.modelled for part in searched) else "branching" if searched else "bounds"

    def survivors(self) -> list[tuple[Problem, CandidatePool]]:
        """Return the problems that may still equal the incumbent in this measure."""
        value = self._best.values[self._goal.name]
        return [
            (part.problem, part.local.narrowed(part.pool, value) if part.local else part.pool)
            for part in self._parts
            if part.bound <= value
        ]

    def _is_open(self, part: _Subproblem) -> bool:
        return not part.exhausted and self._best.beaten_by(self._goal, part.bound)

    def _add(self, problem: Problem, pool: CandidatePool) -> None:
        best, goal = self._best, self._goal
        no_worse = [(goal, best.values[goal.name])] if best.choice else []
        narrowed = narrow(pool, [*best.budget(), *no_worse], best.passes_off)
        if narrowed is None:
            return
        bound = lower_bound(narrowed, goal)
        pricer = problem.pricer() if isinstance(problem, Priced) and SLICES not in best.passes_off else None
        if pricer and best.beaten_by(goal, bound):
            offer = partial(offer_completed, problem, narrowed, goal, best, steps=_DIVE_STEPS)
            if (tighter := priced_bound(pricer, narrowed.rows, goal, best, offer)) is None:
                return
            bound = max(bound, tighter)
        closed = pricer and not best.beaten_by(goal, bound)
        if local := None if closed else self._local_search(problem, narrowed):
            if (tighter := local.bound()) is None:
                return
            bound = max(bound, tighter)
        part = _Subproblem(problem, narrowed, bound, Branching(problem, narrowed, goal, best), bound, local)
        self._parts.append(part)
        # An early plan shrinks every problem that follows.
        needs_plan = self._is_open(part) and not (local and local.construct(_DIVE_STEPS))
        if needs_plan and BRANCHING not in best.passes_off:
            part.branching.dive(_DIVE_STEPS)

    def _local_search(self, problem: Problem, pool: CandidatePool) -> LocalSearch | None:
        """Return a local search, if the problem has bundles and no earlier measure is a sum.

        Its swaps cannot hold an earlier sum at its optimum.
        """
        best = self._best
        earlier = best.objective[: best.objective.index(self._goal.name)]
        if BUNDLES in best.passes_off or any(best.costs[name].summed for name in earlier):
            return None
        if not isinstance(problem, Bundled):
            return None
        local = LocalSearch(problem, problem, pool, self._goal, best)
        return local if local.applies else None

    def _close_parts(self) -> None:
        """Prove or improve each open problem, with the cheapest method first."""
        for part in self._parts:
            if part.local:
                part.local.swap(part.bound, _DIVE_STEPS)
        if BRANCHING not in self._best.passes_off:
            self._branch()
        if RELAXATION not in self._best.passes_off:
            self._relax()
        if self._required_left > 0:
            self._search_neighbourhoods()
            self._narrow_wide_gaps()
        self._solve()

    def _branch(self) -> None:
        work = _BRANCHING_WORK
        for part in self.open_parts():
            share = max(work / 2, 3.0)
            work -= share - part.branching.run(share, part.bound)
            part.exhausted = part.branching.exhausted

    def _relax(self) -> None:
        for part, pool in self._open_pools():
            if part.first_bound > lower_bound(part.pool, self._goal):
                continue  # Its nodes cost more than its shortages, which are all that a relaxation sees.
            large = len(pool.rows) > _PLAIN_CORE
            core = undominated(pool, self._best.budget(self._goal), self._goal, _RELAXED_CORE)
            if core and len(core.cover) and (large or len(core.rows) < len(pool.rows)):
                encode = partial(encode_shortages, part.problem, core)
                allowance = self._allowance(_RELAXED_EFFORT)
                self._record(part, solve_core(encode, core, self._goal, self._best, allowance, learns=False))

    def _search_neighbourhoods(self) -> None:
        """A short try of the whole model comes first. It often ends the search, and else gives a bound."""
        brief = partial(self._allowance, _BRIEF_EFFORT)
        for part, pool in self._open_pools():
            if part.local and len(pool.rows) > _LATER_CORE:
                self._record(part, solve_core(part.problem.encode, pool, self._goal, self._best, brief()))
        for part, pool in self._open_pools():
            if part.local and len(pool.rows) > _LATER_CORE:
                part.local.search_neighbourhoods(part.bound, brief)

    def _narrow_wide_gaps(self) -> None:
        """Work on each large problem with bundles whose plan is too far above its bound for CP-SAT."""
        for part, pool in self._open_pools():
            if (
                part.local
                and len(pool.rows) > _LATER_CORE
                and part.local.swap_longer(part.bound, _DIVE_STEPS)
            ):
                bounds = iter(part.local.spectral_bounds())
                while self._is_open(part) and self._allowance().seconds > _SPECTRAL_STEP_SECONDS:
                    if (bound := next(bounds, None)) is None:
                        break
                    part.bound = max(part.bound, bound)

    def _solve(self) -> None:
        for part, pool in self._open_pools():
            core = pool if self._required_left > 0 else self._most_promising(pool)
            result = solve_core(part.problem.encode, core, self._goal, self._best, self._allowance())
            self._record(part, result if core is pool else result._replace(exhausted=False, bound=part.bound))

    def _open_pools(self) -> Iterator[tuple[_Subproblem, CandidatePool]]:
        """Yield what is left of each open problem when its turn comes, while the budget lasts."""
        best = self._best
        for part in self._parts:
            if self._is_open(part) and self._effort > 0:
                best.cutoff.check_time()
                pool: CandidatePool | None = part.pool
                if part.local and best.choice:
                    pool = part.local.narrowed(part.pool, best.values[self._goal.name] - 1)
                if pool := pool and narrow(pool, best.budget(self._goal), best.passes_off):
                    yield part, pool
                else:
                    part.exhausted = True

    def _allowance(self, effort: float = math.inf) -> Allowance:
        reserve = self._reserve if self._best.choice else 0
        return Allowance(self._best.cutoff.seconds_left() - reserve, min(effort, self._effort))

    def _record(self, part: _Subproblem, result: CoreResult) -> None:
        part.exhausted, part.bound = result.exhausted, max(part.bound, result.bound)
        part.modelled = True
        self._effort -= result.effort

    def _most_promising(self, pool: CandidatePool) -> CandidatePool:
        """Cut a large pool down. What is proven about the rest is then no bound on the whole."""
        if len(pool.rows) <= _LATER_CORE:
            return pool
        rating = merit(pool, self._best.budget(self._goal), self._goal)
        rating[np.isin(pool.rows, self._best.rows)] = np.inf
        return pool.only(np.sort(np.argsort(-rating, kind="stable")[:_LATER_CORE]))
