"""Accuracy, time and memory of `reprieve audit` on the recordings. docs/audit.md has the figures.

Run `python -m benchmarks.audit [accuracy] [clouds] [plants] [length]`; with no argument, all four.
"""

import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.yardstick import yardstick_ms
from reprieve_models import AuditReport
from tests.history.clouds import exported
from tests.kueue.auditing.recordings import RUNS, accuracy, flagged, inputs, planted, repeated

RECORDINGS = Path(__file__).parents[2] / "shared" / "recordings"


def audited(files):
    """Run the command as a user would. Return its report, CPU seconds, and the MiB of its one process."""
    command = [sys.executable, "-m", "reprieve.cli", "audit", *files, "-o", "json", "--jobs", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return AuditReport.model_validate_json(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def show_accuracy():
    for run in RUNS:
        for form in ("log", "watches"):
            report, seconds, _ = audited(inputs(RECORDINGS / run, form))
            true, found, spurious = accuracy(RECORDINGS / run, report)
            print(f"{run}, {form}: {found} of {true} found, {spurious} spurious, {seconds:.1f} s")
            print(f"  {report.totals.replays} {report.totals.verdicts}")


def show_clouds():
    for run in RUNS:
        plain = Counter(map(_labelled, audited(inputs(RECORDINGS / run, "log"))[0].decisions))
        for export in ("gke-gcloud", "eks-cli", "aks-storage"):
            with TemporaryDirectory() as folder:
                report, seconds, _ = audited(exported(RECORDINGS / run, export, Path(folder)))
            found = Counter(map(_labelled, report.decisions))
            same = Counter(each[:2] for each in found.elements()) & Counter(
                each[:2] for each in plain.elements()
            )
            print(
                f"{run}, {export}: {same.total()} of {plain.total()} decisions the same, "
                f"{(found & plain).total()} with the same verdict, {found.total()} in all, {seconds:.1f} s"
            )


def _labelled(decision):
    return decision.preemptor, frozenset(decision.victims), decision.verdict


def show_plants():
    for run in RUNS:
        for hide_figures in (False, True):
            with TemporaryDirectory() as folder:
                files, plants = planted(RECORDINGS / run, Path(folder), 50, hide_figures)
                caught = flagged(audited(files)[0], plants)
            illegal = sum(each.verdict == "illegal" for each in caught)
            figures = "without" if hide_figures else "with"
            print(
                f"{run}, {figures} Kueue's figures: {len(caught)} of {len(plants)} flagged, {illegal} illegal"
            )


def _repeated(times):
    with TemporaryDirectory() as folder:
        # Written by another process, as a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            files = pool.submit(repeated, RECORDINGS / "classical", Path(folder) / "log.gz", times).result()
        return audited(files)


def show_length():
    for times in (1, 10):
        report, seconds, memory = _repeated(times)
        print(f"classical x {times}: {len(report.decisions)} decisions, {seconds:.1f} s, {memory:.0f} MiB")


def measure(small):
    """Return the row for the targets of `make bench`."""
    if small:
        return {"targets": []}
    seconds = _repeated(10)[1]
    measured = f"{seconds:.0f} s, {seconds * 1000 / yardstick_ms():.0f} yardsticks"
    return {"targets": [("`audit`, the classical recording ten times over: CPU", measured, "60 yardsticks")]}


if __name__ == "__main__":
    parts = {"length": show_length, "accuracy": show_accuracy, "clouds": show_clouds, "plants": show_plants}
    for name in sys.argv[1:] or parts:
        parts[name]()
