"""Updates give what a fresh load gives, and leave the old cluster as it was."""

import pickle
import random
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from reprieve.cluster import state_of
from reprieve.reading.manifests import identity
from tests import builders as b
from tests.strategies import PREEMPTOR, World, worlds

any_kind = st.one_of(worlds(running=9), worlds(fair=True), worlds(topology=True))


@given(world=any_kind)
def test_a_run_of_updates_gives_the_plans_of_a_fresh_load(world):
    dice, cluster = random.Random(world.seed), world.cluster()
    held = {identity(each): each for each in world.objects()}
    donor = World(world.seed + 1, world.fair, world.topology, running=12).objects()
    first = reprieve.solve(cluster, PREEMPTOR)
    latest = cluster
    for _ in range(4):
        added = dice.sample(
            [each for each in donor if each["kind"] in ("Workload", "ClusterQueue", "Node")], 2
        )
        held |= {identity(each): each for each in added}
        gone = dice.choice(
            [key for key in sorted(held) if key[1] != PREEMPTOR and key not in map(identity, added)]
        )
        del held[gone]
        latest = latest.update(added, remove=[gone])
        assert reprieve.solve(latest, PREEMPTOR) == reprieve.solve(b.cluster(*held.values()), PREEMPTOR)
    assert reprieve.solve(cluster, PREEMPTOR) == first


@given(world=any_kind)
def test_edited_queues_and_moved_workloads_leave_the_indexes_of_a_fresh_load(world):
    def indexes(cluster):
        snapshot = state_of(cluster).snapshot
        return {
            (tree.name, pair): (tree.quota(pair), snapshot.table(tree).used(pair), tree.active.tolist())
            for tree in snapshot.forest.trees
            for pair in product("ab", [b.GPU, "memory"])
        }, reprieve.solve(cluster, PREEMPTOR)

    dice, cluster = random.Random(world.seed), world.cluster()
    held = {identity(each): each for each in world.objects()}
    donor = {identity(each): each for each in replace(world, seed=world.seed + 1).objects()}
    first, latest = indexes(cluster), cluster
    for kind, name in dice.sample(sorted(held.keys() & donor.keys()), 6):
        new = donor[kind, name]
        if kind == "ClusterQueue":
            stop = dice.choice(["None", "None", "Hold"])
            new["spec"] |= {"cohortName": held[kind, name]["spec"].get("cohortName"), "stopPolicy": stop}
        if kind in ("ClusterQueue", "Workload"):
            held[kind, name], latest = new, latest.update([new])
            assert indexes(latest) == indexes(b.cluster(*held.values()))
    assert indexes(cluster) == first


def test_a_later_moment_does_not_get_the_costs_of_an_earlier_one():
    cluster = b.cluster(FULL)
    [name] = cluster.pending()
    early = reprieve.solve(cluster, name)
    later = b.NOW + timedelta(hours=5)
    late = reprieve.solve(cluster.update(now=later), name)
    assert late == reprieve.solve(reprieve.from_objects(FULL, now=later), name)
    assert late.measures["lost-work"] > early.measures["lost-work"]
    heavy = reprieve.solve(cluster, name, weights={b.GPU: 3})
    assert heavy.measures["size"] == 3 * early.measures["size"]
    assert reprieve.solve(cluster, name) == early


@given(world=any_kind)
def test_an_applied_plan_swaps_its_victims_for_its_workload(world):
    cluster = world.cluster()
    plan = reprieve.solve(cluster, PREEMPTOR)
    after = cluster.apply(plan)
    assert after.pending() == ([PREEMPTOR] if plan.outcome == "blocked" else sorted(b.names(plan)))
    reread = b.cluster([after.source(*identity(each)) for each in world.objects()])
    for name in b.names(plan):
        assert reprieve.solve(after, name) == reprieve.solve(reread, name)


@given(world=any_kind)
def test_a_pickled_cluster_gives_the_same_plan(world):
    cluster = world.cluster()
    assert reprieve.solve(pickle.loads(pickle.dumps(cluster)), PREEMPTOR) == reprieve.solve(
        cluster, PREEMPTOR
    )


FULL = [b.flavor(), *b.queue("ours", 2), b.running("ours/old", 2), b.pending("ours/new", 2, minutes=30)]


def test_a_plan_that_no_longer_fits_is_not_applied():
    cluster = b.cluster(FULL)
    plan = reprieve.solve(cluster, "ours/new")
    with pytest.raises(reprieve.InputError, match="cannot be carried out"):
        cluster.update(b.running("ours/late", 1)).apply(plan)


def test_now_is_the_newest_time_in_the_input_unless_it_is_given():
    cluster = reprieve.from_objects(FULL)
    assert cluster.now == b.NOW - timedelta(minutes=30)
    assert cluster.update(b.pending("ours/later", 1)).now == b.NOW
    assert b.cluster(FULL).update(b.pending("ours/later", 1, minutes=-5)).now == b.NOW
    with pytest.raises(reprieve.InputError, match="time zone"):
        reprieve.from_objects(FULL, now=datetime.fromisoformat("2026-01-01T00:00"))


def test_changing_a_source_does_not_change_the_cluster():
    cluster = b.cluster(FULL)
    cluster.source("Workload", "ours/new")["spec"]["priority"] = -1
    assert cluster.source("Workload", "ours/new") == FULL[-1]


def test_finished_and_deactivated_workloads_are_not_pending():
    done, off = b.pending("ours/done", 1), b.pending("ours/off", 1)
    done["status"], off["spec"]["active"] = {"conditions": [b.condition("Finished")]}, False
    assert b.cluster(FULL, done, off).pending() == ["ours/new"]
