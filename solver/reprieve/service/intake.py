"""This module checks a request before any work is done: its token, the queue and the size of its body."""

import asyncio
import hmac
import time
from base64 import b64decode
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reprieve.service.limits import Limits
from reprieve.service.replies import RefusalError, Reply

HEALTH = "/healthz"
_CLIENT_LEFT = 499
"""The status for a client that left before its reply, as in nginx. Only the metrics see it."""
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
"""The upper bounds, in seconds, of the histogram of reply times."""


def response_of(reply: Reply) -> Response:
    return Response(reply.body, reply.status, _ADVICE.get(reply.status), "application/json")


class Middleware:
    """This is the middleware that asks for the token, and counts and times each request."""

    def __init__(
        self, app: ASGIApp, token: str | None, routes: set[str], registry: CollectorRegistry
    ) -> None:
        self._app, self._token, self._routes = app, token, routes
        self._requests = Counter("reprieve_requests", "Replies sent", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "reprieve_request_seconds", "Time to the reply", ["route"], buckets=_BUCKETS, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, route = time.monotonic(), scope["path"] if scope["path"] in self._routes else "other"

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.monotonic() - started)
            await send(message)

        if route == HEALTH or self._admits(dict(scope["headers"]).get(b"authorization", b"")):
            return await self._app(scope, receive, counted)
        refusal = RefusalError(401, "this server needs the header `Authorization: Bearer TOKEN`")
        return await response_of(refusal.reply)(scope, receive, counted)

    def _admits(self, header: bytes) -> bool:
        """Whether the header has the token. kube-scheduler can give it only as a password in its URL."""
        if self._token is None:
            return True
        scheme, _, secret = header.partition(b" ")
        if scheme.lower() == b"basic":
            try:
                secret = b64decode(secret).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != b"bearer":
            return False
        return hmac.compare_digest(secret.strip(), self._token.encode())


class RequestLimit:
    """This is a limit on the requests that are in progress at once. Only the event loop may use it."""

    def __init__(self, most: int) -> None:
        self._most, self.taken = most, 0

    @contextmanager
    def one(self) -> Iterator[None]:
        if self.taken >= self._most:
            raise RefusalError(429, f"the queue is full, with {self._most} requests; try again later")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


async def body_of(request: Request, limits: Limits) -> bytes:
    """Refuse a large body by its stated length, or else as soon as it grows past the limit."""
    _require_small(int(request.headers.get("content-length", 0)), limits)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.upload_s):
            async for chunk in request.stream():
                body += chunk
                _require_small(len(body), limits)
    except TimeoutError:
        raise RefusalError(408, f"the body did not arrive within {limits.upload_s:g} seconds") from None
    except ClientDisconnect:
        raise RefusalError(400, "the client left before the end of its body") from None
    return bytes(body)


async def while_connected(request: Request, work: Coroutine[Any, Any, Reply]) -> Reply:
    """Give up work for a client that has left. The request's body must have been read."""
    answer, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
        if answer.done():
            return answer.result()
        raise RefusalError(_CLIENT_LEFT, "the client left before the reply")
    finally:
        answer.cancel()
        leaving.cancel()


def _require_small(size: int, limits: Limits) -> None:
    if size > limits.body_mib * 2**20:
        raise RefusalError(413, f"the body is larger than the limit of {limits.body_mib:g} MiB")
