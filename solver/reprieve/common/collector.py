"""Python's cycle collector, kept from searching objects that are made in bulk and have no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")
_BULK = 50_000
_kept: list[object] = []
_kept.append(_kept)


def kept_to_the_end(value: _T) -> _T:
    """Spare a command the freeing of a large value: it hangs on a cycle, which the exit leaves."""
    _kept.append(value)
    return value


@contextmanager
def collector_paused(bulk: int = _BULK) -> Iterator[None]:
    """If more than `bulk` objects are made meanwhile, they are taken to be there to stay."""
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
