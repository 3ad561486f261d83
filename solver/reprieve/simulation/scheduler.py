"""Kueue's cycles in one cohort tree, with a policy's answers as the heads' nominations."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cycle import Entry, Line, is_strict, turns
from reprieve.search.problem import Choice
from reprieve.simulation.accounts import Accounts, Prospects
from reprieve.simulation.deciding import Decider
from reprieve.simulation.holds import Holds
from reprieve.simulation.jobs import Bid, SimulatedJob
from reprieve.simulation.shapes import Shape
from reprieve_models import Plan


class Held(NamedTuple):
    until: float


class World(Protocol):
    """What a scheduler acts on."""

    now: float

    def start(self, bid: Bid) -> None: ...

    def evict(self, job: SimulatedJob) -> None: ...

    def remind(self, job: SimulatedJob, when: float) -> None:
        """Have `review` called for a held job."""


class Scheduler:
    def __init__(
        self,
        accounts: Accounts,
        settings: Settings,
        decider: Decider,
        holds: Holds | None,
        world: World,
        short_cuts: bool,
    ) -> None:
        """Without `short_cuts`, every try is put to the policy."""
        self.accounts, self.holds, self._decider, self._world = accounts, holds, decider, world
        self._settings, self._short_cuts = settings, short_cuts
        self._lines = {
            each.name: Line[SimulatedJob](is_strict(each.queue))
            for each in accounts.tree.members
            if each.queue
        }
        self._stirred: dict[str, Line[SimulatedJob]] = {}
        """The queues that may have a head."""
        self._prospects: dict[Shape, Prospects] = {}
        self._answers: dict[SimulatedJob, Bid | None] = {}
        """The policy's, until any quota changes hands."""

    def enqueue(self, job: SimulatedJob) -> None:
        if job.shape not in self._prospects:
            self._prospects[job.shape] = Prospects(job.shape, self.accounts)
        line = self._stirred[job.queue] = self._lines[job.queue]
        line.add(job)

    def shift(self, job: SimulatedJob, sign: int) -> None:
        """Charge (+1) or release (-1) what a job holds. 0 is for a job that has begun to drain."""
        self.accounts.shift(job, sign)
        self._answers.clear()
        if self.holds:
            self.holds.harms.shift(job, sign)
        self._decider.mirror.note(job)

    def wake(self) -> None:
        """Give the parked jobs another try, and the held ones."""
        for name, line in self._lines.items():
            line.wake()
            if line.head():
                self._stirred[name] = line
        for job in list(self.holds.until) if self.holds else ():
            self.review(job)

    def review(self, job: SimulatedJob) -> None:
        """Put a held job back in line, unless it would surely be held again."""
        holds, now = self.holds, self._world.now
        if holds is None or job not in holds.until:
            return
        prospects = self._prospects[job.shape]
        is_sure = self._short_cuts and not job.withdrawn and not prospects.is_hopeless()
        if not is_sure or (until := holds.foreseen(prospects, job, now)) is None:
            holds.lift(job, now)
            self.enqueue(job)
        elif not now < holds.until[job] <= until:
            self._hold(holds, job, until)

    def _hold(self, holds: Holds, job: SimulatedJob, until: float) -> None:
        holds.place(job, until, self._world.now)
        self._world.remind(job, until)

    def cycle(self) -> bool:
        """Try the head of each queue once. Return whether anything changed."""
        bids, blocked, now = [], [], self._world.now
        for name, line in list(self._stirred.items()):
            head, bid = self._head_of(line, now)
            if head is None:
                del self._stirred[name]
            elif bid:
                bids.append(bid)
            else:
                blocked.append(head)
        changed = False
        for bid in self._granted(bids, blocked, now) if bids else ():
            changed |= self._evict_for(bid) if bid.victims else self._admit(bid, changed)
        for job in blocked:
            changed |= self._lines[job.queue].after(job, "blocked")
        return changed

    def _head_of(self, line: Line[SimulatedJob], now: float) -> tuple[SimulatedJob | None, Bid | None]:
        """Those that were withdrawn or are held now leave the line, and have no turn."""
        while head := line.head():
            bid = None if head.withdrawn else self.bid(head, now)
            if isinstance(bid, Held) and self.holds:
                self._hold(self.holds, head, bid.until)
            elif not head.withdrawn and not isinstance(bid, Held):
                return head, bid
            line.take(head)
        return None, None

    def _granted(self, bids: list[Bid], blocked: list[SimulatedJob], now: float) -> list[Bid]:
        kept = [self._entry(bid, True) for job in blocked if (bid := self._reservation(job, now))]
        if len(bids) == 1 and not kept and not bids[0].victims:
            return bids
        named = {bid.job.name: bid for bid in bids}
        done = turns([*map(self._entry, bids), *kept], self.accounts.ledger, self._settings)
        return [named[turn.entry.name] for turn in done if turn.starts]

    def _entry(self, bid: Bid, blocked: bool = False) -> Entry:
        job = bid.job
        queue = self._prospects[job.shape].queue
        return Entry(job.name, queue, job.rank, bid.assignment.usage, bid.victims, blocked)

    def _admit(self, bid: Bid, is_stale: bool) -> bool:
        """Room that victims have yet to give up does not count, nor nodes that were chosen too early."""
        queue = self._prospects[bid.job.shape].queue
        if (is_stale and bid.assignment.placed) or not self.accounts.has_room(queue, bid.assignment.usage):
            return False
        self._lines[bid.job.queue].after(bid.job, "admitted")
        self._world.start(bid)
        return True

    def _evict_for(self, bid: Bid) -> bool:
        self._lines[bid.job.queue].after(bid.job, "preempts")
        running = [victim for victim in bid.victims if victim.evicted_at is None]
        for victim in running:
            self._world.evict(victim)
        self._answers[bid.job] = bid
        if self.holds and running:
            self.holds.log.preempted.add((bid.job, bid.job.evictions))
        return bool(running)

    def bid(self, job: SimulatedJob, now: float) -> Bid | Held | None:
        """Return None for a job that is blocked."""
        prospects = self._prospects[job.shape]
        if self._short_cuts:
            if assignment := prospects.first_fit():
                return Bid(job, assignment)
            if prospects.is_hopeless():
                return None
        if job in self._answers:
            return self._answers[job]
        may_foresee = self._short_cuts and prospects.is_simple
        if self.holds and may_foresee and (until := self.holds.foreseen(prospects, job, now)):
            return Held(until)
        answer = self._asked(job, now)
        if not isinstance(answer, Held):
            self._answers[job] = answer
        return answer

    def _asked(self, job: SimulatedJob, now: float) -> Bid | Held | None:
        if self._decider.contender.policy == "greedy":
            choice = self._decider.nomination(job, now)
            return self._bid_for(job, choice, choice.victims) if choice.admits else None
        plan = self._decider.plan(job, now)
        if plan.outcome not in ("fits", "preempt"):
            return None
        bid = self._bid_for(job, plan, [each.name for each in plan.victims])
        until = self.holds.advised(self._prospects[job.shape], plan, bid, now) if self.holds else None
        return bid if until is None else Held(until)

    def _bid_for(self, job: SimulatedJob, answer: Plan | Choice, victims: Sequence[str]) -> Bid:
        jobs = self._decider.mirror.jobs
        return Bid(job, job.shape.assignment_of(answer), [jobs[name] for name in victims])

    def _reservation(self, job: SimulatedJob, now: float) -> Bid | None:
        if self._prospects[job.shape].reserves and (plan := self._decider.nomination(job, now)).flavors:
            return Bid(job, job.shape.assignment_of(plan))
        return None
