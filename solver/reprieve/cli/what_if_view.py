"""The effect of a change of settings, for `explain --overlay` and for `review --base`."""

from collections.abc import Iterable

from reprieve.cli.explanation_view import show_diff
from reprieve.cli.markdown import Writer
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count
from reprieve.contract.reporting import starts
from reprieve.diagnosis.phrases import evictions, listed, whereabouts
from reprieve_models import Plan
from reprieve_models.reviews import GuaranteeChange, WhatIf


def show_what_if(terminal: Terminal, change: WhatIf) -> None:
    terminal.say("The overlay" if change.diff else "The overlay changes no setting.", "bold")
    show_diff(terminal, change.diff, indent=2)
    show_guarantee_changes(terminal, change)
    show_outcomes(terminal, change)
    if not (change.protection or change.running):
        heading(terminal, "No running workload gains or loses protection")
    show_running(terminal, change)


def heading(writer: Writer, text: str) -> None:
    writer.say()
    writer.say(text, "bold")


def section(writer: Writer, title: str, items: Iterable[str]) -> None:
    for position, text in enumerate(items):
        if not position:
            heading(writer, title)
        writer.item("-", text, indent=2)


def show_guarantee_changes(writer: Writer, change: WhatIf) -> None:
    """One queue's quota moves what all its cohort could borrow, so those changes share a line."""
    for word, way in (("loses", "less"), ("gains", "more")):
        own = sorted(
            (each for each in change.guarantees if each.change == word),
            key=lambda each: not each.newly_broken,
        )
        minor = [each for each in own if _moves_only_most(each)]
        minor = minor if len(minor) > 3 else []
        lines = [each.message for each in own if not (minor and _moves_only_most(each))]
        if minor:
            lines.append(f"{listed(each.queue for each in minor)} could borrow {way} in an empty cluster.")
        section(writer, f"Who {word}", lines)


def _moves_only_most(change: GuaranteeChange) -> bool:
    old, new = change.before, change.after
    return bool(
        old
        and new
        and old.most != new.most
        and not change.newly_broken
        and (old.nominal, old.sure, old.holds) == (new.nominal, new.sure, new.holds)
    )


def show_outcomes(writer: Writer, change: WhatIf) -> None:
    asks = [each for each in change.outcomes if (p := each.after or each.before) and p.kind != "quota-change"]
    heading(
        writer,
        f"The scheduler's answer changes for {len(asks)} of {count(change.pending, 'pending workload')}",
    )
    for position, each in enumerate(change.outcomes):
        if position == len(asks):
            heading(writer, "Queues that come to be above their max, or within it")
        writer.item("-", each.workload, indent=2)
        writer.item("Before:", _answer(each.before, position < len(asks)), indent=6)
        writer.item("After: ", _answer(each.after, position < len(asks)), indent=6)


def show_running(writer: Writer, change: WhatIf) -> None:
    section(writer, "What becomes of running workloads", (each.message for each in change.running))
    for word in ("loses", "gains"):
        section(
            writer,
            f"Who {word} protection",
            (each.message for each in change.protection if each.change == word),
        )


def _answer(plan: Plan | None, is_ask: bool) -> str:
    if plan is None:
        return "it is not pending." if is_ask else "it is within its max."
    if not is_ask:
        return f"it is above its max, and YuniKorn {evictions(plan.victims)}."
    if not starts(plan):
        return "it stays pending."
    if plan.node and not plan.scheduler_would_admit:
        return f"it {evictions(plan.victims)}, and still cannot start."
    return f"it runs {whereabouts(plan)}, and {evictions(plan.victims)}."
