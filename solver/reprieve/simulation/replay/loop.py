"""This module is the event loop, in which jobs arrive, start, are evicted, come back and finish."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count

from reprieve.common.collector import collector_slowed
from reprieve.kueue.cycle.line import LOOP_EVICTIONS, RETRY_S
from reprieve.kueue.preemption.waiters import top_priority, urgent_priority
from reprieve.kueue.state import KueueState
from reprieve.simulation.replay.cache import FitBounds, QuotaCache
from reprieve.simulation.replay.contenders import Contender, Decider
from reprieve.simulation.replay.cycle import cycle
from reprieve.simulation.replay.holds import HeldJobs, HoldLog
from reprieve.simulation.replay.jobs import Nominee, SimulatedJob
from reprieve.simulation.replay.meter import UsageMeter, quota_gpus
from reprieve.simulation.replay.nodes import NodeCache
from reprieve.simulation.replay.protections import ProtectedJobs
from reprieve.simulation.replay.rescues import RescueLog, Scout
from reprieve.simulation.replay.scheduler import Scheduler
from reprieve.simulation.replay.shapes import Assignment, JobShape
from reprieve.simulation.scenario import Arrival, JobSpec, Scenario
from reprieve_models import Plan

_FINISH, _RELEASE, _BEGIN, _ARRIVE, _WITHDRAW, _RETRY, _REVIEW = range(7)
"""Events at the same moment come in this order, and all before the scheduler looks."""

_MOMENTS_PER_TICK = 500
"""The steps of a replay between two reports of its progress."""


class Replay:
    """This is one run of one scenario under one contender. It owns the clock and the jobs."""

    scheduler_type = Scheduler

    def __init__(self, scenario: Scenario, contender: Contender, short_cuts: bool = True) -> None:
        self.scenario, self.decider, self.meter = scenario, Decider(scenario, contender), UsageMeter(scenario)
        self._current, self._short_cuts = scenario, short_cuts
        self.shapes: dict[JobSpec, JobShape] = {}
        self.jobs = [
            SimulatedJob(each, self._shape(each), (-each.spec.priority, each.submitted, each.uid))
            for each in scenario.arrivals
        ]
        priorities = {spec.priority for spec in self.shapes}
        self.top = top_priority(scenario.snapshot, contender.patience, priorities)
        self._urgent = urgent_priority(scenario.snapshot, contender.patience, priorities)
        self.hold_log, self.rescue_log = HoldLog(), RescueLog()
        self.looping: set[str] = set()
        self.now, self.is_patient = 0.0, False
        self.schedulers = self._schedulers()
        self._edits = sorted(scenario.edits, key=lambda each: each.time)[::-1]
        self._events: list[tuple[float, int, int, SimulatedJob, int]] = []
        self._serial = count()
        self._due: dict[Scheduler, None] = {}
        self._retrying: set[Scheduler] = set()
        self._waiting: dict[SimulatedJob, None] = {}
        self._running: dict[SimulatedJob, None] = {}
        self._admitted: set[SimulatedJob] = set()
        """Those that hold quota, and whose pods wait for the victims of a rescue to leave."""
        self._scout = Scout(self.decider, scenario.snapshot, self._running, short_cuts)
        self._next_look = math.inf
        self._demand: dict[str, Counter[str]] = defaultdict(Counter)
        """What each queue's jobs ask for, whether they run or wait."""
        self._recent_evictions: Counter[SimulatedJob] = Counter()
        self._sidelined: list[SimulatedJob] = []
        self._finished = 0

    def _shape(self, arrival: Arrival) -> JobShape:
        if arrival.spec not in self.shapes:
            self.shapes[arrival.spec] = JobShape(self._current, arrival)
        return self.shapes[arrival.spec]

    def _schedulers(self) -> dict[str, Scheduler]:
        """Return the scheduler of each queue. The queues of a cohort tree share one."""
        snapshot, contender = self._current.snapshot, self.decider.contender
        found: dict[str, Scheduler] = {}
        nodes = NodeCache()
        for cache in (QuotaCache(tree, nodes) for tree in snapshot.forest.trees):
            by_queue = {name: contender.patience_in(snapshot, name) for name in cache.tree.queues}
            patience = {name: each for name, each in by_queue.items() if each}
            holds = HeldJobs(patience, self._urgent, cache, self.hold_log) if patience else None
            self.is_patient |= bool(patience)
            protected = ProtectedJobs(cache, KueueState(snapshot), self.decider)
            scheduler = self.scheduler_type(
                cache, snapshot.settings, self.decider, holds, protected, self, self._short_cuts
            )
            found |= dict.fromkeys(cache.tree.queues, scheduler)
        return found

    @collector_slowed()
    def run(self, progress: Callable[[float], None] = lambda part: None) -> None:
        """Go on until every job has finished or can never start."""
        for job in self.jobs:
            self._expect(job.arrival.submitted, _ARRIVE, job)
            if job.arrival.withdrawn < math.inf:
                self._expect(job.arrival.withdrawn, _WITHDRAW, job)
        for moments in count():
            if not self._events and not (self._waiting and (self._edits or self._next_look < math.inf)):
                break
            if moments % _MOMENTS_PER_TICK == 0:
                progress(self._finished / len(self.jobs))
            self._step()
        self.meter.sample(self.meter.now)

    def _step(self) -> None:
        """Take the next moment's events, and then cycle until nothing changes.

        Even with no drain, victims leave only after that, as a cycle is quicker than an eviction. Otherwise a
        rival that Kueue would have parked by then could take the room, again and again.
        """
        handlers = (
            self._finish,
            self._release,
            self._begin,
            self._arrive,
            self._withdraw,
            self._retry,
            self._review,
        )
        events, edits = self._events, self._edits
        self.now = min(events[0][0] if events else math.inf, edits[-1].time if edits else math.inf)
        self.now = min(self.now, self._next_look)
        if edits and edits[-1].time <= self.now:
            self._edit()
        while events and events[0][0] <= self.now:
            _, kind, _, job, evictions = heappop(events)
            if kind not in (_FINISH, _BEGIN) or evictions == job.evictions:
                self.meter.advance(self.now)
                handlers[kind](job)
        if self._due:
            self._settle()
        self._next_look = self._look_for_rescue() if self._scout.modes and self._waiting else math.inf

    def _settle(self) -> None:
        """Cycle until nothing changes. Trees that may share nodes have their cycles together."""
        snapshot, due, self._due = self._current.snapshot, self._due, {}
        groups = (
            [[*dict.fromkeys(self.schedulers.values())]] if snapshot.forest.levels else [[e] for e in due]
        )
        for trees in groups:
            while cycle(trees, snapshot.settings):
                pass

    def _look_for_rescue(self) -> float:
        """Rescue one job at most, in the trees where Kueue has had its turn. Return when to look again."""
        trees = dict.fromkeys(self.schedulers.values())
        blocked = self._blocked(each for each in trees if each not in self._retrying)
        out_of_line = {*self._sidelined, *(job for each in trees for job in each.out_of_line())}
        found = self._scout.find(blocked, (job for job in self._waiting if job not in out_of_line), self.now)
        if found:
            self._rescue(*found)
        return self.now if found else self._scout.next_look(self.now)

    def _blocked(self, schedulers: Iterable[Scheduler]) -> Iterator[tuple[SimulatedJob, FitBounds]]:
        return (job for each in schedulers for job in each.blocked())

    def _rescue(self, job: SimulatedJob, plan: Plan) -> None:
        """Evict a plan's victims and admit its job at once, so that nobody can take the room."""
        self.meter.advance(self.now)
        places, scheduler = {each.name: each.placement for each in plan.moves}, self.schedulers[job.queue]
        victims = [self.decider.mirror.jobs[each.name] for each in plan.victims]
        running = [each for each in victims if each.evicted_at is None]
        for victim in running:
            victim.makes_way = True
            if victim.assignment and victim.name in places:
                victim.destination, victim.moves = victim.assignment.at(places[victim.name]), victim.moves + 1
            self.evict(victim)
        self.decider.note_evictions(job, len(running), self.now, ours=True)
        self.rescue_log.note(len(running), len(places))
        scheduler.take(job)
        self._admit(job, job.shape.assignment_of(plan), victims)

    def _expect(self, time: float, kind: int, job: SimulatedJob) -> None:
        heappush(self._events, (time, kind, next(self._serial), job, job.evictions))

    def _arrive(self, job: SimulatedJob) -> None:
        if self._current is not self.scenario:
            job.shape = self._shape(job.arrival).sized_like(job.shape)
        self._demand[job.queue].update(job.shape.demand)
        job.within_nominal = job.shape.is_within_nominal(self._demand[job.queue])
        self._wait(job)
        self._enqueue(job)
        self._note_progress()

    def _wait(self, job: SimulatedJob) -> None:
        job.queued_at, self._waiting[job] = self.now, None
        self.meter.waiting += 1

    def _withdraw(self, job: SimulatedJob) -> None:
        """Take a waiting job away. One that runs goes on, but does not come back from an eviction."""
        if job in self._waiting:
            del self._waiting[job]
            job.withdrawn = True
            self.meter.waiting -= 1
            self._demand[job.queue].subtract(job.shape.demand)
            if scheduler := self.schedulers.get(job.queue):
                scheduler.withdraw(job)
                self._due[scheduler] = None

    def _enqueue(self, job: SimulatedJob) -> None:
        if not job.shape.refusal:
            scheduler = self.schedulers[job.queue]
            scheduler.enqueue(job)
            self._due[scheduler] = None

    def start(self, nominee: Nominee) -> None:
        self._hold_quota(nominee.job, nominee.assignment)
        self._begin(nominee.job)

    def _admit(self, job: SimulatedJob, assignment: Assignment, victims: Sequence[SimulatedJob] = ()) -> None:
        """Admit a job ourselves. It begins when its victims have left, and those of others on its nodes."""
        nodes = {each.leaf for each in assignment.on_nodes}
        near = (e for e in self._running if e.makes_way and any(one.leaf in nodes for one in e.on_nodes))
        ends = [each.evicted_when[-1] + each.arrival.drain for each in (*victims, *near)]
        self._hold_quota(job, assignment)
        self._expect(max([self.now, *ends]), _BEGIN, job)
        self._due[self.schedulers[job.queue]] = None

    def _hold_quota(self, job: SimulatedJob, assignment: Assignment) -> None:
        job.admit(self.now, assignment)
        del self._waiting[job]
        self._running[job] = None
        self._admitted.add(job)
        self.decider.note_start(job)
        self._shift(job, +1)

    def _begin(self, job: SimulatedJob) -> None:
        is_late = job.started < self.now
        self._admitted.remove(job)
        self._expect(job.begin(self.now), _FINISH, job)
        self.meter.shift(job.shape, +1)
        self.meter.waiting -= 1
        if is_late:
            self._shift(job, 0)

    def _shift(self, job: SimulatedJob, sign: int) -> None:
        self.schedulers[job.queue].shift(job, sign)
        self._scout.rests.clear()
        for each in self._affected_by(job):
            each.forget()

    def _affected_by(self, job: SimulatedJob) -> Iterable[Scheduler]:
        """Cohort trees share no quota, but may share nodes."""
        return dict.fromkeys(self.schedulers.values()) if job.on_nodes else [self.schedulers[job.queue]]

    def evict(self, job: SimulatedJob) -> None:
        if job in self._admitted:
            self._begin(job)
        self.meter.lost += job.evict(self.now) * job.shape.size
        self.meter.evictions += 1
        self._recent_evictions[job] += 1
        self._shift(job, 0)
        self._expect(self.now + job.arrival.drain, _RELEASE, job)

    def remind(self, job: SimulatedJob, when: float) -> None:
        if when != job.reminded_at or when <= self.now:
            job.reminded_at = when
            self._expect(when, _REVIEW, job)

    def _review(self, job: SimulatedJob) -> None:
        scheduler = self.schedulers.get(job.queue)
        if scheduler and scheduler.is_due(job):
            scheduler.review(job)
            self._due[scheduler] = None

    def _release(self, job: SimulatedJob) -> None:
        self._vacate(job)
        self._wait(job)
        if self.now >= job.arrival.withdrawn:
            self._withdraw(job)
        elif job.destination and self._scout.has_place(job, self.now):
            self._admit(job, job.destination)
        elif self._recent_evictions[job] < LOOP_EVICTIONS:
            self._enqueue(job)
        else:
            self._sidelined.append(job)
            self.looping.add(job.name)
        self.rescue_log.lost_moves += bool(job.destination and not job.assignment)
        job.destination, job.makes_way = None, False

    def _finish(self, job: SimulatedJob) -> None:
        job.finish(self.now)
        self.meter.lost += job.warm_up * job.shape.size
        self._finished += 1
        self._demand[job.queue].subtract(job.shape.demand)
        self._vacate(job)
        self._note_progress()

    def _vacate(self, job: SimulatedJob) -> None:
        scheduler = self.schedulers[job.queue]
        self._shift(job, -1)
        self.meter.shift(job.shape, -1)
        del self._running[job]
        self._due[scheduler] = None
        job.assignment = job.evicted_at = None
        if scheduler not in self._retrying:
            self._retrying.add(scheduler)
            self._expect(self.now + RETRY_S, _RETRY, job)

    def _retry(self, job: SimulatedJob) -> None:
        scheduler = self.schedulers[job.queue]
        self._retrying.discard(scheduler)
        scheduler.wake()
        self._due[scheduler] = None

    def _note_progress(self) -> None:
        self._recent_evictions.clear()
        while self._sidelined:
            self._enqueue(self._sidelined.pop())

    def _edit(self) -> None:
        """Change the queues, and give every job that runs or waits to the schedulers of the new trees."""
        self.meter.advance(self.now)
        manifests = self._edits.pop().manifests
        for holds in filter(None, (each.holds for each in self.schedulers.values())):
            for job in list(holds.until):
                holds.lift(job, self.now)
        self._current = replace(self._current, queues=self._current.queues.update(manifests))
        self.decider.mirror.edit(manifests)
        self.meter.quota, self.shapes = quota_gpus(self._current), {}
        self.schedulers, self._due, self._sidelined = self._schedulers(), {}, []
        self._scout = Scout(self.decider, self._current.snapshot, self._running, self._short_cuts)
        for job in (*self._running, *self._waiting):
            job.shape = self._shape(job.arrival).sized_like(job.shape)
            if job.assignment:
                self.schedulers[job.queue].shift(job, +1)
            else:
                self._enqueue(job)
