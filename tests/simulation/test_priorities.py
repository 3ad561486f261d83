"""`--priorities equal`."""

import pytest

import reprieve
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.traces.jobs import Trace, TraceJob, one_pod_set
from tests import builders as b
from tests.cli.test_simulate import report_of
from tests.simulation.tables import files, priority_class

JOBS = ("low", "ours", 0, "2h", 4, 0), ("high", "ours", 60, "1h", 4, "urgent")


def codes(notices):
    return {each.code for each in notices}


def test_a_tables_own_priorities_give_way_and_every_job_counts_as_the_top(tmp_path):
    given = files(tmp_path, [b.flavor(), b.queue("ours", 4), priority_class("urgent", 500)], *JOBS)
    own, equal = reprieve.simulate(*given), report_of(*given, "--priorities=equal", "--jobs=1")
    assert [(run.evictions, set(run.by_priority)) for run in own.runs] == [(1, {0, 500})] * 2
    assert [(run.evictions, set(run.by_priority)) for run in equal.runs] == [(0, {500})] * 2
    assert codes(equal.assumptions) ^ codes(own.assumptions) == {"equal-priorities"}


def test_none_are_drawn_and_the_seed_breaks_ties_as_before():
    trace = Trace([TraceJob(f"job-{n}", n, 60, one_pod_set(((b.GPU, "1"),)), "ours") for n in range(30)])
    drawn, equal = (Experiment(trace, ReplaySettings(priorities=each)) for each in ("auto", "equal"))
    before, after = drawn.scenario(0).arrivals, equal.scenario(0).arrivals
    assert [{each.spec.priority for each in jobs} for jobs in (before, after)] == [{0, 100, 1000}, {0}]
    assert [each.uid for each in before] == [each.uid for each in after]
    assert "drawn-priorities" in codes(drawn.assumptions()) - codes(equal.assumptions())


def test_any_other_word_is_refused():
    with pytest.raises(reprieve.InputError, match="expected auto or equal, not 'same'"):
        reprieve.simulate("jobs.csv", priorities="same")
