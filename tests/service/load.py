"""A load of mixed requests on `reprieve serve`, each with the reply that it must get."""

import json
import random
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import httpx2
import psutil

import reprieve
from tests.generated import quota_cluster
from tests.programs import serving
from tests.shared import ROOT

REQUESTS, CLIENTS, WORKERS, BODY_MIB = 2000, 16, 2, 1
_SHARES = {"solve": 55, "check": 15, "batch": 5, "malformed": 20, "oversized": 5}


class Request(NamedTuple):
    kind: str
    path: str
    body: bytes
    status: int
    answer: object = None
    """What the library gives, where there is an answer."""


@dataclass
class Results:
    times: dict[str, list[float]]
    """Milliseconds, by kind of request."""
    wrong: list[str]
    memory_mb: list[float]
    """Of the server and its workers, after each quarter of the requests."""
    seconds: float


def load(folder, count=REQUESTS):
    dice, known = random.Random(0), [*_good(), *_bad()]
    by_kind = {kind: [each for each in known if each.kind == kind] for kind in _SHARES}
    requests = [dice.choice(by_kind[each]) for each in dice.choices([*_SHARES], [*_SHARES.values()], k=count)]
    results = Results({kind: [] for kind in _SHARES}, [], [], 0)
    unused = ssl.create_default_context()  # Each client would load the system's certificates anew.
    flags = f"--workers={WORKERS}", f"--max-body={BODY_MIB}"
    with serving(folder, *flags) as server, ThreadPoolExecutor(CLIENTS) as clients:

        def send(some):
            with httpx2.Client(base_url=server.url, timeout=90, trust_env=False, verify=unused) as client:
                for request in some:
                    start = time.perf_counter()
                    reply = client.post(request.path, content=request.body)
                    results.times[request.kind].append(1000 * (time.perf_counter() - start))
                    if reply.status_code != request.status or request.answer not in (None, reply.json()):
                        results.wrong.append(f"{request.kind}: {reply.status_code} {reply.text[:300]}")

        server.client.post(known[0].path, content=known[0].body)  # Waits for a worker to start.
        for quarter in range(4):
            shares = [requests[quarter::4][client::CLIENTS] for client in range(CLIENTS)]
            start = time.perf_counter()
            list(clients.map(send, shares))
            results.seconds += time.perf_counter() - start
            results.memory_mb.append(_memory_mb(server.process.pid))
    return results


def _memory_mb(pid):
    server = psutil.Process(pid)
    return sum(each.memory_info().rss for each in [server, *server.children()]) / 2**20


def _good():
    """Kueue clusters of 30 and 100 running Workloads, and the YuniKorn example."""
    dump = json.loads((ROOT / "examples/yunikorn-dump.json").read_text())
    options = [
        {},
        {"policy": "greedy"},
        {"objective": "least-lost-work"},
        {"protections": ["min-runtime=1h"]},
    ]
    for objects in [quota_cluster(30, 3, seed=1), quota_cluster(100, 6, seed=2), dump]:
        cluster = reprieve.from_objects(objects)
        names = cluster.pending()[:4]
        request = partial(_answered, objects, cluster)
        for name, each in zip(names, options, strict=False):
            yield request("solve", "/v1/solve", reprieve.solve, workload=name, **each)
            for plan in (reprieve.solve(cluster, name), reprieve.Proposal()):
                yield request("check", "/v1/check", reprieve.check, workload=name, plan=plan)
        yield request("batch", "/v1/solve-batch", reprieve.solve_batch, workloads=names[:1] + names[3:])


def _answered(objects, cluster, kind, path, function, **fields):
    body = json.dumps({"objects": objects, **fields}, default=lambda each: each.model_dump(mode="json"))
    return Request(kind, path, body.encode(), 200, function(cluster, **fields).model_dump(mode="json"))


def _bad():
    good = {"objects": quota_cluster(30, 3, seed=1), "workload": "no/such"}
    for body in [b"", b"\xff\xfe", json.dumps(good).encode()[:-9], b"[" * 100_000]:
        yield Request("malformed", "/v1/solve", body, 400)
    for change in [{}, {"objects": 7}, {"objects": [{"kind": "Workload"}]}, {"polcy": "x"}, {"policy": "x"}]:
        yield Request("malformed", "/v1/solve", json.dumps(good | change).encode(), 422)
    yield Request("oversized", "/v1/solve", b" " * (BODY_MIB * 2**20 + 1), 413)
    yield Request("oversized", "/v1/solve", json.dumps(good | {"time_limit": 1e6}).encode(), 413)
