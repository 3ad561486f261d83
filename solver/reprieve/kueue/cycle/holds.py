"""The holds that keep a pending Workload out of its queue's line, whatever the quota."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from reprieve.common.wording import clock_time, duration
from reprieve.kueue.api.back_off import is_held
from reprieve.kueue.api.marks import (
    HELD_BY_REPRIEVE,
    HELD_FOR_PROTECTION,
    destination_of,
    without_destination,
)
from reprieve.kueue.api.settings import Settings
from reprieve_models.kubernetes import Condition
from reprieve_models.workloads import Workload

_LIFTED_AT_REQUEUE_TIME = ("PodsReadyTimeout", "AdmissionCheck")
_LIFTED_WITH_THE_CAUSE = ("Deactivated", "ClusterQueueStopped", "LocalQueueStopped")


class Hold(NamedTuple):
    """One reason why Kueue does not try a pending Workload, such as a back-off or a deactivation."""

    code: str
    message: str
    until: datetime | None = None
    """When Kueue lifts it by itself. The controller may renew one of its own before that."""


def holds(settings: Settings, workload: Workload, now: datetime) -> list[Hold]:
    """Return why Kueue does not try a Workload that holds no quota. With none, it is in line."""
    return [*_inadmissible(settings, workload), *_backing_off(workload, now)]


def _inadmissible(settings: Settings, workload: Workload) -> Iterator[Hold]:
    if not workload.active:
        yield Hold("deactivated", "It is deactivated (spec.active: false).")
    if workload.gated_by and settings.on("AdmissionGatedBy"):
        annotation = "kueue.x-k8s.io/admission-gated-by"
        yield Hold("gated", f"It waits until {workload.gated_by} removes its {annotation} annotation.")
    if (reserved := workload.condition("QuotaReserved")) and reserved.reason == "OnHold":
        yield Hold("on-hold", "Its job has put it on hold.")
    if workload.has("WaitingForReplacementPods"):
        yield Hold("replacement-pods", "Its pod group waits for pods to replace those that failed or left.")
    for check in workload.admission_checks:
        if check.state in ("Retry", "Rejected"):
            yield Hold("admission-check", f"Its admission check {check.name} is in the state {check.state}.")


def _backing_off(workload: Workload, now: datetime) -> Iterator[Hold]:
    requeued, until = workload.condition("Requeued"), workload.requeue_at
    refused = requeued if requeued and requeued.status.lower() == "false" else None
    lifted = _LIFTED_WITH_THE_CAUSE + (_LIFTED_AT_REQUEUE_TIME if until else ())
    if until and until > now:
        when = f"{clock_time(until)}, which is in {duration((until - now).total_seconds())}"
        if refused and refused.message.startswith(HELD_FOR_PROTECTION):
            said = refused.message.removeprefix(HELD_FOR_PROTECTION).strip(" .")
            held = "The controller holds it until a plan keeps the hard protections, or room appears"
            lapse = f"If the controller stops, Kueue lifts the hold at {when}."
            yield Hold("held-by-reprieve", ". ".join(filter(None, [held, said, lapse])), until)
        elif refused and (said := _our_words(workload, refused)):
            lapse = f"Unless the controller renews the hold, Kueue lifts it at {when}."
            yield Hold("held-by-reprieve", f"{said}. {lapse}", until)
        else:
            yield Hold("back-off", f"It backs off after an eviction until {when}.", until)
    elif refused and refused.reason not in lifted:
        said = (
            ": ".join(filter(None, [refused.reason, without_destination(refused.message).rstrip(".")]))
            or "no reason given"
        )
        yield Hold("not-requeued", f"Kueue keeps it out of line while Requeued is False ({said}).")


def _our_words(workload: Workload, requeued: Condition) -> str:
    """Say why we hold a Workload, if we do. A held victim has only the message of its eviction."""
    if requeued.message.startswith(HELD_BY_REPRIEVE):
        return requeued.message.rstrip(".")
    if not is_held(workload):
        return ""
    if destination_of(workload):
        return f"{HELD_BY_REPRIEVE} until it is admitted in its new place"
    return f"{HELD_BY_REPRIEVE} after its eviction, so that it does not take the room back"
