"""This is Kueue's victim search without fair sharing, which follows `classicalPreemptions`.

It walks one ordered list of candidates, and takes each whose queue still borrows, until the preemptor fits.
It may try twice: once letting the preemptor borrow, and once not.
"""

from collections.abc import Callable

from reprieve.common.arrays import Ints
from reprieve.kueue.greedy.configured import walk_by_rules
from reprieve.kueue.greedy.view import Trial

_FIRST_STEPS = 8
"""The candidates that are walked before any check that the rest hold enough. Most walks end within them."""
_SHORT_WALK = 24
"""The most remaining candidates that are walked without that check."""


def classical_search(begin: Callable[[], Trial]) -> Trial | None:
    """Return the first of Kueue's attempts that makes room. `begin` starts a fresh one."""
    trial = begin()
    covering = trial.ledger.covering_level(trial.preemptor.queue, trial.asked)
    rows = trial.view.line_up(covering, trial.contested)
    for attempt, borrowing in enumerate(_attempts(trial, rows, covering)):
        trial, open_rows = begin() if attempt else trial, rows
        trial.may_borrow = borrowing
        if borrowing and covering:
            open_rows = rows.compress(trial.preemptor.open_to_borrower(covering).take(rows))
        first, rest = open_rows[:_FIRST_STEPS], open_rows[_FIRST_STEPS:]
        if (
            _walk(trial, first)
            or (_could_suffice(trial, rest) and _walk(trial, rest))
            or walk_by_rules(trial)
        ):
            return trial
    return None


def _attempts(trial: Trial, rows: Ints, covering: int) -> tuple[bool, ...]:
    """Return, for each attempt, whether the preemptor may borrow."""
    preemptor = trial.preemptor
    if not (
        len(rows) and (preemptor.may_borrow or preemptor.is_under_nominal(trial.ledger, trial.contested))
    ):
        return (True,)
    # The rows are the already evicted and then the rest, and each part begins with its most distant queue.
    # So the most distant of all is among the evicted, or is the first row after them.
    farthest = max(map(preemptor.level.item, rows.data[: preemptor.table.draining_count + 1]))
    if not farthest:
        return (True,)
    return (True, False) if preemptor.may_borrow or farthest > covering else (False, True)


def _could_suffice(trial: Trial, rows: Ints) -> bool:
    """Whether these candidates together hold enough. If not, only a rule can make the walk succeed."""
    if len(rows) <= _SHORT_WALK or trial.preemptor.rules:
        return len(rows) > 0
    preemptor, ledger = trial.preemptor, trial.ledger
    own = rows[preemptor.own[rows]]
    for pair, amount in trial.asked.items():
        needs = [(rows, amount - ledger.available(preemptor.queue, pair))]
        if not trial.may_borrow:
            needs.append((own, amount + ledger.surplus(preemptor.queue, pair)))
        for able, need in needs:
            if need > 0 and preemptor.table.amounts(pair, able).sum(dtype=float) < need * (1 - 1e-9):
                return False
    return True


def _walk(trial: Trial, rows: Ints) -> bool:
    """Take candidates in order, passing over those whose branch has come down to its quota."""
    preemptor, is_over, contested = trial.preemptor, trial.ledger.is_over, trial.contested
    settled: set[int] = set()
    for row, queue in zip(rows.data, preemptor.table.queue.take(rows).data, strict=True):
        if queue in settled:
            continue
        for index in preemptor.branch(queue):
            if not is_over(index, contested):
                settled.add(queue)
                break
        else:
            trial.take(row)
            if trial.fits():
                return True
    return False
