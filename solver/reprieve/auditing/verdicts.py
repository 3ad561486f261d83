"""This module is the last step of an audit's verdict, which is the same for every scheduler.

A scheduler finds the state in which a decision was made. The functions here search that state for the best
plan, and write the outcome into the decision: its verdict, what a smaller plan spares, or a doubt.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from reprieve.auditing.costs import device_hours, weighted_hours
from reprieve.auditing.scheduler import AuditConfig
from reprieve.contract.decision import Decision
from reprieve.contract.options import Options
from reprieve.engine import Task
from reprieve.measures.objectives import costs_of
from reprieve.search.problem import Cutoff
from reprieve_models import AuditedDecision, Notice, Plan
from reprieve_models.findings import Alternative, Eviction, Judgement, Saving

NOT_REPLAYED = "not-replayed"
"""The code of the note on a decision for which no state could be rebuilt."""
SUSPECTED = "suspected"
"""The code of a note that names a rule which a decision may have broken."""
PROTECTED_VICTIM = "protected-victim"
"""The code of the note, and of the finding, that the scheduler evicted what a hard protection covers."""
UNPROVEN = "A smaller plan was neither found nor ruled out."


def best_plan(state: Decision, options: Options) -> Plan:
    return Task(state, options).optimal(Cutoff.after(options.time_limit))


def gain_of(plan: Plan, victims: Collection[str], state: Decision, options: Options) -> float:
    """Return by how much a plan is below the recorded victims, in the first measure of the objective."""
    first, ours = (
        options.objective.measures[0],
        [each.name for each in plan.victims if not each.already_evicted],
    )
    if first == "victims":
        return len(victims) - len(ours)
    cost = costs_of(state.candidates(options.weights), options.objective.added).get(first)
    return (cost.of(state.rows(victims)) - cost.of(state.rows(ours))) / (cost.scale or 1) if cost else 0.0


def none_better(config: AuditConfig) -> str:
    return f"No legal plan within the guard {is_better(config)}."


def is_better(config: AuditConfig) -> str:
    """Say what a better plan does, to follow "no legal plan"."""
    return "evicts fewer" if config.is_for_fewest else f"is better by the objective {config.objective}"


def updated(decision: AuditedDecision, **fields: Any) -> AuditedDecision:
    return decision.model_copy(update=fields)


def concluded(
    decision: AuditedDecision,
    verdict: Judgement,
    why: str,
    remarks: Iterable[Notice] = (),
    code: str | None = None,
    **fields: Any,
) -> AuditedDecision:
    """Give a verdict. `why` becomes the first note, under the verdict's own name unless `code` is given."""
    notes = [Notice(code=code or verdict, message=why), *remarks, *decision.notes]
    return updated(decision, verdict=verdict, notes=notes, **fields)


def doubted(decision: AuditedDecision, doubt: Notice) -> AuditedDecision:
    """Withdraw a verdict. What was proven becomes merely possible."""
    suspicions = [
        Notice(code=SUSPECTED, message=f"It seems to break rule {each.rule}: {each.message}.")
        for each in decision.violations
    ]
    notes = [doubt, *suspicions, *(each for each in decision.notes if each.code != decision.verdict)]
    savings = [each.model_copy(update={"certainty": "possible"}) for each in decision.savings]
    return updated(
        decision, verdict="uncertain", notes=notes, violations=[], sufficient=None, savings=savings
    )


def alternative_of(plan: Plan, evictions: list[Eviction]) -> Alternative:
    """Return a plan as the report shows it. `evictions` are its new victims, with what each would lose."""
    shown = {name: getattr(plan, name) for name in ("victims", "flavors", "counts", "placement", "node")}
    return Alternative(**shown, evictions=evictions)


def saving_of(theirs: Sequence[Eviction], ours: Sequence[Eviction]) -> Saving:
    """Return what is spared by making our evictions in place of the scheduler's."""
    return Saving(
        certainty="proven",
        evictions=len(theirs) - len(ours),
        gpu_hours=weighted_hours(theirs) - weighted_hours(ours),
        device_hours=device_hours(theirs) - device_hours(ours),
    )
