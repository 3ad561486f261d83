"""Terminal output in which names from the input stay text: no markup, no escape sequences."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_PIPED_TABLE_WIDTH = 1000
_PROSE_WIDTH = 100


def printable(text: str) -> str:
    """Spell out control characters, so that they show instead of act."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


class Terminal:
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPED_TABLE_WIDTH

    def say(self, text: str = "", style: str = "") -> None:
        """Print a paragraph."""
        lines = Text(printable(text), style).wrap(self._console, min(self._console.width, _PROSE_WIDTH))
        for line in lines:
            self._print(line)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Print a table. A heading that starts with `>` aligns its column to the right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in headings:
            right = heading.startswith(">")
            table.add_column(
                Text(heading.removeprefix(">")), justify="right" if right else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        for line in self._console.render_lines(Padding(table, (1, 0, 0, 2), expand=False), pad=False):
            self._print(Text.assemble(*((each.text, each.style or "") for each in line)))

    def _print(self, line: Text) -> None:
        line.rstrip()
        self._console.print(line)


def count(number: float, noun: str) -> str:
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None) -> str:
    """Show a number with no more decimals than help."""
    if value is None:
        return "-"
    if 0 < abs(value) < 0.01:
        return "<0.01"
    return str(value) if isinstance(value, int) else f"{value:.2f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if hours:
        return f"{days}d {hour}h" if days else f"{hour}h {minute:02}m"
    return f"{minute}m {second:02}s" if minute else f"{second}s"
