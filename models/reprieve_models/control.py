"""The model of a line in the controller's log. Users store it: fields may be added, never changed."""

from typing import Literal

from pydantic import AwareDatetime, Field

from reprieve_models.plans import Notice, Proof, Result

Mode = Literal["shadow", "act"]
Action = Literal[
    "evict",
    "hand-over",
    "wait",
    "hold",
    "release",
    "start",
    "take-back",
    "overruled",
    "gave-way",
    "refuse",
    "correct",
    "rescue",
    "no-rescue",
    "move",
    "move-lost",
    "undo",
    "waited",
]
HandOver = Literal[
    "no-better",
    "would-not-admit",
    "protected",
    "out-of-scope",
    "mismatch",
    "unmodelled",
    "unreadable",
    "unrecognised",
    "time-limit",
    "backlog",
    "error",
    "rounds",
    "rate-limit",
    "slow-drain",
    "write-failed",
    "not-armed",
    "begun",
]


class QueueSaving(Result):
    """The part of a record's saving that falls to the jobs of one ClusterQueue.

    It is negative where they pay.
    """

    evictions_spared: int
    work_saved: float


class ControlRecord(Result):
    """What the controller did for one preemptor, or in shadow mode would have done. See docs/control.md."""

    schema_version: Literal[1] = 1
    time: AwareDatetime = Field(description="By the API server's clock")
    mode: Mode
    action: Action
    reason: HandOver | None = Field(default=None, description="Why Kueue decides")
    message: str
    preemptor: str
    uid: str
    queue: str
    victims: list[str] = Field(default=[], description="Our new evictions")
    kueue_victims: list[str] = Field(default=[], description="The new evictions that Kueue chose")
    lost_work: float = Field(default=0.0, description="GPU-hours. CPU and memory do not count")
    kueue_lost_work: float = 0.0
    evictions_spared: int = Field(default=0, description="Negative where we evict more, or evict again")
    work_saved: float = 0.0
    by_queue: dict[str, QueueSaving] = Field(default={}, description="The saving, by the victims' queues")
    protection: str = Field(default="", description="The one that keeps it waiting, or that was broken")
    held_s: float = Field(default=0.0, description="How long the hold that ends here lasted")
    moved: list[str] = Field(default=[], description="Those of the victims that start again elsewhere")
    waited_s: float = Field(default=0.0, description="Until a rescue; in `waited`, after it would have come")
    decision_s: float = Field(default=0.0, description="From the signal to the first write")
    proof: Proof = "none"
    warnings: list[Notice] = []
    checkpoint_s: float | None = Field(default=None, description="The interval that was assumed, if any")
    restart_s: float = Field(default=0.0, description="The time to resume that was assumed")
