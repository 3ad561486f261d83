"""What `assess` returns. These shapes are stored by users: fields may be added, never changed."""

from typing import Any, Literal

from pydantic import Field

from reprieve_models.plans import Notice, Result
from reprieve_models.simulations import Difference

Conclusion = Literal["worth-it", "settings", "not-worth-it", "too-little-history"]
"""With `settings`, a change to Kueue's own settings does as well as our controller."""


class Harm(Result):
    """What one option does to the jobs of one part of the history, as a mean over the seeds."""

    evictions: float
    lost_gpu_hours: float
    harm: float = Field(description="The lost GPU-hours, and one more for each eviction")
    wait_s: float = Field(description="Until the first start of a job within quota, at the 95th percentile")
    top_wait_s: float = Field(description="The same for the top priority. It is 0 if priorities are equal")
    mean_delay_s: float
    unfinished: float
    longest_wait_s: float = Field(default=0.0, description="The longest of the waits behind `wait_s`")


class AssessedOption(Result):
    """One thing that an operator could do: nothing, apply a PreemptionPolicy, or change Kueue's settings."""

    name: str
    kind: Literal["kueue", "policy", "settings", "quotas"]
    earlier: Harm | None
    later: Harm | None = Field(description="Only the options that came near to being recommended have it")
    whole_wait_s: float = Field(
        description="The wait within quota at p95, over all the parts that were tried"
    )


class Today(Result):
    """What preemption costs under Kueue alone, in the part of the history that is reported on."""

    evictions: float
    lost_gpu_hours: float
    useful_gpu_hours: float
    share_of_useful_work: float
    cost: float | None = Field(description="The lost GPU-hours at the given price")
    stuck_jobs: float = Field(description="Those that Kueue left waiting while a rescue could start them")
    stuck_s: float = Field(description="How long they went on waiting, added up")


class Payer(Result):
    """A queue or a priority whose jobs are delayed more under an option than under Kueue alone."""

    group: Literal["queue", "priority"]
    name: str
    mean_delay_s: Difference


class Recommendation(Result):
    """An option that is worth taking, with what it changes in the later part of the history."""

    name: str
    objects: list[dict[str, Any]] = Field(description="PreemptionPolicies. A change of settings has none")
    commands: list[str] = Field(description="Shell commands that put it in force")
    changes: dict[str, Difference] = Field(description="Intervals are over periods of the later part")
    is_sure: bool = Field(description="Whether the periods rule out that the fall in harm is chance")
    saved_gpu_hours: float
    saved_cost: float | None
    payers: list[Payer]


class Chargeback(Result):
    """One team's GPU-hours under today's quotas, over the whole history."""

    queue: str
    used: float
    borrowed: float
    lent: float
    lost: float


class QuotaChange(Result):
    """The proposed quota of one queue in one flavor and resource, as Kubernetes quantities."""

    queue: str
    flavor: str
    resource: str
    before: str
    nominal_quota: str
    lending_limit: str | None


class QuotaProposal(Result):
    """Quotas that fit the earlier part of the history, and how they do in the later part."""

    changes: list[QuotaChange]
    objects: list[dict[str, Any]] = Field(description="The changed ClusterQueues, as an overlay")
    before: Harm
    after: Harm
    is_better: bool
    unproven_before: int = Field(description="The guarantees that `review` does not prove")
    unproven_after: int


class Assessment(Result):
    """The result of `assess`. docs/assess.md describes each field."""

    schema_version: Literal[1] = 1
    source: str
    verdict: Conclusion
    headline: str
    assumes: str = Field(description="What is assumed of checkpoints and restarts")
    jobs: int
    earlier_s: float = Field(description="The length of the part on which an option is chosen, or 0")
    later_s: float = Field(description="The length of the part that is reported on")
    max_wait_s: float
    today: Today
    recorded_evictions: int | None = Field(description="What a history really had, from start to end")
    recommended: Recommendation | None = None
    settings: list[Recommendation] = Field(default=[], description="The changes to Kueue that do as well")
    options: list[AssessedOption]
    chargeback: list[Chargeback] = []
    quotas: QuotaProposal | None = None
    assumptions: list[Notice]
    warnings: list[Notice]
