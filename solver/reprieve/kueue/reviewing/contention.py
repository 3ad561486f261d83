"""This module says where evicting a job of one queue can ever make room for a job of another.

It may keep a pair in which that never happens, but never drops one in which it does.
"""

from collections.abc import Iterable, Set
from functools import cache
from itertools import accumulate
from operator import and_

from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.config_rules import reaches
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.ways import PolicyWay, RuleWay

_NONE: Set[Pair] = frozenset()


class Contention:
    """This class finds the pairs in which the jobs of two queues can contend, for quota or for nodes."""

    def __init__(self, snapshot: Snapshot, trees: Iterable[OtherQueues]) -> None:
        self._forest, self._is_fair = snapshot.forest, bool(snapshot.settings.strategies)
        self._others = {name: each for each in trees for name in each.tree.queues}
        self.members = {name: e.tree.members[e.tree.queues[name]] for name, e in self._others.items()}
        self._drawn, self._scarce = cache(self._drawn_by), cache(self._scarce_under)
        self._reclaims = cache(self._reclaims_enough)
        self._placed = cache(lambda name: {e for e in self._drawn(name)[0] if e[0] in self._forest.levels})

    def by_rule(self, way: RuleWay, ours: str, theirs: str, *, alone: bool) -> Set[Pair]:
        """Return the pairs in which a victim by this rule can help. With `alone`, it is the only victim."""
        forest, trigger = self._forest, way.rule.trigger
        if not reaches(way.selector, forest, forest.queues[ours], forest.queues[theirs]):
            return _NONE
        is_needless = alone and ours != theirs and self._reclaims(ours)
        quota = self._for_quota(ours, theirs) if way.frees_quota and not is_needless else _NONE
        return quota if alone and trigger == "InsufficientQuota" else quota | self.for_nodes(ours, theirs)

    def by_policy(self, way: PolicyWay, ours: str, theirs: str) -> Set[Pair]:
        """Another queue's whole branch must borrow. A plain reclaim also needs quota on our own branch."""
        others, field = self._others[ours], way.policy.field
        if others is not self._others[theirs] or (ours == theirs) != (field == "withinClusterQueue"):
            return _NONE
        if not (found := self._for_quota(ours, theirs) | self.for_nodes(ours, theirs)):
            return _NONE
        us, them = self.members[ours], self.members[theirs]
        if not all(any(others.can_borrow(index, e) for e in us.quotas) for index in _branch(them, us)):
            return _NONE
        if field == "reclaimWithinCohort" and not self._is_fair:
            return {e for e in found if any(others.tree.quota(e).total[index] for index in _branch(us, them))}
        return found

    def for_nodes(self, ours: str, theirs: str) -> Set[Pair]:
        return self._placed(ours) & self._placed(theirs)

    def _for_quota(self, ours: str, theirs: str) -> Set[Pair]:
        """Both must draw on their lowest common cohort, and it must be able to run out."""
        others, us, them = self._others[ours], self.members[ours], self.members[theirs]
        if ours == theirs:
            return self._drawn(ours)[0]
        if others is not self._others[theirs]:
            return _NONE
        level = len(_branch(us, them))
        both = self._drawn(ours)[level] & self._drawn(theirs)[len(them.path) - len(us.path) + level]
        return both & self._scarce(others, us.path[level])

    def _reclaims_enough(self, name: str) -> bool:
        """Whether a queue never borrows and may evict all who do, so that it needs no rule for quota."""
        others, member = self._others[name], self.members[name]
        return (
            not self._is_fair
            and policies_of(self._forest.queues[name]).reclaim.ignores_priority
            and not any(others.can_borrow(member.index, e) or others.stranded(e) for e in member.quotas)
        )

    def _drawn_by(self, name: str) -> list[Set[Pair]]:
        """For each member of a queue's path, the pairs in which the queue's usage can count there."""
        others, member = self._others[name], self.members[name]
        pairs = member.quotas if others.admits[member.index] else ()
        usable: Set[Pair] = {each for each in pairs if others.tree.most_ever(member.index, each)}
        passed = ({each for each in usable if others.limits(each)[0][index]} for index in member.path)
        return list(accumulate(passed, and_, initial=usable))

    def _scarce_under(self, others: OtherQueues, cohort: int) -> Set[Pair]:
        """The pairs of which the children of this cohort, or of one above it, can want more than there is."""
        tree, path = others.tree, others.tree.members[cohort].path
        return {
            pair
            for pair in tree.declared[cohort]
            if any(others.limits(pair)[1][index] > tree.most_ever(index, pair) for index in path)
        }


def _branch(member: Member, other: Member) -> list[int]:
    return [index for index in member.path if index not in other.path]
