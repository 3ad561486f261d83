"""The layer over CP-SAT is exact where floats and 64 bits are not."""

import random
import time
from itertools import product

import pytest
from ortools.sat.python import cp_model

from reprieve.search.cpsat import Linear, Model, ModelError, negated
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.work import Work
from tests import solving
from tests.brute_force import BruteForce
from tests.search.puzzles import solver_parameters
from tests.strategies import PREEMPTOR, World

UPPERS = (1, 1, 2)
POINTS = list(product(*(range(each + 1) for each in UPPERS)))


def fresh(*uppers):
    model = Model()
    for each in uppers:
        model.variable(each)
    return model


def solutions(model, *values):
    """Return what these sums come to, in every solution."""
    found, solver = set(), cp_model.CpSolver()

    class Collector(cp_model.CpSolverSolutionCallback):
        def on_solution_callback(self):
            point = list(self.response_proto.solution)
            found.add(tuple(total(each, point) for each in values))

    solver.parameters.enumerate_all_solutions, solver.parameters.num_workers = True, 1
    solver.parameters.cp_model_presolve = solver.parameters.catch_sigint_signal = False
    assert solver.solve(model._model, Collector()).name in ("OPTIMAL", "INFEASIBLE")
    return found


def variables(count):
    return [Linear({each: 1}) for each in range(count)]


def total(value, point):
    return value.constant + sum(point[variable] * factor for variable, factor in value.terms.items())


def drawn_sum(dice, signs, units):
    """Its last digits are often at the edge of a carry."""
    unit, common = dice.choice(units), dice.choice([1, 1, 6])

    def number():
        low = dice.choice([0, 1, 2, 2**20 - 1, 2**19][: 3 if unit == 1 or min(signs) > 0 else 5])
        return dice.choice(signs) * (dice.randint(0, 4) * unit + low)

    return Linear({each: number() * common for each in range(3)}, dice.choice([0, number()]))


@pytest.mark.parametrize("seed", range(30))
def test_a_sum_of_any_size_is_compared_to_the_last_unit_and_only_when_asked(seed):
    dice = random.Random(seed)
    value = drawn_sum(dice, [1, 1, -1], [1, 2**20, 2**46, 2**46, 2**64])
    totals = sorted(total(value, each) for each in POINTS)
    edge = dice.choice([totals[0], totals[-1], *totals])
    for bound, sign in [(edge, 1), (edge + 1, 1), (edge, -1), (edge - 1, -1)]:
        model = fresh(*UPPERS, 1, 1)
        view = model.given(3)
        (view.at_least if sign > 0 else view.at_most)(value, bound, [negated(4)])
        assert solutions(model, *variables(5)) == {
            (*point, *switches)
            for point, switches in product(POINTS, product([0, 1], repeat=2))
            if sign * total(value, point) >= sign * bound or switches != (1, 0)
        }


@pytest.mark.parametrize("seed", range(30))
def test_a_capped_sum_is_exactly_the_smaller_of_the_two(seed):
    dice = random.Random(seed)
    value = drawn_sum(dice, [1], [1, 2**43])
    edge = total(value, dice.choice([POINTS[-1], *POINTS]))
    for cap in (0, 1, max(edge - 1, 0), edge, edge + 1):
        model = fresh(*UPPERS)
        found = solutions(model, *variables(3), model.capped(value, cap))
        assert found == {(*point, min(cap, total(value, point))) for point in POINTS}


@pytest.mark.parametrize("switches", [(), (2,), (2, 3)])
@pytest.mark.parametrize(
    ("add", "holds"),
    [
        (lambda model: model.any_of([0, negated(1)]), lambda a, b: a or not b),
        (lambda model: model.implies(0, 1), lambda a, b: b or not a),
        (lambda model: model.at_most_one([0, 1]), lambda a, b: not (a and b)),
    ],
)
def test_a_clause_binds_where_all_that_is_given_holds(add, holds, switches):
    view = model = fresh(1, 1, 1, 1)
    for each in switches:
        view = view.given(each)
    add(view)
    assert solutions(model, *variables(4)) == {
        point
        for point in product([0, 1], repeat=4)
        if holds(*point[:2]) or not all(point[each] for each in switches)
    }


def test_sums_are_added_by_variable():
    assert Linear({0: 2, 1: 3}, 5) * 2 - Linear({1: 1, 2: 4}, 3) == Linear({0: 4, 1: 5, 2: -4}, 7)


def test_a_solve_gives_the_optimum_its_bound_and_its_work():
    model = Model(work=(work := Work()))
    first, second = model.variable(), model.variable(5)
    model.at_least(Linear({first: 3, second: 2}), 5)
    model.minimise({first: 4, second: 3})
    model.name(second, "second")
    unfinished, solution = model.solve(0), model.solve()
    assert (unfinished.values, unfinished.finished, work.solver_calls) == (None, False, 2)
    assert (solution.values, solution.finished, solution.bound) == ([1, 1], True, 7)
    assert '"second"' in model.as_text()
    with pytest.raises(ModelError):
        unfinished[first]


def test_a_model_in_binary_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fresh(1)
    model.name(0, "first")
    assert b"first" in model.as_bytes() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("hint", "whole"), [({0: 1}, [1, 0]), ({1: 0}, [1, 0]), ({0: 1, 1: 1}, [])])
def test_a_hint_is_completed_if_it_can_be_and_binds_nothing(hint, whole):
    model = fresh(1, 1)
    model.any_of([0, 1])
    model.at_most_one([0, 1])
    model.minimise({0: 1})
    model.hint(hint)
    assert model.solve().values == model.solve().values == [0, 1]
    assert list(model._proto.solution_hint.values) == whole


def test_sums_that_cancel_are_still_too_large_for_one_constraint():
    model = fresh(1, 1)
    model.at_least(Linear({0: 2**70 + 1, 1: -(2**70)}), 1)
    assert solutions(model, *variables(2)) == {(1, 0), (1, 1)}


def test_a_solve_keeps_to_its_deadline_and_one_thread_and_leaves_interrupts_alone(monkeypatch):
    asked = solver_parameters(monkeypatch)
    Model(time.monotonic() + 0.9).solve()
    [each] = asked
    assert each.max_time_in_seconds < 0.9 and each.num_workers == 1 and not each.catch_sigint_signal


def test_presolve_is_off(monkeypatch):
    asked = solver_parameters(monkeypatch)
    Model().solve()
    assert not asked[0].cp_model_presolve


def test_the_branches_of_every_solve_are_nodes():
    model = Model(work=(work := Work()))
    model.any_of([model.variable() for _ in range(5)])
    model.solve()
    once = work.nodes
    model.solve()
    assert work.nodes == 2 * once > 0


def test_a_model_that_is_invalid_or_late_is_an_error_and_no_answer():
    with pytest.raises(ModelError):
        fresh(-1).solve()
    with pytest.raises(OutOfTimeError):
        Model(deadline=0)


def test_large_costs_get_the_true_optimum():
    """With presolve on, CP-SAT 9.15 calls a plan that loses 17.72 GPU-hours optimal here."""
    brute = BruteForce(World(24211, topology=True, running=7).objects(), PREEMPTOR)
    plan = solving.solve(
        brute.cluster, PREEMPTOR, "least-lost-work", guard=False, flavors="any", passes_off=["branching"]
    )
    assert plan.measures["lost-work"] == pytest.approx(brute.best("least-lost-work", guard=False)[2][0])
