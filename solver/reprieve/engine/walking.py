"""This heuristic takes candidates in a given order until there is room, and gives back the spare ones."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from reprieve.engine.terms import PlanTerms
from reprieve.search.bounds import Budget, CandidatePool, budget_after, narrow
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Choice, Cutoff, NoPlan, Problem


def walk(terms: PlanTerms, key: Callable[[int], Any], cutoff: Cutoff) -> Choice | None:
    """Walk each choice of flavors and place once, and return the best plan by the objective."""
    best = terms.incumbent(terms.options.objective.measures, terms.bounds, Cutoff(cutoff.deadline))
    draining, budget = terms.report.candidates.draining, best.budget()
    with suppress(OutOfTimeError):
        for problems in terms.decision.problems(terms.options, cutoff):
            for problem in problems:
                if pool := narrow(CandidatePool.of(problem.rows, problem.cover), budget, frozenset()):
                    rows = pool.rows.tolist()
                    order = sorted(range(len(rows)), key=lambda at: (not draining[rows[at]], key(rows[at])))
                    if found := _take(problem, pool.only(np.array(order, dtype=np.int64)), budget, cutoff):
                        best.offer(*_give_back(problem, *found))
            if best.choice:
                break
    return best.choice


def _take(
    problem: Problem, pool: CandidatePool, budget: Budget, cutoff: Cutoff
) -> tuple[Choice, list[int]] | None:
    taken: list[int] = []
    covered = np.zeros(len(pool.cover))
    verdict = NoPlan.SHORT if len(covered) else problem.judge(taken)
    for row, cover in zip(pool.rows.tolist(), pool.cover.T, strict=True):
        if isinstance(verdict, Choice):
            break
        cutoff.check_time()
        short = covered < 1
        helps = cover[short].any() or not short.any()
        if helps and budget_after(budget, [*taken, row]) is not None:
            verdict = problem.judge([*taken, row])
            if verdict is not NoPlan.DEAD:
                taken.append(row)
                covered += cover
    return (verdict, taken) if isinstance(verdict, Choice) else None


def _give_back(problem: Problem, choice: Choice, taken: list[int]) -> tuple[Choice, list[int]]:
    for row in taken[::-1]:
        fewer = [each for each in taken if each != row]
        if isinstance(verdict := problem.judge(fewer), Choice):
            choice, taken = verdict, fewer
    return choice, taken
