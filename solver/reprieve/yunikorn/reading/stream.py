"""Parser events of a state dump, less the bulk that no rule reads.

A dump of 30,000 pods is one document of a hundred megabytes or more. Most of that is pod status and a
second copy of each allocation, which are dropped here before they become objects. The limit on
the size of one object then applies to each pod, node and event, not to the whole document.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from reprieve.reading import limits
from reprieve.reading.yaml_events import DEPTH_CHANGE, Event

FIRST_KEYS = (
    *("timestamp", "partitions", "applications", "nodes", "queues", "appHistory", "clusterInfo"),
    *("config", "containerHistory", "rmDiagnostics", "InstanceUUID", "EventRecords"),
)
_ANY = object()
"""In `_OUTLINE`: every item of a list, or every key that is not listed."""
_DROP = object()
_Outline = dict[Any, Any]


def _record(*dropped: str, **parts: _Outline) -> _Outline:
    """Outline something of which a document has many. The key `_DROP` marks it as that."""
    return {_DROP: {}, **dict.fromkeys(dropped, _DROP), **parts}


def _only(*kept: str) -> _Outline:
    return {_ANY: _DROP, **{key: {} for key in kept}}


_TAGS = _only(
    "kubernetes.io/meta/namespace", "kubernetes.io/meta/podName", "yunikorn.apache.org/requiredNode"
)
_CLAIMS = {_ANY: _record(allocationTags=_TAGS)}
_POD = _record(
    "containers",
    "generateName",
    "creationTimestamp",
    status=_only("phase"),
    annotations=_only("yunikorn.apache.org/allow-preemption", "reprieve/last-checkpoint"),
)
_OUTLINE: _Outline = {
    "applications": {_ANY: _record("stateLog", "resourceHistory", allocations=_CLAIMS, requests=_CLAIMS)},
    "nodes": {_ANY: {"nodesInfo": {_ANY: _record("allocations", "foreignAllocations", "attributes")}}},
    "queues": {_ANY: _record()},
    "rmDiagnostics": {
        "cache": {
            "pods": {_ANY: _POD},
            "nodes": {_ANY: {**_record(), **_only("labels", "taints")}},
            "schedulingState": _DROP,
        }
    },
    "appHistory": _DROP,
    "containerHistory": _DROP,
    "EventRecords": {_ANY: _record()},
}


def slimmed(events: Iterable[Event], record_ended: Callable[[], None]) -> Iterator[Event]:
    """Drop the unread parts of a state dump. The events of any other file pass through untouched."""
    rest = iter(events)
    head = list(islice(rest, 2))
    is_ours = len(head) == 2 and head[0][0] == "start_map" and head[1][1] in FIRST_KEYS
    return _slim(chain(head, rest), record_ended) if is_ours else chain(head, rest)


def _slim(events: Iterator[Event], record_ended: Callable[[], None]) -> Iterator[Event]:
    outer: list[tuple[_Outline, bool]] = []
    here: _Outline = {_ANY: _OUTLINE}
    in_map, inner = False, None
    """`inner` outlines the value whose key was just read."""
    for event in events:
        change = DEPTH_CHANGE.get(event[0], 0)
        if change < 0:
            if _DROP in here:
                record_ended()
            here, in_map = outer.pop()
        elif in_map and inner is None and not change:
            key = event[1]
            inner = here.get(key, here.get(_ANY, {}))
            if inner is _DROP:
                _skip_value(events, record_ended)
                inner = None
            else:
                yield event[0], sys.intern(key) if type(key) is str else key
            continue
        elif change:
            outer.append((here, in_map))
            here, in_map = inner or {} if in_map else here.get(_ANY, {}), event[0] == "start_map"
        inner = None
        yield event


def _skip_value(events: Iterator[Event], record_ended: Callable[[], None]) -> None:
    depth = 0
    for kind, _ in events:
        depth += DEPTH_CHANGE.get(kind, 0)
        if depth <= 0:
            return
        if depth > limits.DEPTH:
            raise limits.too_deep()
        if kind == "end_map":
            record_ended()
