"""This module lists every choice of pod counts and flavors that is worth a search for victims.

Which pairs are contested, and so who is a candidate at all, depends on the flavors. Each choice is
therefore a problem of its own, and all of them share one incumbent.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from math import prod

import numpy as np

from reprieve.common.arrays import Floats
from reprieve.contract.options import Options
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.optimum.cases import problems_of
from reprieve.kueue.optimum.setup import Setup
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Counts, Scan
from reprieve.search.bounds import MARGIN
from reprieve.search.passes import FLAVOR_BOUND
from reprieve.search.problem import Cutoff, Problem
from reprieve_models.plans import Flavors
from reprieve_models.preemption_configs import Trigger

Pins = Mapping[str, Mapping[str, str]]
Fired = Callable[[Flavors, Counts], Sequence[Trigger]]
"""Says which triggers of the queue's PreemptionConfig fire with some flavors and counts."""


def problem_tiers(
    preemptor: Preemptor, fired: Fired, pins: Pins, counts: Counts | None, options: Options, cutoff: Cutoff
) -> Iterator[Iterable[Problem]]:
    """Yield one tier for the given counts, or else one for each count from the largest down."""
    chooser = _Chooser(preemptor, pins, options, cutoff)
    for each in [counts] if counts is not None else _falling_counts(preemptor, chooser):
        yield (
            problem
            for flavors in chooser.choices(each)
            for problem in problems_of(Setup(preemptor, flavors, each, options, fired(flavors, each)), cutoff)
        )


def _falling_counts(preemptor: Preemptor, chooser: "_Chooser") -> Iterator[Counts]:
    request = preemptor.request
    yield request.full_counts
    if not request.spare_pods:
        return

    def is_attainable(step: int) -> bool:
        return next(chooser.choices(request.reduced_counts(step)), None) is not None

    # Counts that no flavors could hold even with every candidate gone are skipped by bisection.
    steps, previous = range(1, request.spare_pods + 1), request.full_counts
    for step in steps[bisect_left(steps, True, key=is_attainable) :]:
        reduced = request.reduced_counts(step)
        counts = {name: min(count, request.full_counts[name]) for name, count in reduced.items()}
        if counts != previous:
            yield counts
        previous = counts


class _Chooser:
    """The enumeration of a Workload's flavors, which skips those that too few victims could make room in."""

    def __init__(self, preemptor: Preemptor, pins: Pins, options: Options, cutoff: Cutoff) -> None:
        self._preemptor, self._options, self._cutoff = preemptor, options, cutoff
        self._scans = preemptor.request.scans
        self._open = [self._open_flavors(scan, pins) for scan in self._scans]
        placed = {need.name for need in preemptor.request.needs if need.placed}
        self._placed = [any(slot.pod_set in placed for slot in scan.slots) for scan in self._scans]
        many = prod(map(len, self._open)) > 2 or preemptor.request.spare_pods
        off = FLAVOR_BOUND in options.passes_off or not options.rules_off.isdisjoint({"K1", "K3"})
        # A pod set of an elastic job that shrinks can make up for one that grew before it.
        self._bounded = bool(many) and not off and not preemptor.request.old_slice
        self._reachable: dict[Pair, Floats] = {}

    def _open_flavors(self, scan: Scan, pins: Pins) -> Sequence[str]:
        wanted = (pins.get(slot.pod_set, {}).get(name) for slot in scan.slots for name in slot.per_pod)
        pinned = set(filter(None, wanted))
        refused = () if "K0" in self._options.rules_off else scan.refusals
        return [name for name in scan.flavors if name not in refused and pinned <= {name}]

    def choices(self, counts: Counts) -> Iterator[Flavors]:
        """Yield choices in the queue's order, only the first of those that ask for the same."""
        needs = self._preemptor.request.needs
        if any(need.uncovered and counts[need.name] for need in needs):
            return
        seen: set[object] = set()
        stack: list[tuple[tuple[str, ...], dict[Pair, int]]] = [((), {})]
        while stack:
            self._cutoff.check_time()
            chosen, asked = stack.pop()
            on_nodes = tuple(compress(chosen, self._placed))
            key = len(chosen), frozenset(asked.items()), on_nodes
            if key in seen or (self._bounded and not all(map(self._is_attainable, asked.items()))):
                continue
            seen.add(key)
            if len(chosen) == len(self._scans):
                yield self._preemptor.request.flavors(chosen)
                continue
            amounts = self._scans[len(chosen)].amounts(counts).items()
            for name in reversed(self._open[len(chosen)]):
                more = {(name, each): asked.get((name, each), 0) + amount for each, amount in amounts}
                stack.append(((*chosen, name), asked | more))

    def _is_attainable(self, want: tuple[Pair, int]) -> bool:
        (pair, amount), preemptor = want, self._preemptor
        if pair not in self._reachable:
            rows = np.flatnonzero(preemptor.allowed)
            held, draining = preemptor.table.amounts(pair, rows), preemptor.table.draining[rows]
            steps = np.append(held[draining].sum(dtype=float), np.sort(held[~draining])[::-1])
            self._reachable[pair] = steps.cumsum()
        # What may be freed with 0, 1, 2... new evictions.
        freed, most = self._reachable[pair], self._cutoff.most_victims
        short = amount - preemptor.ledger([pair]).available(preemptor.queue, pair)
        at_most = freed[-1 if most is None else min(most, len(freed) - 1)]
        return amount <= 0 or (
            amount <= preemptor.tree.most_ever(preemptor.queue, pair) and short * (1 - MARGIN) <= at_most
        )
