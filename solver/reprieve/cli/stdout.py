"""Turns a failed write to standard output into a message and an exit status of its own.

Python would exit with 1, which here means that `--fail-on` found something.
"""

import io
import sys
from typing import Any

from reprieve_models import InputError

_READER_LEFT = 141
"""What a shell reports for a program that SIGPIPE ended."""


class _Descriptor(io.FileIO):
    """The file behind standard output. It raises on the first failed write, and drops all later ones."""

    _has_failed = False

    def write(self, data: Any, /) -> int:
        if self._has_failed:
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self._has_failed = True
            if isinstance(error, BrokenPipeError):
                raise SystemExit(_READER_LEFT) from None
            raise InputError(error.strerror, file="standard output") from error


def guard_stdout() -> None:
    """Replace standard output with a guarded one, unless a host program has replaced it already."""
    old = sys.stdout
    if old is sys.__stdout__ and isinstance(old, io.TextIOWrapper):
        old.reconfigure(errors="backslashreplace")
        if isinstance(getattr(old.buffer, "raw", old.buffer), io.FileIO):
            buffer = io.BufferedWriter(_Descriptor(old.fileno(), "w", closefd=False))
            is_prompt = old.line_buffering or old.write_through
            sys.stdout = io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=is_prompt)
