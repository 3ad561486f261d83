"""This module bounds a problem whose hardest part can be solved outright, whatever each victim costs.

Room for a gang in slices is such a part. Its cheapest victims are often the best plan too.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.measures.objectives import Cost
from reprieve.search.bounds import Budget
from reprieve.search.incumbent import Incumbent


class Cheapest(NamedTuple):
    """The cheapest way to solve the priced part of a problem."""

    least: int
    """No plan's victims cost less."""
    victims: Sequence[int]
    """Victims that solve that part, often at that cost."""


Pricer = Callable[[Mapping[int, int]], Cheapest | None]
"""Takes the price of each row that may be taken. Returns None if they cannot make a plan."""


class Priced(ABC):
    """The further method of a `Problem` that may have a part which a `Pricer` can solve."""

    @abstractmethod
    def pricer(self) -> Pricer | None: ...


def priced_bound(
    pricer: Pricer, rows: Ints, goal: Cost, best: Incumbent, offer: Callable[[Sequence[int]], object]
) -> int | None:
    """Return a value of the goal that no plan from these rows goes below, or None if there is no plan."""
    position = best.objective.index(goal.name)
    earlier = [best.costs[name] for name in best.objective[:position]]
    settled = [(cost, best.limits[cost.name]) for cost in earlier if cost.summed]
    spent = sum(limit for _, limit in settled)

    def cheapest(among: Ints, weighted: Budget) -> int | None:
        best.cutoff.check_time()
        columns = [[weight * each for each in cost.each[among].tolist()] for cost, weight in weighted]
        found = pricer(dict(zip(among.tolist(), map(sum, zip(*columns, strict=True)), strict=True)))
        if found:
            offer(found.victims)
        return found and found.least

    if goal.summed:
        # At so high a price, the cheapest victims keep to the settled sums if any do.
        weight = best.values[goal.name] + 1 if settled else 0
        least = cheapest(rows, [(goal, 1), *((cost, weight) for cost, _ in settled)])
        return None if least is None else max(0, least - weight * spent)

    later = (best.costs[name] for name in best.objective[position:])
    guides = [cost for cost, _ in settled] or [
        next((each for each in later if each.summed), best.costs["victims"])
    ]

    def is_enough(level: int) -> bool:
        least = cheapest(rows[goal.each[rows] <= level], [(cost, 1) for cost in guides])
        return least is not None and (not settled or least <= spent)

    levels: list[int] = np.unique(np.append(goal.each[rows], goal.least)).tolist()
    better = [each for each in levels if best.beaten_by(goal, each)]
    position = bisect_left(better, True, key=is_enough)
    return levels[position] if position < len(levels) else None
