"""Paragraphs and tables on standard output.

Names from the input stay text: neither markup nor control characters in them are interpreted.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import typer

from reprieve.cli.writer import Writer, shown

_PROSE_WIDTH = 100
"""The most columns that a line of a paragraph takes, unless one word is longer."""
_UNLIMITED = 10**9
"""The width given to output that is not a terminal, so that no table is narrowed there."""
_NARROWEST_COLUMN = 4
"""The least room for each column of a table, gap included. With none, rich would drop the column."""
_MARGIN = "  "
_GAP = 2


def tell(message: str) -> None:
    """Print one line on standard error, under the program's name."""
    typer.echo(f"reprieve: {shown(message)}", err=True)


class Terminal(Writer):
    """Standard output as a person reads it, whether on a terminal or through a pipe."""

    def __init__(self) -> None:
        is_terminal = bool(sys.stdout and sys.stdout.isatty())
        self._width = shutil.get_terminal_size().columns if is_terminal else _UNLIMITED
        can_style = (is_terminal and os.environ.get("TERM") != "dumb") or bool(os.environ.get("FORCE_COLOR"))
        self._is_styled = can_style and not os.environ.get("NO_COLOR")

    def say(self, text: str = "", style: str = "", indent: int = 0) -> None:
        self.item("", text, style, indent)

    def item(self, bullet: str, text: str, style: str = "", indent: int = 0) -> None:
        """Lines break between words, and never within a name."""
        lead = " " * indent + (f"{bullet} " if bullet else "")
        width = max(min(self._width, _PROSE_WIDTH) - len(lead), 1)
        lines = textwrap.wrap(shown(text), width, break_long_words=False, break_on_hyphens=False)
        for line in lines or [""]:
            self._print(lead, line, style)
            lead = " " * len(lead)

    def verbatim(self, line: str, style: str = "", indent: int = 0) -> None:
        """Print a line whose spaces matter."""
        self._print(" " * indent, shown(line), style)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """On a terminal that is too narrow, the widest columns fold."""
        width = max(self._width - len(_MARGIN), _NARROWEST_COLUMN * len(headings))
        lines = self._laid_out(headings, rows, width, is_ruled=True)
        print("", *((_MARGIN + line).rstrip() for line in lines), sep="\n", flush=True)

    def listing(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Print a table as kubectl does, with one line for each row however narrow the terminal is."""
        lines = self._laid_out(headings, rows, _UNLIMITED, is_ruled=False)
        print(*(line.rstrip() for line in lines), sep="\n", flush=True)

    def _laid_out(
        self, headings: Sequence[str], rows: Iterable[Sequence[str]], width: int, is_ruled: bool
    ) -> list[str]:
        """Have rich lay a table out. It is imported here, so that a command without a table starts sooner."""
        from rich import box
        from rich.cells import cell_len
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(
            box=box.SIMPLE_HEAD if is_ruled else None,
            padding=(0, _GAP - 1 if is_ruled else _GAP, 0, 0),  # A box puts one space between columns.
            show_edge=False,
            pad_edge=False,
        )
        titles = [shown(each.removeprefix(">")) for each in headings]
        for title, heading in zip(titles, headings, strict=True):
            table.add_column(
                Text(title), justify="right" if heading.startswith(">") else "left", overflow="fold"
            )
        cells = [list(map(shown, row)) for row in rows]
        columns = list(zip_longest(titles, *cells, fillvalue=""))
        if cells and sum(max(map(cell_len, each)) + _GAP for each in columns) <= width:
            # Nothing will fold, so each column can be one tall cell. rich's time goes mostly by the cell.
            cells = [["\n".join(each[1:]) for each in columns]]
        for row in cells:
            table.add_row(*map(Text, row))
        console = Console(
            width=width, force_terminal=False, color_system="standard" if self._is_styled else None
        )
        with console.capture() as captured:
            console.print(table)
        return captured.get().splitlines()

    def _print(self, lead: str, text: str, style: str) -> None:
        if text and style and self._is_styled:
            words = set(style.split())
            colour = min(words - {"bold", "dim"}, default=None)
            text = typer.style(text, colour, bold="bold" in words or None, dim="dim" in words or None)
        print((lead + text).rstrip(), flush=True)
