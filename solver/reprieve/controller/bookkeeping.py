"""Books each eviction and each start when the watch shows it, so that the log follows the objects.

The log therefore also has an eviction whose reply was lost, and each protection that Kueue broke, for
whatever reason.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from reprieve.contract.protections import Protection, bounds_of, is_soft
from reprieve.controller.accounts import Account, Accounts, listed
from reprieve.controller.clock import Clock
from reprieve.controller.heartbeat import Heartbeat
from reprieve.controller.journal import DecisionLog
from reprieve.controller.settings import ControlOptions
from reprieve.controller.signals import is_our_victim, queue_of
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.controller.writes import StatusWriter
from reprieve.kueue.api.marks import (
    PASSED,
    PUT_OFF,
    UNDONE,
    evicted_for,
    ground_of,
    is_our_admission,
    shows_hold,
)
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.runs import Losses, Run, draining_near, gpu_hours
from reprieve.kueue.preemption.roster import candidates_in, preemptions
from reprieve.kueue.preemption.waiters import waited
from reprieve.kueue.state import KueueState
from reprieve_models.control import Action
from reprieve_models.workloads import Workload

_MINUTE = timedelta(minutes=1)
"""The window over which `--max-evictions-per-minute` counts."""
_UNSURE = timedelta(seconds=30)
"""A leader that died may have left out of its log what it evicted this long before its veto was to end."""


class Bookkeeper:
    """Keeps the accounts up to date, and logs what no decision's own record has."""

    def __init__(
        self,
        view: ClusterView,
        writer: StatusWriter,
        beat: Heartbeat,
        clock: Clock,
        journal: DecisionLog,
        settings: ControlOptions,
    ) -> None:
        self._writer, self._beat, self._clock = writer, beat, clock
        self._journal, self._settings = journal, settings
        self.accounts = Accounts(view.queue_of)
        self.unanswered: set[Run] = set()
        """The evictions that we sent, and whose reply we have not seen."""
        self._ours: dict[str, datetime] = {}
        self._logged: set[str] = set()

    def recent(self) -> int:
        """Return the number of our evictions in the last minute, those of earlier leaders included."""
        now = self._clock.now()
        return sum(now - each < _MINUTE for each in self._ours.values())

    def inherit(self, snapshot: Snapshot, spec: Mapping[str, Any]) -> None:
        """Learn of our evictions from the objects, and log those that the last leader did not."""
        logged = set(spec.get("logged", ()))
        until = datetime.fromisoformat(spec["until"]) if "logged" in spec else None
        # A leader that resigned has set a time long past, and has logged all that it did.
        unsure_from = until - _UNSURE if until and until.year > 1970 else None
        for workload in snapshot.store.models("Workload", Workload).values():
            evicted = workload.condition("Evicted")
            if evicted and evicted.last_transition_time and is_our_victim(workload):
                run, moment = Run.ended_in(workload), evicted.last_transition_time
                if (
                    evicted.holds
                    and unsure_from
                    and moment >= unsure_from
                    and run.id not in {*logged, *self._ours}
                ):
                    self._log_late(snapshot, workload, gpu_hours(snapshot, workload.key, moment))
                self._ours.setdefault(run.id, moment)
                self._logged.add(run.id)
        self._publish()

    def evicted(self, account: Account, run: Run, lost: float) -> None:
        """Book an eviction of ours that has gone through. A record of it must follow."""
        self.unanswered.discard(run)
        self._ours[run.id] = self._clock.now()
        account.note(run, lost, ours=True)

    def record(self, action: Action, account: Account, lost: Losses, message: str, **fields: Any) -> None:
        """Log evictions of ours."""
        fields = {**listed(lost), **fields, **self.accounts.entry(account)}
        self._journal.record(action, *account.who, message, **fields)
        self._logged.update(each.id for each in lost)
        self._publish()

    def hear(self, change: WorkloadChange) -> None:
        old, new = change.before.workload(change.key), change.new
        if new and change.old and preemptions(new) > preemptions(change.old):
            self._hear_eviction(change, new)
        if (
            old
            and change.key in change.before.pending
            and (change.key not in change.after.pending or not change.old)
        ):
            self._close(change, old, has_started=bool(change.old and change.after.holding(change.key)))
        if old and not (new and change.old):
            self.accounts.forget(old.uid)

    def _publish(self) -> None:
        now = self._clock.now()
        self._ours = {run: moment for run, moment in self._ours.items() if now - moment < _MINUTE}
        self._logged.intersection_update(self._ours)
        self._beat.news["logged"] = sorted(self._logged)

    def _hear_eviction(self, change: WorkloadChange, victim: Workload) -> None:
        run = Run.ended_in(victim)
        snapshot = change.before if change.before.holding(victim.key) else change.after
        lost = gpu_hours(snapshot, victim.key, self._clock.now())
        account, is_ours = (
            self.accounts.open.get(evicted_for(victim, snapshot.workload)),
            is_our_victim(victim),
        )
        if is_ours and run.id not in self._ours and (self._beat.leads or run in self.unanswered):
            self._log_late(snapshot, victim, lost)
        elif account and not is_ours:
            account.note(run, lost, ours=False)
        evicted = victim.condition("Evicted")
        is_taken_back = evicted and ground_of(evicted.message) == UNDONE and is_our_admission(victim)
        is_judged = self._beat.is_last_leader and not is_taken_back
        broken = list(self._broken_protections(snapshot, victim)) if is_judged else []
        if broken:
            protection, message = min(broken, key=lambda each: is_soft(each[0]))
            why = f"{'reprieve' if is_ours else 'Kueue'} evicted {victim.key}, although {message}."
            self._journal.record(
                "gave-way" if is_soft(protection) else "overruled",
                *(account or self._stranger(change.after, victim)).who,
                why,
                protection=protection.name,
                **({} if is_ours else listed({run: lost}, "kueue_")),
            )
            self._writer.tell(victim, "ProtectionOverruled", why, "Warning")

    def _log_late(self, snapshot: Snapshot, victim: Workload, lost: float) -> None:
        account = self.accounts.open.get(evicted_for(victim, snapshot.workload)) or self._stranger(
            snapshot, victim
        )
        run, evicted = Run.ended_in(victim), victim.condition("Evicted")
        self.evicted(account, run, lost)
        why = f"We evicted {victim.key}. The reply was lost, or the leader ended before it could say so."
        has_passed = evicted is not None and ground_of(evicted.message) in (PASSED, PUT_OFF)
        self.record("take-back" if has_passed else "evict", account, {run: lost}, why)

    def _stranger(self, snapshot: Snapshot, victim: Workload) -> Account:
        """Return an empty account for the victim's preemptor, which we have not answered."""
        uid, workloads = (
            evicted_for(victim, snapshot.workload),
            snapshot.store.models("Workload", Workload).values(),
        )
        known = next((each for each in workloads if each.uid == uid), None)
        return Account(known.key if known else "", uid, queue_of(snapshot, known or victim))

    def _broken_protections(self, snapshot: Snapshot, victim: Workload) -> Iterator[tuple[Protection, str]]:
        """Judge the victim together with those that drain for the same preemptor, as a budget would."""
        holding, protections = (
            snapshot.holding(victim.key),
            self._settings.protections_in(KueueState(snapshot)),
        )
        if not (holding and protections and holding.queue in snapshot.forest.tree_of):
            return
        table, uid = (
            snapshot.table(snapshot.forest.tree_of[holding.queue]),
            evicted_for(victim, snapshot.workload),
        )
        others = (
            each.key
            for each in draining_near(snapshot, holding.queue)
            if evicted_for(each, snapshot.workload) == uid
        )
        row = table.row(holding)
        rows = list({row, *map(table.row, filter(None, map(snapshot.holding, others)))})
        queue = (self.accounts.open.get(uid) or self._stranger(snapshot, victim)).queue
        own = table.queue == table.tree.queues.get(queue, -1)
        candidates = candidates_in(table, snapshot.store, own, self._clock.now(), self._settings.weights)
        candidates = replace(candidates, draining=table.draining & ~np.isin(np.arange(len(own)), rows))
        for protection in protections:
            for bound in bounds_of(protection, candidates):
                if row in bound.rows and bound.is_broken_by(rows):
                    yield protection, bound.violation(rows, candidates).message

    def _close(self, change: WorkloadChange, waiting: Workload, has_started: bool) -> None:
        """Settle the account of a preemptor that waits no more. Only one that started after a hold gains."""
        account, queue = self.accounts.open.pop(waiting.uid, None), queue_of(change.before, waiting)
        if has_started and self._beat.leads and self._settings.scope.covers(change.after, queue):
            for reader in self._journal.wait_readers:
                reader(queue, shows_hold(waiting), max(0.0, waited(waiting, self._clock.now())))
        if account is None:
            return
        if has_started and account.was_held and not account.evicted:
            why = "It started after a hold, with no eviction."
            self._journal.record(
                "start",
                *account.who,
                why,
                **listed(account.baseline, "kueue_"),
                **self.accounts.entry(account),
            )
        elif account.claims_too_much:
            why = "More was evicted for it than its earlier records say."
            self._journal.record("correct", *account.who, why, **self.accounts.entry(account))
