"""Overlays: who starts, and who gains or loses protection."""

import pytest
from hypothesis import given

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.reviewing.exposure import KueueExposure
from tests import builders as b
from tests.strategies import PREEMPTOR, worlds
from tests.yunikorn import builders as y


def lent_out(reclaim):
    """Queue r borrows all of q's quota."""
    workloads = [b.running("r/borrower", 4, 50), b.pending("q/new", 4, 10)]
    return b.cluster(b.flavor(), b.queue("q", 4, reclaim=reclaim), b.queue("r", 0), workloads)


def told(change):
    return [(each.change, each.workloads, each.message) for each in change.protection]


def test_a_wider_policy_starts_one_and_exposes_another():
    change = reprieve.what_if(lent_out("Never"), b.queue("q", 4))
    [outcome] = change.outcomes
    assert (outcome.workload, outcome.before.outcome, b.names(outcome.after)) == (
        "q/new",
        "blocked",
        ["r/borrower"],
    )
    assert told(change) == [("loses", ["r/borrower"], "In r, r/borrower can now be evicted by q.")]
    assert "+    reclaimWithinCohort: Any" in change.diff


def test_quota_or_a_narrower_policy_gives_protection():
    assert "no longer" in told(reprieve.what_if(lent_out("Any"), b.queue("r", 4)))[0][2]
    narrower = reprieve.what_if(lent_out("Any"), b.queue("q", 4, reclaim="LowerPriority"))
    assert "only at a higher priority by q" in told(narrower)[0][2]


def test_an_object_without_a_status_keeps_its_own():
    cluster = lent_out("LowerPriority")
    demoted = {key: value for key, value in b.running("r/borrower", 4, 5).items() if key != "status"}
    change = reprieve.what_if(cluster, demoted)
    assert [b.names(each.after) for each in change.outcomes] == [["r/borrower"]]
    assert "at a lower priority by q or its own queue" in told(change)[0][2]


def test_an_overlay_that_changes_nothing_or_has_nothing():
    same = reprieve.what_if(lent_out("Any"), b.queue("q", 4))
    assert (same.diff, same.outcomes, same.protection, same.pending) == ("", [], [], 1)
    with pytest.raises(reprieve.InputError, match="found no object"):
        reprieve.what_if(lent_out("Any"), b.manifest("Service", "web", api="v1"))
    with pytest.raises(reprieve.InputError, match="no effect on this YuniKorn cluster"):
        reprieve.what_if(reprieve.from_objects(y.crowded()), b.flavor())


def test_a_queues_yaml_over_a_dump():
    queues = [{"name": name, "resources": {"guaranteed": {"vcore": "6m"}}} for name in "ab"]
    change = reprieve.what_if(reprieve.from_objects(y.crowded()), {"partitions": [{"queues": queues}]})
    assert [(each.before.outcome, each.after.outcome) for each in change.outcomes] == [("preempt", "blocked")]
    assert [(each.change, len(each.workloads)) for each in change.protection] == [("gains", 4)]


@given(worlds(running=8) | worlds(running=8, fair=True))
def test_nobody_whom_kueue_evicts_counts_as_protected(world):
    cluster = world.cluster()
    exposure, plan = (
        KueueExposure(state_of(cluster).snapshot, cluster.now),
        reprieve.solve(cluster, PREEMPTOR),
    )
    needed = dict(zip((name for name, _ in exposure.running), exposure.thresholds("q0"), strict=True))
    priority = cluster.source("Workload", PREEMPTOR)["spec"]["priority"]
    for each in (plan, plan.baseline):
        # Evicting its own can bring a queue's share below today's.
        if not (world.fair and any(victim.queue == "q0" for victim in each.victims)):
            assert all(needed[name] <= priority for name in b.names(each))


def running(change):
    return [(each.change, each.workloads) for each in change.running]


def test_hold_and_drain_evicts_where_hold_protects():
    held = reprieve.what_if(lent_out("Any"), b.queue("r", 0, stopPolicy="Hold"))
    assert (running(held), told(held)[0][0]) == ([], "gains")
    assert [each.queue for each in held.guarantees if each.newly_broken] == ["q"]
    local = b.manifest("LocalQueue", "main", {"clusterQueue": "r", "stopPolicy": "HoldAndDrain"}, "r")
    for objects in (b.queue("r", 0, stopPolicy="HoldAndDrain"), local):
        drained = reprieve.what_if(lent_out("Any"), objects)
        assert (running(drained), told(drained)) == ([("evicted", ["r/borrower"])], [])
        assert [each.after.outcome for each in drained.outcomes] == ["fits"]


def test_a_lower_limit_or_a_deleted_queue_evicts_nobody():
    limited = reprieve.what_if(lent_out("Any"), b.queue("r", {"a": {b.GPU: (0, 1)}}))
    deleted = reprieve.what_if(lent_out("Any"), b.manifest("ClusterQueue", "r") | {"$patch": "delete"})
    assert running(limited) + running(deleted) == [
        ("above-limit", ["r/borrower"]),
        ("orphaned", ["r/borrower"]),
    ]
