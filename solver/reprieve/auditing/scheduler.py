"""This module is the interface between `audit` and a scheduler: what is asked, and what comes back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from reprieve.auditing.costs import Accounting
from reprieve.contract.options import Options
from reprieve.history.sources import Source
from reprieve.measures.objectives import PRESETS
from reprieve.schedulers import parts
from reprieve_models import InputError, Notice
from reprieve_models.findings import AuditedDecision, OtherEviction, Party

DEFAULT_OBJECTIVE = "fewest"
ASSUMED_RELEASE = "assumed-release"
"""The code of the warning that the version or the gates were assumed. No verdict rests on that."""


def names_of(job: str, *keys: str) -> set[str]:
    """Return what a workload may be called: by its keys or its Job's name, with or without the namespace."""
    names = {job}
    for key in filter(None, keys):
        namespace, _, bare = key.rpartition("/")
        names |= {key, bare, f"{namespace}/{job}" if namespace and job else ""}
    return names - {""}


@dataclass(frozen=True)
class Selection:
    """A selection is the filter that says which evictions to report.

    A decision counts if any of its parties matches.
    """

    workload: str | None = None
    queue: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    ids: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        for name, moment in (("since", self.since), ("until", self.until)):
            if moment is not None and (not isinstance(moment, datetime) or moment.utcoffset() is None):
                raise InputError(f"expected a datetime with a time zone, not {moment!r}", field=name)
        if self.since and self.until and self.since > self.until:
            raise InputError("it is later than until", field="since")

    def covers(self, time: datetime, number: int | None = None) -> bool:
        """Whether an eviction is among those asked for, whoever took part in it.

        A history judges all of these, because a smaller plan may evict from a party that took no part.
        """
        return (not self.ids or number in self.ids) and (self.since or time) <= time <= (self.until or time)

    def takes(self, time: datetime, parties: Sequence[Party], number: int | None = None) -> bool:
        return (
            self.covers(time, number)
            and (not self.workload or any(map(self.is_party, parties)))
            and (not self.queue or any(each.queue == self.queue for each in parties))
        )

    @property
    def party(self) -> str | None:
        """Whom the report is about."""
        return self.workload or self.queue

    def is_party(self, party: Party) -> bool:
        """Whether the report is about this workload. With no party, it is about all."""
        if self.workload:
            return self.workload in names_of(party.job, party.name, party.alias)
        return not self.queue or party.queue == self.queue

    def __str__(self) -> str:
        words = {
            "workload": self.workload,
            "queue": self.queue,
            "since": self.since and self.since.isoformat(),
            "until": self.until and self.until.isoformat(),
            "decision": " and ".join(map(str, sorted(self.ids))),
        }
        return ", ".join(f"{name} {value}" for name, value in words.items() if value)


@dataclass(frozen=True)
class AuditConfig:
    """This is everything that the user asked of one audit. It is sent to each worker."""

    selection: Selection = field(default_factory=Selection)
    options: Options = field(default_factory=Options)
    export: bool = False
    accounting: Accounting = field(default_factory=Accounting)
    version: str | None = None
    gates: str | Mapping[str, bool] | None = None
    """These two override what the history shows of the scheduler's release."""

    @property
    def objective(self) -> str:
        """The name of the preset, or else the measures."""
        asked = self.options.objective
        return next((name for name, each in PRESETS.items() if each == asked), ",".join(asked.measures))

    @property
    def is_for_fewest(self) -> bool:
        """Whether a better plan is simply one that evicts fewer."""
        return self.objective == DEFAULT_OBJECTIVE


class Judged(NamedTuple):
    """This is one decision with its verdict, as a worker returns it."""

    decision: AuditedDecision
    export: str | None = None
    """The text of a file that `reprieve solve` reads, if that was asked for."""


@dataclass(frozen=True)
class HistorySummary:
    """This is what a history shows once it has been read to its end."""

    decisions: list[AuditedDecision]
    other_evictions: list[OtherEviction]
    warnings: list[Notice]
    start: datetime | None
    end: datetime | None
    scheduler: str
    """With the version that was modelled."""
    queues: Collection[str]
    workloads: Collection[str]
    """The names that the history shows. Those of workloads are needed only if one was asked for."""


class History(Protocol):
    """A history reads one scheduler's recorded past, and turns it into work that judges its decisions."""

    advice: Mapping[str, str]
    """For the code of each finding in `findings.py`, the scheduler's settings that are worth looking at."""
    rules: Mapping[str, str]
    """What each rule says, in a sentence."""

    def work(self) -> Iterator[Callable[[], list[Judged]]]:
        """Read on, and yield pieces of work that can be pickled and judge what the selection covers."""

    def summary(self, decisions: list[AuditedDecision]) -> HistorySummary:
        """Add what only the end of the history shows, such as gaps and who started when."""


@dataclass(frozen=True)
class Auditing:
    """This is what a scheduler registers for `audit`: its name, its history, and a test for its files."""

    scheduler: str
    history: Callable[[Sequence[Source], AuditConfig, Callable[[], None]], History]
    """The last argument is called now and then as the history reads."""
    claims: Callable[[Source], bool]


def auditing_of(sources: Sequence[Source]) -> Auditing:
    """Choose the scheduler by what the files hold."""
    known: tuple[Auditing, ...] = parts("auditing")
    return next((each for each in known if any(map(each.claims, sources))), known[-1])
