"""This module builds partitions from a state dump, the facts about it and a `queues.yaml`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from reprieve.yunikorn.amounts import total
from reprieve.yunikorn.notices import build_notices, partition_notices
from reprieve.yunikorn.overlay import Overlay
from reprieve.yunikorn.partition import AllocatedPod, Ask, Partition
from reprieve.yunikorn.queues import Queue, read_tree
from reprieve_models import InputError
from reprieve_models.quantities import INT64_MAX
from reprieve_models.yunikorn import Allocation, Application, Claim, Facts, Request, StateDump, nanoseconds_of
from reprieve_models.yunikorn_config import PartitionSection
from reprieve_models.yunikorn_pods import Cache, CachedPod

_ALLOW = "yunikorn.apache.org/allow-preemption"
_CHECKPOINT = "reprieve/last-checkpoint"
_T = TypeVar("_T")


def partitions_of(dump: StateDump, facts: Facts) -> Iterator[Partition]:
    reader = _PodReader(dump.cache, facts)
    for info in sorted(dump.partitions, key=lambda each: each.name):
        name = _bare(info.name)
        roots = _of(dump, name, [(root.partition, root) for root in dump.queues])
        if len(roots) != 1:
            raise InputError(
                f"expected one tree of queues, found {len(roots)}", object=f"partition {name}", field="queues"
            )
        configured = _of(dump, name, [(each.name, each) for each in dump.configured])
        queues = _in_order(read_tree(roots[0], configured[0].queues if configured else ()))
        groups = _of(dump, name, [(each.partition_name, each) for each in dump.nodes])
        applications = _of(dump, name, [(each.partition, each) for each in dump.applications])
        placed = [each for each in applications if _has_queue(each, queues)]
        pods = [(each.key, reader.pod(each, app)) for app in placed for each in app.allocations]
        asks = [(each.key, reader.ask(each, app)) for app in placed for each in app.requests]
        partition = Partition(
            name=name,
            preempts=info.preemption_enabled is not False,
            enforces_quotas=info.quota_preemption_enabled,
            queues=queues,
            nodes=_by_key([(node.name, node) for each in groups for node in each.nodes_info], "node"),
            pods=tuple(_by_key(pods, "allocation").values()),
            asks=_by_key(asks, "request"),
            cache=dump.cache if dump.cache and dump.cache.pods else None,
            facts=facts,
            notices=(),
        )
        _require_countable(partition)
        strays = [each for each in applications if not _has_queue(each, queues)]
        notices = (*build_notices(dump.cluster_info), *partition_notices(partition, info, strays))
        yield replace(partition, notices=notices)


def reconfigured(partition: Partition, section: PartitionSection) -> Partition:
    overlay = Overlay(partition.queues, section)
    return replace(
        partition,
        preempts=section.preemption.enabled,
        enforces_quotas=section.preemption.quota_preemption_enabled,
        queues=_in_order(overlay.queues),
        notices=(*partition.notices, *overlay.notices),
    )


def _bare(partition: str) -> str:
    """Return a partition's name without the cluster's, which some sections put first in brackets."""
    return partition.rpartition("]")[2].lower()


def _of(dump: StateDump, partition: str, labelled: Sequence[tuple[str, _T]]) -> list[_T]:
    return [each for label, each in labelled if len(dump.partitions) == 1 or _bare(label) == partition]


def _in_order(queues: Mapping[str, Queue]) -> dict[str, Queue]:
    return {path: queues[path] for path in sorted(queues, key=lambda path: path.split("."))}


def _has_queue(application: Application, queues: Mapping[str, Queue]) -> bool:
    return application.queue_name in queues


def _by_key(items: list[tuple[str, _T]], noun: str) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for key, item in sorted(items, key=lambda pair: pair[0]):
        if found.setdefault(key, item) != item:
            raise InputError("it is given twice, and the copies differ", object=f"{noun} {key}")
    return found


def _require_countable(partition: Partition) -> None:
    """Refuse totals beyond 64 bits. YuniKorn cannot count them, and neither can our arrays."""
    for name, amount in total(pod.resource for pod in partition.pods).items():
        if amount > INT64_MAX:
            raise InputError(
                "the total does not fit in 64 bits", object="allocations", field=f"resource.{name}"
            )


class _PodReader:
    """This adds to an allocation or an ask what the facts, or else the shim's cache, say of its pod."""

    def __init__(self, cache: Cache | None, facts: Facts) -> None:
        self._cache, self._facts = cache or Cache(), facts
        self._names = {pod.uid: name for name, pod in self._cache.pods.items()}

    def pod(self, allocation: Allocation, application: Application) -> AllocatedPod:
        name, cached = self._look_up(allocation)
        stated = (self._facts.allow_preempt_self or {}).get(allocation.key)
        return AllocatedPod(
            key=allocation.key,
            name=name,
            application=application.name,
            user=application.user,
            queue=application.queue_name,
            node=allocation.node_id,
            resource=allocation.resource,
            priority=allocation.priority,
            created=allocation.created,
            saved=max(allocation.created, _checkpoint(name, cached) or allocation.created),
            originator=allocation.originator,
            opted_out=self._opts_out(cached) if stated is None else not stated,
            pinned=bool(allocation.tagged_node),
            preempted=allocation.preempted,
            labels=cached.labels if cached and cached.labels else allocation.labels,
        )

    def ask(self, request: Request, application: Application) -> Ask:
        name, cached = self._look_up(request)
        by_policy = cached is None or cached.preemption_policy != "Never"
        return Ask(
            key=request.key,
            name=name,
            queue=application.queue_name,
            resource=request.resource,
            priority=request.priority,
            created=request.created,
            required_node=request.required_node_id or request.tagged_node,
            may_preempt=(self._facts.allow_preempt_other or {}).get(request.key, by_policy),
            application=application,
            request=request,
        )

    def _look_up(self, claim: Claim) -> tuple[str, CachedPod | None]:
        tagged = f"{claim.namespace}/{claim.pod_name}" if claim.pod_name else claim.key
        name = self._names.get(claim.key, tagged)
        return name, self._cache.pods.get(name)

    def _opts_out(self, cached: CachedPod | None) -> bool:
        if cached is None:
            return False
        own = cached.annotations.get(_ALLOW)
        priority_class = self._cache.priority_classes.get(cached.priority_class_name)
        if own in ("true", "false") or priority_class is None:
            return own == "false"
        return priority_class.annotations.get(_ALLOW) == "false"


def _checkpoint(name: str, cached: CachedPod | None) -> int | None:
    text = cached.annotations.get(_CHECKPOINT) if cached else None
    try:
        return min(nanoseconds_of(datetime.fromisoformat(text)), INT64_MAX) if text else None
    except (ValueError, TypeError):
        raise InputError(
            f"{text!r} is not an RFC 3339 time", object=f"pod {name}", field=f"annotations.{_CHECKPOINT}"
        ) from None
