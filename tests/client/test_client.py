"""The client behaves like kubectl when a server is busy, fails or refuses."""

import time
from email.utils import formatdate
from threading import Event

import pytest

from reprieve.client.apiserver import NODES, ApiError, ApiServer
from tests.client.small_server import Answer, SmallServer, in_turn, kubeconfig


class Pauses(Event):
    """Notes each pause in place of taking it, and stops after a number of them."""

    def __init__(self, most):
        super().__init__()
        self.taken, self._most = [], most

    def wait(self, timeout=None):
        self.taken += [timeout] * bool(timeout)
        return len(self.taken) >= self._most


@pytest.fixture
def connect(stack, tmp_path):
    def connected(script):
        server = stack.enter_context(SmallServer(script))
        return ApiServer(kubeconfig(tmp_path / "config", server.url), None), server.seen

    return connected


def busy(code, wait):
    return Answer(code, {"message": "busy"}, [("Retry-After", wait)])


def watches(*answers):
    script = in_turn(*answers)
    return lambda request: script(request) if "watch=true" in request.path else Answer()


def broken(code, **more):
    return Answer(200, {"type": "ERROR", "object": {"code": code, "message": "broken", **more}})


def test_a_read_waits_as_long_as_the_server_asks(connect):
    client, seen = connect(in_turn(busy(429, "1"), Answer()))
    assert client.items(NODES, dict) == []
    assert len(seen) == 2 and seen[1].at - seen[0].at >= 1


@pytest.mark.parametrize("code", [429, 503])
def test_the_wait_may_be_seconds_or_a_date(connect, code):
    client, _ = connect(in_turn(busy(code, "3"), busy(code, formatdate(time.time() + 40)), Answer()))
    assert client.get("/", stop=(pauses := Pauses(9)))
    assert pauses.taken == [3, pytest.approx(35, abs=5)]


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(busy(429, "1"), 11), (busy(429, "3600"), 1), (Answer(503), 1), (busy(403, "1"), 1)],
)
def test_patience_ends(connect, answer, requests):
    client, seen = connect(in_turn(answer))
    with pytest.raises(ApiError, match=f"HTTP {answer.code}"):
        client.get("/", stop=Pauses(99))
    assert len(seen) == requests


def test_a_write_is_never_repeated(connect):
    client, seen = connect(in_turn(busy(429, "5"), Answer()))
    with pytest.raises(ApiError) as caught:
        client.send("PATCH", "/", {})
    assert (caught.value.code, caught.value.retry_after, len(seen)) == (429, 5, 1)


@pytest.mark.parametrize("answer", [Answer(500), broken(500), broken(410), broken("x")])
def test_a_watch_that_keeps_failing_backs_off(connect, answer):
    """After a 410 the list works, which must not reset the pause."""
    client, _ = connect(watches(answer))
    list(client.follow(NODES, pauses := Pauses(8)))
    assert pauses.taken == [0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10]


def test_a_watch_heeds_retry_after_and_recovers(connect):
    added = Answer(200, {"type": "ADDED", "object": {"metadata": {"resourceVersion": "8"}}})
    later = broken(429, details={"retryAfterSeconds": 7})
    client, seen = connect(watches(busy(429, "20"), later, added, Answer(500)))
    pauses = Pauses(4)
    events = [each.what for each in client.follow(NODES, pauses)]
    assert pauses.taken == [20, 7, 1, 0.2]
    assert events == ["list", "listed", "cut", "cut", "ADDED", "alive", "cut"]
    assert "resourceVersion=8" in seen[-1].path


@pytest.mark.parametrize("answer", [Answer(401), Answer(403), broken(401), broken(403)])
def test_a_refused_watch_stops_and_says_why(connect, answer):
    client, seen = connect(watches(answer))
    with pytest.raises(ApiError, match=r"stopped following nodes: .*HTTP 40[13]: .*(credentials|roles)"):
        list(client.follow(NODES, Pauses(99)))
    assert len(seen) == 3


def test_a_server_that_restarts_may_refuse_for_a_while(connect):
    client, _ = connect(watches(Answer(503), *[Answer(403)] * 3, Answer(200, {"type": "BOOKMARK"})))
    assert [each.what for each in client.follow(NODES, Pauses(5))][-1] == "alive"
