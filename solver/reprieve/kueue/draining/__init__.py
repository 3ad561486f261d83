"""This package gives `drain` all of Kueue's running Workloads, with their nodes and quotas."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from reprieve.cluster import Cluster, state_as
from reprieve.draining.scheduler import Ceiling, Draining, Occupancy, unknown
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.draining.nodes import node_map_of
from reprieve.kueue.draining.restarts import restarts
from reprieve.kueue.draining.room import room_for
from reprieve.kueue.preemption.roster import all_running
from reprieve.kueue.state import KueueState
from reprieve.measures.devices import devices_in
from reprieve_models import InputError
from reprieve_models.quantities import parse_quantity, to_amount


def _occupancy(cluster: Cluster, weights: Mapping[str, float]) -> Occupancy:
    snapshot = state_as(cluster, KueueState).snapshot
    if not snapshot.forest.trees:
        raise InputError("there is no ClusterQueue in the input")
    holdings, candidates = all_running(snapshot, cluster.now, weights)
    rows: dict[str, list[int]] = {}
    for row, each in enumerate(holdings):
        rows.setdefault(each.queue, []).append(row)
    return Occupancy(
        candidates=candidates,
        movable=np.ones(len(holdings), dtype=bool),
        devices=lambda row: devices_in((pair[1], amount) for pair, amount in holdings[row].usage.items()),
        name=lambda row: holdings[row].name,
        node_map=partial(node_map_of, snapshot, holdings),
        queues=snapshot.forest.queues,
        ceilings=lambda queue, quota: _ceilings(
            snapshot, queue, quota, {row: holdings[row] for row in rows.get(queue, ())}
        ),
        restarts=partial(restarts, cluster, holdings),
        room_for=partial(room_for, cluster),
    )


def _ceilings(
    snapshot: Snapshot, queue: str, quota: Mapping[str, str] | None, running: Mapping[int, Holding]
) -> Iterator[Ceiling]:
    tree = snapshot.forest.tree_of[queue]
    member = tree.members[tree.queues[queue]]
    pairs = list(dict.fromkeys([*member.quotas, *(pair for each in running.values() for pair in each.usage)]))

    def ceiling(flavors: Sequence[str], resource: str, most: int) -> Ceiling:
        held = {
            row: sum(each.usage.get((name, resource), 0) for name in flavors) for row, each in running.items()
        }
        return Ceiling(queue, None if flavors[1:] else flavors[0], resource, most, held)

    if quota is None:
        is_drained = snapshot.forest.queues[queue].stop_policy == "HoldAndDrain"
        for pair in pairs:
            yield ceiling(pair[:1], pair[1], 0 if is_drained else tree.quota(pair).total[member.index])
        return
    for name, text in quota.items():
        flavor, _, resource = name.rpartition(":")
        if not (flavors := [pair[0] for pair in pairs if pair[1] == resource and flavor in ("", pair[0])]):
            known = {":".join(pair) if flavor else pair[1] for pair in pairs}
            raise unknown(f"quota of {queue} for", name, known, "quota")
        try:
            most = to_amount(resource, parse_quantity(text))
        except ValueError as error:
            raise InputError(f"{name}: {error}", field="quota") from None
        if most < 0:
            raise InputError(f"{name}: {text} is negative", field="quota")
        yield ceiling(flavors, resource, most)


DRAINING: Draining = _occupancy
