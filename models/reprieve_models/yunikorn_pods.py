"""What YuniKorn's Kubernetes shim adds to a dump: `rmDiagnostics.cache`."""

from dataclasses import field
from typing import Annotated

from reprieve_models.kubernetes import Labels, LabelSelector, PodSpec, Taint
from reprieve_models.record import at, record

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@record
class AffinityTerm:
    """A required term of a pod's affinity or anti-affinity to other pods."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


@record
class CachedPod(PodSpec):
    """A pod in the shim's cache, where the fields of its spec stand beside its metadata."""

    uid: str = ""
    labels: Labels = field(default_factory=dict)
    annotations: Labels = field(default_factory=dict)
    preemption_policy: str = ""
    phase: Annotated[str, at("status.phase")] = ""
    attracted_by: Annotated[tuple[AffinityTerm, ...], at(f"affinity.podAffinity.{_REQUIRED}")] = ()
    repelled_by: Annotated[tuple[AffinityTerm, ...], at(f"affinity.podAntiAffinity.{_REQUIRED}")] = ()


@record
class CachedNode:
    """A node in the shim's cache."""

    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


@record
class CachedPriorityClass:
    """A PriorityClass in the shim's cache. Its annotations may opt its pods out of preemption."""

    annotations: Labels = field(default_factory=dict)


@record
class Cache:
    """The Kubernetes objects that the shim has cached."""

    pods: dict[str, CachedPod] = field(default_factory=dict)
    """By `namespace/name`."""
    nodes: dict[str, CachedNode] = field(default_factory=dict)
    priority_classes: dict[str, CachedPriorityClass] = field(default_factory=dict)
