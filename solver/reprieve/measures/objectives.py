"""This module defines what "best" means: the measures, their presets, and the weights of resources."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reprieve.common.arrays import Ints
from reprieve.common.plugins import Registry, calling
from reprieve.common.spelling import did_you_mean, near_names
from reprieve.measures.candidates import Candidates
from reprieve_models import InputError

NOTHING = -(2**40)
"""The maximum over no victims: below every priority."""

_FINEST_UNIT = 10**9
"""The most integer steps into which one unit of a real-valued measure is cut."""
_LARGEST_TOTAL = 2**52
"""Totals stay below this so that bounds, which are floats, can tell neighbouring ones apart."""


class Cost(NamedTuple):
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
        if len(rows) == 1:
            return self.each.item(rows[0])
        if len(rows) > 20:
            values = self.each[list(rows)]
            return int(values.sum() if self.summed else values.max(initial=NOTHING))
        few = map(self.each.item, rows)
        return sum(few) if self.summed else max(few, default=NOTHING)

    def shown(self, value: int) -> int | float | None:
        """Return a value in the measure's own unit."""
        if value <= NOTHING:
            return None
        return value if self.scale is None else value / self.scale


class Measure(Protocol):
    """A cost for each victim. Costs are summed, unless the measure has `summed = False` for their maximum."""

    @property
    def name(self) -> str: ...

    def cost(self, candidates: Candidates, /) -> ArrayLike:
        """Return one number for each candidate, 0 or more."""


class _Formula(NamedTuple):
    name: str
    cost: Callable[[Candidates], ArrayLike]
    summed: bool = True


MEASURES: Mapping[str, Measure] = {
    measure.name: measure
    for measure in (
        _Formula("victims", lambda each: np.ones(len(each), dtype=np.int64)),
        _Formula("priority", lambda each: each.priority, summed=False),
        _Formula("own-queue", lambda each: each.own),
        _Formula("lost-work", lambda each: each.size * each.lost_s / 3600),
        _Formula("size", lambda each: each.size),
    )
}
"""Every plan reports these."""

MARKS = ("opted-out", "originators")
"""Measures that count the victims with a mark, which only some schedulers give."""


def _setback(each: Candidates) -> ArrayLike:
    """A price for the eviction, and one that rises steeply with the hours lost. See docs/study.md."""
    return 4 + np.sqrt(each.size) * (each.lost_s / 3600) ** 3


def _toll(each: Candidates) -> ArrayLike:
    """Return the GPU-hours lost, and one more for the eviction.

    A plan with no higher toll than another loses at most one GPU-hour more for each eviction that it spares.
    """
    return 1 + each.size * each.lost_s / 3600


BY_LOST_WORK = ("lost-work", "setback", "toll")
"""The measures that multiply time by size, and so by the weights."""
_SETBACK, _TOLL = _Formula("setback", _setback), _Formula("toll", _toll)
_REGISTRY: Registry[Measure] = Registry(
    "measure", "reprieve.measures", "cost", {**MEASURES, "setback": _SETBACK}
)


def costs_of(candidates: Candidates, added: Sequence[Measure] = ()) -> dict[str, Cost]:
    """Return the costs in every measure that these candidates have."""
    costs = dict(candidates._costs)
    for name, measure in MEASURES.items():
        if name not in costs or name == "own-queue":
            costs[name] = _cost(measure, np.asarray(measure.cost(candidates)), candidates)
    candidates._costs.update(costs)
    for name, flags in candidates.marks.items():
        costs[name] = Cost(name, (flags & ~candidates.draining).astype(np.int64), summed=True)
    for each in added:
        with calling("measure", each.name):
            costs[each.name] = _cost(each, _vetted(each.cost(candidates), len(candidates)), candidates)
    return costs


def _vetted(given: ArrayLike, length: int) -> NDArray[Any]:
    """The search's bounds hold only for costs that more victims cannot lower."""
    values = np.asarray(given)
    if values.shape != (length,) or values.dtype.kind not in "biuf":
        raise ValueError(f"expected one number for each of {length} candidates")
    if not ((values >= 0) & (values <= 1e100)).all():
        raise ValueError("expected costs from 0 to 1e100")
    inexact = values.dtype.kind == "f" or values.sum(dtype=float) > _LARGEST_TOTAL
    return values.astype(float) if inexact else values


def _cost(measure: Measure, values: NDArray[Any], candidates: Candidates) -> Cost:
    """Return the costs as integers. Real ones are counted in billionths, if those fit."""
    summed, scale = bool(getattr(measure, "summed", True)), None
    if values.dtype.kind == "f":
        scale, total = float(_FINEST_UNIT), float(np.add.reduce(values))
        while total * scale > _LARGEST_TOTAL:
            scale /= 10
        values = np.rint(values * scale)
    each = values.astype(np.int64)
    each[candidates.draining] = 0 if summed else NOTHING
    return Cost(measure.name, each, summed, scale)


class Objective(NamedTuple):
    """The measures that a plan minimises, and those in which it may not be worse than the scheduler's."""

    measures: tuple[str, ...]
    """Minimised in this order."""
    no_worse: tuple[str, ...] = ()
    """Held to the baseline's values."""
    added: tuple[Measure, ...] = ()
    """Those of the measures that plans do not otherwise have."""


PRESETS = {
    "fewest": Objective(("victims", "priority", "lost-work")),
    "no-regret": Objective(("victims", "priority", "lost-work"), no_worse=("lost-work",)),
    "least-lost-work": Objective(("lost-work", "victims")),
    "lowest-priority": Objective(("priority", "victims", "lost-work")),
    "balanced": Objective(("setback", "priority"), added=(_SETBACK,)),
    "careful": Objective(("setback", "priority"), no_worse=("victims", "toll"), added=(_SETBACK, _TOLL)),
}


ObjectiveOption = str | Measure | Sequence[str | Measure]


def parse_objective(objective: ObjectiveOption) -> Objective:
    """Read a preset's name, or measures: names separated by commas, or a list of names and objects."""
    parts = objective.split(",") if isinstance(objective, str) else objective
    given = [
        each.strip() if isinstance(each, str) else each
        for each in (parts if isinstance(parts, Sequence) else [parts])
    ] or [""]
    if len(given) == 1 and isinstance(given[0], str) and given[0] in PRESETS:
        return PRESETS[given[0]]
    names: list[str] = []
    added: dict[str, Measure] = {}
    for each in given:
        if isinstance(each, str) and (each in MEASURES or each in MARKS):
            names.append(each)
            continue
        measure = _plugin(each, lone=len(given) == 1)
        name = measure.name
        if name in (*MEASURES, *MARKS, *added, "excess") or "," in name:
            raise InputError(
                f"a measure's name must be its own and have no comma, not {name!r}", field="objective"
            )
        names.append(name)
        added[name] = measure
    return Objective(tuple(dict.fromkeys(names)), added=tuple(added.values()))


def _plugin(given: str | Measure, lone: bool) -> Measure:
    if isinstance(given, str) and not _REGISTRY.has(given):
        known = _REGISTRY.names()
        near = near_names(given, [*PRESETS, *known] if lone else known)
        raise InputError(
            f"{given!r} is not a measure ({', '.join(known)}) or a lone preset "
            f"({', '.join(PRESETS)}){did_you_mean(near)}",
            field="objective",
        )
    return _REGISTRY.get(given)


def weight_per_amount(resource: str, weights: Mapping[str, float]) -> float:
    """Return the GPU-equivalents of one millicore, byte or device.

    Weights are for a CPU, a GiB of memory, or one of anything else.
    """
    if resource == "cpu":
        return weights.get(resource, 1 / 32) / 1000
    if resource == "memory":
        return weights.get(resource, 1 / 256) / 2**30
    return weights.get(resource, float(resource.rpartition("/")[2] in ("gpu", "tpu")))
