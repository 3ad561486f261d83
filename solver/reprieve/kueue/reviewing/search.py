"""This module searches with CP-SAT for a usage of the other queues, and a job, that break a guarantee.

The model follows Kueue's choice of a flavor, in `findFlavorForPodSets`, and its search for victims. Where
those depend on shares or on priorities, it lets the other queues have whichever outcome suits them. So if the
model is infeasible, the guarantee holds. A solution is only a witness, which must still be replayed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.reviewing.promise import LITTLE, Promise
from reprieve.kueue.reviewing.witnesses import GuaranteeWitness
from reprieve.reviewing.logic import Logic, value_of
from reprieve.search.cpsat import Linear, Model, Solution, negated

_EFFORT = 0.5
"""Bounds CP-SAT's deterministic seconds for one model."""
_LARGEST = 2**56
"""Bounds the quotas that are searched. Sums of larger ones may not fit in CP-SAT's integers."""


@dataclass(frozen=True)
class _Want:
    """The job's request for one pair. Lists have a literal for each member of the queue's path."""

    fits: int
    covered: Sequence[int]
    """The member's own quota has room for it."""
    within_limit: Sequence[int]


@dataclass(frozen=True)
class _FlavorRating:
    """These literals say how Kueue rates one flavor.

    The ratings that it tells apart are numbered from the best.
    """

    at_least: Sequence[int]
    exactly: Sequence[int]
    settles: int
    """Kueue looks at no later flavor."""
    fails: int
    """If it is chosen, the job does not start."""


def can_search(promise: Promise) -> bool:
    offers, quota = promise.offers, promise.others.tree.quota
    return (
        promise.is_open
        and promise.has_a_pod
        and (promise.has_known_scan or len(offers) == 1)
        and not any(offer.has_stopped_borrowers for offer in offers.values())
        and all(sum(quota(pair).total) < _LARGEST for pair in product(offers, promise.job))
    )


class WitnessSearch:
    """This is the CP-SAT model that looks for a witness against one promise."""

    def __init__(self, promise: Promise, deadline: float, *, whole: bool) -> None:
        """Unless `whole`, the model has only round amounts, and no outcome that depends on shares or
        priorities.

        Such a model proves nothing, but its solutions are easier to read.
        """
        self._promise, self._whole = promise, whole
        self._tree, self._path = promise.others.tree, promise.member.path
        self._model = Model(deadline)
        self._logic = Logic(self._model)
        self._passed_up: dict[Pair, list[Linear]] = {}
        self._luck: dict[Pair, int] = {}
        self._avoids = {name: self._model.variable() for name in promise.avoidable}
        self._grain = {name: 1 if whole else self._round_amount(name) for name in promise.job}
        self._job = {name: self._request(name) for name in promise.job}
        levels = range(len(self._path))
        self._order = sorted(
            product([True, False], levels),
            key=lambda each: (not each[0], each[1]) if promise.borrows_first else (each[1], not each[0]),
        )
        """Whether it fits without evictions, and how far up it borrows."""
        self._model.any_of(self._failures([self._rating(name) for name in promise.offers]))
        self._model.minimise(dict.fromkeys([*self._avoids.values(), *self._luck.values()], 1))

    def run(self) -> tuple[GuaranteeWitness | None, bool]:
        """Return a witness if one was found, and whether the search finished."""
        solution = self._model.solve(_EFFORT)
        return (None if solution.values is None else self._witness(solution)), solution.finished

    def _witness(self, solution: Solution) -> GuaranteeWitness:
        return GuaranteeWitness(
            job={name: value_of(each, solution) for name, each in self._job.items()},
            passed_up={
                pair: [value_of(each, solution) for each in levels]
                for pair, levels in self._passed_up.items()
            },
            avoided=[name for name, avoids in self._avoids.items() if solution[avoids]],
            junior=[pair for pair, lucky in self._luck.items() if solution[lucky]],
        )

    def _round_amount(self, resource: str) -> int:
        quotas = [self._tree.quota((flavor, resource)) for flavor in self._promise.offers]
        figures = [
            each[index] or 0 for q in quotas for each in (q.total, q.kept, q.ceiling) for index in self._path
        ]
        return math.gcd(*figures) or 1

    def _amount(self, resource: str, most: int) -> Linear:
        grain = self._grain[resource]
        return Linear({self._model.variable(most // grain): grain})

    def _request(self, resource: str) -> Linear:
        if not (nominal := self._promise.nominal[resource]):
            return Linear({}, LITTLE)
        asked = self._amount(resource, nominal)
        if resource == "pods" or not self._whole:
            self._model.at_least(asked, 1)
        return asked

    def _want(self, pair: Pair) -> _Want:
        """Add the others' usage, within every limit, and say how the request stands to it."""
        logic, path, quota = self._logic, self._path, self._tree.quota(pair)
        supply = self._promise.others.supply(path[0], pair)
        passed = self._passed_up[pair] = [
            self._amount(pair[1], min(most, self._tree.most_ever(index, pair)))
            for most, index in zip(supply, path[1:], strict=True)
        ]
        with_job = self._job[pair[1]]
        unasked = logic.at_most(with_job, 0)
        # A cohort's usage is the largest of these sums, as a child passes up nothing below what it keeps.
        sums: list[Linear] = []
        covered, within_limit = [], []
        for level, index in enumerate(path):
            if level:
                step = Linear(passed[level - 1].terms, -quota.kept[path[level - 1]])
                with_job = Linear.sum([with_job, step])
                sums = [*(Linear.sum([each, step]) for each in sums), passed[level - 1]]
            if (ceiling := quota.ceiling[index]) is not None:
                for each in sums:
                    self._model.at_most(each, ceiling)
            has_room = logic.all(logic.at_most(each, quota.total[index]) for each in (with_job, *sums))
            covered.append(logic.any([has_room, unasked]))
            within_limit.append(logic.at_most(with_job, ceiling))
        return _Want(logic.all(within_limit), covered, within_limit)

    def _reclaims(self, wants: Sequence[_Want], is_placed: bool = False) -> int:
        """Whether evictions are sure to make room for these together, where the policy spares nobody."""
        logic, promise = self._logic, self._promise
        if not promise.is_fair:
            # It may take anyone beyond a member that covers it, but the limits under that member stay.
            return logic.any(
                logic.all(
                    each for want in wants for each in (want.covered[level], *want.within_limit[:level])
                )
                for level in range(len(self._path) - 1)
            )
        if not promise.reclaims_within_nominal:
            return logic.false
        only_short = promise.snapshot.settings.on("FairSharingPreemptWithinNominal") and not is_placed
        return logic.all(
            logic.any([want.covered[0], want.fits if only_short else logic.false]) for want in wants
        )

    def _alone(self, pair: Pair, want: _Want) -> list[int]:
        """For each rating, whether a trial for this pair alone gives that or a better one."""
        logic, promise = self._logic, self._promise
        reclaims = self._reclaims([want])
        ways = [want.fits, reclaims if promise.reclaim.ignores_priority else logic.false]
        lowest = list(want.covered[:-1])
        by_rank = promise.is_fair or promise.policies.borrow.evicts
        if self._whole and promise.reclaim.evicts and (by_rank or not promise.reclaim.ignores_priority):
            lucky = self._luck[pair] = self._model.variable()
            is_possible = logic.at_most(self._job[pair[1]], promise.offers[pair[0]].most[pair[1]])
            self._model.implies(lucky, logic.all([negated(want.fits), is_possible if by_rank else reclaims]))
            ways.append(lucky)
            if by_rank:
                # Victims from under a cohort can bring it to cover the request.
                lowest[1:] = [
                    logic.any([each, logic.all([lucky, self._model.variable()])]) for each in lowest[1:]
                ]
        borrows_up_to = [*accumulate(lowest, lambda *both: logic.any(both)), logic.true]
        has_way = logic.any(ways)
        each = (
            logic.all([want.fits if fits else has_way, borrows_up_to[level]]) for fits, level in self._order
        )
        return list(accumulate(each, lambda *both: logic.any(both)))

    def _rating(self, flavor: str) -> _FlavorRating:
        """Kueue judges a flavor by its worst resource."""
        logic, promise = self._logic, self._promise
        wants = {name: self._want((flavor, name)) for name in promise.job}
        allowed = negated(self._avoids.get(flavor, logic.false))
        alone = [self._alone((flavor, name), want) for name, want in wants.items()]
        at_least = [logic.all([allowed, *each]) for each in zip(*alone, strict=True)]
        exactly = [
            logic.all([now, negated(better)])
            for better, now in zip([logic.false, *at_least], at_least, strict=False)
        ]
        rule = promise.queue.fungibility
        settles = logic.any(
            literal
            for literal, (fits, level) in zip(exactly, self._order, strict=True)
            if (fits or rule.when_can_preempt == "MayStopSearch")
            and (not level or rule.when_can_borrow == "MayStopSearch")
        )
        # The search for victims leaves pods out, and is not run if the worst resource counts as fitting.
        searched = [want for name, want in wants.items() if name != "pods"]
        evicts_enough = logic.all(
            [
                logic.constant(promise.reclaim.ignores_priority),
                self._reclaims(searched, promise.is_placed(flavor)),
                wants["pods"].fits if "pods" in wants else logic.true,
                logic.none(literal for literal, (fits, _) in zip(exactly, self._order, strict=True) if fits),
            ]
        )
        fits_now = logic.all(want.fits for want in wants.values())
        return _FlavorRating(at_least, exactly, settles, logic.none([fits_now, evicts_enough]))

    def _failures(self, flavors: Sequence[_FlavorRating]) -> Iterator[int]:
        """Kueue takes the first flavor that it settles for, or else the first of the best."""
        logic = self._logic
        yield logic.none(each.at_least[-1] for each in flavors)
        none_settles = logic.none(each.settles for each in flavors)
        for position, flavor in enumerate(flavors):
            earlier, later = flavors[:position], flavors[position + 1 :]
            yield logic.all([flavor.fails, flavor.settles, logic.none(each.settles for each in earlier)])
            for rank, has_rank in enumerate(flavor.exactly):
                rivals = [each.at_least[rank] for each in earlier]
                rivals += [each.at_least[rank - 1] for each in later if rank]
                yield logic.all([flavor.fails, none_settles, has_rank, logic.none(rivals)])
