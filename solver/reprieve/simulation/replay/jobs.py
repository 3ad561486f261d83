"""This module follows a job through a replay: what it has done, saved and lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reprieve.kueue.cache.holdings import Pair
from reprieve.placement.layout import LeafRequest
from reprieve.simulation.replay.shapes import Assignment, JobShape
from reprieve.simulation.scenario import Arrival


@dataclass(eq=False, slots=True)
class SimulatedJob:
    """This is the changing state of one job in a replay.

    Times are in seconds.
    """

    arrival: Arrival
    shape: JobShape
    rank: tuple[int, float, str]
    """Its place in its queue: by priority, then by age. An eviction does not change it."""
    assignment: Assignment | None = None
    """Set while it holds quota."""
    started: float = 0.0
    warm_up: float = 0.0
    """The restart that the current run begins with."""
    evicted_at: float | None = None
    """Set while it drains."""
    makes_way: bool = False
    """Set while it drains for a rescue."""
    destination: Assignment | None = None
    """Set while it is being moved."""
    evictions: int = 0
    moves: int = 0
    """Those of its evictions that were moves."""
    saved: float = 0.0
    lost: float = 0.0
    finished_at: float | None = None
    first_started: float | None = None
    queued_at: float = 0.0
    """When it last joined its queue."""
    reminded_at: float = 0.0
    """The last time for which a look at its hold was asked."""
    within_nominal: bool = False
    """When it came, all the unfinished jobs of its queue fitted within the nominal quota."""
    withdrawn: bool = False
    evicted_when: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.arrival.key

    @property
    def queue(self) -> str:
        return self.shape.queue

    @property
    def usage(self) -> Mapping[Pair, int]:
        return self.assignment.usage if self.assignment else {}

    @property
    def on_nodes(self) -> Sequence[LeafRequest]:
        return self.assignment.on_nodes if self.assignment else ()

    def admit(self, now: float, assignment: Assignment) -> None:
        self.assignment, self.started = assignment, now
        self.warm_up = self.arrival.restart if self.evictions else 0.0

    def begin(self, now: float) -> float:
        """Start its pods. Return when it will finish, if it is left alone."""
        self.started = now
        self.first_started = now if self.first_started is None else self.first_started
        return now + self.warm_up + self.arrival.duration - self.saved

    def evict(self, now: float) -> float:
        """Return the time that this run has wasted by the end of the drain."""
        kept = self.kept(now)
        wasted = now - self.started - kept + self.arrival.drain
        self.saved, self.lost = self.saved + kept, self.lost + wasted
        self.evicted_at, self.evictions = now, self.evictions + 1
        self.evicted_when.append(now)
        return wasted

    def finish(self, now: float) -> None:
        self.saved, self.lost, self.finished_at = self.arrival.duration, self.lost + self.warm_up, now

    def kept(self, now: float) -> float:
        """Return the work of this run that is saved. Checkpoints come at whole intervals of work."""
        worked, interval = now - self.started - self.warm_up, self.arrival.checkpoint
        if worked < interval:
            return 0.0
        return worked - worked % interval if interval else worked


class Nominee(NamedTuple):
    """This is a queue's head with the flavors and victims that it would take, as from Kueue's `nominate`."""

    job: SimulatedJob
    assignment: Assignment
    victims: Sequence[SimulatedJob] = ()
    is_ours: bool = False
    """Whether the controller evicts them, and not Kueue."""
