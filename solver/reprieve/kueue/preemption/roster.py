"""This module shows Kueue's running Workloads to measures, protections and policies."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools
from reprieve.kueue.api.checkpoints import times_at
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cache.table import Table
from reprieve.measures.candidates import Candidates
from reprieve.store import Store
from reprieve_models.workloads import Workload


def candidates_in(
    table: Table, store: Store, own: Bools, now: datetime, weights: Mapping[str, float]
) -> Candidates:
    """Return all that runs in a cohort tree. `own` marks what runs in the preemptor's queue."""
    times = times_at(table, now.timestamp())
    return Candidates(
        priority=table.priority,
        own=own,
        draining=table.draining,
        size=table.size(weights),
        running_s=times.running_s,
        unsaved_s=times.unsaved_s,
        restart_s=times.restart_s,
        _roster=WorkloadRoster(table.holdings, store),
        _costs={} if weights else times.costs,
    )


def all_running(
    snapshot: Snapshot, now: datetime, weights: Mapping[str, float], own_queue: str = ""
) -> tuple[list[Holding], Candidates]:
    """Return all that runs in every cohort tree, with the same rows as holdings and as candidates."""
    tables = [snapshot.table(tree) for tree in snapshot.forest.trees]
    holdings = [each for table in tables for each in table.holdings]
    times = [times_at(table, now.timestamp()) for table in tables]
    losses = [np.broadcast_arrays(each.unsaved_s, each.restart_s) for each in times]
    return holdings, Candidates(
        priority=np.concatenate([each.priority for each in tables]),
        own=np.concatenate([each.queue == each.tree.queues.get(own_queue, -1) for each in tables]),
        draining=np.concatenate([each.draining for each in tables]),
        size=np.concatenate([each.size(weights) for each in tables]),
        running_s=np.concatenate([each.running_s for each in times]),
        unsaved_s=np.concatenate([unsaved for unsaved, _ in losses]),
        restart_s=np.concatenate([restart for _, restart in losses]),
        _roster=WorkloadRoster(holdings, snapshot.store),
    )


def preemptions(workload: Workload) -> int:
    """Return how often it has been preempted."""
    return sum(each.count for each in workload.evictions if each.reason == "Preempted")


class WorkloadRoster(NamedTuple):
    """The lookup of the facts about a running Workload that only plug-ins and protections ask for."""

    holdings: Sequence[Holding]
    store: Store

    def name(self, row: int) -> str:
        return self.holdings[row].name

    def queue(self, row: int) -> str:
        return self.holdings[row].queue

    def labels(self, row: int) -> Mapping[str, str]:
        """Kueue copies few of a job's labels to its Workload, but keeps those of its pod templates."""
        workload = self._workload(row)
        of_pods = {key: value for each in workload.pod_sets for key, value in each.labels.items()}
        return of_pods | workload.labels

    def preemptions(self, row: int) -> int:
        return preemptions(self._workload(row))

    def _workload(self, row: int) -> Workload:
        workload = self.store.get("Workload", self.name(row), Workload)
        if workload is None:
            raise LookupError(self.name(row))
        return workload
