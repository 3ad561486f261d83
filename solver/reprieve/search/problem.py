"""The search sees a decision as problems, each of which can judge a set of victims."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.search.cpsat import Model, Solution
from reprieve.search.deadline import check_deadline
from reprieve_models.plans import Flavors, Outcome, Placement


class Choice(NamedTuple):
    """A plan, before it is measured and described."""

    outcome: Outcome
    victims: tuple[str, ...] = ()
    flavors: Flavors = {}
    counts: Mapping[str, int] = {}
    placement: Placement | None = None
    node: str | None = None
    moves: Mapping[str, Placement] = {}
    """The new place of each victim, if they are moved."""

    @property
    def admits(self) -> bool:
        return self.outcome in ("fits", "preempt")


class NoPlan(Enum):
    """Why a set of victims is not a plan."""

    SHORT = auto()
    """More victims might make it one."""
    DEAD = auto()
    """No superset is legal."""
    UNSURE = auto()
    """Only the solver can tell."""


Reader = Callable[[Solution, Sequence[int]], Choice | None]
"""Turns a solution and its victims into a choice, or else adds constraints that forbid it."""


class Problem(Protocol):
    """A decision with its discrete cases fixed (flavors, a rack), so that only victims are left."""

    rows: Ints
    """The candidates that may be taken."""

    cover: Floats
    """For each shortage and each of `rows`, at least the part of the shortage that it ends.

    Every legal set sums to 1 or more in each shortage. Only bounds use this; `judge` is exact.
    """

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan: ...

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        """Mark the others that `row` can replace in any legal set of at most `most` victims."""

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        """Add the rules to the model. `take` has a Boolean for each row still in question."""


@dataclass
class Cutoff:
    """The deadline of a search, and the most victims that are still of use.

    Problems beyond it are skipped.
    """

    deadline: float
    most_victims: int | None = None
    """New evictions that a plan may have and still be of use."""

    @classmethod
    def after(cls, seconds: float) -> "Cutoff":
        return cls(time.monotonic() + seconds)

    def part(self, share: float) -> "Cutoff":
        """Return the cutoff for a step that may use only this share of the time that is left."""
        return self.after(share * self.seconds_left())

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check_time(self) -> None:
        check_deadline(self.deadline)
