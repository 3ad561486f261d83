"""The preset `careful`: each of its limits in both directions, and what it does without a baseline."""

import pytest

import reprieve
from reprieve.simulation.replay.contenders import contenders_of
from tests import builders as b
from tests.brute_force import BruteForce
from tests.strategies import PREEMPTOR, World

NEW = "ours/new"
pytestmark = pytest.mark.parametrize("method", ["auto", "cp-sat"])


def scene(*jobs):
    """Each job is a name, its GPUs, its minutes and its priority. The newcomer needs half of the queue."""
    quota = sum(gpus for _, gpus, _, _ in jobs)
    running = [b.running(f"ours/{name}", gpus, rank, minutes=ran) for name, gpus, ran, rank in jobs]
    return b.cluster(b.flavor(), b.queue("ours", quota), running, b.pending(NEW, quota // 2))


def solved(cluster, objective, method, **options):
    plan = reprieve.solve(cluster, NEW, objective=objective, method=method, **options)
    assert plan.proof == "optimal" and "internal-error" not in b.codes(plan)
    return plan


def victims(plan):
    return sorted(name.removeprefix("ours/") for name in b.names(plan))


def broken(cluster, *names, **options):
    proposal = reprieve.Proposal(victims=[f"ours/{name}" for name in names])
    verdict = reprieve.check(cluster, NEW, proposal, objective="careful", **options)
    return [(each.rule, each.message.split()[0]) for each in verdict.violations]


def one_old_or_two_young():
    return scene(("old", 2, 600, 0), ("a", 1, 5, 1), ("b", 1, 5, 1))


def two_young_or_one_of(minutes):
    """Kueue's two victims lose 1/3 of a GPU-hour each, which rounds down. 50 minutes make 5/3, rounded up."""
    return scene(("a", 1, 20, 0), ("b", 1, 20, 0), ("large", 2, minutes, 0))


def test_it_evicts_no_more_than_the_baseline(method):
    cluster = one_old_or_two_young()
    assert victims(solved(cluster, "balanced", method, guard=False)) == ["a", "b"]
    plan = solved(cluster, "careful", method, guard=False)
    assert (victims(plan), plan.objective) == (["old"], ["setback", "priority"])
    assert (broken(cluster, "a", "b"), broken(cluster, "old")) == ([("careful", "victims")], [])


def test_it_may_evict_as_many_as_the_baseline(method):
    plan = solved(scene(("old", 2, 600, 0), ("young", 2, 5, 1)), "careful", method, guard=False)
    assert (victims(plan.baseline), victims(plan)) == (["old"], ["young"])


@pytest.mark.parametrize(("minutes", "allowed"), [(49, True), (50, True), (51, False)])
def test_a_spared_eviction_may_cost_one_gpu_hour_and_no_more(method, minutes, allowed):
    cluster = two_young_or_one_of(minutes)
    assert victims(solved(cluster, "balanced", method)) == ["large"]
    assert victims(solved(cluster, "careful", method)) == (["large"] if allowed else ["a", "b"])
    assert broken(cluster, "large") == ([] if allowed else [("careful", "toll")])


@pytest.mark.parametrize(("minutes", "allowed"), [(60, True), (61, False)])
def test_each_spared_eviction_counts(method, minutes, allowed):
    cluster = scene(*((name, 1, 20, 0) for name in "abc"), ("large", 3, minutes, 0))
    assert victims(solved(cluster, "careful", method)) == (["large"] if allowed else ["a", "b", "c"])


def test_a_baseline_that_breaks_a_protection_sets_no_limit(method):
    cluster, protections = two_young_or_one_of(600), "min-runtime=30m"
    plan = solved(cluster, "careful", method, protections=protections, guard=False)
    assert (victims(plan), plan.objective) == (["large"], ["setback", "priority"])
    assert broken(cluster, "large", protections=protections) == []
    assert solved(cluster, "careful", method, protections=protections).objective == ["priority", "setback"]


def test_where_kueue_has_no_legal_plan_it_is_balanced(method):
    compared = 0
    for seed in range(150):
        brute = BruteForce(World(seed, topology=True, running=7).objects(), PREEMPTOR)
        if brute.baseline() is None:
            careful, balanced = (
                reprieve.solve(brute.cluster, PREEMPTOR, objective=name, method=method, guard=False)
                for name in ("careful", "balanced")
            )
            assert careful.outcome == balanced.outcome
            assert careful.measures["setback"] == balanced.measures["setback"]
            compared += bool(careful.victims)
    assert compared


@pytest.mark.parametrize("weight", [1e-9, 1 / 3, 1e12])
def test_the_baseline_keeps_the_limits_at_any_scale(method, weight):
    cluster, weights = two_young_or_one_of(10**6), {b.GPU: weight}
    plan = solved(cluster, "careful", method, weights=weights)
    assert victims(plan) == ["a", "b"] and broken(cluster, "a", "b", weights=weights) == []


def test_a_simulation_keeps_the_limits(method):
    """It once passed on only the measures of a preset that had added ones."""
    options = contenders_of([], ["careful"])[-1].options
    assert victims(reprieve.solve(two_young_or_one_of(51), NEW, method=method, **options)) == ["a", "b"]
