"""This module gives `drain` the pods of all YuniKorn's partitions, with their nodes and the maxima of their
queues.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from reprieve.api import solve
from reprieve.cluster import Cluster, state_as
from reprieve.draining.scheduler import (
    Ceiling,
    Draining,
    DrainNode,
    NodeMap,
    Occupancy,
    PlannedDrain,
    unknown,
)
from reprieve.measures.candidates import Candidates
from reprieve.measures.devices import devices_in
from reprieve.measures.objectives import MARKS
from reprieve.placement.layout import HOSTNAME
from reprieve.yunikorn.draft import Draft, facts_without
from reprieve.yunikorn.partition import AllocatedPod, Partition
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.reading.documents import DUMP, FACTS
from reprieve.yunikorn.state import YuniKornState
from reprieve.yunikorn.table import PodRoster
from reprieve_models import InputError, Notice
from reprieve_models.drains import Restart
from reprieve_models.yunikorn import nanoseconds_of
from reprieve_models.yunikorn_config import parse_amounts

_Row = tuple[Partition, AllocatedPod]
_WAITS = Restart(outcome="waits")


def _occupancy(cluster: Cluster, weights: Mapping[str, float]) -> Occupancy:
    state = state_as(cluster, YuniKornState)
    parts = [each.table.candidates(None, nanoseconds_of(cluster.now), weights) for each in state.partitions]
    rows = [(each.partition, pod) for each in state.partitions for pod in each.partition.pods]
    pods = [pod for _, pod in rows]
    columns = ("priority", "own", "draining", "size", "running_s", "unsaved_s")
    queues: dict[str, tuple[Partition, Queue]] = {}
    for partition, *_ in state.partitions:
        prefix = "" if len(state.partitions) == 1 or partition.name == "default" else f"[{partition.name}]"
        queues |= {prefix + path: (partition, queue) for path, queue in partition.queues.items()}
    return Occupancy(
        candidates=Candidates(
            **{name: np.concatenate([getattr(each, name) for each in parts]) for name in columns},
            marks={name: np.concatenate([each.marks[name] for each in parts]) for name in MARKS},
            _roster=PodRoster(pods),
        ),
        movable=np.array([not each.pinned for each in pods], dtype=bool),
        devices=lambda row: devices_in(pods[row].resource.items()),
        name=lambda row: pods[row].name,
        node_map=partial(_node_map, state, pods),
        queues=queues,
        ceilings=lambda name, quota: _ceilings(name, *queues[name], quota, rows),
        restarts=partial(_restarts, cluster, rows),
    )


def _node_map(state: YuniKornState, pods: Sequence[AllocatedPod]) -> NodeMap:
    rows: dict[str, list[int]] = defaultdict(list)
    for row, pod in enumerate(pods):
        rows[pod.node].append(row)
    machines, notices = {}, []
    for partition, *_ in state.partitions:
        cached = partition.cache.nodes if partition.cache else {}
        for name, node in partition.nodes.items():
            labels = cached[name].labels if name in cached else {}
            machines[name] = DrainNode({HOSTNAME: name, **labels}, rows[name], node.schedulable)
        if not cached:
            text = "The dump has no rmDiagnostics, so the nodes' labels and the pods' selectors are unknown."
            notices = [Notice(code="placement-assumed", message=text)]
    return NodeMap(machines, (), notices)


def _ceilings(
    name: str, partition: Partition, queue: Queue, quota: Mapping[str, str] | None, rows: Sequence[_Row]
) -> Iterator[Ceiling]:
    try:
        stated = {"vcore" if key == "cpu" else key: text for key, text in (quota or {}).items()}
        limits = parse_amounts(stated) if quota else queue.max
    except ValueError as error:
        raise InputError(error, field="quota") from None
    known = {key for each in partition.queues.values() for key in (*each.max, *each.allocated)}
    for resource, most in limits.items():
        if resource not in known:
            raise unknown("resource", resource, known, "quota")
        held = {
            row: pod.resource.get(resource, 0)
            for row, (own, pod) in enumerate(rows)
            if own is partition and queue.path in partition.queues[pod.queue].lineage
        }
        yield Ceiling(name, None, resource, most, held)


def _restarts(
    cluster: Cluster, rows: Sequence[_Row], after: PlannedDrain
) -> tuple[dict[int, Restart], list[Notice]]:
    """Each pod is taken to be made again by its controller, and to have waited out its preemption delay."""
    if after.ceilings:
        # The plan has no victim that it could do without, so none fits under the max again.
        return dict.fromkeys(after.victims, _WAITS), []
    state, dump = state_as(cluster, YuniKornState), cluster.source(DUMP)
    for partition, *_ in state.partitions:
        draft = Draft(dump, partition.name)
        for name in draft.nodes.keys() & after.nodes:
            draft.nodes[name]["schedulable"] = False
        for own, pod in (rows[row] for row in after.victims):
            if own is partition:
                _resubmit(
                    draft, pod, nanoseconds_of(cluster.now) - partition.queues[pod.queue].policy.delay - 10**9
                )
    row_of = {rows[row][1].key: row for row in after.victims}
    facts = [facts_without(each.manifest(), row_of) for each in state.store.entries(FACTS).values()]
    turns = _in_turn(cluster.update([dump, *facts], now=cluster.now), row_of, after.deadline)
    return {row_of[key]: restart for key, restart in turns}, []


def _in_turn(cluster: Cluster, keys: Collection[str], deadline: float) -> Iterator[tuple[str, Restart]]:
    """Yield each victim with its restart, in YuniKorn's order.

    Each finds the cluster as those before it left it, and one that a later one evicts is yielded twice.
    """
    for key in sorted(keys, key=state_as(cluster, YuniKornState).rank):
        if time.monotonic() > deadline:
            return
        plan = solve(cluster, key, policy="greedy")
        if not (plan.node and plan.scheduler_would_admit):
            yield key, _WAITS
            continue
        evicts = [each.pod.name if each.pod else each.name for each in plan.victims]
        yield key, Restart(outcome="preempts" if evicts else "starts", nodes=[plan.node], evicts=evicts)
        yield from ((each.name, _WAITS) for each in plan.victims if each.name in keys)
        cluster = cluster.apply(plan)


def _resubmit(draft: Draft, pod: AllocatedPod, asked_at: int) -> None:
    application, allocation = draft.allocations[pod.key]
    cached = draft.cached_pods.get(pod.name)
    draft.release(pod.key)
    if cached:
        draft.cached_pods[pod.name] = {key: value for key, value in cached.items() if key != "nodeName"}
    placed = ("nodeId", "allocationTime", "preempted")
    request = {key: value for key, value in allocation.items() if key not in placed}
    draft.add_request(application, request | {"requestTime": asked_at})


DRAINING: Draining = _occupancy
