"""The objects of a cluster, in maps that share most of their memory with their earlier versions."""

import json
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, NamedTuple, Self, TypeVar, overload

from reprieve.common.wording import some
from reprieve_models import InputError, Notice
from reprieve_models.configuration import Configuration
from reprieve_models.kubernetes import Object

Model = Object | Configuration
PLAIN_KIND = "Plain"
"""The kind under which a cluster of plain queues and jobs keeps what is no twin."""
_MOST_UNKNOWN_FIELDS = 20
"""How many unknown fields get a warning each. The rest are only counted."""
_V = TypeVar("_V")
_D = TypeVar("_D")
_M = TypeVar("_M", bound=Model)


class SharedMap(Mapping[str, _V]):
    """An immutable map whose update copies only the shards that it touches. It has no order."""

    _SHARDS = 128
    """The number of parts. Changing one key copies one of them."""

    def __init__(self, shards: Mapping[int, dict[str, _V]] | None = None) -> None:
        self._shards = shards or {}

    def __getitem__(self, key: str) -> _V:
        return self._shards.get(hash(key) % self._SHARDS, {})[key]

    def __contains__(self, key: object) -> bool:
        return key in self._shards.get(hash(key) % self._SHARDS, ())

    @overload
    def get(self, key: str, /) -> _V | None: ...
    @overload
    def get(self, key: str, default: _D, /) -> _V | _D: ...
    def get(self, key: str, default: object = None, /) -> object:
        """`Mapping`'s own would raise and catch a KeyError for every miss."""
        shard = self._shards.get(hash(key) % self._SHARDS)
        return shard.get(key, default) if shard else default

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._shards.values())

    def values(self) -> ValuesView[_V]:
        return self._merged().values()

    def items(self) -> ItemsView[str, _V]:
        return self._merged().items()

    def _merged(self) -> dict[str, _V]:
        """Copying the shards is many times faster than looking up each key."""
        merged: dict[str, _V] = {}
        for shard in self._shards.values():
            merged |= shard
        return merged

    def __len__(self) -> int:
        return sum(map(len, self._shards.values()))

    def __bool__(self) -> bool:
        return any(self._shards.values())

    def __reduce__(self) -> tuple[Any, ...]:
        """Strings hash differently in each process, so the shards are dealt again on arrival."""
        return _shared_map, (self._merged(),)

    def changed(self, changes: Mapping[str, _V | None]) -> "SharedMap[_V]":
        """Return a map with these keys set, or removed where the value is None."""
        fresh: dict[int, dict[str, _V]] = {}
        for key, value in changes.items():
            index = hash(key) % self._SHARDS
            if value is None and key not in self._shards.get(index, ()):
                continue
            if index not in fresh:
                fresh[index] = dict(self._shards.get(index, ()))
            if value is None:
                del fresh[index][key]
            else:
                fresh[index][key] = value
        return SharedMap({**self._shards, **fresh}) if fresh else self


def _shared_map(items: dict[str, _V]) -> SharedMap[_V]:
    return SharedMap[_V]().changed(items)


class Entry(NamedTuple):
    """One object: its model, its manifest as JSON, and where it was read."""

    kind: str
    model: Model
    source: bytes
    origin: str
    ignored: tuple[str, ...] = ()
    """A sentence for each field that the object's API version lacks."""

    @property
    def title(self) -> str:
        """Such as `Workload vision/train`."""
        return f"{self.kind} {self.model.key}".strip()

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads(self.source)
        return manifest


class Unnamed(Entry):
    """An object with a `generateName` and no name. No other object is a copy of it."""

    __slots__ = ()


Changes = dict[str, dict[str, Entry | None]]
"""Kind, then key, to the new entry; None removes."""


def collect(entries: Iterable[Entry]) -> Changes:
    """Group entries by kind and key. Copies of an object must agree in all that we read.

    Of objects that share a `generateName`, the first goes by that and the others get a number, from 2.
    """
    changes: Changes = {}
    unnamed = []
    for entry in entries:
        if type(entry) is Unnamed:
            unnamed.append(entry)
            continue
        first = changes.setdefault(entry.kind, {}).setdefault(entry.model.key, entry)
        if first is not entry and first is not None and first.model != entry.model:
            raise _conflict(first, entry)
    numbers: dict[tuple[str, str], Iterator[int]] = {}
    for entry in unnamed:
        taken, start = changes.setdefault(entry.kind, {}), entry.model.key
        if start in taken:
            counter = numbers.setdefault((entry.kind, start), count(2))
            entry = _numbered(entry, next(each for each in counter if f"{start}{each}" not in taken))
        taken[entry.model.key] = entry
    return changes


def _numbered(entry: Entry, number: int) -> Entry:
    """The name goes into the manifest too, so that a change of it finds its way back to this object."""
    manifest = entry.manifest()
    name = manifest["metadata"]["name"] = f"{manifest['metadata']['generateName']}{number}"
    model = replace(entry.model, name=name) if isinstance(entry.model, Object) else entry.model
    return Entry(entry.kind, model, json.dumps(manifest).encode(), entry.origin, entry.ignored)


def _conflict(first: Entry, second: Entry) -> InputError:
    path: list[str] = []
    one: Any = first.manifest()
    other: Any = second.manifest()
    while isinstance(one, dict) and isinstance(other, dict):
        differing = [key for key in {**one, **other} if one.get(key) != other.get(key)]
        path.append(
            min(
                differing,
                key=lambda key: (key != "spec", key != "status", not (key in one and key in other), key),
            )
        )
        one, other = one.get(path[-1]), other.get(path[-1])
    message = f"{'.'.join(path)} conflicts with the copy in {first.origin}"
    return InputError(message, file=second.origin, object=second.title).about(field=".".join(path))


@dataclass(frozen=True)
class Store:
    """All the objects of a cluster, by kind and key. It is immutable, and a change returns a new one."""

    kinds: Mapping[str, SharedMap[Entry]]
    remarks: tuple[Notice, ...] = ()
    """Warnings about the input as a whole, such as the files that were passed over."""
    _with_unknown: Mapping[tuple[str, str], Entry] = field(default_factory=dict)
    """The entries with fields that were ignored."""

    def notices(self) -> list[Notice]:
        """Say what was left unread. Objects with the same unknown field share one warning."""
        having: dict[str, list[Entry]] = {}
        for _, entry in sorted(self._with_unknown.items()):
            for sentence in entry.ignored:
                having.setdefault(sentence, []).append(entry)
        messages = [f"{some(each.title for each in found)}: {said}" for said, found in having.items()]
        if messages[_MOST_UNKNOWN_FIELDS:]:
            messages[_MOST_UNKNOWN_FIELDS:] = [
                f"Unknown fields besides these: {len(messages) - _MOST_UNKNOWN_FIELDS}."
            ]
        return [*self.remarks, *(Notice(code="unknown-field", message=each) for each in messages)]

    def entries(self, kind: str) -> Mapping[str, Entry]:
        return self.kinds.get(kind, {})

    def get(self, kind: str, key: str, model: type[_M]) -> _M | None:
        entries = self.kinds.get(kind)
        entry = None if entries is None else entries.get(key)
        return entry.model if entry and isinstance(entry.model, model) else None

    def models(self, kind: str, model: type[_M]) -> dict[str, _M]:
        """Return every object of a kind, in the order of their keys."""
        found = dict(self.entries(kind).items())
        return {key: each for key in sorted(found) if isinstance(each := found[key].model, model)}

    def changed(self, changes: Changes) -> Self:
        fresh = {
            kind: self.kinds.get(kind, SharedMap()).changed(entries) for kind, entries in changes.items()
        }
        with_unknown = dict(self._with_unknown)
        for kind, entries in changes.items():
            for key, entry in entries.items():
                if entry and entry.ignored:
                    with_unknown[kind, key] = entry
                elif with_unknown:
                    with_unknown.pop((kind, key), None)
        return replace(self, kinds={**self.kinds, **fresh}, _with_unknown=with_unknown)
