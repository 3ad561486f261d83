"""This module answers requests in processes, so that a slow one holds up no other and can be ended."""

import asyncio
import logging
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from threading import Event
from typing import Any

from reprieve.search.cpsat import Model
from reprieve.service.limits import Limits
from reprieve.service.replies import RefusalError, Reply, reply_to

_log = logging.getLogger(__name__)
_GRACE_S = 1.0
"""How long a worker may go on after its client has left. Starting another takes about as long."""


class WorkerPool:
    """This is a fixed number of worker processes, each of which answers one request at a time."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._workers = [_Worker() for _ in range(limits.workers)]
        self._threads = ThreadPoolExecutor(limits.workers)
        self._idle: asyncio.Queue[_Worker] = asyncio.Queue()
        for worker in self._workers:
            self._idle.put_nowait(worker)

    async def reply_to(self, route: str, body: bytes) -> Reply:
        """If this is cancelled, a waiting request is dropped and a long one is ended."""
        seconds = self._limits.seconds
        try:
            async with asyncio.timeout(self._limits.waiting_s):
                worker = await self._idle.get()
        except TimeoutError:
            raise RefusalError(429, "no worker came free in time; try again later") from None
        abandoned = Event()
        ask = partial(worker.ask, (route, body, seconds), seconds + self._limits.overrun_s, abandoned)
        work = asyncio.wrap_future(self._threads.submit(ask))
        work.add_done_callback(lambda _: self._idle.put_nowait(worker))
        try:
            return await asyncio.shield(work)
        finally:
            abandoned.set()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()


class _Worker:
    """This is one process and its pipe. It is replaced when it dies, overruns or loses its client."""

    def __init__(self) -> None:
        self._closed = False
        self._start()

    def _start(self) -> None:
        context = get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._is_ready = context.RawValue("b", 0)
        self._process = context.Process(target=_work, args=(theirs, self._is_ready))
        self._process.start()
        theirs.close()

    def ask(self, question: tuple[str, bytes, float], seconds: float, abandoned: Event) -> Reply:
        if not self._process.is_alive():
            self._restart()
        try:
            self._pipe.send(question)
            found: Reply | str | None = self._pipe.recv() if self._answers(seconds, abandoned) else None
        except (EOFError, OSError):
            self._restart()
            return RefusalError(503, "the worker died. The server may be short of memory").reply
        if found is None:
            self._restart()
            return RefusalError(413, f"this request was ended after {seconds:g} seconds of work").reply
        if isinstance(found, str):
            _log.error("BUG in reprieve: a request failed\n%s", found)
            return RefusalError(500, "BUG in reprieve. Please report it, with the server's log").reply
        return found

    def _answers(self, seconds: float, abandoned: Event) -> bool:
        deadline = time.monotonic() + seconds
        while not self._pipe.poll(min(_GRACE_S, max(deadline - time.monotonic(), 0))):
            if time.monotonic() >= deadline or (abandoned.is_set() and self._is_ready.value):
                return False
        return True

    def close(self) -> None:
        self._closed = True
        self._process.kill()
        self._process.join()

    def _restart(self) -> None:
        if not self._closed:
            _log.warning("replacing a worker that died, overran or lost its client")
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._start()


def _work(pipe: Connection, is_ready: Any) -> None:
    """Answer requests until the pipe closes.

    Signals are ignored, as they may reach the whole process group. The server ends its workers itself, once
    they have answered.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Model()  # Loads the solver before the first request.
    is_ready.value = 1
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_attempt(*pipe.recv()))


def _attempt(route: str, body: bytes, seconds: float) -> Reply | str:
    try:
        return reply_to(route, body, seconds)
    except Exception:
        return traceback.format_exc()
