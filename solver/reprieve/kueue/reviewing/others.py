"""This module describes the usage that the other queues of a cohort tree can reach while one queue is idle.

Only one number for each cohort above the idle queue bears on its quota: what that cohort's other children
pass up. That is their usage above the quota that they do not lend, as in `addUsage` in Kueue's
`resource_node.go`. Any amount up to a limit can be reached.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise

from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.table import Table
from reprieve.kueue.reviewing.namespaces import namespace_for

_Limits = Callable[[Pair], tuple[list[int], list[int]]]


class OtherQueues:
    """This class works out, for any idle queue of one cohort tree, how much the other queues can take."""

    def __init__(
        self,
        table: Table,
        whole: "OtherQueues | None" = None,
        shielded: Collection[int] = (),
        idle: Collection[int] = (),
    ) -> None:
        """Use `staying` or `without` to give more than the table."""
        self.tree, self._table, self._idle = table.tree, table, idle
        self.admits = [_admits_any(each) for each in self.tree.members]
        self.limits: _Limits = cache(lambda pair: self._add_up(pair, shielded if whole else None))
        self._ranked = cache(self._rank)
        self.stranded = cache(self._stranded)
        self._widest: _Limits = whole.limits if whole else self.limits

    def staying(self, shielded: Collection[int]) -> "OtherQueues":
        """Return the same for the usage that outlasts every reclaim, if these queues give no victims."""
        return OtherQueues(self._table, self, shielded)

    def without(self, idle: Collection[int]) -> "OtherQueues":
        """Return the same for the states in which these queues run nothing."""
        return OtherQueues(self._table, idle=idle)

    def can_borrow(self, queue: int, pair: Pair) -> bool:
        quota = self.tree.quota(pair)
        return self.limits(pair)[0][queue] + quota.kept[queue] > quota.total[queue]

    def supply(self, queue: int, pair: Pair) -> list[int]:
        """For each cohort above the queue, the most that its other children can pass up."""
        path, (passed, received) = self.tree.members[queue].path, self.limits(pair)
        return [received[parent] - passed[child] for child, parent in pairwise(path)]

    def filling(self, queue: int, pair: Pair) -> list[int]:
        """Return what they pass up when they leave the queue least.

        Nearer cohorts are filled first, so that the quota which those do not lend is used too.
        """
        path, kept = self.tree.members[queue].path, self.tree.quota(pair).kept
        used, passed = 0, []
        for child, parent, supply in zip(path, path[1:], self.supply(queue, pair), strict=False):
            used = max(0, used - kept[child])
            passed.append(min(supply, self.tree.most_ever(parent, pair) - used))
            used += passed[-1]
        return passed

    def own_quotas(self, queue: int, pair: Pair) -> list[int]:
        """What they pass up when they take all quota but the queue's, and no cohort above it borrows."""
        quota, steps = self.tree.quota(pair), pairwise(self.tree.members[queue].path)
        return [
            min(supply, quota.total[parent] - quota.total[child] + quota.kept[child])
            for (child, parent), supply in zip(steps, self.supply(queue, pair), strict=True)
        ]

    def least_available(self, queue: int, pair: Pair) -> int:
        """What the queue can always take without evicting."""
        path, quota = self.tree.members[queue].path, self.tree.quota(pair)
        least, taken = self.tree.most_ever(queue, pair), 0
        for child, parent, passed in zip(path, path[1:], self.filling(queue, pair), strict=False):
            taken += passed - quota.kept[child]
            if (ceiling := quota.ceiling[parent]) is not None:
                least = min(least, ceiling - taken)
        return max(0, least)

    def usage(self, queue: int, pair: Pair, passed: Sequence[int], evenly: bool) -> dict[int, int]:
        """Return the usage of each queue that has any, in a state in which these amounts are passed up.

        With `evenly`, each uses its own quota before any borrows. Otherwise few queues take it all.
        """
        path = self.tree.members[queue].path
        levels = zip(path, path[1:], passed, strict=False)
        return {
            index: used
            for child, parent, amount in levels
            for index, used in self._shared_out(pair, parent, amount, evenly, child)
        }

    def _shared_out(
        self, pair: Pair, index: int, amount: int, evenly: bool, skip: int = -1
    ) -> Iterator[tuple[int, int]]:
        if self.tree.members[index].queue:
            yield index, amount
            return
        quota, parts = self.tree.quota(pair), dict[int, int]()
        rounds = [(True, self.limits)] if evenly else []
        for within_quota, limits in [*rounds, (False, self.limits), (False, self._widest)]:
            limit = limits(pair)[0]
            for child in self._ranked(pair, index):
                if not amount:
                    break
                own = quota.total[child] - quota.kept[child]
                most = min(limit[child], own) if within_quota else limit[child]
                if child != skip and (more := min(amount, most - parts.get(child, 0))):
                    parts[child] = parts.get(child, 0) + more
                    amount -= more
        for child, part in parts.items():
            yield from self._shared_out(pair, child, part + quota.kept[child], evenly)

    def _rank(self, pair: Pair, cohort: int) -> list[int]:
        """Stopped borrowers come first, as nothing evicts them. Then come those that can take the most."""
        limit, members = self.limits(pair)[0], self.tree.members
        stranded = {index for each in self.stranded(pair) for index in each.path}
        return sorted(members[cohort].children, key=lambda child: (child not in stranded, -limit[child]))

    def _add_up(self, pair: Pair, shielded: Collection[int] | None) -> tuple[list[int], list[int]]:
        """For each member, the most that it can pass up, and the most that its children can pass to it.

        With `shielded`, that is after a reclaim, which takes from a member only while it borrows.
        """
        tree = self.tree
        passed, received = [0] * len(tree.members), [0] * len(tree.members)
        for member in tree.members[:0:-1]:
            index = member.index
            most = tree.most_ever(index, pair)
            if shielded is not None:
                quota = tree.quota(pair)
                most = self._widest(pair)[0][index] + quota.kept[index]
                if not (index in shielded or member.inactive):
                    most = min(most, max(quota.total[index], received[index]))
            elif index in self._idle:
                most = 0
            elif not member.queue:
                most = min(most, received[index])
            elif not (self.admits[index] and pair in member.quotas):
                most = min(most, self._left_running(member, pair))
            passed[index] = max(0, most - tree.quota(pair).kept[index])
            received[tree.parent[index]] += passed[index]
        return passed, received

    def _left_running(self, member: Member, pair: Pair) -> int:
        """A queue that can start nothing more still holds what runs in it today, unless it is drained."""
        drains = member.queue and member.queue.stop_policy == "HoldAndDrain"
        return 0 if drains else self._table.by_queue[member.index].usage.get(pair, 0)

    def _stranded(self, pair: Pair) -> list[Member]:
        """The inactive queues that borrow. Kueue takes no victim from them."""
        total = self.tree.quota(pair).total
        inactive = (each for each in self.tree.members if each.inactive)
        return [each for each in inactive if self._left_running(each, pair) > total[each.index]]


def _admits_any(member: Member) -> bool:
    return member.queue is not None and not member.inactive and namespace_for(member.queue) is not None
