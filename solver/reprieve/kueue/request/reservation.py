"""This module finds the quota and nodes that a Workload already has to build on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache.holdings import Holding, admitted_count, is_live
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models.quantities import to_amounts
from reprieve_models.workloads import PodSetAssignment, Workload


@dataclass(eq=False, repr=False)
class Reservation:
    """An admission that a Workload builds on: its own on a second pass, or its old elastic slice's."""

    kind: Literal["old-slice", "delayed-placement", "node-replacement"]
    workload: Workload
    holding: Holding
    assigned: Mapping[str, PodSetAssignment]
    live: Mapping[str, int]

    def count(self, pod_set: str) -> int:
        """Return how many pods of a pod set it holds quota for."""
        if pod_set not in self.assigned:
            return 0
        return min(admitted_count(self.workload, self.assigned[pod_set]), self.live.get(pod_set, 0))

    def flavors(self, pod_set: str) -> Mapping[str, str]:
        return self.assigned[pod_set].flavors if pod_set in self.assigned else {}

    def per_pod(self, pod_set: str) -> dict[str, int]:
        if pod_set not in self.assigned:
            return {}
        assigned = self.assigned[pod_set]
        pods = max(admitted_count(self.workload, assigned), 1)
        return {name: amount // pods for name, amount in to_amounts(assigned.resource_usage).items()}


def reservation_of(snapshot: Snapshot, workload: Workload, queue: str) -> Reservation | None:
    settings = snapshot.settings
    kind: Literal["old-slice", "delayed-placement", "node-replacement"]
    if workload.admission and awaits_second_pass(settings, workload):
        kind = "node-replacement" if _has_failed_node(workload) else "delayed-placement"
        holder: Workload | None = workload
    elif workload.replaces and settings.on("ElasticJobsViaWorkloadSlices"):
        kind, holder = "old-slice", snapshot.workload(workload.replaces)
    else:
        return None
    holding = holder and snapshot.holding(holder.key)
    if not (holder and holder.admission and holding):
        return None
    if (holding.queue, holder.namespace) != (queue, workload.namespace):
        return None
    assigned = {each.name: each for each in holder.admission.pod_set_assignments}
    return Reservation(kind, holder, holding, assigned, settings.live_counts(holder))


def awaits_second_pass(settings: Settings, workload: Workload) -> bool:
    """Whether Kueue schedules a Workload again although it holds quota. This follows `NeedsSecondPass`."""
    if not (workload.admission and workload.has("QuotaReserved") and is_live(workload)):
        return False
    if workload.has("Evicted") or not settings.on("TopologyAwareScheduling"):
        return False
    if workload.has("Admitted"):
        return _has_failed_node(workload) and settings.on("TASFailedNodeReplacement")
    states = {check.state for check in workload.admission_checks}
    return states == {"Ready"} and any(
        each.delayed_topology_request == "Pending" and each.topology_assignment is None
        for each in workload.admission.pod_set_assignments
    )


def _has_failed_node(workload: Workload) -> bool:
    failed = {node.name for node in workload.unhealthy_nodes}
    return bool(failed and workload.admission and workload.has("Admitted")) and any(
        not failed.isdisjoint(domain.values[-1:])
        for assigned in (workload.admission.pod_set_assignments if workload.admission else ())
        if assigned.topology_assignment
        for domain in assigned.topology_assignment.domains
    )
