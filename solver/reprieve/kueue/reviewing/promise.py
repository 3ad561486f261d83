"""This module has the short arguments that a ClusterQueue can always get its nominal quota in a flavor.

A job asks for all the resources of a group at once, so they share one verdict.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import IntEnum, auto
from operator import le
from typing import NamedTuple

from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.shields import Shield, Shields
from reprieve.kueue.reviewing.traits import Traits
from reprieve.placement.matching import has_labels, tolerates
from reprieve_models.queues import ClusterQueue, ResourceGroup
from reprieve_models.reviews import Argument

Amounts = Mapping[str, int]

LITTLE = 1
"""What the job asks of a resource whose nominal quota is zero: a millicore, a byte or a device."""


class Waiver(IntEnum):
    """A waiver is an obstacle that an argument may assume away, to learn whether it is what breaks a
    guarantee.
    """

    STOPPED_BORROWERS = auto()
    SHARES = auto()
    PODS = auto()
    ZERO_QUOTA = auto()
    POLICY = auto()
    OTHER_FLAVORS = auto()
    PROTECTIONS = auto()


class FlavorOffer(NamedTuple):
    """These are the amounts that one flavor has for the idle queue, by resource."""

    nominal: Amounts
    free: Amounts
    """Available in every state."""
    most: Amounts
    """Available in an empty cluster."""
    has_stopped_borrowers: bool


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
        offers: Mapping[str, FlavorOffer],
        flavor: str,
        rules: OwnRules | None,
    ) -> None:
        """`offers` has the flavors of the group, in the order in which Kueue tries them."""
        self.snapshot, self.others, self.member, self.queue = snapshot, others, member, queue
        self.offers, self.flavor, self.nominal = offers, flavor, offers[flavor].nominal
        self.job = {name: amount or LITTLE for name, amount in self.nominal.items()}
        """The largest job that the guarantee covers."""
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
        self.avoidable = [name for name in offers if name != flavor and self._can_avoid(name)]
        """The flavors that a job can rule out, and still run in ours."""
        self.has_a_pod = self._has_a_pod()
        self.shields, self.rules = shields, rules
        self.threats = self._threats(self.job, offers) if shields.all and self.reclaim.evicts else []
        """The shields that may keep it from evicting a borrower."""

    def is_placed(self, flavor: str) -> bool:
        return flavor in self.snapshot.forest.levels

    def argument(self, job: Amounts, waived: Collection[Waiver] = ()) -> Argument | None:
        """Say why every job up to this size starts, if a short argument shows it."""
        if not self.is_open or not (self.has_a_pod or Waiver.PODS in waived):
            return None
        if Waiver.ZERO_QUOTA in waived:
            job = {name: amount for name, amount in job.items() if self.nominal[name]}
        if Waiver.PODS in waived:
            job = {name: amount for name, amount in job.items() if name != "pods"}
        if Waiver.OTHER_FLAVORS in waived or len(self.offers) == 1:
            return self._starts_in(self.flavor, job, waived)
        for name in (self.flavor, *(each for each in self.offers if each not in self.avoidable)):
            found = self._starts_in(name, job, waived)
            is_diverted = found and Waiver.PROTECTIONS not in waived and self._is_diverted(job, name)
            if found and not is_diverted and not any(self.wrong_flavors(job, name, waived)):
                return found
        return None

    def sure_of(self, resource: str, waived: Collection[Waiver] = ()) -> int:
        """Return the most of it that a short argument shows, with the rest of the job at its largest."""
        rest = {**self.job, resource: 0}
        if len(rest) > 1 and not self.argument(rest, waived):
            return 0
        steps = {each[resource] for offer in self.offers.values() for each in (offer.nominal, offer.free)}
        for flavor in self.offers if self.threats else ():
            left, past_budgets = self._left(flavor, resource)
            steps |= {left, min(left + self.shields.budget, past_budgets)}
        if self.rules:
            steps |= {
                self.rules.unnamed.least_available(self.member.index, (e, resource)) for e in self.offers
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

    def wrong_flavors(self, job: Amounts, good: str, waived: Collection[Waiver] = ()) -> Iterator[str]:
        """Yield the flavors that Kueue might choose over a good one, and then fail to clear.

        It chooses by trying each resource alone, and evicts for them all together.
        """
        if self.has_known_scan:
            # What rules clear for each resource alone, they clear for all, unless Kueue skips the search.
            rules_may_fail = self.rules and ("pods" in job or not self.borrows_first)
            never_evicts = not (self.reclaim.evicts or Waiver.POLICY in waived or rules_may_fail)
            if never_evicts or len(job) == 1 or (self.evicts_last and _within(job, self.offers[good].free)):
                return
        wins_ties = self.has_known_scan and self.borrows_first and _within(job, self.offers[good].nominal)
        for name, offer in self.offers.items():
            if name == good and wins_ties:
                return
            possible = {resource: min(amount, offer.most[resource]) for resource, amount in job.items()}
            if name != good and not self._starts_in(name, possible, [*waived, Waiver.PROTECTIONS]):
                yield name

    def _starts_in(self, flavor: str, job: Amounts, waived: Collection[Waiver]) -> Argument | None:
        """Say why a job starts in this flavor, if it is sure to. A job within its nominal quota may evict
        until nobody borrows, and then it fits.

        With fair sharing, only the resources that are short have to be within the nominal quota. With
        topology, every resource counts as short.
        """
        offer = self.offers[flavor]
        short = {name: amount for name, amount in job.items() if amount > offer.free[name]}
        if not short:
            return "never-lent"
        may_borrow_the_rest = (
            self.is_fair
            and self.snapshot.settings.on("FairSharingPreemptWithinNominal")
            and self.borrows_first
            and not self.is_placed(flavor)
        )
        reclaims = (
            (self.reclaim.ignores_priority or Waiver.POLICY in waived)
            and (self.reclaims_within_nominal or Waiver.SHARES in waived)
            and _within(short if may_borrow_the_rest else job, offer.nominal)
            and "pods" not in short
            and (not offer.has_stopped_borrowers or Waiver.STOPPED_BORROWERS in waived)
            and (not self.threats or Waiver.PROTECTIONS in waived or self._gets_past_shields(flavor, short))
        )
        return "reclaimed" if reclaims or self._rules_clear(flavor, job, waived) else None

    def _rules_clear(self, flavor: str, job: Amounts, waived: Collection[Waiver]) -> bool:
        """Whether the job fits once the rules have evicted all that they are sure to name."""
        offer = self.offers[flavor]
        if not self.rules or (self.shields.has_hard_ones and Waiver.PROTECTIONS not in waived):
            return False
        left = {name: self.rules.unnamed.least_available(self.member.index, (flavor, name)) for name in job}
        is_searched = self.borrows_first or _within(job, offer.nominal)
        return is_searched and job.get("pods", 0) <= offer.free.get("pods", 0) and _within(job, left)

    def _threats(self, job: Amounts, flavors: Iterable[str]) -> list[Shield]:
        short = ((each, name) for each in flavors for name in job if job[name] > self.offers[each].free[name])
        return self.shields.against(self.member.index, short)

    def _left(self, flavor: str, resource: str) -> tuple[int, int]:
        """Return what it can get without evicting a shielded job, and the same if no budget counted."""
        place = self.member.index, (flavor, resource)
        return self.shields.staying.least_available(*place), self.shields.past_budgets.least_available(*place)

    def _gets_past_shields(self, flavor: str, job: Amounts) -> bool:
        """Whether the protections always allow enough evictions. A victim may free as little as one unit."""
        left = [(amount, *self._left(flavor, name)) for name, amount in job.items()]
        victims = sum(max(0, amount - unshielded) for amount, unshielded, _ in left)
        return victims <= self.shields.budget and all(amount <= most for amount, _, most in left)

    def _is_diverted(self, job: Amounts, good: str) -> bool:
        """Whether Kueue might insist on evicting shielded jobs in another flavor than a good one."""
        if self.has_known_scan and self.evicts_last:
            return False
        if self.rules and self.shields.has_hard_ones:
            return True
        if not self.threats:
            return False
        names = list(self.offers)
        is_first_choice = self.has_known_scan and self.queue.fungibility.when_can_preempt == "MayStopSearch"
        if is_first_choice and _within(job, self.offers[good].nominal):
            names = names[: names.index(good)]
        return bool(self._threats(job, (each for each in names if each != good)))

    def _can_avoid(self, name: str) -> bool:
        flavors = self.snapshot.forest.flavors
        ours, other = flavors.get(self.flavor), flavors.get(name)
        if ours is None or other is None:
            return True
        foreign = [each for each in other.node_taints if each not in ours.node_taints]
        return (
            not has_labels(ours.node_labels, other.node_labels)
            or not tolerates(other.tolerations, foreign)
            or self.is_placed(name)
            or self.is_placed(self.flavor)
        )

    def _has_a_pod(self) -> bool:
        """Whether the job's one pod always has room, where another group counts pods."""
        pairs = [] if "pods" in self.job else [pair for pair in self.member.quotas if pair[1] == "pods"]
        return all(self.others.least_available(self.member.index, pair) for pair in pairs)


def promises(
    snapshot: Snapshot, others: OtherQueues, rules_of: Callable[[OtherQueues, Member], OwnRules | None]
) -> Iterator[Promise]:
    """Yield a promise for each flavor of each ClusterQueue in one tree."""
    shields = Shields(snapshot, others)
    for member, queue in ((each, each.queue) for each in others.tree.members if each.queue):
        rules = rules_of(others, member)
        for group in queue.resource_groups:
            offers = {each.name: _offer(others, member, group, each.name) for each in group.flavors}
            yield from (
                Promise(snapshot, others, shields, member, queue, offers, name, rules) for name in offers
            )


def _offer(others: OtherQueues, member: Member, group: ResourceGroup, flavor: str) -> FlavorOffer:
    tree, index = others.tree, member.index
    pairs = {name: (flavor, name) for name in group.covered_resources}
    return FlavorOffer(
        nominal={name: tree.quota(pair).total[index] for name, pair in pairs.items()},
        free={name: others.least_available(index, pair) for name, pair in pairs.items()},
        most={name: tree.most_ever(index, pair) for name, pair in pairs.items()},
        has_stopped_borrowers=any(map(others.stranded, pairs.values())),
    )


def _within(job: Amounts, limit: Amounts) -> bool:
    return all(map(le, job.values(), map(limit.__getitem__, job)))
