"""This module searches with CP-SAT for a usage of the other queues, and a job, that break a guarantee.

The model follows Kueue's choice of a flavor, in `findFlavorForPodSets`, and its search for victims. Where
those depend on shares or on priorities, it lets the other queues have whichever outcome suits them. So if the
model is infeasible, the guarantee holds. A solution is only a witness, which must still be replayed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.reviewing.offers import FlavorOffer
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
    hides_shortage: int
    """Its worst resource counts as fitting although another is short, so Kueue looks for no victims."""


def can_search(promise: Promise) -> bool:
    offers, quota = promise.offers, promise.others.tree.quota
    return (
        promise.is_open
        and not promise.bar
        and (promise.has_known_scan or len(offers) == 1)
        and not any(offer.has_stopped_borrowers for offer in offers)
        and all(sum(quota(pair).total) < _LARGEST for offer in offers for pair in offer.pairs.values())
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
        pairs = dict.fromkeys(offer.pairs[name] for offer in promise.offers for name in promise.job)
        self._wants = {pair: self._want(pair) for pair in pairs}
        self._model.any_of(self._failures())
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
        quotas = [self._tree.quota(offer.pairs[resource]) for offer in self._promise.offers]
        figures = [
            each[index] or 0 for q in quotas for each in (q.total, q.kept, q.ceiling) for index in self._path
        ]
        return math.gcd(*figures) or 1

    def _amount(self, resource: str, most: int) -> Linear:
        grain = self._grain[resource]
        return Linear({self._model.variable(most // grain): grain})

    def _request(self, resource: str) -> Linear:
        if not (nominal := self._promise.offer.nominal[resource]):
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
            is_possible = logic.at_most(self._job[pair[1]], self._tree.most_ever(self._path[0], pair))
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
        wants = {pair: want for pair, want in self._wants.items() if pair[0] == flavor}
        allowed = negated(self._avoids.get(flavor, logic.false))
        alone = [self._alone(pair, want) for pair, want in wants.items()]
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
        counts_as_fit = logic.any(each for each, (fits, _) in zip(exactly, self._order, strict=True) if fits)
        is_short = logic.any(negated(want.fits) for want in wants.values())
        return _FlavorRating(at_least, exactly, settles, logic.all([counts_as_fit, is_short]))

    def _failures(self) -> Iterator[int]:
        """Yield a literal for each way in which the job does not start. Kueue scans each group on its own."""
        logic, offers = self._logic, self._promise.offers
        ratings: dict[str, _FlavorRating] = {}
        chosen: dict[str, int] = {}
        for names in map(dict.fromkeys, zip(*(each.flavors for each in offers), strict=True)):
            group = [ratings.setdefault(name, self._rating(name)) for name in names]
            yield logic.none(each.at_least[-1] for each in group)
            chosen |= zip(names, self._choices(group), strict=True)
        for offer in offers:
            yield logic.all([*(chosen[name] for name in offer.flavors), self._fails_in(offer, ratings)])

    def _fails_in(self, offer: FlavorOffer, ratings: Mapping[str, _FlavorRating]) -> int:
        """The search for victims leaves pods out."""
        logic, promise = self._logic, self._promise
        wants = {name: self._wants[offer.pairs[name]] for name in promise.job}
        evicts_enough = logic.all(
            [
                logic.constant(promise.reclaim.ignores_priority),
                self._reclaims([want for name, want in wants.items() if name != "pods"], promise.is_placed),
                wants["pods"].fits if "pods" in wants else logic.true,
                logic.none(ratings[name].hides_shortage for name in offer.flavors),
            ]
        )
        return logic.none([logic.all(want.fits for want in wants.values()), evicts_enough])

    def _choices(self, flavors: Sequence[_FlavorRating]) -> Iterator[int]:
        """Kueue takes the first flavor that it settles for, or else the first of the best."""
        logic = self._logic
        none_settles = logic.none(each.settles for each in flavors)
        for position, flavor in enumerate(flavors):
            earlier, later = flavors[:position], flavors[position + 1 :]
            ways = [logic.all([flavor.settles, logic.none(each.settles for each in earlier)])]
            for rank, has_rank in enumerate(flavor.exactly):
                rivals = [each.at_least[rank] for each in earlier]
                rivals += [each.at_least[rank - 1] for each in later if rank]
                ways.append(logic.all([none_settles, has_rank, logic.none(rivals)]))
            yield logic.any(ways)
