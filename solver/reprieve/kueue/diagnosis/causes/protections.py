"""The protections of PreemptionPolicies as a cause: which keep a Workload waiting, whose, and until when."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np

from reprieve.common.wording import clock_time, count, duration
from reprieve.contract.protections import Bound, Protection, bounds_of, hard_ones, is_soft
from reprieve.contract.reporting import starts
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import capped, evictions, listed
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.steering import Steering
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Reason

PROTECTION = "protection"
"""The code of the reason, and of the blocking rule."""

_FEW_ENDS = 16
"""Up to this many moments are tried one by one. Among more, we bisect."""


def kept_waiting(steering: Steering, name: str, cutoff: Cutoff) -> Assessment:
    """Assess a Workload that has no way under the hard protections, and has one without them."""
    barrier, until = _Barrier(steering, cutoff), None
    try:
        until = barrier.until()
    except OutOfTimeError:
        when, how_long = "", "Time ran out before it was known for how long."
    else:
        when = f", until {clock_time(until)}" if until else ", with no end in sight"
        how_long = _how_long(steering, until)
    in_the_way, minimal = barrier.in_the_way(until)
    names = listed(each.name for each in in_the_way)
    message = f"No plan that Kueue would admit keeps the hard protections. {how_long}"
    reasons = [Reason(code=PROTECTION, message=message, details=capped(list(barrier.lines(in_the_way)), 8))]
    if starts(steering.kueue):
        held = "The controller holds it out of line meanwhile, and later jobs may pass it."
        reasons.append(Reason(code="needs-controller", message=f"{held} {_unattended(steering)}"))
    else:
        missed = "Even without the protections, Kueue's own search misses the way."
        reasons.append(Reason(code="also-missed", message=missed))
    cause = f"the protection{'s' if in_the_way[1:] else ''} {names}{when}"
    return Assessment("blocked", name, f"is kept waiting by {cause}.", reasons, [PROTECTION], minimal, cause)


def while_preempting(steering: Steering) -> Iterator[Reason]:
    """Yield what the protections change for a Workload that starts by preempting."""
    if steering.instead:
        broken = [f"{each.message}." for each in steering.kueue.violations if each.rule == PROTECTION]
        message = f"The controller takes other victims to keep a protection. {_unattended(steering)}"
        yield Reason(code="other-victims", message=message, details=capped(broken))
    for each in steering.giving_way(steering.instead or steering.kueue):
        yield Reason(code=each.code, message=f"{each.message} No plan that Kueue admits keeps it.")


def patience(plan: Plan) -> Iterator[Reason]:
    if (advice := plan.patience) and advice.holds:
        message = (
            "A PreemptionPolicy asks for patience, as room may free itself. So the controller holds it, and "
            f"evicts at {clock_time(advice.not_before)} as things stand, or at the latest at "
            f"{clock_time(advice.at_latest)}."
        )
        yield Reason(code="patience", message=message)


def protecting(steering: Steering, name: str, taken: bool) -> Iterator[str]:
    """Name the protections that cover one running Workload. If it is taken, those that give way."""
    is_in_tree = any(each.name == name for each in steering.request.table.holdings)
    rows = steering.decision.rows([name]) if is_in_tree else []
    for bound in (each for one in steering.protections for each in bounds_of(one, steering.candidates)):
        own = np.isin(bound.rows, rows)
        if not own.any() or (taken and bound.at_most):
            continue
        if taken:
            yield f"The protection {bound.protection.name} covers it, but has to give way."
        else:
            unless = ", unless no plan keeps that" if is_soft(bound.protection) else ""
            end = _ending(steering, bound.seconds_left(steering.candidates)[own].tolist())
            yield f"The protection {bound.protection.name} {_effect(bound, 'it')}{end}{unless}."


class _Barrier:
    """The hard protections of one Workload's cohort tree, tried in other sets and at later moments."""

    def __init__(self, steering: Steering, cutoff: Cutoff) -> None:
        self._steering, self._cutoff, request = steering, cutoff, steering.request
        counts = request.full_counts
        wanted = [pair for scan in request.scans for pair in product(scan.flavors, scan.amounts(counts))]
        self._of_use = Preemptor(request).allowed & (request.table.holds_any(wanted) | request.needs_nodes)
        self._bounds = [
            each
            for protection in hard_ones(steering.protections)
            for each in bounds_of(protection, steering.candidates)
            if self._of_use[each.rows].any()
        ]

    def in_the_way(self, until: datetime | None) -> tuple[list[Protection], bool]:
        """Return those that bar it now or just before the end, and whether they were found in time."""
        lasting = sorted(self._bounds, key=lambda each: math.inf in self._seconds_left(each))
        everything, now = list(dict.fromkeys(each.protection for each in lasting)), self._steering.now
        moments = [now, max(now, until - timedelta(seconds=1))] if until else [now]
        try:
            return list(dict.fromkeys(e for each in moments for e in self._needed(everything, each))), True
        except OutOfTimeError:
            return everything, False

    def _needed(self, everything: list[Protection], now: datetime) -> list[Protection]:
        """Return a set of which none can be left out, with any that could stand in for one of them.

        The first are left out first.
        """
        needed = everything
        for each in everything:
            if (rest := [one for one in needed if one is not each]) and not self._has_way(rest, now):
                needed = rest
        rests = [[one for one in needed if one is not each] for each in needed]
        return [e for e in everything if e in needed or not all(self._has_way([*r, e], now) for r in rests)]

    def until(self) -> datetime | None:
        """Return the first whole second at which there is a way, as minimum running times end."""
        left = {seconds for each in self._bounds for seconds in self._seconds_left(each)} - {math.inf}
        ends = sorted({_after(self._steering.now, seconds) for seconds in left})

        def has_way(now: datetime) -> bool:
            return self._has_way(self._steering.protections, now)

        first = bisect_left(ends, True, key=has_way) if len(ends) > _FEW_ENDS else 0
        return next(filter(has_way, ends[first:]), None)

    def lines(self, protections: Sequence[Protection]) -> Iterator[str]:
        """Say whom each protects, queue by queue. Those that Kueue wants are named first."""
        steering, holdings = self._steering, self._steering.request.table.holdings
        wanted = {each.name for each in steering.kueue.victims}
        for bound in (each for each in self._bounds if each.protection in protections):
            queues: dict[str, dict[str, float]] = {}
            rows = bound.rows[self._of_use[bound.rows]].tolist()
            for row, seconds in zip(rows, self._seconds_left(bound), strict=True):
                queues.setdefault(holdings[row].queue, {})[holdings[row].name] = seconds
            for queue, left in sorted(queues.items()):
                names = listed(sorted(left, key=lambda name: (name not in wanted, left[name], name)))
                effect = _effect(bound, f"{names} in ClusterQueue {queue}")
                yield f"{bound.protection.name} {effect}{_ending(steering, list(left.values()))}."

    def _seconds_left(self, bound: Bound) -> list[float]:
        left: list[float] = bound.seconds_left(self._steering.candidates)[self._of_use[bound.rows]].tolist()
        return left

    def _has_way(self, protections: Sequence[Protection], now: datetime) -> bool:
        self._cutoff.check_time()
        limit = min(self._steering.time_limit, self._cutoff.seconds_left())
        found = replace(self._steering, protections=protections, now=now, time_limit=limit).has_way()
        if found is None:
            raise OutOfTimeError
        return found


def _after(now: datetime, seconds: float) -> datetime:
    return datetime.fromtimestamp(math.ceil(round(now.timestamp() + seconds, 4)), UTC)


def _ending(steering: Steering, seconds_left: Sequence[float]) -> str:
    if math.inf in seconds_left:
        return ""
    first, last = (clock_time(_after(steering.now, pick(seconds_left))) for pick in (min, max))
    return f" until {first}" if first == last else f", the first until {first} and the last until {last}"


def _effect(bound: Bound, whom: str) -> str:
    limit = f"allows only {count(bound.at_most, 'eviction')} at a time, and covers"
    return f"{limit if bound.at_most else 'protects'} {whom}"


def _how_long(steering: Steering, until: datetime | None) -> str:
    if until is None:
        return "That never ends by itself: it waits until running jobs finish, or something else changes."
    left = duration((until - steering.now).total_seconds())
    return f"A plan appears at {clock_time(until)}, which is in {left}, as a minimum running time ends."


def _unattended(steering: Steering) -> str:
    return f"While no controller acts, Kueue decides alone and {evictions(steering.kueue.victims)}."
