"""This module tells the checker what queues use once some pods are gone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reprieve.yunikorn.partition import AllocatedPod, Partition
from reprieve.yunikorn.queues import Queue


class Usage:
    """This is the usage of a partition's queues without some of its pods."""

    def __init__(self, partition: Partition, gone: Iterable[AllocatedPod] = ()) -> None:
        self._partition = partition
        self.freed: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pod in gone:
            self.remove(pod)

    def remove(self, pod: AllocatedPod) -> None:
        for path in self._partition.queues[pod.queue].lineage:
            self.freed[path].update(pod.resource)

    def put_back(self, pod: AllocatedPod) -> None:
        for path in self._partition.queues[pod.queue].lineage:
            self.freed[path].subtract(pod.resource)

    def used(self, queue: Queue, name: str) -> int:
        return queue.used.get(name, 0) - self.freed[queue.path][name]

    def remaining(self, leaf: str, asker: Queue) -> dict[str, int]:
        """Return what is left of the guarantees that count for a leaf; empty when none does."""
        left: dict[str, int] = {}
        for queue in self._partition.path(leaf):
            passes_as_ancestor = queue is not asker and asker.path.startswith(queue.path)
            if asker.guaranteed and queue.guaranteed and passes_as_ancestor:
                break
            for name, amount in queue.guaranteed.items():
                own = amount - self.used(queue, name)
                left[name] = min(own, left.get(name, own))
        return left

    def fallen_below_guarantee(self) -> Iterator[tuple[Queue, dict[str, int]]]:
        """Yield each queue that had its guarantee of a type and no longer has, with what it lacks."""
        for path in sorted(self.freed):
            queue = self._partition.queues[path]
            lack = {
                name: amount - self.used(queue, name)
                for name, amount in queue.guaranteed.items()
                if queue.used.get(name, 0) >= amount > self.used(queue, name)
            }
            if lack:
                yield queue, lack


def unavailable(partition: Partition, keys: Sequence[str]) -> Iterator[str]:
    """Say which of these no kind of preemption can take."""
    for key, times in Counter(keys).items():
        pods = partition.named([key])
        if times > 1:
            yield f"{key} is listed twice"
        if not pods:
            yield f"{key} is not an allocation of YuniKorn's"
        elif pods[0].preempted:
            yield f"{key} is already being preempted"
        elif pods[0].pinned:
            yield f"{key} has a required node"
