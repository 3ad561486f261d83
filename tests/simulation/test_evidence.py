"""A simulation claims no more than its seeds show."""

import pytest

from reprieve.simulation import simulate
from reprieve.simulation.report import conclusion, narration
from reprieve.simulation.report.comparing import comparisons_of, difference
from reprieve.simulation.report.ranking import rankings_of
from reprieve_models import Notice
from tests import builders as b
from tests.simulation.tables import files, manifests
from tests.simulation.test_paper import RECLAIM, TWO_TEAMS


@pytest.mark.parametrize(
    ("bases", "values", "clear"),
    [
        ([100] * 4, [63, 80, 60, 127], False),
        ([100] * 4, [63, 70, 60, 67], True),
        ([100], [10], None),
        ([5, 5], [5, 5], False),
        ([100] * 3, [63] * 3, None),
        ([100] * 3, [63, 63.1, 63], None),
        ([10, 20, 40], [5, 10, 20], True),
        ([0, 0, 0], [0, 0, 9], False),
        ([8, 9, 10], [0, 0, 0], True),
    ],
)
def test_a_difference_is_clear_only_if_the_seeds_agree(bases, values, clear):
    assert difference(bases, values).clear is clear


def said(report):
    return " ".join([conclusion.headline(report), *conclusion.findings(report)])


def with_lost_work(report, *fewest):
    lost = [100] * len(fewest) + list(fewest)
    runs = [
        run.model_copy(update={"lost_gpu_hours": each}) for run, each in zip(report.runs, lost, strict=True)
    ]
    parts = {
        "runs": runs,
        "comparisons": list(comparisons_of(runs)),
        "rankings": list(rankings_of(runs, None)),
    }
    return report.model_copy(update=parts)


def test_seeds_that_disagree_are_no_finding(tmp_path):
    report = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), seeds=4)
    noisy, steady = (
        said(with_lost_work(report, 63, 80, 60, 127)),
        said(with_lost_work(report, 63, 70, 60, 67)),
    )
    assert "no clear difference in lost work (-55% to +50%)" in noisy
    assert "no clear difference from greedy" in noisy
    assert "35% less lost work (-42% to -28%)" in steady
    assert "fewest is clearly the best on lost work" in steady


def test_seeds_that_change_nothing_give_no_confidence(tmp_path):
    report = with_lost_work(simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), seeds=3), 63, 63, 63)
    lost, words = report.comparisons[0].figures["lost_gpu_hours"], said(report)
    assert (lost.interval, lost.clear, lost.seeds_alike) == (None, None, True)
    assert "the seeds changed nothing" in conclusion.headline(report) and "37% less lost work and" in words
    assert "confidence" not in words and "clearly" not in words


def test_guessed_durations_give_no_confidence(tmp_path):
    report = with_lost_work(simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), seeds=4), 63, 70, 60, 67)
    report = report.model_copy(update={"assumptions": [Notice(code="guessed-durations", message="")]})
    assert conclusion.headline(report).endswith("but most durations were guessed.")
    shown = said(report) + str(list(narration.totals(report)))
    assert "clearly" not in shown and "% to" not in shown


def test_every_queue_and_priority_that_is_worse_off_is_named(tmp_path):
    report = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), seeds=2)

    def delayed(run):
        def group(delay_s):
            return report.runs[0].by_queue["owner"].model_copy(update={"mean_delay_s": delay_s + run.seed})

        late = 100 if run.label == "greedy" else 122
        groups = {
            "by_queue": {name: group(late) for name in "abcde"},
            "by_priority": {0: group(100), 1000: group(late)},
        }
        return run.model_copy(update=groups)

    report = with_lost_work(report.model_copy(update={"runs": list(map(delayed, report.runs))}), 60, 70)
    for name in (*"abcde", "priority 1000"):
        assert f" {name} (mean delay 1m 40s -> 2m 02s)" in said(report)
    assert "priority 0" not in said(report)
    assert [each.priority for each in report.rankings[0].standings[0].priority_losers] == [1000]


def test_the_report_says_what_it_assumes(tmp_path):
    report = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), checkpoint="none", restart="5m")
    assert (report.checkpoint_s, report.restart_s) == (None, 300)
    assert "save no checkpoints and take 5m to restart" in report.assumed_costs


def test_one_seed_is_said_to_show_nothing(tmp_path):
    words = said(simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM), checkpoint="none"))
    assert "One seed shows nothing" in words and "clearly" not in words


def test_alternatives_are_ranked_with_their_winners_and_losers(tmp_path):
    never = manifests(tmp_path / "never.json", [b.queue("owner", 4, reclaim="Never")])
    more = manifests(tmp_path / "more.json", [b.queue("guest", 8)])
    report = simulate(
        *files(tmp_path, TWO_TEAMS, *RECLAIM), policies=["greedy"], alternatives=[never, more], seeds=2
    )
    [ranking] = report.rankings
    assert [
        (each.overlay, {one.queue for one in each.winners}, {one.queue for one in each.losers})
        for each in ranking.standings
    ] == [("more.json", {"guest"}, set()), (None, set(), set()), ("never.json", {"guest"}, {"owner"})]
    assert "Worse off: owner (mean delay 0s -> 7h 30m)" in said(report)
    assert next(narration.totals(report)).rows[0][0] == "1. more.json"


def test_an_overlay_that_strands_jobs_ranks_last_however_little_they_wait(tmp_path):
    tiny = manifests(tmp_path / "tiny.json", [b.queue("owner", 1), b.queue("guest", 0)])
    report = simulate(
        *files(tmp_path, TWO_TEAMS, *RECLAIM), policies=["greedy"], overlay=tiny, rank_by="evictions"
    )
    assert conclusion.headline(report).startswith("Under greedy, no change leaves the fewest jobs unfinished")


def test_the_waits_of_urgent_jobs_are_reported(tmp_path):
    run = simulate(*files(tmp_path, TWO_TEAMS, *RECLAIM, ("top", "guest", 1, 60, 1, 9)), drain=30).runs[0]
    # Within quota are big, and claim, which waits for the drain. The others come to a full queue.
    assert (run.waits["within_nominal"].jobs, run.waits["within_nominal"].longest_s) == (2, 30)
    assert (run.waits["top_priority"].jobs, run.waits["urgent"].jobs) == (1, 3)


def test_copies_multiply_the_demand_and_spread_it_out(tmp_path):
    given = files(tmp_path, [b.flavor(), b.queue("q", 1)], ("a", "q", 0, 5, 1, 0), ("b", "q", 29, 5, 1, 0))
    [run] = simulate(*given, policies=["greedy"], copies=3).runs
    assert (run.jobs, run.useful_gpu_hours) == (6, 30 / 3600)
    assert run.waits["top_priority"].longest_s <= 10
