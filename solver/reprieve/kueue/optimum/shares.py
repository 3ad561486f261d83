"""This module splits a problem with fair sharing into cases, by how far the preemptor's share must fall.

Another branch of the tree gives victims only once our side's share is down to that branch's. Its share
never rises, so its share today is a cap on ours. Each cap is one more shortage, which victims on our side
must end. A plan belongs to the case with the lowest caps that its branches set.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Share
from reprieve.kueue.optimum.setup import Setup
from reprieve.search.bounds import MARGIN
from reprieve.search.problem import Cutoff


class ShareCase(NamedTuple):
    """One set of caps on our side's shares, with the candidates and shortages that they bring."""

    caps: Mapping[int, Share]
    """The share that each of these members of our path must come down to."""
    able: Bools
    """Marks the rows whose branches then may give victims."""
    cover: Floats


def share_cases(setup: Setup, rows: Ints, cutoff: Cutoff) -> Iterator[ShareCase]:
    """Yield the cases that few enough victims could reach, the one without caps first."""
    everyone = ShareCase({}, np.ones(len(rows), dtype=bool), np.zeros((0, len(rows))))
    return _from_level(setup, rows, cutoff, 1, everyone)


def _from_level(setup: Setup, rows: Ints, cutoff: Cutoff, level: int, case: ShareCase) -> Iterator[ShareCase]:
    preemptor, ledger = setup.preemptor, setup.admitted
    if level == len(preemptor.path):
        yield case
        return
    side, queues = preemptor.path[level - 1], preemptor.table.queue[rows]
    ours, below = ledger.share(side), {}
    for top in preemptor.tree.members[preemptor.path[level]].children:
        if top != side and (theirs := ledger.share(top)) < ours:
            below[top] = theirs
    for cap in [ours, *sorted({share for top, share in below.items() if ledger.borrows(top)}, reverse=True)]:
        cutoff.check_time()
        barred = np.zeros(len(preemptor.tree.members), dtype=bool)
        barred[[top for top, share in below.items() if share < cap]] = True
        able = case.able & (preemptor.along_branches(~barred)[queues] | setup.named[rows])
        if cap is ours:
            yield from _from_level(setup, rows, cutoff, level + 1, case._replace(able=able))
            continue
        cover = _cover(setup, rows, side, cap) * (able & (preemptor.level[rows] < level))
        if not _is_in_reach(cover, preemptor.table.draining[rows], cutoff.most_victims):
            return
        capped = ShareCase({**case.caps, side: cap}, able, np.vstack([case.cover, cover]))
        yield from _from_level(setup, rows, cutoff, level + 1, capped)


def borrowings(
    setup: Setup, index: int, enough: Callable[[Share], bool]
) -> Iterator[tuple[Mapping[Pair, int], int]]:
    """For each resource that gives a member such a share, yield what it borrows and the least that would."""
    start = setup.admitted
    surpluses: dict[str, dict[Pair, int]] = {}
    for pair in setup.preemptor.tree.declared[index]:
        if (surplus := start.surplus(index, pair)) > 0:
            surpluses.setdefault(pair[1], {})[pair] = surplus
    for resource, each in surpluses.items():
        share, low, high = partial(start.share_for, index, resource), 1, sum(each.values())
        if enough(share(high)):
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if enough(share(middle)) else (middle + 1, high)
            yield each, low


def _cover(setup: Setup, rows: Ints, side: int, cap: Share) -> Floats:
    """Return at least the part of the way down to the cap that each row goes, were it on that side."""
    table = setup.preemptor.table
    lines = [
        sum(np.minimum(table.amounts(pair, rows), float(surplus)) for pair, surplus in surpluses.items())
        / float(sum(surpluses.values()) - too_much + 1)
        for surpluses, too_much in borrowings(setup, side, cap.__lt__)
    ]
    return np.array(lines).reshape(len(lines), len(rows))


def _is_in_reach(cover: Floats, draining: Bools, most: int | None) -> bool:
    """Whether `most` new victims could bring our share down to the cap.

    One of them must come from the other branch, and so does not help, unless some candidates are already
    evicted.
    """
    largest = -np.sort(-cover[:, ~draining], axis=1)
    if most is not None:
        largest = largest[:, : max(most - (not draining.any()), 0)]
    return bool((largest.sum(axis=1) + cover[:, draining].sum(axis=1) >= 1 - MARGIN).all())
