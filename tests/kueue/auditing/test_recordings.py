"""The audit of two runs of a real Kueue, against the decisions in its own log."""

import json
from collections import Counter
from functools import cache

import pytest

from reprieve.auditing import audit
from tests.kueue.auditing.histories import codes
from tests.kueue.auditing.recordings import RUNS, accuracy, flagged, inputs, planted
from tests.shared import shared

REPRODUCED_BY_KUEUES_OWN_CODE = {"classical": 88, "fair-sharing": 124}


@cache
def report_of(run, form):
    return audit(*inputs(shared(f"recordings/{run}"), form), by="queue" if form == "log" else "namespace")


@pytest.mark.parametrize("run", RUNS)
def test_decisions_are_found_and_replayed_alike_from_the_log_and_the_watches(run):
    reports = [report_of(run, form) for form in ("log", "watches")]
    for report in reports:
        true, found, spurious = accuracy(shared(f"recordings/{run}"), report)
        assert found >= 0.97 * true
        assert spurious <= 0.03 * true
        assert report.totals.replays["reproduced"] >= REPRODUCED_BY_KUEUES_OWN_CODE[run]
        assert report.totals.replays["unexplained"] <= 0.05 * len(report.decisions)
        assert codes(report.warnings) == ["assumed-release"]
        assert report.totals.other_evictions == {"Deactivated": 4 if run == "classical" else 3}
        accused = [each for each in report.decisions if each.verdict in ("excess", "illegal")]
        assert accused
        assert all(each.states for each in accused)
        assert all(each.explanation for each in accused if each.replay == "explained")
        assert sum(each.corroborated for each in accused) >= 0.95 * len(accused)
    log, watches = ([(each.victims, each.replay, each.verdict) for each in one.decisions] for one in reports)
    assert sum(one != other for one, other in zip(log, watches, strict=True)) <= 2


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(("form", "prefix"), [("log", "team-"), ("watches", "")])
def test_groups_add_up_and_equal_a_count_of_the_true_decisions(run, form, prefix):
    report, truth = report_of(run, form), json.loads(shared(f"recordings/{run}/truth.json").read_text())
    names = {
        "suffered": [victim for each in truth for victim in each["victims"]],
        "caused": [each["preemptor"] for each in truth for _ in each["victims"]],
    }
    for side, each in names.items():
        losses = {group.name: getattr(group, side) for group in report.groups}
        counted = Counter(name.partition("/")[0].removeprefix(prefix) for name in each)
        assert Counter({name: one.evictions for name, one in losses.items()}) == counted
        for field, whole in report.totals.losses.model_dump(exclude_none=True).items():
            assert sum(getattr(one, field) for one in losses.values()) == pytest.approx(whole)
    proven = [each for each in report.totals.savings if each.certainty == "proven"]
    assert report.totals.losses.needless_evictions == sum(each.evictions for each in proven)
    assert report.totals.losses.needless_device_hours == pytest.approx(
        sum(each.device_hours for each in proven)
    )


def test_planted_victims_are_flagged_even_without_kueues_figures(tmp_path):
    files, plants = planted(shared("recordings/classical"), tmp_path, 50, hide_figures=True)
    caught = flagged(audit(*files), plants)
    assert len(plants) == 50
    assert len(caught) >= 45
    assert any(each.verdict == "illegal" for each in caught)


def test_the_wrong_configuration_is_said_first():
    log, _ = inputs(shared("recordings/fair-sharing"), "log")
    report = audit(log, shared("recordings/classical/kueue-config.yaml"), decisions=range(1, 26))
    assert codes(report.warnings) == ["few-reproduced", "assumed-release"]
    assert report.totals.verdicts["illegal"] == 0


def test_the_last_dump_alone_gives_only_true_evictions():
    dump = audit(shared("recordings/classical/end.yaml"))
    pairs = [
        {(each.newcomer.uid, victim) for each in report.decisions for victim in each.victims}
        for report in (dump, report_of("classical", "log"))
    ]
    assert len(pairs[0]) > 40
    assert pairs[0] < pairs[1]
    assert {each.verdict for each in dump.decisions} == {"uncertain"}


def test_an_excess_decision_shows_the_plan_that_its_figures_rest_on():
    """In nine of these, the likeliest state has a plan that spares more than is proven."""
    excess = [each for each in report_of("fair-sharing", "log").decisions if each.verdict == "excess"]
    assert any(saving.certainty == "possible" for each in excess for saving in each.savings)
    for each in excess:
        assert each.alternative.evictions == each.sufficient
        assert len(each.evictions) - len(each.sufficient) == each.needless
        assert f"evicts {len(each.sufficient) or 'nobody'} instead" in each.notes[0].message
