"""This module says whether an admission that we write starts a Workload, and what a moved job asks for."""

from collections.abc import Sequence

from reprieve.common.lazy import cached_property
from reprieve.kueue.api.eviction import MOVED
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.devices import uses_dra
from reprieve.kueue.cache.holdings import Holding, admitted_count
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.request.request import Request
from reprieve.kueue.request.reservation import awaits_second_pass
from reprieve.placement.layout import Gang
from reprieve_models.durations import parse_duration
from reprieve_models.plans import Flavors, PlacedPods, Placement, PodSetPlacement
from reprieve_models.preemption_policies import RescueLimits
from reprieve_models.workloads import Workload


def why_write_is_not_enough(request: Request, flavors: Flavors) -> str:
    """Say what a Workload needs beyond an admission in these flavors. Only Kueue starts such a one."""
    workload, taken = request.workload, {name for each in flavors.values() for name in each.values()}
    for rule in request.queue.check_rules:
        if not rule.on_flavors or taken.intersection(rule.on_flavors):
            return f"it needs the admission check {rule.name}"
    if uses_dra(request.snapshot, workload):
        return "it has devices by dynamic resource allocation"
    if workload.elastic == "true" or workload.replaces:
        return "it is an elastic job, whose slices Kueue replaces as it admits them"
    if request.snapshot.settings.on("ConcurrentAdmission"):
        return "with ConcurrentAdmission, Kueue admits it through its variants"
    return ""


def why_it_stays(snapshot: Snapshot, workload: Workload) -> str:
    """Say what keeps this one running Workload from starting again, whatever its pod sets are."""
    if workload.is_pod_group or any(each.kind == "Pod" for each in workload.owners):
        return "it is made of plain Pods, which an eviction deletes"
    if workload.elastic == "true" or workload.admission_checks:
        return "an admission alone would not start it again"
    if workload.unhealthy_nodes or awaits_second_pass(snapshot.settings, workload):
        return "Kueue is finding nodes for it"
    return ""


def was_moved(workload: Workload) -> bool:
    return any(each.underlying_cause == MOVED for each in workload.evictions)


def move_interval_s(limits: RescueLimits) -> float:
    """Return how long a job that has been moved must have run, since it last started, to be moved again."""
    return parse_duration(limits.min_move_interval or "1h") / 1e9


def placement_of(workload: Workload) -> Placement:
    """Return where a running Workload's pods are."""
    assigned = workload.admission.pod_set_assignments if workload.admission else ()
    return {
        each.name: PodSetPlacement(
            levels=list(placed.levels),
            domains=[PlacedPods(values=list(one.values), count=one.count) for one in placed.domains],
        )
        for each in assigned
        if (placed := each.topology_assignment)
    }


class Mover:
    """A running Workload as it would ask to start again, in the flavors and pod counts that it has."""

    def __init__(self, snapshot: Snapshot, holding: Holding) -> None:
        workload, forest = snapshot.workload(holding.name), snapshot.forest
        if workload is None or workload.admission is None:
            raise LookupError(holding.name)
        table = snapshot.table(forest.tree_of[holding.queue])
        self.request = request = Request(snapshot, workload, forest.queues[holding.queue], table)
        assigned = {each.name: each for each in workload.admission.pod_set_assignments}
        self.counts = {
            name: min(count, admitted_count(workload, assigned[name])) if name in assigned else count
            for name, count in request.full_counts.items()
        }
        firsts = (scan.slots[0] for scan in request.scans)
        self._picks = [
            assigned[slot.pod_set].flavors.get(min(slot.per_pod), "") if slot.pod_set in assigned else ""
            for slot in firsts
        ]
        self.flavors, self._held = request.flavors(self._picks), holding.usage

    @cached_property
    def gangs(self) -> Sequence[Gang]:
        return self.request.gangs(self.flavors, self.counts) or []

    @cached_property
    def obstacle(self) -> str:
        """Why it could not start again as it is. This is the same for all of a queue with its pod sets."""
        request = self.request
        if why := refusal(request.snapshot, request.workload):
            return why.message.rstrip(".")
        scans = zip(request.scans, self._picks, strict=True)
        if any(name not in scan.flavors or name in scan.refusals for scan, name in scans):
            return "it would no longer get its flavors"
        asked = request.amounts(self.flavors, self.counts)
        if asked != {pair: each for pair, each in self._held.items() if each} or any(
            need.uncovered for need in request.needs
        ):
            return "it would be charged other quota than it holds"
        if not self.gangs or any(each.barred for each in self.gangs):
            return "its pods cannot be placed"
        return why_write_is_not_enough(request, self.flavors)
