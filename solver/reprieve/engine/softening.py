"""This module asks the search how far the soft protections of one decision have to give way."""

from collections.abc import Sequence
from dataclasses import replace

from reprieve.contract.decision import QuotaChangeDecision
from reprieve.contract.giving_way import given_way
from reprieve.contract.protections import Bound, Protection, bounds_of, hard_ones, is_soft
from reprieve.engine.task import Task
from reprieve.measures.objectives import Objective
from reprieve.search.problem import Cutoff

_SHARE = 0.6
"""The part of the time that is left which the trials may use. The rest is for the plan itself."""


def softened(task: Task, cutoff: Cutoff) -> Task:
    """Return the task with its soft protections loosened as far as a plan needs, and no further."""
    terms = task.terms
    in_play = [each.protection for each in terms.bounds]
    if not any(map(is_soft, in_play)):
        return task
    protections = [each for each in terms.options.protections if any(each is one for one in in_play)]
    trials = _Trials(task, cutoff.part(_SHARE))
    kept = given_way(protections, trials.has_plan)
    return Task(terms.decision, replace(terms.options, protections=kept, greedy_barred=False))


class _Trials:
    """Finds out whether there is any plan within some protections. A plan that was found is tried first."""

    def __init__(self, task: Task, cutoff: Cutoff) -> None:
        self._decision, self._cutoff = task.terms.decision, cutoff
        plain = Objective(("victims",))
        self._options = replace(task.terms.options, objective=plain, guard=False, greedy_barred=False)
        self._candidates = task.terms.report.candidates
        self._least_excess: float | None = None
        self._bounds: dict[int, tuple[Protection, list[Bound]]] = {}
        """By the identity of a protection, which need not be hashable.

        It is kept so that its id stays its own.
        """
        self._is_quota_change = isinstance(self._decision, QuotaChangeDecision)
        greedy, unprotected = (
            self._decision.greedy(),
            Task(self._decision, replace(self._options, protections=())),
        )
        is_plan = greedy.admits and not self._is_quota_change and not unprotected.violations(greedy)
        self._known = [set(self._decision.rows(greedy.victims))] if is_plan else []
        """The victims of each plan that was found."""

    def has_plan(self, protections: Sequence[Protection]) -> bool:
        if any(all(self._keeps(victims, each) for each in protections) for victims in self._known):
            return True
        plan = Task(self._decision, replace(self._options, protections=tuple(protections))).best(self._cutoff)
        if self._is_quota_change:
            return (plan.measures["excess"] or 0) <= self._excess()
        if plan.outcome not in ("fits", "preempt"):
            return False
        self._known.append(set(self._decision.rows(each.name for each in plan.victims)))
        return True

    def _keeps(self, victims: set[int], protection: Protection) -> bool:
        if id(protection) not in self._bounds:
            self._bounds[id(protection)] = protection, list(bounds_of(protection, self._candidates))
        bounds = self._bounds[id(protection)][1]
        return all(len(victims.intersection(each.rows.tolist())) <= each.at_most for each in bounds)

    def _excess(self) -> float:
        """A quota change always has a plan. Only one that leaves no more excess than need be counts."""
        if self._least_excess is None:
            options = replace(self._options, protections=hard_ones(self._options.protections))
            self._least_excess = Task(self._decision, options).best(self._cutoff).measures["excess"] or 0
        return self._least_excess
