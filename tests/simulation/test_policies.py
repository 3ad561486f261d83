"""Under a PreemptionPolicy or a protection, a replay does what the controller would."""

import random

import pytest

from reprieve.simulation import simulate
from reprieve.simulation.replay.loop import Replay
from tests import builders as b
from tests.simulation.tables import HEADER, HOUR, delays, files

ONE_QUEUE = [b.flavor(), b.queue("a", 8)]
LOW, HIGH = ("low", "a", 0, 3 * HOUR, 8, 0), ("high", "a", 600, HOUR, 8, 100)


def runs(folder, objects, *jobs, header=HEADER, **options):
    return simulate(*files(folder, objects, *jobs, header=header), **options).runs


@pytest.mark.parametrize("options", [{}, {"protections": "min-runtime=2h"}])
def test_a_minimum_running_time_puts_the_eviction_off_until_just_after_it(tmp_path, options):
    policy = [] if options else [b.policy("rules", {"minRuntime": "2h"})]
    kueue, ours = runs(tmp_path, [*ONE_QUEUE, policy], LOW, HIGH, checkpoint="none", **options)
    assert (kueue.evictions, kueue.lost_gpu_hours) == (1, pytest.approx(8 * 600 / HOUR))
    assert (ours.evictions, ours.lost_gpu_hours) == (1, pytest.approx(8 * (2 * HOUR + 1) / HOUR))
    assert ours.objective == ("fewest" if options else "careful")


@pytest.mark.parametrize(("soft", "evictions"), [(False, 0), (True, 1)])
def test_a_hard_protection_holds_and_a_soft_one_gives_way(tmp_path, soft, evictions):
    policy = b.policy("rules", {"doNotEvict": {"matchLabels": {"tier": "serving"}}, "soft": soft})
    jobs = (*LOW, "tier=serving"), (*HIGH, "")
    kueue, ours = runs(tmp_path, [*ONE_QUEUE, policy], *jobs, header=f"{HEADER},labels")
    assert (kueue.evictions, ours.evictions) == (1, evictions)


def test_others_pass_a_held_job_even_under_strict_fifo(tmp_path):
    objects = [
        b.flavor(),
        b.queue("a", 9, queueingStrategy="StrictFIFO"),
        b.policy("rules", {"doNotEvict": {}}),
    ]
    _, ours = runs(tmp_path, objects, LOW, HIGH, ("small", "a", 700, 60, 1, 0))
    assert delays(ours) == {"a": pytest.approx((3 * HOUR - 600 + 1) / 3)}


def test_patience_is_that_of_each_queue(tmp_path):
    queues = [b.flavor(), b.queue("a", 8, cohort=None), b.queue("b", 8, cohort=None)]
    policy = b.policy(
        clusterQueues=["a"], patience={"maxHold": "20m", "waitPerGpuHour": "100h"}, objective="fewest"
    )
    others = [(f"{name}-b", "b", *rest) for name, _, *rest in (LOW, HIGH)]
    kueue, ours = runs(tmp_path, [*queues, policy], LOW, HIGH, *others, checkpoint="continuous")
    assert (ours.patience, ours.objective, delays(ours)["b"]) == (True, "by-policy", delays(kueue)["b"])
    assert delays(ours)["a"] == pytest.approx(delays(kueue)["a"] + 1200 / 2, abs=1)


def test_a_table_beside_a_policy_alone_gets_assumed_queues_and_the_policys_checkpoints(tmp_path):
    policy = b.policy("rules", {"doNotEvict": {"matchLabels": {"a": "b"}}}, checkpoints={"interval": "4m"})
    report = simulate(*files(tmp_path, [policy], LOW, HIGH), load=1.5)
    assert {"queues", "as-controller", "no-labels"} <= {each.code for each in report.assumptions}
    assert report.runs[1].lost_gpu_hours == pytest.approx(8 * 120 / HOUR)


def test_past_the_limit_on_evictions_it_hands_over_to_kueue(tmp_path):
    """Each of 70 preemptors in one minute would cost us one victim, and Kueue two."""
    queues = [b.flavor(), *(b.queue(f"q{n}", 4, cohort=None) for n in range(70))]
    kinds = [("big", 0, 2, 0), ("one", 50, 1, 0), ("two", 50, 1, 0), ("new", 60, 2, 100)]
    jobs = [(f"{name}{n}", f"q{n}", at, 900, gpus, rank) for n in range(70) for name, at, gpus, rank in kinds]
    kueue, ours = runs(tmp_path, [*queues, b.policy(objective="fewest")], *jobs)
    assert (kueue.evictions, ours.evictions) == (140, 60 + 2 * 10)


def stream(seed):
    dice = random.Random(seed)
    sizes, ranks = [1, 1, 2, 4], [0, 0, 50, 100]
    return [
        (
            f"j{n}",
            dice.choice("ab"),
            7 * n,
            dice.choice([30, 60, 100]),
            dice.choice(sizes),
            dice.choice(ranks),
        )
        for n in range(25)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_short_cuts_change_nothing(tmp_path, monkeypatch, seed):
    policy = b.policy("rules", {"minRuntime": "25s"}, {"maxEvictions": 1, "soft": True})
    objects = [b.flavor(), b.queue("a", 4), b.queue("b", 4), policy]
    _, quick = runs(tmp_path, objects, *stream(seed))
    monkeypatch.setattr(Replay.__init__, "__defaults__", (False,))
    _, plain = runs(tmp_path, objects, *stream(seed))
    assert (quick.evictions, quick.mean_delay_s) == (plain.evictions, plain.mean_delay_s)
    assert quick.evictions
