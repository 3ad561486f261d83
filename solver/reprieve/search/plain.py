"""The plain method puts all the problems of a decision in one CP-SAT model for each measure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from reprieve.search.bounds import CandidatePool
from reprieve.search.core import Core
from reprieve.search.cpsat import Model, Solution, negated
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Problem, Reader
from reprieve.search.work import Proofs


def minimise_plainly(problems: Iterable[Problem], best: Incumbent, cores: dict[str, Core]) -> Proofs:
    """Improve the incumbent, which is each model's hint. `cores` receives the model of each measure."""
    proofs = Proofs({name: best.costs[name].least for name in best.objective})
    with suppress(OutOfTimeError):
        cases = _Cases(problems, best)
        for name in best.objective:
            model = Model(best.cutoff.deadline, best.work)
            core = cores[name] = Core(model, cases.encode, cases.pool, best.costs[name], best.budget())
            if best.choice:
                taken = set(best.rows)
                model.hint({variable: row in taken for row, variable in core.take.items()})
            result = core.solve(best, math.inf)
            if not result.exhausted:
                proofs.bounds[name] = min(result.bound, best.values.get(name, result.bound))
                break
            proofs.provers[name] = "cp-sat"
            if best.choice is None:
                proofs.impossible = True
                break
            proofs.bounds[name] = best.values[name]
            best.settle(name)
    return proofs


class _Cases:
    """Several problems as one model.

    A Boolean for each says that the plan solves it, and enforces its rules.
    """

    def __init__(self, problems: Iterable[Problem], best: Incumbent) -> None:
        self._problems = []
        open_rows = np.zeros_like(best.work.considered)
        for problem in problems:
            best.cutoff.check_time()
            self._problems.append(problem)
            open_rows[problem.rows] = best.work.considered[problem.rows] = True
        rows = np.flatnonzero(open_rows)
        self.pool = CandidatePool(rows, np.zeros((0, len(rows))))

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        if len(self._problems) == 1:
            return self._problems[0].encode(model, take, most)
        readers: dict[int, Reader] = {}
        cases_of: dict[int, list[int]] = {row: [] for row in take}
        for number, problem in enumerate(self._problems):
            case, own = model.variable(), {row: take[row] for row in problem.rows.tolist()}
            model.name(case, f"case {number}")
            readers[case] = problem.encode(model.given(case), own, most)
            for row in own:
                cases_of[row].append(case)
        model.any_of(readers)
        model.at_most_one(readers)
        for row, cases in cases_of.items():
            model.any_of([negated(take[row]), *cases])

        def read(solution: Solution, victims: Sequence[int]) -> Choice | None:
            return next(reader for case, reader in readers.items() if solution[case])(solution, victims)

        return read
