"""This module states rules M1 to M5, for a plan whose victims are moved. docs/rescue.md has them in words."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

from reprieve.common.lazy import cached_property
from reprieve.common.wording import duration
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.checker.case import Case
from reprieve.kueue.checker.rules import k0_flavors, k3_fit
from reprieve.kueue.checker.usage import Usage
from reprieve.kueue.request.movers import Mover, move_interval_s, was_moved, why_it_stays
from reprieve.placement.layout import Gang, LeafKey, with_pods
from reprieve.placement.verify import placement_faults
from reprieve_models import Violation
from reprieve_models.plans import Placement


class MoveCase:
    """A plan that moves its victims, together with the state in which it is judged."""

    def __init__(
        self, gang: Case, names: Sequence[str], places: Mapping[str, Placement], now: datetime
    ) -> None:
        """`gang` is the rescued Workload's own part of the plan, with no victims."""
        self.gang, self.names, self.places, self.now = gang, names, places, now
        self.snapshot = snapshot = gang.request.snapshot
        found = map(snapshot.holding, dict.fromkeys(names))
        self.moved = [each for each in found if each and each.queue in snapshot.forest.queues]

    @cached_property
    def movers(self) -> list[tuple[Holding, Mover]]:
        return [(each, Mover(self.snapshot, each)) for each in self.moved]


def violations(case: MoveCase) -> list[Violation]:
    """Return every broken rule. Flavors or counts that make no sense leave the rest unjudged."""
    if malformed := list(k0_flavors(case.gang)):
        return [Violation(rule="K0", message=message) for message in malformed]
    return [Violation(rule=name, message=message) for name, rule in _RULES for message in rule(case)]


def m1_may_move(case: MoveCase) -> Iterator[str]:
    request = case.gang.request
    limits = case.snapshot.policies.rescue_limits(request.queue.name)
    if case.names and (ban := request.eviction_ban):
        yield f"{request.workload.key} may evict nobody: {ban}"
    for holding, mover in case.movers:
        ran_s, least_s = case.now.timestamp() - holding.reserved_at, move_interval_s(limits)
        if holding.draining:
            yield f"{holding.name} has been evicted already"
        if holding.priority > request.priority and not limits.move_higher_priority:
            yield f"{holding.name} has a higher priority than {request.workload.key}"
        if limits.move_from and holding.queue not in limits.move_from:
            yield f"{holding.name} is in {holding.queue}, which moveFrom does not list"
        if was_moved(mover.request.workload) and max(ran_s, 0) < least_s:
            yield f"{holding.name} has been moved before, and has not run for {duration(least_s)} since"


def m2_in_the_way(case: MoveCase) -> Iterator[str]:
    taken = {key for _, pods in pods_in(case.gang.gangs, case.gang.placement or {}) for key in pods}
    for each in case.moved:
        if taken.isdisjoint(one.leaf for one in case.snapshot.topology.leaf_requests(each)):
            yield f"{each.name} runs on none of the nodes that {case.gang.request.workload.key} gets"


def m3_starts_again(case: MoveCase) -> Iterator[str]:
    known = [each.name for each in case.moved]
    if sorted(case.names) != sorted(known):
        yield f"each victim must run and be listed once, which {', '.join(case.names)} are not"
    for name in sorted(case.places.keys() - set(case.names)):
        yield f"{name} has a new place, but is no victim"
    for holding, mover in case.movers:
        if why := why_it_stays(case.snapshot, mover.request.workload) or mover.obstacle:
            yield f"{holding.name} cannot be moved: {why}"


def m4_quota(case: MoveCase) -> Iterator[str]:
    """Moved jobs keep their quota, so the Workload must fit beside them, and each of them beside it."""
    yield from k3_fit(case.gang)
    gang = case.gang.request
    for holding, mover in case.movers:
        usage = Usage(mover.request.table)
        usage.add(holding.queue, holding.usage, -1)
        if mover.request.table is gang.table:
            usage.add(gang.queue.name, case.gang.asked)
        for pair, amount in holding.usage.items():
            if amount and (short := usage.shortage(mover.request.member.path, pair, amount)):
                where = usage.tree.members[short[0]].name
                yield f"{holding.name} could not start again, as {where} is short of {pair[1]} in {pair[0]}"


def m5_nodes(case: MoveCase) -> Iterator[str]:
    gang = case.gang
    used = case.snapshot.topology.usage(gang.request.node_usage, case.moved, -1)
    parties = [("", gang.request, gang.flavors, gang.counts, gang.placement or {})]
    for holding, mover in case.movers:
        place = case.places.get(holding.name, {})
        parties.append((f"{holding.name}: ", mover.request, mover.flavors, mover.counts, place))
    for whose, request, flavors, counts, placement in parties:
        gangs = request.all_gangs(flavors, counts) or []
        yield from (whose + each for each in placement_faults(gangs, placement, used))
        used = with_pods(used, pods_in(gangs, placement))


_RULES: list[tuple[str, Callable[[MoveCase], Iterator[str]]]] = [
    ("M1", m1_may_move),
    ("M2", m2_in_the_way),
    ("M3", m3_starts_again),
    ("M4", m4_quota),
    ("M5", m5_nodes),
]


def pods_in(gangs: Sequence[Gang], placement: Placement) -> Iterator[tuple[Gang, Mapping[LeafKey, int]]]:
    for gang in gangs:
        for domain in placement[gang.name].domains if gang.name in placement else ():
            if domain.count > 0:
                yield gang, {gang.layout.key(domain.values): domain.count}
