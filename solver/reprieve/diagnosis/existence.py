"""The test of whether any legal plan exists: the exact search, stopped at its first plan."""

from collections.abc import Callable, Iterable, Sequence

from reprieve.contract.decision import Decision
from reprieve.measures.objectives import costs_of
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve.search.stages import minimise


class _First(Incumbent):
    """An incumbent that ends the search at its first plan, by leaving it no time."""

    def offer(self, choice: Choice, rows: Sequence[int]) -> None:
        super().offer(choice, rows)
        self.cutoff.deadline = 0


def any_plan(
    decision: Decision, tiers: Callable[[Cutoff], Iterable[Iterable[Problem]]], cutoff: Cutoff
) -> bool | None:
    """Return None if time runs out before a plan is found or ruled out."""
    own = Cutoff(cutoff.deadline)
    first = _First(costs_of(decision.candidates({})), ["victims"], {}, own, frozenset())
    try:
        if all(minimise(problems, first, 1).impossible for problems in tiers(own)):
            return False
    except OutOfTimeError:
        pass
    return True if first.choice else None
