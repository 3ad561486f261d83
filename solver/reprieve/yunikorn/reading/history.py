"""YuniKorn's state dumps and events, batch or stream, put in the order of time."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from reprieve.history.changes import Unreadable
from reprieve.history.sources import Source
from reprieve.reading.charts import is_values
from reprieve.reading.decoding import model_of, set_fields
from reprieve.reading.manifests import entries
from reprieve.store import Entry, collect
from reprieve.yunikorn.reading.documents import CONFIG, DUMP, FACTS, kind_of
from reprieve_models import InputError, Notice
from reprieve_models.errors import located
from reprieve_models.yunikorn_events import EventRecord, Happening

_RECORDS_PER_TICK = 5000
"""How many events are read between two updates of the progress line."""


class Event(NamedTuple):
    """One of YuniKorn's events, cut down to what an audit reads."""

    time: int
    what: Happening
    subject: str
    reference: str
    message: str
    amounts: tuple[tuple[str, int], ...]

    @property
    def resource(self) -> dict[str, int]:
        return dict(self.amounts)


@dataclass
class Span:
    """A stretch of time from which no event is missing."""

    instance: str
    """It changes when the scheduler restarts."""
    first: int
    last: int


class DumpAt(NamedTuple):
    """The time of a state dump and its place in a file. Dumps are large, so each is read again on demand."""

    time: int
    source: Source
    position: int

    def entry(self) -> Entry:
        return next(entries(islice(_documents(self.source), self.position, self.position + 1)))


def is_yunikorns(source: Source) -> bool:
    return kind_of(source.first) == DUMP or _is_events(source.first)


@dataclass
class Recording:
    """All that was read of a YuniKorn history: its dumps, its events and its facts."""

    dumps: list[DumpAt] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def read_recording(sources: Sequence[Source], tick: Callable[[], None]) -> Recording:
    """Batches that overlap are fine: a record that is given twice counts once."""
    reader = _Reader(tick)
    for source in sorted(sources, key=lambda each: each.origin):
        reader.read(source)
    found = reader.recording
    found.events = sorted(dict.fromkeys(found.events), key=lambda event: event.time)
    found.dumps.sort(key=lambda dump: dump.time)
    if sheet := collect(reader.fact_sheets).get(FACTS, {}).get(""):
        found.facts = sheet.manifest()
    return found


class _Reader:
    def __init__(self, tick: Callable[[], None]) -> None:
        self.recording, self._tick = Recording(), tick
        self.fact_sheets: list[Entry] = []
        self._instance, self._count = "", 0
        self._span: Span | None = None

    def read(self, source: Source) -> None:
        # The line reader of streams lets a cut or damaged line pass.
        source.is_json_stream = _is_events(source.first) and _opens_stream(source.first)
        source.first, self._instance, self._span = None, "", None
        for position, (place, document) in enumerate(_documents(source)):
            kind = kind_of(document)
            if isinstance(document, Unreadable):
                self._span = None
                what = "the last line is cut" if document.is_last else "this line cannot be read"
                self._warn("cut-line" if document.is_last else "gap", f"{place}: {what}, and is left out.")
            elif _is_events(document):
                self._read_events(place, document)
            elif kind == DUMP:
                [entry] = entries([(place, document)])
                self.recording.dumps.append(DumpAt(int(entry.manifest()["timestamp"]), source, position))
            elif kind == FACTS:
                self.fact_sheets += entries([(place, document)])
            elif kind == CONFIG or is_values(document):
                self._warn(
                    "configuration-unused", f"{place}: not used: each dump has the settings of its time."
                )
            else:
                raise InputError("expected YuniKorn's state dump, its events or facts", file=place)
            self._tick()

    def _read_events(self, place: str, document: Mapping[str, Any]) -> None:
        if "timestampNano" in document:
            self._add(place, document)
            return
        self._instance, self._span = str(document.get("InstanceUUID")), None
        records = document.get("EventRecords") or []
        if not isinstance(records, list):
            raise InputError("expected a list", file=place, field="EventRecords")
        for index, each in enumerate(records):
            self._add(f"{place}: EventRecords[{index}]", each)

    def _add(self, place: str, given: Any) -> None:
        with located(file=place):
            record = model_of(EventRecord, set_fields(given) if isinstance(given, Mapping) else given)
        if self._span is None:
            self._span = Span(self._instance, record.time, record.time)
            self.recording.spans.append(self._span)
        self._span.first, self._span.last = (
            min(self._span.first, record.time),
            max(self._span.last, record.time),
        )
        what = record.happening
        if what and (what is not Happening.MESSAGE or record.message.startswith("Preempted by ")):
            amounts = tuple(sorted((sys.intern(k), v.value) for k, v in record.amounts.items() if v.value))
            names = sys.intern(record.subject), sys.intern(record.reference)
            self.recording.events.append(Event(record.time, what, *names, record.message, amounts))
        self._count += 1
        if self._count % _RECORDS_PER_TICK == 0:
            self._tick()

    def _warn(self, code: str, message: str) -> None:
        self.recording.notices.append(Notice(code=code, message=message))


def _documents(source: Source) -> Iterator[tuple[str, Any]]:
    for place, record in source.records():
        yield from ((place, each) for each in (record if isinstance(record, list) else [record]))


def _is_events(document: object) -> bool:
    keys = {"InstanceUUID", "EventRecords", "timestampNano"}
    return isinstance(document, Mapping) and not keys.isdisjoint(document)


def _opens_stream(document: Mapping[str, Any]) -> bool:
    return "timestampNano" in document or document.keys() == {"InstanceUUID"}
