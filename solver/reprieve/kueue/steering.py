"""What becomes of a preemptor under the protections of PreemptionPolicies, while our controller acts.

It asks the controller's own judgement, for a request that need not be in the cluster and at any moment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from reprieve.common.lazy import cached_property
from reprieve.contract.giving_way import soft_breaches
from reprieve.contract.options import Options
from reprieve.contract.protections import Protection
from reprieve.contract.reporting import starts
from reprieve.engine import Task
from reprieve.engine.softening import softened
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.request import Request
from reprieve.measures.candidates import Candidates
from reprieve.search.problem import Choice, Cutoff
from reprieve_models import Notice, Plan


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
        judgement = Attempt.imagined(self.request, self.now, self.protections, self.time_limit).judge()
        if judgement.barrier:
            outcome = Choice("unknown" if judgement.reason == "time-limit" else "blocked")
            return self._task.terms.report.plan(outcome, "optimal")
        return judgement.ours if judgement.protects else None

    def has_way(self) -> bool | None:
        """Whether it starts; or, if Kueue finds no victims, whether a plan exists. None if time ran out."""
        if starts(self.kueue):
            outcome = (self.instead or self.kueue).outcome
        else:
            cutoff = Cutoff.after(self.time_limit)
            outcome = softened(self._task, cutoff).best(cutoff).outcome
        return None if outcome == "unknown" else outcome != "blocked"

    def giving_way(self, plan: Plan) -> list[Notice]:
        """Return a notice for each soft protection that a plan breaks."""
        rows = self.decision.rows(each.name for each in plan.victims)
        return list(soft_breaches(self.protections, self.candidates, rows))


def breaks_a_protection(plan: Plan) -> bool:
    return any(each.rule == "protection" for each in plan.violations)
