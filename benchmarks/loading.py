"""From file to answer: whole commands, and the loading of dumps. `make bench` shows these."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reprieve
from benchmarks.bulky import bulky_cluster, write_list
from benchmarks.measuring import in_new_process, peak_mb
from benchmarks.yardstick import timed, yardstick_ms
from tests.builders import NOW
from tests.generated import quota_cluster

ROOT = Path(__file__).parents[1]
LARGEST = ROOT.parent / "shared/cases/kueue-scale/50k-workloads.json.gz"
_SOLVE = ["-m", "reprieve.cli", "solve"]
_LIBRARIES = ["-c", "import numpy, yaml, typer, rich, pydantic"]


def rows(small=False):
    """Return a label, a figure and a target for each whole command."""
    example = [*_SOLVE, ROOT / "examples/gpu-cluster.yaml"]
    _run(example)  # The first run may compile the source.
    ratios = [_run(example)[0] / _run(_LIBRARIES)[0] for _ in range(1 if small else 15)]
    label = "`reprieve solve` on the small example, over importing numpy, PyYAML, typer, rich and pydantic"
    found = [(label, f"{statistics.median(ratios):.1f}", "2.2")]
    if not small and LARGEST.exists():
        answers = json.loads(LARGEST.with_name("50k-workloads.answers.json").read_text())
        names = [each["workload"] for each in answers["decisions"][:5]]
        runs = [(*_run([*_SOLVE, LARGEST, "-w", name]), in_new_process(yardstick_ms)) for name in names]
        yardsticks = statistics.median(ms / yardstick for ms, _, yardstick in runs)
        figure = f"{yardsticks:.1f} yardsticks, {max(mb for _, mb, _ in runs):.0f} MB"
        found.append(("`reprieve solve -w` on `50k-workloads`, the whole command", figure, "16, 400 MB"))
    return found


def _run(arguments):
    """Return a command's wall time in milliseconds, and its peak memory in MB."""
    return in_new_process(_measured, arguments) if LARGEST in arguments else _measured(arguments)


def _measured(arguments):
    """A child's peak memory starts at its parent's, so a large one is started from a fresh process."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)
    return (time.perf_counter() - started) * 1000, mb


def table(small=False):
    """Return a Markdown table of loads and updates."""
    lines = ["| Workloads | File | Load | In yardsticks | Peak memory | Update |", "| --- |" + " --: |" * 5]
    dumps = [(300, True)] if small else [(2_000, True), (50_000, False)]
    with tempfile.TemporaryDirectory() as scratch:
        for size, is_bulky in dumps:
            for form in ("JSON", "YAML"):
                label = f"{size:,} {'bulky' if is_bulky else 'lean'}, as {form}"
                print(f"Loading {label}", flush=True)
                objects = bulky_cluster(size) if is_bulky else quota_cluster(size, size // 50, seed=0)
                path = write_list(Path(scratch, f"dump.{form.lower()}"), objects)
                ms, mb, update_ms, yardstick = in_new_process(_loading, path)
                cells = [f"{path.stat().st_size / 1e6:.0f} MB", f"{ms / 1000:.1f} s", f"{ms / yardstick:.1f}"]
                lines.append(f"| {' | '.join([label, *cells])} | {mb:.0f} MB | {update_ms:.2f} ms |")
    return "\n".join(lines)


def _loading(path):
    cluster, ms = timed(reprieve.load, path, now=NOW)
    mb, changed, times = peak_mb(), cluster.source("Workload", "team-0/job-0"), []
    for priority in range(50):
        changed["spec"]["priority"] = priority
        cluster, update_ms = timed(cluster.update, [changed])
        times.append(update_ms)
    return ms, mb, statistics.median(times), yardstick_ms()


if __name__ == "__main__":
    for row in rows("--small" in sys.argv):
        print(*row, sep=" | ")
    print(table("--small" in sys.argv))
