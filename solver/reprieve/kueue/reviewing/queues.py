"""This module builds Kueue's tree of cohorts and queues, with what each uses, borrows, lends and could
reclaim.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache

import numpy as np

from reprieve.contract.protections import Bound
from reprieve.kueue.cache.admissibility import cluster_queue
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cache.table import Table
from reprieve.kueue.diagnosis.causes.quirks import quirks
from reprieve.kueue.reviewing.guarantees import judged
from reprieve.kueue.reviewing.lenders import lenders_in
from reprieve.kueue.reviewing.promise import Promise, Waiver
from reprieve.kueue.reviewing.shields import hard_bounds
from reprieve.reviewing.lending import lent_by
from reprieve.reviewing.scheduler import Effort
from reprieve_models import Notice
from reprieve_models.reviews import Guarantee, QueueNode, QuotaLine

_Verdicts = Mapping[tuple[str, Pair], tuple[Promise, Guarantee]]


def roots_of(snapshot: Snapshot, now: datetime) -> Iterator[QueueNode]:
    waiting: dict[str, list[int]] = {}
    for workload in snapshot.pending.values():
        if queue := cluster_queue(snapshot, workload):
            waiting.setdefault(queue.name, []).append(snapshot.settings.priority(workload))
    verdicts = {
        (each.queue, (promise.flavor, each.resource)): (promise, each)
        for promise, guarantees in judged(snapshot, Effort(if_few=True))
        for each in guarantees
    }
    is_closed = lenders_in(snapshot)
    for tree in snapshot.forest.trees:
        table = snapshot.table(tree)
        reclaiming = _Reclaiming(table, waiting, hard_bounds(snapshot, table, now))
        lines = {pair: list(_lines(table, pair, verdicts, reclaiming)) for pair in tree.declared[0]}
        nodes: dict[int, QueueNode] = {}
        for member in reversed(tree.members):
            index, children = member.index, [nodes[each] for each in member.children]
            findings = quirks(snapshot, tree, member)
            if member.inactive and not is_closed.get(member.name):
                text = f"ClusterQueue {member.name} admits nothing: {member.inactive}."
                findings = [Notice(code="inactive-queue", message=text), *findings]
            pairs = member.quotas if member.queue and not member.inactive else ()
            own = [verdicts[member.name, pair][1] for pair in pairs if (member.name, pair) in verdicts]
            pending = len(waiting.get(member.name, ())) if member.queue else 0
            nodes[index] = QueueNode(
                name=member.name,
                kind="ClusterQueue" if member.queue else "Cohort",
                running=len(table.by_queue[index].holdings) + sum(each.running for each in children),
                pending=pending + sum(each.pending for each in children),
                quotas=[lines[pair][index] for pair in tree.declared[index]],
                findings=findings,
                obstacles=list(dict.fromkeys(obstacle for each in own for obstacle in each.obstacles)),
                children=children,
            )
        yield nodes[0]


class _Reclaiming:
    """How much of what a queue lacks today it gets back, by the review's verdict."""

    def __init__(self, table: Table, waiting: Mapping[str, list[int]], bounds: Sequence[Bound]) -> None:
        self._table, self._bounds = table, bounds
        self._top = np.full(len(table.tree.members), np.iinfo(np.int64).min)
        """The highest priority among each queue's jobs. Without any, that of a job with no class."""
        np.maximum.at(self._top, table.queue, table.priority)
        for name, index in table.tree.queues.items():
            running = [int(self._top[index])] if table.by_queue[index].holdings else []
            self._top[index] = max([*running, *waiting.get(name, ())], default=0)
        self._junior = cache(self._borrowed_below)

    def amount(self, promise: Promise, guarantee: Guarantee, used: int, available: int) -> int:
        """Return what the queue could reclaim, for a job that selects the flavor and has the queue's highest
        priority.
        """
        if guarantee.proof == "nothing-promised":
            return 0
        if guarantee.nominal <= used + available or not (promise.reclaim.evicts or promise.rules):
            return 0
        if guarantee.holds:
            return guarantee.nominal - used - available
        if not promise.reclaim.evicts:
            return max(0, promise.sure_of(guarantee.resource, [Waiver.UNASKED_TOPOLOGY]) - used - available)
        waived = [
            Waiver.UNASKED_TOPOLOGY,
            Waiver.OTHER_FLAVORS,
            Waiver.PODS,
            Waiver.POLICY,
            Waiver.PROTECTIONS,
        ]
        amount = max(0, promise.sure_of(guarantee.resource, waived) - used - available)
        if (promise.reclaim.ignores_priority and not self._bounds) or not amount:
            return amount
        priority = math.inf if promise.reclaim.ignores_priority else int(self._top[promise.member.index])
        return min(amount, self._junior((promise.flavor, guarantee.resource), priority))

    def _borrowed_below(self, pair: Pair, priority: float) -> int:
        """What evicting jobs of a lower priority frees, where their queues borrow and protections allow."""
        table = self._table
        is_open = (table.priority < priority) & table.tree.active[table.queue]
        for bound in sorted(self._bounds, key=lambda each: each.at_most):
            covered = bound.rows[is_open[bound.rows]]
            is_open[covered[np.argsort(-table.amounts(pair, covered))][bound.at_most :]] = False
        rows = np.flatnonzero(is_open)
        held = np.bincount(table.queue[rows], table.amounts(pair, rows), len(table.tree.members))
        surplus = np.array(table.used(pair), float) - np.array(table.tree.quota(pair).total, float)
        return int(np.minimum(held, np.maximum(surplus, 0)).sum())


def _lines(table: Table, pair: Pair, verdicts: _Verdicts, reclaiming: _Reclaiming) -> Iterator[QuotaLine]:
    tree, used = table.tree, table.used(pair)
    quota, today = tree.quota(pair), Ledger(tree, {pair: used})
    idle = [
        max(0, total - max(n, kept)) for total, n, kept in zip(quota.total, used, quota.kept, strict=True)
    ]
    unused = [max(0, total - n) for total, n in zip(quota.total, used, strict=True)]
    lent = lent_by([each.children for each in tree.members], idle, unused)
    for member in tree.members:
        index = member.index
        verdict = verdicts.get((member.name, pair)) if member.queue else None
        available = max(0, today.available(index, pair)) if verdict else 0
        yield QuotaLine(
            flavor=pair[0],
            resource=pair[1],
            quota=quota.total[index],
            limit=quota.ceiling[index] if index else None,
            used=used[index],
            borrowed=max(0, today.surplus(index, pair)) if index else 0,
            lent=lent[index],
            reclaimable=reclaiming.amount(*verdict, used[index], available) if verdict else 0,
            sure=verdict[1].sure if verdict else None,
        )
