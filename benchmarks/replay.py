"""The CPU time of one seed of Venus on racks: Kueue's run, and the controller's with `rescue: Move`."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import reprieve
from benchmarks.measuring import in_new_process
from benchmarks.yardstick import yardstick_ms
from tests import builders
from tests.shared import SHARED

FILES = [SHARED / "traces/venus-gangs.csv.gz", SHARED / "traces/venus-racks.yaml.gz"]


def measure(small):
    seconds, yardsticks = in_new_process(_replayed, 1 if small else None)
    what = "`simulate`, a month of Venus on racks: CPU for one seed of Kueue and of `rescue: Move`"
    return {"targets": [(what, f"{seconds:.0f} s, {yardsticks:.0f} yardsticks", "200 yardsticks")]}


def _replayed(days):
    """Return the CPU time of the whole call, from reading the files on, in seconds and in yardsticks."""
    with TemporaryDirectory() as folder:
        policy = Path(folder, "policy.json")
        policy.write_text(json.dumps(builders.policy(rescue="Move")))
        started = time.process_time()
        report = reprieve.simulate(*FILES, policy, days=days)
        seconds = time.process_time() - started
    if any(each.unfinished for each in report.runs) or not (days or report.runs[-1].moves):
        raise RuntimeError("the replay left jobs unfinished, or moved none")
    return seconds, seconds * 1000 / yardstick_ms()
