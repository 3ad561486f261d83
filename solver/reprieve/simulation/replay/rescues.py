"""This module looks for jobs that Kueue finds no way to start, and asks the controller's code about each."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from reprieve.cluster import Cluster
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.attempt import STAMP_S, Attempt
from reprieve.kueue.request.movers import move_interval_s
from reprieve.kueue.rescuing import room
from reprieve.kueue.rescuing.judging import RescueAnswer
from reprieve.kueue.rescuing.turns import next_in_line
from reprieve.patience import RECHECK_S
from reprieve.simulation.replay.cache import FitBounds
from reprieve.simulation.replay.contenders import Decider
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.replay.shapes import JobShape
from reprieve.simulation.scenario import snapshot_of
from reprieve_models import Plan


@dataclass
class RescueLog:
    """This counts the rescues of a replay. Its fields are those of `SimulatedRun`."""

    rescues: int = 0
    rescue_evictions: int = 0
    moves: int = 0
    lost_moves: int = 0

    def note(self, evictions: int, moves: int) -> None:
        self.rescues += 1
        self.rescue_evictions += evictions
        self.moves += moves


class Scout:
    """This finds the next job to rescue, as the controller's scout does.

    The controller judges every waiting job again each `RECHECK_S`. A replay does so only when quota has
    changed hands, or when time alone may have changed the answer.
    """

    def __init__(
        self, decider: Decider, snapshot: Snapshot, running: Collection[SimulatedJob], short_cuts: bool
    ) -> None:
        self._decider, self._running, self._short_cuts = decider, running, short_cuts
        modes = {name: decider.judging.rescue_in(snapshot, name) for name in snapshot.forest.queues}
        looks = decider.contender.as_controller or decider.contender.watches
        self.modes = {name: mode for name, mode in modes.items() if looks and mode != "Never"}
        """The queues that have a rescue, and which."""
        self.rests: dict[JobShape, float] = {}
        """The shapes that have been judged, and until when the answer stands if no quota changes hands."""

    def find(
        self, blocked: Iterable[tuple[SimulatedJob, FitBounds]], waiting: Iterable[SimulatedJob], now: float
    ) -> tuple[SimulatedJob, Plan] | None:
        """Return the first of the `blocked` jobs that is rescued now. `waiting` are all that Kueue knows."""
        if not (hopeful := {job.name: job for job in self._hopeful(blocked, now)}):
            return None
        self._decider.mirror.line = set(waiting)
        cluster, moving = self._ground(now)
        for request in next_in_line(snapshot_of(cluster), cluster.now, self._decider.judging):
            if job := hopeful.pop(request.workload.key, None):
                attempt = Attempt(cluster, job.name, self._decider.judging, moving)
                answer = self._decider.rescue(attempt, now)
                if answer.kind == "rescue" and answer.plan:
                    return job, answer.plan
                if answer.kind == "wait":
                    hopeful = {name: each for name, each in hopeful.items() if each.queue != job.queue}
                else:
                    self.rests[job.shape] = now + self._stands_for(answer, attempt, now)
            if not hopeful:
                break
        return None

    def next_look(self, now: float) -> float:
        """Return when time alone may next bring a rescue."""
        return min([*(each for each in self.rests.values() if each > now), self._decider.limit_eases_at(now)])

    def has_place(self, job: SimulatedJob, now: float) -> bool:
        """Whether a moved job that has stopped can have its new place, once the other victims have left."""
        leaving = [each.name for each in self._running if each.makes_way]
        cluster = room.without(self._decider.mirror.cluster(now, job), leaving)
        return job.destination is not None and not room.why_no_room(cluster, job.name, job.destination.place)

    def _hopeful(
        self, blocked: Iterable[tuple[SimulatedJob, FitBounds]], now: float
    ) -> Iterator[SimulatedJob]:
        for job, bounds in blocked:
            if job.queue in self.modes and self.rests.get(job.shape, now) <= now:
                may_move = self.modes[job.queue] == "Move" and bounds.might_move()
                if self._short_cuts and not may_move and bounds.is_hopeless() and not self._moving():
                    self.rests[job.shape] = math.inf
                else:
                    yield job

    def _moving(self) -> list[str]:
        return [each.name for each in self._running if each.destination]

    def _ground(self, now: float) -> tuple[Cluster, Collection[str]]:
        """Return the cluster once the moves under way are done, and those jobs, which cannot be victims."""
        cluster, moving = self._decider.mirror.cluster(now), self._moving()
        cluster = room.with_moves_done(cluster, moving) if moving else cluster
        return cluster, list(filter(snapshot_of(cluster).holding, moving))

    def _stands_for(self, answer: RescueAnswer, attempt: Attempt, now: float) -> float:
        """Return the seconds until a job that is not rescued now may be, if no quota changes hands."""
        if answer.advice:
            left = (answer.advice.not_before - attempt.cluster.now).total_seconds()
            return min(max(left, STAMP_S), RECHECK_S)
        limits = attempt.state.snapshot.policies.rescue_limits(attempt.request.queue.name)
        saves = (0 < each.arrival.checkpoint < math.inf for each in self._running)
        if limits.max_lost_work is not None and any(saves):
            return RECHECK_S
        ends = (each.started + move_interval_s(limits) - now for each in self._running if each.moves)
        return min([attempt.next_end_s, *(each for each in ends if each >= 0)]) + STAMP_S
