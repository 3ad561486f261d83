"""Measures, presets and weights: what "best" means, for every scheduler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np

from reprieve.arrays import Bools, Floats, Ints
from reprieve_models import InputError

NOTHING = -(2**40)
"""The maximum over no victims: below every priority."""

_FINEST_UNIT = 10**9
_LARGEST_TOTAL = 2**52
"""Totals stay below this so that bounds, which are floats, can tell neighbouring ones apart."""


@dataclass(frozen=True)
class Candidates:
    """One row for each running workload."""

    priority: Ints
    own: Bools
    """In the preemptor's own queue."""
    draining: Bools
    """Already evicted, but not yet gone."""
    size: Floats
    """GPU-equivalents."""
    running_s: Floats
    unsaved_s: Floats
    """Seconds since its start or its last checkpoint."""
    marks: Mapping[str, Bools] = field(default_factory=dict)
    """Those of `MARKS` that the scheduler has."""

    @classmethod
    def none(cls) -> "Candidates":
        flags, numbers = np.zeros(0, dtype=bool), np.zeros(0)
        return cls(np.zeros(0, dtype=np.int64), flags, flags, numbers, numbers, numbers)


@dataclass(frozen=True)
class Cost:
    """A measure's integer cost for each candidate. More victims never make the value smaller."""

    name: str
    each: Ints
    summed: bool
    scale: float | None = None
    """Integer steps for each unit of a real measure."""

    @property
    def least(self) -> int:
        return 0 if self.summed else NOTHING

    def of(self, rows: Sequence[int]) -> int:
        values = self.each[list(rows)]
        return int(values.sum() if self.summed else values.max(initial=NOTHING))

    def shown(self, value: int) -> int | float | None:
        """Return a value in the measure's own unit."""
        if value <= NOTHING:
            return None
        return value if self.scale is None else value / self.scale


@dataclass(frozen=True)
class Measure:
    """A cost for each victim, summed (then never negative) or maximised."""

    name: str
    of: Callable[[Candidates], Ints | Floats]
    summed: bool = True

    def cost(self, candidates: Candidates) -> Cost:
        """Return the costs as integers. Real ones are counted in billionths, if those fit."""
        values, scale = self.of(candidates), 1.0
        whole = values.dtype.kind != "f"
        if not whole:
            scale, total = float(_FINEST_UNIT), float(values.sum())
            while total * scale > _LARGEST_TOTAL:
                scale /= 10
            values = np.rint(values * scale)
        each = np.where(candidates.draining, 0 if self.summed else NOTHING, values.astype(np.int64))
        return Cost(self.name, each, self.summed, None if whole else scale)


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("victims", lambda each: np.ones_like(each.priority)),
        Measure("priority", lambda each: each.priority, summed=False),
        Measure("own-queue", lambda each: each.own.astype(np.int64)),
        Measure("lost-work", lambda each: each.size * each.unsaved_s / 3600),
        Measure("size", lambda each: each.size),
    )
}


MARKS = ("opted-out", "originators")
"""Measures that count the victims with a mark, which only some schedulers give."""


def costs_of(candidates: Candidates) -> dict[str, Cost]:
    """Return the costs in every measure that these candidates have."""
    marked = {
        name: Cost(name, (flags & ~candidates.draining).astype(np.int64), summed=True)
        for name, flags in candidates.marks.items()
    }
    return {name: measure.cost(candidates) for name, measure in MEASURES.items()} | marked


@dataclass(frozen=True)
class Objective:
    measures: tuple[str, ...]
    """Minimised in this order."""
    no_worse: tuple[str, ...] = ()
    """Held to the baseline's values."""


PRESETS = {
    "fewest": Objective(("victims", "priority", "lost-work")),
    "no-regret": Objective(("victims", "priority", "lost-work"), no_worse=("lost-work",)),
    "least-lost-work": Objective(("lost-work", "victims")),
    "lowest-priority": Objective(("priority", "victims", "lost-work")),
}


def parse_objective(objective: str | Sequence[str]) -> Objective:
    """Read a preset's name, or measures as a list or separated by commas."""
    parts = objective.split(",") if isinstance(objective, str) else objective
    names = [name.strip() for name in parts] or [""]
    if len(names) == 1 and names[0] in PRESETS:
        return PRESETS[names[0]]
    for name in names:
        if name not in MEASURES and name not in MARKS:
            near = get_close_matches(name, [*PRESETS, *MEASURES], n=1) if len(names) == 1 else []
            raise InputError(
                f"objective: {name!r} is not a measure ({', '.join(MEASURES)}) or a lone preset "
                f"({', '.join(PRESETS)})" + "".join(f"; did you mean {each}?" for each in near)
            )
    return Objective(tuple(dict.fromkeys(names)))


def weight_per_amount(resource: str, weights: Mapping[str, float]) -> float:
    """Return the GPU-equivalents of one millicore, byte or device.

    Weights are for a CPU, a GiB of memory, or one of anything else.
    """
    if resource == "cpu":
        return weights.get(resource, 1 / 32) / 1000
    if resource == "memory":
        return weights.get(resource, 1 / 256) / 2**30
    return weights.get(resource, float(resource.endswith(("/gpu", "/tpu"))))
