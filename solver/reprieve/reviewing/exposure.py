"""This module compares who could evict whom in two states of a cluster."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, Protocol

import numpy as np

from reprieve.common.arrays import Floats
from reprieve.diagnosis.phrases import listed
from reprieve_models.reviews import ProtectionChange

SAFE, OPEN = np.inf, -np.inf
_CHANGES: Sequence[tuple[Literal["gains", "loses"], str]] = (
    ("gains", "can be evicted only at a higher priority by"),
    ("gains", "can no longer be evicted by"),
    ("loses", "can now be evicted at a lower priority by"),
    ("loses", "can now be evicted by"),
)
"""The ways in which a workload's protection can change, in the order of the report."""


class Exposure(Protocol):
    """An exposure says, for one state of a cluster, which running workloads each queue could evict."""

    @property
    def running(self) -> Sequence[tuple[str, str]]:
        """The name and the queue of each running workload."""

    @property
    def queues(self) -> Sequence[str]: ...

    def thresholds(self, queue: str) -> Floats:
        """For each running workload, the least priority at which a newcomer in this queue may evict it."""


def protection_changes(
    before: Exposure, after: Exposure, leaving: Collection[str]
) -> Iterator[ProtectionChange]:
    """Compare the workloads that stay running. Those of a queue that fare alike are told together."""
    later = {each: row for row, each in enumerate(after.running)}
    rows = [row for row, each in enumerate(before.running) if each in later and each[0] not in leaving]
    running = [before.running[row] for row in rows]
    old_rows, new_rows = np.array(rows, dtype=int), np.array([later[each] for each in running], dtype=int)
    names, queue_of = np.unique([queue for _, queue in running], return_inverse=True)
    affected = np.zeros((len(_CHANGES), len(rows)), dtype=bool)
    takers: dict[tuple[int, int], list[str]] = defaultdict(list)
    for taker in dict.fromkeys([*before.queues, *after.queues]) if rows else ():
        old, new = before.thresholds(taker)[old_rows], after.thresholds(taker)[new_rows]
        gains, loses = old < new, new < old
        kinds = [gains & (new != SAFE), gains & (new == SAFE), loses & (old != SAFE), loses & (old == SAFE)]
        for kind, changed in enumerate(kinds):
            affected[kind] |= changed
            for queue in np.unique(queue_of[changed]).tolist():
                takers[queue, kind].append(taker)
    for (queue, kind), found in sorted(takers.items()):
        change, words = _CHANGES[kind]
        own = sorted(running[row][0] for row in np.flatnonzero(affected[kind] & (queue_of == queue)))
        who = listed(("its own queue" if each == names[queue] else each for each in found), last="or")
        message = f"In {names[queue]}, {listed(own)} {words} {who}."
        yield ProtectionChange(change=change, queue=str(names[queue]), workloads=own, message=message)
