"""`reprieve audit`, as a shell and a browser see it."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import pytest

from reprieve.auditing import audit
from reprieve.cli import main
from reprieve_models import AuditReport
from tests import builders as b
from tests.audit.histories import SMALL, History, crowded
from tests.shared import ROOT

EXAMPLE = ROOT / "examples/audit"
TEAM = "=1+1"
NASTY = f"{TEAM}/[bold]\x1b[31m<script>document.title='run'<\\script><img src=x onerror=alert(1)>"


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
    history = History(b.flavor(), b.queue(TEAM, 1), b.running(NASTY, 1), b.pending(f"{TEAM}/new", 1))
    history.preempt(f"{TEAM}/new", NASTY).release(NASTY).wait(90).admit(NASTY).wait(90)
    history.preempt(f"{TEAM}/new", NASTY, reason="</script><img src=x>").release(NASTY).wait(90).admit(NASTY)
    return history.mark(NASTY, ("Evicted", True, "Deactivated", "<img src=x>\x1b[2J")).files(tmp_path)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, run, tmp_path):
    """Open the page of some files with no network. Any request or script error fails the test."""
    page, faults = browser.new_context(offline=True).new_page(), []
    address = (tmp_path / "audit.html").as_uri()
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def open_page(*files):
        assert run(*files, "--html", tmp_path / "audit.html")[0] == 0
        page.goto(address)
        return page

    yield open_page
    assert faults == []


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


def test_names_stay_text_in_the_page(opened, nasty):
    page = opened(*nasty)
    page.click("#decisions tbody tr:last-child")
    assert NASTY in page.text_content("#detail")
    assert "</script><img src=x>" in page.text_content("#detail")
    assert NASTY in page.text_content("#findings")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_page_filters_sorts_and_opens_a_decision(opened):
    report, page = audit(EXAMPLE), opened(EXAMPLE)
    rows = page.locator("#decisions tbody tr")
    assert page.locator("#timeline rect").count() > 10
    assert "robotics" in page.text_content("#flows")

    page.select_option("#verdict", "excess")
    page.fill("#search", "Speech/")
    wanted = [
        each
        for each in report.decisions
        if each.verdict == "excess" and any("speech/" in name for name in [each.preemptor, *each.victims])
    ]
    assert 1 < rows.count() == len(wanted) < report.totals.verdicts["excess"]

    for _ in range(2):
        page.get_by_role("button", name="Evicted").click()
    rows.first.click()
    largest = max(wanted, key=lambda each: len(each.victims))
    theirs, ours = page.locator("#detail .card").all_text_contents()
    assert all(name in theirs for name in largest.victims)
    assert all(each.name in ours for each in largest.alternative.victims)
    page.reload()
    assert f"Decision {largest.id} " in page.inner_text("#detail")

    page.keyboard.press("Escape")
    page.locator("#findings button").first.click()
    assert page.text_content("#shown").startswith(f"{len(report.findings[0].decisions)} of")
