"""Reads a live cluster once: all of it, or as much as a user of one namespace may see."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from reprieve.client.apiserver import NODES, PODS, ApiError, ApiServer, Resource
from reprieve.client.slimming import slim
from reprieve.history.changes import mapping
from reprieve.kueue.live.objects import (
    NODES_AND_PODS,
    has_topology,
    if_allowed,
    is_stray,
    resources_of,
    served,
)
from reprieve_models.job_kinds import JOB_KINDS
from reprieve_models.jobs import QUEUE_LABEL
from reprieve_models.workloads import Workload

ORIGIN = "the live cluster"
_NAMESPACED = ("LimitRange", "LocalQueue", "Pod", "Workload")
_VISIBILITY = "/apis/visibility.kueue.x-k8s.io"
_FEW_NAMESPACES = 3
"""Jobs in more namespaces than this are read in one list, if that is allowed."""
_SLIMMED = ("Deployment", "Node", "Pod")

Manifest = Mapping[str, Any]


class LiveReading:
    """One read of a live cluster, yielding the server's address with each object that a decision needs.

    To explain a job, give its namespace. What is forbidden is then noted and not raised, and nodes and
    waiting pods are read as well, since they show why an admitted job does not run.
    """

    def __init__(self, server: ApiServer, namespace: str | None = None, with_nodes: bool = False) -> None:
        """`with_nodes` reads nodes and pods even if no flavor has a topology."""
        self.server, self.namespace, self._with_nodes = server, namespace, with_nodes
        self.hidden: dict[str, str] = {}
        """The kinds that could not be listed at all, and the server's words on each."""
        self.confined: list[str] = []
        """The kinds that could be listed only in the namespace."""
        self.places: dict[str, int] = {}
        """Where others' Workloads are hidden: the place of ours in their ClusterQueues' lines, from 1."""

    def __iter__(self) -> Iterator[tuple[str, Manifest]]:
        found = self._objects()
        # A namespace in which the user sees nothing is still an answer.
        first = next(found, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        return ((self.server.address, each) for each in chain([first], found))

    def job(self, kind: str, namespace: str, name: str) -> list[Manifest]:
        """Fetch a job for which no Workload was found, and a TrainJob's runtime with it."""
        kinds = served(self.server, JOB_KINDS[kind].group) if kind in JOB_KINDS else {"Pod": PODS}
        found = self._named(kinds.get(kind), name, namespace)
        reference = mapping(mapping(found[0].get("spec")).get("runtimeRef")) if found else {}
        if reference.get("name"):
            runtime = reference.get("kind") or "ClusterTrainingRuntime"
            scope = namespace if runtime == "TrainingRuntime" else ""
            found += self._named(kinds.get(runtime), reference["name"], scope)
        return found

    def owners(self, workloads: Iterable[Workload]) -> Iterator[Manifest]:
        """Fetch the jobs of these Workloads, as far as the user may read them."""
        wanted: dict[tuple[str, str], set[str]] = {}
        for workload in workloads:
            for owner in workload.owners:
                if owner.kind in JOB_KINDS and not JOB_KINDS[owner.kind].is_general:
                    wanted.setdefault((owner.kind, workload.namespace), set()).add(owner.name)
        groups = {name: served(self.server, name) for name in {JOB_KINDS[kind].group for kind, _ in wanted}}
        for kind, spread in Counter(kind for kind, _ in wanted).items():
            resource = groups[JOB_KINDS[kind].group].get(kind) if spread > _FEW_NAMESPACES else None
            if resource and (
                found := self._if_allowed(replace(resource, labels=QUEUE_LABEL), _as_kubectl_shows)
            ):
                own = {key[1]: wanted.pop(key) for key in list(wanted) if key[0] == kind}
                yield from (
                    e for e in found if e["metadata"]["name"] in own.get(e["metadata"]["namespace"], ())
                )
        for (kind, namespace), names in wanted.items():
            resource = groups[JOB_KINDS[kind].group].get(kind)
            if resource and len(names) > 1:
                queued = replace(resource, namespace=namespace, labels=QUEUE_LABEL)
                found = self._if_allowed(queued, _as_kubectl_shows)
                yield from (each for each in found if each["metadata"]["name"] in names)
            else:
                yield from self._named(resource, min(names), namespace)

    def _objects(self) -> Iterator[Manifest]:
        resources = {each.kind: each for each in resources_of(self.server)}
        if "ConfigMap" not in resources:
            self.hidden["ConfigMap"] = "forbidden"
        placed, stopping, queues = self._with_nodes, False, dict[str, str]()
        for resource in resources.values():
            for manifest in self._listed(resource):
                if is_stray(resource, manifest):
                    continue
                placed |= has_topology(manifest)
                stopping |= resource.kind == "Workload" and _is_stopping(manifest)
                if resource.kind == "LocalQueue":
                    spec = mapping(manifest.get("spec"))
                    queues[manifest["metadata"]["name"]] = str(spec.get("clusterQueue"))
                yield manifest
        # A role may allow one object by its name, though not the list.
        by_name = {"Namespace": [self.namespace or ""], "ClusterQueue": sorted(set(queues.values()))}
        for kind, names in by_name.items():
            for name in names if kind in self.hidden else ():
                yield from self._named(resources[kind], name)
        if "Workload" in self.confined:
            self.places = dict(self._places(queues))
        if placed:
            yield from chain.from_iterable(map(self._listed, NODES_AND_PODS))
        elif self.namespace:
            yield from self._hardware(self.namespace, stopping)

    def _listed(self, resource: Resource) -> list[Manifest]:
        try:
            return self.server.items(resource, slim if resource.kind in _SLIMMED else _as_kubectl_shows)
        except ApiError as error:
            if error.code != 403 or not self.namespace:
                raise
            if resource.namespace or resource.kind not in _NAMESPACED:
                self.hidden[resource.kind] = str(error)
                return []
        found = self._listed(replace(resource, namespace=self.namespace))
        if resource.kind not in self.hidden:
            self.confined.append(resource.kind)
        return found

    def _named(self, resource: Resource | None, name: str, namespace: str = "") -> list[Manifest]:
        if resource is None or not name.replace("-", "").replace(".", "").isalnum():
            return []
        found = if_allowed(self.server, f"{replace(resource, namespace=namespace).path}/{name}")
        return [_as_kubectl_shows(found)] if found else []

    def _places(self, queues: Iterable[str]) -> Iterator[tuple[str, int]]:
        """Yield each pending Workload's place from Kueue's visibility API, or nothing if that is down."""
        with suppress(ApiError):
            root = self.server.send("GET", _VISIBILITY, None).get("preferredVersion")
            scope = f"{_VISIBILITY}/{mapping(root).get('version')}/namespaces/{self.namespace}"
            for queue in queues:
                line = self.server.send("GET", f"{scope}/localqueues/{queue}/pendingworkloads", None)
                for each in line.get("items") or ():
                    place = each.get("positionInClusterQueue", 0) + 1
                    yield f"{self.namespace}/{each['metadata']['name']}", place

    def _hardware(self, namespace: str, stopping: bool) -> Iterator[Manifest]:
        """Yield the nodes and the waiting pods.

        The many running pods are read only if one finds no node, or an evicted Workload is `stopping`.
        """
        waiting = replace(PODS, fields="status.phase=Pending,spec.nodeName=")
        pods = self._if_allowed(waiting) or self._if_allowed(replace(waiting, namespace=namespace))
        yield from self._if_allowed(NODES)
        yield from ((stopping or any(map(_is_unschedulable, pods))) and self._if_allowed(PODS)) or pods

    def _if_allowed(self, resource: Resource, keep: Callable[[Manifest], Manifest] = slim) -> list[Manifest]:
        try:
            return self.server.items(resource, keep)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            return []


def _is_unschedulable(pod: Manifest) -> bool:
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))


def _is_stopping(workload: Manifest) -> bool:
    status = mapping(workload.get("status"))
    true = {each.get("type") for each in status.get("conditions") or () if each.get("status") == "True"}
    return {"Evicted", "QuotaReserved"} <= true


def _as_kubectl_shows(manifest: Manifest) -> Manifest:
    metadata = mapping(manifest.get("metadata")).items()
    return {**manifest, "metadata": {key: value for key, value in metadata if key != "managedFields"}}
