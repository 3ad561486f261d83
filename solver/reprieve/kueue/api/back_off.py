"""A hold is Kueue's own back-off, written by us. This module says how it looks in a Workload's status."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from reprieve.kueue.api.eviction import Manifest, say_pending, set_condition, stamp
from reprieve.kueue.api.marks import (
    CHOSEN,
    HELD_BY_REPRIEVE,
    HELD_FOR_PROTECTION,
    HELD_FOR_RESCUE,
    RESCUE,
    UNDONE,
    ground_of,
    is_ours,
    preemptor_uid,
)
from reprieve_models.workloads import Workload

_REASON = "AdmissionCheck"
"""For this reason Kueue keeps a Workload out of line until `requeueAt`, and then requeues it by itself."""


def is_held(workload: Workload) -> bool:
    """Whether we keep it out of line. Kueue copies the message of a held victim's eviction."""
    requeued = workload.condition("Requeued")
    if requeued is None or requeued.holds or requeued.reason != _REASON:
        return False
    return requeued.message.startswith(HELD_BY_REPRIEVE) or is_ours(requeued)


def is_held_for_protection(workload: Workload) -> bool:
    """Whether we keep it out of line because no plan for it keeps the hard protections."""
    requeued = workload.condition("Requeued")
    return requeued is not None and is_held(workload) and requeued.message.startswith(HELD_FOR_PROTECTION)


def is_part_of_rescue(workload: Workload) -> bool:
    """Whether a rescue holds it, or will once it has drained: as the rescued job, a victim or a rival."""
    evicted, requeued = workload.condition("Evicted"), workload.condition("Requeued")
    if workload.admission and evicted and evicted.holds:
        return evicted.reason == _REASON and ground_of(evicted.message) in (RESCUE, UNDONE)
    message = requeued.message if requeued and is_held(workload) else ""
    return message.startswith(HELD_FOR_RESCUE) or ground_of(message) in (RESCUE, UNDONE)


def held_for(workload: Workload) -> str:
    """Return the UID of the preemptor whose room a held Workload is kept from, if there is one."""
    requeued = workload.condition("Requeued")
    return preemptor_uid(requeued) if requeued and is_held(workload) else ""


def has_own_back_off(workload: Workload, status: Mapping[str, Any], now: datetime) -> bool:
    """Whether Kueue or an admission check makes it wait or retry, which a hold would overwrite."""
    retries = any(
        each.get("state") == "Retry" or each.get("retryCount") or "requeueAfterSeconds" in each
        for each in status.get("admissionChecks") or ()
    )
    waits = workload.requeue_at is not None and workload.requeue_at > now
    return retries or "count" in (status.get("requeueState") or {}) or (waits and not is_held(workload))


def hold(manifest: Manifest, until: datetime, message: str, now: datetime) -> None:
    """Keep a pending Workload out of line. At `until`, Kueue lifts the hold by itself."""
    _set_requeue_at(manifest, until)
    set_condition(manifest, "Requeued", False, _REASON, now, message)
    say_pending(manifest, message, now)


def hold_victim(manifest: Manifest, until: datetime) -> None:
    """Have Kueue hold an evicted Workload from the moment that it has drained."""
    _set_requeue_at(manifest, until)
    for each in manifest["status"]["conditions"]:
        if each["type"] == "Evicted":
            each["reason"] = _REASON


def lift(manifest: Manifest, message: str, now: datetime) -> None:
    """End a hold, and leave no `requeueAt` behind.

    Once that time is past, Kueue queues the Workload as it is stored, without turning limits into
    requests. It may then admit it with no usage at all (Kueue issue 15093).

    A victim of ours gets its true reason back, as under `AdmissionCheck` it would lose its place in line.
    """
    for each in manifest["status"].get("conditions") or ():
        if (each["type"], each.get("reason")) == ("Evicted", _REASON) and CHOSEN in each.get("message", ""):
            each["reason"] = "Preempted"
    _set_requeue_at(manifest, None)
    set_condition(manifest, "Requeued", True, "BackoffFinished", now, message)
    if not manifest["status"].get("admission"):
        say_pending(manifest, message, now)


def _set_requeue_at(manifest: Manifest, moment: datetime | None) -> None:
    """Kueue's count of a Workload's own back-offs stays as it is."""
    state = manifest["status"].pop("requeueState", None) or {}
    state.pop("requeueAt", None)
    if moment:
        state["requeueAt"] = stamp(moment)
    if state:
        manifest["status"]["requeueState"] = state
