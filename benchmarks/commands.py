"""Time each of the other commands once, on a large input, for the table in docs/speed.md."""

import json
import tempfile
from pathlib import Path
from statistics import median

import reprieve
from benchmarks.extender import searches
from benchmarks.loading import _measured
from benchmarks.measuring import in_new_process
from benchmarks.speed_report import table, time_of
from benchmarks.yunikorn_cluster import generate, with_diagnostics
from tests.kueue.auditing.recordings import inputs
from tests.shared import SHARED

SCALE = SHARED / "cases/kueue-scale"


def measure(small):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for label, arguments in _commands(Path(scratch), small):
            ms, mb = in_new_process(_measured, ["-m", "reprieve.cli", *arguments])
            rows.append([label, time_of(ms), f"{mb:.0f} MB"])
    for nodes, pods in [(10, 10)] if small else [(100, 100), (1000, 10)]:
        label = f"The extender's median search, on {nodes:,} full nodes of {pods} pods"
        rows.append([label, time_of(median(searches(nodes, pods)[0])), ""])
    return {"table": table(["", "Time", "Peak memory"], rows)}


def _commands(scratch, small):
    """Yield a label and the arguments of each command. A small run has small inputs."""
    medium, large = ["100-workloads"] * 2 if small else ["10k-workloads", "50k-workloads"]
    cluster = SCALE / f"{medium}.json.gz"
    job = scratch / "job.json"
    job.write_text(json.dumps(_blocked_workload(reprieve.load(cluster))))
    yield (
        f"`explain` for one blocked job in `{medium}`, with fixes",
        ["explain", cluster, job, "-w", "blocked"],
    )
    yield f"`review` of all queues in `{medium}`", ["review", cluster]
    yield f"`tree` of `{large}`", ["tree", SCALE / f"{large}.json.gz"]
    nodes, pods = (20, 300) if small else (2_000, 30_000)
    dump = scratch / "yunikorn.json"
    dump.write_text(json.dumps(with_diagnostics(generate(nodes, pods, seed=0)), indent=2))
    yield f"`solve` for each ask in a YuniKorn dump of {nodes:,} nodes and {pods:,} pods", ["solve", dump]
    if not small:
        racks = [SCALE / "2048-nodes.json.gz", "--level", "rack", "--count", "2"]
        yield "`drain` of the best two racks in `2048-nodes`, with restarts", ["drain", *racks]
        log = inputs(SHARED / "recordings/classical", "log")
        yield "`audit` of a log with 112 decisions, in one process", ["audit", *log, "--jobs", "1"]


def _blocked_workload(cluster):
    """Return a copy of a pending Workload whose priority is too low for Kueue to start it."""
    for name in cluster.pending():
        workload = cluster.source("Workload", name)
        workload["metadata"] |= {"name": "blocked", "uid": "blocked"}
        workload["spec"]["priority"] = -1
        copy = f"{workload['metadata']['namespace']}/blocked"
        if reprieve.solve(cluster.update([workload]), copy, policy="greedy").outcome == "blocked":
            return workload
    raise RuntimeError("Kueue would start every pending Workload at priority -1")
