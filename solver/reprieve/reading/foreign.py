"""Documents that only one scheduler can read, such as a state dump."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from reprieve.reading.yaml_events import Event
from reprieve.schedulers import parts
from reprieve.store import Entry


def _untrimmed(events: Iterable[Event], record_ended: Callable[[], None]) -> Iterator[Event]:
    return iter(events)


class Reading(NamedTuple):
    """How a scheduler recognises and reads its own documents, which are not Kubernetes objects."""

    kinds: Collection[str]
    """What its documents are stored as. Without one of them, the scheduler's other parts are not loaded."""
    first_keys: Collection[str]
    """The keys that its documents may start with."""
    identity: Callable[[Mapping[str, Any]], tuple[str, str] | None]
    """Returns the kind and the key of a document that is this scheduler's."""
    entry: Callable[[str, Mapping[str, Any], str], Entry]
    """Takes that kind, the document and its origin."""
    trimmed: Callable[[Iterable[Event], Callable[[], None]], Iterator[Event]] = _untrimmed
    """Drops what no rule reads from a parser's events, and calls back at the end of each record."""


def readers() -> tuple[Reading, ...]:
    return parts("reading")


class ClaimedDocument(NamedTuple):
    """The scheduler's reader that recognised a document, and the kind and key under which it is stored."""

    reader: Reading
    kind: str
    key: str


def claim(document: object) -> ClaimedDocument | None:
    if not isinstance(document, Mapping):
        return None
    for reader in readers():
        if found := reader.identity(document):
            return ClaimedDocument(reader, *found)
    return None
