"""The search alone, on made-up problems, against every subset. Its size thresholds are lowered too."""

import math
import random
import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from ortools.sat.python import cp_model

from reprieve.search import passes
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.plain import minimise_plainly
from reprieve.search.stages import minimise
from tests.search.puzzles import ROWS, Covering, Puzzle, drawn, solver_parameters
from tests.solving import lower_thresholds, tick_at_each_reading

SETTINGS = [
    set(),
    {passes.BRANCHING, passes.LONE},
    {passes.BUNDLES, passes.SLICES, passes.LONE},
    {passes.BRANCHING, passes.LONE, passes.BUNDLES, passes.SLICES},
    passes.ALL,
]
SEEDS = pytest.mark.parametrize("seed", range(60))


@SEEDS
@pytest.mark.parametrize("setting", range(len(SETTINGS)))
def test_every_measure_is_proven_least(seed, setting):
    puzzle = drawn(seed)
    best = puzzle.incumbent(SETTINGS[setting])
    puzzle.check(best, minimise(puzzle.problems, best, 1), proven=len(puzzle.objective))
    assert set(np.arange(ROWS)[best.work.considered]) == {
        row for each in puzzle.problems for row in each.rows
    }


@pytest.mark.parametrize("seed", range(30))
def test_the_plain_method_proves_every_measure(seed):
    puzzle, cores = drawn(seed), {}
    best = puzzle.incumbent()
    puzzle.check(best, proofs := minimise_plainly(puzzle.problems, best, cores), len(puzzle.objective))
    if puzzle.start:
        first = cores[puzzle.objective[0]]
        hint = list(first.model._proto.solution_hint.values)
        assert {row for row, variable in first.take.items() if hint[variable]} == puzzle.start[0]
    assert proofs.provers == dict.fromkeys(cores, "cp-sat") and best.work.solver_calls >= len(cores)
    assert set(np.arange(ROWS)[best.work.considered]) == {
        row for each in puzzle.problems for row in each.rows
    }


@SEEDS
@pytest.mark.parametrize("setting", [0, 1, 3])
def test_past_the_size_thresholds_no_bound_is_false(seed, setting, monkeypatch):
    """A later measure then sees only a part of its pool, which proves nothing about the rest."""
    lower_thresholds(monkeypatch)
    puzzle, required = drawn(seed), 1 + (seed + setting) % 2
    best = puzzle.incumbent(SETTINGS[setting])
    puzzle.check(best, minimise(puzzle.problems, best, required), proven=required)


@SEEDS
def test_without_any_budget_of_work_the_required_measures_are_proven(seed, monkeypatch):
    for name in ("_SMALL_EFFORT", "_LATER_EFFORT", "_BRANCHING_WORK", "_DIVE_STEPS"):
        monkeypatch.setattr(f"reprieve.search.stages.{name}", 0)
    puzzle, required = drawn(seed), 1 + seed % 2
    best = puzzle.incumbent(SETTINGS[seed % 5])
    puzzle.check(best, minimise(puzzle.problems, best, required), proven=required)


@SEEDS
@pytest.mark.parametrize("plain", [False, True])
def test_when_the_solver_stops_early_no_bound_is_false(seed, plain, monkeypatch):
    dice, solve = random.Random(seed), cp_model.CpSolver.solve

    def hasty(solver, model):
        solver.parameters.stop_after_first_solution = True
        solver.parameters.linearization_level = 0
        if dice.random() < 0.25:
            solver.parameters.max_deterministic_time = 0
        return solve(solver, model)

    monkeypatch.setattr(cp_model.CpSolver, "solve", hasty)
    lower_thresholds(monkeypatch)
    puzzle = drawn(seed)
    best = puzzle.incumbent(SETTINGS[(1, 3, 4)[seed % 3]])
    proofs = minimise_plainly(puzzle.problems, best, {}) if plain else minimise(puzzle.problems, best, 2)
    puzzle.check(best, proofs, proven=0)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("plain", [False, True])
def test_whenever_time_runs_out_no_bound_is_false(seed, plain, monkeypatch):
    puzzle, ticking_clock = drawn(seed), tick_at_each_reading(monkeypatch)
    for ticks in (1, 3, 6, 12, 25, 50, 100):
        best = puzzle.incumbent(SETTINGS[seed % 5], deadline := ticking_clock() + ticks)
        proofs = minimise_plainly(puzzle.problems, best, {}) if plain else minimise(puzzle.problems, best, 1)
        puzzle.check(best, proofs, proven=0)
        assert ticking_clock() < deadline + 10


def shortage(gives, need, name="0", **more):
    return Covering(name, range(len(gives)), [(dict(enumerate(gives)), need)], **more)


def two_nodes(**more):
    return Covering("0", range(4), places=[[(1, [0, 1])], [(1, [2, 3])]], needed=1, **more)


@pytest.mark.parametrize(
    ("problem", "passes_off", "prover"),
    [
        (shortage([2, 2, 1, 1, 1], 4), (), "bounds"),
        (shortage([2, 2, 1, 1, 1], 4), passes.ALL, "bounds"),
        (shortage([2, 2, 1, 1, 1], 4, clashes=[{0, 1}]), (), "branching"),
        (shortage([2, 2, 1, 1, 1], 4, clashes=[{0, 1}]), [passes.BRANCHING], "cp-sat"),
        (shortage([2, 2, 1, 1, 1], 4, clashes=[{0, 1}], doubtful=[0, 1]), (), "cp-sat"),
        (two_nodes(), (), "bounds"),
        (two_nodes(), [passes.BUNDLES], "branching"),
        (two_nodes(priced=True), [passes.BUNDLES], "bounds"),
        (two_nodes(priced=True), [passes.BUNDLES, passes.SLICES], "branching"),
    ],
)
def test_a_proof_names_the_strongest_means_that_it_took(problem, passes_off, prover):
    puzzle = Puzzle([problem], ["victims"])
    assert minimise([problem], puzzle.incumbent(passes_off), 1).provers == {"victims": prover}


def test_a_plan_found_in_one_problem_is_tied_and_then_beaten_in_the_next():
    problems = [shortage([1, 1, 0, 0], 2), shortage([0, 0, 1, 1], 2, "1")]
    puzzle = Puzzle(problems, ["victims", "work"], work=[2, 2, 1, 2, 0, 0, 0, 0])
    best = puzzle.incumbent()
    assert minimise(problems, best, 1).bounds == {"victims": 2, "work": 3}


def test_a_problem_needs_neither_bundles_nor_prices():
    whole = shortage([2, 2, 1, 1], 4, clashes=[{0, 1}])
    names = ("rows", "cover", "judge", "stands_in_for", "encode")
    bare = SimpleNamespace(**{name: getattr(whole, name) for name in names})
    assert minimise([bare], Puzzle([whole], ["victims"]).incumbent(), 1).bounds == {"victims": 3}


def test_the_optimum_of_a_part_of_the_pool_is_no_bound(monkeypatch):
    """The two cheapest rows look best, and go only with the dearest."""
    monkeypatch.setattr("reprieve.search.stages._LATER_CORE", 3)
    problem = shortage([1] * 6, 2, clashes=[{0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}])
    start = frozenset({4, 5}), problem
    puzzle = Puzzle([problem], ["victims", "work"], start=start, work=[1, 1, 2, 2, 5, 9, 0, 0])
    best = puzzle.incumbent([passes.BRANCHING])
    puzzle.check(best, minimise([problem], best, 1), proven=1)
    assert best.values["work"] == 6


@pytest.mark.parametrize("priced", [False, True])
@pytest.mark.parametrize("objective", [["work", "victims"], ["priority"]])
def test_a_plan_that_is_better_by_one_is_found_when_swaps_miss_it(objective, priced, monkeypatch):
    monkeypatch.setattr("reprieve.search.local._STEPS_PER_GAIN", 0)
    problem = Covering("0", range(2), places=[[(1, [0])], [(1, [1])]], needed=1, priced=priced)
    each = range(1, 9)
    puzzle = Puzzle([problem], objective, start=(frozenset({1}), problem), work=each, priority=each)
    best = puzzle.incumbent([passes.BRANCHING])
    puzzle.check(best, minimise([problem], best, 1), proven=len(objective))


@pytest.mark.parametrize(
    ("required", "start", "seconds", "efforts"),
    [(1, True, 100, [math.inf, 2]), (2, True, 50, [math.inf] * 2), (2, False, 100, [math.inf] * 2)],
)
def test_required_measures_share_the_time_and_the_rest_get_work(
    required, start, seconds, efforts, monkeypatch
):
    problem, asked = shortage([2, 2, 1, 1, 1], 4, clashes=[{0, 1}]), solver_parameters(monkeypatch)
    start = start and (frozenset({0, 2, 3, 4}), problem)
    puzzle = Puzzle([problem], ["victims", "work"], start=start, work=[1, 1, 2, 3, 4, 0, 0, 0])
    monkeypatch.setattr(time, "monotonic", lambda: 7)
    minimise([problem], puzzle.incumbent(passes.ALL, 107), required)
    assert asked[0].max_time_in_seconds == seconds
    assert [asked[at].max_deterministic_time for at in (0, -1)] == pytest.approx(efforts, abs=0.1)


@pytest.mark.parametrize(("small", "effort"), [(4, 2), (3, 0.03)])
def test_the_problems_of_a_later_measure_share_one_budget_of_work(small, effort, monkeypatch):
    monkeypatch.setattr("reprieve.search.stages._SMALL", small)
    problems = [shortage([2, 2, 1, 1], 4, name, clashes=[{0, 1}]) for name in "01"]
    puzzle = Puzzle(problems, ["own", "work"], work=[1, 1, 5, 5], own=[0] * 4)
    puzzle.start, asked = (frozenset(range(1, 4)), problems[0]), solver_parameters(monkeypatch)
    best = puzzle.incumbent(passes.ALL)
    puzzle.check(best, minimise(problems, best, 1), proven=2)
    efforts = [each.max_deterministic_time for each in asked]
    assert efforts[0] == effort and len(efforts) > 2
    assert all(0.001 < before - after < 0.002 for before, after in pairwise(efforts))


@pytest.mark.parametrize(
    ("problem", "passes_off", "planned"),
    [
        (shortage([1, 1, 1], 2), (), True),
        (shortage([1, 1, 1], 2), [passes.BRANCHING], False),
        (shortage([2, 1, 1], 2), [passes.BRANCHING], True),
        (shortage([2, 1, 1], 2), [passes.BRANCHING, passes.LONE], False),
        (two_nodes(), [passes.BRANCHING], True),
        (two_nodes(), [passes.BRANCHING, passes.BUNDLES], False),
    ],
)
def test_there_is_a_plan_before_all_the_problems_are_made(problem, passes_off, planned):
    def problems():
        yield from [problem] * 4
        raise OutOfTimeError

    best = Puzzle([problem], ["victims"]).incumbent(passes_off)
    assert not minimise(problems(), best, 1).provers and bool(best.choice) == planned


def test_a_relaxation_that_is_legal_needs_no_whole_model(monkeypatch):
    monkeypatch.setattr("reprieve.search.stages._PLAIN_CORE", 0)
    problem = shortage([2, 2, 1, 1], 4)
    problem.encode = None
    best = Puzzle([problem], ["victims"]).incumbent([passes.BRANCHING])
    assert minimise([problem], best, 1).bounds == {"victims": 2} and sorted(best.rows) == [0, 1]


def test_a_relaxation_that_is_illegal_is_solved_only_once(monkeypatch):
    """It learns nothing, so each further solve would spend the measure's budget on the same answer."""
    monkeypatch.setattr("reprieve.search.stages._PLAIN_CORE", 0)
    problem = shortage([2, 2, 1, 1], 4, clashes=[{0, 1}])
    judge, judged = problem.judge, []
    problem.judge = lambda victims: judged.append(victims) or judge(victims)
    best = Puzzle([problem], ["victims"]).incumbent([passes.BRANCHING])
    assert minimise([problem], best, 1).bounds == {"victims": 3} and judged == [[0, 1]]


def test_a_measure_that_is_out_of_work_leaves_the_next_its_turn(monkeypatch):
    monkeypatch.setattr("reprieve.search.stages._SMALL_EFFORT", 0)
    problem = shortage([2, 2, 1, 1], 4, clashes=[{0, 1}])
    puzzle = Puzzle([problem], ["victims", "work", "own"], work=[1, 1, 5, 5], own=[0] * 4)
    proofs = minimise([problem], puzzle.incumbent([passes.BRANCHING]), 1)
    assert list(proofs.provers) == ["victims", "own"]


@pytest.mark.parametrize("plain", [False, True])
def test_at_no_deadline_is_a_bound_above_a_plan_from_elsewhere(plain, monkeypatch):
    problems = [shortage([2, 2, 1, 1], 4, clashes=[{0, 1}]), shortage([1], 1, "1")]
    ticking_clock, start = tick_at_each_reading(monkeypatch), (frozenset({0}), problems[1])
    puzzle = Puzzle(problems, ["work", "victims"], start=start, work=[1, 1, 1, 9])
    for ticks in range(30):
        best = puzzle.incumbent(passes.ALL, ticking_clock() + ticks)
        proofs = minimise_plainly(problems[:1], best, {}) if plain else minimise(problems[:1], best, 1)
        puzzle.check(best, proofs, proven=0)


def test_no_problem_is_no_plan():
    proofs = minimise([], Puzzle([], ["victims"]).incumbent(), 1)
    assert proofs.impossible and proofs.bounds == {"victims": 0}


def test_the_puzzles_cover_every_outcome():
    sizes = [min((len(each) for each, _ in drawn(seed).plans), default=None) for seed in range(60)]
    assert {None, 0, 1, 2, 3, 4} <= set(sizes)
