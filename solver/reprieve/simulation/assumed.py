"""This module makes up queues for jobs that come without any, sized by what the jobs ask for."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from reprieve.simulation.scenario import API
from reprieve.simulation.traces.jobs import TraceJob
from reprieve.simulation.traces.public import GPU_MILLI
from reprieve_models.quantities import format_amount, parse_quantity, to_amount

FLAVOR = "default"
_STEPS = {"cpu": 1000, "memory": 2**30, GPU_MILLI: 1000}
"""Quotas are multiples of a core, a GiB or a shared GPU. Whole GPUs come by the node."""
_NODE_GPUS = 8
"""The GPUs of one node. An assumed quota of whole GPUs is a multiple of this."""


def assumed_queues(
    jobs: Sequence[TraceJob], names: Sequence[str], span: float, load: float
) -> list[dict[str, Any]]:
    """Return a flavor and the ClusterQueues. A quota is the mean demand over `span` seconds, over `load`."""
    demand: dict[str | None, dict[str, float]] = {name: defaultdict(float) for name in (None, *names)}
    requests = cache(_requests)
    for job in jobs:
        for resource, amount in requests(job.pod_sets).items():
            demand[job.queue][resource] += amount * min(job.duration, span - job.submitted)
    resources = sorted({resource for each in demand.values() for resource in each})
    objects = [_manifest("ResourceFlavor", FLAVOR, {})]
    for name in names:
        wanted = {r: (demand[name][r] + demand[None][r] / len(names)) / span / load for r in resources}
        objects.append(_cluster_queue(name, wanted))
    return objects


def local_queue(cluster_queue: str) -> dict[str, Any]:
    """Return a LocalQueue for a ClusterQueue, in a namespace of the same name."""
    manifest = _manifest("LocalQueue", cluster_queue, {"clusterQueue": cluster_queue})
    manifest["metadata"]["namespace"] = cluster_queue
    return manifest


def _requests(pod_sets: str) -> dict[str, int]:
    [pod_set] = json.loads(pod_sets)
    asked = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
    return {name: to_amount(name, parse_quantity(text)) * pod_set["count"] for name, text in asked.items()}


def _cluster_queue(name: str, wanted: Mapping[str, float]) -> dict[str, Any]:
    flavor = {"name": FLAVOR, "resources": list(_quotas(wanted))}
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": list(wanted), "flavors": [flavor]}],
    }
    return _manifest("ClusterQueue", name, spec)


def _quotas(wanted: Mapping[str, float]) -> Iterator[dict[str, str]]:
    for resource, amount in wanted.items():
        step = _NODE_GPUS if resource.rpartition("/")[2] == "gpu" else _STEPS.get(resource, 1)
        yield {"name": resource, "nominalQuota": format_amount(resource, max(1, round(amount / step)) * step)}


def _manifest(kind: str, name: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}
