"""Lists, watches and writes the objects of a Kubernetes API server. Only `send` can change anything."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple, TypeVar

from reprieve.client.kubeconfig import Login
from reprieve.history.changes import mapping
from reprieve_models import InputError

Manifest = dict[str, Any]
_T = TypeVar("_T")

PAGE = 500
"""The most objects in one page of a list."""
WATCH_S = 30
"""The longest that one watch lasts. The server then ends it, so a silent connection is known to be dead."""
_FIRST_WATCH_S = 2
"""The longest that the first watch lasts, and the first after a failure, so that its success shows soon."""
_GRACE_S = 15
"""The longest wait for a watch to begin, or to end after its time is up."""
_LONGEST_PAUSE_S = 10.0
"""The longest pause between two tries of a watch, unless the server asks for more."""
_FIRST_PAUSE_S = 0.2
"""The shortest pause after a failure."""
_HEALTHY_S = 5
"""How long a watch must have lasted for the pauses after its failure to start again from the shortest."""
_LIST_ATTEMPTS = 3
"""The most times that a list is begun, if its pages keep expiring."""
_RETRIES = 10
"""The most times that a read is repeated because the server asked us to wait."""
_LONGEST_RETRY_AFTER_S = 300
"""The longest pause of a watch that the server can ask for with `Retry-After`."""
_CONFIRM_S = 2.0
"""The longest pause before the second try, which confirms a 401 or 403."""
_OUTAGES = (0, 502, 503, 504)
_RESTART_S = 10
"""How long a 401 or 403 is excused after an outage.

A server that has just started refuses everybody until it has read the roles.
"""
_HINTS = {
    401: " (the credentials are wrong or have expired)",
    403: " (examples/deploy/rbac.yaml has the roles)",
}


class ApiError(InputError):
    """A request that failed. `code` is the HTTP status, or 0 if the server could not be reached."""

    def __init__(self, message: str, code: int = 0, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""


@dataclass(frozen=True)
class Resource:
    """A collection of objects of one kind in the API, perhaps narrowed by namespace and selectors."""

    kind: str
    api_version: str
    plural: str
    namespace: str = ""
    fields: str = ""
    """A field selector."""
    labels: str = ""
    """A label selector."""

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{self.namespace}/" if self.namespace else ""
        return f"/{root}/{self.api_version}/{scope}{self.plural}"

    @property
    def query(self) -> dict[str, str]:
        selectors = {"fieldSelector": self.fields, "labelSelector": self.labels}
        return {name: selector for name, selector in selectors.items() if selector}


NODES = Resource("Node", "v1", "nodes")
PODS = Resource("Pod", "v1", "pods", fields="status.phase!=Succeeded,status.phase!=Failed")

What = Literal["list", "item", "listed", "ADDED", "MODIFIED", "DELETED", "alive", "cut", "gap"]


class WatchEvent(NamedTuple):
    """One step in following a kind: a part of a list, a change from a watch, or a break in the watch.

    A list is `list`, each `item`, then `listed`; one that breaks off starts again. After `cut` the
    watch goes on from where it was, and loses nothing. After `gap` it cannot, and a list follows.
    """

    what: What
    version: str = ""
    """Where to go on from. Empty when a list is due."""
    manifest: Mapping[str, Any] = {}
    why: str = ""


class ApiServer:
    """A client for one Kubernetes API server. Threads may share it."""

    def __init__(
        self,
        kubeconfig: str | None,
        context: str | None,
        in_cluster: bool = False,
        *,
        current: bool = False,
        as_user: str | None = None,
        as_groups: Sequence[str] | None = None,
    ) -> None:
        """The arguments are those of `Login`."""
        try:
            from reprieve.client.transport import Transport
        except ImportError:
            raise InputError('a live cluster needs the extra `cluster`: pip install ".[cluster]"') from None
        target = Login(kubeconfig, context, in_cluster, current, as_user, as_groups or ()).target()
        self._transport = Transport(target)
        self.address = self._transport.address
        self.namespace = target.namespace
        """That of the context, or of the pod."""
        self.longest_wait = math.inf
        """Seconds. A caller that cannot wait, such as a shell's completion, lowers it for every read."""
        self.clock: tuple[datetime, float] | None = None
        """The `Date` of the last response, in whole seconds, and `time.monotonic()` when it came."""

    def close(self) -> None:
        self._transport.close()

    def log_in(self) -> None:
        """Get the credentials now. A plug-in may need the terminal for that."""
        self._transport.credential()

    def get(
        self,
        path: str,
        query: Mapping[str, str] | None = None,
        seconds: float = 60,
        stop: threading.Event | None = None,
    ) -> Manifest:
        """Read, and wait as long as a busy server asks, for at most `seconds` in all."""
        seconds = min(seconds, self.longest_wait)
        return self._retried(
            lambda: self.send("GET", path, None, query=query, seconds=seconds), seconds, stop
        )

    def send(
        self,
        method: str,
        path: str,
        body: Any,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        seconds: float = 5,
    ) -> Manifest:
        """Make one request, and never a second: the caller has deadlines."""
        content = None if body is None else (content_type, json.dumps(body).encode())
        with self._opened(path, query or {}, seconds, method, content) as chunks:
            text = b"".join(chunks)
        return self._parsed(text) if text or method == "GET" else {}

    def items(
        self, resource: Resource, keep: Callable[[Mapping[str, Any]], _T], seconds: float = 60
    ) -> list[_T]:
        """Return what is kept of each object. The pages expire together, so a slow list starts again."""
        attempts = _LIST_ATTEMPTS
        while True:
            try:
                return [keep(each.manifest) for each in self._list(resource, seconds) if each.what == "item"]
            except ApiError as error:
                attempts -= 1
                if error.code != 410 or not attempts:
                    raise

    def require_watch(self, resource: Resource) -> None:
        """Fail now if the server will never let us follow this kind."""
        version = version_of(self.get(resource.path, resource.query | {"limit": "1"}))

        def begin() -> None:
            with self._opened(resource.path, _watch_query(resource, version, 1), _GRACE_S):
                pass

        self._retried(begin, 60)

    def follow(
        self,
        resource: Resource,
        stop: threading.Event,
        version: str = "",
        *,
        watch_s: int = WATCH_S,
        longest_pause_s: float = _LONGEST_PAUSE_S,
    ) -> Iterator[WatchEvent]:
        """List a kind unless there is a version to go on from, then watch it until told to stop.

        Each failure in a row doubles the pause. A 401 or 403 that a second try confirms is raised.
        """
        first = min(watch_s, _FIRST_WATCH_S)
        pause, backoff, seconds = 0.0, 0.0, first
        last_code, excused_until = None, 0.0
        while not stop.wait(pause):
            started, is_watch = time.monotonic(), bool(version)
            try:
                for event in (
                    self._watch(resource, version, seconds) if version else self._list(resource, 60, stop)
                ):
                    version = event.version
                    yield event
            except ApiError as error:
                now, is_refused = time.monotonic(), error.code in (401, 403)
                if is_refused and last_code in _OUTAGES:
                    excused_until = now + _RESTART_S
                elif is_refused and last_code in (401, 403) and now > excused_until:
                    raise ApiError(f"stopped following {resource.plural}: {error}", error.code) from error
                version = "" if error.code == 410 else version
                yield WatchEvent("gap" if error.code == 410 else "cut", version, why=str(error))
                had_worked = is_watch and now - started > _HEALTHY_S
                backoff = min(2 * backoff if backoff and not had_worked else _FIRST_PAUSE_S, longest_pause_s)
                pause = max(backoff, min(error.retry_after or 0, _LONGEST_RETRY_AFTER_S))
                pause = min(pause, _CONFIRM_S) if is_refused else pause
                last_code, seconds = error.code, first
            else:
                # A list that works says nothing of the watch after it, so the back-off stays.
                is_brief = time.monotonic() - started < 0.9
                pause = min(1.0, longest_pause_s) if is_brief and (is_watch or not version) else 0.0
                if is_watch:
                    backoff, last_code = 0.0, None
                seconds = watch_s

    def _retried(self, request: Callable[[], _T], seconds: float, stop: threading.Event | None = None) -> _T:
        """Repeat a request that the server put off. After a 401, one more try may have a fresh token."""
        retries, may_renew = _RETRIES, True
        while True:
            try:
                return request()
            except ApiError as error:
                if error.code == 401 and may_renew:
                    may_renew = False
                    continue
                wait = error.retry_after
                if wait is None or wait > seconds or not retries or (stop or threading.Event()).wait(wait):
                    raise
                retries, seconds = retries - 1, seconds - wait

    def _list(
        self, resource: Resource, seconds: float = 60, stop: threading.Event | None = None
    ) -> Iterator[WatchEvent]:
        query = resource.query | {"limit": str(PAGE)}
        page = self.get(resource.path, query, seconds, stop)
        yield WatchEvent("list")
        while True:
            for item in page.get("items") or ():
                yield WatchEvent(
                    "item", "", {"apiVersion": resource.api_version, "kind": resource.kind, **item}
                )
            if not (token := mapping(page.get("metadata")).get("continue")):
                break
            page = self.get(resource.path, query | {"continue": token}, seconds, stop)
        yield WatchEvent("listed", version_of(page))

    def _watch(self, resource: Resource, version: str, seconds: int) -> Iterator[WatchEvent]:
        query = _watch_query(resource, version, seconds)
        with self._opened(resource.path, query, seconds + min(seconds + 2, _GRACE_S)) as chunks:
            for event in map(self._parsed, _lines(chunks)):
                what, manifest = event.get("type"), mapping(event.get("object"))
                if what == "ERROR":
                    raise self._broken_watch(resource, manifest)
                version = version_of(manifest) or version
                if what in ("ADDED", "MODIFIED", "DELETED"):
                    yield WatchEvent(what, version, manifest)
                elif what == "BOOKMARK":
                    yield WatchEvent("alive", version)
        yield WatchEvent("alive", version)

    @contextmanager
    def _opened(
        self,
        path: str,
        query: Mapping[str, str],
        seconds: float,
        method: str = "GET",
        body: tuple[str, bytes] | None = None,
    ) -> Iterator[Iterator[bytes]]:
        from reprieve.client.transport import Unreachable

        try:
            with self._transport.exchange(method, path, query, seconds, body) as response:
                if date := _date(response.headers.get("Date", "")):
                    self.clock = date, time.monotonic()
                if not response.is_success:
                    wait = _retry_after(response.status_code, response.headers.get("Retry-After", ""), date)
                    raise self._refusal(response.status_code, response.read(), path, method, wait)
                yield response.iter_bytes()
        except ApiError:
            raise
        except (Unreachable, InputError) as error:
            raise ApiError(f"{self.address}: {error}") from error

    def _refusal(self, code: int, body: bytes, path: str, method: str, wait: float | None) -> ApiError:
        try:
            message = str(self._parsed(body).get("message") or "no reason given")
        except ApiError:
            message = "no reason given"
        if method == "GET":
            message = message[:300] + _HINTS.get(code, "") + (f" (asked to wait {wait:g} s)" if wait else "")
        return ApiError(f"{self.address}{path}: HTTP {code}: {message}", code, wait)

    def _broken_watch(self, resource: Resource, status: Mapping[str, Any]) -> ApiError:
        """Translate a watch's ERROR event. A version too new, as after a restore, counts as 410."""
        code, details = status.get("code"), mapping(status.get("details"))
        code, wait = code if isinstance(code, int) else 0, details.get("retryAfterSeconds")
        message = f"{self.address}{resource.path}: HTTP {code}: {status.get('message')}{_HINTS.get(code, '')}"
        is_lost = "Too large resource version" in message
        return ApiError(message, 410 if is_lost else code, wait if isinstance(wait, int) else None)

    def _parsed(self, text: bytes) -> Manifest:
        try:
            found = json.loads(text)
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise ApiError(f"{self.address}: the answer is not JSON from a Kubernetes API server")
        return found


def _date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC)
    return None


def _retry_after(code: int, header: str, now: datetime | None) -> float | None:
    """Return the seconds to wait before a retry, or None for no retry. A 429 is always tried again."""
    if code != 429 and code < 500:
        return None
    if header.isascii() and header.isdecimal():
        return max(float(header), _FIRST_PAUSE_S)
    if date := _date(header):
        return max((date - (now or datetime.now(UTC))).total_seconds(), _FIRST_PAUSE_S)
    return 1.0 if code == 429 else None


def version_of(manifest: Mapping[str, Any]) -> str:
    return str(mapping(manifest.get("metadata")).get("resourceVersion") or "")


def _watch_query(resource: Resource, version: str, seconds: int) -> dict[str, str]:
    watch = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
    return resource.query | watch | {"resourceVersion": version}


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split a stream at newlines only. The HTTP client also breaks at U+0085, which JSON allows."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
