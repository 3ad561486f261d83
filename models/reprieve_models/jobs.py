"""The jobs that Kueue turns into Workloads, each as the parts that become its pod sets."""

from dataclasses import field
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from reprieve_models.kubernetes import Labels, PodSpec, Requirements, Submitted
from reprieve_models.record import Count, Name, at, record

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"

Path = tuple[str | int, ...]
"""The way to a value in a manifest."""


class Part(NamedTuple):
    """The equal pods of a job. There are `replicas` times `pods_each` of them."""

    name: str
    template: Path | None
    """None where the job's operator supplies the template."""
    replicas: int = 1
    replicas_at: Path | None = None
    pods_each: int = 1
    listed_at: Path | None = None
    """Its place in a list whose order the job's owner chooses."""


@record
class Template:
    annotations: Annotated[Labels, at("metadata.annotations")] = field(default_factory=dict)
    spec: PodSpec


@record
class Job(Submitted):
    def parts(self) -> list[Part]:
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        return any(map(self.has, ("Complete", "Completed", "Succeeded", "Failed")))

    @property
    def started(self) -> bool:
        return self.has("Running")


@record
class BatchSpec:
    parallelism: Count = 1
    completions: Count | None = None
    template: Template

    @property
    def pods(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


@record
class BatchJob(Job):
    spec: BatchSpec
    active: Annotated[Count, at("status.active")] = 0

    def parts(self) -> list[Part]:
        return [Part("main", ("spec", "template"), self.spec.pods, ("spec", "parallelism"))]

    @property
    def started(self) -> bool:
        return self.active > 0


@record
class Replicas:
    replicas: Count = 1
    template: Template


@record
class PyTorchJob(Job):
    roles: Annotated[dict[str, Replicas], Field(min_length=1), at("spec.pytorchReplicaSpecs")]
    priority_class: Annotated[str, at("spec.runPolicy.schedulingPolicy.priorityClass")] = ""

    def parts(self) -> list[Part]:
        """The master comes first, in whatever order they are written."""
        roles = sorted(self.roles, key=str.lower)
        paths = {role: ("spec", "pytorchReplicaSpecs", role) for role in roles}
        return [
            Part(role.lower(), (*path, "template"), self.roles[role].replicas, (*path, "replicas"))
            for role, path in paths.items()
        ]


@record
class ReplicatedJob:
    name: Name
    replicas: Count = 1
    job: Annotated[BatchSpec, at("template.spec")]


@record
class JobSet(Job):
    jobs: Annotated[tuple[ReplicatedJob, ...], Field(min_length=1), at("spec.replicatedJobs")]

    def parts(self) -> list[Part]:
        parts = []
        for index, each in enumerate(self.jobs):
            path: Path = ("spec", "replicatedJobs", index)
            job = (*path, "template", "spec")
            size = (each.replicas, (*path, "replicas"), each.job.pods)
            if each.replicas == 1:
                size = (each.job.pods, (*job, "parallelism"), 1)
            parts.append(Part(each.name.lower(), (*job, "template"), *size, path))
        return parts


@record
class WorkerGroup(Replicas):
    group_name: Name
    num_of_hosts: Count = 1


@record
class RayCluster:
    head: Annotated[Template, at("headGroupSpec.template")]
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler: Annotated[Requirements | None, at("autoscalerOptions.resources")] = None
    gcs_fault_tolerance_options: dict[str, object] | None = None


SubmissionMode = Literal["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"]


@record
class RayJob(Job):
    cluster: Annotated[RayCluster | None, at("spec.rayClusterSpec")] = None
    cluster_selector: Annotated[Labels, at("spec.clusterSelector")] = field(default_factory=dict)
    submission_mode: Annotated[SubmissionMode, at("spec.submissionMode")] = "K8sJobMode"
    submitter: Annotated[Template | None, at("spec.submitterPodTemplate")] = None
    stage: Annotated[str, at("status.jobDeploymentStatus")] = ""

    def parts(self) -> list[Part]:
        """A job for a Ray cluster that exists already has none."""
        if self.cluster is None or self.cluster_selector:
            return []
        parts = [Part("head", ("spec", "rayClusterSpec", "headGroupSpec", "template"))]
        for index, group in enumerate(self.cluster.worker_group_specs):
            path: Path = ("spec", "rayClusterSpec", "workerGroupSpecs", index)
            size = group.replicas, (*path, "replicas"), max(group.num_of_hosts, 1)
            parts.append(Part(group.group_name.lower(), (*path, "template"), *size, path))
        if self.submission_mode == "K8sJobMode":
            parts.append(Part("submitter", ("spec", "submitterPodTemplate") if self.submitter else None))
        return parts

    @property
    def finished(self) -> bool:
        return self.stage in ("Complete", "Failed")

    @property
    def started(self) -> bool:
        return self.stage == "Running"
