"""All three kinds of preemption against every subset of the pods of small clusters."""

import time
from collections import Counter
from fractions import Fraction
from functools import partial
from itertools import chain, combinations, permutations
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.cluster import decide
from reprieve.contract.options import Options
from reprieve.engine import Task
from reprieve.measures.objectives import parse_objective
from reprieve.search.passes import BRANCHING, LIKENESS, LONE, ONE_NODE
from reprieve.search.problem import Choice, Cutoff
from tests import solving
from tests.yunikorn.builders import REQUIRED_NODE, ask, broken, cluster, codes, names, node, pod, queue

GPU = "nvidia.com/gpu"
LEAVES = ["root.p.x", "root.p.y", "root.q.x", "root.q.y", "root.r"]
ASKER = "root.p.a"
MARKS = ("priority", "opted-out", "originators")
RANDOMS = st.randoms(use_true_random=True)
seeded = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def size(random, most=4):
    return {"vcore": random.randint(1, most), GPU: random.choice([0, 0, 1, 2])}


def limit(random, chance, most):
    types = random.choice([["vcore"], ["vcore"], [GPU], ["vcore", GPU]])
    return {name: random.randint(1, most) for name in types} if random.random() < chance else None


def some_pods(random, nodes, leaves):
    return [
        pod(
            f"pod-{index}",
            random.choice(leaves),
            random.choice(nodes),
            size(random),
            age=random.choice([60, 600, 6000]),
            priority=random.choice([0, 0, 1, 2, 3]),
            originator=random.random() < 0.2,
            preempted=random.random() < 0.05,
            tags={REQUIRED_NODE: "n0"} if random.random() < 0.05 else {},
        )
        for index in range(random.randint(4, 7))
    ]


def nearly_full(random, name, pods):
    used = sum((Counter(each["resource"]) for _, each in pods if each["nodeId"] == name), Counter())
    return node(name, {kind: used[kind] + random.choice([0, 0, 1, 3]) for kind in ("vcore", GPU)})


def some_facts(random, nodes, pods):
    keys = [each["allocationKey"] for _, each in pods]
    must_evict = {random.choice(nodes): random.sample(keys, 1)} if random.random() < 0.25 else {}
    return {
        "allowPreemptSelf": {key: random.random() > 0.2 for key in keys},
        "predicates": {"mustEvict": must_evict, "deniedNodes": nodes[:1] if random.random() < 0.1 else []},
    }


def ask_cluster(random, required):
    nodes = [f"n{index}" for index in range(random.randint(1, 2 if required else 3))]
    pods = some_pods(random, nodes, LEAVES)
    queues = [
        queue("root.p", limit(random, 0.4, 8), limit(random, 0 if required else 0.3, 10)),
        queue("root.q", limit(random, 0.5, 6), priorityOffset=random.choice([0, 0, 1])),
        queue(ASKER, limit(random, 0.85, 12)),
        *(queue(leaf, limit(random, 0.3, 4), isPriorityFence=random.random() < 0.1) for leaf in LEAVES),
    ]
    pinned = {"requiredNodeId": "n0"} if required else {}
    spare = [node("spare", {"vcore": 20, GPU: 20})] if required else []
    return nodes, cluster(
        queues,
        [*(nearly_full(random, name, pods) for name in nodes), *spare],
        [*pods, ask("ask", ASKER, size(random, 6), priority=3, **pinned)],
        facts=some_facts(random, nodes, pods),
    )


def quota_cluster(random):
    pods = some_pods(random, ["n0"], LEAVES[:2])
    queues = [
        queue("root.p", limit(random, 0.2, 2), limit(random, 1, 8)),
        *(queue(leaf, limit(random, 0.5, 3)) for leaf in LEAVES[:2]),
    ]
    return cluster(queues, [nearly_full(random, "n0", pods)], pods, facts=some_facts(random, ["n0"], pods))


def subsets(pods):
    return chain.from_iterable(combinations(pods, count) for count in range(len(pods) + 1))


def measured(victims):
    size = [each.resource["vcore"] / 32000 + each.resource.get(GPU, 0) for each in victims]
    return {
        "victims": len(victims),
        "priority": max((each.priority for each in victims), default=-1),
        "opted-out": sum(each.opted_out for each in victims),
        "originators": sum(each.originator for each in victims),
        "size": round(sum(size), 7),
    }


def within_guard(plans, baseline):
    limits = measured(baseline)
    return [each for each in plans if all(measured(each)[name] <= limits[name] for name in MARKS)]


def both_searches(decision, **options):
    """Solve as users do, and once more with CP-SAT alone, which small cases would otherwise never reach."""
    for passes_off in (frozenset(), frozenset([BRANCHING, LONE])):
        plan = Task(decision, Options(passes_off=passes_off, **options)).optimal(
            Cutoff(time.monotonic() + 60)
        )
        assert plan.proof == "optimal" and "internal-error" not in codes(plan)
        yield plan


@pytest.mark.parametrize("required", [False, True], ids=["queue", "required-node"])
def test_an_ask_gets_the_best_legal_set(required):
    outcomes = Counter()

    @seeded
    @given(RANDOMS)
    def holds(random):
        nodes, state = ask_cluster(random, required)
        strict, guard = random.random() < 0.4, random.random() < 0.5
        objective = parse_objective(
            random.choice(["victims,priority,size", "size,victims", "originators,victims"])
        )
        decision = decide(state, "ask").under(Options(strict=strict))
        partition, greedy = decision.table.partition, decision.greedy()
        legal = [
            victims
            for victims in subsets(partition.pods)
            if any(
                not decision.violations(Choice("preempt", [v.key for v in victims], node=n)) for n in nodes
            )
        ]
        if guard and greedy.admits and not decision.violations(greedy):
            legal = within_guard(legal, partition.named(greedy.victims))
        for plan in both_searches(decision, objective=objective, strict=strict, guard=guard):
            ranks = [[measured(each)[name] for name in plan.objective] for each in legal]
            assert (plan.outcome == "blocked") == (not legal)
            if legal:
                victims = tuple(partition.named(names(plan)))
                assert victims in legal
                assert [measured(victims)[name] for name in plan.objective] == min(ranks)
        outcomes[min(len(plan.victims), 2) if legal else None] += 1

    holds()
    assert min(outcomes[each] for each in (None, 0, 1, 2)) >= 5


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("reduction", [LIKENESS, ONE_NODE])
def test_no_reduction_changes_the_optimum(reduction, seed):
    for state in (ask_cluster(Random(seed), required=False)[1], like_pods(Random(seed))[1]):
        on, off = (solving.solve(state, "ask", passes_off=each) for each in ((), [reduction]))
        assert (on.proof, on.outcome, on.bounds) == (off.proof, off.outcome, off.bounds)
        assert all(on.measures[name] == off.measures[name] for name in on.objective)


def test_likeness_does_drop_candidates():
    states = [like_pods(Random(seed))[1] for seed in range(10)]
    on, off = (
        [solving.solve(each, "ask", passes_off=off).search.candidates for each in states]
        for off in ((), [LIKENESS])
    )
    assert sum(on) < sum(off)


def test_a_quota_change_leaves_least_and_then_evicts_fewest():
    improved = Counter()

    @seeded
    @given(RANDOMS)
    def holds(random):
        state, guard = quota_cluster(random), random.random() < 0.5
        decision = decide(state, "root.p")
        partition, excess = decision.table.partition, decision.change.excess

        def rank(victims):
            freed = sum((Counter(each.resource) for each in victims), Counter())
            return sum(Fraction(max(over - freed[name], 0), over) for name, over in excess.items()), len(
                victims
            )

        baseline = partition.named(decision.greedy().victims)
        legal = [s for s in subsets(partition.pods) if not broken(state, "root.p", [each.key for each in s])]
        legal = within_guard(legal, baseline) if guard else legal
        for plan in both_searches(decision, guard=guard):
            victims = tuple(partition.named(names(plan)))
            assert victims in legal and rank(victims) == min(map(rank, legal))
        improved[rank(victims) < rank(baseline)] += 1

        movable = [each for each in partition.pods if not (each.pinned or each.preempted)]
        enough = [len(each) for each in subsets(movable) if rank(each)[0] == 0]
        for plan in both_searches(decision, guard=False, reach_max=True):
            assert (None if plan.outcome == "blocked" else len(plan.victims)) == min(enough, default=None)

    holds()
    assert improved[True] >= 10


def setback_and_toll(victims, ran):
    both = [
        (each.resource["vcore"] / 32000 + each.resource.get(GPU, 0), ran[each.key] / 3600) for each in victims
    ]
    return sum(4 + size**0.5 * hours**3 for size, hours in both), sum(
        1 + size * hours for size, hours in both
    )


def test_careful_gets_the_least_setback_within_its_limits():
    limited = 0
    for seed in range(300):
        nodes, state = ask_cluster(Random(seed), required=seed % 2)
        decision = decide(state, "ask")
        partition, greedy = decision.table.partition, decision.greedy()
        ran = {
            pod.key: each.running_s for pod, each in zip(partition.pods, decision.candidates({}), strict=True)
        }
        legal = allowed = [
            (len(victims), *setback_and_toll(victims, ran))
            for victims in subsets(partition.pods)
            if any(
                not decision.violations(Choice("preempt", [v.key for v in victims], node=n)) for n in nodes
            )
        ]
        if greedy.admits and not decision.violations(greedy):
            most = setback_and_toll(partition.named(greedy.victims), ran)[1] + 1e-7
            allowed = [each for each in legal if each[0] <= len(greedy.victims) and each[2] <= most]
        least = min((each[1] for each in allowed), default=None)
        limited += least != min((each[1] for each in legal), default=None)
        for method in ("auto", "cp-sat"):
            plan = reprieve.solve(state, "ask", objective="careful", guard=False, method=method)
            assert plan.proof == "optimal" and "internal-error" not in codes(plan)
            assert (None if plan.outcome == "blocked" else plan.measures["setback"]) == pytest.approx(least)
    assert limited


@pytest.mark.parametrize("method", ["auto", "cp-sat"])
def test_careful_limits_a_quota_change_unless_it_must_go_further_than_the_greedy(method):
    further = 0
    for seed in range(60):
        solve = partial(reprieve.enforce_quota, quota_cluster(Random(seed)), "root.p", method=method)
        plan, reached = solve(objective="careful"), solve(objective="careful", reach_max=True)
        assert "internal-error" not in codes(plan) + codes(reached)
        assert all(
            plan.measures[k] <= plan.baseline.measures[k] + 1e-7 for k in ("excess", "victims", "toll")
        )
        assert reached.outcome == solve(reach_max=True).outcome
        further += 0 < len(plan.baseline.victims) < len(reached.victims)
    assert further


def test_rule_l5_holds_exactly_when_some_order_does():
    verdicts = Counter()

    @seeded
    @given(RANDOMS)
    def holds(random):
        pods = [pod(f"p{i}", random.choice(LEAVES[2:4]), "n0", random.randint(1, 4)) for i in range(4)]
        guarantees = {path: random.choice([0, 2, 4, 6]) for path in ("root.q", *LEAVES[2:4])}
        queues = [queue("root.a", 9), *(queue(path, amount) for path, amount in guarantees.items())]
        state = cluster(queues, [node("n0", 16)], [*pods, ask("ask", "root.a", 1)])

        def may_go_first(leaf, running):
            used = {p: sum(c["resource"]["vcore"] for q, c in running if q.startswith(p)) for p in guarantees}
            counted = [path for path in ("root.q", leaf) if guarantees[path]]
            return not counted or any(used[path] > guarantees[path] for path in counted)

        has_order = any(
            all(may_go_first(order[index][0], [*order[index:], pods[3]]) for index in range(3))
            for order in permutations(pods[:3])
        )
        assert ("L5" not in broken(state, "ask", ["p0", "p1", "p2"], "n0")) == has_order
        verdicts[has_order] += 1

    holds()
    assert min(verdicts[True], verdicts[False]) >= 20


@seeded
@given(RANDOMS)
def test_the_order_of_a_dumps_lists_does_not_matter(random):
    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in random.sample(list(value), len(value))}
        return (
            [shuffled(each) for each in random.sample(value, len(value))]
            if isinstance(value, list)
            else value
        )

    _, state = ask_cluster(random, required=False)
    again = reprieve.from_objects(shuffled([state.source("StateDump"), state.source("Facts")]))
    assert reprieve.solve(again, "ask") == reprieve.solve(state, "ask")


def like_pods(random):
    nodes = ["n0", "n1", "n2"]
    ages = random.sample(range(100, 9000), 8)
    pods = [
        pod(f"p{age}", "root.p.x", random.choice(nodes), random.choice([1, 1, 2]), age=age) for age in ages
    ]
    used = sum(each["resource"]["vcore"] for _, each in pods)
    queues = [queue("root.p", max=used - random.randint(0, 2)), queue(ASKER, 9), queue("root.p.x")]
    claims = [*pods, ask("ask", ASKER, random.randint(2, 4))]
    return nodes, cluster(queues, [nearly_full(random, name, pods) for name in nodes], claims)


@settings(seeded, max_examples=60)
@given(RANDOMS)
def test_among_like_pods_on_many_nodes_the_youngest_go(random):
    """The optimum drops all but a few of each kind, when it needs victims for a queue and not a node."""
    nodes, state = like_pods(random)
    decision = decide(state, "ask")
    losses = [
        sum(each.resource["vcore"] * int(each.key[1:]) for each in victims)
        for victims in subsets(decision.table.partition.pods)
        if any(not decision.violations(Choice("preempt", [v.key for v in victims], node=n)) for n in nodes)
    ]
    plan = reprieve.solve(state, "ask", objective="lost-work", guard=False, weights={"vcore": 3_600_000})
    assert plan.proof == "optimal"
    assert (plan.measures["lost-work"] if plan.victims else None) == pytest.approx(min(losses, default=None))
