"""A forecast over time: Kueue's cycles, with Workloads that end and holds that lift between them.

Nothing arrives. Victims stop as soon as the cycles have settled, and then wait in line again.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from reprieve.kueue.api.carrying_out import admitted, released
from reprieve.kueue.api.eviction import Manifest, preempt
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cycle.entries import CycleEntry
from reprieve.kueue.cycle.heads import Head, request_of
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import LOOP_EVICTIONS, RETRY_S, Line
from reprieve.kueue.forecast import Forecast, Moment, QueuedWorkload
from reprieve.kueue.judging.attempt import STAMP_S, Attempt
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.kueue.steering import Steering
from reprieve.kueue.timing.ends import Ending, Ends
from reprieve.search.problem import Cutoff

_HORIZON_S = 5 * 365 * 86400
"""An end that lies further ahead than this counts as none."""
_END, _RELEASE, _JOIN, _RETRY, _REVIEW = range(5)
"""Events at the same moment come in this order, and all before the next cycle."""


class Admission(NamedTuple):
    """A Workload's first start in a timeline."""

    time: float
    holding: Holding
    ledger: Ledger
    """The usage of its flavors once it has started."""
    ended: int
    """How many of the timeline's `ended` came before it."""
    held_by: str
    """What kept it out of line until then, if anything: `hold`, `protection` or `patience`."""


class Timeline(Forecast):
    """One forward run for all who wait. It goes only as far as the questions need."""

    _waits_for_victims = True

    def __init__(
        self,
        moment: Moment,
        waiting: Sequence[tuple[QueuedWorkload, datetime]],
        running: Iterable[Holding],
        ends: Ends,
    ) -> None:
        """Each of the waiting comes with the time from which it is in line."""
        waiting = [(each.ageless(), since) for each, since in waiting]
        super().__init__(moment.changed(), (each for each, since in waiting if since <= moment.now))
        self.now, self._ends = moment.now.timestamp(), ends
        self._horizon, self._serial = self.now + _HORIZON_S, count()
        self._events: list[tuple[float, int, int, str]] = []
        self._ending: dict[str, Ending] = {}
        self._admissions: dict[str, Admission] = {}
        self.ended: list[tuple[Holding, Ending]] = []
        self._held: dict[str, QueuedWorkload] = {}
        """Those that the controller keeps out of line, for a protection or for patience."""
        self._last_hold: dict[str, tuple[float, str]] = {}
        self._retrying: set[str] = set()
        self._evictions = Counter[str]()
        self._looping: list[QueuedWorkload] = []
        for queued, since in waiting:
            if since > moment.now:
                self._waiting[queued.name] = queued
                self._last_hold[queued.name] = since.timestamp(), "hold"
                self._expect(since.timestamp(), _JOIN, queued.name)
        for holding in running:
            if holding.name not in self._waiting:
                self._run(holding)

    def admission(self, name: str, cutoff: Cutoff) -> Admission | None:
        """Run until this Workload starts. Return None if it never does."""
        while name not in self._admissions and name in self._waiting and (self._moving or self._events):
            cutoff.check_time()
            if self._moving:
                self._cycle(cutoff)
            else:
                self._advance()
        return self._admissions.get(name)

    def _expect(self, time: float, kind: int, name: str) -> None:
        if time < self._horizon:
            heappush(self._events, (time, kind, next(self._serial), name))

    def _run(self, holding: Holding) -> None:
        end = self._ending[holding.name] = self._ends.of(holding, self._moment.now)
        self._expect(end.time, _RELEASE if holding.draining else _END, holding.name)

    def _head(self, line: Line[QueuedWorkload], cutoff: Cutoff) -> QueuedWorkload | None:
        while head := line.head():
            if self._waiting.get(head.name) is head:
                if (hold := self._hold_of(head)) is None:
                    break
                self._held[head.name], self._last_hold[head.name] = head, hold
                self._expect(hold[0], _REVIEW, head.name)
            line.take(head)
            cutoff.check_time()
        return head

    def _hold_of(self, head: QueuedWorkload) -> tuple[float, str] | None:
        """Return until when the controller keeps a head out of line, and why. Freed quota ends that too."""
        moment, snapshot = self._moment, self._moment.snapshot
        if not snapshot.policies:
            return None
        if (steering := moment.steering(head)) and moment.is_held(head):
            attempt = Attempt.imagined(
                steering.request, moment.now, steering.protections, steering.time_limit
            )
            return round(self.now + attempt.next_end_s + STAMP_S, 3), "protection"
        victims = moment.head(head)[1].victims
        if not (victims and snapshot.policies.patience(head.queue, None)):
            return None
        if any(isinstance(each, Holding) and each.draining for each in victims):
            return None
        request = request_of(snapshot, head.workload, head.queue)
        steering = steering or Steering(request, moment.now, (), 0)
        advice = advice_for(request, steering.instead or steering.kueue, None)
        until = round(advice.not_before.timestamp(), 3) if advice else 0
        return (until, "patience") if until > self.now else None

    def _cycle(self, cutoff: Cutoff) -> None:
        super()._cycle(cutoff)
        starting, self._starting = self._starting, []
        fitting = [(request, entry) for request, entry in starting if not entry.victims]
        written = [admitted(self._manifest(e.name), e.nomination, r, self._moment.now) for r, e in fitting]
        written += [each for _, entry in starting for each in self._evicted_for(entry)]
        if written:
            slices = [request.old_slice for request, _ in fitting if request.old_slice]
            self._moment, self._moving = self._moment.changed(written, slices), True
        for head in fitting:
            self._begin(head)

    def _manifest(self, name: str) -> Manifest:
        return self._moment.snapshot.store.entries("Workload")[name].manifest()

    def _evicted_for(self, entry: CycleEntry) -> Iterable[Manifest]:
        for victim in entry.victims:
            if (holding := self._moment.snapshot.holding(victim.name)) and not holding.draining:
                self._ends.note_eviction(holding, self._moment.now)
                self._evictions[victim.name] += 1
                self._ending[victim.name] = Ending(self.now, "eviction")
                self._expect(self.now, _RELEASE, victim.name)
                preempt(manifest := self._manifest(victim.name), "Preempted", "", self._moment.now)
                yield manifest

    def _begin(self, head: Head) -> None:
        snapshot, name = self._moment.snapshot, head[1].name
        del self._waiting[name]
        if holding := snapshot.holding(name):
            table = snapshot.table(snapshot.forest.tree_of[holding.queue])
            ledger = Ledger(table.tree, table.usage, holding.usage)
            until, why = self._last_hold.get(name, (math.inf, ""))
            found = Admission(self.now, holding, ledger, len(self.ended), why if until == self.now else "")
            self._admissions.setdefault(name, found)
            self._run(holding)

    def _advance(self) -> None:
        """Take the events of the next moment."""
        self.now, snapshot = self._events[0][0], self._moment.snapshot
        now, due, leaving = datetime.fromtimestamp(self.now, UTC), list[tuple[int, str]](), list[Holding]()
        while self._events and self._events[0][0] == self.now:
            _, kind, _, name = heappop(self._events)
            if kind not in (_END, _RELEASE):
                due.append((kind, name))
            elif name in self._ending and self._ending[name].time == self.now:
                end, holding = self._ending.pop(name), snapshot.holding(name)
                leaving += [holding] if holding else []
                self.ended += [(holding, end)] if holding else []
        back = [each for each in leaving if each.draining and _comes_back(each)]
        gone = {each.name for each in leaving}.difference(each.name for each in back)
        self._moment = self._moment.changed([released(self._manifest(e.name), now) for e in back], gone, now)
        if not all(each.draining for each in leaving):
            self._evictions.clear()
            self._join(self._looping[::-1])
            self._looping = []
        for holding in back:
            self._requeue(holding)
        for tree in (snapshot.forest.tree_of[each.queue].name for each in leaving):
            if tree not in self._retrying:
                self._retrying.add(tree)
                self._expect(self.now + RETRY_S, _RETRY, tree)
        for kind, name in due:
            if kind == _RETRY:
                self._retry(name)
            elif kind == _JOIN or self._held.pop(name, None) is not None:
                self._join([self._waiting[name]])
        self._moving = True

    def _requeue(self, holding: Holding) -> None:
        snapshot = self._moment.snapshot
        self._waiting.pop(holding.name, None)
        if (workload := snapshot.workload(holding.name)) is None or refusal(snapshot, workload):
            return
        lifts = [each.until for each in holds(snapshot.settings, workload, self._moment.now)]
        if all(lifts):
            queued = QueuedWorkload.of(request_of(snapshot, workload, holding.queue)).ageless()
            self._waiting[holding.name] = queued
            if lifts:
                self._expect(max(filter(None, lifts)).timestamp(), _JOIN, holding.name)
            elif self._evictions[holding.name] >= LOOP_EVICTIONS:
                self._looping.append(queued)
            else:
                self._join([queued])

    def _join(self, waiting: Collection[QueuedWorkload]) -> None:
        for each in waiting:
            self._line_of(each).add(each)

    def _retry(self, tree: str) -> None:
        """Give those who are parked or held in a cohort tree another try."""
        self._retrying.discard(tree)
        trees = self._moment.snapshot.forest.tree_of
        for name, line in self._lines.items():
            if name not in trees or trees[name].name == tree:
                line.wake()
        held = [name for name, each in self._held.items() if trees[each.queue].name == tree]
        self._join([self._held.pop(name) for name in held])


def _comes_back(victim: Holding) -> bool:
    """An eviction deletes a plain Pod, and its Workload goes with it."""
    workload = victim.workload
    return bool(workload.is_pod_group) or all(each.kind != "Pod" for each in workload.owners)
