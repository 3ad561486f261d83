"""Small traces whose figures were worked out on paper. A parked job is retried 1 s after a release."""

import pytest

from reprieve.simulation import simulate
from tests import builders as b
from tests.simulation.tables import HEADER, HOUR, delays, files, greedy_run, manifests

TWO_TEAMS = [b.flavor(), b.queue("owner", 4), b.queue("guest", 4)]
# guest fills all 8 GPUs: 4 from the start, and four times 1 after an hour. At 2.5 h owner wants its 4.
RECLAIM = [
    ("big", "guest", 0, "10h", 4, 0),
    *((f"small-{n}", "guest", HOUR, "10h", 1, 0) for n in range(4)),
    ("claim", "owner", 9000, "1h", 4, 0),
]


@pytest.mark.parametrize(
    ("checkpoint", "each_small_loses", "big_loses"),
    [("none", 1.5, 2.5), ("1h", 0.5, 0.5), ("2h", 1.5, 0.5), ("continuous", 0, 0)],
)
def test_the_greedy_takes_four_small_jobs_and_fewest_one_big(
    tmp_path, checkpoint, each_small_loses, big_loses
):
    greedy, fewest = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), checkpoint=checkpoint).runs
    assert (greedy.evictions, fewest.evictions) == (4, 1)
    assert (greedy.lost_gpu_hours, fewest.lost_gpu_hours) == (4 * each_small_loses, 4 * big_loses)
    assert greedy.useful_gpu_hours == fewest.useful_gpu_hours == 40 + 4 * 10 + 4
    # A victim waits for claim's hour and the retry, and then does its lost work again.
    assert greedy.mean_delay_s == pytest.approx(4 * (3601 + each_small_loses * HOUR) / 6)
    assert delays(fewest) == {"guest": pytest.approx((3601 + big_loses * HOUR) / 5), "owner": 0}
    assert greedy.utilisation == pytest.approx((4 * 2.5 + 4 * 1.5) / (8 * 2.5))


def test_a_drain_delays_the_preemptor_and_a_restart_the_victim(tmp_path):
    run = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), drain="6m", restart="12m").runs[1]
    assert run.lost_gpu_hours == pytest.approx(4 * (0.5 + 0.1 + 0.2))
    assert run.used_gpu_hours == pytest.approx(84 + 3.2)
    assert delays(run) == {"guest": pytest.approx((360 + 3601 + 720 + 1800) / 5), "owner": 360}
    assert run.end_s == 10 * HOUR + 360 + 3601 + 720 + 1800


def test_a_job_evicted_during_its_restart_keeps_its_old_checkpoint(tmp_path):
    jobs = ("low", "q", 0, "3h", 1, 0), ("a", "q", 5400, 599, 1, 1), ("b", "q", 6300, 599, 1, 1)
    run = greedy_run(tmp_path, [b.flavor(), b.queue("q", 1)], *jobs, restart="10m")
    # It loses 1800 s, then 300 s of a restart, and then restarts in full at 6900 with 2 h to go.
    assert (run.evictions, run.repeated_evictions, run.most_evictions) == (2, 1, 2)
    assert (run.lost_gpu_hours, run.end_s) == ((1800 + 300 + 600) / HOUR, 6900 + 600 + 2 * HOUR)
    assert {priority: each.evictions for priority, each in run.by_priority.items()} == {0: 2, 1: 0}


def test_a_row_may_have_its_own_checkpoints(tmp_path):
    jobs = ("low", "q", 0, "3h", 1, 0, "40m"), ("high", "q", 5400, "1h", 1, 1, "")
    run = greedy_run(tmp_path, [b.flavor(), b.queue("q", 1)], *jobs, header=f"{HEADER},checkpoint")
    assert run.lost_gpu_hours == 600 / HOUR


@pytest.mark.parametrize(("strategy", "small_waits"), [("BestEffortFIFO", 0), ("StrictFIFO", 180)])
def test_only_best_effort_lets_a_small_job_pass_a_blocked_one(tmp_path, strategy, small_waits):
    queue = b.queue("q", 4, within="Never", queueingStrategy=strategy)
    jobs = ("first", "q", 0, 100, 3, 2), ("wide", "q", 10, 100, 4, 1), ("small", "q", 20, 50, 1, 0)
    run = greedy_run(tmp_path, [b.flavor(), queue], *jobs)
    assert run.by_priority[0].mean_delay_s == small_waits


def test_a_victim_goes_back_ahead_of_younger_jobs(tmp_path):
    jobs = ("old", "q", 0, 100, 1, 0), ("young", "q", 5, 1000, 1, 0), ("high", "q", 10, 9, 1, 1)
    run = greedy_run(tmp_path, [b.flavor(), b.queue("q", 1)], *jobs)
    assert run.by_priority[0].mean_delay_s == (20 + (121 - 5)) / 2


def test_a_preemptor_stays_the_head_while_its_victim_drains(tmp_path):
    jobs = ("low", "q", 0, 900, 1, 0), ("mid", "q", 10, 100, 1, 1), ("high", "q", 20, 100, 1, 2)
    run = greedy_run(tmp_path, [b.flavor(), b.queue("q", 1)], *jobs, drain=30)
    # mid starts at 40, and only then has high its turn, which takes another drain.
    assert (run.evictions, run.by_priority[2].mean_delay_s) == (2, 50)


def test_two_preemptors_never_share_one_victim(tmp_path):
    queues = [b.flavor(), b.queue("first", 2), b.queue("second", 2), b.queue("guest", 0)]
    jobs = [("big", "guest", 0, "1h", 4, 0), ("a", "first", 10, 100, 2, 5), ("b", "second", 10, 100, 2, 1)]
    run = greedy_run(tmp_path, queues, *jobs, ("c", "second", 20, 100, 2, 2), drain=30)
    # Both heads name big, whose room would do for both. Only a preempts, so b does not become the sticky
    # head of its queue, and c passes it. Otherwise b would start at 40, only to be evicted by c.
    assert (run.evictions, run.by_priority[2].mean_delay_s) == (1, 20)


def test_a_parked_rival_does_not_take_a_preemptors_room(tmp_path):
    """With no drain, a victim once left before Kueue had tried and parked `rival`, and all three looped."""
    queues = [b.flavor(), b.queue("one", 3), b.queue("two", 0), b.queue("idle", 1)]
    jobs = [("base", "one", 0, "1h", 1, 9), ("low", "one", 0, "1h", 2, 0), ("high", "one", 10, 100, 3, 5)]
    run = greedy_run(tmp_path, queues, *jobs, ("wide", "two", 10, 9, 4, 8), ("rival", "two", 10, 9, 3, 7))
    assert (run.evictions, run.by_priority[5].mean_delay_s) == (1, 0)


def test_a_loop_is_cut_short_and_named(tmp_path):
    """`one` takes the room made for `wide`. Where a tie then evicts it before `two`, all begins again."""
    queues = [b.flavor(), b.queue("a", 4), b.queue("d", 4)]
    running = [("a", "a", 0, "9h", 3, 9), ("d", "d", 0, "9h", 1, 9)]
    running += [(f"small-{each}", "d", 1 + each, "1h", 1, 0) for each in range(4)]
    waiting = [("all", "a", 10, "1h", 8, 8), ("wide", "d", 20, "1h", 4, 5)]
    waiting += [("one", "a", 20.1, "1h", 1, 0), ("two", "a", 20.2, "1h", 2, 0)]
    report = simulate(*files(tmp_path, queues, *running, *waiting), policies=["greedy"], drain="1s", seeds=8)
    assert {each.evictions for each in report.runs} == {5, 124}
    assert "a/one" in next(each.message for each in report.warnings if each.code == "eviction-loop")


def test_a_head_within_its_quota_goes_before_one_that_borrows(tmp_path):
    queues = [b.flavor(), b.queue("owner", 2, reclaim="Never"), b.queue("guest", 0)]
    run = greedy_run(tmp_path, queues, ("urgent", "guest", 0, 100, 2, 9), ("own", "owner", 0, 100, 2, 0))
    assert (run.evictions, delays(run)) == (0, {"guest": 101, "owner": 0})


@pytest.mark.parametrize(("fair", "second"), [([], "heavy"), ([b.fair_sharing()], "light")])
def test_with_fair_sharing_the_lower_share_goes_first(tmp_path, fair, second):
    queues = [
        b.queue(name, 0, reclaim="Never", fairSharing={"weight": w})
        for name, w in (("light", 1), ("heavy", 3))
    ]
    jobs = ("a", "light", 0, 100, 2, 9), ("b", "heavy", 0, 100, 2, 0)
    run = greedy_run(tmp_path, [b.flavor(), b.cohort("all", quota=2), *queues, *fair], *jobs)
    assert {name: delay for name, delay in delays(run).items() if delay} == {second: 101}


@pytest.mark.parametrize(("reclaim", "guest_waits"), [("Any", 0), ("Never", 180)])
def test_a_blocked_head_that_cannot_reclaim_keeps_its_quota_from_borrowers(tmp_path, reclaim, guest_waits):
    owner = b.queue("owner", 4, within="Never", reclaim=reclaim, queueingStrategy="StrictFIFO")
    jobs = ("first", "owner", 0, 100, 2, 0), ("wide", "owner", 10, 100, 4, 0), ("x", "guest", 20, 10, 1, 0)
    run = greedy_run(tmp_path, [b.flavor(), owner, b.queue("guest", 0, queueingStrategy="StrictFIFO")], *jobs)
    assert delays(run)["guest"] == guest_waits


def test_with_topology_a_job_waits_for_a_node_although_quota_is_free(tmp_path):
    objects = [b.topology(), b.node("n1", 4), b.node("n2", 4), b.queue("q", 8)]
    jobs = ("a", "q", 0, 100, 3, 1), ("b", "q", 0, 200, 3, 1), ("c", "q", 10, 100, 2, 0)
    assert greedy_run(tmp_path, objects, *jobs).by_priority[0].mean_delay_s == 91


def test_a_job_that_can_never_start_is_reported(tmp_path):
    jobs = ("huge", "owner", 0, 100, 9, 0), ("fine", "owner", 1, 100, 8, 0), ("lost", "no/queue", 2, 5, 1, 0)
    report = simulate(*files(tmp_path, TWO_TEAMS, *jobs))
    assert [run.unfinished_jobs for run in report.runs] == [["owner/huge", "no/lost"]] * 2
    assert [each.code for each in report.warnings] == ["missing-queue", "unfinished"]


def test_an_overlay_is_compared_queue_by_queue(tmp_path):
    overlay = manifests(tmp_path / "more.json", [b.queue("guest", 8)])
    report = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), overlay=overlay, policies=["greedy"])
    assert [(run.side, run.quota_gpus) for run in report.runs] == [("before", 8), ("after", 12)]
    evictions = {each.queue: each.figures["evictions"] for each in report.comparisons}
    assert {queue: (each.base, each.value) for queue, each in evictions.items()} == {
        None: (4, 0),
        "guest": (4, 0),
        "owner": (0, 0),
    }
