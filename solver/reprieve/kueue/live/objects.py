"""Finds which kinds to read from a live cluster, and where Kueue's manager keeps its settings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reprieve.client.apiserver import NODES, PODS, ApiError, ApiServer, Resource
from reprieve.history.changes import mapping
from reprieve_models import InputError, preemption_policies
from reprieve_models.releases import is_manager

CONFIG_MAP = Resource("ConfigMap", "v1", "configmaps", "kueue-system", "metadata.name=kueue-manager-config")
MANAGER = Resource(
    "Deployment", "apps/v1", "deployments", "kueue-system", "metadata.name=kueue-controller-manager"
)
"""Where Kueue's own manifests and its chart put these two."""

NODES_AND_PODS = (NODES, PODS)
"""The kinds that a decision needs only where a flavor has a topology."""

_KUEUE = "kueue.x-k8s.io"
_KUEUE_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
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
_OPTIONAL_KINDS = ("DeviceClass", "ResourceClaimTemplate", "PreemptionConfig")
_MANAGER_SEARCHES = (
    MANAGER,
    replace(MANAGER, fields=""),
    replace(MANAGER, namespace=""),
    replace(MANAGER, namespace="", fields="", labels="control-plane=controller-manager"),
)
"""Where to look for Kueue's Deployment, in order.

Tenants cannot write to `kueue-system`, so it comes first. A role with `resourceNames` allows only the
searches by name.
"""


def resources_of(server: ApiServer) -> list[Resource]:
    """Return the kinds to read, each in the newest version that is served. Workloads come last.

    The manager's two objects, PreemptionConfigs and the kinds of dynamic resource allocation are left out
    where they are forbidden. An answer that would have needed them carries a warning.
    """
    kueue = kueue_kinds(server)
    offered = kueue | served(server, "resource.k8s.io")
    optional = [*of_manager(server), *(offered[kind] for kind in _OPTIONAL_KINDS if kind in offered)]
    readable = [each for each in optional if _may_list(server, each)]
    return [
        *readable,
        *policy_kinds(server),
        *_SURROUNDINGS,
        *(kueue[kind] for kind in _KUEUE_KINDS if kind in kueue),
    ]


def policy_kinds(server: ApiServer) -> list[Resource]:
    """Return PreemptionPolicy if it is installed.

    It must then be readable, or its protections would be lost.
    """
    found = served(server, preemption_policies.GROUP, (preemption_policies.VERSION,))
    return [found[preemption_policies.KIND]] if preemption_policies.KIND in found else []


def kueue_kinds(server: ApiServer) -> dict[str, Resource]:
    found = served(server, _KUEUE, _KUEUE_VERSIONS)
    if "Workload" not in found:
        raise InputError(
            f"this cluster has no Kueue: it serves no Workloads of {_KUEUE}", file=server.address
        )
    return found


def served(server: ApiServer, group: str, versions: tuple[str, ...] = ()) -> dict[str, Resource]:
    """Return the kinds of an API group, each in the first of these versions that has it, or as preferred."""
    if not versions:
        listed = if_allowed(server, f"/apis/{group}").get("versions") or ()
        versions = tuple(str(mapping(each).get("version")) for each in listed)
    found: dict[str, Resource] = {}
    for version in versions:
        for each in if_allowed(server, f"/apis/{group}/{version}", codes=(404,)).get("resources") or ():
            if "/" not in each["name"]:
                found.setdefault(each["kind"], Resource(each["kind"], f"{group}/{version}", each["name"]))
    return found


def has_topology(manifest: Mapping[str, Any]) -> bool:
    return manifest.get("kind") == "ResourceFlavor" and bool(
        mapping(manifest.get("spec")).get("topologyName")
    )


def if_allowed(
    server: ApiServer, path: str, query: Mapping[str, str] | None = None, codes: tuple[int, ...] = (403, 404)
) -> Mapping[str, Any]:
    """Return nothing for what is forbidden or not there."""
    try:
        return server.get(path, query)
    except ApiError as error:
        if error.code not in codes:
            raise
        return {}


def of_manager(server: ApiServer) -> tuple[Resource, Resource]:
    """Return where to read Kueue's ConfigMap and its Deployment, which may have any name and namespace.

    If there is no Deployment yet, both are read by name in every namespace, as far as the rights allow.
    The reader must then leave out each object that `is_stray`, and ask again when a Deployment is one.
    """
    for search in _MANAGER_SEARCHES:
        items = if_allowed(server, search.path, search.query).get("items") or ()
        managers = [each for each in items if is_manager({**each, "kind": "Deployment"})]
        if managers:
            manager = min(managers, key=_precedence)
            namespace, name = manager["metadata"]["namespace"], manager["metadata"]["name"]
            config = next((f"metadata.name={each}" for each in _config_maps(manager)), CONFIG_MAP.fields)
            return (
                replace(CONFIG_MAP, namespace=namespace, fields=config),
                replace(MANAGER, namespace=namespace, fields=f"metadata.name={name}"),
            )
    return _widened(server, CONFIG_MAP), _widened(server, MANAGER)


def is_stray(resource: Resource, manifest: Mapping[str, Any]) -> bool:
    """Return whether an object has only the name of one of the manager's, and so may be a tenant's."""
    if resource.namespace or resource.kind not in (CONFIG_MAP.kind, MANAGER.kind):
        return False
    return mapping(manifest.get("metadata")).get("namespace") not in (None, MANAGER.namespace)


def _precedence(manager: Mapping[str, Any]) -> tuple[bool, str]:
    """Rank Deployments: one that runs comes first, then the oldest, as Kueue precedes its tenants."""
    return mapping(manager.get("spec")).get("replicas") == 0, manager["metadata"].get("creationTimestamp", "")


def _widened(server: ApiServer, resource: Resource) -> Resource:
    everywhere = replace(resource, namespace="")
    return everywhere if _may_list(server, everywhere) else resource


def _may_list(server: ApiServer, resource: Resource) -> bool:
    return bool(if_allowed(server, resource.path, resource.query | {"limit": "1"}))


def _config_maps(manager: Mapping[str, Any]) -> Iterator[str]:
    pod = mapping(mapping(mapping(manager.get("spec")).get("template")).get("spec"))
    for volume in map(mapping, pod.get("volumes") or ()):
        name = mapping(volume.get("configMap")).get("name")
        if name and (volume.get("name") == "manager-config" or name.endswith("manager-config")):
            yield name
