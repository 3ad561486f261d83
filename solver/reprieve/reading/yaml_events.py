"""YAML as the same stream of events that the JSON parser gives.

Plain scalars stay text, except `null`, `true`, `false` and ordinary integers, which can be spelled
back exactly. The models type the rest, so a queue named `no` or a bare `=` is what it looks like.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import yaml

from reprieve.reading import limits
from reprieve_models import InputError

Event = tuple[str, Any]
MERGE = object()
"""The key `<<`, whose value lends its fields to the mapping around it."""

_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "<<": MERGE}
_WORDS |= {"true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_BRACKETS: dict[type, Event] = {
    yaml.MappingStartEvent: ("start_map", None),
    yaml.MappingEndEvent: ("end_map", None),
    yaml.SequenceStartEvent: ("start_array", None),
    yaml.SequenceEndEvent: ("end_array", None),
}
DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class Readable(Protocol):
    """What libyaml needs of a file."""

    def read(self, size: int = ..., /) -> bytes: ...


@dataclass(eq=False, repr=False)
class _Recording:
    """The events of an anchored value that is still being read."""

    anchor: str
    events: list[Event]
    depth: int = 0


def yaml_events(stream: Readable) -> Iterator[Event]:
    """Yield the events of every document in turn, with aliases written out."""
    parser: Any = yaml.CSafeLoader(stream)
    anchors = _Anchors()
    written = 0
    while (parsed := parser.get_event()) is not None:
        written += 1
        kind = type(parsed)
        if kind is yaml.ScalarEvent:
            event = ("scalar", _typed(parsed.value) if parsed.implicit[0] else parsed.value)
        elif kind in _BRACKETS:
            event = _BRACKETS[kind]
        else:
            if kind is yaml.AliasEvent:
                yield from anchors.replay(parsed.anchor, parsed.start_mark.line + 1, written)
            elif kind is yaml.DocumentEndEvent:
                anchors.known.clear()
            continue
        if anchor := getattr(parsed, "anchor", None):
            anchors.open.append(_Recording(anchor, []))
        if anchors.open:
            anchors.record(event)
        yield event


def _typed(text: str) -> object:
    """Return the value of a plain scalar."""
    if text in _WORDS:
        return _WORDS[text]
    return int(text) if _INTEGER.fullmatch(text) else text


class _Anchors:
    """The events of a document's anchored values, which each alias plays again."""

    def __init__(self) -> None:
        self.known: dict[str, list[Event]] = {}
        self.open: list[_Recording] = []
        self._replayed = 0

    def record(self, event: Event) -> None:
        for recording in self.open:
            recording.events.append(event)
            recording.depth += DEPTH_CHANGE.get(event[0], 0)
        if self.open[-1].depth == 0:
            done = self.open.pop()
            self.known[done.anchor] = done.events

    def replay(self, anchor: str, line: int, written: int) -> list[Event]:
        if anchor not in self.known:
            raise InputError(f"the alias *{anchor} has no complete anchor before it", object=f"line {line}")
        events = self.known[anchor]
        self._replayed += len(events)
        if self._replayed > limits.ALIASED_VALUES + limits.ALIAS_RATIO * written:
            raise InputError(
                f"aliases expand past the limit of {limits.ALIASED_VALUES:,} values "
                f"plus {limits.ALIAS_RATIO} for each one written out",
                object=f"line {line}",
            )
        for recording in self.open:
            recording.events.extend(events)
        return events
