"""One workload's turn in a batch: its best plan taken alone, and every other plan that it could have."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reprieve.candidates import Candidates
from reprieve.cluster import Cluster
from reprieve.engine import Task
from reprieve.objectives import NOTHING
from reprieve.options import Options
from reprieve.protections import Limit
from reprieve.reporting import choice_of
from reprieve.search.bounds import Pool, Room, narrow
from reprieve.search.problem import Choice, Horizon, Problem, Standing
from reprieve.yunikorn.optimum.nodes import LIKENESS, ONE_NODE
from reprieve_models import Plan, Proposal


@dataclass(frozen=True)
class Spared:
    """Protects the given rows."""

    name: str
    rows: Sequence[int]

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        marked = np.zeros(len(candidates), dtype=bool)
        marked[list(self.rows)] = True
        yield Limit(marked)


class Step:
    def __init__(
        self, cluster: Cluster, name: str, admitted: Sequence[str], options: Options, horizon: Horizon
    ) -> None:
        decision = cluster._decide(name)
        earlier = Spared("of those that the batch has admitted", decision.rows(admitted))
        self._task = Task(decision, replace(options, protections=(*options.protections, earlier)))
        self.plan = self._task.optimal(horizon)
        self.exhaustive = self.plan.proof == "optimal"
        """Whether `others` leaves out no plan. Of the placements of one set of victims it has only one."""

    def others(self, most: int | None, favoured: Collection[str], horizon: Horizon) -> Iterator[Plan]:
        """Yield the other plans with no spare victim and at most `most` new ones, the promising first."""
        terms, own = self._task.terms, choice_of(self.plan)
        off = terms.options.passes_off | {LIKENESS, ONE_NODE}
        options = replace(terms.options, counts=own.counts, passes_off=off)
        room, rows = self._room(most, horizon), terms.decision.rows(favoured)
        seen = {_identity(own)}
        for problems in terms.decision.problems(options, Horizon(horizon.deadline, most)):
            for problem in problems:
                for choice in self._choices(problem, room, rows, horizon):
                    self.exhaustive &= choice.placement is None
                    if _identity(choice) not in seen and self._is_lean(choice, horizon):
                        seen.add(_identity(choice))
                        yield terms.report.plan(choice, "optimal", baseline=self.plan.baseline)

    def _room(self, most: int | None, horizon: Horizon) -> Room:
        terms = self._task.terms
        room, costs = list(terms.room(horizon)), terms.report.costs
        if most is not None:
            room.append((costs["victims"], most))
        if terms.options.guard and not terms.baseline:
            lowest = self.plan.measures["priority"]
            room.append((costs["priority"], NOTHING if lowest is None else int(lowest)))
        return room

    def _choices(
        self, problem: Problem, room: Room, favoured: Sequence[int], horizon: Horizon
    ) -> Iterator[Choice]:
        size = self._task.terms.report.candidates.size[problem.rows]
        order = np.lexsort((-size, ~np.isin(problem.rows, favoured)))
        stack: list[tuple[tuple[int, ...], Pool, bool]] = [
            ((), Pool.of(problem.rows, problem.cover).only(order), True)
        ]
        while stack:
            horizon.check_time()
            taken, pool, is_new = stack.pop()
            if any(cost.of(taken) > limit for cost, limit in room):
                continue
            verdict = problem.judge(taken) if is_new else Standing.SHORT
            self.exhaustive &= verdict is not Standing.UNSURE
            if isinstance(verdict, Choice):
                yield verdict
                continue
            left = [(cost, limit - cost.of(taken) if cost.summed else limit) for cost, limit in room]
            rest = None if verdict is Standing.DEAD else narrow(pool, left, frozenset())
            if rest and len(rest.rows):
                stack.append((taken, rest.only(np.arange(1, len(rest.rows))), False))
                stack.append(((*taken, int(rest.rows[0])), rest.after(0), True))

    def _is_lean(self, choice: Choice, horizon: Horizon) -> bool:
        """Whether the checker passes it, and passes it with no victim left out."""
        fixed = Proposal(flavors=choice.flavors, counts=dict(choice.counts), node=choice.node)
        smaller = (
            fixed.model_copy(update={"victims": [each for each in choice.victims if each != spared]})
            for spared in choice.victims
        )
        terms = self._task.terms
        return not terms.violations(choice) and all(
            terms.violations(terms.decision.completed(each, horizon)) for each in smaller
        )


def _identity(choice: Choice) -> object:
    return frozenset(choice.victims), repr((choice.flavors, choice.placement)), choice.node
