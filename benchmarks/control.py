"""The controller on a real API server with 10,000 Workloads and 100 changes a second: delay and memory.

This plays Kueue's part: it writes a signal, and afterwards undoes the evictions.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from threading import Event, Thread

import psutil

import reprieve
from benchmarks.generated import quota_cluster
from benchmarks.yardstick import yardstick_ms
from reprieve.client.apiserver import ApiServer, Resource
from reprieve.kueue.eviction import stamp
from tests import builders as b
from tests.controller.real_kueue import MERGE
from tests.controller.site import Plane, Site
from tests.controller.stand_in import StandIn, condition, definitions
from tests.service.control_plane import definition
from tests.service.programs import until

WORKLOADS = Resource("Workload", b.API, "workloads")


def populate(site, objects):
    """Without the status subresource, one request creates a running Workload."""
    site.add([each for each in objects if each["kind"] != "Workload"])
    workloads = [each for each in objects if each["kind"] == "Workload"]
    site.plane.replace(definition("Workload"))
    time.sleep(2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(site.plane.create, workloads))
    site.plane.replace(definitions()[0])
    until(lambda: site.plane.client.get(f"{site.address(workloads[0])}/status").is_success)


def churn(site, running, rate, stop, done):
    """Each change is a new checkpoint, which alters what an eviction would cost."""
    dice, started = random.Random(id(done)), time.monotonic()
    while not stop.wait(max(0, started + len(done) / rate - time.monotonic())):
        patch = {"metadata": {"annotations": {"reprieve/last-checkpoint": stamp(datetime.now(UTC))}}}
        site.plane.send("PATCH", site.address(dice.choice(running)), patch, headers=MERGE)
        done.append(None)


def watch_evictions(site, stop, seen):
    version = site.plane.send("GET", WORKLOADS.path, params={"limit": 1})["metadata"]["resourceVersion"]
    with closing(ApiServer(str(site.plane.kubeconfig()), None)) as server:
        for event in server.follow(WORKLOADS, stop, version, watch_s=2):
            if condition(event.manifest, "Evicted"):
                seen.append(time.monotonic())


def trial(site, controller, cluster, name, refused, seen):
    """Return the record, and the milliseconds from sending the signal to seeing the first eviction."""
    preemptor, before = cluster.source("Workload", name), len(controller.records())
    signal = b.condition("QuotaReserved") | {"status": "False", "message": StandIn.refused.format(refused)}
    seen.clear()
    sent = time.monotonic()
    site.plane.send(
        "PATCH", f"{site.address(preemptor)}/status", {"status": {"conditions": [signal]}}, headers=MERGE
    )
    time.sleep(0.5)
    record = controller.until(lambda: controller.records()[before:])[0]
    elapsed = (until(lambda: seen)[0] - sent) * 1000 if record["victims"] else None
    site.plane.delete(preemptor)
    for victim in (cluster.source("Workload", each) for each in record["victims"]):
        site.plane.send(
            "PATCH", f"{site.address(victim)}/status", {"status": victim["status"]}, headers=MERGE
        )
    site.plane.create(preemptor)
    time.sleep(0.5)
    return record, elapsed


def measure(site, objects, seconds, rate):
    cluster = reprieve.from_objects(objects)
    plans = (reprieve.solve(cluster, name, policy="greedy") for name in cluster.pending())
    signals = [(each.workload, len(each.victims)) for each in plans if each.outcome == "preempt"]
    started = time.monotonic()
    controller = site.control("--max-evictions-per-minute=100000")
    start_s, process = time.monotonic() - started, psutil.Process(controller.process.pid)

    stop, seen, changes = Event(), [], [[] for _ in range(4)]
    running = [each for each in objects if "status" in each]
    threads = [Thread(target=churn, args=(site, running, rate / 4, stop, each)) for each in changes]
    threads.append(Thread(target=watch_evictions, args=(site, stop, seen)))
    for each in threads:
        each.start()
    trials, memory, started, cpu = [], [], time.monotonic(), sum(process.cpu_times()[:2])
    try:
        for name, refused in cycle(signals):
            trials.append(trial(site, controller, cluster, name, refused, seen))
            memory.append(process.memory_info().rss / 2**20)
            if (elapsed := time.monotonic() - started) > seconds:
                break
    finally:
        stop.set()
        for each in threads:
            each.join()
    outside = sorted(ms for _, ms in trials if ms)
    return {
        "workloads": len(running),
        "seconds": round(elapsed),
        "changes_a_second": round(sum(map(len, changes)) / elapsed),
        "answers": Counter(record["reason"] or record["action"] for record, _ in trials),
        "signal_to_first_eviction_ms": {
            "median": round(statistics.median(outside)),
            "p90": round(outside[int(0.9 * len(outside))]),
            "slowest": round(outside[-1]),
        },
        "own_median_ms": round(1000 * statistics.median(record["decision_s"] for record, _ in trials)),
        "memory_mb_by_fifth": [round(memory[(len(memory) - 1) * each // 5]) for each in range(6)],
        "cores": round((sum(process.cpu_times()[:2]) - cpu) / elapsed, 2),
        "start_s": round(start_s, 1),
        "yardstick_ms": round(yardstick_ms()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--rate", type=float, default=100, help="changes a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Site(Plane(Path(folder), stack), Path(folder))
        stack.enter_context(site.stack)
        b.NOW = datetime.now(UTC).replace(microsecond=0)
        objects = quota_cluster(options.workloads, max(4, options.workloads // 100), seed=0)
        populate(site, objects)
        print(json.dumps(measure(site, objects, options.seconds, options.rate), indent=1))


if __name__ == "__main__":
    main()
