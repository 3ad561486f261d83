"""This module finds the Workload that each running Pod belongs to."""

from collections.abc import Iterable, Iterator

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models.kubernetes import Pod

_NAMES_THE_WORKLOAD = (
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/prebuilt-workload-name",
)
_NAMES_THE_JOB = {
    "workload.codeflare.dev/appwrapper": ("AppWrapper",),
    "jobset.sigs.k8s.io/jobset-name": ("JobSet", "TrainJob"),
    "batch.kubernetes.io/job-name": ("Job",),
    "job-name": ("Job",),
    "training.kubeflow.org/job-name": ("PyTorchJob", "TFJob", "MPIJob", "JAXJob", "PaddleJob", "XGBoostJob"),
    "sparkoperator.k8s.io/app-name": ("SparkApplication",),
    "ray.io/cluster": ("RayCluster",),
}
"""Labels that operators put on pods, for the jobs that do not own their pods directly."""


def running_pods(snapshot: Snapshot, running: Iterable[str]) -> Iterator[tuple[Pod, str | None]]:
    """Yield each pod that is on a node, with its Workload if that is among these."""
    pods = snapshot.store.models("Pod", Pod).values()
    workloads = {each.key: each for each in filter(None, map(snapshot.workload, running))} if pods else {}
    owned = {
        (each.namespace, owner.kind, owner.name): name
        for name, each in workloads.items()
        for owner in each.owners
    }
    for pod in pods:
        if pod.spec.node_name and pod.phase not in ("Succeeded", "Failed"):
            stated = (
                f"{pod.namespace}/{marks[key]}"
                for key in _NAMES_THE_WORKLOAD
                for marks in (pod.annotations, pod.labels)
                if key in marks
            )
            found = [
                *(name for name in stated if name in workloads),
                *filter(None, (owned.get((pod.namespace, *job)) for job in _jobs(pod))),
            ]
            yield pod, next(iter(found), None)


def _jobs(pod: Pod) -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of each object that may own the pod's Workload."""
    yield "Pod", pod.name
    yield from ((each.kind, each.name) for each in pod.owners)
    for label, kinds in _NAMES_THE_JOB.items():
        yield from ((kind, pod.labels[label]) for kind in kinds if label in pod.labels)
    # The cluster of a RayJob or a RayService has that name and a random ending.
    stem = pod.labels.get("ray.io/cluster", "").rpartition("-")[0].removesuffix("-raycluster")
    yield from ((kind, stem) for kind in ("RayJob", "RayService") if stem)


def stays_on_node(pod: Pod) -> bool:
    """`kubectl drain` leaves the pods of DaemonSets, and static ones."""
    return any(each.kind in ("DaemonSet", "Node") for each in pod.owners)
