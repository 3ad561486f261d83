"""This thin layer over CP-SAT has linear constraints that are exact at any magnitude.

It fills in the model's proto, which is quicker than building expressions. `cp_model` is imported
by the first model, as that takes longer than most decisions.
"""

import copy
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reprieve.search.deadline import check_deadline
from reprieve.search.work import Work

_PLAIN = 2**48
"""The largest sum that one constraint is given. Larger ones are split into digits."""
_DIGIT = 2**20
"""The base of the digits into which a constraint above `_PLAIN` is split."""


class ModelError(RuntimeError):
    """The error for a model that CP-SAT rejects. It is a bug in an encoding, never a fault of the input."""


@dataclass(frozen=True)
class Linear:
    """A constant plus multiples of variables, in Python's unbounded integers."""

    terms: Mapping[int, int] = field(default_factory=dict)
    constant: int = 0

    @staticmethod
    def sum(parts: Iterable["Linear"]) -> "Linear":
        terms: dict[int, int] = {}
        constant = 0
        for part in parts:
            constant += part.constant
            for variable, factor in part.terms.items():
                terms[variable] = terms.get(variable, 0) + factor
        return Linear(terms, constant)

    def __mul__(self, factor: int) -> "Linear":
        terms = {variable: own * factor for variable, own in self.terms.items()}
        return Linear(terms, self.constant * factor)

    def __sub__(self, other: "Linear") -> "Linear":
        return Linear.sum([self, other * -1])


@dataclass(eq=False, repr=False)
class Solution:
    """The result of one CP-SAT solve, which may or may not have values."""

    values: Sequence[int] | None
    """None when no solution was found."""
    finished: bool
    """The values are optimal, or there are none."""
    bound: int
    """No solution has a smaller objective. Without values, this holds only if that is never negative."""
    effort: float
    """CP-SAT's deterministic time."""

    def __getitem__(self, variable: int) -> int:
        if self.values is None:
            raise ModelError("no solution to read")
        return self.values[variable]


def negated(literal: int) -> int:
    return -literal - 1


class Model:
    """A CP-SAT model. Its variables are integers from 0 to an upper bound, and are known by their index."""

    def __init__(self, deadline: float = math.inf, work: Work | None = None) -> None:
        """Building and solving raise `OutOfTimeError` once the deadline has passed."""
        check_deadline(deadline)
        from ortools.sat.python import cp_model

        self._deadline, self._work = deadline, work or Work()
        self._sat: Any = cp_model
        self._model = self._sat.CpModel()
        self._proto = self._model.proto
        self._upper: list[int] = []
        self._given: tuple[int, ...] = ()
        self._hint: Mapping[int, int] | None = None

    def given(self, literal: int) -> "Model":
        """Return a view of this model whose constraints bind only where the literal holds."""
        view = copy.copy(self)
        view._given = (*self._given, literal)  # noqa: SLF001
        return view

    def name(self, variable: int, text: str) -> None:
        self._proto.variables[variable].name = text

    def variable(self, upper: int = 1) -> int:
        check_deadline(self._deadline)
        self._proto.variables.add().domain.extend((0, upper))
        self._upper.append(upper)
        return len(self._upper) - 1

    def largest(self, value: Linear) -> int:
        return value.constant + sum(self._upper[v] * f for v, f in value.terms.items() if f > 0)

    def any_of(self, literals: Iterable[int]) -> None:
        self._proto.constraints.add().bool_or.literals.extend([*literals, *map(negated, self._given)])

    def at_most_one(self, variables: Iterable[int]) -> None:
        if self._given:
            self.at_most(Linear(dict.fromkeys(variables, 1)), 1)
        else:
            self._proto.constraints.add().at_most_one.literals.extend(list(variables))

    def implies(self, premise: int, conclusion: int) -> None:
        self.any_of((negated(premise), conclusion))

    def at_most(self, value: Linear, bound: int, when: Sequence[int] = ()) -> None:
        self.at_least(value * -1, -bound, when)

    def equals_zero(self, value: Linear) -> None:
        self.at_least(value, 0)
        self.at_most(value, 0)

    def at_least(self, value: Linear, bound: int, when: Sequence[int] = ()) -> None:
        """Require `value >= bound` if all the literals of `when` hold."""
        check_deadline(self._deadline)
        unit = math.gcd(*value.terms.values()) or 1
        terms = {variable: factor // unit for variable, factor in value.terms.items() if factor}
        bound = -((value.constant - bound) // unit)
        ends = [self._upper[variable] * factor for variable, factor in terms.items()]
        high = sum([each for each in ends if each > 0])
        low = sum(ends) - high
        if bound <= low:
            return
        if bound > high:
            self.any_of(map(negated, when))
        elif high - low > _PLAIN and max(map(abs, terms.values())) >= _DIGIT:
            self._carry(terms, bound, when)
        else:
            constraint = self._proto.constraints.add()
            if when or self._given:
                constraint.enforcement_literal.extend([*when, *self._given])
            linear = constraint.linear
            linear.vars.extend(list(terms))
            linear.coeffs.extend(list(terms.values()))
            linear.domain.extend((bound, high))

    def _carry(self, terms: Mapping[int, int], bound: int, when: Sequence[int]) -> None:
        """Compare as in long addition: the last digits give a carry, from -1 up, to the rest."""
        last = {variable: factor % _DIGIT for variable, factor in terms.items()}
        rest = {variable: factor // _DIGIT for variable, factor in terms.items()}
        carry = self.variable(self.largest(Linear(last)) // _DIGIT + 1)
        spare = Linear({**last, carry: -_DIGIT}, _DIGIT - bound % _DIGIT)
        constraint = self._proto.constraints.add().linear
        constraint.vars.extend(list(spare.terms))
        constraint.coeffs.extend(list(spare.terms.values()))
        constraint.domain.extend((-spare.constant, self.largest(spare)))
        self.at_least(Linear({**rest, carry: 1}, -1), bound // _DIGIT, when)

    def capped(self, value: Linear, cap: int) -> Linear:
        """Return exactly `min(value, cap)`, for a value that is never negative."""
        if self.largest(value) <= cap:
            return value
        if cap <= 0:
            return Linear()
        unit = math.gcd(cap, value.constant, *value.terms.values())
        full = self.variable()
        if self.largest(value) // unit >= _DIGIT**2:
            return self._capped_by_cases(value, cap, full)
        result = Linear({self.variable(cap // unit): unit})
        self.at_most(result - value, 0)
        self.at_least(result, cap, [full])
        self.at_least(result - value, 0, [negated(full)])
        return result

    def _capped_by_cases(self, value: Linear, cap: int, full: int) -> Linear:
        """Cap a very large value by switching its terms off once the cap is reached.

        CP-SAT would go through one variable of that size value by value.
        """
        self.at_least(value, cap, [full])
        self.at_most(value, cap - 1, [negated(full)])
        terms = {full: cap - value.constant}
        for variable, factor in value.terms.items():
            counted = self.variable(self._upper[variable])
            self.at_most(Linear({counted: 1, variable: -1}), 0)
            self.at_least(Linear({counted: 1, variable: -1}), 0, [negated(full)])
            self.at_most(Linear({counted: 1}), 0, [full])
            terms[counted] = factor
        return Linear(terms, value.constant)

    def minimise(self, terms: Mapping[int, int]) -> None:
        self._proto.objective.vars.extend(list(terms))
        self._proto.objective.coeffs.extend(list(terms.values()))

    def hint(self, values: Mapping[int, int]) -> None:
        """Start from a solution with these values, if there is one."""
        self._hint = values

    def as_text(self) -> str:
        return str(self._proto)

    def as_bytes(self) -> bytes:
        """CP-SAT writes its binary form only to a file."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.pb")
            self._model.export_to_file(str(path))
            return path.read_bytes()

    def solve(self, effort: float = math.inf) -> Solution:
        if self._hint is not None:
            self._complete_hint(self._hint)
        return self._solve(self._model, effort)

    def _complete_hint(self, values: Mapping[int, int]) -> None:
        """CP-SAT takes a hint as its first solution only if it has every variable and is feasible."""
        self._model.clear_hints()
        pinned = self._model.clone()
        for variable, value in values.items():
            domain = pinned.proto.variables[variable].domain
            domain[0] = domain[1] = int(value)
        if whole := self._solve(pinned, math.inf).values:
            self._proto.solution_hint.vars.extend(list(range(len(whole))))
            self._proto.solution_hint.values.extend(list(whole))

    def _solve(self, model: Any, effort: float) -> Solution:
        """Solve on one thread, so that the same model always gives the same solution."""
        check_deadline(self._deadline)
        solver = self._sat.CpSolver()
        parameters = solver.parameters
        parameters.num_workers = 1
        parameters.catch_sigint_signal = False
        parameters.max_time_in_seconds = min(max(self._deadline - time.monotonic(), 0.0), 1e9)
        # Presolve has "proven" wrong optima for costs above 2**31; tests/search/test_cpsat.py has a model.
        parameters.cp_model_presolve = False
        parameters.linearization_level = 2
        parameters.absolute_gap_limit = 0
        parameters.max_deterministic_time = effort
        parameters.cp_model_probing_level = 0
        parameters.symmetry_level = 0
        status = solver.solve(model).name
        response = solver.response_proto
        self._work.solver_calls += 1
        self._work.nodes += response.num_branches
        if status == "MODEL_INVALID":
            raise ModelError(response.solution_info)
        found = status in ("OPTIMAL", "FEASIBLE")
        return Solution(
            values=list(response.solution) if found else None,
            finished=status in ("OPTIMAL", "INFEASIBLE"),
            bound=response.inner_objective_lower_bound,
            effort=response.deterministic_time,
        )
