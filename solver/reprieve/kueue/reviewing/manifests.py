"""This module writes the Kubernetes manifests of a counterexample to a guarantee."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from reprieve.diagnosis.editing import Json
from reprieve.kueue.api.carrying_out import as_slices
from reprieve.kueue.api.eviction import set_condition, stamp
from reprieve.kueue.api.namespaces import NAME_LABEL
from reprieve.kueue.cache.admission_checks import CONFIG_KINDS
from reprieve.kueue.cache.hierarchy import Member, Tree, flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing.namespaces import namespace_for
from reprieve.kueue.reviewing.promise import Promise
from reprieve.kueue.reviewing.shields import Shield
from reprieve.kueue.reviewing.traits import Traits
from reprieve.kueue.reviewing.witnesses import GuaranteeWitness
from reprieve.kueue.versions import release
from reprieve.placement.layout import HOSTNAME
from reprieve_models.plans import PlacedPods, PodSetPlacement
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.quantities import format_amount
from reprieve_models.queues import ResourceFlavor
from reprieve_models.workloads import PLAIN

KUEUE_API = "kueue.x-k8s.io/v1beta2"


class RunningJob(NamedTuple):
    """This is a job that runs in another queue in a counterexample.

    `amounts` is for all its pods together.
    """

    queue: int
    flavor: str
    amounts: tuple[tuple[str, int], ...]
    pods: int
    is_junior: bool
    piece: int = 0
    """Its number, where the usage is split among several jobs."""


def settings(snapshot: Snapshot, tree: Tree) -> Iterator[Json]:
    """Yield the tree's own objects as they were given, and nodes with room for all the quota."""
    store, forest = snapshot.store, snapshot.forest
    flavors = sorted({flavor for flavor, _ in tree.declared[0]})
    wanted = {
        **{kind: sorted(store.entries(kind)) for kind in ("Configuration", *release.KINDS, "Topology")},
        **{kind: sorted(store.entries(kind)) for kind in (*CONFIG_KINDS.values(), "AdmissionCheck")},
        "ResourceFlavor": flavors,
        "Cohort": [each.name for each in tree.members if not each.queue],
        "ClusterQueue": list(tree.queues),
        "PreemptionConfig": sorted({forest.queues[name].preemption_config for name in tree.queues}),
        POLICY: [each.name for each in snapshot.policies.all if not each.queues.isdisjoint(tree.queues)],
    }
    for kind, names in wanted.items():
        yield from (_unused(entry.manifest()) for name in names if (entry := store.entries(kind).get(name)))
    for name in flavors:
        if levels := forest.levels.get(name):
            yield node(forest.flavors[name], levels, _all_quota(tree))


def _unused(manifest: Json) -> Json:
    """Drop what tells of today's usage."""
    if manifest["kind"] in ("ClusterQueue", "Cohort", POLICY):
        if conditions := (manifest.pop("status", None) or {}).get("conditions"):
            manifest["status"] = {"conditions": conditions}
        manifest["metadata"].pop("managedFields", None)
    return manifest


def _all_quota(tree: Tree) -> dict[str, int]:
    room = {"pods": 1000}
    for pair in tree.declared[0]:
        room[pair[1]] = min(room.get(pair[1], 0) + sum(tree.quota(pair).total), 2**62)
    return room


def node(flavor: ResourceFlavor, levels: Iterable[str], amounts: Mapping[str, int]) -> Json:
    name, room = "all" if flavor.name == PLAIN else f"all-of-{flavor.name}", {"pods": 1000, **amounts}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": dict.fromkeys(levels, name) | flavor.node_labels},
        "status": {"allocatable": _spelled(room), "conditions": [{"type": "Ready", "status": "True"}]},
    }


def local_queue(member: Member) -> list[Json]:
    """Return a LocalQueue that leads to the queue, and its Namespace."""
    labels = _namespace(member)
    return [
        {
            "apiVersion": KUEUE_API,
            "kind": "LocalQueue",
            "metadata": {"name": member.name, "namespace": labels[NAME_LABEL]},
            "spec": {"clusterQueue": member.name},
        },
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": labels[NAME_LABEL], "labels": labels}},
    ]


def _namespace(member: Member) -> dict[str, str]:
    if any(flavor == PLAIN for flavor, _ in member.quotas):
        return {NAME_LABEL: PLAIN}
    return (member.queue and namespace_for(member.queue)) or {NAME_LABEL: "default"}


def running(snapshot: Snapshot, member: Member, run: RunningJob, started: datetime) -> Json:
    """Return an admitted Workload that selects its flavor, as far as labels, taints and topology can."""
    name = f"{member.name}-in-{'use' if run.flavor == PLAIN else run.flavor}{'-low' if run.is_junior else ''}"
    if run.piece:
        name += f"-{run.piece}"
    elif run.pods > 1:
        name += "-pods-more"
    elif not run.amounts:
        name += "-pods"
    forest, rivals = snapshot.forest, rivals_of(member, run.flavor)
    welcome = [each for each, _ in member.quotas if each not in rivals]
    pod_set = _pod_set(dict(run.amounts), run.pods, _steering(snapshot, [run.flavor], welcome, rivals))
    # A job of many pods must not be Kueue's first victim, whenever it was submitted.
    workload = _workload(member, name, pod_set, -1 if run.is_junior else int(run.pods > 1), started)
    usage, flavors = dict(run.amounts), {resource: run.flavor for resource, _ in run.amounts}
    if counting := [flavor for flavor, resource in member.quotas if resource == "pods"]:
        usage["pods"], flavors["pods"] = run.pods, run.flavor if run.flavor in counting else counting[0]
    assignment = {"name": "main", "count": run.pods, "flavors": flavors, "resourceUsage": _spelled(usage)}
    if levels := forest.levels.get(run.flavor):
        pod_set["topologyRequest"] = {"unconstrained": True}
        assignment["topologyAssignment"] = _on_its_node(forest.flavors[run.flavor], levels, run.pods)
    workload["status"] = {"admission": {"clusterQueue": member.name, "podSetAssignments": [assignment]}}
    for kind in ("QuotaReserved", "Admitted"):
        set_condition(workload, kind, True, kind, started)
    return workload


def rivals_of(member: Member, flavor: str) -> list[str]:
    """Return the other flavors of a flavor's resource group."""
    resources = {name for each, name in member.quotas if each == flavor}
    return list(dict.fromkeys(each for each, name in member.quotas if name in resources and each != flavor))


def _on_its_node(flavor: ResourceFlavor, levels: Sequence[str], pods: int) -> Json:
    labels, named = (
        node(flavor, levels, {})["metadata"]["labels"],
        [HOSTNAME] if levels[-1] == HOSTNAME else list(levels),
    )
    domain = PlacedPods(values=[labels[each] for each in named], count=pods)
    return as_slices(PodSetPlacement(levels=named, domains=[domain]))


def shielded(workload: Json, shield: Shield) -> Json:
    """Give a running Workload the labels and the past preemptions that make a shield cover it."""
    if shield.labels:
        workload["metadata"]["labels"] = dict(shield.labels)
    if times := shield.rule.max_evictions:
        evictions = [{"reason": "Preempted", "underlyingCause": "", "count": times}]
        workload["status"]["schedulingStats"] = {"evictions": evictions}
    return workload


def having(workload: Json, traits: Traits) -> Json:
    """Return a copy of a Workload with these labels and this priority."""
    metadata = dict(workload["metadata"])
    if traits.labels:
        metadata["labels"] = {**traits.labels, **metadata.get("labels", {})}
    if traits.boost:
        metadata["annotations"] = {"kueue.x-k8s.io/priority-boost": str(traits.boost)}
    return workload | {"metadata": metadata, "spec": workload["spec"] | {"priority": traits.base}}


def pinned(
    member: Member,
    name: str,
    flavor: ResourceFlavor,
    amounts: Mapping[str, int],
    created: datetime,
    levels: Iterable[str] | None,
) -> Json:
    """Return a pending Workload of one pod that selects a flavor, as far as labels and taints can."""
    spec = {"tolerations": _tolerations([flavor]), "nodeSelector": dict(flavor.node_labels)}
    wish = {"topologyRequest": {"unconstrained": True}} if levels else {}
    return _workload(member, name, _pod_set(amounts, 1, spec) | wish, 0, created)


def asked(witness: GuaranteeWitness) -> dict[str, int]:
    """Return what the job asks for in all, once that is split among equal pods."""
    count = witness.job.get("pods", 1)
    whole = {name: amount // count * count for name, amount in witness.job.items()}
    return {name: amount for name, amount in whole.items() if amount}


def _steering(
    snapshot: Snapshot, ours: Iterable[str], welcome: Iterable[str], avoided: Collection[str]
) -> Json:
    """Return the part of a pod's spec that lets it run in our flavors, and keeps it out of the avoided."""
    known = snapshot.forest.flavors
    own = {key: value for name in ours if name in known for key, value in known[name].node_labels.items()}
    foreign: dict[str, list[str]] = {}
    for labels in (known[name].node_labels for name in avoided if name in known):
        if key := next((key for key, value in labels.items() if own.get(key) != value), None):
            foreign.setdefault(key, []).append(labels[key])
    spec: Json = {"tolerations": _tolerations(known[name] for name in welcome if name in known)}
    if foreign:
        rules = [{"key": key, "operator": "NotIn", "values": values} for key, values in foreign.items()]
        required = {"nodeSelectorTerms": [{"matchExpressions": rules}]}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return spec


def job(promise: Promise, witness: GuaranteeWitness, now: datetime) -> Json:
    welcome = [name for name in flavor_names(promise.queue) if name not in witness.avoided]
    spec = _steering(promise.snapshot, promise.offer.flavors, welcome, witness.avoided)
    amounts = asked(witness)
    count = amounts.pop("pods", 1)
    pod_set = _pod_set({name: amount // count for name, amount in amounts.items()}, count, spec)
    if promise.is_placed and witness.asks_for_topology:
        pod_set["topologyRequest"] = {"unconstrained": True}
    return _workload(promise.member, "within-quota", pod_set, 0, now)


def _workload(member: Member, name: str, pod_set: Json, priority: int, created: datetime) -> Json:
    namespace = _namespace(member)[NAME_LABEL]
    return {
        "apiVersion": KUEUE_API,
        "kind": "Workload",
        "metadata": {"name": name, "namespace": namespace, "creationTimestamp": stamp(created)},
        "spec": {"queueName": member.name, "priority": priority, "podSets": [pod_set]},
    }


def _pod_set(each: Mapping[str, int], count: int, spec: Json) -> Json:
    containers = [{"name": "main", "resources": {"requests": _spelled(each)}}]
    stated = {key: value for key, value in spec.items() if value}
    return {"name": "main", "count": count, "template": {"spec": {"containers": containers, **stated}}}


def _tolerations(flavors: Iterable[ResourceFlavor]) -> list[Json]:
    taints = dict.fromkeys(taint for each in flavors for taint in each.node_taints)
    return [{"key": each.key, "value": each.value, "effect": each.effect} for each in taints]


def _spelled(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}
