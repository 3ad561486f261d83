"""This module works out how much the other queues can take while one is idle, and with what usage."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise

from reprieve.yunikorn.partition import Partition
from reprieve.yunikorn.queues import Queue

UNLIMITED = 2**60
Cap = Callable[[Queue, str], int]
"""The most of a type that a leaf is let to use, beside what any max says."""


def everything(leaf: Queue, name: str) -> int:
    return UNLIMITED


class Headroom:
    """This class works out what the maxima of a partition leave to an idle queue, once the others take all
    they can.
    """

    def __init__(self, partition: Partition) -> None:
        """The root's max is the nodes' capacity."""
        self.partition, self.queues = partition, partition.queues
        self.children: dict[str, list[Queue]] = {path: [] for path in self.queues}
        for queue in list(self.queues.values())[1:]:
            self.children[queue.lineage[1]].append(queue)
        self._top = cache(self._most_used)

    def leaves(self, path: str) -> Iterator[Queue]:
        if self.queues[path].leaf:
            yield self.queues[path]
        for child in self.children[path]:
            yield from self.leaves(child.path)

    def most(self, path: str, name: str) -> int:
        return min(each.max.get(name, UNLIMITED) for each in self.partition.path(path))

    def least(self, path: str, name: str, cap: Cap = everything) -> int:
        """What an idle queue has left, once the others have taken all that they can."""
        least, used = self.most(path, name), 0
        for parent, taken in self._taken(path, name, cap):
            used += taken
            least = min(least, parent.max.get(name, UNLIMITED) - used)
        return max(0, least)

    def usage(self, path: str, name: str, cap: Cap = everything) -> dict[str, int]:
        """What each leaf then uses. As few as can be use it all."""
        levels = zip(self.queues[path].lineage, self._taken(path, name, cap), strict=False)
        return {
            leaf: amount
            for child, (parent, taken) in levels
            for leaf, amount in self._shared_out(parent, taken, name, cap, child)
        }

    def _taken(self, path: str, name: str, cap: Cap) -> Iterator[tuple[Queue, int]]:
        """Yield each ancestor with what its other children take."""
        lineage, used = self.partition.path(path), 0
        for child, parent in pairwise(lineage):
            supply = sum(
                self._top(each.path, name, cap) for each in self.children[parent.path] if each is not child
            )
            taken = min(supply, self.most(parent.path, name) - used)
            used += taken
            yield parent, taken

    def _most_used(self, path: str, name: str, cap: Cap) -> int:
        queue = self.queues[path]
        below = (
            cap(queue, name)
            if queue.leaf
            else sum(self._top(each.path, name, cap) for each in self.children[path])
        )
        return min(below, queue.max.get(name, UNLIMITED))

    def _shared_out(
        self, queue: Queue, amount: int, name: str, cap: Cap, skip: str = ""
    ) -> Iterator[tuple[str, int]]:
        if queue.leaf:
            yield queue.path, amount
        for child in sorted(self.children[queue.path], key=lambda each: -self._top(each.path, name, cap)):
            if child.path != skip and (part := min(amount, self._top(child.path, name, cap))):
                amount -= part
                yield from self._shared_out(child, part, name, cap)


def promised(queues: Mapping[str, Queue]) -> dict[str, int]:
    """The sum of the topmost guarantees of each type."""
    total: dict[str, int] = {}
    for queue in queues.values():
        for name, amount in queue.guaranteed.items():
            if not any(name in queues[path].guaranteed for path in queue.lineage[1:]):
                total[name] = total.get(name, 0) + amount
    return total


def emptied(partition: Partition, queues: Mapping[str, Queue]) -> Partition:
    """Return it with these queues and nothing running. Without nodes, it holds what is promised."""
    idle = {
        path: replace(
            queue, allocated={}, preempting={}, running_applications=0, starting_applications=frozenset()
        )
        for path, queue in sorted(queues.items(), key=lambda item: item[0].split("."))
    }
    root, wanted = next(iter(idle.values())), promised(idle)
    capacity = {name: root.max.get(name, 0) for name in wanted} if root.max else wanted
    return replace(
        partition, queues=idle | {root.path: replace(root, max=capacity)}, pods=(), asks={}, nodes={}
    )
