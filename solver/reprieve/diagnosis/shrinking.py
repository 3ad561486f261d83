"""The searches that make a set of blocking rules, or a set of patches, as small as it can be."""

from collections.abc import Callable, Sequence

from reprieve.diagnosis.editing import Patch, PatchSet
from reprieve.search.problem import Cutoff

_FIRST_ROUND_PARTS = 2
"""The first round over the rules may use one part in this many of the time."""
_SCANNED = 16
"""The most degrees that are tried one by one. A patch with more is bisected, which may miss a lower one."""


def blocking(
    rules: Sequence[str], has_plan: Callable[[frozenset[str], Cutoff], bool | None], cutoff: Cutoff
) -> tuple[list[str], bool]:
    """Return rules that allow no plan, but allow one if any of them is lifted; and if that is proven.

    All the rules together must allow no plan. `has_plan` takes the rules in force, and returns None
    when it cannot tell in time. Earlier rules are the first to be dropped. One that is slow to decide
    waits for a second round, in which fewer rules are left to make it hard.
    """
    kept, undecided = frozenset(rules), list(rules)
    for parts in (_FIRST_ROUND_PARTS, 1):
        waiting, undecided = undecided, []
        for position, rule in enumerate(waiting):
            found = has_plan(kept - {rule}, cutoff.part(1 / (parts * (len(waiting) - position))))
            if found is None:
                undecided.append(rule)
            elif not found:
                kept -= {rule}
    return [rule for rule in rules if rule in kept], not undecided


def smallest(patches: Sequence[Patch], works: Callable[[PatchSet], bool]) -> PatchSet | None:
    """Apply every patch in full. If that works, drop or lower each, the last first, while it still does."""
    patch_set = {patch: patch.most for patch in patches}
    if not patch_set or not works(patch_set):
        return None
    settled: PatchSet = {}
    while patch_set != settled:
        settled = patch_set
        for patch in reversed(settled):
            fewer = {each: value for each, value in patch_set.items() if each is not patch}
            patch_set = fewer if works(fewer) else patch_set
        for patch in reversed(list(patch_set)):
            patch_set = {**patch_set, patch: _least(patch_set, patch, works)}
    return patch_set


def _least(patch_set: PatchSet, patch: Patch, works: Callable[[PatchSet], bool]) -> int:
    """Bisect in the coarsest unit first: the answer is usually a round number."""

    def enough(value: int) -> bool:
        return works({**patch_set, patch: value})

    low, high = 0, patch_set[patch]
    if high <= _SCANNED:
        return next(filter(enough, range(1, high)), high)
    for unit in patch.units:
        if high - low == 1 or not enough(high - 1):
            break
        high -= 1
        while (first := low // unit + 1) <= (last := (high - 1) // unit):
            middle = (first + last) // 2 * unit
            low, high = (low, middle) if enough(middle) else (middle, high)
    return high
