"""The result of `explain`: why a workload waits, and what would start it."""

from typing import Any, Literal

from pydantic import AwareDatetime, Field

from reprieve_models.plans import Notice, Plan, Result, Victim
from reprieve_models.reviews import WhatIf

Status = Literal["fits", "preempts", "missed", "behind", "blocked", "held", "running", "finished", "unknown"]
Role = Literal["owner", "admin"]
Basis = Literal["time-limit", "deadline", "own-estimate", "annotation", "history", "eviction", "unknown"]


class Reason(Result):
    """One cause of a wait. `details` has its numbers, a line for each flavor, queue or pod set."""

    code: str
    message: str
    details: list[str] = []


class Change(Result):
    """One edit within a fix, as a code and in words."""

    code: str
    message: str


class Fix(Result):
    """A set of changes after which the scheduler, or a rescue, starts the workload. It needs every one."""

    by: Role = Field(description="owner, if the job's owner can make all the changes alone")
    changes: list[Change]
    objects: list[dict[str, Any]] = Field(description="The changed and the new manifests, whole")
    diff: str
    victims: list[Victim] = Field(description="Whom the scheduler then evicts")
    plan: Plan = Field(
        description="The greedy's answer with the objects in place, or ours for a protection or a rescue"
    )
    notes: list[str] = []


class VictimAccount(Result):
    """An account of why one running workload is evicted or spared."""

    name: str
    chosen: bool = Field(
        description="The scheduler's own answer evicts it, or ours if a protection bars that"
    )
    message: str
    details: list[str] = []


class End(Result):
    """The end of a workload that another one waits for."""

    workload: str
    at: AwareDatetime | None = None
    basis: Basis = "unknown"


class Start(Result):
    """When a waiting workload gets its quota, if no other arrives. docs/when.md describes each field."""

    expected: AwareDatetime | None = None
    earliest: AwareDatetime | None = None
    latest: AwareDatetime | None = None
    after: list[End] = Field(default=[], description="The ends that it waits for")
    message: str = ""
    details: list[str] = []


class Explanation(Result):
    """The result of `explain` for one workload. docs/explain.md describes each field."""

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
    start: Start = Start.model_construct()
    fixes: list[Fix] = []
    victim: VictimAccount | None = None
    plan: Plan | None = Field(None, description="The optimum, with the greedy's answer as its baseline")
    what_if: WhatIf | None = Field(None, description="What `--overlay` changed")
    warnings: list[Notice] = []


class Waiting(Result):
    """One line of a list of pending workloads."""

    workload: str
    queue: str = Field(description="Its ClusterQueue, or its YuniKorn queue")
    place: int | None = Field(description="In that queue's line, from 1. Null while it is out of line")
    status: Status
    cause: str
    start: AwareDatetime | None = Field(None, description="The expected one, if it is known")
