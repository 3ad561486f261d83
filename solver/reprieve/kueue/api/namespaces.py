"""Which namespaces a selector takes: a ClusterQueue's, or the manager's `managedJobsNamespaceSelector`."""

from reprieve.kueue.versions.release import Release
from reprieve.placement.matching import selects
from reprieve.store import Store
from reprieve_models.configuration import Configuration
from reprieve_models.kubernetes import LabelSelector, Namespace, Requirement

NAME_LABEL = "kubernetes.io/metadata.name"
_ALWAYS_RESPECTED = "ManagedJobsNamespaceSelectorAlwaysRespected"


def selects_namespace(store: Store, selector: LabelSelector, name: str) -> bool:
    namespace = store.get("Namespace", name, Namespace)
    return selects(selector, {**(namespace.labels if namespace else {}), NAME_LABEL: name})


def lacks_labels(store: Store, selector: LabelSelector, name: str) -> bool:
    """Whether the selector reads labels of a Namespace that the input lacks."""
    if name in store.entries("Namespace"):
        return False
    return bool({*selector.match_labels, *(each.key for each in selector.match_expressions)} - {NAME_LABEL})


def managed_namespaces(store: Store) -> LabelSelector:
    """Return `managedJobsNamespaceSelector`. By default it leaves out `kube-system` and Kueue's namespace."""
    config = store.get("Configuration", "", Configuration) or Configuration()
    others = Requirement(key=NAME_LABEL, operator="NotIn", values=("kube-system", config.namespace))
    return config.managed_jobs_namespace_selector or LabelSelector(match_expressions=(others,))


def is_always_respected(store: Store) -> bool:
    """Whether `managedJobsNamespaceSelector` binds every job that names a queue, and not only pods."""
    release = Release(store)
    return release.gates.get(_ALWAYS_RESPECTED, release.row.values.get(_ALWAYS_RESPECTED, False))
