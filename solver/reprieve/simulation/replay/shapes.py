"""This module works out, once for all the jobs with the same spec, what they ask of their queue."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from reprieve.common.lazy import cached_property
from reprieve.kueue.api.carrying_out import admitted
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.greedy import Nomination, Placer
from reprieve.kueue.notices.cluster import workload_notices
from reprieve.kueue.request import Request, Slot
from reprieve.measures.devices import devices_in
from reprieve.measures.objectives import weight_per_amount
from reprieve.placement.layout import LeafRequest
from reprieve.search.problem import Choice
from reprieve.simulation.scenario import Arrival, Scenario, snapshot_of
from reprieve_models import Notice, Plan, Proposal
from reprieve_models.plans import Flavors, Placement
from reprieve_models.quantities import to_amount

_ANY_TIME = datetime.fromtimestamp(0, UTC)
"""This stamps the conditions that come with an admission, which the replay does not keep."""


class FlavorOption(NamedTuple):
    """This is one flavor that a pod set may get for a resource group, with the quota that it would use."""

    flavor: str
    asked: tuple[tuple[Pair, int], ...]

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple(dict(self.asked))


@dataclass(eq=False)
class Assignment:
    """This is the flavors of a whole job and the places of its pods, with what it then uses."""

    request: Request
    flavors: Flavors
    usage: Mapping[Pair, int]
    placer: Placer | None
    """What finds nodes for its pods, if they need any."""
    placement: Placement | None = None

    def at(self, placement: Placement | None) -> "Assignment":
        return (
            Assignment(self.request, self.flavors, self.usage, self.placer, placement) if placement else self
        )

    @property
    def place(self) -> Proposal:
        return Proposal(flavors=self.flavors, counts=dict(self.request.full_counts), placement=self.placement)

    @cached_property
    def admission(self) -> Mapping[str, Any]:
        """Its `status.admission`. Most jobs end before a policy is shown one."""
        plan = Nomination("fits", self.flavors, self.request.full_counts, placement=self.placement)
        found: Mapping[str, Any] = admitted({"apiVersion": ""}, plan, self.request, _ANY_TIME)["status"][
            "admission"
        ]
        return found

    @cached_property
    def on_nodes(self) -> list[LeafRequest]:
        return [
            LeafRequest(
                gang.layout.name,
                gang.layout.key(domain.values),
                {name: amount * domain.count for name, amount in gang.pod.items()},
            )
            for gang in (self.placer.gangs if self.placer else ())
            for domain in (self.placement[gang.name].domains if self.placement else ())
        ]


class JobShape:
    """This is what all the jobs with one spec share: their queue, their size and their choice of flavors."""

    def __init__(self, scenario: Scenario, example: Arrival) -> None:
        snapshot = snapshot_of(scenario.queues.update([scenario.workload(example)]))
        workload = snapshot.pending[example.key]
        queue = cluster_queue(snapshot, workload)
        self.priority = example.spec.priority
        self.pods = sum(each.count for each in workload.pod_sets)
        self.queue = queue.name if queue else f"{example.spec.namespace}/{example.spec.local_queue}"
        self.refusal = refusal(snapshot, workload)
        self.size = self.gpus = self.devices = 0.0
        self.demand = Counter[str]()
        """What it asks for of each resource."""
        self.notices: list[Notice] = []
        if queue is None or self.refusal:
            return
        self._assignments: dict[tuple[str, ...], Assignment] = {}
        self.request = Request(snapshot, workload, queue, snapshot.table(snapshot.forest.tree_of[queue.name]))
        self._nominal = Counter[str]()
        for (_, resource), quota in self.request.member.quotas.items():
            self._nominal[resource] += to_amount(resource, quota.nominal_quota)
        self.notices = list(workload_notices(self.request, scenario.moment(0)))
        needs = self.request.needs
        self._slots = [(slot, need.count) for need in needs for slot in need.slots]
        self.options: Sequence[Sequence[FlavorOption]] = [_options(*each) for each in self._slots]
        self.is_plain = not any(
            need.uncovered or not need.count or (need.placed and not need.slots) for need in needs
        )
        """Its options say all about the quota that it needs. It may need nodes as well."""
        for slot, count in self._slots:
            for resource, amount in slot.per_pod.items():
                self.size += amount * count * weight_per_amount(resource, scenario.weights)
                self.gpus += gpus_in(resource, amount * count, scenario.weights)
                self.demand[resource] += amount * count
        self.devices = devices_in(self.demand.items())

    def sized_like(self, earlier: "JobShape") -> "JobShape":
        """Take over the size from before a change of the queues, so that a job stays as large as it was."""
        if earlier.demand:
            self.size, self.gpus, self.devices = earlier.size, earlier.gpus, earlier.devices
            self.demand = earlier.demand
        return self

    def is_within_nominal(self, demand: Mapping[str, int]) -> bool:
        """Whether its queue's quota, over all flavors, covers this much of what it asks for."""
        return not self.refusal and all(demand[name] <= self._nominal[name] for name in self.demand)

    def assignment(self, picks: tuple[str, ...]) -> Assignment:
        """Return the assignment that gives these flavors to the pod sets' resource groups, in order."""
        if picks not in self._assignments:
            request, counts = self.request, self.request.full_counts
            flavors: Flavors = {need.name: {} for need in request.needs}
            for (slot, _), flavor in zip(self._slots, picks, strict=True):
                flavors[slot.pod_set].update(dict.fromkeys(slot.per_pod, flavor))
            for party in request.parties:
                flavors |= {e.name: request.inherited(party, flavors) for e in party.needs if e.inherits}
            placer = Placer.of(request, flavors, counts) if request.needs_nodes else None
            self._assignments[picks] = Assignment(request, flavors, request.amounts(flavors, counts), placer)
        return self._assignments[picks]

    def assignment_of(self, plan: Plan | Choice) -> Assignment:
        picks = tuple(plan.flavors[slot.pod_set][min(slot.per_pod)] for slot, _ in self._slots)
        return self.assignment(picks).at(plan.placement)


def gpus_in(resource: str, amount: int, weights: Mapping[str, float]) -> float:
    """Return an amount in GPU-equivalents. CPU and memory are 0, as their quotas are often far too high."""
    return 0.0 if resource in ("cpu", "memory") else amount * weight_per_amount(resource, weights)


def _options(slot: Slot, count: int) -> list[FlavorOption]:
    asked = [(name, each * count) for name, each in slot.per_pod.items() if each]
    return [
        FlavorOption(flavor, tuple(((flavor, name), amount) for name, amount in asked))
        for flavor in slot.flavors
        if flavor not in slot.refusals
    ]
