"""This module has `Request`, which plays the part of Kueue's `workload.Info`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cache.table import Table
from reprieve.kueue.request.gangs import GangMaker
from reprieve.kueue.request.needs import Counts, Need, NeedReader, PodSetParty, Scan
from reprieve.kueue.request.reservation import reservation_of
from reprieve.placement.layout import Amounts, Gang, LeafKey, Spread, as_placement, with_pods
from reprieve_models.plans import Flavors, Placement
from reprieve_models.queues import ClusterQueue
from reprieve_models.workloads import PodSet, Workload


class Request:
    """What a Workload asks of its ClusterQueue, in one snapshot. Never change one."""

    def __init__(self, snapshot: Snapshot, workload: Workload, queue: ClusterQueue, table: Table) -> None:
        self.snapshot, self.workload, self.queue, self.table = snapshot, workload, queue, table
        self.member = table.tree.members[table.tree.queues[queue.name]]
        self.priority = snapshot.settings.priority(workload)
        self.reservation = held = reservation_of(snapshot, workload, queue.name)
        self.second_pass = held is not None and held.kind != "old-slice"
        """Whether it already holds all its quota, and needs only nodes."""
        self.old_slice = held.workload.key if held and not self.second_pass else None
        """The elastic slice that it replaces, which is no victim."""

    def among(self, snapshot: Snapshot) -> "Request":
        """Return the same request in a snapshot that differs only in other Workloads."""
        request = Request(snapshot, self.workload, self.queue, snapshot.table(self.table.tree))
        if not (self.reservation or request.reservation):
            request.parties, request.needs, request.scans = self.parties, self.needs, self.scans
        return request

    @cached_property
    def searches_pods(self) -> bool:
        """Whether the search for victims makes room in the quota for pods too."""
        return self.snapshot.settings.on("PodsInVictimSearch")

    @cached_property
    def queued_at(self) -> float:
        return self.snapshot.settings.queued_at(self.workload)

    @cached_property
    def eviction_ban(self) -> str | None:
        """Why it may evict nobody, whatever its queue's policies."""
        if self.reservation and self.reservation.kind == "node-replacement":
            return "the replacement of a failed node never preempts"
        closed, on = self.workload.closed_gates, self.snapshot.settings.on
        if closed and (on("MultiKueueOrchestratedPreemption") or on("ConcurrentAdmission")):
            return f"its preemption gate {closed[0]} is closed"
        return None

    @cached_property
    def parties(self) -> Sequence[PodSetParty]:
        return NeedReader(self.snapshot, self.workload, self.queue, self.reservation).parties()

    @cached_property
    def needs(self) -> Sequence[Need]:
        """The pod sets in the Workload's own order."""
        named = {need.name: need for party in self.parties for need in party.needs}
        return [named[each.name] for each in self.workload.pod_sets]

    @cached_property
    def scans(self) -> Sequence[Scan]:
        """Each choice of a flavor that an admission needs."""
        return [scan for party in self.parties for scan in party.scans]

    @cached_property
    def needs_nodes(self) -> bool:
        return any(need.placed for need in self.needs)

    @cached_property
    def full_counts(self) -> Counts:
        return {need.name: need.count for need in self.needs}

    @cached_property
    def spare_pods(self) -> int:
        """How many pods partial admission may drop."""
        if self.reservation or not self.snapshot.settings.on("PartialAdmission"):
            return 0
        return sum(_spare(each) for each in self.workload.pod_sets)

    def reduced_counts(self, step: int) -> Counts:
        """Return the counts with about `step` pods dropped, shared out by what each set can spare."""
        return {
            need.name: need.source.count - _spare(need.source) * step // self.spare_pods if need.count else 0
            for need in self.needs
        }

    def flavors(self, picks: Iterable[str]) -> Flavors:
        """Return each pod set's flavors, given one for each of `scans` or for the first few."""
        flavors: Flavors = {need.name: {} for need in self.needs}
        remaining = iter(picks)
        for party in self.parties:
            for scan, flavor in zip(party.scans, remaining, strict=False):
                for slot in scan.slots:
                    flavors[slot.pod_set] |= dict.fromkeys(slot.per_pod, flavor)
            for need in party.needs:
                if need.inherits:
                    flavors[need.name] = self.inherited(party, flavors)
        return flavors

    def flavor_choices(self) -> Iterator[Flavors]:
        """Yield each choice of flavors that its pod sets may take, in the queue's order."""
        open_flavors = ([name for name in scan.flavors if name not in scan.refusals] for scan in self.scans)
        return map(self.flavors, product(*open_flavors))

    def inherited(self, party: PodSetParty, flavors: Flavors) -> dict[str, str]:
        """Return the topology flavors of a group, which a member that requests nothing takes too."""
        chosen = (flavors.get(need.name, {}) for need in party.needs if not need.inherits)
        levels = self.snapshot.forest.levels
        return {name: flavor for each in chosen for name, flavor in each.items() if flavor in levels}

    def amounts(self, flavors: Flavors, counts: Counts, *, pods: bool = True) -> dict[Pair, int]:
        """Return the further quota asked for, zeros left out.

        A pod set that Kueue's scan never reached has no count, and asks for nothing.
        Without `pods` it is what the rules on reclaiming look at, which in most releases omit that quota.
        On a second pass they still look at the pairs that are held, so those stay in, as zeros.
        """
        asked: dict[Pair, int] = {}
        counted = pods or self.searches_pods
        for need in self.needs:
            for slot in need.slots if need.name in counts else ():
                chosen = flavors.get(need.name, {})
                for resource, amount in slot.amounts(counts[need.name]).items():
                    if (amount or slot.held.get(resource)) and (counted or resource != "pods"):
                        pair = chosen[resource], resource
                        asked[pair] = asked.get(pair, 0) + amount
        if self.reservation is None or (self.second_pass and not pods):
            return asked
        return {pair: amount for pair, amount in asked.items() if amount > 0}

    def topology_flavors(self, need: Need, flavors: Flavors) -> list[str]:
        """Return those of a pod set's flavors that have a topology. A placed pod set needs exactly one."""
        return sorted(self.snapshot.forest.levels.keys() & flavors.get(need.name, {}).values())

    def is_delayed(self, flavor: str) -> bool:
        """Whether an admission check has pods placed on this flavor only later, or in another cluster."""
        checks = self.snapshot.forest.checks(self.queue)
        return checks.dispatches or (flavor in checks.provisioned and not self.second_pass)

    def gangs(self, flavors: Flavors, counts: Counts) -> list[Gang] | None:
        """Return the pod sets to find nodes for, in Kueue's order; None if one has no single topology."""
        gangs = self.all_gangs(flavors, counts)
        return gangs and [gang for gang in gangs if gang.count]

    def all_gangs(self, flavors: Flavors, counts: Counts) -> list[Gang] | None:
        """Return also those that a placement lists although none of their pods needs a node."""
        gangs: list[Gang] = []
        if not self.needs_nodes:
            return gangs
        for party in self.parties:
            members = []
            for need in party.needs:
                if need.placed and counts.get(need.name):
                    names = self.topology_flavors(need, flavors)
                    if len(names) != 1 or not self.snapshot.forest.levels[names[0]]:
                        return None
                    if not self.is_delayed(names[0]):
                        members.append((need, names[0], counts[need.name]))
            gangs += self.gang_maker.party(members) if members else ()
        return sorted(gangs, key=lambda gang: gang.layout.name)

    def placement(self, flavors: Flavors, counts: Counts, spread: Spread | None) -> Placement | None:
        """Return the placement that goes with a spread of `gangs`, or with none where there are none."""
        gangs = self.all_gangs(flavors, counts) or []
        complete = all(gang.name in (spread or {}) for gang in gangs if gang.count)
        return as_placement(gangs, spread or {}) if gangs and complete else None

    @cached_property
    def gang_maker(self) -> GangMaker:
        return GangMaker(self.snapshot, self.workload, self.reservation)

    @cached_property
    def node_usage(self) -> Mapping[LeafKey, Amounts]:
        """What stays on the nodes if nobody is evicted. Of an old slice, only the pods that are kept."""
        snapshot, old = self.snapshot, self.reservation
        if old is None or self.second_pass:
            return snapshot.topology_usage
        flavors = {need.name: dict(old.flavors(need.name)) for need in self.needs}
        gangs = self.all_gangs(flavors, self.full_counts) or []
        without = snapshot.topology.usage(snapshot.topology_usage, [old.holding], -1)
        return with_pods(without, [(gang, gang.kept) for gang in gangs])


def _spare(pod_set: PodSet) -> int:
    return 0 if pod_set.min_count is None else pod_set.count - pod_set.min_count
