"""A ClusterQueue's line: who waits in it, who is its head, and when one that failed is tried again.

This follows Kueue's `cache/queue/cluster_queue.go`.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable
from datetime import datetime
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Generic, Protocol, TypeVar

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.local_usage import local_usage, shares_by_usage
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import Outcome, Rank
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.request import awaits_second_pass
from reprieve_models.queues import ClusterQueue
from reprieve_models.workloads import Workload

RETRY_S = 1.0
"""Kueue retries parked Workloads in a batch, this long after quota is released."""

LOOP_EVICTIONS = 20
"""In a run over time, a job evicted this often while no job arrives or finishes waits until one does."""


def rank(settings: Settings, workload: Workload) -> Rank:
    return -settings.priority(workload), settings.queued_at(workload), workload.uid or workload.key


Place = tuple[float, Rank]


def place(snapshot: Snapshot, workload: Workload) -> Place:
    """Order one ClusterQueue's line. With admission fair sharing, the LocalQueue's usage counts first."""
    queue = cluster_queue(snapshot, workload) if snapshot.settings.weighs_usage else None
    by_usage = queue and shares_by_usage(snapshot, queue)
    usage = local_usage(snapshot, f"{workload.namespace}/{workload.queue_name}") if by_usage else 0.0
    return usage, rank(snapshot.settings, workload)


def is_strict(queue: ClusterQueue) -> bool:
    """Whether a head that cannot start stays the head, and so holds up the rest."""
    return queue.queueing_strategy == "StrictFIFO"


def is_preempting(workload: Workload) -> bool:
    """Whether Kueue's last word on it is that it waits for its victims."""
    reserved = workload.condition("QuotaReserved")
    return reserved is not None and "Pending the preemption of" in reserved.message


def in_line(snapshot: Snapshot, now: datetime, tree: Tree | None = None) -> dict[str, list[Workload]]:
    """Return the Workloads that Kueue tries in each ClusterQueue that has any, its head first."""
    lines: dict[str, list[Workload]] = {}
    settings = snapshot.settings
    for workload in snapshot.pending.values():
        queue = cluster_queue(snapshot, workload)
        if queue is None or (tree and queue.name not in tree.queues):
            continue
        if not holds(settings, workload, now) and not refusal(snapshot, workload):
            lines.setdefault(queue.name, []).append(workload)
    for name, line in lines.items():
        line.sort(key=lambda each: (place(snapshot, each), each.key))
        sticky = next(filter(is_preempting, line), None)
        if sticky and not is_strict(snapshot.forest.queues[name]):
            line[:] = [sticky, *(each for each in line if each is not sticky)]
    return dict(sorted(lines.items()))


def second_passes(snapshot: Snapshot) -> list[tuple[str, Workload]]:
    """Return those that hold quota and still need nodes, with their ClusterQueues. They stand in no line."""
    running = snapshot.holdings(snapshot.by_queue if snapshot.forest.levels else ())
    held = ((each.queue, snapshot.workload(each.name)) for each in running)
    found = [(queue, each) for queue, each in held if each and awaits_second_pass(snapshot.settings, each)]
    return sorted((each for each in found if not refusal(snapshot, each[1])), key=lambda each: each[1].key)


class Queueable(Protocol):
    """Anything that can stand in a `Line`, such as a pending Workload or a simulated job."""

    @property
    def rank(self) -> Rank | Place: ...

    @property
    def shape(self) -> Hashable:
        """Equal for those that ask for the same at the same priority."""


_W = TypeVar("_W", bound=Queueable)
Entry = tuple[Rank | Place, int, _W]
"""One that waits, after its rank and the number of its arrival."""


class Line(Generic[_W]):
    """One ClusterQueue's line from cycle to cycle, with what Kueue remembers and no object shows.

    A shape is parked when its head was blocked: Kueue calls such Workloads inadmissible.
    """

    def __init__(self, strict: bool, settings: Settings) -> None:
        self.strict, self._arrivals = strict, count()
        self._skip_unsticks = settings.on("FailedPreemptorYields")
        self._alike: dict[Hashable, list[Entry[_W]]] = {}
        """Those of each shape, in order."""
        self._parked: set[Hashable] = set()
        self._fronts: list[Entry[_W]] = []
        """The first of each shape that is not parked, among entries that have gone stale."""
        self._sticky: _W | None = None
        """A preemptor stays the head until it starts or is blocked, and meanwhile is in no heap.

        In later releases it also loses that place when it is skipped.
        """

    def add(self, queued: _W, *, preempting: bool = False) -> None:
        if preempting and not self.strict and self._sticky is None:
            self._sticky = queued
            return
        alike = self._alike.setdefault(queued.shape, [])
        insort(alike, (queued.rank, next(self._arrivals), queued))
        if alike[0][2] is queued and queued.shape not in self._parked:
            heappush(self._fronts, alike[0])

    def head(self) -> _W | None:
        if self._sticky is not None:
            return self._sticky
        while self._fronts:
            queued = self._fronts[0][2]
            alike = self._alike.get(queued.shape)
            if alike and alike[0][2] is queued and queued.shape not in self._parked:
                return queued
            heappop(self._fronts)
        return None

    def firsts(self) -> list[_W]:
        """Return the first of each shape, parked or not. A StrictFIFO line offers only its head."""
        firsts = [alike[0] for alike in self._alike.values()]
        return [queued for _, _, queued in (sorted(firsts)[:1] if self.strict else firsts)]

    def after(self, head: _W, outcome: Outcome) -> bool:
        """Put the head where its turn leaves it, before any `add`. Return whether the line moves on."""
        if outcome == "admitted":
            self.take(head)
            return True
        if outcome == "skipped" and self._skip_unsticks:
            self._unstick(head)
        if self.strict or outcome == "skipped":
            return False
        if outcome == "preempts":
            self.take(head)
            self._sticky = head
            return False
        self._parked.add(head.shape)
        self._unstick(head)
        return True

    def _unstick(self, head: _W) -> None:
        if head is self._sticky:
            self._sticky = None
            self.add(head)

    def take(self, head: _W) -> None:
        if head is self._sticky:
            self._sticky = None
            return
        alike = self._alike[head.shape]
        del alike[0]
        if alike:
            heappush(self._fronts, alike[0])
        else:
            del self._alike[head.shape]

    def take_out(self, head: _W, with_twins: bool) -> list[Entry[_W]]:
        """Take the head out for a while, alone or with all of its shape. Return them in order."""
        if with_twins and head is not self._sticky:
            return self._alike.pop(head.shape)
        self.take(head)
        return [(head.rank, next(self._arrivals), head)]

    def put_back(self, twins: list[Entry[_W]], behind: _W | None = None) -> list[Entry[_W]]:
        """Undo `take_out`, or only for those that stand behind someone. Return the rest."""
        first = bisect_left(twins, (behind.rank,)) if behind else 0
        if back := twins[first:]:
            alike = self._alike.setdefault(back[0][2].shape, [])
            is_in_order = not alike or back[-1] < alike[0]
            alike[:0] = back
            if not is_in_order:
                alike.sort()
            heappush(self._fronts, alike[0])
        return twins[:first]

    def wake(self) -> None:
        """Give the parked another try, as Kueue does whenever quota is released in the cohort tree."""
        if self._parked:
            self._parked.clear()
            self._fronts = [alike[0] for alike in self._alike.values()]
            heapify(self._fronts)
