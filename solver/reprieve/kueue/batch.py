"""This module finds a lower bound on a Kueue batch's evictions, from quota alone.

However the plans go, the last workload must fit with all the others admitted and all the victims gone.
The victims of this relaxation are also the best guess at the real ones.
"""

from collections.abc import Collection, Sequence
from itertools import islice, product
from math import inf

import numpy as np

from reprieve.batch.steps import BatchBound, Batching
from reprieve.cluster import Cluster, decide, state_as
from reprieve.contract.options import Options
from reprieve.contract.protections import Spared
from reprieve.engine import Task
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.kueue.rivals import with_rivals
from reprieve.kueue.state import KueueState
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.plans import Flavors
from reprieve_models.preemption_configs import TRIGGERS

_MOST_CASES = 64
"""The most combinations of flavors for which a bound is worked out. With more, the bound is 0."""
_ALL_BUT_FIT = frozenset({"K0", "K1", "K2", "K4", "K5", "K6"})


def bound_of(cluster: Cluster, names: Sequence[str], cutoff: Cutoff) -> BatchBound:
    state = state_as(cluster, KueueState)
    if not names:
        return BatchBound()
    if any(refusal(state.snapshot, state.snapshot.pending[name]) for name in names):
        return BatchBound(inf)
    requests = [state.request(name) for name in names]
    requests = [each for each in requests if each.table.tree.home is requests[-1].table.tree.home]
    choices = [islice(each.flavor_choices(), _MOST_CASES + 1) for each in requests]
    cases = list(islice(product(*choices), _MOST_CASES + 1))
    if len(cases) > _MOST_CASES:
        return BatchBound()
    reachable = _reachable(requests)
    bounds = (_bound(cluster, state, requests, each, reachable, cutoff) for each in cases)
    return min(bounds, key=lambda each: each.victims, default=BatchBound(inf))


def _reachable(requests: Sequence[Request]) -> set[str]:
    """Name whom a member's rules allow, or its policy in a queue that borrows or that the batch adds to."""
    found: set[str] = set()
    for preemptor in map(Preemptor, requests):
        table = preemptor.table
        open_queues = table.over({pair for in_queue in table.by_queue for pair in in_queue.usage}).copy()
        open_queues[[each.member.index for each in requests]] = True
        allowed = (preemptor.allowed & open_queues[table.queue]) | preemptor.named(TRIGGERS)
        found.update(table.holdings[row].name for row in np.flatnonzero(allowed).tolist())
    return found


def _bound(
    cluster: Cluster,
    state: KueueState,
    requests: Sequence[Request],
    flavors: Sequence[Flavors],
    reachable: Collection[str],
    cutoff: Cutoff,
) -> BatchBound:
    cutoff.check_time()
    forced = [
        Plan(
            workload=request.workload.key,
            now=cluster.now,
            scheduler="",
            produced_by="",
            outcome="fits",
            flavors=each,
            counts={need.name: need.fewest for need in request.needs},
        )
        for request, each in zip(requests, flavors, strict=True)
    ]
    crowded = cluster.update(each for plan in forced[:-1] for each in state.carried_out(plan, cluster.now))
    decision = decide(crowded, forced[-1].workload)
    rows = [row for row, each in enumerate(decision.candidates({})) if each.name not in reachable]
    options = Options(
        guard=False,
        flavors=flavors[-1],
        counts=forced[-1].counts,
        protections=(Spared("out of reach", rows),),
        rules_off=_ALL_BUT_FIT,
    )
    choice, proofs = Task(decision, options).search(["victims"], 1, cutoff)
    if proofs.impossible:
        return BatchBound(inf)
    return BatchBound(proofs.bounds["victims"], choice.victims if choice else ())


BATCH = Batching(bound_of, with_rivals)
