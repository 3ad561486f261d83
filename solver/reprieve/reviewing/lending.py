"""This module attributes borrowed quota to its lenders.

Schedulers pool idle quota, so what is borrowed is shared out in proportion to what each could lend.
"""

from collections.abc import Sequence


def lent_by(children: Sequence[Sequence[int]], idle: Sequence[int], unused: Sequence[int]) -> list[int]:
    """Return what each member of a tree lends.

    Parents are numbered before their children, and `idle` is the part of its `unused` quota that each may
    lend.
    """
    lent = [0] * len(idle)
    for parent, own in enumerate(children):
        supply = sum(idle[child] for child in own)
        drawn = max(0, supply - (unused[parent] - lent[parent]))
        # Rounding the running total, not each part, makes the parts add up.
        so_far = given = 0
        for child in own if drawn else ():
            so_far += idle[child]
            lent[child] = drawn * so_far // supply - given
            given += lent[child]
    return lent
