"""When to evict: the rule, its limits, and the rule at work in a replay."""

import math
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve import InputError, Patience
from reprieve.cluster import state_of
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.patience import Waiter, advise
from reprieve.simulation import simulate
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.replay.harms import VictimLimits
from reprieve.simulation.replay.holds import HeldJobs
from reprieve.simulation.replay.loop import Replay
from tests import builders as b
from tests.simulation.tables import HOUR, files, hinted, priority_class, timeless
from tests.simulation.test_properties import scenarios

PLAIN = Patience(wait_per_gpu_hour_s=300, eviction_cost=2, urgency=8, max_hold_s=4 * HOUR)
TOP = priority_class("top", 1000)


def advice(waiting, patience=PLAIN, victim_minutes=60, queue=None):
    """A job of 4 GPUs must evict another of 4."""
    cluster = b.cluster(
        b.flavor(), TOP, queue or b.queue("q", 4), b.running("q/old", 4, minutes=victim_minutes), waiting
    )
    return advice_for(state_of(cluster).request("q/new"), reprieve.solve(cluster, "q/new"), patience)


def seconds_left(found):
    return (found.not_before - b.NOW).total_seconds()


@pytest.mark.parametrize(
    ("priority", "waited_minutes", "left"), [(100, 0, 900), (100, 10, 300), (100, 15, 0), (1000, 0, 112.5)]
)
def test_the_wait_is_in_proportion_to_the_harm(priority, waited_minutes, left):
    found = advice(b.pending("q/new", 4, priority, minutes=waited_minutes))
    # The harm is 2 + 4 GPU-hours, and a job of 4 GPUs waits half of 300 s for each.
    assert (found.harm, seconds_left(found), found.holds) == (6, left, left > 0)


def test_a_job_within_its_quota_is_urgent():
    objects = b.queue("q", 4), b.queue("guest", 0), b.running("guest/old", 4), b.pending("q/new", 4)
    cluster = b.cluster(b.flavor(), TOP, *objects)
    assert (
        seconds_left(advice_for(state_of(cluster).request("q/new"), reprieve.solve(cluster, "q/new"), PLAIN))
        == 900 / 8
    )


def test_by_default_the_top_priority_is_held_for_half_an_hour_at_most():
    assert seconds_left(advice(b.pending("q/new", 4, 1000), Patience(), victim_minutes=10**6)) == 1800


@pytest.mark.parametrize(("text", "left"), [("1m", 60), ("0s", 0), ("9h", 900), ("soon", 900), ("-5m", 900)])
def test_an_annotation_only_shortens_the_hold(text, left):
    assert seconds_left(advice(hinted(b.pending("q/new", 4), max_hold=text))) == left


def test_a_job_cannot_lengthen_the_hold_that_its_queue_allows():
    queue = b.queue("q", 4)
    hinted(queue[0], max_hold="2m")
    assert seconds_left(advice(hinted(b.pending("q/new", 4), max_hold="10m"), queue=queue)) == 120


@pytest.mark.parametrize(
    ("waiter", "longest"),
    [
        (Waiter(1), 100),
        (Waiter(1, queue="slow"), 9000),
        (Waiter(1, queue="slow", priority_class="quick"), 5),
        (Waiter(1, queue="slow", top_priority=True), 1800),
        (Waiter(1, priority_class="calm", top_priority=True), 7200),
    ],
)
def test_limits_by_class_and_queue(waiter, longest):
    limits = {"class_max_hold_s": {"quick": 5, "calm": 7200}, "queue_max_hold_s": {"slow": 9000}}
    assert Patience(max_hold_s=100, **limits).longest_hold(waiter) == longest


@pytest.mark.parametrize(("told", "reason"), [(False, "strict-fifo"), (True, "harm")])
def test_strict_fifo_holds_only_when_told_to(told, reason):
    queue = b.queue("q", 4, queueingStrategy="StrictFIFO")
    assert advice(b.pending("q/new", 4), Patience(hold_strict_fifo=told), queue=queue).reason == reason


def test_the_clock_starts_again_at_an_eviction():
    evicted = b.pending("q/new", 4, minutes=600) | {"status": {"conditions": [b.condition("Evicted", 5)]}}
    assert advice(evicted).waited_s == 300


@pytest.mark.parametrize("given", [{"urgency": 0}, {"max_hold_s": math.inf}, {"eviction_cost": math.nan}])
def test_settings_that_make_no_sense_are_refused(given):
    with pytest.raises(InputError):
        Patience(**given)


@pytest.fixture(scope="module")
def plan():
    return reprieve.solve(
        b.cluster(b.flavor(), b.queue("q", 4), b.running("q/old", 4), b.pending("q/new", 4)), "q/new"
    )


limits = st.floats(0, 7 * 86400)
patiences = st.builds(
    Patience,
    wait_per_gpu_hour_s=limits,
    eviction_cost=st.floats(0, 1e6),
    urgency=st.floats(1, 1e6),
    max_hold_s=limits,
    top_max_hold_s=limits,
    class_max_hold_s=st.dictionaries(st.just("c"), limits),
    queue_max_hold_s=st.dictionaries(st.just("q"), limits),
)
waiters = st.builds(
    Waiter, st.floats(0), st.just("q"), st.just("c"), st.booleans(), st.booleans(), max_hold_s=st.floats(0)
)


@settings(max_examples=300)
@given(patiences, waiters, st.floats(), st.floats() | limits)
def test_no_hold_outlasts_its_cap_whatever_the_harm_or_the_clock(plan, patience, waiter, lost, waited):
    victims = [plan.victims[0].model_copy(update={"lost_work": lost})]
    found = advise(plan.model_copy(update={"victims": victims}), waiter, waited, patience)
    named = [*patience.class_max_hold_s.values(), *patience.queue_max_hold_s.values()]
    caps = [*(named or [patience.max_hold_s]), waiter.max_hold_s]
    if waiter.top_priority and not patience.class_max_hold_s:
        caps.append(patience.top_max_hold_s)
    assert plan.now <= found.not_before <= found.at_latest
    if found.holds:
        assert 0 <= waited < min(caps)
        assert found.at_latest <= plan.now + timedelta(seconds=min(caps) - waited)
    else:
        assert found.at_latest == plan.now


def patient_run(folder, *jobs, patience=PLAIN, **options):
    given = files(folder, [b.flavor(), TOP, b.queue("q", 5)], *jobs)
    greedy, patient = simulate(*given, patience=patience, **options).runs
    assert (greedy.patience, greedy.holds, patient.patience) == (False, None, True)
    return patient


def test_a_held_job_starts_with_no_eviction_when_room_frees_itself(tmp_path):
    run = patient_run(tmp_path, ("old", "q", 0, 2000, 4, 0), ("new", "q", 1800, 100, 4, 1))
    assert (run.evictions, run.by_priority[1].mean_delay_s) == (0, 201)
    assert (run.holds.count, run.holds.without_eviction, run.holds.total_s) == (1, 1, 201)


def test_a_held_job_evicts_once_it_has_paid_for_the_harm(tmp_path):
    run = patient_run(tmp_path, ("old", "q", 0, "9h", 4, 0), ("new", "q", HOUR, 100, 4, 1), checkpoint="none")
    # The wait t is 150 s for each of 2 + 4 * (1 + t / 3600) GPU-hours, which makes 1080 s.
    assert (run.evictions, run.holds.without_eviction) == (1, 0)
    assert 1080 <= run.by_priority[1].mean_delay_s <= 1085


def test_a_checkpoint_ends_a_hold_early(tmp_path):
    run = patient_run(tmp_path, ("old", "q", 0, "9h", 4, 0), ("new", "q", 3000, 100, 4, 1))
    assert run.evictions == 1
    assert 600 <= run.by_priority[1].mean_delay_s <= 630
    assert run.lost_gpu_hours <= 4 * 30 / HOUR


def test_others_pass_a_held_job_and_its_cap_holds(tmp_path):
    jobs = (
        ("old", "q", 0, "999h", 4, 0),
        ("new", "q", 99 * HOUR, 9, 4, 1000),
        ("small", "q", 99 * HOUR + 1, 9, 1, 1),
    )
    run = patient_run(tmp_path, *jobs, checkpoint="none")
    assert (run.by_priority[1].mean_delay_s, run.waits["top_priority"].p99_s) == (0, 1800)


def test_a_run_does_not_depend_on_the_runs_before_it():
    """All the runs in one process share the clusters of one experiment, and so their caches."""
    given = [Path(__file__).parents[2] / "examples/simulate" / name for name in ("jobs.csv", "queues.yaml")]

    def runs(objectives, seeds):
        report = simulate(*given, days=2, patience=True, objectives=objectives, seeds=seeds)
        return {(run["label"], run["seed"]): run for run in timeless(report)["runs"]}

    forwards = runs(["fewest", "balanced"], [0, 1])
    assert all(run["evictions"] for run in forwards.values())
    assert forwards == runs(["balanced", "fewest"], [1, 0])


HASTY = Patience(wait_per_gpu_hour_s=40, eviction_cost=1, urgency=2, max_hold_s=50, top_max_hold_s=15)


@settings(max_examples=25)
@given(scenarios)
def test_in_a_replay_no_hold_outlasts_its_cap_and_no_plan_beats_the_bound(scenario):
    advised = HeldJobs.advised

    def checked(holds, bounds, plan, nominee, now):
        harm = sum(1 + each.lost_work for each in plan.victims if not each.already_evicted)
        assert holds._harm_bound.least(bounds, VictimLimits(), now) <= harm + 1e-6
        return advised(holds, bounds, plan, nominee, now)

    replay = Replay(scenario, contenders_of([], ["balanced"], patience=HASTY)[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HeldJobs, "advised", checked)
        replay.run()
    assert not any(each.holds.until for each in replay.schedulers.values())
    for (job, _), seconds in replay.hold_log.seconds.items():
        assert seconds <= (15 if job.shape.priority >= replay.top else 50) + 1e-6
