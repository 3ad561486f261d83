"""This module finds what keeps Kueue from even trying a Workload, before any look at quota."""

from reprieve.kueue.api.namespaces import lacks_labels, selects_namespace
from reprieve.kueue.cache.devices import device_refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.placement.requests import out_of_range
from reprieve_models import Notice
from reprieve_models.queues import ClusterQueue, LocalQueue
from reprieve_models.workloads import Workload


def local_queue(snapshot: Snapshot, workload: Workload) -> LocalQueue | None:
    return snapshot.store.get("LocalQueue", f"{workload.namespace}/{workload.queue_name}", LocalQueue)


def cluster_queue(snapshot: Snapshot, workload: Workload) -> ClusterQueue | None:
    if workload.admission and workload.has("QuotaReserved"):
        return snapshot.forest.queues.get(workload.admission.cluster_queue)
    local = local_queue(snapshot, workload)
    return snapshot.forest.queues.get(local.cluster_queue) if local else None


def refusal(snapshot: Snapshot, workload: Workload) -> Notice | None:
    """Return why no plan can admit the Workload, whoever is evicted."""
    local, queue = local_queue(snapshot, workload), cluster_queue(snapshot, workload)
    if local is None:
        name = f"{workload.namespace}/{workload.queue_name}"
        why = f"LocalQueue {name} is not in the input" if workload.queue_name else "No queueName is set"
        return Notice(code="missing-queue", message=f"{why}, so {workload.key} cannot start.")
    if queue is None:
        message = f"ClusterQueue {local.cluster_queue}, which {local.key} points to, is not in the input."
        return Notice(code="missing-queue", message=message)
    if local.stop_policy != "None":
        message = f"LocalQueue {local.key} is stopped (stopPolicy: {local.stop_policy})."
        return Notice(code="inactive-queue", message=message)
    tree = snapshot.forest.tree_of[queue.name]
    if inactive := tree.members[tree.queues[queue.name]].inactive:
        message = f"ClusterQueue {queue.name} admits nothing: {inactive}."
        return Notice(code="inactive-queue", message=message)
    if not admits_namespace(snapshot, queue, workload.namespace) and not labels_unknown(
        snapshot, queue, workload.namespace
    ):
        why = (
            "has no namespaceSelector, which admits no namespace; `namespaceSelector: {}` admits all"
            if queue.namespace_selector is None
            else f"has a namespaceSelector that does not select {workload.namespace}"
        )
        return Notice(code="namespace-not-selected", message=f"ClusterQueue {queue.name} {why}.")
    for pod_set in workload.pod_sets:
        if fault := out_of_range(pod_set.spec, snapshot.settings.defaults(workload.namespace, pod_set.spec)):
            return Notice(code="invalid-request", message=f"Pod set {pod_set.name} {fault}.")
    return None if workload.has("QuotaReserved") else device_refusal(snapshot, workload)


def admits_namespace(snapshot: Snapshot, queue: ClusterQueue, name: str) -> bool:
    selector = queue.namespace_selector
    return selector is not None and selects_namespace(snapshot.store, selector, name)


def labels_unknown(snapshot: Snapshot, queue: ClusterQueue, name: str) -> bool:
    """Whether the queue's selector reads labels of a Namespace that the input lacks."""
    selector = queue.namespace_selector
    return selector is not None and lacks_labels(snapshot.store, selector, name)
