"""The Workloads that give up their quota in any case: those already evicted, and those of a drained queue."""

from dataclasses import replace
from itertools import product

import numpy as np

from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.cache.admissibility import cluster_queue, local_queue
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.greedy import GreedyView, admits_at_once
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models.explanations import Reason
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload


def drained_by(snapshot: Snapshot, workload: Workload) -> str | None:
    """Name the queue whose `stopPolicy: HoldAndDrain` evicts a Workload."""
    queues = {
        "ClusterQueue": cluster_queue(snapshot, workload),
        "LocalQueue": local_queue(snapshot, workload),
    }
    return next(
        (f"{kind} {e.key}" for kind, e in queues.items() if e and e.stop_policy == "HoldAndDrain"), None
    )


def waits_for_leavers(request: Request, stuck: Assessment) -> Assessment:
    """A Workload that Kueue cannot start now may only have to wait until these have stopped."""
    snapshot, table, drained = request.snapshot, request.table, dict[int, str]()
    local_queues = snapshot.store.models("LocalQueue", LocalQueue).values()
    stops = {e.stop_policy for e in snapshot.forest.queues.values()} | {e.stop_policy for e in local_queues}
    for row, holding in enumerate(table.holdings) if "HoldAndDrain" in stops else ():
        if (workload := snapshot.workload(holding.name)) and (queue := drained_by(snapshot, workload)):
            drained[row] = queue
    rows = sorted({*drained, *np.flatnonzero(table.draining).tolist()})
    if not rows or not admits_at_once(GreedyView(Preemptor(request), gone=rows)):
        return stuck
    counts = request.full_counts
    wanted = [pair for scan in request.scans for pair in product(scan.flavors, scan.amounts(counts))]
    holds = table.holds_any(wanted)
    names = listed(table.holdings[row].name for row in [row for row in rows if holds[row]] or rows)
    message = f"The eviction of {names} is already under way."
    if drained:
        message = f"{listed(drained.values())} has stopPolicy: HoldAndDrain, so Kueue evicts its workloads."
    others = ["Others wait too, and may get that room first."] if len(snapshot.pending) > 1 else []
    return replace(
        stuck,
        status="held" if drained else stuck.status,
        verdict=f"waits for {names} to stop, which frees enough room.",
        reasons=[Reason(code="draining", message=message, details=others), *stuck.reasons],
        cause=f"waits for {names} to stop",
    )
