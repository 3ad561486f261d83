"""This module invents a nearly full YuniKorn cluster of GPU and CPU nodes, as a state dump."""

from collections import Counter
from itertools import pairwise
from random import Random

GPU, GIB, SECOND = "nvidia.com/gpu", 2**30, 10**9
TIMESTAMP = 1_772_454_600 * SECOND
GPU_NODE = {"vcore": 96_000, "memory": 768 * GIB, GPU: 8, "pods": 110}
CPU_NODE = {"vcore": 64_000, "memory": 256 * GIB, "pods": 110}
DIVISIONS, TEAMS = 8, 8


def generate(nodes=2000, pods=30_000, asks=60, seed=0):
    """Half of the divisions are at their max, so their asks need victims for a queue as well as a node."""
    random = Random(seed)
    leaves = [f"root.d{division}.t{team}" for division in range(DIVISIONS) for team in range(TEAMS)]
    appetite = [random.choice([1, 1, 2, 4]) for _ in leaves]
    machines = [_node(index) for index in range(nodes)]
    applications = {leaf: _application(leaf) for leaf in leaves}
    for index, machine in enumerate(machines):
        for resource in _filling(random, machine["capacity"], pods // nodes + (index < pods % nodes)):
            key = f"pod-{index}-{len(machine['allocations'])}"
            allocation = _claim(key, resource, random.choice([0, 0, 0, 10, 100]), random.randint(60, 10**5))
            allocation |= {"nodeId": machine["nodeID"], "originator": random.random() < 0.1}
            allocation["allocationTime"] = allocation["requestTime"]
            machine["allocations"].append(allocation)
            applications[random.choices(leaves, appetite)[0]]["allocations"].append(allocation)
        machine["allocated"] = _total(each["resource"] for each in machine["allocations"])
        machine["available"] = dict(Counter(machine["capacity"]) - Counter(machine["allocated"]))
    modest = [leaf for leaf, wish in zip(leaves, appetite, strict=True) if wish == 1]
    for index in range(asks):
        applications[random.choice(modest)]["requests"].append(_ask(random, index, machines))
    return {
        "timestamp": TIMESTAMP,
        "partitions": [{"name": "default", "preemptionEnabled": True, "quotaPreemptionEnabled": True}],
        "applications": list(applications.values()),
        "nodes": [{"partitionName": "default", "nodesInfo": machines}],
        "queues": [_root(applications, _total(each["capacity"] for each in machines))],
    }


def with_lowered_max(dump, path, part):
    """Return the dump with a division's max at this part of what it uses."""
    [root] = dump["queues"]
    children = [
        {
            **each,
            "maxResource": {name: int(each["allocatedResource"][name] * part) for name in ("vcore", GPU)},
        }
        if each["queuename"] == path
        else each
        for each in root["children"]
    ]
    return {**dump, "queues": [{**root, "children": children}]}


def with_diagnostics(dump):
    """Add the Kubernetes shim's copy of each pod, which is most of a real dump."""
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": "2026-03-01T08:00:00Z"} for kind in "ABCDE"
    ]
    pods = {
        f"work/{each['allocationKey']}": {
            "uid": each["allocationKey"],
            "labels": {"applicationId": application["applicationID"], "queue": application["queueName"]},
            "nodeName": each.get("nodeId", ""),
            "containers": [
                {"name": "main", "resources": {"requests": each["resource"], "limits": each["resource"]}}
            ],
            "status": {"phase": "Running", "conditions": conditions},
        }
        for application in dump["applications"]
        for each in (*application["allocations"], *application["requests"])
    }
    return {**dump, "rmDiagnostics": {"cache": {"pods": pods}}}


def _node(index):
    capacity = GPU_NODE if index % 2 else CPU_NODE
    return {"nodeID": f"node-{index:04}", "capacity": capacity, "schedulable": True, "allocations": []}


def _filling(random, capacity, count):
    """Cut nearly all of a node into pods of uneven sizes."""
    halves = capacity["vcore"] // 500 - random.randint(0, 2)
    cuts = [0, *sorted(random.sample(range(1, halves), count - 1)), halves]
    gpus, memory = capacity.get(GPU, 0), capacity["memory"] // capacity["vcore"]
    for size in sorted((500 * (end - start) for start, end in pairwise(cuts)), reverse=True):
        taken = min(gpus, random.choice([1, 1, 1, 2, 2, 4]))
        gpus -= taken
        mebibytes = int(size * memory * random.choice([0.5, 0.75, 1])) >> 20
        yield {"vcore": size, "memory": mebibytes << 20, "pods": 1, **({GPU: taken} if taken else {})}


def _ask(random, index, machines):
    gpus = random.choice([0, 1, 2, 4, 8])
    cores = gpus * 8 or random.choice([8, 16, 32])
    resource = {"vcore": cores * 1000, "memory": cores * 4 * GIB, "pods": 1, **({GPU: gpus} if gpus else {})}
    if index % 10:
        return _claim(f"ask-{index:02}", resource, random.choice([10, 100, 100]), 120)
    daemon = _claim(f"ask-{index:02}", {"vcore": 4000, "memory": 2 * GIB, "pods": 1}, 1000, 120)
    return daemon | {"requiredNodeId": random.choice(machines)["nodeID"]}


def _claim(key, resource, priority, age):
    return {
        "allocationKey": key,
        "allocationTags": {"kubernetes.io/meta/namespace": "work", "kubernetes.io/meta/podName": key},
        "resource": resource,
        "priority": str(priority),
        "requestTime": TIMESTAMP - age * SECOND,
    }


def _application(leaf):
    return {
        "applicationID": leaf,
        "queueName": leaf,
        "partition": "default",
        "allocations": [],
        "requests": [],
    }


def _root(applications, capacity):
    fair = {name: capacity[name] // len(applications) for name in ("vcore", GPU)}
    divisions = []
    for index in range(DIVISIONS):
        teams = [
            _queue(leaf, [each["resource"] for each in application["allocations"]], guaranteedResource=fair)
            for leaf, application in applications.items()
            if leaf.startswith(f"root.d{index}.")
        ]
        division = _queue(f"root.d{index}", [each["allocatedResource"] for each in teams], children=teams)
        if index % 2:
            division["maxResource"] = {name: division["allocatedResource"][name] for name in fair}
        divisions.append(division)
    used = [each["allocatedResource"] for each in divisions]
    return _queue("root", used, children=divisions, maxResource=capacity, partition="default")


def _queue(path, used, **fields):
    policy = {"isPreemptionFence": False, "preemptionDelay": "30s", "quotaPreemptionDelay": "1m0s"}
    return {"queuename": path, "allocatedResource": _total(used), **policy, **fields}


def _total(resources):
    summed = Counter()
    for each in resources:
        summed.update(each)
    return dict(summed)
