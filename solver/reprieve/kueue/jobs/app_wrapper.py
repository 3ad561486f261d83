"""The pod sets of an AppWrapper: those that its components declare, or that their kinds imply."""

import re
from collections.abc import Iterator

from reprieve.kueue.jobs.pod_sets import Json, Pods
from reprieve.reading.decoding import model_of, value_at
from reprieve.store import Store
from reprieve_models import InputError
from reprieve_models.job_kinds import JOB_KINDS
from reprieve_models.jobs import ComposedJob, Job, Path, StatefulSet, Template
from reprieve_models.record import Count, Name, record


@record
class _Declared:
    path: Name
    replicas: Count = 1


@record
class _Component:
    template: Json
    pod_sets: tuple[_Declared, ...] = ()


@record
class _AppWrapper:
    components: tuple[_Component, ...]


_INFERRED = ("Deployment", "Job", "JobSet", "PyTorchJob", "RayCluster", "RayJob", "StatefulSet")
"""The kinds, beside Pod, in which an AppWrapper finds the pods by itself."""
_NOT_PASSED_ON = ("resourceClaims", "resources", "runtimeClassName")


def pods_of(_: Store, job: ComposedJob) -> Iterator[Pods]:
    found = []
    for index, each in enumerate(model_of(_AppWrapper, job.spec, "spec").components):
        place = f"spec.components[{index}]"
        declared = [(_steps(one.path), one.replicas) for one in each.pod_sets]
        for path, count in declared or _inferred(each.template, f"{place}.template"):
            try:
                template = value_at(each.template, path)
            except (LookupError, TypeError):
                raise InputError("a path leads to no pod template", field=f"{place}.podSets") from None
            model_of(Template, template, ".".join([place, "template", *map(str, path)]))
            spec = {name: value for name, value in template["spec"].items() if name not in _NOT_PASSED_ON}
            found.append((count, {**template, "spec": spec}))
    if not found:
        raise InputError(
            "none has pods that are known by its kind, so list their podSets", field="spec.components"
        )
    return ((f"{job.name.rstrip('-')}-{index}", *each) for index, each in enumerate(found))


def _steps(path: str) -> Path:
    """Read `template.spec.jobs[0].template`, whose first step is the component's own template."""
    steps = re.findall(r"\[([0-9]{1,9})\]|([^.\[]+)", path)[1:]
    return tuple(int(index) if index else name for index, name in steps)


def _inferred(manifest: Json, place: str) -> list[tuple[Path, int]]:
    """An AppWrapper counts no Ray submitter, and one host for each Ray worker."""
    kind = manifest.get("kind")
    if kind not in _INFERRED or not str(manifest.get("apiVersion")).startswith(f"{JOB_KINDS[kind].group}/"):
        return [((), 1)] if kind == "Pod" else []
    job: Job = model_of(JOB_KINDS[kind].model, manifest | {"metadata": {"name": kind}}, place)
    if isinstance(job, StatefulSet):
        return [(("spec", "template"), job.spec.replicas)]
    return [
        (each.template, each.replicas * (each.pods_each if kind == "JobSet" else 1))
        for each in job.parts()
        if each.template and "submitterPodTemplate" not in each.template
    ]
