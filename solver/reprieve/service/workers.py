"""Processes that answer questions, so that a slow one holds up nothing else and a stuck one can be ended."""

import asyncio
import logging
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection

from reprieve.search.cpsat import Model
from reprieve.service.limits import Limits
from reprieve.service.replies import RefusalError, Reply, reply_to

_log = logging.getLogger(__name__)


class Pool:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._workers = [_Worker() for _ in range(limits.workers)]
        self._threads = ThreadPoolExecutor(limits.workers)
        self._idle: asyncio.Queue[_Worker] = asyncio.Queue()
        for worker in self._workers:
            self._idle.put_nowait(worker)

    async def reply_to(self, route: str, body: bytes) -> Reply:
        seconds = self._limits.seconds
        try:
            async with asyncio.timeout(self._limits.waiting_s):
                worker = await self._idle.get()
        except TimeoutError:
            raise RefusalError(429, "no worker came free in time; try again later") from None
        work = asyncio.wrap_future(
            self._threads.submit(worker.ask, (route, body, seconds), seconds + self._limits.overrun_s)
        )
        work.add_done_callback(lambda _: self._idle.put_nowait(worker))
        return await asyncio.shield(work)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()


class _Worker:
    def __init__(self) -> None:
        self._closed = False
        self._start()

    def _start(self) -> None:
        context = get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs,))
        self._process.start()
        theirs.close()

    def ask(self, question: tuple[str, bytes, float], seconds: float) -> Reply:
        if not self._process.is_alive():
            self._restart()
        try:
            self._pipe.send(question)
            found: Reply | str | None = self._pipe.recv() if self._pipe.poll(seconds) else None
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

    def close(self) -> None:
        self._closed = True
        self._process.kill()
        self._process.join()

    def _restart(self) -> None:
        if not self._closed:
            _log.warning("replacing a worker that died or overran")
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._start()


def _work(pipe: Connection) -> None:
    """A signal may reach the whole process group. The server ends its workers once they have answered."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Model()  # Loads the solver before the first request.
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_attempt(*pipe.recv()))


def _attempt(route: str, body: bytes, seconds: float) -> Reply | str:
    try:
        return reply_to(route, body, seconds)
    except Exception:
        return traceback.format_exc()
