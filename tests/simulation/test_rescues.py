"""A replay starts a job that Kueue would not only when it is told to, and then as the controller does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprieve import InputError
from reprieve.kueue.rescuing.room import is_overdrawn
from reprieve.patience import Patience
from reprieve.simulation import simulate
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.report import conclusion, narration
from reprieve.simulation.report.figures import run_of, warnings_of
from reprieve.simulation.scenario import snapshot_of
from tests import builders as b
from tests.simulation.tables import HOUR, files, racks
from tests.simulation.test_properties import outcome, random_scenario

HEADER = "name,queue,submitted_s,duration,gpus,pods,required_level,priority"
DAY = 24 * HOUR


def job(name, queue, at, duration, gpus, pods=1, level="", priority=0):
    return name, queue, at, duration, gpus, pods, level, priority


def gang(at=600, queue="q", name="gang", **rest):
    return job(name, queue, at, 100, 8, 2, "rack", **rest)


def ours(folder, objects, *jobs, **options):
    return simulate(*files(folder, objects, *jobs, header=HEADER), **options).runs[-1]


def summary(run):
    return run.rescues, run.evictions, run.moves, run.waits["gangs"].longest_s


TWO_RACKS = racks("a1", "a2", "b1", "b2")
RECLAIMABLE = [TWO_RACKS, b.queue("q", 16), b.queue("guest", 16)]
BORROWERS = [
    job("a1", "guest", 0, DAY, 8),
    job("stand-in", "guest", 1, 10, 8),
    job("b1", "guest", 2, DAY, 8),
    job("a2", "guest", 20, DAY, 8),
    job("b2", "guest", 21, DAY, 8),
]
"""Kueue may reclaim two nodes, and tries the newest jobs, of which each rack has one."""

SCATTERED = [TWO_RACKS, b.queue("q", 32)]
TENANTS = [job("a1", "q", 0, DAY, 8), job("stand-in", "q", 1, 10, 8), job("b1", "q", 2, DAY, 8)]
"""Each rack has one free node, and nobody may be evicted."""


@pytest.mark.parametrize("options", [{}, {"protections": "max-evictions=9"}, {"rescue": "never"}])
def test_without_a_rescue_the_gang_waits_as_under_kueue(tmp_path, options):
    kueue, other = simulate(*files(tmp_path, RECLAIMABLE, *BORROWERS, gang(), header=HEADER), **options).runs
    assert summary(kueue) == summary(other)
    assert summary(other)[3] > DAY - 600


@pytest.mark.parametrize(
    ("policy", "options"),
    [([b.policy(rescue="Evict")], {}), ([], {"rescue": "evict"}), ([], {"rescue": "Move"})],
)
def test_a_rack_is_reclaimed_and_the_gang_begins_when_its_victims_have_drained(tmp_path, policy, options):
    newcomer = job("small", "guest", 610, DAY, 1, priority=0)
    run = ours(tmp_path, [*RECLAIMABLE, policy], *BORROWERS, gang(), newcomer, drain=30, **options)
    assert summary(run) == (1, 2, 0, 30)
    assert (run.rescue_evictions, run.unfinished) == (2, 0)
    assert max(each.gpus_in_use for each in run.timeline) == 32


def test_only_the_queues_of_the_policy_are_rescued(tmp_path):
    policy = b.policy(rescue="Evict", clusterQueues=["guest"])
    assert ours(tmp_path, [*RECLAIMABLE, policy], *BORROWERS, gang()).rescues == 0


def test_a_moved_job_loses_its_unsaved_work_and_its_restart_but_does_not_wait(tmp_path):
    assert ours(tmp_path, SCATTERED, *TENANTS, gang(), rescue="evict").rescues == 0
    run = ours(tmp_path, SCATTERED, *TENANTS, gang(), rescue="move", drain=30, restart=60)
    assert (*summary(run), run.lost_moves) == (1, 1, 1, 30, 0)
    assert run.lost_gpu_hours == pytest.approx(8 * (598 + 30 + 60) / HOUR)
    assert run.end_s == 600 + 30 + 60 + DAY


def test_a_moved_job_goes_back_in_line_if_a_newcomer_takes_its_place(tmp_path):
    objects = [TWO_RACKS, b.queue("q", 40)]
    run = ours(tmp_path, objects, *TENANTS, gang(), job("quick", "q", 610, DAY, 8), rescue="move", drain=30)
    assert (*summary(run), run.lost_moves) == (1, 1, 1, 30, 1)
    assert run.end_s == 630 + 100 + 1 + DAY


def test_no_job_is_moved_twice_within_an_hour(tmp_path):
    """The second gang needs the only job that may be moved, as the other outranks it."""
    objects = [racks("a1", "a2", "b1", "c1"), b.queue("q", 64, within="Never")]
    first = [job("tenant", "q", 0, DAY, 4), gang()]
    blockers = [job("wide", "q", 800, DAY, 8, 2, "rack", 9), job("half", "q", 801, 10, 4, priority=9)]
    later = [job("other-half", "q", 802, DAY, 4, priority=9), job("whole", "q", 900, 100, 8)]
    run = ours(tmp_path, objects, *first, *blockers, *later, rescue="move")
    assert (run.moves, run.most_evictions) == (2, 2)
    assert run.waits["within_nominal"].longest_s == 600 + HOUR + 1 - 900


def test_a_rescue_comes_when_a_minimum_running_time_ends(tmp_path):
    run = ours(tmp_path, SCATTERED, *TENANTS, gang(), rescue="move", protections="min-runtime=1h")
    assert summary(run) == (1, 1, 1, HOUR + 1 - 600)


def test_a_rescue_comes_when_a_checkpoint_brings_its_loss_under_the_limit(tmp_path):
    policy = b.policy(rescue="Move", rescueLimits={"maxLostWork": 0.5})
    run = ours(tmp_path, [*SCATTERED, policy], *TENANTS, gang())
    assert summary(run) == (1, 1, 1, HOUR - 600)


def test_patience_puts_a_rescue_off(tmp_path):
    patience = Patience(wait_per_gpu_hour_s=4000)
    run = ours(
        tmp_path, SCATTERED, *TENANTS, gang(), rescue="move", patience=patience, checkpoint="continuous"
    )
    # The harm is one eviction. An urgent job waits a tenth as long, and one of 16 GPUs a quarter of that.
    assert summary(run) == (1, 1, 1, pytest.approx(100, abs=1))


def test_rescues_keep_to_the_limit_on_evictions(tmp_path):
    """Each of two nodes must be cleared of 32 jobs, which together is more than 60 in a minute."""
    objects = [racks("a1", "a2", "a3", "a4", gpus=63), b.queue("q", 252)]
    halves = [job(f"j{n}", "q", n, DAY if n % 63 < 31 else 300, 1) for n in range(252)]
    wholes = [job(name, "q", 600, DAY, 63, priority=0) for name in ("one", "two")]
    run = ours(tmp_path, objects, *halves, *wholes, rescue="move")
    assert (run.rescues, run.moves, run.waits["within_nominal"].longest_s) == (2, 62, 60)


def test_the_first_in_line_is_rescued_first(tmp_path):
    run = ours(tmp_path, SCATTERED, *TENANTS, gang(name="low"), gang(name="high", priority=-1), rescue="move")
    assert (run.by_priority[-1].mean_delay_s, run.rescues) == (101, 1)


def test_a_job_of_another_cohort_is_moved(tmp_path):
    objects = [TWO_RACKS, b.queue("q", 16, cohort=None), b.queue("other", 24, cohort=None)]
    tenants = [(name, "other", *rest) for name, _, *rest in TENANTS]
    run = ours(tmp_path, objects, *tenants, gang(), rescue="move")
    assert (*summary(run), run.by_queue["other"].evictions) == (1, 1, 1, 0, 1)


def test_the_report_counts_the_rescues(tmp_path):
    report = simulate(*files(tmp_path, SCATTERED, *TENANTS, gang(), header=HEADER), rescue="move")
    [table] = [each for each in narration.totals(report) if each.title == "Rescues"]
    assert table.rows == [["fewest", "1", "1", "1", "0"]]
    said = "Gangs wait 0s on average under fewest with its rescues, and 23h 50m under the greedy."
    assert said in conclusion.findings(report)
    assert {"rescue", "as-controller"} <= {each.code for each in report.assumptions}


def test_an_unknown_rescue_is_refused(tmp_path):
    with pytest.raises(InputError, match="rescue: expected never, evict or move, not 'yes'"):
        ours(tmp_path, SCATTERED, gang(), rescue="yes")


class Checked(Replay):
    """Holds each admission to this: quota and nodes are exceeded only by victims that drain."""

    def _hold_quota(self, job, assignment):
        super()._hold_quota(job, assignment)
        snapshot = snapshot_of(self.decider.mirror.cluster(self.now))
        draining = [each for each in snapshot.holdings(snapshot.by_queue) if each.draining]
        assert not is_overdrawn(snapshot, snapshot.holding(job.name), draining)


def rescuing(mode):
    return contenders_of([], ["careful"], rescue=mode)[1].governed(())


@settings(max_examples=10)
@given(st.integers(0, 10**9), st.sampled_from(["evict", "move", "move"]))
def test_random_rescues_fit_add_up_and_need_no_short_cut(seed, mode):
    scenario = random_scenario(seed, racks=True, spare=seed % 2 * 4)
    replay = Checked(scenario, rescuing(mode))
    assert outcome(replay) == outcome(Replay(scenario, rescuing(mode), short_cuts=False))
    run = run_of(replay, 0)
    assert run.useful_gpu_hours + run.lost_gpu_hours == pytest.approx(run.used_gpu_hours)
    assert run.unfinished == run.timeline[-1].waiting
    assert run.lost_moves <= run.moves <= run.rescue_evictions <= run.evictions
    assert "internal-error" not in {each.code for each in warnings_of(replay)}


def test_the_random_scenarios_have_moves():
    replays = [Checked(random_scenario(seed, racks=True, spare=4), rescuing("move")) for seed in range(5)]
    assert sum(each.rescue_log.moves for each in replays if outcome(each)) >= 3
