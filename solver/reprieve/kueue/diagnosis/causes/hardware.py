"""A comparison of quota with the nodes, for flavors without a topology, where Kueue never looks at a node."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from reprieve.common.wording import count
from reprieve.diagnosis.phrases import capped, listed, number, quantity
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.placement.layout import Amounts
from reprieve.placement.matching import has_labels
from reprieve.placement.requests import pod_request
from reprieve_models.explanations import Reason
from reprieve_models.kubernetes import Node, Pod
from reprieve_models.quantities import to_amount, to_amounts
from reprieve_models.workloads import Workload

Pods = tuple[Amounts, Mapping[str, str], int]
"""What each pod of a pod set requests, its flavor for each resource, and how many there are."""
_WORKLOAD, _GROUP = "kueue.x-k8s.io/workload", "kueue.x-k8s.io/pod-group-name"
_JOB_NAMES = ("job-name", "jobset-name", "trainjob-name", "originated-from-cr-name")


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


def pods_of(snapshot: Snapshot, workload: Workload) -> list[Pod]:
    owners = {(each.kind, each.name) for each in workload.owners}
    jobs = {name for kind, name in owners if kind != "Pod"}
    return [
        pod
        for pod in snapshot.store.models("Pod", Pod).values()
        if pod.namespace == workload.namespace
        and pod.phase not in ("Succeeded", "Failed")
        and (
            workload.name in (pod.annotations.get(_WORKLOAD), pod.labels.get(_GROUP))
            or owners & {("Pod", pod.name), *((each.kind, each.name) for each in pod.owners)}
            or any(value in jobs for key, value in pod.labels.items() if key.endswith(_JOB_NAMES))
        )
    ]


def beyond_hardware(
    snapshot: Snapshot, workload: Workload, pod_sets: Sequence[Pods], victims: Collection[str] = ()
) -> Reason | None:
    """Say why pods that have quota find no node, if the input's Nodes show that."""
    if not snapshot.store.entries("Node"):
        return None
    asked: dict[Pair, list[tuple[int, int]]] = {}
    for pod, flavors, pods in pod_sets:
        for name, flavor in flavors.items():
            if pod.get(name) and pods and flavor not in snapshot.forest.levels:
                asked.setdefault((flavor, name), []).append((pod[name], pods))
    leaving = filter(None, map(snapshot.workload, [workload.key, *victims])) if asked else ()
    ignored = {pod.key for each in leaving for pod in pods_of(snapshot, each)}
    lines = [
        line for pair in asked for line in _lacks(snapshot, workload, pair, asked[pair], victims, ignored)
    ]
    message = "The nodes have less room than the quota. Here Kueue looks only at quota, to admit or to evict."
    return Reason(code="hardware", message=message, details=capped(lines, 6)) if lines else None


def _lacks(
    snapshot: Snapshot,
    workload: Workload,
    pair: Pair,
    asked: Sequence[tuple[int, int]],
    victims: Collection[str],
    ignored: Collection[str],
) -> Iterator[str]:
    nodes, (flavor, resource) = installed(snapshot, pair), pair
    if nodes is None:
        return
    gone = filter(None, map(snapshot.holding, [workload.key, *victims]))
    others = in_use(snapshot, pair) - sum(each.usage.get(pair, 0) for each in gone)
    ours, largest = sum(each * pods for each, pods in asked), max(each for each, _ in asked)
    if others + ours > sum(nodes.values()):
        yield against_quota(snapshot, pair, nodes)
        if nodes and others:
            taken, needed = number(resource, others), number(resource, ours)
            yield f"Other workloads hold {taken} of that, and it needs {needed}."
    if nodes and largest > max(nodes.values()):
        needed, most = quantity(resource, largest), number(resource, max(nodes.values()))
        yield f"One pod needs {needed}, and the largest node of flavor {flavor} has {most}."
        return
    held = {name: _held(snapshot, name, resource, ignored) for name in nodes}
    free = {name: max(0, nodes[name] - sum(held[name].values())) for name in nodes}
    if nodes and any(sum(left // each for left in free.values()) < pods for each, pods in asked):
        for name in sorted(filter(held.__getitem__, nodes), key=lambda each: -free[each])[:3]:
            pods = listed(f"{key} ({number(resource, n)})" for key, n in held[name].items())
            left = f"{number(resource, free[name])} of its {quantity(resource, nodes[name])}"
            yield f"Node {name} has {left} free, and a pod needs {number(resource, largest)}. It runs {pods}."


def _held(snapshot: Snapshot, node: str, resource: str, ignored: Collection[str]) -> dict[str, int]:
    pods = (each for each in snapshot.topology.outside(node) if each.key not in ignored)
    return {each.key: n for each in pods if (n := to_amounts(pod_request(each.spec)).get(resource, 0))}
