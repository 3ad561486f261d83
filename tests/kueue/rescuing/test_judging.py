"""Who is rescued, and when: never past a Workload that Kueue starts first, and only where we are sure."""

from dataclasses import replace

import pytest

from reprieve.cluster import state_of
from reprieve.contract.protections import parse_protections
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions, Scope
from reprieve.kueue.rescuing.judging import judge_rescue
from reprieve.kueue.rescuing.turns import next_in_line
from reprieve.patience import Patience
from reprieve.placement.matching import parse_selector
from tests import builders as b
from tests.kueue.rescuing.scenes import borrowed, gang, named, node, scattered

MOVE = JudgingOptions(rescue="Move")


def judged(*objects, recent=0, **options):
    return judge_rescue(Attempt(b.cluster(*objects), "a/gang", replace(MOVE, **options)), recent)


def test_each_mode_does_only_what_it_says():
    kinds = [
        [judged(e(), gang(), rescue=mode).kind for e in (borrowed, scattered)]
        for mode in (None, "Evict", "Move")
    ]
    assert kinds == [["none", "none"], ["rescue", "none"], ["rescue", "rescue"]]
    assert judged(borrowed(), gang(), b.policy(rescue="Evict"), rescue=None).kind == "rescue"


def test_kueue_keeps_what_it_can_start():
    assert judged(borrowed(), gang(gpus=4, pods=1)).kind == "none"


def test_a_hopeless_head_stops_a_rescue_only_under_strict_fifo():
    giant = gang("a/giant", pods=9, priority=200)
    assert judged(borrowed(), gang(), giant).kind == "rescue"
    behind = judged(borrowed(queueingStrategy="StrictFIFO"), gang(), giant)
    assert (behind.kind, "behind a/giant" in behind.why) == ("wait", True)


@pytest.mark.parametrize("scene", [borrowed, scattered])
def test_it_waits_for_whom_kueue_starts(scene):
    answer = judged(scene(), gang(), b.pending("a/small", 4, priority=0))
    assert (answer.kind, "a/small" in answer.why) == ("wait", True)


def test_a_preemption_elsewhere_does_not_keep_it_waiting():
    elsewhere = [
        node("n5", 8, "r3"),
        b.queue("c", 8, cohort=None),
        b.running("c/low", 8, 150, hosts=["n5"]),
    ]
    assert judged(borrowed(), gang(), elsewhere, b.pending("c/high", 8, 200)).kind == "rescue"


def test_it_does_not_borrow_what_kueue_keeps_for_a_blocked_head():
    def kind(strategy):
        objects = [each for each in scattered() if each["kind"] not in ("ClusterQueue", "LocalQueue")]
        lender = b.queue("c", 16, reclaim="Never", queueingStrategy=strategy)
        return judged(objects, b.queue("a", 0), b.queue("b", 16), lender, gang(), gang("c/head", 8, 1)).kind

    assert (kind("BestEffortFIFO"), kind("StrictFIFO")) == ("rescue", "wait")


def test_it_waits_for_victims_of_others_and_for_pods_that_are_not_ready():
    objects = borrowed()
    named(objects, "old-n1")["status"]["conditions"].append(b.condition("Evicted", reason="Preempted"))
    assert "must stop first" in judged(objects, gang()).why
    blocking = b.configuration(waitForPodsReady={"timeout": "5m", "blockAdmission": True})
    assert "blockAdmission" in judged(borrowed()[1:], blocking, gang()).why


def test_patience_protections_the_scope_and_the_rate_limit_apply():
    assert judged(borrowed(), gang(), patience=Patience()).kind == "patience"
    assert judged(borrowed(), gang(minutes=600), patience=Patience()).kind == "rescue"
    assert judged(borrowed(), gang(), protections=parse_protections("min-runtime=1h")).kind == "none"
    assert [judged(borrowed(), gang(), recent=each).kind for each in (56, 57)] == ["rescue", "wait"]
    assert judged(borrowed(), gang(), evictions_per_minute=3).kind == "cannot"
    for objects in (borrowed(), scattered()):
        named(objects, "a")["metadata"]["labels"] = {"covered": "yes"}
        assert judged(objects, gang(), scope=Scope(labels=parse_selector("covered"))).kind == "none"


def test_it_says_why_where_our_write_may_not_be_enough():
    check = b.manifest(
        "AdmissionCheck", "budget", {"controllerName": "x"}, status={"conditions": [b.condition("Active")]}
    )
    checked = borrowed(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    elastic = b.annotated(b.pending("a/gang", 8, count=2), "elastic-job", "true")
    for objects, cause in (
        ([checked, check, gang()], "admission check budget"),
        ([borrowed(), gang(spec={"resourceClaims": [{"name": "gpu"}]})], "resource"),
        ([scattered(), elastic], "elastic"),
    ):
        answer = judged(*objects)
        assert (answer.kind, cause in answer.why) == ("cannot", True), answer.why


def test_the_line_is_tried_in_kueues_order_and_twins_once():
    waiting = [
        gang("a/old", minutes=9),
        gang("a/twin", minutes=5),
        gang("a/low", priority=1),
        gang("b/over", priority=500),
    ]

    def tried(**queue):
        snapshot = state_of(b.cluster(borrowed(**queue), waiting)).snapshot
        return [each.workload.key for each in next_in_line(snapshot, b.NOW, MOVE)]

    assert tried() == ["a/old", "a/low", "b/over"]
    assert tried(queueingStrategy="StrictFIFO") == ["a/old", "b/over"]
