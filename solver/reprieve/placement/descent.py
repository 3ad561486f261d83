"""This module places one gang from the top of a topology down to its leaves, as Kueue does.

It follows `findTopologyAssignment` in Kueue's `cache/scheduler/tas_flavor_snapshot.go`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reprieve.placement.layout import Gang

Path = tuple[str, ...]
Pods = Mapping[Path, int]


class Capacity(NamedTuple):
    """How many pods, or slices, a domain could take."""

    pods: int
    led: int | None = None
    """The same once it seats the leader. None if it cannot, or there is no leader."""


class _Domain(NamedTuple):
    """One domain of a topology, such as a rack, with its room for the gang."""

    path: Path
    capacity: Capacity
    units: Capacity
    """Its room in whatever is being shared out at its level."""


class _Share(NamedTuple):
    """The units that each chosen domain gets, and the one that seats the leader."""

    units: dict[Path, int]
    leader: Path | None = None


def descend(gang: Gang, leaves: Mapping[Path, Capacity]) -> tuple[Pods, Pods] | None:
    """Return the pods at each leaf and the leader's place, or None if there is no room for them.

    The gang has a leader if some leaf could seat one. With `seats_first`, Kueue may find room and then lose
    its way, and both are empty.
    """
    levels = _roll_up(gang, leaves)
    slice_level = gang.layers[0].level if gang.layers else len(levels) - 1
    slices, led = gang.count // gang.slice_size, any(capacity.led is not None for capacity in leaves.values())
    fullest = gang.packing == "fullest"
    level, first = gang.level, led and gang.seats_first
    while not (share := _tightest(levels[level], slices, led)):
        if gang.required:
            return None
        if level == 0 or gang.packing != "climb":
            if not (share := _spread(levels[level], slices, led, fullest, first)):
                return None
            break
        level -= 1
    if first and level == len(levels) - 1 and _lures(levels[level], slices, share, fullest):
        share = None
    while share and level < slice_level:
        level += 1
        pool = _in_order([each for each in levels[level] if each.path[:-1] in share.units], fullest)
        if first:
            share = _seat_first(pool, slices, fullest, are_leaves=level == len(levels) - 1)
        else:
            share = _divide(pool, slices, led, fullest)
    if share is None:
        return ({}, {}) if first else None
    pods = _Share({path: units * gang.slice_size for path, units in share.units.items()}, share.leader)
    for level in range(slice_level + 1, len(levels)):
        if (inner := _within_slices(pods, levels[level], _unit(gang, level), fullest)) is None:
            return None
        pods = inner
    workers = {path: count for path, count in pods.units.items() if count}
    return workers, {pods.leader: 1} if pods.leader else {}


def _unit(gang: Gang, level: int) -> int:
    """Return the size of the next layer at or below a level."""
    return next((layer.size for layer in gang.layers if layer.level >= level), 1)


def _roll_up(gang: Gang, leaves: Mapping[Path, Capacity]) -> list[list[_Domain]]:
    """Return the domains of each level. Down to the first layer their units are its slices.

    The levels above the gang's own are left empty, unless it may climb to them.
    """
    last = len(gang.layout.levels) - 1
    slice_level = gang.layers[0].level if gang.layers else last
    size = _unit(gang, last)
    levels = [[_Domain(path, capacity, _whole(capacity, size)) for path, capacity in leaves.items()]]
    top = 0 if gang.packing == "climb" and not gang.required else gang.level
    for level in range(last - 1, top - 1, -1):
        families: dict[Path, list[_Domain]] = {}
        for child in levels[0]:
            families.setdefault(child.path[:-1], []).append(child)
        parents, inner = [], _unit(gang, level + 1)
        for path, children in families.items():
            units = _together([each.units for each in children])
            if level < slice_level:
                capacity = _together([each.capacity for each in children]) if gang.layers else units
            else:
                capacity = Capacity(units.pods * inner, units.led and units.led * inner)
                units = _whole(capacity, _unit(gang, level))
            parents.append(_Domain(path, capacity, units))
        levels.insert(0, parents)
    return [[] for _ in range(top)] + levels


def _whole(capacity: Capacity, size: int) -> Capacity:
    return capacity if size == 1 else Capacity(capacity.pods // size, capacity.led and capacity.led // size)


def _together(capacities: Sequence[Capacity]) -> Capacity:
    """The leader sits where it costs the least."""
    pods = sum([each.pods for each in capacities])
    losses = [each.pods - each.led for each in capacities if each.led is not None]
    return Capacity(pods, pods - min(losses) if losses else None)


def _in_order(domains: Iterable[_Domain], fullest: bool) -> list[_Domain]:
    sign = 1 if fullest else -1
    return sorted(domains, key=lambda each: (sign * each.units.pods, each.capacity.pods, each.path))


def _tightest(domains: Iterable[_Domain], units: int, led: bool) -> _Share | None:
    """Give everything to the domain with the least room that holds it."""
    side = 1 if led else 0
    sizes = ((each.units[side], each.capacity[side], each.path) for each in domains)
    best = min((each for each in sizes if each[0] is not None and each[0] >= units), default=None)
    return best and _Share({best[2]: units}, best[2] if led else None)


def _spread(domains: Sequence[_Domain], units: int, led: bool, fullest: bool, first: bool) -> _Share | None:
    """Share out among the domains of a level, none of which holds everything."""
    order = _in_order(domains, fullest)
    if not led:
        return _fill(order, units)
    sign = 1 if fullest else -1
    by_capacity_beside_leader = sorted(
        domains, key=lambda each: (sign * (each.units.led or 0), each.capacity.led or 0, each.path)
    )
    leader = _leader_domain(by_capacity_beside_leader, 0 if first else units)
    return leader and _fill_after(leader, order, units)


def _divide(order: Sequence[_Domain], units: int, led: bool, fullest: bool) -> _Share | None:
    """Share out among the children of domains that are already chosen."""
    if not led:
        return _fill(order, units)
    leader = _leader_domain(order, units)
    if leader and not fullest and (leader.units.led or 0) >= units:
        able = [each for each in (leader, *order) if each.units.led is not None and each.units.led >= units]
        leader = min(able, key=lambda each: each.units.led or 0)
    return leader and _fill_after(leader, order, units)


def _lures(leaves: Sequence[_Domain], units: int, share: _Share, fullest: bool) -> bool:
    """Whether `seats_first` prefers a leaf that holds all the workers, and has no room for the leader too."""
    seating = [each for each in leaves if each.units.led is not None]
    if fullest:
        order = sorted(seating, key=lambda each: (each.units.led, each.path))
        chosen = next((each for each in (*order, *leaves) if each.units.pods >= units), None)
        return chosen is not None and (chosen.units.led or 0) < units
    [best] = [each.units.led or 0 for each in seating if each.path == share.leader]
    return any(each.units.led is None and units <= each.units.pods < best for each in leaves)


def _seat_first(order: Sequence[_Domain], units: int, fullest: bool, *, are_leaves: bool) -> _Share | None:
    """Share out in order until the leader has a seat. Of those that lack one, only a leaf takes workers."""

    def beside(domain: _Domain) -> int:
        return domain.units.pods if domain.units.led is None and are_leaves else domain.units.led or 0

    chosen: dict[Path, int] = {}
    for position, domain in enumerate(order):
        taker = domain
        if not fullest and domain.units.led is not None and domain.units.led >= units:
            taker = min((each for each in order[position:] if beside(each) >= units), key=beside)
        chosen[taker.path] = min(beside(taker), units)
        units -= chosen[taker.path]
        if taker.units.led is not None:
            rest = _fill(order[position + 1 :], units) if units else _Share({})
            return rest and _Share(chosen | rest.units, taker.path)
    return None


def _within_slices(pods: _Share, children: Iterable[_Domain], size: int, fullest: bool) -> _Share | None:
    """Below the first layer each domain splits its own pods, among its fullest children first."""
    families: dict[Path, list[_Domain]] = {path: [] for path in pods.units}
    for child in sorted(children, key=lambda each: (each.capacity.pods, each.path)):
        if child.path[:-1] in families:
            families[child.path[:-1]].append(child)
    split: dict[Path, int] = {}
    leader = None
    for path, family in families.items():
        if pods.units[path] or path == pods.leader:
            share = _divide(family, pods.units[path] // size, path == pods.leader, fullest)
            if share is None:
                return None
            split |= {child: units * size for child, units in share.units.items()}
            leader = leader or share.leader
    return _Share(split, leader)


def _leader_domain(order: Sequence[_Domain], units: int) -> _Domain | None:
    """Return the first domain where the leader leaves enough room overall."""
    spare = sum(each.units.pods for each in order) - units
    able = (
        each for each in order if each.units.led is not None and each.units.pods - each.units.led <= spare
    )
    return next(able, None)


def _fill_after(leader: _Domain, order: Sequence[_Domain], units: int) -> _Share | None:
    beside = min(leader.units.led or 0, units)
    others = [each for each in order if each is not leader]
    rest = _fill(others, units - beside) if beside < units else _Share({})
    return rest and _Share({leader.path: beside, **rest.units}, leader.path)


def _fill(order: Sequence[_Domain], units: int) -> _Share | None:
    """Fill domains in order, and give the last units to the tightest of those left that holds them."""
    chosen: dict[Path, int] = {}
    for position, domain in enumerate(order):
        if domain.units.pods >= units and (last := _tightest(order[position:], units, False)):
            return _Share(chosen | last.units)
        chosen[domain.path] = domain.units.pods
        units -= domain.units.pods
    return None
