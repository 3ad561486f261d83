"""This module is YuniKorn's quota-change preemption: in each leaf, it takes whatever still fits the share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from reprieve.yunikorn.amounts import Amounts, above
from reprieve.yunikorn.greedy.ties import Ties
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.shares import OverMaxQueue

_HOUR = 3600 * 10**9


def quota_victims(change: OverMaxQueue, ties: Ties) -> list[AllocatedPod]:
    if change.barred:
        return []
    candidates = defaultdict(list)
    for pod in change.partition.pods:
        share = change.shares.get(pod.queue)
        if share and not (pod.pinned or pod.preempted or share.keys().isdisjoint(pod.resource)):
            candidates[pod.queue].append(pod)
    victims: list[AllocatedPod] = []
    for leaf, share in change.shares.items():
        rank = partial(_rank, share, change.partition.queues[leaf].max, ties)
        victims += _while_they_fit(sorted(candidates[leaf], key=rank), share)
    return victims


def _rank(share: Amounts, most: Amounts, ties: Ties, pod: AllocatedPod) -> tuple[object, ...]:
    """Opted-out pods and originators come first here, the reverse of the other two kinds."""
    shared = [name for name in pod.resource if name in share]
    size = sorted((pod.resource[name] / (most.get(name) or 1) for name in shared), reverse=True)
    percent_shared = len(shared) * 100 // len(pod.resource)
    return (
        *(not pod.opted_out, not pod.originator, -percent_shared),
        *(pod.priority, -(pod.created // _HOUR), size, pod.key not in ties.pods, -pod.created),
    )


def _while_they_fit(pods: Sequence[AllocatedPod], share: Amounts) -> Iterator[AllocatedPod]:
    left = share
    for pod in pods:
        if not above(pod.resource, left):
            left = {name: amount - pod.resource.get(name, 0) for name, amount in left.items()}
            yield pod
