"""Small clusters for the tests of single features. The Workload to decide is `NEW`."""

import reprieve
from reprieve_models.releases import API_VERSION
from tests import builders as b

NEW = "ours/new"
RACKS = {"n1": "r1", "n2": "r1", "n3": "r1", "n4": "r2", "n5": "r2"}
PROVISIONING, MULTIKUEUE = "kueue.x-k8s.io/provisioning-request", "kueue.x-k8s.io/multikueue"


def racks(*objects, down=(), **queue):
    """Five nodes of 4 GPUs in two racks, and quota to spare."""
    nodes = [b.node(name, 4, rack, ready=name not in down) for name, rack in RACKS.items()]
    return b.cluster(b.topology(), nodes, b.queue("ours", 40, **queue), *objects)


def plain(*objects, quota=4, **queue):
    """A queue of 4 GPUs that two Workloads of priority 0 and 5 fill."""
    running = b.running("ours/low", 2), b.running("ours/mid", 2, priority=5)
    return b.cluster(b.flavor("a"), b.flavor("b"), b.queue("ours", quota, **queue), *running, *objects)


def gates(**values):
    return b.configuration(featureGates=values)


def release(version):
    return b.manifest("KueueRelease", "given", {"version": version}, api=API_VERSION)


def check(name, controller="example.com/budget", active=True):
    status = {"conditions": [b.condition("Active") | {"status": str(active)}]}
    return b.manifest("AdmissionCheck", name, {"controllerName": controller}, status=status)


def checked(*rules):
    listed = [each if isinstance(each, dict) else {"name": each} for each in rules]
    return {"admissionChecksStrategy": {"admissionChecks": listed}}


def where(plan, pod_set="main"):
    return {each.values[-1]: each.count for each in plan.placement[pod_set].domains}


def placed(**pod_sets):
    return {
        name: {"levels": [b.HOST], "domains": [{"values": [host], "count": n} for host, n in pods.items()]}
        for name, pods in pod_sets.items()
    }


def solve(cluster, **options):
    plan = reprieve.solve(cluster, NEW, **options)
    assert "internal-error" not in b.codes(plan)
    return plan


def said(plan, code):
    return " ".join(each.message for each in plan.warnings if each.code == code)
