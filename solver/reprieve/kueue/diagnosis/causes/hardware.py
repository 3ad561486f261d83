"""The reasons why pods that have quota find no node: more quota than hardware, taints, or other pods."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from reprieve.common.wording import count
from reprieve.diagnosis.phrases import capped, listed, number, quantity
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.nodes import taint_name
from reprieve.kueue.notices.hardware import BY_NODE, NodeRoom, Pods, belongs
from reprieve.placement.layout import HOSTNAME
from reprieve.placement.matching import has_labels, tolerates
from reprieve_models.explanations import Reason
from reprieve_models.kubernetes import Node, Pod
from reprieve_models.quantities import to_amount
from reprieve_models.workloads import Workload

_MOST_NODES = 3
"""The most nodes of one pod set whose pods are listed."""


def installed(snapshot: Snapshot, pair: Pair) -> dict[str, int] | None:
    """Return what each usable node of a flavor has; None if the input's Nodes say nothing of the resource."""
    (flavor, resource), nodes = pair, snapshot.store.models("Node", Node).values()
    if flavor not in snapshot.forest.flavors or not any(resource in each.allocatable for each in nodes):
        return None
    labels = snapshot.forest.flavors[flavor].node_labels
    usable = (e for e in nodes if e.has("Ready") and not e.unschedulable and has_labels(e.labels, labels))
    return {each.name: to_amount(resource, each.allocatable.get(resource, 0)) for each in usable}


def in_use(snapshot: Snapshot, pair: Pair) -> int:
    return sum(in_queue.usage.get(pair, 0) for in_queue in snapshot.by_queue.values())


def promised(snapshot: Snapshot, pair: Pair) -> int:
    """Return the nominal quota that all queues and cohorts together have of a flavor and a resource."""
    members = (member for tree in snapshot.forest.trees for member in tree.members)
    return sum(to_amount(pair[1], each.quotas[pair].nominal_quota) for each in members if pair in each.quotas)


def against_quota(snapshot: Snapshot, pair: Pair, nodes: Mapping[str, int]) -> str:
    (flavor, resource), verb = pair, "has" if len(nodes) == 1 else "have"
    have = f"its {count(len(nodes), 'usable node')} {verb} {number(resource, sum(nodes.values()))}"
    quota = f"The quota of flavor {flavor} adds up to {quantity(resource, promised(snapshot, pair))}"
    return f"{quota}, but {have if nodes else 'no ready, schedulable node has its labels'}."


def beyond_hardware(
    snapshot: Snapshot, workload: Workload, pod_sets: Sequence[Pods], victims: Collection[str] = ()
) -> Reason | None:
    """Say why pods that have quota find no node, if the input's Nodes show that."""
    if not snapshot.store.entries("Node"):
        return None
    leaving = [workload.key, *victims]
    lines = list(_beyond_quota(snapshot, pod_sets, leaving))
    rooms = (NodeRoom(snapshot, each, leaving) for each in pod_sets if each.flavors)
    short = [each for each in rooms if each.is_short()]
    is_avoidable = short and not lines
    lines += [line for room in short[:_MOST_NODES] for line in _lacks(snapshot, room)]
    lines += [line for each in pod_sets for line in _booked_twice(snapshot, workload, each)]
    pinned = [each.domain[HOSTNAME] for each in pod_sets if HOSTNAME in each.domain]
    message = "The nodes have less room than the quota. Here Kueue looks only at quota, to admit or to evict."
    if pinned:
        message = "Kueue has pinned each of its pods to a node, and a pod cannot move if that has no room."
    elif any(each.domain for each in pod_sets):
        message = (
            f"The Topology's lowest level is not {HOSTNAME}, so Kueue ignores single nodes and their taints."
        )
    advice = [BY_NODE] if is_avoidable and not pinned else []
    return Reason(code="hardware", message=message, details=[*capped(lines, 6), *advice]) if lines else None


def _beyond_quota(snapshot: Snapshot, pod_sets: Sequence[Pods], leaving: Collection[str]) -> Iterator[str]:
    asked = Counter[Pair]()
    for pods in pod_sets:
        loose = ((name, e) for name, e in pods.flavors.items() if e not in snapshot.forest.levels)
        asked.update({(flavor, name): pods.each.get(name, 0) * pods.number for name, flavor in loose})
    for pair, ours in (+asked).items():
        gone = filter(None, map(snapshot.holding, leaving))
        others = in_use(snapshot, pair) - sum(each.usage.get(pair, 0) for each in gone)
        if (nodes := installed(snapshot, pair)) is not None and others + ours > sum(nodes.values()):
            yield against_quota(snapshot, pair, nodes)
            if nodes and others:
                taken, needed = number(pair[1], others), number(pair[1], ours)
                yield f"Other workloads hold {taken} of that, and it needs {needed}."


def _lacks(snapshot: Snapshot, room: NodeRoom) -> Iterator[str]:
    pods, nodes = room.pods, list(filter(room.is_open, room.nodes))
    domain = [f"{'node' if key == HOSTNAME else key} {value}" for key, value in pods.domain.items()][-1:]
    place = listed(domain) or f"flavor {listed(pods.flavors.values())}"
    for name, amount in room.asked.items():
        if (most := max(_has(each, name) for each in room.nodes)) < amount:
            largest = f"the largest node of {place} has {number(name, most)}"
            yield f"One pod needs {quantity(name, amount)}, and {largest}."
            return
    if domain:
        lack = f"has room for {sum(map(room.slots, nodes)) or 'none'}"
        lack = lack if room.nodes else "is gone, cordoned or not ready"
        yield f"Kueue puts {count(pods.number, 'pod')} in {place}, which {lack}."
    yield from _closed(room)
    shares = {e.name: min((left / room.asked[k], k) for k, left in room.free(e).items()) for e in nodes}
    for node in sorted(filter(room.tenants, nodes), key=lambda each: -shares[each.name][0])[:_MOST_NODES]:
        name = shares[node.name][1]
        if held := [(pod, each[name]) for pod, each in room.tenants(node) if each.get(name)]:
            left = f"{number(name, room.free(node)[name])} of its {quantity(name, _has(node, name))} free"
            runs = listed(f"{pod.key} ({number(name, amount)})" for pod, amount in held)
            needs = number(name, pods.each[name])
            yield f"Node {node.name} has {left}, and a pod needs {needs}. It runs {runs}."
            yield from _unplaced(snapshot, [pod for pod, _ in held]) if domain else ()


def _has(node: Node, resource: str) -> int:
    return to_amount(resource, node.allocatable.get(resource, 0))


def _closed(room: NodeRoom) -> Iterator[str]:
    tolerations, closed = [*room.pods.spec.tolerations, *room.tolerations], dict[str, list[str]]()
    for node in (each for each in room.nodes if not room.is_open(each)):
        taints = listed(taint_name(each) for each in node.taints if not tolerates(tolerations, [each]))
        why = f"do not tolerate the taint {taints} of" if taints else "have a selector or affinity against"
        closed.setdefault(why, []).append(node.name)
    return (f"Its pods {why} {listed(names)}." for why, names in closed.items())


def _unplaced(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[str]:
    """Name the owners of these pods that Kueue has admitted without saying where they run."""
    for holding in snapshot.holdings(snapshot.by_queue):
        if not holding.domain_requests and any(belongs(pod, holding.workload) for pod in pods):
            held = f"{holding.name} holds quota in flavor {listed(flavor for flavor, _ in holding.usage)}"
            yield f"{held} and has no topology assignment, so kube-scheduler placed it freely."


def _booked_twice(snapshot: Snapshot, workload: Workload, pods: Pods) -> Iterator[str]:
    """Say so if the topology assignments that name the pods' node add up to more than it has."""
    layouts, key = snapshot.topology.layouts, (pods.domain.get(HOSTNAME, ""),)
    leaves = (layouts[name].leaves.get(key) for name in pods.flavors.values() if name in layouts)
    node, booked = next((each.node for each in leaves if each), None), snapshot.topology_usage.get(key, {})
    if node and any(booked.get(name, 0) > _has(node, name) for name in node.allocatable):
        others = (each for each in snapshot.holdings(snapshot.by_queue) if each.name != workload.key)
        names = listed(
            e.name for e in others if any(r.leaf == key for r in snapshot.topology.leaf_requests(e))
        )
        if names:
            yield f"The topology assignment of {names} names node {node.name} too. Together they exceed it."
