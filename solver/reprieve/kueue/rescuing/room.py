"""This module says whether an admission that we write has its room: before the write, and again after it."""

from collections.abc import Iterable, Sequence

from reprieve.cluster import Cluster, decide, state_as
from reprieve.kueue.api.carrying_out import admitted, released
from reprieve.kueue.api.marks import destination_of, is_our_admission
from reprieve.kueue.cache.admissibility import cluster_queue
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.heads import request_of
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.state import KueueState
from reprieve.search.problem import Choice
from reprieve_models import Proposal
from reprieve_models.plans import Flavors, Placement

UNSEEN_BY_KUEUE_S, _UNSEEN_BY_US_S = 30.0, 10.0
"""For so long Kueue may not have seen an admission of ours, and we one of Kueue's."""


def without(cluster: Cluster, leaving: Iterable[str]) -> Cluster:
    """Return the cluster once these Workloads have given up their quota."""
    holding = filter(state_as(cluster, KueueState).snapshot.holding, leaving)
    return cluster.update([released(cluster.source("Workload", name), cluster.now) for name in holding])


def why_no_room(cluster: Cluster, name: str, place: Proposal) -> str:
    """Ask the checker why a pending Workload does not fit this place, with nobody evicted."""
    faults = decide(cluster, name).obstacles(Choice("fits", (), *_parts(place)))
    return faults[0].message if faults else ""


def nomination_of(place: Proposal) -> Nomination:
    flavors, counts, placement = _parts(place)
    return Nomination("fits", flavors, counts, placement=placement)


def with_moves_done(cluster: Cluster, names: Iterable[str]) -> Cluster:
    """Return the cluster in which those of these Workloads that we are moving run in their new places."""
    snapshot = state_as(cluster, KueueState).snapshot
    moving = {
        each.key: place
        for each in filter(None, map(snapshot.workload, names))
        if (place := destination_of(each))
    }
    cluster = without(cluster, moving)
    snapshot, started = state_as(cluster, KueueState).snapshot, []
    for name, place in moving.items():
        workload = snapshot.pending.get(name)
        if (
            workload
            and (queue := cluster_queue(snapshot, workload))
            and not why_no_room(cluster, name, place)
        ):
            request = request_of(snapshot, workload, queue.name)
            started.append(
                admitted(cluster.source("Workload", name), nomination_of(place), request, cluster.now)
            )
    return cluster.update(started)


def draining_in(snapshot: Snapshot) -> list[Holding]:
    """Return the evicted Workloads that still hold quota, in any cohort tree."""
    tables = map(snapshot.table, snapshot.forest.trees)
    return [each for table in tables for each in table.holdings[: table.draining_count]]


def crossed_admissions(snapshot: Snapshot, ours: Holding) -> list[Holding]:
    """Return the admissions that crossed one of ours, and with it use more quota or nodes than there is.

    Kueue admits on a view that may not show our write yet, and we on one that may not show Kueue's.
    """
    tables = [snapshot.table(tree) for tree in snapshot.forest.trees]
    leaving = draining_in(snapshot)
    if not is_overdrawn(snapshot, ours, leaving):
        return []
    first, last = ours.reserved_at - _UNSEEN_BY_US_S, ours.reserved_at + UNSEEN_BY_KUEUE_S
    near = (e for table in tables for e in table.holdings if first <= e.reserved_at <= last)
    crossed = sorted((e for e in near if not e.draining and e.name != ours.name), key=lambda e: e.reserved_at)
    if is_overdrawn(snapshot, ours, [*leaving, *crossed]):
        return []

    def is_kueues_and_later(each: Holding) -> bool:
        workload = snapshot.workload(each.name)
        return each.reserved_at >= ours.reserved_at and not (workload and is_our_admission(workload))

    # Where any of several would do, the last is named. Our own admissions were checked against each other.
    for each in sorted(crossed, key=is_kueues_and_later):
        if not is_overdrawn(snapshot, ours, [*leaving, *(rest := [e for e in crossed if e is not each])]):
            crossed = rest
    # What would be too much even without our admission is not our doing.
    return [each for each in crossed if not is_overdrawn(snapshot, each, [*leaving, ours])]


def is_overdrawn(snapshot: Snapshot, holding: Holding, gone: Sequence[Holding] = ()) -> bool:
    """Whether more of a Workload's quota, or of its nodes, is in use than there is, the `gone` aside."""
    tree, topology = snapshot.forest.tree_of[holding.queue], snapshot.topology
    pairs = [pair for pair, amount in holding.usage.items() if amount]
    ledger = Ledger(tree, snapshot.table(tree).usage, pairs)
    for each in gone:
        if each.queue in tree.queues:
            ledger.shift(tree.queues[each.queue], each.usage, -1)
    if ledger.is_over(0, pairs) or any(
        ledger.available(tree.queues[holding.queue], each) < 0 for each in pairs
    ):
        return True
    used = topology.usage(snapshot.topology_usage, gone, -1) if holding.domain_requests else {}
    return any(
        used[key][name] > leaf.capacity.get(name, 0)
        for flavor, key, amounts in topology.leaf_requests(holding)
        if (leaf := topology.layouts[flavor].leaves.get(key))
        for name in amounts
    )


def _parts(place: Proposal) -> tuple[Flavors, dict[str, int], Placement | None]:
    return place.flavors or {}, place.counts or {}, place.placement
