"""This module finds the cases in which our answer might be wrong, and the scheduler's own must stand."""

from collections.abc import Iterator, Sequence
from typing import Literal

from reprieve.placement.matching import may_run_on, selects
from reprieve.service.extender.checker import is_just_enough
from reprieve.service.extender.state import CallState, NodeInfo, PodInfo
from reprieve_models.extender import SchedulerPod

Reason = Literal["fewer", "repeat", "no-saving", "unmodelled", "stale", "time", "error"]

_LOCAL_VOLUMES = {
    "name",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "hostPath",
    "image",
    "nfs",
    "projected",
    "secret",
}
"""The keys of a volume that no filter of the scheduler reads: its name, and these sources."""


class DoubtError(Exception):
    """This is raised where we cannot be sure of an answer. Its reason is a label of the metrics."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def unmodelled_in(pod: SchedulerPod) -> Iterator[str]:
    """Name what makes this pod's fit depend on more than sums of requests."""
    ports = [port for each in (*pod.listeners, *pod.init_listeners) for port in each.ports]
    uses = {
        "pod affinity": pod.affinity,
        "pod anti-affinity": pod.anti_affinity,
        "a spread constraint": any(each.when_unsatisfiable != "ScheduleAnyway" for each in pod.spread),
        "a host port": any(port.host_port for port in ports),
        "a claimed or attached volume": any(each.keys() - _LOCAL_VOLUMES for each in pod.volumes),
        "a resource claim": pod.spec.resource_claims,
        "a pod group": pod.group,
    }
    return (name for name, used in uses.items() if used)


def doubt_about(case: CallState, info: NodeInfo, offered: Sequence[PodInfo]) -> DoubtError | None:
    """Return what keeps us from choosing victims on a node, where the scheduler offers these."""
    name = info.node.name
    for pod in [*info.pods.values(), *info.nominated]:
        if pod.unknown:
            return DoubtError("unmodelled", f"{pod.key} on {name} {pod.unknown}")
        if any(selects(each, case.preemptor.labels) for each in pod.repels):
            return DoubtError("unmodelled", f"{pod.key} on {name} has anti-affinity to the pod")
    if info.node.unschedulable or not may_run_on(case.preemptor.spec, info.node):
        return DoubtError("stale", f"as we see {name}, it is cordoned or does not suit the pod")
    if any(pod.uid not in info.pods for pod in offered) or not is_just_enough(case, info, offered):
        return DoubtError("stale", f"as we see {name}, the scheduler's victims are too few or too many")
    return None
