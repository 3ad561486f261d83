"""This module puts a deadline on each request's header.

uvicorn has none, so a silent client could hold a socket for ever.
"""

from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol


def with_header_deadline(seconds: float) -> type[H11Protocol]:
    """Return a protocol for uvicorn that closes a connection which goes this long without a whole header."""

    class Protocol(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._header_timer = self.loop.call_later(seconds, self._close_if_idle)

        def on_response_complete(self) -> None:
            self._header_timer.cancel()
            self._header_timer = self.loop.call_later(seconds, self._close_if_idle)
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._header_timer.cancel()
            super().connection_lost(exc)

        def _close_if_idle(self) -> None:
            if self.cycle is None or self.cycle.response_complete:
                self.transport.close()

    return Protocol
