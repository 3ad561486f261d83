"""The reader of kube-apiserver audit logs. It yields changes in the order in which they were stored."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from reprieve.history.changes import (
    HistoryGap,
    Position,
    Revision,
    Unreadable,
    hole_for,
    mapping,
    moment_of,
    version_of,
)
from reprieve.history.clouds import LoggedEvent, cloud_of, events_in, salvaged
from reprieve.history.journal import Journal, JournalLine, PackedWrite, open_journal
from reprieve.history.outlines import Outline
from reprieve.history.sources import Source
from reprieve.history.unpacking import Unpacker
from reprieve.history.writes import KUEUE, LostWrite, StoredWrite, writes_in
from reprieve.reading.decoding import as_json
from reprieve.reading.manifests import api_reader
from reprieve_models import InputError
from reprieve_models.preemption_policies import GROUP, KIND

_DISORDER = timedelta(seconds=60)
"""How late a write may be logged. This is the API server's default time-out for a request."""

_SILENCE = timedelta(seconds=30)
"""The shortest pause between two files that may mean that a rotated part is missing."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NOWHERE: Position = (0, 1)
_RECORDS_PER_TICK = 2000
"""How many records are read between two updates of the progress line."""


def audit_steps(sources: Sequence[Source], tick: Callable[[], None]) -> Iterator[Revision | HistoryGap]:
    """Read rotated parts, overlapping exports and the logs of several API servers as one history."""
    if not sources:
        return
    with open_journal() as journal:
        parts = [_Part(index, source, journal) for index, source in enumerate(sources)]
        for part in parts:
            part.read(tick)
        _refuse_several_clusters(parts)
        _note_missing_parts(parts)
        for part in parts:
            part.note_cut(parts)
        yield from _in_stored_order(_steps(journal))


class _Part:
    """One file of an audit log, which it reads into the journal."""

    def __init__(self, index: int, source: Source, journal: Journal) -> None:
        self.source, self._index, self._journal = source, index, journal
        self.start = self.end = self._time = self._first = _EPOCH
        self.longest_pause = timedelta()
        self.clusters: set[str] = set()
        self._cloud = cloud_of(source.first)
        self._first_version = self._last_version = 0
        self._cut: tuple[HistoryGap, LoggedEvent] | None = None

    def read(self, tick: Callable[[], None]) -> None:
        self._move_to(next(events_in(self.source.first), LoggedEvent({})))  # For a damaged first line.
        for count, (place, record) in enumerate(self.source.records()):
            if isinstance(record, Unreadable) or not (self._cloud or _is_event(record)):
                self._damaged(record, place)
            for logged in events_in(record):
                self._take(logged, place)
            if count % _RECORDS_PER_TICK == 0:
                tick()
        first, last = self._first_version, self._last_version
        newest_first = (self._first, first) > (self._time, last)
        self._journal.end_part(self._index, self.start, min(first, last), newest_first)

    def note(self, time: datetime, hole: HistoryGap) -> None:
        self._journal.add(self._index, time, hole)

    def note_cut(self, parts: Sequence["_Part"]) -> None:
        """Any number of writes may follow a cut end, unless the history goes on elsewhere."""
        if self._cut:
            hole, logged = self._cut
            goes_on = any(each.start <= self._time < each.end for each in parts)
            wide = replace(hole, kind="Workload", is_one_write=False, key=None)
            self._add(hole if goes_on else wide, logged)

    def _damaged(self, record: object, place: str) -> None:
        """What stands before the cut often names the object, or shows that no decision reads it."""
        hole = hole_for(record, place, _NOWHERE)
        logged = salvaged(record.text if isinstance(record, Unreadable) else b"")
        self._move_to(logged)
        writes = list(writes_in(logged))
        self._take(logged, place, [each for each in writes if isinstance(each, StoredWrite)])
        lost = next((each for each in writes if isinstance(each, LostWrite)), LostWrite("", None))
        if hole.code == "cut-file":
            self._cut = _about(hole, lost), logged
        else:
            self._add(_about(hole, lost), logged)

    def _take(self, logged: LoggedEvent, place: str, writes: Iterable[StoredWrite] | None = None) -> None:
        self._move_to(logged)
        for write in writes_in(logged) if writes is None else writes:
            if isinstance(write, LostWrite):
                self._add(_about(self._bodiless(write, logged, place), write), logged)
                continue
            version = version_of(write.manifest, place)
            self._add(self._packed(write, version, place), logged)
            if version:
                self._first_version, self._last_version = self._first_version or version, version
            if logged.cluster and str(write.manifest.get("apiVersion")).startswith(KUEUE):
                self.clusters.add(logged.cluster.lower())

    def _packed(self, write: StoredWrite, version: int | None, place: str) -> PackedWrite:
        source = write.manifest.source if isinstance(write.manifest, Outline) else as_json(write.manifest)
        digits = "" if version is None else str(version)
        flags = write.is_removal, write.is_creation
        kind, key = api_reader().identity(write.manifest)
        return PackedWrite(self._time, place, kind, key, digits, source, *flags, write.agent)

    def _add(self, line: JournalLine, logged: LoggedEvent) -> None:
        request = logged.event.get("auditID")
        self._journal.add(
            self._index, self._time, line, f"{request} {logged.event.get('verb')}" if request else None
        )

    def _move_to(self, logged: LoggedEvent) -> None:
        time = (
            moment_of(logged.event.get("stageTimestamp"))
            or moment_of(logged.event.get("requestReceivedTimestamp"))
            or moment_of(logged.time)
        )
        if time is None:
            return
        if self._first is _EPOCH:
            self.start = self._first = self._time = time
        if (pause := abs(time - self._time)) > self.longest_pause:
            self.longest_pause = pause
        if time < self.start:
            self.start = time
        if time > self.end:
            self.end = time
        self._time = time

    def _bodiless(self, lost: LostWrite, logged: LoggedEvent, place: str) -> HistoryGap:
        if lost.is_truncated or logged.is_cut:
            name = f" of {lost.key}" if lost.key else ""
            message = f"{place}: the event{name} was truncated, so the outcome of that write is not known."
            return HistoryGap(_NOWHERE, "truncated-event", message)
        group = GROUP if lost.kind == KIND else KUEUE
        remedy = (
            f"{self._cloud} sets its own audit policy, and it left the body out. Collect the history with "
            "`reprieve record` instead."
            if self._cloud
            else f"The audit policy needs level: RequestResponse for {group}. Where it cannot be changed, "
            "as on a cloud, collect the history with `reprieve record`."
        )
        message = f"{place}: a write to a {lost.kind} was logged without its response body (responseObject)."
        return HistoryGap(_NOWHERE, "no-response-bodies", f"{message} {remedy}")


def _is_event(record: object) -> bool:
    return "verb" in mapping(record) or mapping(record).get("kind") == "EventList"


def _about(hole: HistoryGap, lost: LostWrite) -> HistoryGap:
    return replace(hole, kind=lost.kind, is_one_write=True, key=lost.key, is_delete=lost.is_delete)


def _refuse_several_clusters(parts: Sequence[_Part]) -> None:
    """Two clusters' resourceVersions have no common order. By default, gcloud exports a whole project."""
    origins = {cluster: part.source.origin for part in parts for cluster in sorted(part.clusters)}
    if len(origins) > 1:
        one, other, *_ = origins
        cause = f"the log mixes the clusters {one} and {other}; export each on its own"
        raise InputError(cause, file=origins[other])


def _note_missing_parts(parts: Sequence[_Part]) -> None:
    end, longest = None, timedelta()
    for part in sorted((each for each in parts if each.end > _EPOCH), key=lambda each: each.start):
        silence = part.start - (end or part.start)
        if end and longest and silence > max(_SILENCE, 10 * longest):
            message = (
                f"{part.source.origin}: there is a gap of {silence.total_seconds():.0f} s before this part, "
                "far longer than any pause so far. Is a rotated part missing?"
            )
            part.note(end + silence / 2, HistoryGap(_NOWHERE, "gap", message))
        end, longest = max(end or part.end, part.end), max(longest, silence, part.longest_pause)


def _steps(journal: Journal) -> Iterator[tuple[datetime, Revision | HistoryGap]]:
    """Give each line its place among the versions. Many responses only repeat a version."""
    after: Position = (0, 0)
    versions: dict[tuple[str, str], str] = {}
    unpacker = Unpacker()
    for number, time, line in journal.lines():
        step: Revision | HistoryGap | None
        if isinstance(line, HistoryGap):
            later = journal.next_whole(f"{line.kind} {line.key}", number) if line.key else None
            following = Unpacker().revision(later, after) if later else None
            step = replace(line, position=(after[0], 1), following=following)
        else:
            name = line.kind, line.key
            if line.is_removal:
                versions.pop(name, None)
            elif line.version and versions.get(name) == line.version:
                continue
            else:
                versions[name] = line.version
            step = unpacker.revision(line, after)
        if step:
            after = max(after, step.position)
            yield time, step


def _in_stored_order(
    steps: Iterable[tuple[datetime, Revision | HistoryGap]],
) -> Iterator[Revision | HistoryGap]:
    """Sort by version within a sliding window. No write is dated after one that was stored later.

    A write that changes nothing shows its object's old version, so it may leave before all that wait.
    """
    heap: list[tuple[int, int, int, Revision | HistoryGap]] = []
    times: OrderedDict[int, datetime] = OrderedDict()

    def release(earliest: datetime) -> Revision | HistoryGap:
        _, _, number, step = heapq.heappop(heap)
        del times[number]
        step.time = earliest if earliest > _EPOCH else None
        return step

    for number, (time, step) in enumerate(steps):
        heapq.heappush(heap, (*step.position, number, step))
        times[number], settled = time, time - _DISORDER
        while heap and (earliest := next(iter(times.values()))) < settled:
            yield release(earliest)
    while heap:
        yield release(next(iter(times.values())))
