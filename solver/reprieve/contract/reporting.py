"""This module turns the search's `Choice` into the `Plan` that users see, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Decision, Identity
from reprieve.measures.objectives import Measure, costs_of
from reprieve.search.problem import Choice
from reprieve_models import Notice, Plan, Proposal, Victim


class Reporter:
    """The maker of one decision's plans, which measures each choice and describes its victims."""

    def __init__(
        self, decision: Decision, weights: Mapping[str, float], added: Sequence[Measure] = ()
    ) -> None:
        self._decision = decision
        self.candidates = decision.candidates(weights)
        self.costs = costs_of(self.candidates, added)
        self._values: dict[tuple[str, ...], Mapping[str, int]] = {}

    def values(self, choice: Choice) -> Mapping[str, int]:
        return self._measured(choice.victims)

    def _measured(self, names: tuple[str, ...]) -> Mapping[str, int]:
        if names not in self._values:
            rows = self._decision.rows(names)
            self._values[names] = {name: cost.of(rows) for name, cost in self.costs.items()}
        return self._values[names]

    def warnings(self, choice: Choice) -> list[Notice]:
        return [*self._notices, *self._decision.remarks(choice)]

    @cached_property
    def _notices(self) -> list[Notice]:
        return self._decision.notices()

    def plan(
        self,
        choice: Choice,
        produced_by: str,
        notes: Sequence[Notice] = (),
        brief: bool = False,
        **fields: Any,
    ) -> Plan:
        """`notes` follow the decision's own warnings. A `brief` plan has only what a comparison reads."""
        decision, details = self._decision, self._decision.details(choice)
        rows = decision.rows(names := tuple([each.name for each in details.victims]))
        values = self._measured(names)
        measures = {name: cost.shown(values[name]) for name, cost in self.costs.items()}
        return Plan(
            workload=decision.workload,
            now=decision.now,
            scheduler=decision.scheduler,
            produced_by=produced_by,
            outcome=choice.outcome,
            victims=list(map(self._victim, details.victims, rows)),
            flavors=choice.flavors,
            counts=dict(choice.counts),
            contested=list(details.contested),
            placement=choice.placement,
            node=choice.node,
            fair_shares=list(details.fair_shares),
            measures={**measures, **details.measures},
            scheduler_would_admit=not brief and decision.would_admit(choice),
            warnings=[*(() if brief else self.warnings(choice)), *notes],
            **details.fields,
            **fields,
        )

    def _victim(self, identity: Identity, row: int) -> Victim:
        candidates, lost = self.candidates, self.costs["lost-work"]
        return Victim(
            name=identity.name,
            uid=identity.uid,
            queue=identity.queue,
            priority=candidates.priority.item(row),
            reason=identity.reason,
            already_evicted=candidates.draining.item(row),
            size=candidates.size.item(row),
            running_s=candidates.running_s.item(row),
            lost_work=lost.shown(lost.of([row])) or 0.0,
            pod=identity.pod,
            gpus=identity.gpus,
        )


def proposal_of(choice: Choice) -> Proposal:
    return Proposal(
        victims=list(choice.victims),
        flavors=choice.flavors,
        counts=dict(choice.counts),
        placement=choice.placement,
        node=choice.node,
        moves={name: each for name, each in choice.moves.items() if name in choice.victims},
    )


def choice_of(plan: Plan) -> Choice:
    victims = tuple(each.name for each in plan.victims)
    moves = {each.name: each.placement for each in plan.moves}
    return Choice(plan.outcome, victims, plan.flavors, plan.counts, plan.placement, plan.node, moves)


def starts(greedy: Plan) -> bool:
    """Whether the scheduler acts on its nomination, which its last check of the fit can prevent."""
    return greedy.outcome != "blocked" and not any(each.rule in ("K3", "K6") for each in greedy.violations)
