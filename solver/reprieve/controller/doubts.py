"""Before any search, these checks look for reasons to distrust our picture of a decision."""

from datetime import datetime

from reprieve.cluster import Cluster, state_as
from reprieve.controller.signals import Signal, difference
from reprieve.controller.view import ClusterView
from reprieve.history.changes import mapping
from reprieve.kueue.auditing.states import CandidateState
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import in_line, is_strict
from reprieve.kueue.request import Request
from reprieve.kueue.state import KueueState
from reprieve_models import Plan
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.quantities import to_amounts
from reprieve_models.workloads import Workload


def unreadable_near(view: ClusterView, queue: str) -> str:
    """Say what the view lacks that could bear on a preemption in this queue."""
    snapshot = view.snapshot
    tree, placed = snapshot.forest.tree_of.get(queue), bool(snapshot.topology.layouts)
    for (kind, _), (manifest, why) in view.unreadable.items():
        holder = mapping(mapping(manifest.get("status")).get("admission")).get("clusterQueue")
        if kind not in ("Workload", POLICY) or (holder and (placed or not tree or holder in tree.queues)):
            return why
    return ""


def not_tried(snapshot: Snapshot, workload: Workload, now: datetime) -> str:
    """Say why Kueue would not be trying this Workload now, so that nobody guards room for it."""
    if why := next(iter(holds(snapshot.settings, workload, now)), None) or refusal(snapshot, workload):
        return why.message
    queue = cluster_queue(snapshot, workload)
    if queue and is_strict(queue):
        head = in_line(snapshot, now, snapshot.forest.tree_of[queue.name])[queue.name][0]
        return "" if head.key == workload.key else f"It waits behind {head.key} in a StrictFIFO queue."
    return ""


def mismatch(cluster: Cluster, signal: Signal, greedy: Plan) -> str:
    """Say why Kueue's signal is not what our greedy expects, if it is not."""
    state = state_as(cluster, KueueState)
    if why := not_tried(state.snapshot, state.workload(greedy.workload), cluster.now):
        return why
    request = state.request(greedy.workload)
    shortages = CandidateState(request, cluster.now).shortages(greedy.counts) if greedy.counts else {}
    return difference(signal, greedy, shortages)


def why_charge_is_unsure(request: Request) -> str:
    """Say why we may not charge a Workload all that Kueue would. Its status has Kueue's own figures."""
    needs, theirs = {each.name: each for each in request.needs}, request.workload.resource_requests
    if not theirs and request.snapshot.settings.assumed:
        return "without Kueue's Configuration we cannot tell what it must be charged. Give --configuration."
    covered = {name for each in request.queue.resource_groups for name in each.covered_resources}
    for each in (each for each in theirs if each.name in needs):
        need = needs[each.name]
        ours = {name: amount * need.count for slot in need.slots for name, amount in slot.per_pod.items()}
        for name, amount in to_amounts(each.resources).items():
            is_charged = name in covered or not request.snapshot.settings.ignores_undeclared
            if is_charged and amount > ours.get(name, 0):
                return f"Kueue counts more {name} for its pod set {each.name} than we do."
    return ""
