"""This module replays options on a part of the history, and measures what each does to that part's jobs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from reprieve.common.fanout import Progress, Workers
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.judging.options import DEFAULT_OBJECTIVE
from reprieve.simulation.assessing.options import KUEUE, Option
from reprieve.simulation.experiment import Experiment
from reprieve.simulation.replay.cache import FitBounds
from reprieve.simulation.replay.contenders import GREEDY, contenders_of
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.replay.scheduler import Scheduler
from reprieve.simulation.replay.shapes import Assignment
from reprieve.simulation.report.figures import figures_of, first_waits, grouped, waits_of, warnings_of
from reprieve.simulation.scenario import Scenario
from reprieve_models import Notice, Plan
from reprieve_models.assessments import Harm
from reprieve_models.simulations import Figures

PERIODS = 5
"""The number of periods into which a part is cut, to tell a saving from chance."""
EVICTION_COST = 1.0
"""The GPU-hours of harm in an eviction itself, as in patience and in the measure `toll`."""

Group = tuple[Literal["queue", "priority"], str] | None
"""The jobs of one queue or of one priority. None is all jobs."""


class Part(NamedTuple):
    """The jobs that arrive from one time to before another, in seconds from the start of the history."""

    start: float = 0.0
    end: float = math.inf

    def of(self, scenario: Scenario) -> Scenario:
        """The earlier jobs that would still run at its start come too, so that it finds a busy cluster."""
        arrivals = [
            e for e in scenario.arrivals if self.start <= e.submitted + e.duration and e.submitted < self.end
        ]
        return replace(scenario, arrivals=arrivals)


class Shift(NamedTuple):
    """A queue's usage goes up or down by what one job holds."""

    time: float
    queue: str
    usage: Mapping[Pair, int]
    sign: int


class WatchedReplay(Replay):
    """A replay of Kueue alone that notes each queue's usage, and the jobs that a rescue could start."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario, replace(GREEDY, rescue="Move", watches=True))
        self.shifts: list[Shift] = []
        self.demand: list[Shift] = []
        """The shifts that there would have been if every job had started at once, and run to its end."""
        self.harms: list[tuple[float, float]] = []
        """The time and the harm of each eviction."""
        self.stuck_s: dict[SimulatedJob, float] = {}
        self._stuck_since: dict[SimulatedJob, float] = {}

    def run(self, progress: Callable[[float], None] = lambda part: None) -> None:
        super().run(progress)
        for job in list(self._stuck_since):
            self._unstick(job)

    def evict(self, job: SimulatedJob) -> None:
        lost = self.meter.lost
        super().evict(job)
        self.harms.append((self.now, EVICTION_COST + (self.meter.lost - lost) / 3600))

    def _blocked(self, schedulers: Iterable[Scheduler]) -> Iterator[tuple[SimulatedJob, FitBounds]]:
        return (each for each in super()._blocked(schedulers) if each[0] not in self._stuck_since)

    def _rescue(self, job: SimulatedJob, plan: Plan) -> None:
        self._stuck_since[job] = self.now

    def _unstick(self, job: SimulatedJob) -> None:
        if (since := self._stuck_since.pop(job, None)) is not None:
            until = min(self.now, max(since, job.arrival.withdrawn))
            self.stuck_s[job] = self.stuck_s.get(job, 0.0) + until - since

    def _hold_quota(self, job: SimulatedJob, assignment: Assignment) -> None:
        self._unstick(job)
        super()._hold_quota(job, assignment)
        if not job.evictions:
            came = Shift(job.arrival.submitted, job.queue, job.usage, +1)
            self.demand += came, came._replace(time=came.time + job.arrival.duration, sign=-1)

    def _shift(self, job: SimulatedJob, sign: int) -> None:
        if sign:
            self.shifts.append(Shift(self.now, job.queue, job.usage, sign))
        super()._shift(job, sign)


class Trial(NamedTuple):
    """The figures of one replay."""

    total: Figures
    periods: Sequence[Mapping[Group, Figures]]
    waits: Sequence[float]
    """Those of the jobs within quota."""
    top_wait_s: float
    useful_gpu_hours: float
    stuck_s: Sequence[float]
    shifts: Sequence[Shift]
    demand: Sequence[Shift]
    harms: Sequence[tuple[float, float]]
    warnings: Sequence[Notice]


@dataclass(frozen=True)
class Tried:
    """The replays of one option on one part, one for each seed."""

    option: Option
    trials: Sequence[Trial]

    def mean(self, figure: Callable[[Trial], float | None]) -> float:
        return fmean(figure(each) or 0 for each in self.trials)

    @property
    def harm(self) -> Harm:
        return Harm(
            evictions=self.mean(lambda each: each.total.evictions),
            lost_gpu_hours=self.mean(lambda each: each.total.lost_gpu_hours),
            harm=self.mean(lambda each: harm_of(each.total)),
            wait_s=wait_in(self),
            top_wait_s=self.mean(lambda each: each.top_wait_s),
            mean_delay_s=self.mean(lambda each: each.total.mean_delay_s),
            unfinished=self.mean(lambda each: each.total.unfinished - each.total.withdrawn),
            longest_wait_s=self.mean(lambda each: max(each.waits, default=0.0)),
        )

    @property
    def groups(self) -> list[Group]:
        return list(dict.fromkeys(group for each in self.trials for one in each.periods for group in one))

    def by_period(self, group: Group, figure: Callable[[Figures], float]) -> list[float]:
        """Return a figure that adds up over jobs, for each period, as a mean over the seeds."""
        return [
            fmean(figure(one[group]) if group in one else 0.0 for one in seeds)
            for seeds in zip(*(each.periods for each in self.trials), strict=True)
        ]


def wait_in(*parts: Tried) -> float:
    """Return the 95th percentile of the waits within quota in all these parts, as a mean over the seeds."""
    pooled = (
        [wait for each in seed for wait in each.waits]
        for seed in zip(*(e.trials for e in parts), strict=True)
    )
    return fmean(np.percentile(waits or [0], 95) for waits in pooled)


def harm_of(figures: Figures) -> float:
    return figures.lost_gpu_hours + EVICTION_COST * figures.evictions


@dataclass
class Bench:
    """The place where options are tried. It remembers all that it has tried."""

    experiment: Experiment
    seeds: Sequence[int]
    time_limit: float
    workers: Workers
    progress: Progress | None

    def __post_init__(self) -> None:
        self.done: dict[tuple[str, Part], Tried] = {}

    def tried(self, *wanted: tuple[Option, Part]) -> list[Tried]:
        new = [(option, part) for option, part in wanted if (option.name, part) not in self.done]
        work = [
            partial(_trial, self.experiment, *e, seed, self.time_limit) for e in new for seed in self.seeds
        ]
        results = iter(self.workers.watched(work, self.progress))
        for option, part in new:
            self.done[option.name, part] = Tried(option, [next(results) for _ in self.seeds])
        return [self.done[option.name, part] for option, part in wanted]


def _trial(
    experiment: Experiment, option: Option, part: Part, seed: int, time_limit: float, progress: Progress
) -> Trial:
    scenario = option.applied_to(part.of(experiment.scenario(seed)))
    controller = contenders_of((), (), time_limit=time_limit)[-1].governed([DEFAULT_OBJECTIVE])
    watched = WatchedReplay(scenario) if option == KUEUE else None
    replay = watched or Replay(scenario, controller if option.kind == "policy" else GREEDY)
    replay.run(progress)
    own = [job for job in replay.jobs if job.arrival.submitted >= part.start]
    top = [job for job in own if job.shape.priority >= replay.top]
    return Trial(
        total=Figures(**figures_of(replay.jobs)),
        periods=[_by_group(each) for each in _periods(replay.jobs, len(own))],
        waits=first_waits([job for job in own if job.within_nominal]),
        top_wait_s=waits_of(top if len(top) < len(own) else []).p95_s or 0.0,
        useful_gpu_hours=figures_of(own)["useful_gpu_hours"],
        stuck_s=[each for each in watched.stuck_s.values() if each] if watched else [],
        shifts=watched.shifts if watched else [],
        demand=sorted(watched.demand, key=lambda each: each.time) if watched else [],
        harms=watched.harms if watched else [],
        warnings=list(warnings_of(replay)),
    )


def _periods(jobs: Sequence[SimulatedJob], own: int) -> Iterator[Sequence[SimulatedJob]]:
    """Cut the last `own` jobs into periods with as many arrivals each. Those before join the first."""
    ends = [len(jobs) - own + own * index // PERIODS for index in range(1, PERIODS + 1)]
    return (jobs[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _by_group(jobs: Sequence[SimulatedJob]) -> dict[Group, Figures]:
    found: dict[Group, Figures] = {None: Figures(**figures_of(jobs))}
    for priority, each in grouped(jobs, lambda job: job.shape.priority).items():
        found["priority", str(priority)] = each
    for queue, each in grouped(jobs, lambda job: job.queue).items():
        found["queue", queue] = each
    return found
