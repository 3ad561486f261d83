"""This module says when each running Workload ends, under one outlook on what is only estimated."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import numpy as np

from reprieve.kueue.api.checkpoints import unsaved_s
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.timing.lengths import Length, began
from reprieve_models.explanations import Basis

STOPS_WITHIN_S = 900.0
"""A Workload that was evicted, or reached a limit, longer ago than this is stuck, and has no known end."""


class Ending(NamedTuple):
    """The Unix time at which a Workload gives up its quota, and how that is known."""

    time: float
    basis: Basis


NEVER = Ending(math.inf, "unknown")


class Outlook(NamedTuple):
    """One way in which the ends may turn out."""

    stretch: float = 1.0
    """The factor on the time that a job says it has left."""
    uses_limits: bool = True
    """Whether a job that has only a limit runs up to it. If not, it ends at once."""
    like_jobs: Callable[[Holding, float], float] = lambda holding, ran: math.inf
    """Guesses the whole running time of one that states none, from the seconds that it has run."""


class Ends:
    """The ends of one forward run. It remembers what an evicted Workload has saved, and used of its limit."""

    def __init__(self, length_of: Callable[[Holding], Length], outlook: Outlook) -> None:
        self._length_of, self._outlook = length_of, outlook
        self._work: dict[str, tuple[float, Basis]] = {}
        """The seconds of work that each has left when its run begins."""
        self._used: dict[str, float] = {}

    def of(self, holding: Holding, now: datetime) -> Ending:
        """Return the end of the run that a Workload is in."""
        length, since, moment = self._length_of(holding), began(holding.workload, now), now.timestamp()
        if holding.draining:
            evicted = holding.workload.condition("Evicted")
            when = ((evicted and evicted.last_transition_time) or now).timestamp()
            return Ending(moment, "eviction") if moment - when <= STOPS_WITHIN_S else NEVER
        working = since + holding.restart.warm_up_s
        if holding.name not in self._work:
            self._work[holding.name] = self._estimate(holding, length, since, moment)
        work, basis = self._work[holding.name]
        limits = [
            Ending(since + length.time_limit - self._used.get(holding.name, 0), "time-limit"),
            Ending(max(since, length.job_began) + length.deadline, "deadline"),
        ]
        limit = min(
            (each for each in limits if moment - STOPS_WITHIN_S <= each.time < math.inf), default=NEVER
        )
        if work == math.inf and limit is not NEVER and not self._outlook.uses_limits:
            return Ending(moment, limit.basis)
        end = Ending(working + work, basis) if working + work < limit.time else limit
        return end._replace(time=max(round(end.time, 3), moment))

    def _estimate(self, holding: Holding, length: Length, since: float, now: float) -> tuple[float, Basis]:
        """Take the first estimate that is for this run, and that the job has not outlived."""
        working = since + holding.restart.warm_up_s
        ran = max(now - working, 0)
        stated: list[tuple[float, Basis]] = [
            (length.reported_end - working if length.reported_at > since else math.inf, "own-estimate"),
            (length.expected, "annotation"),
        ]
        for seconds, basis in stated:
            if ran <= seconds < math.inf:
                return ran + (seconds - ran) * self._outlook.stretch, basis
        return self._outlook.like_jobs(holding, ran), "history"

    def note_eviction(self, holding: Holding, now: datetime) -> None:
        """It resumes from its last checkpoint, and all of this run counts against its time limit."""
        ran, restart = now.timestamp() - began(holding.workload, now), holding.restart
        self._used[holding.name] = self._used.get(holding.name, 0) + ran
        since_saved = max(now.timestamp() - holding.saved_at, 0)
        lost = unsaved_s(*(np.array([each]) for each in (since_saved, restart.interval_s, restart.warm_up_s)))
        if holding.name in self._work:
            work, basis = self._work[holding.name]
            self._work[holding.name] = work - max(ran - restart.warm_up_s - lost.item(), 0), basis
