"""This module tells an assessment in sentences and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reprieve.common.wording import count, duration
from reprieve.diagnosis.editing import as_yaml
from reprieve.simulation.assessing.options import KUEUE
from reprieve.simulation.assessing.trials import PERIODS
from reprieve.simulation.report.narration import ReportTable
from reprieve.simulation.report.phrases import amount, percent, shift
from reprieve_models.assessments import (
    AssessedOption,
    Assessment,
    Conclusion,
    Harm,
    Payer,
    QuotaProposal,
    Recommendation,
)

_HEADINGS = (">Evictions", ">Lost GPU-hours", ">Wait within quota, p95", ">Mean delay")
_WAITS = {
    "wait_s": "The wait of jobs within quota at p95",
    "longest_wait_s": "The longest wait of a job within quota",
    "top_wait_s": "The wait of the top priority at p95",
}
_INVENTED = {"drawn-priorities": "priorities", "queues": "quotas"}
"""The assumptions that matter enough to stand beside the headline."""


class Section(NamedTuple):
    """One part of the answer. Its sentences come first, then its table, and then the text to copy."""

    title: str
    sentences: Sequence[str]
    table: ReportTable | None = None
    script: str = ""


def headline(verdict: Conclusion, why: str, recommended: Recommendation | None) -> str:
    if verdict == "worth-it":
        return f"{'Worth it' if recommended and recommended.is_sure else 'Probably worth it'}: {why}."
    if verdict == "settings":
        return f"A change to Kueue's own settings does as well as our controller: {why}."
    opening = "Not worth it" if verdict == "not-worth-it" else "Too little history"
    return f"{opening}: {why}. We recommend no install."


def gain(chosen: Recommendation) -> str:
    parts = []
    for name, down, noun in (("evictions", "fewer", "evictions"), ("lost_gpu_hours", "less", "lost work")):
        found = chosen.changes[name]
        if not found.value or found.change is None:
            parts.append(f"{'more' if found.value else 'no'} {noun}")
        else:
            size, way = (min(-found.change, 0.99), down) if found.change < 0 else (found.change, "more")
            parts.append(f"{size:.0%} {way} {noun}")
    return f"`{chosen.name}` gives {' and '.join(parts)}"


def subject(report: Assessment) -> str:
    jobs, later = f"{report.source}: {report.jobs:,} job{'s' * (report.jobs != 1)}", duration(report.later_s)
    if not report.earlier_s:
        return f"{jobs} in {later}"
    return f"{jobs}. We choose on the first {duration(report.earlier_s)}, and report on the last {later}."


def assumes(report: Assessment) -> str:
    invented = [_INVENTED[each.code] for each in report.assumptions if each.code in _INVENTED]
    return report.assumes + (
        f" The input has no {' or '.join(invented)}, so we made them up." if invented else ""
    )


def sections(report: Assessment) -> Iterator[Section]:
    yield Section("What preemption costs today", list(_costs(report)))
    for chosen in filter(None, (*report.settings, report.recommended)):
        is_ours = chosen is report.recommended
        title = "With the controller" if is_ours and report.settings else "What to do"
        rows = [
            _row(each.name, each.later)
            for each in report.options
            if each.later and (each.kind == "kueue" or each.name == chosen.name)
        ]
        yield Section(
            f"{title}: {chosen.name}",
            [_choice(report, chosen)],
            ReportTable("", ["Option", *_HEADINGS], rows),
        )
        yield Section("What that saves, and who pays", [_saving(chosen), _payers(report, chosen)])
        yield Section("To apply it", [], script="\n".join(chosen.commands))
    if report.chargeback:
        rows = [[e.queue, *map(amount, (e.used, e.borrowed, e.lent, e.lost))] for e in report.chargeback]
        table = ReportTable("", ["Queue", ">Used", ">Borrowed", ">Lent", ">Lost"], rows)
        yield Section("Each team's GPU-hours, over the whole history", [], table)
        yield from _quotas(report)


def options(report: Assessment) -> ReportTable:
    rows = [_row(each.name, each.earlier) for each in report.options if each.earlier]
    note = (
        "Patience is named by what a job of one GPU waits for each GPU-hour of harm. Long patience counts "
        "an eviction itself for less, and holds a job for up to a day."
    )
    return ReportTable("Every option, on the earlier part", ["Option", *_HEADINGS], rows, note)


def _row(name: str, harm: Harm) -> list[str]:
    return [
        name,
        amount(harm.evictions),
        amount(harm.lost_gpu_hours),
        duration(harm.wait_s),
        duration(harm.mean_delay_s),
    ]


def _costs(report: Assessment) -> Iterator[str]:
    today, rough = report.today, "As a rough guess, " if report.verdict == "too-little-history" else ""
    said = f"{rough}Kueue makes {amount(today.evictions)} eviction{'' if today.evictions == 1 else 's'}."
    if today.evictions:
        share = f"{today.share_of_useful_work:.2%} of the useful work"
        money = (
            ". Give --price to see that in money" if today.cost is None else f", worth {amount(today.cost)}"
        )
        said += f" That loses {amount(today.lost_gpu_hours)} GPU-hours, or {share}{money}."
    if report.recorded_evictions is not None:
        said += f" The whole record really has {count(report.recorded_evictions, 'eviction')}."
    yield said
    if today.stuck_jobs:
        jobs = count(round(today.stuck_jobs, 1), "job")
        yield f"Kueue leaves {jobs} stuck that a rescue could start, for {duration(today.stuck_s)} in all."
    else:
        yield "No job sat stuck that a rescue could have started."


def _choice(report: Assessment, chosen: Recommendation) -> str:
    ours = next(each for each in report.options if each.name == chosen.name)
    rivals = [each for each in report.options if each.kind == ours.kind and each.earlier]
    limit = f"jobs within quota wait {duration(report.max_wait_s)} at most, at the 95th percentile"
    what = count(len(rivals), "option") if ours.kind == "policy" else "the changes to Kueue's settings"
    if max(ours.whole_wait_s, ours.earlier.wait_s if ours.earlier else 0) > report.max_wait_s:
        return f"Under none of {what} do {limit}. This one does least harm with no longer wait than today."
    passed = [each.name for each in rivals if each.later and each is not ours]
    others = f" and {count(len(passed) - 1, 'other')}" if passed[1:] else ""
    but = f" `{passed[0]}`{others} did less at first, but broke that limit later." if passed else ""
    if ours.later and ours.later.wait_s > report.max_wait_s:
        whole = duration(ours.whole_wait_s)
        but = f" That wait is {whole} over the whole history, but above the limit in the later part.{but}"
    return f"Of {what}, it does least harm while {limit}.{but}{_passed_settings(report, ours)}"


def _passed_settings(report: Assessment, ours: AssessedOption) -> str:
    """Say why a change of settings that does less harm than the chosen policy is not the answer."""
    for each in report.options if ours.kind == "policy" and not report.settings else ():
        if each.kind == "settings" and each.later and ours.later and each.later.harm < ours.later.harm:
            waits = each.later.wait_s, each.later.top_wait_s
            who = "the top priority" if waits[1] > waits[0] else "jobs within quota"
            if max(waits) > report.max_wait_s:
                return f" `{each.name}` does less, but makes {who} wait {duration(max(waits))}."
    return ""


def _saving(chosen: Recommendation) -> str:
    harm, saved = chosen.changes["harm"], chosen.saved_gpu_hours
    money = "" if chosen.saved_cost is None else f", worth {amount(abs(chosen.saved_cost))}"
    said = f"It {'saves' if saved >= 0 else 'loses a further'} {amount(abs(saved))} GPU-hours{money}."
    if harm.change is None:
        return said
    said += f" Counting an eviction as one more GPU-hour, the harm changes by {percent(harm.change)}"
    periods = f"{PERIODS} periods of the later part"
    if not harm.value:
        return f"{said}."
    ends = dict.fromkeys(map(percent, harm.interval or ()))
    if len(ends) < 2:
        return f"{said}. The {periods} are all alike, so they do not show how sure that is."
    chance = "" if harm.clear else " That could be chance, and a longer history would tell."
    return f"{said} ({' to '.join(ends)}), at 95% confidence over {periods}.{chance}"


def _payers(report: Assessment, chosen: Recommendation) -> str:
    later, said = {each.name: each.later for each in report.options if each.later}, []
    for field, what in _WAITS.items():
        today, then = (duration(getattr(later[name], field)) for name in (KUEUE.name, chosen.name))
        said += [f"{what} goes from {today} to {then}."] if today != then else []
    for words, is_clear in (("is clearly longer", True), ("may be longer", False)):
        if payers := [_payer(each) for each in chosen.payers if bool(each.mean_delay_s.clear) == is_clear]:
            said.append(f"Mean delay {words} for {', '.join(payers)}.")
    return " ".join(said + ([] if chosen.payers else ["No queue or priority is delayed more on average."]))


def _payer(payer: Payer) -> str:
    name = payer.name if payer.group == "queue" else f"priority {payer.name}"
    return f"{name} ({shift('mean_delay_s', payer.mean_delay_s)})"


def _quotas(report: Assessment) -> Iterator[Section]:
    if (found := report.quotas) is None:
        is_short = not report.earlier_s
        yield Section(
            "Quotas",
            [
                "There is too little history to fit them to."
                if is_short
                else "Today's fit the history already."
            ],
        )
        return
    rows = [_row("today's quotas", found.before), _row("these quotas", found.after)]
    yield Section(
        "Quotas that fit the history", [_quota_verdict(found)], ReportTable("", ["Option", *_HEADINGS], rows)
    )
    rows = [
        [e.queue, f"{e.resource} in {e.flavor}", e.before, e.nominal_quota, e.lending_limit or "none"]
        for e in found.changes
    ]
    table = ReportTable("", ["Queue", "Resource", ">Today", ">Nominal quota", ">Lending limit"], rows)
    yield Section("As an overlay", [], table, "---\n".join(map(as_yaml, found.objects)).rstrip())


def _quota_verdict(found: QuotaProposal) -> str:
    advice = "They do better than today's" if found.is_better else "Keep today's quotas: these do no better"
    if found.unproven_before or found.unproven_after:
        unproven = count(found.unproven_after, "guarantee")
        proof = f"leaves {unproven} unproven with them, and {found.unproven_before} today"
    else:
        proof = "proves every guarantee with them"
    return f"{advice} on the later part, under Kueue alone and with the same total. `review` {proof}."
