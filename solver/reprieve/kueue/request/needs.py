"""This module works out the quota that each pod set needs, and which flavors it may take."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reprieve.kueue.cache.devices import with_devices
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.request.reservation import Reservation
from reprieve.placement.matching import has_labels, meets, tolerates
from reprieve.placement.requests import pod_request, total
from reprieve_models.kubernetes import Labels, PodSpec
from reprieve_models.quantities import to_amounts
from reprieve_models.queues import ClusterQueue, ResourceGroup
from reprieve_models.workloads import PodSet, TopologyRequest, Workload

Counts = Mapping[str, int]


class Slot(NamedTuple):
    """The resources of one pod set that lie in one resource group, and so take one flavor."""

    pod_set: str
    per_pod: Mapping[str, int]
    flavors: Sequence[str]
    """The group's flavors, in the queue's order."""
    refusals: Mapping[str, str]
    """Why the pod set cannot take some of them."""
    held: Mapping[str, int]
    """The quota that is already reserved for it."""

    def amounts(self, count: int) -> dict[str, int]:
        """Return the further quota that so many pods need. It is negative for a slice that shrinks."""
        held = self.held
        return {name: amount * count - held.get(name, 0) for name, amount in self.per_pod.items()}


class Scan(NamedTuple):
    """The slots that take one flavor together: one pod set's, or those of a pod set group."""

    slots: Sequence[Slot]

    @property
    def flavors(self) -> Sequence[str]:
        return self.slots[0].flavors

    @property
    def refusals(self) -> Mapping[str, str]:
        return self.slots[0].refusals

    def amounts(self, counts: Counts) -> dict[str, int]:
        return total([slot.amounts(counts[slot.pod_set]) for slot in self.slots])


@dataclass(eq=False)
class Need:
    """What one pod set asks for, in quota and on a node. Only its `NeedReader` changes it."""

    name: str
    source: PodSet
    count: int
    on_node: Mapping[str, int]
    slots: list[Slot]
    uncovered: Sequence[str]
    """Resources that it needs and the queue does not offer."""
    placed: bool
    """It asks for topology, or its queue has nothing but topology flavors."""
    charged: Collection[str] = ()
    """Every resource that it names, also with an amount of zero."""

    @property
    def fewest(self) -> int:
        """The smallest count that partial admission may give it."""
        return self.count if self.source.min_count is None else min(self.source.min_count, self.count)

    @property
    def inherits(self) -> bool:
        """A member of a group that requests nothing takes the group's topology flavor."""
        return not self.charged and bool(self.source.group)


class PodSetParty(NamedTuple):
    """The pod sets of one group, or one that is in none."""

    needs: Sequence[Need]
    scans: Sequence[Scan]


class NeedReader:
    """The reader that turns a Workload's pod sets into `Need`s for one ClusterQueue."""

    def __init__(
        self, snapshot: Snapshot, workload: Workload, queue: ClusterQueue, reservation: Reservation | None
    ) -> None:
        self._snapshot, self._settings, self._forest = snapshot, snapshot.settings, snapshot.forest
        self._workload, self._groups, self._reservation = workload, queue.resource_groups, reservation
        self._again = reservation if reservation and reservation.kind != "old-slice" else None
        self._covered = {name for group in self._groups for name in group.covered_resources}
        self._only_topology = self._forest.implies_topology(queue)

    def parties(self) -> list[PodSetParty]:
        """Return the parties in the order of Kueue's scan: each group at its first member."""
        counts = self._settings.live_counts(self._workload)
        members: dict[str | int, list[tuple[Need, Mapping[str, int]]]] = {}
        for index, pod_set in enumerate(self._workload.pod_sets):
            members.setdefault(pod_set.group or index, []).append(self._need(pod_set, counts[pod_set.name]))
        return [self._party(each) for each in members.values()]

    def _need(self, pod_set: PodSet, count: int) -> tuple[Need, Mapping[str, int]]:
        """Return a need that has no slots yet, and what each of its pods is charged."""
        settings = self._settings
        pod = pod_request(pod_set.spec, settings.defaults(self._workload.namespace, pod_set.spec))
        if self._again:
            count, charged = self._again.count(pod_set.name), self._again.per_pod(pod_set.name)
        else:
            charged = with_devices(self._snapshot, self._workload, pod_set, pod, settings.quota_request(pod))
        if "pods" in self._covered and not self._again:
            charged["pods"] = 1
        placed = self._only_topology or bool(topology_of(pod_set) and settings.on("TopologyAwareScheduling"))
        missing = sorted(name for name, amount in charged.items() if amount and name not in self._covered)
        uncovered = [] if self._again or settings.ignores_undeclared else missing
        need = Need(pod_set.name, pod_set, count, to_amounts(pod), [], uncovered, placed, tuple(charged))
        return need, charged

    def _party(self, members: Sequence[tuple[Need, Mapping[str, int]]]) -> PodSetParty:
        needs = [need for need, _ in members]
        scans = []
        for group in self._groups:
            parts = [
                (need, {name: charged[name] for name in group.covered_resources if name in charged})
                for need, charged in members
            ]
            if parts := [(need, per_pod) for need, per_pod in parts if per_pod]:
                names = [flavor.name for flavor in group.flavors]
                refusals = {name: why for name in names if (why := self._refusal(needs, parts, group, name))}
                for need, per_pod in parts:
                    need.slots.append(
                        Slot(need.name, per_pod, names, refusals, self._held(need.name, per_pod))
                    )
                scans.append(Scan([need.slots[-1] for need, _ in parts]))
        return PodSetParty(needs, scans)

    def _held(self, pod_set: str, resources: Iterable[str]) -> dict[str, int]:
        if self._reservation is None:
            return {}
        count, per_pod = self._reservation.count(pod_set), self._reservation.per_pod(pod_set)
        return {name: per_pod.get(name, 0) * count for name in resources}

    def _refusal(
        self,
        needs: Sequence[Need],
        parts: Sequence[tuple[Need, Mapping[str, int]]],
        group: ResourceGroup,
        name: str,
    ) -> str | None:
        if reservation := self._reservation:
            held = {reservation.flavors(need.name).get(each) for need, per_pod in parts for each in per_pod}
            if held != {name}:
                return f"{reservation.workload.key} holds its quota in another flavor"
            if self._again:
                return None
        listed = self._workload.allowed_flavors
        allowed = listed is None or name in (each.strip() for each in listed.split(","))
        if not allowed and self._settings.on("ConcurrentAdmission"):
            return "it is not among the flavors allowed to this variant"
        for need in needs:
            if why := self._mismatch(need, group, name):
                return f"{why} ({need.name}, of its pod set group)" if needs[1:] else why
        return None

    def _mismatch(self, need: Need, group: ResourceGroup, name: str) -> str | None:
        flavor, levels = self._forest.flavors.get(name), self._forest.levels.get(name, ())
        spec, wanted = need.source.spec, topology_of(need.source)
        if flavor is None:
            return "it is not in the input"
        if levels is None:
            return "its Topology is not in the input"
        if levels and not need.placed:
            return "it is only for pod sets that ask for topology"
        if need.placed and wanted:
            if not levels and not need.on_node.keys().isdisjoint(group.covered_resources):
                return "it has no topology"
            if levels and not _has_levels(wanted, levels):
                return "its topology lacks the level that the pod set asks for"
        if flavor.node_taints and not tolerates([*spec.tolerations, *flavor.tolerations], flavor.node_taints):
            return "the pod set does not tolerate its taints"
        if (spec.node_selector or spec.node_terms) and not _agrees(
            spec, flavor.node_labels, self._label_keys(group, name)
        ):
            return "its labels contradict the pod set's node selector or affinity"
        return None

    def _label_keys(self, group: ResourceGroup, name: str) -> Collection[str]:
        """Return the labels that can rule a flavor out. Its nodes may have any others."""
        flavors = self._forest.flavors
        if self._settings.on("PerFlavorSelectors"):
            return flavors[name].node_labels
        return {
            key for each in group.flavors if each.name in flavors for key in flavors[each.name].node_labels
        }


def topology_of(pod_set: PodSet) -> TopologyRequest | None:
    wanted = pod_set.topology_request
    return wanted if wanted and wanted.explicit else None


def _has_levels(wanted: TopologyRequest, levels: Sequence[str]) -> bool:
    named = [*filter(None, [wanted.required or wanted.preferred]), *(each.topology for each in wanted.layers)]
    return all(each in levels for each in named) and bool(named or wanted.unconstrained)


def _agrees(spec: PodSpec, labels: Labels, keys: Collection[str]) -> bool:
    selector = {key: value for key, value in spec.node_selector.items() if key in keys}
    return has_labels(labels, selector) and (
        not spec.node_terms
        or any(
            all(meets(labels, each) for each in term.match_expressions if each.key in keys)
            for term in spec.node_terms
        )
    )
