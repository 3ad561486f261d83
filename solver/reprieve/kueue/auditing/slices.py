"""A stretch of history for one worker: the state at its start, then only what changes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from reprieve.auditing.brief import Brief, Judged
from reprieve.kueue.auditing.cases import Case
from reprieve.kueue.auditing.verdicts import judge
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.store import Changes, Store

_FEWEST_CASES = 16
_OBJECTS_PER_CASE = 50
"""Slices grow with the cluster, so that sending its state stays a small part of the work."""


@dataclass(frozen=True)
class Slice:
    start: Changes
    cases: list[Case]
    brief: Brief

    def __call__(self) -> list[Judged]:
        snapshot = Snapshot.of(Store({}).changed(self.start))
        judged = []
        for case in self.cases:
            snapshot = snapshot.changed(snapshot.store.changed(case.changes), case.changes)
            judged.append(judge(case, snapshot, self.brief))
        return judged


def slices_of(cases: Iterable[Case], brief: Brief) -> Iterator[Slice]:
    """A case that was not selected still hands its changes on."""
    state: Changes = {}
    unsent: Changes = {}
    current: Slice | None = None
    for case in cases:
        for kind, entries in case.changes.items():
            known, owed = state.setdefault(kind, {}), unsent.setdefault(kind, {})
            known.update(entries)
            owed.update(entries if current else {})
            for key in [key for key, entry in entries.items() if entry is None]:
                del known[key]
        if not brief.selection.takes(case.time, case.parties, case.number):
            continue
        current = current or Slice({kind: dict(entries) for kind, entries in state.items()}, [], brief)
        current.cases.append(replace(case, changes={kind: owed for kind, owed in unsent.items() if owed}))
        unsent = {}
        if len(current.cases) >= max(_FEWEST_CASES, sum(map(len, state.values())) // _OBJECTS_PER_CASE):
            yield current
            current = None
    if current:
        yield current
