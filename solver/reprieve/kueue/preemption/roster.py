"""This module shows Kueue's running Workloads to measures, protections and policies."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from reprieve.common.arrays import Bools
from reprieve.kueue.api.checkpoints import times_at
from reprieve.kueue.cache.holdings import Holding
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
