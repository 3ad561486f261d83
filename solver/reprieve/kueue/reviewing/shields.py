"""This module says which hard protections can shield a borrower, and what they leave a queue to reclaim.

A soft protection gives way to a reclaim. One with `withinNominal` leaves a job to evict for as long as its
queue borrows, since all that it covers fits in the nominal quota. So neither weakens a guarantee.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import NamedTuple

import numpy as np

from reprieve.contract.protections import Bound, bounds_of, hard_ones
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cache.table import Table
from reprieve.kueue.preemption.protections import protections_of
from reprieve.kueue.preemption.roster import candidates_in
from reprieve.kueue.reviewing.namespaces import labels_meeting
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve_models.durations import parse_duration
from reprieve_models.preemption_policies import ProtectionRule


class Shield(NamedTuple):
    """A shield is a hard protection that can cover a borrower, with the queues of one tree that it covers."""

    policy: str
    rule: ProtectionRule
    queues: frozenset[int]
    labels: Mapping[str, str]
    """A job with these labels matches its selector."""

    @property
    def budget(self) -> int:
        """How many of the jobs that it covers in one queue may be evicted all the same."""
        return self.rule.queue_budget or 0


class Shields:
    """These are the shields of one cohort tree. Those that allow the fewest evictions come first."""

    def __init__(self, snapshot: Snapshot, others: OtherQueues) -> None:
        self.all = sorted(_shields(snapshot, others.tree.queues), key=lambda each: each.budget)
        covering = (each for each in snapshot.policies.all if not each.queues.isdisjoint(others.tree.queues))
        self.has_hard_ones = any(not rule.soft for each in covering for rule in each.spec.protections)
        """Whether any protection is hard. Even one with `withinNominal` can stop a rule's eviction."""
        self.budget = min((each.budget for each in self.all if each.budget), default=0)
        self.staying = others.staying(_queues(self.all))
        """The other queues, if no job that a shield covers is evicted."""
        self.past_budgets = others.staying(_queues(each for each in self.all if not each.budget))
        """The same, if budgets did not count."""
        self.borrowers = cache(
            lambda pair: {index for index in _queues(self.all) if others.can_borrow(index, pair)}
        )

    def first_over(self, queue: int) -> Shield | None:
        return next((each for each in self.all if queue in each.queues), None)

    def against(self, queue: int, pairs: Iterable[Pair]) -> list[Shield]:
        """Return the shields of other queues that can borrow one of these pairs, each with only those."""
        borrowers = {index for pair in pairs for index in self.borrowers(pair)} - {queue}
        return [each._replace(queues=each.queues & borrowers) for each in self.all if each.queues & borrowers]


def _queues(shields: Iterable[Shield]) -> set[int]:
    return {index for each in shields for index in each.queues}


def _shields(snapshot: Snapshot, indexes: Mapping[str, int]) -> Iterator[Shield]:
    for policy in snapshot.policies.all:
        queues = frozenset(index for name, index in indexes.items() if name in policy.queues)
        for rule in policy.spec.protections if queues else ():
            labels = labels_meeting(rule.do_not_evict.requirements if rule.do_not_evict else [], "example")
            is_over_at_once = rule.min_runtime is not None and not parse_duration(rule.min_runtime)
            if not (rule.soft or rule.within_nominal or is_over_at_once or labels is None):
                yield Shield(policy.name, rule, queues, labels)


def spares_all(snapshot: Snapshot, queue: str) -> bool:
    """Whether a hard protection spares every job that a queue runs within its nominal quota."""
    rules = (rule for each in snapshot.policies.all if queue in each.queues for rule in each.spec.protections)
    return any(not e.soft and e.do_not_evict is not None and not e.do_not_evict.requirements for e in rules)


def hard_bounds(snapshot: Snapshot, table: Table, now: datetime) -> list[Bound]:
    """Return the limits that hard protections put on evicting what runs in a tree at this moment."""
    if not (protections := hard_ones(protections_of(snapshot))):
        return []
    candidates = candidates_in(table, snapshot.store, np.zeros(len(table.holdings), dtype=bool), now, {})
    return [bound for each in protections for bound in bounds_of(each, candidates)]
