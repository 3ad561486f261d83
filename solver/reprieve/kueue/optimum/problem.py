"""One setup's problems: with and without within-nominal victims, and one for each domain."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from reprieve.arrays import Bools, Floats, Ints
from reprieve.kueue.optimum.encoding import Encoding
from reprieve.kueue.optimum.order import always_borrows, blocked_branches
from reprieve.kueue.optimum.setup import Setup, Shortage
from reprieve.placement.layout import Spread, as_placement
from reprieve.placement.venues import Venue, venues
from reprieve.search.cpsat import Model, Solution
from reprieve.search.problem import Choice, Horizon, Problem, Reader, Standing


def problems_of(setup: Setup, horizon: Horizon) -> Iterator[Problem]:
    if setup.gangs is None or not setup.k0_may_evict():
        return
    rows = np.flatnonzero(setup.k1_candidates() & setup.k5_can_go_first())
    within_nominal = setup.k2_within_nominal(rows)
    fit, nominal = list(setup.k3_shortages()), list(setup.k4_shortages())
    # K4 binds only if such a victim is taken, so the two cases are searched apart.
    may_reclaim = within_nominal.any() and setup.k2_may_reclaim()
    if nominal or not may_reclaim:
        yield from _by_venue(setup, rows[~within_nominal], fit, horizon)
    if may_reclaim:
        yield from _by_venue(setup, rows, fit + nominal, horizon)


def _by_venue(setup: Setup, rows: Ints, shortages: Sequence[Shortage], horizon: Horizon) -> Iterator[Problem]:
    reach = setup.reach
    cover = setup.cover(shortages, rows)
    useful = cover.any(axis=0)
    if setup.compares_shares:
        useful |= reach.level[rows] < len(reach.path) - 1
    if not setup.gangs or not setup.on("K6"):
        yield KueueProblem(setup, shortages, rows[useful], cover[:, useful], None)
        return
    snapshot = reach.request.snapshot
    spots = {row: snapshot.ground.spots(reach.table.holdings[row]) for row in rows.tolist()}
    for venue in venues(setup.gangs, snapshot.site_usage, spots, setup.options.passes_off, horizon):
        here = np.union1d(rows[useful], venue.rows)
        both = np.vstack([cover[:, rows.searchsorted(here)], venue.cover(here)])
        yield KueueProblem(setup, shortages, here, both, venue)


class KueueProblem:
    def __init__(
        self, setup: Setup, shortages: Sequence[Shortage], rows: Ints, cover: Floats, venue: Venue | None
    ) -> None:
        self._setup, self._reach, self._table = setup, setup.reach, setup.reach.table
        self._shortages, self._venue = shortages, venue
        self.rows, self.cover = rows, cover
        self._harmless: dict[tuple[int, int], bool] = {}

    def judge(self, victims: Sequence[int]) -> Choice | Standing:
        setup = self._setup
        if setup.on("K5") and len(victims) > 1 and blocked_branches(setup, victims, shares=False):
            return Standing.DEAD
        if not self._ends_shortages(victims):
            return Standing.SHORT
        if setup.compares_shares and blocked_branches(setup, victims, shares=True):
            return Standing.SHORT
        spread = self._venue.place(victims) if self._venue else None
        return spread if isinstance(spread, Standing) else self._choice(victims, spread)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        setup = self._setup
        encoding = Encoding(setup, model, take)
        encoding.k3_k4_end_shortages(self._shortages)
        if setup.on("K5"):
            encoding.k5_last_victims(most)
        if setup.compares_shares:
            encoding.k5_shares_at_best()
        k6_spread = self._venue.encode(model, take) if self._venue else None

        def read(solution: Solution, victims: Sequence[int]) -> Choice | None:
            if setup.compares_shares and (blocked := blocked_branches(setup, victims, shares=True)):
                encoding.k5_shares_after(victims, blocked)
                return None
            return self._choice(victims, k6_spread(solution) if k6_spread else None)

        return read

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        table, setup = self._table, self._setup
        if self._venue or setup.compares_shares or not self._is_harmless(row, most):
            return self._twins(row, others)
        able = np.ones(len(others), dtype=bool)
        for pair, level, amount in self._shortages:
            own = table.holdings[row].usage.get(pair, 0) if self._reach.level[row] <= level else 0
            if own < amount:
                able &= (table.amounts(pair, others) <= own) | (self._reach.level[others] > level)
        return able

    def _twins(self, row: int, others: Ints) -> Bools:
        holdings = self._table.holdings
        same: Bools = self._table.queue[others] == self._table.queue[row]
        shape = holdings[row].usage, holdings[row].seats
        same[same] = [(holdings[each].usage, holdings[each].seats) == shape for each in others[same]]
        return same

    def _is_harmless(self, row: int, most: int) -> bool:
        """Whether all that the row frees reaches us, and taking it cannot break rule K5."""
        queue, setup = int(self._table.queue[row]), self._setup
        if (queue, most) not in self._harmless:
            self._harmless[queue, most] = all(
                not any(self._reach.tree.quota(each.pair).kept[index] for each in self._shortages)
                and (not setup.on("K5") or always_borrows(setup, index, self._under(index), most))
                for index in self._reach.branch(queue)
            )
        return self._harmless[queue, most]

    def _under(self, index: int) -> Ints:
        return self.rows[self._reach.is_under(index)[self._queues]]

    @cached_property
    def _queues(self) -> Ints:
        return self._table.queue[self.rows]

    def _ends_shortages(self, victims: Sequence[int]) -> bool:
        """Our own path passes on all that is freed under it; other members only what they lent."""
        reach, today = self._reach, self._setup.today
        after = today.copy({each.pair for each in self._shortages})
        tops: dict[int, int] = {}
        for row in victims:
            queue = int(self._table.queue[row])
            after.shift(queue, self._table.holdings[row].usage, -1)
            tops[reach.branch(queue)[-1] if queue != reach.queue else queue] = int(reach.level[row])
        for pair, level, amount in self._shortages:
            kept, old, new = reach.tree.quota(pair).kept, today.used[pair], after.used[pair]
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
            placement=as_placement(setup.gangs or (), spread) if spread else None,
        )
