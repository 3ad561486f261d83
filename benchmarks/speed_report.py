"""The tables and the plot of docs/speed.md."""

import os
import platform
import re
from statistics import median

from matplotlib.figure import Figure

_GENERATED = re.compile(r"(<!-- make bench -->\n).*(<!-- end -->)", re.DOTALL)


def tables(decisions, loads):
    yardsticks = [each["yardstick_ms"] for each in [*decisions.values(), *loads.values()]]
    machine = (
        f"Measured on {os.cpu_count()} {platform.machine()} cores with CPython {platform.python_version()}. "
        f"The yardstick was {min(yardsticks):.0f} to {max(yardsticks):.0f} ms."
    )
    headings = [
        "Cluster",
        "Kueue (estimate)",
        "Median",
        "Ratio",
        "Slowest",
        "Count proven",
        "All measures proven",
    ]
    ours = table(
        [*headings, "Victims: ours, Kueue's", "Load", "Peak memory"], map(_decision_row, decisions.items())
    )
    plain = table(
        ["Cluster", "Model", "Median", "Slowest", "Proven"],
        (
            [name, label, _ms(median(each["times"])), _ms(max(each["times"])), _of(each["proven"], each)]
            for name, result in decisions.items()
            for label, each in result["plain"].items()
        ),
    )
    reading = table(
        ["Workloads", "Load", "In yardsticks", "Peak memory", "Update"], map(_load_row, loads.items())
    )
    return (
        f"{machine}\n\n{ours}\n\nThe plain models:\n\n{plain}\n\nLoading generated clusters:\n\n{reading}\n"
    )


def _decision_row(item):
    name, each = item
    middle, kueue = median(each["times"]), each["kueue_ms"]
    return [
        name,
        _ms(kueue) if kueue else "",
        _ms(middle),
        f"{middle / kueue:.2f}" if kueue else "",
        _ms(max(each["times"])),
        _of(each["proven"], each),
        _of(each["proven_throughout"], each),
        f"{each['victims']}, {each['kueue_victims']}",
        f"{_ms(each['load_ms'])} ({each['load_ms'] / each['yardstick_ms']:.1f} yardsticks)",
        f"{each['mb']:.0f} MB",
    ]


def _load_row(item):
    (size, form), each = item
    yardsticks = f"{each['load_ms'] / each['yardstick_ms']:.1f}"
    return [
        f"{size:,} as {form}",
        _ms(each["load_ms"]),
        yardsticks,
        f"{each['mb']:.0f} MB",
        _ms(each["update_ms"]),
    ]


def _of(part, result):
    return f"{part}/{len(result['times'])}"


def _ms(value):
    return f"{value / 1000:.1f} s" if value >= 1000 else f"{value:.{int(value < 10)}f} ms"


def table(headings, rows):
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows])


def write(path, text):
    path.write_text(_GENERATED.sub(lambda found: found[1] + text + found[2], path.read_text()))


def plot(decisions, path):
    figure = Figure(figsize=(8, 0.55 * len(decisions) + 1.2), layout="constrained")
    axes = figure.subplots()
    series = {"reprieve": ("#0072b2", 0.2), "Plain CP-SAT": ("#e69f00", 0), "MILP (SCIP)": ("#009e73", -0.2)}
    for label, (colour, offset) in series.items():
        for row, each in enumerate(decisions.values()):
            if runs := each if label == "reprieve" else each["plain"].get(label):
                span = [median(runs["times"]), max(runs["times"])]
                axes.plot(span, [offset - row] * 2, "o-", markevery=[0], color=colour, label=label)
    for row, each in enumerate(decisions.values()):
        if each["kueue_ms"]:
            axes.plot(
                [each["kueue_ms"]] * 2, [-row - 0.35, -row + 0.35], "k", label="Kueue's median (estimate)"
            )
    axes.set(xscale="log", xlabel="Milliseconds for one decision, from the median (dot) to the slowest")
    axes.set_yticks([-row for row in range(len(decisions))], list(decisions))
    axes.grid(axis="x", alpha=0.3)
    handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)
