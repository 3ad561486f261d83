"""Time `explain`: for blocked Workloads among 10,000, and for 330 that wait at once. `make bench-explain`."""

import copy
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import reprieve
from benchmarks.yardstick import timed, yardstick_ms
from tests.builders import NOW

CLUSTER = Path(__file__).parents[2] / "shared/cases/kueue-scale/10k-workloads.json.gz"


def _never_preempting(cluster, name):
    workload = cluster.source("Workload", name)
    local = cluster.source("LocalQueue", f"{name.partition('/')[0]}/{workload['spec']['queueName']}")
    queue = cluster.source("ClusterQueue", local["spec"]["clusterQueue"])
    return queue | {"spec": queue["spec"] | {"preemption": {}}}


def _lowest_priority(cluster, name):
    workload = cluster.source("Workload", name)
    return workload | {"spec": workload["spec"] | {"priority": -1}}


def _larger(cluster, name):
    workload = cluster.source("Workload", name)
    for pod_set in workload["spec"]["podSets"]:
        pod_set["count"] *= 20
    return workload


WAYS = {
    "its queue never preempts": _never_preempting,
    "priority -1": _lowest_priority,
    "20 times the pods": _larger,
}
"""Kueue blocks none of the cluster's pending Workloads as they are."""


def _times(cluster, change):
    for name in cluster.pending():
        changed = cluster.update([change(cluster, name)])
        if reprieve.solve(changed, name, policy="greedy").outcome == "blocked":
            why, ms = timed(reprieve.explain, changed, name)
            if not why.fixes:
                raise RuntimeError(f"no fix was found for {name}")
            yield ms, all(each.code != "time-limit" for each in why.warnings)


def _crowd(change):
    """Return `1k-workloads` with each of its 30 pending Workloads submitted 11 times."""
    path = CLUSTER.with_name("1k-workloads.json.gz")
    cluster, objects = reprieve.load(path, now=NOW), json.loads(gzip.decompress(path.read_bytes()))["items"]
    pending = {name: change(cluster, name) for name in cluster.pending()}
    others = [
        e for e in objects if f"{e['metadata'].get('namespace')}/{e['metadata']['name']}" not in pending
    ]
    for number in range(11):
        for workload in map(copy.deepcopy, pending.values()):
            workload["metadata"]["name"] += f"-{number}"
            workload["metadata"]["uid"] += f"-{number}"
            others.append(workload)
    return {"apiVersion": "v1", "kind": "List", "items": others}


CROWDS = {
    "that can preempt": lambda cluster, name: cluster.source("Workload", name),
    "of priority -1": _lowest_priority,
}


def _cpu_seconds(*arguments):
    before = os.times()
    subprocess.run([sys.executable, "-m", "reprieve.cli", *arguments], stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def rows():
    """Return the CPU time of the whole command `explain` over that of `solve`, with its target."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "crowd.json")
        for label, change in CROWDS.items():
            path.write_text(json.dumps(_crowd(change)))
            for output, target in {"text": "2", "json": "none"}.items():
                ours, solve = (_cpu_seconds(each, path, "-o", output) for each in ("explain", "solve"))
                figure = f"{ours / solve:.1f} ({ours:.1f} s over {solve:.1f} s)"
                found.append(
                    (f"`explain` over `solve` on 330 Workloads {label}, as {output}", figure, target)
                )
    return found


def main():
    cluster = reprieve.load(CLUSTER, now=NOW)
    print("| Blocked because | Workloads | Median | Slowest | Within 2 s | Fully proven |")
    print("|---|--:|--:|--:|--:|--:|")
    for label, change in WAYS.items():
        times, proven = zip(*_times(cluster, change), strict=True)
        seconds = (f"{each(times) / 1000:.1f} s" for each in (median, max))
        cells = label, len(times), *seconds, sum(ms <= 2000 for ms in times), sum(proven)
        print(f"| {' | '.join(map(str, cells))} |")
    print(*(f"{label}: {figure}" for label, figure, _ in rows()), sep="\n")
    print(f"The yardstick was {yardstick_ms():.0f} ms.")


if __name__ == "__main__":
    main()
