"""A hold is Kueue's own back-off, written by us. This says how it looks in a Workload's status."""

from datetime import datetime

from reprieve.kueue.eviction import Manifest, set_condition, stamp


def hold(manifest: Manifest, until: datetime, message: str, now: datetime) -> None:
    """Keep a pending Workload out of line. At `until`, Kueue lifts the hold by itself."""
    manifest["status"]["requeueState"] = {"requeueAt": stamp(until)}
    set_condition(manifest, "Requeued", False, "AdmissionCheck", now, message)
    set_condition(manifest, "QuotaReserved", False, "Pending", now, message)


def lift(manifest: Manifest, message: str, now: datetime) -> None:
    """End a hold, and leave no `requeueAt` behind.

    Once that time is past, Kueue queues the Workload as it is stored, without turning limits into
    requests. It may then admit it with no usage at all (Kueue issue 15093).
    """
    manifest["status"].pop("requeueState", None)
    set_condition(manifest, "Requeued", True, "BackoffFinished", now, message)
    if not manifest["status"].get("admission"):
        set_condition(manifest, "QuotaReserved", False, "Pending", now, message)
