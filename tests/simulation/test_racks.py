"""Jobs on nodes: the column `required_level`, and the waits of gangs."""

import pytest

from reprieve import InputError
from reprieve.simulation import simulate
from reprieve.simulation.report import narration
from reprieve.simulation.report.page import page_of
from tests import builders as b
from tests.simulation.tables import files, greedy_run, racks

HEADER = "name,queue,submitted_s,duration,gpus,pods,required_level"
SITE = [racks("a1", "a2", "b1"), b.queue("q", 24)]


def gang_after_one_node(level):
    """The first job takes a1, which leaves one free node in each rack."""
    return ("one", "q", 0, 100, 8, 1, ""), ("gang", "q", 10, 50, 8, 2, level)


@pytest.mark.parametrize(("level", "wait"), [("", 0), (b.RACK, 91), ("rack", 91), ("Rack", 91)])
def test_a_gang_waits_for_the_level_that_it_requires(tmp_path, level, wait):
    gangs = greedy_run(tmp_path, SITE, *gang_after_one_node(level), header=HEADER).waits["gangs"]
    assert (gangs.jobs, gangs.mean_s) == (1, wait)


@pytest.mark.parametrize("level", ["node", "hostname", b.HOST])
def test_a_gang_that_no_node_holds_never_starts(tmp_path, level):
    assert greedy_run(tmp_path, SITE, *gang_after_one_node(level), header=HEADER).waits["gangs"].never_started


@pytest.mark.parametrize(
    ("objects", "level", "message"),
    [
        (SITE, "zone", f"line 3: required_level: no Topology has the level 'zone', only .*{b.RACK}"),
        ([b.flavor(), b.queue("q", 24)], "rack", "line 3: required_level: 'rack' needs a Topology"),
        ([b.topology(["x/rack", "y/rack"]), b.queue("q", 24)], "rack", "'rack' could be x/rack or y/rack"),
        ([b.topology([b.RACK]), b.queue("q", 24)], "node", "no Topology has the level 'node'"),
    ],
)
def test_a_level_that_names_no_single_label_is_refused(tmp_path, objects, level, message):
    with pytest.raises(InputError, match=message):
        greedy_run(tmp_path, objects, *gang_after_one_node(level), header=HEADER)


def test_the_report_shows_gangs_only_if_there_are_any(tmp_path):
    def shown(*jobs):
        report = simulate(*files(tmp_path, SITE, *jobs, header=HEADER), policies=["greedy"])
        [waits] = [each for each in narration.totals(report) if each.title.startswith("Waits")]
        return [row[2:4] for row in waits.rows if row[0] == "gangs"], "A gang is" in "".join(page_of(report))

    one, gang = gang_after_one_node("rack")
    assert shown(one, gang) == ([["1", "1m 31s"]], True)
    assert shown(one) == ([], False)


def test_a_strict_head_starts_when_another_cohort_frees_its_node(tmp_path):
    queues = (
        b.queue("first", 8, cohort=None),
        b.queue("second", 8, cohort=None, queueingStrategy="StrictFIFO"),
    )
    jobs = ("one", "first", 0, 100, 8, 1, ""), ("two", "second", 10, 50, 8, 1, "")
    assert greedy_run(tmp_path, [racks("a1"), *queues], *jobs, header=HEADER).end_s == 150
