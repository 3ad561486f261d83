"""This module has two ways to go beyond patience, for the study alone.

Both keep back jobs that fit, which no controller can. They are written for the ITP scenario, which has one
flavor and one resource.
"""

from reprieve.kueue.preemption.waiters import is_within_nominal
from reprieve.simulation.replay.jobs import Nominee
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.replay.scheduler import Scheduler

SPARE_GPUS = 8
"""The GPUs that the variant `spare` keeps free for urgent jobs."""


class _Headroom(Scheduler):
    """Blocks a job that is not urgent if it fits, but would leave less room than `wanted`."""

    def nominate(self, job, now):
        nominee = super().nominate(job, now)
        if not isinstance(nominee, Nominee) or nominee.victims or job.shape.priority >= self._loop.top:
            return nominee
        [(pair, amount)], queue = nominee.assignment.usage.items(), self.cache.tree.queues[job.queue]
        if is_within_nominal(queue, [(pair, amount)], self.cache.ledger):
            return nominee
        return nominee if self.cache.room(queue, pair) - amount >= self.wanted(job, queue, pair) else None


class _Spare(_Headroom):
    def wanted(self, job, queue, pair):
        """Only jobs that have nobody to preempt leave the spare alone."""
        return 0 if self.cache.tally.held(queue, pair, job.shape.priority) else SPARE_GPUS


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
