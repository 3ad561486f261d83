"""This module holds pods, nodes and disruption budgets as one preemption sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from reprieve.history.changes import mapping, moment_of
from reprieve.placement.matching import selects
from reprieve.placement.requests import pod_request
from reprieve_models.extender import DisruptionBudget, SchedulerPod
from reprieve_models.kubernetes import LabelSelector, Node
from reprieve_models.quantities import to_amounts

_T = TypeVar("_T")
_POD, _NODE, _BUDGET = TypeAdapter(SchedulerPod), TypeAdapter(Node), TypeAdapter(DisruptionBudget)
_RESIZING = ("PodResizePending", "PodResizeInProgress")


@dataclass(frozen=True, slots=True)
class PodInfo:
    """This is the little that we keep of a pod, as a large cluster has a hundred thousand."""

    uid: str
    namespace: str
    name: str
    node: str
    nominated: str = ""
    priority: int = 0
    request: Mapping[str, int] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    started: datetime | None = None
    checkpoint: datetime | None = None
    leaves: datetime | None = None
    """The end of its grace period, once it is being deleted."""
    is_doomed: bool = False
    """It is being deleted, or is marked to be."""
    is_mirror: bool = False
    """Deleting the mirror of a static pod frees nothing."""
    repels: tuple[LabelSelector, ...] = ()
    """Its required anti-affinity."""
    unknown: str = ""
    """Why we cannot say what it holds, or what its eviction does."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class NodeInfo:
    """This is a node with the pods that are bound to it or nominated for it."""

    node: Node
    pods: Mapping[str, PodInfo]
    """By UID."""
    nominated: Sequence[PodInfo] = ()
    """Pending pods that were promised this node."""


@dataclass(frozen=True)
class CallState:
    """This is what one call is about: the pending pod, the nodes on offer, and the scheduler's victims."""

    preemptor: SchedulerPod
    request: Mapping[str, int]
    infos: Mapping[str, NodeInfo]
    budgets: Mapping[str, Sequence[DisruptionBudget]]
    """By namespace."""
    baselines: Sequence[Sequence[PodInfo]]
    """The victims that the scheduler would take. Among several such sets it picks at random."""
    now: datetime

    def budgets_of(self, pod: PodInfo) -> list[DisruptionBudget]:
        """Return the budgets that evicting this pod draws on. An empty selector covers the namespace."""
        return [
            each
            for each in self.budgets.get(pod.namespace, ())
            if each.selector and selects(each.selector, pod.labels)
            if pod.leaves is None and pod.name not in each.disrupted
        ]


@dataclass(frozen=True)
class NodeVictims:
    """This is an answer to a preemption: a node, and the pods to delete from it in order."""

    node: str
    victims: tuple[PodInfo, ...]


def newly_evicted(victims: Sequence[PodInfo]) -> list[PodInfo]:
    return [each for each in victims if each.leaves is None]


def request_of(pod: SchedulerPod) -> dict[str, int]:
    return to_amounts(pod_request(pod.spec)) | {"pods": 1}


def pod_of(manifest: object) -> SchedulerPod | None:
    return _read(_POD, manifest)


def node_of(manifest: Mapping[str, Any]) -> Node | None:
    return _read(_NODE, manifest)


def budget_of(manifest: Mapping[str, Any]) -> DisruptionBudget:
    """A budget that cannot be read is taken to cover its whole namespace, and to allow nothing."""
    strictest = {"metadata": manifest["metadata"], "spec": {"selector": {}}}
    return _read(_BUDGET, manifest) or _BUDGET.validate_python(strictest)


def pod_info_of(manifest: Mapping[str, Any]) -> PodInfo:
    pod = pod_of(manifest)
    if pod is None:
        uid, namespace, name = (str(manifest["metadata"].get(each)) for each in ("uid", "namespace", "name"))
        node = str(mapping(manifest.get("spec")).get("nodeName") or "")
        nominated = str(mapping(manifest.get("status")).get("nominatedNodeName") or "")
        return PodInfo(uid, namespace, name, node, nominated, unknown="cannot be read")
    resizing = pod.resize or any(map(pod.has, _RESIZING))
    return PodInfo(
        uid=pod.uid,
        namespace=pod.namespace,
        name=pod.name,
        node=pod.spec.node_name,
        nominated=pod.nominated,
        priority=pod.priority,
        request=request_of(pod),
        labels=pod.labels,
        started=pod.started,
        checkpoint=moment_of(pod.annotations.get("reprieve/last-checkpoint")),
        leaves=pod.deleted,
        is_doomed=pod.deleted is not None or pod.has("DisruptionTarget"),
        is_mirror="kubernetes.io/config.mirror" in pod.annotations,
        repels=tuple(each.label_selector for each in pod.anti_affinity if each.label_selector),
        unknown="is being resized" if resizing else "belongs to a pod group" if pod.group else "",
    )


def _read(adapter: TypeAdapter[_T], manifest: object) -> _T | None:
    try:
        return adapter.validate_python(manifest)
    except ValidationError:
        return None
