"""This module turns the PreemptionPolicies of a snapshot into the protections that the engine keeps."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from reprieve.contract.protections import Qualified, protection_of
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.measures.candidates import Candidate


def protections_of(snapshot: Snapshot) -> Iterator[Qualified]:
    """Yield those of the narrowest policy first, so that its soft ones are the last to give way."""
    within = cache(partial(within_nominal, snapshot))

    def is_within_nominal(candidate: Candidate) -> bool:
        return candidate.name in within(candidate.queue)

    for policy in snapshot.policies.all:
        for rule in policy.spec.protections:
            covers = is_within_nominal if rule.within_nominal else None
            yield Qualified(protection_of(rule), rule.soft, policy.name, policy.queues, covers)


def within_nominal(snapshot: Snapshot, queue: str) -> set[str]:
    """Name the Workloads of a ClusterQueue that run within its nominal quota.

    Kueue does not say which of a queue's Workloads borrow. The quota is dealt out to those that Kueue would
    evict last: the highest priority first, and then the longest running. One that does not fit whole borrows.
    """
    tree = snapshot.forest.tree_of[queue]
    member, used, names = tree.members[tree.queues[queue]], Counter[Pair](), set[str]()
    staying = (each for each in snapshot.holdings([queue]) if not each.draining)
    for each in sorted(staying, key=lambda each: each.rank, reverse=True):
        if all(used[pair] + amount <= member.stated(pair)[0] for pair, amount in each.usage.items()):
            used.update(each.usage)
            names.add(each.name)
    return names
