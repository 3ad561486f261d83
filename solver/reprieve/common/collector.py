"""Keeps Python's garbage collector from searching objects that are made in bulk and have no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")
_BULK = 50_000
"""The most new objects that are left for the collector to search after a pause."""
YOUNG_OBJECTS = 10_000
"""How many new objects there may be before Python searches them for cycles."""
_kept: list[object] = []
_kept.append(_kept)  # The cycle keeps Python from freeing the list at exit.


def kept_to_the_end(value: _T) -> _T:
    """Keep a large value alive until the process ends, so that no time is spent on freeing it."""
    _kept.append(value)
    return value


@contextmanager
def collector_slowed(young: int = YOUNG_OBJECTS) -> Iterator[None]:
    """Let the collector wait for so many new objects, in a long block that does make cycles."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], young))
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def collector_paused(bulk: int = _BULK) -> Iterator[None]:
    """Turn the collector off for a block. If that makes over `bulk` objects, treat them as long-lived."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > bulk and not gc.get_freeze_count():
            # This moves them to the oldest generation unsearched. The program's own frozen objects stay so.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
