"""The spectral bound is held to brute force, as one that is too high would be a false proof."""

import math
import random
from itertools import product

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from reprieve.search import passes, spectral
from reprieve.search.bundles import Bundles
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.spectral import has_spectral_bound, spectral_bounds
from reprieve.search.stages import minimise
from tests.search import puzzles
from tests.search.puzzles import Covering, Puzzle

PAIRS = [[(1, [a, b])] for a in range(8) for b in range(a)]
"""A place for each pair of eight victims. Six places take four victims, where a split of costs proves two."""


def drawn(seed):
    """Return bundles, costs, and the least cost of a plan. Half have one bundle at each place."""
    dice, plain = random.Random(seed), seed % 2
    gains, counts = ([1], [1]) if plain else ([1, 1, 2, 4], [1, 2, 3])
    places = [
        [(dice.choice(gains), dice.sample(range(9), dice.randint(1, 4))) for _ in range(dice.choice(counts))]
        for _ in range(dice.randint(1, 12 if plain else 6))
    ]
    needed, unit = dice.randint(1, sum(max(each)[0] for each in places)), dice.choice([0, 1, 10**13])
    each = [dice.randint(0, 5) * unit + (dice.random() < 0.8) for _ in range(9)]
    least = min(
        sum(each[row] for row in {row for _, victims in picks for row in victims})
        for picks in product(*([(0, ()), *place] for place in places))
        if sum(gain for gain, _ in picks) >= needed
    )
    return Bundles(places, needed, complete=True), np.array(each), least


@pytest.mark.parametrize("batch", range(4))
def test_no_step_bounds_above_the_cheapest_plan_and_most_ascents_come_close(batch):
    close = 0
    for bundles, each, least in map(drawn, range(batch * 25, batch * 25 + 25)):
        bound = max(spectral_bounds(bundles, each))
        assert bound <= least
        close += bound >= 0.97 * least
    assert close >= 15


def test_the_bound_holds_wherever_the_ascent_may_stray(monkeypatch):
    dice = np.random.default_rng(0)

    def astray(slope, *_):
        return dice.normal(size=len(slope.gradient)) * 10 ** dice.uniform(-3, 3)

    monkeypatch.setattr(spectral, "_direction", astray)
    monkeypatch.setattr(spectral, "_SMOOTHING", [0.1] * 5)
    for bundles, each, least in map(drawn, range(100)):
        assert max(spectral_bounds(bundles, each)) <= least


def test_numpy_has_one_thread_for_the_ascent_and_gets_the_others_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        for _ in spectral_bounds(Bundles(PAIRS, 6, complete=True), np.ones(8, int)):
            assert threads() <= {1}
            break
        assert threads() == before


def test_it_is_not_for_bundles_that_are_incomplete_or_too_many():
    assert has_spectral_bound(Bundles(PAIRS, 6, complete=True))
    assert not has_spectral_bound(Bundles(PAIRS, 6, complete=False))
    assert not has_spectral_bound(Bundles(PAIRS * 40, 6, complete=True))


def test_a_search_that_uses_the_bound_wherever_it_may_proves_the_optimum(monkeypatch):
    used = []
    monkeypatch.setattr("reprieve.search.stages._LATER_CORE", 0)
    monkeypatch.setattr("reprieve.search.stages._Stage._search_neighbourhoods", lambda _: None)
    monkeypatch.setattr("reprieve.search.local._WIDE_GAP", 1)
    monkeypatch.setattr(
        "reprieve.search.local.spectral_bounds", lambda *e: used.append(e) or spectral_bounds(*e)
    )
    for puzzle in map(puzzles.drawn, range(150)):
        best, required = (
            puzzle.incumbent([passes.BRANCHING, passes.RELAXATION, passes.SLICES]),
            len(puzzle.objective),
        )
        puzzle.check(best, minimise(puzzle.problems, best, required), required)
    assert len(used) >= 5


@pytest.fixture
def without_the_whole_model(monkeypatch):
    def too_late(_):
        raise OutOfTimeError

    monkeypatch.setattr("reprieve.search.stages._Stage._solve", too_late)
    monkeypatch.setattr("reprieve.search.stages._Stage._search_neighbourhoods", lambda _: None)


@pytest.mark.usefixtures("without_the_whole_model")
@pytest.mark.parametrize(("step_seconds", "bound"), [(0, 4), (math.inf, 2)])
def test_the_search_takes_the_bound_while_it_has_time_for_a_step(step_seconds, bound, monkeypatch):
    monkeypatch.setattr("reprieve.search.stages._LATER_CORE", 3)
    monkeypatch.setattr("reprieve.search.stages._SPECTRAL_STEP_SECONDS", step_seconds)
    problem = Covering("0", range(8), places=PAIRS, needed=6)
    best = Puzzle([problem], ["victims"]).incumbent([passes.BRANCHING, passes.RELAXATION])
    assert minimise([problem], best, 1).bounds == {"victims": bound} and best.values == {"victims": 4}


@pytest.mark.usefixtures("without_the_whole_model")
def test_a_gap_that_other_rules_cause_is_left_to_the_solver(monkeypatch):
    monkeypatch.setattr("reprieve.search.stages._LATER_CORE", 3)
    monkeypatch.setattr("reprieve.search.local.spectral_bounds", lambda *_: pytest.fail("it cannot help"))
    places = [[(1, [0])], [(1, [0])], [(1, [1])], [(1, [2, 3, 4])], [(1, [5, 6, 7])]]
    problem = Covering("0", range(8), clashes=[{0, 1}], places=places, needed=3)
    best = Puzzle([problem], ["victims"]).incumbent([passes.BRANCHING, passes.RELAXATION])
    assert minimise([problem], best, 1).bounds == {"victims": 2} and best.values == {"victims": 4}
