"""Each kind of answer for a Kueue Workload, on a cluster small enough to work out by eye."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, kinds, prose, starts

NEW = "q/new"


def full(*more, priority=0, **queue):
    """A queue of 4 GPUs in which a job of priority 10 holds them all."""
    new = b.pending(NEW, 4, priority)
    return [b.flavor(), *b.queue("q", 4, **queue), b.running("q/old", 4, 10), new, *more]


def why(objects, name=NEW, **options):
    return reprieve.explain(b.cluster(objects), name, **options)


def codes(explanation):
    return [each.code for each in explanation.reasons]


def waiting(message="", **fields):
    workload = b.pending(NEW, 4)
    workload["spec"] |= fields.pop("spec", {})
    said = {"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": message}
    return workload | {"status": {"conditions": [said], **fields}}


def test_it_fits_preempts_or_runs():
    assert why([b.flavor(), *b.queue("q", 4), b.pending(NEW, 4)]).status == "fits"
    preempts = why(full(priority=11))
    assert (preempts.status, preempts.fixes, "evicts q/old" in preempts.summary) == ("preempts", [], True)
    assert why(full(), "q/old").status == "running"


def test_a_priority_that_is_too_low():
    found = why(full())
    assert (found.status, found.blocking_rules) == ("blocked", ["quota", "own-queue-policy"])
    assert "q/old (priority 10)" in prose(found)
    assert kinds(found) == [["quota"], ["priority"]]
    first = fix_by(found, "priority")
    assert (first.by, first.objects[0]["spec"]["priority"], b.names(first)) == ("owner", 11, ["q/old"])
    assert "-  priority: 0\n+  priority: 11\n" in first.diff
    assert "from 4 to 8" in fix_by(found, "quota").changes[0].message


def test_changes_are_combined_where_one_is_not_enough():
    assert ["priority", "own-queue-policy"] in kinds(why(full(within="Never")))


def test_borrowing_and_lending_limits():
    ours, theirs = b.queue("q", {"a": {b.GPU: (2, 1)}}), b.queue("r", {"a": {b.GPU: (8, None, 1)}})
    found = why([b.flavor(), *ours, *theirs, b.pending(NEW, 4)])
    changes = fix_by(found, "borrowing-limit", "lending-limit").changes
    assert all(each.message.endswith("from 1 to 2.") for each in changes)


@pytest.mark.parametrize(
    ("workload", "code"),
    [
        (waiting(spec={"active": False}), "deactivated"),
        (waiting(requeueState={"count": 1, "requeueAt": b.ago(-5)}), "back-off"),
        (waiting(admissionChecks=[{"name": "capacity", "state": "Retry"}]), "admission-check"),
    ],
)
def test_causes_outside_quota_come_first(workload, code):
    found = why([b.flavor(), *b.queue("q", 4), workload])
    assert (found.status, codes(found)) == ("held", [code, "after-that"])
    assert kinds(found) == ([["reactivate"]] if code == "deactivated" else [])


def test_an_admission_check_that_is_pending_after_the_quota():
    held = b.running(NEW, 4)
    held["status"]["admissionChecks"] = [{"name": "capacity", "state": "Pending"}]
    assert "capacity is Pending" in prose(why([b.flavor(), *b.queue("q", 4), held]))


def test_block_admission_names_whose_pods_are_not_ready():
    config = b.configuration(waitForPodsReady={"timeout": "5m", "blockAdmission": True})
    found = why(full(config, priority=11))
    assert codes(found)[0] == "block-admission" and "waits for q/old" in prose(found)


def test_it_quotes_kueue_and_says_when_it_disagrees():
    words = "couldn't assign flavors to pod set main: insufficient unused quota"
    roomy, tight = (why([b.flavor(), *b.queue("q", quota), waiting(words)]) for quota in (4, 3))
    assert roomy.scheduler_says == tight.scheduler_says == words
    assert "by the input it fits" in roomy.disagreement and tight.disagreement is None


def test_it_waits_behind_the_head_of_a_strict_queue():
    queue = b.queue("q", 4, queueingStrategy="StrictFIFO")
    found = why([b.flavor(), *queue, b.pending("q/head", 9, minutes=5), b.pending(NEW, 1)])
    assert (found.status, codes(found)[0], "q/head" in prose(found)) == ("behind", "strict-order", True)
    assert kinds(found) == [["queueing-strategy"], ["quota"], ["priority"]]


@pytest.mark.parametrize(
    ("objects", "change"),
    [
        ([b.flavor(), *b.queue("q", 4, stopPolicy="Hold")], "resume"),
        (b.queue("q", 4), "missing-object"),
        ([b.flavor(), b.queue("q", 4)[0]], "missing-object"),
        ([b.flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}]), *b.queue("q", 4)], "toleration"),
    ],
)
def test_a_stopped_queue_a_missing_object_and_a_taint(objects, change):
    cluster = b.cluster(objects, b.pending(NEW, 4))
    [fix] = reprieve.explain(cluster, NEW).fixes
    assert [each.code for each in fix.changes] == [change] and starts(cluster.update(fix.objects), NEW)


def test_why_a_victim_is_chosen_or_spared():
    lender = [*b.queue("r", 1), b.running("r/within", 1), b.running("q/high", 1, 500)]
    objects = [b.flavor(), *b.queue("q", 5), b.running("q/old", 4, 10), b.pending(NEW, 4), *lender]
    old, high, within = (why(objects, victim=name).victim for name in ("q/old", "q/high", "r/within"))
    assert [each.chosen for each in (old, high, within)] == [True, False, False]
    assert "10 against 100" in old.details[1]
    assert "Its priority is 500" in high.details[0] and "within its own quota" in within.details[0]
    with pytest.raises(reprieve.InputError, match="did you mean q/old"):
        why(objects, victim="q/olde")


def test_with_no_time_it_says_what_is_unfinished():
    assert "time-limit" in b.codes(why(full(), time_limit=0))
