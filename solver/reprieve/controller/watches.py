"""Watches each kind in a thread of its own, feeds one queue, and knows how fresh each kind is."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import Empty, Queue
from threading import Event as Flag
from threading import Thread
from typing import Any, NamedTuple

from reprieve.client.apiserver import ApiServer, Resource, What
from reprieve.client.slimming import slim
from reprieve.controller.clock import Clock

_WORKLOADS_S, _OTHERS_S = 2, 6
"""Watches are this short because their clean end is the only sign of life on a quiet cluster."""
_LATE_S = 4.0
"""How long after a watch should have ended its kind still counts as fresh."""
_MOST_WAITING = 2000
"""The most events that may wait for the loop. The watches then pause, which bounds the memory."""
_MOST_AT_ONCE = 500
"""The most events that one turn of the loop takes in, so that signals get answers in between."""


class HeardEvent(NamedTuple):
    """One event of a watch, and when it was heard."""

    resource: Resource
    what: What
    manifest: Mapping[str, Any]
    why: str
    heard: float


class Watches:
    """The watches of all the kinds that the controller follows."""

    def __init__(self, server: ApiServer, clock: Clock, stop: Flag) -> None:
        self._server, self._ticks, self._stop = server, clock.ticks, stop
        self.broken_at = -math.inf
        """When the watch of Workloads last broke. Kueue's own may have, too."""
        self._queue: Queue[HeardEvent] = Queue(_MOST_WAITING)
        self._fresh_until: dict[Resource, float] = {}
        self._listed: set[Resource] = set()
        self._faults: dict[Resource, str] = {}

    def follow(self, resource: Resource) -> None:
        if resource not in self._fresh_until:
            self._fresh_until[resource] = 0.0
            Thread(target=self._pump, args=[resource], daemon=True, name=resource.plural).start()

    def news(self, seconds: float) -> Iterator[HeardEvent]:
        """Yield what has come, after waiting so long for the first. Only what is taken counts as seen."""
        with suppress(Empty):
            for number in range(_MOST_AT_ONCE):
                news = self._queue.get(block=number == 0 and seconds > 0, timeout=seconds)
                self._note(news)
                yield news

    @property
    def has_failed(self) -> bool:
        return bool(self._faults)

    def staleness(self) -> str:
        """Say why the view cannot be trusted, if it cannot."""
        now = self._ticks()
        for resource, until in self._fresh_until.items():
            if now > until:
                state = "are not being heard of" if resource in self._listed else "are not listed yet"
                return ": ".join(filter(None, [f"{resource.plural} {state}", self._faults.get(resource)]))
        return ""

    def _note(self, news: HeardEvent) -> None:
        resource = news.resource
        if news.what in ("cut", "gap"):
            self._faults[resource] = news.why
            self.broken_at = news.heard if resource.kind == "Workload" else self.broken_at
        if news.what in ("gap", "list"):
            self._listed.discard(resource)
            self._fresh_until[resource] = 0.0
        elif news.what == "listed":
            self._listed.add(resource)
        if resource in self._listed and news.what != "cut":
            self._faults.pop(resource, None)
            self._fresh_until[resource] = news.heard + _watch_s(resource) + _LATE_S

    def _pump(self, resource: Resource) -> None:
        while not self._stop.is_set():
            try:
                events = self._server.follow(
                    resource, self._stop, watch_s=_watch_s(resource), longest_pause_s=2
                )
                for event in events:
                    manifest = slim(event.manifest) if event.manifest else {}
                    self._queue.put(HeardEvent(resource, event.what, manifest, event.why, self._ticks()))
            except Exception as error:  # A right that was taken away may be given back.
                self._queue.put(HeardEvent(resource, "gap", {}, str(error), self._ticks()))
                self._stop.wait(2)


def _watch_s(resource: Resource) -> int:
    return _WORKLOADS_S if resource.kind == "Workload" else _OTHERS_S
