"""The parts of Kubernetes' own objects that bear on scheduling."""

from dataclasses import field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime

from reprieve_models.quantities import Quantity
from reprieve_models.record import Int32, Name, Text, at, record

Labels = dict[str, Text]
Resources = dict[str, Quantity]


@record
class Condition:
    """One of the conditions in an object's status."""

    type: str
    status: Text
    reason: str = ""
    message: str = ""
    last_transition_time: AwareDatetime | None = None

    @property
    def holds(self) -> bool:
        return self.status.lower() == "true"


@record
class Object:
    """The base of every API object: its name, its labels, its times and its conditions."""

    name: Annotated[Name, at("metadata.name")]
    uid: Annotated[str, at("metadata.uid")] = ""
    created: Annotated[AwareDatetime | None, at("metadata.creationTimestamp")] = None
    deleted: Annotated[AwareDatetime | None, at("metadata.deletionTimestamp")] = None
    labels: Annotated[Labels, at("metadata.labels")] = field(default_factory=dict)
    conditions: Annotated[tuple[Condition, ...], at("status.conditions")] = ()

    @property
    def key(self) -> str:
        return self.name

    def condition(self, kind: str) -> Condition | None:
        """Return the condition of this type, true or not."""
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return None

    def has(self, kind: str) -> bool:
        """Whether the condition of this type is true."""
        for condition in self.conditions:
            if condition.type == kind:
                return condition.holds
        return False

    def times(self) -> list[datetime]:
        """Return the past moments that this object records."""
        moments = [self.created] if self.created else []
        for each in self.conditions:
            if each.last_transition_time:
                moments.append(each.last_transition_time)
        return moments


@record
class Namespaced(Object):
    """The base of the API objects that live in a namespace."""

    namespace: Annotated[str, at("metadata.namespace")] = "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@record
class Owner:
    """One of an object's owner references."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


@record
class Submitted(Namespaced):
    """A pod or a job. Until it is created, it may have only the start of a name."""

    name: Annotated[Name, at("metadata.name", "metadata.generateName")]
    annotations: Annotated[Labels, at("metadata.annotations")] = field(default_factory=dict)
    owners: Annotated[tuple[Owner, ...], at("metadata.ownerReferences")] = ()


@record
class Requirement:
    """One of the match expressions of a label selector or a node selector term."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[Text, ...] = ()


@record
class LabelSelector:
    """A Kubernetes label selector."""

    match_labels: Labels = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()


@record
class NodeSelectorTerm:
    """One term of a pod's required node affinity."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


@record
class Taint:
    """A taint of a Node or a ResourceFlavor."""

    key: str
    value: Text = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


@record
class Toleration:
    """A toleration of a pod or a ResourceFlavor."""

    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: Text = ""
    effect: str = ""


@record
class Requirements:
    """The resource requests and limits of a container or a pod."""

    requests: Resources = field(default_factory=dict)
    limits: Resources = field(default_factory=dict)


@record
class Container:
    """A container, with what decides its share of the pod's request."""

    resources: Requirements | None = None
    restart_policy: str = ""


@record
class ResourceClaim:
    """A pod's reference to a claim for devices, or to a template of one."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


_NODE_TERMS = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"


@record
class PodSpec:
    """The parts of a pod's spec that decide what it requests and where it may run."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Resources = field(default_factory=dict)
    runtime_class_name: str = ""
    priority_class_name: str = ""
    node_name: str = ""
    node_selector: Labels = field(default_factory=dict)
    node_terms: Annotated[tuple[NodeSelectorTerm, ...] | None, at(_NODE_TERMS)] = None
    tolerations: tuple[Toleration, ...] = ()
    resource_claims: tuple[ResourceClaim, ...] = ()


@record
class Pod(Submitted):
    """A Kubernetes Pod."""

    spec: PodSpec
    phase: Annotated[str, at("status.phase")] = ""


@record
class Node(Object):
    """A Kubernetes Node."""

    unschedulable: Annotated[bool, at("spec.unschedulable")] = False
    taints: Annotated[tuple[Taint, ...], at("spec.taints")] = ()
    allocatable: Annotated[Resources, at("status.allocatable", "status.capacity")] = field(
        default_factory=dict
    )


@record
class Namespace(Object):
    """A Kubernetes Namespace, whose labels a ClusterQueue's `namespaceSelector` tests."""


@record
class LimitRangeItem:
    """The bounds and defaults that a LimitRange sets for containers, or for pods."""

    type: str
    max: Resources = field(default_factory=dict)
    min: Resources = field(default_factory=dict)
    default: Resources = field(default_factory=dict)
    default_request: Resources = field(default_factory=dict)


@record
class LimitRange(Namespaced):
    """A Kubernetes LimitRange."""

    limits: Annotated[tuple[LimitRangeItem, ...], at("spec.limits")] = ()


@record
class RuntimeClass(Object):
    """A Kubernetes RuntimeClass, with the overhead that it adds to each pod."""

    overhead: Annotated[Resources, at("overhead.podFixed")] = field(default_factory=dict)


@record
class PriorityClass(Object):
    """A Kubernetes PriorityClass, or Kueue's WorkloadPriorityClass."""

    value: Int32
    global_default: bool = False
