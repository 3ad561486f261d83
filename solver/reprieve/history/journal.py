"""The writes of all the parts of an audit log, put in the order of time on disk."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import NamedTuple

from reprieve.history.changes import HistoryGap
from reprieve.history.writes import StoredWrite
from reprieve_models import InputError

_SCHEMA = """
    PRAGMA cache_size = -32768;  -- KiB. Writes that fit in this never touch the disk.
    PRAGMA journal_mode = OFF;
    CREATE TABLE writes (time, part, object, request, is_whole, content);
    CREATE INDEX by_request ON writes (request) WHERE is_whole;
    CREATE TABLE parts (part PRIMARY KEY, start, version, direction);
"""
_IN_ORDER = """
    CREATE TABLE sequence AS SELECT one.rowid AS write, object FROM writes AS one JOIN parts USING (part)
    WHERE is_whole OR NOT EXISTS (SELECT 1 FROM writes WHERE is_whole AND request = one.request)
    ORDER BY time, start, version, part, one.rowid * direction;
    CREATE INDEX by_object ON sequence (object);
"""


class JournalLine(NamedTuple):
    """One write or gap of an audit log, with its time and its place in the file."""

    time: datetime
    place: str
    content: StoredWrite | HistoryGap


class Journal:
    """A temporary SQLite database that sorts the lines of an audit log.

    Clouds export in any order, and a week of writes does not fit in memory.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, part: int, line: JournalLine, name: str = "", request: str | None = None) -> None:
        """`name` is that of the object if the line has it whole, and `request` the audit ID."""
        row = line.time.timestamp(), part, name, request, isinstance(line.content, StoredWrite)
        self._database.execute("INSERT INTO writes VALUES (?,?,?,?,?,?)", (*row, pickle.dumps(line)))

    def end_part(self, part: int, start: datetime, version: int, newest_first: bool) -> None:
        """Where a part starts, and which way it runs, settles the order of lines that share a time."""
        row = part, start.timestamp(), float(version), -1 if newest_first else 1
        self._database.execute("INSERT INTO parts VALUES (?,?,?,?)", row)

    def lines(self) -> Iterator[tuple[int, JournalLine]]:
        """Yield each line after its number. A cut one is left out where another part has it whole."""
        self._database.executescript(_IN_ORDER)
        return self._select("ORDER BY sequence.rowid")

    def next_whole(self, name: str, after: int) -> JournalLine | None:
        clause = "WHERE sequence.object = ? AND sequence.rowid > ? ORDER BY sequence.rowid LIMIT 1"
        return next((line for _, line in self._select(clause, name, after)), None)

    def _select(self, clause: str, *values: object) -> Iterator[tuple[int, JournalLine]]:
        query = (
            f"SELECT sequence.rowid, content FROM sequence CROSS JOIN writes ON writes.rowid = write {clause}"
        )
        return ((number, pickle.loads(content)) for number, content in self._database.execute(query, values))


@contextmanager
def open_journal() -> Iterator[Journal]:
    """SQLite keeps a database without a name in a temporary file that nothing else can open."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield Journal(database)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"the audit log cannot be sorted on disk ({error}); set TMPDIR to a folder with room"
        ) from error
