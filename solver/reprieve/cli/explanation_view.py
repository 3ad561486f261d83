"""Prints in the terminal why a workload waits, with the changes that would start it."""

from collections.abc import Sequence
from datetime import datetime

from reprieve.cli.terminal import Terminal
from reprieve.common.wording import time_of_day
from reprieve.diagnosis.editing import RESCUE
from reprieve.diagnosis.phrases import deeds, whereabouts
from reprieve.schedulers import title_of
from reprieve_models.explanations import Explanation, Fix, Waiting

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_WHO = {"owner": "its owner", "admin": "an administrator"}


def show_explanation(terminal: Terminal, explanation: Explanation, with_diffs: bool) -> None:
    scheduler = title_of(explanation.scheduler)
    terminal.say(explanation.summary, "bold")
    blocking = [each for each in explanation.reasons if each.code in explanation.blocking_rules]
    for reason in explanation.reasons:
        terminal.item("-", reason.message, indent=2)
        for line in reason.details:
            terminal.say(line, indent=6)
        if blocking[1:] and reason is blocking[-1]:
            terminal.say("These block it together: without any one of them, there would be a plan.", indent=2)
    if explanation.scheduler_says:
        terminal.paragraph(f'{scheduler} says: "{explanation.scheduler_says}"')
    if explanation.disagreement:
        terminal.say(f"We disagree. {explanation.disagreement}", "yellow")
    if explanation.start.message:
        terminal.paragraph(explanation.start.message, "bold")
        for line in explanation.start.details:
            terminal.item("-", line, indent=2)
    if explanation.victim:
        terminal.heading(explanation.victim.message)
        for line in explanation.victim.details:
            terminal.item("-", line, indent=2)
    terminal.section(
        "Settings that do not work as they read", (each.message for each in explanation.settings)
    )
    is_stuck = explanation.status in ("blocked", "missed", "behind")
    if explanation.fixes:
        which = "Any one of these" if explanation.fixes[1:] else "This"
        has_rescue = any(change.code == RESCUE for fix in explanation.fixes for change in fix.changes)
        terminal.heading(f"{which} starts it" if has_rescue else f"{which} makes {scheduler} start it")
    elif is_stuck and explanation.reasons[0].code != "missing-workloads":
        terminal.heading("No change to the job or to the queues was found that starts it.")
    for number, fix in enumerate(explanation.fixes, start=1):
        _show_fix(terminal, number, fix, with_diffs)


def show_overview(terminal: Terminal, rows: Sequence[Waiting], now: datetime) -> None:
    def start(row: Waiting) -> str:
        return "-" if row.start is None else "now" if row.start == now else time_of_day(row.start, now)

    terminal.listing(
        ["QUEUE", "PLACE", "WORKLOAD", "STATUS", "START", "CAUSE"],
        (
            [each.queue or "-", str(each.place or "-"), each.workload, each.status, start(each), each.cause]
            for each in rows
        ),
    )


def _show_fix(terminal: Terminal, number: int, fix: Fix, with_diff: bool) -> None:
    if with_diff:
        terminal.say()
    terminal.item(f"{number}.", " ".join(each.message for each in fix.changes), indent=2)
    result = f"It then runs {whereabouts(fix.plan)}, and {deeds(fix.plan)}."
    terminal.say(" ".join([f"For {_WHO[fix.by]}.", result, *fix.notes]), "dim", indent=5)
    if with_diff:
        show_diff(terminal, fix.diff, indent=7)


def show_diff(terminal: Terminal, diff: str, indent: int) -> None:
    """Print a unified diff, with one line in place of the two that name each object."""
    lines = diff.split("\n")[:-1]
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith("+++ ") and following.startswith("@@"):
            terminal.verbatim(line.removeprefix("+++ "), "bold", indent)
        elif not (line.startswith("--- ") and following.startswith("+++ ")):
            text = "..." if line.startswith("@@") else line
            terminal.verbatim(text, _DIFF_STYLES.get(line[:1], ""), indent)
