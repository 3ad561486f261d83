"""This module works out quota and shares straight from their definitions in docs/rules.md."""

from collections.abc import Iterable, Mapping, Sequence

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.table import Table


class Usage:
    """Today's usage of a tree, plus the changes made here."""

    def __init__(self, table: Table) -> None:
        self._table, self.tree = table, table.tree
        self._changed: dict[Pair, list[int]] = {}

    def copy(self) -> "Usage":
        other = Usage(self._table)
        other._changed = {pair: used.copy() for pair, used in self._changed.items()}
        return other

    def quota(self, node: int, pair: Pair) -> int:
        return self.tree.quota(pair).total[node]

    def used(self, node: int, pair: Pair) -> int:
        return self._line(pair)[node]

    def _line(self, pair: Pair) -> list[int]:
        return self._changed.get(pair) or self._table.used(pair)

    def add(self, queue: str, amounts: Mapping[Pair, int], sign: int = 1) -> None:
        path = self.tree.members[self.tree.queues[queue]].path
        for pair, amount in amounts.items():
            if (used := self._changed.get(pair)) is None:
                used = self._changed[pair] = self._table.used(pair).copy()
            kept, change = self.tree.quota(pair).kept, sign * amount
            for node in path:
                before, floor = used[node], kept[node]
                used[node] += change
                if floor and (before < floor or used[node] < floor):  # Its cohort counts only the rest.
                    change = max(used[node], floor) - max(before, floor)

    def is_over(self, node: int, pairs: Iterable[Pair]) -> bool:
        return any(self.used(node, pair) > self.quota(node, pair) for pair in pairs)

    def shortage(self, path: Iterable[int], pair: Pair, amount: int) -> tuple[int, int] | None:
        """Return the first node on the path where the amount does not fit, and by how much."""
        (_, kept, ceilings), used = self.tree.quota(pair), self._line(pair)
        for node in path:
            if (ceiling := ceilings[node]) is not None and used[node] + amount > ceiling:
                return node, used[node] + amount - ceiling
            if kept[node] > used[node]:
                amount -= kept[node] - used[node]
        return None

    def first_to_cover(self, path: Sequence[int], asked: Mapping[Pair, int]) -> int:
        """Return how many nodes of a path come before one with room for it all in its own quota."""
        fitting = [True] * len(path)
        for pair, amount in asked.items():
            (total, kept, _), used = self.tree.quota(pair), self._line(pair)
            for level, node in enumerate(path):
                fitting[level] &= used[node] + amount <= total[node]
                if amount < 0 or kept[node] > used[node]:
                    amount = max(0, amount - max(0, kept[node] - used[node]))
        return [*fitting, True].index(True)

    def borrowed(self, node: int) -> dict[str, int]:
        """Return what a node below the root borrows of each resource, summed over flavors."""
        borrowed: dict[str, int] = {}
        for pair in self.tree.declared[node]:
            if (excess := self.used(node, pair) - self.quota(node, pair)) > 0:
                borrowed[pair[1]] = borrowed.get(pair[1], 0) + excess
        return borrowed

    def share(self, node: int) -> tuple[bool, float]:
        """Return whether the node is a borrower of weight 0, and its share in thousandths."""
        ratio = 0.0
        for resource, amount in self.borrowed(node).items():
            if supply := self.tree.lendable(self.tree.parent[node])[resource]:
                ratio = max(ratio, float(amount) * 1000.0 / float(supply))
        weight = self.tree.members[node].weight
        return (False, ratio / weight) if weight else (ratio > 0, ratio)
