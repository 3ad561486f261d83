"""The writes of all the parts of an audit log, put in the order of time on disk."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from tempfile import SpooledTemporaryFile
from typing import IO

from msgspec import Struct, msgpack

from reprieve.history.changes import HistoryGap
from reprieve_models import InputError

_IN_MEMORY = 32 << 20
"""Lines that fit in so many bytes never touch the disk."""
_BATCH = 1000
"""How many rows are handed to the database at a time."""
_MOST_REMEMBERED = 10_000
"""Bounds the objects whose last write is remembered, to tell whether the next one only repeats it."""
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE writes (time, part, object, request, is_whole, is_repeat, offset, size);
    CREATE TABLE parts (part PRIMARY KEY, start, version, direction);
"""
_IN_ORDER = """
    CREATE TABLE sequence AS SELECT object, is_whole, is_repeat, offset, size
    FROM writes AS one JOIN parts USING (part)
    WHERE is_whole OR request IS NULL
        OR request NOT IN (SELECT request FROM writes WHERE is_whole AND request IS NOT NULL)
    ORDER BY time, start, version, part, one.rowid * direction;
"""


class PackedWrite(Struct, array_like=True):
    """A write that the log shows whole, with its object as JSON. It is unpacked only if it is news."""

    time: datetime
    place: str
    kind: str
    key: str
    version: str
    source: bytes
    is_removal: bool
    is_creation: bool
    agent: str


class _Stored(Struct):
    """A version of an object as one part showed it, and where it stands in the file."""

    version: tuple[int, str]
    time: datetime
    place: tuple[int, int]


JournalLine = PackedWrite | HistoryGap
_write_in = msgpack.Decoder(PackedWrite).decode


class Journal:
    """A temporary file with the lines of an audit log, and an SQLite database that sorts them.

    Clouds export in any order, and a week of writes does not fit in memory.
    """

    def __init__(self, database: sqlite3.Connection, file: IO[bytes]) -> None:
        self._database, self._file, self._end = database, file, 0
        self._rows: list[tuple[object, ...]] = []
        self._last: dict[str, _Stored] = {}
        database.executescript(_SCHEMA)

    def add(self, part: int, time: datetime, line: JournalLine, request: str | None = None) -> None:
        """`request` is the audit ID."""
        if isinstance(line, PackedWrite):
            name = f"{line.kind} {line.key}"
            is_repeat, (offset, size) = self._stored_once(name, part, line)
        else:
            name, is_repeat, (offset, size) = "", False, self._written(pickle.dumps((time, line)))
        # Integers are far quicker to bind than booleans.
        flags = 1 if name else 0, int(is_repeat)
        self._rows.append((time.timestamp(), part, name, request, *flags, offset, size))
        if len(self._rows) >= _BATCH:
            self._flush()

    def _stored_once(self, name: str, part: int, write: PackedWrite) -> tuple[bool, tuple[int, int]]:
        """A write that changes nothing, as most to a queue's status do, shares the text of the one before."""
        last, version = self._last.get(name), (part, write.version)
        if write.is_removal or not write.version:
            self._last.pop(name, None)
            return False, self._written(msgpack.encode(write))
        if last and last.version == version and last.time < write.time:
            return True, last.place
        if len(self._last) >= _MOST_REMEMBERED:
            self._last.clear()
        self._last[name] = stored = _Stored(version, write.time, self._written(msgpack.encode(write)))
        return False, stored.place

    def _written(self, text: bytes) -> tuple[int, int]:
        offset = self._end
        self._end += self._file.write(text)
        return offset, len(text)

    def end_part(self, part: int, start: datetime, version: int, newest_first: bool) -> None:
        """Where a part starts, and which way it runs, settles the order of lines that share a time."""
        row = part, start.timestamp(), float(version), -1 if newest_first else 1
        self._database.execute("INSERT INTO parts VALUES (?,?,?,?)", row)

    def lines(self) -> Iterator[tuple[int, datetime, JournalLine]]:
        """Yield each line after its number and time. A cut one is left out if another part has it whole."""
        self._flush()
        self._database.executescript(_IN_ORDER)
        if self._database.execute("SELECT 1 FROM sequence WHERE NOT is_whole").fetchone():
            self._database.execute("CREATE INDEX by_object ON sequence (object)")
        return self._select("WHERE NOT is_repeat ORDER BY rowid")

    def next_whole(self, name: str, after: int) -> PackedWrite | None:
        found = self._select("WHERE object = ? AND rowid > ? ORDER BY rowid LIMIT 1", name, after)
        return next((line for _, _, line in found if isinstance(line, PackedWrite)), None)

    def _flush(self) -> None:
        self._database.executemany("INSERT INTO writes VALUES (?,?,?,?,?,?,?,?)", self._rows)
        self._rows.clear()

    def _select(self, clause: str, *values: object) -> Iterator[tuple[int, datetime, JournalLine]]:
        rows = self._database.execute(f"SELECT rowid, is_whole, offset, size FROM sequence {clause}", values)
        for number, is_whole, offset, size in rows:
            self._file.seek(offset)
            if is_whole:
                write = _write_in(self._file.read(size))
                yield number, write.time, write
            else:
                yield number, *pickle.loads(self._file.read(size))


@contextmanager
def open_journal() -> Iterator[Journal]:
    """Both are kept in temporary files without a name, which nothing else can open."""
    try:
        with (
            closing(sqlite3.connect("")) as database,
            SpooledTemporaryFile(_IN_MEMORY, buffering=1 << 16) as file,
        ):
            yield Journal(database, file)
    except (sqlite3.OperationalError, OSError) as error:
        raise InputError(
            f"the audit log cannot be sorted on disk ({error}); set TMPDIR to a folder with room"
        ) from error
