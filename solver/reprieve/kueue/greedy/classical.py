"""The victim search without fair sharing: walk one ordered list until the newcomer fits."""

from collections.abc import Callable

import numpy as np

from reprieve.arrays import Ints
from reprieve.kueue.greedy.view import Trial

_COVERED, _OTHER, _OWN = range(3)
"""Groups of candidates, in order. The first lie beyond a member of our path that covers us."""


def classical_search(begin: Callable[[], Trial]) -> Trial | None:
    """Return the first of Kueue's attempts that makes room. `begin` starts a fresh one."""
    trial = begin()
    reach, ledger, table = trial.reach, trial.ledger, trial.reach.table
    over = reach.along_branches(reach.over(ledger, trial.contested))
    rows = np.flatnonzero(trial.view.allowed & table.holds_any(trial.contested) & over[table.queue])
    level = reach.level[rows]
    covered = level > ledger.covering_level(reach.queue, trial.asked)
    group = np.where(level == 0, _OWN, np.where(covered, _COVERED, _OTHER)).astype(np.int8)
    order = np.argsort(group + 3 * ~table.draining[rows], kind="stable")
    rows, group = rows[order], group[order]

    if (group == _OWN).all() or not (reach.may_borrow or reach.is_under_nominal(ledger, trial.contested)):
        attempts = [True]
    else:
        attempts = [True, False] if reach.may_borrow or covered.any() else [False, True]

    for borrowing in attempts:
        open_rows = rows[(group != _OTHER) | reach.yields_to_borrower[rows]] if borrowing else rows
        if not _could_suffice(trial, open_rows, borrowing):
            continue
        if _walk(trial, open_rows, borrowing):
            trial.give_back(borrowing=borrowing)
            return trial
        trial = begin()
    return None


def _could_suffice(trial: Trial, rows: Ints, borrowing: bool) -> bool:
    """A shortcut that skips only walks that would fail."""
    reach, ledger = trial.reach, trial.ledger
    own = rows[reach.level[rows] == 0]
    for pair, amount in trial.asked.items():
        needs = [(rows, amount - ledger.available(reach.queue, pair))]
        if not borrowing:
            needs.append((own, amount + ledger.surplus(reach.queue, pair)))
        for able, need in needs:
            if need > 0 and reach.table.amounts(pair, able).sum(dtype=float) < need * (1 - 1e-9):
                return False
    return True


def _walk(trial: Trial, rows: Ints, borrowing: bool) -> bool:
    """Take candidates in order, passing over those whose branch has come down to its quota."""
    reach, ledger = trial.reach, trial.ledger
    settled: set[int] = set()
    for row, queue in zip(rows.tolist(), reach.table.queue[rows].tolist(), strict=True):
        if queue in settled:
            continue
        if not all(ledger.is_over(index, trial.contested) for index in reach.branch(queue)):
            settled.add(queue)
            continue
        trial.take(row)
        if trial.fits(borrowing=borrowing):
            return True
    return False
