"""What a change of objects does to the pending workloads, and to the protection of the running."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reprieve.api import enforce_quota, solve
from reprieve.cluster import Cluster, Manifest
from reprieve.diagnosis.editing import Json, diff_between, diff_of
from reprieve.diagnosis.exposure import Exposure, protection_changes
from reprieve.diagnosis.kueue.exposure import KueueExposure
from reprieve.diagnosis.kueue.line import starts
from reprieve.diagnosis.staging import overlay_of
from reprieve.diagnosis.yunikorn.exposure import YuniKornExposure
from reprieve.diagnosis.yunikorn.settings import queue_sheet
from reprieve.kueue.state import KueueState
from reprieve_models import Plan
from reprieve_models.explanations import OutcomeChange, WhatIf


def what_if(cluster: Cluster, objects: Iterable[Manifest] | Manifest) -> WhatIf:
    """Compare the scheduler's own answers before and after these objects are applied.

    Each pending workload is taken alone. An object without a status keeps the one that it has.
    """
    listed = [objects] if isinstance(objects, Mapping) else objects
    return compared(cluster, overlay_of(cluster, (("overlay", each) for each in listed)))[1]


def compared(before: Cluster, overlay: list[Json]) -> tuple[Cluster, WhatIf]:
    """Also return the changed cluster."""
    after = before._overlaid(overlay)
    old, new = dict(_answers(before)), dict(_answers(after))
    either = old | new
    return after, WhatIf(
        diff=diff_of(before._store, overlay) if _is_kueue(before) else "".join(_queue_diffs(before, after)),
        pending=len({*before.pending(), *after.pending()}),
        outcomes=[
            OutcomeChange(workload=name, before=old.get(name), after=new.get(name))
            for name in sorted(either, key=lambda name: (either[name].kind == "quota-change", name))
            if _gist(old.get(name)) != _gist(new.get(name))
        ],
        protection=list(protection_changes(_exposure(before), _exposure(after))),
        warnings=after.warnings,
    )


def _is_kueue(cluster: Cluster) -> bool:
    return isinstance(cluster._state, KueueState)


def _answers(cluster: Cluster) -> Iterator[tuple[str, Plan]]:
    for name in cluster.pending():
        plan = solve(cluster, name, policy="greedy")
        yield plan.pod or name, plan.after_delay or plan
    for queue in cluster.over_max():
        yield queue, enforce_quota(cluster, queue, policy="greedy")


def _gist(plan: Plan | None) -> Any:
    if plan is None or not starts(plan):
        return plan and "blocked"
    victims = sorted(each.name for each in plan.victims)
    return plan.flavors, plan.counts, plan.node, victims, plan.node and plan.scheduler_would_admit


def _exposure(cluster: Cluster) -> Exposure:
    state = cluster._state
    return (
        KueueExposure(state.snapshot)
        if isinstance(state, KueueState)
        else YuniKornExposure(cluster._yunikorn())
    )


def _queue_diffs(before: Cluster, after: Cluster) -> Iterator[str]:
    """A `queues.yaml` is compared with the settings that the dump shows."""
    old, new = (dict(_settings(each)) for each in (before, after))
    return (diff_between(old.get(name), sheet, name) for name, sheet in new.items())


def _settings(cluster: Cluster) -> Iterator[tuple[str, Json]]:
    for partition in (each.partition for each in cluster._yunikorn().partitions):
        switches = {"enabled": partition.preempts, "quotapreemptionenabled": partition.enforces_quotas}
        yield f"Partition {partition.name}", {"preemption": switches}
        prefix = "" if partition.name == "default" else f"[{partition.name}]"
        yield from ((f"Queue {prefix}{path}", queue_sheet(queue)) for path, queue in partition.queues.items())
