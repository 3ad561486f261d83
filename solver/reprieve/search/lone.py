"""Most decisions need only one victim. This module finds the best such plan by sorting, for all measures."""

from math import inf

import numpy as np

from reprieve.search.bounds import MARGIN
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, NoPlan, Problem

_MOST_TRIES = 8
"""The most single victims that are judged in one problem, before it is left to the full search."""


def try_lone_victims(problem: Problem, best: Incumbent) -> float:
    """Offer the best plan with one victim. Return a lower bound on the victims of any better plan."""
    costs, rows = best.costs, problem.rows
    if best.objective[0] != "victims" or not len(problem.cover):
        return 0
    if np.count_nonzero(costs["victims"].each.take(rows)) < len(rows):
        return 0
    rows = rows[np.minimum.reduce(problem.cover) >= 1 - MARGIN]
    for name, limit in best.limits.items():
        if len(rows):
            rows = rows[costs[name].each[rows] <= limit]
    if not len(rows):
        return 2
    values = [costs[name].each[rows] for name in best.objective]
    for position in np.lexsort(values[::-1])[:_MOST_TRIES].tolist():
        if not best.beaten_by_values([each.item(position) for each in values]):
            return inf
        best.work.nodes += 1
        victims = [rows.item(position)]
        verdict = problem.judge(victims)
        if isinstance(verdict, Choice):
            best.offer(verdict, victims)
            return inf
        if verdict is NoPlan.UNSURE:
            return 0
    return 2 if len(rows) <= _MOST_TRIES else 0
