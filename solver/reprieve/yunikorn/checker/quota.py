"""This module checks rules Q0 to Q2, for quota-change preemption."""

from collections.abc import Iterator, Sequence

from reprieve.yunikorn.amounts import above, spelled
from reprieve.yunikorn.checker.usage import Usage, unavailable
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.shares import OverMaxQueue
from reprieve_models import Violation


def quota_violations(change: OverMaxQueue, keys: Sequence[str], with_shares: bool = True) -> list[Violation]:
    """Without the shares, any pod under the queue may go that preemption can take at all."""
    victims = change.partition.named(keys)
    found = [("Q1", text) for text in unavailable(change.partition, keys)]
    if with_shares:
        found += [("Q0", change.barred.message.removesuffix("."))] if keys and change.barred else []
        found += [("Q1", text) for text in _q1_in_a_share(change, victims)]
        found += [("Q2", text) for text in _q2_within_shares(change, victims)]
    else:
        queues, path = change.partition.queues, change.queue.path
        found += [
            ("Q1", f"{p.key} is outside {path}") for p in victims if path not in queues[p.queue].lineage
        ]
    return [Violation(rule=rule, message=text) for rule, text in sorted(found)]


def _q1_in_a_share(change: OverMaxQueue, victims: Sequence[AllocatedPod]) -> Iterator[str]:
    for pod in victims:
        if not change.shares.get(pod.queue):
            yield f"{pod.key} is in {pod.queue}, which has no share"
        elif change.shares[pod.queue].keys().isdisjoint(pod.resource):
            yield f"{pod.key} holds no resource type of the share of {pod.queue}"


def _q2_within_shares(change: OverMaxQueue, victims: Sequence[AllocatedPod]) -> Iterator[str]:
    freed = Usage(change.partition, victims).freed
    for leaf, share in change.shares.items():
        if gap := above(freed[leaf], share):
            yield f"{leaf} gives {spelled(gap)} more than its share"


def crossed_guarantees(change: OverMaxQueue, keys: Sequence[str]) -> Iterator[str]:
    for queue, lack in Usage(change.partition, change.partition.named(keys)).fallen_below_guarantee():
        yield f"{queue.path} ends {spelled(lack)} below its guarantee"
