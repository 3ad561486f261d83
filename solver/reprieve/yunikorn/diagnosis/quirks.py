"""The settings of a YuniKorn queue that cannot work as they read."""

from collections.abc import Iterator

from reprieve.diagnosis.phrases import quantities
from reprieve.yunikorn.amounts import above, total
from reprieve.yunikorn.partition import Partition
from reprieve.yunikorn.queues import Queue
from reprieve_models import Notice


def quirks(partition: Partition, queue: Queue) -> list[Notice]:
    found = _of_queue(partition, queue) if "." in queue.path else _of_root(partition, queue)
    return [Notice(code=code, message=f"{text}.") for code, text in found]


def _of_root(partition: Partition, root: Queue) -> Iterator[tuple[str, str]]:
    queues = partition.queues.values()
    promised = total(each.guaranteed for each in queues if each.lineage[1:] == (root.path,))
    if excess := above(promised, root.max):
        yield "over-promised", f"The guarantees under {root.path} exceed the nodes by {quantities(excess)}"
    if not partition.preempts and any(each.guaranteed for each in queues):
        text = f"Preemption is off in partition {partition.name}, so no guarantee is won back"
        yield "guarantees-unenforced", text


def _of_queue(partition: Partition, queue: Queue) -> Iterator[tuple[str, str]]:
    path, policy = queue.path, queue.policy
    if "cpu" in queue.guaranteed or "cpu" in queue.max:
        yield "cpu-is-vcore", f"The cpu of {path} constrains nothing: YuniKorn counts a pod's CPU as vcore"
    if policy.fence and queue.leaf:
        yield "fenced-leaf", f"{path} is a leaf with a preemption fence, so its asks can never evict anyone"
    if policy.quota_delay and queue.max and not partition.enforces_quotas:
        text = f"{path} has a quota.preemption.delay, but the partition lacks quotapreemptionenabled"
        yield "quota-delay-unused", text
    for other in partition.queues.values() if queue.guaranteed and queue.leaf else ():
        if other.guaranteed and path.startswith(other.path) and other.path not in queue.lineage:
            yield (
                "name-prefix",
                f"The name {path} starts with {other.path}, so YuniKorn takes that for an ancestor, "
                f"and ignores its guarantee when {path} preempts",
            )
