"""This module builds all the cohort trees of a cluster from its ClusterQueues and Cohorts."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TypeVar

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache.admission_checks import CONFIG_KINDS, NO_CHECKS, Checks, checks_of
from reprieve.kueue.cache.hierarchy import Member, Tree, flavor_names
from reprieve.reading import limits
from reprieve.store import Changes, Store
from reprieve_models import InputError
from reprieve_models.preemption_configs import PreemptionConfig
from reprieve_models.quantities import NANO
from reprieve_models.queues import (
    ClusterQueue,
    Cohort,
    QuotaHolder,
    ResourceFlavor,
    Topology,
)

KINDS = (
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "PreemptionConfig",
    *CONFIG_KINDS.values(),
)
_Holder = TypeVar("_Holder", ClusterQueue, Cohort)
_BY_USAGE = "UsageBasedAdmissionFairSharing"


class Forest:
    """The cohort trees of a cluster, with its flavors and admission checks.

    A queue in no cohort is a tree too.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self.flavors = store.models("ResourceFlavor", ResourceFlavor)
        self.queues = _in_effect(store.models("ClusterQueue", ClusterQueue), settings)
        self.cohorts = _in_effect(store.models("Cohort", Cohort), settings)
        self._checks = _checks_of(self.queues, store)
        self.by_usage = _by_usage(self.queues)
        """The queues that ask for admission fair sharing."""
        topologies = store.models("Topology", Topology)
        self.levels: dict[str, tuple[str, ...] | None] = {
            name: _levels(topologies.get(flavor.topology_name))
            for name, flavor in self.flavors.items()
            if flavor.topology_name and settings.on("TopologyAwareScheduling")
        }
        """The levels of each flavor that has a topology; None if that Topology is missing."""
        self.loses_namesakes = not settings.on("NodeNamedAsDomainCounts")
        """Whether a node that is named as its top-level domain is left out of placement."""
        self.trees = self._plant(store)
        self.tree_of = {name: tree for tree in self.trees for name in tree.queues}
        self._follows_configs = settings.follows_configs
        self.configs = store.models("PreemptionConfig", PreemptionConfig)
        self._with_guests: dict[tuple[Tree, frozenset[str]], Tree] = {}

    def checks(self, queue: ClusterQueue) -> Checks:
        return self._checks.get(queue.name, NO_CHECKS)

    def implies_topology(self, queue: ClusterQueue) -> bool:
        """Whether all its flavors have a topology, so that Kueue also places the jobs that ask for none."""
        return bool(queue.resource_groups and self.levels) and self.levels.keys() >= set(flavor_names(queue))

    def config_of(self, queue: ClusterQueue) -> PreemptionConfig | None:
        """Return the PreemptionConfig that counts for a queue. One that does not exist has no rules."""
        if not (queue.preemption_config and self._follows_configs):
            return None
        return self.configs.get(queue.preemption_config) or PreemptionConfig(name=queue.preemption_config)

    def reach_of(self, name: str) -> Tree:
        """Return a queue's tree, with as guests the other trees' queues in which it can find useful victims.

        Those free no quota for it, so they are of use only on the nodes of a flavor that both queues have.
        """
        tree, queue = self.tree_of[name], self.queues[name]
        config = self.config_of(queue)
        selectors = (each for rule in (config.rules if config else ()) for each in rule.candidate_selectors)
        if not any(each.scope == "AnyClusterQueue" for each in selectors):
            return tree
        placed = frozenset(self.levels.keys() & flavor_names(queue))
        if (tree, placed) not in self._with_guests:
            others = (each for other in self.trees if other is not tree for each in other.members)
            guests = [each for each in others if each.queue and placed.intersection(flavor_names(each.queue))]
            self._with_guests[tree, placed] = tree.with_guests(guests)
        return self._with_guests[tree, placed]

    def changed(self, store: Store, settings: Settings, changes: Changes) -> "Forest":
        """Return the forest after a change.

        If queues were only edited in place, the other members are reused.
        """
        edited = {
            name: store.get("ClusterQueue", name, ClusterQueue) for name in changes.get("ClusterQueue", ())
        }
        queues = {
            name: new
            for name, new in edited.items()
            if new and name in self.queues and new.parent == self.queues[name].parent
        }
        if len(queues) < len(edited) or any(changes.get(kind) for kind in KINDS if kind != "ClusterQueue"):
            return Forest(store, settings)
        fresh, queues = copy(self), _in_effect(queues, settings)
        fresh.queues, fresh._with_guests = self.queues | queues, {}
        fresh._checks = self._checks | dict.fromkeys(queues, NO_CHECKS) | _checks_of(queues, store)
        fresh.by_usage = _by_usage(fresh.queues)
        members: dict[Tree, list[Member]] = {}
        for name, queue in queues.items():
            tree = self.tree_of[name]
            index, *above = tree.members[tree.queues[name]].path
            members.setdefault(tree, []).append(fresh._member(index, queue, tuple(above)))
        trees = {tree: tree.with_queues(each) for tree, each in members.items()}
        fresh.trees = [trees.get(tree, tree) for tree in self.trees]
        fresh.tree_of = self.tree_of | {name: tree for tree in trees.values() for name in tree.queues}
        return fresh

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


def _in_effect(holders: dict[str, _Holder], settings: Settings) -> dict[str, _Holder]:
    """Put each status's effective quotas in place of the spec's, unless their gate is known to be off."""
    if settings.release.shows_gates and not settings.on("DynamicQuotaOrchestration"):
        return holders
    return {
        name: replace(each, resource_groups=given.resource_groups)
        if (given := each.effective_quotas)
        else each
        for name, each in holders.items()
    }


def _checks_of(queues: Mapping[str, ClusterQueue], store: Store) -> dict[str, Checks]:
    return {
        name: checks_of(each, flavor_names(each), store) for name, each in queues.items() if each.check_rules
    }


def _by_usage(queues: Mapping[str, ClusterQueue]) -> list[str]:
    return [name for name, each in queues.items() if each.admission_mode == _BY_USAGE]


def _levels(topology: Topology | None) -> tuple[str, ...] | None:
    return tuple(level.node_label for level in topology.levels) if topology else None


def _cycle_error(parents: Mapping[str, str], store: Store) -> InputError:
    import networkx  # Slow to import, and needed only here.

    loop = [child for child, _ in networkx.find_cycle(networkx.DiGraph(list(parents.items())))]
    return _parent_error(store, loop[0], f"the cohorts form a cycle: {' -> '.join([*loop, loop[0]])}")


def _parent_error(store: Store, cohort: str, cause: str) -> InputError:
    entry = store.entries("Cohort")[cohort]
    return InputError(cause, file=entry.origin, object=entry.title, field="spec.parentName")
