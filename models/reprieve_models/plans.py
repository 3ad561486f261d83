"""What the engine returns. These shapes are stored by users: fields may be added, never changed."""

from collections.abc import Iterator
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, computed_field

from reprieve_models.patience import Advice

Outcome = Literal["fits", "preempt", "blocked", "unknown"]
Proof = Literal["optimal", "bounded", "none"]
Prover = Literal["bounds", "branching", "cp-sat"]
Flavors = dict[str, dict[str, str]]
"""Pod set, then resource, to flavor."""
PreemptionKind = Literal["queue", "required-node", "quota-change"]
Amounts = dict[str, int]


class Result(BaseModel):
    """The base of every result: a frozen pydantic model, whose validator is built on first use."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Notice(Result):
    """A warning about something that was assumed, or that is not modelled."""

    code: str
    message: str


class Violation(Result):
    """A rule that a plan breaks."""

    rule: str
    message: str


class Verdict(Result):
    """The checker's answer on whether a plan is legal."""

    violations: list[Violation] = []
    warnings: list[Notice] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def legal(self) -> bool:
        return not self.violations


class PlacedPods(Result):
    """The pods of one pod set in one node or lowest domain."""

    values: list[str]
    count: int


class PodSetPlacement(Result):
    """The placement of a pod set. Each domain has one value for each of `levels`."""

    levels: list[str]
    domains: list[PlacedPods]


Placement = dict[str, PodSetPlacement]


class Proposal(Result):
    """A bare plan to check. What is left out is filled in: see `reprieve.check`."""

    victims: list[str] = []
    flavors: Flavors | None = None
    counts: dict[str, int] | None = None
    placement: Placement | None = None
    node: str | None = None
    moves: dict[str, Placement] = Field(default={}, description="The new place of each victim that is moved")


class Move(Result):
    """A victim that starts again at once on other nodes, in the flavors and pod counts that it has."""

    name: str
    before: Placement
    placement: Placement


class RunningPod(Result):
    """The details of a victim that only YuniKorn has."""

    name: str = Field(description="namespace/name, or the allocation key where the dump has no name")
    application: str
    node: str
    opted_out: bool
    originator: bool


class Victim(Result):
    """A running workload that a plan evicts."""

    name: str
    uid: str
    queue: str
    priority: int
    reason: str = Field(description="The scheduler's own word for why it may be taken")
    already_evicted: bool
    size: float = Field(description="GPU-equivalents")
    running_s: float = Field(description="Seconds since it got its resources")
    lost_work: float = Field(description="GPU-hours that this eviction loses")
    pod: RunningPod | None = None
    gpus: float | None = Field(default=None, description="True devices, MIG ones too. Null in older plans")


class FairShare(Result):
    """A weighted share in thousandths, as in Kueue's status. Null is a borrower of weight 0."""

    name: str
    kind: Literal["ClusterQueue", "Cohort", "Queue"]
    before: float | None
    after: float | None


class Search(Result):
    """An account of how a plan was proven, and of the work that this took."""

    method: str
    proven_by: dict[str, Prover] = Field(description="For each measure that is proven, the means")
    candidates: int = Field(description="Those in the cases that were searched, before reductions")
    nodes: int = Field(description="Nodes searched, by our own branching and by CP-SAT")
    solver_calls: int


class Plan(Result):
    """One decision for one pending workload. docs/usage.md describes each field."""

    schema_version: Literal[1] = 1
    workload: str
    now: AwareDatetime
    scheduler: str
    produced_by: str
    objective: list[str] = Field(default_factory=list)
    outcome: Outcome
    victims: list[Victim] = Field(default_factory=list)
    flavors: Flavors = Field(default_factory=dict)
    counts: dict[str, int] = Field(default_factory=dict)
    contested: list[tuple[str, str]] = Field(default_factory=list)
    placement: Placement | None = None
    node: str | None = None
    moves: list[Move] = Field(default=[], description="With `rescue` Move: where each victim starts again")
    fair_shares: list[FairShare] = Field(default_factory=list)
    measures: dict[str, int | float | None] = Field(default_factory=dict)
    proof: Proof = "none"
    bounds: dict[str, int | float | None] = Field(default_factory=dict)
    search: Search | None = Field(default=None, description="Null if no search was made, as by the greedy")
    baseline: "Plan | None" = None
    violations: list[Violation] = Field(default_factory=list)
    warnings: list[Notice] = Field(default_factory=list)
    scheduler_would_admit: bool = False
    rivals: list[str] | None = Field(
        default=None, description="On request: who would get to the freed room first"
    )
    patience: Advice | None = Field(default=None, description="On request: whether to evict now or to wait")
    kind: PreemptionKind | None = Field(
        default=None, description="Which of YuniKorn's three preemptions this is"
    )
    pod: str | None = Field(default=None, description="The namespace/name of YuniKorn's ask")
    after_delay: "Plan | None" = Field(default=None, description="The plan once the ask's delay is over")
    target: Amounts = Field(default_factory=dict, description="Quota change: what YuniKorn sets out to free")
    shares: dict[str, Amounts] = Field(
        default_factory=dict, description="Quota change: each leaf's part of the target"
    )
    reach_max: bool = Field(
        default=False, description="Quota change: the plan may cross shares to end the excess"
    )
    excess: Amounts = Field(
        default_factory=dict, description="Quota change: what stays above the max after this plan"
    )


class Batch(Result):
    """The plans for several workloads, to carry out in order. It is also a sequence of them."""

    schema_version: Literal[1] = 1
    plans: list[Plan]
    admitted: list[str]
    victims: int = Field(description="New evictions in all")
    proof: Literal["optimal", "bounded"]
    bound: int = Field(description="No sequence with these admissions has fewer evictions")
    admitted_one_by_one: list[str] = Field(description="Who would start if each took its own optimum in turn")
    victims_one_by_one: int
    warnings: list[Notice] = []

    def __iter__(self) -> Iterator[Plan]:  # type: ignore[override]
        return iter(self.plans)

    def __len__(self) -> int:
        return len(self.plans)

    def __getitem__(self, index: int) -> Plan:
        return self.plans[index]
