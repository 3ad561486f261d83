"""This module writes the statuses that Kueue would once a plan's victims have made way."""

from datetime import datetime

from reprieve.kueue.api.eviction import Manifest, accommodating, preempt, set_condition, stamp
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.request import Need, Request
from reprieve_models import Plan, PodSetPlacement, Victim
from reprieve_models.quantities import format_amount


def evicted(manifest: Manifest, victim: Victim, by: Request, now: datetime) -> Manifest:
    if not victim.already_evicted:
        preempt(manifest, victim.reason, accommodating(by.workload), now)
    return released(manifest, now)


def released(manifest: Manifest, now: datetime) -> Manifest:
    """Return a Workload as it is once it has given up its quota."""
    manifest["status"].pop("admission", None)
    set_condition(manifest, "QuotaReserved", False, "Pending", now)
    set_condition(manifest, "Admitted", False, "NoReservation", now)
    return manifest


def replaced(old_slice: Manifest, now: datetime) -> Manifest:
    set_condition(old_slice, "Finished", True, "WorkloadSliceReplaced", now)
    return old_slice


def reserve(
    manifest: Manifest, plan: Plan | Nomination, request: Request, now: datetime, message: str = ""
) -> None:
    """Give a Workload its admission and its quota."""
    status = manifest["status"] = manifest.get("status") or {}
    manifest.setdefault("metadata", {})
    compressed = not manifest["apiVersion"].endswith("v1beta1")
    status["admission"] = {
        "clusterQueue": request.queue.name,
        "podSetAssignments": [_assignment(request, need, plan, compressed) for need in request.needs],
    }
    status.pop("unhealthyNodes", None)
    for each in status.get("conditions") or ():
        if each["type"] in ("Evicted", "Preempted") and str(each.get("status")) == "True":
            past = f"Previously: {each.get('message', '')}"
            set_condition(manifest, each["type"], False, "QuotaReserved", now, past)
    set_condition(manifest, "QuotaReserved", True, "QuotaReserved", now, message)


def admitted(manifest: Manifest, plan: Plan | Nomination, request: Request, now: datetime) -> Manifest:
    """Return a Workload with its quota reserved.

    It is also Admitted, unless a check or a placement is pending.
    """
    reserve(manifest, plan, request, now)
    status = manifest["status"]
    flavors = {name for each in plan.flavors.values() for name in each.values()}
    checks = {each["name"]: each for each in status.get("admissionChecks") or ()}
    for rule in request.queue.check_rules:
        if not rule.on_flavors or flavors.intersection(rule.on_flavors):
            fresh = {"name": rule.name, "state": "Pending", "message": "", "lastTransitionTime": stamp(now)}
            checks.setdefault(rule.name, fresh)
        else:
            checks.pop(rule.name, None)
    if checks or "admissionChecks" in status:
        status["admissionChecks"] = list(checks.values())
    delayed = (each.get("delayedTopologyRequest") for each in status["admission"]["podSetAssignments"])
    ready = all(each.get("state") == "Ready" for each in checks.values()) and "Pending" not in delayed
    set_condition(manifest, "Admitted", ready, "Admitted" if ready else "UnsatisfiedChecks", now)
    return manifest


def _assignment(request: Request, need: Need, plan: Plan | Nomination, compressed: bool) -> Manifest:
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
        assignment["topologyAssignment"] = as_slices(placed) if compressed else placed.model_dump()
        if request.reservation and request.reservation.kind == "delayed-placement":
            assignment["delayedTopologyRequest"] = "Ready"
    elif need.placed and any(map(request.is_delayed, request.topology_flavors(need, plan.flavors))):
        assignment["delayedTopologyRequest"] = "Pending"
    return assignment


def as_slices(placed: PodSetPlacement) -> Manifest:
    """Return a placement as the `topologyAssignment` of v1beta2."""
    columns = zip(*(domain.values for domain in placed.domains), strict=True)
    only = {
        "domainCount": len(placed.domains),
        "valuesPerLevel": [{"individual": {"roots": list(values)}} for values in columns],
        "podCounts": {"individual": [domain.count for domain in placed.domains]},
    }
    return {"levels": placed.levels, "slices": [only] if placed.domains else []}
