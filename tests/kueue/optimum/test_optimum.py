"""The optimum against brute force, and what must not change it."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.passes import ALL, BRANCHING, DOMINATED, LIKENESS, LONE, ONE_NODE
from tests import builders as b
from tests import solving
from tests.brute_force import PRESETS, BruteForce, comparable
from tests.shared import shared
from tests.strategies import PREEMPTOR, World, worlds

PASSES = sorted(ALL - {LIKENESS, ONE_NODE})
KINDS = {
    "classical": {},
    "fair": {"fair": True},
    "topology": {"topology": True},
    "fair topology": {"fair": True, "topology": True},
}
any_kind = st.one_of(*(worlds(**kind, running=12) for kind in KINDS.values()))
objectives = st.sampled_from([*PRESETS, "size,own-queue", "own-queue,priority,size"])


def values(plan):
    return [comparable(plan.measures)[name] for name in plan.objective]


def assert_matches_brute_force(world, presets, guard):
    brute = BruteForce(world.objects(), PREEMPTOR)
    for preset in presets:
        objective, counts, best = brute.best(preset, guard)
        for passes_off in ((), PASSES):
            plan = solving.solve(
                brute.cluster, PREEMPTOR, preset, guard=guard, flavors="any", passes_off=passes_off
            )
            assert (plan.proof, plan.objective) == ("optimal", list(objective))
            assert plan.outcome != "unknown" and "internal-error" not in b.codes(plan)
            if best is None:
                assert plan.outcome == "blocked"
                continue
            assert (values(plan), plan.counts) == (pytest.approx(best, abs=1e-5), counts)
            assert all(plan.bounds[name] == plan.measures[name] for name in objective)
            for spared in b.names(plan):
                others = [name for name in b.names(plan) if name != spared]
                assert b.broken(brute.cluster, PREEMPTOR, *others, flavors=plan.flavors, counts=plan.counts)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 2**32), guard=st.booleans())
def test_every_preset_matches_brute_force(kind, seed, guard):
    assert_matches_brute_force(World(seed, **KINDS[kind], running=7), [*PRESETS, "size,own-queue"], guard)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 2**32))
def test_petabytes_that_differ_by_a_byte_are_exact(kind, seed):
    world = World(seed, **KINDS[kind], unit=2**56, jitter=2)
    assert_matches_brute_force(world, ["victims,priority"], guard=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_random_clusters_cover_every_outcome(kind):
    """Without this, the properties above could pass on clusters where nothing happens."""
    plans = [
        reprieve.solve(World(seed, **KINDS[kind], running=7).cluster(), PREEMPTOR) for seed in range(150)
    ]
    assert {plan.outcome for plan in plans} == {"fits", "preempt", "blocked"}
    assert sum(len(plan.victims) > 1 for plan in plans) >= 15
    assert any(plan.measures["victims"] < plan.baseline.measures["victims"] for plan in plans)


@pytest.mark.parametrize("reduction", PASSES)
@given(world=any_kind, objective=objectives, guard=st.booleans(), solver_only=st.booleans())
def test_no_reduction_changes_the_optimum(reduction, world, objective, guard, solver_only):
    cluster = world.cluster()
    base = {BRANCHING, LONE} - {reduction} if solver_only and reduction != DOMINATED else set()
    on = solving.solve(cluster, PREEMPTOR, objective, guard=guard, passes_off=base)
    off = solving.solve(cluster, PREEMPTOR, objective, guard=guard, passes_off={*base, reduction})
    assert (on.proof, off.proof) == ("optimal", "optimal")
    assert (values(on), on.counts) == (values(off), off.counts)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_past_the_size_thresholds_every_claim_still_holds(kind, seed, monkeypatch):
    cluster, objective = World(seed, **KINDS[kind], running=14).cluster(), list(PRESETS)[seed % len(PRESETS)]
    exact = solving.solve(cluster, PREEMPTOR, objective)
    solving.lower_thresholds(monkeypatch)
    for passes_off in ((), (BRANCHING, LONE)):
        plan = solving.solve(cluster, PREEMPTOR, objective, passes_off=passes_off)
        assert (plan.proof, plan.outcome) == ("optimal", exact.outcome) and "internal-error" not in b.codes(
            plan
        )
        for name in plan.objective if plan.victims else ():
            assert comparable(plan.bounds)[name] <= comparable(exact.measures)[name]
            if plan.measures[name] != exact.measures[name]:
                break


def whole_nodes(seed, nodes=12, **wish):
    """Full nodes whose tenants span them at random, and a gang that needs a third of them whole."""
    dice = random.Random(seed)
    slots = [f"n{index}" for index in range(nodes) for _ in range(4)]
    dice.shuffle(slots)
    jobs = []
    while slots:
        hosts = [slots.pop() for _ in range(min(len(slots), dice.choice([1, 1, 2, 4])))]
        key = f"q{dice.randint(1, 3)}/w{len(jobs)}"
        jobs.append(b.running(key, 2, dice.randint(0, 2), minutes=dice.randint(1, 600), hosts=hosts))
    return b.cluster(
        b.topology(),
        [b.node(f"n{index}", rack=f"r{index % 2}") for index in range(nodes)],
        [
            b.queue(name, quota)
            for name, quota in {"q0": 8 * nodes, "q1": nodes, "q2": nodes, "q3": 0}.items()
        ],
        jobs,
        b.pending(PREEMPTOR, dice.choice([8, 8, 4, 6]), count=nodes // 3, topologyRequest=wish),
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("wish", [{"required": b.RACK}, {"preferred": b.RACK}], ids=str)
def test_bundles_reach_the_plain_models_optimum(wish, seed):
    cluster = whole_nodes(seed, **wish)
    plan, plain = (reprieve.solve(cluster, PREEMPTOR, method=each) for each in ("auto", "cp-sat"))
    assert (plan.proof, plan.outcome, values(plan)) == ("optimal", plain.outcome, values(plain))


@pytest.mark.parametrize("file", ["required", "preferred"])
def test_on_512_nodes_a_good_plan_and_a_tight_bound_come_before_the_solver(file, monkeypatch):
    def too_late(*_):
        raise OutOfTimeError

    monkeypatch.setattr("reprieve.search.core.Model", too_late)
    cluster = reprieve.load(shared(f"cases/kueue-scale/512-nodes-{file}.json.gz"))
    plan = reprieve.solve(cluster, "t0/gang64", objective="victims", time_limit=120)
    assert plan.produced_by == "optimal" and reprieve.check(cluster, plan.workload, plan, guard=True).legal
    assert plan.measures["victims"] <= 1.05 * plan.bounds["victims"]


def fewest(cluster, name=PREEMPTOR):
    """Without the guard, since the greedy's own answer does depend on names."""
    plan = reprieve.solve(cluster, name, guard=False, flavors="any")
    assert plan.proof == "optimal"
    return plan.outcome == "blocked", plan.measures["victims"], plan.counts


def test_the_short_way_to_whether_kueue_would_admit_agrees_with_its_scan(monkeypatch):
    clusters = [b.cluster(World(seed, running=7).objects()) for seed in range(150)]

    def answers():
        plans = [reprieve.solve(each, PREEMPTOR, flavors="any") for each in clusters]
        return [
            (plan.outcome, plan.scheduler_would_admit) for each in plans for plan in (each, each.baseline)
        ]

    short = answers()
    monkeypatch.setattr("reprieve.kueue.decision.admits_whatever_fits", lambda request: False)
    assert answers() == short
    assert {("preempt", True), ("preempt", False)} <= set(short)


@given(world=any_kind, seed=st.integers())
def test_the_order_of_objects_changes_no_plan(world, seed):
    shuffled = world.objects()
    random.Random(seed).shuffle(shuffled)
    assert reprieve.solve(b.cluster(shuffled), PREEMPTOR) == reprieve.solve(world.cluster(), PREEMPTOR)


@given(world=any_kind)
def test_renaming_never_changes_the_fewest_victims(world):
    text = json.dumps(world.objects())
    renamed = {
        "q0": "z9",
        "q1": "y8",
        "left": "west",
        "right": "east",
        '"a"': '"zz"',
        "n0": "x7",
        "w1": "a1",
        "w3": "a0",
    }
    for old, new in renamed.items():
        text = text.replace(old, new)
    assert fewest(b.cluster(json.loads(text)), "z9/new") == fewest(world.cluster())


@given(world=any_kind, unit=st.sampled_from([2**10, 2**30, 2**50]))
def test_rescaling_units_never_changes_the_fewest_victims(world, unit):
    assert fewest(world.scaled(unit).cluster()) == fewest(world.cluster())


def test_a_reclaim_that_needs_a_victim_of_our_own_is_searched_while_two_victims_are_the_best():
    cluster = b.cluster(
        b.flavor(),
        [b.queue("ours", 4), b.queue("theirs", 4)],
        [b.running("ours/old", 1, minutes=90), b.running("ours/young", 1, minutes=20)],
        [b.running("theirs/large", 4, minutes=10), b.running("theirs/small", 2, minutes=15)],
        b.pending("ours/new", 3),
    )
    plan = reprieve.solve(cluster, "ours/new")
    assert sorted(b.names(plan.baseline)) == ["ours/young", "theirs/large"]
    assert sorted(b.names(plan)) == ["ours/young", "theirs/small"]
