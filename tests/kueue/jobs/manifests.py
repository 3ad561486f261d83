"""Short ways to write job manifests."""

from reprieve_models.job_kinds import JOB_KINDS
from tests import builders as b

QUEUE, PRIORITY = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/priority-class"


def template(requests=1, annotations=None, **spec):
    found = b.pod_set(requests, spec=spec)["template"]
    return found | ({"metadata": {"annotations": annotations}} if annotations else {})


def job(kind="Job", name="train", spec=None, priority=None, queue="main", status=None, **metadata):
    api = f"{JOB_KINDS[kind].group}/v1" if kind in JOB_KINDS else "v1"
    found = b.manifest(kind, name, spec or {"template": template()}, "q", api)
    labels = {QUEUE: queue, PRIORITY: priority} | metadata.pop("labels", {})
    found["metadata"] |= {"labels": {key: value for key, value in labels.items() if value}, **metadata}
    return found | ({"status": status} if status else {})


def priority_class(name, value, kind="WorkloadPriorityClass", **rest):
    api = b.API if kind.startswith("Workload") else "scheduling.k8s.io/v1"
    return b.manifest(kind, name, api=api, value=value, **rest)


def owned(workload, kind="Job", name="train", uid="u1"):
    workload["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": uid}]
    return workload
