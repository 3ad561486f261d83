"""Evictions that our own controller made, among the writes of a Kueue that it vetoes."""

import json

import pytest

from reprieve.auditing import audit, narration
from reprieve.history.sources import open_sources
from reprieve.kueue.api.marks import CHOSEN, IN_PLACE, PASSED, PUT_OFF
from reprieve.simulation.traces.arrivals import read_arrivals
from tests import builders as b
from tests.cli.test_explain import prose
from tests.kueue.auditing.histories import SMALL, codes, crowded, labels, save

REFUSED = {"kind": "Status", "status": "Failure", "message": "reprieve chooses the victims", "code": 422}


def retrying(history, message="Preempting 4 workload(s) failed, will retry."):
    return history.mark("team/new", ("QuotaReserved", False, "Pending", message))


@pytest.fixture(params=["log", "watch"])
def audited(request, tmp_path):
    def run(history):
        files = history.files(tmp_path, request.param)
        if request.param == "log":
            attempts = crowded().preempt("team/new", *SMALL).audit_events()[-5:-1]
            refused = [
                each | {"responseStatus": {"code": 422}, "responseObject": REFUSED} for each in attempts
            ]
            events, start = history.audit_events(), history.starting
            save(files[0], events[:start] + [one for each in events[start:] for one in (*refused, each)])
        return audit(*files)

    return run


def test_ours_are_told_from_kueues_and_say_what_they_spared(audited):
    history = retrying(crowded()).evict("team/big", "team/new", ours=True).release("team/big").wait(60)
    report = audited(history.admit("team/big").wait(60).preempt("team/new", "team/big"))
    ours, theirs = report.decisions
    assert (ours.chosen_by, ours.victims, ours.instead_of) == ("reprieve", ["team/big"], SMALL)
    assert (theirs.chosen_by, theirs.instead_of) == ("scheduler", None)
    assert (labels(report), report.warnings) == ([("explained", "optimal"), ("reproduced", "optimal")], [])
    assert "1 eviction in 1 decision, 3 fewer than Kueue" in " ".join(narration.footnotes(report))


def test_kueues_retries_do_not_split_our_decision(audited):
    history = retrying(crowded(asks=5)).evict("team/big", "team/new", ours=True)
    retrying(history, "Pending the preemption of 1 workload(s)").evict(SMALL[0], "team/new", ours=True)
    [decision] = audited(history).decisions
    assert (decision.victims, decision.verdict) == (["team/big", SMALL[0]], "optimal")


def test_a_hand_over_at_once_is_a_decision_of_its_own(audited):
    history = crowded(asks=5).evict("team/big", "team/new", ours=True).preempt("team/new", SMALL[0])
    ours, theirs = audited(history).decisions
    assert (ours.verdict, codes(ours.notes)) == ("uncertain", ["unfinished"])
    assert (theirs.chosen_by, theirs.replay, theirs.already_evicted) == (
        "scheduler",
        "reproduced",
        ["team/big"],
    )


def test_more_victims_for_another_objective_are_no_excess(audited):
    history = crowded()
    for name in SMALL:
        history.evict(name, "team/new", ours=True)
    [decision] = audited(history).decisions
    assert (decision.verdict, codes(decision.notes)[0]) == ("uncertain", "other-objective")


def test_our_name_excuses_no_forbidden_victim(audited):
    history = crowded(b.running("team/safe", 0, priority=900)).evict("team/safe", "team/new", ours=True)
    assert labels(audited(history)) == [("explained", "illegal")]


HELD = ("Requeued", False, "AdmissionCheck", "Held by reprieve for 5 minutes")
LIFTED = ("Requeued", True, "AdmissionCheck", "No longer held. Its time is up")
LAPSED = ("Requeued", True, "BackoffFinished", "Its back-off is over")


def evicted(history, name, ground, reason="AdmissionCheck"):
    uid = history.workload("team/new")["metadata"]["uid"]
    message = f"Preempted to accommodate a workload (UID: {uid}, JobUID: job) {ground} {CHOSEN}"
    return history.mark(
        name,
        ("Evicted", True, reason, message),
        ("Preempted", True, "InClusterQueue", message),
        schedulingStats={"evictions": [{"reason": "Preempted", "count": 1}]},
        requeueState={"requeueAt": "2099-01-01T00:00:00Z"},
    )


def passed(*conditions, asks=8):
    """`passer` has the priority of `new`, which needs its room, so Kueue finds no victims."""
    history = crowded(b.pending("team/passer", 4), asks=asks)
    for each in conditions:
        history.mark("team/new", each).wait(1)
    return history.finish("team/big").wait(1).admit("team/passer").wait(3600)


@pytest.mark.parametrize("reason", ["AdmissionCheck", "Preempted"])
@pytest.mark.parametrize("signs", [[HELD], [LIFTED], [LAPSED], [HELD, ("Requeued", True, "Reactivated", "")]])
def test_a_passer_is_accepted_and_costed(audited, signs, reason):
    report = audited(evicted(passed(*signs), "team/passer", PASSED, reason))
    [decision] = report.decisions
    assert (decision.chosen_by, decision.verdict) == ("reprieve", "optimal")
    assert (codes(decision.notes), report.other_evictions, report.warnings) == (["passed-held-job"], [], [])
    assert decision.evictions[0].lost_device_hours == pytest.approx(4)
    assert "1 more than Kueue" in " ".join(narration.footnotes(report))


def test_an_eviction_that_a_hold_put_off_is_accepted_only_after_a_hold(audited):
    [decision] = audited(evicted(passed(HELD), "team/passer", PUT_OFF)).decisions
    assert (decision.verdict, codes(decision.notes)) == ("optimal", ["put-off"])
    assert labels(audited(evicted(passed(), "team/passer", PUT_OFF))) == [("explained", "illegal")]


@pytest.mark.parametrize("signs", [[], [("Evicted", True, "PodsReadyTimeout", ""), LAPSED]])
def test_nobody_has_passed_a_job_that_was_never_held(audited, signs):
    assert labels(audited(evicted(passed(*signs), "team/passer", PASSED))) == [("explained", "illegal")]


@pytest.mark.parametrize("ours", [True, False])
def test_a_passer_excuses_no_other_victim_of_the_same_preemptor(audited, ours):
    history = crowded(b.running("team/safe", 0, priority=900)).mark("team/new", LIFTED)
    evicted(history, SMALL[0], PASSED).evict("team/safe", "team/new", ours=ours)
    assert [each.verdict for each in audited(history).decisions] == ["optimal", "illegal"]


def test_kueues_decision_after_a_passer_is_judged_apart(audited):
    history = evicted(passed(LIFTED), "team/passer", PASSED).wait(1).release("team/passer").wait(1)
    report = audited(history.preempt("team/new", *SMALL))
    assert labels(report) == [("explained", "optimal"), ("reproduced", "optimal")]
    assert [each.chosen_by for each in report.decisions] == ["reprieve", "scheduler"]


def test_holding_a_victim_that_drains_is_no_second_eviction(audited):
    history = crowded().evict("team/big", "team/new", ours=True).wait(20)
    conditions = history.workload("team/big")["status"]["conditions"]
    next(each for each in conditions if each["type"] == "Evicted")["reason"] = "AdmissionCheck"
    report = audited(history.mark("team/big").release("team/big"))
    assert (labels(report), report.other_evictions) == ([("explained", "optimal")], [])


@pytest.mark.parametrize(("hangs", "note"), [(True, "in-place"), (False, "other-objective")])
def test_victims_in_place_of_another_need_one_that_drains(audited, hangs, note):
    history = crowded().evict("team/big", "team/new", ours=True) if hangs else crowded()
    history.wait(600)
    for name in SMALL:
        evicted(history, name, IN_PLACE, "Preempted")
    decision = audited(history).decisions[-1]
    assert (decision.victims, codes(decision.notes)[0], decision.instead_of == []) == (SMALL, note, hangs)


def test_a_victim_that_hangs_excuses_no_forbidden_one(audited):
    history = crowded(b.running("team/safe", 0, priority=900)).evict("team/big", "team/new", ours=True)
    assert audited(evicted(history.wait(600), "team/safe", IN_PLACE)).decisions[-1].verdict == "illegal"


def test_the_simulator_reads_a_held_victim_as_preempted(tmp_path):
    history = evicted(passed(LIFTED), "team/passer", PASSED).wait(20).release("team/passer")
    with open_sources(history.files(tmp_path)) as sources:
        trace = read_arrivals(sources)
    job = next(each for each in trace.jobs if each.name == "passer")
    assert (job.outcome[-1], job.drain) == (1, 20)


@pytest.mark.parametrize("has_drained", [False, True])
@pytest.mark.parametrize(("ground", "words"), [(PASSED, "had passed"), (IN_PLACE, "did not stop")])
def test_explain_says_why_we_evicted_it(ground, words, has_drained):
    history = evicted(passed(LIFTED), "team/passer", ground)
    if has_drained:
        message = history.workload("team/passer")["status"]["conditions"][-1]["message"]
        history.release("team/passer").mark("team/passer", ("Requeued", False, "AdmissionCheck", message))
    said = prose("explain", "-", "team/passer", given=json.dumps(list(history.objects.values())))
    assert words in said
    assert not any(each in said for each in ("admission check", "outranked", "Kueue says"))


def test_explain_does_not_blame_kueue_for_our_victim():
    history = evicted(passed(HELD), "team/passer", PASSED).release("team/passer")
    history.mark("team/new", requeueState={"requeueAt": "2099-01-01T00:00:00Z"})
    given = json.dumps(list(history.objects.values()))
    said = prose("explain", "-", "team/new", "--victim=team/passer", given=given)
    assert "reprieve evicted team/passer for team/new" in said
