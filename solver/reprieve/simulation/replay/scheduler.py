"""This module keeps the queues of one cohort tree, and nominates their heads under a policy."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cycle.entries import Outcome
from reprieve.kueue.cycle.line import Entry, Line, is_strict
from reprieve.kueue.judging.attempt import STAMP_S, Attempt
from reprieve.kueue.preemption.policies import policies_of
from reprieve.search.problem import Choice
from reprieve.simulation.replay.cache import FitBounds, QuotaCache
from reprieve.simulation.replay.contenders import Decider
from reprieve.simulation.replay.holds import HeldJobs
from reprieve.simulation.replay.jobs import Nominee, SimulatedJob
from reprieve.simulation.replay.protections import ProtectedJobs
from reprieve.simulation.replay.shapes import Assignment, JobShape
from reprieve_models import Plan


class Held(NamedTuple):
    """This is the answer for a job that could preempt, but is kept waiting until a time."""

    until: float
    for_protection: bool = False
    """Otherwise it is held for patience."""
    with_twins: bool = False
    """Whether the others of its shape would get the same answer."""


class EventLoop(Protocol):
    """This is what a scheduler needs of the replay: its clock, and ways to start and evict jobs."""

    now: float

    def start(self, nominee: Nominee) -> None: ...

    def evict(self, job: SimulatedJob) -> None: ...

    def remind(self, job: SimulatedJob, when: float) -> None:
        """Have `review` called for a held job."""


class Scheduler:
    """This is the queues of one cohort tree: who is at their heads, and what each head would take."""

    def __init__(
        self,
        cache: QuotaCache,
        settings: Settings,
        decider: Decider,
        holds: HeldJobs | None,
        protected: ProtectedJobs,
        loop: EventLoop,
        short_cuts: bool,
    ) -> None:
        """Without `short_cuts`, every try is put to the policy."""
        self.cache, self.holds, self._decider, self._loop = cache, holds, decider, loop
        self._short_cuts = short_cuts
        self._protected = protected if short_cuts and protected.protections else None
        self._lines = {
            each.name: Line[SimulatedJob](is_strict(each.queue), settings)
            for each in cache.tree.members
            if each.queue
        }
        self._active: dict[str, Line[SimulatedJob]] = {}
        """The queues that may have a head."""
        self._nominated: set[str] = set()
        """The queues whose head had a way to start in the last cycle."""
        self._bounds: dict[JobShape, FitBounds] = {}
        self._fits: dict[FitBounds, tuple[Assignment | None, bool]] = {}
        self._answers: dict[SimulatedJob, Nominee | None] = {}
        """The policy's, until any quota changes hands."""
        self._out_of_line: dict[SimulatedJob, tuple[float, list[Entry[SimulatedJob]]]] = {}
        """The twins that a hard protection keeps waiting, by their first, with their next look."""
        self._barred: dict[JobShape, Held] = {}
        """The shapes that a hard protection keeps waiting, until any quota changes hands."""

    def enqueue(self, job: SimulatedJob) -> None:
        if job.shape not in self._bounds:
            self._bounds[job.shape] = FitBounds(job.shape, self.cache)
        line = self._active[job.queue] = self._lines[job.queue]
        line.add(job)

    def shift(self, job: SimulatedJob, sign: int) -> None:
        """Charge (+1) or release (-1) what a job holds. 0 is for one that has begun to work or to drain."""
        self.cache.shift(job, sign)
        if self.holds:
            self.holds.shift(job, sign)
        if self._protected:
            self._protected.shift(job, sign)
        self._decider.mirror.note(job)

    def forget(self) -> None:
        """Drop the policy's answers, as quota or nodes have changed hands."""
        self._fits.clear()
        self._answers.clear()
        self._barred.clear()

    def wake(self) -> None:
        """Give the parked jobs another try, and the held ones."""
        for name, line in self._lines.items():
            line.wake()
            if line.head():
                self._active[name] = line
        for job in [*self._out_of_line, *(self.holds.until if self.holds else ())]:
            self.review(job)

    def is_due(self, job: SimulatedJob) -> bool:
        """Whether this is the moment at which a held job was to be looked at."""
        if job in self._out_of_line:
            return self._loop.now == self._out_of_line[job][0]
        return self.holds is not None and self._loop.now == self.holds.until.get(job)

    def out_of_line(self) -> Iterator[SimulatedJob]:
        """Yield the jobs that a hard protection keeps waiting."""
        return (job for _, twins in self._out_of_line.values() for _, _, job in twins)

    def withdraw(self, job: SimulatedJob) -> None:
        """End its hold for patience. It leaves its line when it comes to the head."""
        if job not in self._out_of_line:
            self.review(job)

    def review(self, job: SimulatedJob) -> None:
        """Put a held job back in line, unless it would surely be held again."""
        holds, now = self.holds, self._loop.now
        if job in self._out_of_line:
            line = self._active[job.queue] = self._lines[job.queue]
            line.put_back(self._out_of_line.pop(job)[1])
        if holds is None or job not in holds.until:
            return
        bounds = self._bounds[job.shape]
        is_sure = self._short_cuts and not job.withdrawn and not self._fit(bounds)[1]
        if not is_sure or (until := holds.foreseen(bounds, job, now)) is None:
            holds.lift(job, now)
            self.enqueue(job)
        elif not now < holds.until[job] <= until:
            self._hold(holds, job, until)

    def _hold(self, holds: HeldJobs, job: SimulatedJob, until: float) -> None:
        holds.place(job, until, self._loop.now)
        self._loop.remind(job, until)

    def heads(self) -> tuple[list[Nominee], list[SimulatedJob]]:
        """Nominate the head of each queue. Return those that have a way to start, and the blocked ones."""
        nominees, blocked, now = [], [], self._loop.now
        for name, line in list(self._active.items()):
            head, nominee = self._head_of(line, now)
            if head is None:
                del self._active[name]
            elif nominee:
                nominees.append(nominee)
            else:
                blocked.append(head)
        self._nominated = {each.job.queue for each in nominees}
        return nominees, blocked

    def pass_over(self, head: SimulatedJob, outcome: Outcome) -> bool:
        """Put back a head that was skipped or blocked. Return whether its line has moved on."""
        line = self._lines[head.queue]
        return line.after(head, outcome) or (outcome == "skipped" and line.head() is not head)

    def blocked(self) -> Iterator[tuple[SimulatedJob, FitBounds]]:
        """Yield the first job of each shape that the cycles have left without a way to start."""
        for name, line in self._lines.items():
            while (firsts := line.firsts()) and (gone := next((e for e in firsts if e.withdrawn), None)):
                line.take(gone)
            if firsts and name not in self._nominated:
                yield from ((each, self._bounds[each.shape]) for each in firsts)

    def take(self, job: SimulatedJob) -> None:
        """Take one of the `blocked` jobs out of its line."""
        self._lines[job.queue].take(job)

    def _head_of(self, line: Line[SimulatedJob], now: float) -> tuple[SimulatedJob | None, Nominee | None]:
        """Return a queue's head and its nomination. Jobs that are withdrawn or held leave the queue first."""
        barred, found = [], None
        while head := line.head():
            nominee = None if head.withdrawn else self.nominate(head, now)
            if isinstance(nominee, Held) and nominee.for_protection:
                barred.append((nominee.until, line.take_out(head, nominee.with_twins)))
                continue
            if isinstance(nominee, Held) and self.holds:
                self._hold(self.holds, head, nominee.until)
            elif not head.withdrawn and not isinstance(nominee, Held):
                found = nominee
                break
            line.take(head)
        for until, twins in barred:
            # Those behind the head are tried in a later cycle, when the answer may be another.
            first, ahead = twins[0][2], twins[:1] + line.put_back(twins[1:], head) if head else twins
            self._out_of_line[first] = until, ahead
            if until < math.inf:
                self._loop.remind(first, until)
        return head, found

    def admit(self, nominee: Nominee) -> None:
        self._lines[nominee.job.queue].after(nominee.job, "admitted")
        self._loop.start(nominee)
        # One that this leaves with no victims goes back in line, where under StrictFIFO it stops others.
        for job in [each for each in self._out_of_line if is_strict(each.shape.request.queue)]:
            self.review(job)

    def evict_for(self, nominee: Nominee, is_stale: bool) -> bool:
        """Return whether any victim still ran.

        Kueue decides anew in the next cycle. That is spared where it would name the same victims.
        """
        self._lines[nominee.job.queue].after(nominee.job, "preempts")
        running = [victim for victim in nominee.victims if victim.evicted_at is None]
        for victim in running:
            self._loop.evict(victim)
        if self._bounds[nominee.job.shape].keeps_victims and not is_stale:
            self._answers[nominee.job] = nominee
        if running:
            self._decider.note_evictions(nominee.job, len(running), self._loop.now, ours=nominee.is_ours)
        if self.holds and running:
            self.holds.log.preempted.add((nominee.job, nominee.job.evictions))
        return bool(running)

    def nominate(self, job: SimulatedJob, now: float) -> Nominee | Held | None:
        """Return what a job would take, or that it is held. Return None for a job that is blocked."""
        bounds = self._bounds[job.shape]
        if self._short_cuts:
            assignment, is_hopeless = self._fit(bounds)
            if assignment or is_hopeless:
                return Nominee(job, assignment) if assignment else None
        if job in self._answers:
            return self._answers[job]
        if (barred := self._barred.get(job.shape)) and now < barred.until:
            return barred
        if self._is_barred(bounds, now) and bounds.surely_evicts():
            return self._bar(job, self._next_end(now))
        may_foresee = self._short_cuts and bounds.is_simple and not self._decider.has_evicted_for(job)
        if self.holds and may_foresee and (until := self.holds.foreseen(bounds, job, now)):
            return Held(until)
        answer = self._asked(job, now)
        if not isinstance(answer, Held):
            self._answers[job] = answer
        return answer

    def _fit(self, bounds: FitBounds) -> tuple[Assignment | None, bool]:
        """Return where a shape surely fits, and whether it is hopeless, until any quota changes hands."""
        if bounds not in self._fits:
            assignment = bounds.first_fit()
            self._fits[bounds] = assignment, not assignment and bounds.is_hopeless()
        return self._fits[bounds]

    def _asked(self, job: SimulatedJob, now: float) -> Nominee | Held | None:
        """Ask Kueue, and then the contender. Where Kueue finds no way, only a rescue starts the job."""
        contender = self._decider.contender
        if contender.as_controller:
            return self._as_controller(self._decider.attempt(job, now), job, now)
        if not (kueue := self._decider.nomination(job, now)).admits:
            return None
        if contender.policy == "greedy":
            return self._nominee_of(job, kueue, kueue.victims)
        plan = self._decider.plan(job, now)
        if plan.outcome not in ("fits", "preempt"):
            return None
        return self._patiently(self._nominee_of(job, plan, [each.name for each in plan.victims]), plan, now)

    def _as_controller(self, attempt: Attempt, job: SimulatedJob, now: float) -> Nominee | Held | None:
        if not (kueue := attempt.decision.greedy()).admits:
            return None
        nominee = self._nominee_of(job, kueue, kueue.victims)
        if all(each.evicted_at is not None for each in nominee.victims):
            return nominee  # The controller hears of a job only when Kueue is refused an eviction for it.
        if self._is_barred(self._bounds[job.shape], now):
            return self._bar(job, self._next_end(now))
        judgement, answer = self._decider.answer(attempt, job, now)
        if answer.kind == "protected":
            return self._bar(job, now + attempt.next_end_s)
        plan = judgement.kueue if answer.kind == "hand-over" else judgement.chosen
        nominee = self._nominee_of(job, plan, [each.name for each in plan.victims])
        nominee = nominee._replace(is_ours=answer.kind == "evict")
        return self._patiently(nominee, judgement.chosen, now) if answer.may_be_patient else nominee

    def _is_barred(self, bounds: FitBounds, now: float) -> bool:
        """Whether the jobs that no hard protection covers surely hold too little to make room."""
        protected = self._protected
        return protected is not None and not bounds.has_rules and bounds.lacks_quota(protected.exposed(now))

    def _next_end(self, now: float) -> float:
        return self._protected.next_end(now) if self._protected else math.inf

    def _bar(self, job: SimulatedJob, next_end: float) -> Held:
        """Hold a job for a hard protection. The time is rounded, as a stamp in a manifest is."""
        with_twins = self._short_cuts and not policies_of(job.shape.request.queue).own.by_age
        held = Held(round(next_end + STAMP_S, 3), True, with_twins)
        if with_twins:
            self._barred[job.shape] = held
        return held

    def _patiently(self, nominee: Nominee, plan: Plan, now: float) -> Nominee | Held:
        job = nominee.job
        until = self.holds.advised(self._bounds[job.shape], plan, nominee, now) if self.holds else None
        return nominee if until is None else Held(until)

    def _nominee_of(self, job: SimulatedJob, answer: Plan | Choice, victims: Sequence[str]) -> Nominee:
        jobs = self._decider.mirror.jobs
        return Nominee(job, job.shape.assignment_of(answer), [jobs[name] for name in victims])

    def reservation(self, job: SimulatedJob) -> Nominee | None:
        """Return what a blocked head keeps from the others."""
        if (
            self._bounds[job.shape].reserves
            and (plan := self._decider.nomination(job, self._loop.now)).flavors
        ):
            return Nominee(job, job.shape.assignment_of(plan))
        return None
