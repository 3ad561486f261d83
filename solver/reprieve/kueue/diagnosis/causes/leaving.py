"""The Workloads that give up their quota in any case: those already evicted, and those of a drained queue."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import product

import numpy as np

from reprieve.common.wording import clock_time, duration
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import capped, listed
from reprieve.kueue.cache.admissibility import cluster_queue, local_queue
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.greedy import GreedyView, admits_at_once
from reprieve.kueue.notices.hardware import pods_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.kueue.timing.ends import STOPS_WITHIN_S
from reprieve_models.explanations import Reason
from reprieve_models.kubernetes import Node, Pod
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload


def slow_to_stop(snapshot: Snapshot, names: Iterable[str], now: datetime) -> Iterator[Reason]:
    """Yield a reason for each of these Workloads that was evicted long ago, and still holds its quota."""
    for workload in filter(None, map(snapshot.workload, names)):
        evicted = workload.condition("Evicted")
        since = evicted and evicted.holds and evicted.last_transition_time
        if since and (now - since).total_seconds() > STOPS_WITHIN_S:
            pods = [_lingering(snapshot, pod, now) for pod in pods_of(snapshot, workload)]
            lasted = duration((now - since).total_seconds())
            stuck = f"The eviction of {workload.key} looks stuck: it has been stopping for {lasted}"
            message = f"{stuck}, and keeps its quota until its pods are gone."
            yield Reason(code="stuck-eviction", message=message, details=capped(pods, 3))


def _lingering(snapshot: Snapshot, pod: Pod, now: datetime) -> str:
    """A pod's `deletionTimestamp` is the end of its grace period."""
    node = snapshot.store.get("Node", pod.spec.node_name, Node)
    where = f" on node {pod.spec.node_name}" if pod.spec.node_name else ""
    if not pod.deleted:
        return f"Pod {pod.key}{where} has not been told to stop. The controller of its job must delete it."
    if pod.deleted > now:
        return f"Pod {pod.key}{where} is terminating, with a grace period until {clock_time(pod.deleted)}."
    lost = ", which is not ready, so it will not stop by itself" if node and not node.has("Ready") else ""
    force = f"kubectl delete pod {pod.name} -n {pod.namespace} --force"
    return f"Pod {pod.key} is still terminating{where}{lost}. If it has no finalizer, `{force}` removes it."


def behind_slow_victims(found: Assessment, slow: Iterable[Reason]) -> Assessment:
    """Put what is said of them in front, so that the wait does not read as a matter of seconds."""
    if not (reasons := list(slow)[:3]):
        return found
    cause = f"{(found.cause or found.verdict).rstrip('.')}, but an eviction looks stuck"
    verdict = f"{found.verdict} But an eviction that it waits for looks stuck."
    return replace(found, verdict=verdict, reasons=[*reasons, *found.reasons], cause=cause)


def drained_by(snapshot: Snapshot, workload: Workload) -> str | None:
    """Name the queue whose `stopPolicy: HoldAndDrain` evicts a Workload."""
    queues = {
        "ClusterQueue": cluster_queue(snapshot, workload),
        "LocalQueue": local_queue(snapshot, workload),
    }
    return next(
        (f"{kind} {e.key}" for kind, e in queues.items() if e and e.stop_policy == "HoldAndDrain"), None
    )


def waits_for_leavers(request: Request, stuck: Assessment, now: datetime) -> Assessment:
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
    awaited = [table.holdings[row].name for row in [row for row in rows if holds[row]] or rows]
    names = listed(awaited)
    message = f"The eviction of {names} is already under way."
    if drained:
        message = f"{listed(drained.values())} has stopPolicy: HoldAndDrain, so Kueue evicts its workloads."
    others = ["Others wait too, and may get that room first."] if len(snapshot.pending) > 1 else []
    waiting = replace(
        stuck,
        status="held" if drained else stuck.status,
        verdict=f"waits for {names} to stop, which frees enough room.",
        reasons=[Reason(code="draining", message=message, details=others), *stuck.reasons],
        cause=f"waits for {names} to stop",
    )
    return behind_slow_victims(waiting, slow_to_stop(snapshot, awaited, now))
