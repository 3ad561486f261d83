"""Runs independent pieces of work in this process, in worker processes, or on a Dask cluster."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from reprieve.common.processes import ProcessPool
from reprieve.common.signals import unwound_by_sigterm
from reprieve_models import InputError

_T = TypeVar("_T")
_CONNECT_S = 10
"""The longest wait for a Dask scheduler to answer."""
_POLL_S = 0.25
"""The longest time between two readings of the workers' progress."""

Progress = Callable[[float], None]
"""A function that is told which fraction of the work is done."""


@dataclass(frozen=True)
class Workers:
    """A place to run independent pieces of work, and the number that it runs at once."""

    executor: Executor | None = None
    """None does the work in this process."""
    count: int = 1

    def results(
        self, work: Iterable[Callable[[], _T]], waiting: Callable[[], None] | None = None
    ) -> Iterator[_T]:
        """Yield results in order. Work is drawn only as workers come free, so it may be endless.

        `waiting` is called now and then while a worker is waited for.
        """
        if self.executor is None:
            yield from (each() for each in work)
            return
        running: deque[Future[_T]] = deque()
        try:
            for each in work:
                # Dask would search a dataclass for futures, field by field. Bytes it leaves alone.
                running.append(self.executor.submit(_run, pickle.dumps(each)))
                while running and (len(running) > 2 * self.count or running[0].done()):
                    yield _next_result(running, waiting)
            while running:
                yield _next_result(running, waiting)
        finally:
            for future in running:
                future.cancel()

    def watched(self, work: Sequence[Callable[[Progress], _T]], progress: Progress | None) -> list[_T]:
        """Do long pieces of work, each of which reports its part done, and report that of them all."""
        if progress is None:
            return list(self.results(partial(each, _unwatched) for each in work))
        parts = [0.0] * len(work)

        def note(index: int, part: float) -> None:
            parts[index] = max(parts[index], part)
            progress(sum(parts) / len(parts))

        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            files = [_ProgressFile(Path(folder, str(index))) for index in range(len(work))]
            reports = files if self.executor else [partial(note, index) for index in range(len(work))]
            results: list[_T] = []

            def poll() -> None:
                for index in range(len(results), min(len(results) + 2 * self.count + 1, len(work))):
                    note(index, files[index].read())

            for result in self.results(map(partial, work, reports), poll):
                note(len(results), 1.0)
                results.append(result)
        return results


@dataclass(frozen=True)
class _ProgressFile:
    """A file through which a worker reports its progress. One on another host reports none."""

    path: Path

    def __call__(self, part: float) -> None:
        with suppress(OSError):
            self.path.write_text(f"{part:.3f}")

    def read(self) -> float:
        with suppress(OSError, ValueError):
            return float(self.path.read_text())
        return 0.0


def _unwatched(part: float) -> None:
    pass


def _next_result(running: deque[Future[_T]], waiting: Callable[[], None] | None) -> _T:
    while waiting and not wait([running[0]], _POLL_S).done:
        waiting()
    return running.popleft().result()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Use the Dask cluster at `scheduler`, or else `jobs` local processes: by default one a core."""
    count = jobs or usable_cores()
    if scheduler:
        with unwound_by_sigterm(), _dask_client(scheduler) as client:
            yield Workers(client.get_executor(pure=False), max(sum(client.nthreads().values()), count))
    elif count == 1:
        with unwound_by_sigterm():
            yield Workers()
    else:
        with unwound_by_sigterm(), ProcessPool(count) as pool:
            try:
                yield Workers(pool, count)
            except BrokenExecutor as error:
                raise InputError(
                    "a worker process died. If memory ran out, use fewer", field="--jobs"
                ) from error


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the extra `dask`: pip install 'reprieve[dask]'") from None
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}", field="--scheduler") from error


def _run(work: bytes) -> Any:
    return pickle.loads(work)()
