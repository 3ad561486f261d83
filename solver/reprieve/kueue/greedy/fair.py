"""This is Kueue's victim search with fair sharing, which follows `fairPreemptions`."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from reprieve.kueue.cache.ledger import Share
from reprieve.kueue.greedy.configured import walk_by_rules
from reprieve.kueue.greedy.view import Trial


def fair_search(trial: Trial) -> Trial | None:
    preemptor, table = trial.preemptor, trial.preemptor.table
    over = preemptor.over(trial.ledger, trial.contested)
    over[preemptor.queue] = True
    rows = np.flatnonzero(trial.view.allowed & table.holds_any(trial.contested) & over[table.queue])
    search = _Tournament(trial)
    found = search.first_round(rows.tolist()) or search.second_round() or walk_by_rules(trial)
    return trial if found else None


class _Tournament:
    """A search in which the queue with the highest share, found from the root down, gives the next victim."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._preemptor = trial, trial.preemptor
        self._shares = trial.ledger.copy()
        """The trial's usage with the preemptor counted in."""
        self._shares.shift(self._preemptor.queue, trial.asked, +1)
        self._refused: list[int] = []
        self._lines: dict[int, deque[int]] = {}
        self._out: set[int] = set()

    def first_round(self, rows: Iterable[int]) -> bool:
        self._line_up(rows)
        freely = self._preemptor.reclaims_freely(self._shares, self._trial.contested)
        while (queue := self._winner(0)) is not None:
            own_or_free = freely or queue == self._preemptor.queue
            row = self._lines[queue].popleft() if own_or_free else self._first_to_pass(queue)
            if row is not None and self._take(queue, row):
                return True
        return False

    def second_round(self) -> bool:
        """Whatever the second strategy is, Kueue applies LessThanInitialShare, once for each queue."""
        if len(self._preemptor.strategies) < 2:
            return False
        self._line_up(self._refused)
        while (queue := self._winner(0)) is not None:
            ours, theirs = self._rivals(queue)
            row = self._lines.pop(queue)[0]
            if self._shares.share(ours) < self._shares.share(theirs) and self._take(queue, row):
                return True
        return False

    def _line_up(self, rows: Iterable[int]) -> None:
        self._lines, self._out = {}, set()
        line = self._trial.view.by_usage.applied_to(np.array(sorted(rows), dtype=np.int64))
        for row, queue in zip(line.tolist(), self._preemptor.table.queue[line].tolist(), strict=True):
            self._lines.setdefault(queue, deque()).append(row)

    def _take(self, queue: int, row: int) -> bool:
        self._trial.take(row)
        self._shares.shift(queue, self._preemptor.table.holdings[row].usage, -1)
        return self._trial.fits()

    def _rivals(self, queue: int) -> tuple[int, int]:
        """Return the siblings above our queue and above this one."""
        preemptor = self._preemptor
        return preemptor.path[preemptor.member_level[queue] - 1], preemptor.branch(queue)[-1]

    def _first_to_pass(self, queue: int) -> int | None:
        """Go down a queue's line until the first strategy allows one; the rest wait for round two."""
        line, shares = self._lines[queue], self._shares
        our_side, their_side = self._rivals(queue)
        ours, theirs = shares.share(our_side), shares.share(their_side)
        if self._preemptor.strategies[0] == "LessThanInitialShare":
            if ours < theirs:
                return line.popleft()
        elif ours <= theirs:
            while line:
                if ours <= self._share_without(their_side, queue, line[0]):
                    return line.popleft()
                self._refused.append(line.popleft())
        self._refused += line
        line.clear()
        return None

    def _share_without(self, side: int, queue: int, row: int) -> Share:
        usage = self._preemptor.table.holdings[row].usage
        self._shares.shift(queue, usage, -1)
        share = self._shares.share(side)
        self._shares.shift(queue, usage, +1)
        return share

    def _winner(self, index: int) -> int | None:
        """Follow the highest share down from a member to a queue that still has candidates."""
        members = self._preemptor.tree.members
        if members[index].queue:
            return index if self._lines.get(index) else None
        while entrants := [each for each in members[index].children if self._competes(each)]:
            best = max(entrants, key=self._standing)
            if (queue := self._winner(best)) is not None:
                return queue
            self._out.add(best)
        return None

    def _competes(self, index: int) -> bool:
        if index in self._out or (self._preemptor.tree.members[index].queue and not self._lines.get(index)):
            return False
        return index in self._preemptor.path or self._shares.borrows(index)

    def _standing(self, index: int) -> tuple[Share, bool, tuple[int, ...]]:
        """On equal shares a cohort beats a queue, and queues compare their next candidates."""
        share, preemptor = self._shares.share(index), self._preemptor
        if not preemptor.tree.members[index].queue:
            sign = -1 if self._trial.view.reverse_ties else 1
            return share, True, (sign * (index in preemptor.path), sign * index)
        row = self._lines[index][0]
        return share, False, (preemptor.table.holdings[row].draining, index != preemptor.queue, -row)
