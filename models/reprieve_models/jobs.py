"""The jobs that Kueue turns into Workloads, each as the parts that become its pod sets."""

from dataclasses import field
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from reprieve_models.kubernetes import Labels, Namespaced, Object, PodSpec, Submitted
from reprieve_models.record import Count, Name, at, record

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"

Path = tuple[str | int, ...]
"""The way to a value in a manifest."""


class Part(NamedTuple):
    """A group of equal pods in a job, which becomes one pod set of `replicas` times `pods_each` pods."""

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
    """A pod template."""

    labels: Annotated[Labels, at("metadata.labels")] = field(default_factory=dict)
    annotations: Annotated[Labels, at("metadata.annotations")] = field(default_factory=dict)
    spec: PodSpec


@record
class Job(Submitted):
    """The base of every kind of job from which Kueue makes a Workload."""

    kind: str

    labels_at: ClassVar[Path] = ("metadata",)
    """The metadata that Kueue takes the queue and the priority class from."""

    def parts(self) -> list[Part]:
        """Return the pod sets that stand in the manifest as they are."""
        raise NotImplementedError

    @property
    def copies(self) -> int:
        """How many Workloads Kueue makes of it, all alike."""
        return 1

    def label(self, key: str) -> str:
        return self.labels.get(key, "")

    @property
    def finished(self) -> bool:
        return any(map(self.has, ("Complete", "Completed", "Succeeded", "Failed")))

    @property
    def started(self) -> bool:
        return self.has("Running")


@record
class BatchSpec:
    """The spec of a `batch/v1` Job."""

    parallelism: Count = 1
    completions: Count | None = None
    template: Template

    @property
    def pods(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


@record
class BatchJob(Job):
    """A `batch/v1` Job."""

    spec: BatchSpec
    active: Annotated[Count, at("status.active")] = 0

    def parts(self) -> list[Part]:
        return [Part("main", ("spec", "template"), self.spec.pods, ("spec", "parallelism"))]

    @property
    def started(self) -> bool:
        return self.active > 0


@record
class CronJob(Job):
    """A CronJob, which stands for the next Job that it starts."""

    labels: Annotated[Labels, at("spec.jobTemplate.metadata.labels")] = field(default_factory=dict)
    annotations: Annotated[Labels, at("spec.jobTemplate.metadata.annotations")] = field(default_factory=dict)
    job: Annotated[BatchSpec, at("spec.jobTemplate.spec")]

    labels_at: ClassVar[Path] = ("spec", "jobTemplate", "metadata")

    def parts(self) -> list[Part]:
        spec = ("spec", "jobTemplate", "spec")
        return [Part("main", (*spec, "template"), self.job.pods, (*spec, "parallelism"))]


@record
class Replicas:
    """A pod template and its number of replicas."""

    replicas: Count = 1
    template: Template


@record
class StatefulSet(Job):
    """A StatefulSet, which Kueue admits as one group of pods."""

    spec: Replicas
    ready: Annotated[Count, at("status.readyReplicas")] = 0

    def parts(self) -> list[Part]:
        return [Part("main", ("spec", "template"), self.spec.replicas, ("spec", "replicas"))]

    @property
    def copies(self) -> int:
        return min(self.spec.replicas, 1)

    @property
    def started(self) -> bool:
        return self.ready > 0


@record
class Deployment(StatefulSet):
    """A Deployment. Kueue admits each of its pods alone, so the labels of the pods count as well."""

    def parts(self) -> list[Part]:
        return [Part("main", ("spec", "template"))]

    @property
    def copies(self) -> int:
        return self.spec.replicas

    def label(self, key: str) -> str:
        return self.labels.get(key) or self.spec.template.labels.get(key, "")


@record
class LeaderWorkerSet(Job):
    """A LeaderWorkerSet. Kueue makes one Workload for each of its groups."""

    groups: Annotated[Count, at("spec.replicas")] = 1
    size: Annotated[Count, Field(ge=1), at("spec.leaderWorkerTemplate.size")] = 1
    leader: Annotated[Template | None, at("spec.leaderWorkerTemplate.leaderTemplate")] = None
    worker: Annotated[Template, at("spec.leaderWorkerTemplate.workerTemplate")]

    def parts(self) -> list[Part]:
        """A group's size includes its leader, so no field holds the number of workers alone."""
        root = ("spec", "leaderWorkerTemplate")
        if self.leader is None:
            return [Part("main", (*root, "workerTemplate"), self.size, (*root, "size"))]
        return [
            Part("leader", (*root, "leaderTemplate")),
            Part("worker", (*root, "workerTemplate"), self.size - 1),
        ]

    @property
    def copies(self) -> int:
        return self.groups

    @property
    def started(self) -> bool:
        return self.has("Available")


@record
class ReplicatedJob:
    """One of the replicated Jobs of a JobSet."""

    name: Name
    replicas: Count = 1
    job: Annotated[BatchSpec, at("template.spec")]


@record
class JobSet(Job):
    """A JobSet, which has one pod set for each of its replicated Jobs."""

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
class ComposedJob(Job):
    """A job with no pod templates of its own. `kueue/jobs` puts its pod sets together."""

    spec: dict[str, Any]
    stage: Annotated[str, at("status.phase", "status.applicationState.state")] = ""

    def parts(self) -> list[Part]:
        return []

    @property
    def finished(self) -> bool:
        ended = ("succeeded", "completed", "failed", "submission_failed")
        return self.stage.lower() in ended or self.has("Complete") or self.has("Failed")

    @property
    def started(self) -> bool:
        return self.stage.lower() == "running"


@record
class ClusterTrainingRuntime(Object):
    """Kubeflow Trainer's cluster-wide description of the pods of a TrainJob."""

    spec: dict[str, Any]


@record
class TrainingRuntime(Namespaced):
    """Kubeflow Trainer's description of the pods of a TrainJob, for one namespace."""

    spec: dict[str, Any]


@record
class OtherJob(Namespaced):
    """A stand-in for an object that names a queue, of a kind that Kueue does not manage.

    Its name is `Kind/name`.
    """

    api_version: Annotated[str, at("spec.apiVersion")]
    queue_at: Annotated[str, at("spec.queueAt")]
