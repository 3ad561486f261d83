"""The quick reading of an audit event's line, which leaves the stored object as text.

A log is read once to put its writes in order, and many of them turn out to repeat a version. So that first
reading takes only the fields that `writes` and `audit_log` look at.
"""

from typing import Any, TypedDict, cast

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

from reprieve.reading.manifests import models


class Outline(dict[str, Any]):
    """The kind and the identifying metadata of an object, with all of its JSON in `source`."""

    __slots__ = ("source",)
    source: bytes


class _Request(TypedDict, total=False):
    dryRun: Any


class _Status(TypedDict, total=False):
    code: Any


class _Event(TypedDict, total=False):
    auditID: Any
    verb: Any
    stage: Any
    requestURI: Any
    userAgent: Any
    objectRef: Any
    annotations: Any
    responseStatus: _Status | None
    stageTimestamp: Any
    requestReceivedTimestamp: Any
    requestObject: _Request | list[Raw] | None
    responseObject: Raw


class _Metadata(TypedDict, total=False):
    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    resourceVersion: Any
    finalizers: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any


class _Head(TypedDict):
    apiVersion: str
    kind: str
    metadata: _Metadata


_event_in, _head_of = Decoder(_Event).decode, Decoder(_Head).decode


def outlined(line: bytes) -> dict[str, Any] | None:
    """Return an event whose response is an `Outline`, or None if the line has to be read in full.

    Text that is skipped is not checked for bad UTF-8, so a line with more than ASCII is read in full.
    """
    if not line.isascii():
        return None
    try:
        event = cast("dict[str, Any]", _event_in(line))
        outline = Outline(_head_of(event["responseObject"]))
    except (DecodeError, KeyError, RecursionError):
        return None
    if "verb" not in event or outline["kind"] not in models():
        return None
    outline.source, event["responseObject"] = bytes(event["responseObject"]), outline
    return event
