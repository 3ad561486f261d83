"""Shadow mode's rescues: it logs each that we would have made, and how long that job then went on waiting."""

from datetime import datetime

from reprieve.common.wording import duration
from reprieve.controller.accounts import balances, listed, saving
from reprieve.controller.clock import Clock
from reprieve.controller.journal import DecisionLog
from reprieve.controller.scouting import Scout
from reprieve.controller.settings import ControlOptions
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.runs import new_victims, runs_of
from reprieve.kueue.preemption.waiters import waited
from reprieve.kueue.rescuing.judging import RescueAnswer

_Who = tuple[str, str, str]
"""A Workload's name, UID and ClusterQueue."""


class ShadowRescues:
    """Takes each Workload alone and once, so several records may count on the same room."""

    def __init__(
        self, view: ClusterView, journal: DecisionLog, clock: Clock, settings: ControlOptions
    ) -> None:
        self._view, self._journal, self._clock = view, journal, clock
        self._scout = Scout(view, clock, settings)
        self._rescued: dict[str, tuple[_Who, datetime]] = {}
        """By UID, those that we would have started and that still wait."""

    def hear(self, change: WorkloadChange) -> None:
        old = change.before.pending.get(change.key)
        if old and (change.key not in change.after.pending or not change.old):
            has_started = change.old and change.after.holding(change.key)
            self._close(
                old.uid, "Kueue started it" if has_started else "It stopped waiting, and never started,"
            )

    def step(self) -> bool:
        """Go on looking for rescues. Return whether there may be more."""
        if not self._scout.is_due():
            return False
        for attempt, answer in self._scout.batch(lambda: (self._view.now(), ()), 0, self._rescued)():
            if attempt.name in self._view.snapshot.pending:
                self._log(attempt, answer)
        return True

    def finish(self) -> None:
        for uid in list(self._rescued):
            self._close(uid, "It was still waiting when the controller stopped,")

    def _log(self, attempt: Attempt, answer: RescueAnswer) -> None:
        workload, plan = attempt.request.workload, answer.plan
        who = workload.key, workload.uid, attempt.request.queue.name
        if answer.kind == "cannot":
            self._journal.record("no-rescue", *who, answer.why)
        elif answer.kind == "rescue" and plan:
            self._rescued[workload.uid] = who, plan.now
            lost = runs_of(attempt.cluster, [each.name for each in new_victims(plan)])
            self._journal.record(
                "rescue",
                *who,
                answer.why,
                moved=[each.name for each in plan.moves],
                waited_s=max(0.0, waited(workload, plan.now)),
                proof=plan.proof,
                warnings=plan.warnings,
                **listed(lost),
                **saving(balances({}, lost, {each.name: each.queue for each in plan.victims})),
            )

    def _close(self, uid: str, outcome: str) -> None:
        if uid in self._rescued:
            who, since = self._rescued.pop(uid)
            seconds = max(0.0, (self._clock.now() - since).total_seconds())
            why = f"{outcome} {duration(seconds)} after we would have rescued it."
            self._journal.record("waited", *who, why, waited_s=seconds)
