"""Greedy, optimum and check for one decision, whichever scheduler it belongs to."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from reprieve.decision import Decision, Extended, Goal
from reprieve.options import Options
from reprieve.reporting import Reporter, choice_of
from reprieve.search.bounds import room_within
from reprieve.search.cpsat import ModelError
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Horizon
from reprieve.search.stages import Proofs, minimise
from reprieve_models import InputError, Notice, Plan, Proposal, Verdict, Violation

_WRAP_UP = 0.05
"""The part of the time left that is kept for sparing victims, the last check and the report."""


class Task:
    """A decision together with the caller's options."""

    def __init__(self, decision: Decision, options: Options, known: Choice | None = None) -> None:
        """`known` is a plan within the options, to start from in place of the baseline."""
        self._decision = decision.under(options) if isinstance(decision, Extended) else decision
        self._options, self._known = options, known
        self._report = Reporter(self._decision, options.weights)
        for name in options.objective.measures:
            if name not in self._report.costs:
                raise InputError(f"objective: {decision.scheduler} has no measure {name!r}")

    def greedy(self) -> Plan:
        return self._report.plan(self._decision.greedy(), "greedy", violations=self._greedy_violations)

    def optimal(self, horizon: Horizon) -> Plan:
        goal = self._goal(horizon)
        if goal is None:
            return self._cheapest(horizon)
        plan = Task(goal.decision, self._options, goal.choice)._cheapest(horizon)
        update = {"objective": [goal.name, *plan.objective], "bounds": {goal.name: goal.bound, **plan.bounds}}
        if not goal.proven and plan.proof == "optimal":
            late = Notice(code="time-limit", message="Time ran out before this plan was proven best.")
            return plan.model_copy(update={**update, "proof": "bounded", "warnings": [*plan.warnings, late]})
        return plan.model_copy(update=update)

    def _goal(self, horizon: Horizon) -> Goal | None:
        """A goal gets most of the time, and leaves the measures enough to tidy its plan."""
        if not isinstance(self._decision, Extended):
            return None
        sooner = Horizon(time.monotonic() + 0.8 * horizon.seconds_left())
        return self._decision.goal(room_within(self._report.costs, self._limits), sooner)

    def _cheapest(self, horizon: Horizon) -> Plan:
        baseline, costs = self.greedy(), self._report.costs
        asked = self._options.objective.measures
        priority_first = self._options.guard and not self._baseline
        objective = tuple(dict.fromkeys(("priority", *asked) if priority_first else asked))
        required = objective[: objective.index(asked[0]) + 1]
        choice, proofs, warnings = self._checked_search(objective, len(required), horizon)

        values = self._report.values(choice) if choice else {}
        proven = proofs.impossible or all(values.get(name) == proofs.bounds[name] for name in required)
        fell_back = bool(warnings) or not proven
        if not proven and not warnings:
            what = "this plan was proven best" if choice else "a plan was found or ruled out"
            warnings = [Notice(code="time-limit", message=f"Time ran out before {what}.")]
        if proofs.impossible and self._baseline:
            message = "The scheduler has a plan, but there is none with the flavors and limits given."
            warnings = [Notice(code="ruled-out", message=message)]
        unimproved = self._start and self._baseline and values == self._report.values(self._baseline)
        return self._report.plan(
            choice or Choice("blocked" if proofs.impossible else "unknown"),
            "greedy" if fell_back and unimproved else "optimal",
            objective=list(objective),
            proof="optimal" if proven else "bounded",
            bounds={name: costs[name].shown(bound) for name, bound in proofs.bounds.items()},
            baseline=baseline,
            notes=warnings,
        )

    def check(self, plan: Plan | Proposal) -> Verdict:
        horizon = Horizon(time.monotonic() + self._options.time_limit)
        try:
            choice = choice_of(plan) if isinstance(plan, Plan) else self._decision.completed(plan, horizon)
        except OutOfTimeError:
            raise InputError("placement: none was found or ruled out in time; give one") from None
        violations = self._violations(choice) if choice.admits or choice.victims else []
        return Verdict(violations=violations, warnings=self._report.warnings(choice))

    def search(
        self, objective: Sequence[str], required: int, horizon: Horizon
    ) -> tuple[Choice | None, Proofs]:
        """Return the best choice found, unchecked, and what is proven about it."""
        costs, start = self._report.costs, self._start
        unproven = Proofs({name: costs[name].least for name in objective})
        if start and not start.victims:
            return start, unproven
        sooner = Horizon(horizon.deadline - _WRAP_UP * min(max(horizon.seconds_left(), 0), 10))
        best = Incumbent(costs, objective, dict(self._limits), sooner, self._options.passes_off)
        if start:
            best.offer(start, self._decision.rows(start.victims))
        proofs = replace(unproven, impossible=True)
        try:
            for problems in self._decision.problems(self._options, sooner):
                proofs = minimise(problems, best, required)
                if not proofs.impossible:
                    break
        except OutOfTimeError:
            proofs = unproven
        return best.choice, proofs

    def _checked_search(
        self, objective: Sequence[str], required: int, horizon: Horizon
    ) -> tuple[Choice | None, Proofs, list[Notice]]:
        try:
            choice, proofs = self.search(objective, required, horizon)
            faults = [each.message for each in self._violations(choice)] if choice else []
        except ModelError as error:
            faults = [str(error)]
        if not faults:
            return choice and self._spared(choice, proofs, horizon), proofs, []
        message = (
            f"BUG in reprieve: the optimiser's answer failed its check ({faults[0]}) and was thrown "
            "away. Please report this, with the input."
        )
        bounds = {name: self._report.costs[name].least for name in objective}
        return self._start, Proofs(bounds), [Notice(code="internal-error", message=message)]

    def _spared(self, choice: Choice, proofs: Proofs, horizon: Horizon) -> Choice:
        """Drop victims that the plan can do without. That makes no measure worse."""
        fewest = proofs.bounds.get("victims") == self._report.values(choice)["victims"]
        changed = True
        while changed:
            changed = False
            draining = self._report.candidates.draining[self._decision.rows(choice.victims)]
            for name, is_draining in zip(choice.victims[::-1], draining[::-1], strict=True):
                if is_draining or not fewest:
                    try:
                        smaller = self._without(choice, name, horizon)
                    except OutOfTimeError:
                        return choice
                    if not self._violations(smaller):
                        choice, changed = smaller, True
        return choice

    def _without(self, choice: Choice, name: str, horizon: Horizon) -> Choice:
        horizon.check_time()
        victims = [each for each in choice.victims if each != name]
        proposal = Proposal(
            victims=victims, flavors=choice.flavors, counts=dict(choice.counts), node=choice.node
        )
        return self._decision.completed(proposal, horizon)

    @cached_property
    def _greedy_violations(self) -> list[Violation]:
        greedy = self._decision.greedy()
        return self._decision.violations(greedy) if greedy.admits else []

    @cached_property
    def _baseline(self) -> Choice | None:
        """The greedy's answer, when that is a legal plan."""
        greedy = self._decision.greedy()
        return greedy if greedy.admits and not self._greedy_violations else None

    @cached_property
    def _start(self) -> Choice | None:
        """The baseline, when the options allow it too."""
        baseline = self._known or self._baseline
        return baseline if baseline and not self._decision.broken_options(baseline, self._options) else None

    @cached_property
    def _limits(self) -> dict[str, int]:
        names = [*(self._decision.guarded if self._options.guard else ()), *self._options.objective.no_worse]
        values = self._report.values(self._baseline) if names and self._baseline else {}
        return {name: values[name] for name in names if name in values}

    def _violations(self, choice: Choice) -> list[Violation]:
        """Return the rules that a choice breaks; if there are none, the options that it breaks."""
        if broken := self._decision.violations(choice):
            return broken
        values, costs = self._report.values(choice), self._report.costs
        return self._decision.broken_options(choice, self._options) + [
            Violation(
                rule="guard" if name in self._decision.guarded else "no-regret",
                message=f"{name} is {costs[name].shown(values[name])}, "
                f"above the scheduler's {costs[name].shown(limit)}",
            )
            for name, limit in self._limits.items()
            if values[name] > limit
        ]
