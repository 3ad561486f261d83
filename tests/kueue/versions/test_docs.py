"""docs/features.md against the table of versions."""

import re
from functools import partial
from itertools import groupby

from reprieve.kueue.notices.features import UNMODELLED
from reprieve.kueue.versions.table import rows, switches
from tests.shared import ROOT

PAGE = (ROOT / "docs/features.md").read_text(encoding="utf-8")
LINES = [
    [cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.splitlines() if line.startswith("|")
]


def default(row, switch):
    """A gate that is fixed at off is gone, and so is a behaviour that has ended."""
    return "on" if row.values.get(switch) else "off" if switch in row.gates else "gone"


def cells(switch):
    """Return a switch's defaults in each minor version, each with the patch that brought it."""
    found = []
    for _, line in groupby(rows(), key=lambda row: row.version.line):
        changes = [
            (value, next(run).version.patch) for value, run in groupby(line, partial(default, switch=switch))
        ]
        found.append(
            ", ".join(f"{value} .{n}" if n else value for value, n in changes if n or value != "gone")
        )
    return found


def test_every_switch_has_its_defaults_and_every_no_its_reason():
    minors = list(dict.fromkeys(f"v0.{row.version.minor}" for row in rows()))
    assert next(line for line in LINES if line[1] == minors[0])[1:-1] == minors
    wide = (line for line in LINES if len(line) == len(minors) + 2)
    listed = {name: line for line in wide for name in re.findall(r"`(\w+)`", line[0])}
    for name, switch in switches().items():
        assert listed[name][1:-1] == cells(name), name
        assert re.fullmatch(r"yes.*" if switch.modelled else r"no: .{20,}", listed[name][-1]), name
    answers = [line[-1] for line in LINES if not line[0].startswith("`")]
    assert all(re.match(r"no: .{20,}", each) for each in answers if re.match(r"no\b", each))


def test_every_doubt_is_explained():
    assert all(f"`{code}`" in PAGE for code in UNMODELLED)
