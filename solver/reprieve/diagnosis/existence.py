"""Whether any plan exists: the exact search, stopped at its first plan."""

from collections.abc import Callable, Iterable, Sequence

from reprieve.decision import Decision
from reprieve.objectives import costs_of
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Horizon, Problem
from reprieve.search.stages import minimise


class _First(Incumbent):
    """The first plan ends the search, by leaving it no time."""

    def offer(self, choice: Choice, rows: Sequence[int]) -> None:
        super().offer(choice, rows)
        self.horizon.deadline = 0


def any_plan(
    decision: Decision, tiers: Callable[[Horizon], Iterable[Iterable[Problem]]], horizon: Horizon
) -> bool | None:
    """Return None if time runs out before a plan is found or ruled out."""
    own = Horizon(horizon.deadline)
    first = _First(costs_of(decision.candidates({})), ["victims"], {}, own, frozenset())
    try:
        if all(minimise(problems, first, 1).impossible for problems in tiers(own)):
            return False
    except OutOfTimeError:
        pass
    return True if first.choice else None
