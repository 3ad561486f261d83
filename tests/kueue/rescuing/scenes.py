"""Clusters in which Kueue finds no way to start a gang, although there is one. Each has two racks."""

import reprieve
from tests import builders as b
from tests.shared import ROOT

IN_A_RACK, ANYWHERE = {"required": b.RACK}, {"unconstrained": True}
_POOL = {"pool": "gpu"}
NODES = {"n1": "r1", "n2": "r1", "n3": "r2", "n4": "r2"}


def racks(gpus=8):
    topology, flavor = b.topology()
    flavor["spec"]["nodeLabels"] = _POOL
    return [topology, flavor, *(node(name, gpus, rack) for name, rack in NODES.items())]


def node(name, gpus, rack):
    found = b.node(name, gpus, rack)
    found["metadata"]["labels"] |= _POOL
    return found


def gang(key="a/gang", gpus=8, pods=2, priority=100, **more):
    return b.pending(key, gpus, priority, count=pods, topologyRequest=IN_A_RACK, **more)


def borrowed(**queue):
    """Queue b has filled both racks. Kueue spends what may be reclaimed on its newest jobs, in every node."""
    jobs = [
        b.running(f"b/{age}-{node}", 4, minutes=minutes + number, hosts=[node])
        for age, minutes in (("old", 100), ("new", 10))
        for number, node in enumerate(NODES)
    ]
    return [b.configuration(), *racks(), *b.queue("a", 16, **queue), *b.queue("b", 16), *jobs]


def scattered(**queue):
    """Nobody borrows. Half of each node is free, and the jobs of rack r1 are the younger."""
    jobs = [b.running(f"b/on-{e}", 4, minutes=30 * number, hosts=[e]) for number, e in enumerate(NODES, 1)]
    return [b.configuration(), *racks(), *b.queue("a", 16, **queue), *b.queue("b", 16), *jobs]


def h100(when_can_preempt="MayStopSearch"):
    """Return the queues of examples/h100, and its jobs `low` and `high` as the Workloads that Kueue makes."""
    cluster = reprieve.load(ROOT / "examples/h100")
    queues = [b.flavor(name) for name in ("single-node-h100", "multi-node-h100")]
    quotas = {"single-node-h100": {b.GPU: (16, 8)}, "multi-node-h100": {b.GPU: (8, 8)}}
    queues += b.queue("asr", quotas, reclaim="Never", flavorFungibility={"whenCanPreempt": when_can_preempt})
    jobs = [cluster.source("Workload", f"default/{name}")["spec"]["podSets"] for name in ("low", "high")]
    return queues, b.pending("asr/low", None, 1000, jobs[0]), b.pending("asr/high", None, 10000, jobs[1])


def named(objects, name):
    return next(each for each in objects if each.get("metadata", {}).get("name") == name)


def place(*hosts):
    domains = [{"values": [host], "count": hosts.count(host)} for host in dict.fromkeys(hosts)]
    return {"main": {"levels": [b.HOST], "domains": domains}}
