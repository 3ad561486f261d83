"""Tables, paragraphs and the choice of a format."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from reprieve.cli import app
from reprieve.cli.terminal import Terminal
from tests.shared import ROOT

LONG_NAME = "team/" + "very-long-" * 30 + "name"


@pytest.fixture(autouse=True)
def without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")


def show_everywhere(name):
    terminal = Terminal()
    terminal.table([name, ">GPUs"], [[name, "1"]])
    terminal.listing([name, "CAUSE"], [[name, "quota"]])
    terminal.say(f"It evicts {name} first.")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("[bold]a[/nothing]", "[bold]a[/nothing]"),
        (":smile:", ":smile:"),
        ("a\x1b[2J\n\tb", r"a\x1b[2J\n\tb"),
        (LONG_NAME, LONG_NAME),
    ],
    ids=["markup", "emoji", "control", "long"],
)
def test_a_name_stays_whole_and_stays_text_in_a_pipe(name, shown, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    show_everywhere(name)
    printed = capsys.readouterr().out
    assert printed.count(shown) == 5 and "\x1b" not in printed and " \n" not in printed


@pytest.mark.parametrize("kind", ["xterm", "dumb"])
def test_a_narrow_terminal_folds_a_table_and_loses_nothing(kind, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TERM", kind)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    Terminal().table(["Workload", ">GPUs"], [["x" * 70, "16"]])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) == 30
    assert printed.count("x") == 70 and "16" in printed


@pytest.mark.parametrize(
    ("command", "formats"),
    [
        *((name, "text|json") for name in ("solve", "explain", "tree", "drain")),
        ("review", "text|json|markdown"),
        ("audit", "text|json|csv|html|victims"),
        ("simulate", "text|json|html"),
    ],
)
def test_a_command_lists_its_formats_and_refuses_the_others(command, formats):
    assert f"--output [{formats}]" in CliRunner().invoke(app, [command, "--help"]).output
    other = "csv" if "markdown" in formats else "markdown"
    refused = CliRunner().invoke(app, [command, "absent.yaml", "-o", other])
    assert refused.exit_code == 2 and f"'{other}' is not one of 'text', 'json'" in refused.output


@pytest.mark.parametrize(("output", "is_imported"), [("json", False), ("text", True)])
def test_only_a_table_imports_rich(output, is_imported):
    command = [sys.executable, "-Ximporttime", "-m", "reprieve.cli", "solve", "examples/gpu-cluster.yaml"]
    done = subprocess.run([*command, "-o", output], cwd=ROOT, capture_output=True, text=True, check=True)
    assert ("rich.console" in done.stderr) == is_imported
