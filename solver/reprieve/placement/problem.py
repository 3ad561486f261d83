"""This is the placement side of a search problem: where the gangs may go, and who is in the way."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.placement.bundles import bundles_of
from reprieve.placement.capacities import LeafCapacity, Tenants, capacities, credits, tenants_of
from reprieve.placement.encoding import encode_placement
from reprieve.placement.layout import Amounts, Gang, LeafKey, LeafRequest, Spread
from reprieve.placement.packing import FreeCapacity
from reprieve.placement.simpler import Usable, simplified
from reprieve.placement.slice_costs import SliceCosts
from reprieve.search.bundles import Bundles
from reprieve.search.cpsat import Model, Solution
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.passes import DOMAINS
from reprieve.search.pricing import Pricer
from reprieve.search.problem import Cutoff, NoPlan

Usage = Mapping[LeafKey, Amounts]


class PlacementProblem:
    """The problem of finding nodes for some gangs, each within the leaves that are open to it."""

    def __init__(
        self,
        usable: Sequence[tuple[Gang, Sequence[LeafCapacity]]],
        used: Usage,
        leaf_requests: Mapping[int, Sequence[LeafRequest]],
    ) -> None:
        self._usable, self._used, self._leaf_requests = usable, used, leaf_requests
        self._gone: set[int] = set()
        self.gangs = [
            replace(gang, leaves={each.leaf.key: each.leaf for each in leaves}) for gang, leaves in usable
        ]
        # Room that no gang could use alone may still be what lets two of them share a leaf.
        shared = len(usable) > 1
        in_the_way = {
            row for _, leaves in usable for each in leaves if each.gain or shared for row in each.tenants
        }
        self.rows: Ints = np.array(sorted(in_the_way), dtype=np.int64)

    def tenants(self) -> Ints:
        """Return the candidates at any leaf that a gang may get, also those that are not in its way."""
        rows = {row for _, leaves in self._usable for each in leaves for row in each.tenants}
        return np.array(sorted(rows), dtype=np.int64)

    def cover(self, rows: Ints) -> Floats:
        """Return at least the part of each gang's missing pods that each candidate makes room for."""
        lines = []
        for gang, leaves in self._usable:
            if (missing := _missing_pods(gang, leaves)) > 0:
                for credit in credits(gang, leaves):
                    line = np.zeros(len(rows))
                    line[rows.searchsorted(list(credit))] = list(credit.values())
                    lines.append(line / missing)
        return np.array(lines).reshape(len(lines), len(rows))

    def bundles(self, rows: Ints, prices: Ints) -> Bundles | None:
        """Return the bundles for the gang that misses most pods. The others may need more victims."""
        gang, leaves = max(self._simpler, key=lambda each: _missing_pods(*each))
        if (missing := _missing_pods(gang, leaves)) <= 0:
            return None
        return bundles_of(gang, leaves, missing, dict(zip(rows.tolist(), prices[rows].tolist(), strict=True)))

    @cached_property
    def pricer(self) -> Pricer | None:
        """The cheapest room for the largest gang in slices or a group. Others may need more victims."""
        both = zip(self._simpler, self.gangs, strict=True)
        priced = [simpler for simpler, gang in both if gang.layers or (gang.group and not gang.leads)]
        return SliceCosts(*max(priced, key=lambda each: each[0].count)).cheapest if priced else None

    def place(self, victims: Sequence[int]) -> Spread | NoPlan:
        """Only the victims that differ from the last call's are shifted, which in a search are few."""
        gone = set(victims)
        for row in gone ^ self._gone:
            self._free.shift(self._leaf_requests[row], -1 if row in gone else +1)
        self._gone = gone
        return (self._free.pack() or NoPlan.UNSURE) if self._free.holds_each() else NoPlan.SHORT

    def encode(self, model: Model, take: Mapping[int, int]) -> Callable[[Solution], Spread]:
        tenants = tenants_of((row, self._leaf_requests[row]) for row in take)
        return encode_placement(model, self.gangs, self._used, tenants, take)

    @cached_property
    def _simpler(self) -> Sequence[Usable]:
        return simplified(self._usable, self._used)

    @cached_property
    def _free(self) -> FreeCapacity:
        return FreeCapacity(self.gangs, self._used)


def placement_problems(
    gangs: Sequence[Gang],
    used: Usage,
    leaf_requests: Mapping[int, Sequence[LeafRequest]],
    passes_off: frozenset[str],
    cutoff: Cutoff,
) -> Iterator[PlacementProblem]:
    """Yield problems that between them hold every placement, the most promising first."""
    tenants: Tenants = tenants_of(leaf_requests.items())
    usable: list[tuple[Gang, Sequence[LeafCapacity]]] = []
    for gang in gangs:
        cutoff.check_time()
        usable.append((gang, capacities(gang, used, tenants)))
    required = [index for index, gang in enumerate(gangs) if gang.required]
    if not required or DOMAINS in passes_off:
        yield PlacementProblem(usable, used, leaf_requests)
        return
    split = max(required, key=lambda index: gangs[index].count)
    gang = gangs[split]
    domains: dict[tuple[str, ...], list[LeafCapacity]] = {}
    for capacity in usable[split][1]:
        domains.setdefault(gang.domain(capacity.leaf), []).append(capacity)
    large = [each for each in domains.values() if sum(s.slots + s.gain for s in each) >= gang.count]
    for leaves in sorted(large, key=lambda each: _evictions_guessed(gang, each)):
        domain = gang.domain(leaves[0].leaf)
        here = [
            (gang, leaves) if each is gang else _beside(each, others, gang, domain) for each, others in usable
        ]
        yield PlacementProblem(here, used, leaf_requests)


def _beside(
    gang: Gang, leaves: Sequence[LeafCapacity], fixed: Gang, domain: tuple[str, ...]
) -> tuple[Gang, Sequence[LeafCapacity]]:
    """A gang of the same group must stay in the same domain."""
    if gang.group and gang.group == fixed.group:
        return gang, [each for each in leaves if gang.domain(each.leaf) == domain]
    return gang, leaves


def any_placement(gangs: Sequence[Gang], used: Usage, cutoff: Cutoff) -> Spread | None:
    """Return a placement with nobody evicted, if there is one."""
    room = FreeCapacity(gangs, used)
    if not room.holds_each():
        return None
    if spread := room.pack():
        return spread
    model = Model(cutoff.deadline)
    read = encode_placement(model, gangs, used, {}, {})
    solution = model.solve()
    if not solution.finished:
        raise OutOfTimeError
    return None if solution.values is None else read(solution)


def _missing_pods(gang: Gang, leaves: Sequence[LeafCapacity]) -> int:
    room: Counter[tuple[str, ...]] = Counter()
    for each in leaves:
        room[gang.domain(each.leaf)] += each.slots
    return gang.count - max(room.values(), default=0)


def _evictions_guessed(gang: Gang, leaves: Sequence[LeafCapacity]) -> float:
    missing, evictions = _missing_pods(gang, leaves), 0.0
    for price, gain in sorted((e.rate[1] / e.rate[0], e.gain) for e in leaves if e.gain):
        evictions += price * max(0, min(gain, missing))
        missing -= gain
    return evictions
