"""This module relaxes a problem to its shortages, and leaves every other rule out.

There a candidate is dominated by any other that covers as much for no more cost, whatever its
queue or node, so thousands shrink to dozens. The optimum is a bound on the real one, and is the real
one whenever the problem judges it legal.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.measures.objectives import Cost
from reprieve.search.bounds import Budget, CandidatePool, most_victims
from reprieve.search.cpsat import Linear, Model, Solution
from reprieve.search.problem import Choice, Problem, Reader

_BLOCK = 128
"""The most candidates that are compared with their rivals at once, which bounds the memory used."""
_STEPS = 2**24
"""A shortage is cut into this many integer steps for CP-SAT. Each candidate's part is rounded up."""


def undominated(pool: CandidatePool, budget: Budget, goal: Cost, at_most: int) -> CandidatePool | None:
    """Drop each candidate that is dominated by as many others as a plan can take.

    Return None if more than `at_most` candidates are left.
    """
    if not len(pool.rows):
        return pool
    most = most_victims(pool, budget)
    costs = {cost.name: cost for cost in [goal, *(cost for cost, _ in budget)]}.values()
    # Ranks, as floats cannot tell large costs apart.
    ranks = [np.unique(cost.each[pool.rows], return_inverse=True)[1] for cost in costs]
    traits: Floats = np.vstack([pool.cover, -np.array(ranks)])
    traits = traits[np.ptp(traits, axis=1) > 0]
    order: Ints = np.lexsort(np.vstack([-traits, -traits.sum(axis=0)]))
    kept = order[:0]
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        rivals = np.append(kept, block)
        better = np.tri(len(block), len(rivals), len(kept) - 1, dtype=bool)
        for trait in traits:
            better &= trait[rivals] >= trait[block, None]
        kept = np.append(kept, block[better.sum(axis=1) < most])
        if len(kept) > at_most:
            return None
    return pool.only(np.sort(kept))


def encode_shortages(
    problem: Problem, pool: CandidatePool, model: Model, take: Mapping[int, int], _: int
) -> Reader:
    for line in np.ceil(pool.cover * _STEPS).astype(np.int64).tolist():
        model.at_least(Linear(dict(zip(take.values(), line, strict=True))), _STEPS)

    def read(_: Solution, victims: Sequence[int]) -> Choice | None:
        verdict = problem.judge(victims)
        return verdict if isinstance(verdict, Choice) else None

    return read
