"""This module lists YuniKorn's queues in a pull request: which there can be, and which differ."""

from collections.abc import Collection, Iterator

from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import listed
from reprieve.store import Store
from reprieve.yunikorn.diagnosis.settings import queue_sheet
from reprieve.yunikorn.overlay import Overlay
from reprieve.yunikorn.partition import Partition
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.reading.documents import CONFIG, DUMP
from reprieve.yunikorn.reviewing.headroom import Headroom, emptied
from reprieve.yunikorn.reviewing.replay import empty_dump
from reprieve.yunikorn.state import Indexed, YuniKornState, queue_file
from reprieve_models.reviews import RunningChange
from reprieve_models.yunikorn_config import PartitionSection, QueueSection

_ON_DEMAND = "on-demand"
"""Stands for the leaves that placement rules may yet create under a parent."""


def stand_ins(store: Store, given: Collection[str]) -> Iterator[tuple[str, list[Json]]]:
    if not store.entries(DUMP):
        names = list(_sections(store)) or ["default"]
        dump = empty_dump({name: {"queuename": "root", "isLeaf": False} for name in names})
        yield "There is no state dump, so the nodes are taken to hold just what is guaranteed.", [dump]


def prefix_of(partition: Partition) -> str:
    return "" if partition.name == "default" else f"[{partition.name}]"


def headrooms(state: YuniKornState) -> Iterator[tuple[Indexed, Headroom]]:
    for indexed in state.partitions:
        partition, section = indexed.partition, _sections(state.store).get(indexed.partition.name)
        queues = _configured(partition, section)
        parents = {each.lineage[1] for each in queues.values() if each.lineage[1:]}
        open_ended = [path for path, each in queues.items() if not each.leaf and path not in parents]
        if section and _creates_under_root(section):
            open_ended.append("root")
        fresh = {
            (path := f"{each}.{_ON_DEMAND}"): Queue(path, leaf=True, managed=False) for each in open_ended
        }
        if section and fresh:
            templated = Overlay(fresh, section).queues
            fresh = {path: templated[path] for path in fresh}
        yield indexed, Headroom(emptied(partition, fresh | queues))


def _creates_under_root(section: PartitionSection) -> bool:
    rules = section.placement_rules if isinstance(section.placement_rules, list) else []
    return any(
        isinstance(each, dict) and str(each.get("create")).lower() == "true" and not each.get("parent")
        for each in rules
    )


def _sections(store: Store) -> dict[str, PartitionSection]:
    """Return the partitions of the `queues.yaml` by name. Where a name is repeated, the first counts."""
    found: dict[str, PartitionSection] = {}
    for each in queue_file(store).partitions if store.entries(CONFIG) else ():
        found.setdefault(each.name.lower() or "default", each)
    return found


def _configured(partition: Partition, section: PartitionSection | None) -> dict[str, Queue]:
    """Leave out the queues that the file removes, and those under them."""
    named = set(_paths(section.root, "root")) if section else set(partition.queues)
    return {
        path: queue
        for path, queue in partition.queues.items()
        if all(each.path in named or not each.managed for each in partition.path(path))
    }


def _paths(section: QueueSection, path: str) -> Iterator[str]:
    yield path
    for child in section.queues:
        yield from _paths(child, f"{path}.{child.name}")


def sheets(before: YuniKornState, after: YuniKornState) -> Iterator[tuple[str, Json | None, Json | None]]:
    """A `queues.yaml` is compared with the settings that the dump shows."""
    old, new = dict(_settings(before)), dict(_settings(after))
    return ((title, old.get(title), new.get(title)) for title in new | old)


def _settings(state: YuniKornState) -> Iterator[tuple[str, Json]]:
    for partition, *_ in state.partitions:
        switches = {"enabled": partition.preempts, "quotapreemptionenabled": partition.enforces_quotas}
        yield f"Partition {partition.name}", {"preemption": switches}
        for path, queue in _configured(partition, _sections(state.store).get(partition.name)).items():
            yield f"Queue {prefix_of(partition)}{path}", queue_sheet(queue)


def running_changes(before: YuniKornState, after: YuniKornState) -> Iterator[RunningChange]:
    """Yield the queues that are removed while pods run in them.

    A max that is lowered shows among the outcomes instead, as YuniKorn itself evicts for it.
    """
    existed = {
        (partition.name, path)
        for partition, *_ in before.partitions
        for path in _configured(partition, _sections(before.store).get(partition.name))
    }
    for partition, *_ in after.partitions:
        staying = _configured(partition, _sections(after.store).get(partition.name))
        left: dict[str, list[str]] = {}
        for pod in partition.pods:
            if pod.queue not in staying and (partition.name, pod.queue) in existed:
                left.setdefault(prefix_of(partition) + pod.queue, []).append(pod.name)
        for path, names in sorted(left.items()):
            text = (
                f"{path} is removed under {listed(names)}. It takes no new application, and goes "
                "once it is empty."
            )
            yield RunningChange(change="orphaned", queue=path, workloads=names, message=text)
