"""This module defines the terms that the rules use, such as the contested pairs and a victim's branch."""

from collections.abc import Callable, Mapping, Sequence
from typing import assert_never

from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.checker.naming import is_named
from reprieve.kueue.checker.usage import Usage
from reprieve.kueue.request import Counts, Request
from reprieve.placement.layout import Amounts, Gang, LeafKey
from reprieve.placement.verify import has_room_alone
from reprieve_models.plans import Flavors, Placement
from reprieve_models.preemption_configs import TRIGGERS, Trigger


class Case:
    """A plan for one Workload, together with the state in which it is judged."""

    def __init__(
        self,
        request: Request,
        names: Sequence[str],
        flavors: Flavors,
        counts: Counts,
        placement: Placement | None,
        fired: Callable[[Flavors, Counts], Sequence[Trigger]] = lambda flavors, counts: TRIGGERS,
    ) -> None:
        """`fired` says which triggers of the queue's PreemptionConfig apply. By default all of them may."""
        self._fired = fired
        self.request, self.names, self.flavors, self.counts = request, names, flavors, counts
        self.placement, self.path = placement, request.member.path
        self.fair = bool(request.snapshot.settings.strategies)
        self.today, queues = Usage(request.table), request.table.tree.queues
        found = map(request.snapshot.holding, dict.fromkeys(names))
        self.victims = [each for each in found if each and each.queue in queues]
        """The listed Workloads that hold quota in the preemptor's tree, or in one of its guests."""
        self.foreign = [each for each in self.victims if each.queue != request.queue.name]

    @cached_property
    def named(self) -> set[Holding]:
        """The victims that a rule of the queue's PreemptionConfig names. K2, K4 and K5 do not bind them."""
        if not self.request.queue.preemption_config:
            return set()
        triggers = self._fired(self.flavors, self.counts)
        return {each for each in self.victims if is_named(self.request, each, triggers)}

    @cached_property
    def asked(self) -> Mapping[Pair, int]:
        return self.request.amounts(self.flavors, self.counts)

    @cached_property
    def asked_without_pods(self) -> Mapping[Pair, int]:
        return self.request.amounts(self.flavors, self.counts, pods=False)

    @cached_property
    def gangs(self) -> Sequence[Gang]:
        return self.request.gangs(self.flavors, self.counts) or []

    @cached_property
    def nodes_after(self) -> Mapping[LeafKey, Amounts]:
        return self.request.snapshot.topology.usage(self.request.node_usage, self.victims, -1)

    @cached_property
    def without_victims(self) -> Usage:
        usage = Usage(self.request.table)
        for victim in self.victims:
            usage.add(victim.queue, victim.usage, -1)
        return usage

    @cached_property
    def short_of_quota(self) -> list[Pair]:
        asked = self.asked.items()
        return [pair for pair, amount in asked if self.today.shortage(self.path, pair, amount)]

    @cached_property
    def contested(self) -> list[Pair]:
        """The pairs that are short of quota.

        If anything is missing, all those of a placed pod set count too.
        """
        gangs, pairs = self.gangs, set(self.short_of_quota)
        if gangs and (pairs or len(gangs) > 1 or not has_room_alone(gangs[0], self.request.node_usage)):
            pairs |= {(flavor, name) for gang in gangs for name, flavor in self.flavors[gang.name].items()}
        return sorted(pairs)

    def branch(self, victim: Holding) -> list[int]:
        """Return the victim's queue and the cohorts above it, below the common ancestor."""
        return [node for node in self._path_of(victim) if node not in self.path]

    def our_side(self, victim: Holding) -> list[int]:
        """Return the preemptor's path, strictly below the common ancestor."""
        theirs = self._path_of(victim)
        return [node for node in self.path if node not in theirs]

    def _path_of(self, victim: Holding) -> tuple[int, ...]:
        tree = self.request.table.tree
        return tree.members[tree.queues[victim.queue]].path

    @cached_property
    def within_nominal(self) -> list[Holding]:
        """The victims that may be taken only if the preemptor then stays in its nominal quota."""
        return [] if self.fair else [each for each in self.foreign if not self._free_to_take(each)]

    @cached_property
    def _uncovered(self) -> int:
        """How many nodes of the preemptor's path come before one that covers its request."""
        return self.today.first_to_cover(self.path, self.asked_without_pods)

    @property
    def evicts_to_borrow(self) -> bool:
        """Whether `borrowWithinCohort` lets the Workload evict lower priorities although it then borrows."""
        match policy := self.request.queue.preemption.borrow_within_cohort:
            case "Never":
                return False
            case "LowerPriority":
                return True
            case _:
                assert_never(policy)

    def _free_to_take(self, victim: Holding) -> bool:
        threshold = self.request.queue.preemption.max_priority_threshold
        return (
            victim in self.named
            or self._uncovered < len(self.our_side(victim))
            or (
                self.evicts_to_borrow
                and victim.priority < self.request.priority
                and (threshold is None or victim.priority <= threshold)
            )
        )
