"""This module turns an audit log's writes into revisions, and validates only what a write has changed.

Most writes change nothing but a Workload's status, or the counters in a queue's.
"""

from typing import NamedTuple

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from reprieve.history.changes import Position, Revision, change_of, mapping, stamp_of, times_evicted
from reprieve.history.journal import PackedWrite
from reprieve.history.statuses import changed_fields
from reprieve.reading import limits
from reprieve.reading.decoding import parsed
from reprieve.store import Entry
from reprieve_models.kubernetes import Object
from reprieve_models.record import with_fields

COUNTERS = (
    *("admittedWorkloads", "pendingWorkloads", "reservingWorkloads"),
    *("flavorsReservation", "flavorsUsage", "flavorUsage"),
)
"""The fields of a queue's status that no model reads."""
_BOOKKEEPING = ("resourceVersion", "managedFields", "finalizers")
_KINDS = ("Workload", "ClusterQueue", "LocalQueue", "Cohort")
"""The kinds that are written most."""


class _Sections(Struct):
    """An object whose fields are still text."""

    apiVersion: str
    metadata: dict[str, Raw]
    spec: Raw = Raw()
    status: dict[str, Raw] = {}


class _Last(NamedTuple):
    """An object's last revision, and the text of all in it that would have to be validated again."""

    revision: Revision
    text: _Sections


_sections_in = Decoder(_Sections).decode


class Unpacker:
    """It remembers the last version of each object that exists."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], _Last] = {}

    def revision(self, write: PackedWrite, after: Position) -> Revision | None:
        """Return None for a kind that we do not read. `after` is the highest position before it."""
        name = write.kind, write.key
        last = self._last.pop(name, None)
        try:
            if write.is_removal or not (text := _sections_of(write)):
                return _in_full(write, after)
            revision = (last and _revised(last, write, text)) or _in_full(write, after)
        except RecursionError:
            raise limits.too_deep().within(file=write.place) from None
        if revision:
            self._last[name] = _Last(revision, text)
        return revision


def _sections_of(write: PackedWrite) -> _Sections | None:
    """Split an object's text into fields, and leave out some that change often and that no model reads."""
    if write.kind not in _KINDS or not write.version:
        return None
    try:
        text = _sections_in(write.source)
    except DecodeError:
        return None
    for name in _BOOKKEEPING:
        text.metadata.pop(name, None)
    for name in COUNTERS if write.kind != "Workload" else ():
        text.status.pop(name, None)
    return text


def _revised(last: _Last, write: PackedWrite, text: _Sections) -> Revision | None:
    """Return the last revision with another status, or None if the write needs the full reading."""
    (old, earlier), entry = last, last.revision.entry
    if write.is_creation or entry is None or entry.ignored or not isinstance(model := entry.model, Object):
        return None
    if (
        text.spec != earlier.spec
        or text.metadata != earlier.metadata
        or text.apiVersion != earlier.apiVersion
    ):
        return None
    stamp, evicted, version = old.stamp, old.times_evicted, int(write.version)
    if text.status != earlier.status:
        if (fields := changed_fields(write.kind, text.apiVersion, earlier.status, text.status)) is None:
            return None
        model = with_fields(model, fields)
        stamp, evicted = stamp_of(model), times_evicted(model)
    return Revision(
        position=(version, 0),
        kind=old.kind,
        key=old.key,
        uid=old.uid,
        entry=Entry(entry.kind, model, write.source, write.place),
        version=version,
        stamp=stamp,
        owner=old.owner,
        times_evicted=evicted,
        agent=write.agent,
    )


def _in_full(write: PackedWrite, after: Position) -> Revision | None:
    """A removal has no version of its own, so it follows the highest one logged before it."""
    manifest = parsed(write.source)
    if write.is_removal:
        uid = str(mapping(manifest.get("metadata")).get("uid") or "")
        return Revision((max(after[0], int(write.version or 0)), 1), write.kind, write.key, uid)
    return change_of(
        manifest, write.place, after, "created" if write.is_creation else "written", agent=write.agent
    )
