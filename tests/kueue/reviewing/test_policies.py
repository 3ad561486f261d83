"""What PreemptionPolicies do to guarantees, to the tree, and to a comparison with a base."""

import os
import random

import pytest

import reprieve
from tests import builders as b
from tests.builders import GPU
from tests.kueue.reviewing.trees import IDLE, Tiny, starts

SERVING = {"doNotEvict": {"matchLabels": {"tier": "serving"}}}
ALL = {"doNotEvict": {}}


def selector(*rules):
    wanted = [{"key": key, "operator": operator, "values": values} for key, operator, *values in rules]
    return {"doNotEvict": {"matchExpressions": wanted}}


def queues(q=8, r=8):
    return [b.flavor(), *b.queue("q", q), *b.queue("r", r)]


def on_r(*protections):
    return b.policy("rules", *protections, clusterQueues=["r"])


def verdict(*objects):
    """Return q's guarantee of GPUs, once its counterexample is confirmed and the tree agrees."""
    cluster = b.cluster(*objects)
    [found] = [e for e in reprieve.review(cluster).guarantees if (e.queue, e.resource) == ("q", GPU)]
    if example := found.counterexample:
        replayed = reprieve.from_objects(example.objects)
        assert reprieve.solve(replayed, example.workload).outcome == "blocked"
        assert starts(reprieve.solve(replayed, example.workload, policy="greedy"))
    node = in_tree(cluster)
    assert (node.obstacles, node.quotas[-1].sure) == (found.obstacles, found.sure)
    return found


def in_tree(cluster):
    nodes = list(reprieve.queue_tree(cluster).roots)
    for each in nodes:
        nodes += each.children
    return next(each for each in nodes if each.name == "q")


@pytest.mark.parametrize(
    ("rule", "sure", "words"),
    [
        ({"minRuntime": "2h"}, 0, "only after up to 2"),
        (SERVING, 0, "tier=serving"),
        (selector(("a", "Exists"), ("a", "NotIn", "example"), ("b", "In", "x", "y")), 0, "b in (x,y)"),
        (selector(("spot", "DoesNotExist")), 0, "!spot"),
        (ALL, 0, "borrow none"),
        ({"maxEvictions": 3}, 0, "preempted 3 times"),
        ({"queueBudget": 0}, 0, "borrow none"),
        ({"queueBudget": 3}, 3, "3 jobs"),
        ({"queueBudget": 7}, 7, "7 jobs"),
    ],
)
def test_a_hard_protection_of_borrowers_breaks_the_guarantee(rule, sure, words):
    found = verdict(queues(), on_r(rule))
    [obstacle] = found.obstacles
    assert (found.holds, found.sure, obstacle.code) == (False, sure, "protected-borrower")
    assert words in obstacle.condition and "PreemptionPolicy rules" in obstacle.message


@pytest.mark.parametrize(
    "objects",
    [
        [queues(), on_r(SERVING | {"soft": True})],
        [queues(), on_r(SERVING | {"withinNominal": True})],
        [queues(), on_r({"minRuntime": "0"})],
        [queues(), on_r({"queueBudget": 8})],
        [queues(), on_r(selector(("a", "Exists"), ("a", "DoesNotExist")))],
        [queues(), b.policy("rules", ALL, clusterQueues=["q"])],
        [queues(q={"a": {GPU: (8, None, 0)}}), on_r(ALL)],
        [queues(r={"a": {GPU: (8, 0)}}), b.queue("s", 8), on_r(ALL)],
        [queues(r={"a": {GPU: (8, 4)}}), b.cohort("all", quota=4), b.queue("s", 8), on_r(ALL)],
    ],
)
def test_what_weakens_nothing(objects):
    found = verdict(*objects)
    assert (found.holds, found.sure, found.obstacles) == (True, 8, [])


def test_it_stays_sure_of_what_the_protected_cannot_borrow():
    found = verdict(queues(r={"a": {GPU: (8, 3)}}), b.queue("s", 8), on_r(ALL))
    assert (found.holds, found.sure) == (False, 5)


def test_a_borrower_is_young_although_the_settings_are_recent():
    recent = on_r({"minRuntime": "10m"})
    recent["metadata"]["creationTimestamp"] = "2031-01-01T00:00:00Z"
    assert verdict(queues(), recent).holds is False


def test_a_budget_runs_out_on_small_jobs_of_any_resource():
    quota = {"a": {"cpu": 64, GPU: 8}}
    assert verdict(queues(quota, quota), on_r({"queueBudget": 8})).holds is False


def test_the_tree_reclaims_only_what_is_not_protected_today():
    jobs = [b.running("r/old", 3, minutes=200), b.running("r/young", 13, minutes=5)]
    assert in_tree(b.cluster(queues(), jobs, on_r({"minRuntime": "2h"}))).quotas[0].reclaimable == 3


def test_a_change_of_policy_shows_who_gains_and_who_loses():
    plain = [*queues(), b.running("r/young", 16, minutes=5), b.pending("q/new", 8)]
    ruled = [*plain, on_r({"minRuntime": "2h"})]
    added = reprieve.review(ruled, base=plain).changes
    assert [(each.object, each.change) for each in added.objects] == [("PreemptionPolicy rules", "added")]
    assert [(each.queue, each.newly_broken) for each in added.guarantees] == [("q", True)]
    assert [(each.change, each.workloads) for each in added.protection] == [("gains", ["r/young"])]
    assert [(each.before.outcome, each.after.outcome) for each in added.outcomes] == [("preempt", "blocked")]
    assert reprieve.what_if(b.cluster(plain), ruled[-1]).guarantees == added.guarantees
    removed = reprieve.review(plain, base=ruled).changes
    assert [each.change for each in (*removed.guarantees, *removed.protection)] == ["gains", "loses"]


@pytest.mark.parametrize(
    ("loose", "tight"),
    [({"minRuntime": "90m"}, {"minRuntime": "2h"}), ({"maxEvictions": 3}, {"maxEvictions": 1})],
)
def test_a_tighter_protection_is_a_loss_for_the_lender(loose, tight):
    def changes(old, new):
        found = reprieve.what_if(b.cluster(queues(), on_r(old)), on_r(new)).guarantees
        return [(each.queue, each.change, each.newly_broken) for each in found]

    assert changes(loose, tight) == [("q", "loses", False)]
    assert changes(tight, loose) == [("q", "gains", False)]
    assert changes(tight, tight) == []


def test_a_policy_that_the_cluster_holds_stays_unless_the_files_are_whole():
    held = on_r(ALL)
    held["metadata"]["uid"] = "from-the-chart"
    assert reprieve.review(queues(), base=[*queues(), held]).changes.objects == []
    assert reprieve.review(queues(), base=[*queues(), held], partial=False).changes.objects != []


def test_a_misspelt_field_is_rejected_and_a_misspelt_queue_is_a_setting():
    found = reprieve.review([*queues(), on_r({"minRuntme": "2h"}), b.policy("lost", clusterQueues=["rr"])])
    assert [(each.field, each.is_reviewed) for each in found.rejections] == [
        ("spec.protections[0].minRuntme", False)
    ]
    assert [each.code for each in found.settings] == ["policy-problem"]
    assert "policy-problem" not in b.codes(found)


@pytest.mark.parametrize("shape", [{}, {"flavors": 2, "others": 1}, {"flavors": 2, "resources": [GPU]}])
@pytest.mark.parametrize("seed", range(150 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 12))
def test_no_state_blocks_what_a_queue_is_sure_of(shape, seed):
    tiny, dice = Tiny(seed, **shape), random.Random(seed)
    rules = [ALL, {"queueBudget": 1}, ALL | {"withinNominal": True}, ALL | {"soft": True}]
    drawn = {name: dice.choice(rules) for name in tiny.queues[1:]}
    policies = [b.policy(name, rule, clusterQueues=[name]) for name, rule in drawn.items()]
    alone = reprieve.review(b.cluster(tiny.objects)).guarantees
    found = reprieve.review(b.cluster(tiny.objects, policies)).guarantees
    if all(rule in rules[2:] for rule in drawn.values()):
        assert [(each.holds, each.sure) for each in found] == [(each.holds, each.sure) for each in alone]
    for before, each in zip(alone, found, strict=True):
        assert each.sure <= before.sure and (each.sure == each.nominal) == (each.holds is True)
        if before.holds and (example := each.counterexample):
            assert (
                reprieve.solve(reprieve.from_objects(example.objects), example.workload).outcome == "blocked"
            )
    claims = {
        (each.flavor, *(tiny.largest(each.flavor) | {each.resource: each.sure}).items())
        for each in found
        if each.queue == IDLE and each.sure
    }
    for flavor, *largest in sorted(claims):
        empty = b.cluster(tiny.objects, policies, list(tiny.jobs(flavor, dict(largest))))
        for cluster in map(empty.update, tiny.states(12)):
            assert all(reprieve.solve(cluster, name).outcome != "blocked" for name in cluster.pending())
