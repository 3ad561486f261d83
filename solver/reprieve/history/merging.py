"""Dumps, watch streams and audit logs, merged into one series of steps by resourceVersion."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from operator import attrgetter
from typing import Any

from reprieve.history.audit_log import audit_steps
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
    moment_of,
)
from reprieve.history.recordings import MARK, RecordedWatch
from reprieve.history.sources import Source
from reprieve.reading.charts import rendered
from reprieve.reading.files import blamed_on
from reprieve.reading.objects import api_objects, is_plain
from reprieve.store import collect
from reprieve_models import InputError

_POSITION = attrgetter("position")


def steps_of(sources: Sequence[Source], tick: Callable[[], None] = lambda: None) -> Iterator[Step]:
    """Where files show the same version, the one that tells most about it comes first."""
    if sources and all(is_plain(each.first) for each in sources):
        cause = (
            "plain queues and jobs have no history. simulate and assess take them beside a CSV of past jobs"
        )
        raise InputError(cause, file=sources[0].origin)
    dumps = [_dump_steps(each) for each in sources if each.form == "dump"]
    unversioned = (step for dump in dumps for step in dump if isinstance(step, Revision) and not step.version)
    collect(step.entry for step in unversioned if step.entry)  # Refuses two Configurations that differ.
    return heapq.merge(
        _first_managers(dumps),
        _after_resyncs(audit_steps([each for each in sources if each.form == "audit"], tick), dumps),
        *(_watch_steps(each) for each in sources if each.form == "watch"),
        *dumps,
        key=_POSITION,
    )


def _after_resyncs(logged: Iterable[Step], dumps: Sequence[Sequence[Step]]) -> Iterator[Step]:
    """Drop the writes at the head of a log that only repeat what a dump has.

    A write that changes nothing shows a version from before the log, so it sorts ahead of the real ones.
    """
    dumped = {(s.kind, s.key, s.version) for dump in dumps for s in dump if isinstance(s, Revision)}

    def repeats(step: Step) -> bool:
        if not (isinstance(step, Revision) and step.version and step.how == "written"):
            return False
        return (step.kind, step.key, step.version) in dumped

    return dropwhile(repeats, logged)


def _first_managers(dumps: Sequence[Sequence[Step]]) -> list[Revision]:
    """Kueue's Deployment is usually fetched afterwards. Like its Configuration, it counts from the start."""
    changes = (step for dump in dumps for step in dump if isinstance(step, Revision))
    managers = sorted((each for each in changes if each.kind == "KueueManager"), key=_POSITION, reverse=True)
    return list({each.key: replace(each, position=(-1, 0), version=None) for each in managers}.values())


def watched_kind(source: Source) -> str:
    return str(mapping(mapping(source.first).get("object")).get("kind"))


def _watch_steps(source: Source) -> Iterator[Step]:
    is_recording = MARK in mapping(source.first)
    return (RecordedWatch if is_recording else _Watch)(source, watched_kind(source)).steps()


def _dump_steps(source: Source) -> list[Step]:
    """Each object enters at its own version, so a dump may come from any point in the history."""
    found: dict[tuple[str, str], Revision] = {}
    for origin, document in source.records():
        with blamed_on(origin):
            manifests = list(api_objects(rendered(document)))
        for manifest in manifests:
            change = change_of(manifest, origin, (-1, 0), "dumped")
            if change and found.setdefault((change.kind, change.key), change).version != change.version:
                raise InputError(
                    "it appears in several versions. A watch needs --output-watch-events, or its "
                    "deletions cannot be told from updates",
                    file=origin,
                    object=f"{change.kind} {change.key}",
                )
    workloads = [each for each in found.values() if each.kind == "Workload"]
    return sorted([*found.values(), *_listings(workloads, (-1, 0), is_dump=True)], key=_POSITION)


def _listings(changes: Sequence[Revision], after: Position, *, is_dump: bool) -> Iterator[Listing]:
    for kind in sorted({each.kind for each in changes}):
        listed = [each for each in changes if each.kind == kind]
        last = max(after, *map(_POSITION, listed))
        yield Listing((last[0], 1), kind, frozenset(each.key for each in listed), is_dump)


class _Watch:
    """One file of watch events. It opens with a list, and has another wherever the watch restarted."""

    def __init__(self, source: Source, kind: str) -> None:
        self._source, self._kind = source, kind
        self._after: Position = (0, 0)
        self._added: list[Revision] = []
        """A run of ADDED events that may be a list. Lists are in the order of names, not of versions."""
        self._known: set[tuple[str, str]] = set()
        self._expects_list = True

    def steps(self) -> Iterator[Step]:
        for place, record in self._source.records():
            event = mapping(record)
            if event.get("type") == "ADDED":
                self._add(event, place)
                continue
            yield from self._end_run()
            if event.get("type") in ("MODIFIED", "DELETED"):
                self._expects_list = False
                yield from self._passed(self._changes(event, place, "written"))
            elif event.get("type") == "ERROR":
                self._expects_list = True
                why = str(mapping(event.get("object")).get("message") or "no reason given")[:200]
                message = f"{place}: the watch broke off ({why}), which leaves a gap."
                yield HistoryGap((self._after[0], 1), "gap", message, self._kind)
            elif event.get("type") != "BOOKMARK":
                yield hole_for(record, place, self._after, self._kind)
        yield from self._end_run()

    def _add(self, event: Mapping[str, Any], place: str) -> None:
        for change in self._changes(event, place, "created"):
            self._expects_list |= (change.key, change.uid) in self._known or change.position < self._after
            self._added.append(change)

    def _end_run(self) -> Iterator[Step]:
        added, self._added = self._added, []
        if not self._expects_list:
            yield from self._passed(added)
        elif added:
            listings = list(_listings(added, self._after, is_dump=False))
            self._known.clear()
            yield from self._passed(sorted((replace(each, how="listed") for each in added), key=_POSITION))
            yield from listings

    def _changes(self, event: Mapping[str, Any], place: str, how: How) -> Iterator[Revision]:
        manifest = mapping(event.get("object"))
        with blamed_on(place):
            manifests = list(api_objects(manifest))
        for each in manifests:
            if change := change_of(each, place, self._after, how, moment_of(event.get("time"))):
                self._kind = change.kind
                gone = event["type"] == "DELETED"
                after = max(change.position[0], self._after[0]), 1
                yield replace(change, entry=None, stamp=None, position=after) if gone else change

    def _passed(self, changes: Iterable[Revision]) -> Iterator[Revision]:
        for change in changes:
            self._after = max(self._after, change.position)
            (self._known.add if change.entry else self._known.discard)((change.key, change.uid))
            yield change
