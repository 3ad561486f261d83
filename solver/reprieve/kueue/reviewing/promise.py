"""This module has the short arguments that a ClusterQueue can always get its nominal quota in a flavor.

A job asks for all the resources of a group at once, so they share one verdict. `offers.py` says what it asks
of the other groups.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from operator import le
from typing import NamedTuple

from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.reviewing.offers import Amounts, FlavorOffer, best_with, everyday, offers_of
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.shields import Shield, Shields
from reprieve.kueue.reviewing.traits import Traits
from reprieve.placement.matching import has_labels, tolerates
from reprieve_models.queues import ClusterQueue
from reprieve_models.reviews import Argument

LITTLE = 1
"""What the job asks of a resource whose nominal quota is zero: a millicore, a byte or a device."""


class Waiver(IntEnum):
    """A waiver is an obstacle that an argument may assume away, to learn whether it is what breaks a
    guarantee.
    """

    SPLIT_TOPOLOGY = auto()
    UNASKED_TOPOLOGY = auto()
    STOPPED_BORROWERS = auto()
    SHARES = auto()
    PODS = auto()
    ZERO_QUOTA = auto()
    POLICY = auto()
    OTHER_FLAVORS = auto()
    PROTECTIONS = auto()


class OwnRules(NamedTuple):
    """This is what the rules of a queue's PreemptionConfig can do to the other queues of its tree."""

    config: str
    unnamed: OtherQueues
    """The other queues, without those whose every job the rules name."""
    escape: tuple[Traits, Traits] | None
    """A job of the queue, and a job of the remaining ones that it cannot evict."""


class Promise:
    """A promise is the claim that an idle ClusterQueue can start any job within its nominal quota in one
    flavor.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        others: OtherQueues,
        shields: Shields,
        member: Member,
        queue: ClusterQueue,
        offers: Sequence[FlavorOffer],
        flavor: str,
        rules: OwnRules | None,
    ) -> None:
        """`offers` has the choices for the flavor's group, in the order in which Kueue tries them."""
        self.snapshot, self.others, self.member, self.queue = snapshot, others, member, queue
        self.flavor, self.offer = flavor, best_with(snapshot, offers, flavor)
        self.offers = [each for each in offers if each.placed == self.offer.placed]
        """A job asks for topology or it does not, so it can take only flavors of one kind."""
        self.is_placed = any(self.offer.placed)
        self.plain_flavors = list(dict.fromkeys(each.flavors[0] for each in offers if not each.placed[0]))
        self.nominal = {
            name: self.offer.nominal[name] for of, name in self.offer.pairs.values() if of == flavor
        }
        """What is promised."""
        usual = everyday(snapshot.settings)
        self.job = {
            name: amount or LITTLE
            for name, amount in self.offer.nominal.items()
            if self.offer.most[name] or name in usual
        }
        """The largest job that the guarantee covers. It asks for no device that it could never get here."""
        self.bar = self._bar()
        """The obstacle that keeps the job out even of an empty cluster, if there is one."""
        self.is_open = others.admits[member.index]
        self.policies = policies_of(queue)
        self.reclaim = self.policies.reclaim
        settings, fungibility = snapshot.settings, queue.fungibility
        self.is_fair = bool(settings.strategies)
        self.reclaims_within_nominal = (
            not self.is_fair or settings.on("FairSharingPreemptWithinNominal") or len(member.path) <= 2
        )
        """Without the gate Kueue compares shares, and only directly under the root is our side's 0."""
        self.borrows_first = settings.preference(fungibility) == "BorrowingOverPreemption"
        self.evicts_last = self.borrows_first and fungibility.when_can_preempt == "TryNextFlavor"
        self.has_known_scan = settings.on("FlavorFungibility") and (
            self.evicts_last or settings.on("HopelessFlavorsRankLast")
        )
        rivals = dict.fromkeys(
            name for each in self.offers for name in each.flavors if name not in self.offer.flavors
        )
        self.avoidable = [name for name in rivals if self.is_placed or self.can_rule_out(name)]
        """The flavors that a job can rule out, and still run in ours."""
        self.unavoidable = [each for each in self.offers if set(self.avoidable).isdisjoint(each.flavors)]
        self._has_one_group = len(self.offer.flavors) == 1
        self.shields, self.rules = shields, rules
        self.threats = self._threats(self.job, self.offers) if shields.all and self.reclaim.evicts else []
        """The shields that may keep it from evicting a borrower."""

    def argument(self, job: Amounts, waived: Collection[Waiver] = ()) -> Argument | None:
        """Say why every job up to this size starts, if a short argument shows it."""
        if not self.is_open or (self.bar and self.bar not in waived):
            return None
        if Waiver.ZERO_QUOTA in waived:
            job = {name: amount for name, amount in job.items() if self.offer.nominal[name]}
        if Waiver.PODS in waived:
            job = {name: amount for name, amount in job.items() if name != "pods"}
        if Waiver.OTHER_FLAVORS in waived or len(self.offers) == 1:
            return self._starts_in(self.offer, job, waived)
        for offer in (self.offer, *(each for each in self.unavoidable if each is not self.offer)):
            found = self._starts_in(offer, job, waived)
            is_diverted = found and Waiver.PROTECTIONS not in waived and self._is_diverted(job, offer)
            if found and not is_diverted and not any(self.wrong_offers(job, offer, waived)):
                return found
        return None

    def sure_of(self, resource: str, waived: Collection[Waiver] = ()) -> int:
        """Return the most of it that a short argument shows, with the rest of the job at its largest."""
        rest = {**self.job, resource: 0}
        if len(rest) > 1 and not self.argument(rest, waived):
            return 0
        steps = {each[resource] for offer in self.offers for each in (offer.nominal, offer.free)}
        for offer in self.offers if self.threats else ():
            left, past_budgets = self._left(offer.pairs[resource])
            steps |= {left, min(left + self.shields.budget, past_budgets)}
        if self.rules:
            steps |= {
                self.rules.unnamed.least_available(self.member.index, e.pairs[resource]) for e in self.offers
            }
        amounts = sorted((each for each in steps if 0 < each <= self.nominal[resource]), reverse=True)
        return next((each for each in amounts if self.argument({**self.job, resource: each}, waived)), 0)

    def waivers_needed(self) -> list[Waiver]:
        """Return a minimal set under which it holds with Kueue alone. Other flavors are blamed last."""
        given = [Waiver.OTHER_FLAVORS, Waiver.PROTECTIONS]
        if self.argument(self.job, given):
            return [Waiver.OTHER_FLAVORS]
        needed: list[Waiver] = [each for each in Waiver if each not in given]
        for waiver in list(needed):
            fewer = [each for each in needed if each is not waiver]
            if self.argument(self.job, [*fewer, *given]):
                needed = fewer
        return needed

    def wrong_offers(
        self, job: Amounts, good: FlavorOffer, waived: Collection[Waiver] = ()
    ) -> Iterator[FlavorOffer]:
        """Yield the flavors that Kueue might choose over good ones, and then fail to clear.

        It chooses by trying each resource alone, and evicts for them all together.
        """
        if self.has_known_scan:
            # What rules clear for each resource alone, they clear for all, unless Kueue skips the search.
            rules_may_fail = self.rules and ("pods" in job or not self.borrows_first)
            never_evicts = not (self.reclaim.evicts or Waiver.POLICY in waived or rules_may_fail)
            if never_evicts or len(job) == 1 or (self.evicts_last and _within(job, good.free)):
                return
        wins_ties = (
            self._has_one_group and self.has_known_scan and self.borrows_first and _within(job, good.nominal)
        )
        for offer in self.offers:
            if offer is good and wins_ties:
                return
            possible = {resource: min(amount, offer.most[resource]) for resource, amount in job.items()}
            if offer is not good and not self._starts_in(offer, possible, [*waived, Waiver.PROTECTIONS]):
                yield offer

    def _starts_in(self, offer: FlavorOffer, job: Amounts, waived: Collection[Waiver]) -> Argument | None:
        """Say why a job starts in these flavors, if it is sure to. A job within its nominal quota may evict
        until nobody borrows, and then it fits.

        With fair sharing, only the resources that are short have to be within the nominal quota. With
        topology, every resource counts as short.
        """
        short = {name: amount for name, amount in job.items() if amount > offer.free[name]}
        if not short:
            return "never-lent"
        may_borrow_the_rest = (
            self.is_fair
            and self.snapshot.settings.on("FairSharingPreemptWithinNominal")
            and self.borrows_first
            and not self.is_placed
        )
        reclaims = (
            (self.reclaim.ignores_priority or Waiver.POLICY in waived)
            and (self.reclaims_within_nominal or Waiver.SHARES in waived)
            and _within(short if may_borrow_the_rest else job, offer.nominal)
            and "pods" not in short
            and (not offer.has_stopped_borrowers or Waiver.STOPPED_BORROWERS in waived)
            and (not self.threats or Waiver.PROTECTIONS in waived or self._gets_past_shields(offer, short))
        )
        return "reclaimed" if reclaims or self._rules_clear(offer, job, waived) else None

    def _rules_clear(self, offer: FlavorOffer, job: Amounts, waived: Collection[Waiver]) -> bool:
        """Whether the job fits once the rules have evicted all that they are sure to name."""
        if not self.rules or (self.shields.has_hard_ones and Waiver.PROTECTIONS not in waived):
            return False
        left = {
            name: self.rules.unnamed.least_available(self.member.index, offer.pairs[name]) for name in job
        }
        is_searched = self.borrows_first or _within(job, offer.nominal)
        return is_searched and job.get("pods", 0) <= offer.free.get("pods", 0) and _within(job, left)

    def _threats(self, job: Amounts, offers: Iterable[FlavorOffer]) -> list[Shield]:
        short = (each.pairs[name] for each in offers for name in job if job[name] > each.free[name])
        return self.shields.against(self.member.index, short)

    def _left(self, pair: Pair) -> tuple[int, int]:
        """Return what it can get without evicting a shielded job, and the same if no budget counted."""
        place = self.member.index, pair
        return self.shields.staying.least_available(*place), self.shields.past_budgets.least_available(*place)

    def _gets_past_shields(self, offer: FlavorOffer, job: Amounts) -> bool:
        """Whether the protections always allow enough evictions. A victim may free as little as one unit."""
        left = [(amount, *self._left(offer.pairs[name])) for name, amount in job.items()]
        victims = sum(max(0, amount - unshielded) for amount, unshielded, _ in left)
        return victims <= self.shields.budget and all(amount <= most for amount, _, most in left)

    def _is_diverted(self, job: Amounts, good: FlavorOffer) -> bool:
        """Whether Kueue might insist on evicting shielded jobs in another flavor than a good one."""
        if self.has_known_scan and self.evicts_last:
            return False
        if self.rules and self.shields.has_hard_ones:
            return True
        if not self.threats:
            return False
        offers = self.offers
        is_first_choice = self.has_known_scan and self.queue.fungibility.when_can_preempt == "MayStopSearch"
        if is_first_choice and self._has_one_group and _within(job, good.nominal):
            offers = offers[: offers.index(good)]
        return bool(self._threats(job, (each for each in offers if each is not good)))

    def can_rule_out(self, name: str) -> bool:
        """Whether a job that runs in our flavors can rule out another, by its labels or its taints."""
        flavors = self.snapshot.forest.flavors
        if not flavors.keys() >= {name, *self.offer.flavors}:
            return True
        ours, other = [flavors[each] for each in self.offer.flavors], flavors[name]
        labels = {key: value for each in ours for key, value in each.node_labels.items()}
        foreign = [
            taint for taint in other.node_taints if not any(taint in each.node_taints for each in ours)
        ]
        return not has_labels(labels, other.node_labels) or not tolerates(other.tolerations, foreign)

    def _bar(self) -> Waiver | None:
        if self.offer.is_split:
            return Waiver.SPLIT_TOPOLOGY
        must_ask = self.is_placed and not self.snapshot.forest.implies_topology(self.queue)
        return Waiver.UNASKED_TOPOLOGY if must_ask else None


def promises(
    snapshot: Snapshot, others: OtherQueues, rules_of: Callable[[OtherQueues, Member], OwnRules | None]
) -> Iterator[Promise]:
    """Yield a promise for each flavor of each ClusterQueue in one tree."""
    shields = Shields(snapshot, others)
    for member, queue in ((each, each.queue) for each in others.tree.members if each.queue):
        rules = rules_of(others, member)
        for group in queue.resource_groups:
            offers = list(offers_of(snapshot, others, member, queue, group))
            for flavor in group.flavors if offers else ():
                yield Promise(snapshot, others, shields, member, queue, offers, flavor.name, rules)


def _within(job: Amounts, limit: Amounts) -> bool:
    return all(map(le, job.values(), map(limit.__getitem__, job)))
