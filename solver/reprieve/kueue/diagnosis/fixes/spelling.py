"""Names that lead nowhere, beside one that nearly matches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reprieve.common.spelling import near_names
from reprieve.diagnosis.editing import Draft, Json, Knob, Size, switch
from reprieve.diagnosis.phrases import noun
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.fixes.job_changes import Subject
from reprieve.kueue.request import Request
from reprieve_models.explanations import Role
from reprieve_models.jobs import PRIORITY_LABEL
from reprieve_models.queues import ClusterQueue

_LIKENESS = 0.75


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
    by: Role, where: str, old: str, known: Iterable[str], part: Callable[[Draft], Any]
) -> Iterator[Knob]:
    if new := nearest(old, known):
        words = f"Correct {old} to {new} in {where}."
        yield switch(
            "spelling", by, words, lambda draft: _respelt(part(draft), old, new), size=Size.CORRECTION
        )


def _spec(kind: str, name: str, *fields: str) -> Callable[[Draft], list[Json]]:
    return lambda draft: [each for each in map(draft.edit(kind, name)["spec"].get, fields) if each]


def in_queue(snapshot: Snapshot, queue: ClusterQueue) -> Iterator[Knob]:
    """Yield corrections to the names of a queue's flavors, of their topologies and of its checks."""
    forest, store, title = snapshot.forest, snapshot.store, f"ClusterQueue {queue.name}"
    for name in flavor_names(queue):
        if name not in forest.flavors:
            unused = forest.flavors.keys() - flavor_names(queue)
            yield from _correction(
                "admin", title, name, sorted(unused), _spec("ClusterQueue", queue.name, "resourceGroups")
            )
        elif forest.levels.get(name, ()) is None:

            def spec(draft: Draft, name: str = name) -> Any:
                return draft.edit("ResourceFlavor", name)["spec"]

            wrong, known = forest.flavors[name].topology_name, sorted(store.entries("Topology"))
            yield from _correction("admin", f"ResourceFlavor {name}", wrong, known, spec)
    for name in forest.checks(queue).unseen:
        part = _spec("ClusterQueue", queue.name, "admissionChecks", "admissionChecksStrategy")
        yield from _correction("admin", title, name, sorted(store.entries("AdmissionCheck")), part)


def in_priority_class(subject: Subject, name: str) -> Iterator[Knob]:
    known = sorted(subject.snapshot.store.entries("WorkloadPriorityClass"))
    if new := nearest(name, known):
        words = f"Correct {name} to {new} in its label {PRIORITY_LABEL}."
        yield subject.switch(
            "spelling", words, lambda d: subject.labels(d).update({PRIORITY_LABEL: new}), size=Size.CORRECTION
        )


def in_resources(subject: Subject, request: Request, missing: Iterable[str]) -> Iterator[Knob]:
    """Where the job has the usual name of a resource, it is the queue that has misspelt it."""
    queue = request.queue
    covered = [name for group in queue.resource_groups for name in group.covered_resources]
    for name in missing:
        if noun(name) != name or name in ("memory", "ephemeral-storage"):
            if (wrong := nearest(name, covered)) and not any(wrong in need.charged for need in request.needs):
                part = _spec("ClusterQueue", queue.name, "resourceGroups")
                yield from _correction("admin", f"ClusterQueue {queue.name}", wrong, [name], part)
        else:
            yield from _correction(
                "owner", "what its pods request", name, covered, _pod_specs(subject, request)
            )


def in_placement(subject: Subject, request: Request) -> Iterator[Knob]:
    """Yield corrections to the values of node selectors, and to topology levels."""
    levels = {level for each in request.snapshot.forest.levels.values() for level in each or ()}
    for need in subject.editable(request.needs):
        flavors, wanted = nodes.flavors_of(request, need), need.source.topology_request
        for key, value in need.source.spec.node_selector.items():
            offered = [each.node_labels[key] for each in flavors if key in each.node_labels]

            def selector(draft: Draft, name: str = need.name) -> Any:
                return subject.pod_spec(draft, name)["nodeSelector"]

            if value not in offered:
                yield from _correction("owner", f"the node selector {key}", value, offered, selector)
        named = (
            [wanted.required, wanted.preferred, *(each.topology for each in wanted.layers)] if wanted else []
        )
        for level in (each for each in named if each and each not in levels):
            yield from _correction("owner", "its topology request", level, sorted(levels), subject.manifest)


def _pod_specs(subject: Subject, request: Request) -> Callable[[Draft], list[Json]]:
    return lambda draft: [subject.pod_spec(draft, need.name) for need in subject.editable(request.needs)]
