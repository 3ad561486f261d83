"""Deadlines are moments of `time.monotonic`."""

import time


class OutOfTimeError(Exception):
    """The deadline passed in the middle of a step."""


def check_deadline(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise OutOfTimeError
