"""This module finds the labels and priorities with which two jobs meet a set of conditions.

Each condition is about one label, or about the priorities. So each of those is settled alone, by trying one
value from every range that its conditions tell apart. That makes the answer exact.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from reprieve.kueue.preemption.config_rules import COMPARISONS, bounds_of, number_in
from reprieve.placement.matching import meets
from reprieve_models.kubernetes import LabelSelector, Requirement
from reprieve_models.preemption_configs import CandidateSelector, NumericLabel
from reprieve_models.workloads import int32_in

PRIORITY = ""
"""The key of a condition on priorities. No label has it."""
_USUAL_PRIORITY = 100


class Traits(NamedTuple):
    """Traits are what a rule can see of a job, apart from its queue."""

    labels: Mapping[str, str] = {}
    base: int = 0
    boost: int = 0

    @property
    def boosted(self) -> int:
        return self.base + self.boost

    def __str__(self) -> str:
        boost = [f"boost {self.boost:+}"] if self.boost else []
        return ", ".join([f"priority {self.base}", *boost, *map("=".join, self.labels.items())])


class Condition(NamedTuple):
    """A condition is a test of one label, or of the priorities, of a preemptor and its victim."""

    key: str
    holds: Callable[[Traits, Traits], bool]
    values: Sequence[str | int | None] = ()
    """The constants that it compares with."""

    def swapped(self) -> "Condition":
        return self._replace(holds=lambda first, second: self.holds(second, first))


def on_preemptor(selector: LabelSelector) -> list[Condition]:
    def meeting(wanted: Requirement) -> Condition:
        return Condition(wanted.key, lambda ours, _: meets(ours.labels, wanted), wanted.values)

    exact = (Requirement(key=key, operator="In", values=(one,)) for key, one in selector.match_labels.items())
    return [meeting(each) for each in (*exact, *selector.match_expressions)]


def on_candidate(selector: CandidateSelector) -> Iterator[Condition]:
    yield from (each.swapped() for each in on_preemptor(selector.label_selector))
    yield from map(_by_number, selector.numeric_labels)
    if wanted := selector.priority:
        compare, mode = COMPARISONS[wanted.comparison], wanted.mode.lower()
        yield Condition(PRIORITY, lambda ours, theirs: compare(getattr(theirs, mode), getattr(ours, mode)))


def victim_has(key: str, value: str | None) -> Condition:
    return Condition(key, lambda _, theirs: theirs.labels.get(key) == value, [value])


def _by_number(wanted: NumericLabel) -> Condition:
    def holds(ours: Traits, theirs: Traits) -> bool:
        (low, high), number = bounds_of(wanted), number_in(theirs.labels, wanted)
        compare = wanted.comparison and COMPARISONS[wanted.comparison]
        return low <= number <= high and (not compare or compare(number, number_in(ours.labels, wanted)))

    return Condition(wanted.key, holds, [0, wanted.fallback_value, wanted.min_value, wanted.max_value])


def traits_meeting(
    wanted: Sequence[Condition], watched: Sequence[Condition], has_boosts: bool
) -> Iterator[tuple[Traits, Traits]]:
    """Yield jobs that meet all that is wanted: one pair for each outcome of the watched conditions.

    The plainest pairs, and those that meet the fewest of the watched conditions, come first.
    """
    choices = []
    for key in dict.fromkeys([PRIORITY, *(each.key for each in (*wanted, *watched))]):
        musts, tests = ([each for each in side if each.key == key] for side in (wanted, watched))
        values = [value for each in (*musts, *tests) for value in each.values if value is not None]
        options = _priorities(values, has_boosts) if key == PRIORITY else _labels(key, values)
        kinds: dict[tuple[bool, ...], tuple[Traits, Traits]] = {}
        for jobs in (jobs for jobs in options if all(each.holds(*jobs) for each in musts)):
            kinds.setdefault(tuple(each.holds(*jobs) for each in tests), jobs)
            if not tests:
                break
        choices.append([kinds[outcome] for outcome in sorted(kinds, key=sum)])
    for chosen in product(*choices):
        ours, theirs = (
            parts[0]._replace(labels={key: value for each in parts for key, value in each.labels.items()})
            for parts in zip(*chosen, strict=True)
        )
        yield ours, theirs


def _priorities(ceilings: Sequence[str | int], has_boosts: bool) -> Iterator[tuple[Traits, Traits]]:
    """Yield every order of the base priorities and of the boosted ones, with all below the ceilings."""
    base = min([_USUAL_PRIORITY, *(int(each) - 3 for each in ceilings)])
    for boost, step in product((0, 1, -1, 2, -2) if has_boosts else (0,), (0, 1, -1)):
        yield Traits(base=base), Traits(base=base + step, boost=boost)


def _labels(key: str, values: Sequence[str | int]) -> Iterator[tuple[Traits, Traits]]:
    """A label is absent, has a value that is named or one that is not, or is a number near a named one.

    A label cannot start with a sign. Leading zeros let a number escape a selector that names its digits.
    """
    named = [each for each in values if isinstance(each, str)]
    numbers = {int32_in(str(each)) for each in values}
    near = {each + step for each in numbers if each is not None for step in range(-2, 3)}
    unnamed = []
    for text in ("other", *(str(each) for each in sorted(near) if 0 <= each < 2**31)):
        unnamed.append(next(each for n in range(len(named) + 1) if (each := "0" * n + text) not in named))
    jobs = [Traits(), *(Traits({key: each}) for each in dict.fromkeys([*named, *unnamed]))]
    return product(jobs, jobs)
