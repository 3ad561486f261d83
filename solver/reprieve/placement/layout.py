"""This module arranges nodes in a topology's levels, and describes the gangs that are placed on them."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reprieve.placement.requests import total
from reprieve_models.kubernetes import Node
from reprieve_models.plans import PlacedPods, Placement, PodSetPlacement
from reprieve_models.quantities import to_amounts

HOSTNAME = "kubernetes.io/hostname"

Amounts = Mapping[str, int]
LeafKey = tuple[str, ...]
"""A host's name alone, shared by every layout that has the host; else the layout's name and path."""
Spread = Mapping[str, Mapping[LeafKey, int]]
"""Pods of each gang at each leaf."""


class Leaf(NamedTuple):
    """The smallest place for a pod: a node, or the nodes of a lowest domain taken together."""

    key: LeafKey
    path: tuple[str, ...]
    node: Node | None
    capacity: Amounts
    """Allocatable, less what pods outside the scheduler's control use."""


class LeafRequest(NamedTuple):
    """What one workload uses at one leaf."""

    layout: str
    leaf: LeafKey
    amounts: Amounts


class Layout:
    """The nodes of one flavor, arranged in the levels of its Topology."""

    def __init__(
        self, name: str, levels: Sequence[str], nodes: Iterable[Node], taken: Mapping[str, Amounts]
    ) -> None:
        """Arrange the nodes that have every level's label. `taken` is by node name."""
        self.name, self.levels = name, tuple(levels)
        self.by_host = self.levels[-1] == HOSTNAME
        self._members: dict[LeafKey, list[Node]] = {}
        self._home: dict[str, LeafKey] = {}
        for node in nodes:
            if all(level in node.labels for level in self.levels):
                key = self._home[node.name] = self.key(self._path(node))
                self._members.setdefault(key, []).append(node)
        self.has_taints = any(node.taints for each in self._members.values() for node in each)
        leaves = [self._leaf(key, taken) for key in self._members]
        self.leaves = {leaf.key: leaf for leaf in sorted(leaves, key=lambda leaf: leaf.path)}

    def retaken(self, names: Iterable[str], taken: Mapping[str, Amounts]) -> "Layout":
        """Return the layout after a change in what is taken on these nodes."""
        keys = {self._home[name] for name in names if name in self._home}
        if not keys:
            return self
        other = copy(self)
        other.leaves = self.leaves | {key: self._leaf(key, taken) for key in keys}
        return other

    def key(self, values: Sequence[str]) -> LeafKey:
        """Return the key of the leaf that these level values, or a host's name alone, stand for."""
        return tuple(values[-1:]) if self.by_host else (self.name, *values)

    def values(self, key: LeafKey) -> tuple[str, ...]:
        """Return what a placement calls a leaf, at `shown_levels`."""
        return key if self.by_host else key[1:]

    @property
    def shown_levels(self) -> tuple[str, ...]:
        """A host's name says it all."""
        return self.levels[-1:] if self.by_host else self.levels

    def _path(self, node: Node) -> tuple[str, ...]:
        return tuple(node.labels[level] for level in self.levels)

    def _leaf(self, key: LeafKey, taken: Mapping[str, Amounts]) -> Leaf:
        nodes = self._members[key]
        capacity = total(to_amounts(node.allocatable) for node in nodes)
        for resource, amount in total(taken.get(node.name, {}) for node in nodes).items():
            capacity[resource] = capacity.get(resource, 0) - amount
        return Leaf(key, self._path(nodes[0]), nodes[0] if self.by_host else None, capacity)


class Layer(NamedTuple):
    """One level of a gang's slices. Each domain at this level holds a multiple of `size` pods."""

    level: int
    size: int


@dataclass(frozen=True)
class Gang:
    """Equal pods that start together."""

    name: str
    count: int
    pod: Amounts
    """What one pod needs, its place under the pod limit included. Every amount is positive."""
    layout: Layout
    leaves: Mapping[LeafKey, Leaf]
    """The leaves that taints and selectors allow, in the order of their paths."""
    level: int
    """The level at which to look for a single domain first."""
    required: bool
    """One domain at `level` must hold every pod."""
    packing: Literal["climb", "level", "fullest"]
    """When no domain at `level` holds them: try the levels above, or spread at this one.
    `fullest` spreads too, and uses the domains with the least room first."""
    layers: Sequence[Layer] = ()
    """Slices, coarsest first. Each size divides the one before it, and the first divides `count`."""
    group: str = ""
    """Gangs of one group share their layout and level, and the domain if that is required."""
    leads: bool = False
    """It is seated beside the other gang of its group."""
    seats_first: bool = False
    """Its leader is seated as Kueue once did: where it comes first, whatever that costs the others."""
    kept: Mapping[LeafKey, int] = field(default_factory=dict)
    """Pods that already run and stay. They are in the usage and the placement, and not in `count`."""
    barred: str = ""
    """Why no placement can do, if none can. It then has no leaves."""

    def domain(self, leaf: Leaf) -> tuple[str, ...]:
        """Return the domain that all pods must share if one is at this leaf."""
        return leaf.path[: self.level + 1] if self.required else ()

    @property
    def slice_size(self) -> int:
        return self.layers[0].size if self.layers else 1

    def slots(self, free: Amounts) -> int:
        return self.slots_beside(free, {})

    def seen(self, capacity: Amounts, used: Amounts) -> Amounts:
        """Return a leaf's usage as whoever places the gang sees it."""
        return used

    def slots_beside(self, capacity: Amounts, used: Amounts) -> int:
        """Return how many pods fit. This runs for every leaf, where a plain loop is quickest."""
        fewest = None
        for name, amount in self.pod.items():
            fitting = (capacity.get(name, 0) - used.get(name, 0)) // amount
            if fitting <= 0:
                return 0
            if fewest is None or fitting < fewest:
                fewest = fitting
        return fewest or 0


def free_at(leaf: Leaf, used: Mapping[LeafKey, Amounts]) -> dict[str, int]:
    free = dict(leaf.capacity)
    for resource, amount in used.get(leaf.key, {}).items():
        free[resource] = free.get(resource, 0) - amount
    return free


def with_pods(
    used: Mapping[LeafKey, Amounts], placed: Iterable[tuple[Gang, Mapping[LeafKey, int]]]
) -> Mapping[LeafKey, Amounts]:
    """Return the usage with so many more pods of each gang at each leaf."""
    after = dict(used)
    for gang, pods in placed:
        for key, count in pods.items():
            after[key] = total([after.get(key, {}), {name: each * count for name, each in gang.pod.items()}])
    return after


def as_placement(gangs: Iterable[Gang], spread: Spread) -> Placement:
    """Return where all the pods of these gangs are, the kept ones included."""
    return {gang.name: _placed(gang.layout, gang.kept, spread.get(gang.name, {})) for gang in gangs}


def _placed(layout: Layout, kept: Mapping[LeafKey, int], new: Mapping[LeafKey, int]) -> PodSetPlacement:
    keys = sorted({*kept, *new}, key=lambda key: layout.leaves[key].path if key in layout.leaves else key)
    domains = [
        PlacedPods(values=list(layout.values(key)), count=kept.get(key, 0) + new.get(key, 0)) for key in keys
    ]
    return PodSetPlacement(levels=list(layout.shown_levels), domains=domains)
