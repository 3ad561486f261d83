"""One scheduling cycle on a snapshot: each head is nominated, and then competes for quota and nodes.

This follows `schedule` and `nominate` in Kueue's `scheduler/scheduler.go`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import CycleEntry, EntryResult, Evictee, TreeEntries, process_entries
from reprieve.kueue.cycle.line import in_line, rank, second_passes
from reprieve.kueue.cycle.nodes import NodeClaims
from reprieve.kueue.greedy import GreedyView, Placer, nominate
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.placement.layout import Amounts, LeafKey
from reprieve_models.workloads import Workload

Head = tuple[Request, CycleEntry]


def cycle(snapshot: Snapshot, now: datetime, parked: Collection[str] = ()) -> list[EntryResult]:
    """Return the turns of Kueue's next cycle.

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


def results_of(
    snapshot: Snapshot, heads: Sequence[Head], waits_for_victims: bool = False
) -> list[EntryResult]:
    """Give these heads their turns. See `process_entries`."""
    by_tree: dict[Tree, list[CycleEntry]] = {}
    for request, entry in heads:
        by_tree.setdefault(request.table.tree.home, []).append(entry)
    trees = []
    for tree, entries in by_tree.items():
        pairs = {pair for entry in entries for pair in entry.usage}
        pairs.update(tree.declared[0] if snapshot.settings.strategies and entries[1:] else ())
        trees.append(TreeEntries(entries, Ledger(tree, snapshot.table(tree).usage, pairs)))
    nodes = _SnapshotNodes({entry.name: request for request, entry in heads})
    return process_entries(trees, nodes, snapshot.settings, waits_for_victims)


class _SnapshotNodes(NodeClaims):
    """The nodes as a snapshot has them."""

    def __init__(self, requests: Mapping[str, Request]) -> None:
        super().__init__()
        self._requests = requests

    def _placer(self, entry: CycleEntry) -> Placer | None:
        return Placer.of(self._requests[entry.name], entry.nomination.flavors, entry.nomination.counts)

    def _used(self, entry: CycleEntry, gone: Iterable[Evictee]) -> Mapping[LeafKey, Amounts]:
        request = self._requests[entry.name]
        holdings = filter(None, (request.snapshot.holding(each.name) for each in gone))
        return request.snapshot.topology.usage(request.node_usage, holdings, -1)
