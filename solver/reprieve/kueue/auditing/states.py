"""This module lists the states that Kueue may have seen, and searches for those that reproduce its choice.

Kueue decides from a cache that can lag behind the API server, or run ahead of it. The search knows the answer
that it looks for, so a wide one would excuse anything. It therefore departs from the record in at most two
named ways, within a few seconds, and drops the states that Kueue's own figures refute.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import combinations, filterfalse, islice
from typing import Protocol

from reprieve.common.lazy import cached_property
from reprieve.kueue.auditing.cases import AuditCase, Versions, Write, workload_of
from reprieve.kueue.auditing.deviations import (
    Deviation,
    first_flavor_of,
    in_flight,
    later_flavors,
    prefixes,
    stale_view,
    versions_of,
    victim_running,
)
from reprieve.kueue.auditing.evidence import PendingMessage, holds_quota
from reprieve.kueue.auditing.shortages import Shortages
from reprieve.kueue.auditing.sieve import Sieve, are_of_others
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.holdings import Pair, is_pending
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle import heads
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.request import Counts, Request, awaits_second_pass
from reprieve.store import Changes
from reprieve_models import Notice
from reprieve_models.workloads import Workload

NEAR_S = 5.0
"""Bounds the seconds between a decision and a write that Kueue's cache may have missed or anticipated."""
_NEAR = timedelta(seconds=NEAR_S)
_MOST_WRITES = 8
"""Bounds the near writes that are considered on each side of the decision."""


def with_versions(snapshot: Snapshot, versions: Versions) -> Snapshot:
    changes: Changes = {}
    for (kind, key), entry in versions.items():
        changes.setdefault(kind, {})[key] = entry
    return snapshot.changed(snapshot.store.changed(changes), changes) if changes else snapshot


def request_in(snapshot: Snapshot, name: str) -> Request | None:
    """Return None unless Kueue would try this Workload."""
    workload = snapshot.workload(name)
    if workload is None or not (is_pending(workload) or awaits_second_pass(snapshot.settings, workload)):
        return None
    return None if refusal(snapshot, workload) else request_of(snapshot, workload)


def request_of(snapshot: Snapshot, workload: Workload) -> Request | None:
    queue = cluster_queue(snapshot, workload)
    return heads.request_of(snapshot, workload, queue.name) if queue else None


class CandidateState:
    """A candidate state is the recorded state with some deviations applied, and Kueue's decision in it."""

    def __init__(
        self,
        request: Request,
        now: datetime,
        deviations: Sequence[Deviation] = (),
        lacked: Mapping[Pair, int] | None = None,
    ) -> None:
        """`lacked` is what the full counts lack, where the caller knows that."""
        self.request, self.deviations, self._lacked = request, deviations, lacked
        self.first_flavor = first_flavor_of(deviations)
        reverse_ties = any(deviation.code == "tie" for deviation in deviations)
        self.decision = KueueDecision(request, now, [], self.first_flavor, reverse_ties)

    def agrees_with(self, message: PendingMessage) -> bool:
        """Whether Kueue would have written this message here.

        The shortages are compared first, since they rule most states out without a run of the greedy.
        """
        if not self.request.spare_pods and not message.is_among(self._lacked_in_full):
            return False
        choice = self.decision.greedy()
        return message.targets == len(choice.victims) > 0 and message.is_among(self.shortages(choice.counts))

    def shortages(self, counts: Counts) -> Mapping[Pair, int]:
        """Return what the first pod set lacks in each flavor of the scan: zero or less where it fits."""
        if counts == self.request.full_counts:
            return self._lacked_in_full
        return Shortages(self.request, counts).found(self.first_flavor, {})

    @cached_property
    def _lacked_in_full(self) -> Mapping[Pair, int]:
        return self._lacked or Shortages(self.request, self.request.full_counts).found(self.first_flavor, {})


class Settled(Protocol):
    """The states that could not change the verdict if they did reproduce the choice."""

    def are_known(self, deviations: Sequence[Deviation]) -> bool: ...

    def __contains__(self, state: CandidateState, /) -> bool: ...


class StateSearch:
    """This is the search for the states near the recorded one in which Kueue chooses the recorded victims."""

    def __init__(self, case: AuditCase, request: Request) -> None:
        """`request` is the preemptor's request in the state exactly as it was recorded."""
        self.case, self.plain = case, request
        self._built: dict[tuple[int, ...], CandidateState | None] = {}
        self._requests: dict[object, Request | None] = {}
        self._confirmed: dict[CandidateState, bool] = {}
        self.settled: Settled | None = None
        """Once this is set, the search passes over its states."""
        self._given = [
            deviation
            for eviction in case.evictions
            if (deviation := victim_running(eviction, request.snapshot))
        ]
        self.record = self._state(self._given) or CandidateState(request, case.time)
        """The recorded state, corrected by what the evictions themselves prove about Kueue's view."""

    def found(self) -> Iterator[CandidateState]:
        """Yield the states that reproduce the choice, nearest first. They cost time, so take few."""
        found: list[CandidateState] = []
        for state in filter(self.reproduces, self._candidates(found)):
            if state is self.record or self.record in found or self._is_plausible(state):
                found.append(state)
                yield state

    def confirmed_first(self, found: Iterable[CandidateState]) -> Iterator[CandidateState]:
        """Of the `found` states, move a record that Kueue's figures refute behind those that they confirm."""
        refuted: list[CandidateState] = []
        for state in found:
            if self.is_confirmed(state):
                yield state
            elif state is self.record:
                refuted.append(state)
            else:
                yield from (*refuted, state)
                refuted.clear()
        yield from refuted

    def nearby(self) -> Iterator[CandidateState]:
        """Yield the record, and then each state in which one write or a run of them was not yet seen."""
        yield self.record
        singles = ([*self._given, each] for each in self._deviations if each.versions)
        yield from filter(None, map(self._state, singles))

    def _candidates(self, found: Sequence[CandidateState]) -> Iterator[CandidateState]:
        """How far the search goes depends on what it has `found` so far."""
        yield self.record
        singles = [[deviation] for deviation in self._deviations if deviation.versions or not found]
        pairs = (pair for pair in combinations(self._deviations, 2) if not pair[0].clashes(pair[1]))
        yield from self._confirmed_among(singles)
        if self._could_be_confirmed and not any(map(self.is_confirmed, found)):
            yield from self._confirmed_among(pairs)
        if not (self.record in found and self.is_confirmed(self.record)):
            yield from filterfalse(self.is_confirmed, self._open_states(singles))
        if not found and not self.case.messages:
            yield from self._open_states(pairs)

    def _confirmed_among(self, choices: Iterable[Sequence[Deviation]]) -> Iterator[CandidateState]:
        return filter(self.is_confirmed, self._open_states(choices, to_confirm=True))

    def _open_states(
        self, choices: Iterable[Sequence[Deviation]], to_confirm: bool = False
    ) -> Iterator[CandidateState]:
        """Yield the states that only the greedy can rule out. The cheapest tests come first."""
        for choice in choices:
            deviations = [*self._given, *choice]
            if self.settled and self.settled.are_known(deviations):
                continue
            if (to_confirm and not self.sieve.may_be_confirmed(choice)) or not self.sieve.passes(choice):
                continue
            if (state := self._state(deviations)) and not (self.settled and state in self.settled):
                yield state

    @cached_property
    def sieve(self) -> Sieve:
        return Sieve(self.case, self.plain, self._given, self._leaving)

    def reproduces(self, state: CandidateState) -> bool:
        choice = state.decision.greedy()
        return choice.outcome == "preempt" and self.new_victims(state) == self.case.victims

    def new_victims(self, state: CandidateState) -> set[str]:
        """Name those whom Kueue evicts in a state.

        It does not evict again what it has evicted, even while its cache says otherwise.
        """
        return {name for name in state.decision.greedy().victims if not self._was_evicted(name, state)}

    def is_confirmed(self, state: CandidateState) -> bool:
        if state not in self._confirmed:
            self._confirmed[state] = any(map(state.agrees_with, self.case.messages))
        return self._confirmed[state]

    @property
    def _could_be_confirmed(self) -> bool:
        return any(each.targets >= len(self.case.evictions) for each in self.case.messages)

    def _is_plausible(self, state: CandidateState) -> bool:
        targets = {each.targets for each in self.case.messages}
        return not targets or len(state.decision.greedy().victims) in targets

    def _was_evicted(self, name: str, state: CandidateState) -> bool:
        if name in self.case.victims:
            return False
        seen = state.request.snapshot.holding(name)
        return bool(seen and seen.draining) or name in self._leaving

    @cached_property
    def _leaving(self) -> set[str]:
        """Those whose eviction may have been issued and not yet seen, or would have failed."""
        return {each.key for each in self._unseen if each.event in ("eviction", "removal")}

    def _state(self, deviations: Sequence[Deviation]) -> CandidateState | None:
        if (key := tuple(map(id, deviations))) not in self._built:
            versions = versions_of(deviations)
            if (
                alike := frozenset(zip(versions, map(id, versions.values()), strict=True))
            ) not in self._requests:
                self._requests[alike] = self._request_under(versions)
            request, lacked = self._requests[alike], self.sieve.lacked(deviations) if deviations else None
            self._built[key] = (
                CandidateState(request, self.case.time, deviations, lacked) if request else None
            )
        return self._built[key]

    def _request_under(self, versions: Versions) -> Request | None:
        if not versions:
            return self.plain
        snapshot = with_versions(self.plain.snapshot, versions)
        if are_of_others(versions, self.plain):
            return self.plain.among(snapshot)
        return request_in(snapshot, self.plain.workload.key)

    @cached_property
    def _deviations(self) -> list[Deviation]:
        unseen, unwritten = self._unseen, self._unwritten
        foreign = [each for each in unseen if each.event != "admission"]
        runs = [[each] for each in unseen] + prefixes(unseen)
        runs += [each for each in prefixes(foreign) if each[-1] is not unseen[len(each) - 1]]
        keys = [each.key for each in unwritten]
        firsts = [unwritten[keys.index(key)] for key in dict.fromkeys(keys)]
        batches = [[each] for each in unwritten] + prefixes(firsts)
        deviations = [*later_flavors(self.plain), *map(stale_view, runs), *map(in_flight, batches)]
        if self.plain.snapshot.settings.strategies:
            deviations.append(
                Deviation("tie", "Kueue broke a tie between two cohorts the other way, as it may.")
            )
        return deviations

    @cached_property
    def _unseen(self) -> list[Write]:
        """The writes just before the decision that Kueue may not have seen yet, the latest first."""
        near = (each for each in reversed(self.case.earlier) if self.case.time - each.time <= _NEAR)
        return list(islice((each for each in near if bears_on(each, self.plain)), _MOST_WRITES))

    @cached_property
    def _unwritten(self) -> list[Write]:
        """The admissions just after the decision, which Kueue may already have assumed in its cache."""
        now, held = self.case.time, self.plain.snapshot.holding
        others = self.case.victims | {self.plain.workload.key}
        near = (each for each in self.case.later if each.event == "admission" and each.time - now <= _NEAR)
        new = (each for each in near if each.key not in others and not held(each.key))
        return list(islice((each for each in new if bears_on(each, self.plain)), _MOST_WRITES))


def bears_on(write: Write, request: Request) -> bool:
    """Whether a write touches the preemptor's cohort tree, or anything else that it reads."""
    tree, sides = request.table.tree, [workload_of(write.before), workload_of(write.after)]
    if write.key == request.workload.key and write.kind == "Workload":
        return write.event == "change" and all(each and is_pending(each) for each in sides)
    shares_nodes = request.needs_nodes
    if write.kind == "Workload":
        queues = [
            each.admission.cluster_queue for each in sides if each and each.admission and holds_quota(each)
        ]
        return any(shares_nodes or queue in tree.queues for queue in queues)
    if write.kind in ("Node", "Pod"):
        return shares_nodes
    return write.kind not in ("LocalQueue", "PreemptionPolicy")


def explanation(state: CandidateState) -> list[Notice]:
    return [Notice(code=deviation.code, message=deviation.message) for deviation in state.deviations]
