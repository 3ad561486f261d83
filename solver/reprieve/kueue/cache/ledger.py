"""This module lets the greedy and the optimum try evictions out on a copy of a tree's usage.

It follows `available`, `addUsage` and `removeUsage` in Kueue's `cache/scheduler/resource_node.go`, and
`dominantResourceShare` in `fair_sharing.go`.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.holdings import Pair


class Share(NamedTuple):
    """A dominant resource share. As in Kueue's `CompareDRS`, a borrower of weight 0 is above all others."""

    weightless: bool
    value: float


def share_of(borrowed: int, lendable: int, weight: float) -> Share:
    """The order of these float operations is Kueue's, so that ties fall the same way."""
    ratio = float(borrowed) * 1000.0 / float(lendable) if lendable > 0 else 0.0
    if not ratio:
        return NO_SHARE
    return Share(False, ratio / weight) if weight else Share(True, ratio)


NO_SHARE = Share(False, 0.0)


class Ledger:
    """A scratch copy of a cohort tree's usage, in only the pairs that it is given."""

    def __init__(
        self, tree: Tree, used: Mapping[Pair, list[int]], pairs: Iterable[Pair] | None = None
    ) -> None:
        self.tree = tree
        self.used = {pair: used[pair].copy() for pair in (used if pairs is None else pairs)}
        self._borrowed: dict[int, tuple[bool, Share]] = {}

    def copy(self, pairs: Iterable[Pair] | None = None) -> "Ledger":
        return Ledger(self.tree, self.used, pairs)

    def shift(self, queue: int, usage: Mapping[Pair, int], sign: int) -> None:
        """Add (+1) or release (-1) usage. A cohort sees only what exceeds its child's kept quota."""
        tree, followed = self.tree, self.used
        path = tree.members[queue].path
        for pair in followed if len(followed) < len(usage) else usage:
            if (change := usage.get(pair)) and (used := followed.get(pair)):
                change, kept = change * sign, tree.quota(pair).kept
                for index in path:
                    before = used[index]
                    used[index] = after = before + change
                    if (floor := kept[index]) and (before < floor or after < floor):
                        change = max(after, floor) - max(before, floor)
        if self._borrowed:
            for index in path:
                self._borrowed.pop(index, None)

    def available(self, queue: int, pair: Pair) -> int:
        """Return how much more the queue may take; negative where its tree is over-admitted."""
        (total, kept, ceilings), used = self.tree.quota(pair), self.used[pair]
        room = total[0] - used[0]
        for index in self.tree.members[queue].descent:
            if kept[index] > used[index]:
                room += kept[index] - used[index]
            if (ceiling := ceilings[index]) is not None and ceiling - used[index] < room:
                room = ceiling - used[index]
        return room

    def surplus(self, index: int, pair: Pair) -> int:
        """Return usage less quota, which is positive for a borrower."""
        return self.used[pair][index] - self.tree.quota(pair).total[index]

    def is_over(self, index: int, pairs: Iterable[Pair]) -> bool:
        for pair in pairs:  # noqa: SIM110 (a generator costs more than the test)
            if self.used[pair][index] > self.tree.quota(pair).total[index]:
                return True
        return False

    def covering_level(self, queue: int, asked: Mapping[Pair, int]) -> int:
        """Return how far above the queue the first member lies whose own quota has room for `asked`.

        If none has, return the length of the queue's path.
        """
        path, lacking = self.tree.members[queue].path, set()
        for pair, amount in asked.items():
            (total, kept, _), used = self.tree.quota(pair), self.used[pair]
            for index in path:
                if used[index] + amount > total[index]:
                    lacking.add(index)
                if amount < 0 or kept[index] > used[index]:
                    amount = max(0, amount - max(0, kept[index] - used[index]))
        for level, index in enumerate(path):
            if index not in lacking:
                return level
        return len(path)

    def borrows(self, index: int) -> bool:
        return self._borrowing(index)[0]

    def share(self, index: int) -> Share:
        return self._borrowing(index)[1]

    def _borrowing(self, index: int) -> tuple[bool, Share]:
        if index not in self._borrowed:
            borrowed: dict[str, int] = {}
            for pair in self.tree.declared[index] if index else ():
                if (surplus := self.surplus(index, pair)) > 0:
                    borrowed[pair[1]] = borrowed.get(pair[1], 0) + surplus
            shares = (self.share_for(index, name, amount) for name, amount in borrowed.items())
            self._borrowed[index] = bool(borrowed), max(shares, default=NO_SHARE)
        return self._borrowed[index]

    def share_for(self, index: int, resource: str, borrowed: int) -> Share:
        """Return the share of a member that borrows this much of one resource and nothing else."""
        lendable = self.tree.lendable(self.tree.parent[index]).get(resource, 0)
        return share_of(borrowed, lendable, self.tree.members[index].weight)
