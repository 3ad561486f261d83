"""Each step of the search alone, against every subset. In a whole search, one hides another's fault."""

import math
import random
from functools import cache
from itertools import product

import numpy as np
import pytest

from reprieve.measures.objectives import NOTHING, Cost
from reprieve.search import passes
from reprieve.search.bounds import CandidatePool, can_cover, lower_bound, most_victims, narrow
from reprieve.search.branching import Branching
from reprieve.search.bundles import Bundles
from reprieve.search.core import Allowance, solve_core
from reprieve.search.local import LocalSearch, offer_completed
from reprieve.search.lone import try_lone_victims
from reprieve.search.pricing import priced_bound
from reprieve.search.problem import NoPlan
from reprieve.search.relaxation import undominated
from reprieve.search.stages import minimise
from reprieve.search.swapping import Swapping
from tests.search.puzzles import (
    ROWS,
    Covering,
    Puzzle,
    draw_places,
    drawn,
    gained,
    solver_parameters,
    subsets,
)

BATCHES = pytest.mark.parametrize("batch", range(8))


def seeds(batch, size):
    return range(batch * size, (batch + 1) * size)


@cache
def shortages(seed):
    """Return a pool, costs, a budget that some set meets exactly, and the sets that end the shortages."""
    dice, rows = random.Random(seed), range(6)
    unit, scale = dice.choice([1, 1, 10**13]), dice.choice([1, 1, 10**5, 10**7, 10**12])
    lines = [
        [dice.choice([0, 1, 1, 2, 3]) * scale + dice.choice([0, 0, 1]) for _ in rows]
        for _ in range(dice.choice([0, 1, 1, 1, 2, 2, 3]))
    ]
    some = dice.sample(rows, dice.randint(1, 4))
    needs = [max(1, sum(line[row] for row in some)) for line in lines]
    cover = np.array([[each / need for each in line] for line, need in zip(lines, needs, strict=True)])
    costs = [
        Cost("victims", np.ones(6, int), True),
        Cost("work", np.array([dice.randint(0, 4) * unit + dice.randint(0, 1) for _ in rows]), True),
        Cost("priority", np.array([dice.choice([NOTHING, -2, -1, 0, 3]) for _ in rows]), False),
    ]
    enough = [
        sorted(victims)
        for victims in subsets(rows)
        if all(sum(line[row] for row in victims) >= need for line, need in zip(lines, needs, strict=True))
    ]
    budget = [(cost, cost.of(some)) for cost in dice.sample(costs, dice.randint(0, 3))]
    return CandidatePool.of(np.array(rows), cover.reshape(len(lines), 6)), costs, budget, enough


def within(sets, budget):
    return [each for each in sets if all(cost.of(each) <= left for cost, left in budget)]


@BATCHES
def test_narrowing_keeps_every_plan_and_no_plan_is_below_the_bound(batch):
    for pool, costs, budget, enough in map(shortages, seeds(batch, 25)):
        for cost in costs if enough else ():
            least = min(map(cost.of, enough))
            assert cost.least <= lower_bound(pool, cost) <= least
            for limits in (budget, [(cost, least)]):
                plans, left = within(enough, limits), narrow(pool, limits, frozenset())
                assert not plans or set().union(*plans) <= set(left.rows)
                assert all(len(each) <= most_victims(pool, limits) for each in plans)


@BATCHES
def test_what_is_left_after_each_victim_of_a_plan_can_still_be_covered(batch):
    for pool, _, _, enough in map(shortages, seeds(batch, 25)):
        for victims in enough[:2]:
            left = pool
            for number, row in enumerate(victims):
                left = left.after(left.rows.tolist().index(row)).only(np.arange(5 - number))
                assert can_cover(left.only(np.isin(left.rows, victims))) and row not in left.rows
            assert not len(left.cover)


@pytest.mark.parametrize(
    ("cover", "each", "summed", "bound"),
    [
        ([[0.5, 0.25, 0.25, 0.25]], [1, 1, 1, 1], True, 3),
        ([[0.5, 0.75, 0.25, 0]], [20, 60, 90, 0], True, 60),
        ([[1, 0], [0, 1]], [1, 1], True, 2),
        ([[1, 1, 1], [0.5, 0.25, 0.75], [1, 1, 1]], [20, 30, 180], True, 110),
        ([[1, 0, 0], [0.5, 0.5, 1]], [-4, 2, 7], False, 2),
    ],
)
def test_the_bound_is_that_of_victims_that_can_be_split(cover, each, summed, bound):
    pool = CandidatePool.of(np.arange(len(each)), np.array(cover))
    assert lower_bound(pool, Cost("any", np.array(each), summed)) == bound


def test_parts_that_add_up_exactly_are_enough_however_floats_round_them():
    for parts in range(1, 60):
        assert can_cover(CandidatePool.of(np.arange(parts), np.full((1, parts), 1 / parts)))


def test_a_limit_of_nothing_keeps_the_victims_that_are_free():
    pool, work = (
        CandidatePool.of(np.arange(3), np.array([[0.5, 0.5, 1]])),
        Cost("work", np.array([0, 0, 1]), True),
    )
    assert narrow(pool, [(work, 0)], frozenset([passes.UNAFFORDABLE])).rows.tolist() == [0, 1]


def test_a_victim_leaves_the_rest_of_each_shortage():
    left = CandidatePool.of(np.arange(3), np.array([[0.5, 0.25, 0.75], [1, 0, 0]])).after(0)
    assert left.rows.tolist() == [1, 2] and left.cover == pytest.approx(np.array([[0.5, 1]]))


@pytest.mark.parametrize(
    ("limit", "passes_off", "kept"),
    [
        (-1, passes.ALL, None),
        (1, (), None),
        (2, (), [0]),
        (4, (), [0, 1, 2]),
        (4, [passes.TOO_SMALL], [0, 1, 2, 3]),
        (4, passes.ALL, [0, 1, 2, 3, 4]),
    ],
)
def test_narrowing_drops_the_unaffordable_and_the_too_small(limit, passes_off, kept):
    pool = CandidatePool.of(np.arange(5), np.array([[1, 0.5, 0.5, 0.1, 1]]))
    left = narrow(pool, [(Cost("work", np.array([2, 2, 2, 3, 5]), True), limit)], frozenset(passes_off))
    assert (left and left.rows.tolist()) == kept


@BATCHES
def test_the_undominated_have_the_best_plan(batch, monkeypatch):
    monkeypatch.setattr("reprieve.search.relaxation._BLOCK", 1 + batch % 4)
    for pool, costs, budget, enough in map(shortages, seeds(batch, 25)):
        plans = within(enough, budget)
        for goal in costs if plans else ():
            kept = undominated(pool, budget, goal, 6).rows.tolist()
            assert kept == sorted(set(kept))
            sets = within(map(sorted, subsets(kept)), [*budget, (goal, min(map(goal.of, plans)))])
            assert any(can_cover(pool.only(np.array(each, int))) for each in sets)


def test_of_many_equals_only_as_many_as_a_plan_can_take_are_undominated():
    pool, victims = (
        CandidatePool.of(np.arange(5), np.array([[0.25, 0.5, 0.5, 0.5, 0.5]])),
        Cost("v", np.ones(5, int), True),
    )
    work = Cost("work", np.array([3, 4, 3, 2, 3]), True)
    assert undominated(pool, [(victims, 2)], work, 2).rows.tolist() == [2, 3]
    assert undominated(pool, [(victims, 2)], work, 1) is None


@cache
def bundled(seed):
    """Return places, the gain that is needed, prices, and the price of each set that gains it."""
    dice, rows = random.Random(seed), [0, 2, 3, 4, 5, 7]
    places, needed, unit = [[], *draw_places(dice, rows)], dice.randint(1, 6), dice.choice([1, 10**13])
    each = [dice.randint(0, 5) * unit + dice.randint(0, 1) for _ in range(ROWS)]
    enough = [victims for victims in subsets([1, *rows]) if gained(places, victims) >= needed]
    return places, needed, np.array(each), {e: sum(each[row] for row in e) for e in enough}


@BATCHES
def test_bundles_bound_every_plan_and_keep_all_that_are_within_a_limit(batch):
    for places, needed, each, plans in map(bundled, seeds(batch, 8)):
        bundles = Bundles(places, needed, complete=True)
        assert bundles.suffice == bool(plans)
        if not plans:
            continue
        assert bundles.lower_bound(np.ones(ROWS, int)) <= min(map(len, plans))
        assert bundles.lower_bound(each) <= min(plans.values())
        assert Bundles(places, needed, complete=False).lower_bound(each) == 0
        for limit in sorted(set(plans.values()))[:3]:
            kept = bundles.affordable(np.arange(ROWS), each, limit)
            assert all(kept[list(victims)].all() for victims, price in plans.items() if price <= limit)
        for victims in subsets([0, 2, 3, 4]):
            taken = np.array([row not in victims for row in bundles.rows])
            assert bundles.are_enough_within(taken) == (frozenset(bundles.rows[taken]) in plans)


def test_a_victim_of_two_places_is_paid_for_where_that_raises_the_bound():
    bundles = Bundles([[(1, [0])], [(1, [0, 1])], [(2, [2])]], 1, complete=True)
    each = np.array([10, 30, 50, 1, 3])
    assert bundles.lower_bound(each) == 10
    assert bundles.affordable(np.arange(5), each, 12).tolist() == [True, False, False, True, False]


def test_shares_that_are_rounded_up_do_not_rule_out_their_victim():
    for places, price in product([3, 7, 11], range(1, 12)):
        bundles, each = Bundles([[(1, [0])]] * places, places, complete=True), np.array([price])
        assert bundles.affordable(np.arange(1), each, price).all() and bundles.lower_bound(each) == price


@BATCHES
def test_swaps_find_the_cheapest_bundles(batch):
    for places, needed, each, plans in map(bundled, seeds(batch, 4)):
        puzzle, bundles = Puzzle([], ["work"], work=each), Bundles(places, needed, complete=True)
        if plans:
            allowances = np.zeros((0, len(bundles.rows)))
            swapping = Swapping(bundles, allowances, puzzle.costs["work"], puzzle.incumbent())
            first = swapping.run(20, first_only=True)
            assert frozenset(first) in plans
            assert plans[frozenset(swapping.run(60) or first)] == min(plans.values())


@pytest.mark.parametrize(
    ("allowances", "limits", "victims"),
    [
        ([], {}, [0, 1]),
        ([[0.9, 0.9, 0, 0]], {}, [0, 1]),
        ([[1, 1, 0, 0]], {}, [0, 2]),
        ([], {"own": 1}, [0, 2]),
        ([], {"own": 0}, [2, 3]),
        ([[1, 1, 1, 1]], {}, None),
    ],
)
def test_swaps_keep_to_limits_and_only_the_last_victim_overdraws_an_allowance(allowances, limits, victims):
    puzzle = Puzzle([], ["work"], limits, work=[10, 40, 70, 100], own=[1, 1, 0, 0])
    bundles = Bundles([[(1, [row])] for row in range(4)], 2, complete=True)
    swapping = Swapping(bundles, np.reshape(allowances, (-1, 4)), puzzle.costs["work"], puzzle.incumbent())
    assert swapping.run(3, first_only=True) == victims


def test_each_swap_is_a_node():
    puzzle, bundles = Puzzle([], ["work"], work=[1, 2]), Bundles([[(1, [0])], [(1, [1])]], 1, complete=True)
    Swapping(bundles, np.zeros((0, 2)), puzzle.costs["work"], best := puzzle.incumbent()).run(5)
    assert best.work.nodes == 5


@pytest.mark.parametrize(("needed", "level"), [(1, 1), (2, 3), (3, 5), (4, 7)])
def test_the_bound_of_a_maximum_is_the_lowest_at_which_the_bundles_suffice(needed, level):
    problem = Covering("0", range(4), places=[[(1, [row])] for row in range(4)], needed=needed)
    puzzle = Puzzle([problem], ["priority"], priority=[5, 1, 7, 3, 0, 0, 0, 0])
    local = LocalSearch(
        problem, problem, problem.pool(), puzzle.costs["priority"], best := puzzle.incumbent()
    )
    assert local.bound() == level
    assert local.construct(0) and best.values["priority"] == level


def stages_of(puzzle):
    """Yield each measure, an incumbent that is settled in those before it, and the plans that keep to it."""
    best = puzzle.incumbent()
    for name in puzzle.objective:
        plans = within([sorted(each) for each, _ in puzzle.plans], best.budget())
        yield puzzle.costs[name], best, plans
        if not best.choice:
            return
        best.settle(name)


@pytest.mark.parametrize("batch", range(30))
def test_branching_that_ends_has_found_the_optimum(batch):
    for puzzle in (drawn(seed, 1) for seed in seeds(batch, 5)):
        [problem] = puzzle.problems
        for goal, best, plans in stages_of(puzzle):
            least = min(map(goal.of, plans), default=None)
            branching = Branching(problem, problem.pool(), goal, best)
            branching.run(1, goal.least)
            assert not branching.exhausted or best.values.get(goal.name) == least
            branching.run(math.inf, goal.least)
            puzzle.reached(best)
            if not (branching.exhausted or best.values.get(goal.name) == goal.least):
                assert problem.doubtful
                break
            assert best.values.get(goal.name) == least


def test_branching_spends_its_work_a_node_at_a_time():
    problem = Covering("0", range(5), [(dict.fromkeys(range(5), 1), 5)])
    puzzle = Puzzle([problem], ["victims"])
    best = puzzle.incumbent()
    left = Branching(problem, problem.pool(), puzzle.costs["victims"], best).run(2.5, 0)
    assert best.work.nodes == 3 and left == pytest.approx(2.5 - 3 - (5 + 4 + 3) / 500)


@pytest.mark.parametrize(("passes_off", "asks"), [((), True), ([passes.DOMINATED], False)])
def test_branching_asks_for_stand_ins_unless_that_pass_is_off(passes_off, asks):
    problem, asked = Covering("0", range(3), [(dict.fromkeys(range(3), 1), 2)], [{0, 1}, {0, 2}]), []
    problem.stands_in_for = lambda row, others, _: asked.append(row) or np.zeros(len(others), bool)
    puzzle = Puzzle([problem], ["victims"])
    Branching(problem, problem.pool(), puzzle.costs["victims"], puzzle.incumbent(passes_off)).run(math.inf, 0)
    assert bool(asked) == asks


def test_a_victim_stands_in_only_for_those_that_cost_no_less_in_any_limit():
    """Row 0 is tried first, and could replace row 1 if it did not use up the limit that row 2 needs."""
    problem = Covering("0", range(4), [({0: 2, 1: 1, 2: 0, 3: 0}, 1), ({0: 1, 1: 0, 2: 2, 3: 1}, 2)])
    puzzle = Puzzle([problem], ["work"], {"own": 1}, work=[1, 2, 3, 9], own=[1, 0, 1, 0])
    best = puzzle.incumbent([passes.TOO_SMALL])
    Branching(problem, problem.pool(), puzzle.costs["work"], best).run(math.inf, 0)
    assert puzzle.reached(best) == puzzle.optimum


@pytest.mark.parametrize("batch", range(10))
def test_the_solver_finds_the_optimum_and_its_bound_is_that(batch):
    for puzzle in (drawn(seed, 1) for seed in seeds(batch, 3)):
        [problem] = puzzle.problems
        for goal, best, plans in stages_of(puzzle):
            before, calls = best.choice, best.work.solver_calls
            result = solve_core(problem.encode, problem.pool(), goal, best, Allowance(math.inf, 1))
            assert result.exhausted and best.work.solver_calls > calls
            assert best.values.get(goal.name) == min(map(goal.of, plans), default=None)
            assert best.choice is before or result.bound == best.values[goal.name]


def test_a_plan_that_only_ties_does_not_replace_the_one_held():
    problem = Covering("0", range(2), [({0: 1, 1: 1}, 1)])
    best = Puzzle([problem], ["victims"], start=(frozenset({1}), problem)).incumbent()
    best.offer(problem.choice([0]), [0])
    assert best.rows == [1]


@BATCHES
def test_no_better_plan_has_fewer_victims_than_the_lone_ones_leave(batch, monkeypatch):
    monkeypatch.setattr("reprieve.search.lone._MOST_TRIES", 1 + batch % 3)
    for seed in seeds(batch, 40):
        puzzle = lone(seed)
        best = puzzle.incumbent()
        fewest = try_lone_victims(puzzle.problems[0], best)
        assert not fewest or puzzle.reached(best) == puzzle.optimum or puzzle.optimum[0] >= fewest


@pytest.mark.parametrize("start", [{2}, {0, 1}])
def test_the_best_lone_victim_settles_its_problem(start):
    problem = Covering("0", range(3), [({0: 2, 1: 1, 2: 2}, 2)])
    best = Puzzle(
        [problem], ["victims", "work"], start=(frozenset(start), problem), work=[3, 0, 2]
    ).incumbent()
    assert try_lone_victims(problem, best) == math.inf and best.rows == [2]


def test_each_lone_victim_that_is_judged_is_a_node():
    problem = Covering("0", range(3), [(dict.fromkeys(range(3), 1), 1)], [{0}])
    best = Puzzle([problem], ["victims", "work"], work=[1, 2, 3]).incumbent()
    assert try_lone_victims(problem, best) == math.inf and (best.rows, best.work.nodes) == ([1], 2)


def test_two_victims_are_not_settled_by_the_lack_of_one():
    problem = Covering("0", range(3), [({0: 1, 1: 1, 2: 1}, 2)])
    best = Puzzle(
        [problem], ["victims", "work"], start=(frozenset({0, 1}), problem), work=[3, 0, 2]
    ).incumbent()
    assert try_lone_victims(problem, best) == 2


@cache
def lone(seed):
    """Most rows seem to be enough alone, and some of them are illegal, doubtful or free."""
    dice, rows = random.Random(seed), range(4)
    gives = {row: dice.choice([1, 2, 2, 3]) for row in rows}
    illegal = [{row} for row in dice.sample(rows, dice.randint(0, 3))]
    problem = Covering("0", rows, [(gives, 2)][: seed % 10], illegal, doubtful=dice.sample(rows, seed % 2))
    puzzle = Puzzle(
        [problem],
        dice.choice([["victims", "own", "work"]] * 4 + [["work", "victims"]]),
        dice.choice([{}, {"own": 1}, {"work": 2}]),
        victims=[int(dice.random() < 0.9) for _ in rows],
        **{name: [dice.randint(0, 3) for _ in rows] for name in ("own", "work")},
    )
    puzzle.start = dice.choice([None, *puzzle.plans])
    return puzzle


def with_places(batch):
    return [each for each in (drawn(seed, 1) for seed in seeds(batch, 10)) if each.problems[0].places]


@pytest.mark.parametrize("batch", range(15))
def test_the_priced_bound_is_true_and_for_a_problem_of_that_part_alone_exact(batch):
    for puzzle in with_places(batch):
        [problem] = puzzle.problems
        for goal, best, plans in stages_of(puzzle):
            offers, first = [], goal.name == puzzle.objective[0]
            bound = priced_bound(problem._cheapest, problem.rows, goal, best, offers.append)
            assert not plans or goal.least <= bound <= min(map(goal.of, plans))
            assert all(gained(problem.places, set(each)) >= problem.needed for each in offers)
            if first and not (problem.shortages or problem.clashes or puzzle.limits):
                assert bound == min(map(goal.of, plans), default=None)


@pytest.mark.parametrize("batch", range(15))
def test_the_local_search_bounds_and_keeps_every_plan(batch):
    for puzzle in with_places(batch):
        [problem] = puzzle.problems
        for goal, best, plans in stages_of(puzzle):
            local = LocalSearch(problem, problem, problem.pool(), goal, best)
            bound, least = local.bound(), min(map(goal.of, plans), default=None)
            if plans:
                kept = set(local.narrowed(problem.pool(), least).rows)
                assert bound <= least and all(kept >= set(each) for each in plans if goal.of(each) == least)


@pytest.mark.parametrize(("victims", "plan"), [([0, 3], [0, 3]), ([3], [0, 3]), ([1, 2], None)])
def test_victims_that_fall_short_are_completed(victims, plan):
    problem = Covering("0", range(4), [({0: 3, 1: 1, 2: 1, 3: 1}, 4)], [{1, 2}])
    puzzle = Puzzle([problem], ["victims"])
    best = puzzle.incumbent()
    assert offer_completed(problem, problem.pool(), puzzle.costs["victims"], best, victims, 9) == bool(plan)
    assert sorted(best.rows) == (plan or []) and puzzle.reached(best) == (plan and [2])


@pytest.mark.parametrize("goal", ["priority", "work"])
def test_prices_find_no_bound_where_there_is_no_plan(goal):
    puzzle = Puzzle([], [goal], priority=[1, 2], work=[1, 2])
    assert priced_bound(lambda _: None, np.arange(2), puzzle.costs[goal], puzzle.incumbent(), print) is None


class Fragmented(Covering):
    """Twelve of forty places are to be cleared, and their tenants span several at random."""

    def __init__(self, seed):
        dice, self.asked = random.Random(seed), []
        self.name, self.rows, self.needed, self.complete = "0", np.arange(40), 12, True
        self.shortages, self.clashes = [], []
        self.places = [[(1, dice.sample(range(40), dice.randint(2, 3)))] for _ in range(40)]
        self.cover, self.priced = np.zeros((0, 40)), False

    def judge(self, victims):
        return self.choice(victims) if self._is_enough(set(victims)) else NoPlan.SHORT

    def bundles(self, rows, prices):
        return Bundles(self.places, self.needed, complete=True)

    def encode(self, model, take, most):
        self.asked.append(list(take))
        return super().encode(model, take, most)


def local_search(problem):
    puzzle = Puzzle([], ["victims"], victims=[1] * 40)
    best = puzzle.incumbent()
    return LocalSearch(problem, problem, problem.pool(), puzzle.costs["victims"], best), best


OPTIMA = pytest.mark.parametrize(("seed", "optimum"), [(8, 12), (9, 11), (10, 12)])
"""As CP-SAT proves them."""


@OPTIMA
def test_swaps_lead_from_the_first_plan_to_the_best_and_repeat(seed, optimum):
    def run():
        local, best = local_search(Fragmented(seed))
        assert local.construct(0) and optimum - 2 <= local.bound() <= optimum
        first = best.rows
        local.swap(optimum, 0)
        return first, best.rows, best.work.nodes

    once = run()
    assert len(once[1]) == optimum and run() == once


@OPTIMA
def test_neighbourhoods_lead_from_a_poor_plan_to_the_best_and_repeat(seed, optimum, monkeypatch):
    monkeypatch.setattr("reprieve.search.local._NEWCOMERS", 8)

    def run():
        local, best = local_search(problem := Fragmented(seed))
        poor = sorted({row for [(_, tenants)] in problem.places[:12] for row in tenants})
        best.offer(problem.choice(poor), poor)
        local.search_neighbourhoods(optimum, lambda: Allowance(math.inf, 1))
        return best.rows, problem.asked

    once = run()
    assert len(once[0]) == optimum and run() == once


def test_swaps_that_leave_a_shortage_open_are_completed_on_the_way_to_the_optimum():
    problem = Fragmented(10)
    problem.rows, problem.cover = np.arange(41), np.eye(41)[40:]
    problem.shortages = [({row: int(row == 40) for row in range(41)}, 1)]
    best = Puzzle([], ["victims"], victims=[1] * 41).incumbent([passes.BRANCHING, passes.DOMINATED])
    assert minimise([problem], best, 1).bounds == {"victims": 13} and 40 in best.rows


def test_a_large_pool_gets_brief_tries_before_the_whole_model(monkeypatch):
    for name, value in {"stages._LATER_CORE": 9, "stages._BRIEF_EFFORT": 1e-6, "local._NEWCOMERS": 8}.items():
        monkeypatch.setattr(f"reprieve.search.{name}", value)
    asked, problem = solver_parameters(monkeypatch), Fragmented(10)
    best = Puzzle([], ["victims"], victims=[1] * 40).incumbent([passes.BRANCHING, passes.RELAXATION])
    assert minimise([problem], best, 1).bounds == {"victims": 12}
    *brief, whole = (each.max_deterministic_time for each in asked)
    assert set(brief) == {1e-6} and whole == math.inf
    assert len(problem.asked[1]) < len(problem.asked[0]) == len(problem.asked[-1])
