"""A unit of time that scales with the machine, so that times recorded elsewhere can be compared."""

import random
import statistics
import time


def yardstick_ms():
    """Return the median of five runs of `sorted` on a million floats."""
    dice = random.Random(0)
    numbers = [dice.random() for _ in range(1_000_000)]
    return statistics.median(timed(sorted, numbers)[1] for _ in range(5))


def timed(call, *arguments, **options):
    """Return a call's result, and its wall time in milliseconds."""
    started = time.perf_counter()
    result = call(*arguments, **options)
    return result, (time.perf_counter() - started) * 1000
