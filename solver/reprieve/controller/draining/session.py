"""A session is a drain's connection to a live cluster: its view, its rights and its writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import Event as Flag
from typing import Any

from reprieve.client.apiserver import ApiServer
from reprieve.controller.machinery import Machinery
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.controller.writes import StatusWriter
from reprieve.kueue.live.objects import NODES_AND_PODS
from reprieve_models import InputError

_TICK_S = 0.25
"""The time between two looks at the cluster."""
_BLIND_S = 120.0
"""The longest wait for a view that can be trusted."""
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Session:
    """Follows a cluster as the controller does, and writes to it with no heartbeat."""

    def __init__(self, server: ApiServer, given: Sequence[Mapping[str, Any]], with_nodes: bool) -> None:
        machinery = Machinery.of(server, Flag())
        self.server, self.clock = server, machinery.clock
        self.view = ClusterView(server, machinery.watches, self.clock, given)
        self.writer = StatusWriter(server, self.view, None, self.clock, machinery.later)
        self.hear: Callable[[WorkloadChange], None] = lambda _: None
        """Is told of each change to a Workload."""
        for resource in NODES_AND_PODS if with_nodes else ():
            server.require_watch(resource)
            machinery.watches.follow(resource)
        self.look()
        for _, fault in self.view.unreadable.values():
            raise InputError(f"no plan is safe while an object cannot be read: {fault}")

    def look(self, seconds: float = _TICK_S) -> None:
        """Follow the cluster for so long, and then until the view can be trusted."""
        until = self.clock.ticks() + seconds
        self.view.advance()
        while (stale := self.view.watches.staleness()) or self.clock.ticks() < until:
            if self.clock.ticks() > until + _BLIND_S:
                raise InputError(f"lost sight of the cluster: {stale}")
            self.view.advance(_TICK_S / 5)
        for change in self.view.changes():
            self.hear(change)

    def require_rights(self, nodes: Iterable[str], workloads: Iterable[str]) -> None:
        """Ask the API server whether we may make every write, so that none fails halfway."""
        rights = {
            f"patch node {name}": {"verb": "patch", "resource": "nodes", "name": name} for name in nodes
        }
        for namespace in sorted({key.partition("/")[0] for key in workloads}):
            scope = {"group": "kueue.x-k8s.io", "resource": "workloads", "namespace": namespace}
            rights[f"patch workloads/status in {namespace}"] = {
                **scope,
                "verb": "patch",
                "subresource": "status",
            }
            rights[f"get workloads in {namespace}"] = {**scope, "verb": "get"}
        for what, right in rights.items():
            if not self.server.send("POST", _REVIEWS, {"spec": {"resourceAttributes": right}})["status"][
                "allowed"
            ]:
                raise InputError(f"you may not {what}, which this drain needs")
