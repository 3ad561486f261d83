"""What an eviction writes in its victim's status, while the victim still holds its quota."""

from datetime import UTC, datetime
from typing import Any

from reprieve_models.workloads import Workload

Manifest = dict[str, Any]

MOVED = "Moved"
"""The reason of a victim that is moved. Its count of evictions keeps that as the underlying cause."""
CONFIGURED = "ConfigurablePreemption"
"""The reason of a victim that a PreemptionConfig allows. The underlying cause is that object's name."""

_CLEARED = ("clusterName", "nominatedClusterNames", "unhealthyNodes")


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def set_condition(
    manifest: Manifest, kind: str, holds: bool, reason: str, now: datetime, message: str = ""
) -> None:
    """As in Kubernetes, the time moves only when the status does."""
    conditions = manifest["status"]["conditions"] = manifest["status"].get("conditions") or []
    old: Manifest = next((each for each in conditions if each["type"] == kind), {})
    if not old:
        conditions.append(old)
    since = old.get("lastTransitionTime") if str(old.get("status")) == str(holds) else None
    old |= {"type": kind, "status": str(holds), "reason": reason, "message": message}
    old["lastTransitionTime"] = since or stamp(now)
    if generation := manifest["metadata"].get("generation"):
        old["observedGeneration"] = generation


def say_pending(manifest: Manifest, message: str, now: datetime) -> None:
    """Write why a Workload has no quota.

    With the gate UnadmittedWorkloadsObservability, Kueue at once replaces a message whose reason is
    `Pending`, and keeps one with this reason. Without the gate it keeps either.
    """
    set_condition(manifest, "QuotaReserved", False, "PendingEvaluation", now, message)


def accommodating(preemptor: Workload) -> str:
    job = preemptor.labels.get("kueue.x-k8s.io/job-uid") or "UNKNOWN"
    return f"Preempted to accommodate a workload (UID: {preemptor.uid or 'UNKNOWN'}, JobUID: {job})"


def preempt(manifest: Manifest, reason: str, message: str, now: datetime, config: str = "") -> None:
    set_condition(manifest, "Preempted", True, reason, now, message)
    evict(manifest, "Preempted", message, now, MOVED if reason == MOVED else config)


def evict(manifest: Manifest, counted_as: str, message: str, now: datetime, cause: str = "") -> None:
    """The reason is always `Preempted`: for most others, Kueue would not put the Workload back in line."""
    status = manifest["status"]
    set_condition(manifest, "Evicted", True, "Preempted", now, message)
    _count(status, counted_as, cause)
    for name in _CLEARED:
        status.pop(name, None)
    if checks := status.get("admissionChecks"):
        status["admissionChecks"] = [_pending_again(each, now) for each in checks]
    for gate in status.get("preemptionGates") or ():
        gate |= {"position": "Closed", "lastTransitionTime": stamp(now)}
    if any(
        each["type"] == "BlockedOnPreemptionGates" and each["status"] == "True"
        for each in status["conditions"]
    ):
        set_condition(manifest, "BlockedOnPreemptionGates", False, "Preempted", now, message)


def _count(status: Manifest, reason: str, cause: str) -> None:
    stats = status["schedulingStats"] = status.get("schedulingStats") or {}
    counts = stats["evictions"] = stats.get("evictions") or []
    for each in counts:
        if (each["reason"], each.get("underlyingCause") or "") == (reason, cause):
            each["count"] = int(each["count"]) + 1
            return
    counts.append({"reason": reason, "underlyingCause": cause, "count": 1})


def _pending_again(check: Manifest, now: datetime) -> Manifest:
    """What a check added to the pod sets goes with its verdict."""
    was = check.get("state")
    if was == "Pending":
        return check
    kept: Manifest = {name: check[name] for name in ("name", "requeueAfterSeconds") if name in check}
    if was == "Retry":
        kept["retryCount"] = int(check.get("retryCount") or 0) + 1
    message = f"Pending again after an eviction; it was {was}"
    return kept | {"state": "Pending", "message": message, "lastTransitionTime": stamp(now)}
