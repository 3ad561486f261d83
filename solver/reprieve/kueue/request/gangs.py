"""This module turns pod sets into gangs, with their slices, their groups, and the pods that already run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.request.needs import Need, topology_of
from reprieve.kueue.request.reservation import Reservation
from reprieve.placement.layout import Gang, Layer, Layout, Leaf, LeafKey
from reprieve.placement.matching import has_labels, may_run_on
from reprieve_models.kubernetes import Node
from reprieve_models.workloads import TopologyRequest, Workload

_REQUESTS_NOTHING = "its pods request nothing, and Kueue's last check finds room for no such pod"


class GangMaker:
    """The maker of one Workload's gangs, for any flavor and count."""

    def __init__(self, snapshot: Snapshot, workload: Workload, reservation: Reservation | None) -> None:
        self._snapshot, self._workload, self._reservation = snapshot, workload, reservation
        self._settings = snapshot.settings
        self._gangs: dict[tuple[str, str, int], Gang] = {}
        self._leaves: dict[tuple[str, str], Mapping[LeafKey, Leaf]] = {}

    @property
    def grows_in_place(self) -> bool:
        """Whether an elastic job's pods stay where they are when it is resized."""
        gates = ("ElasticJobsViaWorkloadSlices", "ElasticJobsViaWorkloadSlicesWithTAS")
        return self._workload.elastic == "true" and all(map(self._settings.on, gates))

    def party(self, members: Sequence[tuple[Need, str, int]]) -> list[Gang]:
        """Return the gangs of one pod set or one group, given each one's flavor and count."""
        gangs = [self.gang(*each) for each in members]
        moving = [each for each in gangs if each.count and each.layout is gangs[-1].layout]
        if len(moving) < 2 or (self._reservation and self._reservation.kind == "node-replacement"):
            return gangs
        leader = moving[0] if moving[1].count > moving[0].count else moving[1]
        workers = moving[1] if leader is moving[0] else moving[0]
        joined = {
            each.name: replace(
                each,
                group=members[0][0].source.group,
                leads=each is leader,
                level=workers.level,
                required=workers.required,
                layers=each.layers if each is workers else (),
            )
            for each in moving
        }
        return [joined.get(each.name, each) for each in gangs]

    def gang(self, need: Need, flavor: str, count: int) -> Gang:
        key = need.name, flavor, count
        if key not in self._gangs:
            gang = self._with_kept(self._fresh(need, flavor, count))
            if gang.count and not need.on_node:
                gang = _barred(gang, _REQUESTS_NOTHING)
            self._gangs[key] = gang
        return self._gangs[key]

    def open_leaves(self, need: Need, flavor: str) -> Mapping[LeafKey, Leaf]:
        """Return the leaves that the pod's taints and selectors allow, with what its checks added."""
        if (need.name, flavor) not in self._leaves:
            ready = (check for check in self._workload.admission_checks if check.state == "Ready")
            updates = [each for check in ready for each in check.pod_set_updates if each.name == need.name]
            tolerations = [*self._snapshot.forest.flavors[flavor].tolerations]
            tolerations += (toleration for each in updates for toleration in each.tolerations)
            spec, layout = need.source.spec, self._snapshot.topology.layouts[flavor]

            def admits(node: Node) -> bool:
                selected = all(has_labels(node.labels, each.node_selector) for each in updates)
                return selected and may_run_on(spec, node, tolerations)

            chooses = updates or spec.node_selector or spec.node_terms is not None
            self._leaves[need.name, flavor] = (
                {key: leaf for key, leaf in layout.leaves.items() if leaf.node is None or admits(leaf.node)}
                if chooses or layout.has_taints
                else layout.leaves
            )
        return self._leaves[need.name, flavor]

    def _fresh(self, need: Need, flavor: str, count: int) -> Gang:
        layout = self._snapshot.topology.layouts[flavor]
        wanted = topology_of(need.source) or TopologyRequest(unconstrained=True)
        named = wanted.required or wanted.preferred
        levels = {name: index for index, name in enumerate(layout.levels)}
        anywhere, mixed = wanted.unconstrained or not named, self._settings.on("TASProfileMixed")
        gang = Gang(
            name=need.name,
            count=count,
            pod={name: amount for name, amount in need.on_node.items() if amount} | {"pods": 1},
            layout=layout,
            leaves=self.open_leaves(need, flavor),
            level=levels.get(named, 0) if named else 0 if wanted.sliced else len(levels) - 1,
            required=wanted.required is not None,
            packing=("fullest" if mixed else "level") if anywhere else "climb",
        )
        if named and self.grows_in_place:
            return _barred(gang, "an elastic job may ask only for unconstrained topology")
        layers = [Layer(levels.get(each.topology, 0), each.size) for each in wanted.layers]
        if why := _layer_fault(gang, layers):
            return _barred(gang, why)
        return replace(gang, layers=layers, count=count - count % layers[0].size) if layers else gang

    def _with_kept(self, gang: Gang) -> Gang:
        reservation = self._reservation
        assigned = reservation and reservation.assigned.get(gang.name)
        if gang.barred or not (reservation and assigned and assigned.topology_assignment):
            return gang
        running: Counter[LeafKey] = Counter()
        for domain in assigned.topology_assignment.domains:
            running[gang.layout.key(domain.values)] += domain.count
        if reservation.kind == "old-slice":
            known = running.keys() <= gang.layout.leaves.keys()
            return _resized(gang, running) if self.grows_in_place and known else gang
        if reservation.kind == "delayed-placement" or self._cannot_move():
            return replace(gang, count=0, kept=running)
        return _replacing(gang, running, (self._workload.unhealthy_nodes[0].name,))

    def _cannot_move(self) -> bool:
        """A plain pod's Workload ends with the pod, so Kueue looks for no other node."""
        alone = [owner.kind for owner in self._workload.owners] == ["Pod"]
        plain = alone and self._workload.is_pod_group != "true"
        return plain and self._settings.on("SkipReassignmentForPodOwnedWorkloads")


def _barred(gang: Gang, why: str) -> Gang:
    return replace(gang, barred=why, leaves={})


def _layer_fault(gang: Gang, layers: Sequence[Layer]) -> str | None:
    names = gang.layout.levels
    if any(each.size <= 0 for each in layers):
        return "its slices have no size"
    if layers and layers[0].level < gang.level:
        return f"its slices' level {names[layers[0].level]} is above its own, {names[gang.level]}"
    for outer, inner in pairwise(layers):
        if inner.level <= outer.level:
            return f"its slice layer {names[inner.level]} is not below {names[outer.level]}"
        if outer.size % inner.size:
            return f"its slices of {inner.size} do not divide those of {outer.size}"
    return None


def _resized(gang: Gang, running: Mapping[LeafKey, int]) -> Gang:
    """A slice that shrinks keeps the pods that its placement lists first."""
    kept, left = {}, gang.count
    for key, count in running.items():
        if left:
            kept[key] = min(count, left)
            left -= kept[key]
    return replace(gang, count=left - left % gang.slice_size, kept=kept)


def _replacing(gang: Gang, running: Mapping[LeafKey, int], failed: LeafKey) -> Gang:
    """Return the gang that replaces a failed node's pods, as Kueue's `findReplacementAssignment` does.

    They must stay in the domain of the slice that lost them, or else in the gang's required domain.
    """
    layout = gang.layout
    kept = {key: count for key, count in running.items() if key != failed}
    lost = running.get(failed, 0)
    moved = replace(gang, count=lost, kept=kept, layers=[e for e in gang.layers if not lost % e.size])
    if not lost:
        return moved
    if gone := [key for key in kept if key not in layout.leaves]:
        return _barred(moved, f"it also runs on {'/'.join(layout.values(gone[0]))}, which is not ready")
    broken = [each for each in gang.layers if lost % each.size]
    within = _short_domain(layout, kept, broken[-1]) if broken else ()
    if kept and not broken:
        within = gang.domain(layout.leaves[next(iter(kept))])
    leaves = {k: e for k, e in gang.leaves.items() if k != failed and e.path[: len(within)] == within}
    return replace(moved, leaves=leaves)


def _short_domain(layout: Layout, kept: Mapping[LeafKey, int], layer: Layer) -> tuple[str, ...]:
    pods: Counter[tuple[str, ...]] = Counter()
    for key, count in kept.items():
        pods[layout.leaves[key].path[: layer.level + 1]] += count
    return next((domain for domain, count in pods.items() if count % layer.size), ())
