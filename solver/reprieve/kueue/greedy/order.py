"""This module orders the candidates within a queue that uses admission fair sharing."""

from collections.abc import Callable
from functools import cache, cmp_to_key, partial

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.local_usage import local_usage
from reprieve.kueue.request import Request


class UsageOrder:
    """The rule in Kueue's `CandidatesOrdering` that takes first from the heaviest LocalQueues."""

    def __init__(self, request: Request) -> None:
        self._snapshot, self._table = request.snapshot, request.table
        settings, ours = self._snapshot.settings, self._table.tree.queues
        on = settings.weighs_usage and settings.on("UsageOrderedVictims")
        self._queues = [ours[name] for name in self._snapshot.forest.by_usage if name in ours] if on else []
        self._by_namespace = settings.on("UsageByNamespace")

    @cached_property
    def _usage(self) -> Callable[[str], float]:
        return cache(partial(local_usage, self._snapshot))

    def applied_to(self, rows: Ints) -> Ints:
        """Let each such queue's candidates trade places, so that its heavier users go first.

        Where the comparisons contradict one another, Kueue's order is by chance, and this is one.
        """
        if not self._queues:
            return rows
        rows, queue = rows.copy(), self._table.queue[rows]
        for index in self._queues:
            places = np.flatnonzero(queue == index)
            draining = self._table.draining[rows[places]]
            for part in places[draining], places[~draining]:
                rows[part] = sorted(rows[part].tolist(), key=cmp_to_key(self._compare))
        return rows

    def _compare(self, one: int, other: int) -> int:
        """Most releases take LocalQueues of one name for the same, in whichever namespace."""
        ours, theirs = self._table.holdings[one].local_queue, self._table.holdings[other].local_queue
        differ = ours.partition("/")[2] != theirs.partition("/")[2] or self._by_namespace
        if differ and self._usage(ours) != self._usage(theirs):
            return -1 if self._usage(ours) > self._usage(theirs) else 1
        return one - other
