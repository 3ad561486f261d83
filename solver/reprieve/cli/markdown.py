"""Writes Markdown for a comment on a pull request. Names from the input stay plain text in it."""

import re
from collections.abc import Iterable, Sequence

from reprieve.cli.writer import Writer, shown

_CODE = re.compile(r"(`[^`|<]+`)")
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~$&!]|:(?=//)|(?<=www)\.")
_LONGEST = 60_000
"""The most characters that are written. GitHub refuses a comment of more than 65,536 characters."""


class Markdown(Writer):
    """A page of Markdown. A bold paragraph becomes a heading, and an indented one a nested item."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def say(self, text: str = "", style: str = "", indent: int = 0) -> None:
        if indent:
            self._lines.append(f"  - {_escaped(text)}")
        elif text:
            self._lines += ["", f"### {_escaped(text)}" if style == "bold" else _escaped(text), ""]

    def item(self, bullet: str, text: str, style: str = "", indent: int = 0) -> None:
        lead = "" if bullet == "-" else f"{_escaped(bullet.strip())} "
        dash = "  -" if indent > 2 else "-"
        self._lines.append(f"{dash} {lead}{_escaped(text)}")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        rule = "".join("--:|" if each.startswith(">") else "---|" for each in headings)
        titles = _row(each.removeprefix(">") for each in headings)
        self._lines += ["", titles, f"|{rule}", *map(_row, rows), ""]

    def text(self) -> str:
        whole = re.sub(r"\n{3,}", "\n\n", "\n".join(self._lines)).strip("\n")
        if len(whole) > _LONGEST:
            kept = whole[:_LONGEST].rpartition("\n")[0]
            return f"{kept}\n\nThe rest does not fit in a comment. `-o text` has it all.\n"
        return f"{whole}\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    """Escape markup outside backticks, and break each @, which would notify someone."""
    parts = _CODE.split(shown(text))
    parts[::2] = [_MARKUP.sub(r"\\\g<0>", each).replace("@", "@<!-- -->") for each in parts[::2]]
    return "".join(parts)
