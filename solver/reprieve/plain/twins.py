"""This module turns plain objects into Kueue's manifests, and those back into plain objects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any

from reprieve.placement.layout import HOSTNAME
from reprieve_models.hints import (
    CHECKPOINT_INTERVAL,
    EXPECTED_RUNTIME,
    LAST_CHECKPOINT,
    RESTART_COST,
    seconds_in,
)
from reprieve_models.plain import Document, Job, Node, Queue
from reprieve_models.quantities import billionths_in, format_amount, to_amount
from reprieve_models.record import validated
from reprieve_models.workloads import PLAIN, Workload

Json = dict[str, Any]
NODE = "node"
TWINNED = ("Workload", "ClusterQueue", "Cohort")
_API = "kueue.x-k8s.io/v1beta2"
_QUOTAS = {"guarantee": "nominalQuota", "borrowing_limit": "borrowingLimit", "lending_limit": "lendingLimit"}
POLICIES = {"any": "Any", "lower-priority": "LowerPriority", "never": "Never"}
POLICIES["lower-or-newer"] = "LowerOrNewerEqualPriority"


def _object(kind: str, name: str, api: str = _API, metadata: Json | None = None, **fields: Any) -> Json:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def settings_of(
    queues: Collection[Queue], resources: Sequence[str], nodes: Collection[Node], levels: Sequence[str]
) -> Iterator[Json]:
    """Yield all but the Workloads. A queue with children is a Cohort, and there is one flavor."""
    yield {
        "apiVersion": f"config.{_API}",
        "kind": "Configuration",
        "fairSharing": {} if any(each.weight is not None for each in queues) else None,
        "resources": {"quotaCheckStrategy": "IgnoreUndeclared"} if nodes else None,
    }
    yield _object("ResourceFlavor", PLAIN, spec={"topologyName": PLAIN} if nodes else {})
    if nodes:
        yield _object(
            "Topology", PLAIN, spec={"levels": [{"nodeLabel": each} for each in (*levels, HOSTNAME)]}
        )
    for node in nodes:
        ready = [{"type": "Ready", "status": "True"}]
        status = {"allocatable": {"pods": 2**20, **node.capacity}, "conditions": ready}
        yield _object(
            "Node", node.name, "v1", {"labels": {**node.within, HOSTNAME: node.name}}, status=status
        )
    parents = {each.parent for each in queues}
    for queue in queues:
        yield from _queue_objects(queue, resources, queue.name in parents)


def _queue_objects(queue: Queue, resources: Sequence[str], has_children: bool) -> Iterator[Json]:
    quotas = [
        {"name": name, "nominalQuota": 0}
        | {key: amounts[name] for field, key in _QUOTAS.items() if name in (amounts := getattr(queue, field))}
        for name in resources
    ]
    group = {"coveredResources": resources, "flavors": [{"name": PLAIN, "resources": quotas}]}
    spec: Json = {"resourceGroups": [group], "fairSharing": {"weight": queue.weight}}
    if has_children:
        yield _object("Cohort", queue.name, spec=spec | {"parentName": queue.parent})
        return
    spec["preemption"] = {
        "reclaimWithinCohort": POLICIES[queue.reclaim],
        "withinClusterQueue": POLICIES[queue.preempt_own],
        "borrowWithinCohort": {"policy": POLICIES[queue.preempt_to_borrow]},
    }
    yield _object(
        "ClusterQueue", queue.name, spec=spec | {"cohortName": queue.parent, "namespaceSelector": {}}
    )
    yield _object("LocalQueue", queue.name, _API, {"namespace": PLAIN}, spec={"clusterQueue": queue.name})


def workload_of(job: Job, guaranteed: frozenset[str]) -> Json:
    metadata: Json = {"name": job.name, "namespace": PLAIN, "labels": job.labels}
    if job.submitted:
        metadata["creationTimestamp"] = job.submitted
    if job.checkpoint or job.checkpoint_interval_s or job.restart_s or job.expected_runtime_s:
        spans = {CHECKPOINT_INTERVAL: job.checkpoint_interval_s, RESTART_COST: job.restart_s}
        spans[EXPECTED_RUNTIME] = job.expected_runtime_s
        metadata["annotations"] = {key: f"{each:.9f}s" for key, each in spans.items() if each}
        metadata["annotations"] |= {LAST_CHECKPOINT: job.checkpoint.isoformat()} if job.checkpoint else {}
    pod_set, assigned = _shape(tuple(job.requests.items()), job.tasks, job.required_level, guaranteed)
    status: Json = {}
    if job.nodes:
        domains = [{"values": [name], "count": len([*own])} for name, own in groupby(sorted(job.nodes))]
        assigned = assigned | {"topologyAssignment": {"levels": [HOSTNAME], "domains": domains}}
    if job.started:
        status["admission"] = {"clusterQueue": job.queue, "podSetAssignments": [assigned]}
        true = ("QuotaReserved", "Admitted", "Evicted")[: 2 + job.stopping]
        status["conditions"] = [
            {"type": e, "status": "True", "lastTransitionTime": job.started} for e in true
        ]
    if job.evictions:
        status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": job.evictions}]}
    spec = {"queueName": job.queue, "priority": job.priority, "podSets": [pod_set]}
    return {"apiVersion": _API, "kind": "Workload", "metadata": metadata, "spec": spec, "status": status}


@lru_cache(maxsize=4096)
def _shape(
    requests: tuple[tuple[str, Any], ...], tasks: int, level: str | None, guaranteed: frozenset[str]
) -> tuple[Json, Json]:
    """Return a job's pod set, and what that holds while it runs."""
    container = {"name": "main", "resources": {"requests": dict(requests)}}
    pod_set: Json = {"name": "main", "count": tasks, "template": {"spec": {"containers": [container]}}}
    if level is not None:
        pod_set["topologyRequest"] = {"required": HOSTNAME if level == NODE else level}
    amounts = {name: to_amount(name, billionths_in(each)) for name, each in requests}
    usage = {name: format_amount(name, each * tasks) for name, each in amounts.items() if name in guaranteed}
    flavors = dict.fromkeys(usage, PLAIN)
    return pod_set, {"name": "main", "count": tasks, "flavors": flavors, "resourceUsage": usage}


def document_of(manifests: Sequence[Json]) -> Json:
    """Return the plain objects that these manifests stand for, as a file would have them."""
    queues = [_queue_of(each) for each in manifests if each["kind"] in ("ClusterQueue", "Cohort")]
    jobs = [job_of(each) for each in manifests if each["kind"] == "Workload"]
    nodes = [_node_of(each) for each in manifests if each["kind"] == "Node"]
    return Document(queues=queues, jobs=jobs, nodes=nodes).model_dump(mode="json", exclude_defaults=True)


def _node_of(manifest: Json) -> Node:
    capacity = {name: each for name, each in manifest["status"]["allocatable"].items() if name != "pods"}
    within = {level: each for level, each in manifest["metadata"]["labels"].items() if level != HOSTNAME}
    return Node(manifest["metadata"]["name"], capacity=capacity, within=within)


def _queue_of(manifest: Json) -> Queue:
    spec, spelled = manifest["spec"], {key: word for word, key in POLICIES.items()}
    quotas = [each for group in spec.get("resourceGroups", ()) for each in group["flavors"][0]["resources"]]
    fields: Json = {
        field: {each["name"]: each[key] for each in quotas if each.get(key) is not None}
        for field, key in _QUOTAS.items()
    }
    if preemption := spec.get("preemption"):
        fields["reclaim"] = spelled[preemption["reclaimWithinCohort"]]
        fields["preempt_own"] = spelled[preemption["withinClusterQueue"]]
        fields["preempt_to_borrow"] = spelled[preemption["borrowWithinCohort"]["policy"]]
    parent, weight = (
        spec.get("cohortName") or spec.get("parentName"),
        spec.get("fairSharing", {}).get("weight"),
    )
    return Queue(manifest["metadata"]["name"], parent=parent, weight=weight, **fields)


def job_of(manifest: Mapping[str, Any]) -> Job:
    workload = validated(Workload, manifest)
    [pod_set], hints, reserved = workload.pod_sets, workload.hints or {}, workload.condition("QuotaReserved")
    level = pod_set.topology_request.required if pod_set.topology_request else None
    placed = workload.admission and workload.admission.pod_set_assignments[0].topology_assignment
    return Job(
        workload.name,
        queue=workload.queue_name,
        requests=manifest["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"],
        tasks=pod_set.count,
        priority=workload.priority or 0,
        labels=workload.labels,
        submitted=workload.created,
        started=reserved.last_transition_time if reserved and reserved.holds else None,
        checkpoint=datetime.fromisoformat(hints[LAST_CHECKPOINT]) if LAST_CHECKPOINT in hints else None,
        checkpoint_interval_s=seconds_in(hints.get(CHECKPOINT_INTERVAL, "")),
        restart_s=seconds_in(hints.get(RESTART_COST, "")) or 0,
        expected_runtime_s=seconds_in(hints.get(EXPECTED_RUNTIME, "")),
        required_level=NODE if level == HOSTNAME else level,
        nodes=[each.values[-1] for each in placed.domains for _ in range(each.count)] if placed else (),
        evictions=sum(each.count for each in workload.evictions),
        stopping=workload.has("Evicted") and workload.has("QuotaReserved"),
    )
