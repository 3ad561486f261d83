"""One scheduling cycle on a snapshot: each head is nominated, and then competes for quota and nodes.

This follows `schedule` and `nominate` in Kueue's `scheduler/scheduler.go`.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import CycleEntry, EntryResult, process_entries
from reprieve.kueue.cycle.line import in_line, rank, second_passes
from reprieve.kueue.greedy import GreedyView, Placer, nominate
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.placement.layout import Amounts, Gang, LeafKey, free_at, with_pods
from reprieve_models.plans import Placement
from reprieve_models.workloads import Workload

Head = tuple[Request, CycleEntry]
_Pods = list[tuple[Gang, Mapping[LeafKey, int]]]


def cycle(snapshot: Snapshot, now: datetime, parked: Collection[str] = ()) -> list[EntryResult]:
    """Return the turns of Kueue's next cycle, tree by tree.

    `parked` are the Workloads that a BestEffortFIFO queue has set aside since quota was last released.
    """
    requests = [request_of(snapshot, each, queue) for queue, each in second_passes(snapshot)]
    for queue, line in in_line(snapshot, now).items():
        if head := next((each for each in line if each.key not in parked), None):
            requests.append(request_of(snapshot, head, queue))
    return results_of(snapshot, [(each, entry_of(each)) for each in requests])


def request_of(snapshot: Snapshot, workload: Workload, queue: str) -> Request:
    forest = snapshot.forest
    return Request(snapshot, workload, forest.queues[queue], snapshot.table(forest.reach_of(queue)))


def entry_of(request: Request, first_flavor: Mapping[tuple[str, str], int] | None = None) -> CycleEntry:
    """Pick flavors and victims for a head as if it were alone, as Kueue's `nominate` does."""
    found = nominate(GreedyView(Preemptor(request), first_flavor=first_flavor or {}))
    whole = len(found.flavors) == len(request.needs)
    gangs = request.gangs(found.flavors, found.counts) if found.placement else None
    victims = [request.table.holdings[row] for row in found.victims]
    in_vain = any(each.name == request.old_slice for each in victims)  # Kueue never evicts that one.
    return CycleEntry(
        name=request.workload.key,
        queue=request.member.index,
        rank=rank(request.snapshot.settings, request.workload),
        usage=request.amounts(found.flavors, found.counts) if whole and not found.gated else {},
        victims=victims,
        blocked=found.outcome == "blocked",
        nomination=found,
        rejected=not whole or any(each.barred for each in gangs or ()) or in_vain,
        second_pass=request.second_pass,
    )


def results_of(snapshot: Snapshot, heads: Sequence[Head]) -> list[EntryResult]:
    """Give these heads their turns. Trees share no quota, but may share nodes."""
    by_tree: dict[Tree, list[CycleEntry]] = {}
    for request, entry in heads:
        by_tree.setdefault(request.table.tree.home, []).append(entry)
    nodes, done = _Nodes({entry.name: request for request, entry in heads}), []
    for tree, entries in by_tree.items():
        pairs = {pair for entry in entries for pair in entry.usage}
        pairs.update(tree.declared[0] if snapshot.settings.strategies and entries[1:] else ())
        today = Ledger(tree, {pair: snapshot.table(tree).used(pair) for pair in pairs})
        done += process_entries(entries, today, snapshot.settings, nodes.claim)
    return done


class _Nodes:
    """The pods that the turns of this cycle have so far put on the nodes, and taken off them."""

    def __init__(self, requests: Mapping[str, Request]) -> None:
        self._requests = requests
        self._coming: _Pods = []
        self._leaving: list[Holding] = []

    def claim(self, entry: CycleEntry) -> CycleEntry | None:
        """An entry whose nodes were taken is placed anew. A blocked one keeps those of an empty cluster."""
        request, found = self._requests[entry.name], entry.nomination
        placer = Placer.of(request, found.flavors, found.counts)
        victims = [request.table.holdings[row] for row in found.victims]
        if any(each in self._leaving for each in victims):
            return None  # A head of another tree has taken one of them.
        leaving = [*self._leaving, *victims]
        if placer and placer.gangs:
            placement = found.placement or placer.place({})
            if self._coming and not entry.blocked:
                staying = request.snapshot.topology.usage(request.node_usage, leaving, -1)
                used = with_pods(staying, self._coming)
                if not (placement and _has_room(_new_pods(placer.gangs, placement), used)):
                    placement = placer.place(used)
            if placement is None:
                return None
            self._coming += _new_pods(placer.gangs, placement)
            entry = entry._replace(nomination=found._replace(placement=placement))
        self._leaving = leaving
        return entry


def _new_pods(gangs: Sequence[Gang], placement: Placement) -> _Pods:
    return [
        (g, Counter({g.layout.key(d.values): d.count for d in placement[g.name].domains}) - Counter(g.kept))
        for g in gangs
    ]


def _has_room(placed: _Pods, used: Mapping[LeafKey, Amounts]) -> bool:
    after = with_pods(used, placed)
    free = ((gang, free_at(gang.layout.leaves[key], after)) for gang, pods in placed for key in pods)
    return all(left[name] >= 0 for gang, left in free for name in gang.pod)
