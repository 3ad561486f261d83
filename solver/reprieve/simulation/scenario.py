"""All that one replay needs: the queues, the jobs, and how jobs behave when they are evicted."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from reprieve.cluster import Cluster, state_as
from reprieve.common.lazy import cached_property
from reprieve.kueue.api.checkpoints import MOST_RESTART_S
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.state import KueueState
from reprieve.simulation.traces.jobs import Edit, Fate
from reprieve_models.hints import CHECKPOINT_INTERVAL, MAX_HOLD, RESTART_COST

API = "kueue.x-k8s.io/v1beta2"


class Ask(NamedTuple):
    """What a scheduler can tell about a job. Jobs with equal asks are interchangeable to it."""

    namespace: str
    local_queue: str
    priority: int
    pod_sets: str
    priority_class: str = ""
    max_hold: str = ""
    """Its annotation."""


class Arrival(NamedTuple):
    name: str
    uid: str
    ask: Ask
    submitted: float
    duration: float
    checkpoint: float
    metadata: Mapping[str, Any] | None = None
    drain: float | None = None
    """Its own, in place of the scenario's. So is `restart`."""
    restart: float | None = None
    withdrawn: float = math.inf
    """From this time on, nobody waits for it any more."""
    fate: Fate | None = None

    @property
    def key(self) -> str:
        return f"{self.ask.namespace}/{self.name}"


@dataclass(frozen=True)
class Scenario:
    queues: Cluster
    """It has no Workloads."""
    arrivals: Sequence[Arrival]
    """In order. Times are seconds from `start`, which is a Unix time."""
    start: float
    drain: float
    restart: float
    weights: Mapping[str, float]
    edits: Sequence[Edit] = ()
    record_ends: float | None = None

    @cached_property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.queues)

    def moment(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.start + seconds, UTC)

    def workload(self, arrival: Arrival) -> dict[str, Any]:
        """Return a job's manifest. It does not say how long the job will run."""
        ask, given = arrival.ask, arrival.metadata or {}
        metadata = {
            **given,
            "name": arrival.name,
            "namespace": ask.namespace,
            "uid": arrival.uid,
            "creationTimestamp": self.moment(arrival.submitted).isoformat(),
        }
        said = zip((CHECKPOINT_INTERVAL, RESTART_COST), self.reported_of(arrival), strict=True)
        hints = {key: f"{seconds:.6f}s" for key, seconds in said if 0 < seconds < math.inf}
        if ask.max_hold:
            hints[MAX_HOLD] = ask.max_hold
        if hints:
            metadata["annotations"] = {**given.get("annotations", {}), **hints}
        spec = {"queueName": ask.local_queue, "priority": ask.priority, "podSets": json.loads(ask.pod_sets)}
        if ask.priority_class:
            spec["priorityClassRef"] = {"name": ask.priority_class}
        return {"apiVersion": API, "kind": "Workload", "metadata": metadata, "spec": spec}

    def restart_of(self, arrival: Arrival) -> float:
        return self.restart if arrival.restart is None else arrival.restart

    def drain_of(self, arrival: Arrival) -> float:
        return self.drain if arrival.drain is None else arrival.drain

    def reported_of(self, arrival: Arrival) -> tuple[float, float]:
        """Return its checkpoint interval and restart cost, as far as annotations can tell a policy."""
        return max(arrival.checkpoint, 1e-6), min(self.restart_of(arrival), MOST_RESTART_S)


def snapshot_of(cluster: Cluster) -> Snapshot:
    return state_as(cluster, KueueState, "simulate replays Kueue, so it").snapshot
