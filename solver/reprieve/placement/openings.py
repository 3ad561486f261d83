"""What evictions could open up at each site: the bounds of a search with placement."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from reprieve.placement.layout import Amounts, Gang, Site, SiteKey, Spot, free_at
from reprieve.placement.requests import total

Tenants = Mapping[SiteKey, Mapping[int, Amounts]]
"""At each site, what each candidate uses there."""


def tenants_of(candidates: Iterable[tuple[int, Iterable[Spot]]]) -> Tenants:
    tenants: dict[SiteKey, dict[int, Amounts]] = {}
    for row, spots in candidates:
        for spot in spots:
            here = tenants.setdefault(spot.site, {})
            here[row] = total([here[row], spot.amounts]) if row in here else spot.amounts
    return tenants


@dataclass(frozen=True, slots=True)
class Opening:
    """One site, as one gang sees it."""

    site: Site
    free: Amounts
    tenants: Mapping[int, Amounts]
    slots: int
    """Pods that fit now."""
    gain: int
    """More pods that fit with every tenant gone, as far as the gang has use for them."""
    rate: tuple[int, int]
    """The most pods that can be gained for a number of evictions, as (pods, evictions)."""


def openings(gang: Gang, used: Mapping[SiteKey, Amounts], tenants: Tenants) -> list[Opening]:
    """Return the sites that could ever hold a pod of the gang."""
    found = []
    for key, site in gang.sites.items():
        free, here = free_at(site, used), tenants.get(key, {})
        slots = min(gang.slots(free), gang.count)
        gain = min(gang.slots(total([free, *here.values()])), gang.count) - slots
        if slots or gain:
            rate = _best_rate(gang, free, here, slots, gain) if gain else (0, 1)
            found.append(Opening(site, free, here, slots, gain, rate))
    return found


def _best_rate(
    gang: Gang, free: Amounts, tenants: Mapping[int, Amounts], slots: int, gain: int
) -> tuple[int, int]:
    """For each number of evictions, suppose that the largest tenant in every resource goes."""
    reach = [gain] * len(tenants)
    for name, amount in gang.pod.items():
        have = free.get(name, 0)
        if have < (slots + gain) * amount:
            largest = sorted((each.get(name, 0) for each in tenants.values()), reverse=True)
            for index, freed in enumerate(accumulate(largest)):
                reach[index] = min(reach[index], (have + freed) // amount - slots)
    useful = range(bisect_left(reach, 1), bisect_left(reach, gain) + 1)
    return max(((reach[index], index + 1) for index in useful), key=lambda rate: rate[0] / rate[1])


def credits(gang: Gang, sites: Sequence[Opening]) -> list[dict[int, float]]:
    """Credit each candidate with pods, in several ways, each of which can only overrate a set.

    The first way counts evictions. Each other one follows a resource where that is short.
    """
    by_count: dict[int, float] = {}
    by_resource: dict[str, dict[int, float]] = {name: {} for name in gang.pod}
    ever_short: set[str] = set()
    for opening in sites:
        if not opening.gain:
            continue
        rate = opening.rate[0] / opening.rate[1]
        for row in opening.tenants:
            by_count[row] = by_count.get(row, 0) + rate
        for name, amount in gang.pod.items():
            short = (opening.slots + 1) * amount - opening.free.get(name, 0)
            if short > 0:
                ever_short.add(name)
            each = by_resource[name]
            for row, amounts in opening.tenants.items():
                credit = _pods_for(amounts.get(name, 0), amount, short) if short > 0 else rate
                each[row] = each.get(row, 0) + min(credit, opening.gain)
    return [by_count, *(by_resource[name] for name in sorted(ever_short))]


def _pods_for(freed: int, pod: int, short: int) -> float:
    """What is freed, plus a share of the spare room that the next pod would bring into use."""
    return (freed + max(pod - short, 0) * min(1, freed / short)) / pod
