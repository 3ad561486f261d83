"""This module follows the guarantees that count for an ask while the greedy tries victims."""

from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.preemptor import Preemptor, Slot


class Ledger:
    """This is a scratch account of what the victims so far free under each guarantee."""

    def __init__(self, preemptor: Preemptor) -> None:
        self._guarantees, self._ask = preemptor.guarantees, preemptor.ask
        self._freed: dict[Slot, int] = {}

    def evict(self, pod: AllocatedPod) -> None:
        self._free(pod.queue, pod.resource, +1)

    def spare(self, pod: AllocatedPod) -> None:
        self._free(pod.queue, pod.resource, -1)

    def charge_asker(self, resource: Amounts) -> None:
        self._free(self._ask.queue, resource, -1)

    def may_evict(self, pod: AllocatedPod) -> bool:
        """YuniKorn looks at the victim's queue before the eviction, never after it."""
        guarantees, asked = self._guarantees(pod.queue), self._ask.resource
        for slot, left in guarantees:
            if slot[1] in asked and left + self._freed.get(slot, 0) < 0:
                return True
        return not guarantees

    def asker_has_room(self, resource: Amounts) -> bool:
        """Whether the asker's guarantee holds this much more, in the types that this names."""
        guarantees = self._guarantees(self._ask.queue)
        for slot, left in guarantees:
            if slot[1] in resource and left + self._freed.get(slot, 0) < resource[slot[1]]:
                return False
        return bool(guarantees)

    def _free(self, leaf: str, resource: Amounts, sign: int) -> None:
        for slot, _ in self._guarantees(leaf):
            if slot[1] in resource:
                self._freed[slot] = self._freed.get(slot, 0) + sign * resource[slot[1]]
