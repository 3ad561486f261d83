"""What kube-scheduler sends to a preemption extender, and what the extender reads of a cluster."""

from dataclasses import field
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, model_validator

from reprieve_models.kubernetes import LabelSelector, Namespaced, Pod
from reprieve_models.record import Count, Int32, Name, at, record

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@record
class PodTerm:
    """A required term of a pod's affinity or anti-affinity to other pods."""

    label_selector: LabelSelector | None = None


@record
class Spread:
    """One of a pod's topology spread constraints."""

    when_unsatisfiable: str = "DoNotSchedule"


@record
class Port:
    """A container's port, which may take a port of the node."""

    host_port: int = 0


@record
class Listener:
    """A container, of which only the ports are read."""

    ports: tuple[Port, ...] = ()


@record
class SchedulerPod(Pod):
    """A pod, with the fields that kube-scheduler reads and Kueue does not."""

    version: Annotated[str, at("metadata.resourceVersion")] = ""
    priority: Annotated[Int32, at("spec.priority")] = 0
    nominated: Annotated[str, at("status.nominatedNodeName")] = ""
    started: Annotated[AwareDatetime | None, at("status.startTime")] = None
    resize: Annotated[str, at("status.resize")] = ""
    affinity: Annotated[tuple[PodTerm, ...], at(f"spec.affinity.podAffinity.{_REQUIRED}")] = ()
    anti_affinity: Annotated[tuple[PodTerm, ...], at(f"spec.affinity.podAntiAffinity.{_REQUIRED}")] = ()
    spread: Annotated[tuple[Spread, ...], at("spec.topologySpreadConstraints")] = ()
    listeners: Annotated[tuple[Listener, ...], at("spec.containers")] = ()
    init_listeners: Annotated[tuple[Listener, ...], at("spec.initContainers")] = ()
    volumes: Annotated[tuple[dict[str, Any], ...], at("spec.volumes")] = ()
    group: Annotated[dict[str, Any] | None, at("spec.schedulingGroup", "spec.workloadRef")] = None


@record
class DisruptionBudget(Namespaced):
    """A Kubernetes PodDisruptionBudget."""

    selector: Annotated[LabelSelector | None, at("spec.selector")] = None
    allowed: Annotated[Int32, at("status.disruptionsAllowed")] = 0
    disrupted: Annotated[dict[str, Any], at("status.disruptedPods")] = field(default_factory=dict)


@record
class Target:
    """A victim, given as a whole pod or by its UID."""

    uid: Annotated[Name, at("UID", "metadata.uid")]


@record
class Offer:
    """The scheduler's victims on one node, the most important first."""

    pods: Annotated[tuple[Target, ...], Field(min_length=1), at("Pods")]
    violations: Annotated[Count, at("NumPDBViolations")] = 0


@record
class PreemptionCall:
    """kube-scheduler's request to the extender (`ExtenderPreemptionArgs`). It must offer a node."""

    pod: Annotated[Any, at("Pod")] = None
    whole: Annotated[dict[Name, Offer] | None, at("NodeNameToVictims")] = None
    by_uid: Annotated[dict[Name, Offer] | None, at("NodeNameToMetaVictims")] = None

    @model_validator(mode="after")
    def _offers_a_node(self) -> Self:
        if not self.offers:
            raise ValueError("NodeNameToVictims: no node is offered, here or in NodeNameToMetaVictims")
        return self

    @property
    def offers(self) -> dict[str, Offer]:
        return self.whole or self.by_uid or {}
