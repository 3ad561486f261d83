"""Who is in line, in what order, and when one that failed is tried again."""

from datetime import timedelta
from typing import NamedTuple

import pytest

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import Line, in_line
from reprieve.kueue.versions.release import stated
from tests import builders as b


def said(kind, reason, message="", status="False"):
    return b.condition(kind, reason=reason) | {"status": status, "message": message}


def job(name="q/job", *conditions, priority=100, minutes=0, spec=None, annotations=None, **status):
    workload = b.pending(name, 1, priority, minutes=minutes)
    workload["spec"] |= spec or {}
    workload["metadata"]["annotations"] = annotations or {}
    return workload | {"status": {"conditions": list(conditions), **status}}


def snapshot_of(*objects):
    return state_of(b.cluster(b.flavor(), *objects)).snapshot


def lines(*objects):
    return {
        queue: [each.key for each in line] for queue, line in in_line(snapshot_of(*objects), b.NOW).items()
    }


def holds_of(workload, *more):
    snapshot = snapshot_of(b.queue("q", 4), workload, *more)
    return holds(snapshot.settings, snapshot.workload("q/job"), b.NOW)


def until(minutes):
    return {"requeueState": {"requeueAt": b.ago(-minutes)}}


GATED = {"kueue.x-k8s.io/admission-gated-by": "example.com/budget"}
OURS = said("Requeued", "AdmissionCheck", "Held by reprieve until 12:30 at the latest.")
HELD = {
    "deactivated": job(spec={"active": False}),
    "gated": job(annotations=GATED),
    "on-hold": job("q/job", said("QuotaReserved", "OnHold")),
    "replacement-pods": job("q/job", b.condition("WaitingForReplacementPods")),
    "admission-check": job(
        admissionChecks=[{"name": "ok", "state": "Ready"}, {"name": "c", "state": "Retry"}]
    ),
    "back-off": job("q/job", said("Requeued", "PodsReadyTimeout"), **until(5)),
    "held-by-reprieve": job("q/job", OURS, **until(1)),
    "not-requeued": job("q/job", said("Requeued", "AdmissionCheck")),
}


@pytest.mark.parametrize("code", HELD)
def test_a_held_workload_is_out_of_line(code):
    assert [each.code for each in holds_of(HELD[code])] == [code]
    assert lines(b.queue("q", 4), HELD[code], job("q/other", priority=0)) == {"q": ["q/other"]}


@pytest.mark.parametrize(
    "workload",
    [
        job(**until(0)),
        job("q/job", OURS, **until(-1)),
        job("q/job", said("Requeued", "PodsReadyTimeout"), **until(-1)),
        job("q/job", said("Requeued", "Preempted", status="True")),
        job("q/job", said("QuotaReserved", "Pending")),
        job(admissionChecks=[{"name": "c", "state": "Pending"}]),
        *(
            job("q/job", said("Requeued", each))
            for each in ("Deactivated", "ClusterQueueStopped", "LocalQueueStopped")
        ),
    ],
)
def test_what_kueue_lifts_by_itself_is_no_hold(workload):
    assert holds_of(workload) == []


def test_only_some_refusals_end_at_the_requeue_time():
    [hold] = holds_of(job("q/job", said("Requeued", "Odd", "No more."), **until(-1)))
    assert (hold.code, hold.until) == ("not-requeued", None) and "(Odd: No more)" in hold.message
    assert [each.code for each in holds_of(job(admissionChecks=[{"name": "c", "state": "Rejected"}]))] == [
        "admission-check"
    ]


def test_a_hold_says_when_it_ends():
    [ours], [back_off] = holds_of(HELD["held-by-reprieve"]), holds_of(HELD["back-off"])
    assert (ours.until, back_off.until) == (b.NOW + timedelta(minutes=1), b.NOW + timedelta(minutes=5))
    assert "12:30 at the latest" in ours.message and "in 5m 00s" in back_off.message
    assert holds_of(job(**until(5)))[0].code == "back-off"


def test_the_gate_annotation_needs_its_feature_gate():
    assert holds_of(HELD["gated"], b.configuration(featureGates={"AdmissionGatedBy": False})) == []


def test_a_line_runs_by_priority_then_age_then_uid():
    waiting = job("q/b"), job("q/a"), job("q/older", minutes=5), job("q/urgent", priority=101)
    waiting[0]["metadata"]["uid"] = "first"
    assert lines(b.queue("q", 4), *waiting) == {"q": ["q/urgent", "q/older", "q/b", "q/a"]}


def test_a_workload_that_kueue_refuses_is_in_no_line():
    queues = b.queue("q", 4, stopPolicy="Hold"), b.queue("r", 4), b.queue("far", 4, None)
    waiting = job("q/job"), job("nowhere/job"), job("r/job"), job("far/job")
    assert list(lines(*queues, *waiting)) == ["far", "r"]
    snapshot = snapshot_of(*queues, *waiting)
    assert list(in_line(snapshot, b.NOW, snapshot.forest.tree_of["q"])) == ["r"]


@pytest.mark.parametrize(
    ("strategy", "line"), [("BestEffortFIFO", ["q/job", "q/urgent"]), ("StrictFIFO", ["q/urgent", "q/job"])]
)
def test_a_preemptor_stays_the_head_of_a_best_effort_queue(strategy, line):
    waiting = job(
        "q/job", said("QuotaReserved", "Pending", "no room. Pending the preemption of 1 workload(s)")
    )
    urgent = job("q/urgent", said("QuotaReserved", "Pending", "no room"), priority=999)
    assert lines(b.queue("q", 4, queueingStrategy=strategy), waiting, urgent) == {"q": line}


@pytest.mark.parametrize(
    ("mode", "head"), [("UsageBasedAdmissionFairSharing", "q/modest"), ("NoAdmissionFairSharing", "q/job")]
)
def test_with_admission_fair_sharing_the_local_queue_that_used_less_goes_first(mode, head):
    queue, busy = b.queue("q", 4, admissionScope={"admissionMode": mode})
    busy["status"] = {"fairSharing": {"admissionFairSharingStatus": {"consumedResources": {b.GPU: "3"}}}}
    idle = b.manifest("LocalQueue", "idle", {"clusterQueue": "q"}, "q")
    config = b.configuration(admissionFairSharing={"usageHalfLifeTime": "1h"})
    assert (
        lines(config, queue, busy, idle, job(), job("q/modest", priority=0, spec={"queueName": "idle"}))["q"][
            0
        ]
        == head
    )


class Waiter(NamedTuple):
    rank: int
    shape: str


A1, B2, A3, C4 = Waiter(1, "a"), Waiter(2, "b"), Waiter(3, "a"), Waiter(4, "c")


def line_of(strict=False, version="v0.19.2"):
    line = Line(strict, state_of(reprieve.from_objects([b.queue("a", 1), stated(version)])).snapshot.settings)
    for each in (C4, A3, B2, A1):
        line.add(each)
    return line


def heads(line, *outcomes):
    """Give the head each of these outcomes in turn, and note whether the line moved and who is next."""
    return [(line.after(line.head(), each), line.head()) for each in outcomes]


@pytest.mark.parametrize("strict", [False, True])
def test_admitted_heads_leave_in_order(strict):
    assert heads(line_of(strict), *["admitted"] * 4) == [(True, B2), (True, A3), (True, C4), (True, None)]


def test_a_strict_head_stays_until_it_is_admitted():
    line = line_of(strict=True)
    assert heads(line, "blocked", "reserves", "skipped", "preempts") == [(False, A1)] * 4
    line.add(urgent := Waiter(0, "z"))
    line.add(Waiter(9, "y"), preempting=True)
    assert line.head() is urgent


def test_a_blocked_head_is_parked_with_its_likes_until_quota_is_released():
    line = line_of()
    assert heads(line, "skipped", "blocked", "reserves") == [(False, A1), (True, B2), (True, C4)]
    line.add(early := Waiter(0, "a"))
    assert line.head() is C4
    line.wake()
    assert [line.head(), *(head for _, head in heads(line, "admitted", "admitted"))] == [early, A1, B2]


def test_a_preemptor_stays_the_head_until_it_starts_or_is_blocked():
    for outcome, later in ("admitted", [B2, A3]), ("blocked", [A1, B2]):
        line = line_of()
        assert heads(line, "preempts", "preempts") == [(False, A1)] * 2
        line.add(urgent := Waiter(0, "z"))
        assert heads(line, "skipped", outcome) == [(False, A1), (True, urgent)]
        line.wake()
        assert [head for _, head in heads(line, "admitted", "admitted")] == later


@pytest.mark.parametrize(
    ("version", "stays"), [("v0.18.6", True), ("v0.18.7", False), ("v0.19.3", False), ("v0.20.0", False)]
)
def test_in_later_releases_a_skipped_preemptor_goes_back_to_its_place(version, stays):
    line = line_of(version=version)
    line.after(A1, "preempts")
    line.add(urgent := Waiter(0, "z"))
    first, second = (A1, urgent) if stays else (urgent, A1)
    assert heads(line, "preempts", "skipped", "admitted") == [(False, A1), (False, first), (True, second)]


def test_only_one_workload_comes_in_as_the_preemptor():
    line = line_of()
    line.add(first := Waiter(8, "x"), preempting=True)
    line.add(Waiter(9, "y"), preempting=True)
    assert line.head() is first and heads(line, "admitted") == [(True, A1)]
