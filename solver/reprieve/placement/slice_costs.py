"""This module finds the cheapest room for a gang, by dynamic programming from the leaves upwards.

Rules on quota play no part, so the cost is a bound. Without them it is exact, unless a tenant is in several
leaf sets: each of those then pays an equal share of its price.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.placement.capacities import LeafCapacity
from reprieve.placement.layout import Gang
from reprieve.placement.leaf_sets import LeafSet, LeafSetShape, Offers, leaf_sets_of
from reprieve.search.pricing import Cheapest

_Path = tuple[str, ...]
_SHARES = 720
"""A price that is shared is counted in so many parts."""
_DEAREST = 2**61
"""Costs are cut off here, so that sums stay in 64 bits. They remain bounds."""
_MOST_ENTRIES = 2 * 10**7
"""Past so many costs, over all leaf sets and amounts of room, the gang is left to other means."""


class _Curve(NamedTuple):
    """A domain's room, in slices of its layer or in pods."""

    base: int
    costs: Sequence[int]
    """The least cost of 0, 1, 2... more."""
    victims: Callable[[int], Iterable[int]]


class SliceCosts:
    """A gang's leaves, grouped by its layers, on which the cheapest room can be found at any prices."""

    def __init__(self, gang: Gang, leaves: Sequence[LeafCapacity]) -> None:
        self._count = gang.count
        top = gang.level if gang.required else -1
        self._steps = [*reversed(gang.layers), (top, gang.slice_size)]
        """The level at which to add up, and the size to round down to, from the innermost out."""
        cells: dict[_Path, list[LeafCapacity]] = {}
        for each in leaves:
            cells.setdefault(each.leaf.path[: self._steps[0][0] + 1], []).append(each)
        self._leaf_sets = {path: list(leaf_sets_of(gang, each)) for path, each in cells.items()}
        leaf_sets = [leaf_set for each in self._leaf_sets.values() for leaf_set in each]
        useful = sum(bool(leaf_set.rows) for leaf_set in leaf_sets)
        self._entries = useful * min(gang.count, sum(each.gain for each in leaves))
        homes = Counter(row for leaf_set in leaf_sets for row in leaf_set.rows)
        self._shared = {row: number for row, number in homes.items() if number > 1}
        self._offers: dict[tuple[LeafSetShape, tuple[int | None, ...]], Offers] = {}

    def cheapest(self, prices: Mapping[int, int]) -> Cheapest | None:
        """Only tenants with a price may be taken. Return None if they are not enough."""
        if self._entries > _MOST_ENTRIES:
            return Cheapest(0, [])
        parts = _SHARES if self._shared else 1
        shares = {
            row: min(each * parts // self._shared.get(row, 1), _DEAREST) for row, each in prices.items()
        }
        families = {
            path: [self._curve(leaf_set, shares) for leaf_set in each]
            for path, each in self._leaf_sets.items()
        }
        unit, curves = 1, dict[_Path, _Curve]()
        for level, size in self._steps:
            for path, curve in curves.items():
                families.setdefault(path[: level + 1], []).append(curve)
            joined = ((path, _joined(each, self._count // unit)) for path, each in families.items())
            curves = {path: _rounded(curve, size // unit) for path, curve in joined}
            unit, families = size, {}
        gains = [(curve, max(0, self._count // unit - curve.base)) for curve in curves.values()]
        enough = [(curve, gain) for curve, gain in gains if gain < len(curve.costs)]
        if not enough:
            return None
        curve, gain = min(enough, key=lambda each: each[0].costs[each[1]])
        return Cheapest(-(-curve.costs[gain] // parts), sorted(set(curve.victims(gain))))

    def _curve(self, leaf_set: LeafSet, prices: Mapping[int, int]) -> _Curve:
        key = leaf_set.shape, tuple(map(prices.get, leaf_set.rows))
        if (offers := self._offers.get(key)) is None:
            offers = self._offers[key] = leaf_set.shape.offers(key[1])
        costs = [min(cost, _DEAREST) for cost, _ in offers]
        return _Curve(leaf_set.base, costs, lambda gain: [leaf_set.rows[each] for each in offers[gain][1]])


def _joined(curves: Sequence[_Curve], enough: int) -> _Curve:
    """Return the curve of several domains together, as far as there is use for their room."""
    base = sum([each.base for each in curves])
    length = max(enough - base, 0) + 1
    gaining = [each for each in curves if len(each.costs) > 1] if length > 1 else []
    totals: list[Ints] = [np.zeros(1, dtype=np.int64)]
    for curve in gaining:
        before = totals[-1]
        after = np.full(min(len(before) + len(curve.costs) - 1, length), _DEAREST)
        for gain, cost in enumerate(curve.costs[:length]):
            part = after[gain : gain + len(before)]
            np.minimum(part, before[: len(part)] + cost, out=part)
        totals.append(after)

    def victims(gain: int) -> Iterator[int]:
        for curve, before in zip(gaining[::-1], totals[-2::-1], strict=True):
            shares = range(max(0, gain - len(before) + 1), min(gain + 1, len(curve.costs)))
            share = min((before[gain - each] + curve.costs[each], each) for each in shares)[1] if gain else 0
            yield from curve.victims(share) if share else ()
            gain -= share

    return _Curve(base, totals[-1].tolist(), victims)


def _rounded(curve: _Curve, size: int) -> _Curve:
    """Count a domain's room in whole slices of this many units."""
    first = size - curve.base % size
    costs = [0, *curve.costs[first::size]]
    return _Curve(curve.base // size, costs, lambda gain: curve.victims(gain and first + (gain - 1) * size))
