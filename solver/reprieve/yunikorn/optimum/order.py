"""This module is rule L5: the victims need an order in which each goes while its queue is above a guarantee.

If one victim of a leaf can go last, the leaf's other victims can go just before it. So the rule is about
leaves: in every set of them, some victim can be the last of that set's victims. The model states this for
single leaves at once, and for a larger set when a solution is stuck on it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Bools
from reprieve.search.cpsat import Linear, Model, negated
from reprieve.yunikorn.optimum.sums import rows_of, weighted
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.preemptor import Preemptor, Slot


class EvictionOrder:
    """This tests whether a set of victims has a legal order, and states the same for CP-SAT."""

    def __init__(self, preemptor: Preemptor) -> None:
        self._preemptor, asked = preemptor, preemptor.ask.resource
        self._surpluses = {
            path: {slot: -left for slot, left in preemptor.guarantees(path) if slot[1] in asked and left < 0}
            for path, queue in preemptor.partition.queues.items()
            if queue.leaf
            and path != preemptor.ask.queue
            and preemptor.guarantees(path)
            and not preemptor.ask.required_node
        }
        """For each leaf that the rule binds, how far the queues on its path are above their guarantees."""

    def can_go_first(self) -> Bools:
        able = [self._surpluses.get(path) != {} for path in self._preemptor.partition.queues]
        return np.array(able)[self._preemptor.table.queue]

    def stuck_leaves(self, victims: Sequence[int]) -> Collection[str]:
        """Return the leaves that are left when all that can go last are put back."""
        leaves = defaultdict(list)
        for pod in map(self._preemptor.partition.pods.__getitem__, victims):
            if pod.queue in self._surpluses:
                leaves[pod.queue].append(pod)
        while last := [leaf for leaf in leaves if self._can_go_last(leaf, leaves)]:
            for leaf in last:
                del leaves[leaf]
        return sorted(leaves)

    def _can_go_last(self, leaf: str, leaves: Mapping[str, Sequence[AllocatedPod]]) -> bool:
        queues = self._preemptor.partition.queues
        for (path, name), surplus in self._surpluses[leaf].items():
            under = (pods for other, pods in leaves.items() if path in queues[other].lineage)
            freed = sum(pod.resource.get(name, 0) for pods in under for pod in pods)
            if freed - max(pod.resource.get(name, 0) for pod in leaves[leaf]) < surplus:
                return True
        return False

    def encode_each_leaf(self, model: Model, take: Mapping[int, int]) -> None:
        pods = self._preemptor.partition.pods
        by_leaf: dict[str, dict[int, int]] = defaultdict(dict)
        for row, variable in take.items():
            by_leaf[pods[row].queue][row] = variable
        for leaf, own in by_leaf.items():
            if self.stuck_leaves(list(own)):
                self.encode(model, own, [leaf])

    def encode(self, model: Model, take: Mapping[int, int], leaves: Collection[str]) -> None:
        """Require that, if these leaves give victims, one of those can go last among them."""
        pods = self._preemptor.partition.pods
        among = {row: variable for row, variable in take.items() if pods[row].queue in leaves}
        surpluses = {slot: amount for leaf in leaves for slot, amount in self._surpluses[leaf].items()}
        reasons = [self._has_last_victim(model, among, slot, amount) for slot, amount in surpluses.items()]
        for variable in among.values():
            model.any_of([negated(variable), *reasons])

    def _has_last_victim(self, model: Model, take: Mapping[int, int], slot: Slot, surplus: int) -> int:
        """Return a Boolean that holds only if the queue is above this guarantee before some victim goes."""
        table, rows = self._preemptor.table, rows_of(take)
        under = {row: take[row] for row in rows[table.is_under(slot[0], rows)].tolist()}
        amounts = table.amounts(slot[1])[rows_of(under)]
        holds = model.variable()
        # Only the size of the last victim matters, so there is one Boolean for each size.
        last = {size: model.variable() for size in sorted(set(amounts.tolist()))}
        for size, variable in last.items():
            model.any_of(
                [negated(variable), *(under[row] for row in rows_of(under)[amounts == size].tolist())]
            )
        model.at_most_one(last.values())
        model.any_of([negated(holds), *last.values()])
        spared = Linear({variable: size for size, variable in last.items()})
        model.at_most(weighted(under, amounts) - spared, surplus - 1, [holds])
        return holds
