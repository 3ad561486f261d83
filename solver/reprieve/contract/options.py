"""This module holds the options of a solve, and rejects those that make no sense."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import get_args

from reprieve.contract.protections import Protection
from reprieve.measures.objectives import PRESETS, Objective
from reprieve_models import InputError
from reprieve_models.preemption_policies import Rescue

FlavorOption = str | Mapping[str, Mapping[str, str]]

METHODS = ("auto", "cp-sat")


@dataclass(frozen=True)
class Options:
    """The caller's options for one decision, as `solve` describes them, and a few that only we set."""

    objective: Objective = PRESETS["fewest"]
    guard: bool = True
    flavors: FlavorOption = "auto"
    strict: bool = False
    weights: Mapping[str, float] = field(default_factory=dict)
    time_limit: float = 10.0
    protections: tuple[Protection, ...] = ()
    method: str = "auto"
    greedy_barred: bool = False
    """The greedy's answer breaks a protection, so it is no baseline even if it is legal."""
    counts: Mapping[str, int] | None = None
    """Pod counts to search at, in place of those that the rules lead to."""
    rules_off: frozenset[str] = frozenset()
    """Rules that the search ignores, such as `K4`. The checker never does."""
    passes_off: frozenset[str] = frozenset()
    """Reductions that the search skips. They change its speed, never its optimum."""
    only_if_better: bool = False
    """The plan matters only if it beats the baseline in the first measure.

    Its ties are broken only then, and it comes without the baseline, the decision's warnings, or the
    forecast of whether the scheduler would admit.
    """
    most_lost_work: float | None = None
    """The GPU-hours that a rescue may lose."""
    reach_max: bool = False
    """In a quota change, bring the queue under its max even where that crosses a leaf's share."""

    def __post_init__(self) -> None:
        if not (self.flavors in ("auto", "keep", "any") or _is_flavor_map(self.flavors)):
            raise InputError(
                f"expected auto, keep, any or {{pod set: {{resource: flavor}}}}, not {self.flavors!r}",
                field="flavors",
            )
        if self.method not in METHODS:
            raise InputError(f"expected {' or '.join(METHODS)}, not {self.method!r}", field="method")
        if not _within(self.time_limit, math.inf):
            raise InputError(f"expected seconds, 0 or more, not {self.time_limit!r}", field="time_limit")
        if not isinstance(self.weights, (dict, Mapping)):
            raise InputError("expected a mapping of resource names to numbers", field="weights")
        for resource, weight in self.weights.items():
            if not _within(weight, 1e12):
                raise InputError(f"{resource} needs a number from 0 to 1e12, not {weight!r}", field="weights")


def parse_rescue(given: object) -> Rescue | None:
    """Read `never`, `evict` or `move`, in any case."""
    modes: dict[str, Rescue] = {each.lower(): each for each in get_args(Rescue)}
    if given is not None and str(given).lower() not in modes:
        raise InputError(f"expected never, evict or move, not {given!r}", field="rescue")
    return modes.get(str(given).lower()) if given else None


def _within(value: object, most: float) -> bool:
    return isinstance(value, (float, Real)) and 0 <= float(value) <= most


def _is_flavor_map(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(each, Mapping) and all(isinstance(name, str) for name in each.values())
        for each in value.values()
    )
