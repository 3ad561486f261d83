"""This module models a cohort tree and its quota, which do not depend on who is running.

It follows `updateCohortResourceNode` in Kueue's `cache/scheduler/resource_node.go`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.holdings import Pair
from reprieve_models.quantities import INT64_MAX, to_amount
from reprieve_models.queues import ClusterQueue, ResourceQuota

_Stated = tuple[int, int | None, int | None]

_MOST_KEPT = 128
"""For how many queues a tree keeps the common ancestors, which take memory for each member."""


@dataclass(eq=False)
class Member:
    """A ClusterQueue or a cohort in a tree."""

    index: int
    name: str
    queue: ClusterQueue | None
    path: tuple[int, ...]
    """Itself, then each cohort above it."""
    weight: float
    quotas: Mapping[Pair, ResourceQuota]
    inactive: str | None = None
    """Why this queue admits nothing and gives no victims."""
    children: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.descent = self.path[-2::-1]
        """Its path from below the root down to itself."""
        self._stated: dict[Pair, _Stated] = {}

    def stated(self, pair: Pair) -> _Stated:
        """Return its nominal quota, lending limit and borrowing limit as amounts."""
        if (quota := self.quotas.get(pair)) is None:
            return 0, None, None
        if pair not in self._stated:
            given = quota.nominal_quota, quota.lending_limit, quota.borrowing_limit
            nominal, lent, borrowed = [each and to_amount(pair[1], each) for each in given]
            self._stated[pair] = nominal or 0, lent, borrowed
        return self._stated[pair]


class Quota(NamedTuple):
    """The quota in one flavor and resource, with an entry for each member of a tree."""

    total: list[int]
    """Its own nominal quota, plus what its children lend."""
    kept: list[int]
    """The part that it never lends."""
    ceiling: list[int | None]
    """The most that it may use, if it has a borrowing limit or is the root."""


class _Quotas(dict[Pair, Quota]):
    """The `Quota` of each pair, which is added up when it is first looked up."""

    def __init__(self, members: list[Member]) -> None:
        self._members = members

    def __missing__(self, pair: Pair) -> Quota:
        size = len(self._members)
        total, kept, ceiling = quota = Quota([0] * size, [0] * size, [None] * size)
        for member in reversed(self._members):
            index, (nominal, lent, borrowed) = member.index, member.stated(pair)
            total[index] += nominal
            if lent is not None:
                kept[index] = max(0, total[index] - lent)
            if borrowed is not None:
                ceiling[index] = total[index] + borrowed
            if member.path[1:]:
                total[member.path[1]] += total[index] - kept[index]
        ceiling[0] = total[0]
        return self.setdefault(pair, quota)


class CommonAncestors(NamedTuple):
    """Where each member of a cohort tree has its lowest common ancestor with one queue, called ours."""

    ours: Bools
    """Marks our queue and the cohorts above it. One more entry, unmarked, stands for no member."""
    level: Ints
    """For each member, how many levels above our queue that ancestor is. A guest's is beyond the root."""
    joins: Ints
    """For each member, the position of that ancestor in `Tree.paths.flat`."""


class Tree:
    """A root cohort with all the cohorts and ClusterQueues under it.

    A parent is numbered before its children. The last members may be guests: queues of other trees, whose
    Workloads a PreemptionConfig can evict to free nodes. A guest has no parent, no quota and no usage here.
    """

    def __init__(self, members: list[Member], home: "Tree | None" = None) -> None:
        self.members = members
        self.home = home or self
        """The tree without any guests."""
        self.name = members[0].name
        self.parent = [each.path[1] if each.path[1:] else -1 for each in members]
        self.queues = {each.name: each.index for each in members if each.queue}
        self._ancestors: dict[int, CommonAncestors] = {}
        self._quotas = _Quotas(members)
        self.quota: Callable[[Pair], Quota] = self._quotas.__getitem__
        self._lendable: dict[int, Mapping[str, int]] = {}

    def with_queues(self, queues: Sequence[Member]) -> "Tree":
        """Return the tree with these queues in their old places. Unchanged quota is not added up again."""
        members = self.members.copy()
        for each in queues:
            members[each.index] = each
        tree = Tree(members)
        tree.paths = self.paths
        for pair, quota in self._quotas.copy().items():
            if all(each.stated(pair) == self.members[each.index].stated(pair) for each in queues):
                tree._quotas[pair] = quota
        return tree

    def with_guests(self, queues: Sequence[Member]) -> "Tree":
        size = len(self.members)
        guests = [
            Member(index, each.name, each.queue, (index,), each.weight, {}, each.inactive)
            for index, each in enumerate(queues, size)
        ]
        return Tree([*self.members, *guests], self) if guests else self

    def is_guest(self, index: int) -> bool:
        return index >= len(self.home.members)

    def has_members_of(self, other: "Tree") -> bool:
        """Whether both have the same queues at the same places among as many members."""
        return self.queues == other.queues and len(self.members) == len(other.members)

    @cached_property
    def paths(self) -> Ints:
        """One column for each member: its path, padded with the root."""
        depth = len(self.home.members[-1].path)
        return np.array([each.path + (0,) * (depth - len(each.path)) for each in self.members]).T.copy()

    def common_ancestors(self, queue: int) -> CommonAncestors:
        """Return where the path of each member meets that of a queue. Callers must not change the arrays."""
        if (found := self._ancestors.get(queue)) is None:
            if len(self._ancestors) >= _MOST_KEPT:
                self._ancestors = {}
            found = self._ancestors[queue] = self._common_ancestors(queue)
        return found

    def _common_ancestors(self, queue: int) -> CommonAncestors:
        path, size = self.members[queue].path, len(self.members)
        ours, levels = np.zeros(size + 1, dtype=bool), np.full(size, len(path) - 1)
        for level, index in enumerate(path):
            ours[index], levels[index] = True, level
        joins = ours.take(self.paths).argmax(axis=0) * size + self.paths[0]
        levels = np.minimum.reduce(levels.take(self.paths))
        levels[len(self.home.members) :] = len(path)
        return CommonAncestors(ours, levels, joins)

    def lowest_without(self, flags: Bools) -> Ints:
        """For each member, the first on its path that lacks the flag, or else the root."""
        lowest: Ints = np.maximum.reduce(self.paths * ~flags[self.paths])
        return lowest

    @cached_property
    def active(self) -> Bools:
        return np.array([not each.inactive for each in self.members])

    @cached_property
    def declared(self) -> list[list[Pair]]:
        """The pairs with a quota at or under each member. Only those count in its share."""
        pairs = [set(member.quotas) for member in self.members]
        for index in range(len(self.home.members) - 1, 0, -1):
            pairs[self.parent[index]] |= pairs[index]
        return [sorted(each) for each in pairs]

    @cached_property
    def height(self) -> list[int]:
        """Levels under each member, active queues alone counted."""
        height = [0] * len(self.members)
        for member in self.home.members[:0:-1]:
            if not member.inactive:
                parent = member.path[1]
                height[parent] = max(height[parent], height[member.index] + 1)
        return height

    def most_ever(self, index: int, pair: Pair) -> int:
        """Return what a member could use if nobody else used anything, like Kueue's `potentialAvailable`."""
        quota = self.quota(pair)
        most = quota.total[0]
        for each in self.members[index].descent:
            ceiling = quota.ceiling[each]
            most += quota.kept[each]
            most = most if ceiling is None else min(most, ceiling)
        return most

    def lendable(self, index: int) -> Mapping[str, int]:
        """Return the most of each resource that a cohort could supply, like Kueue's `calculateLendable`."""
        if index not in self._lendable:
            supply: dict[str, int] = {}
            for pair in self.declared[0]:
                most = supply.get(pair[1], 0) + self.most_ever(index, pair)
                supply[pair[1]] = min(most, INT64_MAX)
            self._lendable[index] = supply
        return self._lendable[index]


def flavor_names(queue: ClusterQueue) -> list[str]:
    return [flavor.name for group in queue.resource_groups for flavor in group.flavors]
