"""A plan to empty nodes, to bring a queue within a quota, or to make room for a gang. See docs/drain.md."""

from typing import Literal

from pydantic import AwareDatetime, Field

from reprieve_models.plans import Flavors, Notice, Placement, Proof, Result, Violation

FateState = Literal["started", "waits", "finished", "stopping", "spared", "protected", "not-evicted"]


class Restart(Result):
    """What the stock scheduler does with a victim that is submitted again."""

    outcome: Literal["starts", "preempts", "unschedulable", "waits", "unknown"]
    flavors: Flavors = {}
    nodes: list[str] = Field(
        default=[], description="Or domains, where the topology does not go down to nodes"
    )
    evicts: list[str] = []


class Displaced(Result):
    """A running workload that a drain evicts, with what it loses and what becomes of it."""

    name: str
    queue: str
    priority: int
    nodes: list[str] = Field(description="Those of the drained nodes that it is on")
    already_evicted: bool
    gpus: float = Field(description="True devices, on all its nodes")
    running_s: float
    lost_s: float = Field(description="Seconds since its start or its last checkpoint, and to resume")
    lost_gpu_hours: float = Field(description="Of true devices")
    restart: Restart
    evict_at: AwareDatetime | None = Field(
        default=None, description="With patience, when it goes at the latest"
    )
    waits_for: Literal["checkpoint", "finish"] | None = Field(
        default=None, description="What patience hopes for"
    )


class QuotaTarget(Result):
    """A quota that a drain brings a queue within.

    Amounts are millicores for CPU, bytes for memory, else whole units. With no flavor, they cover all.
    """

    queue: str
    flavor: str | None
    resource: str
    quota: int
    used: int
    used_after: int


class Fate(Result):
    """What has become of one workload of a drain that was carried out."""

    name: str
    evicted: bool = Field(description="By this drain")
    state: FateState
    flavors: list[str] = []
    nodes: list[str] = []


class Execution(Result):
    """What happened when a drain was carried out."""

    outcome: Literal["done", "incomplete"]
    began: AwareDatetime
    ended: AwareDatetime
    workloads: list[Fate]
    left: list[str] = Field(
        description="Workloads and stopping pods on the nodes, queues over quota, or a gang that waits"
    )
    other_pods: list[str] = Field(description="Still on the nodes, and not the scheduler's")


class Drain(Result):
    """The result of `drain`: which nodes to empty, or which quota to reach, and whom that evicts."""

    schema_version: Literal[1] = 1
    now: AwareDatetime
    scheduler: str
    outcome: Literal["planned", "blocked", "unknown"]
    level: str | None = Field(default=None, description="The node label whose values were chosen among")
    domains: list[str] = []
    nodes: list[str] = []
    quotas: list[QuotaTarget] = []
    workload: str | None = Field(default=None, description="The pending workload that room is made for")
    flavors: Flavors = Field(default={}, description="That workload's, like its counts and its placement")
    counts: dict[str, int] = {}
    placement: Placement | None = None
    victims: list[Displaced] = []
    other_pods: list[str] = Field(default=[], description="On the nodes, and not the scheduler's")
    objective: list[str] = []
    measures: dict[str, int | float | None] = {}
    proof: Proof = "none"
    bounds: dict[str, int | float | None] = {}
    violations: list[Violation] = Field(default=[], description="Protections that the given nodes break")
    warnings: list[Notice] = []
    execution: Execution | None = Field(default=None, description="Only with --execute")
