"""Writes, renews and lifts one hold, whatever it is for. A hold is short, so that it ends without us."""

from datetime import datetime, timedelta

from reprieve.controller.clock import Clock
from reprieve.controller.signals import last_word
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import StatusWriter
from reprieve.kueue.api.back_off import has_own_back_off, is_held
from reprieve.kueue.api.marks import LIFTED
from reprieve.kueue.cache.devices import uses_dra
from reprieve_models.workloads import Workload

_TERM, _RENEWAL = timedelta(seconds=40), timedelta(seconds=25)
"""Holds run for one term, and are renewed with so much of it left. A dead controller holds no longer."""
_BRINK = timedelta(seconds=1)
"""With less than this left, Kueue ends the hold. A lift at the same moment could leave it uncharged."""


class BackOffs:
    """Keeps Workloads out of their queue by writing Kueue's own back-off into their status."""

    def __init__(self, view: ClusterView, writer: StatusWriter, clock: Clock) -> None:
        self._view, self._writer, self._clock = view, writer, clock
        self._end = self._clock.now()

    def can_hold(self, workload: Workload) -> bool:
        """After any back-off, Kueue forgets what a Workload's DRA devices cost (Kueue issue 13930)."""
        status = self._view.manifest(workload.key)["status"]
        own = has_own_back_off(workload, status, self._clock.now())
        return not own and not uses_dra(self._view.snapshot, workload)

    def term_end(self, at_latest: datetime | None = None) -> datetime:
        """Return the one time at which all holds end without us, so that Kueue takes them in its own order.

        If one ended sooner, its victim could start again in the room of the next, and be evicted twice.
        """
        if self._end - self._clock.now() < _RENEWAL:
            self._end = self._clock.now() + _TERM
        return (min(self._end, at_latest or self._end) + timedelta(milliseconds=1)).replace(microsecond=0)

    def is_ending(self, workload: Workload, at_latest: datetime | None = None) -> bool:
        return (workload.requeue_at or self._clock.now()) < self.term_end(at_latest)

    def hold(self, workload: Workload, message: str, at_latest: datetime | None = None) -> bool:
        """Begin a hold, or renew it if that is due. Return False if the Workload changed first."""
        # Kueue's last cycle may have written its signal over our message.
        stands = is_held(workload) and last_word(workload) == message
        if stands and not self.is_ending(workload, at_latest):
            return True
        return self._writer.hold(workload.key, self.term_end(at_latest), message)

    def lift(self, workload: Workload, why: str) -> bool:
        """Return False if the hold is still there."""
        until = workload.requeue_at or self._clock.now()
        if workload.key in self._view.snapshot.pending and until - self._clock.now() < _BRINK:
            return False
        checks = {"admissionChecks": self._view.manifest(workload.key)["status"].get("admissionChecks")}
        if has_own_back_off(workload, checks, self._clock.now()):
            return False  # An admission check has asked for a retry meanwhile, which Kueue will end.
        if lifted := self._writer.lift(workload.key, f"{LIFTED}. {why}"):
            self._writer.tell(workload, "Released", f"{LIFTED} by reprieve. {why}")
        return lifted
