"""This module adds rule K6 to the others, for a Workload whose pods need nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.kueue.optimum.order import borrowings_used
from reprieve.kueue.optimum.problem import Demands, KueueProblem
from reprieve.kueue.optimum.setup import Setup
from reprieve.placement.layout import Spread
from reprieve.placement.problem import PlacementProblem, placement_problems
from reprieve.search.bundles import Bundled, Bundles
from reprieve.search.cpsat import Model, Solution
from reprieve.search.pricing import Priced, Pricer
from reprieve.search.problem import Cutoff, NoPlan


def placed_problems(
    setup: Setup, demands: Demands, rows: Ints, cover: Floats, useful: Bools, cutoff: Cutoff
) -> Iterator["PlacedProblem"]:
    """`useful` marks the rows that help with quota. The others count only where they are in the way."""
    request, holdings = setup.preemptor.request, setup.preemptor.table.holdings
    leaf_requests = {row: request.snapshot.topology.leaf_requests(holdings[row]) for row in rows.tolist()}
    passes_off = setup.options.passes_off
    for placement in placement_problems(
        setup.gangs or (), request.node_usage, leaf_requests, passes_off, cutoff
    ):
        here = np.union1d(rows[useful], placement.rows)
        both = np.vstack([cover[:, rows.searchsorted(here)], placement.cover(here)])
        yield PlacedProblem(setup, demands, here, both, placement)


class PlacedProblem(KueueProblem, Bundled, Priced):
    """A `KueueProblem` whose victims must also make room for the pods on nodes."""

    def __init__(
        self, setup: Setup, demands: Demands, rows: Ints, cover: Floats, placement: PlacementProblem
    ) -> None:
        super().__init__(setup, demands, rows, cover)
        self._placement = placement

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        return self._twins(row, others)

    def bundles(self, rows: Ints, prices: Ints) -> Bundles | None:
        return self._placement.bundles(rows, prices)

    def allowances(self, rows: Ints) -> Floats:
        return borrowings_used(self._setup, rows) if self._setup.on("K5") else np.zeros((0, len(rows)))

    def pricer(self) -> Pricer | None:
        return self._placement.pricer

    def _k6_place(self, victims: Sequence[int]) -> Spread | NoPlan:
        return self._placement.place(victims)

    def _k6_encode(self, model: Model, take: Mapping[int, int]) -> Callable[[Solution], Spread]:
        return self._placement.encode(model, take)
