"""The files of `reprieve record`, as steps of a history.

Each holds one kind's watch events, one to a line. Lines with a mark say where a list starts and ends
and where the watch broke off, so nothing has to be guessed. docs/audit.md has the format.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reprieve.history.changes import (
    HistoryGap,
    How,
    Listing,
    Position,
    Revision,
    Step,
    change_of,
    hole_for,
    mapping,
    version_of,
)
from reprieve.history.sources import Source

MARK = "reprieve"
"""The key of the lines that the recorder adds to the watch events."""

_STORED_AS = {"ConfigMap": "Configuration", "Deployment": "KueueManager"}
_SHORT_LIVED = ("Workload", "Pod")
"""One of these may come and go within a gap, so a list that shows no change proves nothing."""


class RecordedWatch:
    """The reader of one file of `reprieve record`, which holds the watch of one kind."""

    def __init__(self, source: Source, kind: str) -> None:
        self._source = source
        self._kind = _STORED_AS.get(kind, kind)
        self._after: Position = (0, 0)
        self._known: dict[str, tuple[str, int | None]] = {}
        """The UID and version of each object."""
        self._items: list[Revision] | None = None
        """The list that is being read."""
        self._break: tuple[str, Mapping[str, Any]] | None = None
        """The place and the line where the watch broke off, until we know what came of it."""

    def steps(self) -> Iterator[Step]:
        for place, record in self._source.records():
            line = mapping(record)
            match line.get(MARK) or line.get("type"):
                case "list":
                    self._items = []
                case "item" if self._items is not None:
                    self._items += self._changes(line, place, "listed")
                case "listed" if self._items is not None:
                    yield from self._listed(self._items, line, place)
                case "ADDED" | "MODIFIED" | "DELETED":
                    self._break = None
                    yield from self._written(line, place)
                case "alive":
                    self._break = None
                    self._catch_up(line)
                case "cut" | "gap":
                    self._catch_up(line)
                    self._break = self._break or (place, line)
                case _:
                    yield hole_for(record, place, self._after, self._kind)
        if self._break:
            yield self._hole(*self._break, "and never went on, which leaves a gap")
        elif self._items is not None:
            message = f"{self._source.origin}: the list of {self._kind}s stops midway, which leaves a gap."
            yield HistoryGap((self._after[0], 1), "gap", message, self._kind)

    def _written(self, line: Mapping[str, Any], place: str) -> Iterator[Revision]:
        for change in self._changes(line, place, "created" if line["type"] == "ADDED" else "written"):
            self._after = max(self._after, change.position)
            if line["type"] == "DELETED":
                self._known.pop(change.key, None)
                yield replace(change, entry=None, stamp=None, position=(change.position[0], 1))
            else:
                self._known[change.key] = change.uid, change.version
                yield change

    def _listed(self, items: list[Revision], line: Mapping[str, Any], place: str) -> Iterator[Step]:
        """Whatever the list lacks was removed, in any namespace."""
        before, self._known = self._known, {each.key: (each.uid, each.version) for each in items}
        if self._break and (before != self._known or self._kind in _SHORT_LIVED):
            yield self._hole(*self._break, f"until a new list at {line.get('at')}, which leaves a gap")
        news = [each for each in items if before.get(each.key) != self._known[each.key]]
        yield from sorted(news, key=lambda each: each.position)
        self._items = self._break = None
        self._after = max(self._after, (version_of(mapping(line.get("object")), place) or 0, 1))
        for key in sorted(before.keys() - self._known.keys()):
            yield Revision(self._after, self._kind, key, before[key][0], how="listed")
        yield Listing(self._after, self._kind, frozenset(self._known), is_dump=False)

    def _catch_up(self, line: Mapping[str, Any]) -> None:
        """Move on to the version that the other kinds had reached, which the recorder notes in `seen`."""
        if isinstance(seen := line.get("seen"), int):
            self._after = max(self._after, (seen, 1))

    def _hole(self, place: str, line: Mapping[str, Any], outcome: str) -> HistoryGap:
        why = str(line.get("why") or "no reason given")[:200]
        message = f"{place}: the watch of {self._kind}s broke off at {line.get('at')} ({why}) {outcome}."
        return HistoryGap((self._after[0], 1), "gap", message, self._kind)

    def _changes(self, line: Mapping[str, Any], place: str, how: How) -> list[Revision]:
        manifest = {"kind": self._kind, **mapping(line.get("object"))}
        return [change] if (change := change_of(manifest, place, self._after, how)) else []
