"""YAML or JSON text to documents, within the limits, with the parsers' errors in plain words.

Kubernetes objects in JSON are split by msgspec, and decoded one at a time. YAML is read as libyaml's events.
JSON that cannot be split into small objects first is read as ijson's events: a history, which may stop in
the middle, and a scheduler's own dump, which is one huge document.
"""

import io
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec
import yaml

from reprieve.reading import limits
from reprieve.reading.decoding import Parsed, from_json
from reprieve.reading.documents import documents
from reprieve.reading.foreign import readers
from reprieve.reading.objects import as_list_item
from reprieve.reading.streams import CHUNK_BYTES, Stream, chunks_of, syntax_error
from reprieve.reading.yaml_events import Event, yaml_events
from reprieve_models import InputError

_JSON_START = re.compile(rb'\s*/[/*]|[\s\[]*\{\s*(?:/[/*]|"(?P<key>\w*))')
"""A comment in JavaScript's style counts too, so that its error speaks of JSON and not of YAML."""
_TRUNCATED = "the JSON stops in the middle; the file looks truncated"
_RECENT_BYTES = 2 * CHUNK_BYTES
"""How much of the text before a syntax error is kept, to find its line and any message of kubectl's."""
_split = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw] | str | float | bool | None)


def parse_text(text: str) -> list[Any]:
    """Return the documents of YAML that is embedded in an object."""
    return list(_streamed(io.BytesIO(text.encode()), _yaml_events))


def parse(stream: "Stream[Any]", is_yaml: bool, lists: Collection[str] | None = None) -> Iterator[Any]:
    """Yield a file's documents, each after the items that were taken out of it.

    `lists` is given for a history. It has the top-level keys whose items are records.
    """
    start = _JSON_START.match(stream.peek())
    if is_yaml or not start:
        return _streamed(stream, _yaml_events, lists or ())
    first_key = (start["key"] or b"").decode()
    if lists is not None or any(first_key in each.first_keys for each in readers()):
        return _streamed(stream, _json_events, lists or ())
    return _JsonObjects(stream).documents()


class _JsonObjects:
    """A JSON file of Kubernetes objects. Its text is held whole, and one object at a time is decoded."""

    def __init__(self, stream: "Stream[Any]") -> None:
        self._text = bytearray()
        for chunk in chunks_of(stream.read1):
            self._text += chunk
            limits.require_small_file(len(self._text))
        self._colons_decoded = 0

    def documents(self) -> Iterator[Any]:
        try:
            for value in _split.decode_lines(self._text):
                yield from self._opened(value)
        except RecursionError as error:
            raise limits.too_deep() from error
        except (msgspec.DecodeError, UnicodeError) as error:
            raise syntax_error(self._cause(error), self._text) from error
        # msgspec keeps the last of two equal keys, and so loses a colon. The events show which key it is.
        if self._colons_decoded != self._text.count(b":"):
            for _ in _streamed(io.BytesIO(self._text), _json_events):
                pass

    def _opened(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list):
            yield from map(self._decoded, value)
        elif isinstance(value, dict) and isinstance(items := _split.decode(value.get("items", "null")), list):
            envelope = dict(self._decoded(msgspec.json.encode(value | {"items": []})))
            for text in items:
                item = as_list_item(self._decoded(text), envelope)
                if isinstance(item, dict) and "kind" in item:
                    yield item
                else:
                    envelope["items"].append(item)
            yield envelope
        else:
            yield self._decoded(msgspec.json.encode(value))

    def _decoded(self, text: bytes | msgspec.Raw) -> Any:
        limits.require_small_object(len(text))
        value = from_json(text)
        compact = msgspec.json.encode(value)
        self._colons_decoded += compact.count(b":")
        if compact.count(b"{") + compact.count(b"[") > limits.DEPTH:
            limits.require_shallow(value)
        if type(value) is dict:
            value = Parsed(value)
            value.source = compact
        return value

    def _cause(self, error: Exception) -> str:
        """msgspec gives the offset of a syntax error in its message, and none if the text ends too soon."""
        if not (found := re.search(r"([^:]*) \(byte (\d+)\)", str(error))):
            return _TRUNCATED if "truncated" in str(error) else f"not valid JSON: {error}"
        line = self._text.count(b"\n", 0, int(found[2])) + 1
        return f"line {line}: not valid JSON: {found[1].strip()}"


class _Meter:
    """The file as an event parser reads it. It enforces the limits on size, and keeps the last lines."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._bytes = self._object_bytes = self.lines = 0
        self.recent = bytearray()

    def object_ended(self) -> None:
        self._object_bytes = 0

    def read(self, size: int = CHUNK_BYTES, /) -> bytes:
        chunk = self._stream.read1(size)
        self._bytes += len(chunk)
        self._object_bytes += len(chunk)
        self.lines += chunk.count(b"\n")
        self.recent += chunk
        del self.recent[:-_RECENT_BYTES]
        limits.require_small_file(self._bytes)
        limits.require_small_object(self._object_bytes)
        return chunk

    def line_at(self, position: int) -> int:
        return self.lines + 1 - self.recent.count(b"\n", max(position - self._bytes + len(self.recent), 0))


def _streamed(
    stream: io.BufferedIOBase, parser: Callable[[_Meter], Iterator[Event]], lists: Collection[str] = ()
) -> Iterator[Any]:
    meter = _Meter(stream)
    events = parser(meter)
    for reader in readers():
        events = reader.trimmed(events, meter.object_ended)
    for document in documents(events, lists):
        meter.object_ended()
        yield document


def _json_events(meter: _Meter) -> Iterator[Event]:
    import ijson

    try:
        yield from ijson.basic_parse(meter, multiple_values=True)
    except ijson.JSONError as error:
        detail = error.args[0]
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        cause = " ".join(text.split("(right here)")[0].split())
        message = _TRUNCATED if "premature EOF" in text else f"not valid JSON: {cause}"
        raise syntax_error(message, meter.recent) from error


def _yaml_events(meter: _Meter) -> Iterator[Event]:
    try:
        yield from yaml_events(meter)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        at_end = error.problem_mark and error.problem_mark.line >= meter.lines and not meter.read(1)
        hint = " (is the file truncated?)" if at_end else ""
        raise syntax_error(f"{line}not valid YAML: {error.problem}{hint}", meter.recent) from error
    except yaml.reader.ReaderError as error:
        line = f"line {meter.line_at(error.position)}"
        raise InputError(f"not UTF-8 text: {error.reason}", object=line) from error
