"""The tables and the plot of docs/study.md."""

import re
from collections import Counter, defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from benchmarks.speed_report import table
from reprieve.simulation.comparing import difference

FIGURES = {"evictions": "Evictions", "lost_gpu_hours": "Lost GPU-hours", "mean_delay_s": "Mean delay"}
_TRACES = {"itp": "ITP", "alibaba": "Alibaba"}
_CHECKPOINTS = {"1h": "hourly", "24h": "daily", "none": "none"}
_COLOURS = ("#999999", "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00")


def compared(runs):
    """Return, for each setting and policy, how each figure differs from the greedy's over the weeks."""
    series = defaultdict(lambda: defaultdict(list))
    for case, run in runs.items():
        series[case.week.trace, case.week.load, case.week.checkpoint][run.label].append(run)
    return {
        setting: {
            label: {
                name: difference(*([getattr(run, name) for run in each] for each in (own["greedy"], theirs)))
                for name in FIGURES
            }
            for label, theirs in own.items()
        }
        for setting, own in series.items()
    }


def results_table(runs):
    rows, loops = [], Counter()
    for (week, _), run in runs.items():
        loops[week.trace, week.load, week.checkpoint, run.label] += run.looped
    for (trace, load, checkpoint), policies in compared(runs).items():
        for label, figures in policies.items():
            if label == "greedy":
                evictions, lost, delay = (each.base for each in figures.values())
                setting = f"**{_TRACES[trace]}, {load:g}, {_CHECKPOINTS[checkpoint]}**: greedy"
                rows.append([setting, f"{evictions:,.0f}", f"{lost:,.0f}", f"{delay / 60:,.0f} min"])
            else:
                rows.append([f"`{label}`", *map(_with_interval, figures.values())])
            rows[-1].append(str(loops[trace, load, checkpoint, label] or ""))
    return table(["Trace, load, checkpoints: policy", *FIGURES.values(), "Weeks with loops"], rows) + "\n"


def tuning_table(runs):
    settings = compared(runs)
    loads = ", ".join(f"{load:g}" for _, load, _ in settings)
    rows = [
        [
            f"`{label.removesuffix(',priority')}`",
            *(
                ", ".join(_percent(each[label][name].change) for each in settings.values())
                for name in FIGURES
            ),
        ]
        for label in list(next(iter(settings.values())))[1:]
    ]
    return table([f"Objective, at load {loads}", *FIGURES.values()], rows) + "\n"


def _percent(change):
    return f"{round(change * 100):+}%".replace("+0%", "0%")


def _with_interval(figure):
    low, high = figure.interval
    text = f"{_percent(figure.change)} ({round(low * 100)} to {round(high * 100)})"
    return f"**{text}**" if low > 0 else text


def write(path, tables):
    text = path.read_text()
    for name, body in tables.items():
        block = re.compile(f"(<!-- make study: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        text = block.sub(lambda found, body=body: found[1] + body + found[2], text)
    path.write_text(text)


def plot(runs, path):
    settings = compared(runs)
    figure = Figure(figsize=(11, 0.8 * len(settings) + 1.4), layout="constrained")
    panels = figure.subplots(1, len(FIGURES), sharey=True)
    for axes, (name, title) in zip(panels, FIGURES.items(), strict=True):
        for row, policies in enumerate(settings.values()):
            axes.axhspan(-row - 0.5, -row + 0.5, color="black", alpha=0.04 * (row % 2), linewidth=0)
            for place, (label, figures) in enumerate(list(policies.items())[1:]):
                height, each = -row + 0.33 - 0.13 * place, figures[name]
                axes.plot([1 + end for end in each.interval], [height] * 2, color=_COLOURS[place])
                axes.plot(1 + each.change, height, "o", color=_COLOURS[place], markersize=4, label=label)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", title=title, ylim=(0.5 - len(settings), 0.5))
        axes.xaxis.set(major_locator=FixedLocator([0.25, 0.5, 1, 2, 4]), minor_locator=NullLocator())
        axes.tick_params(axis="x", labelsize=8)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: _percent(ratio - 1)))
    names = [f"{_TRACES[t]}, load {load:g}\ncheckpoints: {_CHECKPOINTS[c]}" for t, load, c in settings]
    panels[0].set_yticks([-row for row in range(len(names))], names)
    handles = dict(zip(*panels[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=6, frameon=False)
    figure.supxlabel("Change against Kueue's greedy, with its 95% interval. Left is better.", fontsize=10)
    figure.savefig(path, dpi=100)
