"""This module compares runs seed by seed: a policy with the greedy, and an overlay with no overlay."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean, stdev

from reprieve_models.simulations import Comparison, Difference, Figures, SimulatedRun, SimulationReport, Tally

Series = dict[tuple[str, str | None], list[SimulatedRun]]
"""Runs by their label and overlay."""

COMPARED = ("evictions", "repeated_evictions", "lost_gpu_hours", "mean_delay_s", "p99_delay_s", "unfinished")
"""The fields of `Figures` that get a comparison."""
_ROUNDING = 1e-9
"""An interval must be further than this from zero for a difference to count as clear."""
_ALIKE = 0.005
"""Seeds changed nothing if their figures all lie within this part of the largest."""
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
"""Student's t for a 95% interval, from one degree of freedom on."""


def difference(bases: Sequence[float | None], values: Sequence[float | None]) -> Difference:
    """Compare one figure of two series, paired by seed.

    The change is the ratio of the means. Its 95% interval comes from the delta method, on the log scale.
    Seeds that change neither series are one replay made several times, so they give no interval.
    """
    pairs = [(x, y) for x, y in zip(bases, values, strict=True) if x is not None and y is not None]
    base, value = (mean_of(each) for each in (zip(*pairs, strict=True) if pairs else (bases, values)))
    change = value / base - 1 if base and value is not None else None
    if len(pairs) < 2 or base is None or value is None:
        return Difference(base=base, value=value, change=change, interval=None)
    if all(max(each) - min(each) <= _ALIKE * max(each) for each in zip(*pairs, strict=True)):
        same = False if base == value else None
        return Difference(base=base, value=value, change=change, interval=None, clear=same, seeds_alike=True)
    margin = _student(len(pairs) - 1) / math.sqrt(len(pairs))
    if not base or not value:
        clear = abs(value - base) > margin * stdev(y - x for x, y in pairs)
        return Difference(base=base, value=value, change=change, interval=None, clear=clear)
    ratio = value / base
    spread = math.exp(margin * stdev(y - ratio * x for x, y in pairs) / value)
    low, high = ratio / spread - 1, ratio * spread - 1
    clear = low > _ROUNDING or high < -_ROUNDING
    return Difference(base=base, value=value, change=change, interval=(low, high), clear=clear)


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if known else None


def mean_field(records: Sequence[object], name: str) -> float | None:
    """Return the mean of one field, over the records that have a value for it."""
    return mean_of([getattr(each, name, None) for each in records])


def series_of(runs: Sequence[SimulatedRun]) -> Series:
    """Group the runs that differ only in their seed."""
    series: Series = {}
    for run in runs:
        series.setdefault((run.label, run.overlay), []).append(run)
    return series


def comparisons_of(runs: Sequence[SimulatedRun]) -> Iterator[Comparison]:
    series = series_of(runs)
    for (label, overlay), own in series.items():
        compared = partial(Comparison, label=label, side=own[0].side, overlay=overlay)
        if label != "greedy":
            yield compared(against="greedy", queue=None, figures=differences(series["greedy", overlay], own))
        if overlay:
            before = series[label, None]
            for queue in (None, *queues_of([*before, *own])):
                figures = differences(within(queue, before), within(queue, own))
                yield compared(against="before", queue=queue, figures=figures)


def greedy_tallies(report: SimulationReport, queue: str) -> list[Tally]:
    """Return what the replayed greedy had done in a queue when the record ends, for each seed."""
    runs = series_of(report.runs)["greedy", None]
    return [run.at_end_of_record[queue] for run in runs if run.at_end_of_record]


def queues_of(runs: Sequence[SimulatedRun]) -> list[str]:
    return sorted({name for run in runs for name in run.by_queue})


def within(queue: str | None, runs: Sequence[SimulatedRun]) -> list[Figures | None]:
    """Return each run's figures for one queue, or its totals if no queue is named."""
    return [run if queue is None else run.by_queue.get(queue) for run in runs]


def differences(bases: Sequence[Figures | None], values: Sequence[Figures | None]) -> dict[str, Difference]:
    return {
        name: difference(*([getattr(each, name, None) for each in group] for group in (bases, values)))
        for name in COMPARED
    }


def _student(freedom: int) -> float:
    """Past the table, the first terms of the series in 1/freedom are right to two decimals."""
    return _T_975[freedom - 1] if freedom <= len(_T_975) else 1.96 + 2.372 / freedom + 2.82 / freedom**2
