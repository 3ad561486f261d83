"""Under random PreemptionConfigs, the proofs of guarantees and against loops are held to the greedy."""

import json
from itertools import product

import pytest

import reprieve
from reprieve.kueue.reviewing import REVIEWING
from tests import builders as b
from tests.builders import GPU
from tests.kueue.reviewing.test_brute_force import hold_to_brute_force
from tests.kueue.reviewing.trees import Tiny
from tests.strategies import random_rule


def with_rules(tiny, is_placed=False):
    """Give the queues of a tiny tree random labels, policies and rules."""
    dice = tiny.dice
    queues = [each for each in tiny.objects if each["kind"] == "ClusterQueue"]
    configs = {}
    # Most random rules loop by themselves. With one strict order for all, a loop needs a policy.
    order = dice.choice([None, None, "LessThan", "LessThan", "GreaterThan"])
    for queue in queues:
        b.labelled(queue, team=dice.choice("xy"))
        within = dice.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"])
        queue["spec"]["preemption"]["withinClusterQueue"] = within
        if name := dice.choice(["one", "one", "two", None] if configs else ["one"]):
            rules = [random_rule(dice) for _ in range(dice.choice([1, 1, 2]))]
            for selector in (each for rule in rules for each in rule["candidateSelectors"] if order):
                selector["priority"] = {"mode": "Boosted", "comparison": order}
            configs[name] = b.ruled([queue], *rules, name=name)[-1]
    tiny.has_boosts = dice.random() < 0.3
    gates = {"ConfigurablePreemptions": True, "PriorityBoost": tiny.has_boosts}
    settings = (b.fair_sharing() if tiny.fair else b.configuration()) | {"featureGates": gates}
    dropped = ("Configuration", "ResourceFlavor") if is_placed else ("Configuration",)
    tiny.objects = [
        *(each for each in tiny.objects if each["kind"] not in dropped),
        settings,
        *configs.values(),
    ]
    tiny.objects += b.topology([b.HOST]) if is_placed else []
    return tiny


def small_jobs(tiny):
    """Return each queue, size, priority, boost and labels, of the labels that any rule reads."""
    rules = json.dumps([each for each in tiny.objects if each["kind"] == "PreemptionConfig"])
    teams = [{"team": each} for each in "xy"] if "team" in rules else [{}]
    tiers = [{}, *({"tier": each} for each in "012")] if "tier" in rules else [{}]
    ranks = [(0, 0), (1, 0), *([(0, 2), (0, 1)] if tiny.has_boosts and "Base" in rules else [])]
    most = (
        max((sum(each.values()) for each in tiny.usages(("a", GPU))), default=0)
        + tiny.quota["q0"]["a"][GPU][0]
    )
    return [
        (queue, size, *rank, team | tier)
        for queue, size, rank, team, tier in product(
            tiny.queues, range(1, min(most, 3) + 1), ranks, teams, tiers
        )
    ]


def evictions(tiny, jobs, node, crowd):
    """Return each (preemptor, victim) that the greedy gives while one job runs, beside the crowd.

    The exposure must foresee each eviction by a rule.
    """

    def manifest(n, make, **more):
        queue, size, priority, boost, labels = jobs[n]
        job = b.labelled(make(f"{queue}/{n}", size, priority, minutes=100 + n % 7 * 10, **more), **labels)
        return b.annotated(job, "priority-boost", str(boost))

    waiting = [manifest(n, b.pending) for n in range(len(jobs))]
    empty = b.cluster(tiny.objects, [b.node("n", node)] if node else [], crowd, waiting)
    names = [f"{job[0]}/{n}" for n, job in enumerate(jobs)]
    starts = {n: plan for n, name in enumerate(names) if (plan := solved(empty, name)).outcome == "fits"}
    found = set()
    for old, plan in starts.items():
        twin = manifest(old, b.pending)
        twin["metadata"] |= {"name": "twin", "uid": "twin"}
        cluster = empty.apply(plan).update([twin])
        exposure = REVIEWING.exposure(cluster)
        for new in starts:
            victims = solved(cluster, f"{jobs[old][0]}/twin" if new == old else names[new]).victims
            if [each.name for each in victims] == [names[old]]:
                by_rule = victims[0].reason == "ConfigurablePreemption"
                found.add((new, old, by_rule))
                queue, _, priority, boost, _ = jobs[new]
                least = exposure.thresholds(queue)[exposure.running.index((names[old], jobs[old][0]))]
                assert not by_rule or least <= priority + boost
    return found


def solved(cluster, name):
    return reprieve.solve(cluster, name, policy="greedy")


def assert_repeats(example):
    cluster, names = reprieve.from_objects(example.objects), [example.workload, example.victim]
    for turn in range(4):
        plan = solved(cluster, names[turn % 2])
        assert b.names(plan) == [names[1 - turn % 2]]
        cluster = cluster.apply(plan)


def hold_loops_to_brute_force(seed, most_jobs):
    """Return the verdict and whether brute force has a loop, or None if the jobs are too many to try."""
    is_placed = seed % 3 == 0
    tiny = with_rules(Tiny(seed, resources=[GPU], others=1 + seed % 2), is_placed)
    if len(jobs := small_jobs(tiny)) > most_jobs:
        return None
    found = reprieve.review(b.cluster(tiny.objects))
    for each in found.loops.loops:
        assert_repeats(each.counterexample)
    held = tiny.dice.choice(tiny.usages(("a", GPU)))
    crowd = [b.running(f"{queue}/crowd", used, 9, minutes=999) for queue, used in held.items() if used]
    node, has_loop = tiny.dice.randint(1, 3) if is_placed else 0, False
    safe = {each.queue: each.sure for each in found.guarantees}
    for others in [[], crowd] if crowd else [[]]:
        edges = evictions(tiny, jobs, node, others)
        has_loop |= any(
            by_rule and {(old, new, True), (old, new, False)} & edges for new, old, by_rule in edges
        )
        for new, old, _ in edges:
            queue, size, *_ = jobs[old]
            assert jobs[new][0] == queue or size + (held.get(queue, 0) if others else 0) > safe[queue]
    assert not (has_loop and found.loops.possible is False)
    return found.loops.possible, has_loop


def test_loops_and_evictions_within_quota():
    seen = [each for seed in range(60) if (each := hold_loops_to_brute_force(seed, 18))]
    assert seen.count((True, True)) > 2
    assert seen.count((False, False)) > 2
    assert (None, True) not in seen


SHAPES = [{}, {"flavors": 2, "others": 1}, {"flavors": 2, "resources": [GPU]}]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_job_within_a_proven_guarantee_starts(shape):
    verdicts = {
        each.holds for seed in range(10) for each in hold_to_brute_force(with_rules(Tiny(seed, **shape)), 10)
    }
    assert {True, False} <= verdicts
