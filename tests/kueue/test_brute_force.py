"""Slices and groups against brute force."""

import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.placement import leaf_sets
from reprieve.placement.capacities import capacities
from reprieve.placement.layout import Gang, Layer, Layout, Leaf
from reprieve.placement.requests import total
from reprieve.placement.simpler import simplified
from reprieve.placement.slice_costs import SliceCosts
from reprieve.placement.verify import has_room_alone
from tests.builders import BLOCK, HOST, RACK
from tests.kueue.optimum.test_optimum import assert_matches_brute_force
from tests.strategies import PREEMPTOR, World

GANGS = ["slices", "group"]


@pytest.mark.parametrize("gang", GANGS)
@given(seed=st.integers(0, 2**32), fair=st.booleans(), guard=st.booleans())
def test_the_optimum_matches_brute_force(gang, seed, fair, guard):
    world = World(seed, fair=fair, topology=True, running=7, gang=gang)
    assert_matches_brute_force(world, ["fewest", "least-lost-work", "lowest-priority"], guard)


@pytest.mark.parametrize("gang", GANGS)
def test_the_random_clusters_cover_every_outcome(gang):
    worlds = (World(seed, topology=True, running=7, gang=gang) for seed in range(120))
    plans = [reprieve.solve(world.cluster(), PREEMPTOR) for world in worlds]
    assert {plan.outcome for plan in plans} == {"fits", "preempt", "blocked"}
    assert sum(len(plan.victims) > 1 for plan in plans) >= 12
    assert any(plan.measures["victims"] < plan.baseline.measures["victims"] for plan in plans)


def tenancy(seed):
    """Return a gang in slices on full leaves, what each tenant uses there, and the tenants' prices."""
    dice = random.Random(seed)
    paths = [(f"b{index // 4}", f"r{index // 2}", f"n{index}") for index in range(6)]
    tenants = {path[-1:]: {} for path in paths}
    for row in range(8):
        for path in dice.sample(paths, dice.choice([1, 1, 2, 3])):
            tenants[path[-1:]][row] = {"gpu": dice.randint(1, 3), "cpu": dice.randint(0, 3)}
    used = {key: total(here.values()) for key, here in tenants.items()}
    spare = {path: {"gpu": dice.randint(0, 2), "cpu": dice.randint(0, 3)} for path in paths}
    layout = Layout("a", (BLOCK, RACK, HOST), [], {})
    leaves = {p[-1:]: Leaf(p[-1:], p, None, total([used[p[-1:]], spare[p]])) for p in paths}
    layers = dice.choice([[(2, 2)], [(1, 2)], [(1, 4), (2, 2)], [(0, 4), (1, 2)], [(0, 4), (1, 2), (2, 1)]])
    pod, count = {"gpu": dice.randint(1, 2), "cpu": 1}, dice.choice([4, 8])
    gang = Gang(
        "main", count, pod, layout, leaves, 0, dice.random() < 0.5, "climb", [Layer(*e) for e in layers]
    )
    return gang, tenants, {row: dice.randint(0, 9) for row in range(8) if dice.random() < 0.9}


@pytest.mark.parametrize("joined", [8, 1], ids=["exact", "with shared prices and estimates"])
@settings(max_examples=100)
@given(seed=st.integers(0, 2**32))
def test_the_cheapest_room_for_slices(joined, seed):
    gang, tenants, prices = tenancy(seed)

    def used(gone):
        return {key: total(v for row, v in here.items() if row not in gone) for key, here in tenants.items()}

    def cost(rows):
        return sum(prices[row] for row in rows)

    sets = sorted((each for size in range(9) for each in combinations(prices, size)), key=cost)
    best = next((each for each in sets if has_room_alone(gang, used(each))), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaf_sets, "_MOST_JOINED", joined)
        patch.setattr(leaf_sets, "_MOST_STATES", 2**joined)
        found = SliceCosts(*simplified([(gang, capacities(gang, used(()), tenants))], used(()))[0]).cheapest(
            prices
        )
    assert (found is None) == (best is None)
    if found:
        assert has_room_alone(gang, used(found.victims))
        assert found.least <= cost(best)
        if joined == 8 and not gang.required and gang.layers == [(2, 2)]:
            assert found.least == cost(best) == cost(found.victims)
