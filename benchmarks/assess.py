"""The CPU time of `assess` on 20 days of ITP."""

import time

import reprieve
from benchmarks.measuring import in_new_process
from benchmarks.yardstick import yardstick_ms
from tests.shared import SHARED


def measure(small):
    seconds, yardsticks = in_new_process(_assessed, 0.5 if small else 20)
    what = "`assess`, days 20 to 40 of ITP: CPU for all its replays"
    return {"targets": [(what, f"{seconds:.0f} s, {yardsticks:,.0f} yardsticks", "1,200 yardsticks")]}


def _assessed(days):
    """Return the CPU time of the whole call, from reading the trace on, in seconds and in yardsticks."""
    started = time.process_time()
    report = reprieve.assess(SHARED / "traces/itp-raw-traces.tar.gz", from_day=20, days=days)
    seconds = time.process_time() - started
    if days > 1 and not report.recommended:
        raise RuntimeError(f"it tried too little to be timed: {report.headline}")
    return seconds, seconds * 1000 / yardstick_ms()
