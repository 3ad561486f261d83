"""This module renders an audit's report as one HTML page that needs no network."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from math import ceil
from typing import Any, NamedTuple

from reprieve.auditing import narration
from reprieve.auditing.costs import known_device_hours, spared_in, suffered_by
from reprieve.auditing.party_views import flow_cells, party_of, views_of
from reprieve.auditing.scheduler import names_of
from reprieve.common.wording import clock_time, count, figure
from reprieve.pages import render
from reprieve_models import AuditedDecision, AuditReport
from reprieve_models.findings import Eviction, Flow, OtherEviction, Party
from reprieve_models.plans import Flavors

_MOST_BARS = 90
"""Bounds the bars of the timeline. A longer history gets a longer step for each bar."""
_MOST_CHARACTERS = 60
"""Bounds the width of the matrix of who evicts whom. A list takes the place of a wider one."""
_NARROWEST_COLUMN = 8
"""The characters that a cell of that matrix takes under a short name."""
_STEPS = [
    (number * seconds, count(number, unit))
    for unit, seconds, numbers in (
        ("second", 1, (1, 5, 15)),
        ("minute", 60, (1, 5, 15)),
        ("hour", 3600, (1, 2, 6)),
        ("day", 86400, (1, 7, 30, 365)),
    )
    for number in numbers
]
"""The spans that one bar of the timeline may cover, in seconds and in words."""


KINDS = {
    "needed": "not shown to be needless",
    "needless": "proven needless",
    "illegal": "in illegal decisions",
    "uncertain": "in uncertain decisions",
}
"""What the timeline tells apart. An excess decision's evictions are of the first two kinds."""
_OWN_KINDS = KINDS | {"needless": "that could be spared"}
"""The same for one party. Its needless evictions are net over all decisions, so no bar can show them."""


class _Bar(NamedTuple):
    """A bar is one box of the timeline. Its position and size are in hundredths of the chart."""

    kind: str
    evictions: int
    x: float
    y: float
    width: float
    height: float
    label: str


@dataclass(frozen=True)
class _Timeline:
    bars: list[_Bar]
    ticks: list[tuple[float, str]]
    levels: list[int]
    step: str
    totals: Counter[str]
    kinds: dict[str, str]


class _Matrix(NamedTuple):
    columns: list[str]
    rows: list[tuple[str, list[Flow | None]]]
    most: int


def page_of(report: AuditReport) -> Iterator[str]:
    """Yield the page in pieces."""
    return render(
        "reprieve.auditing",
        "audit.html",
        report=report,
        scheduler=narration.scheduler_name(report),
        timeline=_timeline(report),
        flows=flow_cells(report.flows),
        views=views_of(report),
        matrix=_matrix(report.flows),
        words=narration,
        row_of=partial(_row, report),
        other_of=_other,
        clock_time=clock_time,
        count=count,
        figure=figure,
    )


def _timeline(report: AuditReport) -> _Timeline | None:
    """Chart all evictions, or those that the report's party suffered."""
    decisions, kinds = report.decisions, KINDS
    if report.party:
        own = map(partial(suffered_by, party_of(report)), decisions)
        decisions, kinds = [each for each in own if each.evictions], _OWN_KINDS
    if not decisions:
        return None
    times = [int(each.time.timestamp()) for each in decisions]
    step, step_name = next(
        (each for each in _STEPS if max(times) - min(times) < each[0] * _MOST_BARS), _STEPS[-1]
    )
    first = min(times) // step
    slots = max(max(times) // step - first + 1, _MOST_BARS // 4)
    stacks: dict[int, Counter[str]] = {}
    for time, decision in zip(times, decisions, strict=True):
        stack = stacks.setdefault(time // step - first, Counter())
        needless = len(spared_in(decision)) if report.party else max(decision.needless, 0)
        stack["needless"] += needless
        stack[decision.verdict if decision.verdict in KINDS else "needed"] += (
            len(decision.evictions) - needless
        )
    top = 2 * max(1, *(ceil(stack.total() / 2) for stack in stacks.values()))
    pitch, unit = 100 / slots, 100 / top

    def start(slot: int) -> datetime:
        return datetime.fromtimestamp((first + slot) * step, UTC)

    bars = []
    for slot, stack in stacks.items():
        y = 100.0
        for kind in filter(stack.get, KINDS):
            y -= stack[kind] * unit
            label = f"{clock_time(start(slot))}: {count(stack[kind], 'eviction')} {kinds[kind]}"
            x, y_top, width, height = (
                round(each, 2) for each in (slot * pitch, y, pitch * 0.82, stack[kind] * unit)
            )
            bars.append(_Bar(kind, stack[kind], x, y_top, width, height, label))
    style = "%H:%M:%S" if step < 60 else "%b %d %H:%M" if step < 86400 else "%Y-%m-%d"
    labelled = range(0, slots - slots // 10, ceil(slots / 8))
    ticks = [(round(slot * pitch, 2), start(slot).strftime(style)) for slot in labelled]
    return _Timeline(bars, ticks, [top, top // 2, 0], step_name, sum(stacks.values(), Counter()), kinds)


def _matrix(flows: Sequence[Flow]) -> _Matrix | None:
    rows, columns = sorted({each.by_queue for each in flows}), sorted({each.queue for each in flows})
    width = max(map(len, rows), default=0) + sum(max(len(each), _NARROWEST_COLUMN) for each in columns)
    if width > _MOST_CHARACTERS:
        return None
    cells = {(flow.by_queue, flow.queue): flow for flow in flows}
    return _Matrix(
        columns=columns,
        rows=[(by, [cells.get((by, queue)) for queue in columns]) for by in rows],
        most=max((flow.evictions for flow in flows), default=1),
    )


def _row(report: AuditReport, decision: AuditedDecision) -> dict[str, Any]:
    """Return what the page's script shows of a decision, already in words."""
    plan = decision.alternative
    reasons = ", ".join(sorted({each.reason for each in decision.evictions}))
    why = f"Reason: {reasons}." if reasons else "Nobody was evicted."
    draining = [each.name for each in plan.victims if each.already_evicted] if plan else []
    none = f"There is no {narration.better(report)} plan."
    no_plan = none if decision.verdict == "optimal" else "No other plan is proposed."
    lost, caveat = known_device_hours(decision.evictions), narration.why_not_excess(decision)
    smaller = narration.smaller_plan(decision)
    is_partial = lost is not None and any(each.lost_device_hours is None for each in decision.evictions)
    return {
        "id": decision.id,
        "time": clock_time(decision.time).removesuffix("Z"),
        "preemptor": decision.preemptor,
        "queue": decision.newcomer.queue,
        "evicted": len(decision.evictions),
        "needed": None if smaller is None else len(smaller),
        "needless": decision.needless,
        "lost": lost,
        "lost_text": narration.hours(lost) + ("+" if is_partial else ""),
        "replay": decision.replay,
        "chooser": "reprieve's controller" if decision.chosen_by == "reprieve" else None,
        "kind": None if decision.kind == "preemption" else decision.kind,
        "caveat": caveat,
        "verdict": decision.verdict,
        "names": _names(decision.parties),
        "story": list(narration.story(report, decision)),
        "rules": narration.rule_key(report, decision),
        "theirs": _side(decision.evictions, decision.flavors, decision.already_evicted, why),
        "ours": plan and _side(plan.evictions, plan.flavors, draining),
        "no_plan": no_plan,
        "better": narration.better(report),
    }


def _other(eviction: OtherEviction) -> dict[str, Any]:
    time = clock_time(eviction.time).removesuffix("Z")
    cells = [time, eviction.name, eviction.queue, eviction.reason, eviction.message]
    return {"cells": cells, "names": _names([eviction])}


def _names(parties: Sequence[Party]) -> list[str]:
    """Return all that the filter may be asked for, with and without the namespace."""
    names = (
        name
        for each in parties
        for name in (
            *names_of(each.job, each.name, each.alias),
            each.queue,
            each.namespace,
            *each.labels.values(),
        )
    )
    return sorted({name.lower() for name in names if name})


def _side(victims: list[Eviction], flavors: Flavors, draining: list[str], *first: str) -> dict[str, Any]:
    """Return one of the two plans that the page shows side by side. `first` are its opening remarks."""
    remarks = list(first)
    if flavors:
        remarks.append(f"The preemptor runs on {narration.flavor_names(flavors)}.")
    if draining:
        remarks.append(f"It counts on {', '.join(draining)}, evicted earlier.")
    return {"victims": list(map(narration.victim_cells, victims)), "remarks": remarks}
