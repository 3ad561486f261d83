"""Decides whether the veto may stand.

It may only while we see the signals, understand them, and can answer them.
"""

import random
from collections import deque
from collections.abc import Callable
from typing import Literal

from reprieve.client.apiserver import ApiError
from reprieve.controller.clock import Clock
from reprieve.controller.heartbeat import Heartbeat
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import MANAGER, StatusWriter, is_webhook_down
from reprieve.kueue.judging.options import Scope
from reprieve.kueue.notices.cluster import is_unmodelled
from reprieve.kueue.versions.notices import release_notices
from reprieve.kueue.versions.release import Release
from reprieve.kueue.versions.table import oldest_controlled

Trouble = Literal[
    "stale-view",
    "cannot-write",
    "repeated-faults",
    "not-armed",
    "no-heartbeat",
    "unsupported",
    "switched-off",
    "old-manifests",
]

VETO = "reprieve chooses the victims"
"""The policy's message."""

_CHECK_S, _AGAIN_S = 10.0, 0.5
"""The time between self-checks: while all is well, and while it is not."""
_MOST_FAULTS, _FAULT_WINDOW_S, _PAUSE_S = 3, 300.0, 60.0
"""So many faults in a row, within the window, lift the veto for the pause."""
_PROBE = "Preempted to accommodate a workload (UID: self-check) in a dry run"
_NAMED_PROBE = "Preempted by reprieve/self-check because of preemption config none in a dry run"
"""Kueue's wording for a victim of a PreemptionConfig, which an older veto lets through."""


class Troubles:
    """The troubles that keep the controller from acting now. Each is logged when it begins and ends."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.now: dict[Trouble, str] = {}
        self._say = say

    def set(self, trouble: Trouble, why: str) -> None:
        """An empty reason clears it. The mapping is replaced whole, since other threads read it."""
        if bool(why) != (trouble in self.now):
            self._say(f"{trouble}: {why}" if why else f"{trouble}: over")
        self.now = {name: text for name, text in {**self.now, trouble: why}.items() if text}


def why_unsupported(release: Release) -> str:
    """Say why we could decide nothing for this Kueue, if that is so."""
    if release.version is None:
        return (
            "Kueue's version is unknown: no Deployment kueue-controller-manager that we may read shows it. "
            "Give --kueue-version."
        )
    if release.version < (oldest := oldest_controlled()):
        return f"this is Kueue {release.version}, and we act on none before {oldest}."
    if release.is_too_new and not release.is_allowed:
        return (
            f"this is Kueue {release.version}, newer than any that we know. "
            "Give --allow-kueue-version to act on it."
        )
    return next((each.message for each in release_notices(release) if is_unmodelled(each)), "")


class Health:
    """Runs the self-check, and counts faults.

    Several faults in a row mean that we misunderstand this Kueue.
    """

    def __init__(
        self,
        view: ClusterView,
        writer: StatusWriter,
        beat: Heartbeat,
        clock: Clock,
        scope: Scope,
        troubles: Troubles,
    ) -> None:
        self._view, self._writer, self._beat, self._ticks = view, writer, beat, clock.ticks
        self._scope, self._troubles = scope, troubles
        self._faults: deque[float] = deque(maxlen=_MOST_FAULTS)
        self._due = self._paused_until = 0.0
        self._release: Release | None = None
        self.is_checked = self.kueue_is_down = False

    @property
    def bars_the_veto(self) -> bool:
        """While Kueue is down the veto stays, because Kueue tries even held Workloads when it starts."""
        barring = {"stale-view", "repeated-faults", "unsupported"}
        if not self.kueue_is_down:
            barring.add("cannot-write")
        return not barring.isdisjoint(self._troubles.now)

    def fault(self, why: str) -> None:
        self._faults.append(now := self._ticks())
        if len(self._faults) == _MOST_FAULTS and now - self._faults[0] < _FAULT_WINDOW_S:
            self._paused_until = now + _PAUSE_S
            self._troubles.set("repeated-faults", f"{_MOST_FAULTS} in a row. The last: {why}")

    def write_failed(self, error: ApiError) -> None:
        """An outage says nothing about us, so only a refusal counts as a fault."""
        self._due = 0.0
        if 400 <= error.code < 500:
            self.fault(str(error))

    def forgive(self) -> None:
        self._faults.clear()

    def check_anew(self) -> None:
        self._due, self.is_checked = 0.0, False

    def trouble_now(self) -> tuple[Trouble, str] | None:
        """Return what keeps us from acting. Unless the last self-check went well, there is a new one."""
        failed: tuple[Trouble, ...] = ("cannot-write", "not-armed")
        if not self.is_checked or not self._troubles.now.keys().isdisjoint(failed):
            self._check()
        return next(((each, self._troubles.now[each]) for each in failed if each in self._troubles.now), None)

    def keep(self) -> None:
        if (release := self._view.snapshot.settings.release) is not self._release:
            self._release = release
            self._troubles.set("unsupported", why_unsupported(release))
        if self._ticks() > self._paused_until:
            self._troubles.set("repeated-faults", "")
        if self._ticks() > self._due and self._troubles.now.keys().isdisjoint(("stale-view", "unsupported")):
            self._check()

    def _check(self) -> None:
        """Two dry runs: our own eviction must go through, and one under another name must be refused."""
        victim = self._any_victim()
        # This message names no preemptor, so the policy does not hold it against a standby.
        ours = self._refusal(victim, MANAGER, "A dry run") if victim else None
        probe = _NAMED_PROBE if self._view.snapshot.settings.on("ConfigurablePreemptions") else _PROBE
        theirs = self._refusal(victim, f"{MANAGER}-self-check", probe) if self._beat.leads else ApiError(VETO)
        # If the victim has gone meanwhile, the dry runs show nothing.
        if not any(each and each.code in (404, 409) for each in (ours, theirs)):
            self.kueue_is_down, self.is_checked = bool(ours and is_webhook_down(ours)), True
            why = str(theirs or "the policy let a dry run through; is it installed, and up to date?")
            self._troubles.set("cannot-write", str(ours or ""))
            self._troubles.set("not-armed", "" if VETO in why else why)
        self._due = self._ticks() + (_CHECK_S if self.is_checked and not self._troubles.now else _AGAIN_S)

    def _refusal(self, victim: str | None, manager: str, message: str) -> ApiError | None:
        try:
            self._writer.rehearse(victim, manager, message)
        except ApiError as error:
            return error
        return None

    def _any_victim(self) -> str | None:
        """A different one each time, so that no one Workload decides the outcome for long."""
        snapshot = self._view.snapshot
        covered = (name for name in snapshot.by_queue if self._scope.covers(snapshot, name))
        running = [each.name for each in snapshot.holdings(covered) if not each.draining]
        return random.choice(running) if running else None
