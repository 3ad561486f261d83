"""This module proves that no rule lets two jobs evict each other for ever, or shows two jobs that do.

In such a loop, one job evicts by a rule, and the other by a rule or a policy. A pair of those ways is ruled
out if no two jobs have the traits for both, or if no two queues can use both. Any other pair is a suspect,
and counts as a loop only once the greedy has played it out.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from itertools import groupby, islice, product
from typing import NamedTuple

from reprieve.api import solve
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.preemption.preemptor import BY_RULE
from reprieve.kueue.reviewing.contention import Contention
from reprieve.kueue.reviewing.duels import Duel, Duels, Fighter
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.traits import Traits, traits_meeting
from reprieve.kueue.reviewing.ways import PolicyWay, RuleWay, policy_ways, rule_ways
from reprieve.search.deadline import OutOfTimeError, check_deadline
from reprieve_models import Plan
from reprieve_models.reviews import Counterexample, Loop, LoopCheck

_Way = RuleWay | PolicyWay
_MOST_TRIED = 12
"""Bounds the pairs of queues in which one pair of ways is replayed."""


class _Suspect(NamedTuple):
    there: RuleWay
    back: _Way
    new: Fighter
    old: Fighter
    pairs: Set[Pair]


def loop_check(snapshot: Snapshot, deadline: float) -> LoopCheck | None:
    """Return a loop for each rule that is in one, or None if no queue has a PreemptionConfig."""
    forest = snapshot.forest
    if not any(map(forest.config_of, forest.queues.values())):
        return None
    rules = list(rule_ways(forest))
    search, loops, unsettled = _LoopSearch(snapshot, rules, deadline), list[Loop](), []
    for title, ways in groupby(rules, lambda each: each.title):
        if not any(title in each.by for each in loops):
            found: Loop | bool = True
            with suppress(OutOfTimeError):
                found = search.through(list(ways))
            loops += [found] if isinstance(found, Loop) else []
            unsettled += [title] if found is True else []
    unsettled = [title for title in unsettled if not any(title in each.by for each in loops)]
    return LoopCheck(
        possible=True if loops else None if unsettled else False, loops=loops, unsettled=unsettled
    )


class _LoopSearch:
    def __init__(self, snapshot: Snapshot, rules: Sequence[RuleWay], deadline: float) -> None:
        forest, settings = snapshot.forest, snapshot.settings
        self._ways: list[_Way] = [*policy_ways(forest, bool(settings.strategies)), *rules]
        self._contention = Contention(snapshot, (OtherQueues(snapshot.table(each)) for each in forest.trees))
        self._duels, self._deadline = Duels(snapshot, deadline), deadline
        self._has_boosts = settings.on("PriorityBoost")
        self._traits: dict[tuple[str, str], tuple[Traits, Traits] | None] = {}

    def through(self, selectors: Sequence[RuleWay]) -> Loop | bool:
        """Return a loop in which one rule takes part, or else whether any suspect is left."""
        is_suspect = False
        for there, back in product(selectors, self._ways):
            for suspect in islice(self._suspects(there, back), _MOST_TRIED):
                is_suspect = True
                if not there.is_known or (isinstance(back, RuleWay) and not back.is_known):
                    break
                for duel in self._duels.between(suspect.new, suspect.old, suspect.pairs):
                    if _repeats(duel, isinstance(back, RuleWay)):
                        return _loop(suspect, duel)
        return is_suspect

    def _suspects(self, there: RuleWay, back: _Way) -> Iterator[_Suspect]:
        key, contention = (there.meaning, back.meaning), self._contention
        if key not in self._traits:
            self._traits[key] = next(self._jobs_for(there, back), None)
        if (jobs := self._traits[key]) is None:
            return
        for ours in there.queues:
            check_deadline(self._deadline)
            for theirs in back.queues:
                if not (pairs := contention.by_rule(there, ours, theirs, alone=True)):
                    continue
                if isinstance(back, RuleWay):
                    returning = contention.by_rule(back, theirs, ours, alone=True)
                else:
                    returning = contention.by_policy(back, theirs, ours)
                if returning:
                    new, old = map(Fighter, (contention.members[ours], contention.members[theirs]), jobs)
                    yield _Suspect(there, back, new, old, pairs & returning)

    def _jobs_for(self, there: RuleWay, back: _Way) -> Iterator[tuple[Traits, Traits]]:
        wanted = [*there.conditions, *(each.swapped() for each in back.conditions)]
        watched = [*there.spoilers, *(each.swapped() for each in back.spoilers)]
        check_deadline(self._deadline)
        for new, old in traits_meeting(wanted, watched, self._has_boosts):
            check_deadline(self._deadline)
            if there.serves(new) and back.serves(old):
                yield new, old


def _repeats(duel: Duel, returns_by_rule: bool) -> bool:
    """Whether each job evicts just the other in the expected way, and the first plan then comes again."""

    def evicts(plan: Plan, victim: str, by_rule: bool) -> bool:
        return [(each.name, each.reason == BY_RULE) for each in plan.victims] == [(victim, by_rule)]

    cluster, plan, first = duel.cluster, duel.plan, duel.plan.workload
    for victim, by_rule in ((duel.victim, True), (first, returns_by_rule)):
        if not evicts(plan, victim, by_rule) or any(each.rule != "protection" for each in plan.violations):
            return False
        cluster = cluster.apply(plan)
        plan = solve(cluster, victim, policy="greedy")
    return evicts(plan, duel.victim, True) and plan.flavors == duel.plan.flavors


def _loop(suspect: _Suspect, duel: Duel) -> Loop:
    there, back = suspect.there.title, suspect.back.title
    story = (
        f"{duel.scene}, {duel.jobs[0]} evicts {duel.jobs[1]} by {there}. That job then evicts the first by "
        f"{'the same rule' if there == back else back}, and all is as before."
    )
    example = Counterexample(
        objects=duel.objects, workload=duel.plan.workload, victim=duel.victim, story=story
    )
    return Loop(
        queues=[suspect.new.member.name, suspect.old.member.name], by=[there, back], counterexample=example
    )
