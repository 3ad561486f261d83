"""This module bounds what victims free in each queue, for rules L3, L4 and Q2, and condition S."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.search.cpsat import Linear, Model
from reprieve.yunikorn.preemptor import Slot
from reprieve.yunikorn.table import Table


def rows_of(take: Mapping[int, int]) -> Ints:
    return np.fromiter(take, dtype=np.int64, count=len(take))


def weighted(take: Mapping[int, int], amounts: Ints) -> Linear:
    return Linear(
        {variable: each for variable, each in zip(take.values(), amounts.tolist(), strict=True) if each}
    )


class FreedAmounts:
    """This adds up what victims free in each queue.

    The search adds one victim at a time, so the last sum is kept and extended.
    """

    def __init__(self, table: Table) -> None:
        self._partition = table.partition
        self._victims: tuple[int, ...] = ()
        self._freed: dict[Slot, int] = {}

    def of(self, victims: Sequence[int]) -> Mapping[Slot, int]:
        """The answer holds until the next call."""
        if tuple(victims[: len(self._victims)]) != self._victims:
            self._victims, self._freed = (), {}
        for row in victims[len(self._victims) :]:
            pod = self._partition.pods[row]
            for path in self._partition.queues[pod.queue].lineage:
                for name, amount in pod.resource.items():
                    self._freed[path, name] = self._freed.get((path, name), 0) + amount
        self._victims = tuple(victims)
        return self._freed


@dataclass(frozen=True)
class FreedLimits:
    """These are the least (floors) and the most (ceilings) that victims may free, by queue and type."""

    table: Table
    floors: Mapping[Slot, int] = field(default_factory=dict)
    ceilings: Mapping[Slot, int] = field(default_factory=dict)

    def reaches_floors(self, freed: Mapping[Slot, int]) -> bool:
        return all(freed.get(slot, 0) >= amount for slot, amount in self.floors.items())

    def passes_ceiling(self, freed: Mapping[Slot, int]) -> bool:
        return any(amount > self.ceilings.get(slot, amount) for slot, amount in freed.items())

    def fit_alone(self, rows: Ints) -> Bools:
        """Mark the pods that pass no ceiling by themselves."""
        fit = np.ones(len(rows), dtype=bool)
        for name in {name for _, name in self.ceilings}:
            lowest = [
                min(self.ceilings.get((path, name), 2**63 - 1) for path in queue.lineage)
                for queue in self.table.partition.queues.values()
            ]
            fit &= self.table.amounts(name)[rows] <= np.array(lowest)[self.table.queue[rows]]
        return fit

    def cover(self, rows: Ints) -> Floats:
        parts = [self.table.held(*slot, rows) / float(amount) for slot, amount in self.floors.items()]
        return np.array(parts, dtype=float).reshape(len(parts), len(rows))

    def encode(self, model: Model, take: Mapping[int, int]) -> None:
        rows = rows_of(take)
        for slot, amount in self.floors.items():
            model.at_least(weighted(take, self.table.held(*slot, rows)), amount)
        for slot, amount in self.ceilings.items():
            model.at_most(weighted(take, self.table.held(*slot, rows)), amount)


def twins(table: Table, row: int, others: Ints, types: Sequence[str]) -> Bools:
    """Mark the pods that no rule on queues can tell from this one."""
    same: Bools = table.queue[others] == table.queue[row]
    for name in types:
        same &= table.amounts(name)[others] == table.amounts(name)[row]
    return same
