"""This module answers the search's questions about rules K3 to K5, for one choice of flavors."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.kueue.cache.ledger import Share
from reprieve.kueue.optimum.encoding import Encoding
from reprieve.kueue.optimum.order import always_borrows, blocked_branches
from reprieve.kueue.optimum.setup import AmountToFree, Setup
from reprieve.placement.layout import Spread
from reprieve.search.cpsat import Model, Solution
from reprieve.search.problem import Choice, NoPlan, Reader


class Demands(NamedTuple):
    """What the victims of a problem must achieve: the shortages to end, and the shares to come down to."""

    shortages: Sequence[AmountToFree]
    share_caps: Mapping[int, Share]


class KueueProblem:
    """The search's `Problem` for a Workload that needs quota and no particular nodes."""

    def __init__(self, setup: Setup, demands: Demands, rows: Ints, cover: Floats) -> None:
        self._setup, self._preemptor, self._table = setup, setup.preemptor, setup.preemptor.table
        self._shortages, self._share_caps = demands
        self.rows, self.cover = rows, cover
        self._harmless: dict[tuple[int, int], bool] = {}

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        setup = self._setup
        if setup.on("K5") and len(victims) > 1 and blocked_branches(setup, victims, shares=False):
            return NoPlan.DEAD
        if not self._ends_shortages(victims):
            return NoPlan.SHORT
        if self._share_caps:
            after = setup.admitted_without(victims)
            if any(after.share(side) > cap for side, cap in self._share_caps.items()):
                return NoPlan.SHORT
        if setup.compares_shares and blocked_branches(setup, victims, shares=True):
            return NoPlan.SHORT
        spread = self._k6_place(victims)
        return spread if isinstance(spread, NoPlan) else self._choice(victims, spread)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        setup = self._setup
        encoding = Encoding(setup, model, take)
        encoding.k3_k4_end_shortages(self._shortages)
        if setup.on("K5"):
            encoding.k5_last_victims(most)
        if setup.compares_shares:
            encoding.k5_shares_at_best()
        for side, cap in self._share_caps.items():
            encoding.k5_cap_share(side, cap)
        k6_spread = self._k6_encode(model, take)

        def read(solution: Solution, victims: Sequence[int]) -> Choice | None:
            if setup.compares_shares and (blocked := blocked_branches(setup, victims, shares=True)):
                encoding.k5_shares_after(victims, blocked)
                return None
            return self._choice(victims, k6_spread(solution))

        return read

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        table, setup = self._table, self._setup
        if setup.compares_shares or not self._is_harmless(row, most):
            return self._twins(row, others)
        able = np.ones(len(others), dtype=bool)
        for pair, level, amount in self._shortages:
            own = table.holdings[row].usage.get(pair, 0) if self._preemptor.level[row] <= level else 0
            if own < amount:
                able &= (table.amounts(pair, others) <= own) | (self._preemptor.level[others] > level)
        return able

    def _k6_place(self, victims: Sequence[int]) -> Spread | NoPlan | None:
        return None

    def _k6_encode(self, model: Model, take: Mapping[int, int]) -> Callable[[Solution], Spread | None]:
        return lambda solution: None

    def _twins(self, row: int, others: Ints) -> Bools:
        holdings = self._table.holdings
        same: Bools = self._table.queue[others] == self._table.queue[row]
        if self._preemptor.rules:
            same &= self._setup.named[others] == self._setup.named[row]
        shape = holdings[row].usage, holdings[row].domain_requests
        same[same] = [
            (holdings[each].usage, holdings[each].domain_requests) == shape for each in others[same]
        ]
        return same

    def _is_harmless(self, row: int, most: int) -> bool:
        """Whether all that the row frees reaches us, and taking it cannot break rule K5."""
        queue, setup = int(self._table.queue[row]), self._setup
        if (queue, most) not in self._harmless:
            self._harmless[queue, most] = all(
                not any(self._preemptor.tree.quota(each.pair).kept[index] for each in self._shortages)
                and (not setup.on("K5") or always_borrows(setup, index, self._under(index), most))
                for index in self._preemptor.branch(queue)
            )
        return self._harmless[queue, most]

    def _under(self, index: int) -> Ints:
        return self.rows[self._preemptor.is_under(index)[self._table.queue[self.rows]]]

    def _ends_shortages(self, victims: Sequence[int]) -> bool:
        """Whether the victims free enough.

        What is freed in our own queue counts in full. Another branch gives only what it uses above the
        quota that it never lends.
        """
        preemptor, today = self._preemptor, self._setup.today
        after = today.copy({each.pair for each in self._shortages})
        tops: dict[int, int] = {}
        for row in victims:
            queue = self._table.queue.item(row)
            after.shift(queue, self._table.holdings[row].usage, -1)
            top = queue if queue == preemptor.queue else preemptor.branch(queue)[-1]
            tops[top] = preemptor.level.item(row)
        for pair, level, amount in self._shortages:
            kept, old, new = preemptor.tree.quota(pair).kept, today.used[pair], after.used[pair]
            freed = sum(
                max(old[top], kept[top]) - max(new[top], kept[top]) if at else old[top] - new[top]
                for top, at in tops.items()
                if at <= level
            )
            if freed < amount:
                return False
        return True

    def _choice(self, victims: Sequence[int], spread: Spread | None) -> Choice:
        setup = self._setup
        return Choice(
            outcome="preempt" if victims else "fits",
            victims=tuple(self._table.holdings[row].name for row in sorted(victims)),
            flavors=setup.flavors,
            counts=setup.counts,
            placement=self._preemptor.request.placement(setup.flavors, setup.counts, spread),
        )
