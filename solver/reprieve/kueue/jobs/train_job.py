"""The pod sets of a TrainJob: those of its runtime, with the job's size and patches."""

from collections.abc import Iterator
from dataclasses import field
from functools import reduce
from typing import Annotated, Any

from reprieve.kueue.jobs.eligibility import runtime_of
from reprieve.kueue.jobs.pod_sets import Json, Pods
from reprieve.reading.decoding import model_of
from reprieve.store import Store
from reprieve_models.errors import located
from reprieve_models.jobs import ComposedJob, Template
from reprieve_models.kubernetes import Labels
from reprieve_models.record import Count, Name, at, record


@record
class _Step:
    """One of the replicated jobs of a runtime."""

    name: Name
    replicas: Count = 1
    parallelism: Annotated[Count, at("template.spec.parallelism")] = 1
    pods: Annotated[Json, at("template.spec.template")] = field(default_factory=dict)
    labels: Annotated[Labels, at("template.metadata.labels")] = field(default_factory=dict)


@record
class _Runtime:
    ml_policy: Json | None = None
    nodes: Annotated[Count, at("mlPolicy.numNodes")] = 1
    launcher_is_node: Annotated[bool, at("mlPolicy.mpi.runLauncherAsNode")] = False
    steps: Annotated[tuple[_Step, ...], at("template.spec.replicatedJobs")]


@record
class _RuntimePatch:
    steps: Annotated[tuple[_Step, ...], at("trainingRuntimeSpec.template.spec.replicatedJobs")] = ()


@record
class _Target:
    name: str


@record
class _Override:
    """What Trainer had before `runtimePatches`."""

    target_jobs: tuple[_Target, ...] = ()
    metadata: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)


@record
class _TrainJob:
    nodes: Annotated[Count | None, at("trainer.numNodes")] = None
    resources: Annotated[Json, at("trainer.resourcesPerNode")] = field(default_factory=dict)
    runtime_patches: tuple[_RuntimePatch, ...] = ()
    pod_template_overrides: tuple[_Override, ...] = ()

    def patches(self, step: str) -> Iterator[Json]:
        """A patch cannot change what a container asks for, so its containers are left out."""
        found = [
            {"metadata": each.metadata, "spec": each.spec}
            for each in self.pod_template_overrides
            if any(target.name == step for target in each.target_jobs)
        ]
        found += [each.pods for patch in self.runtime_patches for each in patch.steps if each.name == step]
        for each in found:
            spec = each["spec"] if isinstance(each.get("spec"), dict) else {}
            yield each | {
                "spec": {k: v for k, v in spec.items() if k not in ("containers", "initContainers")}
            }


_ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"


def pods_of(store: Store, job: ComposedJob) -> Iterator[Pods]:
    train, kind, key = model_of(_TrainJob, job.spec, "spec"), *runtime_of(job)
    with located(object=f"{kind} {key}"):
        runtime = model_of(_Runtime, getattr(store.entries(kind)[key].model, "spec", None), "spec")
    for step in runtime.steps:
        template, ancestor = reduce(_merged, train.patches(step.name), step.pods), step.labels.get(_ANCESTOR)
        model_of(Template, template, f"the pods of {step.name}")
        if train.resources and (ancestor == "trainer" or (runtime.launcher_is_node and step.name == _NODE)):
            containers = [
                each | {"resources": train.resources} if each.get("name") == _NODE else each
                for each in template["spec"].get("containers", ())
            ]
            template = _merged(template, {"spec": {"containers": containers}})
        replicas = 1 if ancestor in ("trainer", "dataset-initializer", "model-initializer") else step.replicas
        yield step.name.lower(), replicas * _pods_of_step(train, runtime, step), template


def _pods_of_step(train: _TrainJob, runtime: _Runtime, step: _Step) -> int:
    """Under MPI the trainer is the launcher, and the number of nodes goes to the step named `node`."""
    is_trainer, is_mpi = step.labels.get(_ANCESTOR) == "trainer", "mpi" in (runtime.ml_policy or {})
    if train.nodes is not None and (step.name == _NODE if is_mpi else is_trainer):
        return max(train.nodes - 1, 1) if runtime.launcher_is_node else train.nodes
    return runtime.nodes if is_trainer and runtime.ml_policy is not None else step.parallelism


def _merged(base: Any, patch: Any) -> Any:
    """Mappings merge key by key, and anything else is replaced."""
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return base | {key: _merged(base.get(key), value) for key, value in patch.items()}
