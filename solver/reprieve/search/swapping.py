"""This tabu search over bundles finds a legal plan within milliseconds, and then better ones."""

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.measures.objectives import Cost
from reprieve.search.bundles import Bundles
from reprieve.search.incumbent import Incumbent

_TENURE = (3, 12)
"""The least and the most steps for which a move may not be undone."""
_BARRED_STEPS = 100
"""How long a bundle is passed over after it broke a limit."""
_NOISE = 0.3
"""The most random noise in a bundle's score, as a part of the mean price.

It lets the search leave a plateau.
"""


class Swapping:
    """A tabu search that adds the cheapest bundles until they gain enough, and then drops the dearest."""

    def __init__(self, bundles: Bundles, allowances: Floats, goal: Cost, best: Incumbent) -> None:
        self._bundles, self._best = bundles, best
        self._prices = goal.each[bundles.rows].astype(float)
        self._lean = bundles.split(goal.each).rates
        """What each bundle costs for a unit of gain, when a victim's cost is shared among its places."""
        limits = [(cost, left) for cost, left in best.budget() if cost.summed and cost is not goal]
        self._lines = np.vstack(
            [allowances, *(cost.each[bundles.rows] / (left + 0.5) for cost, left in limits)]
        )
        self._last_is_free = np.arange(len(self._lines)) < len(allowances)
        self._users = np.zeros(len(bundles.rows), dtype=np.int64)
        """For each victim, the chosen bundles that have it."""
        self._chosen: dict[int, int] = {}
        self._gained = np.zeros(len(bundles.most_at), dtype=np.int64)
        self._free_from = np.zeros(len(bundles.gain), dtype=np.int64)
        self._step, self._least = 0, np.inf
        self._dice = np.random.default_rng(0)

    def run(self, steps: int, *, first_only: bool = False) -> list[int] | None:
        """Return the cheapest victims found, if they are cheaper than any before."""
        found = None
        for _ in range(steps):
            self._best.cutoff.check_time()
            self._best.work.nodes += 1
            self._step += 1
            short = self._bundles.needed - int(self._gained.sum())
            if short <= 0 and (price := self._prices @ (self._users > 0)) < self._least:
                self._least, found = price, self._bundles.rows[self._users > 0].tolist()
                if first_only:
                    break
            if not (short > 0 and self._add(short)) and not self._drop():
                break
        return found

    def _add(self, short: int) -> bool:
        bundles = self._bundles
        more = np.minimum(bundles.gain - self._gained[bundles.place], short)
        able = np.flatnonzero((more > 0) & (self._free_from <= self._step))
        extra = bundles.totals(self._prices * (self._users == 0))[able] / more[able]
        scores = extra + self._bias(able)
        for _ in range(len(able)):
            position = scores.argmin()
            bundle = int(able[position])
            if self._is_allowed(bundle):
                self._choose(int(bundles.place[bundle]), bundle)
                return True
            scores[position], self._free_from[bundle] = np.inf, self._step + _BARRED_STEPS
        return False

    def _drop(self) -> bool:
        if not self._chosen:
            return False
        chosen = np.fromiter(self._chosen.values(), np.int64)
        saved = self._bundles.totals(self._prices * (self._users == 1))[chosen] / self._bundles.gain[chosen]
        scores = np.where(self._free_from[chosen] <= self._step, saved + self._bias(chosen), -1)
        self._choose(int(self._bundles.place[chosen[scores.argmax()]]), None)
        return True

    def _bias(self, among: Ints) -> Floats:
        noise = self._dice.random(len(among)) * (_NOISE * self._prices.mean())
        bias: Floats = self._lean[among] + noise
        return bias

    def _is_allowed(self, bundle: int) -> bool:
        if not len(self._lines):
            return True
        taken = self._users > 0
        taken[self._bundles.members(bundle)] = True
        used = self._lines @ taken
        if not (full := used >= 1).any():
            return True
        last = (self._lines[full] * taken).max(axis=1) * self._last_is_free[full]
        return bool((used[full] - last < 1 - 1e-9).all())

    def _choose(self, place: int, bundle: int | None) -> None:
        tenure = self._step + int(self._dice.integers(*_TENURE))
        if (old := self._chosen.pop(place, None)) is not None:
            self._users[self._bundles.members(old)] -= 1
            self._gained[place], self._free_from[old] = 0, tenure
        if bundle is not None:
            self._users[self._bundles.members(bundle)] += 1
            self._chosen[place], self._gained[place] = bundle, self._bundles.gain[bundle]
            self._free_from[bundle] = tenure
