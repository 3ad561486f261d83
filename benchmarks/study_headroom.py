"""Two ways to go beyond patience, for the study alone. Both keep back jobs that fit, which no controller can.

They are written for the ITP scenario, which has one flavor and one resource.
"""

from reprieve.kueue.preemption.waiters import is_within_nominal
from reprieve.simulation.jobs import Bid
from reprieve.simulation.replay import Replay
from reprieve.simulation.scheduler import Scheduler

SPARE_GPUS = 8


class _Headroom(Scheduler):
    """Blocks a job that is not urgent if it fits, but would leave less room than `wanted`."""

    def bid(self, job, now):
        bid = super().bid(job, now)
        if not isinstance(bid, Bid) or bid.victims or job.shape.priority >= self._world.top:
            return bid
        [(pair, amount)], queue = bid.assignment.usage.items(), self.accounts.tree.queues[job.queue]
        if is_within_nominal(queue, [(pair, amount)], self.accounts.ledger):
            return bid
        return bid if self.accounts.room(queue, pair) - amount >= self.wanted(job, queue, pair) else None


class _Spare(_Headroom):
    def wanted(self, job, queue, pair):
        """Only jobs that have nobody to preempt leave the spare alone."""
        return 0 if self.accounts.held(queue, pair, job.shape.priority) else SPARE_GPUS


class _Reserved(_Headroom):
    def wanted(self, job, queue, pair):
        """Freed room is kept for the held job that came first, unless this one outranks it."""
        first = min(self.holds.until, key=lambda each: each.queued_at, default=None)
        return first.shape.size if first and first.shape.priority >= job.shape.priority else 0


class _SpareReplay(Replay):
    scheduler_type = _Spare


class _ReservedReplay(Replay):
    scheduler_type = _Reserved


HEADROOM = {"spare": _SpareReplay, "reserved": _ReservedReplay}
