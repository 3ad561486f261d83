"""Short ways to write Kueue manifests. Each queue has a namespace of its own name."""

from datetime import UTC, datetime, timedelta

import reprieve
from reprieve_models.quantities import format_amount, parse_quantity, to_amount

API = "kueue.x-k8s.io/v1beta2"
GPU = "nvidia.com/gpu"
HOST, RACK, BLOCK = "kubernetes.io/hostname", "example.com/rack", "example.com/block"
NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).isoformat().replace("+00:00", "Z")


def manifest(kind, name, spec=None, namespace=None, api=API, **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec or {}, **rest}


def flavor(name="a", **spec):
    return manifest("ResourceFlavor", name, spec)


def groups(quota):
    """`quota` is GPUs in flavor a, or {flavor: {resource: nominal or (nominal, borrowing, lending)}}."""
    quota = quota if isinstance(quota, dict) else {"a": {GPU: quota}}

    def line(name, value):
        values = value if isinstance(value, tuple) else (value,)
        named = zip(("nominalQuota", "borrowingLimit", "lendingLimit"), values, strict=False)
        return {"name": name} | {key: str(each) for key, each in named if each is not None}

    flavors = [
        {"name": name, "resources": [line(*each) for each in lines.items()]} for name, lines in quota.items()
    ]
    return [{"coveredResources": list(next(iter(quota.values()))), "flavors": flavors}]


def queue(name, quota, cohort="all", within="LowerPriority", reclaim="Any", borrow=None, **spec):
    """Return a ClusterQueue and its LocalQueue."""
    preemption = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    if borrow is not None:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority", **borrow}
    spec = {"namespaceSelector": {}, "preemption": preemption, "resourceGroups": groups(quota), **spec}
    return [
        manifest("ClusterQueue", name, spec | ({"cohortName": cohort} if cohort else {})),
        manifest("LocalQueue", "main", {"clusterQueue": name}, namespace=name),
    ]


def cohort(name, parent=None, quota=None, **spec):
    spec |= {"parentName": parent} if parent else {}
    return manifest("Cohort", name, spec | ({"resourceGroups": groups(quota)} if quota else {}))


def configuration(**settings):
    return {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **settings}


def policy(name="rules", *protections, **spec):
    """Return a PreemptionPolicy."""
    spec |= {"protections": list(protections)} if protections else {}
    return manifest("PreemptionPolicy", name, spec, api="reprieve.dev/v1")


def rule(*selectors, trigger="Always", name="rule", **rest):
    """Return a rule of a PreemptionConfig. A selector may be given as its scope alone."""
    selectors = [{"scope": each} if isinstance(each, str) else each for each in selectors]
    return {"name": name, "activationPolicy": {"trigger": trigger}, "candidateSelectors": selectors, **rest}


def ruled(queue, *rules, name="extra"):
    """Return the objects of a queue, and a PreemptionConfig that it now names."""
    annotated(queue[0], "preemption-config-name", name)
    rules = [each | {"name": f"rule{n}"} if each["name"] == "rule" else each for n, each in enumerate(rules)]
    return [*queue, manifest("PreemptionConfig", name, {"rules": rules}, api="kueue.x-k8s.io/v1alpha1")]


def labelled(found, **labels):
    found["metadata"].setdefault("labels", {}).update(labels)
    return found


def fair_sharing(*strategies):
    return configuration(fairSharing={"preemptionStrategies": list(strategies)})


def pod_set(requests, count=1, name="main", spec=None, **rest):
    """`requests` is a number of GPUs, or a resource list."""
    requests = requests if isinstance(requests, dict) else {GPU: requests}
    container = {"name": "main", "resources": {"requests": {k: str(v) for k, v in requests.items()}}}
    return {
        "name": name,
        "count": count,
        "template": {"spec": {"containers": [container], **(spec or {})}},
        **rest,
    }


def pending(key, requests=None, priority=100, pod_sets=None, minutes=0, **pod):
    namespace, name = key.split("/")
    spec = {"queueName": "main", "priority": priority, "podSets": pod_sets or [pod_set(requests, **pod)]}
    workload = manifest("Workload", name, spec, namespace)
    workload["metadata"] |= {"uid": f"uid-{namespace}-{name}", "creationTimestamp": ago(minutes)}
    return workload


def condition(kind, minutes=0, reason=None):
    return {"type": kind, "status": "True", "reason": reason or kind, "lastTransitionTime": ago(minutes)}


def running(key, requests, priority=0, on="a", minutes=60, draining=False, hosts=None):
    """`hosts` names the node of each pod; without it there is one pod and no topology."""
    count = len(hosts) if hosts else 1
    workload = pending(key, requests, priority, minutes=minutes, count=count)
    pod = workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]
    usage = {k: format_amount(k, to_amount(k, parse_quantity(v)) * count) for k, v in pod.items()}
    assignment = {"name": "main", "count": count, "flavors": dict.fromkeys(pod, on), "resourceUsage": usage}
    if hosts:
        domains = [{"values": [host], "count": hosts.count(host)} for host in sorted(set(hosts))]
        assignment["topologyAssignment"] = {"levels": [HOST], "domains": domains}
    workload["status"] = {
        "admission": {"clusterQueue": key.split("/")[0], "podSetAssignments": [assignment]},
        "conditions": [condition("QuotaReserved", minutes)]
        + ([condition("Evicted", reason="Preempted")] if draining else []),
    }
    return workload


def topology(levels=(RACK, HOST), flavor_name="a"):
    """Return a Topology and a flavor that uses it."""
    spec = {"levels": [{"nodeLabel": level} for level in levels]}
    return [manifest("Topology", "site", spec), flavor(flavor_name, topologyName="site")]


def node(name, gpus=8, rack="r1", ready=True, allocatable=None, block=None, **spec):
    status = {
        "allocatable": {GPU: str(gpus), "pods": "110", **(allocatable or {})},
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    found = manifest("Node", name, spec, api="v1", status=status)
    found["metadata"]["labels"] = {HOST: name, RACK: rack} | ({BLOCK: block} if block else {})
    return found


def sliced(*layers, **wish):
    """Return a topologyRequest with these (level, size) layers, the coarsest first."""
    if len(layers) == 1:
        return {"podSetSliceRequiredTopology": layers[0][0], "podSetSliceSize": layers[0][1], **wish}
    return {"podsetSliceRequiredTopologyConstraints": [{"topology": e, "size": n} for e, n in layers], **wish}


def annotated(found, name, value):
    """Set one of Kueue's annotations."""
    found["metadata"].setdefault("annotations", {})[f"kueue.x-k8s.io/{name}"] = value
    return found


def cluster(*objects):
    """Objects may be nested in lists."""
    return reprieve.from_objects(objects, now=NOW)


def names(plan):
    return [victim.name for victim in plan.victims]


def codes(plan):
    return {warning.code for warning in plan.warnings}


def broken(cluster, name, *victims, **proposal):
    """Return the rules that evicting these victims breaks."""
    verdict = reprieve.check(cluster, name, reprieve.Proposal(victims=list(victims), **proposal))
    return {violation.rule for violation in verdict.violations}
