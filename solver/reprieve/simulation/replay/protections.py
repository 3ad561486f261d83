"""This module tracks which running jobs a hard protection keeps from being evicted, and until when."""

import math
from collections.abc import Hashable, Sequence
from heapq import heappop, heappush
from itertools import count

from reprieve.contract.protections import (
    DoNotEvict,
    MaxEvictions,
    MinRuntime,
    QueueBudget,
    bounds_of,
    hard_ones,
    qualified,
)
from reprieve.kueue.preemption.roster import all_running
from reprieve.kueue.state import KueueState
from reprieve.simulation.replay.cache import QuotaCache, Tally
from reprieve.simulation.replay.contenders import Decider
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.scenario import snapshot_of

_BUILT_IN = (DoNotEvict, MaxEvictions, MinRuntime, QueueBudget)


class ProtectedJobs:
    """These are the jobs of one cohort tree that no plan may evict.

    Only built-in protections that look at each job by itself are followed. To leave one out is safe: more
    jobs then count as possible victims, and the controller's own code is asked more often.
    """

    def __init__(self, cache: QuotaCache, state: KueueState, decider: Decider) -> None:
        in_force = decider.judging.protections_in(state) if decider.contender.as_controller else ()
        hard = [qualified(each) for each in hard_ones(in_force)]
        self.protections = [e for e in hard if type(e.protection) in _BUILT_IN and e.covers is None]
        if any(isinstance(each.protection, MinRuntime) and each not in self.protections for each in hard):
            self.protections = []  # Nothing here could tell when a held job is next looked at.
        self._mirror, self._exposed = decider.mirror, Tally(cache.tree)
        self._terms: dict[Hashable, Sequence[float]] = {}
        self._until: dict[SimulatedJob, float] = {}
        self._ends: list[tuple[float, int, SimulatedJob, float]] = []
        """When each minimum running time ends, with the job and the start of that run."""
        self._serial = count()

    def shift(self, job: SimulatedJob, sign: int) -> None:
        """Add (+1) or remove (-1) a job that holds quota. 0 is for one that has begun to work or to drain."""
        if sign <= 0 and self._until.pop(job, None) is None:
            self._exposed.shift(job, -1)
        if sign < 0:
            return
        if job.evicted_at is None and (terms := self._terms_of(job)):
            self._until[job] = job.started + max(terms)
            for seconds in filter(math.isfinite, terms):
                heappush(self._ends, (job.started + seconds, next(self._serial), job, job.started))
        else:
            self._exposed.shift(job, +1)

    def exposed(self, now: float) -> Tally:
        """Return what the other jobs hold."""
        while self._ends:
            end, _, job, started = self._ends[0]
            is_current = job in self._until and job.started == started
            if is_current and end > now:
                break
            heappop(self._ends)
            if is_current and self._until[job] <= end:
                del self._until[job]
                self._exposed.shift(job, +1)
        return self._exposed

    def next_end(self, now: float) -> float:
        """Return when the next minimum running time ends."""
        self.exposed(now)
        return self._ends[0][0] if self._ends else math.inf

    def _terms_of(self, job: SimulatedJob) -> Sequence[float]:
        """Return for how long each protection covers a job from its start."""
        labels = (job.arrival.metadata or {}).get("labels", {}), job.arrival.pod_labels or {}
        key = job.shape, job.evictions, *(tuple(each.items()) for each in labels)
        if key not in self._terms:
            alone = self._mirror.alone(job)
            _, candidates = all_running(snapshot_of(alone), alone.now, {})
            bounds = (bound for each in self.protections for bound in bounds_of(each, candidates))
            self._terms[key] = [each.seconds_left(candidates).item() for each in bounds]
        return self._terms[key]
