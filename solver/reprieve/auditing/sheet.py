"""This module writes an audit's report as CSV, with one row for each decision or one for each victim."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TextIO

from reprieve.auditing import narration
from reprieve.auditing.costs import Accounting, known_device_hours, spared_in
from reprieve.common.wording import printable
from reprieve_models import AuditedDecision, AuditReport
from reprieve_models.findings import Eviction, OtherEviction, Saving

_FORMULA_STARTS = ("=", "+", "-", "@")

_DECISION_COLUMNS: Mapping[str, Callable[[AuditedDecision], object]] = {
    "id": lambda d: d.id,
    "time": lambda d: d.time.isoformat(),
    "preemptor": lambda d: d.preemptor,
    "queue": lambda d: d.newcomer.queue,
    "victims": lambda d: " ".join(d.victims),
    "victim_queues": lambda d: " ".join(each.queue for each in d.evictions),
    "reasons": lambda d: " ".join(each.reason for each in d.evictions),
    "replay": lambda d: d.replay,
    "verdict": lambda d: d.verdict,
    "evictions": lambda d: len(d.evictions),
    "lost_gpu_hours": lambda d: round(d.lost_work, 4),
    "proven_evictions_saved": lambda d: d.needless,
    "proven_gpu_hours_saved": lambda d: round(sum(each.gpu_hours for each in _proven(d)), 4),
    "possible_evictions_saved": lambda d: sum(each.evictions for each in d.savings) - d.needless,
    "needs_other_flavors": lambda d: "yes" if any(each.flavors == "other" for each in d.savings) else "no",
    "smaller_plan": lambda d: " ".join(narration.smaller_plan(d) or ()),
    "notes": lambda d: " ".join(narration.remarks(d)),
    "lost_device_hours": lambda d: _rounded(known_device_hours(d.evictions)),
    "proven_device_hours_saved": lambda d: _rounded(sum(each.device_hours or 0.0 for each in _proven(d))),
    "chosen_by": lambda d: d.chosen_by,
    "kind": lambda d: d.kind,
}


def write_csv(report: AuditReport, stream: TextIO) -> None:
    rows = [{name: cell(each) for name, cell in _DECISION_COLUMNS.items()} for each in report.decisions]
    _write([*rows, *map(_other, report.other_evictions)], _DECISION_COLUMNS, stream)


def write_victims(report: AuditReport, stream: TextIO) -> None:
    """Only preemptions are listed, so that the rows add up to the report's totals."""
    columns = _victim_columns(Accounting(report.by, report.price))
    victims = ((victim, each) for each in report.decisions for victim in each.evictions)
    _write(({name: cell(*each) for name, cell in columns.items()} for each in victims), columns, stream)


def _write(rows: Iterable[dict[str, object]], columns: Collection[str], stream: TextIO) -> None:
    writer = csv.DictWriter(stream, list(columns), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _inert(cell) if isinstance(cell, str) else cell for name, cell in row.items()})


def _victim_columns(accounting: Accounting) -> Mapping[str, Callable[[Eviction, AuditedDecision], object]]:
    return {
        "id": lambda v, d: d.id,
        "time": lambda v, d: d.time.isoformat(),
        "victim": lambda v, d: v.name,
        "job": lambda v, d: v.job,
        "namespace": lambda v, d: v.namespace,
        "queue": lambda v, d: v.queue,
        "group": lambda v, d: accounting.group_of(v),
        "priority": lambda v, d: v.priority,
        "reason": lambda v, d: v.reason,
        "gpus": lambda v, d: v.gpus,
        "running_s": lambda v, d: v.running_s,
        "lost_device_hours": lambda v, d: _rounded(v.lost_device_hours),
        "lost_weighted_hours": lambda v, d: _rounded(v.lost_work),
        "cost": lambda v, d: _rounded(accounting.cost(v.lost_device_hours)),
        "spared_by_smaller_plan": lambda v, d: "yes" if v in spared_in(d) else "no",
        "preemptor": lambda v, d: d.preemptor,
        "preemptor_namespace": lambda v, d: d.newcomer.namespace,
        "preemptor_queue": lambda v, d: d.newcomer.queue,
        "preemptor_group": lambda v, d: accounting.group_of(d.newcomer),
        "verdict": lambda v, d: d.verdict,
        "chosen_by": lambda v, d: d.chosen_by,
        "kind": lambda v, d: d.kind,
        "moved_to": lambda v, d: " ".join(sorted({e for _, e in narration.pods_by_node(v.moved_to or {})})),
        "arrived": lambda v, d: {True: "yes", False: "no", None: ""}[v.arrived],
    }


def _proven(decision: AuditedDecision) -> list[Saving]:
    return [each for each in decision.savings if each.certainty == "proven"]


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def _other(eviction: OtherEviction) -> dict[str, object]:
    return {
        "time": eviction.time.isoformat(),
        "victims": eviction.name,
        "victim_queues": eviction.queue,
        "reasons": eviction.reason,
        "evictions": 1,
        "notes": f"Not a preemption, so not judged. {eviction.message}".strip(),
    }


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and a terminal obeys control characters."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
