"""Writes out the effect of a change of settings, for `explain --overlay` and for `review --base`."""

from reprieve.cli.explanation_view import show_diff
from reprieve.cli.terminal import Terminal
from reprieve.cli.writer import Writer
from reprieve.common.wording import count
from reprieve.contract.reporting import starts
from reprieve.diagnosis.phrases import deeds, evictions, listed, whereabouts
from reprieve_models import Plan
from reprieve_models.reviews import GuaranteeChange, WhatIf


def show_what_if(terminal: Terminal, change: WhatIf) -> None:
    terminal.say("The overlay" if change.objects else "The overlay changes no setting.", "bold")
    show_diff(terminal, change.diff, indent=2)
    show_guarantee_changes(terminal, change)
    show_outcomes(terminal, change)
    if not (change.protection or change.running):
        terminal.heading("No running workload gains or loses protection")
    show_running(terminal, change)


def show_guarantee_changes(writer: Writer, change: WhatIf) -> None:
    """List who gains and loses quota. Queues that differ only in what they could borrow share a line."""
    for word, way in (("loses", "less"), ("gains", "more")):
        own = [each for each in change.guarantees if each.change == word]
        own.sort(key=lambda each: not each.newly_broken)
        minor = [each for each in own if _moves_only_most(each)]
        minor = minor if len(minor) > 3 else []
        lines = [each.message for each in own if not (minor and _moves_only_most(each))]
        if minor:
            lines.append(f"{listed(each.queue for each in minor)} could borrow {way} in an empty cluster.")
        writer.section(f"Who {word}", lines)


def _moves_only_most(change: GuaranteeChange) -> bool:
    old, new = change.before, change.after
    if not (old and new) or change.newly_broken:
        return False
    return old.most != new.most and (old.nominal, old.sure, old.holds) == (new.nominal, new.sure, new.holds)


def show_outcomes(writer: Writer, change: WhatIf) -> None:
    asks = [each for each in change.outcomes if (p := each.after or each.before) and p.kind != "quota-change"]
    writer.heading(
        f"The scheduler's answer changes for {len(asks)} of {count(change.pending, 'pending workload')}",
    )
    for position, each in enumerate(change.outcomes):
        if position == len(asks):
            writer.heading("Queues that come to be above their max, or within it")
        writer.item("-", each.workload, indent=2)
        writer.item("Before:", _answer(each.before, position < len(asks)), indent=6)
        writer.item("After: ", _answer(each.after, position < len(asks)), indent=6)


def show_running(writer: Writer, change: WhatIf) -> None:
    writer.section("What becomes of running workloads", (each.message for each in change.running))
    for word in ("loses", "gains"):
        messages = [each.message for each in change.protection if each.change == word]
        writer.section(f"Who {word} protection", messages)


def _answer(plan: Plan | None, is_ask: bool) -> str:
    if plan is None:
        return "it is not pending." if is_ask else "it is within its max."
    if not is_ask:
        return f"it is above its max, and YuniKorn {evictions(plan.victims)}."
    if not starts(plan):
        return "it stays pending."
    if plan.node and not plan.scheduler_would_admit:
        return f"it {evictions(plan.victims)}, and still cannot start."
    how = " by a rescue" if plan.baseline and not starts(plan.baseline) else ""
    return f"it runs {whereabouts(plan)}{how}, and {deeds(plan)}."
