"""This module reads the annotations that say what an eviction would cost. docs/usage.md lists them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from operator import gt, lt
from typing import Any

import numpy as np

from reprieve.common.arrays import Floats
from reprieve.common.wording import duration, some
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.preemption_policies import PreemptionPolicies
from reprieve.kueue.cache.table import Table, Times
from reprieve.store import Changes, Entry, Store
from reprieve_models import Notice
from reprieve_models.hints import (
    CHECKPOINT_INTERVAL,
    LAST_CHECKPOINT,
    MAX_HOLD,
    RESTART_COST,
    RestartHints,
    hints_in,
    moment_in,
    seconds_in,
)
from reprieve_models.kubernetes import Submitted
from reprieve_models.preemption_policies import AssumedCosts, TenantAnnotations
from reprieve_models.queues import ClusterQueue, LocalQueue
from reprieve_models.releases import API_VERSION
from reprieve_models.workloads import Workload

MOST_RESTART_S = 3600.0
"""A tenant's restart cost counts up to this, or up to its ClusterQueue's, so that it shields no job."""

CONTINUOUS_S = 1e-9
"""The interval that stands for a job that saves all the time, as an interval must be above 0."""

_Hints = Mapping[str, str]


def assumed(checkpoint_s: float, restart_s: float) -> list[dict[str, Any]]:
    """Return the object that stands for `--checkpoint` and `--restart`, unless they say nothing."""
    spec = {"restartCost": f"{restart_s:.9f}s"} if restart_s else {}
    if checkpoint_s < math.inf:
        spec["interval"] = f"{max(checkpoint_s, CONTINUOUS_S):.9f}s"
    named = {"apiVersion": API_VERSION, "kind": "AssumedCosts", "metadata": {"name": "given"}}
    return [named | {"spec": spec}] if spec else []


class Annotations:
    """The lookup of our annotations on the Workloads of one store, and on their jobs and queues."""

    def __init__(self, store: Store, policies: PreemptionPolicies) -> None:
        self._store, self._policies = store, policies
        self._of_admins: dict[str, list[_Hints]] = {}
        self._of_local_queues: dict[tuple[str, str], list[_Hints]] = {}

    def on(self, workload: Workload, cluster_queue: str) -> list[_Hints]:
        """Return the nearest first: its own, its job's, its pod templates', and those of its queues."""
        found: list[_Hints] = [workload.hints] if workload.hints else []
        for owner in workload.owners:
            if owner.kind in self._store.kinds:
                found += _hints_of(self._store.entries(owner.kind).get(f"{workload.namespace}/{owner.name}"))
        for pod_set in workload.pod_sets:
            if pod_set.hints:
                found.append(pod_set.hints)
        return self._bounded(found, cluster_queue) + self.of_queues(
            workload.namespace, workload.queue_name, cluster_queue
        )

    def of_queues(self, namespace: str, local_queue: str, cluster_queue: str) -> list[_Hints]:
        """Return what a LocalQueue says, then its ClusterQueue, the PreemptionPolicies and the options."""
        key = f"{namespace}/{local_queue}", cluster_queue
        if key not in self._of_local_queues:
            own = self._bounded(_hints_of(self._store.entries("LocalQueue").get(key[0])), cluster_queue)
            self._of_local_queues[key] = own + self._of_cluster_queue(cluster_queue)
        return self._of_local_queues[key]

    def _bounded(self, of_tenant: list[_Hints], cluster_queue: str) -> list[_Hints]:
        bounds = self._policies.tenant_annotations.get(cluster_queue) if of_tenant else None
        return [_within(bounds, each) for each in of_tenant] if bounds else of_tenant

    def applied(self, holding: Holding, workload: Workload) -> Holding:
        """Return the holding with its last checkpoint and its restart cost.

        A checkpoint that was reported during this run overrides any interval.
        """
        if not (sources := self.on(workload, holding.queue)):
            return holding
        said = {key: text for each in reversed(sources) for key, text in each.items()}
        times = (moment_in(each[LAST_CHECKPOINT]) for each in sources if LAST_CHECKPOINT in each)
        reported = next((each.timestamp() for each in times if each), -math.inf)
        interval, cost = (seconds_in(said.get(key, "")) for key in (CHECKPOINT_INTERVAL, RESTART_COST))
        trusted = (seconds_in(each.get(RESTART_COST, "")) for each in self._of_cluster_queue(holding.queue))
        most = max([MOST_RESTART_S, *filter(None, trusted)])
        faults = {
            LAST_CHECKPOINT: reported == -math.inf and "is no RFC 3339 time, and was left out",
            CHECKPOINT_INTERVAL: not interval and "is no duration above 0 such as 30m, and was left out",
            RESTART_COST: "is no duration such as 5m, and was left out"
            if cost is None
            else cost > most and f"counts as {duration(most)}, the most that its ClusterQueue allows",
        }
        restart = RestartHints(
            interval_s=interval if interval and reported < holding.reserved_at else math.inf,
            cost_s=min(cost or 0.0, most),
            warm_up_s=min(cost or 0.0, most) if workload.evictions else 0.0,
            faults=tuple(f"{key} {fault}" for key, fault in faults.items() if fault and key in said),
        )
        return replace(holding, saved_at=max(holding.reserved_at, reported), restart=restart)

    def _of_cluster_queue(self, name: str) -> list[_Hints]:
        if name not in self._of_admins:
            found = self._of_admins[name] = _hints_of(self._store.entries("ClusterQueue").get(name))
            options = (each.checkpoints for each in self._store.models("AssumedCosts", AssumedCosts).values())
            for defaults in filter(None, [self._policies.checkpoints.get(name), *options]):
                given = {CHECKPOINT_INTERVAL: defaults.interval, RESTART_COST: defaults.restart_cost}
                found.append({key: text for key, text in given.items() if text})
        return self._of_admins[name]


def _within(bounds: TenantAnnotations, hints: _Hints) -> _Hints:
    """Return a tenant's annotations as they count under a PreemptionPolicy."""
    kept = {key: text for key, text in hints.items() if key.partition("/")[2] not in (bounds.ignore or ())}
    for key, limit, is_beyond in (
        (MAX_HOLD, bounds.shortest_max_hold, lt),
        (RESTART_COST, bounds.longest_restart_cost, gt),
        (CHECKPOINT_INTERVAL, bounds.longest_checkpoint_interval, gt),
    ):
        said = seconds_in(kept.get(key, ""))
        if limit and said is not None and is_beyond(said, seconds_in(limit) or 0.0):
            kept[key] = limit
    return kept


def reannotated(before: Store, changes: Changes) -> list[str]:
    """Name the running Workloads whose job or queue has other hints after these changes."""
    changed = {
        (kind, key)
        for kind, entries in changes.items()
        if kind != "Workload"
        for key, entry in entries.items()
        if _hints_of(entry) != _hints_of(before.entries(kind).get(key))
    }
    workloads = (each.model for each in before.entries("Workload").values()) if changed else ()
    return [
        each.key
        for each in workloads
        if isinstance(each, Workload) and not changed.isdisjoint(_holders(each))
    ]


def times_at(table: Table, now: float) -> Times:
    """Return how long each holding has run, what it has not saved, and what it needs to resume."""
    if (times := table.times) and times.now == now:
        return times
    running, unsaved = np.maximum(now - table.reserved_at, 0), np.maximum(now - table.saved_at, 0)
    if restarts := table.restarts:
        unsaved = unsaved_s(unsaved, restarts.interval_s, restarts.warm_up_s)
    table.times = times = Times(now, running, unsaved, restarts.cost_s if restarts else 0.0, {})
    return times


def unsaved_s(elapsed: Floats, interval: Floats, warm_up: Floats) -> Floats:
    """Checkpoints come at whole intervals of work, which begins after the warm-up."""
    worked = elapsed - warm_up
    return np.where(worked < interval, elapsed, np.fmod(worked, interval))


def annotation_notices(table: Table) -> Iterator[Notice]:
    names: dict[str, list[str]] = {}
    for row in np.flatnonzero(table.restarts.faulty) if table.restarts else ():
        for fault in table.holdings[row].restart.faults:
            names.setdefault(fault, []).append(table.holdings[row].name)
    for fault, each in sorted(names.items()):
        yield Notice(code="annotation", message=f"For {some(each, 3)}, {fault}.")


def _holders(workload: Workload) -> Iterator[tuple[str, str]]:
    if workload.admission:
        yield "ClusterQueue", workload.admission.cluster_queue
        yield "LocalQueue", f"{workload.namespace}/{workload.queue_name}"
        yield from ((owner.kind, f"{workload.namespace}/{owner.name}") for owner in workload.owners)


def _hints_of(entry: Entry | None) -> list[_Hints]:
    """A pod that belongs to a job only repeats its template."""
    hints = None
    match entry and entry.model:
        case ClusterQueue() | LocalQueue() as queue:
            hints = queue.hints
        case Submitted() as job if entry and not (entry.kind == "Pod" and job.owners):
            hints = hints_in(job.annotations)
    return [hints] if hints else []
