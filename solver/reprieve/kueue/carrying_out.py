"""The status that Kueue would write once a plan's victims have drained and its Workload starts."""

from datetime import UTC, datetime
from typing import Any

from reprieve.kueue.request import Need, Request
from reprieve_models import Plan, PodSetPlacement, Victim
from reprieve_models.quantities import format_amount

Manifest = dict[str, Any]


def evicted(manifest: Manifest, victim: Victim, by: Request, now: datetime) -> Manifest:
    status = manifest["status"]
    status.pop("admission", None)
    message = f"Preempted to accommodate a workload (UID: {by.workload.uid or 'UNKNOWN'})"
    if not victim.already_evicted:
        _set(status, "Evicted", True, "Preempted", now, message)
        _set(status, "Preempted", True, victim.reason, now, message)
        _count_preemption(status)
    _set(status, "QuotaReserved", False, "Pending", now)
    _set(status, "Admitted", False, "NoReservation", now)
    return manifest


def _count_preemption(status: Manifest) -> None:
    stats = status["schedulingStats"] = status.get("schedulingStats") or {}
    counts = stats["evictions"] = stats.get("evictions") or []
    for each in counts:
        if each["reason"] == "Preempted":
            each["count"] = int(each["count"]) + 1
            return
    counts.append({"reason": "Preempted", "underlyingCause": "", "count": 1})


def admitted(manifest: Manifest, plan: Plan, request: Request, now: datetime) -> Manifest:
    status = manifest["status"] = manifest.get("status") or {}
    compressed = not manifest["apiVersion"].endswith("v1beta1")
    status["admission"] = {
        "clusterQueue": request.queue.name,
        "podSetAssignments": [_assignment(need, plan, compressed) for need in request.needs],
    }
    for kind in ("Evicted", "Preempted"):
        if request.workload.has(kind):
            _set(status, kind, False, "QuotaReserved", now)
    _set(status, "QuotaReserved", True, "QuotaReserved", now)
    _set(status, "Admitted", True, "Admitted", now)
    return manifest


def _assignment(need: Need, plan: Plan, compressed: bool) -> Manifest:
    count = plan.counts[need.name]
    assignment = {
        "name": need.name,
        "count": count,
        "flavors": plan.flavors.get(need.name, {}),
        "resourceUsage": {
            name: format_amount(name, amount * count)
            for slot in need.slots
            for name, amount in slot.per_pod.items()
        },
    }
    if placed := (plan.placement or {}).get(need.name):
        assignment["topologyAssignment"] = _slices(placed) if compressed else placed.model_dump()
    return assignment


def _slices(placed: PodSetPlacement) -> Manifest:
    columns = zip(*(domain.values for domain in placed.domains), strict=True)
    only = {
        "domainCount": len(placed.domains),
        "valuesPerLevel": [{"individual": {"roots": list(values)}} for values in columns],
        "podCounts": {"individual": [domain.count for domain in placed.domains]},
    }
    return {"levels": placed.levels, "slices": [only]}


def _set(status: Manifest, kind: str, holds: bool, reason: str, now: datetime, message: str = "") -> None:
    condition = {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "lastTransitionTime": now.astimezone(UTC).isoformat().replace("+00:00", "Z"),
    }
    others = [each for each in status.get("conditions") or () if each["type"] != kind]
    status["conditions"] = [*others, condition]
