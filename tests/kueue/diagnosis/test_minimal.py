"""Blocking rules and numeric fixes are as small as they can be. The checker and the greedy judge that."""

import copy
import random
from itertools import combinations, product

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.cluster import decide, state_of
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.diagnosis.causes import rules as kueue_rules
from reprieve.reading.manifests import identity
from reprieve.search.problem import Cutoff
from reprieve.yunikorn.diagnosis.rules import Relaxations
from reprieve_models.quantities import parse_quantity, to_amount
from tests import builders as b
from tests.brute_force import BruteForce
from tests.kueue.diagnosis.checks import starts, with_objects
from tests.strategies import PREEMPTOR, World
from tests.yunikorn.test_brute_force import ask_cluster

FOREVER = Cutoff(float("inf"))
SEEDS = st.integers(0, 2**32)
KINDS = st.sampled_from([{}, {}, {"fair": True}, {"topology": True}])
NUMBERS = ("nominalQuota", "borrowingLimit", "lendingLimit", "priority", "count", b.GPU, "memory")
CHECKED_BY = {
    "nothing-to-reclaim": "K2",
    "quota": "K3",
    "stay-within-quota": "K4",
    "borrowers-only": "K5",
    "fair-share": "K5",
    "own-queue-policy": "K1",
    "reclaim-policy": "K1",
    "evict-to-borrow": "K0",
}


def first_stuck(seed, kind):
    """Most random clusters admit the preemptor, so walk on to one that does not."""
    worlds = (World(seed + step, running=6, **kind) for step in range(200))
    return next(each for each in worlds if reprieve.solve(each.cluster(), PREEMPTOR).outcome == "blocked")


@given(SEEDS, KINDS)
def test_the_blocking_rules_allow_no_plan_and_each_is_needed(seed, kind):
    cluster = first_stuck(seed, kind).cluster()
    rules = frozenset(reprieve.explain(cluster, PREEMPTOR, time_limit=120).blocking_rules)
    assume(rules <= set(kueue_rules.RULES))
    request = state_of(cluster).request(PREEMPTOR)
    decision = KueueDecision(request, cluster.now, [])
    assert kueue_rules.has_plan(request, decision, rules, FOREVER) is False
    assert all(kueue_rules.has_plan(request, decision, rules - {each}, FOREVER) for each in rules)


@settings(max_examples=25)
@given(SEEDS, st.booleans())
def test_by_the_checker_every_set_of_victims_breaks_one_of_the_blocking_rules(seed, fair):
    world = first_stuck(seed, {"fair": fair})
    brute = BruteForce(world.objects(), PREEMPTOR)
    named = {CHECKED_BY[each] for each in reprieve.explain(brute.cluster, PREEMPTOR).blocking_rules}
    named |= {"K1"} if "K5" in named else set()  # The checker has a queue that never borrowed under K1.
    subsets = [list(each) for size in range(7) for each in combinations(brute.running, size)]
    for flavors, victims in product(brute.flavor_choices(), subsets):
        proposal = reprieve.Proposal(victims=victims, flavors=flavors, counts=brute.counts()[-1])
        broken = reprieve.check(brute.cluster, PREEMPTOR, proposal).violations
        # That a victim must hold something that is short has no setting, and so no switch.
        assert any(each.rule in named or "holds nothing that" in each.message for each in broken)


@given(SEEDS, st.booleans())
def test_yunikorns_blocking_rules_allow_no_plan_and_each_is_needed(seed, required):
    clusters = (ask_cluster(random.Random(seed + step), required)[1] for step in range(200))
    cluster = next(each for each in clusters if reprieve.solve(each, "ask").outcome == "blocked")
    why = reprieve.explain(cluster, "ask", time_limit=120)
    relaxations, rules = Relaxations(decide(cluster, "ask")), frozenset(why.blocking_rules)
    assert relaxations.has_plan(rules, FOREVER) is False
    assert all(relaxations.has_plan(rules - {each}, FOREVER) for each in rules)
    assert all(starts(cluster.update(fix.objects), "ask") for fix in why.fixes)


def changed_numbers(old, new, path=()):
    """Yield the path and both values of each number that differs."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() & new.keys():
            yield from changed_numbers(old[key], new[key], (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changed_numbers(*pair, (*path, index))
    elif old != new and path[-1] in NUMBERS:
        yield path, *(to_amount("", parse_quantity(str(each))) for each in (old, new))


def with_number(manifest, path, value):
    holder = manifest = copy.deepcopy(manifest)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    return manifest


@given(SEEDS, KINDS)
def test_no_number_in_a_fix_can_be_moved_back(seed, kind):
    objects = first_stuck(seed, kind).objects()
    cluster, tried = b.cluster(objects), 0
    for fix in reprieve.explain(cluster, PREEMPTOR, time_limit=120).fixes:
        assert starts(b.cluster(with_objects(objects, fix.objects)), PREEMPTOR)
        if any(each.code.endswith("-order") for each in fix.changes):
            continue
        for new in fix.objects:
            old = cluster.source(*identity(new))
            for path, was, now in changed_numbers(old, new):
                for value in range(was, now, 1 if now > was else -1):
                    milder = with_objects(objects, [*fix.objects, with_number(new, path, value)])
                    assert not starts(b.cluster(milder), PREEMPTOR), (fix.changes, path, value)
                    tried += 1
    assume(tried)
