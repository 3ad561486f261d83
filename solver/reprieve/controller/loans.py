"""Room that is taken while a preemptor is held is on loan. This says who has it, and who must give it back.

A passer is a Workload that got quota in the preemptor's cohort tree after its hold began.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np

from reprieve.cluster import Cluster, decide
from reprieve.contract.protections import Protection, bounds_of
from reprieve.controller.accounts import Account
from reprieve.controller.signals import queue_of
from reprieve.kueue.api.back_off import held_for
from reprieve.kueue.api.eviction import stamp
from reprieve.kueue.api.marks import is_our_admission, shows_hold
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.devices import uses_dra
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.line import in_line
from reprieve.kueue.greedy import GreedyView, nominate
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.runs import Run, new_victims
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.rescuing import room
from reprieve_models.patience import Advice
from reprieve_models.workloads import Workload

_SKEW = timedelta(seconds=5)
"""Kueue's stamp on an admission may be so much earlier than our clock."""


@dataclass
class Loan:
    """A preemptor that we have held, and that has not started. The heartbeat keeps the first seven fields."""

    key: str
    uid: str
    since: datetime
    before: frozenset[str]
    """The UIDs of those that ran already, though their admission is stamped `since` or later."""
    harm: float
    """What the hold tries to spare, as patience counts it."""
    victims: frozenset[str] = frozenset()
    """The runs that Kueue alone would have evicted for it."""
    is_owed: bool = True
    """Kueue alone would have started it, even after those that we held before it."""
    queue: str = ""
    is_due: bool = False
    """Its patience is over, and it is not held for that again."""
    advice: Advice | None = None
    held_since: datetime | None = None
    planned_at: float = 0.0
    planning_since: float | None = None
    surroundings: list[object] = field(default_factory=list)
    """Parts of the snapshot at the last look, of which one is replaced whenever room may have changed."""
    looked_at: float = 0.0
    seen: Snapshot | None = None
    is_told_of_obstacle: bool = False

    @classmethod
    def begun(cls, snapshot: Snapshot, account: Account, now: datetime, harm: float) -> Self:
        since, workload = (now - _SKEW).replace(microsecond=0), snapshot.pending[account.key]
        before = frozenset(each.uid for each in _admitted_since(snapshot, workload, since))
        victims = frozenset(each.id for each in account.baseline)
        return cls(account.key, account.uid, since, before, harm, victims, account.would_start, account.queue)

    @classmethod
    def read(cls, kept: Mapping[str, Any]) -> Self:
        since = datetime.fromisoformat(kept["since"])
        return cls(
            kept["workload"],
            kept["uid"],
            since,
            frozenset(kept["before"]),
            kept["harm"],
            frozenset(kept["victims"]),
            kept["owed"],
        )

    def kept(self) -> dict[str, Any]:
        since, before = stamp(self.since), sorted(self.before)
        return {
            "workload": self.key,
            "uid": self.uid,
            "since": since,
            "before": before,
            "harm": self.harm,
            "victims": sorted(self.victims),
            "owed": self.is_owed,
        }

    def passers(self, snapshot: Snapshot) -> list[Holding]:
        """Return the newest first. One that we held too, and that has waited longer, passed nobody.

        Nor did one that we admitted: it was moved, or its rescue left the held preemptor its room.
        """
        lender, found = snapshot.pending[self.key], []
        for each in _admitted_since(snapshot, lender, self.since):
            workload = snapshot.workload(each.name)
            is_senior = (
                workload and shows_hold(workload) and each.queued_at <= snapshot.settings.queued_at(lender)
            )
            if (
                each.uid not in self.before
                and not is_senior
                and not (workload and is_our_admission(workload))
            ):
                found.append(each)
        return sorted(found, key=lambda each: (-each.reserved_at, each.rank))

    def put_off(self, attempt: Attempt) -> list[Holding]:
        """Return Kueue's first victims, as far as they still run and the queue's policy still allows them.

        Passers that are entitled to their room can leave the preemptor with no right to reclaim these.
        """
        request, uids = attempt.state.request(self.key), {each.rpartition("/")[0] for each in self.victims}
        allowed = (request.table.holdings[row] for row in np.flatnonzero(Preemptor(request).allowed))
        return [
            e for e in allowed if e.uid in uids and Run.of(attempt.state.workload(e.name)).id in self.victims
        ]


def is_overdrawn(attempt: Attempt) -> bool:
    """Whether more quota, or more of a node, is in use than there is, where Kueue's victims run.

    In the cycle of a refusal, Kueue admits others as if its victims were leaving. A hold makes that last.
    """
    snapshot = attempt.state.snapshot
    victims = filter(None, (snapshot.holding(each.name) for each in new_victims(attempt.greedy)))
    return any(room.is_overdrawn(snapshot, each) for each in victims)


def in_the_way(attempt: Attempt, passers: Sequence[Holding], leaving: Sequence[str]) -> list[Holding] | None:
    """Return passers that must go before Kueue has a plan again, or None if all of them would not do.

    `leaving` are draining already. A passer that Kueue alone would be running is no part of the answer.
    """
    pool = [each for each in passers if not each.draining]
    while (needed := _fewest(attempt, pool, leaving)) is not None:
        alone = _started(attempt, [*leaving, *(each.name for each in needed)]) if needed else None
        rightful = [each for each in needed if alone and not _is_blocked(alone, each.name)]
        if not rightful:
            return needed
        pool = [each for each in pool if each not in rightful]
    return None


def may_go(attempt: Attempt, passers: Sequence[Holding], protections: Sequence[Protection]) -> list[Holding]:
    """Return those that we may evict together. One with DRA devices cannot be held, and would come back."""
    snapshot, settings = attempt.state.snapshot, attempt.settings
    candidates = attempt.decision.candidates(settings.weights)
    bounds = [bound for each in protections for bound in bounds_of(each, candidates)]
    allowed: list[Holding] = []
    for each in passers:
        rows = attempt.decision.rows([one.name for one in (*allowed, each)]) if bounds else []
        if (
            settings.scope.covers(snapshot, each.queue)
            and not uses_dra(snapshot, attempt.state.workload(each.name))
            and not any(bound.is_broken_by(rows) for bound in bounds)
        ):
            allowed.append(each)
    return allowed


def rivals(attempt: Attempt, leaving: Sequence[str], juniors: Iterable[str]) -> Iterator[Workload]:
    """Yield the waiting Workloads that could take the room of those `leaving`, but not from the preemptor.

    `juniors` were held after it, and are in no line.
    """
    snapshot = attempt.state.snapshot
    tree = snapshot.forest.tree_of[queue_of(snapshot, snapshot.pending[attempt.name])]
    lines = in_line(snapshot, attempt.cluster.now, tree).values()
    held = (
        each
        for each in map(snapshot.pending.get, juniors)
        if each and queue_of(snapshot, each) in tree.queues
    )
    waiting = {each.key: each for line in (*lines, held) for each in line if each.key != attempt.name}
    if waiting and (alone := _started(attempt, leaving)):
        gone = attempt.decision.rows(leaving)
        for key, each in waiting.items():
            if refusal(snapshot, each) or held_for(each):
                continue
            if nominate(GreedyView(Preemptor(attempt.state.request(key)), gone)).outcome != "blocked":
                beside = decide(alone, key).greedy()
                if beside.outcome != "fits" and attempt.name not in beside.victims:
                    yield each


def _admitted_since(snapshot: Snapshot, workload: Workload, since: datetime) -> list[Holding]:
    if (queue := queue_of(snapshot, workload)) not in snapshot.forest.queues:
        return []
    table = snapshot.table(snapshot.forest.reach_of(queue))
    return [table.holdings[row] for row in np.flatnonzero(table.reserved_at >= since.timestamp())]


def _fewest(attempt: Attempt, pool: Sequence[Holding], leaving: Sequence[str]) -> list[Holding] | None:
    """Take from the front of the pool until Kueue has a plan, and then give back whom it can do without."""
    preemptor = Preemptor(attempt.state.request(attempt.name))

    def suffice(taken: Iterable[Holding]) -> bool:
        gone = attempt.decision.rows([*leaving, *(each.name for each in taken)])
        return nominate(GreedyView(preemptor, gone)).outcome != "blocked"

    length = bisect_left(range(len(pool) + 1), True, key=lambda length: suffice(pool[:length]))
    if length > len(pool):
        return None
    needed = list(pool[:length])
    for each in needed[-2::-1]:
        if suffice(fewer := [other for other in needed if other is not each]):
            needed = fewer
    return needed


def _started(attempt: Attempt, gone: Iterable[str]) -> Cluster | None:
    """Return the state in which these are pending again, and Kueue has started the preemptor."""
    freed = attempt.asked_of(room.without(attempt.cluster, gone))
    if freed.greedy.outcome == "blocked":
        return None
    return freed.cluster.update(freed.state.carried_out(freed.greedy, freed.cluster.now))


def _is_blocked(cluster: Cluster, name: str) -> bool:
    return not decide(cluster, name).greedy().admits
