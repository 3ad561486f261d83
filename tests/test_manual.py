"""The manual shows what the commands really print, and its links lead somewhere.

A `console` block holds one command, after `$ `, and its output. If the block ends with `...`, it shows only
the first paragraphs. `python -m tests.test_manual` writes today's output into every such block.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

import reprieve
from reprieve.controller.installing import policy_definition
from tests.programs import REPRIEVE, environment
from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONSOLE = re.compile(r"^```console\n\$ reprieve ([^\n]*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
REST = "..."
"""The last paragraph of a block that leaves out the rest of the output."""


def read(path):
    return path.read_text(encoding="utf-8")


def excerpt(arguments, shown):
    """Run a command from the top of the project, and return as many paragraphs as the page shows."""
    with TemporaryDirectory() as folder:
        done = subprocess.run(
            [*REPRIEVE, *shlex.split(arguments)],
            cwd=ROOT,
            env=environment(Path(folder)) | {"COLUMNS": "120", "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
    assert done.returncode == 0, done.stderr
    printed = "\n".join(line.rstrip() for line in done.stdout.splitlines()).strip("\n").split("\n\n")
    *first, last = shown.strip("\n").split("\n\n")
    return "\n\n".join([*printed[: len(first)], REST] if last == REST else printed) + "\n"


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", CODE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", CODE.sub("", read(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        pytest.param(arguments, shown, id=f"{page.name}: {arguments}")
        for page in PAGES
        for arguments, shown in CONSOLE.findall(read(page))
    ],
)
def test_a_command_prints_what_its_page_shows(arguments, shown):
    assert excerpt(arguments, shown) == shown, "refresh the pages with `python -m tests.test_manual`"


def test_the_first_page_shows_the_output_of_each_command_that_needs_no_cluster():
    page = read(ROOT / "docs/start.md")
    assert len(CONSOLE.findall(page)) == page.count("```console") >= 3
    assert not re.search(r"^reprieve .*examples/", page, re.MULTILINE)


def test_the_first_page_says_what_every_command_is_for():
    commands = re.findall(r"^  (\w+)  ", excerpt("--help", "").partition("Commands:")[2], re.MULTILINE)
    assert "solve" in commands
    assert [each for each in commands if f"| `{each}` |" not in read(ROOT / "docs/start.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_page_of_policies_shows_each_example_whole_and_none_has_a_problem():
    files = sorted((ROOT / "examples/policies").glob("*.yaml"))
    shown = re.findall(
        r"^```yaml\n(apiVersion.*?)^```", read(ROOT / "docs/policies.md"), re.DOTALL | re.MULTILINE
    )
    assert shown == [read(each) for each in files]
    assert [len(each.splitlines()) < 15 for each in shown] == [True] * 3
    cluster = reprieve.load(ROOT / "examples/gpu-cluster.yaml", *files)
    assert cluster.warnings == reprieve.load(ROOT / "examples/gpu-cluster.yaml").warnings
    assert reprieve.solve(cluster, "speech/finetune").patience


def test_the_page_of_policies_names_every_field():
    def fields(schema):
        for name, each in schema.get("properties", {}).items():
            yield name
            yield from fields(each.get("items", each))

    [version] = yaml.safe_load(policy_definition())["spec"]["versions"]
    names = set(fields(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    of_selectors = {"key", "operator", "values"}
    assert (
        {each for each in names if f"`{each}`" not in read(ROOT / "docs/policies.md")} <= of_selectors < names
    )


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}


@pytest.mark.parametrize("folder", ["solver", "models", "charts", "examples", "notebooks"])
def test_every_page_that_a_file_names_exists(folder):
    files = (path for path in (ROOT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
    missing = [
        (path, name)
        for path in files
        for name in re.findall(r"(?<![\w-])docs/[\w-]+\.md", path.read_text("utf-8", errors="ignore"))
        if not (ROOT / name).exists()
    ]
    assert missing == []


def refresh():
    """Write today's output into each `console` block."""

    def block(found):
        return f"```console\n$ reprieve {found[1]}\n{excerpt(found[1], found[2])}```"

    for page in PAGES:
        text = CONSOLE.sub(block, read(page))
        if text != read(page):
            page.write_text(text, encoding="utf-8")
            sys.stdout.write(f"Refreshed {page.name}\n")


if __name__ == "__main__":
    refresh()
