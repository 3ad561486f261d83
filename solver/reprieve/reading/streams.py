"""A file's bytes as the parsers want them: unpacked, in UTF-8, and without kubectl's warnings at the top."""

import codecs
import gzip
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import IO, Any

from reprieve_models import InputError

Stream = io.BufferedReader
CHUNK_BYTES = 1 << 16
"""The most that is read from a file at a time."""
_GZIP_START = b"\x1f\x8b"
_WARNING = rb"Warning: |[IWE][0-9]{4} [0-9:.]{8,} "
_FAILURE = rb"Error from server|error: |Unable to connect to the server|The connection to the server "
_SAID_FIRST = re.compile(rb"%s|%s|No resources found" % (_FAILURE, _WARNING))
_SAID = re.compile(rb"^(?:%s|%s|kubectl(?:\.exe)? : ).*" % (_WARNING, _FAILURE), re.MULTILINE)


class _Chunks(io.RawIOBase):
    """A readable file whose content comes from an iterator."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def unpacked(file: IO[bytes]) -> "Stream[Any]":
    """Return the content, with its lines numbered as in the file. Closing it leaves the file open."""
    stream = _stream_of(chunks_of(file.read))
    if stream.peek().startswith(_GZIP_START):
        # `read1` hands on all that could be unpacked before it reports that the file is truncated.
        stream = _stream_of(chunks_of(gzip.GzipFile(fileobj=stream).read1))
    # Bytes that are not text pass through, so that the parser can name their line.
    text = codecs.iterdecode(chunks_of(stream.read1), json.detect_encoding(stream.peek()), "surrogateescape")
    stream = _stream_of(each.encode(errors="surrogateescape") for each in text)
    blank_lines = b""
    while _SAID_FIRST.match(stream.peek()):
        if re.match(_FAILURE, line := stream.readline(CHUNK_BYTES)):
            raise _kubectl_said(line)
        blank_lines += b"\n"
    return _stream_of(chain([blank_lines + stream.read1()], chunks_of(stream.read1)))


def chunks_of(read: Callable[[int], bytes]) -> Iterator[bytes]:
    return iter(partial(read, CHUNK_BYTES), b"")


def _stream_of(chunks: Iterator[bytes]) -> "Stream[Any]":
    return Stream(_Chunks(chunks), CHUNK_BYTES)


def syntax_error(message: str, text: bytes | bytearray) -> InputError:
    """Return the error for text that cannot be parsed. A line of kubectl's in it is the likelier cause."""
    found = _SAID.search(text)
    return _kubectl_said(found[0]) if found else InputError(message)


def kubectl_failure(document: Mapping[Any, Any]) -> InputError | None:
    """Find kubectl's `error: ...` below a dump, where it is valid YAML and so one more key of the List."""
    lines = (f"{key}: {document[key]}".encode() for key in document if str(key).lower().startswith("error"))
    return next((_kubectl_said(line) for line in lines if re.match(_FAILURE, line)), None)


def _kubectl_said(line: bytes) -> InputError:
    said = line[:200].decode(errors="replace").strip()
    if re.match(_FAILURE, line):
        return InputError(f"kubectl failed, so this dump is incomplete: {said}")
    return InputError(f"kubectl's warnings are mixed into the dump; collect it without `2>&1`: {said}")
