"""What an audit returns, for any scheduler. Users store these: fields may be added, never changed."""

from typing import Literal

from pydantic import AwareDatetime, Field, computed_field

from reprieve_models.plans import Flavors, Notice, Placement, Result, Victim, Violation

Replay = Literal["reproduced", "explained", "unexplained"]
Judgement = Literal["optimal", "excess", "illegal", "uncertain"]
Certainty = Literal["proven", "possible"]
Kind = Literal["preemption", "rescue", "move", "undo"]


class Party(Result):
    """A workload that takes part in an eviction. Null stands for what the history does not show."""

    name: str
    uid: str = ""
    job: str = Field(default="", description="The name of the object that owns it")
    queue: str = ""
    priority: int | None = None
    started: AwareDatetime | None = Field(default=None, description="When it next got resources")
    namespace: str = ""
    alias: str = Field(default="", description="A pod's namespace/name, where `name` is its allocation key")
    labels: dict[str, str] = Field(default={}, description="Only the one that the report is grouped by")


class Eviction(Party):
    """A workload that was preempted, with the work that it lost."""

    reason: str = Field(description="The scheduler's own word")
    size: float | None = Field(default=None, description="GPU-equivalents")
    running_s: float | None = None
    lost_work: float | None = Field(default=None, description="Weighted hours: `size` times the time lost")
    gpus: float | None = Field(default=None, description="True devices, MIG ones too")
    lost_device_hours: float | None = Field(default=None, description="`gpus` times the time lost")
    moved_to: Placement | None = Field(default=None, description="The new place of a job that was moved")
    arrived: bool | None = Field(default=None, description="Whether a moved job next started in that place")


class OtherEviction(Party):
    """An eviction that was not a preemption. It is listed, and not judged."""

    time: AwareDatetime
    reason: str
    message: str = ""


class Alternative(Result):
    """The best plan in the state that the scheduler saw, to set beside what it did.

    Where several states reproduce an `excess` decision, it is the plan of the one in which least is spared.
    """

    victims: list[Victim]
    flavors: Flavors = {}
    counts: dict[str, int] = {}
    placement: Placement | None = None
    node: str | None = None
    evictions: list[Eviction] = Field(default=[], description="Its new victims, costed as the real ones are")


class Saving(Result):
    """The evictions and hours that a smaller plan spares. Hours are negative if it loses more work.

    Evictions can be negative too, where the objective does not put them first.
    """

    certainty: Certainty
    flavors: Literal["same", "other"] = "same"
    evictions: int
    gpu_hours: float = Field(description="Weighted hours")
    device_hours: float | None = None


class AuditedDecision(Result):
    """The evictions that one preemptor caused in one pass of the scheduler, or in one rescue."""

    id: int = Field(description="Its place in the whole history, from 1, whatever was selected")
    time: AwareDatetime
    newcomer: Party
    evictions: list[Eviction]
    replay: Replay = "unexplained"
    verdict: Judgement = "uncertain"
    explanation: list[Notice] = Field(
        default=[], description="How the scheduler's view differed from the record"
    )
    notes: list[Notice] = Field(default=[], description="Why this verdict, and what is odd")
    violations: list[Violation] = []
    already_evicted: list[str] = Field(default=[], description="Also counted on, but draining since earlier")
    flavors: Flavors = Field(default={}, description="The scheduler's, where its choice was reproduced")
    states: int = Field(default=0, description="How many of the states tried reproduce the choice")
    corroborated: bool = Field(default=False, description="The scheduler's own figures match the state used")
    alternative: Alternative | None = None
    savings: list[Saving] = []
    sufficient: list[Eviction] | None = Field(
        default=None, description="The evictions of the plan that the proven savings rest on"
    )
    scheduler: str = Field(default="", description="The release that it was judged by")
    chosen_by: Literal["scheduler", "reprieve"] = "scheduler"
    instead_of: list[str] | None = Field(
        default=None, description="Where our controller chose, whom the scheduler would have evicted"
    )
    kind: Kind = Field(
        default="preemption",
        description="In a rescue or a move, our controller admits `newcomer` itself. In an undo, it keeps it",
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def preemptor(self) -> str:
        return self.newcomer.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def victims(self) -> list[str]:
        return [each.name for each in self.evictions]

    @property
    def parties(self) -> list[Party]:
        """The preemptor and its victims."""
        return [self.newcomer, *self.evictions]

    @property
    def affected(self) -> list[Party]:
        """The parties, and those whom the proven smaller plan evicts."""
        return [*self.parties, *(self.sufficient or ())]

    @property
    def lost_work(self) -> float:
        return sum(each.lost_work or 0.0 for each in self.evictions)

    @property
    def needless(self) -> int:
        """How many fewer evictions are proven to have been enough."""
        return sum(each.evictions for each in self.savings if each.certainty == "proven")


class Finding(Result):
    """A pattern across decisions."""

    code: str
    message: str
    subjects: list[str] = Field(description="The workloads or queues that it is about")
    decisions: list[int] = Field(description="The evidence, by id")
    setting: str = Field(description="What is worth looking at")


class Flow(Result):
    """The evictions that the workloads of one queue caused in another queue, or in their own."""

    by_queue: str
    queue: str
    evictions: int
    lost_gpu_hours: float = Field(description="Weighted hours")
    lost_device_hours: float | None = None


class Losses(Result):
    """A count of evictions and their cost. The needless ones are net of what the smaller plans evict."""

    evictions: int = 0
    lost_device_hours: float = 0.0
    lost_weighted_hours: float = 0.0
    unknown_losses: int = Field(default=0, description="Evictions that add no hours, as theirs are not known")
    needless_evictions: int = 0
    needless_device_hours: float = 0.0
    cost: float | None = Field(default=None, description="At the report's price")
    needless_cost: float | None = None
    spared_evictions: int | None = Field(
        default=None,
        description="Those that the smaller plans do not make, before netting. Null in older reports",
    )


class Group(Result):
    """The losses of a queue, a namespace, a label's value or a workload.

    An empty name stands for the workloads that have none.
    """

    name: str
    suffered: Losses
    caused: Losses
    bystander_in: list[int] = Field(
        default=[],
        description="The decisions in which it took no part, but whose smaller plan evicts from it",
    )


class Totals(Result):
    """The sums over all audited decisions. They are no forecast, since one choice changes the next."""

    decisions: int
    evictions: int
    lost_gpu_hours: float = Field(description="Weighted hours")
    replays: dict[Replay, int]
    verdicts: dict[Judgement, int]
    savings: list[Saving]
    other_evictions: dict[str, int]
    losses: Losses | None = Field(default=None, description="Null in older reports")


class AuditReport(Result):
    """The result of `audit`. docs/audit.md describes each field."""

    schema_version: Literal[1] = 1
    scheduler: str
    start: AwareDatetime | None = None
    end: AwareDatetime | None = None
    selection: str = Field(default="", description="The filters in force, in words")
    warnings: list[Notice] = []
    totals: Totals
    findings: list[Finding] = []
    flows: list[Flow] = []
    decisions: list[AuditedDecision] = []
    other_evictions: list[OtherEviction] = []
    party: Group | None = Field(default=None, description="The queue or the workload that was asked about")
    party_kind: Literal["queue", "workload"] | None = Field(default=None, description="What `party` is")
    by: str = Field(default="", description="What `groups` are: queue, namespace or label=KEY")
    groups: list[Group] = []
    price: float | None = Field(default=None, description="Of one device for an hour")
    checkpoint_s: float | None = Field(default=None, description="The interval that was assumed, if any")
    restart_s: float = Field(default=0.0, description="The time to resume that was assumed")
    assumed_costs: str = Field(default="", description="Those two in a sentence. Empty in older reports")
    objective: str = Field(default="fewest", description="By which a plan is better than the scheduler's")
    rules: dict[str, str] = Field(default={}, description="The meaning of each rule that a decision names")
