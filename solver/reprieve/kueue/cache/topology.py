"""This module holds the nodes as Kueue's topology-aware scheduling sees them."""

from collections.abc import Iterable, Mapping, Sequence

from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.forest import Forest
from reprieve.kueue.cache.holdings import Holding
from reprieve.placement.layout import HOSTNAME, Amounts, Layout, LeafKey, LeafRequest
from reprieve.placement.matching import has_labels
from reprieve.placement.requests import pod_request, total
from reprieve.store import Changes, SharedMap, Store
from reprieve_models.kubernetes import Node, Pod
from reprieve_models.quantities import to_amounts

KINDS = ("Node", "Pod")

_PLACED_BY_KUEUE = {
    "kueue.x-k8s.io/podset-required-topology",
    "kueue.x-k8s.io/podset-preferred-topology",
    "kueue.x-k8s.io/podset-unconstrained-topology",
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
}
"""A pod with one of these annotations is already counted through its Workload."""


class _Outsiders:
    """The pods that use nodes and that Kueue did not place, by node."""

    def __init__(self, pods: SharedMap[Mapping[str, Pod]], taken: SharedMap[Amounts]) -> None:
        self.pods, self.taken = pods, taken

    def changed(self, gone: Iterable[Pod], come: Iterable[Pod]) -> tuple["_Outsiders", list[str]]:
        """Return them after a change, and the nodes that it touches."""
        pods: dict[str, dict[str, Pod]] = {}
        taken: dict[str, Amounts] = {}
        for sign, moving in (-1, gone), (+1, come):
            for pod in filter(_is_outsider, moving):
                node = pod.spec.node_name
                if node not in pods:
                    pods[node], taken[node] = dict(self.pods.get(node, {})), self.taken.get(node, {})
                if sign > 0:
                    pods[node][pod.key] = pod
                else:
                    del pods[node][pod.key]
                request = to_amounts(pod_request(pod.spec)) | {"pods": 1}
                taken[node] = total([taken[node], {name: sign * each for name, each in request.items()}])
        after = _Outsiders(
            self.pods.changed({node: each or None for node, each in pods.items()}),
            self.taken.changed({node: each if pods[node] else None for node, each in taken.items()}),
        )
        return after, [node for node, each in taken.items() if each != self.taken.get(node)]


class _Pods:
    """The pods that have not ended."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.by_node: dict[str, list[Pod]] = {}
        self.by_namespace: dict[str, list[Pod]] = {}
        for pod in pods:
            if pod.phase not in ("Succeeded", "Failed"):
                self.by_node.setdefault(pod.spec.node_name, []).append(pod)
                self.by_namespace.setdefault(pod.namespace, []).append(pod)


class TopologyIndex:
    """The layout of each topology flavor, less what the pods that Kueue did not place use.

    It is built when first asked for. After that, a change of Pods touches only the leaves of their nodes.
    """

    def __init__(self, store: Store, forest: Forest) -> None:
        self._store = Store({kind: store.kinds[kind] for kind in KINDS if kind in store.kinds})
        self._forest = forest

    def changed(self, store: Store, forest: Forest, changes: Changes) -> "TopologyIndex":
        fresh = TopologyIndex(store, forest)
        if "pods" in vars(self) and "Pod" not in changes:
            fresh.pods = self.pods
        if "_outsiders" not in vars(self):
            return fresh
        names = changes.get("Pod", {})
        fresh._outsiders, touched = self._outsiders.changed(self._pods(names), fresh._pods(names))
        nodes = changes.get("Node", {})
        same_nodes = all(
            self._store.get("Node", each, Node) == store.get("Node", each, Node) for each in nodes
        )
        if same_nodes and "layouts" in vars(self) and _plan(forest) == _plan(self._forest):
            taken = fresh._outsiders.taken
            fresh.layouts = {name: each.retaken(touched, taken) for name, each in self.layouts.items()}
        return fresh

    @cached_property
    def layouts(self) -> Mapping[str, Layout]:
        """The layout of each flavor that has a topology."""
        plan = _plan(self._forest)
        layouts = {}
        for name, (levels, wanted, _) in plan.items():
            usable = (e for e in self.nodes if has_labels(e.labels, wanted) and not self.why_out(e, levels))
            layouts[name] = Layout(name, levels, usable, self._outsiders.taken)
        return layouts

    @cached_property
    def nodes(self) -> Sequence[Node]:
        return list(self._store.models("Node", Node).values())

    @cached_property
    def pods(self) -> _Pods:
        return _Pods(self._pods(self._store.entries("Pod")))

    def why_out(self, node: Node, levels: Sequence[str] = ()) -> str | None:
        """Say why Kueue places no pod on a node in a topology of these levels, if that is so."""
        for level in levels:
            if level not in node.labels:
                return f"no label {level}"
        if node.unschedulable or not node.has("Ready"):
            return "cordoned" if node.unschedulable else "not ready"
        if self._forest.loses_namesakes and HOSTNAME in levels[1:]:
            return f"named as its {levels[0]}" if node.labels[HOSTNAME] == node.labels[levels[0]] else None
        return None

    def outside(self, node: str) -> list[Pod]:
        """Return the pods on a node that Kueue did not place, and cannot evict."""
        return [pod for _, pod in sorted(self._outsiders.pods.get(node, {}).items())]

    def leaf_requests(self, holding: Holding) -> list[LeafRequest]:
        layouts = self.layouts
        return [
            LeafRequest(flavor, layouts[flavor].key(values), amounts)
            for flavor, values, amounts in holding.domain_requests
            if flavor in layouts
        ]

    def usage(
        self, before: Mapping[LeafKey, Amounts], holdings: Iterable[Holding], sign: int
    ) -> Mapping[LeafKey, Amounts]:
        """Return the usage of each leaf with these holdings added (+1) or removed (-1)."""
        changed: dict[LeafKey, dict[str, int]] = {}
        for holding in holdings:
            for _, key, amounts in self.leaf_requests(holding):
                if key not in changed:
                    changed[key] = dict(before.get(key, {}))
                here = changed[key]
                for resource, amount in amounts.items():
                    here[resource] = here.get(resource, 0) + sign * amount
        return {**before, **changed} if changed else before

    @cached_property
    def _outsiders(self) -> _Outsiders:
        return _Outsiders(SharedMap(), SharedMap()).changed((), self._pods(self._store.entries("Pod")))[0]

    def _pods(self, names: Iterable[str]) -> Iterable[Pod]:
        return filter(None, (self._store.get("Pod", name, Pod) for name in names))


def _plan(forest: Forest) -> dict[str, tuple[tuple[str, ...], Mapping[str, str], bool]]:
    """Return each topology flavor's levels, the labels of its nodes, and what else decides its layout."""
    return {
        name: (each, forest.flavors[name].node_labels, forest.loses_namesakes)
        for name, each in forest.levels.items()
        if each
    }


def _is_outsider(pod: Pod) -> bool:
    running = pod.spec.node_name and pod.phase not in ("Succeeded", "Failed")
    return bool(running) and _PLACED_BY_KUEUE.isdisjoint(pod.annotations)
