"""One decision as the history shows it, with all that a worker needs to judge it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from reprieve.kueue.auditing.evidence import Charge, Testimony
from reprieve.store import Changes, Entry
from reprieve_models.findings import Party
from reprieve_models.workloads import Workload

WINDOW_S = 30.0
"""Kueue is taken to have seen every write older than this, and to have made each of its own by then."""

Event = Literal["admission", "eviction", "release", "change", "removal", "creation"]


def workload_of(entry: Entry | None) -> Workload | None:
    return entry.model if entry and isinstance(entry.model, Workload) else None


@dataclass(frozen=True)
class Write:
    """A change that matters to a decision, and the versions on either side of it."""

    kind: str
    key: str
    event: Event
    before: Entry | None
    after: Entry | None
    time: datetime


@dataclass(frozen=True)
class Hit:
    """One victim."""

    party: Party
    charge: Charge
    before: Entry | None
    after: Entry


@dataclass
class Case:
    """It fills up while the history moves past the decision, and does not change after that."""

    number: int
    time: datetime
    newcomer: Party
    preemptor: Entry | None
    """Its last version as a pending Workload."""
    changes: Changes = field(default_factory=dict)
    """From the state before the previous case to the state before this one."""
    hits: list[Hit] = field(default_factory=list)
    earlier: list[Write] = field(default_factory=list)
    later: list[Write] = field(default_factory=list)
    testimonies: list[Testimony] = field(default_factory=list)
    """A message that would not change is not written again, so the one before may be the true one."""
    follows_nodes: bool = False
    was_held: bool = False
    """Whether the history shows that our controller held the preemptor during this wait."""
    witnessed: bool = True
    """False when the evictions were only found afterwards, in a dump or a list."""

    @property
    def victims(self) -> frozenset[str]:
        return frozenset(each.party.name for each in self.hits)

    @property
    def is_ours(self) -> bool:
        """Whether our controller made these evictions."""
        return self.hits[0].charge.is_ours

    @property
    def parties(self) -> list[Party]:
        return [self.newcomer, *(each.party for each in self.hits)]
