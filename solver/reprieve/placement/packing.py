"""This module tracks the room for gangs while workloads come and go, and packs the gangs into it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from reprieve.placement.descent import Capacity, Path, descend
from reprieve.placement.layout import Amounts, Gang, LeafKey, LeafRequest, Spread
from reprieve.placement.requests import total

_NOTHING: Amounts = {}


class _Tally:
    """How many pods of one gang each leaf and each domain could take, were the gang alone."""

    def __init__(self, gang: Gang, used: Mapping[LeafKey, Amounts]) -> None:
        self.gang = gang
        self._used, self._shifted = used, dict[LeafKey, dict[str, int]]()
        self.slots = {k: gang.slots_beside(e.capacity, used.get(k, _NOTHING)) for k, e in gang.leaves.items()}
        self.fitting: set[Path] = set()
        """The domains that could hold the whole gang."""
        self.in_domain: dict[Path, int] = {}
        self.open: dict[Path, set[LeafKey]] = {}
        """In each domain, the leaves with room for a pod."""
        self._in_layer: dict[Path, int] = {}
        for key, slots in self.slots.items():
            if slots:
                self._gain(key, slots)

    def shift(self, leaf_request: LeafRequest, sign: int) -> None:
        key = leaf_request.leaf
        if (used := self._shifted.get(key)) is None:
            used = self._shifted[key] = dict(self._used.get(key, _NOTHING))
        for resource, amount in leaf_request.amounts.items():
            used[resource] = used.get(resource, 0) + sign * amount
        if gained := self.gang.slots_beside(self.gang.leaves[key].capacity, used) - self.slots[key]:
            self.slots[key] += gained
            self._gain(key, gained)

    def slots_with(self, key: LeafKey, *others: Amounts) -> int:
        """Return how many pods fit at a leaf once it has these too."""
        used = self._shifted.get(key) or self._used.get(key, _NOTHING)
        capacity = self.gang.leaves[key].capacity
        return self.gang.slots_beside(capacity, total([self.gang.seen(capacity, used), *others]))

    def _gain(self, key: LeafKey, pods: int) -> None:
        """Each layer, from the innermost out, passes on only whole slices."""
        gang = self.gang
        leaf = gang.leaves[key]
        for level, size in reversed(gang.layers):
            domain = leaf.path[: level + 1]
            before = self._in_layer.get(domain, 0)
            self._in_layer[domain] = before + pods
            pods = ((before + pods) // size - before // size) * size
        domain = gang.domain(leaf)
        if self.slots[key]:
            self.open.setdefault(domain, set()).add(key)
        else:
            self.open[domain].remove(key)
        capacity = self.in_domain[domain] = self.in_domain.get(domain, 0) + pods
        if capacity >= gang.count:
            self.fitting.add(domain)
        else:
            self.fitting.discard(domain)


class FreeCapacity:
    """The free room on the nodes for some gangs, kept up to date as victims are taken and given back."""

    def __init__(self, gangs: Sequence[Gang], used: Mapping[LeafKey, Amounts]) -> None:
        self._tallies = [_Tally(gang, used) for gang in gangs]
        groups: dict[str | int, list[_Tally]] = {}
        for index, tally in enumerate(self._tallies):
            groups.setdefault(tally.gang.group or index, []).append(tally)
        self._groups = [sorted(each, key=lambda tally: tally.gang.leads) for each in groups.values()]

    def shift(self, leaf_requests: Iterable[LeafRequest], sign: int, *, across_layouts: bool = True) -> None:
        """Add (+1) or release (-1) usage. A host that two layouts share is normally freed in both."""
        for leaf_request in leaf_requests:
            for tally in self._tallies:
                if leaf_request.leaf in tally.slots and (
                    across_layouts or leaf_request.layout == tally.gang.layout.name
                ):
                    tally.shift(leaf_request, sign)

    def holds_each(self) -> bool:
        """Whether each gang would fit alone, and each group of workers beside its leader."""
        return all(map(_holds, self._groups))

    def packs(self) -> bool:
        is_pair = len(self._groups) == 1 and _is_plain_pair(self._groups[0])
        decided = len(self._tallies) == 1 or (is_pair and not self._tallies[0].gang.seats_first)
        return self.holds_each() and (decided or self.pack() is not None)

    def pack(self) -> Spread | None:
        """Place the groups one after another. With several, this can miss a placement that exists."""
        if not self.holds_each():
            return None
        spread: dict[str, Mapping[LeafKey, int]] = {}
        placed: dict[LeafKey, Counter[str]] = {}
        for group in self._groups:
            domains = _common_domains(group)
            for tally, leader in _in_turn(group):
                found = descend(tally.gang, _capacities(tally, leader, domains, placed))
                if found is None:
                    return None
                for each, pods in zip(filter(None, (tally, leader)), found, strict=False):
                    gang = each.gang
                    spread[gang.name] = {gang.layout.key(path): count for path, count in pods.items()}
                    for key, count in spread[gang.name].items():
                        taken = {name: amount * count for name, amount in gang.pod.items()}
                        placed.setdefault(key, Counter()).update(taken)
                        domains = {gang.domain(gang.leaves[key])}
        return spread


def _is_plain_pair(group: Sequence[_Tally]) -> bool:
    return len(group) == 2 and group[1].gang.leads and group[1].gang.count == 1 and not group[0].gang.layers


def _holds(group: Sequence[_Tally]) -> bool:
    domains = _common_domains(group)
    if not (domains and _is_plain_pair(group)):
        return bool(domains)
    workers, leader = group
    for domain in domains:
        spare = workers.in_domain[domain] - workers.gang.count
        for key in leader.open[domain]:
            pods = workers.slots.get(key, 0)
            if pods <= spare or pods - workers.slots_with(key, leader.gang.pod) <= spare:
                return True
    return False


def _common_domains(group: Sequence[_Tally]) -> set[Path]:
    return reduce(set.intersection, [each.fitting for each in group])


def _in_turn(group: Sequence[_Tally]) -> Iterator[tuple[_Tally, _Tally | None]]:
    """Yield a group's gangs in the order of placing. A leader of one pod comes with its workers."""
    last = group[-1]
    leader = last if group[1:] and last.gang.leads and last.gang.count == 1 else None
    yield group[0], leader
    yield from ((each, None) for each in group[1:] if each is not leader)


def _capacities(
    tally: _Tally, leader: _Tally | None, domains: set[Path], placed: Mapping[LeafKey, Amounts]
) -> dict[Path, Capacity]:
    """Return the room at each leaf of these domains that has any, after the pods placed so far."""
    gang, capacities = tally.gang, {}
    for key, pods in _slots_left(tally, domains, placed):
        capacities[gang.leaves[key].path] = Capacity(pods)
    if leader is None:
        return capacities
    if gang.seats_first:  # Even a leaf with no room can lead it astray.
        capacities = {
            e.path: Capacity(0) for e in gang.layout.leaves.values() if gang.domain(e) in domains
        } | capacities
    for key, _ in _slots_left(leader, domains, placed):
        path = leader.gang.leaves[key].path
        pods = capacities[path].pods if path in capacities else 0
        beside = tally.slots_with(key, placed.get(key, _NOTHING), leader.gang.pod) if pods else 0
        capacities[path] = Capacity(pods, beside)
    return capacities


def _slots_left(
    tally: _Tally, domains: set[Path], placed: Mapping[LeafKey, Amounts]
) -> Iterator[tuple[LeafKey, int]]:
    for key in (key for domain in domains for key in tally.open.get(domain, ())):
        if left := tally.slots_with(key, placed[key]) if key in placed else tally.slots[key]:
            yield key, left
