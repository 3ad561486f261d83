"""This module builds YuniKorn's queue tree, with what each queue uses, borrows, lends and could reclaim.

A queue's guarantee stands for its quota.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reprieve.reviewing.lending import lent_by
from reprieve.yunikorn.diagnosis.quirks import quirks
from reprieve.yunikorn.partition import Partition
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.reviewing.guarantees import QueueVerdict
from reprieve_models.reviews import QueueNode, QuotaLine


def root_of(partition: Partition, verdicts: Mapping[str, QueueVerdict]) -> QueueNode:
    """Only the types that some queue is limited in are shown, if there are any."""
    queues = list(partition.queues.values())
    children: dict[str, list[int]] = {queue.path: [] for queue in queues}
    for index, queue in enumerate(queues[1:], start=1):
        children[queue.lineage[1]].append(index)
    types = sorted({name for each in queues[1:] for name in (*each.max, *each.guaranteed)} or queues[0].max)
    lines = [list(_lines(partition, queues, list(children.values()), name, verdicts)) for name in types]
    running, pending = (
        Counter(path for each in claims for path in partition.queues[each.queue].lineage)
        for claims in (partition.pods, partition.asks.values())
    )
    nodes: dict[int, QueueNode] = {}
    for index, queue in reversed(list(enumerate(queues))):
        nodes[index] = QueueNode(
            name=queue.path,
            kind="Queue",
            running=running[queue.path],
            pending=pending[queue.path],
            quotas=[
                line for each in lines if (line := each[index]).quota or line.used or line.limit is not None
            ],
            findings=quirks(partition, queue),
            obstacles=verdicts[queue.path].obstacles if queue.path in verdicts else [],
            children=[nodes[each] for each in children[queue.path]],
        )
    return nodes[0]


def _lines(
    partition: Partition,
    queues: Sequence[Queue],
    children: Sequence[Sequence[int]],
    name: str,
    verdicts: Mapping[str, QueueVerdict],
) -> Iterator[QuotaLine]:
    """A parent without a guarantee has those of its children, and the root has the nodes."""
    quota, used = [0] * len(queues), [each.allocated.get(name, 0) for each in queues]
    for index, queue in reversed(list(enumerate(queues))):
        quota[index] = queue.guaranteed.get(name, sum(quota[each] for each in children[index]))
    quota[0] = queues[0].max.get(name, quota[0])
    unused = [max(0, total - n) for total, n in zip(quota, used, strict=True)]
    lent = lent_by(children, unused, unused)
    for index, queue in enumerate(queues):
        verdict = verdicts.get(queue.path) if name in queue.guaranteed else None
        at_best = verdict.at_best[name] if verdict and queue.leaf and partition.preempts else 0
        yield QuotaLine(
            resource=name,
            quota=quota[index],
            limit=queue.max.get(name) if index else None,
            used=used[index],
            borrowed=max(0, used[index] - quota[index]) if index else 0,
            lent=lent[index],
            reclaimable=max(0, at_best - used[index] - unused[0]),
            sure=verdict.sure[name] if verdict else None,
        )
