"""The quota that a Workload is short of, and the numbers that show it."""

from collections.abc import Sequence
from itertools import compress, islice, product
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.common.lazy import cached_property
from reprieve.diagnosis.phrases import listed, number, quantity
from reprieve.kueue.cache.hierarchy import Member, Tree
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request, Scan, Slot
from reprieve_models.preemption_configs import TRIGGERS

_MOST_CHOICES = 256
"""The most combinations of flavors that are looked at for a Workload with several pod sets."""


class Want(NamedTuple):
    """The amount that some pod sets together ask of one flavor and resource."""

    pair: Pair
    amount: int
    pod_sets: tuple[str, ...]


def title(member: Member) -> str:
    return f"{'ClusterQueue' if member.queue else 'cohort'} {member.name}"


def uncovered(request: Request) -> list[str]:
    """Return the resources that it asks for and for which its queue lists no quota."""
    return [name for need in request.needs if need.count for name in need.uncovered]


def open_flavors(slot: Slot | Scan) -> list[str]:
    return [name for name in slot.flavors if name not in slot.refusals]


class QuotaShortage:
    """What a Workload asks for under each choice of flavors, against what its queue has free.

    `preemptor` says who could be evicted. With partial admission, the Workload is taken at its fewest pods.
    """

    def __init__(self, preemptor: Preemptor) -> None:
        self.preemptor, self.request = preemptor, preemptor.request
        partial = self.request.spare_pods
        self.counts = {need.name: need.fewest if partial else need.count for need in self.request.needs}
        self._slots = [slot for scan in self.request.scans for slot in scan.slots]
        self.today = preemptor.ledger(
            (flavor, name) for slot in self._slots for flavor in slot.flavors for name in slot.per_pod
        )
        self._freed: dict[tuple[Pair, tuple[Pair, ...]], int] = {}

    def free(self, pair: Pair) -> int:
        return max(0, self.today.available(self.preemptor.queue, pair))

    def is_beyond_ever(self, want: Want) -> bool:
        return want.amount > self.preemptor.tree.most_ever(self.preemptor.queue, want.pair)

    @cached_property
    def choices(self) -> list[list[Want]]:
        """What each choice of flavors asks for; of one pod set alone, if that is hopeless already."""
        options = [[(scan, name) for name in open_flavors(scan)] for scan in self.request.scans]
        for own in options:
            alone = [self._wants([each]) for each in own]
            if alone and all(self._hopeless(each) for each in alone):
                return alone
        picks = product(*options)
        return [self._wants(each) for each in islice(picks, _MOST_CHOICES)]

    @cached_property
    def obstacles(self) -> list[Want]:
        """For each pair that stands in the way of some choice, the least that is asked of it there."""
        found: dict[Pair, Want] = {}
        for wants in self.choices:
            hopeless = self._hopeless(wants)
            if any(each.pair in found and found[each.pair].amount <= each.amount for each in hopeless):
                continue
            for want in hopeless[:1] or self.short(wants):
                if want.pair not in found or want.amount < found[want.pair].amount:
                    found[want.pair] = want
        return list(found.values())

    def holders(self, pairs: Sequence[Pair]) -> Ints:
        return np.flatnonzero(self.preemptor.table.holds_any(pairs))

    def in_words(self, want: Want) -> str:
        (flavor, resource), free = want.pair, self.free(want.pair)
        asks = f"In flavor {flavor}, {self.who_needs(want)} {quantity(resource, want.amount)}"
        if self.is_beyond_ever(want):
            return f"{asks}, but {ceiling_in_words(self.request, want.pair)}."
        amount = number(resource, free)
        verb = "is" if amount == "1" or resource == "memory" else "are"
        left = f"only {amount} {verb}" if free else "none is"
        return f"{asks}, and {left} free: {self._usage(want.pair)}."

    def in_brief(self) -> str:
        """Name the first thing that is lacking, in a few words."""
        request = self.request
        if missing := uncovered(request):
            return f"its queue has no quota for {listed(missing)}"
        if closed := [scan for scan in request.scans if not open_flavors(scan)]:
            return listed((f"flavor {name}: {why}" for name, why in closed[0].refusals.items()), 2)
        if not all(map(self.short, self.choices)) or not self.obstacles:
            return "the nodes have no room for it" if request.needs_nodes else "no flavor suits it"
        want = min(self.obstacles, key=self.is_beyond_ever)
        (flavor, resource), most = want.pair, self.preemptor.tree.most_ever(self.preemptor.queue, want.pair)
        needs = f"needs {quantity(resource, want.amount)} in {flavor}"
        if self.is_beyond_ever(want):
            return f"{needs}, and its queue can never use more than {number(resource, most)}"
        return f"{needs}, has {number(resource, self.free(want.pair))} free and may not evict enough"

    def who_needs(self, want: Want) -> str:
        further = " a further" if self.request.old_slice else ""
        least = " at least" if self.counts != self.request.full_counts else further
        if len(self.request.needs) == 1:
            return f"it needs{least}"
        if want.pod_sets[1:]:
            return f"pod sets {listed(want.pod_sets)} together need{least}"
        return f"pod set {want.pod_sets[0]} needs{least}"

    def _wants(self, picks: Sequence[tuple[Scan, str]]) -> list[Want]:
        found: dict[Pair, Want] = {}
        for slot, flavor in ((slot, flavor) for scan, flavor in picks for slot in scan.slots):
            for resource, amount in slot.amounts(self.counts[slot.pod_set]).items():
                if amount > 0:
                    pair, earlier, names = found.get((flavor, resource), ((flavor, resource), 0, ()))
                    found[pair] = Want(pair, earlier + amount, (*names, slot.pod_set))
        return list(found.values())

    def short(self, wants: Sequence[Want]) -> list[Want]:
        return [each for each in wants if each.amount > self.free(each.pair)]

    def _hopeless(self, wants: Sequence[Want]) -> list[Want]:
        """Return what stays short with every candidate gone, and first what could never fit."""
        short = self.short(wants)
        contested = tuple(each.pair for each in short)
        return [each for each in short if self.is_beyond_ever(each)] or [
            each for each in short if each.amount > self._free_at_best(each.pair, contested)
        ]

    def _free_at_best(self, pair: Pair, contested: tuple[Pair, ...]) -> int:
        if (pair, contested) not in self._freed:
            preemptor, table, ledger = self.preemptor, self.preemptor.table, self.today.copy([pair])
            watched = preemptor.tree.declared[0] if preemptor.strategies else contested
            borrowing = preemptor.along_branches(preemptor.over(self.today, watched))
            rows = np.flatnonzero((preemptor.allowed & borrowing[table.queue]) | preemptor.named(TRIGGERS))
            freed = [0] * len(preemptor.tree.members)
            for queue, amount in zip(
                table.queue[rows].tolist(), table.amounts(pair, rows).tolist(), strict=True
            ):
                freed[queue] += amount
            for queue, amount in compress(enumerate(freed), freed):
                ledger.shift(queue, {pair: amount}, -1)
            self._freed[pair, contested] = ledger.available(preemptor.queue, pair)
        return self._freed[pair, contested]

    def _usage(self, pair: Pair) -> str:
        tree, path, resource = self.preemptor.tree, self.preemptor.path, pair[1]
        quota, used = tree.quota(pair), self.today.used[pair]
        own = f"ClusterQueue {self.request.queue.name} {uses(resource, used[path[0]], quota.total[path[0]])}"
        tightest = tree.members[self._tightest(pair)]
        if not _has_lender(tree, path[0], pair) and used[path[0]] >= used[0]:
            return own
        if tightest.index:
            limit = number(resource, (quota.ceiling[tightest.index] or 0) - quota.total[tightest.index])
            if tightest.queue:
                return f"{own}, and its borrowingLimit is {limit}"
            usage = uses(resource, used[tightest.index], quota.total[tightest.index])
            return f"{own}, and its cohort {tightest.name} {usage} and has a borrowingLimit of {limit}"
        shared = f"the queues of cohort {tree.name} use {number(resource, used[0])}"
        others = (each for each in tree.members if each.index not in path)
        idle = [each.name for each in others if quota.kept[each.index] > used[each.index]]
        kept = f" (the lendingLimit of {listed(idle)} keeps idle quota back)" if idle else ""
        return f"{own}, and {shared} of the {number(resource, quota.total[0])} that they share{kept}"

    def _tightest(self, pair: Pair) -> int:
        """Return the member of the queue's path whose limit leaves the least room."""
        quota, used = self.preemptor.tree.quota(pair), self.today.used[pair]
        rooms, below = {}, 0
        for index in self.preemptor.path:
            if (ceiling := quota.ceiling[index]) is not None:
                rooms[index] = ceiling - used[index] + below
            below += max(0, quota.kept[index] - used[index])
        return min(reversed(rooms), key=rooms.__getitem__)


def uses(resource: str, used: int, quota: int) -> str:
    usage, limit = number(resource, used), number(resource, quota)
    if not quota:
        return f"uses {usage} with no quota of its own" if used else "has no quota of its own"
    if used > quota:
        return f"uses {usage} against a quota of {limit}"
    return f"uses {usage if used else 'none'} of its quota of {limit}"


def ceiling_in_words(request: Request, pair: Pair) -> str:
    """Say how much the queue could use if nothing else ran, and what sets that."""
    tree, index, resource = request.table.tree, request.member.index, pair[1]
    quota, most = tree.quota(pair), tree.most_ever(index, pair)
    limited = [each for each in request.member.path[:-1] if quota.ceiling[each] == tree.most_ever(each, pair)]
    if not index:
        why = "it is in no cohort, so it cannot borrow"
    elif not _has_lender(tree, index, pair):
        why = f"nobody else in cohort {tree.name} has any to lend"
    elif limited:
        member = tree.members[limited[0]]
        limit = number(resource, (quota.ceiling[member.index] or 0) - quota.total[member.index])
        whose = "its borrowingLimit is" if member.queue else f"{title(member)} has a borrowingLimit of"
        why = f"{whose} {limit}"
    else:
        why = f"the rest of cohort {tree.name} lends at most {number(resource, most - quota.total[index])}"
    return (
        f"ClusterQueue {request.queue.name} can never use more than {number(resource, most)}: "
        f"its own quota is {number(resource, quota.total[index])}, and {why}"
    )


def _has_lender(tree: Tree, index: int, pair: Pair) -> bool:
    """Whether another member of the tree has quota of its own in the pair."""
    return any(e.index != index and pair in e.quotas and e.quotas[pair].nominal_quota for e in tree.members)
