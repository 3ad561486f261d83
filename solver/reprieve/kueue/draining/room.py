"""This module finds the least harmful evictions that let one gang fit, whatever the queues' policies say.

The engine does the search. It is given a copy of the cluster in which anybody may be the gang's victim.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from reprieve.cluster import Cluster, state_as
from reprieve.contract.options import Options
from reprieve.kueue.api.back_off import is_held
from reprieve.kueue.api.eviction import Manifest
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.draining.restarts import cordoned
from reprieve.kueue.request import Request
from reprieve.kueue.state import KueueState
from reprieve.policies import Optimal, planned
from reprieve.search.problem import Choice, Cutoff
from reprieve_models import InputError, Plan, Victim, Violation
from reprieve_models.drains import Drain
from reprieve_models.quantities import format_amount

_WHO_MAY_EVICT = frozenset({"K1", "K2", "K4", "K5"})
_ALL, _OWN = "reprieve.dev/all", "reprieve.dev/own"
"""Two cohorts that exist only in the copy. No real object can have such a name."""


class _ByAuthority(KueueDecision):
    """A decision in which a plan need only fit, and Kueue's own answer is no baseline."""

    def greedy(self) -> Choice:
        return Choice("blocked")

    def violations(self, choice: Choice) -> list[Violation]:
        return self.obstacles(choice)


def room_for(
    cluster: Cluster, name: str, options: Options, among: Collection[str], level: str | None, cutoff: Cutoff
) -> tuple[Plan, str | None]:
    request = state_as(cluster, KueueState).request(name)
    key, snapshot = request.workload.key, request.snapshot
    if why := refusal(snapshot, request.workload):
        raise InputError(f"no eviction would start {key}: {why.message}")
    if request.reservation or not request.needs_nodes:
        what = "already holds quota" if request.reservation else "is not placed by topology-aware scheduling"
        raise InputError(f"no nodes can be kept for {key}, as it {what}")
    closed = [
        cordoned(cluster.source("Node", each)) for each in snapshot.store.entries("Node").keys() - among
    ]
    confined = [_confined(cluster, request, level)] if level else []
    copy = cluster.update([*closed, *confined, *_in_one_tree(cluster, request)], now=cluster.now)
    request = state_as(copy, KueueState).request(key)
    options = replace(
        options, guard=False, flavors="any", counts=request.full_counts, rules_off=_WHO_MAY_EVICT
    )
    plan = planned(copy, _ByAuthority(request, cluster.now, []), Optimal(), options, cutoff)
    if is_held(request.workload):  # A hold of our own does not stop a drain.
        plan = plan.model_copy(update={"warnings": [e for e in plan.warnings if e.code != "held-back"]})
    gangs = request.gangs(plan.flavors, plan.counts) if plan.placement else None
    largest = max((each for each in gangs or () if each.required), key=lambda each: each.count, default=None)
    return plan, largest.layout.levels[largest.level] if largest else None


def plan_of(drain: Drain, snapshot: Snapshot) -> Plan:
    """Return a drain for a gang as that gang's plan, with the victims that still hold quota."""
    victims = [
        Victim(
            **each.model_dump(include=set(Victim.model_fields)),
            uid=holding.uid,
            reason="Drained",
            size=each.gpus,
            lost_work=each.lost_gpu_hours,
        )
        for each in drain.victims
        if (holding := snapshot.holding(each.name))
    ]
    shared = drain.model_dump(include={"workload", "now", "scheduler", "flavors", "counts", "placement"})
    return Plan(**shared, produced_by="optimal", outcome="preempt" if victims else "fits", victims=victims)


def _confined(cluster: Cluster, request: Request, level: str) -> Manifest:
    """Return the Workload with each pod set kept to one domain of the level, or of a lower one."""
    manifest = cluster.source("Workload", request.workload.key)
    levels = next((each for each in request.snapshot.forest.levels.values() if each and level in each), None)
    if levels is None:
        raise InputError(f"{level} is no level of a Topology", field="level")
    for need, pod_set in zip(request.needs, manifest["spec"]["podSets"], strict=True):
        wanted = pod_set.get("topologyRequest") or {}
        if need.placed and wanted.get("required") not in levels[levels.index(level) :]:
            pod_set["topologyRequest"] = wanted | {
                "required": level,
                "preferred": None,
                "unconstrained": None,
            }
    return manifest


def _in_one_tree(cluster: Cluster, request: Request) -> Iterator[Manifest]:
    """Yield the changes that put every queue into the gang's cohort tree, and leave its quota as it is.

    A cohort that may not borrow goes above its own tree. The new root has quota for all that is in use,
    so that another tree's excess is no shortage. The gang's queue may evict even when it borrows.
    """
    snapshot, pairs = request.snapshot, request.member.quotas
    used = {pair: sum(snapshot.table(tree).used(pair)[0] for tree in snapshot.forest.trees) for pair in pairs}
    ample = {pair: {"nominalQuota": format_amount(pair[1], amount)} for pair, amount in used.items()}
    yield _cohort(_ALL, None, ample)
    yield _cohort(_OWN, _ALL, {pair: {"nominalQuota": "0", "borrowingLimit": "0"} for pair in pairs})
    own = cluster.source("ClusterQueue", request.queue.name)
    own["spec"]["preemption"] = {
        "reclaimWithinCohort": "Any",
        "borrowWithinCohort": {"policy": "LowerPriority"},
    }
    for tree in snapshot.forest.trees:
        root, parent = tree.members[0], _OWN if tree is request.table.tree else _ALL
        if not root.queue:
            nominal = {pair: format_amount(pair[1], root.stated(pair)[0]) for pair in root.quotas}
            yield _cohort(root.name, parent, {pair: {"nominalQuota": each} for pair, each in nominal.items()})
            continue
        queue = own if parent == _OWN else cluster.source("ClusterQueue", root.name)
        queue["spec"]["cohort" if queue["apiVersion"].endswith("v1beta1") else "cohortName"] = parent
        if queue is not own:
            yield queue
    yield own


def _cohort(name: str, parent: str | None, quotas: Mapping[Pair, Manifest]) -> Manifest:
    flavors: dict[str, list[Manifest]] = {}
    for (flavor, resource), quota in quotas.items():
        flavors.setdefault(resource, []).append({"name": flavor, "resources": [{"name": resource, **quota}]})
    groups = [{"coveredResources": [resource], "flavors": each} for resource, each in flavors.items()]
    spec = {"parentName": parent, "resourceGroups": groups}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Cohort",
        "metadata": {"name": name},
        "spec": spec,
    }
