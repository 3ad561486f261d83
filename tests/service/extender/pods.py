"""Short ways to write what kube-scheduler works with. Everything is in the namespace `team`."""

from tests import builders as b

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SMALL = [f"small-{n}" for n in range(4)]


def pod(name, requests, priority=0, node=None, labels=None, minutes=None, ports=(), **spec):
    """`requests` is a number of GPUs, or a resource list. `minutes` is how long it has run."""
    requests = {k: str(v) for k, v in (requests if isinstance(requests, dict) else {b.GPU: requests}).items()}
    container = {"name": "main", "image": "none", "resources": {"requests": requests, "limits": requests}}
    spec = {"containers": [container | {"ports": list(ports)}], "terminationGracePeriodSeconds": 0, **spec}
    spec |= {"priority": priority} | ({"nodeName": node} if node else {})
    status = {} if minutes is None else {"startTime": b.ago(minutes)}
    found = b.manifest("Pod", name, spec, "team", "v1", status=status)
    found["metadata"] |= {"uid": name, "labels": labels or {}}
    return found


def node(name, gpus=8, **allocatable):
    found = b.node(name, gpus, allocatable={k: str(v) for k, v in allocatable.items()})
    found["status"]["capacity"] = found["status"]["allocatable"]
    return found


def budget(name, labels, allowed=0, disrupted=()):
    status = {"disruptionsAllowed": allowed, "disruptedPods": {each: b.ago(0) for each in disrupted}}
    spec = {"selector": {"matchLabels": labels}, "minAvailable": 1}
    found = b.manifest("PodDisruptionBudget", name, spec, "team", "policy/v1", status=status)
    found["metadata"]["uid"] = name
    return found


def shuns(**labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": b.HOST}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def crowded(**big):
    """A full node. For 4 GPUs the scheduler spares `big`, the most important, and takes the other four."""
    small = [pod(name, 1, min(n, 1) * 10, "n1", minutes=n + 1) for n, name in enumerate(SMALL)]
    fields = {"priority": 10, "labels": {"app": "big"}, "minutes": 60} | big
    return [node("n1"), pod("big", 4, node="n1", **fields), *small]
