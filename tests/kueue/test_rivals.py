"""Who gets to the room first when a plan's victims are evicted by hand."""

import reprieve
from tests import builders as b
from tests.contract.scenes import NEW, lent_out


def rivals(*objects, **options):
    return reprieve.solve(b.cluster(*objects), NEW, rivals=True, **options).rivals


def test_rivals_are_named_only_on_request():
    assert reprieve.solve(b.cluster(lent_out()), NEW).rivals is None
    assert rivals(lent_out()) == []


def test_those_ahead_in_the_same_queue_go_first():
    others = b.pending("ours/older", 2, minutes=9), b.pending("ours/lower", 2, priority=1, minutes=99)
    assert rivals(lent_out(*others)) == ["ours/older"]


def test_a_borrower_goes_after_a_queue_within_its_quota_whatever_its_priority():
    assert rivals(lent_out(b.pending("theirs/urgent", 2, priority=999))) == []


def test_a_victim_comes_straight_back_while_our_queue_tries_an_earlier_head():
    too_large = b.pending("ours/huge", 99, priority=200)
    assert rivals(lent_out(too_large)) == ["theirs/large"]


def test_the_blocked_head_of_a_strict_queue_is_a_rival():
    cluster = b.cluster(lent_out(b.pending("ours/huge", 99, priority=200)))
    strict = cluster.update(b.queue("ours", 8, queueingStrategy="StrictFIFO"))
    assert reprieve.solve(strict, NEW, rivals=True).rivals[0] == "ours/huge"


def test_with_fair_sharing_the_lower_share_goes_before_the_higher_priority():
    queues = b.queue("lender", 8), b.queue("ours", 0), b.queue("theirs", 0)
    objects = b.flavor(), *queues, b.pending(NEW, 6), b.pending("theirs/modest", 4, priority=1)
    assert rivals(*objects) == []
    assert rivals(*objects, b.fair_sharing("LessThanInitialShare")) == ["theirs/modest"]


def test_a_workload_on_another_flavor_is_no_rival():
    elsewhere = b.flavor("b"), b.queue("far", {"b": {b.GPU: 4}}), b.pending("far/job", 4, priority=999)
    assert rivals(lent_out(), *elsewhere) == []


def test_running_out_of_time_is_said():
    plan = reprieve.solve(b.cluster(lent_out()), NEW, rivals=True, time_limit=0)
    assert "rivals-incomplete" in b.codes(plan)


def test_a_workload_that_is_held_back_is_no_rival():
    resting = b.pending("ours/older", 2, minutes=9) | {"status": {"requeueState": {"requeueAt": b.ago(-5)}}}
    gated = b.pending("ours/gated", 2, minutes=9)
    gated["metadata"]["annotations"] = {"kueue.x-k8s.io/admission-gated-by": "example.com/budget"}
    assert rivals(lent_out(resting, gated)) == []


def test_a_workload_that_fails_the_last_check_of_its_fit_takes_no_room():
    """Kueue nominates `q/many` with one victim, and then finds it short of quota for pods."""
    queue = b.queue("q", {"a": {b.GPU: 5, "pods": 3}})
    held = [b.running("q/low", {b.GPU: 3, "pods": 1}), b.running("q/high", {b.GPU: 1, "pods": 1}, 999)]
    other = [b.queue("ours", {"a": {b.GPU: 1}}), b.pending(NEW, 1, priority=1)]
    assert rivals(b.flavor(), queue, held, b.pending("q/many", 1, count=3), other) == []


def test_a_head_that_reserves_the_room_is_a_rival():
    strict = b.queue("p", 10, within="Never", reclaim="Never", queueingStrategy="StrictFIFO")
    waiting = b.pending("p/head", 8), b.pending(NEW, 3, priority=0)
    assert rivals(b.flavor(), strict, b.queue("ours", 0), b.running("p/old", 6), *waiting) == ["p/head"]
