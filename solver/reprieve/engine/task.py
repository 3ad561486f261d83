"""This module gives one decision's greedy plan and its optimum, and checks any other plan for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Decision, Extended, Goal
from reprieve.contract.matching import mismatches
from reprieve.contract.options import Options
from reprieve.contract.protections import Bound, Protection
from reprieve.contract.reporting import choice_of
from reprieve.engine.terms import PlanTerms
from reprieve.search import passes
from reprieve.search.core import Core
from reprieve.search.cpsat import Model, ModelError
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.plain import minimise_plainly
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve.search.stages import minimise
from reprieve.search.work import Proofs, Work
from reprieve_models import InputError, Notice, Plan, Proposal, Verdict, Violation
from reprieve_models.plans import Prover, Search

_FEW_BOUNDS = 16
"""With more protection limits than this, the search takes one on only after a plan has broken it."""
_WRAP_UP = 0.05
"""The part of the time left that is kept for sparing victims, the last check and the report."""


class Task:
    """A decision together with the caller's options."""

    def __init__(self, decision: Decision, options: Options, known: Choice | None = None) -> None:
        """`known` is a plan within the options, to start from in place of the baseline."""
        self.terms, self._known = PlanTerms(decision, options), known
        self._decision, self._options = self.terms.decision, self.terms.options
        self._report = self.terms.report
        self._work = Work()
        self._cores: dict[str, Core] = {}
        """The plain method's last model for each measure."""

    def greedy(self) -> Plan:
        return self._report.plan(self._decision.greedy(), "greedy", violations=self.terms.greedy_violations)

    def optimal(self, cutoff: Cutoff) -> Plan:
        plan = self.best(cutoff)
        if plan.outcome == "blocked" and self.terms.bounds:
            return plan.model_copy(update={"warnings": [*plan.warnings, *self._in_the_way(cutoff)]})
        return plan

    def model(self, cutoff: Cutoff) -> Model:
        """Return the plain model of the last measure that the proof rests on, after solving it.

        By then it has the constraints that are learnt from solutions, and its optimum is the plan's.
        """
        task = Task(self._decision, replace(self._options, method="cp-sat"))
        task.best(cutoff)
        asked = self._options.objective.measures[0]
        if (core := task._cores.get(asked) or next(iter(task._cores.values()), None)) is None:
            raise InputError("the model was not built within the time limit; give it longer")
        for row, variable in core.take.items():
            core.model.name(variable, f"evict {self._report.candidates[row].name}")
        return core.model

    def _in_the_way(self, cutoff: Cutoff) -> list[Notice]:
        """Name protections that together leave no plan, and of which none could be left out."""

        def outcome(protections: Sequence[Protection]) -> str:
            options = replace(self._options, protections=tuple(protections), greedy_barred=False)
            return Task(self._decision, options).best(cutoff).outcome

        if outcome(()) == "blocked":
            return []
        needed = list(self._options.protections)
        for each in self._options.protections:
            others = [other for other in needed if other is not each]
            if others and outcome(others) == "blocked":
                needed = others
        names = " together with ".join(each.name for each in needed)
        return [Notice(code="protected", message=f"No plan keeps to the protection {names}.")]

    def best(self, cutoff: Cutoff) -> Plan:
        """Return the optimum, without a word on the protections that are in the way of a blocked one."""
        goal = self._goal(cutoff)
        if goal is None:
            return self._cheapest(cutoff, {})
        rest = Task(goal.decision, self._options, goal.choice)
        rest._work, rest._cores = self._work, self._cores
        plan = rest._cheapest(cutoff, {goal.name: "cp-sat"} if goal.proven else {})
        update = {"objective": [goal.name, *plan.objective], "bounds": {goal.name: goal.bound, **plan.bounds}}
        if not goal.proven and plan.proof == "optimal":
            late = Notice(code="time-limit", message="Time ran out before this plan was proven best.")
            return plan.model_copy(update={**update, "proof": "bounded", "warnings": [*plan.warnings, late]})
        return plan.model_copy(update=update)

    def _goal(self, cutoff: Cutoff) -> Goal | None:
        """Pursue the scheduler's goal, if it has one, with most of the time. The measures get the rest."""
        if not isinstance(self._decision, Extended):
            return None
        sooner = cutoff.part(0.8)
        return self._decision.goal(self.terms.budget(sooner), sooner, self._work)

    def _cheapest(self, cutoff: Cutoff, provers: Mapping[str, Prover]) -> Plan:
        """Minimise the measures, and report the plan with what is proven about it."""
        baseline, costs = None if self._options.only_if_better else self.greedy(), self._report.costs
        asked = self._options.objective.measures
        priority_first = self._options.guard and not self.terms.baseline
        objective = tuple(dict.fromkeys(("priority", *asked) if priority_first else asked))
        required = objective[: objective.index(asked[0]) + 1]
        choice, proofs, warnings = self._checked_search(objective, len(required), cutoff)

        values = self._report.values(choice) if choice else {}
        proven = proofs.impossible or all(values.get(name) == proofs.bounds[name] for name in required)
        fell_back = bool(warnings) or not proven
        if not proven and not warnings:
            what = "this plan was proven best" if choice else "a plan was found or ruled out"
            warnings = [Notice(code="time-limit", message=f"Time ran out before {what}.")]
        if proofs.impossible and self.terms.baseline:
            message = "The scheduler has a plan, but there is none with the flavors and limits given."
            warnings = [Notice(code="ruled-out", message=message)]
        theirs = self.terms.baseline
        unimproved = fell_back and self._start and theirs and values == self._report.values(theirs)
        return self._report.plan(
            choice or Choice("blocked" if proofs.impossible else "unknown"),
            "greedy" if unimproved else "optimal",
            objective=list(objective),
            proof="optimal" if proven else "bounded",
            bounds={name: costs[name].shown(bound) for name, bound in proofs.bounds.items()},
            search=Search(
                method=self._options.method,
                proven_by={**provers, **proofs.provers},
                candidates=int(np.count_nonzero(self._work.considered)),
                nodes=self._work.nodes,
                solver_calls=self._work.solver_calls,
            ),
            baseline=baseline,
            notes=warnings,
            brief=self._options.only_if_better,
        )

    def check(self, plan: Plan | Proposal, cutoff: Cutoff | None = None) -> Verdict:
        if isinstance(plan, Plan) and (stale := mismatches(self._decision, plan)):
            return Verdict(violations=stale, warnings=self._decision.notices())
        choice = self.choice(plan, cutoff or Cutoff.after(self._options.time_limit))
        return Verdict(violations=self.violations(choice), warnings=self._report.warnings(choice))

    def choice(self, plan: Plan | Proposal, cutoff: Cutoff) -> Choice:
        try:
            return choice_of(plan) if isinstance(plan, Plan) else self._decision.completed(plan, cutoff)
        except OutOfTimeError:
            raise InputError("none was found or ruled out in time; give one", field="placement") from None

    def violations(self, choice: Choice) -> list[Violation]:
        return self.terms.violations(choice) if choice.admits or choice.victims else []

    def validate(self) -> None:
        """Raise `InputError` for options that do not suit this workload."""
        self._decision.broken_options(Choice("blocked"), self._options)

    def search(self, objective: Sequence[str], required: int, cutoff: Cutoff) -> tuple[Choice | None, Proofs]:
        """Return the best choice found, unchecked, and what is proven about it.

        Each limit of a protection slows every step. If there are many, the search starts without them, and
        runs again with those that its plan breaks.
        """
        bounds = self.terms.bounds
        bounds = [each for each in bounds if not each.at_most or len(bounds) <= _FEW_BOUNDS]
        while True:
            choice, proofs = self._search_within(bounds, objective, required, cutoff)
            broken = self.terms.broken_bounds(choice) if choice else []
            if not (joining := [each for each in broken if each not in bounds]):
                return choice, proofs
            bounds += joining

    def _search_within(
        self, bounds: Sequence[Bound], objective: Sequence[str], required: int, cutoff: Cutoff
    ) -> tuple[Choice | None, Proofs]:
        costs, start = self._report.costs, self._start
        unproven = Proofs({name: costs[name].least for name in objective})
        if start and not start.victims and self._options.method == "auto":
            return start, replace(unproven, provers=dict.fromkeys(objective, "bounds"))
        sooner = Cutoff(cutoff.deadline - _WRAP_UP * min(max(cutoff.seconds_left(), 0), 10))
        best = self.terms.incumbent(objective, bounds, sooner, self._work)
        if start:
            best.offer(start, self._decision.rows(start.victims))
        try:
            proofs = self._minimise(best, required)
        except OutOfTimeError:
            proofs = unproven
        return best.choice, proofs

    def _minimise(self, best: Incumbent, required: int) -> Proofs:
        """Take the tiers in turn, until one is not proven to have no plan."""
        plain = self._options.method == "cp-sat"
        options = replace(self._options, passes_off=passes.ALL) if plain else self._options
        stop_at = best.values.get(best.objective[0]) if options.only_if_better else None

        def search(problems: Iterable[Problem]) -> Proofs:
            if plain:
                return minimise_plainly(problems, best, self._cores)
            return minimise(problems, best, required, stop_at)

        proofs = None
        for problems in self._decision.problems(options, best.cutoff):
            if not (proofs := search(problems)).impossible:
                break
        return proofs or search(())

    def _checked_search(
        self, objective: Sequence[str], required: int, cutoff: Cutoff
    ) -> tuple[Choice | None, Proofs, list[Notice]]:
        try:
            choice, proofs = self.search(objective, required, cutoff)
            faults = [each.message for each in self.terms.violations(choice)] if choice else []
        except ModelError as error:
            faults = [str(error)]
        if not faults:
            if choice and not (self._options.only_if_better and choice is self._start):
                choice = self._spared(choice, proofs, cutoff)
            return choice, proofs, []
        message = (
            f"BUG in reprieve: the optimiser's answer failed its check ({faults[0]}) and was thrown "
            "away. Please report this, with the input."
        )
        bounds = {name: self._report.costs[name].least for name in objective}
        return self._start, Proofs(bounds), [Notice(code="internal-error", message=message)]

    def _spared(self, choice: Choice, proofs: Proofs, cutoff: Cutoff) -> Choice:
        """Drop victims that the plan can do without. That makes no measure worse."""
        new = self._report.costs["victims"].of(self._decision.rows(choice.victims))
        fewest = proofs.bounds.get("victims") == new
        changed = not fewest or new < len(choice.victims)
        while changed:
            changed = False
            draining = self._report.candidates.draining[self._decision.rows(choice.victims)]
            for name, is_draining in zip(choice.victims[::-1], draining[::-1], strict=True):
                if is_draining or not fewest:
                    try:
                        cutoff.check_time()
                        smaller = self.terms.without(choice, name, cutoff)
                    except OutOfTimeError:
                        return choice
                    if not self.terms.violations(smaller):
                        choice, changed = smaller, True
        return choice

    @cached_property
    def _start(self) -> Choice | None:
        """The baseline, when the options allow it too."""
        baseline = self._known or self.terms.baseline
        return baseline if baseline and not self._decision.broken_options(baseline, self._options) else None
