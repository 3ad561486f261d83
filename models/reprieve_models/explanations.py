"""Why a workload waits, what would start it, and what a change of settings would do."""

from typing import Any, Literal

from pydantic import AwareDatetime, Field

from reprieve_models.plans import Notice, Plan, Result, Victim

Status = Literal["fits", "preempts", "missed", "behind", "blocked", "held", "running", "finished", "unknown"]
Role = Literal["owner", "admin"]


class Reason(Result):
    """One cause, in words. `details` has its numbers, a line for each flavor, queue or pod set."""

    code: str
    message: str
    details: list[str] = []


class Change(Result):
    code: str
    message: str


class Fix(Result):
    """Changes after which the stock scheduler starts the workload. It needs every one, in full."""

    by: Role = Field(description="owner, if the job's owner can make all the changes alone")
    changes: list[Change]
    objects: list[dict[str, Any]] = Field(description="The changed and the new manifests, whole")
    diff: str
    victims: list[Victim] = Field(description="Whom the scheduler then evicts")
    plan: Plan = Field(description="The greedy's answer with the objects in place")
    notes: list[str] = []


class VictimAccount(Result):
    """Why one running workload is taken or spared."""

    name: str
    chosen: bool = Field(description="The scheduler's own answer evicts it")
    message: str
    details: list[str] = []


class OutcomeChange(Result):
    """The scheduler's own answer for a workload. Null where it is not pending."""

    workload: str
    before: Plan | None
    after: Plan | None


class ProtectionChange(Result):
    """Running workloads that the same change makes harder, or easier, to evict."""

    change: Literal["gains", "loses"]
    queue: str
    workloads: list[str]
    message: str


class WhatIf(Result):
    schema_version: Literal[1] = 1
    diff: str
    pending: int = Field(description="How many pending workloads were compared")
    outcomes: list[OutcomeChange]
    protection: list[ProtectionChange]
    warnings: list[Notice] = []


class Explanation(Result):
    """docs/explain.md describes each field."""

    schema_version: Literal[1] = 1
    workload: str
    now: AwareDatetime
    scheduler: str
    status: Status
    summary: str
    reasons: list[Reason] = []
    blocking_rules: list[str] = Field([], description="The codes of the reasons that rule out every plan")
    scheduler_says: str | None = None
    disagreement: str | None = None
    settings: list[Notice] = Field([], description="Settings of its queue that cannot work as they read")
    fixes: list[Fix] = []
    victim: VictimAccount | None = None
    plan: Plan | None = Field(None, description="The optimum, with the greedy's answer as its baseline")
    what_if: WhatIf | None = Field(None, description="What `--overlay` changed")
    warnings: list[Notice] = []


class QuotaLine(Result):
    """One resource of a queue or cohort: millicores for CPU, bytes for memory, else whole units."""

    flavor: str | None = None
    resource: str
    quota: int = Field(description="Nominal quota with what its children share, or YuniKorn's guarantee")
    limit: int | None = Field(None, description="The most that its borrowing limit or its max allows")
    used: int
    borrowed: int
    lent: int
    reclaimable: int


class QueueNode(Result):
    name: str
    kind: Literal["Cohort", "ClusterQueue", "Queue"]
    running: int
    pending: int
    quotas: list[QuotaLine]
    findings: list[Notice] = []
    children: list["QueueNode"] = []


class QueueTree(Result):
    schema_version: Literal[1] = 1
    roots: list[QueueNode]
    warnings: list[Notice] = []
