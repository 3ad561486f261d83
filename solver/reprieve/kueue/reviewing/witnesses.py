"""This module defines a witness against a guarantee, and lists those that can be guessed without a search."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.reviewing.offers import Amounts, FlavorOffer
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.promise import LITTLE, Promise, Waiver
from reprieve.measures.devices import devices_per_amount

_MOST_WRONG_FLAVORS = 3
"""Bounds the witnesses that are tried in which Kueue would choose the wrong flavor."""
_PIECES = (2, 4, 8, 16, 32, 128, 512)
"""The numbers of jobs among which a borrower's usage is split, in turn, to use up a budget."""


@dataclass(frozen=True)
class GuaranteeWitness:
    """A witness is a job and a usage of the other queues that may refute a guarantee.

    It proves nothing until a replay has left the job pending.
    """

    job: Amounts
    passed_up: Mapping[Pair, Sequence[int]]
    """For each cohort above the queue, the usage that its other children pass up.

    `others.py` explains this.
    """
    avoided: Collection[str] = ()
    """The flavors that the job rules out."""
    evenly: bool = False
    """Whether each other queue uses its own quota before any borrows."""
    junior: Collection[Pair] = ()
    """These are held at a lower priority than the job's, and the rest at an equal one."""
    pieces: int = 0
    """If set, the jobs are such that shields cover them. A queue with only a budget runs up to this many."""
    others: OtherQueues | None = None
    """The queues among which the usage is shared out, if not all."""
    asks_for_topology: bool = True
    """Whether the job has the request for topology that its flavor needs, if that needs one."""


def obvious_witnesses(promise: Promise, needed: Collection[Waiver]) -> Iterator[GuaranteeWitness]:
    """Yield the witnesses that the obstacles in `needed` suggest, the smallest first."""
    if not promise.is_open or promise.bar is Waiver.SPLIT_TOPOLOGY:
        yield GuaranteeWitness(_one_pod(promise.job), {})
    elif Waiver.OTHER_FLAVORS in needed:
        yield from islice(_in_wrong_flavors(promise), 0 if promise.is_fair else _MOST_WRONG_FLAVORS)
    elif any(each is not promise.bar for each in needed):
        if promise.is_fair and Waiver.POLICY not in needed:
            yield from _owners(promise)
        yield from _fillings(promise, promise.rules.unnamed if promise.rules else promise.others)
    if promise.bar is Waiver.UNASKED_TOPOLOGY:
        yield from _unplaced(promise)


def shielded_witnesses(promise: Promise) -> Iterator[GuaranteeWitness]:
    """Yield witnesses in which shielded jobs borrow all that they can, and the rest use their own quotas."""
    budget = min((each.budget for each in promise.threats if each.budget), default=None)
    fillings = list(_fillings(promise, promise.shields.staying))
    for pieces in [1, *(each for each in _PIECES if budget and each > budget)]:
        yield from (replace(each, pieces=pieces) for each in fillings)


def _owners(promise: Promise) -> Iterator[GuaranteeWitness]:
    """Yield witnesses in which the resource that the job must borrow is used by its owners, who cannot be
    preempted for their share.
    """
    for name in (name for name in promise.job if not promise.offer.nominal[name]):
        pairs = [each.pairs[name] for each in promise.unavoidable]
        state = {pair: promise.others.own_quotas(promise.member.index, pair) for pair in pairs}
        yield GuaranteeWitness(_one_pod(promise.job), state, promise.avoidable, evenly=True)


def _unplaced(promise: Promise) -> Iterator[GuaranteeWitness]:
    """A job that asks for no topology rules out the flavors that have none, or finds them full."""
    avoided = [name for name in promise.plain_flavors if promise.can_rule_out(name)]
    left = [
        (flavor, name)
        for flavor in promise.plain_flavors
        if flavor not in avoided
        for name in promise.nominal
    ]
    for pairs in ([], left):
        state = {pair: promise.others.filling(promise.member.index, pair) for pair in pairs}
        yield GuaranteeWitness(_one_pod(promise.job), state, avoided, asks_for_topology=False)


def _fillings(promise: Promise, others: OtherQueues) -> Iterator[GuaranteeWitness]:
    """The others take all that they can of one resource, or else of every one."""
    job, free = promise.job, promise.offer.free
    short = sorted(
        (name for name in job if job[name] > free[name]),
        key=lambda name: (name == "pods", -devices_per_amount(name)),
    )
    index = promise.member.index
    for avoided in dict.fromkeys([(), tuple(promise.avoidable)]):
        for filled in dict.fromkeys([*((name,) for name in short), tuple(job)]):
            state = _filled(others, index, promise.unavoidable if avoided else promise.offers, filled)
            # Kueue stops at the first victim when only pods are short, so two more than are free will do.
            asked = (
                {**job, "pods": min(job["pods"], free["pods"] + 2)} if filled == ("pods",) else _one_pod(job)
            )
            yield GuaranteeWitness(asked, state, avoided, others=others)


def _in_wrong_flavors(promise: Promise) -> Iterator[GuaranteeWitness]:
    """In another flavor, one resource fits by borrowing and a second is within quota but lent out."""
    job = _one_pod(promise.job)
    for offer in promise.wrong_offers(job, promise.offer):
        nominal, free, most = offer.nominal, offer.free, offer.most
        within = {name: min(amount, nominal[name]) or LITTLE for name, amount in job.items()}
        for borrowed, lent in permutations(sorted(job, key=lambda name: -devices_per_amount(name)), 2):
            asked = {**within, borrowed: min(job[borrowed], most[borrowed])}
            if asked[borrowed] > nominal[borrowed] and free[lent] < asked[lent] <= nominal[lent]:
                yield GuaranteeWitness(
                    asked, _filled(promise.others, promise.member.index, promise.offers, [lent])
                )


def _filled(
    others: OtherQueues, queue: int, offers: Iterable[FlavorOffer], resources: Collection[str]
) -> dict[Pair, list[int]]:
    pairs = [offer.pairs[name] for offer in offers for name in resources]
    return {pair: others.filling(queue, pair) for pair in pairs}


def _one_pod(job: Amounts) -> dict[str, int]:
    return {name: 1 if name == "pods" else amount for name, amount in job.items()}
