"""This module gives out nodes to the heads of one cycle, as Kueue's `updateAssignmentIfNeeded` does."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from reprieve.kueue.cycle.entries import CycleEntry, Evictee
from reprieve.kueue.greedy import Placer
from reprieve.placement.layout import Amounts, Gang, LeafKey, free_at, with_pods
from reprieve_models.plans import Placement

_Pods = list[tuple[Gang, Mapping[LeafKey, int]]]


class NodeClaims(ABC):
    """The pods that the turns of one cycle have so far put on the nodes. A subclass knows what ran before."""

    def __init__(self) -> None:
        self._coming: _Pods = []
        self._starting: dict[str, _Pods] = {}
        """Those of each head that needs no victims."""

    @abstractmethod
    def _placer(self, entry: CycleEntry) -> Placer | None: ...

    @abstractmethod
    def _used(self, entry: CycleEntry, gone: Iterable[Evictee]) -> Mapping[LeafKey, Amounts]:
        """Return the usage from before the cycle, without these Workloads."""

    def claim(self, entry: CycleEntry, leaving: Collection[Evictee]) -> CycleEntry | None:
        """A blocked entry keeps its nodes in an empty cluster.

        One whose nodes were taken is placed anew, and for that the victims of others still count as running.
        """
        placer = self._placer(entry)
        if not (placer and placer.gangs):
            return entry
        placement = entry.nomination.placement or placer.place({})
        if self._coming and not entry.blocked:
            staying = self._used(entry, [*leaving, *entry.victims])
            if not (placement and _has_room(_new_pods(placer.gangs, placement), staying, self._coming)):
                placement = placer.place(with_pods(self._used(entry, entry.victims), self._coming))
        if placement is None:
            return None
        self._coming += (pods := _new_pods(placer.gangs, placement))
        if not (entry.victims or entry.blocked):
            self._starting[entry.name] = pods
        return entry._replace(nomination=entry.nomination._replace(placement=placement))

    def is_free(self, entry: CycleEntry) -> bool:
        others = [each for name, pods in self._starting.items() if name != entry.name for each in pods]
        own = self._starting.get(entry.name)
        return not own or _has_room(own, self._used(entry, ()), others)


def _new_pods(gangs: Sequence[Gang], placement: Placement) -> _Pods:
    return [
        (g, Counter({g.layout.key(d.values): d.count for d in placement[g.name].domains}) - Counter(g.kept))
        for g in gangs
    ]


def _has_room(placed: _Pods, used: Mapping[LeafKey, Amounts], beside: _Pods) -> bool:
    after = with_pods(used, placed + beside)
    free = ((gang, free_at(gang.layout.leaves[key], after)) for gang, pods in placed for key in pods)
    return all(left[name] >= 0 for gang, left in free for name in gang.pod)
