"""What a simulation returns. These shapes are stored by users: fields may be added, never changed."""

from typing import Literal

from pydantic import Field

from reprieve_models.plans import Notice, Result

Side = Literal["before", "after"]
"""Without the overlay, or with it."""

WaitGroup = Literal["top_priority", "within_nominal", "urgent", "gangs"]
"""A group whose waits are reported. Urgent jobs are in either of the first two. Gangs have several pods."""


class Figures(Result):
    """The outcome for a group of jobs. Delays are those of finished jobs, and null if there are none."""

    jobs: int
    unfinished: int
    evictions: int
    repeated_evictions: int = Field(description="Evictions of a job that had been evicted before")
    most_evictions: int = Field(description="Of any one job")
    useful_gpu_hours: float
    lost_gpu_hours: float = Field(description="Work done again, restarts and drains")
    mean_delay_s: float | None = Field(description="Delay is the time to finish, less the job's duration")
    median_delay_s: float | None
    p95_delay_s: float | None
    p99_delay_s: float | None
    lost_device_hours: float | None = Field(
        default=None, description="The same loss in true devices, unweighted"
    )
    withdrawn: int = Field(
        default=0, description="Those of the unfinished that were cancelled while they waited"
    )


class Waits(Result):
    """The waits from arrival to first start, for the jobs of a group that started."""

    jobs: int
    never_started: int
    mean_s: float | None
    p95_s: float | None
    p99_s: float | None
    longest_s: float | None


class HoldTotals(Result):
    """The totals of the times that patience held a job back before it evicted.

    A job that is held again after its own eviction counts twice.
    """

    count: int
    without_eviction: int = Field(description="Holds after which the job evicted nobody")
    total_s: float
    longest_s: float


class Tally(Result):
    """The state of a queue's jobs at the moment when the record of a history ended."""

    jobs: int
    started: int
    finished: int
    evictions: int
    mean_wait_s: float | None = Field(description="Until the first start, of those that started")


class DecisionTimes(Result):
    """The wall time of the calls to the policy. Nothing else differs when a run is repeated."""

    count: int
    mean_ms: float
    p99_ms: float
    most_ms: float


class Sample(Result):
    """A moment in a run. Evictions and lost work are totals so far."""

    time_s: float
    gpus_in_use: float
    waiting: int
    evictions: int
    lost_gpu_hours: float


class SimulatedRun(Figures):
    """The outcome of replaying the jobs under one policy, with one seed."""

    label: str = Field(description="The objective of the optimal policy, or else the policy")
    policy: str
    objective: str | None
    seed: int
    side: Side
    used_gpu_hours: float = Field(description="All quota held, which is the useful and the lost together")
    quota_gpus: float
    utilisation: float | None = Field(description="The part of the GPU quota held, until the last arrival")
    end_s: float = Field(description="When the last job ended")
    decision_times: DecisionTimes
    by_priority: dict[int, Figures]
    by_queue: dict[str, Figures]
    unfinished_jobs: list[str]
    timeline: list[Sample]
    patience: bool = False
    overlay: str | None = Field(default=None, description="Which one, if the side is `after`")
    holds: HoldTotals | None = None
    waits: dict[WaitGroup, Waits] = {}
    rescues: int = Field(default=0, description="Starts of jobs that Kueue found no way to start")
    rescue_evictions: int = Field(default=0, description="Those of the evictions that were made for a rescue")
    moves: int = Field(default=0, description="Those of them whose victim was to start again on other nodes")
    lost_moves: int = Field(default=0, description="Moves whose new place a newcomer took first")
    at_end_of_record: dict[str, Tally] | None = Field(default=None, description="To set beside `recorded`")


class Difference(Result):
    """One figure in two sets of runs, which are paired by seed."""

    base: float | None = Field(description="The mean over the runs that are compared against")
    value: float | None
    change: float | None = Field(description="-0.25 is a quarter less. Null if the base is 0")
    interval: tuple[float, float] | None = Field(description="95% confidence, if seeds differ")
    clear: bool | None = Field(
        default=None, description="Whether the seeds rule out chance. Null with one seed, or alike ones"
    )
    seeds_alike: bool = Field(default=False, description="The seeds changed nothing, so they count as one")


class Comparison(Result):
    """A comparison of a policy with the greedy, or with itself before the overlay."""

    label: str
    side: Side
    against: Literal["greedy", "before"]
    queue: str | None = Field(description="Null is the whole cluster")
    figures: dict[str, Difference]
    overlay: str | None = None


class QueueChange(Result):
    """A figure of one queue that moved clearly or, with one seed, seemed to."""

    queue: str
    figure: str
    difference: Difference


class PriorityChange(Result):
    """A figure of the jobs of one priority that moved clearly or, with one seed, seemed to."""

    priority: int
    figure: str
    difference: Difference


class Standing(Result):
    """One place in a ranking: a policy under an overlay.

    Its winners and losers are against the greedy, or against no overlay.
    """

    label: str
    overlay: str | None
    value: float | None
    behind_first: Difference | None
    winners: list[QueueChange]
    losers: list[QueueChange]
    priority_winners: list[PriorityChange] = []
    priority_losers: list[PriorityChange] = []


class Ranking(Result):
    """A ranking of the policies under one overlay, or of the overlays under one policy, best first."""

    among: Literal["policies", "overlays"]
    by: str = Field(description="The figure that decides, after the count of unfinished jobs")
    standings: list[Standing]


class SimulationReport(Result):
    """The result of `simulate`. docs/simulate.md describes each field."""

    schema_version: Literal[1] = 1
    scheduler: str
    source: str
    assumptions: list[Notice]
    warnings: list[Notice]
    runs: list[SimulatedRun]
    comparisons: list[Comparison]
    rankings: list[Ranking] = []
    recorded: dict[str, Tally] | None = Field(default=None, description="What really happened, in a history")
    checkpoint_s: float | None = Field(default=None, description="The interval that was assumed, if any")
    restart_s: float = Field(default=0.0, description="The time to resume that was assumed")
    assumed_costs: str = Field(default="", description="Those two in a sentence. Empty in older reports")
