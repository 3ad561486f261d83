"""A run is one stretch for which a Workload holds quota. It can be evicted, or spared, only once."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from reprieve.cluster import Cluster, state_as
from reprieve.kueue.api.checkpoints import times_at
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.roster import preemptions
from reprieve.kueue.state import KueueState
from reprieve.measures.devices import devices_in
from reprieve_models import Plan, Victim
from reprieve_models.workloads import Workload


class Run(NamedTuple):
    """A Workload between two of its preemptions."""

    name: str
    uid: str
    preemptions: int
    """How often it was preempted before this run."""

    @classmethod
    def of(cls, running: Workload) -> "Run":
        return cls(running.key, running.uid, preemptions(running))

    @classmethod
    def ended_in(cls, evicted: Workload) -> "Run":
        """Return the run that a Workload's last preemption ended."""
        return cls(evicted.key, evicted.uid, preemptions(evicted) - 1)

    @property
    def id(self) -> str:
        return f"{self.uid}/{self.preemptions}"


Losses = Mapping[Run, float]
"""For each run, the GPU-hours that its eviction loses."""


def draining_near(snapshot: Snapshot, queue: str) -> list[Workload]:
    """Return the evicted Workloads that still hold quota in a ClusterQueue's tree, or in its guests."""
    if queue not in snapshot.forest.queues:
        return []
    table = snapshot.table(snapshot.forest.reach_of(queue))
    return list(
        filter(None, (snapshot.workload(each.name) for each in table.holdings[: table.draining_count]))
    )


def new_victims(plan: Plan) -> list[Victim]:
    return [each for each in plan.victims if not each.already_evicted]


def runs_of(cluster: Cluster, names: Iterable[str]) -> dict[Run, float]:
    """Return what it would lose to evict these running Workloads now."""
    state = state_as(cluster, KueueState)
    return {Run.of(state.workload(name)): gpu_hours(state.snapshot, name, cluster.now) for name in names}


def gpu_hours(snapshot: Snapshot, name: str, now: datetime) -> float:
    """Return a running Workload's unsaved work and restart. As in the audit, only true devices count."""
    holding = snapshot.holding(name)
    if holding is None or (tree := snapshot.forest.tree_of.get(holding.queue)) is None:
        return 0.0
    table = snapshot.table(tree)
    times, row = times_at(table, now.timestamp()), table.row(holding)
    seconds = float(times.unsaved_s[row] + np.broadcast_to(times.restart_s, len(table.holdings))[row])
    return devices_in((resource, amount) for (_, resource), amount in holding.usage.items()) * seconds / 3600
