"""The state in which the greedy decides, and one search for victims in it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.greedy.order import UsageOrder
from reprieve.kueue.greedy.placer import Placer
from reprieve.kueue.holdings import Pair
from reprieve.kueue.ledger import Ledger
from reprieve.kueue.preemptor import Preemptor
from reprieve.placement.layout import Amounts, LeafKey


@dataclass(frozen=True)
class View:
    preemptor: Preemptor
    gone: Sequence[int] = ()
    """Rows of the table to treat as having left."""
    first_flavor: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Where the scan starts for a pod set and a resource, as it does on one of Kueue's retries."""
    reverse_ties: bool = False
    """Kueue breaks a tie between sibling cohorts by Go's map order, so at random. We take the cohort
    above our own queue, or else the last by name; this asks for the opposite."""
    _lines: dict[int, tuple[Ints, Ints]] = field(default_factory=dict, init=False)
    _open: dict[int, Bools] = field(default_factory=dict, init=False)

    @cached_property
    def ledger(self) -> Ledger:
        """Searches work on copies of this."""
        preemptor = self.preemptor
        slots = [slot for need in preemptor.request.needs for slot in need.slots]
        ledger = preemptor.ledger(
            (flavor, name) for slot in slots for flavor in slot.flavors for name in slot.per_pod
        )
        for row in self.gone:
            ledger.shift(int(preemptor.table.queue[row]), preemptor.table.holdings[row].usage, -1)
        return ledger

    @cached_property
    def allowed(self) -> Bools:
        if not self.gone:
            return self.preemptor.by_policy
        allowed = self.preemptor.by_policy.copy()
        allowed[list(self.gone)] = False
        return allowed

    @cached_property
    def by_usage(self) -> UsageOrder:
        return UsageOrder(self.preemptor.request)

    def line_up(self, covering: int) -> tuple[Ints, Ints]:
        """Return the allowed rows, and their queues, in the order of a search without fair sharing.

        The draining come first. Then, and among them, come those beyond the member of our path
        that covers the request, then other queues', then our own.
        """
        if covering not in self._lines:
            table, level = self.preemptor.table, self.preemptor.member_level
            rows = self.allowed.nonzero()[0]
            groups = np.add(level <= covering, level == 0, dtype=np.int8)[table.queue[rows]]
            groups[: np.count_nonzero(table.draining[rows])] -= 3  # The table has them first.
            rows = rows[groups.argsort(kind="stable")]
            self._lines[covering] = rows, table.queue[rows]
        return self._lines[covering]

    def open_to_borrower(self, covering: int) -> Bools:
        """Mark the rows that may be taken even if the newcomer then borrows."""
        if covering not in self._open:
            level = self.preemptor.level
            self._open[covering] = (level == 0) | (level > covering) | self.preemptor.yields_to_borrower
        return self._open[covering]

    @cached_property
    def topology_usage(self) -> Mapping[LeafKey, Amounts]:
        snapshot, holdings = self.preemptor.request.snapshot, self.preemptor.table.holdings
        return snapshot.topology.usage(snapshot.topology_usage, (holdings[row] for row in self.gone), -1)


class Trial:
    """Victims taken so far, and whether the newcomer fits without them."""

    def __init__(
        self,
        view: View,
        asked: Mapping[Pair, int],
        contested: Collection[Pair],
        placer: Placer | None = None,
    ) -> None:
        self.view, self.preemptor, self.asked, self.contested = view, view.preemptor, asked, contested
        self.ledger = view.ledger.copy(None if self.preemptor.strategies else {*asked, *contested})
        self.capacity = placer.capacity(view.topology_usage) if placer and placer.gangs else None
        self.victims: list[int] = []

    def take(self, row: int) -> None:
        self._shift(row, -1)
        self.victims.append(row)

    def fits(self, *, borrowing: bool = True) -> bool:
        ledger, queue = self.ledger, self.preemptor.queue
        for pair, amount in self.asked.items():
            if not borrowing and ledger.surplus(queue, pair) + amount > 0:
                return False
            if amount > ledger.available(queue, pair):
                return False
        return self.capacity is None or self.capacity.packs()

    def give_back(self, *, borrowing: bool = True) -> None:
        """Spare each victim that turns out not to be needed, from the last but one backwards."""
        needed = self.victims[-1:]
        for row in self.victims[-2::-1]:
            self._shift(row, +1)
            if not self.fits(borrowing=borrowing):
                self._shift(row, -1)
                needed.append(row)
        self.victims = needed[::-1]

    def _shift(self, row: int, sign: int) -> None:
        holding = self.preemptor.table.holdings[row]
        self.ledger.shift(self.preemptor.tree.queues[holding.queue], holding.usage, sign)
        if self.capacity and holding.domain_requests:
            # Kueue gives a victim's nodes back only to the flavor under which it took them.
            leaf_requests = self.preemptor.request.snapshot.topology.leaf_requests(holding)
            self.capacity.shift(leaf_requests, sign, across_layouts=False)
