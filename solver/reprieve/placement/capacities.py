"""This module works out what evictions could open up at each leaf, which bounds a search with placement."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from reprieve.placement.layout import Amounts, Gang, Leaf, LeafKey, LeafRequest, free_at
from reprieve.placement.requests import total

Tenants = Mapping[LeafKey, Mapping[int, Amounts]]
"""At each leaf, what each candidate uses there."""


def tenants_of(candidates: Iterable[tuple[int, Iterable[LeafRequest]]]) -> Tenants:
    tenants: dict[LeafKey, dict[int, Amounts]] = {}
    for row, leaf_requests in candidates:
        for leaf_request in leaf_requests:
            here = tenants.setdefault(leaf_request.leaf, {})
            here[row] = total([here[row], leaf_request.amounts]) if row in here else leaf_request.amounts
    return tenants


class LeafCapacity(NamedTuple):
    """The room that one leaf has for one gang, now and with its tenants gone."""

    leaf: Leaf
    free: Amounts
    tenants: Mapping[int, Amounts]
    slots: int
    """Pods that fit now."""
    gain: int
    """More pods that fit with every tenant gone, as far as the gang has use for them."""
    rate: tuple[int, int]
    """The most pods that can be gained for a number of evictions, as (pods, evictions)."""


def capacities(gang: Gang, used: Mapping[LeafKey, Amounts], tenants: Tenants) -> list[LeafCapacity]:
    """Return the leaves that could ever hold a pod of the gang."""
    found = []
    for key, leaf in gang.leaves.items():
        free, here = free_at(leaf, used), tenants.get(key, {})
        slots = min(gang.slots(free), gang.count)
        gain = min(gang.slots(total([free, *here.values()])), gang.count) - slots
        if slots or gain:
            rate = _best_rate(gang, free, here, slots, gain) if gain else (0, 1)
            found.append(LeafCapacity(leaf, free, here, slots, gain, rate))
    return found


def _best_rate(
    gang: Gang, free: Amounts, tenants: Mapping[int, Amounts], slots: int, gain: int
) -> tuple[int, int]:
    """Return the best ratio of pods gained to evictions, supposing that the largest tenants go first."""
    gained = [gain] * len(tenants)
    for name, amount in gang.pod.items():
        have = free.get(name, 0)
        if have < (slots + gain) * amount:
            largest = sorted((each.get(name, 0) for each in tenants.values()), reverse=True)
            for index, freed in enumerate(accumulate(largest)):
                gained[index] = min(gained[index], (have + freed) // amount - slots)
    useful = range(bisect_left(gained, 1), bisect_left(gained, gain) + 1)
    return max(((gained[index], index + 1) for index in useful), key=lambda rate: rate[0] / rate[1])


def credits(gang: Gang, leaves: Sequence[LeafCapacity]) -> list[dict[int, float]]:
    """Credit each candidate with pods, in several ways, each of which can only overrate a set.

    The first way counts evictions. Each other one follows a resource where that is short.
    """
    by_count: dict[int, float] = {}
    by_resource: dict[str, dict[int, float]] = {name: {} for name in gang.pod}
    ever_short: set[str] = set()
    for capacity in leaves:
        if not capacity.gain:
            continue
        rate = capacity.rate[0] / capacity.rate[1]
        for row in capacity.tenants:
            by_count[row] = by_count.get(row, 0) + rate
        for name, amount in gang.pod.items():
            short = (capacity.slots + 1) * amount - capacity.free.get(name, 0)
            if short > 0:
                ever_short.add(name)
            each = by_resource[name]
            for row, amounts in capacity.tenants.items():
                credit = _pods_for(amounts.get(name, 0), amount, short) if short > 0 else rate
                each[row] = each.get(row, 0) + min(credit, capacity.gain)
    return [by_count, *(by_resource[name] for name in sorted(ever_short))]


def _pods_for(freed: int, pod: int, short: int) -> float:
    """Return at least the pods that freeing this much gains, with a share of the room already free."""
    return (freed + max(pod - short, 0) * min(1, freed / short)) / pod
