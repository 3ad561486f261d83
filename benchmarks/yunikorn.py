"""Time YuniKorn decisions on a generated cluster: `python -m benchmarks.yunikorn`.

It exits with 1 unless the median decision is proven within one yardstick.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import reprieve
from benchmarks.yunikorn_cluster import generate, with_diagnostics, with_lowered_max

LOAD = """
import re, sys, time, reprieve
started = time.perf_counter()
reprieve.load(sys.argv[1])
print(time.perf_counter() - started, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def yardstick():
    """The median of five sorts of a million floats, which makes machines comparable."""
    random = Random(0)
    floats = [random.random() for _ in range(10**6)]
    return median(timed(sorted, floats)[1] for _ in range(5))


def time_asks(cluster, unit):
    """Return the median time to a proof. A decision that is not proven counts as endless."""
    runs = [timed(reprieve.solve, cluster, name) for name in cluster.pending()]
    greedy = [timed(reprieve.solve, cluster, name, policy="greedy")[1] for name in cluster.pending()]
    seconds = sorted(took if plan.proof == "optimal" else math.inf for plan, took in runs)
    plans = [plan for plan, _ in runs]
    print(f"{len(runs)} asks, {sum(plan.proof == 'optimal' for plan in plans)} proven")
    for label, took in {
        "greedy alone, median": median(greedy),
        "median": median(seconds),
        "90th percentile": seconds[len(seconds) * 9 // 10],
        "slowest": seconds[-1],
    }.items():
        print(f"  {label}: {took * 1000:.0f} ms, {took / unit:.2f} yardsticks")
    both = [plan for plan in plans if plan.baseline.victims and not plan.baseline.violations]
    print(
        f"  YuniKorn preempts legally for {len(both)}, with {sum(len(p.baseline.victims) for p in both)} "
        f"victims against our {sum(len(p.victims) for p in both)}, and "
        f"{sum(p.baseline.measures['lost-work'] for p in both):.0f} lost GPU-hours against our "
        f"{sum(p.measures['lost-work'] for p in both):.0f}"
    )
    missed = [plan for plan in plans if plan.victims and plan not in both]
    print(f"  It has no legal answer for {len(missed)} that have one")
    return median(seconds)


def time_quota_change(dump, part):
    cluster = reprieve.from_objects(with_lowered_max(dump, "root.d0", part))
    for reach_max in (False, True):
        plan, took = timed(reprieve.enforce_quota, cluster, "root.d0", reach_max=reach_max)
        print(
            f"max lowered to {part:.0%}{', reach_max' * reach_max}: {took:.1f} s, {plan.proof}; "
            f"{len(plan.victims)} victims leave {plan.measures['excess']:.2%} of the excess, "
            f"YuniKorn's {len(plan.baseline.victims)} leave {plan.baseline.measures['excess']:.2%}"
        )


def time_loading(dump):
    """Read the dump in a process of its own, from a file that is indented as YuniKorn writes it."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "dump.json")
        with file.open("w") as stream:
            json.dump(with_diagnostics(dump), stream, indent=2)
        done = subprocess.run([sys.executable, "-c", LOAD, file], capture_output=True, text=True, check=True)
        megabytes = file.stat().st_size / 1e6
        seconds, kibibytes = map(float, done.stdout.split())
        print(f"a file of {megabytes:.0f} MB loads in {seconds:.1f} s and {kibibytes / 1024:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--pods", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dump = generate(options.nodes, options.pods, seed=options.seed)
    cluster, took = timed(reprieve.from_objects, dump)
    unit = yardstick()
    print(
        f"{options.nodes} nodes, {options.pods} pods, indexed in {took:.1f} s; yardstick {unit * 1000:.0f} ms"
    )
    typical = time_asks(cluster, unit)
    time_quota_change(dump, 0.8)
    time_loading(dump)
    sys.exit(typical > unit)


if __name__ == "__main__":
    main()
