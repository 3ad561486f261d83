"""The tables and the plot of docs/speed.md."""

import re
from statistics import median

_GENERATED = re.compile(r"(<!-- make bench: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def tables(results):
    """Return the table of targets, and each part's own, by the name of its place on the page."""
    targets = [row for each in results.values() for row in each.get("targets", ())]
    own = {name: each["table"].strip() for name, each in results.items() if "table" in each}
    return {"targets": table(["", "Measured", "Target"], targets), **own}


def time_of(ms):
    return f"{ms / 1000:.1f} s" if ms >= 1000 else f"{ms:.{int(ms < 10)}f} ms"


def table(headings, rows):
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows])


def with_other_targets(path, measured):
    """Return the table of targets on the page, with the rows that were just measured in their places."""
    stored = next(each[0] for each in _GENERATED.finditer(path.read_text()) if each[2] == "targets")
    lines = [*stored.splitlines()[1:-1], *measured.splitlines()]
    return "\n".join({line.split("|")[1]: line for line in lines}.values())


def write(path, texts):
    """Put each text between its markers on the page. A part with no result keeps its table."""

    def filled(found):
        return f"{found[1]}{texts[found[2]]}\n{found[3]}" if found[2] in texts else found[0]

    path.write_text(_GENERATED.sub(filled, path.read_text()))


def plot(decisions, plain, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.55 * len(decisions) + 1.2), layout="constrained")
    axes = figure.subplots()
    series = {"reprieve": ("#0072b2", 0.2), "Plain CP-SAT": ("#e69f00", 0), "MILP (SCIP)": ("#009e73", -0.2)}
    for label, (colour, offset) in series.items():
        for row, (name, each) in enumerate(decisions.items()):
            if runs := each if label == "reprieve" else plain.get(name, {}).get(label):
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
