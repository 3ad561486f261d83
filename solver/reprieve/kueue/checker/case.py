"""A plan together with the state that it is judged in, and the terms that the rules use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reprieve.common.lazy import cached_property
from reprieve.kueue.checker.usage import Usage
from reprieve.kueue.holdings import Holding, Pair
from reprieve.kueue.request import Counts, Request
from reprieve.placement.layout import Amounts, Gang, LeafKey
from reprieve.placement.verify import has_room_alone
from reprieve_models.plans import Flavors, Placement


@dataclass(frozen=True)
class Case:
    request: Request
    names: Sequence[str]
    flavors: Flavors
    counts: Counts
    placement: Placement | None

    @cached_property
    def path(self) -> tuple[int, ...]:
        return self.request.member.path

    @cached_property
    def fair(self) -> bool:
        return bool(self.request.snapshot.settings.strategies)

    @cached_property
    def victims(self) -> list[Holding]:
        """The named Workloads that hold quota in the preemptor's tree."""
        found = map(self.request.snapshot.holding, dict.fromkeys(self.names))
        return [each for each in found if each and each.queue in self.request.table.tree.queues]

    @cached_property
    def foreign(self) -> list[Holding]:
        return [each for each in self.victims if each.queue != self.request.queue.name]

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
    def today(self) -> Usage:
        return Usage(self.request.table)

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
        """Once anything is missing, every resource of a placed pod set is contested too."""
        gangs, pairs = self.gangs, set(self.short_of_quota)
        usage = self.request.node_usage if gangs else {}
        if pairs or len(gangs) > 1 or not all(has_room_alone(gang, usage) for gang in gangs):
            pairs |= {(flavor, name) for gang in gangs for name, flavor in self.flavors[gang.name].items()}
        return sorted(pairs)

    def branch(self, victim: Holding) -> list[int]:
        """Return the victim's queue and the cohorts above it, below the common ancestor."""
        tree = self.request.table.tree
        return [node for node in tree.members[tree.queues[victim.queue]].path if node not in self.path]

    def our_side(self, victim: Holding) -> tuple[int, ...]:
        """Return the preemptor's path, strictly below the common ancestor."""
        ancestor = self.request.table.tree.parent[self.branch(victim)[-1]]
        return self.path[: self.path.index(ancestor)]

    @cached_property
    def within_nominal(self) -> list[Holding]:
        """The victims that may be taken only if the preemptor then stays in its nominal quota."""
        return [] if self.fair else [each for each in self.foreign if not self._free_to_take(each)]

    @cached_property
    def _covering(self) -> list[bool]:
        """Whether one of the first so many nodes of the preemptor's path covers its request."""
        return [self.today.is_covered(self.path[:n], self.asked_without_pods) for n in range(len(self.path))]

    def _free_to_take(self, victim: Holding) -> bool:
        policy = self.request.queue.preemption
        threshold = policy.max_priority_threshold
        return self._covering[len(self.our_side(victim))] or (
            policy.borrow_within_cohort != "Never"
            and victim.priority < self.request.priority
            and (threshold is None or victim.priority <= threshold)
        )
