"""Several preemptors at once, against trying every sequence."""

import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from tests import builders as b
from tests.brute_force import BruteForce, comparable
from tests.contract.scenes import NEW, lent_out
from tests.strategies import PREEMPTOR, World
from tests.yunikorn import builders as y


def assert_is_a_legal_sequence(cluster, batch, **options):
    for plan in batch:
        assert reprieve.check(cluster, plan.workload, plan, **options).legal
        assert not set(b.names(plan)) & set(batch.admitted)
        cluster = cluster.apply(plan)
    assert not set(cluster.pending()) & set(batch.admitted)
    assert batch.victims == sum(plan.measures["victims"] for plan in batch) >= batch.bound


def test_one_large_victim_makes_room_for_two_arrivals():
    cluster = b.cluster(lent_out()).update([b.pending(NEW, 1, priority=200), b.pending("ours/next", 3)])
    batch = reprieve.solve_batch(cluster, ["ours/next", NEW, NEW])
    assert [(plan.workload, b.names(plan)) for plan in batch] == [(NEW, ["theirs/large"]), ("ours/next", [])]
    assert (batch.victims, batch.victims_one_by_one, batch.proof) == (1, 2, "optimal")
    assert reprieve.Batch.model_validate_json(batch.model_dump_json()) == batch
    assert_is_a_legal_sequence(cluster, batch, guard=True)


def test_an_earlier_plan_is_chosen_so_that_a_later_workload_can_start_at_all():
    lower = b.running("ours/low", 4, priority=5, minutes=99), b.running("ours/tiny", 1, priority=5, minutes=1)
    arrivals = b.pending(NEW, 1, priority=9), b.pending("ours/meek", 3, priority=1)
    cluster = b.cluster(b.flavor(), b.queue("ours", 5), *lower, *arrivals)
    batch = reprieve.solve_batch(cluster, cluster.pending())
    assert (batch.admitted, batch.admitted_one_by_one) == ([NEW, "ours/meek"], [NEW])


def test_a_batch_never_evicts_whom_it_has_admitted():
    queues = b.queue("ours", 4), b.queue("theirs", 0)
    cluster = b.cluster(b.flavor(), *queues, b.pending("theirs/first", 4, 9), b.pending(NEW, 4, 1))
    batch = reprieve.solve_batch(cluster, cluster.pending())
    assert ([plan.outcome for plan in batch], batch.proof) == (["fits", "blocked"], "optimal")


def test_a_large_batch_is_proven_by_its_bound():
    jobs = [b.running(f"theirs/w{index}", 1, minutes=index + 1) for index in range(300)]
    jobs += [b.running(f"theirs/big{index}", 8, minutes=900) for index in range(5)]
    arrivals = [b.pending(f"ours/new{index}", size) for index, size in enumerate([1, 1, 1, 3, 2, 5, 1, 2])]
    cluster = b.cluster(b.flavor(), b.queue("ours", 340), b.queue("theirs", 0), jobs, arrivals)
    batch = reprieve.solve_batch(cluster, cluster.pending(), time_limit=120)
    assert (len(batch.admitted), batch.victims, batch.proof) == (8, 2, "optimal")


def test_out_of_time_the_sequence_is_legal_and_claims_no_proof():
    cluster = b.cluster(lent_out(b.pending("ours/next", 3)))
    batch = reprieve.solve_batch(cluster, cluster.pending(), time_limit=0)
    assert (batch.proof, batch.warnings[0].code, len(batch.admitted)) == ("bounded", "batch-bounded", 2)
    assert_is_a_legal_sequence(cluster, batch)


def test_an_empty_batch_and_an_unknown_name():
    cluster = b.cluster(lent_out())
    assert list(reprieve.solve_batch(cluster, [])) == []
    with pytest.raises(reprieve.InputError, match="did you mean ours/new"):
        reprieve.solve_batch(cluster, ["ours/nwe"])


def as_plan(cluster, name, victims, **fields):
    """Let the product describe a plan that brute force found, so that it can be applied."""

    class Given:
        name = "given"

        def propose(self, situation):
            return reprieve.Proposal(victims=list(victims), **fields)

    plan = reprieve.solve(cluster, name, policy=Given(), guard=False, flavors="any")
    assert plan.produced_by == "given"
    return plan


def best_sequence(cluster, names, admitted, plans_for):
    """Return who is left out, and the evictions, of the best of all sequences."""
    if not names:
        return (), 0
    results = []
    for plan in plans_for(cluster, names[0], admitted):
        out, victims = best_sequence(cluster.apply(plan), names[1:], [*admitted, names[0]], plans_for)
        results.append(((False, *out), victims + plan.measures["victims"]))
    if not results:
        out, victims = best_sequence(cluster, names[1:], admitted, plans_for)
        return (True, *out), victims
    return min(results)


def kueue_plans(objects, guard):
    keys = [
        (each["kind"], "/".join(filter(None, map(each.get("metadata", {}).get, ["namespace", "name"]))))
        for each in objects
    ]

    def plans_for(cluster, name, admitted):
        class Later(BruteForce):
            def allows(self, victims):
                return not set(victims) & set(admitted)

        waiting = set(cluster.pending()) - {name}
        brute = Later([cluster.source(*key) for key in keys if key[1] not in waiting], name)
        _, counts, best = brute.best("fewest", guard)
        limits = brute.limits("fewest", guard) or ({"priority": best[0]} if guard and best else {})
        for flavors in brute.flavor_choices() if best else ():
            legal = [set(each) for each in brute.legal_sets(flavors, counts) if brute.allows(each)]
            for victims in legal:
                measures = comparable(brute.measures(victims))
                if not any(each < victims for each in legal) and all(
                    measures[k] <= v for k, v in limits.items()
                ):
                    yield as_plan(cluster, name, victims, flavors=flavors, counts=counts)

    return plans_for


def with_arrivals(seed, **kind):
    dice = random.Random(seed)
    objects = World(seed, running=6, **kind).objects()
    resources = objects[-1]["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"][
        "requests"
    ]
    more = [
        b.pending(
            f"{dice.choice(['q0', 'q0', 'q1'])}/more{n}",
            {k: dice.randint(1, 3) for k in resources},
            2,
            minutes=9 - n,
        )
        for n in range(dice.randint(1, 2))
    ]
    return [*objects, *more], [
        PREEMPTOR,
        *(f"{m['metadata']['namespace']}/{m['metadata']['name']}" for m in more),
    ]


def full_cohort(seed, fair=False):
    """One flavor with no room, and arrivals that differ in whom they may evict."""
    dice = random.Random(seed)
    sizes = [dice.choice([1, 1, 2, 3, 5]) for _ in range(6)]
    jobs = [
        b.running(f"q{dice.randint(0, 1)}/w{n}", size, dice.choice([1, 3, 3]), minutes=n + 1)
        for n, size in enumerate(sizes)
    ]
    ours = dice.randint(4, sum(sizes))
    queues = [*b.queue("q0", ours, reclaim="LowerPriority"), *b.queue("q1", sum(sizes) - ours)]
    arrivals = {f"q0/new{n}": priority for n, priority in enumerate([9, dice.choice([2, 4]), 2])}
    waiting = [b.pending(name, dice.randint(1, 3), priority) for name, priority in arrivals.items()]
    config = [b.fair_sharing("LessThanInitialShare")] if fair else []
    return [b.flavor(), *queues, *jobs, *waiting, *config], list(arrivals)


@pytest.mark.parametrize("scene", [with_arrivals, full_cohort])
@settings(max_examples=settings().max_examples // 2)
@given(seed=st.integers(0, 2**32), fair=st.booleans(), guard=st.booleans())
def test_a_kueue_batch_matches_brute_force(scene, seed, fair, guard):
    objects, names = scene(seed, fair=fair)
    cluster = b.cluster(objects)
    batch = reprieve.solve_batch(cluster, names[::-1], guard=guard, flavors="any", time_limit=60)
    assert ([plan.workload for plan in batch], batch.proof) == (names, "optimal")
    assert_is_a_legal_sequence(cluster, batch)
    ours = tuple(name not in batch.admitted for name in names), batch.victims
    assert ours == best_sequence(cluster, names, [], kueue_plans(objects, guard))


@given(seed=st.integers(0, 2**32))
def test_a_batch_with_topology_is_legal_and_no_worse_than_one_by_one(seed):
    objects, names = with_arrivals(seed, topology=True)
    batch = reprieve.solve_batch(b.cluster(objects), names)
    assert_is_a_legal_sequence(b.cluster(objects), batch)
    rank = [name not in batch.admitted for name in names], batch.victims
    assert rank <= ([name not in batch.admitted_one_by_one for name in names], batch.victims_one_by_one)


def test_the_random_batches_gain_on_one_by_one():
    """Without this, the properties above could pass where the order never matters."""
    batches = [reprieve.solve_batch(b.cluster(o), names) for o, names in map(full_cohort, range(30))]
    assert any(each.admitted != each.admitted_one_by_one for each in batches)
    assert any(each.victims < each.victims_one_by_one for each in batches)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_a_yunikorn_batch_matches_brute_force(seed):
    dice, nodes = random.Random(seed), ["n0", "n1"]
    pods = [y.pod(f"p{n}", "root.p.x", dice.choice(nodes), dice.randint(1, 4), age=100 + n) for n in range(4)]
    used = {name: sum(p["resource"]["vcore"] for _, p in pods if p["nodeId"] == name) for name in nodes}
    limit = sum(used.values()) + dice.choice([0, 1, 9])
    queues = [y.queue("root.p", max=limit), y.queue("root.p.a", limit), y.queue("root.p.x")]
    asks = [y.ask(f"a{n}", "root.p.a", dice.randint(1, 3), priority=9 - n) for n in range(2)]
    cluster = y.cluster(queues, [y.node(n, used[n] + dice.randint(0, 2)) for n in nodes], pods + asks)

    def plans_for(state, name, admitted):
        subsets = [set(each) for size in range(5) for each in combinations(["p0", "p1", "p2", "p3"], size)]
        for node in nodes:
            legal = [each for each in subsets if not b.broken(state, name, *each, node=node)]
            lean = (victims for victims in legal if not any(each < victims for each in legal))
            yield from (as_plan(state, name, victims, node=node) for victims in lean)

    batch = reprieve.solve_batch(cluster, ["a1", "a0"], guard=False, time_limit=60)
    ours = tuple(name not in batch.admitted for name in ("a0", "a1")), batch.victims
    assert (ours, batch.proof) == (best_sequence(cluster, ["a0", "a1"], [], plans_for), "optimal")
