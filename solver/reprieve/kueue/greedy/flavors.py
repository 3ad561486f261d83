"""This module chooses the flavor for one pod set, or one group of them, in one resource group.

It follows `findFlavorForPodSets` in Kueue's `scheduler/flavorassigner`.
"""

from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.greedy.classical import classical_search
from reprieve.kueue.greedy.fair import fair_search
from reprieve.kueue.greedy.placer import Placer
from reprieve.kueue.greedy.view import GreedyView, Trial
from reprieve.kueue.request import Counts, Request, Scan


class FitMode(IntEnum):
    """How a request can be met, from worst to best."""

    NO_VICTIMS = 1
    """It needs evictions, but a trial on this pair alone found no victims that are enough."""
    PREEMPT = 2
    """With a victim from our own queue."""
    RECLAIM = 3
    FIT = 4


class Prospect(NamedTuple):
    """How one amount could be met, and how far that would borrow. It is Kueue's `granularMode`."""

    mode: FitMode
    borrowing: int
    """The height of the lowest subtree that could then hold the request; 0 is the queue itself."""


class Pick(NamedTuple):
    """The flavor that a scan chose, and what is short in it."""

    flavor: str
    short: Collection[str]
    """The resources that need evictions."""
    counts_as_fit: bool
    """Kueue judges a flavor by its worst resource. When it prefers preempting to borrowing, that
    can be one that fits by borrowing, which then hides the ones in `short`."""


def find_victims(
    view: GreedyView, asked: Mapping[Pair, int], contested: Collection[Pair], placer: Placer | None = None
) -> Trial | None:
    """Return the trial that makes room. It has yet to give back whom it can spare."""
    return search_with(view, partial(Trial, view, asked, contested, placer))


def search_with(view: GreedyView, begin: Callable[[], Trial]) -> Trial | None:
    return fair_search(begin()) if view.preemptor.strategies else classical_search(begin)


def evicts_last(request: Request) -> bool:
    """Whether a flavor that fits beats all that do not, as it does by default."""
    policy = request.queue.fungibility
    borrows_first = request.snapshot.settings.preference(policy) == "BorrowingOverPreemption"
    return borrows_first and policy.when_can_preempt == "TryNextFlavor"


class Scanner:
    """The scan of a queue's flavors in their order, under its `flavorFungibility`."""

    def __init__(self, view: GreedyView) -> None:
        self._view, self._preemptor = view, view.preemptor
        settings = view.preemptor.request.snapshot.settings
        self._policy = view.preemptor.request.queue.fungibility
        self._fungible = settings.on("FlavorFungibility")
        self._hopeless_last = settings.on("HopelessFlavorsRankLast")
        self._borrows_first = settings.preference(self._policy) == "BorrowingOverPreemption"
        self._evicts_last = evicts_last(view.preemptor.request)
        self._available: dict[Pair, int] = {}
        self._prospects: dict[tuple[Pair, int], Prospect] = {}

    def pick(self, scan: Scan, counts: Counts, earlier: Mapping[Pair, int]) -> Pick | None:
        """Choose a flavor. `earlier` is what the pod sets before these already take."""
        if self._preemptor.request.second_pass:
            return next((Pick(each, (), True) for each in scan.flavors if each not in scan.refusals), None)
        amounts, first = scan.amounts(counts), self._view.first_flavor
        start = max(first.get((slot.pod_set, name), 0) for slot in scan.slots for name in slot.per_pod)
        options = self._contenders(
            {
                flavor: {
                    (flavor, name): each + earlier.get((flavor, name), 0) for name, each in amounts.items()
                }
                for flavor in scan.flavors[start if self._fungible else 0 :]
                if flavor not in scan.refusals
            }
        )
        if not options:
            return None
        if len(options) == 1 and self._borrows_first:
            [(flavor, asked)] = options.items()
            short = self._short(asked)
            return Pick(flavor, short, not short)
        if self._evicts_last and self._fungible and self._short(next(iter(options.values()))):
            flavor = self._least_bad(options)
            return Pick(flavor, self._short(options[flavor]), False)
        flavor, prospect = self._scan(options)
        return Pick(flavor, self._short(options[flavor]), prospect.mode is FitMode.FIT)

    def _contenders(self, options: dict[str, dict[Pair, int]]) -> dict[str, dict[Pair, int]]:
        """Drop the flavors that cannot win, which spares their trial evictions."""
        if self._evicts_last and (fitting := {name: e for name, e in options.items() if not self._short(e)}):
            return fitting
        return {name: each for name, each in options.items() if all(map(self._is_possible, each.items()))}

    def _scan(self, options: Mapping[str, Mapping[Pair, int]]) -> tuple[str, Prospect]:
        seen: dict[str, Prospect] = {}
        for flavor, asked in options.items():
            seen[flavor] = worst = min(map(self._prospect, asked.items()), key=self._worth)
            if self._settles_for(worst):
                return flavor, worst
        if not self._fungible:
            return max(seen.items(), key=lambda each: each[1].mode)
        return max(seen.items(), key=lambda each: self._worth(each[1]))

    def _least_bad(self, options: Mapping[str, Mapping[Pair, int]]) -> str:
        """Return the flavor that `_scan` would if none fits, with fewer trial evictions.

        A flavor is worth what its worst resource is, so each trial can only lower its worth. Only the
        flavor in the lead is tried further, starting with the resource that last lowered another.
        """
        worth = {flavor: self._worth(self._at_best(asked)) for flavor, asked in options.items()}
        untried = {
            flavor: {pair[1]: amount for pair, amount in each.items()} for flavor, each in options.items()
        }
        telling = ""
        while left := untried[lead := max(worth, key=worth.__getitem__)]:
            name = telling if telling in left else next(iter(left))
            if (found := self._worth(self._prospect(((lead, name), left.pop(name))))) < worth[lead]:
                worth[lead], telling = found, name
        return lead

    def _at_best(self, asked: Mapping[Pair, int]) -> Prospect:
        """Return the best that a trial could show for a flavor that does not fit.

        That is a reclaim, which takes no victim in our own queue, so the queue borrows as much as now.
        """
        path, ledger = self._preemptor.path, self._view.ledger
        borrows = path[1:] and any(
            ledger.surplus(path[0], pair) + amount > 0 and not self._fits(pair, amount)
            for pair, amount in asked.items()
        )
        return Prospect(FitMode.RECLAIM, self._preemptor.tree.height[path[1]] if borrows else 0)

    def _worth(self, prospect: Prospect) -> tuple[bool, int, int]:
        has_way = prospect.mode is not FitMode.NO_VICTIMS or not self._hopeless_last
        if not self._borrows_first:
            return has_way, -prospect.borrowing, prospect.mode
        return has_way, prospect.mode, -prospect.borrowing

    def _settles_for(self, prospect: Prospect) -> bool:
        if not self._fungible or prospect.mode is FitMode.NO_VICTIMS:
            return prospect.mode is FitMode.FIT
        return (prospect.mode is FitMode.FIT or self._policy.when_can_preempt == "MayStopSearch") and (
            not prospect.borrowing or self._policy.when_can_borrow == "MayStopSearch"
        )

    def _fits(self, pair: Pair, amount: int) -> bool:
        if (available := self._available.get(pair)) is None:
            available = self._available[pair] = self._view.ledger.available(self._preemptor.queue, pair)
        return amount <= available or amount <= 0

    def _short(self, asked: Mapping[Pair, int]) -> list[str]:
        return [pair[1] for pair, amount in asked.items() if not self._fits(pair, amount)]

    def _is_possible(self, want: tuple[Pair, int]) -> bool:
        """Whether the amount fits, or is one for which the queue may evict."""
        (pair, amount), preemptor = want, self._preemptor
        if self._fits(pair, amount):
            return True
        return amount <= preemptor.tree.most_ever(preemptor.queue, pair) and (
            preemptor.preempts_while_borrowing
            or amount <= preemptor.tree.quota(pair).total[preemptor.queue]
            or self._view.ledger.covering_level(preemptor.queue, {pair: amount}) < len(preemptor.path) - 1
        )

    def _prospect(self, want: tuple[Pair, int]) -> Prospect:
        if want not in self._prospects:
            self._prospects[want] = self._try_alone(*want)
        return self._prospects[want]

    def _try_alone(self, pair: Pair, amount: int) -> Prospect:
        """Try evictions for one pair alone, as Kueue's `SimulatePreemption` does."""
        today = partial(self._borrowing, self._view.ledger, pair, amount)
        if self._fits(pair, amount):
            return Prospect(FitMode.FIT, today())
        trial = find_victims(self._view, {pair: amount}, [pair])
        if trial is None:
            return Prospect(FitMode.NO_VICTIMS, today())
        level = self._preemptor.level.item
        if all(map(level, trial.victims)):
            # Giving victims back leads part of the way to today's usage, and so may change nothing.
            most = today()
            if not most or self._borrowing(trial.ledger, pair, amount) == most:
                return Prospect(FitMode.RECLAIM, most)
        trial.give_back()
        mode = FitMode.RECLAIM if all(map(level, trial.victims)) else FitMode.PREEMPT
        return Prospect(mode, self._borrowing(trial.ledger, pair, amount))

    def _borrowing(self, ledger: Ledger, pair: Pair, amount: int) -> int:
        path = self._preemptor.path
        level = ledger.covering_level(path[0], {pair: amount})
        return self._preemptor.tree.height[path[min(level, len(path) - 1)]]
