"""This module shows the running workloads of a decision to measures, protections and policies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property


class CandidateRoster(Protocol):
    """A scheduler's lookup of the facts about a candidate that most decisions never need."""

    def name(self, row: int) -> str: ...

    def queue(self, row: int) -> str: ...

    def labels(self, row: int) -> Mapping[str, str]: ...

    def preemptions(self, row: int) -> int: ...


@dataclass(frozen=True)
class Candidates:
    """Read-only numpy columns with one row for each running workload. Iterate to get each `Candidate`."""

    priority: Ints
    own: Bools
    """In the preemptor's own queue."""
    draining: Bools
    """Already evicted, but not yet gone."""
    size: Floats
    """GPU-equivalents."""
    running_s: Floats
    unsaved_s: Floats
    """Seconds since its start or its last checkpoint."""
    marks: Mapping[str, Bools] = field(default_factory=dict)
    """Those of `objectives.MARKS` that the scheduler has."""
    _roster: CandidateRoster | None = None
    restart_s: Floats | float = 0.0
    """Seconds that it would take to resume, where that is known."""
    _costs: Any = field(default_factory=dict, compare=False, repr=False)
    """Costs that are already worked out. Candidates that differ only in `own` may share this."""

    def __post_init__(self) -> None:
        for column in (self.priority, self.own, self.draining, self.size, self.running_s, self.unsaved_s):
            column.setflags(write=False)

    @property
    def lost_s(self) -> Floats:
        """Seconds that an eviction would cost it: the unsaved work, and the restart."""
        return self.unsaved_s + self.restart_s

    def __len__(self) -> int:
        return len(self.priority)

    def __iter__(self) -> Iterator["Candidate"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> "Candidate":
        if self._roster is None or not 0 <= row < len(self):
            raise IndexError(row)
        return Candidate(self, self._roster, row)

    def rows_in(self, queues: Iterable[str]) -> list[int]:
        """Return the rows of all that runs in these queues, in order."""
        return sorted(
            row for name in self._rows_by_queue.keys() & queues for row in self._rows_by_queue[name]
        )

    @cached_property
    def _rows_by_queue(self) -> Mapping[str, Sequence[int]]:
        found: dict[str, list[int]] = {}
        for row in range(len(self)):
            found.setdefault(self._roster.queue(row) if self._roster else "", []).append(row)
        return found

    def part(self, rows: Sequence[int]) -> "Candidates":
        """Return the candidates in these rows."""
        return Candidates(
            priority=self.priority[rows],
            own=self.own[rows],
            draining=self.draining[rows],
            size=self.size[rows],
            running_s=self.running_s[rows],
            unsaved_s=self.unsaved_s[rows],
            marks={name: column[rows] for name, column in self.marks.items()},
            _roster=self._roster and _PartialRoster(self._roster, rows),
            restart_s=np.broadcast_to(self.restart_s, len(self))[rows],
        )

    @classmethod
    def none(cls) -> "Candidates":
        flags, numbers = np.zeros(0, dtype=bool), np.zeros(0)
        return cls(np.zeros(0, dtype=np.int64), flags, flags, numbers, numbers, numbers)


class _PartialRoster(NamedTuple):
    whole: CandidateRoster
    rows: Sequence[int]

    def name(self, row: int) -> str:
        return self.whole.name(self.rows[row])

    def queue(self, row: int) -> str:
        return self.whole.queue(self.rows[row])

    def labels(self, row: int) -> Mapping[str, str]:
        return self.whole.labels(self.rows[row])

    def preemptions(self, row: int) -> int:
        return self.whole.preemptions(self.rows[row])


class Candidate:
    """One row of `Candidates`, with the facts that are no column."""

    __slots__ = ("_columns", "_roster", "_row")

    def __init__(self, columns: Candidates, roster: CandidateRoster, row: int) -> None:
        self._columns, self._roster, self._row = columns, roster, row

    def __repr__(self) -> str:
        return f"<Candidate {self.name}>"

    @property
    def name(self) -> str:
        """As plans name it: `namespace/name`, or YuniKorn's allocation key."""
        return self._roster.name(self._row)

    @property
    def queue(self) -> str:
        return self._roster.queue(self._row)

    @property
    def labels(self) -> Mapping[str, str]:
        """The Workload's labels over those of its pod templates, or the YuniKorn pod's."""
        return MappingProxyType(self._roster.labels(self._row))

    @property
    def preemptions(self) -> int:
        """How often it was preempted before. A YuniKorn pod never comes back, so it has 0."""
        return self._roster.preemptions(self._row)

    @property
    def priority(self) -> int:
        return int(self._columns.priority[self._row])

    @property
    def own(self) -> bool:
        return bool(self._columns.own[self._row])

    @property
    def draining(self) -> bool:
        return bool(self._columns.draining[self._row])

    @property
    def size(self) -> float:
        return float(self._columns.size[self._row])

    @property
    def running_s(self) -> float:
        return float(self._columns.running_s[self._row])

    @property
    def unsaved_s(self) -> float:
        return float(self._columns.unsaved_s[self._row])

    @property
    def restart_s(self) -> float:
        return float(np.broadcast_to(self._columns.restart_s, len(self._columns))[self._row])
