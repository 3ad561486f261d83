"""The pod sets that Kueue makes of a job or of a group of pods."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from reprieve.reading.decoding import value_at
from reprieve.store import Entry, Store
from reprieve_models import InputError
from reprieve_models.hints import HINTS
from reprieve_models.jobs import BatchJob, ComposedJob, CronJob, Job, Part
from reprieve_models.quantities import parse_quantity
from reprieve_models.ray import RayCluster, RayJob, RaySpec

Json = dict[str, Any]
Pods = tuple[str, int, Json]
"""The name of a pod set, its count, and its template."""

TOPOLOGY_ANNOTATIONS = {
    "required": "kueue.x-k8s.io/podset-required-topology",
    "preferred": "kueue.x-k8s.io/podset-preferred-topology",
    "unconstrained": "kueue.x-k8s.io/podset-unconstrained-topology",
}
FEWEST_PODS = "kueue.x-k8s.io/job-min-parallelism"
_SLICES = "kueue.x-k8s.io/podset-slice-required-topology"
_SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
_LAYERS = f"{_SLICES}-constraints"
_GROUP = "kueue.x-k8s.io/podset-group-name"

_COMPOSERS = {"AppWrapper": "app_wrapper", "SparkApplication": "spark_application", "TrainJob": "train_job"}
"""The module for each `ComposedJob`. It is imported only where the input has one."""

# What KubeRay adds to a job's own pods.
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_AUTOSCALER = {side: {"cpu": "500m", "memory": "512Mi"} for side in ("requests", "limits")}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


def parts_of(model: object) -> list[Part]:
    """A pod is its own template."""
    return model.parts() if isinstance(model, Job) else [Part("main", ())]


def job_pod_sets(store: Store, entry: Entry) -> list[Json]:
    job, manifest = entry.model, entry.manifest()
    if isinstance(job, ComposedJob):
        composer = import_module(f"reprieve.kueue.jobs.{_COMPOSERS[job.kind]}")
        return [_pod_set(*each) for each in composer.pods_of(store, job)]
    pod_sets = []
    for part in parts_of(job):
        submitter = {"spec": {"containers": [{"name": "submitter", "resources": _SUBMITTER}]}}
        template = submitter if part.template is None else value_at(manifest, part.template)
        pod_sets.append(_pod_set(part.name, part.replicas * part.pods_each, template))
    if isinstance(job, BatchJob | CronJob) and FEWEST_PODS in job.annotations:
        fewest = job.annotations[FEWEST_PODS]
        if not (fewest.isdecimal() and len(fewest) < 10):
            place = f"{'.'.join(map(str, job.labels_at))}.annotations: {FEWEST_PODS}"
            raise InputError(f"expected a number, not {fewest[:60]!r}", field=place)
        pod_sets[0]["minCount"] = int(fewest)
    if isinstance(job, RayCluster) and job.cluster and pod_sets:
        _complete_head(pod_sets[0]["template"]["spec"], job, job.cluster, manifest)
    return pod_sets


def group_pod_sets(pods: Sequence[Entry]) -> list[Json]:
    """Pods that ask for the same form one pod set, which is named after the first of them."""
    roles: dict[str, Json] = {}
    for entry in pods:
        manifest = entry.manifest()
        name = manifest["metadata"].get("name") or manifest["metadata"]["generateName"]
        roles.setdefault(repr(getattr(entry.model, "spec", None)), _pod_set(name, 0, manifest))["count"] += 1
    return list(roles.values())


def _pod_set(name: str, count: int, template: Mapping[str, Any]) -> Json:
    metadata = template.get("metadata") or {}
    annotations = metadata.get("annotations") or {}
    hints = {key: annotations[key] for key in HINTS if key in annotations}
    kept = {
        field: each for field, each in [("labels", metadata.get("labels")), ("annotations", hints)] if each
    }
    pods = ({"metadata": kept} if kept else {}) | {"spec": template.get("spec")}
    request = _topology_request(annotations)
    return {"name": name, "count": count, "template": pods} | (
        {"topologyRequest": request} if request else {}
    )


def _topology_request(annotations: Mapping[str, Any]) -> Json:
    wishes = [(field, annotations[key]) for field, key in TOPOLOGY_ANNOTATIONS.items() if key in annotations]
    request = dict(wishes[:1])
    if _GROUP in annotations and request.keys() - {"unconstrained"}:
        request["podSetGroupName"] = annotations[_GROUP]
    if _LAYERS in annotations:
        try:
            request["podsetSliceRequiredTopologyConstraints"] = json.loads(str(annotations[_LAYERS]))
        except (ValueError, RecursionError):
            raise InputError("expected a JSON list of topologies and sizes", field=_LAYERS) from None
    elif _SLICES in annotations and _SLICE_SIZE in annotations:
        request["podSetSliceRequiredTopology"] = annotations[_SLICES]
        request["podSetSliceSize"] = annotations[_SLICE_SIZE]
    return request


def _complete_head(spec: Json, job: RayCluster, cluster: RaySpec, manifest: Json) -> None:
    containers = spec["containers"] = list(spec.get("containers") or ())
    tolerant = job.annotations.get("ray.io/ft-enabled", "").lower() == "true"
    if containers and (tolerant or cluster.gcs_fault_tolerance_options is not None):
        resources = containers[0]["resources"] = containers[0].get("resources") or {}
        requests = resources["requests"] = resources.get("requests") or {}
        for name, least in _REDIS_CLEANUP.items():
            requests[name] = max(str(requests.get(name) or 0), least, key=parse_quantity)
    if cluster.enable_in_tree_autoscaling:
        path = (*job.cluster_at, "autoscalerOptions", "resources")
        stated = value_at(manifest, path) if cluster.autoscaler else _AUTOSCALER
        containers.append({"name": "autoscaler", "resources": stated})
    if isinstance(job, RayJob) and job.submission_mode == "SidecarMode":
        containers.append({"name": "submitter", "resources": _SUBMITTER})
