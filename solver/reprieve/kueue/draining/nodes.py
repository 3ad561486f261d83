"""This module finds each running Workload's nodes, from its topology assignment or else from its Pods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from reprieve.common.wording import some
from reprieve.draining.scheduler import DrainNode, NodeMap
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.draining.pods import running_pods, stays_on_node
from reprieve.placement.layout import HOSTNAME
from reprieve.placement.matching import has_labels
from reprieve_models import InputError, Notice
from reprieve_models.kubernetes import Node

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def node_map_of(snapshot: Snapshot, holdings: Sequence[Holding], *, has_pods: bool = False) -> NodeMap:
    """`has_pods` says that the Pods were read, even if there are none."""
    nodes = snapshot.store.models("Node", Node)
    row_of = {each.name: row for row, each in enumerate(holdings)}
    rows: dict[str, set[int]] = defaultdict(set)
    others: dict[str, list[str]] = defaultdict(list)
    for pod, workload in running_pods(snapshot, row_of):
        # A pod that is being deleted may be left from an earlier run of a Workload that has started again.
        if workload and (not pod.deleted or holdings[row_of[workload]].draining):
            rows[pod.spec.node_name].add(row_of[workload])
        elif not stays_on_node(pod):
            others[pod.spec.node_name].append(pod.key)
    seen = {row for own in rows.values() for row in own}
    finder, vague, lost = _Finder(snapshot, nodes), [], []
    for row, holding in enumerate(holdings):
        hosts, in_domains = finder.assigned(holding)
        if row not in seen and in_domains:
            vague.append(holding.name)
            hosts = [*hosts, *in_domains]
        elif row not in seen and not hosts:
            lost.append(holding.name)
        for name in hosts:
            rows[name].add(row)
    if lost and len(lost) == len(holdings) and not (has_pods or snapshot.store.entries("Pod")):
        raise InputError(
            "no running Workload has a topology assignment, and the input has no Pods to show where they "
            "run; add `kubectl get nodes,pods -A -o json`"
        )
    machines = {
        name: DrainNode(
            labels=nodes[name].labels if name in nodes else {HOSTNAME: name},
            rows=sorted(rows.get(name, ())),
            takes_jobs=_takes_jobs(snapshot, nodes[name]) if name in nodes else not nodes,
            other_pods=others.get(name, ()),
        )
        for name in sorted({*nodes, *rows, *others})
    }
    topologies = list(dict.fromkeys(filter(None, snapshot.forest.levels.values())))
    return NodeMap(machines, topologies, list(_notices(vague, lost, has_nodes=bool(nodes))))


class _Finder:
    def __init__(self, snapshot: Snapshot, nodes: Mapping[str, Node]) -> None:
        self._forest, self._nodes = snapshot.forest, nodes
        self._by_host = {each.labels.get(HOSTNAME, name): name for name, each in nodes.items()}
        self._domains = cache(self._group)

    def assigned(self, holding: Holding) -> tuple[list[str], list[str]]:
        """Return the nodes that it was assigned, and those of the wider domains that it was assigned."""
        hosts: list[str] = []
        in_domains: list[str] = []
        for flavor, values, *_ in holding.domain_requests:
            if (levels := self._forest.levels.get(flavor)) and levels[-1] != HOSTNAME:
                in_domains += self._domains(flavor).get(values, ())
            elif levels or values[-1] in self._by_host:
                hosts.append(self._by_host.get(values[-1], values[-1]))
        return hosts, in_domains

    def _group(self, flavor: str) -> dict[tuple[str, ...], list[str]]:
        domains: dict[tuple[str, ...], list[str]] = {}
        for name, node in self._nodes.items():
            if has_labels(node.labels, self._forest.flavors[flavor].node_labels):
                path = tuple(node.labels.get(level, "") for level in self._forest.levels[flavor] or ())
                domains.setdefault(path, []).append(name)
        return domains


def _takes_jobs(snapshot: Snapshot, node: Node) -> bool:
    flavors = snapshot.forest.flavors.values()
    return (
        is_in_service(node)
        and not any(each.key == _CONTROL_PLANE for each in node.taints)
        and (not flavors or any(has_labels(node.labels, each.node_labels) for each in flavors))
    )


def is_in_service(node: Node) -> bool:
    return not node.unschedulable and (node.has("Ready") or not node.conditions)


def _notices(vague: Sequence[str], lost: Sequence[str], has_nodes: bool) -> Iterator[Notice]:
    if vague:
        text = f"The input has no Pods of {some(vague)}, so each is taken to be on every node of its domains."
        yield Notice(code="nodes-assumed", message=text)
    if lost:
        text = f"No topology assignment and no Pod shows where these run, so they are left out: {some(lost)}."
        yield Notice(code="nodes-unknown", message=text)
    if not has_nodes:
        text = "The input has no Nodes, so only those that run something are known, and none of their labels."
        yield Notice(code="no-nodes", message=text)
