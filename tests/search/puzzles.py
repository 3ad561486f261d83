"""Made-up problems for the search, small enough to try every subset."""

import math
import random
from functools import cache
from itertools import combinations, product

import numpy as np
from ortools.sat.python import cp_model

from reprieve.measures.objectives import NOTHING, Cost
from reprieve.search.bounds import CandidatePool
from reprieve.search.bundles import Bundled, Bundles
from reprieve.search.cpsat import Linear, negated
from reprieve.search.incumbent import Incumbent
from reprieve.search.pricing import Cheapest, Priced
from reprieve.search.problem import Choice, Cutoff, NoPlan

ROWS = 8
OBJECTIVES = [
    ("victims", "priority", "work"),
    ("victims", "work"),
    ("priority", "victims", "work"),
    ("work", "victims"),
    ("work", "priority"),
    ("own", "victims", "priority", "work"),
    ("priority", "work"),
]


def solver_parameters(monkeypatch):
    """Return a list that receives the parameters of each solve."""
    asked, solve = [], cp_model.CpSolver.solve

    def noted(solver, model):
        asked.append(solver.parameters)
        return solve(solver, model)

    monkeypatch.setattr(cp_model.CpSolver, "solve", noted)
    return asked


def subsets(rows):
    return [frozenset(each) for size in range(len(rows) + 1) for each in combinations(rows, size)]


def gained(places, victims):
    return sum(max((gain for gain, each in place if victims >= set(each)), default=0) for place in places)


def draw_places(dice, rows):
    def bundle():
        return dice.choice([1, 1, 2, 3]), dice.sample(rows, dice.randint(1, 3))

    return [[bundle() for _ in range(dice.choice([1, 1, 2]))] for _ in range(4)]


class Covering(Bundled, Priced):
    """Shortages to end, pairs that may not go together, and places where only whole bundles gain."""

    def __init__(self, name, rows, shortages=(), clashes=(), places=(), needed=0, doubtful=(), **switches):
        """A shortage is what each row gives and what is needed. Only the solver can judge the doubtful."""
        self.name, self.rows, self.shortages = name, np.array(rows), shortages
        self.clashes, self.places, self.needed, self.doubtful = clashes, places, needed, set(doubtful)
        self.complete, self.priced = switches.get("complete", True), switches.get("priced", False)
        lines = [[gives[row] / need for row in rows] for gives, need in shortages]
        if needed:
            bundles = [each for place in places for each in place]
            lines.append([sum(gain for gain, each in bundles if row in each) / needed for row in rows])
        self.cover = np.array(lines).reshape(len(lines), len(rows))
        self.legal = {each for each in subsets(rows) if self._is_enough(each) and not self._clashes_in(each)}

    @classmethod
    def drawn(cls, dice, name):
        rows = sorted(dice.sample(range(ROWS), dice.randint(6, ROWS)))
        places = draw_places(dice, rows) if dice.random() < 0.4 else []
        return cls(
            name,
            rows,
            [
                ({row: dice.choice([0, 1, 1, 2, 3, 5]) for row in rows}, dice.randint(2, 9))
                for _ in range(dice.choice([0, 0, 1] if places else [0, *[1, 2] * 5, 3]))
            ],
            [set(dice.sample(rows, 2)) for _ in range(dice.choice([0, 0, 1, 4]))],
            places,
            dice.randint(1, 5) if places else 0,
            dice.sample(rows, dice.choice([0, 0, 2])),
            complete=dice.random() < 0.7,
            priced=bool(places) and dice.random() < 0.4,
        )

    def _is_enough(self, victims):
        ended = all(sum(map(gives.get, victims)) >= need for gives, need in self.shortages)
        return ended and gained(self.places, victims) >= self.needed

    def _clashes_in(self, victims):
        return [each for each in self.clashes if each <= victims]

    def pool(self):
        return CandidatePool.of(self.rows, self.cover)

    def choice(self, victims):
        return Choice("preempt", tuple(sorted(victims)), node=self.name)

    def judge(self, victims):
        taken = set(victims)
        assert len(taken) == len(victims)
        if taken not in self.legal:
            return NoPlan.DEAD if self._clashes_in(taken) else NoPlan.SHORT
        return NoPlan.UNSURE if self.doubtful & taken else self.choice(victims)

    def stands_in_for(self, row, others, most):
        """All that is true is admitted, so that a careless question loses the optimum."""
        assert row in self.rows
        sets = [each for each in self.legal if len(each) <= most and row not in each]
        able = (all(each ^ {other, row} in self.legal for each in sets if other in each) for other in others)
        return np.fromiter(able, bool) & (others != row)

    def encode(self, model, take, most):
        """A clash is learnt from a solution that has it."""
        model.at_most(Linear(dict.fromkeys(take.values(), 1)), most)
        for gives, need in self.shortages:
            model.at_least(Linear({variable: gives[row] for row, variable in take.items()}), need)
        gains = {}
        for place in self._within(take):
            here = {model.variable(): each for each in place}
            model.at_most_one(here)
            for variable, (gain, tenants) in here.items():
                gains[variable] = gain
                for row in tenants:
                    model.implies(variable, take[row])
        model.at_least(Linear(gains), self.needed)

        def read(solution, victims):
            assert all(solution[take[row]] for row in victims)
            for each in (clashes := self._clashes_in(set(victims))):
                model.any_of(negated(take[row]) for row in each)
            return None if clashes else self.choice(victims)

        return read

    def _within(self, rows):
        return [[each for each in place if set(each[1]) <= set(rows)] for place in self.places]

    def bundles(self, rows, prices):
        assert len(prices) == ROWS
        places = [each if self.complete else sorted(each)[-1:] for each in self._within(rows.tolist())]
        return Bundles(places, self.needed, self.complete) if self.needed else None

    def allowances(self, rows):
        lines = [np.isin(rows, list(each)) for each in self.clashes]
        return np.array(lines, float).reshape(len(lines), len(rows))

    def pricer(self):
        return self._cheapest if self.priced else None

    def _cheapest(self, prices):
        picks = product(*([(0, ()), *place] for place in self._within(prices)))
        enough = (each for each in picks if sum(gain for gain, _ in each) >= self.needed)
        sets = (sorted({row for _, tenants in each for row in tenants}) for each in enough)
        return min((Cheapest(sum(map(prices.get, each)), each) for each in sets), default=None)


class Puzzle:
    def __init__(self, problems, objective, limits=(), start=None, **each):
        """`each` has the costs of the rows, by measure. `start` is victims and their problem."""
        each = {"victims": [1] * ROWS} | each
        self.costs = {name: Cost(name, np.array(values), name != "priority") for name, values in each.items()}
        self.problems, self.objective, self.limits, self.start = problems, objective, dict(limits), start
        self.plans = {
            (victims, problem): [self.value(name, victims) for name in objective]
            for problem in problems
            for victims in problem.legal
            if all(self.value(name, victims) <= limit for name, limit in self.limits.items())
        }
        self.optimum = min(self.plans.values(), default=None)

    def value(self, name, victims):
        return self.costs[name].of(list(victims))

    def incumbent(self, passes_off=(), deadline=math.inf):
        best = Incumbent(
            self.costs, self.objective, dict(self.limits), Cutoff(deadline), frozenset(passes_off)
        )
        if self.start:
            best.offer(self.start[1].choice(self.start[0]), sorted(self.start[0]))
        return best

    def reached(self, best):
        """Return the values of the incumbent, which must be legal and no worse than the start."""
        if best.choice is None:
            assert not self.start
            return None
        assert sorted(best.rows) == list(best.choice.victims)
        values = self.plans[frozenset(best.rows), self.problems[int(best.choice.node)]]
        assert not self.start or values <= self.plans[self.start]
        assert best.cutoff.most_victims == (values[0] if self.objective[0] == "victims" else None)
        return values

    def check(self, best, proofs, proven):
        """The plan is legal and every bound is true. The first `proven` measures are proven."""
        reached = self.reached(best)
        assert proofs.impossible is False or (proofs.impossible is True and not self.plans)
        assert set(proofs.provers.values()) <= {"bounds", "branching", "cp-sat"}
        if reached is None:
            assert proofs.impossible or not proven
            assert not self.plans or (
                proofs.bounds[self.objective[0]] <= self.optimum[0] and not proofs.provers
            )
            return
        for index, name in enumerate(self.objective):
            earlier = reached[:index]
            ranks = [each for each in self.plans.values() if all(map(int.__le__, each, earlier))]
            assert proofs.bounds[name] <= min(each[index] for each in ranks)
            assert name in proofs.provers or index >= proven
            assert name not in proofs.provers or proofs.bounds[name] == reached[index]


@cache
def drawn(seed, problems=None):
    """In one of four, some rows are being evicted already and cost nothing."""
    dice = random.Random(seed)
    free = [seed % 4 == 0 and dice.random() < 0.25 for _ in range(ROWS)]
    unit = dice.choice([1, 1, 10**12])

    def costs(values, least=0):
        return [least if each else dice.choice(values) for each in free]

    puzzle = Puzzle(
        [Covering.drawn(dice, str(number)) for number in range(problems or dice.choice([1, 2, 2, 3, 5]))],
        dice.choice(OBJECTIVES),
        dice.sample([("own", 1), ("priority", 1), ("work", 20 * unit)], dice.choice([0, 0, 1, 2])),
        victims=costs([1]),
        priority=costs([-3, -2, 0, 1, 2], NOTHING),
        work=costs([each * unit + more for each in range(8) for more in (0, 1)]),
        own=costs([0, 0, 1]),
    )
    if puzzle.plans and dice.random() < 0.6:
        ranked = sorted(puzzle.plans, key=puzzle.plans.get)
        puzzle.start = dice.choice(ranked[: dice.choice([4, len(ranked)])])
    return puzzle
