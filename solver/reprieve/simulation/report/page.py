"""This module renders a simulation as one HTML page that needs no network."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reprieve.pages import render
from reprieve.simulation.report import conclusion, narration
from reprieve.simulation.report.comparing import mean_field
from reprieve.simulation.report.narration import Series
from reprieve.simulation.report.phrases import amount, seed_count, shown
from reprieve_models.simulations import SimulatedRun, SimulationReport

_CURVES = {
    "evictions": "Evictions so far",
    "lost_gpu_hours": "GPU-hours lost so far",
    "gpus_in_use": "GPUs in use",
    "waiting": "Jobs waiting",
}
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_MOST_GROUPS = 8
"""The most queues or priorities that a bar chart shows."""


@dataclass(frozen=True)
class _Plot:
    """This is one figure over time, in hundredths of the chart. Its labels are not scaled with it."""

    title: str
    curves: list[tuple[str, str]]
    """For each series, the points of its mean over the seeds, and those around all its seeds."""
    ticks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    unit: str


class _Bars(NamedTuple):
    title: str
    groups: list[tuple[str, list[tuple[float, str]]]]
    """For each series, a bar's length as a percentage, and its label."""


def page_of(report: SimulationReport) -> Iterator[str]:
    """Yield the page in pieces."""
    series = narration.named_series(report)
    return render(
        "reprieve.simulation.report",
        "simulation.html",
        report=report,
        words=narration,
        conclusion=conclusion,
        seeds=seed_count(report),
        names=[name for name, _ in series],
        plots=[_plot(title, series, name) for name, title in _CURVES.items()],
        bars=[
            _bars("Mean delay by priority", series, "by_priority", "mean_delay_s"),
            _bars("Lost GPU-hours by queue", series, "by_queue", "lost_gpu_hours"),
        ],
    )


def _plot(title: str, series: Series, name: str) -> _Plot:
    runs = [run for _, own in series for run in own]
    end = max(1.0, *map(_busy_until, runs))
    longest = max(runs, key=lambda run: len(run.timeline))
    times = [*(each.time_s for each in longest.timeline if each.time_s < end), end]
    curves = [np.array([_values(run, name, times) for run in own]) for _, own in series]
    unit, seconds = next((each for each in _TIME_UNITS if end >= 3 * each[1]), _TIME_UNITS[-1])
    levels = round_steps(max(float(each.max()) for each in curves) or 1)

    def x(time: float) -> float:
        return round(100 * time / end, 2)

    def y(value: float) -> float:
        return round(100 - 100 * value / levels[-1], 2)

    def points(values: Iterable[float]) -> list[str]:
        return [f"{x(time)},{y(float(value))}" for time, value in zip(times, values, strict=True)]

    return _Plot(
        title,
        [
            (" ".join(points(each.mean(0))), " ".join(points(each.max(0)) + points(each.min(0))[::-1]))
            for each in curves
        ],
        [(x(each * seconds), f"{each:g}") for each in round_steps(end / seconds) if each * seconds <= end],
        [(y(each), amount(each)) for each in levels],
        unit,
    )


def _values(run: SimulatedRun, name: str, times: Sequence[float]) -> list[float]:
    """Return the last sample at or before each time."""
    places = np.searchsorted([each.time_s for each in run.timeline], times, side="right") - 1
    return [getattr(run.timeline[max(place, 0)], name) for place in places]


def _busy_until(run: SimulatedRun) -> float:
    """Leave out the long tail in which a few jobs run on and nothing else happens."""
    last, peak = run.timeline[-1], max(each.gpus_in_use for each in run.timeline)
    busy = [
        index
        for index, each in enumerate(run.timeline[:-1])
        if each.evictions < last.evictions or each.waiting > last.waiting or each.gpus_in_use >= peak / 4
    ]
    return run.timeline[busy[-1] + 1].time_s if busy else last.time_s


def round_steps(most: float) -> list[float]:
    """Return round numbers from 0 up to the first that reaches `most`."""
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(each * power for each in (1, 2, 5, 10) if each * power * 5 >= most)
    return [index * step for index in range(math.ceil(most / step) + 1)]


def _bars(title: str, series: Series, field: str, name: str) -> _Bars:
    groups = narration.by_group(series, field)
    values = {key: [mean_field(seeds, name) or 0 for seeds in figures] for key, figures in groups.items()}
    largest = sorted(values, key=lambda key: -max(values[key]))[:_MOST_GROUPS]
    most = max(values[largest[0]]) or 1
    return _Bars(
        title if len(largest) == len(values) else f"{title}: the {len(largest)} largest",
        [
            (str(key), [(round(80 * v / most, 1), shown(name, v)) for v in values[key]])
            for key in sorted(largest)
        ],
    )
