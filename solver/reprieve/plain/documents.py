"""This module reads plain documents, checks their objects against each other, and stores their twins."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, cast

from msgspec.json import encode

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.plain.twins import NODE, job_of, settings_of, workload_of
from reprieve.plain.words import mistakable
from reprieve.reading.decoding import model_of, set_fields
from reprieve.reading.manifests import PlainDocument, entries
from reprieve.store import PLAIN_KIND, Changes, Entry, Store, collect
from reprieve_models import InputError
from reprieve_models.errors import located
from reprieve_models.kubernetes import Object
from reprieve_models.named import Named
from reprieve_models.plain import Document, Job, Node, Queue
from reprieve_models.record import record, validated
from reprieve_models.workloads import Workload

_LISTS: Mapping[str, type[Named]] = {"queues": Queue, "jobs": Job, "nodes": Node}
_Objects = dict[str, dict[str, tuple[Any, str]]]
"""By kind and name, each plain object with its file."""
_MOST_RESOURCES = 256
_SETTINGS = ("Configuration", "ResourceFlavor", "Topology", "Node", "Cohort", "ClusterQueue", "LocalQueue")


@record
class Setup(Object):
    """What a plain cluster keeps beside the twins: its queues and nodes, and what jobs may name."""

    queues: Mapping[str, Queue] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    leaves: frozenset[str] = frozenset()
    guaranteed: frozenset[str] = frozenset()
    resources: frozenset[str] = frozenset()
    levels: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """The user's names that could be mistaken for words of ours."""


def setup_of(store: Store) -> Setup:
    return store.get(PLAIN_KIND, "", Setup) or Setup(name="")


def with_twins(before: Store, changes: Changes, removed: Collection[tuple[str, str]] = ()) -> Changes:
    """Return the changes with twins in place of the plain documents. `removed` has kinds and names."""
    known, given = setup_of(before), changes.pop(PLAIN_KIND, {})
    if any(changes.get(kind) or (not known.queues and before.entries(kind)) for kind in _SETTINGS) and given:
        raise InputError("plain queues and jobs cannot be mixed with another scheduler's objects; give one")
    workloads = changes.setdefault("Workload", {})
    workloads |= {name: workloads.get(name) for kind, name in removed if kind == "Job"}
    ignored = [each for entry in before.entries(PLAIN_KIND).values() for each in entry.ignored]
    objects, now = _read(filter(None, given.values()), ignored)
    setup, jobs = known, objects["Job"]
    if not known.queues or objects["Queue"] or objects["Node"] or {"Queue", "Node"} & dict(removed).keys():
        setup = _rebuilt(before, changes, objects, removed)
        kept = () if _keeps_jobs(known, setup) else before.entries("Workload").items()
        jobs = {name: (job_of(e.manifest()), e.origin) for name, e in kept if name not in workloads} | jobs
    workloads |= {name: _entry(*each, setup) for name, each in jobs.items()}
    names = setup.names | mistakable([*objects["Job"], *objects["Queue"], *objects["Node"], *setup.resources])
    if setup is not known or names != setup.names or now or ignored:
        setup = replace(setup, names=names, created=now)
        changes[PLAIN_KIND] = {"": Entry("The input", setup, b"{}", "", tuple(dict.fromkeys(ignored)))}
    return changes


def _read(given: Iterable[Entry], ignored: list[str]) -> tuple[_Objects, datetime | None]:
    objects: _Objects = {each.kind: {} for each in _LISTS.values()}
    now = None
    for entry in given:
        with located(file=entry.origin):
            document = _document(cast("PlainDocument", entry.model).fields, ignored)
            for each in (*document.queues, *document.jobs, *document.nodes):
                first, _ = objects[each.kind].setdefault(each.name, (each, entry.origin))
                if first is not each and first != each:
                    raise _fault(each, "name", "another has this name")
        now = document.now or now
    return objects, now


def _document(fields: Mapping[str, Any], ignored: list[str]) -> Document:
    fields = _known(fields, Document, "", ignored)
    for key, kind in _LISTS.items():
        if not isinstance(listed := fields.setdefault(key, ()), list | tuple):
            raise InputError("expected a list", field=key)
        fields[key] = [
            e if isinstance(e, kind) else _object(kind, e, f"{key}[{i}]", ignored)
            for i, e in enumerate(listed)
        ]
    return model_of(Document, fields)


def _object(kind: type[Named], fields: object, place: str, ignored: list[str]) -> Named:
    if not isinstance(fields, Mapping) or fields.get("name") in (None, ""):
        raise InputError(f"expected a {kind.kind}, or a mapping with its name", field=place)
    return kind(**_known(fields, kind, f"{kind.kind} {fields['name']}", ignored))


def _known(fields: Mapping[str, Any], model: Any, title: str, ignored: list[str]) -> dict[str, Any]:
    """Leave out nulls and unknown keys. A key that is nearly a known one is a slip, and is refused."""
    found = set_fields(fields)
    for key in sorted(found.keys() - model.model_fields.keys(), key=str):
        if near := near_names(str(key), model.model_fields, likeness=0.7):
            raise InputError(f"there is no such key{did_you_mean(near)}", object=title, field=str(key))
        ignored.append(f"a {model.__name__.lower()} has no key {key!r}, so it was left out.")
        del found[key]
    return found


def _rebuilt(
    before: Store, changes: Changes, objects: _Objects, removed: Collection[tuple[str, str]]
) -> Setup:
    """Check the queues and the nodes, and add to `changes` those of their twins that differ."""
    old = setup_of(before)
    queues: dict[str, Any]
    nodes: dict[str, Any]
    queues, nodes = (
        {name: each for name, each in own.items() if (kind, name) not in removed}
        | {name: each for name, (each, _) in objects[kind].items()}
        for kind, own in (("Queue", old.queues), ("Node", old.nodes))
    )
    guaranteed, levels = _guaranteed(queues), _levels(nodes.values())
    twins = settings_of(queues.values(), sorted(guaranteed), nodes.values(), levels)
    fresh = collect(entries(("", each) for each in twins))
    for kind in _SETTINGS:
        was, now = before.entries(kind), fresh.get(kind, {})
        differing = (key for key in {*was, *now} if was.get(key) != now.get(key))
        if own := {key: now.get(key) for key in differing}:
            changes[kind] = own
    return Setup(
        name="",
        queues=queues,
        nodes=nodes,
        leaves=frozenset(queues.keys() - {each.parent for each in queues.values()}),
        guaranteed=guaranteed,
        resources=guaranteed.union(*(each.capacity for each in nodes.values())),
        levels=frozenset([*levels, NODE] if nodes else ()),
        names=old.names
        | mistakable([*levels, *(e for node in nodes.values() for e in node.within.values())]),
    )


def _keeps_jobs(old: Setup, new: Setup) -> bool:
    """Whether the jobs are still valid, and their twins the same."""
    kept = old.leaves <= new.leaves and old.resources <= new.resources and old.levels == new.levels
    return kept and old.guaranteed == new.guaranteed and old.nodes.keys() <= new.nodes.keys()


def _guaranteed(queues: Mapping[str, Queue]) -> frozenset[str]:
    """Check the tree, and return the resources that it shares out."""
    resources = frozenset(name for each in queues.values() for name in each.guarantee)
    if not 0 < len(resources) <= _MOST_RESOURCES:
        raise InputError(f"their guarantees must name from 1 to {_MOST_RESOURCES} resources", field="queues")
    for queue in queues.values():
        _require(queue, "parent", filter(None, [queue.parent]), queues, "there is no queue")
        for limit in ("borrowing_limit", "lending_limit"):
            _require(queue, limit, getattr(queue, limit), resources, "no queue has a guarantee of")
            if getattr(queue, limit) and not queue.parent:
                raise _fault(queue, limit, "only a queue with a parent borrows and lends")
        if queue.reclaim == "never" != queue.preempt_to_borrow:
            raise _fault(queue, "preempt_to_borrow", "a queue that never reclaims cannot preempt to borrow")
    try:
        TopologicalSorter({name: [each.parent] for name, each in queues.items()}).prepare()
    except CycleError as error:
        raise _fault(queues[error.args[1][0]], "parent", "it leads back to this queue") from None
    return resources


def _levels(nodes: Collection[Node]) -> list[str]:
    """Return the levels from the widest down, which is the one with the fewest domains."""
    levels = [*dict.fromkeys(level for each in nodes for level in each.within)]
    for node in nodes:
        if len(node.within) < len(levels) or NODE in node.within:
            raise _fault(node, "within", f"every node needs the same levels, and none called {NODE!r}")
    levels.sort(key=lambda level: len({each.within[level] for each in nodes}))
    for wide, narrow in pairwise(levels):
        above: dict[str, str] = {}
        for node in nodes:
            if above.setdefault(node.within[narrow], node.within[wide]) != node.within[wide]:
                raise _fault(node, "within", f"{narrow} {node.within[narrow]} lies in more than one {wide}")
    return levels


def _entry(job: Job, origin: str, setup: Setup) -> Entry:
    try:
        _check(job, setup)
    except InputError as error:
        raise error.within(file=origin) from None
    manifest = workload_of(job, setup.guaranteed)
    return Entry("Workload", validated(Workload, manifest), encode(manifest), origin)


def _check(job: Job, setup: Setup) -> None:
    if job.queue not in setup.leaves:
        _require(job, "queue", [job.queue], setup.queues, "there is no queue")
        raise _fault(job, "queue", f"{job.queue} has queues under it; put the job in one of those")
    _require(job, "requests", job.requests, setup.resources, "no queue and no node has")
    if setup.guaranteed.isdisjoint(job.requests):
        raise _fault(job, "requests", "no queue has a guarantee of any of these")
    if job.required_level is not None:
        _require(job, "required_level", [job.required_level], setup.levels, "the nodes have no level")
    _require(job, "nodes", job.nodes, setup.nodes, "there is no node")
    if len(job.nodes) != (job.tasks if job.started and setup.nodes else 0):
        raise _fault(job, "nodes", "a job that has started names a node for each task, and any other none")
    if job.stopping and not job.started:
        raise _fault(job, "stopping", "only a job that has started can be stopping")


def _require(plain: Named, field: str, names: Iterable[str], known: Collection[str], lack: str) -> None:
    for name in names:
        if name not in known:
            raise _fault(plain, field, f"{lack} {name!r}{did_you_mean(near_names(name, known))}")


def _fault(plain: Named, field: str, message: str) -> InputError:
    return InputError(message, object=f"{plain.kind} {plain.name}", field=field)
