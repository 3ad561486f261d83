"""This module turns an audit log's writes into revisions, and validates only what a write has changed.

Most writes change nothing but an object's conditions, or the counters in a queue's status.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from reprieve.history.changes import Position, Revision, change_of, mapping, stamp_of
from reprieve.history.journal import PackedWrite
from reprieve.reading import limits
from reprieve.reading.decoding import model_of, parsed, without_nulls
from reprieve.store import Entry
from reprieve_models import InputError
from reprieve_models.kubernetes import Condition, Object

COUNTERS = (
    *("admittedWorkloads", "pendingWorkloads", "reservingWorkloads"),
    *("flavorsReservation", "flavorsUsage", "flavorUsage"),
)
"""The fields of a queue's status that no model reads."""
_KINDS = ("Workload", "ClusterQueue", "LocalQueue", "Cohort")
"""The kinds that are written most."""
_NO_CONDITIONS = Raw(b"[]")


class _Sections(Struct):
    """An object whose fields are still text."""

    apiVersion: str
    metadata: dict[str, Raw]
    spec: Raw = Raw()
    status: dict[str, Raw] = {}


class _Last(NamedTuple):
    """An object's last revision, and the text of all in it that would have to be validated again."""

    revision: Revision
    lasting: _Sections
    conditions: Raw


_sections_in, _items_in = Decoder(_Sections).decode, Decoder(list[Raw]).decode


class Unpacker:
    """It remembers the last version of each object that exists."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], _Last] = {}

    def revision(self, write: PackedWrite, after: Position) -> Revision | None:
        """Return None for a kind that we do not read. `after` is the highest position before it."""
        try:
            return self._revision(write, after)
        except RecursionError:
            raise limits.too_deep().within(file=write.place) from None

    def _revision(self, write: PackedWrite, after: Position) -> Revision | None:
        name = write.kind, write.key
        last = self._last.pop(name, None)
        if write.is_removal or not (parts := _parts_of(write)):
            return _in_full(write, after)
        lasting, conditions = parts
        is_alike = last and last.lasting == lasting and not write.is_creation
        revision = (last and is_alike and _revised(last, write, conditions)) or _in_full(write, after)
        if revision:
            self._last[name] = _Last(revision, lasting, conditions)
        return revision


def _parts_of(write: PackedWrite) -> tuple[_Sections, Raw] | None:
    """Split an object's text into what seldom changes, and its conditions."""
    if write.kind not in _KINDS or not write.version:
        return None
    try:
        lasting = _sections_in(write.source)
    except DecodeError:
        return None
    lasting.metadata.pop("resourceVersion", None)
    lasting.metadata.pop("managedFields", None)
    for name in COUNTERS if write.kind != "Workload" else ():
        lasting.status.pop(name, None)
    return lasting, lasting.status.pop("conditions", _NO_CONDITIONS)


def _revised(last: _Last, write: PackedWrite, conditions: Raw) -> Revision | None:
    """Return the last revision with other conditions, or None if those need the full reading."""
    old, entry = last.revision, last.revision.entry
    if entry is None or entry.ignored or not isinstance(model := entry.model, Object):
        return None
    stamp, version = old.stamp, int(write.version)
    if conditions != last.conditions:
        try:
            model = replace(model, conditions=tuple(map(_condition, map(bytes, _items_in(conditions)))))
        except (DecodeError, InputError):
            return None
        stamp = stamp_of(model)
    return Revision(
        position=(version, 0),
        kind=old.kind,
        key=old.key,
        uid=old.uid,
        entry=Entry(entry.kind, model, write.source, write.place),
        version=version,
        stamp=stamp,
        owner=old.owner,
        times_evicted=old.times_evicted,
        agent=write.agent,
    )


@lru_cache(maxsize=4096)
def _condition(text: bytes) -> Condition:
    return model_of(Condition, without_nulls(text))


def _in_full(write: PackedWrite, after: Position) -> Revision | None:
    """A removal has no version of its own, so it follows the highest one logged before it."""
    manifest = parsed(write.source)
    if write.is_removal:
        uid = str(mapping(manifest.get("metadata")).get("uid") or "")
        return Revision((max(after[0], int(write.version or 0)), 1), write.kind, write.key, uid)
    return change_of(
        manifest, write.place, after, "created" if write.is_creation else "written", agent=write.agent
    )
