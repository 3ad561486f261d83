"""This module says whom each ClusterQueue could evict, by its policies, its rules and today's usage, if a
Workload asked.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.hierarchy import Member, flavor_names
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cache.table import Table
from reprieve.kueue.preemption.config_rules import COMPARISONS
from reprieve.kueue.preemption.policies import Policies, policies_of
from reprieve.kueue.request.movers import why_it_stays
from reprieve.kueue.reviewing.contention import Contention
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.shields import hard_bounds
from reprieve.kueue.reviewing.traits import PRIORITY, victim_has
from reprieve.kueue.reviewing.ways import RuleWay, rule_ways
from reprieve.reviewing.exposure import OPEN, SAFE


class KueueExposure:
    """This is the `Exposure` of a Kueue cluster: which running Workloads each ClusterQueue could preempt."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._snapshot = snapshot
        self._protected: list[int] = []
        self._holdings: list[Holding] = []
        self.queues = list(snapshot.forest.queues)
        self._trees: dict[str, tuple[_InTree, int]] = {}
        for tree in snapshot.forest.trees:
            table = snapshot.table(tree)
            within = _InTree(table, bool(snapshot.settings.strategies))
            self._trees |= dict.fromkeys(tree.queues, (within, len(self._holdings)))
            for bound in hard_bounds(snapshot, table, now):
                self._protected += [] if bound.at_most else (bound.rows + len(self._holdings)).tolist()
            self._holdings += table.holdings
        self.running = [(each.name, each.queue) for each in self._holdings]
        self._by_rules = _ByRules(snapshot, self._holdings)

    def thresholds(self, queue: str) -> Floats:
        found = np.full(len(self.running), SAFE)
        if queue in self._trees:
            within, start = self._trees[queue]
            own = within.thresholds(queue)
            found[start : start + len(own)] = own
            np.minimum(found, self._by_rules.thresholds(queue), out=found)
            if self._moves_others(queue):
                limits = self._snapshot.policies.rescue_limits(queue)
                for row, each in self._movable:
                    if not limits.move_from or each.queue in limits.move_from:
                        found[row] = OPEN if limits.move_higher_priority else min(found[row], each.priority)
        found[self._protected] = SAFE
        return found

    def _moves_others(self, queue: str) -> bool:
        forest = self._snapshot.forest
        is_placed = not forest.levels.keys().isdisjoint(flavor_names(forest.queues[queue]))
        return is_placed and self._snapshot.policies.rescue(queue, None) == "Move"

    @cached_property
    def _movable(self) -> list[tuple[int, Holding]]:
        """Those that a rescue may move, with their rows. Neither their quota nor their cohort spares them."""
        snapshot = self._snapshot
        placed = (
            (row, each, snapshot.workload(each.name))
            for row, each in enumerate(self._holdings)
            if each.domain_requests
        )
        return [
            (row, each) for row, each, workload in placed if workload and not why_it_stays(snapshot, workload)
        ]


class _ByRules:
    """A newcomer may have any labels, so a rule exposes each Workload that it names for some preemptor."""

    def __init__(self, snapshot: Snapshot, holdings: Sequence[Holding]) -> None:
        self._settings, self._holdings, forest = snapshot.settings, holdings, snapshot.forest
        self._ways = [each for each in rule_ways(forest) if each.is_known]
        self._contention = Contention(snapshot, (OtherQueues(snapshot.table(e)) for e in forest.trees))
        self._least = cache(self._least_priorities)
        self._rows: dict[tuple[str, frozenset[Pair]], list[int]] = {}
        for row, each in enumerate(holdings if self._ways else ()):
            self._rows.setdefault((each.queue, frozenset(each.usage)), []).append(row)

    def thresholds(self, queue: str) -> Floats:
        found = np.full(len(self._holdings), SAFE)
        for way in (each for each in self._ways if queue in each.queues):
            rows = [
                row
                for (theirs, pairs), own in self._rows.items()
                if pairs & self._contention.by_rule(way, queue, theirs, alone=False)
                for row in own
            ]
            found[rows] = np.minimum(found[rows], self._least(way)[rows])
        return found

    def _least_priorities(self, way: RuleWay) -> Floats:
        keys, wanted = sorted({each.key for each in way.conditions} - {PRIORITY}), way.selector.priority
        is_named = cache(lambda *values: way.example(False, *map(victim_has, keys, values)))

        def least(holding: Holding) -> float:
            if not is_named(*map(holding.workload.labels.get, keys)):
                return SAFE
            if wanted is None or COMPARISONS[wanted.comparison](1, 0):
                return OPEN
            own = (
                holding.priority
                if wanted.mode == "Boosted"
                else self._settings.base_priority(holding.workload)
            )
            return own if COMPARISONS[wanted.comparison](own, own) else own + 1

        return np.array([least(each) for each in self._holdings], float)


class _InTree:
    def __init__(self, table: Table, fair: bool) -> None:
        self._table, self._tree, self._fair = table, table.tree, fair
        self._today = Ledger(table.tree, table.usage, table.tree.declared[0])
        self._surplus = cache(self._surplus_in)

    def thresholds(self, name: str) -> Floats:
        table, tree = self._table, self._tree
        member, found = tree.members[tree.queues[name]], np.full(len(table.holdings), SAFE)
        if member.inactive or member.queue is None:
            return found
        policies = policies_of(member.queue)
        own = (table.queue == member.index) & table.holds_any(member.quotas)
        found[own] = table.priority[own] + policies.own.margin
        if not policies.reclaim.evicts:
            return found
        entitled, borrowing = self._others(member, policies)
        needed = table.priority + policies.reclaim.margin
        if policies.borrow.evicts and not self._fair:
            ceiling = policies.max_priority_threshold
            low = borrowing if ceiling is None else borrowing & (table.priority <= ceiling)
            found[low] = table.priority[low] + policies.borrow.margin
        found[entitled] = needed[entitled]
        return found

    def _others(self, member: Member, policies: Policies) -> tuple[Bools, Bools]:
        """Mark the holdings that it has a right to, and all those in queues that borrow what it lists."""
        table, tree, path = self._table, self._tree, np.array(member.path)
        seen = tree.common_ancestors(member.index)
        ours, joins = seen.ours.take(tree.paths), seen.level

        def takeable(pairs: Sequence[Pair]) -> Bools:
            over = table.over(pairs)
            on_branch = table.over(tree.declared[0]) if self._fair else over
            open_queues = over & (on_branch[tree.paths] | ours).all(axis=0) & (joins > 0) & tree.active
            found: Bools = open_queues[table.queue] & table.holds_any(pairs)
            return found

        borrowing, entitled = takeable(list(member.quotas)), np.zeros(len(table.holdings), dtype=bool)
        for height in range(1 if self._fair else len(path) - 1):
            unused = [pair for pair in member.quotas if (self._surplus(pair)[path[: height + 1]] < 0).any()]
            entitled |= takeable(unused) & (joins > height)[table.queue]
        if not self._fair and policies.borrow.evicts and policies.own.evicts:
            # Such a queue may evict its own to end within its quota, and reclaim in the same step.
            entitled |= takeable([pair for pair, each in member.quotas.items() if each.nominal_quota])
        if self._fair:
            theirs = tree.paths[(~ours).sum(axis=0) - 1, np.arange(len(joins))]
            entitled |= borrowing & (self._ranks[path[joins - 1]] < self._ranks[theirs])[table.queue]
        return entitled, borrowing

    def _surplus_in(self, pair: Pair) -> Floats:
        return np.array([self._today.surplus(index, pair) for index in range(len(self._tree.members))], float)

    @cached_property
    def _ranks(self) -> Ints:
        """The members in the order of their shares, with equal shares ranked equal."""
        shares = [self._today.share(index) for index in range(len(self._tree.members))]
        ranks = {share: rank for rank, share in enumerate(sorted(set(shares)))}
        return np.array([ranks[each] for each in shares])
