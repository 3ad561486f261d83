"""This module decides how far soft protections give way, where no plan keeps them all."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from reprieve.contract.protections import Protection, breaches, hard_ones, is_soft, qualified
from reprieve.measures.candidates import Candidates
from reprieve_models import Notice

GAVE_WAY = "protection-gave-way"
"""The code of the warning for a soft protection that a plan breaks."""

_DOUBLINGS = 12
"""A protection that would have to give up more than 2 to this power of victims is dropped whole."""

HasPlan = Callable[[Sequence[Protection]], bool]


def given_way(protections: Sequence[Protection], has_plan: HasPlan) -> tuple[Protection, ...]:
    """Return the protections that a plan is to keep.

    The soft ones are taken in their order, and each is kept if there is still a plan, so the last gives way
    first. Each of the others then gives up as few victims as it can. If the hard ones alone leave no plan,
    they are returned.
    """
    kept = hard_ones(protections)
    if len(kept) == len(protections) or has_plan(protections):
        return tuple(protections)
    if not has_plan(kept):
        return kept
    yielding = []
    for each in filter(is_soft, protections):
        if has_plan((*kept, each)):
            kept += (each,)
        else:
            yielding.append(each)
    for each in yielding:
        kept = _with_least_allowance(kept, each, has_plan)
    return kept


def _with_least_allowance(
    kept: tuple[Protection, ...], yielding: Protection, has_plan: HasPlan
) -> tuple[Protection, ...]:
    def allowing(victims: int) -> tuple[Protection, ...]:
        return *kept, replace(qualified(yielding), allowance=victims)

    enough = next((2**power for power in range(_DOUBLINGS) if has_plan(allowing(2**power))), None)
    if enough is None:
        return kept
    return allowing(bisect_left(range(enough), True, enough // 2 + 1, key=lambda n: has_plan(allowing(n))))


def soft_breaches(
    protections: Iterable[Protection], candidates: Candidates, victims: Sequence[int]
) -> Iterator[Notice]:
    """Yield a warning for each soft protection that these victims break."""
    for each in breaches(filter(is_soft, protections), candidates, victims) if victims else ():
        yield Notice(code=GAVE_WAY, message=f"A soft protection gives way: {each.message}.")
