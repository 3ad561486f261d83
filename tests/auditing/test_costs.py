"""Who lost what: true devices, groups, one party, prices and checkpoints."""

from datetime import timedelta

import pytest

from reprieve import InputError
from reprieve.auditing import audit, narration
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, History, bystanding, codes, crowded, key_of
from tests.shared import ROOT, shared

MIG = "nvidia.com/mig-1g.10gb"


def two_teams():
    """`ours` takes back 2 GPUs from `peer` and 1 from itself, each an hour into its run."""
    borrowers = [b.running(f"peer/job-{n}", 1) for n in range(2)]
    borrowers[0]["metadata"]["labels"] = {"project": "red"}
    borrowers[1]["spec"]["podSets"][0]["template"]["metadata"] = {"labels": {"project": "blue"}}
    queues = b.queue("ours", 3), b.queue("peer", 0)
    history = History(b.flavor(), *queues, borrowers, b.running("ours/old", 1), b.pending("ours/new", 3))
    return history.preempt("ours/new", "peer/job-0", "peer/job-1", "ours/old")


@pytest.mark.parametrize(
    ("requests", "gpus", "size"), [({b.GPU: 16, "cpu": 8}, 16, 16.25), ({MIG: 16, "cpu": 8}, 16, 0.25)]
)
def test_gpus_are_devices_and_the_released_fields_stay_weighted(tmp_path, requests, gpus, size):
    objects = (
        b.queue("team", {"a": requests}),
        b.running("team/old", requests),
        b.pending("team/new", requests),
    )
    report = History(b.flavor(), *objects).preempt("team/new", "team/old").audited(tmp_path)
    [victim] = report.decisions[0].evictions
    assert (victim.gpus, victim.lost_device_hours, victim.size, victim.lost_work) == (gpus, gpus, size, size)
    assert (report.totals.losses.lost_device_hours, report.totals.lost_gpu_hours) == (gpus, size)
    assert "lost 16 GPU-hours" in narration.headline(report)[0]
    assert f"{size} weighted hours" in list(narration.footnotes(report))[1]


@pytest.mark.parametrize(
    ("by", "counts"),
    [
        ("queue", {"peer": (2, 0), "ours": (1, 3)}),
        ("namespace", {"peer": (2, 0), "ours": (1, 3)}),
        ("label=project", {"": (1, 3), "blue": (1, 0), "red": (1, 0)}),
    ],
)
def test_groups(tmp_path, by, counts):
    report = two_teams().audited(tmp_path, by=by, price=2.5)
    assert {each.name: (each.suffered.evictions, each.caused.evictions) for each in report.groups} == counts
    assert [each.suffered.cost for each in report.groups] == [2.5 * lost for lost, _ in counts.values()]


def test_a_label_that_nobody_has_is_named(tmp_path):
    assert codes(two_teams().audited(tmp_path, by="label=typo").warnings) == ["no-groups"]


def test_needless_evictions_are_net_of_the_smaller_plans(tmp_path):
    [team] = crowded().preempt("team/new", *SMALL).audited(tmp_path, by="queue", price=3).groups
    assert team.suffered == team.caused
    assert team.suffered.needless_evictions == 3
    assert team.suffered.needless_cost == pytest.approx(3 * ((10 + 11 + 12 + 13) / 60 - 4))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queue": "peer"}, "peer suffered 2 evictions and lost 2 GPU-hours. None is proven needless."),
        (
            {"workload": "job-0-job"},
            "job-0-job suffered 1 eviction and lost 1 GPU-hour. None is proven needless.",
        ),
        (
            {"workload": "ours/new"},
            "ours/new was not preempted. It caused 3 evictions, which lost 3 GPU-hours.",
        ),
    ],
)
def test_the_headline_and_findings_are_about_the_party(tmp_path, options, words):
    report = two_teams().audited(tmp_path, **options)
    assert " ".join(narration.headline(report)) == words
    assert {name for each in report.findings for name in each.subjects} <= set(options.values())


@pytest.mark.parametrize(
    ("annotations", "interval", "minutes"),
    [({}, None, 60), ({}, 25, 10), ({}, 0, 0), ({"reprieve/last-checkpoint": b.ago(40)}, 25, 40)],
)
def test_a_checkpoint_interval_is_for_those_that_report_none(tmp_path, annotations, interval, minutes):
    old = b.running("team/old", 1)
    old["metadata"]["annotations"] = annotations
    history = History(b.flavor(), b.queue("team", 1), old, b.pending("team/new", 1)).preempt(
        "team/new", "team/old"
    )
    report = history.audited(tmp_path, checkpoint=None if interval is None else timedelta(minutes=interval))
    assert report.totals.losses.lost_device_hours == pytest.approx(minutes / 60)


@pytest.mark.parametrize(
    ("annotations", "policies", "minutes"),
    [
        ({}, [], 65),
        ({"reprieve/restart-cost": "0s"}, [], 60),
        ({}, [b.policy("rules", checkpoints={"restartCost": "1m"})], 61),
    ],
)
def test_a_restart_cost_is_for_those_of_which_nothing_says(tmp_path, annotations, policies, minutes):
    old = b.running("team/old", 1)
    old["metadata"]["annotations"] = annotations
    history = History(b.flavor(), b.queue("team", 1), old, *policies, b.pending("team/new", 1))
    report = history.preempt("team/new", "team/old").audited(tmp_path, restart="5m")
    assert report.totals.losses.lost_device_hours == pytest.approx(minutes / 60)
    assert "save no checkpoints and take 5m to restart" in next(narration.footnotes(report))


def young_and_old(young, old):
    """Kueue takes the young jobs, which have run for 10 minutes. The old ones have run for 61."""
    jobs = [b.running(f"peer/young-{n}", gpus, minutes=10) for n, gpus in enumerate(young)]
    jobs += [b.running(f"peer/old-{n}", gpus, minutes=61) for n, gpus in enumerate(old)]
    history = History(b.flavor(), b.queue("team", 6), b.queue("peer", 6), jobs, b.pending("team/new", 6))
    return history.preempt("team/new", *(f"peer/young-{n}" for n in range(len(young))))


def test_a_smaller_plan_that_loses_more_work_is_said_to(tmp_path):
    report = young_and_old([3, 3], [6]).audited(tmp_path, price=2, by="queue")
    assert narration.headline(report)[1] == (
        "1 eviction is proven needless, but the smaller plans would have lost "
        "5.1 GPU-hours more, worth 10.20."
    )
    assert report.totals.losses.needless_cost == pytest.approx(-10.2)
    assert next(narration.group_tables(report))[2][0][-2:] == ["5.1 worse", "10.20 worse"]


@pytest.mark.parametrize(
    ("young", "old", "options", "outcome"),
    [
        ([3, 3], [6], {"objective": "no-regret"}, "no plan is proven better"),
        ([3, 3], [6], {"objective": "no-regret", "checkpoint": "1h"}, "1 fewer eviction and lost 0.9 GPU"),
        (
            [3, 3],
            [6],
            {"objective": "careful", "checkpoint": "continuous"},
            "1 fewer eviction and lost as much",
        ),
        ([6], [3, 3], {"objective": "least-lost-work"}, "no plan is proven better"),
        (
            [6],
            [3, 3],
            {"objective": "least-lost-work", "checkpoint": "1h"},
            "1 more eviction and lost 0.9 GPU",
        ),
        (
            [6],
            [6],
            {"objective": "least-lost-work", "checkpoint": "1h"},
            "as many evictions and lost 0.9 GPU",
        ),
    ],
)
def test_the_objective_says_which_plan_is_better_at_the_assumed_costs(tmp_path, young, old, options, outcome):
    report = young_and_old(young, old).audited(tmp_path, **options)
    assert outcome in narration.headline(report)[1]
    assert report.objective == options["objective"]
    assert report.decisions[0].verdict == ("optimal" if outcome.startswith("no") else "excess")


def test_a_span_counts_back_from_the_end_of_the_history(tmp_path):
    history = crowded(asks=1)
    for _ in range(3):
        history.wait(86400).preempt("team/new", SMALL[0]).release(SMALL[0]).admit(SMALL[0])

    def ids(**period):
        return [each.id for each in history.audited(tmp_path, **period).decisions]

    hours = timedelta(hours=1)
    assert ids(since=30 * hours) == [2, 3]
    assert ids(since=30 * hours, until=hours) == ids(since=hours, until=history.now - 24 * hours) == [2]


@pytest.mark.parametrize(
    "options", [{"by": "team"}, {"by": "label="}, {"price": -1}, {"checkpoint": "soon"}, {"restart": -1}]
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(InputError, match=f"^{next(iter(options))}: expected"):
        two_teams().audited(tmp_path, **options)


def test_yunikorns_history_has_groups_and_spans_too():
    files = shared("cases/yunikorn/statedump.json"), shared("cases/yunikorn/events.json")
    report = audit(*files, by="queue", since=timedelta(days=7))
    assert sum(each.suffered.evictions for each in report.groups) == report.totals.evictions == 8
    assert sum(each.caused.needless_evictions for each in report.groups) == 1


@pytest.mark.parametrize("options", [{}, {"objective": "victims,priority", "checkpoint": "25m", "price": 2}])
def test_each_partys_own_figures_are_its_row(tmp_path, options):
    history = bystanding()
    rows = {each.name: each for each in history.audited(tmp_path, by="queue", **options).groups}
    assert {name: row.suffered.needless_evictions for name, row in rows.items()} == {
        "peer": 2,
        "third": -1,
        "team": 0,
    }
    for name, row in rows.items():
        own = history.audited(tmp_path, queue=name, by="queue", **options)
        assert [own.party] == own.groups == [row]
        assert all(name in (each.by_queue, each.queue) for each in own.flows)
        assert [each[0][1:] == each[-1][1:] for _, _, each in narration.group_tables(own)] == [True, True]


def test_each_workloads_own_figures_are_its_row(tmp_path):
    history = bystanding()
    for _, _, manifest in history.writes:
        manifest["metadata"]["labels"] = {"job": key_of(manifest)}
    rows = history.audited(tmp_path, by="label=job").groups
    assert len(rows) == 7
    assert [history.audited(tmp_path, workload=each.name).party for each in rows] == rows


def test_the_examples_robotics_has_one_figure():
    [row] = (e for e in audit(ROOT / "examples/audit", by="queue").groups if e.name == "robotics")
    assert audit(ROOT / "examples/audit", queue="robotics").party == row
    assert (row.suffered.needless_evictions, row.bystander_in) == (10, [2, 65, 75])


def test_a_decision_in_which_a_party_took_no_part_is_cited_but_not_listed_or_exported(tmp_path):
    report = bystanding().audited(tmp_path, queue="third", export=tmp_path / "out")
    assert [each.id for each in report.decisions] == [2]
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["decision-2.yaml"]
    assert "took no part, but the smaller plan evicts from it: #1." in list(narration.footnotes(report))[1]


def test_a_queue_that_exists_and_lost_nothing_is_told_so(tmp_path):
    assert narration.headline(bystanding().audited(tmp_path, queue="idle")) == ["idle was not preempted."]


def test_spared_evictions_are_told_even_if_the_plans_take_as_many_others(tmp_path):
    small = [b.running(f"{team}/small", 1, minutes=10) for team in ("peer", "third")]
    queues = b.queue("team", 4), b.queue("peer", 0), b.queue("third", 0)
    history = History(b.flavor(), *queues, small, b.running("peer/large", 2), b.pending("team/new", 2))
    report = history.preempt("team/new", "peer/small", "third/small").audited(tmp_path, queue="peer")
    assert narration.headline(report)[1] == (
        "The smaller plans would have spared 1 of those, but evicted its other jobs 1 time, which is as many."
    )


def test_yunikorns_parties_have_their_rows_and_a_misspelt_one_is_refused():
    files = shared("cases/yunikorn/statedump.json"), shared("cases/yunikorn/events.json")
    rows = audit(*files, by="queue").groups
    assert [audit(*files, queue=each.name).party for each in rows] == rows != []
    for kind in ("queue", "workload"):
        with pytest.raises(InputError, match=f"no {kind} in the history"):
            audit(*files, **{kind: "misspelt"})
