"""This module says whether and where each victim of a drain starts again.

Kueue's greedy gives it quota, and then its pods are placed on the nodes that are left.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime

from reprieve.api import solve
from reprieve.cluster import Cluster, state_as
from reprieve.common.wording import some
from reprieve.contract.reporting import choice_of
from reprieve.draining.scheduler import Ceiling, PlannedDrain
from reprieve.kueue.api.eviction import Manifest, set_condition
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import CycleEntry
from reprieve.kueue.cycle.heads import Head, results_of
from reprieve.kueue.draining.nodes import is_in_service
from reprieve.kueue.draining.pods import running_pods
from reprieve.kueue.forecast import Moment, QueuedWorkload
from reprieve.kueue.greedy.nomination import Nomination
from reprieve.kueue.state import KueueState
from reprieve.placement.layout import Amounts
from reprieve.placement.matching import has_labels, may_run_on
from reprieve.placement.requests import pod_request
from reprieve_models import Notice
from reprieve_models.drains import Restart
from reprieve_models.kubernetes import Node, Pod, PodSpec
from reprieve_models.quantities import format_amount, parse_quantity, to_amounts

EVICTED_AGAIN = "evicted-again"
"""The code of the warning that a victim may take its room back from the workload that a drain is for."""


def restarts(
    cluster: Cluster, holdings: Sequence[Holding], after: PlannedDrain
) -> tuple[dict[int, Restart], list[Notice]]:
    if any(each.flavor is None for each in after.ceilings):
        text = (
            "Where the victims start again depends on each flavor's part of the quota. Give FLAVOR:RESOURCE."
        )
        return {}, [Notice(code="restart-unknown", message=text)]
    snapshot = state_as(cluster, KueueState).snapshot
    row_of = {holdings[row].name: row for row in after.victims}
    nodes = _Nodes(snapshot, [each.name for each in holdings], after.nodes)
    known, state = snapshot.store.entries("Node"), state_as(cluster, KueueState)
    changed = [
        *(_requeued(cluster.source("Workload", name), cluster.now) for name in row_of),
        *(cordoned(cluster.source("Node", name)) for name in after.nodes if name in known),
        *_with_quotas(cluster, after.ceilings),
        *(
            state.carried_out(after.admitted.model_copy(update={"victims": []}), cluster.now)
            if after.admitted
            else ()
        ),
    ]
    emptied = cluster.update(
        changed, [("Pod", pod.key) for name in row_of for pod in nodes.release(name)], cluster.now
    )
    turns = _in_turn(state_as(emptied, KueueState), row_of, cluster.now, after.deadline)
    found = {row_of[name]: _restart(entry, nodes) for name, entry in turns}
    notices: list[Notice] = []
    if bare := [name for name in row_of if any(each.kind == "Pod" for each in state.workload(name).owners)]:
        text = f"An eviction deletes plain Pods. These start again only if they are recreated: {some(bare)}."
        notices.append(Notice(code="plain-pods", message=text))
    gang = after.admitted and after.admitted.workload
    if back := [name for name, row in row_of.items() if row in found and gang in found[row].evicts]:
        text = (
            f"Kueue would at once evict {gang} again, for {some(back)}. Protect those, or raise its priority."
        )
        notices.append(Notice(code=EVICTED_AGAIN, message=text))
    started = [name for name, row in row_of.items() if row in found and found[row].outcome != "waits"]
    if after.ceilings and started:
        text = (
            f"Kueue would admit {some(started)} again, as the queue can borrow or has another flavor. To "
            "keep it within the quota, set a borrowingLimit too."
        )
        notices.insert(0, Notice(code="starts-again", message=text))
    elif not nodes.are_known and any(each.outcome != "waits" and not each.nodes for each in found.values()):
        text = "Without both Nodes and Pods in the input, a restart shows only that there is quota for it."
        notices.insert(0, Notice(code="room-unknown", message=text))
    return found, notices


def _in_turn(
    state: KueueState, names: Collection[str], now: datetime, deadline: float
) -> Iterator[tuple[str, CycleEntry | None]]:
    """Yield each victim with its admission, in Kueue's order.

    Each finds the cluster as those before it left it, and one that a later one evicts is yielded twice.
    """
    moment = Moment(state.snapshot, now)
    for name in sorted(names, key=state.rank):
        if time.monotonic() > deadline:
            return
        is_refused = refusal(state.snapshot, state.workload(name))
        head = None if is_refused else moment.head(QueuedWorkload.of(state.request(name)))
        if head is None or not results_of(moment.snapshot, [head])[0].starts:
            head = None
        elif head[1].victims and state.protections:
            head = _within_protections(head, now, deadline)
            if head is None and time.monotonic() > deadline:
                return
        if head is None:
            yield name, None
            continue
        yield name, head[1]
        yield from ((each.name, None) for each in head[1].victims if each.name in names)
        moment = moment.after([head])


def _within_protections(head: Head, now: datetime, deadline: float) -> Head | None:
    """Where Kueue's victims break a protection, put those of `solve` in their place, if it has a plan."""
    request, entry = head
    cluster = Cluster(KueueState(request.snapshot), now, True)
    if all(each.rule != "protection" for each in solve(cluster, entry.name, policy="greedy").violations):
        return head
    choice = choice_of(solve(cluster, entry.name, time_limit=max(deadline - time.monotonic(), 0.01)))
    if not choice.admits:
        return None
    victims = list(filter(None, map(request.snapshot.holding, choice.victims)))
    rows, usage = list(map(request.table.row, victims)), request.amounts(choice.flavors, choice.counts)
    found = Nomination(
        choice.outcome, choice.flavors, choice.counts, victims=rows, placement=choice.placement
    )
    return request, entry._replace(usage=usage, victims=victims, nomination=found)


def _restart(entry: CycleEntry | None, nodes: "_Nodes") -> Restart:
    if entry is None:
        return Restart(outcome="waits")
    placement = entry.nomination.placement or {}
    places: list[str] | None = ["/".join(each.values) for own in placement.values() for each in own.domains]
    if nodes.are_known and not placement:
        places = nodes.seat(entry)
    evicts = [each.name for each in entry.victims]
    return Restart(
        outcome="unschedulable" if places is None else "preempts" if evicts else "starts",
        flavors=entry.nomination.flavors,
        nodes=list(dict.fromkeys(places or ())),
        evicts=evicts,
    )


def _requeued(workload: Manifest, now: datetime) -> Manifest:
    for field in ("admission", "unhealthyNodes"):
        workload["status"].pop(field, None)
    for kind in ("QuotaReserved", "Admitted"):
        set_condition(workload, kind, False, "Pending", now)
    return workload


def cordoned(node: Manifest) -> Manifest:
    return node | {"spec": (node.get("spec") or {}) | {"unschedulable": True}}


def _with_quotas(cluster: Cluster, ceilings: Sequence[Ceiling]) -> Iterator[Manifest]:
    for name in dict.fromkeys(each.queue for each in ceilings):
        queue = cluster.source("ClusterQueue", name)
        lower = {(each.flavor, each.resource): each.most for each in ceilings if each.queue == name}
        for flavor in (
            each for group in queue["spec"].get("resourceGroups") or () for each in group.get("flavors") or ()
        ):
            for quota in flavor.get("resources") or ():
                if (most := lower.get((str(flavor["name"]), quota["name"]))) is not None:
                    stated = format_amount(quota["name"], most)
                    quota["nominalQuota"] = min(stated, str(quota["nominalQuota"]), key=parse_quantity)
        yield queue


class _Nodes:
    """Room on the nodes that stay, for jobs that Kueue does not place. Each pod takes the first that fits."""

    def __init__(self, snapshot: Snapshot, running: Collection[str], drained: Collection[str]) -> None:
        self._snapshot = snapshot
        nodes, closed = snapshot.store.models("Node", Node), set(drained)
        self.are_known = bool(nodes and snapshot.store.entries("Pod"))
        candidates = nodes.values() if self.are_known else ()
        self._open = [each for each in candidates if each.name not in closed and is_in_service(each)]
        self._free = {each.name: to_amounts(each.allocatable) for each in self._open}
        self._pods: dict[str | None, list[Pod]] = defaultdict(list)
        for pod, workload in running_pods(snapshot, running):
            self._pods[workload].append(pod)
            self._shift(pod.spec.node_name, _request(pod.spec), -1)

    def release(self, workload: str) -> list[Pod]:
        pods = self._pods.pop(workload, [])
        for pod in pods:
            self._shift(pod.spec.node_name, _request(pod.spec), +1)
        return pods

    def seat(self, entry: CycleEntry) -> list[str] | None:
        """Return the nodes that its pods take. If some find none, the others still keep theirs."""
        for victim in entry.victims:
            self.release(victim.name)
        workload, known = self._snapshot.workload(entry.name), self._snapshot.forest.flavors
        plan = entry.nomination
        places, unseated = [], 0
        for pod_set in workload.pod_sets if workload else ():
            flavors = [known[name] for name in set(plan.flavors.get(pod_set.name, {}).values())]
            tolerations = [each for flavor in flavors for each in flavor.tolerations]
            pod, left = _request(pod_set.spec), plan.counts[pod_set.name]
            for node in self._open:
                seats = min(left, self._seats(node.name, pod))
                is_of_flavor = seats > 0 and all(
                    has_labels(node.labels, each.node_labels) for each in flavors
                )
                if is_of_flavor and may_run_on(pod_set.spec, node, tolerations):
                    self._shift(node.name, pod, -seats)
                    places.append(node.name)
                    left -= seats
            unseated += left
        return None if unseated else places

    def _seats(self, node: str, pod: Amounts) -> int:
        return min(self._free[node].get(name, 0) // amount for name, amount in pod.items())

    def _shift(self, node: str, pod: Mapping[str, int], times: int) -> None:
        if (free := self._free.get(node)) is not None:
            for name, amount in pod.items():
                free[name] = free.get(name, 0) + times * amount


def _request(spec: PodSpec) -> dict[str, int]:
    return {name: amount for name, amount in to_amounts(pod_request(spec)).items() if amount} | {"pods": 1}
