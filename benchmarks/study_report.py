"""This module makes the tables and the plot of docs/study.md."""

import re
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from benchmarks.speed_report import table
from benchmarks.study_runs import DELAY, DELAY_S, GREEDY, NEVER, Policy
from reprieve.simulation.report.comparing import difference
from reprieve.simulation.report.phrases import percent

FIGURES = {"evictions": "Evictions", "lost": "Lost GPU-hours", "delay": "Mean delay"}
BLOCKS = 5
"""A window's jobs are cut into this many groups by their arrival, and the groups are paired."""
_HEADINGS = ["", *FIGURES.values(), "Urgent jobs' wait, p95 and p99", "Worst queue's delay", "Jobs in loops"]
_VARIANTS = {"": "", "spare": ", 8 GPUs spare", "reserved": ", room reserved"}


class Outcome(NamedTuple):
    """This is one row of the study's tables: a policy's jobs in one setting, beside the greedy's."""

    title: str
    policy: Policy
    jobs: dict
    """The columns of every window, end to end."""
    greedy: dict
    changes: dict

    @property
    def name(self):
        patience = " with patience" if self.policy.patient else ""
        return f"{self.policy.name}{patience}{_VARIANTS[self.policy.variant]}"


def outcomes(rows, results):
    found = []
    for title, policies in rows.items():
        windows = {policy: [results[case] for case in cases] for policy, cases in policies.items()}
        for policy, own in windows.items():
            changes = {
                name: difference(_blocks(windows[GREEDY], name), _blocks(own, name)) for name in FIGURES
            }
            found.append(Outcome(title, policy, _joined(own), _joined(windows[GREEDY]), changes))
    return found


def _blocks(windows, name):
    return [float(np.nansum(block)) for each in windows for block in np.array_split(each[name], BLOCKS)]


def _joined(windows):
    return {name: np.hstack([each[name] for each in windows]) for name in windows[0]}


def tables(found):
    further = {each.title for each in found if each.policy.variant}
    beyond = [each for each in found if each.title in further and each.policy.patient]
    rows = [_row(each, f"{each.title}{_VARIANTS[each.policy.variant]}") for each in beyond]
    return {"results": results_table(found), "headroom": table(_HEADINGS, rows) + "\n"}


def results_table(found):
    plain = [each for each in found if not each.policy.variant]
    rows = [_row(each, f"`{each.policy.name}`{each.name.removeprefix(each.policy.name)}") for each in plain]
    return table(_HEADINGS, rows) + "\n"


def equal_table(found):
    headings = ["", *FIGURES.values(), "Wait within quota, p95 and p99", "Worst queue's delay"]
    return table(headings, list(map(_equal_row, found))) + "\n"


def _equal_row(outcome):
    jobs, policy = outcome.jobs, outcome.policy
    names = {NEVER: "never preempt", DELAY: f"Kueue after a fixed {_minutes(DELAY_S)} min"}
    own = f"`{policy.name}`{outcome.name.removeprefix(policy.name)}{', all as top' * policy.all_top}"
    row = _row(outcome, names.get(policy, own), "within")[:-1]
    if policy == GREEDY:
        row[2] += f", {jobs['lost'].sum() / jobs['useful'].sum():.2%} of useful work"
    return row


def racks_table(found):
    """Return the means over the seeds, each of which replays the same jobs."""
    headings = [
        "",
        "Gangs' wait, mean and p99",
        "All jobs' mean wait",
        "Rescues",
        "Evictions",
        "Of those, moves",
        "Lost GPU-hours",
    ]
    return table(headings, list(map(_racks_row, found))) + "\n"


def _racks_row(outcome):
    jobs, seeds = outcome.jobs, len(outcome.jobs["rescues"])
    limit = f", `maxLostWork: {most}`" if (most := outcome.policy.max_lost_work) else ""
    gangs = jobs["wait"][jobs["gang"]]
    means = {name: f"{jobs[name].sum() / seeds:,.0f}" for name in ("rescues", "evictions", "moves", "lost")}
    for name in ("evictions", "lost"):
        if outcome.policy != GREEDY and (change := outcome.changes[name].change) is not None:
            means[name] += f" ({percent(change)})"
    return [
        f"**{outcome.title}**: Kueue"
        if outcome.policy == GREEDY
        else f"`rescue: {outcome.policy.rescue}`{limit}",
        f"{np.nanmean(gangs) / 60:,.1f}, {_minutes(np.nanpercentile(gangs, 99))} min",
        f"{np.nanmean(jobs['wait']) / 60:,.1f} min",
        *means.values(),
    ]


def _row(outcome, name, waiters="urgent"):
    jobs = outcome.jobs
    waits = ", ".join(map(_minutes, np.nanpercentile(jobs["wait"][jobs[waiters]], [95, 99])))
    looped = str(jobs["looped"].sum())
    if outcome.policy != GREEDY:
        changes = map(_with_interval, outcome.changes.values())
        return [name, *changes, f"{waits} min", _worst_queue(outcome), looped]
    return [
        f"**{outcome.title}**, {jobs['quota'].mean():,.0f} GPUs: Kueue",
        *(f"{jobs[name].sum():,.0f}" for name in ("evictions", "lost")),
        f"{_minutes(np.nanmean(jobs['delay']))} min",
        f"{waits} min",
        "",
        looped,
    ]


def _worst_queue(outcome):
    jobs, greedy = outcome.jobs, outcome.greedy
    rises = jobs["delay"] - greedy["delay"]
    worst = max(np.nanmean(rises[jobs["queue"] == queue]) for queue in set(jobs["queue"][np.isfinite(rises)]))
    return f"{worst / 60:+,.0f} min"


def _minutes(seconds):
    return f"{seconds / 60:,.0f}"


def _with_interval(figure):
    if figure.interval is None:
        return "none" if figure.value == 0 else "-"
    low, high = (round(each * 100) for each in figure.interval)
    text = f"{percent(figure.change)} ({low} to {high})"
    return text if figure.clear else f"*{text}*"


def write(path, texts):
    text = path.read_text()
    for name, body in texts.items():
        block = re.compile(f"(<!-- make study: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        text = block.sub(lambda found, body=body: found[1] + body + found[2], text)
    path.write_text(text)


def plot(found, path):
    shown = [each for each in found if each.policy != GREEDY and not each.policy.variant]
    figure = Figure(figsize=(11, 0.42 * len(shown) + 1.2), layout="constrained")
    panels = figure.subplots(1, len(FIGURES), sharey=True)
    for axes, (name, title) in zip(panels, FIGURES.items(), strict=True):
        for row, outcome in enumerate(shown):
            each, colour = outcome.changes[name], "#0072b2" if outcome.policy.patient else "#d55e00"
            if each.interval:
                axes.plot([1 + end for end in each.interval], [-row] * 2, color=colour)
                axes.plot(1 + each.change, -row, "o", color=colour, markersize=5)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", title=title, xlim=(0.08, 4), ylim=(0.5 - len(shown), 0.5))
        axes.xaxis.set(major_locator=FixedLocator([0.1, 0.25, 0.5, 1, 2]), minor_locator=NullLocator())
        axes.tick_params(axis="x", labelsize=8)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: percent(ratio - 1)))
    panels[0].set_yticks(
        [-row for row in range(len(shown))], [f"{each.title}: {each.name}" for each in shown]
    )
    figure.supxlabel("Change against Kueue, with its 95% interval. Left is better.", fontsize=10)
    figure.savefig(path, dpi=100)
