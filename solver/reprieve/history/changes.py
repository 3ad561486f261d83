"""The steps of a history, whichever kind of file they came from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic_core import from_json

from reprieve.reading.manifests import entries, identity, models
from reprieve.store import Entry, Model
from reprieve_models import InputError
from reprieve_models.kubernetes import Namespaced, Object
from reprieve_models.workloads import Workload

Position = tuple[int, int]
"""A resourceVersion, then 1 for a step that has none of its own and follows that one."""

How = Literal["created", "written", "listed", "dumped"]


@dataclass(slots=True)
class Revision:
    """One version of one object, or its removal."""

    position: Position
    kind: str
    key: str
    uid: str
    entry: Entry | None = None
    how: How = "written"
    """A version that was listed or dumped may be the outcome of many writes that we did not see."""
    version: int | None = None
    time: datetime | None = None
    """When it was written, if the file says."""
    stamp: datetime | None = None
    """The newest time in the object itself."""
    owner: str = ""
    times_evicted: int | None = None
    agent: str = ""
    """The user agent that wrote it, if the file says."""


@dataclass(frozen=True, slots=True)
class Listing:
    """The keys of all the objects of a kind that existed at one point."""

    position: Position
    kind: str
    keys: frozenset[str]
    is_dump: bool


@dataclass(slots=True)
class HistoryGap:
    """A point in a history from which writes may be missing."""

    position: Position
    code: str
    message: str
    kind: str = "Workload"
    """Empty where no decision reads what is missing."""
    is_one_write: bool = False
    key: str | None = None
    """The object of that one write, if it is known."""
    is_delete: bool = False
    time: datetime | None = None
    following: Revision | None = None
    """That object when it is next seen whole."""


Step = Revision | Listing | HistoryGap


@dataclass(frozen=True)
class Unreadable:
    """A marker in the place of a record that could not be parsed."""

    is_last: bool
    text: bytes = b""
    cause: str = ""
    """Why nothing more of the file can be read."""


def change_of(
    manifest: Mapping[str, Any],
    origin: str,
    after: Position,
    how: How,
    time: datetime | None = None,
    agent: str = "",
) -> Revision | None:
    """Return None for a kind that we do not read. `after` places an object that has no version."""
    metadata = mapping(manifest.get("metadata"))
    if "managedFields" in metadata:
        manifest = {**manifest, "metadata": {k: v for k, v in metadata.items() if k != "managedFields"}}
    entry = next(entries([(origin, manifest)]), None)
    if entry is None:
        return None
    version, model = version_of(manifest, origin), entry.model
    owners = _mappings(metadata.get("ownerReferences"))
    managed = {str(each.get("time")) for each in _mappings(metadata.get("managedFields"))}
    return Revision(
        position=(after[0], 1) if version is None else (version, 0),
        kind=entry.kind,
        key=model.key,
        uid=str(metadata.get("uid") or ""),
        entry=entry,
        how=how,
        version=version,
        time=time,
        stamp=stamp_of(model, *filter(None, map(moment_of, managed))),
        agent=agent,
        owner=str(owners[0].get("name", "")) if owners else "",
        times_evicted=times_evicted(model),
    )


def times_evicted(model: Model) -> int | None:
    counts = model.evictions if isinstance(model, Workload) else ()
    return sum(each.count for each in counts) if counts else None


def stamp_of(model: Model, *more: datetime) -> datetime | None:
    """Return the newest among an object's creation, the changes of its conditions, and these times."""
    stamps = [*(Object.times(model) if isinstance(model, Object) else ()), *more]
    return _in_utc(max(stamps)) if stamps else None


def version_of(manifest: Mapping[str, Any], origin: str) -> int | None:
    text = str(mapping(manifest.get("metadata")).get("resourceVersion") or "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 40):
        cause = f"{text[:60]!r} is no number, so it gives no order"
        raise InputError(cause, file=origin, field="metadata.resourceVersion")
    return int(text) if text else None


def moment_of(text: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if isinstance(text, str) else None
    except ValueError:
        return None
    return _in_utc(moment) if moment and moment.tzinfo else None


def _in_utc(moment: datetime) -> datetime | None:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        return None


def hole_for(record: object, place: str, after: Position, kind: str = "Workload") -> HistoryGap:
    """Describe a record that is not what its stream should hold."""
    code, what = "damaged-record", "this record is damaged and was left out, which leaves a gap"
    if isinstance(record, Unreadable) and record.cause:
        code, what = "cut-file", f"the rest cannot be read, and was left out: {record.cause}"
    elif isinstance(record, Unreadable) and record.is_last:
        code, what = "cut-file", "the last record is cut short, so the file looks truncated. It was left out"
    hole = HistoryGap((after[0], 1), code, f"{place}: {what}.", kind, is_one_write=code == "damaged-record")
    watched = start_of(record.text) if isinstance(record, Unreadable) else {}
    key = key_of(kind, mapping(watched.get("object")).get("metadata"))
    return replace(hole, key=key, is_delete=watched.get("type") == "DELETED") if key else hole


def key_of(kind: str, *named: object) -> str | None:
    """Return an object's key from the first of these that has all of its name."""
    needed = ("name", "namespace") if issubclass(models().get(kind, Namespaced), Namespaced) else ("name",)
    whole = (each for each in map(mapping, named) if all(map(each.get, needed)))
    return next((identity({"kind": kind, "metadata": each})[1] for each in whole), None)


def start_of(text: str | bytes, strings: Literal[True, "trailing-strings"] = True) -> Mapping[str, Any]:
    """Read JSON up to where it is cut. A string that is cut is left out, unless `strings` says to keep it."""
    with suppress(ValueError):
        return mapping(from_json(text.strip(), allow_partial=strings))
    return {}


def mapping(value: object) -> Mapping[str, Any]:
    """Read a field that should be a mapping. Anything else counts as an empty one."""
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[Mapping[str, Any]]:
    return [mapping(each) for each in value] if isinstance(value, list) else []
