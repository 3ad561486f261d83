"""This module keeps the extender's own copy of the pods, nodes and budgets current, by watches."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from threading import Condition, Thread
from threading import Event as Flag
from typing import Any, Generic, TypeVar

from reprieve.client.apiserver import NODES, PODS, ApiError, ApiServer, Resource, WatchEvent
from reprieve.common.wording import printable
from reprieve.search.problem import Cutoff
from reprieve.service.extender.doubts import DoubtError
from reprieve.service.extender.state import NodeInfo, PodInfo, budget_of, node_of, pod_info_of
from reprieve_models.extender import DisruptionBudget
from reprieve_models.kubernetes import Node

BUDGETS = Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
Budgets = dict[str, Sequence[DisruptionBudget]]

_T = TypeVar("_T")
_CATCH_UP_S = 0.2
"""How long a call waits for the watch of pods to reach the version that the scheduler has seen."""
_RETRY_S = 10
"""The pause before a watch that was refused, or that failed, is started again."""
_log = logging.getLogger(__name__)


class _Mirror(Generic[_T]):
    """This is the watched objects of one kind, grouped by node or by namespace."""

    def __init__(
        self, resource: Resource, read: Callable[[Mapping[str, Any]], _T], group_of: Callable[[_T], str]
    ) -> None:
        self.resource, self._read, self._group_of = resource, read, group_of
        self.groups: dict[str, dict[str, _T]] = {}
        self._group_by_uid: dict[str, str] = {}
        self.version = ""
        """Empty while the watch is down, or a list is being read."""

    def take(self, event: WatchEvent) -> None:
        self.version = "" if event.why else event.version
        if event.what == "list":
            self.groups, self._group_by_uid = {}, {}
        if not event.manifest:
            return
        uid = event.manifest["metadata"]["uid"]
        if (old := self._group_by_uid.pop(uid, None)) is not None:
            del self.groups[old][uid]
            if not self.groups[old]:
                del self.groups[old]
        if event.what != "DELETED":
            found = self._read(event.manifest)
            group = self._group_by_uid[uid] = self._group_of(found)
            self.groups.setdefault(group, {})[uid] = found

    def group(self, name: str) -> list[_T]:
        return list(self.groups.get(name, {}).values())


class Watcher:
    """This is the cluster as the watches show it. It can also read a node afresh from the API server."""

    def __init__(self, server: ApiServer) -> None:
        self._server, self._stop, self._changed = server, Flag(), Condition()
        self._pods = _Mirror(PODS, pod_info_of, lambda pod: pod.node or pod.nominated)
        self._nodes = _Mirror(NODES, node_of, lambda node: node.name if node else "")
        self._budgets = _Mirror(BUDGETS, budget_of, lambda budget: budget.namespace)
        self._mirrors: list[_Mirror[Any]] = [self._pods, self._nodes, self._budgets]

    def start(self) -> None:
        for mirror in self._mirrors:
            self._server.require_watch(mirror.resource)
        for mirror in self._mirrors:
            Thread(target=self._keep, args=(mirror,), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    @property
    def is_current(self) -> bool:
        return all(mirror.version for mirror in self._mirrors)

    def watched(self, nodes: Iterable[str], version: str) -> tuple[dict[str, NodeInfo], Budgets]:
        """Return those of the nodes that we know. First wait a moment for this version of the pods."""
        with self._changed:
            self._changed.wait_for(lambda: not _is_before(self._pods.version, version), _CATCH_UP_S)
            if not self.is_current:
                raise DoubtError("stale", "a watch of the API server is down")
            infos = {
                name: _info(node, self._pods.group(name))
                for name in nodes
                for node in self._nodes.group(name)
                if node
            }
            return infos, {namespace: self._budgets.group(namespace) for namespace in self._budgets.groups}

    def read_node(self, name: str, cutoff: Cutoff) -> NodeInfo:
        """Read a node and its pods from the API server, as a watch may lag or hang without a sign."""
        nodes = self._read(replace(NODES, fields=f"metadata.name={name}"), node_of, cutoff)
        pods = self._read(replace(PODS, fields=f"{PODS.fields},spec.nodeName={name}"), pod_info_of, cutoff)
        if not nodes or nodes[0] is None:
            raise DoubtError("stale", f"{name} is gone")
        bound = {each.uid for each in pods}
        with self._changed:
            waiting = [each for each in self._pods.group(name) if not each.node and each.uid not in bound]
        return _info(nodes[0], [*pods, *waiting])

    def read_budgets(self, namespaces: Iterable[str], cutoff: Cutoff) -> Budgets:
        return {each: self._read(replace(BUDGETS, namespace=each), budget_of, cutoff) for each in namespaces}

    def _read(self, resource: Resource, keep: Callable[[Mapping[str, Any]], _T], cutoff: Cutoff) -> list[_T]:
        cutoff.check_time()
        return self._server.items(resource, keep, max(cutoff.seconds_left(), 0.001))

    def _keep(self, mirror: _Mirror[Any]) -> None:
        while not self._stop.is_set():
            try:
                for event in self._server.follow(mirror.resource, self._stop):
                    if event.why and mirror.version:
                        _log.warning("lost the watch of %s: %s", mirror.resource.plural, printable(event.why))
                    with self._changed:
                        mirror.take(event)
                        self._changed.notify_all()
            except ApiError as error:
                mirror.version = ""
                _log.error("%s", printable(str(error)))
                self._stop.wait(_RETRY_S)
            except Exception:
                mirror.version = ""
                _log.exception("BUG in reprieve: the watch of %s failed", mirror.resource.plural)
                self._stop.wait(_RETRY_S)


def _info(node: Node, pods: Sequence[PodInfo]) -> NodeInfo:
    bound = {each.uid: each for each in pods if each.node}
    return NodeInfo(node, bound, [each for each in pods if not each.node])


def _is_before(ours: str, theirs: str) -> bool:
    """Whether our resource version is older than theirs. Versions are numbers of any length."""
    return bool(ours) and (len(ours), ours) < (len(theirs), theirs)
