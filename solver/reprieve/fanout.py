"""Independent pieces of work on a `concurrent.futures.Executor`: here, in processes, or on Dask."""

import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any, TypeVar

from reprieve_models import InputError

_T = TypeVar("_T")
_CONNECT_S = 10


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None
    """None does the work in this process."""
    count: int = 1

    def results(self, work: Iterable[Callable[[], _T]]) -> Iterator[_T]:
        """Yield results in order. Work is drawn only as workers come free, so it may be endless."""
        if self.executor is None:
            yield from (each() for each in work)
            return
        running: deque[Future[_T]] = deque()
        try:
            for each in work:
                # Dask would search a dataclass for futures, field by field. Bytes it leaves alone.
                running.append(self.executor.submit(_run, pickle.dumps(each)))
                while running and (len(running) > 2 * self.count or running[0].done()):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Use the Dask cluster at `scheduler`, or else `jobs` local processes: by default one a core."""
    count = jobs or usable_cores()
    if scheduler:
        with _dask_client(scheduler) as client:
            yield Workers(client.get_executor(pure=False), max(sum(client.nthreads().values()), count))
    elif count == 1:
        yield Workers()
    else:
        with ProcessPoolExecutor(count, get_context("spawn"), _leave_interrupts_to_parent) as pool:
            try:
                yield Workers(pool, count)
            except BrokenExecutor as error:
                raise InputError("--jobs: a worker process died. If memory ran out, use fewer") from error


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the extra `dask`: pip install 'reprieve[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from error
    return client


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(work: bytes) -> Any:
    return pickle.loads(work)()
