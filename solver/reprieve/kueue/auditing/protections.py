"""This module holds an audit's smaller plans to the PreemptionPolicies that stood at each decision."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from reprieve.auditing.verdicts import PROTECTED_VICTIM, best_plan
from reprieve.contract.decision import Decision
from reprieve.contract.options import Options
from reprieve.contract.protections import Limit, Protection, breaches, hard_ones
from reprieve.engine import Task
from reprieve.kueue.auditing.states import CandidateState
from reprieve.kueue.preemption.protections import protections_of
from reprieve.measures.candidates import Candidates
from reprieve_models import Notice, Plan, Violation


@dataclass(frozen=True)
class _Guard:
    """The guard as a protection. The engine drops its own where Kueue's choice breaks a protection."""

    chosen: Sequence[int]
    name: str = "guard"

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        rows = [row for row in self.chosen if not candidates.draining[row]]
        yield Limit(candidates.priority > max(candidates.priority[rows], default=-float("inf")))
        yield Limit(candidates.own, int(candidates.own[rows].sum()))


def best_protecting(state: CandidateState, options: Options) -> Plan:
    """Return the best plan that is within the guard and keeps every protection, hard or soft."""
    decision, plan = state.decision, best_plan(state.decision, options)
    if keeps_protections(state, plan):
        return plan
    guard = _Guard(decision.rows(decision.greedy().victims))
    kept = replace(options, protections=(*protections_of(state.request.snapshot), guard))
    plan = best_plan(decision, kept)
    if plan.outcome in ("fits", "preempt") and not Task(decision, options).check(plan).legal:
        # Where Kueue's choice is barred, the engine also tries flavors that were not open to Kueue.
        return best_plan(decision, replace(kept, flavors="keep"))
    return plan


def keeps_protections(state: CandidateState, plan: Plan) -> bool:
    protections = list(protections_of(state.request.snapshot))
    return not broken_by(state.decision, protections, (each.name for each in plan.victims))


def protected_notes(state: CandidateState, victims: Iterable[str]) -> Iterator[Notice]:
    """Yield a note for each hard protection that Kueue's victims break."""
    for each in broken_by(state.decision, hard_ones(protections_of(state.request.snapshot)), victims):
        message = f"Kueue does not read protections, and its choice breaks one: {each.message}."
        yield Notice(code=PROTECTED_VICTIM, message=message)


def broken_by(
    decision: Decision, protections: Sequence[Protection], victims: Iterable[str]
) -> list[Violation]:
    return list(breaches(protections, decision.candidates({}), decision.rows(victims))) if protections else []
