"""This module keeps a partition's pods and nodes in numpy columns, for the steps that touch all of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.measures.candidates import Candidates
from reprieve.measures.objectives import MARKS, weight_per_amount
from reprieve.search.problem import Choice
from reprieve.yunikorn.partition import AllocatedPod, Partition


def _ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, dtype=np.int64)


def _flags(values: Iterable[bool]) -> Bools:
    return np.fromiter(values, dtype=bool)


def weight_of(name: str, weights: Mapping[str, float]) -> float:
    """A CPU is `vcore` here, and its weight may be given under either name."""
    if name != "vcore":
        return weight_per_amount(name, weights)
    return weight_per_amount("cpu", {"cpu": weights[name]} if name in weights else weights)


@dataclass(frozen=True)
class PodRoster:
    """This looks up, by row, the facts about a pod that only plug-ins and protections ask for."""

    pods: Sequence[AllocatedPod]

    def name(self, row: int) -> str:
        return self.pods[row].key

    def queue(self, row: int) -> str:
        return self.pods[row].queue

    def labels(self, row: int) -> Mapping[str, str]:
        return self.pods[row].labels

    def preemptions(self, row: int) -> int:
        return 0


class Table:
    """This is a partition's pods as columns, with one row for each pod, and its nodes in name order."""

    def __init__(self, partition: Partition) -> None:
        self.partition, pods = partition, partition.pods
        self.nodes = list(partition.nodes.values())
        self.node_index = {node.name: index for index, node in enumerate(self.nodes)}
        self.queue_index = {path: index for index, path in enumerate(partition.queues)}
        self._subtree_end = {
            path: index + 1 for index, queue in enumerate(partition.queues.values()) for path in queue.lineage
        }
        self.queue = _ints(self.queue_index[pod.queue] for pod in pods)
        self.node = _ints(self.node_index.get(pod.node, len(self.nodes)) for pod in pods)
        """One past the last node for a pod whose node is not in the dump."""
        self.priority = _ints(pod.priority for pod in pods)
        self.created = _ints(pod.created for pod in pods)
        self.saved = _ints(pod.saved for pod in pods)
        self.opted_out = _flags(pod.opted_out for pod in pods)
        self.originator = _flags(pod.originator for pod in pods)
        self.preempted = _flags(pod.preempted for pod in pods)
        self.movable = ~self.preempted & ~_flags(pod.pinned for pod in pods)
        self.schedulable = _flags(node.schedulable for node in self.nodes)
        self.reserved = [node for node in self.nodes if node.reservations]
        self.usual_order = self.order(np.zeros(len(pods), dtype=bool))

        types = sorted({name for pod in pods for name in pod.resource})
        self._amounts = {name: _ints(pod.resource.get(name, 0) for pod in pods) for name in types}
        self._largest_first = {name: np.lexsort((-each, self.node)) for name, each in self._amounts.items()}
        columns = [self.queue, self.priority, self.opted_out, self.originator, *self._amounts.values()]
        self.likeness: Ints = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].reshape(-1)
        """Equal for pods that differ only in their node and their age."""
        self._node_columns: dict[str, tuple[Ints, Ints]] = {}

    def order(self, favoured: Bools) -> Ints:
        """Sort the pods as queue preemption does. Ties go to the favoured, then by key."""
        return np.lexsort((~favoured, ~self.created, self.originator, self.opted_out))

    def amounts(self, name: str) -> Ints:
        return self._amounts[name] if name in self._amounts else np.zeros_like(self.priority)

    def largest_first(self, name: str) -> Ints:
        """Return the rows by node, and within a node by falling amount."""
        return self._largest_first[name] if name in self._amounts else np.zeros(0, dtype=np.int64)

    def holds_any(self, types: Iterable[str]) -> Bools:
        holds = np.zeros(len(self.priority), dtype=bool)
        for name in types:
            holds |= self.amounts(name) > 0
        return holds

    def is_under(self, queue: str, rows: Ints | slice) -> Bools:
        leaves = self.queue[rows]
        return (leaves >= self.queue_index[queue]) & (leaves < self._subtree_end[queue])

    def held(self, queue: str, name: str, rows: Ints) -> Ints:
        """Return what each of these pods counts towards a queue's usage."""
        return self.amounts(name)[rows] * self.is_under(queue, rows)

    def capacity_and_available(self, name: str) -> tuple[Ints, Ints]:
        if name not in self._node_columns:
            self._node_columns[name] = (
                _ints(node.capacity.get(name, 0) for node in self.nodes),
                _ints(node.available.get(name, 0) for node in self.nodes),
            )
        return self._node_columns[name]

    def choice(self, victims: Iterable[int], node: str | None = None) -> Choice:
        """Return the answer that evicts the pods in these rows, or that fits if there are none."""
        keys = tuple(self.partition.pods[row].key for row in sorted(victims))
        return Choice("preempt" if keys else "fits", keys, node=node)

    def candidates(self, own_queue: str | None, now: int, weights: Mapping[str, float]) -> Candidates:
        return Candidates(
            priority=self.priority,
            own=self.queue == self.queue_index.get(own_queue or "", -1),
            draining=self.preempted,
            size=self._size(weights),
            running_s=np.maximum(now / 1e9 - self.created / 1e9, 0),
            unsaved_s=np.maximum(now / 1e9 - self.saved / 1e9, 0),
            marks=dict(zip(MARKS, (self.opted_out, self.originator), strict=True)),
            _roster=PodRoster(self.partition.pods),
        )

    def _size(self, weights: Mapping[str, float]) -> Floats:
        size = np.zeros(len(self.priority))
        for name, amounts in self._amounts.items():
            size += amounts * weight_of(name, weights)
        return size
