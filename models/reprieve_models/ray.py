"""KubeRay's kinds, which hold the same cluster in different places."""

from dataclasses import field
from typing import Annotated, ClassVar, Literal

from reprieve_models.jobs import Job, Part, Path, Replicas, Template
from reprieve_models.kubernetes import Labels, Requirements
from reprieve_models.record import Count, Name, at, record


@record
class WorkerGroup(Replicas):
    """One group of workers in a Ray cluster."""

    group_name: Name
    num_of_hosts: Count = 1


@record
class RaySpec:
    """The spec of a Ray cluster: its head, its workers, and the options that add containers."""

    head: Annotated[Template, at("headGroupSpec.template")]
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler: Annotated[Requirements | None, at("autoscalerOptions.resources")] = None
    gcs_fault_tolerance_options: dict[str, object] | None = None


@record
class RayCluster(Job):
    """A RayCluster, and the base of the kinds that hold one."""

    cluster: Annotated[RaySpec | None, at("spec")]
    stage: Annotated[str, at("status.state")] = ""

    cluster_at: ClassVar[Path] = ("spec",)

    def parts(self) -> list[Part]:
        parts = [Part("head", (*self.cluster_at, "headGroupSpec", "template"))]
        for index, group in enumerate(self.cluster.worker_group_specs if self.cluster else ()):
            path: Path = (*self.cluster_at, "workerGroupSpecs", index)
            size = group.replicas, (*path, "replicas"), max(group.num_of_hosts, 1)
            parts.append(Part(group.group_name.lower(), (*path, "template"), *size, path))
        return parts

    @property
    def started(self) -> bool:
        return self.stage in ("ready", "Running") or self.has("Ready")


@record
class RayService(RayCluster):
    """A RayService, whose pod sets are those of its Ray cluster."""

    cluster: Annotated[RaySpec | None, at("spec.rayClusterConfig")]

    cluster_at: ClassVar[Path] = ("spec", "rayClusterConfig")


SubmissionMode = Literal["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"]


@record
class RayJob(RayCluster):
    """A RayJob, whose pod sets are those of its Ray cluster and of the pod that submits to it."""

    cluster: Annotated[RaySpec | None, at("spec.rayClusterSpec")] = None
    cluster_selector: Annotated[Labels, at("spec.clusterSelector")] = field(default_factory=dict)
    submission_mode: Annotated[SubmissionMode, at("spec.submissionMode")] = "K8sJobMode"
    submitter: Annotated[Template | None, at("spec.submitterPodTemplate")] = None
    stage: Annotated[str, at("status.jobDeploymentStatus")] = ""

    cluster_at: ClassVar[Path] = ("spec", "rayClusterSpec")

    def parts(self) -> list[Part]:
        """A job for a Ray cluster that exists already has none."""
        if self.cluster is None or self.cluster_selector:
            return []
        parts = RayCluster.parts(self)
        if self.submission_mode == "K8sJobMode":
            parts.append(Part("submitter", ("spec", "submitterPodTemplate") if self.submitter else None))
        return parts

    @property
    def finished(self) -> bool:
        return self.stage in ("Complete", "Failed")
