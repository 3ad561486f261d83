"""This module asks the search how far the soft protections of one decision have to give way."""

import time
from collections.abc import Sequence
from dataclasses import replace

from reprieve.contract.decision import QuotaChangeDecision
from reprieve.contract.giving_way import given_way
from reprieve.contract.protections import Protection, hard_ones, is_soft
from reprieve.contract.reporting import choice_of
from reprieve.engine.task import Task
from reprieve.measures.objectives import Objective
from reprieve.search.problem import Choice, Cutoff

_SHARE = 0.6
"""The part of the time that is left which the trials may use. The rest is for the plan itself."""


def softened(task: Task, cutoff: Cutoff) -> Task:
    """Return the task with its soft protections loosened as far as a plan needs, and no further."""
    terms = task.terms
    in_play = [each.protection for each in terms.bounds]
    if not any(map(is_soft, in_play)):
        return task
    protections = [each for each in terms.options.protections if any(each is one for one in in_play)]
    trials = _Trials(task, Cutoff(time.monotonic() + _SHARE * cutoff.seconds_left()))
    kept = given_way(protections, trials.has_plan)
    return Task(terms.decision, replace(terms.options, protections=kept, greedy_barred=False))


class _Trials:
    """Finds out whether there is any plan within some protections. A plan that was found is tried first."""

    def __init__(self, task: Task, cutoff: Cutoff) -> None:
        self._decision, self._cutoff = task.terms.decision, cutoff
        plain = Objective(("victims",))
        self._options = replace(task.terms.options, objective=plain, guard=False, greedy_barred=False)
        greedy = self._decision.greedy()
        self._known: list[Choice] = [greedy] if greedy.admits else []
        self._least_excess: float | None = None

    def has_plan(self, protections: Sequence[Protection]) -> bool:
        task = Task(self._decision, replace(self._options, protections=tuple(protections)))
        is_quota_change = isinstance(self._decision, QuotaChangeDecision)
        if not is_quota_change and any(not task.violations(each) for each in self._known):
            return True
        plan = task.best(self._cutoff)
        if is_quota_change:
            return (plan.measures["excess"] or 0) <= self._excess()
        if plan.outcome not in ("fits", "preempt"):
            return False
        self._known.append(choice_of(plan))
        return True

    def _excess(self) -> float:
        """A quota change always has a plan. Only one that leaves no more excess than need be counts."""
        if self._least_excess is None:
            options = replace(self._options, protections=hard_ones(self._options.protections))
            self._least_excess = Task(self._decision, options).best(self._cutoff).measures["excess"] or 0
        return self._least_excess
