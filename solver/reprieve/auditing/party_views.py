"""This module says what the audit's page shows when it is about one queue, namespace, group or workload."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from reprieve.auditing import narration
from reprieve.auditing.costs import Accounting, IsParty, by_name, everyone, share_of, spared_in
from reprieve.auditing.findings import flows_of
from reprieve.auditing.scheduler import Selection, names_of
from reprieve_models import AuditedDecision, AuditReport
from reprieve_models.findings import Flow, Party


def party_of(report: AuditReport) -> IsParty:
    """Return the test for whom a report is about."""
    name = report.party.name if report.party else None
    return (Selection(workload=name) if report.party_kind == "workload" else Selection(queue=name)).is_party


def views_of(report: AuditReport) -> Iterator[dict[str, Any]]:
    """Yield a view of each party, in the order in which they claim a name that several have.

    A report about one party has only a part of the others' decisions, so it gives no figures for them.
    """
    if report.party:
        yield {"names": [], "parts": _parts(report.decisions, party_of(report))}
        return
    for by in dict.fromkeys(["queue", report.by or "queue", "namespace"]):
        rules = Accounting(by)
        for name, own in by_name(report.decisions, partial(_groups_of, rules)).items():
            yield _view(report, by, [name], own, partial(rules.is_in, name, everyone))
    decisions = by_name(report.decisions, _names_of)
    for names in _workloads(report):
        own = decisions.get(names[0], [])
        yield _view(report, "workload", names, own, Selection(workload=names[0]).is_party)


def flow_cells(flows: Sequence[Flow]) -> list[tuple[str, str, int, str]]:
    """Return who evicts whom, with the most evictions first."""
    ranked = sorted(flows, key=lambda each: -each.evictions)
    return [(e.by_queue, e.queue, e.evictions, narration.hours(e.lost_device_hours)) for e in ranked]


def _groups_of(rules: Accounting, party: Party) -> set[str]:
    return {rules.group_of(party)} - {""}


def _names_of(party: Party) -> set[str]:
    return names_of(party.job, party.name, party.alias)


def _workloads(report: AuditReport) -> Iterator[list[str]]:
    """Yield the names that mean the same workloads, the longest first. A Job may have had several."""
    meant: dict[str, set[str]] = defaultdict(set)
    for party in [*(one for each in report.decisions for one in each.affected), *report.other_evictions]:
        for name in _names_of(party):
            meant[name].add(party.name)
    alike: dict[frozenset[str], list[str]] = defaultdict(list)
    for name in sorted(meant, key=lambda name: (-len(name), name)):
        alike[frozenset(meant[name])].append(name)
    yield from alike.values()


def _view(
    report: AuditReport, kind: str, names: list[str], decisions: Sequence[AuditedDecision], is_party: IsParty
) -> dict[str, Any]:
    party = Accounting(price=report.price).party(decisions, names[0], is_party)
    took_part = [each for each in decisions if each.id not in party.bystander_in]
    return {
        "kind": kind,
        "names": names,
        "headline": narration.party_headline(party, report, took_part),
        "notes": list(narration.party_notes(party, report)),
        "flows": flow_cells(flows_of(share_of(is_party, took_part))),
        "parts": _parts(took_part, is_party),
    }


def _parts(decisions: Sequence[AuditedDecision], is_party: IsParty) -> dict[int, str]:
    """Say for each decision, by its id, what part the party had in it."""
    return {each.id: ", ".join(_part_in(each, is_party)) for each in decisions}


def _part_in(decision: AuditedDecision, is_party: IsParty) -> Iterator[str]:
    if is_party(decision.newcomer):
        yield "preemptor"
    if evicted := sum(map(is_party, decision.evictions)):
        yield f"{evicted} evicted"
    if spared := sum(map(is_party, spared_in(decision))):
        yield f"{spared} could be spared"
