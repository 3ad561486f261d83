"""Paired comparisons: a policy against the greedy, and the time after an overlay against that before."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from reprieve_models.simulations import Comparison, Difference, Figures, Side, SimulatedRun

COMPARED = ("evictions", "repeated_evictions", "lost_gpu_hours", "mean_delay_s", "p99_delay_s", "unfinished")
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
"""Student's t for a 95% interval, from one degree of freedom on."""


def difference(bases: Sequence[float | None], values: Sequence[float | None]) -> Difference:
    """The change is the ratio of the means. Its interval is the delta method's, on the log scale."""
    pairs = [(x, y) for x, y in zip(bases, values, strict=True) if x is not None and y is not None]
    base, value = (mean_of(each) for each in (zip(*pairs, strict=True) if pairs else (bases, values)))
    if not base or value is None:
        return Difference(base=base, value=value, change=None, interval=None)
    ratio, interval = value / base, None
    if len(pairs) > 1 and ratio:
        error = stdev(y - ratio * x for x, y in pairs) / math.sqrt(len(pairs)) / value
        spread = math.exp(_student(len(pairs) - 1) * error)
        interval = ratio / spread - 1, ratio * spread - 1
    return Difference(base=base, value=value, change=ratio - 1, interval=interval)


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if known else None


def series_of(runs: Sequence[SimulatedRun]) -> dict[tuple[str, Side], list[SimulatedRun]]:
    """Group the runs that differ only in their seed."""
    series: dict[tuple[str, Side], list[SimulatedRun]] = {}
    for run in runs:
        series.setdefault((run.label, run.side), []).append(run)
    return series


def comparisons_of(runs: Sequence[SimulatedRun]) -> Iterator[Comparison]:
    series = series_of(runs)
    for (label, side), own in series.items():
        if label != "greedy":
            figures = _differences(series["greedy", side], own)
            yield Comparison(label=label, side=side, against="greedy", queue=None, figures=figures)
        if side == "after":
            before = series[label, "before"]
            for queue in (None, *sorted({name for run in (*before, *own) for name in run.by_queue})):
                figures = _differences(_within(queue, before), _within(queue, own))
                yield Comparison(label=label, side=side, against="before", queue=queue, figures=figures)


def _within(queue: str | None, runs: Sequence[SimulatedRun]) -> list[Figures | None]:
    return [run if queue is None else run.by_queue.get(queue) for run in runs]


def _differences(bases: Sequence[Figures | None], values: Sequence[Figures | None]) -> dict[str, Difference]:
    return {
        name: difference(*([getattr(each, name, None) for each in group] for group in (bases, values)))
        for name in COMPARED
    }


def _student(freedom: int) -> float:
    """Past the table, the first terms of the series in 1/freedom are right to two decimals."""
    return _T_975[freedom - 1] if freedom <= len(_T_975) else 1.96 + 2.372 / freedom + 2.82 / freedom**2
