"""The controller's clock and threads. All else is plain logic, which a test can drive step by step."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from queue import Full, Queue
from threading import Event as Flag
from threading import Thread
from typing import Any, Self

from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.controller.clock import Clock
from reprieve.controller.watches import Watches

_QUICK_S = 0.25
"""The loop waits so long for a search. Most end by then, and the others go on beside it."""
_MOST_LATER = 1000
"""Requests that may wait to be made on the side. More are dropped."""


@dataclass(frozen=True)
class Machinery:
    """The clock, the watches and the threads that tie the controller to real time."""

    clock: Clock
    watches: Watches
    stop: Flag
    search: Callable[[Callable[[], Any]], Future[Any]]
    """Starts a search, which may take any time."""
    later: Callable[[Callable[[], object]], None]
    """Makes a request whose answer nobody needs."""

    @classmethod
    def of(cls, server: ApiServer, stop: Flag) -> Self:
        clock, requests = Clock(server), Queue[Callable[[], object]](_MOST_LATER)
        Thread(target=_make_requests, args=[requests], daemon=True, name="events").start()

        def later(request: Callable[[], object]) -> None:
            with suppress(Full):
                requests.put_nowait(request)

        return cls(clock, Watches(server, clock, stop), stop, _in_background, later)


def _in_background(search: Callable[[], Any]) -> Future[Any]:
    """The thread is a daemon, so that a plug-in that hangs cannot keep the process from ending."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(search())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True, name="search").start()
    wait([future], _QUICK_S)
    return future


def _make_requests(requests: Queue[Callable[[], object]]) -> None:
    while True:
        with suppress(ApiError):
            requests.get()()
