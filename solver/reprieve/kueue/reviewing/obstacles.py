"""This module says why a guarantee does not hold, under what condition it would, and what would mend it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice

from reprieve.common.wording import count
from reprieve.diagnosis.phrases import listed, noun, quantities
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.reviewing.promise import Promise, Waiver
from reprieve.kueue.reviewing.ruled import Intruder
from reprieve.kueue.reviewing.shields import Shield
from reprieve.placement.matching import selector_text
from reprieve_models.preemption_policies import KIND
from reprieve_models.reviews import Obstacle

_MOST_RULES = 5
"""Bounds the rules of other queues that are named as obstacles to one guarantee."""


def obstacles(promise: Promise, needed: Collection[Waiver]) -> list[Obstacle]:
    if not promise.is_open:
        return [_closed(promise)]
    found = [_WORDS[each](promise) for each in sorted(needed, key=list(_WORDS).index)]
    # With only these obstacles a legal plan exists, and it is Kueue's search that gives up.
    is_missed = not promise.threats and all(each.inherent for each in found)
    if found and is_missed and not promise.queue.check_rules:
        is_on = promise.snapshot.policies.rescue(promise.member.name, None) != "Never"
        means = "Its rescue mends this" if is_on else f"A {KIND} with rescue: Evict also mends this"
        remedy = f"{found[-1].remedy} {means}, while the controller acts and as far as rescueLimits allow."
        found[-1] = found[-1].model_copy(update={"remedy": remedy})
    return found


def protected(promise: Promise, shield: Shield) -> Obstacle:
    """Return the obstacle that one hard protection of a PreemptionPolicy makes."""
    rule, members = shield.rule, promise.others.tree.members
    spares, condition = "spares every job", "only while they borrow none of it"
    if rule.min_runtime:
        spares = f"spares a job for its minRuntime of {rule.min_runtime}"
        condition = f"only after up to {rule.min_runtime}"
    elif rule.do_not_evict and (wanted := rule.do_not_evict.requirements):
        spares = f"spares the jobs that match {selector_text(wanted)}"
        condition = f"only if no borrower sets its labels to match {selector_text(wanted)}"
    elif rule.max_evictions:
        spares = f"spares a job that has reached its maxEvictions of {rule.max_evictions}"
        condition = f"only if no borrower has been preempted {count(rule.max_evictions, 'time')} before"
    elif rule.queue_budget:
        spares = f"has a queueBudget of {rule.queue_budget}"
        condition = f"only if evicting {count(rule.queue_budget, 'job')} of each queue is enough"
    queues = listed(sorted(members[index].name for index in shield.queues))
    return Obstacle(
        code="protected-borrower",
        message=f"Jobs in {queues} can borrow its quota, and there {KIND} {shield.policy} {spares}.",
        condition=condition,
        remedy="Set withinNominal: true or soft: true on that protection.",
        policy=shield.policy,
        protection=rule.model_dump(mode="json", by_alias=True, exclude_defaults=True),
    )


def intrusions(promise: Promise, intruders: Sequence[Intruder], shown: Intruder | None) -> Iterator[Obstacle]:
    """Yield an obstacle for each rule of other queues, first the one that a counterexample shows."""
    by_rule: dict[str, list[Intruder]] = {shown.way.title: []} if shown else {}
    for each in intruders:
        by_rule.setdefault(each.way.title, []).append(each)
    lends = "" if promise.is_placed else ", or set lendingLimit: 0"
    for title, own in islice(by_rule.items(), _MOST_RULES):
        way, queues = own[0].way, listed(dict.fromkeys(each.queue for each in own))
        verb = "can" if shown in own else "may be able to"
        narrow = f"Leave {promise.member.name} out of that rule with a clusterQueueSelector{lends}."
        yield Obstacle(
            code="evicted-by-rule",
            message=f"By {title}, jobs of {queues} {verb} evict a job that is within this quota.",
            condition="only for jobs that no such rule names",
            remedy=narrow if way.is_known else "Add that PreemptionConfig to the input.",
        )


def _closed(promise: Promise) -> Obstacle:
    if why := promise.member.inactive:
        return Obstacle(code="inactive-queue", message=f"It admits nothing: {why}.")
    return Obstacle(
        code="no-namespace",
        message="Its namespaceSelector selects no namespace, so it admits nothing.",
        remedy="Set namespaceSelector: {} to admit all. If it only lends, put its quota in the Cohort.",
    )


def _policy(promise: Promise) -> Obstacle:
    nominal, free = promise.offer.nominal, promise.offer.free
    lent = {name: amount - free[name] for name, amount in nominal.items() if amount > free[name]}
    remedy = f"Set reclaimWithinCohort: Any{f', or lendingLimit: 0 for {listed(lent)}' if lent else ''}."
    taken = f"Others can take {quantities(lent)} of its quota" if lent else "Others can take what it needs"
    if promise.rules:
        taken += f" with jobs that no rule of PreemptionConfig {promise.rules.config} names"
    if promise.reclaim.evicts:
        return Obstacle(
            code="lower-priority-only",
            message=f"{taken}, and {promise.reclaim.setting} spares an equal or higher priority.",
            condition="only against lower priorities",
            remedy=remedy,
        )
    kept = {name: free[name] for name in lent}
    is_partly_kept = kept and all(kept.values())
    return Obstacle(
        code="never-reclaims",
        message=f"{taken}, and it never evicts them: reclaimWithinCohort is Never.",
        condition=f"only up to {quantities(kept)}" if is_partly_kept else "only while nobody borrows it",
        remedy=remedy,
    )


def _zero_quota(promise: Promise) -> Obstacle:
    most, zero = promise.offer.most, [name for name in promise.job if not promise.offer.nominal[name]]
    names = listed(map(noun, zero), last="or")
    if absent := [name for name in zero if not most[name]]:
        why = f"It has no {listed(map(noun, absent), last='or')} quota here, and can borrow none."
    elif promise.is_fair:
        why = (
            f"It has no {names} quota, so each job must borrow some, and is not sure to win that "
            "by its share."
        )
    else:
        why = f"It has no {names} quota, so each job borrows, and a job that borrows may not reclaim."
    return Obstacle(
        code="side-resource",
        message=why,
        condition=f"only for jobs that ask for no {names}",
        remedy=f"Give it as much nominalQuota of {listed(zero)} as its jobs ask for.",
    )


def _pods(promise: Promise) -> Obstacle:
    return Obstacle(
        code="pods",
        message="Others can take its quota of pods, which Kueue leaves out when it chooses victims.",
        condition="only while it has pods to spare",
        remedy="Give pods a nominalQuota with lendingLimit: 0, or take pods out of coveredResources.",
        inherent=True,
    )


def _stopped_borrowers(promise: Promise) -> Obstacle:
    names = listed(
        each.name for name in promise.job for each in promise.others.stranded(promise.offer.pairs[name])
    )
    return Obstacle(
        code="stopped-borrower",
        message=f"Jobs in {names} borrow, and Kueue evicts nobody from an inactive queue.",
        condition="only once those jobs end",
        remedy=f"Make {names} active, or set stopPolicy: HoldAndDrain there.",
    )


def _other_flavors(promise: Promise) -> Obstacle:
    good, offers = promise.offer.flavors, promise.wrong_offers(promise.job, promise.offer)
    swaps = {
        one: other for offer in offers for one, other in zip(offer.flavors, good, strict=True) if one != other
    }
    names, ours = listed(swaps, last="or"), listed(swaps.values())
    caveat = "" if swaps.keys() <= set(promise.avoidable) else " (its nodeLabels do not allow that yet)"
    return Obstacle(
        code="flavor-choice",
        message=f"Kueue tries each resource alone to choose a flavor. It can choose {names}, and then be "
        "unable to evict for all of them together.",
        condition=f"only for jobs that select {ours}{caveat}",
        remedy=f"Give it as much quota in {names} as in {ours}, or a borrowingLimit of 0 there.",
        inherent=True,
    )


def _unasked_topology(promise: Promise) -> Obstacle:
    plain = listed(name for name in flavor_names(promise.queue) if name not in promise.snapshot.forest.levels)
    return Obstacle(
        code="topology-annotation",
        message=f"The queue also has {plain}, with no topology. So Kueue gives {promise.flavor} to no "
        "job without a topology annotation.",
        condition="only for jobs with an annotation such as kueue.x-k8s.io/podset-unconstrained-topology",
        remedy=f"Give {plain} a topologyName too, or a ClusterQueue apart from {promise.flavor}.",
    )


def _split_topology(promise: Promise) -> Obstacle:
    side = [name for name in promise.job if name not in promise.nominal]
    return Obstacle(
        code="topology-split",
        message=f"Its {listed(map(noun, side))} quota is in another resource group, and with a "
        "topology Kueue takes all that a pod asks for from one flavor.",
        condition=f"only for jobs that ask for no {listed(map(noun, side), last='or')}",
        remedy=f"Put {listed(side)} in the resource group of {promise.flavor}.",
    )


def _shares(promise: Promise) -> Obstacle:
    return Obstacle(
        code="shares-compared",
        message=(
            "Without FairSharingPreemptWithinNominal, it reclaims only if its cohort's share is the lower."
        ),
        condition="only while its cohort borrows less than the others",
        remedy="Run a Kueue with that gate on.",
    )


_WORDS: Mapping[Waiver, Callable[[Promise], Obstacle]] = {
    Waiver.SPLIT_TOPOLOGY: _split_topology,
    Waiver.POLICY: _policy,
    Waiver.ZERO_QUOTA: _zero_quota,
    Waiver.PODS: _pods,
    Waiver.STOPPED_BORROWERS: _stopped_borrowers,
    Waiver.SHARES: _shares,
    Waiver.OTHER_FLAVORS: _other_flavors,
    Waiver.UNASKED_TOPOLOGY: _unasked_topology,
}
