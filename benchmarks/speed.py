"""Time decisions, loads and updates on large Kueue clusters: `make bench`."""

import argparse
import json
import math
import tempfile
from pathlib import Path

import yaml

from benchmarks import speed_report
from benchmarks.generated import quota_cluster
from benchmarks.measuring import deciding, in_new_process, loading
from tests.builders import fair_sharing

ROOT = Path(__file__).parents[1]
RECORDED = ROOT.parent / "shared/cases/kueue-scale"
NAMES = ["100-workloads", "1k-workloads", "10k-workloads", "50k-workloads", "640-nodes", "2048-nodes"]
PLAIN_SECONDS = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a quick run that leaves the docs alone")
    small = parser.parse_args().small
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        decisions = dict(_decisions(scratch, small))
        loads = dict(_loads(scratch, [300] if small else [1_000, 10_000, 50_000]))
        tables = speed_report.tables(decisions, loads)
        print(tables)
        complete = not small and RECORDED.is_dir()
        speed_report.plot(decisions, (ROOT / "docs" if complete else scratch) / "speed.png")
        if complete:
            speed_report.write(ROOT / "docs/speed.md", tables)


def _decisions(scratch, small):
    if not RECORDED.is_dir():
        print(f"{RECORDED} is missing: only generated clusters are timed, and the docs are left alone.")
    kueue = {}
    for name in NAMES[: 1 if small else None] if RECORDED.is_dir() else ():
        answers_path = RECORDED / f"{name}.answers.json"
        answers = json.loads(answers_path.read_text())
        kueue[name] = answers["kueue_median_ms"] / answers["yardstick_ms"]
        plain = PLAIN_SECONDS if name.endswith("workloads") else None
        yield _measure(name, [RECORDED / f"{name}.json.gz"], answers_path, plain, kueue[name])
    between = None
    if "10k-workloads" in kueue:
        # Kueue was not timed at 5,000, so interpolate between its neighbours on log-log axes.
        between = kueue["1k-workloads"] * (kueue["10k-workloads"] / kueue["1k-workloads"]) ** math.log10(5)
    size, queues = (300, 10) if small else (5_000, 60)
    for seed in range(1 if small else 3):
        path = _write(scratch / "generated.json", quota_cluster(size, queues, seed))
        yield _measure(f"{size:,} generated, seed {seed}", [path], None, None, between)
    if "10k-workloads" in kueue:
        paths = [RECORDED / "10k-workloads.json.gz", _write(scratch / "fair.json", [fair_sharing()])]
        yield _measure("10k-workloads, fair sharing", paths, None, None, None)


def _measure(name, paths, answers_path, plain_seconds, kueue_yardsticks):
    print(f"Timing {name}", flush=True)
    result = in_new_process(deciding, paths, answers_path, plain_seconds)
    return name, result | {"kueue_ms": kueue_yardsticks and kueue_yardsticks * result["yardstick_ms"]}


def _loads(scratch, sizes):
    for size in sizes:
        objects = quota_cluster(size, size // 50, seed=0)
        for suffix in ("json", "yaml"):
            print(f"Loading {size:,} workloads as {suffix}", flush=True)
            yield (size, suffix.upper()), in_new_process(loading, _write(scratch / f"load.{suffix}", objects))


def _write(path, objects):
    with path.open("w") as file:
        if path.suffix == ".json":
            json.dump({"apiVersion": "v1", "items": objects, "kind": "List"}, file)
        else:
            file.write("apiVersion: v1\nitems:\n")
            file.writelines(yaml.dump([each], Dumper=yaml.CSafeDumper) for each in objects)
            file.write("kind: List\n")
    return path


if __name__ == "__main__":
    main()
