"""This module stops a search at its deadline, which is a moment of `time.monotonic`."""

import time


class OutOfTimeError(Exception):
    """The error that ends a step of the search when its deadline has passed."""


def check_deadline(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise OutOfTimeError
