"""This module writes a simulation's figures, and names its series of runs."""

from collections.abc import Callable

from reprieve.common.wording import duration, figure
from reprieve_models.simulations import Difference, SimulationReport

NOUNS = {
    "evictions": "evictions",
    "lost_gpu_hours": "lost work",
    "mean_delay_s": "mean delay",
    "unfinished": "unfinished jobs",
}


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else figure(round(value, 1) if value >= 10 else value)


def shown(name: str, value: float | None) -> str:
    """Write a figure in the unit that its field's name ends with, as `mean_delay_s` is in seconds."""
    writers: dict[str, Callable[[float], str]] = {
        "s": duration,
        "ms": "{:.1f}".format,
        "utilisation": "{:.1%}".format,
    }
    return "-" if value is None else writers.get(name.rpartition("_")[2], amount)(value)


def shift(name: str, difference: Difference) -> str:
    return f"{shown(name, difference.base)} -> {shown(name, difference.value)}"


def percent(change: float) -> str:
    return f"{round(change * 100):+}%" if round(change * 100) else "0%"


def interval(report: SimulationReport, difference: Difference) -> str:
    """Write no interval that would claim more than is known, or whose ends would read the same."""
    ends = dict.fromkeys(map(percent, difference.interval or ()))
    return f" ({' to '.join(ends)})" if len(ends) == 2 and not rests_on_guesses(report) else ""


def change(report: SimulationReport, difference: Difference) -> str:
    if difference.base == difference.value:
        return "same"
    if difference.clear is False:
        return f"unclear{interval(report, difference)}"
    if difference.change is None:
        return "from 0" if difference.base == 0 else "-"
    return f"{percent(difference.change)}{interval(report, difference)}"


def rests_on_guesses(report: SimulationReport) -> bool:
    """Whether most durations were guessed. No seed varies a guess, so no interval covers its error."""
    return any(each.code == "guessed-durations" for each in report.assumptions)


def seeds_changed_nothing(report: SimulationReport) -> bool:
    figures = (one for each in report.comparisons if each.queue is None for one in each.figures.values())
    known = [each for each in figures if None not in (each.base, each.value)]
    return bool(known) and all(each.seeds_alike for each in known)


def seed_count(report: SimulationReport) -> int:
    return len({run.seed for run in report.runs})


def name_of(report: SimulationReport, label: str) -> str:
    is_patient = any(run.patience for run in report.runs if run.label == label)
    return f"{label} with patience" if is_patient else label


def series_name(report: SimulationReport, label: str, overlay: str | None) -> str:
    overlays = {run.overlay for run in report.runs} - {None}
    side = "before" if overlay is None else "after" if len(overlays) == 1 else overlay
    return f"{name_of(report, label)}, {side}" if overlays else name_of(report, label)
