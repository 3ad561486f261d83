"""This module finds new places for tenants that are moved out of a gang's way, by packing or with CP-SAT."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from reprieve.placement.capacities import tenants_of
from reprieve.placement.encoding import encode_placement
from reprieve.placement.layout import Amounts, Gang, LeafKey, LeafRequest, Spread, with_pods
from reprieve.placement.packing import FreeCapacity
from reprieve.placement.requests import total
from reprieve.search.cpsat import Linear, Model, Solution, negated

Usage = Mapping[LeafKey, Amounts]
Places = Mapping[int, Spread]
"""Where the pods of each moved tenant go, by its row."""


class Relocator:
    """The room that a cluster has today for tenants that are moved. It serves all problems of a decision."""

    def __init__(
        self,
        used: Usage,
        leaf_requests: Mapping[int, Sequence[LeafRequest]],
        gangs_of: Callable[[int], Sequence[Gang]],
    ) -> None:
        """`gangs_of` gives the pods that a tenant needs a place for, or none if it cannot be moved."""
        self._used, self._leaf_requests, self.gangs_of = used, leaf_requests, gangs_of
        self._rooms: dict[tuple[int, str], dict[LeafKey, int]] = {}
        self._spots: dict[int, list[list[LeafKey]]] = {}

    def pack(
        self, rows: Sequence[int], placed: Sequence[tuple[Gang, Mapping[LeafKey, int]]]
    ) -> Places | None:
        """Place these tenants beside the `placed` pods, the hardest first. This can miss a placement."""
        taken = {key for _, pods in placed for key in pods}
        if any(taken.isdisjoint(self._leaves_of([row])) for row in rows):
            return None
        touched, pods = taken | self._leaves_of(rows), self._pod_count(rows)
        used, places = with_pods(self._without(rows), placed), {}
        for row in sorted(rows, key=lambda row: min(map(self._ease, self.gangs_of(row)))):
            gangs = [
                self._narrowed(each, touched, pods, is_exhaustive=each.count > 1 and not each.required)
                for each in self.gangs_of(row)
            ]
            if (spread := FreeCapacity(gangs, used).pack()) is None:
                return None
            used, places[row] = with_pods(used, [(each, spread[each.name]) for each in gangs]), spread
        return places

    def encode(
        self, model: Model, gangs: Sequence[Gang], take: Mapping[int, int]
    ) -> Callable[[Solution], tuple[Spread, Places]]:
        """Require room for these gangs, and for each tenant that is taken, which must be in their way.

        Pods that are alike and may go anywhere are counted together, whichever tenant they belong to.
        """
        touched = {key for each in gangs for key in each.leaves} | self._leaves_of(take)
        pods, members = self._pod_count(take), dict[str, list[tuple[int, Gang]]]()
        alike: dict[object, str] = {}
        for row in take:
            for gang in self.gangs_of(row):
                name = f"{row}/{gang.name}"
                name = alike.setdefault(_shape(gang), name) if _is_loose(gang) else name
                members.setdefault(name, []).append((row, gang))
        moved, wanted = [], {}
        for name, own in members.items():
            (row, first), count = own[0], sum(gang.count for _, gang in own)
            narrowed = self._narrowed(first, touched, pods)
            required, group = first.required and not _is_loose(first), first.group and f"{row}/{first.group}"
            moved.append(replace(narrowed, name=name, count=count, required=required, group=group))
            wanted[name] = Linear.sum(Linear({take[row]: gang.count}) for row, gang in own)
        tenants = tenants_of((row, self._leaf_requests[row]) for row in take)
        variables = encode_placement(model, [*gangs, *moved], self._used, tenants, take, wanted)
        for row, taken in take.items():
            counts = (variables.pods[each.name].get(key) for each in gangs for key in self._leaves_of([row]))
            model.at_least(Linear({**{each: 1 for each in counts if each is not None}, taken: -1}), 0)
            if not self.gangs_of(row):
                model.any_of([negated(taken)])

        def read(solution: Solution) -> tuple[Spread, Places]:
            spread, places = variables(solution), dict[int, dict[str, dict[LeafKey, int]]]()
            for name, own in members.items():
                seats = (key for key, count in spread[name].items() for _ in range(count))
                for row, gang in (each for each in own if solution[take[each[0]]]):
                    here = places.setdefault(row, {})[gang.name] = {}
                    for key in islice(seats, gang.count):
                        here[key] = here.get(key, 0) + 1
            return {each.name: spread[each.name] for each in gangs}, places

        return read

    def movable(self, rows: Sequence[int], gangs: Sequence[Gang]) -> tuple[list[int], list[dict[int, float]]]:
        """Drop the tenants for whose pods there can be no room, whoever else is moved for these gangs.

        Also return, for each size of pod that room is scarce for, the part of that room that each one uses.
        """
        rows, before = [row for row in rows if self.gangs_of(row)], -1
        while len(rows) != before:
            before, parts = len(rows), []
            sizes = {(id(e.layout), str(e.pod)): e for row in rows for e in self.gangs_of(row)}
            for size in sizes.values():
                free = sum(self._room(replace(size, leaves=size.layout.leaves)).values())
                needs = {row: sum(e.count for e in self.gangs_of(row) if _covers(e, size)) for row in rows}
                if free < sum(needs.values()):
                    uses = {row: needs[row] - gain for row, gain in self._gains(rows, gangs, size)}
                    most = free - sum(each for each in uses.values() if each < 0)
                    rows = [row for row in rows if uses[row] <= most]
                    parts.append({row: uses[row] / most for row in rows if uses[row] > 0})
        return rows, parts

    def _gains(self, rows: Sequence[int], gangs: Sequence[Gang], size: Gang) -> Iterator[tuple[int, int]]:
        """Yield the most room for pods of one size that moving each tenant adds, as the gang takes some."""
        emptied, leaves = self._without(rows), size.layout.leaves
        for row in rows:
            gains, losses = 0, []
            for key in self._leaves_of([row]):
                capacity = leaves[key].capacity if key in leaves else {}
                today = size.slots_beside(capacity, self._used.get(key, {}))
                gains += (most := size.slots_beside(capacity, emptied[key])) - today
                guests = (total([emptied[key], each.pod]) for each in gangs if key in each.leaves)
                losses += [most - max(size.slots_beside(capacity, each), today) for each in guests]
            yield row, gains - min(losses, default=0)

    def _narrowed(
        self, gang: Gang, touched: Collection[LeafKey], pods: int, *, is_exhaustive: bool = False
    ) -> Gang:
        """Leave a moved gang only leaves that it may need, when `pods` are moved in all.

        If that many spots hold it that nobody leaves or enters, one of them always stays free for it.
        """
        spots = (each for each in self._spots_for(gang) if not any(key in touched for key in each))
        clear = [] if is_exhaustive else list(islice(spots, pods))
        keys = (
            {key for each in clear for key in each} if len(clear) == pods else {*self._room(gang), *touched}
        )
        leaves = sorted((gang.leaves[key] for key in keys if key in gang.leaves), key=lambda each: each.path)
        return replace(gang, leaves={each.key: each for each in leaves})

    def _spots_for(self, gang: Gang) -> list[list[LeafKey]]:
        """Return the leaves that hold a loose pod today, or the domains that hold a gang, fullest first."""
        if id(gang) not in self._spots:
            room, spots = self._room(gang), dict[object, list[LeafKey]]()
            is_loose, is_plain = _is_loose(gang), not gang.layers and not gang.group
            for key in room if is_plain else ():
                spots.setdefault(key if is_loose else gang.domain(gang.leaves[key]), []).append(key)
            sized = sorted((sum(room[key] for key in each), each) for each in spots.values())
            self._spots[id(gang)] = [each for slots, each in sized if is_loose or slots >= gang.count]
        return self._spots[id(gang)]

    def _room(self, gang: Gang) -> Mapping[LeafKey, int]:
        """Return the leaves that hold pods of a gang today, and how many."""
        if (shape := _shape(gang)) not in self._rooms:
            slots = (
                (k, gang.slots_beside(e.capacity, self._used.get(k, {}))) for k, e in gang.leaves.items()
            )
            self._rooms[shape] = {key: each for key, each in slots if each}
        return self._rooms[shape]

    def _ease(self, gang: Gang) -> tuple[bool, int, int]:
        return _is_loose(gang), len(self._room(gang)), -sum(gang.pod.values())

    def _pod_count(self, rows: Iterable[int]) -> int:
        return sum(gang.count for row in rows for gang in self.gangs_of(row))

    def _leaves_of(self, rows: Iterable[int]) -> set[LeafKey]:
        return {each.leaf for row in rows for each in self._leaf_requests[row]}

    def _without(self, rows: Iterable[int]) -> Usage:
        used = dict(self._used)
        for each in (one for row in rows for one in self._leaf_requests[row]):
            used[each.leaf] = total([used[each.leaf], {name: -held for name, held in each.amounts.items()}])
        return used


def _shape(gang: Gang) -> tuple[int, str]:
    """Return a key that gangs share if their pods are alike and may use the same leaves."""
    is_unrestricted = len(gang.leaves) == len(gang.layout.leaves)
    return id(gang.layout.leaves if is_unrestricted else gang.leaves), str(gang.pod)


def _is_loose(gang: Gang) -> bool:
    """Whether each of its pods may go to any leaf, wherever the others are."""
    return not gang.layers and not gang.group and (gang.count == 1 or not gang.required)


def _covers(gang: Gang, size: Gang) -> bool:
    """Whether each pod of a gang takes up the room for a pod of this size."""
    return gang.layout is size.layout and all(
        gang.pod.get(name, 0) >= each for name, each in size.pod.items()
    )
