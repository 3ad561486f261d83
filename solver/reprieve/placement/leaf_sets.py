"""This module prices more room for a gang at one leaf, or at a few leaves that share their tenants."""

from collections.abc import Iterator, Mapping, Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from reprieve.placement.capacities import LeafCapacity
from reprieve.placement.layout import Gang
from reprieve.search.bounds import MARGIN

_MOST_JOINED = 8
"""Leaves that share tenants are one leaf set while they have no more tenants than this."""
_MOST_STATES = 2**_MOST_JOINED
"""The most combinations of freed amounts that are priced exactly. Past it, the prices are estimated."""

Offers = Sequence[tuple[int, tuple[int, ...]]]
"""For 0, 1, 2... more pods: a cost that no victims go below, and tenants that give that much."""


class _LeafGap(NamedTuple):
    """One resource at one leaf, which is too short for all the pods that could go there."""

    leaf: int
    pod: int
    free: int
    short: int


class LeafSetShape(NamedTuple):
    """A leaf set without its names, so that alike ones are worked out once."""

    most: tuple[int, ...]
    gaps: tuple[_LeafGap, ...]
    tenants: tuple[tuple[int, ...], ...]
    """What each one frees in each gap."""

    def pods(self, freed: Sequence[int]) -> int:
        pods = list(self.most)
        for gap, amount in zip(self.gaps, freed, strict=True):
            pods[gap.leaf] = min(pods[gap.leaf], max(0, (gap.free + amount) // gap.pod))
        return sum(pods)

    def offers(self, prices: Sequence[int | None]) -> Offers:
        """Return the cheapest tenants for each gain, as positions. One with no price stays."""
        nothing, enough = (0,) * len(self.gaps), [gap.short for gap in self.gaps]
        states: dict[tuple[int, ...], tuple[int, tuple[int, ...]]] = {nothing: (0, ())}
        for position, (frees, price) in enumerate(zip(self.tenants, prices, strict=True)):
            for freed, (cost, taken) in list(states.items()) if price is not None else ():
                more = tuple(map(min, map(add, freed, frees), enough))
                if more not in states or cost + (price or 0) < states[more][0]:
                    states[more] = cost + (price or 0), (*taken, position)
            if len(states) > _MOST_STATES:
                return self._estimates(prices)
        base = self.pods(nothing)
        offers = [states[nothing]]
        for freed, offer in sorted(states.items(), key=lambda state: state[1][0]):
            offers += [offer] * (self.pods(freed) - base + 1 - len(offers))
        return offers

    def _estimates(self, prices: Sequence[int | None]) -> Offers:
        """For a leaf with many unlike tenants: bounds as if they could be split, and victims by worth."""
        known = [position for position, price in enumerate(prices) if price is not None]
        cost = np.array([prices[each] for each in known], dtype=float)
        frees = np.array([self.tenants[each] for each in known], dtype=float)
        worth = (frees / [gap.short for gap in self.gaps]).sum(axis=1)
        freed = [0] * len(self.gaps)
        base, taken = self.pods(freed), [tuple[int, ...]()]
        order = [known[each] for each in np.argsort(cost / (worth + MARGIN), kind="stable").tolist()]
        for number, position in enumerate(order, 1):
            freed = list(map(add, freed, self.tenants[position]))
            taken += [tuple(order[:number])] * (self.pods(freed) - base + 1 - len(taken))
        least = np.zeros(len(taken))
        for gap, amounts in zip(self.gaps, frees.T, strict=True):
            useful = np.flatnonzero(amounts)
            useful = useful[np.argsort(cost[useful] / amounts[useful])]
            wanted = [(base + gain) * gap.pod - gap.free for gain in range(len(taken))]
            steps = np.append(0, amounts[useful].cumsum()), np.append(0, cost[useful].cumsum())
            least = np.maximum(least, np.interp(np.array(wanted, dtype=float) * (1 - MARGIN), *steps))
        return [
            (0, ()),
            *((int(each * (1 - MARGIN)), rows) for each, rows in zip(least[1:], taken[1:], strict=True)),
        ]


class LeafSet(NamedTuple):
    """A few leaves that share tenants, and so are priced together."""

    shape: LeafSetShape
    rows: tuple[int, ...]
    base: int
    """The pods that fit today."""


def leaf_sets_of(gang: Gang, leaves: Sequence[LeafCapacity]) -> Iterator[LeafSet]:
    """Divide leaves into sets. A tenant of several leaves is in one set wherever that stays small."""
    for joined in _joined(leaves):
        small = len({row for each in joined for row in each.tenants}) <= _MOST_JOINED
        for part in [joined] if small else [[each] for each in joined]:
            yield _leaf_set(gang, part)


def _joined(leaves: Sequence[LeafCapacity]) -> Iterator[list[LeafCapacity]]:
    """Yield the sets of leaves that are connected through tenants."""
    homes: dict[int, list[int]] = {}
    for index, leaf in enumerate(leaves):
        for row in leaf.tenants if leaf.gain else ():
            homes.setdefault(row, []).append(index)
    seen: set[int] = set()
    for start in range(len(leaves)):
        if start not in seen:
            seen.add(start)
            found = [start]
            for index in found:
                for row in leaves[index].tenants if leaves[index].gain else ():
                    new = [each for each in homes.pop(row, ()) if each not in seen]
                    seen.update(new)
                    found += new
            yield [leaves[each] for each in found]


def _leaf_set(gang: Gang, leaves: Sequence[LeafCapacity]) -> LeafSet:
    gaps: list[_LeafGap] = []
    held: list[tuple[Mapping[int, Mapping[str, int]], str]] = []
    for index, leaf in enumerate(leaves):
        for name, pod in gang.pod.items():
            free = leaf.free.get(name, 0)
            if (short := (leaf.slots + leaf.gain) * pod - free) > 0:
                gaps.append(_LeafGap(index, pod, free, short))
                held.append((leaf.tenants, name))
    rows = {row for leaf in leaves if leaf.gain for row in leaf.tenants}
    tenants = sorted(
        (tuple([e[row].get(name, 0) if row in e else 0 for e, name in held]), row) for row in rows
    )
    most = tuple([leaf.slots + leaf.gain for leaf in leaves])
    shape = LeafSetShape(most, tuple(gaps), tuple([frees for frees, _ in tenants]))
    return LeafSet(shape, tuple([row for _, row in tenants]), sum([leaf.slots for leaf in leaves]))
