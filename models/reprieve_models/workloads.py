"""Kueue's Workload. v1beta1 and v1beta2 read to the same model."""

import re
from dataclasses import field
from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, model_validator

from reprieve_models.hints import LAST_CHECKPOINT, Hints, moment_in
from reprieve_models.kubernetes import Labels, Namespaced, Owner, PodSpec, Resources, Toleration
from reprieve_models.record import Count, Int32, Text, annotation, at, record, shared

MOST_POD_SETS = 64
"""The most pod sets that we read in one Workload."""
ASSUMED = "reprieve/assumed"
"""On a Workload that we derive from a job: what the input left open."""
PLAIN = "(plain)"
"""The namespace, the flavor and the Topology of the twins of plain jobs. No cluster can have this name."""
_ALLOWED_FLAVORS = "kueue.x-k8s.io/workload-allowed-resource-flavors"
_PAST_RUNS = ("status.accumulatedPastExecutionTimeSeconds", "status.accumulatedPastExexcutionTimeSeconds")
"""The second is how v1beta1 spells it."""
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,10})")


def workload_key(namespace: str, name: str) -> str:
    return name if namespace == PLAIN else f"{namespace}/{name}"


def int32_in(text: str) -> int | None:
    """Read a label or an annotation as Go reads a decimal int32, or return None where Go refuses it."""
    found = _INTEGER.fullmatch(text)
    value = found and int(found[1] + found[2])
    return value if value is not None and -(2**31) <= value < 2**31 else None


@record
class SliceConstraint:
    """A demand that each slice of `size` pods lie within one domain of a topology level."""

    topology: str
    size: Int32 = 0


@record
class TopologyRequest:
    """The demands of a pod set on topology-aware placement."""

    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: Int32 | None = None
    podset_slice_required_topology_constraints: tuple[SliceConstraint, ...] = ()

    @property
    def layers(self) -> tuple[SliceConstraint, ...]:
        """The slices, coarsest first. The list wins over the two single fields."""
        level = self.pod_set_slice_required_topology
        single = (SliceConstraint(topology=level, size=self.pod_set_slice_size or 0),) if level else ()
        return self.podset_slice_required_topology_constraints or single

    @property
    def sliced(self) -> bool:
        return bool(self.pod_set_slice_required_topology or self.podset_slice_required_topology_constraints)

    @property
    def explicit(self) -> bool:
        """Whether this asks for topology. Jobs carry a request just to name their index label."""
        stated = (self.required, self.preferred, self.unconstrained, self.pod_set_slice_size)
        return self.sliced or any(value is not None for value in stated)


@record
class PodSet:
    """A group of equal pods in a Workload."""

    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    spec: Annotated[PodSpec, shared(), at("template.spec")]
    labels: Annotated[Labels, at("template.metadata.labels")] = field(default_factory=dict)
    hints: Annotated[Hints, at("template.metadata.annotations")] = None
    topology_request: TopologyRequest | None = None
    deadline_s: Annotated[int | None, at("template.spec.activeDeadlineSeconds")] = None

    @property
    def group(self) -> str:
        return (self.topology_request and self.topology_request.pod_set_group_name) or ""

    @model_validator(mode="after")
    def _minimum_is_below_count(self) -> Self:
        if self.min_count is not None and self.min_count > self.count:
            raise ValueError(f"minCount {self.min_count} is above count {self.count}")
        return self


@record
class Domain:
    """A topology domain, and how many pods of a pod set were assigned to it."""

    values: tuple[Text, ...]
    count: Count


def _expand_slices(assignment: object) -> object:
    """Turn v1beta2's compressed `slices` into v1beta1's plain list of domains."""
    if not isinstance(assignment, dict) or "slices" not in assignment:
        return assignment
    domains = []
    try:
        for part in assignment["slices"]:
            counts, levels = part["podCounts"], part["valuesPerLevel"]
            size = int(part["domainCount"])
            if size > 1 and all("universal" in level for level in levels):
                raise ValueError(f"a slice has {size} domains but names only one")
            for index in range(size):
                count = counts["universal"] if "universal" in counts else counts["individual"][index]
                values = [_slice_value(level, index) for level in levels]
                domains.append({"values": values, "count": count})
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            "each slice needs domainCount, and that many valuesPerLevel and podCounts"
        ) from error
    return {**assignment, "domains": domains}


def _slice_value(level: dict[str, dict[str, list[object]]], index: int) -> object:
    if "universal" in level:
        return level["universal"]
    each = level["individual"]
    return f"{each.get('prefix', '')}{each['roots'][index]}{each.get('suffix', '')}"


@record
class TopologyAssignment:
    """The topology domains to which the pods of an admitted pod set were assigned."""

    levels: tuple[str, ...]
    domains: tuple[Domain, ...]


@record
class PodSetAssignment:
    """The flavors, the quota and the domains that an admission gives to one pod set."""

    name: str = "main"
    count: Count | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    resource_usage: Resources = field(default_factory=dict)
    topology_assignment: Annotated[TopologyAssignment | None, BeforeValidator(_expand_slices)] = None
    delayed_topology_request: str = ""


@record
class Admission:
    """A Workload's `status.admission`: its ClusterQueue, and what each pod set holds there."""

    cluster_queue: str
    pod_set_assignments: Annotated[tuple[PodSetAssignment, ...], shared()]


@record
class ReclaimablePods:
    """The number of a pod set's pods that have ended, and whose quota is free again."""

    name: str
    count: Count


@record
class PodSetUpdate:
    """The node selector and tolerations that an admission check adds to a pod set."""

    name: str = "main"
    node_selector: Labels = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


@record
class CheckState:
    """The state of one admission check on a Workload."""

    name: str
    state: str = ""
    pod_set_updates: tuple[PodSetUpdate, ...] = ()


@record
class PodSetRequest:
    """The total request of a pod set, as Kueue reports it on a pending Workload."""

    name: str = "main"
    resources: Resources = field(default_factory=dict)


@record
class PreemptionGate:
    """A gate that keeps a Workload from preempting until it is opened."""

    name: str
    position: str = "Closed"


@record
class UnhealthyNode:
    """A failed node on which pods of an admitted Workload were placed."""

    name: str


@record
class EvictionCount:
    """The number of times that a Workload was evicted for one reason."""

    reason: str
    count: Count
    underlying_cause: Text = ""


def _class_kind(source: str) -> str:
    """v1beta1 writes a group and a name in lower case, where v1beta2 has the kind."""
    kinds = ("WorkloadPriorityClass", "PriorityClass")
    return next((each for each in kinds if source.lower().endswith(each.lower())), "")


@record
class Workload(Namespaced):
    """Kueue's Workload: the unit that is admitted and evicted."""

    queue_name: Annotated[str, at("spec.queueName")] = ""
    priority: Annotated[Int32 | None, at("spec.priority")] = None
    priority_class: Annotated[str, at("spec.priorityClassRef.name", "spec.priorityClassName")] = ""
    priority_kind: Annotated[
        str, AfterValidator(_class_kind), at("spec.priorityClassRef.kind", "spec.priorityClassSource")
    ] = ""
    """The kind of the class from which it took its priority, or nothing if it does not say."""
    active: Annotated[bool, at("spec.active")] = True
    time_limit_s: Annotated[Int32 | None, at("spec.maximumExecutionTimeSeconds")] = None
    past_runs_s: Annotated[Int32 | None, at(*_PAST_RUNS)] = None
    pod_sets: Annotated[
        tuple[PodSet, ...], Field(min_length=1, max_length=MOST_POD_SETS), shared(), at("spec.podSets")
    ]
    admission: Annotated[Admission | None, at("status.admission")] = None
    reclaimable_pods: Annotated[tuple[ReclaimablePods, ...], at("status.reclaimablePods")] = ()
    admission_checks: Annotated[tuple[CheckState, ...], at("status.admissionChecks")] = ()
    evictions: Annotated[tuple[EvictionCount, ...], at("status.schedulingStats.evictions")] = ()
    requeue_at: Annotated[AwareDatetime | None, at("status.requeueState.requeueAt")] = None
    hints: Annotated[Hints, at("metadata.annotations")] = None
    elastic: Annotated[Text, annotation("kueue.x-k8s.io/elastic-job")] = ""
    gated_by: Annotated[Text, annotation("kueue.x-k8s.io/admission-gated-by")] = ""
    replaces: Annotated[Text, annotation("kueue.x-k8s.io/workload-slice-replacement-for")] = ""
    stated_boost: Annotated[Text, annotation("kueue.x-k8s.io/priority-boost")] = ""
    allowed_flavors: Annotated[Text | None, annotation(_ALLOWED_FLAVORS)] = None
    is_pod_group: Annotated[Text, annotation("kueue.x-k8s.io/is-group-workload")] = ""
    preemption_gates: Annotated[tuple[PreemptionGate, ...], at("spec.preemptionGates")] = ()
    gate_positions: Annotated[tuple[PreemptionGate, ...], at("status.preemptionGates")] = ()
    resource_requests: Annotated[tuple[PodSetRequest, ...], at("status.resourceRequests")] = ()
    unhealthy_nodes: Annotated[tuple[UnhealthyNode, ...], at("status.unhealthyNodes")] = ()
    owners: Annotated[tuple[Owner, ...], at("metadata.ownerReferences")] = ()
    assumed: Annotated[Text, annotation(ASSUMED)] = ""

    @model_validator(mode="after")
    def _pod_sets_are_distinct(self) -> Self:
        if self.pod_sets[1:] and len({pod_set.name for pod_set in self.pod_sets}) < len(self.pod_sets):
            raise ValueError("spec.podSets: two pod sets have the same name")
        return self

    @property
    def key(self) -> str:
        return workload_key(self.namespace, self.name)

    @property
    def boost(self) -> int:
        """What the annotation adds to the priority under `PriorityBoost`: 0 unless it is an int32."""
        return int32_in(self.stated_boost) or 0

    @property
    def closed_gates(self) -> list[str]:
        """The preemption gates that the status does not show open."""
        if not self.preemption_gates:
            return []
        opened = {each.name for each in self.gate_positions if each.position == "Open"}
        return [each.name for each in self.preemption_gates if each.name not in opened]

    def times(self) -> list[datetime]:
        moments = Namespaced.times(self)
        saved = self.hints and LAST_CHECKPOINT in self.hints and moment_in(self.hints[LAST_CHECKPOINT])
        return [*moments, saved] if saved else moments
