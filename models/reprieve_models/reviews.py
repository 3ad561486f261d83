"""What queues are promised, what they use, and what a change of settings does. See docs/review.md."""

from typing import Any, Literal

from pydantic import Field, SkipValidation

from reprieve_models.plans import Notice, Plan, Result

Argument = Literal["nothing-promised", "never-lent", "reclaimed", "searched"]


class Obstacle(Result):
    """One reason why a guarantee does not hold."""

    code: str
    message: str
    condition: str | None = Field(default=None, description='Such as "only against lower priorities"')
    remedy: str | None = Field(default=None, description="Null where no setting of the queue removes it")
    policy: str | None = Field(default=None, description="The PreemptionPolicy that makes it, if one does")
    protection: dict[str, Any] | None = Field(default=None, description="That policy's entry, as written")
    inherent: bool = Field(default=False, description="It lies in how the scheduler works, not in a setting")

    def __hash__(self) -> int:
        return hash((self.code, self.message))


class Counterexample(Result):
    """A whole cluster in which a job within its idle queue's quota stays pending, or a rule evicts a job."""

    objects: SkipValidation[list[dict[str, Any]]]
    workload: str
    story: str
    victim: str | None = Field(default=None, description="The job that `workload` evicts by a rule, if any")
    needs_history: bool = Field(default=False, description="Submitting the running jobs gives another state")


class Loop(Result):
    """Two jobs that evict each other for ever. In each list, the job that evicts first comes first."""

    queues: list[str]
    by: list[str] = Field(description="The rule or the policy by which each evicts the other")
    counterexample: Counterexample


class LoopCheck(Result):
    """The verdict on whether the rules of PreemptionConfigs let two jobs evict each other for ever."""

    possible: bool | None = Field(description="False is a proof. Null: neither proven nor refuted")
    loops: list[Loop] = []
    unsettled: list[str] = Field(default=[], description="The rules that are neither in a loop nor cleared")


class Guarantee(Result):
    """The verdict on whether a queue can always get its quota of one resource.

    Amounts are millicores for CPU, bytes for memory, else whole units.
    """

    queue: str
    flavor: str | None = None
    resource: str
    nominal: int
    most: int | None = Field(description="What it could use in an empty cluster. Null: only nodes limit it")
    sure: int = Field(description="What it is proven to get back, whatever the others run")
    holds: bool | None = Field(description="Null: neither proven nor refuted")
    proof: Argument | None = None
    obstacles: list[Obstacle] = []
    counterexample: Counterexample | None = None

    @property
    def faults(self) -> set[str]:
        """The codes of the obstacles that settings cause, as opposed to those inherent in the scheduler."""
        return {each.code for each in self.obstacles if not each.inherent}


class GuaranteeChange(Result):
    """A guarantee that a change of settings strengthens or weakens.

    `before` is null for a guarantee that is new, and `after` for one that is deleted.
    """

    queue: str
    flavor: str | None = None
    resource: str
    change: Literal["gains", "loses"]
    newly_broken: bool
    message: str
    before: Guarantee | None
    after: Guarantee | None


class ObjectChange(Result):
    """An object that a change of settings adds, edits or deletes."""

    object: str = Field(description="The kind and the name")
    change: Literal["added", "changed", "deleted"]


class OutcomeChange(Result):
    """A workload for which the scheduler's own answer changes. A side is null if it is not pending."""

    workload: str
    before: Plan | None
    after: Plan | None


class ProtectionChange(Result):
    """Running workloads that the same change makes harder, or easier, to evict."""

    change: Literal["gains", "loses"]
    queue: str
    workloads: list[str]
    message: str


class RunningChange(Result):
    """Running workloads that the change itself evicts, or leaves without a queue or above its limit."""

    change: Literal["evicted", "orphaned", "above-limit"]
    queue: str
    workloads: list[str]
    message: str


class WhatIf(Result):
    """The effects of a change of settings on pending workloads, running ones and guarantees."""

    schema_version: Literal[1] = 1
    diff: str
    pending: int = Field(description="How many pending workloads were compared")
    outcomes: list[OutcomeChange]
    protection: list[ProtectionChange]
    running: list[RunningChange] = []
    guarantees: list[GuaranteeChange] = []
    objects: list[ObjectChange] = []
    warnings: list[Notice] = []


class Rejection(Result):
    """A field of an object that the scheduler's validation refuses."""

    file: str
    object: str
    field: str
    message: str
    is_reviewed: bool = Field(
        default=True, description="False if the object could not be read, and is left out"
    )


class Review(Result):
    """The result of `review`: which guarantees hold, and which settings are refused or cannot work."""

    schema_version: Literal[1] = 1
    scheduler: str
    guarantees: list[Guarantee]
    rejections: list[Rejection] = []
    settings: list[Notice] = Field(default=[], description="Those that cannot work as they read")
    loops: LoopCheck | None = Field(default=None, description="Null if no queue has a PreemptionConfig")
    changes: WhatIf | None = Field(default=None, description="What differs from the base, if there is one")
    warnings: list[Notice] = []


class QuotaLine(Result):
    """One resource of a queue or cohort: millicores for CPU, bytes for memory, else whole units."""

    flavor: str | None = None
    resource: str
    quota: int = Field(description="Nominal quota with what its children share, or YuniKorn's guarantee")
    limit: int | None = Field(default=None, description="The most that its borrowing limit or its max allows")
    used: int
    borrowed: int
    lent: int
    reclaimable: int
    sure: int | None = Field(default=None, description="The review's figure. Null for a cohort")


class QueueNode(Result):
    """A queue or a cohort in the result of `tree`, with its quotas and its children."""

    name: str
    kind: Literal["Cohort", "ClusterQueue", "Queue"]
    running: int
    pending: int
    quotas: list[QuotaLine]
    findings: list[Notice] = []
    obstacles: list[Obstacle] = Field(default=[], description="Why it is not sure of all its quota")
    children: list["QueueNode"] = []


class QueueTree(Result):
    """The result of `tree`: every queue and cohort, with what it is promised and what it uses."""

    schema_version: Literal[1] = 1
    roots: list[QueueNode]
    warnings: list[Notice] = []
