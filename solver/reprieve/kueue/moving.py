"""This module puts to the engine the decision of whom to move to other nodes, so that a Workload fits."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Details
from reprieve.contract.options import Options
from reprieve.kueue import checker
from reprieve.kueue.api.eviction import MOVED
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.checker import moves
from reprieve.kueue.decision import KueueDecision, identity_of
from reprieve.kueue.optimum.moves import MoveSearch
from reprieve.kueue.preemption.roster import all_running
from reprieve.kueue.request.movers import placement_of
from reprieve.measures.candidates import Candidates
from reprieve.placement.layout import with_pods
from reprieve.placement.problem import any_placement
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve_models import Move, Notice, Proposal, Violation

_IMPOSSIBLE = ("K0", "M3", "M4", "M5")
"""The rules without which a plan cannot be carried out. The others are about what is fair."""
_ROUNDING = 1e-3
"""The GPU-hours by which a job may pass the limit on lost work, and still be left to the search to judge."""


class MoveDecision:
    """The engine's `Decision` in which the victims start again elsewhere. Those of any cohort tree may."""

    guarded: tuple[str, ...] = ()

    def __init__(self, evicting: KueueDecision) -> None:
        """`evicting` is the ordinary decision for the same Workload."""
        self._evicting, self._request, self._snapshot = evicting, evicting.request, evicting.request.snapshot
        self.scheduler, self.workload, self.now = evicting.scheduler, evicting.workload, evicting.now

    @cached_property
    def _holdings(self) -> Sequence[Holding]:
        return all_running(self._snapshot, self.now, {})[0]

    @cached_property
    def _rows(self) -> Mapping[str, int]:
        return {each.name: row for row, each in enumerate(self._holdings)}

    def notices(self) -> list[Notice]:
        return self._evicting.notices()

    def remarks(self, choice: Choice) -> list[Notice]:
        return self._evicting.remarks(choice._replace(victims=()))

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        return all_running(self._snapshot, self.now, weights, self._request.queue.name)[1]

    def rows(self, names: Iterable[str]) -> list[int]:
        return [self._rows[name] for name in names if name in self._rows]

    def greedy(self) -> Choice:
        """Kueue never moves a job."""
        return Choice("blocked")

    def violations(self, choice: Choice) -> list[Violation]:
        return moves.violations(self._case(choice))

    def obstacles(self, choice: Choice) -> list[Violation]:
        return [each for each in self.violations(choice) if each.rule in _IMPOSSIBLE]

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        return self._evicting.broken_options(choice, options)

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        """The tiers are all of its pods, and then the fewest that partial admission allows."""
        request, pins = self._request, self._evicting.pins(options)
        if not request.needs_nodes or request.reservation:
            return
        running, most = self.candidates(options.weights), options.most_lost_work
        too_costly = running.size * running.lost_s / 3600 > (math.inf if most is None else most + _ROUNDING)
        search = MoveSearch(request, self._holdings, self.now, too_costly)
        yield search.problems(request.full_counts, pins, options, cutoff)
        if request.spare_pods:
            yield search.problems({each.name: each.fewest for each in request.needs}, pins, options, cutoff)

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        """Without a placement, the Workload gets any that is left with the victims in their new places."""
        given = proposal.model_copy(update={"victims": [], "placement": proposal.placement or {}})
        victims = tuple(proposal.victims or proposal.moves)
        choice = self._evicting.completed(given, cutoff)._replace(
            outcome="preempt" if victims else "fits", victims=victims, moves=proposal.moves
        )
        case = self._case(choice)
        if proposal.placement is not None or not checker.is_well_formed(case.gang):
            return choice
        used = self._snapshot.topology.usage(self._request.node_usage, case.moved, -1)
        for holding, mover in case.movers:
            used = with_pods(used, moves.pods_in(mover.gangs, choice.moves.get(holding.name, {})))
        spread = any_placement(case.gang.gangs, used, cutoff)
        return choice._replace(placement=self._request.placement(choice.flavors, choice.counts, spread))

    def details(self, choice: Choice) -> Details:
        movers = self._case(choice).movers
        listed = [
            Move(
                name=each.name,
                before=placement_of(mover.request.workload),
                placement=choice.moves.get(each.name, {}),
            )
            for each, mover in movers
        ]
        return Details([identity_of(each, MOVED) for each, _ in movers], fields={"moves": listed})

    def would_admit(self, choice: Choice) -> bool:
        """Evicted by hand, the victims would start again where Kueue chooses."""
        return False

    def _case(self, choice: Choice) -> moves.MoveCase:
        gang = checker.Case(self._request, (), choice.flavors, choice.counts, choice.placement)
        return moves.MoveCase(gang, choice.victims, choice.moves, self.now)
