"""This module searches for the sequence of plans that admits the most, by priority, and evicts the fewest.

It starts with each workload's own optimum in turn. It then departs from that a little, and twice as
much in each round, so that good sequences come early and the last round has tried them all.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from math import inf

from reprieve.batch.steps import BatchBound, Step, batching_of
from reprieve.cluster import Cluster, decide
from reprieve.contract.giving_way import given_way, soft_breaches
from reprieve.contract.options import Options
from reprieve.contract.protections import Protection, hard_ones
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Batch, Notice, Plan

_TRIAL_SHARE = 0.15
"""The part of the time that is left which one trial of some soft protections may use."""


@dataclass(frozen=True)
class _Prefix:
    """The plans for the first few workloads of a batch, in the order of admission."""

    plans: tuple[Plan, ...] = ()

    @property
    def left_out(self) -> tuple[bool, ...]:
        return tuple(plan.outcome not in ("fits", "preempt") for plan in self.plans)

    @property
    def admitted(self) -> list[str]:
        return [plan.workload for plan, out in zip(self.plans, self.left_out, strict=True) if not out]

    @property
    def victims(self) -> int:
        return sum(not victim.already_evicted for plan in self.plans for victim in plan.victims)

    def then(self, plan: Plan) -> "_Prefix":
        return _Prefix((*self.plans, plan))


class _ProvenError(Exception):
    """The best sequence has met the bound, which ends the search."""


def best_batch(cluster: Cluster, names: Sequence[str], options: Options, cutoff: Cutoff) -> Batch:
    """Search for the best sequence. Soft protections give way where keeping them would admit fewer."""
    hard = hard_ones(options.protections)
    if len(hard) == len(options.protections):
        return BatchSearch(cluster, names, options, cutoff).run()

    def left_out(protections: Sequence[Protection]) -> list[bool]:
        sooner = cutoff.part(_TRIAL_SHARE)
        batch = BatchSearch(cluster, names, replace(options, protections=tuple(protections)), sooner).run()
        return [name not in batch.admitted for name in names]

    least = left_out(hard)
    kept = given_way(options.protections, lambda each: left_out(each) <= least)
    batch, breaches = (
        BatchSearch(cluster, names, replace(options, protections=kept), cutoff).run(),
        list[Notice](),
    )
    for plan in batch:
        decision = decide(cluster, plan.workload)
        victims = decision.rows(each.name for each in plan.victims)
        breaches += soft_breaches(options.protections, decision.candidates(options.weights), victims)
        cluster = cluster.apply(plan)
    return batch.model_copy(update={"warnings": [*batch.warnings, *breaches]})


class BatchSearch:
    """A limited-discrepancy search over the plans of each workload in a batch."""

    def __init__(self, cluster: Cluster, names: Sequence[str], options: Options, cutoff: Cutoff) -> None:
        """`names` are in the order of admission."""
        self._cluster, self._names, self._options, self._cutoff = cluster, names, options, cutoff
        self._bound_for = cache(self._bound_in_time)
        self._alone = self._best = self._one_by_one()
        self._bound, self._settled = BatchBound(), False
        """Whether it is proven that no sequence has better admissions than the best."""
        self._cut, self._exhaustive = False, True

    def run(self) -> Batch:
        proven = False
        with suppress(OutOfTimeError):
            proven = self._search()
        return self._batch(proven)

    def _one_by_one(self) -> _Prefix:
        cluster, prefix = self._cluster, _Prefix()
        for left, name in zip(range(len(self._names), 0, -1), self._names, strict=True):
            step = Step(cluster, name, prefix.admitted, self._options, self._cutoff.part(2 / (left + 1)))
            cluster, prefix = cluster.apply(step.plan) if left > 1 else cluster, prefix.then(step.plan)
        return prefix

    def _search(self) -> bool:
        try:
            self._adopt(self._alone)
            departures, self._cut = 1, True
            while self._cut:
                self._cut = False
                self._extend(departures)
                departures *= 2
        except _ProvenError:
            return True
        return self._exhaustive

    def _extend(self, departures: int) -> None:
        """A depth-first walk, on a stack of generators since a batch may be long."""
        stack = [self._branches(self._cluster, _Prefix(), departures)]
        while stack:
            self._cutoff.check_time()
            found = next(stack[-1], None)
            if found is None:
                stack.pop()
            elif self._could_win(prefix := found[1]):
                if len(prefix.plans) == len(self._names):
                    self._adopt(prefix)
                else:
                    stack.append(self._branches(found[0].apply(prefix.plans[-1]), prefix, found[2]))

    def _branches(
        self, cluster: Cluster, prefix: _Prefix, departures: int
    ) -> Iterator[tuple[Cluster, _Prefix, int]]:
        step = Step(cluster, self._names[len(prefix.plans)], prefix.admitted, self._options, self._cutoff)
        own = prefix.then(step.plan)
        yield cluster, own, departures
        # No other plan has fewer victims, so the others matter only to those who come later.
        if not own.left_out[-1] and len(own.plans) < len(self._names) and self._could_win(own):
            tied = self._hope(own) == self._best.left_out
            most = self._best.victims - prefix.victims - 1 if tied else None
            for number, plan in enumerate(step.others(most, self._bound.guess, self._cutoff), start=1):
                if number > departures:
                    self._cut = True
                    break
                yield cluster, prefix.then(plan), departures - number
        self._exhaustive &= step.exhaustive

    def _hope(self, prefix: _Prefix) -> tuple[bool, ...]:
        """Return the best admissions that a sequence with this start could have."""
        rest = self._best.left_out if self._settled else (False,) * len(self._names)
        return prefix.left_out + rest[len(prefix.plans) :]

    def _could_win(self, prefix: _Prefix) -> bool:
        return (self._hope(prefix), prefix.victims) < (self._best.left_out, self._best.victims)

    def _adopt(self, prefix: _Prefix) -> None:
        """Take a whole sequence as the best so far. Raise `_ProvenError` if a bound shows it optimal."""
        self._best, self._settled, self._bound = prefix, False, BatchBound()
        for index, out in enumerate(prefix.left_out):
            before = _Prefix(prefix.plans[:index]).admitted
            untouched = not before and prefix.plans[index].outcome == "blocked"
            if out and not untouched:
                bound = self._bound_for((*before, self._names[index]))
                if bound.victims < inf:
                    self._bound = BatchBound(0, bound.guess)
                    return
        # The first to be admitted meets the cluster as it is, so its own bound holds.
        first = next((plan for plan in self._alone.plans if plan.outcome != "blocked"), None)
        least = (first.bounds.get("victims") or 0) if first and first.proof == "optimal" else 0
        bound = self._bound_for(tuple(prefix.admitted)) if prefix.victims > least else BatchBound()
        self._settled, self._bound = True, BatchBound(max(least, bound.victims), bound.guess)
        if prefix.victims <= self._bound.victims:
            raise _ProvenError

    def _bound_in_time(self, names: tuple[str, ...]) -> BatchBound:
        with suppress(OutOfTimeError):
            return batching_of(self._cluster).bound(self._cluster, names, self._cutoff.part(0.25))
        return BatchBound()

    def _batch(self, proven: bool) -> Batch:
        best, alone = self._best, self._alone
        why = "Time ran out" if self._cutoff.seconds_left() <= 0 else "Not every placement was tried"
        unproven = Notice(code="batch-bounded", message=f"{why}, so a better sequence may exist.")
        proof = "optimal" if proven else "bounded"
        return Batch(
            plans=[
                plan.model_copy(update={"proof": proof, "objective": [], "bounds": {}}) for plan in best.plans
            ],
            admitted=best.admitted,
            victims=best.victims,
            proof="optimal" if proven else "bounded",
            bound=best.victims if proven else int(self._bound.victims),
            admitted_one_by_one=alone.admitted,
            victims_one_by_one=alone.victims,
            warnings=[] if proven else [unproven],
        )
