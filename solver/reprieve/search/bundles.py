"""A bundle is a set of victims that help only together, such as all the tenants of a node.

One at a time, such victims all look alike to the bounds and to branching. As bundles they have a price,
and a victim that spans several nodes makes each of them cheaper once it is taken.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.search.bounds import MARGIN

_LEVELLING_ROUNDS = 30
"""The most rounds in which `Bundles.split` shifts costs between places to tighten its bound."""


class Split(NamedTuple):
    """A division of each victim's cost among its places, and the lower bound that follows from it."""

    rates: Floats
    """What each bundle costs for each unit of its gain."""
    least: float
    """The cost of the cheapest gains that are enough."""
    dearest: float
    """The highest rate among those."""


class Bundles:
    """The bundles of a problem, by place. A plan takes at most one at each place, and must gain `needed`."""

    def __init__(
        self, places: Sequence[Sequence[tuple[int, Sequence[int]]]], needed: int, complete: bool
    ) -> None:
        """Each place lists bundles as a gain and victims, with at least one for its greatest gain.

        `complete` says that whatever gains something at a place contains a listed bundle that does.
        """
        self.needed, self.complete = needed, complete
        places = [each for each in places if each]
        members = [victims for each in places for _, victims in each]
        self.gain: Ints = np.array([gain for each in places for gain, _ in each], dtype=np.int64)
        self.place: Ints = np.repeat(np.arange(len(places)), [len(each) for each in places] or 0)
        self.most_at: Ints = np.array([max(gain for gain, _ in each) for each in places], dtype=np.int64)
        sizes = np.array([len(each) for each in members], dtype=np.int64)
        self.rows, self.member = np.unique(np.fromiter(chain(*members), np.int64), return_inverse=True)
        self.owner, self._start = np.repeat(np.arange(len(members)), sizes), np.append(0, sizes.cumsum())
        """`owner` and `member` list each victim of each bundle, as the bundle and a position in `rows`."""
        self._split: tuple[Ints, Split] | None = None

    @property
    def suffice(self) -> bool:
        return bool(self.most_at.sum() >= self.needed)

    def members(self, bundle: int) -> Ints:
        """Return positions in `rows`."""
        return self.member[self._start[bundle] : self._start[bundle + 1]]

    def totals(self, values: Floats | Ints | Bools) -> Floats:
        """Add up, for each bundle, a value for each of `rows`."""
        return np.bincount(self.owner, values[self.member]).astype(float, copy=False)

    def are_enough_within(self, taken: Bools) -> bool:
        """Whether the bundles among these of `rows` gain what is needed."""
        gained = np.zeros_like(self.most_at)
        np.maximum.at(gained, self.place, self.gain * (self.totals(~taken) == 0))
        return bool(gained.sum() >= self.needed)

    def split(self, each: Ints) -> Split:
        """Split each victim's cost among its places.

        Under any split, a plan costs at least the cheapest gains, as it pays for no victim twice. The
        bound is best when the places cost about the same, so each round moves shares to the cheap ones.
        """
        if self._split is None or self._split[0] is not each:
            self._split = each, self._levelled(each[self.rows].astype(float))
        return self._split[1]

    def _levelled(self, prices: Floats) -> Split:
        pairs, pair_of = np.unique(self.place[self.owner] * len(self.rows) + self.member, return_inverse=True)
        place, victim = np.divmod(pairs, len(self.rows))
        firsts = self.place.searchsorted(np.arange(len(self.most_at)))
        weights, best = np.ones(len(pairs)), Split(np.zeros(0), -1.0, 0.0)
        for _ in range(_LEVELLING_ROUNDS if len(pairs) > len(self.rows) else 1):
            weights /= np.bincount(victim, weights)[victim]
            shared = np.bincount(self.owner, (weights * prices[victim])[pair_of])
            rates = np.minimum.reduceat(shared / self.gain, firsts)
            order = rates.argsort()
            bought = np.diff(np.minimum(self.most_at[order].cumsum(), self.needed), prepend=0)
            if (total := float(rates[order] @ bought)) > best.least:
                best = Split(shared / self.gain, total, float(rates[order][bought > 0].max()))
            weights /= (rates[place] + MARGIN * (1 + total)) ** 1.5
            weights += MARGIN * np.bincount(victim, weights)[victim]
        return best

    def lower_bound(self, each: Ints) -> int:
        """Return a sum of these costs that no plan goes below."""
        return ceil(self.split(each).least * (1 - 4 * MARGIN)) if self.complete else 0

    def affordable(self, rows: Ints, each: Ints, limit: int) -> Bools:
        """Mark the rows that a plan within the limit can have: in a cheap enough bundle, or beside them."""
        split = self.split(each)
        spare = limit * (1 + 4 * MARGIN) - split.least * (1 - 4 * MARGIN)
        cheap = (split.rates - split.dearest) * self.gain <= spare
        keep: Bools = (each[rows] <= spare) | np.isin(rows, self.rows[self.member[cheap[self.owner]]])
        return keep


class Bundled(ABC):
    """The further methods of a `Problem` whose victims may help only together."""

    victims_need_room = False
    """Each victim must be placed too, so more of them rarely turn a failure into a plan."""

    @abstractmethod
    def bundles(self, rows: Ints, prices: Ints) -> Bundles | None:
        """Return the bundles within these rows, if any are needed. Of too many, the cheap are listed."""

    @abstractmethod
    def allowances(self, rows: Ints) -> Floats:
        """Return the part of each allowance that each row uses up. Only a plan's last may overdraw one.

        These guide the choice of bundles, and need not be exact.
        """
