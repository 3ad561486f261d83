"""This module picks the option that does least harm within the limit on waiting, and says what it changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reprieve.simulation.assessing.options import KUEUE, Option
from reprieve.simulation.assessing.trials import Bench, Part, Tried, harm_of, wait_in
from reprieve.simulation.report.comparing import difference
from reprieve_models.assessments import Payer, Recommendation
from reprieve_models.simulations import Difference, Figures

LEAST_SHARE = 0.001
"""Harm below this part of the useful work is not worth a controller, and nor is a saving that small."""
_LEAST_SAVING = 0.1
"""The part of today's harm that an option must save."""
_AS_WELL = 0.9
"""A change of settings does as well as a policy if it makes this part of the policy's saving."""
_NOTICEABLE = 0.05
_NOTICEABLE_S = 60.0
"""A wait or a delay counts as longer if it grows by both of these."""

_CHANGES: Mapping[str, Callable[[Figures], float]] = {
    "evictions": lambda each: each.evictions,
    "lost_gpu_hours": lambda each: each.lost_gpu_hours,
    "harm": harm_of,
}


class Halves(NamedTuple):
    """The part of the history on which an option is chosen, and the part on which it is reported."""

    earlier: Part
    later: Part


class Chooser:
    """The comparison of options with Kueue alone, on both halves of a history."""

    def __init__(self, bench: Bench, halves: Halves, max_wait_s: float) -> None:
        self._bench, self._halves, self._max_wait_s = bench, halves, max_wait_s
        self._kueue = dict(zip(halves, bench.tried(*((KUEUE, each) for each in halves)), strict=True))
        self.today = self._kueue[halves.later]

    def best(self, options: Sequence[Option]) -> Tried | None:
        """Return the later figures of the option that is best on the earlier part, if it is worth taking.

        One that breaks the limit over both parts together gives way to the next. The later part alone would
        be a worse judge, as a percentile varies much from week to week. Where no option can keep the
        limit, it is enough to wait no longer than under Kueue.
        """
        earlier, later = self._halves
        tried = sorted(self._bench.tried(*((each, earlier) for each in options)), key=lambda e: e.harm.harm)
        for is_strict in (True, False):
            for each in tried:
                if self._keeps([each], is_strict) and self._gains(each, earlier):
                    [found] = self._bench.tried((each.option, later))
                    if self._keeps([each, found], is_strict):
                        return found if self._gains(found, later) else None
        return None

    def does_as_well(self, settings: Tried, policy: Tried | None) -> bool:
        """Whether it saves nearly as much, with no longer wait within quota or for the top priority."""
        if policy is None:
            return True
        today, ours, theirs = self.today.harm.harm, policy.harm, settings.harm
        waits = (theirs.wait_s, ours.wait_s), (theirs.top_wait_s, ours.top_wait_s)
        keeps_wait = not any(_is_longer(max(self._max_wait_s, limit), wait) for wait, limit in waits)
        return keeps_wait and today - theirs.harm >= _AS_WELL * (today - ours.harm)

    def _keeps(self, parts: Sequence[Tried], is_strict: bool) -> bool:
        """Whether an option keeps the limit on the earlier part, or on both."""
        kueue = [*self._kueue.values()][: len(parts)]
        theirs, ours = wait_in(*kueue), wait_in(*parts)
        is_no_worse = theirs > self._max_wait_s and not _is_longer(theirs, ours)
        is_short = ours <= self._max_wait_s or (is_no_worse and not is_strict)
        return is_short and parts[-1].harm.unfinished <= kueue[-1].harm.unfinished

    def _gains(self, found: Tried, part: Part) -> bool:
        """Whether it saves enough harm, or else keeps a limit on waiting that Kueue alone breaks."""
        kueue = self._kueue[part]
        useful, saved = kueue.mean(lambda each: each.useful_gpu_hours), kueue.harm.harm - found.harm.harm
        saves = saved > 0 and saved >= max(LEAST_SHARE * useful, _LEAST_SAVING * kueue.harm.harm)
        waits = found.harm.wait_s, kueue.harm.wait_s
        return saves or (waits[0] <= self._max_wait_s < waits[1] and _is_longer(*waits))

    def recommendation(self, found: Tried, price: float | None) -> Recommendation:
        changes = {
            name: _summed(self.today.by_period(None, figure), found.by_period(None, figure))
            for name, figure in _CHANGES.items()
        }
        saved = self.today.harm.lost_gpu_hours - found.harm.lost_gpu_hours
        return Recommendation(
            name=found.option.name,
            objects=[dict(each) for each in found.option.objects],
            commands=found.option.commands,
            changes=changes,
            is_sure=bool(changes["harm"].clear) and found.harm.harm < self.today.harm.harm,
            saved_gpu_hours=saved,
            saved_cost=None if price is None else saved * price,
            payers=sorted(self._payers(found), key=lambda each: -_rise(each.mean_delay_s)),
        )

    def _payers(self, found: Tried) -> Iterator[Payer]:
        groups = list(filter(None, self.today.groups))
        for group in groups:
            if [kind for kind, _ in groups].count(group[0]) > 1:
                jobs = (sum(each.by_period(group, _finished)) or 1 for each in (self.today, found))
                delays = (each.by_period(group, _delay) for each in (self.today, found))
                change = _summed(*([one / n for one in each] for each, n in zip(delays, jobs, strict=True)))
                if _is_longer(change.base or 0, change.value or 0):
                    yield Payer(group=group[0], name=group[1], mean_delay_s=change)


def _summed(bases: Sequence[float], values: Sequence[float]) -> Difference:
    """Compare two sums. The interval says how far the change varies from one period to another."""
    return difference(bases, values).model_copy(update={"base": sum(bases), "value": sum(values)})


def _finished(figures: Figures) -> float:
    return figures.jobs - figures.unfinished


def _delay(figures: Figures) -> float:
    return (figures.mean_delay_s or 0) * _finished(figures)


def _rise(change: Difference) -> float:
    return (change.value or 0) - (change.base or 0)


def _is_longer(before: float, after: float) -> bool:
    return after - before > max(_NOTICEABLE_S, _NOTICEABLE * before)
