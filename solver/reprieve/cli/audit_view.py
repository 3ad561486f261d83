"""Prints an audit in the terminal: a summary, or each decision in full when few were asked for."""

from collections.abc import Sequence

from reprieve.auditing import narration
from reprieve.auditing.scheduler import Selection
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import clock_time, count
from reprieve_models import AuditedDecision, AuditReport
from reprieve_models.findings import OtherEviction

_MOST_LISTED = 10
"""The most entries in a list of the summary, and the most selected decisions that are shown in full."""
_MOST_EXCESS = 5
"""The most rows in the table of the decisions with the most needless evictions."""
_MOST_FINDINGS = 3
"""The most findings that are shown under one heading."""
_MOST_IDS = 5
"""The most decision numbers that one line cites."""
_STYLES = {"optimal": "bold green", "excess": "bold yellow", "illegal": "bold red", "uncertain": "bold"}


def show_report(terminal: Terminal, report: AuditReport, selection: Selection) -> None:
    terminal.warn(report.warnings)
    if report.warnings:
        terminal.say()
    terminal.say(narration.subject(report), "dim")
    terminal.say(" ".join(narration.headline(report)), "bold")
    for line in narration.footnotes(report):
        terminal.say(line, "dim")
    if report.groups:
        for title, (first, *headings), rows in narration.group_tables(report):
            terminal.heading(title)
            terminal.table([first, *(f">{each}" for each in headings)], rows)
        terminal.say(narration.group_key(report), "dim", indent=2)
    few = bool(report.selection) and len(report.decisions) <= _MOST_LISTED
    in_full = few or bool(selection.workload or selection.ids)
    if in_full:
        for decision in report.decisions:
            _in_full(terminal, report, decision)
        if any(each.savings for each in report.decisions):
            terminal.paragraph(narration.caveat(report), "dim")
    elif report.decisions:
        _summary(terminal, report)
    if report.rules:
        terminal.heading("The rules named above")
    for line in narration.rule_key(report):
        terminal.say(line, "dim", indent=2)
    _others(terminal, report, None if in_full else _MOST_LISTED)
    if report.decisions and not in_full:
        terminal.paragraph("See one decision with --decision ID, or all of them with --html FILE.", "dim")


def _summary(terminal: Terminal, report: AuditReport) -> None:
    totals, scheduler = report.totals, narration.scheduler_name(report)
    if report.party:
        terminal.heading(f"The {count(totals.decisions, 'decision')} in which {report.party.name} took part")
    meanings = narration.verdicts(report)
    verdicts = [[name, str(number), meanings[name]] for name, number in totals.verdicts.items()]
    terminal.table(["Verdict", ">Decisions", "Meaning"], verdicts)
    terminal.say(narration.replays(report), "dim", indent=2)
    if report.party:
        terminal.say(narration.NO_FORECAST, "dim", indent=2)
    elif any(each.evictions or each.gpu_hours for each in totals.savings):
        savings = [
            [
                narration.saving_label(each, scheduler),
                *map(narration.net, (each.evictions, each.device_hours)),
            ]
            for each in narration.total_savings(report)
        ]
        terminal.table(["Savings", ">Evictions", ">GPU-hours"], savings)
        terminal.say(narration.caveat(report), "dim", indent=2)
    _listed(terminal, "Illegal", [each for each in report.decisions if each.verdict == "illegal"])
    _excess(terminal, [each for each in report.decisions if each.verdict == "excess"])
    unsettled = [each for each in report.decisions if each.verdict == "uncertain"]
    unsettled.sort(key=lambda each: each.replay != "unexplained")
    _listed(terminal, "Uncertain, for a person to read", unsettled)
    for title, findings in narration.grouped(report.findings):
        terminal.heading(title)
        for each in findings[:_MOST_FINDINGS]:
            terminal.say(f"{each.message} {_ids(each.decisions)}", indent=2)
        terminal.say(findings[0].setting, "cyan", indent=2)


def _listed(terminal: Terminal, title: str, decisions: Sequence[AuditedDecision]) -> None:
    """List decisions under a title. Those with the same violations or notes share one entry."""
    if not decisions:
        return
    terminal.heading(f"{title} ({len(decisions)})")
    alike: dict[str, list[AuditedDecision]] = {}
    for each in decisions:
        grounds = [f"Rule {one.rule}: {one.message}." for one in each.violations]
        alike.setdefault(" ".join(grounds or (one.message for one in each.notes[:2])), []).append(each)
    groups = list(alike.items())
    for text, (first, *more) in groups[:_MOST_LISTED]:
        also = f", and {len(more)} more {_ids([each.id for each in more])}" if more else ""
        terminal.say(f"#{first.id} {clock_time(first.time)} {first.preemptor}{also}", indent=2)
        terminal.say(text, indent=4)
    if rest := [each.id for _, group in groups[_MOST_LISTED:] for each in group]:
        terminal.say(f"And {len(rest)} more {_ids(rest)}", indent=2)


def _excess(terminal: Terminal, decisions: Sequence[AuditedDecision]) -> None:
    if decisions:
        worst = sorted(decisions, key=lambda each: (-_proven(each)[0], -_proven(each)[1]))[:_MOST_EXCESS]
        terminal.heading(f"Largest excess ({len(worst)} of {len(decisions)})")
        rows = [
            [str(each.id), clock_time(each.time), each.preemptor, str(made), str(made - _proven(each)[0])]
            for each in worst
            for made in [len(each.evictions)]
        ]
        terminal.table([">#", "Time", "Preemptor", ">Evicted", ">Enough"], rows)


def _proven(decision: AuditedDecision) -> tuple[int, float]:
    proven = [each for each in decision.savings if each.certainty == "proven"]
    return decision.needless, sum(each.device_hours or 0.0 for each in proven)


def _in_full(terminal: Terminal, report: AuditReport, decision: AuditedDecision) -> None:
    scheduler = narration.scheduler_name(report)
    how = decision.replay if decision.kind == "preemption" else decision.kind
    terminal.paragraph(f"Decision {decision.id}: {decision.verdict} ({how})", _STYLES[decision.verdict])
    for line in narration.story(report, decision):
        terminal.say(line, indent=2)
    plan = decision.alternative
    chooser = "controller" if decision.chosen_by == "reprieve" else scheduler
    plans = {chooser: {each.name: narration.victim_cells(each) for each in decision.evictions}}
    if plan:
        plans["reprieve"] = {each.name: narration.victim_cells(each) for each in plan.evictions}
    everyone = {name: cells for victims in plans.values() for name, cells in victims.items()}
    reasons = {each.name: each.reason for each in [*(plan.victims if plan else ()), *decision.evictions]}
    rows = [
        [*("evict" if name in victims else "" for victims in plans.values()), *cells[:-1], reasons[name]]
        for name, cells in everyone.items()
    ]
    if rows:
        terminal.table([*plans, "Workload", "Queue", ">Priority", ">GPUs", ">Running", "Reason"], rows)
    if plan and plan.flavors != decision.flavors:
        theirs, ours = narration.flavor_names(decision.flavors), narration.flavor_names(plan.flavors)
        terminal.say(f"{scheduler} chose {theirs}; reprieve's plan runs on {ours}.", indent=2)


def _others(terminal: Terminal, report: AuditReport, most: int | None) -> None:
    evictions: Sequence[OtherEviction] = report.other_evictions
    if not evictions:
        return
    reasons = ", ".join(f"{number} {reason}" for reason, number in report.totals.other_evictions.items())
    terminal.heading(f"Not preemptions, so not judged: {reasons}")
    shown = sorted(evictions[-most:] if most else evictions, key=lambda each: each.reason)
    rows = [[each.reason, clock_time(each.time), each.name, each.message] for each in shown]
    terminal.table(["Reason", "Time", "Workload", "Message"], rows)
    if len(shown) < len(evictions):
        terminal.say(f"And {count(len(evictions) - len(shown), 'earlier one')}.", indent=2)


def _ids(ids: Sequence[int]) -> str:
    return f"[{','.join(f'#{each}' for each in ids[:_MOST_IDS])}{',...' if ids[_MOST_IDS:] else ''}]"
