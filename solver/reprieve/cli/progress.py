"""A progress bar on a terminal's standard error, for work that turns out to take over two seconds."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from reprieve.common.wording import duration, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_T = TypeVar("_T")
_DELAY_S = 2.0
"""The longest that work may take without a bar being shown."""
_REDRAW_S = 0.2
"""The shortest time between two drawings of the bar."""


@contextmanager
def progress_bar(label: str = "") -> Iterator[Callable[[float | None, str], None]]:
    """Yield a function that takes the part done, if it is known, and a label. Print nothing in the block."""
    with _Bar(label) as bar:
        yield bar.update


def tracked(items: Iterable[_T], total: int, label: str) -> Iterator[_T]:
    """Yield items that are slow to make, and show "3 of 40 label". The caller may print between two."""
    with _Bar(f"0 of {total:,} {label}") as bar:
        for done, item in enumerate(items, 1):
            bar.hide()
            yield item
            bar.update(done / max(total, done), f"{done:,} of {total:,} {label}")


class _Bar:
    """A bar that a thread of its own draws after a delay. Quick work therefore never imports rich."""

    def __init__(self, label: str) -> None:
        self._start = time.monotonic()
        self._state: tuple[float | None, str] | None = None, label
        self._shown: Progress | None = None
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> "_Bar":
        if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            threading.Thread(target=self._keep_drawing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self.hide()

    def update(self, part: float | None, label: str) -> None:
        self._state = part, label

    def hide(self) -> None:
        with self._lock, suppress(OSError):
            shown, self._shown, self._state = self._shown, None, None
            if shown:
                shown.stop()

    def _keep_drawing(self) -> None:
        self._ended.wait(_DELAY_S - _REDRAW_S)
        while not self._ended.wait(_REDRAW_S):
            with self._lock, suppress(OSError):
                if self._state:
                    self._draw(*self._state)

    def _draw(self, part: float | None, label: str) -> None:
        shown = self._shown = self._shown or _started()
        text = f"{duration(time.monotonic() - self._start)} {printable(label)}"
        total = None if part is None else 1
        shown.update(shown.task_ids[0], total=total, completed=part, description=text, refresh=True)


def _started() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    progress = Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    progress.add_task("", total=None)
    progress.start()
    progress.console.show_cursor()  # rich hides it, and it would stay hidden if a signal ended us.
    return progress
