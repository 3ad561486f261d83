"""This module works out the shortages and the candidates for one choice of flavors and counts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.contract.options import Options
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Counts
from reprieve.placement.packing import FreeCapacity
from reprieve_models.plans import Flavors
from reprieve_models.preemption_configs import Trigger


class AmountToFree(NamedTuple):
    """An amount that must be freed at or under the member `level` steps above our queue."""

    pair: Pair
    level: int
    amount: int


class Setup:
    """One choice of flavors and counts for a preemptor, with a method for each rule that it decides."""

    def __init__(
        self,
        preemptor: Preemptor,
        flavors: Flavors,
        counts: Counts,
        options: Options,
        triggers: Sequence[Trigger] = (),
    ) -> None:
        """`triggers` are those of the queue's PreemptionConfig that fire with these flavors and counts."""
        self._triggers = triggers
        self.preemptor, self.flavors, self.counts, self.options = preemptor, flavors, counts, options
        self.asked = preemptor.request.amounts(flavors, counts)
        self.asked_without_pods = preemptor.request.amounts(flavors, counts, pods=False)
        self.gangs = preemptor.request.gangs(flavors, counts)
        placed = [(flavor, name) for gang in self.gangs or () for name, flavor in flavors[gang.name].items()]
        self.today = preemptor.ledger({*self.asked, *self.asked_without_pods, *placed})
        self.short_of_quota = [
            pair
            for pair, amount in self.asked.items()
            if amount > self.today.available(preemptor.queue, pair)
        ]
        on_nodes = placed if placed and self._lacks_anything() else ()
        self.contested = sorted({*self.short_of_quota, *on_nodes})
        self.compares_shares = (
            bool(preemptor.strategies)
            and self.on("K5")
            and not preemptor.reclaims_freely(self.admitted, self.contested)
        )

    @cached_property
    def admitted(self) -> Ledger:
        """Today's usage with the preemptor counted in."""
        ledger = self.today.copy()
        ledger.shift(self.preemptor.queue, self.asked_without_pods, +1)
        return ledger

    @cached_property
    def named(self) -> Bools:
        """Marks the holdings that a rule names. Rules K2, K4 and K5 do not bind them."""
        return self.preemptor.named(self._triggers) & self.preemptor.table.holds_any(self.contested)

    def unnamed(self, rows: Sequence[int]) -> Sequence[int]:
        return [row for row in rows if not self.named[row]] if self.preemptor.rules else rows

    def on(self, rule: str) -> bool:
        return rule not in self.options.rules_off

    def admitted_without(self, rows: Iterable[int]) -> Ledger:
        ledger, table = self.admitted.copy(), self.preemptor.table
        for row in rows:
            ledger.shift(table.queue.item(row), table.holdings[row].usage, -1)
        return ledger

    def _lacks_anything(self) -> bool:
        if self.short_of_quota or not self.gangs or len(self.gangs) > 1:
            return True
        return not FreeCapacity(self.gangs, self.preemptor.request.node_usage).holds_each()

    def k0_may_evict(self) -> bool:
        preemptor = self.preemptor
        return (
            not self.on("K0")
            or preemptor.preempts_while_borrowing
            or all(
                self.asked[pair] <= preemptor.tree.quota(pair).total[preemptor.queue]
                or self.today.covering_level(preemptor.queue, {pair: self.asked[pair]})
                < len(preemptor.path) - 1
                for pair in self.short_of_quota
            )
        )

    def k1_k5_candidates(self) -> Ints:
        rows = self._by_policy()
        return np.union1d(rows, np.flatnonzero(self.named)) if self.preemptor.rules else rows

    def _by_policy(self) -> Ints:
        """Return the rows that policy allows, and whose whole branch passes the test of rule K5 today.

        Evictions only make that test harder to pass, so the other rows can never be taken.
        """
        preemptor, table, allowed = self.preemptor, self.preemptor.table, self.preemptor.allowed_by_policy
        if not preemptor.strategies and self.on("K1") and self.on("K5"):
            return (allowed & preemptor.borrowed(self.contested)).nonzero()[0]
        over = preemptor.over(self.today, self.contested)
        borrows = preemptor.over(self.today, preemptor.tree.declared[0]) if preemptor.strategies else over
        queues = preemptor.along_branches(borrows) if self.on("K5") else np.ones_like(over)
        if not self.on("K1"):
            return np.flatnonzero(queues[table.queue])
        queues &= over
        queues[preemptor.queue] = True
        rows: Ints = (allowed & table.holds_any(self.contested) & queues[table.queue]).nonzero()[0]
        return rows

    def k2_within_nominal(self, rows: Ints) -> Bools:
        """Mark the candidates that may be taken only if we end within our nominal quota."""
        preemptor = self.preemptor
        covered = self.today.covering_level(preemptor.queue, self.asked_without_pods)
        if preemptor.strategies or not covered:
            return np.zeros(len(rows), dtype=bool)
        marked: Bools = ~preemptor.open_to_borrower(covered).take(rows)
        return marked & ~self.named.take(rows) if preemptor.rules else marked

    def k2_may_reclaim(self) -> bool:
        preemptor = self.preemptor
        return (
            not self.on("K2")
            or preemptor.may_borrow
            or preemptor.is_under_nominal(self.today, self.contested)
        )

    def k3_shortages(self) -> Iterator[AmountToFree]:
        """Yield each limit on our path that is broken by more than the limits below it."""
        for pair in self.short_of_quota if self.on("K3") else ():
            (_, kept, ceilings), used = self.preemptor.tree.quota(pair), self.today.used[pair]
            extra, worst = self.asked[pair], 0
            for level, index in enumerate(self.preemptor.path):
                if (ceiling := ceilings[index]) is not None and used[index] + extra - ceiling > worst:
                    worst = used[index] + extra - ceiling
                    yield AmountToFree(pair, level, worst)
                if kept[index] > used[index]:
                    extra -= kept[index] - used[index]

    def k4_shortages(self) -> Iterator[AmountToFree]:
        for pair, amount in self.asked_without_pods.items() if self.on("K4") else ():
            if (borrowed := self.today.surplus(self.preemptor.queue, pair) + amount) > 0:
                yield AmountToFree(pair, 0, borrowed)

    def watched(self, index: int) -> Sequence[Pair]:
        """Return the pairs in which a member of a branch can show that it still borrows."""
        pairs = self.preemptor.tree.declared[index] if self.preemptor.strategies else self.contested
        return [pair for pair in pairs if self.today.surplus(index, pair) > 0]

    def cover(self, shortages: Sequence[AmountToFree], rows: Ints) -> Floats:
        """Return at least the part of each shortage that each of these candidates ends."""
        preemptor = self.preemptor
        if not shortages:
            return np.zeros((0, len(rows)))
        pairs, levels, amounts = zip(*shortages, strict=True)
        most = preemptor.most_passed_up(pairs)
        if min(levels) < len(preemptor.path) - 1 or preemptor.rules:
            most[preemptor.member_level > np.array(levels)[:, None]] = 0
        cover = most.take(preemptor.table.queue.take(rows), axis=1)
        np.minimum(cover, [preemptor.table.held(pair).take(rows) for pair in pairs], out=cover)
        cover /= np.array(amounts, dtype=float)[:, None]
        return cover
