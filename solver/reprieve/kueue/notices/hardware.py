"""A check that kube-scheduler can find nodes for the pods that Kueue admits.

Kueue looks at single nodes only where a topology goes down to them. Elsewhere it can admit, and evict, for
pods that then stay pending. Each pod set is taken alone, so a lack that is found here is sure.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reprieve.common.wording import some
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.request import Counts, Request
from reprieve.placement.layout import HOSTNAME, Amounts
from reprieve.placement.matching import has_labels, may_run_on
from reprieve.placement.requests import pod_request, total
from reprieve.search.problem import Choice
from reprieve_models import Notice
from reprieve_models.kubernetes import Node, Pod, PodSpec, Toleration
from reprieve_models.plans import Flavors, PlacedPods, Placement
from reprieve_models.quantities import to_amounts
from reprieve_models.workloads import Domain, Workload

NO_NODE = "no-node"
BY_NODE = f"A Topology with the level {HOSTNAME} on the flavor makes Kueue see each node, and choose by node."
_WORKLOAD, _GROUP = "kueue.x-k8s.io/workload", "kueue.x-k8s.io/pod-group-name"
_JOB_NAMES = ("job-name", "jobset-name", "trainjob-name", "originated-from-cr-name")


class Pods(NamedTuple):
    """Equal pods, with the flavors and the domain to which their admission confines them."""

    spec: PodSpec
    each: Amounts
    flavors: Mapping[str, str]
    number: int
    domain: Mapping[str, str] = {}
    """The labels of its nodes, if Kueue has placed the pods."""

    def confined(self, levels: Sequence[str], domains: Iterable[Domain | PlacedPods]) -> list["Pods"]:
        return [
            self._replace(number=e.count, domain=dict(zip(levels, e.values, strict=False))) for e in domains
        ]


def planned_pods(
    request: Request, flavors: Flavors, counts: Counts, placement: Placement | None
) -> list[Pods]:
    """Leave out the pods that Kueue places node by node, or will place later."""
    found, sees_nodes = [], request.snapshot.settings.on("TASNodeFeasibilityForAllLevels")
    for need in request.needs:
        pods = Pods(need.source.spec, need.on_node, flavors.get(need.name, {}), counts.get(need.name, 0))
        if placed := (placement or {}).get(need.name):
            found += (
                []
                if sees_nodes or HOSTNAME in placed.levels
                else pods.confined(placed.levels, placed.domains)
            )
        elif request.snapshot.forest.levels.keys().isdisjoint(pods.flavors.values()):
            found.append(pods)
    return found


def belongs(pod: Pod, workload: Workload) -> bool:
    if pod.namespace != workload.namespace:
        return False
    if workload.name in (pod.annotations.get(_WORKLOAD), pod.labels.get(_GROUP)):
        return True
    parents = {("Pod", pod.name), *((each.kind, each.name) for each in pod.owners)}
    jobs = {value for key, value in pod.labels.items() if key.endswith(_JOB_NAMES)}
    return any((e.kind, e.name) in parents or (e.kind != "Pod" and e.name in jobs) for e in workload.owners)


def pods_of(snapshot: Snapshot, workload: Workload) -> list[Pod]:
    return [
        pod
        for pod in snapshot.topology.pods.by_namespace.get(workload.namespace, ())
        if belongs(pod, workload)
    ]


class NodeRoom:
    """The nodes on which some pods may run, and what is free there once the `leaving` Workloads are gone."""

    def __init__(self, snapshot: Snapshot, pods: Pods, leaving: Collection[str]) -> None:
        self.pods, self._snapshot, known = pods, snapshot, snapshot.forest.flavors
        flavors = [known[name] for name in set(pods.flavors.values()) if name in known]
        labels = {key: value for each in flavors for key, value in each.node_labels.items()} | dict(
            pods.domain
        )
        usable = (e for e in snapshot.topology.nodes if has_labels(e.labels, labels))
        self.nodes = [each for each in usable if not snapshot.topology.why_out(each)]
        # Many clusters let a pod tolerate the taint that is named after a resource which it requests.
        self.tolerations = [Toleration(key=name, operator="Exists") for name in pods.each]
        self.tolerations += [each for flavor in flavors for each in flavor.tolerations]
        self.asked = {k: n for k, n in pods.each.items() if n and any(k in e.allocatable for e in self.nodes)}
        """What a pod requests of the resources that these Nodes say anything of."""
        gone = [
            pod for each in filter(None, map(snapshot.workload, leaving)) for pod in pods_of(snapshot, each)
        ]
        self._gone, self.vacated = {pod.key for pod in gone}, {pod.spec.node_name for pod in gone} - {""}

    def is_open(self, node: Node) -> bool:
        return may_run_on(self.pods.spec, node, self.tolerations)

    def tenants(self, node: Node) -> list[tuple[Pod, Amounts]]:
        here = self._snapshot.topology.pods.by_node.get(node.name, ())
        return [(pod, to_amounts(pod_request(pod.spec))) for pod in here if pod.key not in self._gone]

    def free(self, node: Node) -> dict[str, int]:
        has, used = to_amounts(node.allocatable), total(each for _, each in self.tenants(node))
        return {name: max(0, has.get(name, 0) - used.get(name, 0)) for name in self.asked}

    def slots(self, node: Node) -> int:
        return min(left // self.asked[name] for name, left in self.free(node).items())

    def is_short(self) -> bool:
        if not self.asked:
            return bool(self.pods.domain and not self.nodes)
        missing = self.pods.number
        for node in sorted(self.nodes, key=lambda each: each.name not in self.vacated):
            if missing > 0 and self.is_open(node):
                missing -= self.slots(node)
        return missing > 0


def useless_victims(request: Request, choice: Choice) -> Iterator[Notice]:
    """Warn if the victims free enough quota, but no node. Only their Pods show where they run."""
    snapshot = request.snapshot
    if not (choice.victims and snapshot.store.entries("Node") and snapshot.store.entries("Pod")):
        return
    for pods in planned_pods(request, choice.flavors, choice.counts, choice.placement):
        room = NodeRoom(snapshot, pods, [request.workload.key, *choice.victims])
        if room.vacated and room.is_short():
            message = (
                f"These victims free enough quota, but not enough room on any nodes: they run on "
                f"{some(room.vacated)}. Pods of {request.workload.key} would stay pending."
            )
            yield Notice(code=NO_NODE, message=f"{message} {BY_NODE}")
            return
