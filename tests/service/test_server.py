"""`reprieve serve` as a process: its limits, its locks and its end."""

import asyncio
import json
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import psutil
import pytest

from reprieve.service.limits import Limits
from reprieve.service.replies import RefusalError
from reprieve.service.workers import WorkerPool
from tests.programs import certificate, metric, reprieve, serving, until
from tests.service.test_questions import ASK

PLUG_IN = """
import pathlib, time

class Slow:
    name = "slow"

    def propose(self, situation):
        here = pathlib.Path(__file__).parent
        (here / "started").touch()
        while not (here / "go").exists():
            time.sleep(0.02)
        return situation.greedy
"""
SLOW = ASK | {"policy": "slow"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An installed policy that works until the file `go` appears."""
    (info := tmp_path / "slow-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: slow\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[reprieve.policies]\nslow = slow_policy:Slow\n")
    (tmp_path / "slow_policy.py").write_text(PLUG_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    (tmp_path / "go").touch()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("serve"), "--max-body=0.1") as server:
        yield server


def test_it_answers_on_the_loopback_address_alone(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert server.client.get("/healthz").json() == {"status": "ok"}
    assert server.client.post("/v1/solve", json=ASK).json()["victims"][0]["name"] == "team/big"
    assert server.client.post("/extender/preempt", json={}).status_code == 404
    assert metric(server, "reprieve_requests_total", route="/v1/solve", status="200")
    assert metric(server, "reprieve_requests_total", route="other") == 1


def test_the_openapi_document_is_whole(server):
    reply = server.client.get("/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) == schemas.keys()
    assert schemas["Solve"]["required"] == ["workload"]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_grows(server):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60) as line:
        line.sendall(b"POST /v1/solve HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000\r\n\r\n")
        assert line.recv(12) == b"HTTP/1.1 413"
    assert server.client.post("/v1/solve", content=iter([b" " * 50_000] * 3)).status_code == 413


def test_a_slow_solve_blocks_nothing_else_and_outlives_sigterm(site):
    with serving(site, "--max-queue=1") as server, ThreadPoolExecutor(2) as threads:
        running = threads.submit(server.client.post, "/v1/solve", json=SLOW)
        server.until((site / "started").exists)
        queued = threads.submit(server.client.post, "/v1/solve", json=ASK)
        server.until(lambda: metric(server, "reprieve_requests_in_progress") == 2)
        refused = server.client.post("/v1/solve", json=ASK)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert server.client.get("/healthz").status_code == 200

        family = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children()]
        for each in family:
            each.terminate()
        until(lambda: all(each.status != psutil.CONN_LISTEN for each in family[0].net_connections()))
        (site / "go").touch()
        assert [each.result().json()["produced_by"] for each in (running, queued)] == ["slow", "optimal"]
        assert server.process.wait(60) == 0
        until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
        assert "Traceback" not in server.log


def test_a_worker_that_dies_is_replaced(site):
    with serving(site) as server, ThreadPoolExecutor(1) as threads:
        running = threads.submit(server.client.post, "/v1/solve", json=SLOW)
        server.until((site / "started").exists)
        (worker,) = [
            each
            for each in psutil.Process(server.process.pid).children()
            if "spawn_main" in str(each.cmdline())
        ]
        worker.kill()
        assert running.result().status_code == 503
        assert server.client.post("/v1/solve", json=ASK).status_code == 200


def test_work_and_waiting_both_have_an_end(site):
    async def ask_twice(pool):
        asked = [pool.reply_to("solve", json.dumps(SLOW).encode()) for _ in range(2)]
        return await asyncio.gather(*asked, return_exceptions=True)

    with closing(WorkerPool(Limits(seconds=0.1, overrun_s=1, waiting_s=0.01))) as pool:
        ended, waited = asyncio.run(ask_twice(pool))
    assert isinstance(waited, RefusalError)
    assert (ended.status, waited.reply.status) == (413, 429)


def test_tls_a_client_certificate_and_a_token(tmp_path):
    (cert, key), client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    known, unknown = (ssl.create_default_context(cafile=cert) for _ in range(2))
    known.load_cert_chain(*client)
    flags = f"--tls-cert={cert}", f"--tls-key={key}", f"--tls-client-ca={client[0]}"
    with serving(tmp_path, *flags, f"--token-file={tmp_path / 'token'}", verify=known) as server:
        for header, status in [
            ("Bearer sesame", 200),
            ("Bearer sesam", 401),
            ("sesame", 401),
            ("Basic ?=a", 401),
        ]:
            assert (
                server.client.post("/v1/solve", json=ASK, headers={"Authorization": header}).status_code
                == status
            )
        assert [server.client.get(path).status_code for path in ("/healthz", "/metrics")] == [200, 401]
        with pytest.raises(httpx2.TransportError):
            httpx2.get(f"{server.url}/healthz", verify=unknown, trust_env=False)


def test_bad_flags_are_named(tmp_path, server):
    (empty := tmp_path / "empty").touch()
    for flags, words in [
        ([f"--port={server.client.base_url.port}"], "already in use"),
        ([f"--token-file={empty}"], "expected one word"),
        ([f"--tls-cert={empty}", f"--tls-key={empty}"], "TLS needs certificates"),
        (["--extender=active"], "name the cluster"),
    ]:
        done = reprieve(tmp_path, "serve", "--port=0", "--workers=1", *flags)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)
