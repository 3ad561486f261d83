"""This module works out whom a Workload may evict, as columns over its whole cohort tree.

It follows Kueue's `scheduler/preemption/classical/hierarchical_preemption.go`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.table import over
from reprieve.kueue.preemption.config_rules import NamedCandidates
from reprieve.kueue.preemption.policies import PolicyField, policies_of
from reprieve.kueue.request import Request
from reprieve_models.preemption_configs import TRIGGERS, Trigger

OWN_QUEUE = "InClusterQueue"
RECLAIM = "InCohortReclamation"
RECLAIM_WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"
BY_RULE = "ConfigurablePreemption"


class Preemptor:
    """A pending Workload, with the candidates that its queue's policies and PreemptionConfig allow.

    "Our" queue and path are the preemptor's. The branch of another queue is that queue and the cohorts
    above it, up to but not including the first that is also above ours.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.table, self.tree = request.table, request.table.tree
        self.path = request.member.path
        self.queue = self.path[0]
        self.policies = policies_of(request.queue)
        self.strategies = request.snapshot.settings.strategies
        self.may_borrow = self.policies.borrow.evicts
        config = request.snapshot.forest.config_of(request.queue)
        self.rules = NamedCandidates(request, config) if config else None
        self._ours, self.member_level, self._joins = self.tree.common_ancestors(self.queue)
        self._branch: dict[int, Sequence[int]] = {}

    @property
    def preempts_while_borrowing(self) -> bool:
        return self.may_borrow or bool(self.rules or (self.strategies and self.policies.reclaim.evicts))

    def ledger(self, pairs: Iterable[Pair]) -> Ledger:
        """Return today's usage of these pairs, and of all that shares are made of."""
        return Ledger(
            self.tree, self.table.usage, [*pairs, *self.tree.declared[0]] if self.strategies else pairs
        )

    @cached_property
    def own(self) -> Bools:
        """Marks the holdings of our own queue."""
        own: Bools = self.table.queue == self.queue
        return own

    @cached_property
    def level(self) -> Ints:
        """For each holding, how many levels above our queue its path joins ours. It is 0 in our own queue."""
        return self.member_level.take(self.table.queue)

    def branch(self, queue: int) -> Sequence[int]:
        """Return a queue and the cohorts above it that are not above ours."""
        if queue not in self._branch:
            self._branch[queue] = [each for each in self.tree.members[queue].path if each not in self.path]
        return self._branch[queue]

    @cached_property
    def allowed(self) -> Bools:
        """Holdings that some plan may take, by a policy or by a rule."""
        return self.allowed_by_policy | self.named(TRIGGERS) if self.rules else self.allowed_by_policy

    @cached_property
    def allowed_by_policy(self) -> Bools:
        return self.evictable(self.by_policy)

    def named(self, triggers: Sequence[Trigger]) -> Bools:
        """Mark the holdings that a plan may take by a rule with one of these triggers."""
        return self.evictable(self.rules.under(triggers)) if self.rules else np.zeros_like(self.own)

    def evictable(self, marked: Bools) -> Bools:
        """Leave out the Workload's own reservation, or all holdings if it may evict nobody."""
        request = self.request
        if request.eviction_ban:
            return np.zeros_like(marked)
        if request.reservation:
            marked = marked.copy()
            marked[self.table.row(request.reservation.holding)] = False
        return marked

    @cached_property
    def by_policy(self) -> Bools:
        """Holdings in active queues of our tree that pass the policy for their queue."""
        passes = np.where(self.own, self._passing(self.policies.own), self._passing(self.policies.reclaim))
        return passes & (self.tree.active & (self.member_level < len(self.path))).take(self.table.queue)

    @cached_property
    def yields_to_borrower(self) -> Bools:
        """Holdings that `borrowWithinCohort` lets us take even though we then borrow."""
        return self.table.priority <= self.policies.highest_victim_of_borrower(self.request.priority)

    def open_to_borrower(self, covering: int) -> Bools:
        """Mark the holdings that may be taken even if we then borrow. See `Ledger.covering_level`."""
        return self.own | (self.level > covering) | self.yields_to_borrower

    def over(self, ledger: Ledger, pairs: Collection[Pair]) -> Bools:
        """For each member, whether it uses more than its quota in one of the pairs."""
        today = all(ledger.used[pair] == self.table.used(pair) for pair in pairs)
        return self.table.over(pairs).copy() if today else over(self.tree, ledger.used, pairs)

    def along_branches(self, flags: Bools) -> Bools:
        """For each member, whether the flag holds for its whole branch. Ours is empty, so it does."""
        return self._ours.take(self.tree.lowest_without(flags))

    def borrowed(self, pairs: Collection[Pair]) -> Bools:
        """Mark the holdings of one of the pairs whose whole branch is `over` today."""
        return self._ours.take(self.table.first_within(pairs))

    def most_passed_up(self, pairs: tuple[Pair, ...]) -> Floats:
        """For each pair and member, the most that evictions under the member can give to our path."""
        return self.table.passed_up(pairs).take(self._joins, axis=1)

    def is_under(self, index: int) -> Bools:
        """For each member, whether its branch has this one."""
        under: Bools = np.logical_or.reduce(self.tree.paths == index) & (index not in self.path)
        return under

    def is_under_nominal(self, ledger: Ledger, contested: Iterable[Pair]) -> bool:
        return all(ledger.surplus(self.queue, pair) < 0 for pair in contested)

    def reclaims_freely(self, admitted: Ledger, contested: Iterable[Pair]) -> bool:
        """With fair sharing, a queue that stays within its quota need not compare shares."""
        gate = self.request.snapshot.settings.on("FairSharingPreemptWithinNominal")
        return gate and not admitted.is_over(self.queue, contested)

    def reasons(self, rows: Sequence[int], asked: Mapping[Pair, int], contested: Iterable[Pair]) -> list[str]:
        """Return Kueue's word for the policy by which each of these is taken. `asked` leaves `pods` out."""
        levels = [*map(self.level.item, rows)]
        if not any(levels):
            return [OWN_QUEUE] * len(levels)
        ledger = self.ledger([*asked, *contested])
        if self.strategies:
            ledger.shift(self.queue, asked, +1)
            other = RECLAIM if self.reclaims_freely(ledger, contested) else FAIR_SHARING
            return [other if level else OWN_QUEUE for level in levels]
        covered = ledger.covering_level(self.queue, asked)

        def reason(row: int, level: int) -> str:
            if not level:
                return OWN_QUEUE
            return RECLAIM_WHILE_BORROWING if level <= covered and self.yields_to_borrower[row] else RECLAIM

        return list(map(reason, rows, levels))

    def _passing(self, policy: PolicyField) -> Bools:
        request, table = self.request, self.table
        newer_than = request.queued_at + request.snapshot.settings.newer_by
        return policy.passing(table.priority, table.queued_at, request.priority, newer_than)
