"""This module has the state in which the greedy decides, and one search for victims in that state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.greedy.order import UsageOrder
from reprieve.kueue.greedy.placer import Placer
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.placement.layout import Amounts, LeafKey
from reprieve.placement.packing import FreeCapacity
from reprieve_models.preemption_configs import Trigger


def without(marked: Bools, rows: Sequence[int]) -> Bools:
    if not rows:
        return marked
    marked = marked.copy()
    marked[list(rows)] = False
    return marked


@dataclass(eq=False, repr=False)
class GreedyView:
    """The cluster as the greedy sees it for one preemptor, with any Workloads that are taken to have left."""

    preemptor: Preemptor
    gone: Sequence[int] = ()
    """Rows of the table to treat as having left."""
    first_flavor: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Where the scan starts for a pod set and a resource, as it does on one of Kueue's retries."""
    reverse_ties: bool = False
    """Kueue breaks a tie between sibling cohorts by Go's map order, so at random. We take the cohort
    above our own queue, or else the last by name; this asks for the opposite."""
    _lines: dict[int, Ints] = field(default_factory=dict, init=False)

    @cached_property
    def ledger(self) -> Ledger:
        """Searches work on copies of this."""
        preemptor = self.preemptor
        slots = [slot for need in preemptor.request.needs for slot in need.slots]
        ledger = preemptor.ledger(
            [(flavor, name) for slot in slots for flavor in slot.flavors for name in slot.per_pod]
        )
        for row in self.gone:
            ledger.shift(int(preemptor.table.queue[row]), preemptor.table.holdings[row].usage, -1)
        return ledger

    @cached_property
    def allowed(self) -> Bools:
        return without(self.preemptor.by_policy, self.gone)

    @cached_property
    def by_usage(self) -> UsageOrder:
        return UsageOrder(self.preemptor.request)

    def line_up(self, covering: int, contested: Collection[Pair]) -> Ints:
        """Return the candidates of a search without fair sharing, in the order of `NewCandidateIterator`.

        Workloads that are already evicted come before the rest. Within each of those two parts, the order
        is: those outside the lowest cohort whose quota covers the request, then those of other queues, then
        those of our own queue.
        """
        preemptor, table = self.preemptor, self.preemptor.table
        if (rows := self._lines.get(covering)) is None:
            rows = self.allowed.nonzero()[0]
            ranks = [2, *[1] * covering, *[0] * len(preemptor.path)]
            groups = np.array(ranks, dtype=np.int8).take(preemptor.level.take(rows))
            if table.draining_count:
                groups[: rows.searchsorted(table.draining_count)] -= 3
            rows = self._lines[covering] = rows.take(groups.argsort(kind="stable"))
        if self.gone:
            over = preemptor.along_branches(preemptor.over(self.ledger, contested))
            borrowed = table.holds_any(contested) & over[table.queue]
        else:
            borrowed = preemptor.borrowed(contested)
        return self.by_usage.applied_to(rows.compress(borrowed.take(rows)))

    @cached_property
    def topology_usage(self) -> Mapping[LeafKey, Amounts]:
        snapshot, holdings = self.preemptor.request.snapshot, self.preemptor.table.holdings
        return snapshot.topology.usage(snapshot.topology_usage, (holdings[row] for row in self.gone), -1)


class Trial:
    """One attempt to make room: the victims taken so far, and the usage without them."""

    def __init__(
        self,
        view: GreedyView,
        asked: Mapping[Pair, int],
        contested: Collection[Pair],
        placer: Placer | None = None,
    ) -> None:
        self.view, self.preemptor, self.asked, self.contested = view, view.preemptor, asked, contested
        self.ledger = view.ledger.copy(None if self.preemptor.strategies else (*asked, *contested))
        self._placer = placer
        self.victims: list[int] = []
        self.may_borrow = True
        self.triggers: list[Trigger] = []
        """The triggers of the queue's PreemptionConfig that this attempt has come to."""
        self.by_rule: set[int] = set()

    @cached_property
    def capacity(self) -> FreeCapacity | None:
        """The room on the nodes. An attempt that has no candidates never needs it."""
        placer = self._placer
        return placer.capacity(self.view.topology_usage) if placer and placer.gangs else None

    def take(self, row: int) -> None:
        self._shift(row, -1)
        self.victims.append(row)

    def fits(self) -> bool:
        return self.has_quota() and (self.capacity is None or self.capacity.packs())

    def has_quota(self) -> bool:
        ledger, queue = self.ledger, self.preemptor.queue
        for pair, amount in self.asked.items():
            if not self.may_borrow and ledger.surplus(queue, pair) + amount > 0:
                return False
            if amount > ledger.available(queue, pair):
                return False
        return True

    def give_back(self) -> None:
        """Spare each needless victim, from the last but one backwards, like `fillBackWorkloads`."""
        needed = self.victims[-1:]
        for row in self.victims[-2::-1]:
            self._shift(row, +1)
            if not self.fits():
                self._shift(row, -1)
                needed.append(row)
        self.victims = needed[::-1]

    def _shift(self, row: int, sign: int) -> None:
        table = self.preemptor.table
        holding = table.holdings[row]
        self.ledger.shift(table.tree.queues[holding.queue], holding.usage, sign)
        if self.capacity and holding.domain_requests:
            # Kueue gives a victim's nodes back only to the flavor under which it took them.
            leaf_requests = self.preemptor.request.snapshot.topology.leaf_requests(holding)
            self.capacity.shift(leaf_requests, sign, across_layouts=False)
