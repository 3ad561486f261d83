"""This module turns rules M1 to M5 into the search's problems, one for each domain and choice of flavors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.contract.options import Options
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.request import Counts, Request
from reprieve.kueue.request.movers import Mover, move_interval_s, was_moved, why_it_stays
from reprieve.placement.layout import Gang, Spread, as_placement
from reprieve.placement.problem import PlacementProblem, placement_problems
from reprieve.placement.relocating import Places, Relocator
from reprieve.search.bundles import Bundled, Bundles
from reprieve.search.cpsat import Model, Solution
from reprieve.search.problem import Choice, Cutoff, NoPlan, Problem, Reader
from reprieve_models.plans import Flavors


class MoveSearch:
    """All that runs and may be moved for one Workload, and the problems of making room with that."""

    def __init__(self, request: Request, holdings: Sequence[Holding], now: datetime, spared: Bools) -> None:
        """`spared` marks the holdings that the options rule out anyway."""
        self._request, self._snapshot, self._holdings = request, request.snapshot, holdings
        self._limits = request.snapshot.policies.rescue_limits(request.queue.name)
        interval_s = move_interval_s(self._limits)
        self._moved_before = now.timestamp() - interval_s if interval_s else math.inf
        self._movers: dict[object, Mover] = {}
        self._gangs: dict[int, Sequence[Gang]] = {}
        self._leaf_requests = {
            row: self._snapshot.topology.leaf_requests(each)
            for row, each in enumerate(holdings)
            if each.domain_requests and not (request.eviction_ban or spared[row]) and self._m1_may_move(each)
        }
        self._relocator = Relocator(request.node_usage, self._leaf_requests, self._m3_gangs)

    def problems(
        self, counts: Counts, pins: Mapping[str, Mapping[str, str]], options: Options, cutoff: Cutoff
    ) -> Iterator[Problem]:
        request = self._request
        for flavors in request.flavor_choices():
            cutoff.check_time()
            is_pinned = all(each.items() <= flavors[name].items() for name, each in pins.items())
            if not is_pinned or any(need.uncovered and counts[need.name] for need in request.needs):
                continue
            asked, gangs = request.amounts(flavors, counts), request.gangs(flavors, counts)
            ledger = Ledger(request.table.tree, {pair: request.table.used(pair) for pair in asked})
            if gangs and all(
                each <= ledger.available(request.member.index, pair) for pair, each in asked.items()
            ):
                yield from self._by_domain(gangs, flavors, counts, options, cutoff)

    def _by_domain(
        self, gangs: Sequence[Gang], flavors: Flavors, counts: Counts, options: Options, cutoff: Cutoff
    ) -> Iterator[Problem]:
        def choice(spread: Spread, places: Places) -> Choice:
            names = {row: self._holdings[row].name for row in sorted(places)}
            moves = {name: as_placement(self._m3_gangs(row), places[row]) for row, name in names.items()}
            placement = self._request.placement(flavors, counts, spread)
            return Choice(
                "preempt" if moves else "fits", tuple(moves), flavors, counts, placement, moves=moves
            )

        short = self._m4_short(self._request.amounts(flavors, counts))
        tenants = {
            row: each
            for row, each in self._leaf_requests.items()
            if not any(
                amount and (self._holdings[row].queue, pair) in short
                for pair, amount in self._holdings[row].usage.items()
            )
        }
        for placement in placement_problems(
            gangs, self._request.node_usage, tenants, options.passes_off, cutoff
        ):
            cutoff.check_time()
            yield MoveProblem(placement, self._relocator, choice)

    def _m1_may_move(self, holding: Holding) -> bool:
        limits, workload = self._limits, self._snapshot.workload(holding.name)
        return not (
            workload is None
            or holding.draining
            or (holding.priority > self._request.priority and not limits.move_higher_priority)
            or (limits.move_from and holding.queue not in limits.move_from)
            or (holding.reserved_at > self._moved_before and was_moved(workload))
            or why_it_stays(self._snapshot, workload)
        )

    def _m3_gangs(self, row: int) -> Sequence[Gang]:
        """Return the pods that a job needs a new place for, or none if it could not start again."""
        if row not in self._gangs:
            holding = self._holdings[row]
            workload = self._snapshot.workload(holding.name)
            assigned = workload.admission.pod_set_assignments if workload and workload.admission else ()
            shape = workload and (
                id(workload.pod_sets),
                workload.namespace,
                workload.queue_name,
                repr((holding.queue, holding.usage, workload.reclaimable_pods, workload.resource_requests)),
                repr([(each.name, each.count, each.flavors) for each in assigned]),
            )
            if shape not in self._movers:
                self._movers[shape] = Mover(self._snapshot, holding)
            mover = self._movers[shape]
            self._gangs[row] = () if mover.obstacle else mover.gangs
        return self._gangs[row]

    def _m4_short(self, asked: Mapping[Pair, int]) -> set[tuple[str, Pair]]:
        """Return each ClusterQueue and pair that is past a limit once the Workload has its quota."""
        request, short = self._request, set[tuple[str, Pair]]()
        for tree in self._snapshot.forest.trees:
            table = self._snapshot.table(tree)
            pairs = {pair for each in table.by_queue for pair in each.usage}
            ledger = Ledger(tree, {pair: table.used(pair) for pair in pairs})
            if table is request.table:
                ledger.shift(request.member.index, asked, +1)
            short |= {
                (name, pair)
                for name, at in tree.queues.items()
                for pair in pairs
                if ledger.available(at, pair) < 0
            }
        return short


class MoveProblem(Bundled):
    """The search's `Problem` of room for a Workload's pods in one domain, and for its tenants elsewhere."""

    victims_need_room = True

    def __init__(
        self, placement: PlacementProblem, relocator: Relocator, choice: Callable[[Spread, Places], Choice]
    ) -> None:
        self._placement, self._relocator, self._choice = placement, relocator, choice
        everyone = placement.tenants()
        rows, self._scarce = relocator.movable(everyone.tolist(), placement.gangs)
        self.rows: Ints = np.array(rows, dtype=np.int64)
        self.cover: Floats = placement.cover(everyone)[:, everyone.searchsorted(self.rows)]

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        spread = self._placement.place(victims)
        if isinstance(spread, NoPlan):
            return spread
        places = self._relocator.pack(victims, [(each, spread[each.name]) for each in self._placement.gangs])
        return NoPlan.UNSURE if places is None else self._choice(spread, places)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        places = self._relocator.encode(model, self._placement.gangs, take)

        def read(solution: Solution, victims: Sequence[int]) -> Choice:
            # Packing keeps a job's pods as close together as Kueue would, which the model does not ask for.
            packed = self.judge(victims)
            return packed if isinstance(packed, Choice) else self._choice(*places(solution))

        return read

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        return np.zeros(len(others), dtype=bool)

    def bundles(self, rows: Ints, prices: Ints) -> Bundles | None:
        return self._placement.bundles(rows, prices)

    def allowances(self, rows: Ints) -> Floats:
        lines = [[part.get(row, 0.0) for row in rows.tolist()] for part in self._scarce]
        return np.array(lines).reshape(len(lines), len(rows))
