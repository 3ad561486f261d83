"""What becomes of a preemptor under the protections of PreemptionPolicies, while our controller acts.

This predicts `Attempt.judge`, for a request that need not be in the cluster and at any moment.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from reprieve.common.lazy import cached_property
from reprieve.contract.giving_way import GAVE_WAY, soft_breaches
from reprieve.contract.options import Options
from reprieve.contract.protections import Protection, bounds_of, hard_ones
from reprieve.contract.reporting import starts
from reprieve.engine import Task
from reprieve.engine.softening import softened
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.request import Request
from reprieve.measures.candidates import Candidates
from reprieve.measures.objectives import parse_objective
from reprieve.search.problem import Choice, Cutoff
from reprieve_models import Notice, Plan

_OBJECTIVE = "careful"
"""The controller's objective where no policy gives one."""


@dataclass(frozen=True, eq=False)
class Steering:
    """One preemptor under some protections at one moment."""

    request: Request
    now: datetime
    protections: Sequence[Protection]
    time_limit: float

    @cached_property
    def decision(self) -> KueueDecision:
        return KueueDecision(self.request, self.now, [])

    @cached_property
    def candidates(self) -> Candidates:
        return self.decision.candidates({})

    @cached_property
    def _task(self) -> Task:
        return Task(self.decision, Options(protections=tuple(self.protections)))

    @cached_property
    def kueue(self) -> Plan:
        """Kueue's own choice, with each protection that it breaks among its violations."""
        return self._task.greedy()

    @cached_property
    def instead(self) -> Plan | None:
        """The plan that replaces Kueue's, or None if that one stands.

        If its outcome is not `preempt`, the controller holds the preemptor.
        """
        if not (starts(self.kueue) and breaks_a_protection(self.kueue)):
            return None
        cutoff = Cutoff(time.monotonic() + self.time_limit)
        policy = self.request.snapshot.policies.objective(self.request.queue.name, has_flag=False)
        objective = (policy and policy.spec.objective) or _OBJECTIVE
        tried = [ours := self._best(objective, "auto", cutoff)]
        if ours.flavors != self.kueue.flavors and (ours.measures.get("victims") or 0) > 1:
            tried = [min(self._best(objective, "keep", cutoff), ours, key=_breaches)]
        if not _is_usable(tried[0]):
            tried = [self._best(_OBJECTIVE, flavors, cutoff) for flavors in ("keep", "any")]
        if best := min(filter(_is_usable, tried), key=_breaches, default=None):
            return best if breaks_a_protection(best.baseline or self.kueue) else None
        rows = self.decision.rows(each.name for each in self.kueue.victims)
        hard = (each for one in hard_ones(self.protections) for each in bounds_of(one, self.candidates))
        if not any(each.is_broken_by(rows) for each in hard):
            return None
        is_late = any(each.outcome == "unknown" for each in tried)
        return self._task.terms.report.plan(Choice("unknown" if is_late else "blocked"), "optimal")

    def has_way(self) -> bool | None:
        """Whether it starts; or, if Kueue finds no victims, whether a plan exists. None if time ran out."""
        if starts(self.kueue):
            outcome = (self.instead or self.kueue).outcome
        else:
            outcome = self._best("fewest", "auto", Cutoff(time.monotonic() + self.time_limit)).outcome
        return None if outcome == "unknown" else outcome != "blocked"

    def giving_way(self, plan: Plan) -> list[Notice]:
        """Return a notice for each soft protection that a plan breaks."""
        rows = self.decision.rows(each.name for each in plan.victims)
        return list(soft_breaches(self.protections, self.candidates, rows))

    def _best(self, objective: str, flavors: str, cutoff: Cutoff) -> Plan:
        options = Options(parse_objective(objective), flavors=flavors, protections=tuple(self.protections))
        plan = softened(Task(self.decision, options), cutoff).best(cutoff)
        return plan.model_copy(update={"warnings": [*plan.warnings, *self.giving_way(plan)]})


def breaks_a_protection(plan: Plan) -> bool:
    return any(each.rule == "protection" for each in plan.violations)


def _is_usable(plan: Plan) -> bool:
    return plan.outcome == "preempt" and bool(plan.scheduler_would_admit) and not plan.violations


def _breaches(plan: Plan) -> int:
    return sum(each.code == GAVE_WAY for each in plan.warnings)
