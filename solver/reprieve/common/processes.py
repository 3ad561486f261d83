"""Provides a pool of worker processes that end with their parent, however it ends."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any, TypeVar

_T = TypeVar("_T")
_REPLY_S = 1.0
"""The longest that a worker which must end waits for its last result to be sent."""
_between_tasks = threading.Lock()
"""Held in a worker while it may be sending a result. Half of one would hang the parent."""


class ProcessPool(ProcessPoolExecutor):
    """A pool of worker processes that leave Ctrl-C to the parent, and stop when its `with` block ends.

    Each worker watches a pipe that only the parent holds open, so it also ends if the parent is killed.
    """

    def __init__(self, count: int, prepare: Callable[[], object] | None = None) -> None:
        context = get_context("spawn")
        watched, self._lifeline = context.Pipe(duplex=False)
        super().__init__(count, context, _start_worker, (watched, prepare))

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        """Block SIGINT meanwhile. A worker that starts here inherits that, and so finishes its imports."""
        if not hasattr(signal, "pthread_sigmask"):
            return super().submit(_work, fn, args, kwargs)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(_work, fn, args, kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def stop(self) -> None:
        """End the workers now, and drop what waits."""
        self._lifeline.close()
        self.shutdown(cancel_futures=True)

    def __exit__(self, *_: object) -> None:
        self.stop()


def _start_worker(watched: Connection, prepare: Callable[[], object] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _between_tasks.acquire()
    threading.Thread(target=_end_with_parent, args=[watched], daemon=True).start()
    if prepare:
        prepare()


def _end_with_parent(watched: Connection) -> None:
    watched.poll(None)
    _between_tasks.acquire(timeout=_REPLY_S)
    os._exit(1)


def _work(fn: Callable[..., _T], args: Any, kwargs: Any) -> _T:
    _between_tasks.release()
    try:
        return fn(*args, **kwargs)
    finally:
        _between_tasks.acquire()
