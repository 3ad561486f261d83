"""This module judges a set of victims by rule K5 for the search, and tells where that rule cannot bind."""

from collections.abc import Sequence

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.kueue.cache.ledger import Ledger, Share
from reprieve.kueue.optimum.setup import Setup
from reprieve.search.bounds import MARGIN


def blocked_branches(setup: Setup, victims: Sequence[int], *, shares: bool) -> set[int]:
    """Return the top member of each branch whose victims have no legal order.

    A branch has one if some victim can go last, and then the same holds for each part of the branch
    that this victim is not in. Without `shares`, more victims can never lift the verdict. Victims that a
    rule names go after the others of their branch, and so do not count in it.
    """
    preemptor = setup.preemptor
    bound, after = setup.unnamed(victims), setup.admitted_without(victims)
    ledger = after if len(bound) == len(victims) else setup.admitted_without(bound)
    sides: dict[int, list[tuple[int, int]]] = {}
    for row in bound:
        queue = int(preemptor.table.queue[row])
        if queue != preemptor.queue:
            sides.setdefault(preemptor.branch(queue)[-1], []).append((queue, row))
    ours = {top: after.share(our_side(setup, top)) if shares else None for top in sides}
    return {top for top, side in sides.items() if not _has_order(setup, ledger, top, side, ours[top])}


def our_side(setup: Setup, top: int) -> int:
    """Return the member of our path that is the sibling of this one."""
    return setup.preemptor.path[int(setup.preemptor.member_level[top]) - 1]


def _has_order(
    setup: Setup, ledger: Ledger, top: int, side: list[tuple[int, int]], ours: Share | None
) -> bool:
    preemptor = setup.preemptor
    strategies = preemptor.strategies
    final_passes = ours is None or ("LessThanOrEqualToFinalShare" in strategies and ours <= ledger.share(top))
    for queue, row in side:
        usage, branch = preemptor.table.holdings[row].usage, preemptor.branch(queue)
        branch = branch[: branch.index(top) + 1]
        ledger.shift(queue, usage, +1)
        can_be_last = all(ledger.is_over(each, setup.watched(each)) for each in branch) and (
            final_passes
            or (ours is not None and "LessThanInitialShare" in strategies and ours < ledger.share(top))
        )
        ledger.shift(queue, usage, -1)
        if can_be_last:
            parts: dict[int, list[tuple[int, int]]] = {}
            branch_of_last = preemptor.branch(queue)
            for other in side:
                if apart := [each for each in preemptor.branch(other[0]) if each not in branch_of_last]:
                    parts.setdefault(apart[-1], []).append(other)
            return all(_has_order(setup, ledger, *part, None) for part in parts.items())
    return False


def borrowings_used(setup: Setup, rows: Ints) -> Floats:
    """For each member that these rows could stop from borrowing, return the part that each row repays."""
    preemptor, lines = setup.preemptor, []
    queues = preemptor.table.queue[rows]
    for index in sorted({each for queue in set(queues.tolist()) for each in preemptor.branch(queue)}):
        under = preemptor.is_under(index)[queues] & ~setup.named[rows]
        parts = (
            preemptor.table.amounts(pair, rows) * under / float(setup.today.surplus(index, pair))
            for pair in setup.watched(index)
        )
        if (line := min(parts, key=np.sum, default=None)) is not None and line.sum() >= 1:
            lines.append(line)
    return np.array(lines).reshape(len(lines), len(rows))


def always_borrows(setup: Setup, index: int, rows: Ints, most: int) -> bool:
    """Whether a member still borrows before the last of any `most` of these victims under it."""
    earlier = min(most, len(rows)) - 1
    if earlier <= 0:
        return True
    for pair in setup.watched(index):
        largest = np.sort(setup.preemptor.table.amounts(pair, rows))[-earlier:]
        if largest.sum(dtype=float) * (1 + MARGIN) < setup.today.surplus(index, pair):
            return True
    return False
