"""Small state dumps, with their totals worked out from the pods."""

from collections import Counter
from datetime import UTC, datetime

import reprieve

NOW = datetime(2026, 3, 2, 12, 30, tzinfo=UTC)
SECOND = 10**9
TIMESTAMP = int(NOW.timestamp()) * SECOND
REQUIRED_NODE = "yunikorn.apache.org/requiredNode"


def _amounts(given):
    return {"vcore": given} if isinstance(given, int) else dict(given or {})


def queue(path, guaranteed=None, max=None, **fields):
    """Amounts are a mapping, or a number of millicores."""
    return {
        "queuename": path,
        "guaranteedResource": _amounts(guaranteed),
        "maxResource": _amounts(max),
        "isManaged": True,
        "preemptionEnabled": True,
        "isPreemptionFence": False,
        "preemptionDelay": "30s",
        "quotaPreemptionDelay": "1m0s",
        **fields,
    }


def node(name, capacity, **fields):
    return {"nodeID": name, "capacity": _amounts(capacity), "schedulable": True, **fields}


def _claim(key, resource, priority, fields):
    tags = {"kubernetes.io/meta/namespace": "ns", "kubernetes.io/meta/podName": key, **fields.pop("tags", {})}
    claim = {"allocationKey": key, "allocationTags": tags, "resource": _amounts(resource)}
    return {**claim, "priority": str(priority), **fields}


def pod(key, queue, node, resource, age=600, priority=0, **fields):
    placed = {"nodeId": node, "allocationTime": TIMESTAMP - age * SECOND}
    return queue, _claim(key, resource, priority, fields) | placed


def ask(key, queue, resource, age=60, priority=0, **fields):
    return queue, _claim(key, resource, priority, fields) | {"requestTime": TIMESTAMP - age * SECOND}


def _total(resources):
    summed = Counter()
    for each in resources:
        summed.update(each)
    return dict(summed)


def dump(queues, nodes, claims, **sections):
    """Each queue that has claims gets one application, named after it."""
    by_queue, by_node = {}, {}
    for path, claim in claims:
        by_queue.setdefault(path, []).append(claim)
        by_node.setdefault(claim.get("nodeId"), []).append(claim)
    root = queue("root", max=_total(each["capacity"] for each in nodes))
    return {
        "timestamp": TIMESTAMP,
        "partitions": [{"name": "default", "preemptionEnabled": True, "quotaPreemptionEnabled": True}],
        "applications": [_application(path, own) for path, own in by_queue.items()],
        "nodes": [{"partitionName": "default", "nodesInfo": [_filled(n, by_node) for n in nodes]}],
        "queues": [{**_subtree(root, queues, by_queue), "partition": "default"}],
        **sections,
    }


def _application(path, claims):
    return {
        "applicationID": f"app-{path}",
        "queueName": path,
        "partition": "default",
        "user": "user",
        "applicationState": "Running",
        "allocations": [each for each in claims if "nodeId" in each],
        "requests": [each for each in claims if "nodeId" not in each],
    }


def _filled(node, by_node):
    here = by_node.get(node["nodeID"], [])
    allocated = _total(each["resource"] for each in here)
    available = {name: amount - allocated.get(name, 0) for name, amount in node["capacity"].items()}
    return {**node, "allocated": allocated, "available": available, "allocations": here}


def _subtree(top, queues, by_queue):
    path = top["queuename"]
    children = [_subtree(q, queues, by_queue) for q in queues if q["queuename"].rpartition(".")[0] == path]
    own = [each for each in by_queue.get(path, []) if "nodeId" in each]
    allocated = [*(each["resource"] for each in own), *(each["allocatedResource"] for each in children)]
    preempting = [each["resource"] for each in own if each.get("preempted")]
    return {
        **top,
        "isLeaf": not children,
        "children": children,
        "allocatedResource": _total(allocated),
        "preemptingResource": _total([*preempting, *(each["preemptingResource"] for each in children)]),
    }


def cluster(queues, nodes, claims, facts=None, **sections):
    return reprieve.from_objects(dump(queues, nodes, claims, **sections), facts=facts)


def crowded(*more, **options):
    """One full node, where YuniKorn evicts three new small pods and the old large one would do."""
    small = [pod(f"small-{index}", "root.b", "n1", 1, age=100 + index) for index in range(3)]
    claims = [*small, pod("large", "root.b", "n1", 3, age=900), ask("ask", "root.a", 3), *more]
    return dump([queue("root.a", guaranteed=6), queue("root.b")], [node("n1", 6)], claims, **options)


def names(plan):
    return sorted(victim.name for victim in plan.victims)


def codes(result):
    return [warning.code for warning in result.warnings]


def broken(cluster, name, victims, node=None, **options):
    verdict = reprieve.check(cluster, name, reprieve.Proposal(victims=victims, node=node), **options)
    return {each.rule for each in verdict.violations}
