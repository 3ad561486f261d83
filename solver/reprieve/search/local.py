"""This module bounds a problem that has bundles, finds a first plan, and then better plans near it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from math import floor

import numpy as np

from reprieve.measures.objectives import Cost
from reprieve.search.bounds import CandidatePool
from reprieve.search.branching import Branching
from reprieve.search.bundles import Bundled, Bundles
from reprieve.search.core import Allowance, solve_core
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, NoPlan, Problem
from reprieve.search.spectral import has_spectral_bound, spectral_bounds
from reprieve.search.swapping import Swapping

_STEPS_PER_GAIN = 4
"""One round of swaps has this many steps for each unit of gain that is needed."""
_IDLE_ROUNDS = 3
"""The swaps end after this many rounds in a row have found nothing better."""
_LONG_IDLE_ROUNDS = 12
"""This replaces `_IDLE_ROUNDS` in a second run of swaps, for a plan that is still far above its bound."""
_MOST_ROUNDS = 20
"""The most rounds of swaps for one problem."""
_NEWCOMERS = 60
"""Candidates that a neighbourhood has beside the incumbent's victims."""
_IDLE_NEIGHBOURHOODS = 6
"""The neighbourhood search ends after this many in a row have had nothing better."""
_WIDE_GAP = 1.05
"""A plan within this factor of its bound is left to CP-SAT, which mostly closes such a gap sooner."""


class LocalSearch:
    """The heuristics for one problem with bundles: swaps, and CP-SAT on neighbourhoods of the best plan."""

    def __init__(
        self, problem: Problem, source: Bundled, pool: CandidatePool, goal: Cost, best: Incumbent
    ) -> None:
        """If the goal is a maximum, it only limits the pool, and the next summed measure prices the swaps."""
        self._problem, self._source, self._goal, self._best = problem, source, goal, best
        later = (best.costs[name] for name in best.objective[best.objective.index(goal.name) :])
        self._price = next((cost for cost in later if cost.summed), best.costs["victims"])
        self._pool, self._bundles = pool, source.bundles(pool.rows, self._price.each)
        self._swapping: Swapping | None = None

    @property
    def applies(self) -> bool:
        return self._bundles is not None

    def bound(self) -> int | None:
        """Return a value of the goal that no plan goes below, or None if the pool has no plan."""
        if not (self._bundles and self._bundles.suffice):
            return None
        return self._bundles.lower_bound(self._goal.each) if self._goal.summed else self._lowest_level()

    def construct(self, steps: int) -> bool:
        """Offer a first plan. Return False if a dive should try next."""
        if not self._bundles:
            return False
        allowances = self._source.allowances(self._bundles.rows)
        self._swapping = Swapping(self._bundles, allowances, self._price, self._best)
        victims = self._swapping.run(_STEPS_PER_GAIN * self._bundles.needed + 1, first_only=True)
        return victims is not None and (self._offer(victims, steps) or self._source.victims_need_room)

    def swap(self, bound: int, steps: int, patience: int = _IDLE_ROUNDS) -> None:
        """Go on from the first plan, until `patience` rounds in a row bring nothing."""
        if not (self._swapping and self._bundles and self._goal.summed):
            return
        idle = 0
        for _ in range(_MOST_ROUNDS):
            if idle == patience or not self._best.beaten_by(self._goal, bound):
                return
            victims = self._swapping.run(_STEPS_PER_GAIN * self._bundles.needed)
            idle = 0 if victims and self._offer(victims, steps) else idle + 1

    def search_neighbourhoods(self, bound: int, allowance: Callable[[], Allowance]) -> None:
        """Let CP-SAT choose among the incumbent's victims and the bundles that would add least to them."""
        bundles, best, dice, idle = self._bundles, self._best, np.random.default_rng(0), 0
        while (
            bundles
            and self._goal.summed
            and idle < _IDLE_NEIGHBOURHOODS
            and best.beaten_by(self._goal, bound)
        ):
            best.cutoff.check_time()
            before, taken = best.choice, np.isin(bundles.rows, best.rows)
            if not bundles.are_enough_within(taken):
                return
            extra = bundles.totals(self._price.each[bundles.rows] * ~taken) / bundles.gain
            size = taken.sum() + _NEWCOMERS
            for bundle in np.argsort(extra * dice.uniform(1, 3, len(extra)), kind="stable").tolist():
                if taken.sum() >= size:
                    break
                taken[bundles.members(bundle)] = True
            near = self._pool.only(np.isin(self._pool.rows, np.append(bundles.rows[taken], best.rows)))
            solve_core(self._problem.encode, near, self._goal, best, allowance())
            idle = idle + 1 if best.choice is before else 0

    def swap_longer(self, bound: int, steps: int) -> bool:
        """Go on swapping while the gap is wide. Return whether the spectral bound could narrow the rest."""
        bundles, goal, best = self._bundles, self._goal, self._best
        if not (bundles and goal.summed and best.choice and has_spectral_bound(bundles)):
            return False
        near = floor(bound * _WIDE_GAP)
        self.swap(near, steps, _LONG_IDLE_ROUNDS)
        if not best.beaten_by(goal, near):
            return False
        # That bound knows no rule but the bundles, so it stays below whatever they cost without the others.
        unruled = Swapping(bundles, np.zeros((0, len(bundles.rows))), goal, best)
        victims = unruled.run(_IDLE_ROUNDS * _STEPS_PER_GAIN * bundles.needed)
        return victims is None or goal.of(victims) > near

    def spectral_bounds(self) -> Iterable[int]:
        return spectral_bounds(self._bundles, self._goal.each) if self._bundles else ()

    def narrowed(self, pool: CandidatePool, limit: int) -> CandidatePool:
        """Drop the candidates that no plan within this value of the goal can have."""
        if not (self._bundles and self._bundles.complete and self._goal.summed):
            return pool
        return pool.only(self._bundles.affordable(pool.rows, self._goal.each, limit))

    def _lowest_level(self) -> int:
        """Cut the pool down to the least maximum at which the bundles suffice."""
        each = self._goal.each[self._pool.rows]
        levels = np.unique(each).tolist()

        @cache
        def enough_up_to(level: int) -> Bundles | None:
            bundles = self._source.bundles(self._pool.rows[each <= level], self._price.each)
            return bundles if bundles and bundles.suffice else None

        position = bisect_left(levels, True, hi=len(levels) - 1, key=lambda at: bool(enough_up_to(at)))
        if position < len(levels) - 1:
            self._bundles = enough_up_to(levels[position])
        return int(levels[position])

    def _offer(self, victims: Sequence[int], steps: int) -> bool:
        return offer_completed(self._problem, self._pool, self._goal, self._best, victims, steps)


def offer_completed(
    problem: Problem, pool: CandidatePool, goal: Cost, best: Incumbent, victims: Sequence[int], steps: int
) -> bool:
    """Offer these victims, with more from a dive if a shortage is left. Return whether that gave a plan."""
    verdict = problem.judge(victims)
    if isinstance(verdict, Choice):
        best.offer(verdict, victims)
        return True
    before = best.choice
    if verdict is NoPlan.SHORT:
        for row in victims:
            pool = pool.after(int(pool.rows.searchsorted(row)))
        Branching(problem, pool, goal, best, tuple(victims)).dive(steps)
    return best.choice is not before
