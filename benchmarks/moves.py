"""Moves for a gang of 8 whole nodes among 2,048, whose free GPUs are scattered."""

import gzip
import json
import random
import statistics

import reprieve
from benchmarks.measuring import in_new_process, require
from benchmarks.speed_report import table, time_of
from benchmarks.yardstick import timed
from tests import builders as b
from tests.shared import SHARED

SEEDS = 10
SIZES = [(1, 1)] * 6 + [(2, 1)] * 4 + [(4, 1)] * 3 + [(8, 1), (8, 2), (8, 4), (4, 2), (2, 4)]
"""The GPUs of each pod and the number of pods, as they are drawn."""


def measure(small):
    cases = [("`2048-nodes`", None)] if SHARED.is_dir() and not small else []
    cases += [(f"drawn, seed {seed}", seed) for seed in range(1 if small else SEEDS)]
    runs = [(name, *in_new_process(_plans, seed, 256 if small else 2048)) for name, seed in cases]
    planned = sum(quick["moves"] is not None for _, quick, _ in runs)
    median = statistics.median(full["ms"] if full["proven"] else float("inf") for *_, full in runs)
    proven = f"{sum(full['proven'] for *_, full in runs)} of {len(runs)}"
    rows = [
        [name, *(str(each) for each in (quick["moves"], full["moves"], full["bound"])), time_of(full["ms"])]
        for name, quick, full in runs
    ]
    return {
        "targets": [
            ("Moves for 8 nodes among 2,048: a plan at a 1 s limit", f"{planned} of {len(runs)}", "all"),
            ("The same, time to a proof at the median", f"{time_of(median)}; {proven} proven", "10 s"),
        ],
        "table": table(["Cluster", "Moves at 1 s", "At 10 s", "Bound", "Time taken"], rows),
    }


def _plans(seed, nodes):
    found = []
    for seconds in (1, 10):
        cluster = _recorded() if seed is None else _drawn(seed, nodes)
        plan, ms = timed(reprieve.solve, cluster, "team-0/gang", rescue="move", time_limit=seconds)
        require(reprieve.check(cluster, "team-0/gang", plan).legal, plan, "is not legal")
        moves = len(plan.moves) if plan.outcome == "preempt" else None
        found.append(
            {"moves": moves, "bound": plan.bounds["victims"], "proven": plan.proof == "optimal", "ms": ms}
        )
    return found


def _gang(requests):
    return b.pending("team-0/gang", requests, 2000, count=8, topologyRequest={"required": b.RACK})


def _recorded():
    """Its queues may no longer evict, and have quota to spare, so that only moves can start the gang."""
    objects = json.loads(gzip.decompress((SHARED / "cases/kueue-scale/2048-nodes.json.gz").read_bytes()))[
        "items"
    ]
    for each in (each for each in objects if each["kind"] == "ClusterQueue"):
        each["spec"]["preemption"] = {}
    return reprieve.from_objects([*objects, _gang({"cpu": 128, b.GPU: 8})])


def _drawn(seed, nodes):
    """Jobs fill random racks of 16 nodes, and then a random tenth of those of under 8 GPUs a pod end."""
    dice, free, jobs = random.Random(seed), [8] * nodes, []
    for number in range(4 * nodes):
        (gpus, pods), first = dice.choice(SIZES), 16 * dice.randrange(nodes // 16)
        able = [each for each in range(first, first + 16) if free[each] >= gpus]
        if len(able) >= pods:
            hosts = dice.sample(able, pods)
            for each in hosts:
                free[each] -= gpus
            key, priority = f"team-{dice.randrange(8)}/job-{number}", dice.choice([0, 10, 100])
            job = b.running(
                key, gpus, priority, minutes=dice.randrange(5, 600), hosts=[f"n{e}" for e in hosts]
            )
            job["spec"]["podSets"][0]["topologyRequest"] = {"required": b.RACK}
            jobs += [job] if gpus == 8 or dice.random() > 0.1 else []
    return b.cluster(
        b.topology(),
        [b.node(f"n{each}", 8, f"r{each // 16}") for each in range(nodes)],
        [b.queue(f"team-{each}", 2 * nodes, within="Never", reclaim="Never") for each in range(8)],
        jobs,
        _gang(8),
    )
