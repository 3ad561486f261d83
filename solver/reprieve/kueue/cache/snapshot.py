"""This module indexes a Kueue cluster for decisions, as Kueue's own `Snapshot` does for a cycle."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from reprieve.common.lazy import cached_property
from reprieve.kueue.api import settings
from reprieve.kueue.api.checkpoints import Annotations, reannotated
from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache import topology
from reprieve.kueue.cache.forest import KINDS, Forest
from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.holdings import Holding, QueueHoldings, Usages, holding_of, is_pending
from reprieve.kueue.cache.preemption_policies import PreemptionPolicies
from reprieve.kueue.cache.table import Table
from reprieve.kueue.cache.topology import TopologyIndex
from reprieve.placement.layout import Amounts, LeafKey
from reprieve.store import Changes, Model, SharedMap, Store
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.workloads import Workload


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """An indexed view of a Kueue cluster that never changes. An update reuses all that it does not touch."""

    store: Store
    settings: Settings
    forest: Forest
    topology: TopologyIndex
    policies: PreemptionPolicies
    by_queue: Mapping[str, QueueHoldings] = field(default_factory=dict)
    pending: SharedMap[Workload] = field(default_factory=SharedMap)
    fairly_preempted: SharedMap[Workload] = field(default_factory=SharedMap)
    """Workloads whose status shows that the cluster runs with fair sharing."""
    boosted: SharedMap[Workload] = field(default_factory=SharedMap)
    """Workloads with a priority boost, whether or not its gate is on."""
    unready: SharedMap[Workload] = field(default_factory=SharedMap)
    """With `blockAdmission`, the Workloads that hold quota and whose pods are not ready."""
    unconfirmed: SharedMap[Workload] = field(default_factory=SharedMap)
    """Pending Workloads that have an admission, which Kueue never writes without its condition."""
    _usage: Mapping[LeafKey, Amounts] | None = None
    """`topology_usage`, where it follows from an earlier snapshot's."""
    _earlier: Mapping[Tree, Table] = field(default_factory=dict)
    """The latest table that an earlier snapshot built for each tree, to revise when needed."""
    _tables: dict[Tree, Table] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
        rules = Settings(store)
        forest = Forest(store, rules)
        empty = cls(store, rules, forest, TopologyIndex(store, forest), PreemptionPolicies(store, forest))
        return empty._with_workloads((name, each.model) for name, each in store.entries("Workload").items())

    def changed(self, store: Store, changes: Changes) -> "Snapshot":
        if not changes.keys().isdisjoint(settings.KINDS):
            return Snapshot.of(store)
        usage = vars(self).get("topology_usage", self._usage)
        fresh = replace(
            self, store=store, _usage=usage, _earlier={**self._earlier, **self._tables}, _tables={}
        )
        if not changes.keys().isdisjoint(KINDS):
            fresh = fresh._in(self.forest.changed(store, self.settings, changes))
        if POLICY in changes or (self.policies and fresh.forest is not self.forest):
            fresh = replace(fresh, policies=PreemptionPolicies(store, fresh.forest))
            if fresh.policies.on_annotations != self.policies.on_annotations:
                return Snapshot.of(store)
        if fresh.forest is not self.forest or not changes.keys().isdisjoint(topology.KINDS):
            fresh = replace(fresh, topology=self.topology.changed(store, fresh.forest, changes))
        names = [*changes.get("Workload", {}), *reannotated(self.store, changes)]
        return fresh._with_workloads(((name, fresh.workload(name)) for name in names), self.store)

    def _in(self, forest: Forest) -> "Snapshot":
        """Keep the tables of trees whose members are the same, and the usage if the same nodes count."""
        tables = {tree.name: table for tree, table in self._earlier.items() if tree.home is tree}
        earlier = {
            tree: table.under(tree)
            for tree in forest.trees
            if (table := tables.get(tree.name)) and table.tree.has_members_of(tree)
        }
        same = forest.queues.keys() == self.forest.queues.keys() and forest.levels == self.forest.levels
        return replace(self, forest=forest, _earlier=earlier, _usage=self._usage if same else None)

    def _with_workloads(
        self, models: Iterable[tuple[str, Model | None]], before: Store | None = None
    ) -> "Snapshot":
        moves: dict[str, dict[str, Holding | None]] = {}
        waiting: dict[str, Workload | None] = {}
        fairly: dict[str, Workload | None] = {}
        boosted: dict[str, Workload | None] = {}
        unready: dict[str, Workload | None] = {}
        unconfirmed: dict[str, Workload | None] = {}
        annotations = Annotations(self.store, self.policies)
        usages: Usages = {}
        for name, new in models:
            if old := before and before.get("Workload", name, Workload):
                waiting[name] = fairly[name] = boosted[name] = unready[name] = None
                if old.admission:
                    moves.setdefault(old.admission.cluster_queue, {})[name] = unconfirmed[name] = None
            if not isinstance(new, Workload):
                continue
            if holding := holding_of(new, self.settings, usages):
                moves.setdefault(holding.queue, {})[name] = annotations.applied(holding, new)
                if self.settings.blocks_admission and not new.has("PodsReady"):
                    unready[name] = new
            elif is_pending(new):
                waiting[name] = new
                if new.admission:
                    unconfirmed[name] = new
            if _lost_to_fair_sharing(new):
                fairly[name] = new
            if new.stated_boost and new.boost:
                boosted[name] = new
        by_queue = {
            name: self.by_queue.get(name, QueueHoldings()).changed(each) for name, each in moves.items()
        }
        return replace(
            self,
            by_queue={**self.by_queue, **by_queue},
            pending=self.pending.changed(waiting),
            fairly_preempted=self.fairly_preempted.changed(fairly),
            boosted=self.boosted.changed(boosted),
            unready=self.unready.changed(unready),
            unconfirmed=self.unconfirmed.changed(unconfirmed),
            _usage=self._usage_after(moves),
        )

    def _usage_after(
        self, moves: Mapping[str, Mapping[str, Holding | None]]
    ) -> Mapping[LeafKey, Amounts] | None:
        if self._usage is None:
            return None
        known = [(queue, each) for queue, each in moves.items() if queue in self.forest.queues]
        old = (
            self.by_queue[q].holdings.get(name) for q, each in known if q in self.by_queue for name in each
        )
        new = (holding for _, each in known for holding in each.values())
        without_old = self.topology.usage(self._usage, filter(None, old), -1)
        return self.topology.usage(without_old, filter(None, new), +1)

    def workload(self, name: str) -> Workload | None:
        return self.store.get("Workload", name, Workload)

    def holding(self, name: str) -> Holding | None:
        workload = self.workload(name)
        in_queue = workload and workload.admission and self.by_queue.get(workload.admission.cluster_queue)
        return in_queue.holdings.get(name) if in_queue else None

    def holdings(self, queues: Iterable[str]) -> Iterator[Holding]:
        """Yield all that holds quota in these ClusterQueues."""
        return (each for q in queues if q in self.by_queue for each in self.by_queue[q].holdings.values())

    def table(self, tree: Tree) -> Table:
        if tree not in self._tables:
            earlier = self._earlier.get(tree)
            self._tables[tree] = earlier.revised(self.by_queue) if earlier else Table.of(tree, self.by_queue)
        return self._tables[tree]

    @cached_property
    def topology_usage(self) -> Mapping[LeafKey, Amounts]:
        """What the Workloads of every known queue use at each leaf."""
        if self._usage is not None:
            return self._usage
        placed = (each for each in self.holdings(self.forest.queues) if each.domain_requests)
        return self.topology.usage({}, placed, +1)


def _lost_to_fair_sharing(workload: Workload) -> bool:
    preempted = workload.condition("Preempted")
    return preempted is not None and (
        preempted.reason == "InCohortFairSharing" or "due to Fair Sharing" in preempted.message
    )
