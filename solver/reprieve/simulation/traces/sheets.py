"""This module reads tables as spreadsheets save them, with any usual separator, titles and blank rows."""

import csv
import gzip
import io
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from reprieve_models import InputError

MOST_BYTES = 256 * 1024**2
"""The largest table, after unpacking."""
MOST_ROWS = 1_000_000
"""The most rows of a table, and the most jobs of a replay."""
_HEADER_WITHIN = 30
"""The header must be among this many first rows."""
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """This is a table's text cells under its headings. Every row is as wide as the header."""

    headings: Sequence[str]
    """In lower case, with `_` between words."""
    rows: Sequence[tuple[int, Sequence[str]]]
    """Each after its line number."""
    separator: str

    def records(self) -> Iterator[tuple[int, Mapping[str, str]]]:
        return ((line, dict(zip(self.headings, cells, strict=True))) for line, cells in self.rows)


def read_bytes(file: str) -> bytes:
    """Return a file's content, unpacked if it is gzipped. `-` is standard input."""
    if file == "-":
        data = sys.stdin.buffer.read(MOST_BYTES + 1)
    else:
        with Path(file).open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    if data.startswith(b"\x1f\x8b") and len(data) <= MOST_BYTES:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"the table is larger than the limit of {MOST_BYTES >> 20} MiB")
    return data


def read_sheet(data: bytes, known: Collection[str]) -> Sheet:
    """Split a table into cells. The header is the early row with the most `known` headings."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start}: not UTF-8 text; save the table as CSV UTF-8") from None
    separator, start = _find_header(text, known)
    (line, header), *rows = islice(_rows(text, separator), start, start + MOST_ROWS + 2)
    if len(rows) > MOST_ROWS:
        raise InputError(f"the table has more rows than the limit of {MOST_ROWS:,}")
    headings = list(map(_heading, header))
    named = sorted(filter(None, headings))
    if twice := [one for one, other in pairwise(named) if one == other]:
        raise InputError(f"there are two columns {twice[0]!r}", object=f"line {line}")
    if rows and len(rows[-1][1]) < len(named) and not text.endswith(("\n", "\r")):
        raise InputError("the last row lacks cells; the file looks truncated", object=f"line {rows[-1][0]}")
    body = [(line, _fitted(line, cells, len(headings))) for line, cells in rows if cells != header]
    return Sheet(headings, body, separator)


def headings_in(data: bytes, known: Collection[str]) -> set[str]:
    """Return a table's headings, whatever is wrong with its rows."""
    text = data[:65536].decode("utf-8-sig", errors="replace")
    separator, start = _find_header(text, known)
    _, header = next(islice(_rows(text, separator, False), start, None))
    return set(map(_heading, header))


def _heading(cell: str) -> str:
    """A resource's name, such as `example.com/nic`, keeps its spelling."""
    if re.fullmatch(r"\S+\.\S+/\S+", cell):
        return cell.lower()
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", cell).lower()))


def _find_header(text: str, known: Collection[str]) -> tuple[str, int]:
    found = [
        (sum(_heading(cell) in known for cell in cells), -index, separator)
        for separator in _SEPARATORS
        for index, (_, cells) in enumerate(islice(_rows(text[:65536], separator, False), _HEADER_WITHIN))
    ]
    matches, index, separator = max(found, default=(0, 0, ""))
    if matches < 2:
        raise InputError("found no header row that names the columns" if found else "the file is empty")
    return separator, -index


def _rows(text: str, separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise InputError(f"not valid CSV: {error}", object=f"line {reader.line_num}") from None


def _fitted(line: int, cells: list[str], width: int) -> list[str]:
    if any(cells[width:]):
        raise InputError(f"there are {len(cells)} cells under a header of {width}", object=f"line {line}")
    return cells[:width] + [""] * (width - len(cells))
