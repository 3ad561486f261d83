"""This module says what the rules of PreemptionConfigs do to a guarantee.

Another queue's rule breaks it by evicting a job that is within the quota. The queue's own rules can keep it,
by naming every job of those who borrow. No rule lets a queue use more than its limits allow, so the states
that a proof must cover are the same as without rules.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from reprieve.cluster import state_as
from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.config_rules import reaches
from reprieve.kueue.preemption.policies import PolicyField, policies_of
from reprieve.kueue.preemption.preemptor import BY_RULE
from reprieve.kueue.reviewing.contention import Contention
from reprieve.kueue.reviewing.duels import Duels, Fighter
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.promise import OwnRules, Promise
from reprieve.kueue.reviewing.shields import spares_all
from reprieve.kueue.reviewing.traits import Traits, traits_meeting
from reprieve.kueue.reviewing.ways import PolicyWay, RuleWay, rule_ways
from reprieve.kueue.state import KueueState
from reprieve.search.deadline import OutOfTimeError
from reprieve_models.reviews import Counterexample

_MOST_TRIED = 4
"""Bounds the queues whose rules are replayed against one guarantee."""
_MOST_TRAITS = 2000
"""Bounds the pairs of jobs among which one is sought that no rule names."""


class Intruder(NamedTuple):
    """An intruder is a queue with a rule that may evict another queue's job within its nominal quota."""

    way: RuleWay
    queue: str
    pairs: Set[Pair]
    jobs: tuple[Traits, Traits]


class Rules:
    """These are the rules of all the PreemptionConfigs that queues name, as they bear on guarantees."""

    def __init__(self, snapshot: Snapshot, trees: Sequence[OtherQueues], deadline: float) -> None:
        self._forest, self._has_boosts = snapshot.forest, snapshot.settings.on("PriorityBoost")
        self._jobs = {way: jobs for way in rule_ways(self._forest) if (jobs := way.example(self._has_boosts))}
        self._contention, self._duels = Contention(snapshot, trees), Duels(snapshot, deadline)
        self._escapes, self._without = cache(self._escapes_from), cache(OtherQueues.without)

    def own(self, others: OtherQueues, member: Member) -> OwnRules | None:
        """Return what a queue's rules can do for its quota, or None if they reach no other queue."""
        ways = [way for way in self._jobs if way.is_known and way.frees_quota and member.name in way.queues]
        ours, tree = self._forest.queues[member.name], others.tree
        reaching = {
            each.index: tuple(way for way in ways if reaches(way.selector, self._forest, ours, each.queue))
            for each in (tree.members if ways else ())
            if each.queue and not each.inactive
        }
        if not any(own for index, own in reaching.items() if index != member.index):
            return None
        named = frozenset(index for index, own in reaching.items() if self._escapes(own, None) == [])
        rest = {way for index, own in reaching.items() if index not in {*named, member.index} for way in own}
        jobs = self._escapes(tuple(way for way in ways if way in rest), policies_of(ours).reclaim)
        return OwnRules(ways[0].config.name, self._without(others, named), jobs[0] if jobs else None)

    def _escapes_from(
        self, ways: tuple[RuleWay, ...], reclaim: PolicyField | None
    ) -> list[tuple[Traits, Traits]] | None:
        """Return one preemptor and victim that none of these name. With none to find, the list is empty."""
        by_priority = [PolicyWay(reclaim, None)] if reclaim and not reclaim.ignores_priority else []
        every: list[RuleWay | PolicyWay] = [*ways, *by_priority]
        watched = [each for way in every for each in (*way.conditions, *way.spoilers)]
        pairs = traits_meeting([], watched, self._has_boosts)
        for jobs in islice(pairs, _MOST_TRAITS):
            if not any(way.names(*jobs) for way in every):
                return [jobs]
        return None if next(pairs, None) else []

    def intruders(self, promise: Promise) -> Iterator[Intruder]:
        """A job that uses only what its queue never lends frees no quota, but it still frees nodes."""
        name, index, quota = promise.member.name, promise.member.index, promise.others.tree.quota
        pairs = [(promise.flavor, each) for each, nominal in promise.nominal.items() if nominal]
        is_placed = promise.is_placed
        at_risk = {each for each in pairs if is_placed or quota(each).total[index] > quota(each).kept[index]}
        for way, jobs in self._jobs.items() if at_risk and not spares_all(promise.snapshot, name) else ():
            for queue in (each for each in way.queues if each != name):
                if found := self._contention.by_rule(way, queue, name, alone=False) & at_risk:
                    yield Intruder(way, queue, found, jobs)

    def eviction(
        self, promise: Promise, intruders: Sequence[Intruder]
    ) -> tuple[Intruder, Counterexample] | None:
        """Return a state in which an intruder evicts a job within the quota, and no protection forbids it."""
        index, quota = promise.member.index, promise.others.tree.quota
        turns = sorted(intruders, key=lambda each: each.way.rule.trigger == "InsufficientQuota")
        with suppress(OutOfTimeError):
            for intruder in islice((each for each in turns if each.way.is_known), _MOST_TRIED):
                new = Fighter(self._contention.members[intruder.queue], intruder.jobs[0])
                old = Fighter(promise.member, intruder.jobs[1], stays_within_quota=True)
                for duel in self._duels.between(new, old, intruder.pairs):
                    held = state_as(duel.cluster, KueueState).snapshot.holding(duel.victim)
                    is_within = held and all(n <= quota(e).total[index] for e, n in held.usage.items())
                    reasons = {each.name: each.reason for each in duel.plan.victims}
                    if is_within and reasons[duel.victim] == BY_RULE and not duel.plan.violations:
                        story = f"{duel.scene}, {duel.jobs[0]} evicts {duel.jobs[1]}."
                        return intruder, Counterexample(
                            objects=duel.objects, workload=duel.plan.workload, victim=duel.victim, story=story
                        )
        return None


def safe_amount(promise: Promise, intruders: Sequence[Intruder], resource: str) -> int:
    """Return how much of a resource no intruder can take, with the rest of the job at its largest."""
    pair = promise.flavor, resource
    if promise.is_placed or any(each.pairs != {pair} for each in intruders):
        return 0
    return promise.others.tree.quota(pair).kept[promise.member.index]
