"""Declares the options that `simulate` and `assess` share: which jobs to replay, how, and where."""

from dataclasses import dataclass
from typing import Annotated

from reprieve.cli.arguments import Checkpoint, Restart, Weights, option, parse_weights
from reprieve.cli.workers import Exclude, Jobs, Scheduler
from reprieve.simulation.experiment import ReplaySettings
from reprieve.simulation.run import MOST_SEEDS, settings_of

JOB_FILES = (
    "A CSV of jobs or Slurm's sacct export, and the manifests of its queues; "
    "the ITP or Alibaba trace; or a history as `audit` takes it."
)


@dataclass(frozen=True)
class ReplayOptions:
    """The options of a replay, as they were given."""

    form: Annotated[str, option("FORMAT", "auto, csv, sacct, itp, alibaba or history.", "--format")] = "auto"
    checkpoint: Checkpoint = "1h"
    drain: Annotated[
        str | None, option("TIME", "How long a victim keeps its quota. [default: as recorded, or 0s]")
    ] = None
    restart: Restart = "0s"
    days: Annotated[float | None, option("N", "Only the jobs that arrive in this many days.")] = None
    from_day: Annotated[float | None, option("N", "Skip this many days of the input.")] = None
    load: Annotated[
        float | None, option("RATIO", "Mean demand over quota, where queues are assumed. [default: 0.85]")
    ] = None
    copies: Annotated[
        int, option("N", "Lay N copies of the jobs over one another, for N times the demand.")
    ] = 1
    priorities: Annotated[
        str, option("HOW", "auto: the input's own, or else drawn. equal: the same for every job.")
    ] = "auto"
    seed: Annotated[int, option("N", "The first seed.", min=0)] = 0
    seeds: Annotated[
        int, option("N", "How many seeds. Two or more give intervals.", min=1, max=MOST_SEEDS)
    ] = 1
    exclude: Exclude = None
    weights: Weights = None
    time_limit: Annotated[float, option("SECONDS", "The time for each decision.", min=0)] = 10.0
    jobs: Jobs = None
    scheduler: Scheduler = None

    @property
    def settings(self) -> ReplaySettings:
        costs = self.checkpoint, self.drain, self.restart, parse_weights(self.weights)
        return settings_of(self.from_day, self.days, self.load, *costs, self.copies, self.priorities)

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)
