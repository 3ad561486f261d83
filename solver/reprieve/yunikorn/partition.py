"""This module defines a partition with its running pods and its asks. Times are Unix nanoseconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from reprieve.common.lazy import cached_property
from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.queues import Queue
from reprieve_models import Notice
from reprieve_models.yunikorn import Application, DumpNode, Facts, Request
from reprieve_models.yunikorn_pods import Cache


@dataclass(frozen=True, slots=True)
class AllocatedPod:
    """This is a running pod, which YuniKorn calls an allocation."""

    key: str
    name: str
    application: str
    user: str
    queue: str
    node: str
    resource: Amounts
    priority: int
    created: int
    saved: int
    """Its creation, or its last checkpoint if that is later."""
    originator: bool
    opted_out: bool
    pinned: bool
    """It has a required node."""
    preempted: bool
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Ask:
    """This is a pending pod, with the application and the request that the dump has for it."""

    key: str
    name: str
    queue: str
    resource: Amounts
    priority: int
    created: int
    required_node: str
    may_preempt: bool
    application: Application
    request: Request


@dataclass(frozen=True)
class Partition:
    """This is one partition of a cluster: its queues, nodes, running pods and asks."""

    name: str
    preempts: bool
    enforces_quotas: bool
    queues: Mapping[str, Queue]
    """Each parent is followed at once by all its descendants."""
    nodes: Mapping[str, DumpNode]
    """In the order of their names."""
    pods: tuple[AllocatedPod, ...]
    """In the order of their keys. A pod's position here is its row in every table."""
    asks: Mapping[str, Ask]
    cache: Cache | None
    facts: Facts
    notices: tuple[Notice, ...]

    @cached_property
    def rows(self) -> Mapping[str, int]:
        return {pod.key: row for row, pod in enumerate(self.pods)}

    def named(self, keys: Iterable[str]) -> list[AllocatedPod]:
        """Return those of these pods that are running, each once."""
        return [self.pods[self.rows[key]] for key in dict.fromkeys(keys) if key in self.rows]

    def path(self, queue: str) -> list[Queue]:
        """Return a queue and its ancestors, the root last."""
        return [self.queues[path] for path in self.queues[queue].lineage]
