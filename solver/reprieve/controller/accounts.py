"""Counts the evictions and the work that we spare, for each preemptor from its first signal to its start.

A preemptor's account sets what Kueue would have evicted at first against all that is in fact evicted for it,
by anyone. Each record of the log carries the change in that difference, so the records add up to it.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reprieve.controller.signals import draining_for, is_our_victim, queue_of
from reprieve.kueue.api.carrying_out import admitted
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve.kueue.judging.runs import Losses, Run, new_victims, runs_of
from reprieve_models import Plan


class Balance(NamedTuple):
    """Evictions and GPU-hours that were spared, under the names that a record has for them."""

    evictions_spared: int = 0
    work_saved: float = 0.0

    @classmethod
    def of(cls, instead_of: Losses, evicted: Losses) -> "Balance":
        return cls(len(instead_of) - len(evicted), sum(instead_of.values()) - sum(evicted.values()))

    def less(self, other: "Balance") -> "Balance":
        return Balance(self.evictions_spared - other.evictions_spared, self.work_saved - other.work_saved)


Balances = Mapping[str, Balance]
"""A saving, by the ClusterQueue of the jobs that it spares or costs."""


def balances(instead_of: Losses, evicted: Losses, queues: Mapping[str, str]) -> Balances:
    """`queues` has the ClusterQueue of each victim, by its name."""

    def part(losses: Losses, queue: str) -> Losses:
        return {run: lost for run, lost in losses.items() if queues[run.name] == queue}

    touched = {queues[run.name] for run in (*instead_of, *evicted)}
    return {each: Balance.of(part(instead_of, each), part(evicted, each)) for each in touched}


def saving(by_queue: Balances) -> dict[str, Any]:
    """Return the fields of a record that give a saving."""
    parts = {name: each._asdict() for name, each in sorted(by_queue.items()) if any(each)}
    return {**_total(by_queue)._asdict(), "by_queue": parts}


def _total(by_queue: Balances) -> Balance:
    return Balance(sum(each[0] for each in by_queue.values()), sum(each[1] for each in by_queue.values()))


def _less(one: Balances, other: Balances) -> Balances:
    return {name: one.get(name, Balance()).less(other.get(name, Balance())) for name in {*one, *other}}


def _gains(by_queue: Balances) -> Balances:
    """Keep the evictions, and the work, only if they are a gain in all."""
    total = _total(by_queue)
    return {
        name: Balance(each[0] if total[0] > 0 else 0, each[1] if total[1] > 0 else 0.0)
        for name, each in by_queue.items()
    }


def compared(judgement: Judgement, victims: Losses) -> dict[str, Any]:
    """Return the fields of a record that set our victims beside Kueue's."""
    kueue = runs_of(judgement.attempt.cluster, _names(judgement.kueue))
    return {
        **listed(victims),
        **listed(kueue, "kueue_"),
        "proof": judgement.ours.proof,
        "warnings": judgement.ours.warnings,
    }


def listed(victims: Losses, whose: str = "") -> dict[str, Any]:
    """Return the fields of a record that name victims, and give their lost work."""
    return {f"{whose}victims": [each.name for each in victims], f"{whose}lost_work": sum(victims.values())}


@dataclass(eq=False)
class Account:
    """The evictions that were made for one preemptor, beside those that Kueue alone would have made."""

    key: str
    uid: str
    queue: str
    baseline: Losses = field(default_factory=dict)
    """What Kueue alone would have evicted for it."""
    alone: dict[str, Any] | None = None
    """While it is held, the preemptor as Kueue alone would have admitted it."""
    would_start: bool = True
    evicted: dict[Run, float] = field(default_factory=dict)
    expected: Losses = field(default_factory=dict)
    """What Kueue should evict after our last hand-over."""
    awaited: Collection[str] = ()
    """The draining Workloads whose room will do for it, whoever they were evicted for."""
    by_us: bool = False
    by_kueue: bool = False
    was_held: bool = False
    queues: dict[str, str] = field(default_factory=dict)
    """The ClusterQueue of each victim, by its name."""
    logged: Balances = field(default_factory=dict)
    is_void: bool = False
    """Its saving has been taken back."""

    @property
    def who(self) -> tuple[str, str, str]:
        return self.key, self.uid, self.queue

    @property
    def claims_too_much(self) -> bool:
        return len(self.baseline) - len(self.evicted) < _total(self.logged).evictions_spared

    def note(self, run: Run, gpu_hours: float, *, ours: bool) -> None:
        self.evicted.setdefault(run, self.expected.get(run, gpu_hours))
        self.by_us |= ours
        self.by_kueue |= not ours


class Accounts:
    """The accounts of the preemptors that have not started, by their UIDs."""

    def __init__(self, queue_of: Callable[[str], str]) -> None:
        """`queue_of` looks up the ClusterQueue of a Workload by its name."""
        self._queue_of = queue_of
        self.open: dict[str, Account] = {}
        self._spared: dict[Run, Account] = {}

    def of(self, attempt: Attempt, passers: Collection[str] = ()) -> Account:
        """Open an account if there is none. If victims drain for it already, it gets no baseline."""
        snapshot, workload = attempt.state.snapshot, attempt.state.workload(attempt.name)
        if workload.uid not in self.open:
            account = Account(workload.key, workload.uid, queue_of(snapshot, workload))
            if victims := draining_for(snapshot, workload):
                account.by_us = any(map(is_our_victim, victims))
                account.by_kueue = not all(map(is_our_victim, victims))
            elif not attempt.hung:
                self._set_baseline(account, self._alone(attempt), passers)
            self.open[workload.uid] = account
        return self.open[workload.uid]

    def entry(self, account: Account, expected: Losses | None = None) -> dict[str, Any]:
        """Return the fields for its next record, with the evictions that are `expected` of Kueue.

        A job that an earlier record counts as spared may be at stake again while that preemptor runs.
        Kueue alone could not have evicted it twice, so the earlier saving is taken back.
        """
        account.expected, account.alone = expected or {}, None
        lost = {**account.expected, **account.evicted}
        self._note_queues(account, lost)
        total = balances(account.baseline, lost, account.queues)
        change, account.logged = _less(total, account.logged), total
        for run in {**account.baseline, **lost}:
            earlier = self._spared.pop(run, account)
            if earlier is not account and not earlier.is_void:
                change = _less(change, _gains(earlier.logged))
                earlier.is_void = True
            if run not in lost:
                self._spared[run] = account
        return saving(change)

    def _note_queues(self, account: Account, losses: Losses) -> None:
        account.queues = {run.name: self._queue_of(run.name) for run in losses} | account.queues

    def forget(self, uid: str) -> None:
        """A preemptor has ended. With Kueue alone its victims could run again, so its saving is final."""
        self._spared = {run: each for run, each in self._spared.items() if each.uid != uid}

    def _alone(self, attempt: Attempt) -> Attempt:
        """Return the attempt as Kueue alone would meet it, having started those that we hold."""
        forest = attempt.state.snapshot.forest
        tree = forest.tree_of.get(queue_of(attempt.state.snapshot, attempt.state.workload(attempt.name)))
        held = [each for each in self.open.values() if each.was_held and tree and each.queue in tree.queues]
        started = [each.alone for each in held if each.alone]
        if not started:
            return attempt
        spared = (run.name for each in held if each.alone for run in each.baseline)
        # One that has stopped since may be waiting again, even as this very preemptor.
        gone = filter(attempt.state.snapshot.holding, spared)
        return attempt.asked_of(attempt.cluster.update(started, gone))

    def _set_baseline(self, account: Account, alone: Attempt, passers: Collection[str]) -> None:
        plan, held = alone.greedy, {each.key for each in self.open.values() if each.alone and each.was_held}
        names = [name for name in _names(plan) if name not in passers and name not in held]
        account.baseline, account.would_start = runs_of(alone.cluster, names), plan.outcome != "blocked"
        self._note_queues(account, account.baseline)
        if alone.patience and account.would_start:
            source = alone.cluster.source("Workload", plan.workload)
            account.alone = admitted(source, plan, alone.state.request(plan.workload), alone.cluster.now)


def _names(plan: Plan) -> list[str]:
    return [each.name for each in new_victims(plan)]
