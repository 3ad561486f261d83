"""This module tracks what is in use on the nodes, so that most jobs are placed without asking a policy."""

from collections.abc import Iterable, Sequence

from reprieve.kueue.greedy import Placer
from reprieve.placement.layout import Amounts, LeafKey, LeafRequest
from reprieve.placement.packing import FreeCapacity


class NodeCache:
    """This is the usage of every node. All cohort trees share one, as their flavors may share nodes."""

    def __init__(self) -> None:
        self._used: dict[LeafKey, Amounts] = {}
        self._changes: list[tuple[LeafRequest, int]] = []
        self._capacities: dict[Placer, tuple[FreeCapacity, int]] = {}
        """The room for some gangs, and how many of the changes it has seen."""
        self._alike: dict[Placer, Placer] = {}
        """The first placer with the same gangs, so that the queues share a capacity."""

    def shift(self, requests: Sequence[LeafRequest], sign: int) -> None:
        """Charge (+1) or release (-1) what a job uses."""
        for each in requests if sign else ():
            _shift(self._used, each, sign)
            self._changes.append((each, sign))

    def without(self, requests: Iterable[LeafRequest]) -> dict[LeafKey, Amounts]:
        used = self._used.copy()
        for each in requests:
            _shift(used, each, -1)
        return used

    def capacity(self, placer: Placer) -> FreeCapacity:
        """Return the room for some gangs now. It catches up with the changes, if they are few enough."""
        if placer not in self._alike:
            self._alike[placer] = next((e for e in self._capacities if e.gangs == placer.gangs), placer)
        placer = self._alike[placer]
        capacity, seen = self._capacities.get(placer, (None, 0))
        if capacity is None or len(self._changes) - seen > len(self._used):
            capacity, seen = placer.capacity(self._used.copy()), len(self._changes)
        for request, sign in self._changes[seen:]:
            capacity.shift([request], sign)
        self._capacities[placer] = capacity, len(self._changes)
        return capacity


def _shift(used: dict[LeafKey, Amounts], request: LeafRequest, sign: int) -> None:
    """Amounts are replaced, as capacities share them."""
    before = used.get(request.leaf, {})
    after = {name: before.get(name, 0) + sign * amount for name, amount in request.amounts.items()}
    used[request.leaf] = {**before, **after}
