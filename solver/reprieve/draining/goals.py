"""This module has the two goals that a drain can be asked to reach: some empty domains, or a lower quota."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Protocol

from reprieve.draining.scheduler import Ceiling
from reprieve.measures.objectives import Cost
from reprieve.search.cpsat import Linear, Model

_MOST_TRIED = 5000
"""Bounds the sets of domains that are tried one by one. Where there are more, CP-SAT chooses."""


class DrainGoal(Protocol):
    """A goal is what a drain must reach, and the options that can be picked to reach it."""

    @property
    def options(self) -> Sequence[Sequence[int]]:
        """What can be picked, each with the candidates that picking it evicts."""

    def is_met(self, picks: Collection[int]) -> bool: ...

    def worth(self, option: int) -> float:
        """How much of the goal this option reaches. It guides only the first guess."""

    def lower_bounds(self, among: Sequence[int], cost: Cost) -> list[int]:
        """For each of these options, return a lower bound on the cost of any picks from among them that
        include it.
        """

    def all_picks(self, among: Sequence[int]) -> Iterable[Collection[int]] | None:
        """Return every way to reach it with these options, if they are few."""

    def require(self, model: Model, picked: Mapping[int, int]) -> None:
        """`picked` has a Boolean for each option that is still in question."""


@dataclass(frozen=True)
class SomeDomains:
    """This is the goal of emptying `count` domains.

    Each option is one domain, with the candidates that run in it.
    """

    options: Sequence[Sequence[int]]
    count: int

    def is_met(self, picks: Collection[int]) -> bool:
        return len(picks) == self.count

    def worth(self, option: int) -> float:
        return 1.0

    def lower_bounds(self, among: Sequence[int], cost: Cost) -> list[int]:
        """A victim's cost is split among the domains that share it, so that no set of domains pays for it
        twice.
        """
        alone = [cost.of(self.options[each]) for each in among]
        if not cost.summed:
            least = max(sorted(alone)[: self.count], default=cost.least)
            return [max(each, least) for each in alone]
        homes, prices = Counter(row for each in among for row in self.options[each]), cost.each.tolist()
        parts = [
            sum(prices[row] // min(homes[row], self.count) for row in self.options[each]) for each in among
        ]
        cheapest = sorted(parts)[: self.count]
        others, least = sum(cheapest[:-1]), sum(cheapest)
        return [max(whole, part + others, least) for whole, part in zip(alone, parts, strict=True)]

    def all_picks(self, among: Sequence[int]) -> Iterable[Collection[int]] | None:
        return combinations(among, self.count) if math.comb(len(among), self.count) <= _MOST_TRIED else None

    def require(self, model: Model, picked: Mapping[int, int]) -> None:
        number = Linear(dict.fromkeys(picked.values(), 1))
        model.at_least(number, self.count)
        model.at_most(number, self.count)


class WithinQuota:
    """This is the goal of bringing queues within their quotas."""

    def __init__(self, ceilings: Sequence[Ceiling], movable: Collection[int]) -> None:
        """Each option is one candidate."""
        over = [
            (each.held, excess) for each in ceilings if (excess := sum(each.held.values()) - each.most) > 0
        ]
        rows = sorted({row for held, _ in over for row in held if row in movable})
        self.options = [[row] for row in rows]
        self._needs = [([held.get(row, 0) for row in rows], excess) for held, excess in over]

    def is_met(self, picks: Collection[int]) -> bool:
        return all(sum(frees[each] for each in picks) >= excess for frees, excess in self._needs)

    def worth(self, option: int) -> float:
        return sum(min(frees[option] / excess, 1) for frees, excess in self._needs)

    def lower_bounds(self, among: Sequence[int], cost: Cost) -> list[int]:
        """Any picks need at least a certain number of victims, and so cost at least as much as that many of
        the cheapest.
        """
        alone = [cost.of(self.options[each]) for each in among]
        fewest = 0
        for frees, excess in self._needs:
            freed = list(accumulate(sorted((frees[each] for each in among), reverse=True)))
            fewest = max(fewest, bisect_left(freed, excess) + 1)
        least = sum(sorted(alone)[:fewest]) if cost.summed else cost.least
        return [max(each, least) for each in alone]

    def all_picks(self, among: Sequence[int]) -> None:
        return None

    def require(self, model: Model, picked: Mapping[int, int]) -> None:
        for frees, excess in self._needs:
            model.at_least(
                Linear({variable: min(frees[each], excess) for each, variable in picked.items()}), excess
            )
