"""This module works out what a change of objects does to guarantees, and to pending and running workloads."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reprieve.api import enforce_quota, solve
from reprieve.cluster import Cluster, Manifest, in_plain_words, state_of
from reprieve.contract.reporting import starts
from reprieve.diagnosis.editing import diff_between
from reprieve.reviewing.changes import guarantee_changes
from reprieve.reviewing.exposure import protection_changes
from reprieve.reviewing.overlay import with_overlay
from reprieve.reviewing.scheduler import FEW_QUEUES, Effort, reviewing_of
from reprieve_models import Plan
from reprieve_models.named import Named
from reprieve_models.reviews import GuaranteeChange, ObjectChange, OutcomeChange, WhatIf

_SOLVE_S = 2.0
"""Bounds the search for a plan that keeps the protections, where the scheduler's own answer breaks one."""


@in_plain_words
def what_if(cluster: Cluster, objects: Iterable[Manifest | Named] | Manifest | Named) -> WhatIf:
    """Compare the scheduler's own answers, and the queues' guarantees, before and after these objects.

    Each pending workload is taken alone. An object without a status keeps the one that it has.
    """
    listed = [objects] if isinstance(objects, Mapping | Named) else objects
    return compared(cluster, with_overlay(cluster, (("overlay", each) for each in listed)))


@in_plain_words
def compared(before: Cluster, after: Cluster, guarantees: Iterable[GuaranteeChange] | None = None) -> WhatIf:
    """Compare two clusters. Give `guarantees` if the changes to them are already known."""
    scheduler = reviewing_of(before)
    sheets = [each for each in scheduler.sheets(before, after) if each[1] != each[2]]
    running = list(scheduler.running(before, after))
    leaving = {name for each in running if each.change == "evicted" for name in each.workloads}
    old, new = dict(_answers(before)), dict(_answers(after.update(remove=leaving) if leaving else after))
    either = old | new
    return WhatIf(
        diff="".join(diff_between(was, now or {}, title) for title, was, now in sheets),
        pending=len({*before.pending(), *after.pending()}),
        outcomes=[
            OutcomeChange(workload=name, before=old.get(name), after=new.get(name))
            for name in sorted(either, key=lambda name: (either[name].kind == "quota-change", name))
            if _gist(old.get(name)) != _gist(new.get(name))
        ],
        protection=list(protection_changes(scheduler.exposure(before), scheduler.exposure(after), leaving)),
        running=running,
        guarantees=list(_guarantees(before, after) if guarantees is None else guarantees),
        objects=[
            ObjectChange(
                object=title, change="added" if was is None else "deleted" if now is None else "changed"
            )
            for title, was, now in sheets
        ],
        warnings=after.warnings,
    )


def _guarantees(before: Cluster, after: Cluster) -> Iterable[GuaranteeChange]:
    """In a large cluster, only queues for which the short arguments show a change are searched."""
    scheduler, (old, new) = reviewing_of(before), (state_of(each).store for each in (before, after))
    if all(old.kinds.get(kind) is new.kinds.get(kind) for kind in scheduler.setting_kinds):
        return ()
    quick = [list(scheduler.guarantees(each, Effort(queues=()))) for each in (before, after)]
    queues = sorted({each.queue for side in quick for each in side if not each.holds})
    if len(queues) > FEW_QUEUES:
        told = [
            {(each.queue, each.flavor, each.resource, each.sure, each.holds) for each in side}
            for side in quick
        ]
        queues = sorted({queue for queue, *_ in told[0] ^ told[1]})[:FEW_QUEUES]
    return guarantee_changes(*(scheduler.guarantees(each, Effort(queues=queues)) for each in (before, after)))


def _answers(cluster: Cluster) -> Iterator[tuple[str, Plan]]:
    for name in cluster.pending():
        plan = solve(cluster, name, policy="greedy")
        if not starts(plan):
            plan = reviewing_of(cluster).rescue(cluster, name) or plan
        elif any(each.rule == "protection" for each in plan.violations):
            plan = solve(cluster, name, time_limit=_SOLVE_S)
        yield plan.pod or name, plan.after_delay or plan
    for queue in cluster.over_max():
        yield queue, enforce_quota(cluster, queue, policy="greedy")


def _gist(plan: Plan | None) -> Any:
    if plan is None or not starts(plan):
        return plan and "blocked"
    victims = sorted(each.name for each in plan.victims)
    return (
        plan.flavors,
        plan.counts,
        plan.node,
        victims,
        bool(plan.moves),
        plan.node and plan.scheduler_would_admit,
    )
