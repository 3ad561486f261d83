"""`reprieve simulate` as users run it: its outputs, its workers and plug-ins."""

import subprocess
import sys

import pytest

import reprieve
from reprieve.measures.objectives import PRESETS
from tests import builders as b
from tests.shared import ROOT
from tests.simulation.tables import files, timeless

EXAMPLE = [ROOT / "examples/simulate/jobs.csv", ROOT / "examples/simulate/queues.yaml"]
EVERY_PRESET = ["--days=4", "--seeds=2", *(f"--objective={name}" for name in PRESETS)]


def command(*arguments):
    line = [sys.executable, "-m", "reprieve.cli", "simulate", *arguments]
    return subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def report_of(*arguments):
    done = command(*arguments, "-o", "json")
    assert (done.returncode, done.stderr) == (0, "")
    return reprieve.SimulationReport.model_validate_json(done.stdout)


@pytest.fixture(scope="module")
def alone():
    return reprieve.simulate(*EXAMPLE, days=4, seeds=2, objectives=list(PRESETS))


def test_processes_give_the_librarys_report_for_every_preset(alone):
    assert all(run.evictions for run in alone.runs)
    assert timeless(report_of(*EXAMPLE, *EVERY_PRESET, "--jobs=2")) == timeless(alone)


def test_so_does_a_dask_cluster(alone, dask):
    report = report_of(*EXAMPLE, *EVERY_PRESET, f"--scheduler={dask.scheduler.address}")
    assert timeless(report) == timeless(alone)
    assert sum(dask.run(lambda dask_worker: dask_worker.state.executed_count).values()) == len(alone.runs)


def test_a_plug_in_that_never_evicts_is_obeyed():
    class Patient:
        name = "patient"

        def propose(self, situation):
            return None if situation.greedy.victims else situation.greedy

    greedy, patient = reprieve.simulate(*EXAMPLE, days=4, policies=[Patient()]).runs
    assert (greedy.evictions > 0, patient.evictions, patient.unfinished) == (True, 0, 0)


def test_names_stay_text_in_the_terminal_and_on_the_page(tmp_path):
    name, page = "<script>[red]\x1b[2J", tmp_path / "page.html"
    given = files(tmp_path, [b.flavor(), b.queue(name, 4)], ("job", name, 0, "1h", 4, 0))
    said = command(*given, "--html", page, "--jobs=1").stdout
    assert r"<script>[red]\x1b[2J" in said and "What was assumed" in said
    assert "&lt;script&gt;[red]" in page.read_text() and "<script>[red]" not in page.read_text()


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--checkpoint=soon", "checkpoint:"),
        ("--objective=fewst", "did you mean fewest"),
        ("--from-day=99", "no job arrives"),
        (f"--json={EXAMPLE[0]}", "would be overwritten"),
    ],
)
def test_bad_flags_are_named(flag, words):
    done = command(*EXAMPLE, flag)
    assert (done.returncode, words in done.stderr) == (2, True)
