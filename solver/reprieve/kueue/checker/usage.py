"""Quota and shares, straight from their definitions in docs/rules.md."""

from collections.abc import Iterable, Mapping

from reprieve.kueue.holdings import Pair
from reprieve.kueue.table import Table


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
        return (self._changed.get(pair) or self._table.used(pair))[node]

    def add(self, queue: str, amounts: Mapping[Pair, int], sign: int = 1) -> None:
        path = self.tree.members[self.tree.queues[queue]].path
        for pair, amount in amounts.items():
            if pair not in self._changed:
                self._changed[pair] = self._table.used(pair).copy()
            used, kept, change = self._changed[pair], self.tree.quota(pair).kept, sign * amount
            for node in path:
                used[node] += change
                if kept[node]:  # Its cohort counts only what is above that.
                    change = max(used[node], kept[node]) - max(used[node] - change, kept[node])

    def is_over(self, node: int, pairs: Iterable[Pair]) -> bool:
        return any(self.used(node, pair) > self.quota(node, pair) for pair in pairs)

    def shortage(self, path: Iterable[int], pair: Pair, amount: int) -> tuple[int, int] | None:
        """Return the first node on the path where the amount does not fit, and by how much."""
        extra, quota = amount, self.tree.quota(pair)
        for node in path:
            used, ceiling = self.used(node, pair), quota.ceiling[node]
            if ceiling is not None and used + extra > ceiling:
                return node, used + extra - ceiling
            extra += used - max(used, quota.kept[node])
        return None

    def is_covered(self, nodes: Iterable[int], asked: Mapping[Pair, int]) -> bool:
        """Whether one of these nodes, from a queue upwards, has room for it all in its own quota."""
        for node in nodes:
            if all(self.used(node, p) + amount <= self.quota(node, p) for p, amount in asked.items()):
                return True
            asked = {
                pair: max(0, amount - max(0, self.tree.quota(pair).kept[node] - self.used(node, pair)))
                for pair, amount in asked.items()
            }
        return False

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
