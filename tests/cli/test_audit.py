"""`reprieve audit`, as a shell sees it."""

import csv
import io
import json
import subprocess
import sys

import pytest

from reprieve.auditing import audit
from reprieve.cli import main
from reprieve_models import AuditReport
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, TEAM, crowded, hostile
from tests.shared import ROOT

EXAMPLE = ROOT / "examples/audit"


@pytest.fixture
def run(monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["reprieve", "audit", "--jobs", "1", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def excess(tmp_path):
    return crowded().preempt("team/new", *SMALL).files(tmp_path)


@pytest.fixture
def nasty(tmp_path):
    return hostile().files(tmp_path)


def test_json_has_the_documented_names_and_reads_back(run, excess):
    status, out, err = run(*excess, "-o", "json")
    [decision] = json.loads(out)["decisions"]
    assert (status, err, json.loads(out)["schema_version"]) == (0, "", 1)
    assert [decision[name] for name in ("time", "preemptor", "victims", "replay", "verdict")] == [
        "2026-01-01T12:00:00Z",
        "team/new",
        SMALL,
        "reproduced",
        "excess",
    ]
    assert AuditReport.model_validate_json(out) == audit(*excess)


def test_the_summary_and_one_jobs_story(run, excess):
    summary, story = run(*excess)[1], run(*excess, "--workload", "small-2-job")[1]
    assert "3 evictions are proven needless" in summary
    assert "do not add up to a forecast" in summary
    assert "team/new (queue team, priority 100) needed room" in story
    assert "team/big" in story


@pytest.mark.parametrize(
    ("label", "status"),
    [("illegal", 0), ("excess", 1), ("uncertain", 1), ("unexplained,warnings", 0), ("bad", 2)],
)
def test_fail_on(run, excess, label, status):
    assert run(*excess, "--fail-on", label)[0] == status


def test_an_output_never_replaces_an_input(run, excess):
    status, _, err = run(*excess, "--json", excess[1])
    assert (status, "overwritten" in err) == (2, True)


def test_a_missing_extra_is_named(run, excess, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = run(*excess, "--scheduler", "tcp://127.0.0.1:1")
    assert (status, "reprieve[dask]" in err) == (2, True)


def test_standard_input_and_local_processes():
    command = [
        sys.executable,
        "-m",
        "reprieve.cli",
        "audit",
        "-",
        EXAMPLE / "kueue-config.yaml",
        "-j2",
        "-ojson",
    ]
    done = subprocess.run(
        command, input=(EXAMPLE / "audit.log.gz").read_bytes(), capture_output=True, check=True
    )
    assert AuditReport.model_validate_json(done.stdout) == audit(EXAMPLE)


def test_names_stay_text_in_the_terminal_and_the_csv(run, nasty):
    for arguments in ([], ["--queue", TEAM], ["-o", "csv"], ["-o", "json"]):
        out = run(*nasty, *arguments)[1]
        assert "\x1b" not in out
        assert "[bold]\\" in out
    rows = list(csv.DictReader(io.StringIO(run(*nasty, "-o", "csv")[1])))
    assert [row["verdict"] for row in rows] == ["optimal", "optimal", ""]
    assert rows[0]["preemptor"] == "'=1+1/new"
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_groups_a_price_and_a_row_for_each_victim(run, excess, tmp_path):
    options = "--by", "namespace", "--price", "2", "--checkpoint", "30m", "--since", "7d"
    status, out, _ = run(*excess, *options, "--victims", tmp_path / "victims.csv")
    assert (status, "Evictions suffered" in out, "at a cost of 1.53" in out) == (0, True, True)
    text = (tmp_path / "victims.csv").read_text()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["victim"], row["group"], row["spared_by_smaller_plan"]) for row in rows] == [
        (name, "team", "yes") for name in SMALL
    ]
    assert float(rows[0]["cost"]) == pytest.approx(2 * 10 / 60, abs=1e-6)
    assert run(*excess, *options, "-o", "csv")[1] == text


@pytest.mark.parametrize(
    "option", ["--since=7x", "--since=soon", "--checkpoint=0", "--kueue-version=new", "--feature-gates=A"]
)
def test_a_bad_option_is_named(run, excess, option):
    status, _, err = run(*excess, option)
    assert (status, option.partition("=")[0] in err) == (2, True)


def test_an_assumed_version_fails_no_job(run, excess):
    excess[1].write_text(json.dumps(b.configuration()))
    status, out, _ = run(*excess, "--fail-on", "warnings")
    assert (status, "Assumed v0.19.2" in out) == (0, True)


def test_a_report_may_lie_among_its_inputs_but_not_replace_one(run, excess, tmp_path):
    assert run(tmp_path, "--json", tmp_path / "config.json")[0] == 2
    assert [run(tmp_path, "--json", tmp_path / "report.json")[0] for _ in range(2)] == [0, 0]
