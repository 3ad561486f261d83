"""This module holds all that one replay needs: the queues, the jobs, and what an eviction costs each."""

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
from reprieve.simulation.traces.jobs import Annotations, JobOutcome, QueueEdit
from reprieve_models.hints import CHECKPOINT_INTERVAL, RESTART_COST
from reprieve_models.workloads import workload_key

API = "kueue.x-k8s.io/v1beta2"


class JobSpec(NamedTuple):
    """This is all that a scheduler can tell about a job. Jobs with equal specs are interchangeable to it."""

    namespace: str
    local_queue: str
    priority: int
    pod_sets: str
    priority_class: str = ""
    annotations: Annotations = ()
    labels: tuple[str | None, ...] = ()
    """Its values for the labels that the rules of a PreemptionConfig read."""


class Arrival(NamedTuple):
    """This is one job of a scenario, with all that its trace lacked filled in. Times are in seconds."""

    name: str
    uid: str
    spec: JobSpec
    submitted: float
    duration: float
    checkpoint: float
    metadata: Mapping[str, Any] | None = None
    drain: float = 0.0
    """How long it keeps its quota after an eviction."""
    restart: float = 0.0
    """How long it takes to resume."""
    withdrawn: float = math.inf
    """From this time on, nobody waits for it any more."""
    outcome: JobOutcome | None = None
    pod_labels: Mapping[str, str] | None = None

    @property
    def key(self) -> str:
        return workload_key(self.spec.namespace, self.name)

    @property
    def reported(self) -> tuple[float, float]:
        """Its checkpoint interval and restart cost, as far as annotations can tell them to a policy."""
        return max(self.checkpoint, 1e-6), min(self.restart, MOST_RESTART_S)


@dataclass(frozen=True)
class Scenario:
    """This is the whole input of one replay. Every contender gets the same one for the same seed."""

    queues: Cluster
    """The cluster without any Workloads."""
    arrivals: Sequence[Arrival]
    """In order. Times are seconds from `start`, which is a Unix time."""
    start: float
    weights: Mapping[str, float]
    edits: Sequence[QueueEdit] = ()
    record_ends: float | None = None

    @cached_property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.queues)

    def moment(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.start + seconds, UTC)

    def workload(self, arrival: Arrival) -> dict[str, Any]:
        """Return a job's manifest. It does not say how long the job will run."""
        spec, given = arrival.spec, arrival.metadata or {}
        metadata = {
            **given,
            "name": arrival.name,
            "namespace": spec.namespace,
            "uid": arrival.uid,
            "creationTimestamp": self.moment(arrival.submitted).isoformat(),
        }
        said = zip((CHECKPOINT_INTERVAL, RESTART_COST), arrival.reported, strict=True)
        hints = {key: f"{seconds:.6f}s" for key, seconds in said if 0 < seconds < math.inf}
        metadata["annotations"] = {**given.get("annotations", {}), **dict(spec.annotations), **hints}
        pod_sets = json.loads(spec.pod_sets)
        if arrival.pod_labels:
            pod_sets[0]["template"]["metadata"] = {"labels": arrival.pod_labels}
        body = {"queueName": spec.local_queue, "priority": spec.priority, "podSets": pod_sets}
        if spec.priority_class:
            body["priorityClassRef"] = {"name": spec.priority_class}
        return {"apiVersion": API, "kind": "Workload", "metadata": metadata, "spec": body}


def snapshot_of(cluster: Cluster) -> Snapshot:
    return state_as(cluster, KueueState, "simulate replays Kueue, so it").snapshot
