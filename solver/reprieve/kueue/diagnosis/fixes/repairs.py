"""The repairs without which Kueue does not even look at quota, such as for a stopped or missing queue."""

from collections.abc import Iterator

from reprieve.common.spelling import near_names
from reprieve.diagnosis.editing import Json, Patch, WorkingCopy, section, switch
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.cache.admissibility import admits_namespace, cluster_queue, local_queue, refusal
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.causes.shortage import open_flavors, uncovered
from reprieve.kueue.diagnosis.causes.submission import (
    integrating,
    integration_off,
    labelling,
    missing_class,
    unqueued,
)
from reprieve.kueue.diagnosis.fixes import spelling
from reprieve.kueue.diagnosis.fixes.job_changes import (
    JobManifest,
    kueue_object,
    other_queue,
    renewals,
    requesting,
    without,
)
from reprieve.kueue.diagnosis.fixes.placement_changes import opening
from reprieve.kueue.diagnosis.fixes.queue_changes import resume
from reprieve.kueue.request import Request
from reprieve.kueue.state import KueueState
from reprieve.placement.layout import HOSTNAME
from reprieve_models.queues import ClusterQueue, LocalQueue
from reprieve_models.workloads import Workload

_MOST_WAYS = 3
"""The most alternatives of one kind, such as other LocalQueues, that are tried for one obstacle."""
_LEFT_OUT = "If it exists in the cluster, add it to the input instead."
Ways = list[list[Patch]]
"""The alternative ways past an obstacle. The patches of each are applied together."""


def repairs(state: KueueState, name: str) -> Ways | None:
    """Return the ways past the first such obstacle, or None if there is none."""
    snapshot = state.snapshot
    if outside := unqueued(snapshot, name):
        return [[outside.repair]] if outside.repair else []
    workload = state.workload(name)
    job, local = JobManifest(snapshot, workload), local_queue(snapshot, workload)
    queue, refused = cluster_queue(snapshot, workload), refusal(snapshot, workload)
    if not workload.active:
        return [[reactivation(workload)]]
    if framework := integration_off(snapshot, workload):
        return [[integrating(framework)]]
    wrong = missing_class(snapshot, workload)
    if wrong and (right := list(spelling.in_priority_class(job, wrong))):
        return [right]
    renewal = [[patch] for patch in renewals(job) if job.drift.fields]
    if refused is None:
        ways = _unusable(job, state.request(workload.key))
        return None if ways is None else renewal or ways
    moves = [[patch] for patch in other_queues(job)]
    if local is None or queue is None:
        return renewal or moves + [[patch] for patch in _missing_queue(snapshot, workload, local)]
    if local.stop_policy != "None":
        return [[resume("LocalQueue", local.key)], *moves]
    if refused.code == "inactive-queue":
        ways = [list(spelling.in_queue(snapshot, queue)), list(_activation(snapshot, queue))]
        return [*filter(None, ways), *moves]
    if refused.code == "namespace-not-selected":
        return [[_admit_namespace(queue, workload.namespace)], *moves]
    return []


def reactivation(workload: Workload) -> Patch:
    def write(draft: WorkingCopy) -> None:
        manifest = draft.edit("Workload", workload.key)
        manifest["spec"]["active"] = True
        if workload.has("QuotaReserved"):  # Kueue takes a deactivated Workload's quota back.
            del manifest["status"]

    return switch("reactivate", "owner", "Reactivate the Workload (spec.active: true).", write)


def other_queues(job: JobManifest) -> list[Patch]:
    """Offer the namespace's other LocalQueues, first any that leads to a ClusterQueue of the name given."""
    workload, snapshot = job.workload, job.snapshot
    names = {
        each.name: each.cluster_queue
        for each in snapshot.store.models("LocalQueue", LocalQueue).values()
        if each.namespace == workload.namespace
        and each.name != workload.queue_name
        and each.stop_policy == "None"
        and each.cluster_queue in snapshot.forest.queues
        and not _is_inactive(snapshot, each.cluster_queue)
        and admits_namespace(snapshot, snapshot.forest.queues[each.cluster_queue], each.namespace)
    }
    leads_there = [name for name, queue in names.items() if queue == workload.queue_name]
    likest = [*leads_there, *near_names(workload.queue_name, names, _MOST_WAYS, 0)]
    return [other_queue(job, name) for name in list(dict.fromkeys(likest))[:_MOST_WAYS]]


def _is_inactive(snapshot: Snapshot, queue: str) -> bool:
    tree = snapshot.forest.tree_of[queue]
    return bool(tree.members[tree.queues[queue]].inactive)


def _create(words: str, manifest: Json, spec: Json) -> Patch:
    def write(draft: WorkingCopy) -> None:
        draft.add({**manifest, "spec": dict(spec)})

    return switch("missing-object", "admin", words, write, note=_LEFT_OUT)


def _missing_queue(snapshot: Snapshot, workload: Workload, local: LocalQueue | None) -> Iterator[Patch]:
    namespace, name = workload.namespace, workload.queue_name
    able = [
        key for key, each in snapshot.forest.queues.items() if admits_namespace(snapshot, each, namespace)
    ]
    wanted = local.cluster_queue if local else f"{namespace} {name}"
    for target in near_names(wanted, able, _MOST_WAYS, 0) or ([] if local else [name]) if name else ():
        manifest = kueue_object(snapshot, "LocalQueue", name, namespace)
        verb = "Create again" if local else "Create"
        words = f"{verb} LocalQueue {namespace}/{name}, pointing to ClusterQueue {target}."
        yield _create(words, manifest, {"clusterQueue": target})
    if local:
        manifest = kueue_object(snapshot, "ClusterQueue", local.cluster_queue)
        yield _create(f"Create ClusterQueue {local.cluster_queue}.", manifest, {"namespaceSelector": {}})


def _activation(snapshot: Snapshot, queue: ClusterQueue) -> Iterator[Patch]:
    forest = snapshot.forest
    if queue.stop_policy != "None":
        yield resume("ClusterQueue", queue.name)
    for name in flavor_names(queue):
        if name not in forest.flavors:
            manifest = kueue_object(snapshot, "ResourceFlavor", name)
            yield _create(f"Create ResourceFlavor {name}.", manifest, {})
    lacking = [name for name in flavor_names(queue) if forest.levels.get(name, ()) is None]
    for name in dict.fromkeys(forest.flavors[each].topology_name for each in lacking):
        words = f"Create Topology {name}, here with single nodes as its only level."
        yield _create(words, kueue_object(snapshot, "Topology", name), {"levels": [{"nodeLabel": HOSTNAME}]})
    checks = forest.checks(queue)
    for name in (*checks.idle, *(() if queue.has("Active") else checks.unseen)):
        yield _drop_check(queue, name)
    if checks.fault and checks.dispatches and not (checks.idle or checks.lacking):
        yield _drop_check(queue, queue.admission_checks[-1])


def _drop_check(queue: ClusterQueue, name: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        spec = draft.edit("ClusterQueue", queue.name)["spec"]
        holder = spec.get("admissionChecksStrategy") or spec
        checks = holder["admissionChecks"]
        holder["admissionChecks"] = [e for e in checks if name != (e["name"] if isinstance(e, dict) else e)]
        if not holder["admissionChecks"]:
            del spec["admissionChecks" if holder is spec else "admissionChecksStrategy"]

    words = f"Remove the admission check {name} from ClusterQueue {queue.name}."
    note = "Bringing the check into service would do too."
    return switch("admission-check", "admin", words, write, note=note)


def _admit_namespace(queue: ClusterQueue, namespace: str) -> Patch:
    """Label the namespace if that is all it takes. A selector cannot be widened by one name."""
    if patch := labelling(queue.namespace_selector, namespace):
        return patch

    def widen(draft: WorkingCopy) -> None:
        section(draft.edit("ClusterQueue", queue.name), "spec")["namespaceSelector"] = {}

    words = f"Set namespaceSelector: {{}} in ClusterQueue {queue.name}, which admits every namespace."
    return switch("namespace", "admin", words, widen)


def _unusable(job: JobManifest, request: Request) -> Ways | None:
    """The queue offers no quota for a resource, or no flavor or node that a pod set may take."""
    bare = [need for need in job.editable(request.needs) if need.placed and not need.on_node]
    if bare := [need for need in bare if need.source.spec.containers]:
        return [[requesting(job, need) for need in bare]]
    earlier = (need for party in request.parties[:-1] for need in party.needs)
    ending = [need for need in earlier if need.charged and not need.slots]
    if not (uncovered(request) or ending or not all(open_flavors(scan) for scan in request.scans)):
        return None
    moves = [[patch] for patch in other_queues(job)]
    if missing := sorted({*uncovered(request)} or {name for need in ending for name in need.charged}):
        spelt = list(spelling.in_resources(job, request, missing))
        ways = [spelt, [_cover(request, missing)], *_dropping(job, request, missing), *moves]
        return list(filter(None, ways))
    for need in request.needs:
        for slot in need.slots:
            if not open_flavors(slot):
                flavors = [each for each in nodes.flavors_of(request, need) if each.name in slot.flavors]
                group = job.editable(next(each.needs for each in request.parties if need in each.needs))
                ways = [list(spelling.in_placement(job, request))[:1]]
                ways += [
                    [patch for member in group for patch in opening(job, request, member, each)]
                    for each in flavors
                ]
                return sorted(filter(None, ways), key=len)[:_MOST_WAYS] if job.editable([need]) else moves
    return None


def _dropping(job: JobManifest, request: Request, missing: list[str]) -> Ways:
    """A resource that is not written in the pods, such as a LimitRange's default, cannot be dropped."""
    needs = job.editable([need for need in request.needs if set(missing) & set(need.charged)])
    stated = (each.resources for need in needs for each in need.source.spec.containers if each.resources)
    is_stated = any(name in each.requests or name in each.limits for each in stated for name in missing)
    return [[without(job, needs, missing)]] if is_stated else []


def _cover(request: Request, resources: list[str]) -> Patch:
    """Add resources to the queue's first resource group, with no quota yet."""
    snapshot, name = request.snapshot, request.queue.name
    spare = min(snapshot.forest.flavors, default="default-flavor")

    def write(draft: WorkingCopy) -> None:
        spec = section(draft.edit("ClusterQueue", name), "spec")
        group, *_ = spec["resourceGroups"] = spec.get("resourceGroups") or [{}]
        group["coveredResources"] = [*(group.get("coveredResources") or ()), *resources]
        group["flavors"] = group.get("flavors") or [{"name": spare}]
        for flavor in group["flavors"]:
            lines = [{"name": each, "nominalQuota": "0"} for each in resources]
            flavor["resources"] = [*(flavor.get("resources") or ()), *lines]

    words = f"Add {listed(resources)} to the resources of ClusterQueue {name}."
    return switch("cover-resource", "admin", words, write)
