"""Every kind of `Problem`, in each of its forms, against its scheduler's checker on random victim sets."""

import math
import random
from collections import Counter
from itertools import combinations, count

import numpy as np
import pytest

import reprieve
from reprieve.cluster import decide
from reprieve.contract.options import Options
from reprieve.search import passes
from reprieve.search.bundles import Bundled
from reprieve.search.cpsat import Model, negated
from reprieve.search.problem import Choice, Cutoff, NoPlan
from reprieve.search.work import Work
from reprieve.service.extender import checker, optimum, state
from tests import builders as b
from tests.brute_force import BruteForce
from tests.service.extender.test_optimum import Puzzle
from tests.strategies import PREEMPTOR, STRATEGIES, World
from tests.yunikorn.test_brute_force import ask_cluster, quota_cluster

FOREVER = Cutoff(math.inf)
SEEDS = 24
ENCODED_SETS = 6


def subsets(rows):
    return [each for size in range(len(rows) + 1) for each in combinations(rows, size)]


def minimal(sets):
    return {each for each in sets if not any(set(other) < set(each) for other in sets)}


class Subject:
    """A decision's problems, and what its checker makes of a choice or of bare victims."""

    def __init__(self, decision, options, proposals):
        self._decision, self._options, self._proposals = decision, options, proposals
        self.problems = list(next(decision.problems(options, FOREVER), ()))
        self._names = [each.name for each in decision.candidates({})]
        self.sets = subsets(range(len(self._names)))

    def accepts(self, choice, victims=None):
        assert victims is None or sorted(self._decision.rows(choice.victims)) == sorted(victims)
        return not (self._decision.violations(choice) or self._decision.broken_options(choice, self._options))

    def is_legal(self, victims):
        names = [self._names[row] for row in victims]
        proposals = (reprieve.Proposal(victims=names, **each) for each in self._proposals)
        return any(self.accepts(self._decision.completed(each, FOREVER)) for each in proposals)


def world(**kind):
    return lambda seed: World(seed, running=5, **kind).objects()


def borrowers(seed):
    """A full tree in which every queue borrows about as much, so that shares decide who may go."""
    dice = random.Random(seed)
    resources = dice.choice([[b.GPU], [b.GPU, "memory"]])
    sizes = [{name: dice.randint(1, 4) for name in resources} for _ in range(6)]
    queues = ["q0", "q1", "q1", "q2", "q2", dice.choice(["q0", "q1", "q2"])]
    supply = {name: sum(each[name] for each in sizes) for name in resources}
    return [
        b.flavor(),
        b.fair_sharing(*dice.sample(STRATEGIES, dice.randint(1, 2))),
        b.cohort("root", quota={"a": supply}),
        b.cohort("left", "root"),
        *(
            each
            for name in ("q0", "q1", "q2")
            for each in b.queue(
                name, {"a": dict.fromkeys(resources, 0)}, dice.choice(["root", "root", "left"])
            )
        ),
        *(b.running(f"{queue}/w{n}", sizes[n]) for n, queue in enumerate(queues)),
        b.pending(PREEMPTOR, {name: dice.randint(2, 5) for name in resources}),
    ]


def kueue(objects_of):
    def subject(seed, passes_off):
        brute = BruteForce(objects_of(seed), PREEMPTOR)
        options = Options(flavors="any", counts=brute.counts()[0], passes_off=passes_off)
        proposals = [{"flavors": each} for each in brute.flavor_choices()]
        return Subject(decide(brute.cluster, PREEMPTOR), options, proposals)

    return subject


def ask(required):
    def subject(seed, passes_off):
        nodes, cluster = ask_cluster(random.Random(seed), required)
        options = Options(strict=seed % 3 == 0, passes_off=passes_off | {passes.LIKENESS})
        return Subject(decide(cluster, "ask").under(options), options, [{"node": each} for each in nodes])

    return subject


def quota_change(reach_max):
    def subject(seed, passes_off):
        options = Options(reach_max=reach_max, passes_off=passes_off)
        decision = decide(quota_cluster(random.Random(seed)), "root.p").under(options)
        goal = decision.goal([], FOREVER, Work())
        found = Subject(goal.decision if goal else decision, options, [{}])
        found.sets = found.sets if found.problems else []
        return found

    return subject


class Extender:
    """The search holds it to the scheduler's count and priority, so only such sets are tried."""

    def __init__(self, seed, passes_off):
        puzzle = next(each for each in map(Puzzle, count(seed * 10)) if len(each.offers) == 1)
        self._case = case = puzzle.case()
        self._pods = [pod for info in case.infos.values() for pod in optimum._takeable(case, info)]
        self.problems = list(optimum._problems(case, self._pods))
        on_nodes = ([row for row, pod in enumerate(self._pods) if pod.node == name] for name in case.infos)
        self.sets = [each for rows in on_nodes for each in subsets(rows) if each and self._is_gentler(each)]

    def _is_gentler(self, victims):
        ours = [self._pods[row].priority for row in victims if not self._pods[row].leaves]
        theirs = ([pod.priority for pod in each if not pod.leaves] for each in self._case.baselines)
        return all(len(ours) < len(each) and max(ours, default=-9) <= max(each) for each in theirs)

    def accepts(self, choice, victims):
        return self.is_legal(victims)

    def is_legal(self, victims):
        pods = tuple(self._pods[row] for row in victims)
        return not checker.violations(self._case, state.NodeVictims(pods[0].node, pods))


KINDS = {
    "classical": kueue(world()),
    "fair": kueue(world(fair=True)),
    "shares": kueue(borrowers),
    "topology": kueue(world(topology=True)),
    "fair-topology": kueue(world(fair=True, topology=True)),
    "slices": kueue(world(topology=True, gang="slices")),
    "group": kueue(world(topology=True, gang="group")),
    "rules": kueue(world(rules=True)),
    "fair-rules-topology": kueue(world(fair=True, topology=True, rules=True)),
    "ask": ask(required=False),
    "required-node": ask(required=True),
    "quota-change": quota_change(reach_max=False),
    "reach-max": quota_change(reach_max=True),
    "extender": Extender,
}


def encoded(problem, victims, rejected=()):
    """Return what the model makes of exactly these victims, after it has learnt from the rejected sets."""
    model = Model()
    take = {row: model.variable() for row in problem.rows.tolist()}
    read = problem.encode(model, take, max([len(victims), *map(len, rejected)]))
    for each in rejected:
        assert read(None, each) is None
    for row, variable in take.items():
        model.any_of([variable if row in victims else negated(variable)])
    solution = model.solve()
    return NoPlan.DEAD if solution.values is None else read(solution, victims)


def check_cover(problem, legal):
    for victims in legal:
        assert (problem.cover[:, np.isin(problem.rows, victims)].sum(axis=1) >= 1 - 1e-9).all()


def check_stand_ins(problem, legal):
    for victims in filter(None, legal):
        for row in set(problem.rows.tolist()) - set(victims):
            for other in np.array(victims)[problem.stands_in_for(row, np.array(victims), len(victims))]:
                assert problem.judge(sorted({row, *victims} - {other})) not in (NoPlan.SHORT, NoPlan.DEAD)


def check_bundles(problem, legal):
    prices = np.arange(1, problem.rows.max(initial=0) + 2)
    bundles = problem.bundles(problem.rows, prices) if isinstance(problem, Bundled) else None
    for victims in legal if bundles and bundles.complete else ():
        price = prices[list(victims)].sum()
        assert bundles.are_enough_within(np.isin(bundles.rows, victims))
        assert (
            bundles.lower_bound(prices) <= price
            and bundles.affordable(np.array(victims), prices, price).all()
        )


def check_encoding(subject, problem, verdicts, dice):
    """A set that the reader rejects must be cut off, and that cut must spare every legal set."""
    legal = [each for each, verdict in verdicts.items() if isinstance(verdict, Choice)]
    illegal = [each for each, verdict in verdicts.items() if verdict in (NoPlan.SHORT, NoPlan.DEAD)]
    covering = [
        each for each in illegal if (problem.cover[:, np.isin(problem.rows, each)].sum(axis=1) >= 1).all()
    ]
    rejected = []
    for victims in {*some(dice, covering), *some(dice, illegal)[:2]}:
        if (answer := encoded(problem, victims)) is None:
            rejected.append(victims)
            answer = encoded(problem, victims, [victims])
        assert answer is NoPlan.DEAD
    for victims in some(dice, legal):
        assert subject.accepts(encoded(problem, victims, rejected), victims)
    return len(rejected)


def some(dice, sets):
    return dice.sample(sets, min(len(sets), ENCODED_SETS))


def check_contract(subject, dice):
    found, tally = set(), Counter()
    for problem in subject.problems:
        rows = set(problem.rows.tolist())
        verdicts = {each: problem.judge(each) for each in subject.sets if rows.issuperset(each)}
        for victims, verdict in verdicts.items():
            if verdict is NoPlan.UNSURE:
                verdicts[victims] = encoded(problem, victims, []) or NoPlan.SHORT
                verdicts[victims] = NoPlan.SHORT if verdicts[victims] is NoPlan.DEAD else verdicts[victims]
        legal = [each for each, verdict in verdicts.items() if isinstance(verdict, Choice)]
        assert all(subject.accepts(verdicts[each], each) for each in legal)
        dead = [set(each) for each, verdict in verdicts.items() if verdict is NoPlan.DEAD]
        assert not any(each <= set(victims) for each in dead for victims in legal)
        check_cover(problem, legal)
        check_stand_ins(problem, legal)
        check_bundles(problem, legal)
        tally.update(cuts=check_encoding(subject, problem, verdicts, dice), legal=len(legal))
        found.update(legal)
    # Problems leave out victims that cannot help, so only the sets without such victims must all be there.
    assert minimal(found) == minimal(set(filter(subject.is_legal, subject.sets)))
    return tally


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", KINDS)
def test_cover_judge_stand_ins_and_encoding_agree_with_the_checker(kind, seed):
    passes_off = passes.ALL if seed % 2 else frozenset()
    check_contract(KINDS[kind](seed, passes_off), random.Random(seed))


@pytest.mark.parametrize("kind", KINDS)
def test_the_random_decisions_have_legal_sets(kind):
    """Without this, the contract could hold where nothing happens."""
    tallies = (
        check_contract(KINDS[kind](seed, passes.ALL), random.Random(seed)) for seed in range(1, SEEDS, 2)
    )
    assert any(each["legal"] > 1 and (each["cuts"] > 1 or kind != "shares") for each in tallies)
