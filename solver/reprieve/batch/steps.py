"""This module finds the plans of one workload in a batch: its best taken alone, and then all the others."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reprieve.cluster import Cluster, decide, state_of
from reprieve.contract.options import Options
from reprieve.contract.protections import Spared
from reprieve.contract.reporting import choice_of
from reprieve.engine import Task
from reprieve.measures.objectives import NOTHING
from reprieve.schedulers import part_of
from reprieve.search.bounds import Budget, CandidatePool, budget_after, narrow
from reprieve.search.passes import LIKENESS, ONE_NODE
from reprieve.search.problem import Choice, Cutoff, NoPlan, Problem
from reprieve_models import InputError, Plan


class BatchBound(NamedTuple):
    """A lower bound on the evictions of a batch, and the victims of the relaxation that gave it."""

    victims: float = 0
    """Infinite if these workloads cannot all start."""
    guess: Collection[str] = ()


def _no_rivals(cluster: Cluster, plan: Plan, cutoff: Cutoff) -> Plan:
    raise InputError("these are worked out for Kueue only", field="rivals")


@dataclass(frozen=True)
class Batching:
    """What a scheduler knows about several pending workloads at once."""

    bound: Callable[[Cluster, Sequence[str], Cutoff], BatchBound] = lambda *_: BatchBound()
    rivals: Callable[[Cluster, Plan, Cutoff], Plan] = _no_rivals


def batching_of(cluster: Cluster) -> Batching:
    return part_of(state_of(cluster).scheduler, "batch") or Batching()


class Step:
    """The decision for one workload of a batch, in the state that the earlier plans leave."""

    def __init__(
        self, cluster: Cluster, name: str, admitted: Sequence[str], options: Options, cutoff: Cutoff
    ) -> None:
        decision = decide(cluster, name)
        earlier = Spared("of those that the batch has admitted", decision.rows(admitted))
        self._task = Task(decision, replace(options, protections=(*options.protections, earlier)))
        self.plan = self._task.optimal(cutoff)
        self.exhaustive = self.plan.proof == "optimal"
        """Whether `others` leaves out no plan. Of the placements of one set of victims it has only one."""

    def others(self, most: int | None, favoured: Collection[str], cutoff: Cutoff) -> Iterator[Plan]:
        """Yield the other plans with no spare victim and at most `most` new ones, the promising first."""
        terms, own = self._task.terms, choice_of(self.plan)
        off = terms.options.passes_off | {LIKENESS, ONE_NODE}
        options = replace(terms.options, counts=own.counts, passes_off=off)
        budget, rows = self._budget(most, cutoff), terms.decision.rows(favoured)
        seen = {_identity(own)}
        for problems in terms.decision.problems(options, Cutoff(cutoff.deadline, most)):
            for problem in problems:
                for choice in self._choices(problem, budget, rows, cutoff):
                    self.exhaustive &= choice.placement is None
                    if _identity(choice) not in seen and self._is_lean(choice, cutoff):
                        seen.add(_identity(choice))
                        yield terms.report.plan(choice, "optimal", baseline=self.plan.baseline)

    def _budget(self, most: int | None, cutoff: Cutoff) -> Budget:
        terms = self._task.terms
        budget, costs = list(terms.budget(cutoff)), terms.report.costs
        if most is not None:
            budget.append((costs["victims"], most))
        if terms.options.guard and not terms.baseline:
            lowest = self.plan.measures["priority"]
            budget.append((costs["priority"], NOTHING if lowest is None else int(lowest)))
        return budget

    def _choices(
        self, problem: Problem, budget: Budget, favoured: Sequence[int], cutoff: Cutoff
    ) -> Iterator[Choice]:
        size = self._task.terms.report.candidates.size[problem.rows]
        order = np.lexsort((-size, ~np.isin(problem.rows, favoured)))
        everyone = CandidatePool.of(problem.rows, problem.cover).only(order)
        stack: list[tuple[tuple[int, ...], CandidatePool, bool]] = [((), everyone, True)]
        while stack:
            cutoff.check_time()
            taken, pool, is_new = stack.pop()
            if (left := budget_after(budget, taken)) is None:
                continue
            verdict = problem.judge(taken) if is_new else NoPlan.SHORT
            self.exhaustive &= verdict is not NoPlan.UNSURE
            if isinstance(verdict, Choice):
                yield verdict
                continue
            rest = None if verdict is NoPlan.DEAD else narrow(pool, left, frozenset())
            if rest and len(rest.rows):
                stack.append((taken, rest.only(np.arange(1, len(rest.rows))), False))
                stack.append(((*taken, int(rest.rows[0])), rest.after(0), True))

    def _is_lean(self, choice: Choice, cutoff: Cutoff) -> bool:
        """Whether the choice is legal, and would not be with any one of its victims spared."""
        terms = self._task.terms
        smaller = (terms.without(choice, spared, cutoff) for spared in choice.victims)
        return not terms.violations(choice) and all(map(terms.violations, smaller))


def _identity(choice: Choice) -> object:
    return frozenset(choice.victims), repr((choice.flavors, choice.placement)), choice.node
