"""These classes describe one of Kueue's preemptions as the history shows it, with all that is needed to judge
it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from reprieve.kueue.auditing.evidence import EvictionCause, PendingMessage
from reprieve.store import Changes, Entry
from reprieve_models.findings import Kind, Party
from reprieve_models.workloads import Workload

WINDOW = timedelta(seconds=30)
"""Kueue is taken to have seen every write older than this, and to have made each of its own by then."""

Event = Literal["admission", "eviction", "release", "change", "removal", "creation"]
Versions = Mapping[tuple[str, str], Entry | None]
"""Other versions of some objects, by kind and key. None is for one that does not exist."""


def workload_of(entry: Entry | None) -> Workload | None:
    return entry.model if entry and isinstance(entry.model, Workload) else None


@dataclass(frozen=True, eq=False)
class Write:
    """A write is a change to one object that can matter to a decision, with its old and new versions."""

    kind: str
    key: str
    event: Event
    before: Entry | None
    after: Entry | None
    time: datetime

    def is_recent(self, now: datetime) -> bool:
        """Whether it may not have been seen yet at that time."""
        return now - self.time <= WINDOW


@dataclass(frozen=True)
class RecordedEviction:
    """This is the recorded eviction of one victim, with the Workload before and after that write."""

    party: Party
    cause: EvictionCause
    before: Entry | None
    after: Entry


@dataclass
class AuditCase:
    """An audit case is one preemption or rescue: the preemptor, its victims, and the writes around that
    moment.

    It fills up while the history moves past the decision, and does not change after that.
    """

    number: int
    time: datetime
    newcomer: Party
    preemptor: Entry | None
    """The preemptor's last version as a pending Workload."""
    changes: Changes = field(default_factory=dict)
    """What changed in the cluster between the state before the previous case and the state before this one.
    """
    evictions: list[RecordedEviction] = field(default_factory=list)
    earlier: list[Write] = field(default_factory=list)
    later: list[Write] = field(default_factory=list)
    messages: list[PendingMessage] = field(default_factory=list)
    """What Kueue wrote on the preemptor, and its message before that.

    Kueue does not write a message again that would not change, so the earlier one may be the true one.
    """
    admissions: list[Write] = field(default_factory=list)
    """Those of `later` that our controller wrote in this rescue: for the rescued job, and the moved ones."""
    follows_nodes: bool = False
    follows_policies: bool = False
    follows_configs: bool = False
    was_held: bool = False
    """Whether the history shows that our controller held the preemptor during this wait."""
    witnessed: bool = True
    """False when the evictions were only found afterwards, in a dump or a list."""

    @property
    def victims(self) -> frozenset[str]:
        return frozenset(each.party.name for each in self.evictions)

    @property
    def is_ours(self) -> bool:
        """Whether our controller made these evictions."""
        return all(each.cause.is_ours for each in self.evictions)

    @property
    def kind(self) -> Kind:
        """Only a rescue can have no victims."""
        return self.evictions[0].cause.kind if self.evictions else "rescue"

    @property
    def start(self) -> Write | None:
        """Our controller's admission of the rescued job."""
        return next((each for each in self.admissions if each.key == self.newcomer.name), None)

    @property
    def parties(self) -> list[Party]:
        return [self.newcomer, *(each.party for each in self.evictions)]
