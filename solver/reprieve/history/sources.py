"""The files of a history, told apart by content and read one record at a time."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic_core import from_json

from reprieve.history.changes import Unreadable, mapping
from reprieve.history.clouds import LISTS, cloud_of, stamped_line
from reprieve.history.outlines import outlined
from reprieve.reading import limits
from reprieve.reading.files import StrPath, blamed_on, origin_of, read_file
from reprieve.reading.folders import files_at
from reprieve.reading.streams import unpacked
from reprieve_models import InputError

Form = Literal["audit", "watch", "dump"]

_NAMES = re.compile(r"\.(ya?ml|(nd)?jsonl?|log)([.-][0-9-]+)?(\.gz)?$|^[0-9]{6}\.gz$", re.IGNORECASE)
_WATCH_TYPES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR")
_HEAD_LINES = 5
"""How many lines at the top of a file are read to tell what it holds."""
_LINES_PER_POSITION = 64
"""How many lines are read between two updates of `bytes_read`, each of which is a system call."""


@dataclass
class Source:
    """One file of a history: an audit log, a watch stream or a dump."""

    path: Path
    origin: str
    form: Form = "dump"
    """Anything that is not a stream of events counts as a dump."""
    first: Any = None
    """The first record that can be read."""
    is_json_stream: bool = False
    """It has a record on each line, so a damaged one spoils no other."""
    size: int = 0
    bytes_read: int = 0

    def records(self) -> Iterator[tuple[str, Any]]:
        """Yield each record after the place where it stands. A stream may have any length."""
        with blamed_on(self.origin):
            yield from self._lines() if self.is_json_stream else self._documents()
        self.bytes_read = self.size

    def recognise(self) -> None:
        with blamed_on(self.origin):
            self.size = self.path.stat().st_size
            head = [each for _, each in islice(self._lines(limited=False), _HEAD_LINES)]
        events = [each for each in head if isinstance(each, dict) and _form(each) != "dump"]
        in_list = any(isinstance(each, Unreadable) and each.text.startswith(b"[") for each in head[:1])
        self.is_json_stream = bool(events) and not in_list
        self.first = events[0] if self.is_json_stream else next((each for _, each in self.records()), None)
        self.form, self.bytes_read = _form(self.first), 0

    def _documents(self) -> Iterator[tuple[str, Any]]:
        count = 0
        try:
            for document in read_file(str(self.path), lists=LISTS):
                for each in filter(None, document if isinstance(document, list) else [document]):
                    count += 1
                    yield self.origin if self.form == "dump" else f"{self.origin}, record {count}", each
        except InputError as error:
            if self.form == "dump":
                raise
            yield f"{self.origin}, after record {count}", Unreadable(is_last=True, cause=str(error))

    def _lines(self, limited: bool = True) -> Iterator[tuple[str, Any]]:
        with self.path.open("rb") as raw:
            number, is_plain_log = 0, self.form == "audit" and not cloud_of(self.first)
            try:
                stream = unpacked(raw)
                while line := stream.readline(limits.OBJECT_BYTES + 1):
                    number += 1
                    if number % _LINES_PER_POSITION == 0:
                        self.bytes_read = raw.tell()
                    if limited and len(line) > limits.OBJECT_BYTES:
                        limit = f"one record is larger than the limit of {limits.OBJECT_BYTES >> 20} MiB"
                        raise InputError(limit, object=f"line {number}")
                    if line.isspace() or line.startswith(b"#"):
                        continue
                    try:
                        record = (is_plain_log and outlined(line)) or stamped_line(line) or from_json(line)
                    except ValueError:
                        record = Unreadable(not stream.peek(1).strip(), line)
                    yield f"{self.origin}, line {number}", record
            except (EOFError, UnicodeError):
                yield f"{self.origin}, after line {number}", Unreadable(is_last=True)


@contextmanager
def open_sources(paths: Iterable[StrPath], exclude: Iterable[str] = ()) -> Iterator[list[Source]]:
    """Recognise each file. A pipe is first copied to disk, as files are read more than once."""
    with ExitStack() as stack:
        sources, globs = [], [exclude] if isinstance(exclude, str) else list(exclude)
        for file in dict.fromkeys(
            file for path in paths for file in files_at(os.fspath(path), _NAMES, globs)
        ):
            source = Source(Path(file), origin_of(file))
            with blamed_on(source.origin):
                if file == "-" or not source.path.is_file():
                    source.path = _spooled(file, Path(stack.enter_context(TemporaryDirectory())))
            source.recognise()
            sources.append(source)
        if not sources:
            raise InputError("no files were given")
        is_report = [mapping(each.first).keys() >= {"schema_version", "totals"} for each in sources]
        yield [each for each, skip in zip(sources, is_report, strict=True) if not skip or all(is_report)]


def _spooled(file: str, folder: Path) -> Path:
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
        shutil.copyfileobj(pipe, stack.enter_context((folder / "input").open("wb")))
    return folder / "input"


def _form(record: object) -> Form:
    fields = mapping(record)
    if str(fields.get("apiVersion")).startswith("audit.k8s.io/") and fields.get("kind") != "Policy":
        return "audit"
    if "auditID" in fields or cloud_of(record):
        return "audit"
    return "watch" if fields.get("type") in _WATCH_TYPES and "object" in fields else "dump"
