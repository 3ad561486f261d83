"""The patches that correct a name which leads nowhere, where the input has one that nearly matches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reprieve.common.spelling import near_names
from reprieve.diagnosis.editing import Json, Patch, Size, WorkingCopy, switch
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.fixes.job_changes import JobManifest
from reprieve.kueue.request import Request
from reprieve_models.explanations import Role
from reprieve_models.jobs import PRIORITY_LABEL
from reprieve_models.queues import ClusterQueue

_LIKENESS = 0.75
"""The least similarity, from 0 to 1, at which one name is taken for a misspelling of another."""
_USUAL_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods", "nvidia.com/gpu", "vcore")


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(near_names(name, known, likeness=_LIKENESS)), None)


def _respelt(value: Any, old: str, new: str) -> None:
    for key, each in list(value.items() if isinstance(value, dict) else enumerate(value)):
        if isinstance(each, dict | list):
            _respelt(each, old, new)
        elif each == old:
            value[key] = new
        if key == old:
            value[new] = value.pop(old)


def _correction(
    by: Role, where: str, old: str, known: Iterable[str], part: Callable[[WorkingCopy], Any]
) -> Iterator[Patch]:
    if new := nearest(old, known):
        words = f"Correct {old} to {new} in {where}."
        yield switch(
            "spelling", by, words, lambda draft: _respelt(part(draft), old, new), size=Size.CORRECTION
        )


def _spec(queue: ClusterQueue, *fields: str) -> Callable[[WorkingCopy], list[Json]]:
    return lambda draft: list(filter(None, map(draft.edit("ClusterQueue", queue.name)["spec"].get, fields)))


def in_queue(snapshot: Snapshot, queue: ClusterQueue) -> Iterator[Patch]:
    """Yield corrections to the names of a queue's flavors, of their topologies and of its checks."""
    forest, store, title = snapshot.forest, snapshot.store, f"ClusterQueue {queue.name}"
    for name in flavor_names(queue):
        if name not in forest.flavors:
            unused = forest.flavors.keys() - flavor_names(queue)
            part = _spec(queue, "resourceGroups")
            yield from _correction("admin", title, name, sorted(unused), part)
        elif forest.levels.get(name, ()) is None:

            def spec(draft: WorkingCopy, name: str = name) -> Any:
                return draft.edit("ResourceFlavor", name)["spec"]

            wrong, known = forest.flavors[name].topology_name, sorted(store.entries("Topology"))
            yield from _correction("admin", f"ResourceFlavor {name}", wrong, known, spec)
    for name in forest.checks(queue).unseen:
        part = _spec(queue, "admissionChecks", "admissionChecksStrategy")
        yield from _correction("admin", title, name, sorted(store.entries("AdmissionCheck")), part)


def in_priority_class(job: JobManifest, name: str) -> Iterator[Patch]:
    known = sorted(job.snapshot.store.entries("WorkloadPriorityClass"))
    if new := nearest(name, known):
        words = f"Correct {name} to {new} in its label {PRIORITY_LABEL}."
        yield job.switch(
            "spelling", words, lambda d: job.labels(d).update({PRIORITY_LABEL: new}), size=Size.CORRECTION
        )


def in_resources(job: JobManifest, request: Request, missing: Iterable[str]) -> Iterator[Patch]:
    """Where the job has the usual name of a resource, it is the queue that has misspelt it."""
    queue = request.queue
    covered = [name for group in queue.resource_groups for name in group.covered_resources]
    for name in missing:
        if name in _USUAL_RESOURCES:
            if (wrong := nearest(name, covered)) and not any(wrong in need.charged for need in request.needs):
                part = _spec(queue, "resourceGroups")
                yield from _correction("admin", f"ClusterQueue {queue.name}", wrong, [name], part)
        else:
            yield from _correction("owner", "what its pods request", name, covered, _pod_specs(job, request))


def in_placement(job: JobManifest, request: Request) -> Iterator[Patch]:
    """Yield corrections to the values of node selectors, and to topology levels."""
    levels = {level for each in request.snapshot.forest.levels.values() for level in each or ()}
    for need in job.editable(request.needs):
        flavors, wanted = nodes.flavors_of(request, need), need.source.topology_request
        for key, value in need.source.spec.node_selector.items():
            offered = [each.node_labels[key] for each in flavors if key in each.node_labels]

            def selector(draft: WorkingCopy, name: str = need.name) -> Any:
                return job.pod_spec(draft, name)["nodeSelector"]

            if value not in offered:
                yield from _correction("owner", f"the node selector {key}", value, offered, selector)
        named = (
            [wanted.required, wanted.preferred, *(each.topology for each in wanted.layers)] if wanted else []
        )
        for level in (each for each in named if each and each not in levels):
            yield from _correction("owner", "its topology request", level, sorted(levels), job.manifest)


def _pod_specs(job: JobManifest, request: Request) -> Callable[[WorkingCopy], list[Json]]:
    return lambda draft: [job.pod_spec(draft, need.name) for need in job.editable(request.needs)]
