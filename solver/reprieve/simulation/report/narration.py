"""This module lays a simulation out in tables, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reprieve.common.wording import some
from reprieve.simulation.report import phrases
from reprieve.simulation.report.comparing import greedy_tallies, mean_field, series_of
from reprieve.simulation.report.phrases import amount, change, name_of, seed_count, series_name
from reprieve_models.simulations import (
    Difference,
    Figures,
    QueueChange,
    Ranking,
    SimulatedRun,
    SimulationReport,
    WaitGroup,
)

Series = Sequence[tuple[str, Sequence[SimulatedRun]]]
"""The runs that differ only in their seed, each group after the name that it is shown under."""


class ReportTable(NamedTuple):
    """This is one table of the report, with its cells already written as text."""

    title: str
    headings: Sequence[str]
    """One that starts with `>` is above numbers."""
    rows: Sequence[Sequence[str]]
    note: str = ""


_HEADINGS = {
    "jobs": "Jobs",
    "started": "Started",
    "finished": "Finished",
    "evictions": "Evictions",
    "repeated_evictions": "Repeated",
    "lost_gpu_hours": "Lost work",
    "lost_device_hours": "Lost GPU-h",
    "mean_delay_s": "Mean delay",
    "p99_delay_s": "p99 delay",
    "mean_wait_s": "Mean wait",
    "unfinished": "Unfinished",
    "most_evictions": "Most of one job",
    "useful_gpu_hours": "Useful work",
    "utilisation": "Utilisation",
    "never_started": "Never started",
    "mean_s": "Mean",
    "p95_s": "p95",
    "p99_s": "p99",
    "longest_s": "Longest",
    "total_s": "In all",
    "without_eviction": "Then evicted nobody",
    "rescues": "Rescues",
    "rescue_evictions": "Their evictions",
    "moves": "Of those, moves",
    "lost_moves": "New place taken",
    "mean_ms": "Mean ms",
    "p99_ms": "p99 ms",
}
_WAITERS: dict[WaitGroup, str] = {
    "top_priority": "top priority",
    "within_nominal": "within quota",
    "gangs": "gangs",
}
_HARM = ("evictions", "lost_gpu_hours", "mean_delay_s", "p99_delay_s")


def named_series(report: SimulationReport) -> Series:
    return [(series_name(report, *key), runs) for key, runs in series_of(report.runs).items()]


def subject(report: SimulationReport) -> str:
    first, seeds = report.runs[0], seed_count(report)
    which = f"means of {seeds} seeds" if seeds > 1 else f"seed {first.seed}"
    quotas = " or ".join(dict.fromkeys(amount(run.quota_gpus) for run in report.runs))
    return f"{report.source}: {first.jobs:,} jobs, {quotas} GPUs of quota, {report.scheduler}, {which}"


def totals(report: SimulationReport) -> Iterator[ReportTable]:
    series = named_series(report)
    yield from (_ranked(report, each) for each in report.rankings if each.among == "overlays")
    yield from _beside_the_record(report)
    yield _harm(report, series)
    if found := [each for each in report.comparisons if each.against == "greedy"]:
        rows = [
            [
                series_name(report, each.label, each.overlay),
                *(change(report, each.figures[name]) for name in _HARM),
            ]
            for each in found
        ]
        yield ReportTable("Against the greedy", ["Policy", *_headings(_HARM)], rows, _certainty(report))
    yield from _waits(series)
    rescued = ("rescues", "rescue_evictions", "moves", "lost_moves")
    if rows := [[name, *_means(runs, rescued)] for name, runs in series if any(e.rescues for e in runs)]:
        note = "A rescue starts a job that Kueue finds no way to start. Its evictions are part of the harm."
        yield ReportTable("Rescues", ["Policy", *_headings(rescued)], rows, note)
    work, times = ("useful_gpu_hours", "utilisation", "most_evictions"), ("mean_ms", "p99_ms")
    rows = [
        [name, *_means(runs, work), *_means([run.decision_times for run in runs], ("count", *times))]
        for name, runs in series
    ]
    yield ReportTable(
        "Work, and time per decision", ["Policy", *_headings(work), ">Decisions", *_headings(times)], rows
    )


def breakdowns(report: SimulationReport) -> Iterator[ReportTable]:
    series = named_series(report)
    yield _breakdown("Priority", series, "by_priority")
    overlaid = [each for each in report.comparisons if each.against == "before"]
    if not overlaid:
        yield _breakdown("Queue", series, "by_queue")
    columns = ("evictions", "lost_gpu_hours", "mean_delay_s", "unfinished")
    for label, overlay in dict.fromkeys((each.label, each.overlay) for each in overlaid):
        rows = [
            [
                each.queue or "(all)",
                *(phrases.shift(name, each.figures[name]) + _doubt(each.figures[name]) for name in columns),
            ]
            for each in overlaid
            if (each.label, each.overlay) == (label, overlay)
        ]
        title = f"Before and after {overlay}, under {name_of(report, label)}"
        note = "A question mark means no clear difference." if seed_count(report) > 1 else ""
        yield ReportTable(title, ["Queue", *_headings(columns)], rows, note)


def _doubt(difference: Difference) -> str:
    return " ?" if difference.clear is False and difference.base != difference.value else ""


def _certainty(report: SimulationReport) -> str:
    if seed_count(report) == 1:
        return "These are one seed's figures, which show nothing by themselves."
    if phrases.rests_on_guesses(report):
        return "Most durations were guessed, so these figures are rough, and have no intervals."
    if phrases.seeds_changed_nothing(report):
        return "The seeds changed nothing, so there are no intervals."
    return (
        "In brackets are 95% intervals, paired by seed, where the seeds made a difference. Unclear means no "
        "clear difference."
    )


def _harm(report: SimulationReport, series: Series) -> ReportTable:
    is_weighted = any(
        run.lost_device_hours is not None and amount(run.lost_device_hours) != amount(run.lost_gpu_hours)
        for run in report.runs
    )
    devices = ["lost_device_hours"] if is_weighted else []
    columns = ("evictions", "repeated_evictions", "lost_gpu_hours", *devices, *_HARM[2:], "unfinished")
    return ReportTable(
        "Harm",
        ["Policy", *_headings(columns)],
        [[name, *_means(runs, columns)] for name, runs in series],
        f"Work is in GPU-hours{', weighted to include other resources' if is_weighted else ''}. "
        "Delay is the time from arrival to finish, less the job's own duration.",
    )


def _ranked(report: SimulationReport, ranking: Ranking) -> ReportTable:
    label, columns = ranking.standings[0].label, _HARM[:3]
    changes = {
        each.overlay: [change(report, each.figures[name]) for name in columns]
        for each in report.comparisons
        if (each.against, each.label, each.queue) == ("before", label, None)
    }
    rows = [
        [
            f"{place}. {each.overlay or 'no change'}",
            *changes.get(each.overlay, [""] * len(columns)),
            _queues(each.winners),
            _queues(each.losers),
        ]
        for place, each in enumerate(ranking.standings, 1)
    ]
    title = f"Overlays under {name_of(report, label)}, ranked by {phrases.NOUNS[ranking.by]}"
    note = f"{_certainty(report)} A queue can win on one figure and lose on another."
    return ReportTable(title, ["Overlay", *_headings(columns), "Wins", "Loses"], rows, note)


def _queues(changes: Sequence[QueueChange]) -> str:
    return some({each.queue for each in changes}, 4)


def _beside_the_record(report: SimulationReport) -> Iterator[ReportTable]:
    columns = ("started", "finished", "evictions", "mean_wait_s")
    rows = []
    for queue, real in (report.recorded or {}).items():
        pairs = zip(_means([real], columns), _means(greedy_tallies(report, queue), columns), strict=True)
        rows.append([queue, amount(real.jobs), *map(" / ".join, pairs)])
    if rows:
        note = "Both are counted until the record ends. The other tables go on until every job has ended."
        headings = ["Queue", *_headings(("jobs", *columns))]
        yield ReportTable("What really happened / the replayed greedy", headings, rows, note)


def _waits(series: Series) -> Iterator[ReportTable]:
    has_gangs = any(each.jobs for _, runs in series for run in runs if (each := run.waits.get("gangs")))
    columns = ("jobs", "mean_s", "p95_s", "p99_s", "longest_s", "never_started")
    rows = [
        ["" if index else title, name, *_means([run.waits.get(group) for run in runs], columns)]
        for group, title in _WAITERS.items()
        if has_gangs or group != "gangs"
        for index, (name, runs) in enumerate(series)
    ]
    note = (
        "From arrival to first start. A job is within quota if, when it came, all of its queue's jobs were."
    ) + (" A gang is a job of more than one pod." if has_gangs else "")
    title = "Waits of urgent jobs and gangs" if has_gangs else "Waits of urgent jobs"
    yield ReportTable(title, ["Group", "Policy", *_headings(columns)], rows, note)
    holds = ("without_eviction", "total_s", "longest_s")
    rows = [
        [name, *_means([run.holds for run in runs], ("count", *holds))]
        for name, runs in series
        if runs[0].holds
    ]
    if rows:
        yield ReportTable("Holds", ["Policy", ">Holds", *_headings(holds)], rows)


def by_group(series: Series, field: str) -> dict[Any, list[list[Figures | None]]]:
    """Regroup `by_queue` or `by_priority`: for each queue or priority, each series' figures by seed."""
    keys = sorted({key for _, runs in series for run in runs for key in getattr(run, field)})
    return {key: [[getattr(run, field).get(key) for run in runs] for _, runs in series] for key in keys}


def _breakdown(what: str, series: Series, field: str) -> ReportTable:
    rows = [
        ["" if index else str(key), series[index][0], *_means(seeds, ("jobs", *_HARM))]
        for key, figures in by_group(series, field).items()
        for index, seeds in enumerate(figures)
    ]
    return ReportTable(f"By {what.lower()}", [what, "Policy", *_headings(("jobs", *_HARM))], rows)


def _means(records: Sequence[object], names: Sequence[str]) -> list[str]:
    return [phrases.shown(name, mean_field(records, name)) for name in names]


def _headings(names: Sequence[str]) -> list[str]:
    return [f">{_HEADINGS[name]}" for name in names]
