"""The controller on a real API server with 10,000 Workloads and 100 changes a second: delay and memory.

This plays Kueue's part: it writes a signal, and afterwards undoes the evictions.
"""

import argparse
import json
import os
import random
import ssl
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from http.client import HTTPSConnection
from itertools import cycle
from pathlib import Path
from threading import Event, Thread

import psutil

import reprieve
from benchmarks.yardstick import yardstick_ms
from reprieve.client.apiserver import Resource
from reprieve.kueue.api.eviction import stamp
from reprieve.kueue.api.marks import CHOSEN
from tests import builders as b
from tests.control_plane import ADMIN, definition
from tests.controller.real_kueue import MERGE
from tests.controller.site import Plane, Site
from tests.controller.stand_in import Scheduler, definitions
from tests.generated import quota_cluster
from tests.programs import until

WORKLOADS = Resource("Workload", b.API, "workloads")
SIGNAL = "failed, will retry"
LOGIN = {"Authorization": f"Bearer {ADMIN}"}


def populate(site, objects):
    """Without the status subresource, one request creates a running Workload."""
    site.add([each for each in objects if each["kind"] != "Workload"])
    workloads = [each for each in objects if each["kind"] == "Workload"]
    site.plane.replace(definition("Workload"))
    time.sleep(2)
    with ThreadPoolExecutor(4) as pool:
        created = [each for [each] in pool.map(site.plane.create, workloads)]
    for ours, stored in zip(workloads, created, strict=True):
        ours["metadata"]["uid"] = stored["metadata"]["uid"]  # Kueue breaks ties by it.
    site.plane.replace(definitions()[0])
    time.sleep(2)  # The API server may drop a request while it changes over.
    until(lambda: site.plane.client.get(f"{site.address(workloads[0])}/status").is_success)


def connected(site):
    """This client costs a tenth of the tests' own, and the machine's cores are shared."""
    trust = ssl.create_default_context(cafile=site.plane.cert)
    return HTTPSConnection("127.0.0.1", site.plane.port, context=trust)


def churn(site, running, rate, stop, done):
    """Each change is a new checkpoint, which alters what an eviction would cost."""
    dice, started = random.Random(id(done)), time.monotonic()
    connection = connected(site)
    while not stop.wait(max(0, started + len(done) / rate - time.monotonic())):
        patch = {"metadata": {"annotations": {"reprieve/last-checkpoint": stamp(datetime.now(UTC))}}}
        connection.request("PATCH", site.address(dice.choice(running)), json.dumps(patch), LOGIN | MERGE)
        with connection.getresponse() as answer:
            done.append(len(answer.read()))
            if answer.status != 200:
                raise RuntimeError(f"a change got HTTP {answer.status}")


def watch(site, version, stop, seen):
    with closing(connected(site)) as connection:
        connection.request("GET", f"{WORKLOADS.path}?watch=true&resourceVersion={version}", headers=LOGIN)
        events = connection.getresponse()
        while not stop.is_set():
            event = events.readline()
            for mark in (SIGNAL, CHOSEN):
                if mark.encode() in event:
                    seen.setdefault(mark, time.monotonic())


def trial(site, controller, cluster, name, refused, seen):
    """Return the record, and the milliseconds between the signal and the first eviction in a watch."""
    preemptor, before = cluster.source("Workload", name), len(controller.records())
    signal = b.condition("QuotaReserved") | {"status": "False", "message": Scheduler.refused.format(refused)}
    seen.clear()
    site.plane.send(
        "PATCH", f"{site.address(preemptor)}/status", {"status": {"conditions": [signal]}}, headers=MERGE
    )
    time.sleep(0.5)
    record = controller.until(lambda: controller.records()[before:])[0]
    elapsed = (until(lambda: seen.get(CHOSEN)) - seen[SIGNAL]) * 1000 if record["victims"] else None
    site.plane.delete(preemptor)
    for victim in (cluster.source("Workload", each) for each in record["victims"]):
        site.plane.send(
            "PATCH", f"{site.address(victim)}/status", {"status": victim["status"]}, headers=MERGE
        )
    site.plane.create(preemptor)
    time.sleep(0.5)
    return record, elapsed


def give_way(to):
    """In a cluster, the API server and the makers of changes would not share the controller's cores."""
    for process in {psutil.Process(), *psutil.Process().children()} - {to}:
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.id, 10)


def measure(site, objects, seconds, rate):
    cluster = reprieve.from_objects(objects)
    plans = (reprieve.solve(cluster, name, policy="greedy") for name in cluster.pending())
    signals = [(each.workload, len(each.victims)) for each in plans if each.outcome == "preempt"]
    started = time.monotonic()
    controller = site.control("--max-evictions-per-minute=100000")
    start_s, process = time.monotonic() - started, psutil.Process(controller.process.pid)
    give_way(to=process)

    stop, seen, changes = Event(), {}, [[] for _ in range(4)]
    running = [each for each in objects if "status" in each]
    threads = [Thread(target=churn, args=(site, running, rate / 4, stop, each)) for each in changes]
    version = site.plane.send("GET", WORKLOADS.path, params={"limit": 1})["metadata"]["resourceVersion"]
    Thread(target=watch, args=(site, version, stop, seen), daemon=True).start()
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
    os.environ["GOGC"] = "800"  # The API server then spends less on its garbage.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Site(Plane(Path(folder), stack), Path(folder))
        stack.enter_context(site.stack)
        b.NOW = datetime.now(UTC).replace(microsecond=0)
        objects = quota_cluster(options.workloads, max(4, options.workloads // 100), seed=0)
        populate(site, objects)
        print(json.dumps(measure(site, objects, options.seconds, options.rate), indent=1))


if __name__ == "__main__":
    main()
