"""This module cuts a history into slices, each of which one worker can judge alone."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from reprieve.auditing.scheduler import AuditConfig, Judged
from reprieve.kueue.api.checkpoints import assumed
from reprieve.kueue.auditing.cases import AuditCase
from reprieve.kueue.auditing.verdicts import judge
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.reading.manifests import entries as entries_in
from reprieve.store import Changes, Store

_FIRST_CASES = 16
"""The number of cases in the first slices, which lets a short history use several workers."""
_LATER_CASES = 128
"""Slices grow to this many cases in a long history, as each starts by indexing the whole state."""
_OBJECTS_PER_CASE = 50
"""A slice has at least one case for this many objects, so that sending the state stays a small part of the
work.
"""


@dataclass(frozen=True)
class Slice:
    """A slice is a run of cases for one worker.

    It has the whole state at its start, and then only what changes.
    """

    start: Changes
    cases: list[AuditCase]
    config: AuditConfig

    def __call__(self) -> list[Judged]:
        snapshot = Snapshot.of(Store({}).changed(self.start))
        judged = []
        for case in self.cases:
            snapshot = snapshot.changed(snapshot.store.changed(case.changes), case.changes)
            # The states of a case share this table, and the next case patches it instead of sorting anew.
            if tree := snapshot.forest.tree_of.get(case.newcomer.queue):
                snapshot.table(tree)
            judged.append(judge(case, snapshot, self.config))
        return judged


def slices_of(cases: Iterable[AuditCase], config: AuditConfig, asked: Collection[str]) -> Iterator[Slice]:
    """Yield the selected cases in slices.

    The changes of a case that is not selected go to the next one that is. `asked` has the keys of the
    Workload that the report is about, as far as the history has been read.
    """
    state = _assumed(config)
    unsent: Changes = {}
    current: Slice | None = None
    sent = 0
    for case in cases:
        for kind, entries in case.changes.items():
            known, owed = state.setdefault(kind, {}), unsent.setdefault(kind, {})
            known.update(entries)
            owed.update(entries if current else {})
            for key in [key for key, entry in entries.items() if entry is None]:
                del known[key]
        if not config.selection.covers(case.time, case.number):
            continue
        if config.selection.workload and not _may_affect(case, state, asked):
            continue
        current = current or Slice({kind: dict(entries) for kind, entries in state.items()}, [], config)
        current.cases.append(replace(case, changes={kind: owed for kind, owed in unsent.items() if owed}))
        unsent = {}
        if len(current.cases) >= _cases_per_slice(sent, state):
            yield current
            sent, current = sent + len(current.cases), None
    if current:
        yield current


def _cases_per_slice(sent: int, state: Changes) -> int:
    """Slices grow slowly with the cases that were `sent`, so that the last one is no great part of all."""
    objects = sum(map(len, state.values()))
    return max(_FIRST_CASES, min(sent // 4, _LATER_CASES), objects // _OBJECTS_PER_CASE)


def _may_affect(case: AuditCase, state: Changes, keys: Collection[str]) -> bool:
    """Whether one of these Workloads took part, or holds quota in a state in which the case may be judged."""
    near = {each.name for each in case.parties} | {each.key for each in (*case.earlier, *case.later)}
    return any(key in near or key in state.get("Workload", ()) for key in keys)


def _assumed(config: AuditConfig) -> Changes:
    """Return what the options say of costs, for the search to go by.

    For the fewest victims, `--checkpoint` only prices the plans, so that it changes none of them.
    """
    accounting = config.accounting
    stated = assumed(math.inf if config.is_for_fewest else accounting.checkpoint_s, accounting.restart_s)
    return {each.kind: {each.model.key: each} for each in entries_in(("the options", one) for one in stated)}
