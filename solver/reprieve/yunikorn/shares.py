"""This module works out what YuniKorn sets out to free in a queue above its max, and from which leaves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import floor

from reprieve.common.lazy import cached_property
from reprieve.yunikorn.amounts import Amounts, above, lacking, total
from reprieve.yunikorn.partition import AllocatedPod, Partition
from reprieve.yunikorn.queues import Queue
from reprieve_models import Notice


@dataclass(frozen=True)
class OverMaxQueue:
    """This is a queue that may be above its max, with its excess and each leaf's share of that."""

    partition: Partition
    queue: Queue

    @cached_property
    def excess(self) -> dict[str, int]:
        return dict(sorted(above(self.queue.used, self.queue.max).items()))

    def excess_without(self, victims: Iterable[AllocatedPod]) -> dict[str, int]:
        inside = (pod for pod in victims if self.queue.path in self.partition.queues[pod.queue].lineage)
        return lacking(total(pod.resource for pod in inside if not pod.preempted), self.excess)

    @cached_property
    def target(self) -> dict[str, int]:
        """The excess, capped by the most that any queue on the path holds above its guarantee."""
        surpluses = [above(each.allocated, each.guaranteed) for each in self.partition.path(self.queue.path)]
        return {
            name: min(amount, max((each[name] for each in surpluses if name in each), default=amount))
            for name, amount in self.excess.items()
        }

    @cached_property
    def shares(self) -> dict[str, dict[str, int]]:
        return dict(self._down_to_leaves(self.queue, self.target))

    @cached_property
    def barred(self) -> Notice | None:
        """Why YuniKorn does not enforce this max (rule Q0). A timer that has expired had a delay."""
        expired, path = self.partition.facts.quota_timer_expired, self.queue.path
        if not self.partition.enforces_quotas:
            why = "quotapreemptionenabled is not set in the partition"
        elif not self.queue.managed:
            why = "it is a dynamic queue"
        elif not self.queue.policy.quota_delay and not expired:
            why = "it has no quota.preemption.delay"
        elif expired is False:
            why = "the facts say that its timer has not expired"
        else:
            return None
        return Notice(
            code="quota-not-enforced", message=f"YuniKorn does not enforce the max of {path}: {why}."
        )

    def _down_to_leaves(self, queue: Queue, target: Amounts) -> Iterator[tuple[str, dict[str, int]]]:
        if queue.leaf:
            yield queue.path, dict(target)
            return
        queues = self.partition.queues
        children = {path: each for path, each in queues.items() if each.lineage[1:2] == (queue.path,)}
        for path, share in split(target, children).items():
            yield from self._down_to_leaves(children[path], share)


def split(target: Amounts, children: Mapping[str, Queue]) -> dict[str, dict[str, int]]:
    """Divide a target in proportion to what each child holds above its guarantee.

    The arithmetic is in floats, in this order, because YuniKorn's rounding decides who fits a share.
    """
    surpluses = {
        path: above(child.allocated, {name: child.guaranteed.get(name, 0) for name in target})
        for path, child in children.items()
    }
    whole = total(surpluses.values())
    return {
        path: {name: floor(float(part) / float(whole[name]) * target[name]) for name, part in surplus.items()}
        for path, surplus in surpluses.items()
        if surplus
    }
