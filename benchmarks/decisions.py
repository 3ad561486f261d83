"""One decision at a time on large Kueue clusters, beside the time that Kueue's own code took."""

import json
import math
import os
import platform
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measuring import deciding, in_new_process
from benchmarks.speed_report import table, time_of
from tests.builders import fair_sharing
from tests.generated import quota_cluster
from tests.shared import SHARED

RECORDED = SHARED / "cases/kueue-scale"
NAMES = ["100-workloads", "1k-workloads", "10k-workloads", "50k-workloads", "640-nodes", "2048-nodes"]
FAIR = "10k-workloads, fair sharing"
TARGETS = {
    "100-": ("100", 6),
    "1k-": ("1,000", 1.2),
    "5,000": ("5,000", 0.25),
    "10k-": ("10,000", 0.1),
    "50k-": ("50,000", 0.03),
}
"""By the start of a cluster's name: its Workloads, and the most that our median may be over Kueue's."""


def measure(small):
    with tempfile.TemporaryDirectory() as scratch:
        runs = dict(_runs(Path(scratch), small))
    yardsticks = [each["yardstick_ms"] for each in runs.values()]
    machine = (
        f"Measured on {os.cpu_count()} {platform.machine()} cores with CPython {platform.python_version()}. "
        f"The yardstick was {min(yardsticks):.0f} to {max(yardsticks):.0f} ms."
    )
    headings = ["Cluster", "Kueue (estimate)", "Median", "Slowest", "Count proven", "All measures proven"]
    rows = [_row(name, each) for name, each in runs.items()]
    text = table([*headings, "Victims: ours, Kueue's", "Peak memory"], rows)
    return {"targets": list(_targets(runs)), "table": f"{machine}\n\n{text}", "runs": runs}


def _runs(scratch, small):
    kueue, runs = {}, 1 if small else 5
    for name in NAMES[: 1 if small else None] if RECORDED.is_dir() else ():
        answers_path = RECORDED / f"{name}.answers.json"
        answers = json.loads(answers_path.read_text())
        kueue[name] = answers["kueue_median_ms"] / answers["yardstick_ms"]
        yield (
            name,
            _run(
                [RECORDED / f"{name}.json.gz"],
                answers_path,
                kueue[name],
                runs * (3 if name in NAMES[:2] else 1),
            ),
        )
    between = None
    if "10k-workloads" in kueue:
        # Kueue was not timed at 5,000, so interpolate between its neighbours on log-log axes.
        between = kueue["1k-workloads"] * (kueue["10k-workloads"] / kueue["1k-workloads"]) ** math.log10(5)
    size, queues = (300, 10) if small else (5_000, 60)
    path = scratch / "objects.json"
    for seed in range(1 if small else 3):
        path.write_text(json.dumps(quota_cluster(size, queues, seed)))
        yield f"{size:,} generated, seed {seed}", _run([path], None, between, runs)
    if "10k-workloads" in kueue:
        path.write_text(json.dumps(fair_sharing()))
        yield FAIR, _run([RECORDED / "10k-workloads.json.gz", path], None, None, runs)


def _run(paths, answers_path, kueue_yardsticks, runs):
    """A median of 30 short calls moves with the machine, so of several processes the middle one counts."""
    results = [in_new_process(deciding, paths, answers_path) for _ in range(runs)]
    result = sorted(results, key=lambda each: median(each["times"]) / each["yardstick_ms"])[len(results) // 2]
    return result | {"kueue_ms": kueue_yardsticks and kueue_yardsticks * result["yardstick_ms"]}


def _targets(runs):
    for start, (size, most) in TARGETS.items():
        if alike := [each for name, each in runs.items() if name.startswith(start) and each["kueue_ms"]]:
            ratios = ", ".join(f"{median(each['times']) / each['kueue_ms']:.3g}" for each in alike)
            unproven = sum(len(each["times"]) - each["proven"] for each in alike)
            figure = f"{ratios}, but {unproven} unproven" if unproven else ratios
            yield f"Median over Kueue's, every count proven: {size} Workloads", figure, str(most)
    if fair := runs.get(FAIR):
        slowest = f"{max(fair['times']) / fair['yardstick_ms']:.1f} yardsticks"
        yield "The slowest with fair sharing at 10,000", slowest, "2"


def _row(name, run):
    return [
        name,
        time_of(run["kueue_ms"]) if run["kueue_ms"] else "",
        time_of(median(run["times"])),
        time_of(max(run["times"])),
        *(f"{run[key]}/{len(run['times'])}" for key in ("proven", "proven_throughout")),
        f"{run['victims']}, {run['kueue_victims']}",
        f"{run['mb']:.0f} MB",
    ]
