"""The objects of a live cluster."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from reprieve.ingest.apiserver import NODES, PODS, ApiError, ApiServer, Resource
from reprieve.ingest.changes import mapping
from reprieve.ingest.slimming import slim
from reprieve_models import InputError

CONFIG_MAP = Resource("ConfigMap", "v1", "configmaps", "kueue-system", "metadata.name=kueue-manager-config")
"""Where Kueue's own manifests and its chart put the manager's Configuration."""

GROUND = (NODES, PODS)
"""Read only where a flavor has a topology."""

_KUEUE = "kueue.x-k8s.io"
_NEWEST_FIRST = ("v1beta2", "v1beta1", "v1alpha1")
_KUEUE_KINDS = (
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "WorkloadPriorityClass",
    "Cohort",
    "ClusterQueue",
    "LocalQueue",
    "Workload",
)
_SURROUNDINGS = (
    Resource("Namespace", "v1", "namespaces"),
    Resource("LimitRange", "v1", "limitranges"),
    Resource("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"),
    Resource("RuntimeClass", "node.k8s.io/v1", "runtimeclasses"),
)


def read_live(kubeconfig: str | None, context: str | None) -> Iterator[tuple[str, Any]]:
    """Yield each object that a decision needs, after a word on where it came from."""
    with closing(ApiServer(kubeconfig, context)) as server:
        placed = False
        for resource in resources_of(server):
            for manifest in server.items(resource, _as_kubectl_shows):
                placed |= has_topology(manifest)
                yield server.address, manifest
        for resource in GROUND if placed else ():
            yield from ((server.address, each) for each in server.items(resource, slim))


def resources_of(server: ApiServer) -> list[Resource]:
    """Return the kinds to read, each in the newest version that is served. Workloads come last."""
    served: dict[str, Resource] = {}
    for version in _NEWEST_FIRST:
        for each in _unless_refused(server, f"/apis/{_KUEUE}/{version}", {}, 404).get("resources") or ():
            if "/" not in each["name"]:
                served.setdefault(each["kind"], Resource(each["kind"], f"{_KUEUE}/{version}", each["name"]))
    if "Workload" not in served:
        raise InputError(f"{server.address}: this cluster has no Kueue: it serves no Workloads of {_KUEUE}")
    # Without the Configuration every answer carries a warning, so it alone may be forbidden.
    readable = _unless_refused(server, CONFIG_MAP.path, CONFIG_MAP.query, 403)
    kueue = [served[kind] for kind in _KUEUE_KINDS if kind in served]
    return [*([CONFIG_MAP] if readable else []), *_SURROUNDINGS, *kueue]


def has_topology(manifest: Mapping[str, Any]) -> bool:
    return manifest.get("kind") == "ResourceFlavor" and bool(
        mapping(manifest.get("spec")).get("topologyName")
    )


def _as_kubectl_shows(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    metadata = mapping(manifest.get("metadata")).items()
    return {**manifest, "metadata": {key: value for key, value in metadata if key != "managedFields"}}


def _unless_refused(server: ApiServer, path: str, query: Mapping[str, str], code: int) -> Mapping[str, Any]:
    try:
        return server.get(path, query)
    except ApiError as error:
        if error.code != code:
            raise
        return {}
