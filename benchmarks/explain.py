"""Time `explain` for blocked Workloads in a cluster of 10,000: `make bench-explain`."""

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


def main():
    cluster = reprieve.load(CLUSTER, now=NOW)
    print("| Blocked because | Workloads | Median | Slowest | Within 2 s | Fully proven |")
    print("|---|--:|--:|--:|--:|--:|")
    for label, change in WAYS.items():
        times, proven = zip(*_times(cluster, change), strict=True)
        seconds = (f"{each(times) / 1000:.1f} s" for each in (median, max))
        cells = label, len(times), *seconds, sum(ms <= 2000 for ms in times), sum(proven)
        print(f"| {' | '.join(map(str, cells))} |")
    print(f"The yardstick was {yardstick_ms():.0f} ms.")


if __name__ == "__main__":
    main()
