"""This module finds whom an ask may evict and where it may run, for the greedy and the optimum.

The checker has its own reading of the same rules.
"""

from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.yunikorn.amounts import above, total
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.table import Table

_ANYONE = 2**62
"""A priority ceiling that every pod is below. `_NO_ONE` is one that none is below."""
_NO_ONE = -(2**62)
IMPOSSIBLE = 2**40
"""The number of victims for a node that all of them together do not clear."""

Slot = tuple[str, str]
"""A queue and a resource type."""


class GuaranteeLeft(NamedTuple):
    """This is what is left of one queue's guarantee of one resource type."""

    slot: Slot
    left: int
    """Negative when the queue uses more than it is guaranteed."""


class Preemptor:
    """This is one ask with its candidates for eviction, and the nodes that it could use."""

    def __init__(self, request: AskAttempt, table: Table) -> None:
        self.request, self.table = request, table
        self.ask, self.partition = request.ask, request.partition
        self._guarantees: dict[str, tuple[GuaranteeLeft, ...]] = {"": ()}

    def guarantees(self, path: str) -> tuple[GuaranteeLeft, ...]:
        """Return the guarantees, a queue's own and its ancestors', that count for this ask."""
        if path not in self._guarantees:
            queue = self.partition.queues[path]
            own = [
                GuaranteeLeft((path, name), amount - queue.used.get(name, 0))
                for name, amount in sorted(queue.guaranteed.items())
                if not self._is_hidden(path)
            ]
            self._guarantees[path] = (*own, *self.guarantees(path.rpartition(".")[0]))
        return self._guarantees[path]

    def _is_hidden(self, path: str) -> bool:
        """Whether YuniKorn ignores this queue's guarantee, as it does above an asker that has its own.

        It takes a queue for the asker's ancestor whenever its name is a prefix of the asker's.
        """
        asker = self.request.path[0]
        return bool(asker.guaranteed) and path != asker.path and asker.path.startswith(path)

    @cached_property
    def candidates(self) -> Bools:
        table = self.table
        able = table.movable & table.holds_any(self.ask.resource)
        if self.ask.required_node:
            on_node: Bools = table.node == table.node_index.get(self.ask.required_node, -1)
            return able & on_node & (table.priority <= self.ask.priority)
        within: Bools = table.priority <= self.highest_priorities()[table.queue]
        return able & within

    def highest_priorities(self) -> Ints:
        """Return, for each queue, the highest priority that queue preemption may take there."""
        ceilings = self._priority_ceilings()
        return np.array(
            [
                ceilings.get(path, _NO_ONE) if self._gives_victims(queue) else _NO_ONE
                for path, queue in self.partition.queues.items()
            ]
        )

    def _gives_victims(self, queue: Queue) -> bool:
        if not queue.leaf or queue.path == self.ask.queue or queue.policy.disabled:
            return False
        guarantees = self.guarantees(queue.path)
        return not guarantees or any(each.left < 0 for each in guarantees)

    def _priority_ceilings(self) -> dict[str, int]:
        """Return the highest priority that may be taken in each queue inside the fence."""
        ceilings, priority = {}, self.ask.priority
        for index, queue in enumerate(self.request.path):
            priority = queue.policy.offset + (0 if queue.policy.priority_fence else priority)
            ceilings[queue.path] = priority
            if queue.policy.fence or self._would_exceed_max(index):
                break
        behind_fence = set()
        for path, queue in self.partition.queues.items():
            parent, policy = path.rpartition(".")[0], queue.policy
            if path in ceilings or parent not in ceilings:
                continue
            if policy.priority_fence and policy.offset > ceilings[parent]:
                continue
            ceilings[path] = ceilings[parent] - (0 if policy.priority_fence else policy.offset)
            if policy.priority_fence or parent in behind_fence:
                behind_fence.add(path)
        return ceilings | dict.fromkeys(behind_fence, _ANYONE)

    def _would_exceed_max(self, index: int) -> bool:
        path = self.request.path
        projected = total([path[index].allocated, self.ask.resource])
        return any(above(projected, queue.max) for queue in path[index:])

    @cached_property
    def usable(self) -> Bools:
        """Mark the nodes that the ask could have, before the shim is asked."""
        table = self.table
        if self.ask.required_node:
            only: Bools = np.arange(len(table.nodes)) == table.node_index.get(self.ask.required_node, -1)
            return only
        usable = table.schedulable.copy()
        for name, amount in self.ask.resource.items():
            usable &= table.capacity_and_available(name)[0] >= amount
        for node in table.reserved:
            usable[table.node_index[node.name]] &= not self.request.is_reserved_by_other(node)
        return usable

    @cached_property
    def roomy(self) -> Bools:
        """Mark the usable nodes that have room for the ask as they are."""
        roomy = self.usable.copy()
        for name, amount in self.ask.resource.items():
            roomy &= self.table.capacity_and_available(name)[1] >= amount
        return roomy

    def fewest_on_nodes(self, among: Bools) -> Ints:
        """Return a lower bound on the victims that make room on each node, one type at a time."""
        fewest = np.where(self.usable, ~self.roomy, IMPOSSIBLE).astype(np.int64)
        for name, amount in self.ask.resource.items():
            short = float(amount) - self.table.capacity_and_available(name)[1].astype(float)
            fewest = np.maximum(fewest, self._fewest_for(name, short, among))
        return fewest

    def _fewest_for(self, name: str, short: Floats, among: Bools) -> Ints:
        table, nodes = self.table, len(short)
        rows = table.largest_first(name)
        rows = rows[among[rows] & np.append(short > 0, False)[table.node[rows]]]
        node = table.node[rows]
        part = np.minimum(table.amounts(name)[rows] / short[node], 1)
        running = np.concatenate([[0.0], part.cumsum()])
        reached = running[1:] - running[node.searchsorted(node)] >= 1 - 1e-6
        too_few = np.bincount(node[~reached], minlength=nodes)
        is_possible = np.bincount(node[reached], minlength=nodes) > 0
        return np.where(short > 0, np.where(is_possible, too_few + 1, IMPOSSIBLE), 0)

    def by_node(self, rows: Ints) -> tuple[Ints, Ints]:
        """Group rows by node, keeping their order; also return where each node's rows start."""
        grouped = rows[self.table.node[rows].argsort(kind="stable")]
        return grouped, self.table.node[grouped].searchsorted(np.arange(len(self.table.nodes) + 1))
