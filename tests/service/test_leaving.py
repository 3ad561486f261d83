"""Clients that leave, or never speak."""

import json
import socket
import sys
from contextlib import ExitStack

from tests.programs import Program, metric, serving, until
from tests.service.test_questions import ASK
from tests.service.test_server import SLOW, site  # noqa: F401 (a fixture)

IMPATIENT = """
from reprieve.service.limits import Limits
from reprieve.service.server import Access, serve

serve(Access("127.0.0.1", 0), Limits(header_s=1))
"""


def request(body):
    text = json.dumps(body).encode()
    return b"POST /v1/solve HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%b" % (len(text), text)


def test_nobody_waits_for_the_requests_of_clients_that_have_left(site):  # noqa: F811
    """The slow policy would never return, as the file `go` never appears."""
    with serving(site) as server:
        with ExitStack() as stack:
            for _ in range(4):
                line = stack.enter_context(
                    socket.create_connection(("127.0.0.1", server.client.base_url.port))
                )
                line.sendall(request(SLOW))
            server.until((site / "started").exists)
            until(lambda: metric(server, "reprieve_requests_in_progress") == 4)
            (site / "started").unlink()
        until(lambda: metric(server, "reprieve_requests_total", status="499") == 4)
        assert server.client.post("/v1/solve", json=ASK).json()["outcome"] == "preempt"
        assert not (site / "started").exists() and "Traceback" not in server.log


def test_a_connection_without_a_whole_header_is_closed_but_a_slow_answer_is_not(site):  # noqa: F811
    with Program(site, "serve", sys.executable, "-c", IMPATIENT) as server, ExitStack() as stack:
        address = "127.0.0.1", int(server.said(r"serving on \S+:(\d+)\n")[1])
        patient = stack.enter_context(socket.create_connection(address, timeout=60))
        patient.sendall(request(SLOW))
        health = b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n"
        for sent in [b"", b"POST /v1/solve HTTP/1.1\r\nHo", health + b"GET /hea"]:
            with socket.create_connection(address, timeout=60) as line:
                line.sendall(sent)
                assert line.makefile("rb").read().count(b"200 OK") == sent.count(health)
        (site / "go").touch()
        assert patient.recv(12) == b"HTTP/1.1 200"
        assert server.stop() == 0
