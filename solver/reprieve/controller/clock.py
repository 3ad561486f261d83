"""The controller tells the time by the API server. Our own wall clock is never read, so it may be wrong."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from reprieve.client.apiserver import ApiError, ApiServer

_SET_BACK_S = 3.0
"""A `Date` header that is this much earlier than expected means that the server's clock was set back."""


class Clock:
    """The controller's only source of time: dates by the API server, and `ticks` for durations."""

    def __init__(self, server: ApiServer, ticks: Callable[[], float] = time.monotonic) -> None:
        self._server, self.ticks = server, ticks
        self._offset: float | None = None

    def now(self) -> datetime:
        """Each `Date` header is a lower bound, so the highest is best, unless the clock was set back."""
        if self._server.clock is None:
            raise ApiError(f"{self._server.address}: its answers have no Date header to set deadlines by")
        date, heard = self._server.clock
        offset = date.timestamp() - heard
        if self._offset is None or not self._offset - _SET_BACK_S < offset < self._offset:
            self._offset = offset
        return datetime.fromtimestamp(self.ticks() + self._offset, UTC)

    def second(self) -> datetime:
        """Kubernetes keeps times in whole seconds."""
        return self.now().replace(microsecond=0)
