"""Cohort trees and their quota: all that does not depend on who is running."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.checks import NO_CHECKS, Checks, checks_of
from reprieve.kueue.holdings import Pair
from reprieve.kueue.settings import Settings
from reprieve.reading import limits
from reprieve.store import Store
from reprieve_models import InputError
from reprieve_models.quantities import INT64_MAX, NANO, to_amount
from reprieve_models.queues import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    QuotaHolder,
    ResourceFlavor,
    ResourceQuota,
    Topology,
)

KINDS = ("ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "AdmissionCheck")
_BY_USAGE = "UsageBasedAdmissionFairSharing"


@dataclass(eq=False)
class Member:
    """A ClusterQueue or a cohort in a tree."""

    index: int
    name: str
    queue: ClusterQueue | None
    path: tuple[int, ...]
    """Itself, then each cohort above it."""
    weight: float
    quotas: Mapping[Pair, ResourceQuota]
    inactive: str | None = None
    """Why this queue admits nothing and gives no victims."""
    children: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.descent = self.path[-2::-1]
        """Its path from below the root down to itself."""


class Quota(NamedTuple):
    """One pair's numbers, for each member of a tree."""

    total: list[int]
    """Its own nominal quota, plus what its children lend."""
    kept: list[int]
    """The part that it never lends."""
    ceiling: list[int | None]
    """The most that it may use, if it has a borrowing limit or is the root."""


class _Quotas(dict[Pair, Quota]):
    """A pair's numbers are added up when they are first looked up."""

    def __init__(self, members: list[Member]) -> None:
        self._members = members

    def __missing__(self, pair: Pair) -> Quota:
        size, resource = len(self._members), pair[1]
        quota = Quota([0] * size, [0] * size, [None] * size)
        for member in reversed(self._members):
            index = member.index
            if stated := member.quotas.get(pair):
                quota.total[index] += to_amount(resource, stated.nominal_quota)
                if stated.lending_limit is not None:
                    lent = to_amount(resource, stated.lending_limit)
                    quota.kept[index] = max(0, quota.total[index] - lent)
                if stated.borrowing_limit is not None:
                    borrowed = to_amount(resource, stated.borrowing_limit)
                    quota.ceiling[index] = quota.total[index] + borrowed
            if index:
                quota.total[member.path[1]] += quota.total[index] - quota.kept[index]
        quota.ceiling[0] = quota.total[0]
        return self.setdefault(pair, quota)


class Tree:
    """Members are numbered from the root down: a parent always comes before its children."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.name = members[0].name
        self.parent = [each.path[1] if each.path[1:] else -1 for each in members]
        self.queues = {each.name: each.index for each in members if each.queue}
        self.quota: Callable[[Pair], Quota] = _Quotas(members).__getitem__
        self._lendable: dict[int, Mapping[str, int]] = {}

    @cached_property
    def paths(self) -> Ints:
        """One column for each member: its path, padded with the root."""
        depth = len(self.members[-1].path)
        return np.array([each.path + (0,) * (depth - len(each.path)) for each in self.members]).T.copy()

    def lowest_without(self, flags: Bools) -> Ints:
        """For each member, the first on its path that lacks the flag, or else the root."""
        lowest: Ints = np.maximum.reduce(self.paths * ~flags[self.paths])
        return lowest

    @cached_property
    def active(self) -> Bools:
        return np.array([not each.inactive for each in self.members])

    @cached_property
    def all_active(self) -> bool:
        return bool(self.active.all())

    @cached_property
    def declared(self) -> list[list[Pair]]:
        """The pairs with a quota at or under each member. Only those count in its share."""
        pairs = [set(member.quotas) for member in self.members]
        for index in range(len(pairs) - 1, 0, -1):
            pairs[self.parent[index]] |= pairs[index]
        return [sorted(each) for each in pairs]

    @cached_property
    def height(self) -> list[int]:
        """Levels under each member, active queues alone counted."""
        height = [0] * len(self.members)
        for member in self.members[:0:-1]:
            if not member.inactive:
                parent = member.path[1]
                height[parent] = max(height[parent], height[member.index] + 1)
        return height

    def most_ever(self, index: int, pair: Pair) -> int:
        """Return what a member could use if nobody else used anything."""
        quota = self.quota(pair)
        most = quota.total[0]
        for each in self.members[index].descent:
            ceiling = quota.ceiling[each]
            most += quota.kept[each]
            most = most if ceiling is None else min(most, ceiling)
        return most

    def lendable(self, index: int) -> Mapping[str, int]:
        """Return the most of each resource that a cohort could ever supply, over all flavors."""
        if index not in self._lendable:
            supply: dict[str, int] = {}
            for pair in self.declared[0]:
                most = supply.get(pair[1], 0) + self.most_ever(index, pair)
                supply[pair[1]] = min(most, INT64_MAX)
            self._lendable[index] = supply
        return self._lendable[index]


class Forest:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.flavors = store.models("ResourceFlavor", ResourceFlavor)
        self.queues = store.models("ClusterQueue", ClusterQueue)
        self.cohorts = store.models("Cohort", Cohort)
        known = store.models("AdmissionCheck", AdmissionCheck)
        checked = (queue for queue in self.queues.values() if queue.check_rules)
        self._checks = {queue.name: checks_of(queue, flavor_names(queue), known) for queue in checked}
        self.by_usage = [name for name, each in self.queues.items() if each.admission_mode == _BY_USAGE]
        """The queues that ask for admission fair sharing."""
        topologies = store.models("Topology", Topology)
        self.levels: dict[str, tuple[str, ...] | None] = {
            name: _levels(topologies.get(flavor.topology_name))
            for name, flavor in self.flavors.items()
            if flavor.topology_name and settings.on("TopologyAwareScheduling")
        }
        """The levels of each flavor that has a topology; None if that Topology is missing."""
        self.trees = self._plant(store)
        self.tree_of = {name: tree for tree in self.trees for name in tree.queues}

    def checks(self, queue: ClusterQueue) -> Checks:
        return self._checks.get(queue.name, NO_CHECKS)

    def _plant(self, store: Store) -> list[Tree]:
        children: dict[str, list[QuotaHolder]] = {}
        holders: list[Cohort | ClusterQueue] = [*self.cohorts.values(), *self.queues.values()]
        for each in holders:
            children.setdefault(each.parent, []).append(each)
        roots: list[QuotaHolder | str] = [*children.pop("", [])]
        roots += sorted(children.keys() - self.cohorts.keys())
        trees = [self._grow(root, children, store) for root in roots]
        reached = {each.name for tree in trees for each in tree.members if not each.queue}
        if unreached := self.cohorts.keys() - reached:
            raise _cycle_error({name: self.cohorts[name].parent for name in sorted(unreached)}, store)
        return trees

    def _grow(self, root: QuotaHolder | str, children: Mapping[str, list[QuotaHolder]], store: Store) -> Tree:
        members = [self._member(0, root, ())]
        for member in members:
            for child in () if member.queue else children.get(member.name, ()):
                member.children.append(len(members))
                members.append(self._member(len(members), child, member.path))
            if member.children and len(member.path) > limits.COHORT_DEPTH:
                raise _parent_error(
                    store, member.name, f"cohorts nest deeper than the limit of {limits.COHORT_DEPTH}"
                )
        return Tree(members)

    def _member(self, index: int, spec: QuotaHolder | str, above: tuple[int, ...]) -> Member:
        if isinstance(spec, str):
            return Member(index, spec, None, (index, *above), 1.0, {})
        quotas = {
            (flavor.name, quota.name): quota
            for group in spec.resource_groups
            for flavor in group.flavors
            for quota in flavor.resources
        }
        queue = spec if isinstance(spec, ClusterQueue) else None
        inactive = self._why_inactive(queue) if queue else None
        return Member(index, spec.name, queue, (index, *above), spec.weight / NANO, quotas, inactive)

    def _why_inactive(self, queue: ClusterQueue) -> str | None:
        if queue.stop_policy != "None":
            return f"it is stopped (stopPolicy: {queue.stop_policy})"
        if queue.deleted:
            return "it is being deleted"
        for name in flavor_names(queue):
            if name not in self.flavors:
                return f"its ResourceFlavor {name} is not in the input"
            if self.levels.get(name, ()) is None and not self.checks(queue).dispatches:
                return f"the Topology {self.flavors[name].topology_name} of {name} is not in the input"
        return self.checks(queue).fault


def flavor_names(queue: ClusterQueue) -> list[str]:
    return [flavor.name for group in queue.resource_groups for flavor in group.flavors]


def _levels(topology: Topology | None) -> tuple[str, ...] | None:
    return tuple(level.node_label for level in topology.levels) if topology else None


def _cycle_error(parents: Mapping[str, str], store: Store) -> InputError:
    import networkx  # Slow to import, and needed only here.

    loop = [child for child, _ in networkx.find_cycle(networkx.DiGraph(list(parents.items())))]
    return _parent_error(store, loop[0], f"the cohorts form a cycle: {' -> '.join([*loop, loop[0]])}")


def _parent_error(store: Store, cohort: str, cause: str) -> InputError:
    entry = store.entries("Cohort")[cohort]
    return InputError(cause, file=entry.origin, object=entry.title, field="spec.parentName")
