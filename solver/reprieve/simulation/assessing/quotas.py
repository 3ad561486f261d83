"""This module proposes nominal quotas and lending limits that fit a history, and keep the total."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from reprieve.cluster import Cluster
from reprieve.common.arrays import Floats, Ints
from reprieve.reviewing import review
from reprieve.simulation.assessing.choosing import Halves
from reprieve.simulation.assessing.options import KUEUE, Option
from reprieve.simulation.assessing.trials import Bench, Shift
from reprieve.simulation.assessing.usage import Timeline, timelines
from reprieve.simulation.scenario import Scenario, snapshot_of
from reprieve_models.assessments import Harm, QuotaChange, QuotaProposal
from reprieve_models.quantities import format_amount

_MOST_STEPS = 4096
"""The most steps in which one total is dealt out."""
_STEPS = {"cpu": 1000, "memory": 2**30}
"""The least step: a core, a GiB, or else one device."""
_KEPT_SHARE = 0.9
"""With lending limits, a queue keeps what it wanted for at least this part of the time."""
_MORE_DELAY = 1.05
"""Other quotas may raise the mean delay, or the harm, by this factor and still count as better."""


def proposal_of(bench: Bench, scenario: Scenario, halves: Halves) -> QuotaProposal | None:
    """Try the fitted quotas with and without lending limits. Return None if today's fit already."""
    [today] = bench.tried((KUEUE, halves.earlier))
    shifts, cluster = today.trials[0].demand, scenario.queues
    for edit in scenario.edits:
        cluster = cluster.update(edit.manifests)
    lines = list(timelines(snapshot_of(cluster).forest.trees, shifts, halves.earlier.end))
    variants = {
        name: changes
        for name, keeps in (("fitted quotas", False), ("fitted quotas with lending limits", True))
        if (changes := [change for each in lines for change in _fitted(each, shifts, keeps)])
    }
    options = [Option(name, "quotas", _overlay(cluster, each)) for name, each in variants.items()]
    if not options:
        return None
    tried = bench.tried(*((each, halves.earlier) for each in options))
    best = min(tried, key=lambda each: (not _is_better(each.harm, today.harm), each.harm.harm)).option
    before, after = (each.harm for each in bench.tried((KUEUE, halves.later), (best, halves.later)))
    unproven = [_unproven(each) for each in (cluster, cluster.update(best.objects))]
    return QuotaProposal(
        changes=variants[best.name],
        objects=[dict(each) for each in best.objects],
        before=before,
        after=after,
        is_better=_is_better(after, before) and unproven[1] <= unproven[0],
        unproven_before=unproven[0],
        unproven_after=unproven[1],
    )


def _is_better(ours: Harm, today: Harm) -> bool:
    pairs = (ours.harm, today.harm), (ours.mean_delay_s, today.mean_delay_s)
    is_no_worse = ours.unfinished <= today.unfinished and all(new <= _MORE_DELAY * old for new, old in pairs)
    return is_no_worse and any(_MORE_DELAY * new < old for new, old in pairs)


def _unproven(cluster: Cluster) -> int:
    return sum(not each.holds for each in review(cluster).guarantees)


def _fitted(line: Timeline, shifts: Sequence[Shift], keeps: bool) -> Iterator[QuotaChange]:
    """Give each step of the total to the queue that would use it for the longest, which minimises borrowing.

    A queue keeps enough for its largest job that fitted, and what nobody would use stays where it is.
    """
    rows = [row for row, each in enumerate(line.members) if each.queue]
    if len(rows) < 2:
        return
    queues, resource = [line.members[row] for row in rows], line.pair[1]
    old = np.array([each.stated(line.pair)[0] for each in queues])
    least = _STEPS.get(resource, 1)
    step = least * max(1, -(-sum(old.tolist()) // (least * _MOST_STEPS)))
    levels = np.arange((old // step).sum()) * float(step)
    in_use = np.array([_seconds_above(line.used[row], line.seconds, levels) for row in rows])
    largest = dict.fromkeys((each.name for each in queues), 0)
    for each in (each for each in shifts if each.queue in largest):
        largest[each.queue] = max(largest[each.queue], each.usage.get(line.pair, 0))
    is_old = np.arange(len(levels)) < (old // step)[:, None]
    is_needed = is_old & (levels < np.array([[each] for each in largest.values()]))
    new = _dealt(is_old, in_use, is_needed) * step + old % step
    kept = (in_use >= max(_KEPT_SHARE * line.seconds.sum(), 1)).sum(axis=1) * step
    for queue, nominal, keep in zip(queues, new.tolist(), kept.tolist(), strict=True):
        before, old_limit, _ = queue.stated(line.pair)
        limit = max(0, nominal - keep) if keeps and keep else old_limit and min(old_limit, nominal)
        if (nominal, limit) != (before, old_limit):
            yield QuotaChange(
                queue=queue.name,
                flavor=line.pair[0],
                resource=resource,
                before=format_amount(resource, before),
                nominal_quota=format_amount(resource, nominal),
                lending_limit=None if limit is None else format_amount(resource, limit),
            )


def _seconds_above(used: Floats, seconds: Floats, levels: Floats) -> Floats:
    order = used.argsort()
    from_each = np.append(seconds[order][::-1].cumsum()[::-1], 0.0)
    return from_each[used[order].searchsorted(levels, side="right")]


def _dealt(*merits: Any) -> Ints:
    """Count each queue's steps among the best. Each merit is by queue and step, and the last counts most."""
    queues, steps = merits[0].shape
    best = np.lexsort([each.ravel() for each in merits])[queues * steps - steps :]
    return np.bincount(best // max(steps, 1), minlength=queues)


def _overlay(cluster: Cluster, changes: Sequence[QuotaChange]) -> list[dict[str, Any]]:
    queues = {each.queue: _as_applied(cluster.source("ClusterQueue", each.queue)) for each in changes}
    for change in changes:
        groups = queues[change.queue]["spec"]["resourceGroups"]
        flavors = (each for group in groups for each in group["flavors"] if each["name"] == change.flavor)
        for quota in (one for each in flavors for one in each["resources"] if one["name"] == change.resource):
            quota["nominalQuota"] = change.nominal_quota
            quota |= {} if change.lending_limit is None else {"lendingLimit": change.lending_limit}
    return list(queues.values())


def _as_applied(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what the API server wrote, so that the object can be applied."""
    metadata = {
        key: each for key, each in manifest["metadata"].items() if key in ("name", "labels", "annotations")
    }
    (metadata.get("annotations") or {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return {key: manifest[key] for key in ("apiVersion", "kind")} | {
        "metadata": metadata,
        "spec": manifest["spec"],
    }
