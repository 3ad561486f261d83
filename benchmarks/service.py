"""Load `reprieve serve` with mixed requests, and time the extender's search: `make bench-service`."""

import argparse
import json
import random
import ssl
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

import reprieve
from benchmarks.extender import searches
from benchmarks.generated import quota_cluster
from benchmarks.yardstick import timed, yardstick_ms
from tests.service.programs import serving

ROOT = Path(__file__).parents[1]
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=REQUESTS)
    with tempfile.TemporaryDirectory() as folder:
        results = load(Path(folder), parser.parse_args().requests)
    print("| Request | Count | Median ms | p95 ms | p99 ms |\n|---|--:|--:|--:|--:|")
    for kind, times in results.times.items():
        print(f"| {kind} | {len(times):,} | {_spread(times)} |")
    print(f"\n{results.seconds:.1f} s in all, with {len(results.wrong)} wrong replies.")
    print(f"Memory by quarter: {', '.join(f'{each:.0f}' for each in results.memory_mb)} MB.\n")
    print("| Nodes on offer | Pods on each | Median ms | p95 ms | p99 ms | Scheduler's victims | Ours |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for nodes, pods in [(100, 10), (100, 100), (1000, 10)]:
        times, theirs, ours = searches(nodes, pods)
        print(f"| {nodes:,} | {pods} | {_spread(times)} | {theirs} | {ours} |")
    print(f"\nOne yardstick is {yardstick_ms():.0f} ms.")
    if results.wrong:
        raise SystemExit(results.wrong[0])


def _spread(times):
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return " | ".join(f"{cuts[index]:.0f}" for index in (49, 94, 98))


def load(folder, count=REQUESTS):
    dice, known = random.Random(0), [*_good(), *_bad()]
    by_kind = {kind: [each for each in known if each.kind == kind] for kind in _SHARES}
    requests = [dice.choice(by_kind[each]) for each in dice.choices([*_SHARES], [*_SHARES.values()], k=count)]
    results = Results({kind: [] for kind in _SHARES}, [], [], 0)
    unused = ssl.create_default_context()  # Each client would load the system's certificates anew.
    flags = f"--workers={WORKERS}", f"--max-body={BODY_MIB}"
    with serving(folder, *flags) as server, ThreadPoolExecutor(CLIENTS) as clients:

        def send(some):
            with httpx.Client(base_url=server.url, timeout=90, trust_env=False, verify=unused) as client:
                for request in some:
                    reply, ms = timed(client.post, request.path, content=request.body)
                    results.times[request.kind].append(ms)
                    if reply.status_code != request.status or request.answer not in (None, reply.json()):
                        results.wrong.append(f"{request.kind}: {reply.status_code} {reply.text[:300]}")

        server.client.post(known[0].path, content=known[0].body)  # Waits for a worker to start.
        for quarter in range(4):
            shares = [requests[quarter::4][client::CLIENTS] for client in range(CLIENTS)]
            results.seconds += timed(list, clients.map(send, shares))[1] / 1000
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


if __name__ == "__main__":
    main()
