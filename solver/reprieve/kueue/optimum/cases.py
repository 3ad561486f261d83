"""This module splits one choice of flavors into the problems that the search solves.

It splits by whether a victim obliges the preemptor to stay within nominal quota (rule K4), then by each cap
on a share, and then by topology domain.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.kueue.optimum.problem import Demands, KueueProblem
from reprieve.kueue.optimum.setup import AmountToFree, Setup
from reprieve.kueue.optimum.shares import share_cases
from reprieve.search.passes import LONE, SHARES
from reprieve.search.problem import Cutoff, Problem


def problems_of(setup: Setup, cutoff: Cutoff) -> Iterator[Problem]:
    if setup.gangs is None or not setup.k0_may_evict():
        return
    rows = setup.k1_k5_candidates()
    within_nominal = setup.k2_within_nominal(rows)
    fit, nominal = list(setup.k3_shortages()), list(setup.k4_shortages())
    # K4 binds only if such a victim is taken, so the two cases are searched apart.
    may_reclaim = np.count_nonzero(within_nominal) and setup.k2_may_reclaim()
    if nominal or not may_reclaim:
        yield from _by_share(setup, rows.compress(~within_nominal), fit, cutoff)
    if may_reclaim and not (nominal and _has_room_for_one_at_most(setup, cutoff)):
        yield from _by_share(setup, rows, fit + nominal, cutoff)


def _has_room_for_one_at_most(setup: Setup, cutoff: Cutoff) -> bool:
    """Whether a better plan could have only one victim.

    Where K4 binds, a plan needs two: one in another queue, and one in our own.
    """
    most, draining = cutoff.most_victims, setup.preemptor.table.draining_count
    return most is not None and most + draining < 2 and LONE not in setup.options.passes_off


def _by_share(
    setup: Setup, rows: Ints, shortages: Sequence[AmountToFree], cutoff: Cutoff
) -> Iterator[Problem]:
    cover = setup.cover(shortages, rows)
    if not setup.compares_shares or SHARES in setup.options.passes_off:
        yield from _by_placement(setup, rows, cover, Demands(shortages, {}), cutoff)
        return
    for caps, able, more in share_cases(setup, rows, cutoff):
        both = np.vstack([cover, more])[:, able]
        yield from _by_placement(setup, rows[able], both, Demands(shortages, caps), cutoff)


def _by_placement(
    setup: Setup, rows: Ints, cover: Floats, demands: Demands, cutoff: Cutoff
) -> Iterator[Problem]:
    preemptor = setup.preemptor
    useful = np.logical_or.reduce(cover, dtype=bool)
    if setup.compares_shares:
        useful |= preemptor.level[rows] < len(preemptor.path) - 1
    if setup.gangs and setup.on("K6"):
        from reprieve.kueue.optimum.placed import placed_problems  # Most clusters have no topology.

        yield from placed_problems(setup, demands, rows, cover, useful, cutoff)
    elif np.count_nonzero(useful) < len(rows):
        yield KueueProblem(setup, demands, rows[useful], cover.compress(useful, axis=1))
    else:
        yield KueueProblem(setup, demands, rows, cover)
