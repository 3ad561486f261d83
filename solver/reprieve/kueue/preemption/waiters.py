"""This module describes a pending Workload to `patience`, which says how long it should wait."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

import numpy as np

from reprieve.kueue.api.checkpoints import Annotations
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.request import Request
from reprieve.measures.objectives import weight_per_amount
from reprieve.patience import Patience, Waiter, advise
from reprieve_models import Plan
from reprieve_models.hints import MAX_HOLD, seconds_in
from reprieve_models.kubernetes import PriorityClass
from reprieve_models.patience import Advice
from reprieve_models.workloads import Workload

_SKEW_S = 5.0
"""The most seconds by which a Workload's times may lie ahead of our clock and still count as just now."""


def advice_for(
    request: Request, plan: Plan, flags: Patience | None, weights: Mapping[str, float] | None = None
) -> Advice | None:
    """Return what patience says of a plan to preempt, if the flags or a PreemptionPolicy give it any."""
    patience = request.snapshot.policies.patience(request.queue.name, flags)
    if plan.outcome != "preempt" or patience is None:
        return None
    asked = request.amounts(plan.flavors, plan.counts)
    ledger = Ledger(request.table.tree, request.table.usage, asked)
    waiter = waiter_of(request, asked, ledger, urgent_priority(request.snapshot, patience), weights or {})
    return advise(plan, waiter, waited(request.workload, plan.now), patience)


def waiter_of(
    request: Request, asked: Mapping[Pair, int], ledger: Ledger, top: float, weights: Mapping[str, float]
) -> Waiter:
    return Waiter(
        size=sum(amount * weight_per_amount(pair[1], weights) for pair, amount in asked.items()),
        queue=request.queue.name,
        priority_class=request.workload.priority_class,
        top_priority=request.priority >= top,
        within_nominal=is_within_nominal(request.member.index, asked.items(), ledger),
        strict_fifo=is_strict(request.queue),
        max_hold_s=_max_hold(request),
    )


def is_within_nominal(queue: int, asked: Iterable[tuple[Pair, int]], ledger: Ledger) -> bool:
    return all(ledger.surplus(queue, pair) + amount <= 0 for pair, amount in asked)


def ends_within_nominal(request: Request, plan: Plan) -> bool:
    """Whether its queue borrows nothing for it once the plan is carried out."""
    asked, tree = request.amounts(plan.flavors, plan.counts), request.table.tree
    ledger = Ledger(tree, request.table.usage, asked)
    for holding in filter(None, (request.snapshot.holding(each.name) for each in plan.victims)):
        ledger.shift(tree.queues[holding.queue], holding.usage, -1)
    return is_within_nominal(request.member.index, asked.items(), ledger)


def top_priority(snapshot: Snapshot, patience: Patience | None, in_use: Iterable[int] = ()) -> int:
    """As set; or the highest WorkloadPriorityClass; or, where there are none, the highest priority in use."""
    if patience and patience.top_priority is not None:
        return patience.top_priority
    if classes := snapshot.store.models("WorkloadPriorityClass", PriorityClass):
        return max(each.value for each in classes.values())
    return max(_priorities(snapshot, in_use), default=0)


def urgent_priority(snapshot: Snapshot, patience: Patience | None, in_use: Collection[int] = ()) -> float:
    """Return the least priority that patience treats as the top. Where nothing ranks jobs, none is."""
    is_stated = (patience and patience.top_priority is not None) or snapshot.store.entries(
        "WorkloadPriorityClass"
    )
    return (
        top_priority(snapshot, patience, in_use)
        if is_stated or len(_priorities(snapshot, in_use)) > 1
        else math.inf
    )


def _priorities(snapshot: Snapshot, in_use: Iterable[int]) -> set[int]:
    running = (
        each for tree in snapshot.forest.trees for each in np.unique(snapshot.table(tree).priority).tolist()
    )
    return {*in_use, *running, *map(snapshot.settings.priority, snapshot.pending.values())}


def waited(workload: Workload, now: datetime) -> float:
    """Return the seconds since its creation or its last eviction. A hold changes neither."""
    evicted = workload.condition("Evicted")
    moments = [each for each in (workload.created, evicted and evicted.last_transition_time) if each]
    seconds = (now - max(moments, default=now)).total_seconds()
    return 0.0 if -_SKEW_S < seconds < 0 else seconds


def _max_hold(request: Request) -> float:
    """Of all the annotations that bear on it, the shortest counts."""
    snapshot = request.snapshot
    sources = Annotations(snapshot.store, snapshot.policies).on(request.workload, request.queue.name)
    limits = (seconds_in(each[MAX_HOLD]) for each in sources if MAX_HOLD in each)
    return min((each for each in limits if each is not None), default=math.inf)
