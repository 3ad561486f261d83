"""This module works out what a smaller plan would have spared, in one state and across several."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from reprieve.auditing.scheduler import AuditConfig
from reprieve.auditing.verdicts import saving_of
from reprieve.engine import Task
from reprieve.kueue.auditing.parties import evictions_of
from reprieve.kueue.auditing.protections import best_protecting, keeps_protections
from reprieve.kueue.auditing.states import CandidateState
from reprieve_models import AuditedDecision, Plan
from reprieve_models.findings import Certainty, Eviction, Saving

_SPARED = attrgetter("evictions")
_NOTHING = saving_of([], [])
_Flavors = Literal["same", "other"]


@dataclass(frozen=True)
class Optimum:
    """An optimum holds the best plans for a past decision in one state.

    They obey the guard, so they reach no higher priority than Kueue's choice did. They also keep the
    protections of the policies, and are `blocked` where no plan does.
    """

    same: Plan
    """The best plan with Kueue's flavors."""
    anywhere: Plan
    """The best plan with any flavors that the queue allows.

    This is `same` unless other flavors evict fewer.
    """
    skipped: bool
    """Kueue's scan began at a later flavor, so it never weighed all that `anywhere` may use."""
    proven: bool
    state: CandidateState
    """Where the plans were made."""
    config: AuditConfig

    @classmethod
    def of(cls, state: CandidateState, config: AuditConfig) -> "Optimum":
        same = anywhere = best_protecting(state, config.options)
        if anywhere.flavors != state.decision.greedy().flavors:
            same = best_protecting(state, replace(config.options, flavors="keep"))
        proven = all(each.proof == "optimal" or _is_barred(each) for each in (same, anywhere))
        anywhere = min(same, anywhere, key=evictions_in)
        return cls(same, anywhere, bool(state.first_flavor), proven, state, config)

    def carried_to(self, state: CandidateState) -> "Optimum | None":
        """Return these plans as they stand in another state, if they do. A check costs less than a search."""
        snapshot, options = state.request.snapshot, self.config.options
        checks = [(self.same, replace(options, flavors="keep"))]
        checks += [] if self.anywhere is self.same else [(self.anywhere, options)]
        for plan, limits in checks:
            if plan.outcome not in ("fits", "preempt"):
                return None
            draining = (snapshot.holding(each.name) for each in plan.victims if each.already_evicted)
            if not all(each and each.draining for each in draining):
                return None
            if not (Task(state.decision, limits).check(plan).legal and keeps_protections(state, plan)):
                return None
        return replace(self, skipped=bool(state.first_flavor))

    @property
    def open_to_kueue(self) -> Plan:
        return self.same if self.skipped else self.anywhere

    def saving(self, decision: AuditedDecision, plan: Plan) -> Saving:
        """Return what one of these plans spares, which is nothing unless it evicts fewer than Kueue did."""
        is_smaller = evictions_in(plan) < len(decision.evictions)
        return saving_of(decision.evictions, self.evictions(plan)) if is_smaller else _NOTHING

    def evictions(self, plan: Plan) -> list[Eviction]:
        return list(evictions_of(plan, self.state.request.snapshot, self.state.decision.now, self.config))


def sufficient(decision: AuditedDecision, optima: Sequence[Optimum]) -> list[Eviction] | None:
    """Return the evictions of the plan that spares least over all states, if it spares any."""
    worst = max(optima, key=lambda each: evictions_in(each.open_to_kueue))
    is_smaller = evictions_in(worst.open_to_kueue) < len(decision.evictions)
    return worst.evictions(worst.open_to_kueue) if is_smaller else None


def savings_of(decision: AuditedDecision, optima: Sequence[Optimum]) -> list[Saving]:
    """The proven saving is the least over all states. The possible one is what the likeliest state adds."""
    proven = min((each.saving(decision, each.open_to_kueue) for each in optima), key=_SPARED)
    same = min((each.saving(decision, each.same) for each in optima), key=_SPARED)
    same, likeliest = proven if same.evictions == proven.evictions else same, optima[0]
    flavors: _Flavors = "same" if likeliest.anywhere is likeliest.same else "other"
    steps = [
        _beyond(_NOTHING, same, "proven", "same"),
        _beyond(same, proven, "proven", "other"),
        _beyond(proven, likeliest.saving(decision, likeliest.anywhere), "possible", flavors),
    ]
    return [each for each in steps if each.evictions > 0]


def evictions_in(plan: Plan) -> int:
    """Count the new evictions of a plan.

    A plan that does not admit the preemptor counts as worse than any that does.
    """
    admits = plan.outcome in ("fits", "preempt")
    return sum(not each.already_evicted for each in plan.victims) if admits else sys.maxsize


def _is_barred(plan: Plan) -> bool:
    """Whether it is proven that protections leave no plan."""
    return plan.outcome == "blocked" and any(each.code == "protected" for each in plan.warnings)


def _beyond(low: Saving, high: Saving, certainty: Certainty, flavors: _Flavors) -> Saving:
    """Return what the larger saving adds to the smaller."""
    return Saving(
        certainty=certainty,
        flavors=flavors,
        evictions=high.evictions - low.evictions,
        gpu_hours=high.gpu_hours - low.gpu_hours,
        device_hours=(high.device_hours or 0.0) - (low.device_hours or 0.0),
    )
