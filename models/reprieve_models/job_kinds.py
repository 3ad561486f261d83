"""Every kind of job that Kueue manages, as data, and how to tell one from a manifest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from reprieve_models import jobs, kubeflow, ray
from reprieve_models.kubernetes import Object


class JobKind(NamedTuple):
    """One kind of job that Kueue has an integration for."""

    group: str
    model: type[jobs.Job]
    integration: str
    """Its name in the Configuration's `integrations.frameworks`."""
    short_name: str = ""
    is_general: bool = False
    """Most objects of this kind have nothing to do with Kueue, so only those that name a queue are read."""


JOB_KINDS = {
    "Job": JobKind("batch", jobs.BatchJob, "batch/job"),
    "JobSet": JobKind("jobset.x-k8s.io", jobs.JobSet, "jobset.x-k8s.io/jobset", "js"),
    **{
        kind: JobKind("kubeflow.org", kubeflow.KubeflowJob, f"kubeflow.org/{kind.lower()}")
        for kind in kubeflow.KUBEFLOW_ROLES
    },
    "RayJob": JobKind("ray.io", ray.RayJob, "ray.io/rayjob"),
    "RayCluster": JobKind("ray.io", ray.RayCluster, "ray.io/raycluster"),
    "RayService": JobKind("ray.io", ray.RayService, "ray.io/rayservice"),
    "TrainJob": JobKind("trainer.kubeflow.org", jobs.ComposedJob, "trainer.kubeflow.org/trainjob"),
    "AppWrapper": JobKind(
        "workload.codeflare.dev", jobs.ComposedJob, "workload.codeflare.dev/appwrapper", "aw"
    ),
    "SparkApplication": JobKind(
        "sparkoperator.k8s.io", jobs.ComposedJob, "sparkoperator.k8s.io/sparkapplication", "sparkapp"
    ),
    "LeaderWorkerSet": JobKind(
        "leaderworkerset.x-k8s.io", jobs.LeaderWorkerSet, "leaderworkerset.x-k8s.io/leaderworkerset", "lws"
    ),
    "Deployment": JobKind("apps", jobs.Deployment, "deployment", "deploy", is_general=True),
    "StatefulSet": JobKind("apps", jobs.StatefulSet, "statefulset", "sts", is_general=True),
    "CronJob": JobKind("batch", jobs.CronJob, "batch/job", "cj", is_general=True),
}
RUNTIME_KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")
OTHER_JOB = "OtherJob"

JOB_MODELS: dict[str, tuple[str, type[Object]]] = {
    **{kind: (each.group, each.model) for kind, each in JOB_KINDS.items()},
    "ClusterTrainingRuntime": ("trainer.kubeflow.org", jobs.ClusterTrainingRuntime),
    "TrainingRuntime": ("trainer.kubeflow.org", jobs.TrainingRuntime),
    OTHER_JOB: ("reprieve.dev", jobs.OtherJob),
}
"""The group and the model of each kind that is stored for the sake of jobs."""

_SELECTORS = ("matchLabels", "selector")


def as_job(manifest: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return what to store of a manifest for the sake of jobs: itself, a stand-in, or nothing."""
    kind, api_version = str(manifest.get("kind")), str(manifest.get("apiVersion") or "")
    if kind in JOB_MODELS and (
        api_version.rpartition("/")[0] == JOB_MODELS[kind][0] or "/" not in api_version
    ):
        is_general = kind in JOB_KINDS and JOB_KINDS[kind].is_general
        return manifest if not is_general or queue_named_at(manifest) else None
    metadata = manifest.get("metadata")
    if not isinstance(metadata, Mapping) or metadata.get("ownerReferences"):
        return None
    if not (place := queue_named_at(manifest)):
        return None
    name = f"{kind}/{metadata.get('name') or metadata.get('generateName') or ''}"
    return {
        "apiVersion": "reprieve.dev/v1",
        "kind": OTHER_JOB,
        "metadata": {"name": name, "namespace": str(metadata.get("namespace") or "default")},
        "spec": {"apiVersion": api_version, "queueAt": place},
    }


def queue_named_at(manifest: Mapping[str, Any]) -> str | None:
    """Return the outermost place that holds Kueue's queue label, such as `spec.template.metadata.labels`."""
    places: list[tuple[str, object]] = [(name, manifest.get(name)) for name in ("metadata", "spec")]
    seen = set()
    for path, value in places:
        if not isinstance(value, Mapping | list) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list):
            places += [(f"{path}[{index}]", each) for index, each in enumerate(value)]
        elif jobs.QUEUE_LABEL in value:
            return path
        else:
            places += [(f"{path}.{key}", each) for key, each in value.items() if key not in _SELECTORS]
    return None
