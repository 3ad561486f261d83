"""This module works out the quota and nodes that running Workloads hold, one by one and queue by queue."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from reprieve.kueue.api.settings import Settings
from reprieve.placement.requests import pod_request
from reprieve_models.hints import RestartHints
from reprieve_models.quantities import INT64_MAX, to_amount, to_amounts
from reprieve_models.workloads import Admission, PodSetAssignment, Workload

Pair = tuple[str, str]
"""A flavor and a resource. All quota is counted for such a pair."""

NO_RESTART = RestartHints(inf, 0.0, 0.0)


class DomainRequest(NamedTuple):
    """What a Workload's pods use in one topology domain."""

    flavor: str
    values: tuple[str, ...]
    amounts: Mapping[str, int]


@dataclass(slots=True, eq=False)
class Holding:
    """A Workload that holds quota. Times are Unix seconds; infinity stands for just now.

    Never change one. It is not frozen only because that makes a large cluster slow to load.
    """

    name: str
    uid: str
    queue: str
    priority: int
    draining: bool
    queued_at: float
    reserved_at: float
    saved_at: float
    usage: Mapping[Pair, int]
    domain_requests: tuple[DomainRequest, ...]
    workload: Workload
    restart: RestartHints = NO_RESTART
    """With `saved_at`, this is what `checkpoints.py` makes of its annotations."""

    @property
    def local_queue(self) -> str:
        return f"{self.workload.namespace}/{self.workload.queue_name}"

    @property
    def rank(self) -> tuple[bool, int, float, str, str]:
        """Its key in `CandidatesOrdering`: the evicted first, then low priorities, then the newest."""
        return not self.draining, self.priority, -self.reserved_at, self.uid, self.name


def is_live(workload: Workload) -> bool:
    return workload.active and not workload.has("Finished")


def is_pending(workload: Workload) -> bool:
    return is_live(workload) and not workload.has("QuotaReserved")


Usages = dict[tuple[int, int], Mapping[Pair, int]]
"""The usage of Workloads by the identity of their pod sets and assignments, which alike ones share."""


def holding_of(workload: Workload, settings: Settings, known: Usages | None = None) -> Holding | None:
    """Return what a Workload holds, or None if it holds no quota.

    `known` caches usage by object identity, so it must not outlive the Workloads that it is used for.
    """
    admission = workload.admission
    if admission is None or not workload.active:
        return None
    true = {each.type: each for each in workload.conditions if each.holds}
    if "QuotaReserved" not in true or "Finished" in true:
        return None
    shape = id(workload.pod_sets), id(admission.pod_set_assignments)
    if known is None or workload.reclaimable_pods:
        usage = _usage(workload, admission, settings)
    elif not (usage := known.get(shape, {})):
        usage = known[shape] = _usage(workload, admission, settings)
    on_nodes: list[DomainRequest] = []
    for assigned in admission.pod_set_assignments:
        if assigned.topology_assignment:
            on_nodes += _domain_requests(workload, assigned, settings)
    since = true["QuotaReserved"].last_transition_time
    reserved_at = since.timestamp() if since else inf
    return Holding(
        name=workload.key,
        uid=workload.uid,
        queue=admission.cluster_queue,
        priority=settings.priority(workload),
        draining="Evicted" in true,
        queued_at=settings.queued_at(workload),
        reserved_at=reserved_at,
        saved_at=reserved_at,
        usage=usage,
        domain_requests=tuple(on_nodes),
        workload=workload,
    )


def _usage(workload: Workload, admission: Admission, settings: Settings) -> Mapping[Pair, int]:
    live = settings.live_counts(workload)
    usage: dict[Pair, int] = {}
    for assigned in admission.pod_set_assignments:
        admitted = admitted_count(workload, assigned)
        running = live.get(assigned.name, 0)
        for resource, flavor in assigned.flavors.items():
            amount = to_amount(resource, assigned.resource_usage.get(resource, 0))
            if running < admitted:
                amount = amount // admitted * running
            usage[flavor, resource] = min(usage.get((flavor, resource), 0) + amount, INT64_MAX)
    return usage


def admitted_count(workload: Workload, assigned: PodSetAssignment) -> int:
    if assigned.count is not None:
        return assigned.count
    return next((each.count for each in workload.pod_sets if each.name == assigned.name), 0)


def _domain_requests(
    workload: Workload, assigned: PodSetAssignment, settings: Settings
) -> Iterable[DomainRequest]:
    """Nodes are charged the pod's whole request, and stay charged for pods that are done.

    Later releases free them once a whole pod set is done.
    """
    is_done = workload.reclaimable_pods and not settings.live_counts(workload).get(assigned.name)
    if is_done and settings.on("FinishedPodSetsFreeNodes"):
        return
    for pod_set in workload.pod_sets:
        if pod_set.name == assigned.name and assigned.topology_assignment:
            defaults = settings.defaults(workload.namespace, pod_set.spec)
            pod = to_amounts(pod_request(pod_set.spec, defaults)) | {"pods": 1}
            for domain in assigned.topology_assignment.domains:
                amounts = {name: amount * domain.count for name, amount in pod.items()}
                for flavor in sorted(set(assigned.flavors.values())):
                    yield DomainRequest(flavor, domain.values, amounts)


@dataclass(frozen=True, eq=False)
class QueueHoldings:
    """The holdings of one ClusterQueue, and their sum."""

    holdings: Mapping[str, Holding] = field(default_factory=dict)
    usage: Mapping[Pair, int] = field(default_factory=dict)

    def changed(self, changes: Mapping[str, Holding | None]) -> "QueueHoldings":
        holdings, usage = dict(self.holdings), dict(self.usage)
        for name, new in changes.items():
            if old := holdings.pop(name, None):
                for pair, amount in old.usage.items():
                    usage[pair] -= amount
            if new:
                holdings[name] = new
                for pair, amount in new.usage.items():
                    usage[pair] = usage.get(pair, 0) + amount
        return QueueHoldings(holdings, usage)
