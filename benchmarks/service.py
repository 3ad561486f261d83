"""Load `reprieve serve` with mixed requests, and time the extender's search: `make bench-service`."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.extender import searches
from benchmarks.yardstick import yardstick_ms
from tests.service.load import REQUESTS, load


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


if __name__ == "__main__":
    main()
