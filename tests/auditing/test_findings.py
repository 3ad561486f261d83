"""Grouping, selection, and the patterns across decisions."""

from datetime import timedelta

import pytest

from reprieve import InputError
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, History, codes, crowded


def finding(report, code):
    return next(each for each in report.findings if each.code == code)


@pytest.fixture
def starved():
    """`new` evicts `small-0` three times, and each time `small-0` takes the room back."""
    history = crowded(asks=1)
    for _ in range(3):
        history.preempt("team/new", SMALL[0]).wait(60).release(SMALL[0]).admit(SMALL[0]).wait(3540)
    return history.mark("team/big", ("Evicted", True, "PodsReadyTimeout", "Exceeded the time-out"))


def test_the_preemptors_own_write_ends_a_decision(tmp_path):
    report = crowded().preempt("team/new", *SMALL[:2]).preempt("team/new", SMALL[2]).audited(tmp_path)
    assert [each.victims for each in report.decisions] == [SMALL[:2], SMALL[2:3]]


def test_so_does_a_pause(tmp_path):
    history = crowded().evict(SMALL[0], "team/new").wait(2).evict(SMALL[1], "team/new")
    report = history.wait(10).evict(SMALL[2], "team/new").audited(tmp_path)
    assert [each.victims for each in report.decisions] == [SMALL[:2], SMALL[2:3]]


def test_a_preemptor_that_never_starts(starved, tmp_path):
    report = starved.audited(tmp_path)
    repeated = finding(report, "repeated-preemptor")
    assert (repeated.subjects, repeated.decisions) == (["team/new"], [1, 2, 3])
    assert "not seen to start" in repeated.message
    assert finding(report, "victims-readmitted-first").message.startswith("3 of 3 victims")
    assert finding(report, "most-evicted").subjects == SMALL[:1]
    assert report.totals.lost_gpu_hours == pytest.approx((10 + 59 + 59) / 60)
    assert report.totals.other_evictions == {"PodsReadyTimeout": 1}
    assert all(each.setting for each in report.findings)


def test_a_preemptor_that_starts_first_is_no_finding(tmp_path):
    history = crowded(asks=1).preempt("team/new", SMALL[0]).wait(30).release(SMALL[0]).admit("team/new")
    report = history.wait(600).finish("team/big").admit(SMALL[0]).audited(tmp_path)
    assert codes(report.findings) == ["lost-work"]
    assert report.decisions[0].newcomer.started == b.NOW + timedelta(seconds=30)


def test_a_loop_between_queues(tmp_path):
    history = History(b.flavor(), b.queue("x", 1), b.queue("y", 1), b.running("y/1", 2), b.pending("x/1", 1))
    history.preempt("x/1", "y/1").wait(60).delete("y/1").admit("x/1").create(b.running("x/2", 1, minutes=0))
    assert "queue-loop" not in codes(history.audited(tmp_path).findings)
    report = history.wait(1740).create(b.pending("y/2", 1)).preempt("y/2", "x/2").audited(tmp_path)
    loop = finding(report, "queue-loop")
    assert (loop.subjects, loop.decisions) == (["x", "y"], [1, 2])
    assert [(each.by_queue, each.queue, each.lost_gpu_hours) for each in report.flows] == [
        ("x", "y", 2),
        ("y", "x", 0.5),
    ]


@pytest.mark.parametrize(
    ("selection", "ids", "others"),
    [
        ({"workload": "team/small-0"}, [1, 2, 3], 0),
        ({"workload": "new-job"}, [1, 2, 3], 0),
        ({"workload": "team/big-job"}, [], 1),
        ({"workload": "small-1"}, [], 0),
        ({"queue": "team", "since": b.NOW + timedelta(minutes=30)}, [2, 3], 1),
        ({"until": b.NOW + timedelta(hours=1)}, [1, 2], 0),
        ({"decisions": [3]}, [3], 0),
    ],
)
def test_a_selection_keeps_ids_and_verdicts(starved, tmp_path, selection, ids, others):
    whole, part = starved.audited(tmp_path), starved.audited(tmp_path, **selection)
    assert part.decisions == [each for each in whole.decisions if each.id in ids]
    assert (len(part.other_evictions), part.warnings) == (others, [])


def test_a_misspelt_selection_is_named(starved, tmp_path):
    with pytest.raises(InputError, match="no workload in the history is named 'nobody'"):
        starved.audited(tmp_path, workload="nobody")
    with pytest.raises(InputError, match="no queue in the history is named 'taem'; did you mean team"):
        starved.audited(tmp_path, queue="taem")
    with pytest.raises(InputError, match="time zone"):
        starved.audited(tmp_path, since=b.NOW.replace(tzinfo=None))
