"""This module lists the sets of tenants whose eviction makes room for more of a gang's pods at a leaf."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from operator import add, ge, sub

from reprieve.placement.capacities import LeafCapacity
from reprieve.placement.layout import Gang
from reprieve.search.bundles import Bundles

_MOST_SETS = 8
"""The most sets of tenants that are listed for one leaf and one number of pods."""
_MOST_GAINS = 8
"""The most numbers of pods for which sets are listed at one leaf."""


def bundles_of(
    gang: Gang, leaves: Sequence[LeafCapacity], missing: int, prices: Mapping[int, int]
) -> Bundles:
    """Return the bundles that make room for `missing` more pods. Only tenants with a price may be taken."""
    places, complete = [], True
    for leaf in leaves:
        tenants = [row for row in leaf.tenants if row in prices] if leaf.gain else []
        freed = {row: [leaf.tenants[row].get(name, 0) for name in gang.pod] for row in tenants}
        free = [leaf.free.get(name, 0) for name in gang.pod]
        at_most = [sum(each) for each in zip(free, *freed.values(), strict=True)]
        gain = min(gang.slots(dict(zip(gang.pod, at_most, strict=True))) - leaf.slots, missing)
        # A leaf with room for very many pods is tried at a few sizes, the largest among them.
        gains = range(gain, 0, -1 - max(gain - 1, 0) // _MOST_GAINS)
        complete &= len(gains) >= gain
        here = []
        for pods in gains:
            short = [
                (leaf.slots + pods) * each - have for each, have in zip(gang.pod.values(), free, strict=True)
            ]
            sets = list(islice(_sufficient(freed, short, prices), _MOST_SETS + 1))
            complete &= len(sets) <= _MOST_SETS
            here += [(pods, each) for each in sets[:_MOST_SETS]]
        places.append(here)
    return Bundles(places, missing, complete)


def _sufficient(
    freed: Mapping[int, Sequence[int]], short: Sequence[int], prices: Mapping[int, int]
) -> Iterator[tuple[int, ...]]:
    """Yield sets that free enough, cheap ones first. Each set that has no needless member is among them."""

    def worth(row: int) -> float:
        return sum(min(each / gap, 1) for each, gap in zip(freed[row], short, strict=True) if gap > 0)

    worths = {row: worth(row) for row in freed}
    rows = sorted((row for row in freed if worths[row]), key=lambda row: prices[row] / worths[row])
    backwards = (freed[row] for row in reversed(rows))
    rest = list(accumulate(backwards, lambda a, b: list(map(add, a, b)), initial=[0] * len(short)))[::-1]
    stack: list[tuple[int, tuple[int, ...], Sequence[int]]] = [(0, (), short)]
    while stack:
        position, taken, left = stack.pop()
        if max(left) <= 0:
            yield taken
        elif all(map(ge, rest[position], left)):
            row = rows[position]
            stack += (
                (position + 1, taken, left),
                (position + 1, (*taken, row), list(map(sub, left, freed[row]))),
            )
