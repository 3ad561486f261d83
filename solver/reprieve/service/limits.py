"""This module says how much a server takes on. docs/plugins.md states the same limits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """These are a server's limits on the number, the size and the time of requests."""

    workers: int = 1
    queue: int = 32
    """Requests that may be uploading or waiting, beyond one for each worker."""
    body_mib: float = 32
    """The largest body of a request."""
    seconds: float = 60
    """The largest `time_limit`."""
    overrun_s: float = 30
    """What a worker gets on top of that, to read the objects and to check its plan."""
    waiting_s: float = 60
    """How long a request may wait for a worker."""
    header_s: float = 10
    """How long a connection may go without sending a whole header."""
    upload_s: float = 30
    """How long a body may take to arrive."""
