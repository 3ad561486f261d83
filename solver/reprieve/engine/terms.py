"""This module gathers all that a plan must keep to: the rules, the options, the guard and the protections."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Decision, Extended
from reprieve.contract.options import Options
from reprieve.contract.protections import Bound, bounds_of
from reprieve.contract.reporting import Reporter, proposal_of
from reprieve.measures.objectives import PRESETS
from reprieve.search.bounds import Budget, budget_within
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Cutoff
from reprieve.search.work import Work
from reprieve_models import InputError, Violation

_PRESET_OF = {measure: name for name, preset in PRESETS.items() for measure in preset.no_worse}
"""A broken limit is named after the preset that sets it."""


class PlanTerms:
    """The conditions that a plan must meet in one decision, and the check of a choice against them."""

    def __init__(self, decision: Decision, options: Options) -> None:
        """Raise `PluginError` if a measure or a protection fails."""
        self.decision = decision.under(options) if isinstance(decision, Extended) else decision
        self.report = Reporter(self.decision, options.weights, options.objective.added)
        for name in options.objective.measures:
            if name not in self.report.costs:
                raise InputError(f"{decision.scheduler} has no measure {name!r}", field="objective")
        self.bounds = [each for one in options.protections for each in bounds_of(one, self.report.candidates)]
        self.options = replace(options, greedy_barred=True) if self._greedy_breaks_protections else options

    @cached_property
    def _greedy_breaks_protections(self) -> list[Violation]:
        return self._broken_protections(self.decision.greedy()) if self.bounds else []

    @cached_property
    def greedy_violations(self) -> list[Violation]:
        greedy = self.decision.greedy()
        return self.decision.violations(greedy) + self._greedy_breaks_protections if greedy.admits else []

    @cached_property
    def baseline(self) -> Choice | None:
        """The greedy's answer, when that is a legal plan and keeps the protections."""
        greedy = self.decision.greedy()
        return greedy if greedy.admits and not self.greedy_violations else None

    @cached_property
    def limits(self) -> dict[str, int]:
        """The most that a plan may have in each measure that is limited."""
        limits = self._baseline_limits
        if self._cap is None:
            return limits
        return limits | {"lost-work": min(self._cap, limits.get("lost-work", self._cap))}

    @cached_property
    def _cap(self) -> int | None:
        """The option `most_lost_work`, in the measure's integer steps."""
        most, cost = self.options.most_lost_work, self.report.costs["lost-work"]
        return None if most is None else min(round(most * (cost.scale or 1)), int(cost.each.sum()))

    @cached_property
    def _baseline_limits(self) -> dict[str, int]:
        """The measures that are held to the baseline's values."""
        names = [*(self.decision.guarded if self.options.guard else ()), *self.options.objective.no_worse]
        values = self.report.values(self.baseline) if names and self.baseline else {}
        limits = {name: values[name] for name in names if name in values}
        if "toll" in limits:
            # Each victim's toll is rounded by up to half a step, which must not bar a plan that ties.
            limits["toll"] += values["victims"]
        return limits

    def violations(self, choice: Choice) -> list[Violation]:
        """Return the rules that a choice breaks; if there are none, the options that it breaks."""
        if broken := self.decision.violations(choice):
            return broken
        values, costs = self.report.values(choice), self.report.costs
        over = [
            Violation(
                rule="guard" if name in self.decision.guarded else _PRESET_OF[name],
                message=f"{name} is {costs[name].shown(values[name])}, "
                f"above the scheduler's {costs[name].shown(limit)}",
            )
            for name, limit in self._baseline_limits.items()
            if values[name] > limit
        ]
        if self._cap is not None and values["lost-work"] > self._cap:
            lost, most = costs["lost-work"].shown(values["lost-work"]), self.options.most_lost_work
            over.append(
                Violation(rule="max-lost-work", message=f"lost-work is {lost}, above the {most} allowed")
            )
        return self.decision.broken_options(choice, self.options) + over + self._broken_protections(choice)

    def without(self, choice: Choice, spared: str, cutoff: Cutoff) -> Choice:
        """Return the choice with one victim left running, and its pods placed anew."""
        victims = tuple(each for each in choice.victims if each != spared)
        proposal = proposal_of(choice._replace(victims=victims, placement=None))
        return self.decision.completed(proposal, cutoff)

    def broken_bounds(self, choice: Choice) -> list[Bound]:
        rows = self.decision.rows(choice.victims) if self.bounds else []
        return [each for each in self.bounds if each.is_broken_by(rows)]

    def _broken_protections(self, choice: Choice) -> list[Violation]:
        return [
            each.violation(self.decision.rows(choice.victims), self.report.candidates)
            for each in self.broken_bounds(choice)
        ]

    def incumbent(
        self, objective: Sequence[str], bounds: Iterable[Bound], cutoff: Cutoff, work: Work | None = None
    ) -> Incumbent:
        """Return an empty incumbent. To the search, a protection's bound is one more limited measure."""
        costs, limits = dict(self.report.costs), dict(self.limits)
        for number, each in enumerate(bounds):
            name = f"bound, {number}"  # No measure has a comma in its name.
            costs[name], limits[name] = each.cost(name, self.report.candidates), each.at_most
        return Incumbent(costs, objective, limits, cutoff, self.options.passes_off, work or Work())

    def budget(self, cutoff: Cutoff) -> Budget:
        empty = self.incumbent((), self.bounds, cutoff)
        return budget_within(empty.costs, empty.limits)
