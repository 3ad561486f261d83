"""This module works out what a smaller plan would have spared, in one state and across several."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal, NamedTuple

from reprieve.auditing.scheduler import AuditConfig
from reprieve.auditing.verdicts import gain_of, saving_of
from reprieve.contract.options import Options
from reprieve.contract.reporting import choice_of
from reprieve.engine import Task
from reprieve.kueue.auditing.parties import evictions_of
from reprieve.kueue.auditing.protections import best_protecting, keeps_protections
from reprieve.kueue.auditing.states import CandidateState
from reprieve.kueue.cache.holdings import Holding
from reprieve_models import AuditedDecision, Plan, Victim
from reprieve_models.findings import Certainty, Eviction, Saving

_Flavors = Literal["same", "other"]


class _Gain(NamedTuple):
    """By how much a plan is better in the objective's first measure, and what it spares."""

    amount: float
    saving: Saving


_AMOUNT = attrgetter("amount")
_NOTHING = _Gain(0, saving_of([], []))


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

    This is `same` unless other flavors do better.
    """
    skipped: bool
    """Kueue's scan began at a later flavor, so it never weighed all that `anywhere` may use."""
    proven: bool
    state: CandidateState
    """Where the plans were made."""
    config: AuditConfig
    victims: Collection[str]
    """Those who were in fact evicted."""

    @classmethod
    def of(cls, state: CandidateState, config: AuditConfig, victims: Collection[str]) -> "Optimum":
        """Ties are broken only if a plan beats Kueue's, as no other is shown."""
        options = replace(config.options, only_if_better=True)
        same = anywhere = best_protecting(state, options)
        first = cls(same, anywhere, bool(state.first_flavor), same.proof == "optimal", state, config, victims)
        is_by_objective = same.objective[:1] == [options.objective.measures[0]]
        if first.proven and is_by_objective and first.gain(same) <= 0:
            return first
        if anywhere.flavors != state.decision.greedy().flavors:
            same = best_protecting(state, replace(options, flavors="keep"))
        proven = all(each.proof == "optimal" or _is_barred(each) for each in (same, anywhere))
        found = cls(same, anywhere, bool(state.first_flavor), proven, state, config, victims)
        return replace(found, anywhere=max(same, anywhere, key=found.gain))

    def carried_to(self, state: CandidateState) -> "Optimum | None":
        """Return these plans as they stand in another state, if they do. A check costs less than a search."""
        snapshot, options = state.request.snapshot, self.config.options
        checks = [(self.same, replace(options, flavors="keep"))]
        checks += [] if self.anywhere is self.same else [(self.anywhere, options)]
        for plan, limits in checks:
            if plan.outcome not in ("fits", "preempt"):
                return None
            if not all(_is_as_planned(each, snapshot.holding(each.name)) for each in plan.victims):
                return None
            if Task(state.decision, limits).violations(choice_of(plan)) or not keeps_protections(state, plan):
                return None
        return replace(self, skipped=bool(state.first_flavor))

    @property
    def open_to_kueue(self) -> Plan:
        return self.same if self.skipped else self.anywhere

    def gain(self, plan: Plan) -> float:
        """Return by how much one of these plans is better than what happened. Below 0, it is worse."""
        admits = plan.outcome in ("fits", "preempt")
        return gain_of(plan, self.victims, self.state.decision, self.config.options) if admits else -math.inf

    def spared(self, decision: AuditedDecision, plan: Plan) -> _Gain:
        """Return what one of these plans spares, which is nothing unless it is better than Kueue's."""
        gain = self.gain(plan)
        return _Gain(gain, saving_of(decision.evictions, self.evictions(plan))) if gain > 0 else _NOTHING

    def evictions(self, plan: Plan) -> list[Eviction]:
        return list(evictions_of(plan, self.state.request.snapshot, self.state.decision.now, self.config))


def first_only(options: Options) -> Options:
    """Return the options with only the first measure of the objective, which is all that a verdict needs."""
    return replace(options, objective=options.objective._replace(measures=options.objective.measures[:1]))


def least_sparing(optima: Sequence[Optimum]) -> Optimum | None:
    """Return the optimum that the proven saving rests on, if every state has a better plan than Kueue's."""
    worst = min(optima, key=lambda each: each.gain(each.open_to_kueue))
    return worst if worst.gain(worst.open_to_kueue) > 0 else None


def savings_of(decision: AuditedDecision, optima: Sequence[Optimum]) -> list[Saving]:
    """The proven saving is the least over all states. The possible one is what the likeliest state adds."""
    proven = min((each.spared(decision, each.open_to_kueue) for each in optima), key=_AMOUNT)
    same = min((each.spared(decision, each.same) for each in optima), key=_AMOUNT)
    same, likeliest = proven if same.amount == proven.amount else same, optima[0]
    flavors: _Flavors = "same" if likeliest.anywhere is likeliest.same else "other"
    return [
        *_beyond(_NOTHING, same, "proven", "same"),
        *_beyond(same, proven, "proven", "other"),
        *_beyond(proven, likeliest.spared(decision, likeliest.anywhere), "possible", flavors),
    ]


def evictions_in(plan: Plan) -> int:
    """Count the new evictions of a plan.

    A plan that does not admit the preemptor counts as worse than any that does.
    """
    admits = plan.outcome in ("fits", "preempt")
    return sum(not each.already_evicted for each in plan.victims) if admits else sys.maxsize


def _is_as_planned(victim: Victim, holding: Holding | None) -> bool:
    """Whether it is the same Workload, and is still leaving if the plan counts on that."""
    return holding is not None and holding.uid == victim.uid and holding.draining >= victim.already_evicted


def _is_barred(plan: Plan) -> bool:
    """Whether it is proven that protections leave no plan."""
    return plan.outcome == "blocked" and any(each.code == "protected" for each in plan.warnings)


def _beyond(less: _Gain, more: _Gain, certainty: Certainty, flavors: _Flavors) -> Iterator[Saving]:
    """Yield what the larger gain adds to the smaller, if it is larger."""
    low, high = less.saving, more.saving
    if more.amount > less.amount:
        yield Saving(
            certainty=certainty,
            flavors=flavors,
            evictions=high.evictions - low.evictions,
            gpu_hours=high.gpu_hours - low.gpu_hours,
            device_hours=(high.device_hours or 0.0) - (low.device_hours or 0.0),
        )
