"""Measurements of one cluster. Each runs in a new process, so that peak memory is its own."""

import json
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import reprieve
from benchmarks.yardstick import timed, yardstick_ms
from tests.builders import NOW


def in_new_process(call, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def peak_mb():
    """`ru_maxrss` is inherited from the parent process on Linux, so prefer the kernel's own count."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def loading(path):
    cluster, load_ms = timed(reprieve.load, path, now=NOW)
    result = {"load_ms": load_ms, "mb": peak_mb()}
    return result | {"update_ms": _update_ms(cluster), "yardstick_ms": yardstick_ms()}


def _update_ms(cluster):
    changed, times = cluster.source("Workload", "team-0/job-0"), []
    for priority in range(50):
        changed["spec"]["priority"] = priority
        cluster, update_ms = timed(cluster.update, [changed])
        times.append(update_ms)
    return statistics.median(times)


def deciding(paths, answers_path, plain_seconds):
    """Solve each pending Workload once with default options. The first import of ortools is timed too."""
    cluster, load_ms = timed(reprieve.load, *paths, now=NOW)
    runs = [timed(reprieve.solve, cluster, name) for name in cluster.pending()]
    plans = [plan for plan, _ in runs]
    result = {
        "times": [ms for _, ms in runs],
        "load_ms": load_ms,
        "mb": peak_mb(),
        "yardstick_ms": yardstick_ms(),
    }
    for plan in plans:
        failed = any(each.code == "internal-error" for each in plan.warnings)
        _require(
            not failed and reprieve.check(cluster, plan.workload, plan, guard=True).legal,
            plan,
            "is not legal",
        )
    if answers_path:
        _compare({plan.workload: plan for plan in plans}, json.loads(answers_path.read_text()))
    compared = [plan for plan in plans if plan.baseline.outcome == "preempt" and not plan.baseline.violations]
    return result | {
        "proven": sum(plan.proof == "optimal" for plan in plans),
        "proven_throughout": sum(map(_proven_throughout, plans)),
        "victims": sum(plan.measures["victims"] for plan in compared),
        "kueue_victims": sum(plan.baseline.measures["victims"] for plan in compared),
        "plain": _plain(cluster, compared, plain_seconds) if plain_seconds else {},
    }


def _proven_throughout(plan):
    return plan.proof == "optimal" and all(
        plan.bounds[name] == plan.measures[name] for name in plan.objective
    )


def _compare(plans, answers):
    for decision in answers["decisions"]:
        plan, fewest = plans[decision["workload"]], decision.get("reference", {}).get("fewest")
        victims = {each.name: each.reason for each in plan.baseline.victims}
        _require(victims == decision["kueue"]["victims"], plan, "has a baseline that is not Kueue's")
        _require(fewest is None or plan.measures["victims"] <= fewest, plan, "exceeds the reference")


def _plain(cluster, plans, seconds):
    from benchmarks import plain

    results = {}
    for label, backend in plain.BACKENDS.items():
        runs = [timed(plain.fewest_victims, cluster, plan.baseline, backend, seconds) for plan in plans]
        for plan, (fewest, _) in zip(plans, runs, strict=True):
            if fewest is not None:
                kept = reprieve.solve(cluster, plan.workload, flavors="keep")
                _require(kept.measures["victims"] == fewest, plan, f"disagrees with {label}")
        results[label] = {"times": [ms for _, ms in runs], "proven": sum(n is not None for n, _ in runs)}
    return results


def _require(holds, plan, fault):
    if not holds:
        raise RuntimeError(f"the plan for {plan.workload} {fault}")
