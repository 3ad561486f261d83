"""This module states rules K0 to K6 as functions. docs/rules.md states them in words."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import assert_never

from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.checker.case import Case
from reprieve.kueue.checker.order import eviction_order
from reprieve.kueue.request import Need
from reprieve.placement.verify import placement_faults
from reprieve_models import Violation
from reprieve_models.quantities import format_amount


def violations(case: Case) -> list[Violation]:
    """Return every broken rule. Flavors or counts that make no sense leave the rest unjudged."""
    if malformed := list(k0_flavors(case)):
        return [Violation(rule="K0", message=message) for message in malformed]
    return [Violation(rule=name, message=message) for name, rule in _RULES for message in rule(case)]


def is_well_formed(case: Case) -> bool:
    return not any(k0_flavors(case))


def k0_flavors(case: Case) -> Iterator[str]:
    needs = {need.name: need for need in case.request.needs}
    for name in sorted({*case.flavors, *case.counts} - needs.keys()):
        yield f"the Workload has no pod set {name}"
    faults = [fault for need in needs.values() for fault in _pod_set_faults(case, need)]
    faults = faults or list(_group_faults(case))
    yield from faults
    if not faults and case.request.gangs(case.flavors, case.counts) is None:
        yield "a pod set that asks for topology needs exactly one flavor that has one"


def k0_may_evict(case: Case) -> Iterator[str]:
    policy, queue = case.request.queue.preemption, case.path[0]
    if case.names and (ban := case.request.eviction_ban):
        yield f"{case.request.workload.key} may evict nobody: {ban}"
    reclaims_fairly = case.fair and policy.reclaim_within_cohort != "Never"
    has_config = case.request.snapshot.forest.config_of(case.request.queue) is not None
    if case.names and not (case.evicts_to_borrow or reclaims_fairly or has_config):
        for pair in case.short_of_quota:
            amount = case.asked[pair]
            beyond = amount > case.today.quota(queue, pair)
            if beyond and case.today.first_to_cover(case.path, {pair: amount}) >= len(case.path) - 1:
                yield (
                    f"{_amount(pair, amount)} is beyond the nominal quota of "
                    f"{case.request.queue.name}, which may not evict in order to borrow"
                )


def k1_policy(case: Case) -> Iterator[str]:
    tree = case.request.table.tree
    if len(case.victims) != len(case.names):
        yield from _misnamed(case)
    for victim in case.victims:
        queue = tree.members[tree.queues[victim.queue]]
        if queue.inactive:
            yield f"{victim.name} is in {queue.name}, which gives no victims: {queue.inactive}"
        elif victim.name == case.request.old_slice:
            yield f"{victim.name} is the slice that is replaced, and no victim"
        elif victim.usage.keys().isdisjoint(case.contested):
            yield f"{victim.name} holds nothing that the preemptor is short of"
        elif victim not in case.named and (refusal := _beyond_policies(case, victim, queue.index)):
            config = case.request.snapshot.forest.config_of(case.request.queue)
            yield f"{refusal}, and no rule of {config.name} that applies names it" if config else refusal


def k2_reclaim(case: Case) -> Iterator[str]:
    if case.within_nominal and not case.evicts_to_borrow:
        for pair in case.contested:
            if case.today.used(case.path[0], pair) >= case.today.quota(case.path[0], pair):
                yield (
                    f"{case.request.queue.name} already uses all its nominal {pair[1]} in {pair[0]}, "
                    f"so it may not reclaim {case.within_nominal[0].name}"
                )


def k3_fit(case: Case) -> Iterator[str]:
    after = case.without_victims
    for pair, amount in case.asked.items():
        if shortage := after.shortage(case.path, pair, amount):
            node, missing = shortage
            yield f"{after.tree.members[node].name} is still short of {_amount(pair, missing)}"


def k4_no_borrowing_after_reclaim(case: Case) -> Iterator[str]:
    if case.within_nominal:
        after, queue = case.without_victims, case.path[0]
        for pair, amount in case.asked_without_pods.items():
            if (borrowed := after.used(queue, pair) + amount - after.quota(queue, pair)) > 0:
                yield (
                    f"{case.request.queue.name} would borrow {_amount(pair, borrowed)} "
                    f"after reclaiming {case.within_nominal[0].name}"
                )


def k5_order(case: Case) -> Iterator[str]:
    if stuck := eviction_order(case)[1]:
        test = "passes the fair-sharing test" if case.fair else "is still borrowing"
        names = ", ".join(sorted(victim.name for victim in stuck))
        yield f"there is no order of {names} in which each one's side {test} when it goes"


def k6_topology(case: Case) -> Iterator[str]:
    if case.gangs or case.placement:
        gangs = case.request.all_gangs(case.flavors, case.counts) or []
        yield from placement_faults(gangs, case.placement or {}, case.nodes_after)


_RULES: list[tuple[str, Callable[[Case], Iterator[str]]]] = [
    ("K0", k0_may_evict),
    ("K1", k1_policy),
    ("K2", k2_reclaim),
    ("K3", k3_fit),
    ("K4", k4_no_borrowing_after_reclaim),
    ("K5", k5_order),
    ("K6", k6_topology),
]


def _pod_set_faults(case: Case, need: Need) -> Iterator[str]:
    count, chosen = case.counts.get(need.name), case.flavors.get(need.name, {})
    partial = case.request.spare_pods and count in range(need.fewest, need.source.count + 1)
    if count != need.count and not partial:
        yield f"pod set {need.name} cannot run with a count of {count}"
    if need.uncovered and count:
        yield f"{case.request.queue.name} has no quota for {', '.join(need.uncovered)}"
    for slot in need.slots:
        picked = {chosen.get(resource, "") for resource in slot.per_pod}
        flavor = picked.pop()
        if picked or flavor not in slot.flavors:
            yield (
                f"pod set {need.name} needs one flavor for {', '.join(slot.per_pod)}, "
                f"out of {', '.join(slot.flavors)}"
            )
        elif flavor in slot.refusals:
            yield f"pod set {need.name} cannot use {flavor}: {slot.refusals[flavor]}"
    if not need.inherits:
        for resource in sorted(chosen.keys() - {name for slot in need.slots for name in slot.per_pod}):
            yield f"pod set {need.name} takes no flavor for {resource}"


def _group_faults(case: Case) -> Iterator[str]:
    for party in case.request.parties:
        for scan in party.scans:
            if len({case.flavors[slot.pod_set][name] for slot in scan.slots for name in slot.per_pod}) > 1:
                names = " and ".join(slot.pod_set for slot in scan.slots)
                resources = ", ".join(scan.slots[0].per_pod)
                yield f"pod sets {names} are a group, and need the same flavor for {resources}"
        for need in party.needs:
            chosen = case.flavors.get(need.name, {})
            if need.inherits and chosen != case.request.inherited(party, case.flavors):
                yield f"pod set {need.name} requests nothing, and so takes the topology flavor of its group"


def _misnamed(case: Case) -> Iterator[str]:
    known = {victim.name for victim in case.victims}
    for name, times in Counter(case.names).items():
        if name not in known:
            yield f"{name} holds no quota in the cohort tree of {case.request.queue.name}"
        elif times > 1:
            yield f"{name} is listed {times} times"


def _beyond_policies(case: Case, victim: Holding, queue: int) -> str | None:
    own = queue == case.path[0]
    if case.request.table.tree.is_guest(queue):
        return f"{victim.name} holds no quota in the cohort tree of {case.request.queue.name}"
    if refusal := _policy_refusal(case, victim, own):
        return refusal
    if own or case.today.is_over(queue, case.contested):
        return None
    return f"{victim.name} is in {victim.queue}, which borrows nothing that is contested"


def _policy_refusal(case: Case, victim: Holding, own: bool) -> str | None:
    request, policies = case.request, case.request.queue.preemption
    policy = policies.within_cluster_queue if own else policies.reclaim_within_cohort
    lower = victim.priority < request.priority
    newer_than = request.queued_at + request.snapshot.settings.newer_by
    newer_equal = victim.priority == request.priority and victim.queued_at > newer_than
    match policy:
        case "Never":
            passes = False
        case "LowerPriority":
            passes = lower
        case "LowerOrNewerEqualPriority":
            passes = lower or newer_equal
        case "Any":
            passes = True
        case _:
            assert_never(policy)
    setting = "withinClusterQueue" if own else "reclaimWithinCohort"
    return None if passes else f"{setting}: {policy} protects {victim.name}"


def _amount(pair: Pair, amount: int) -> str:
    return f"{format_amount(pair[1], amount)} {pair[1]} in {pair[0]}"
