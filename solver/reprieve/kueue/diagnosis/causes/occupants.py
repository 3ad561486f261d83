"""The reasons why a topology has no room for a pod set: what the nodes lack, and who fills them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np

from reprieve.common.lazy import cached_property
from reprieve.common.wording import count
from reprieve.diagnosis.phrases import listed, noun, number, quantities, quantity, sentence
from reprieve.kueue.diagnosis.causes.hardware import against_quota, installed, promised
from reprieve.kueue.diagnosis.causes.nodes import gangs_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.placement.layout import Amounts, Gang, Layer, Leaf, LeafKey, free_at
from reprieve.placement.matching import has_labels
from reprieve.placement.requests import pod_request, total
from reprieve.placement.verify import most_pods
from reprieve_models.kubernetes import Node
from reprieve_models.quantities import to_amounts

_MOST_NODES = 3
"""The most nodes whose occupants an explanation lists."""


def room_lines(preemptor: Preemptor, counts: Mapping[str, int]) -> Iterator[str]:
    request = preemptor.request
    gangs = list(gangs_of(request, counts))
    tight = [gang for gang in gangs if most_pods(gang, request.node_usage) < gang.count]
    for gang in tight or gangs:
        who = "it" if len(request.needs) == 1 else f"pod set {gang.name}"
        if gang.barred:
            yield f"In flavor {gang.layout.name}, no placement can do for {who}: {gang.barred}."
        else:
            nodes = _Nodes(preemptor, gang)
            yield f"In flavor {gang.layout.name}, {who} needs {_wish(gang)}. {nodes.room()}"
            yield from nodes.obstacles() if tight else ()
    if not tight and gangs[1:]:
        yield _together(gangs, request.node_usage)


def queues_in_the_way(preemptor: Preemptor, counts: Mapping[str, int]) -> set[str]:
    """Return the queues whose Workloads fill the nodes that `room_lines` names."""
    gangs = (each for each in gangs_of(preemptor.request, counts) if not each.barred)
    return {name for gang in gangs for name in _Nodes(preemptor, gang).queues_in_the_way()}


def _wish(gang: Gang) -> str:
    size, levels = quantities({k: v for k, v in gang.pod.items() if k != "pods"}), gang.layout.levels
    parts = [f"{count(gang.count, 'pod')} of {size}{' each' if gang.count > 1 else ''}"]
    if gang.required and gang.count > 1:
        parts.append(f"all in one {levels[gang.level]}")
    parts += [f"each slice of {layer.size} in one {levels[layer.level]}" for layer in gang.layers]
    return ", ".join(parts)


def _together(gangs: Sequence[Gang], used: Mapping[LeafKey, Amounts]) -> str:
    leader = next((each for each in gangs if each.leads and each.required), None)
    if leader is None:
        return "Each pod set would find room alone, but they compete for the same nodes."
    members = [each for each in gangs if each.group == leader.group and each.layout is leader.layout]
    places = [f"{each.name} in {listed(_roomy(each, used), last='or')}" for each in members]
    level = leader.layout.levels[leader.level]
    return (
        f"The pod set group {leader.group} must share one {level}. Alone, there is room for "
        f"{', and for '.join(places)}."
    )


def _roomy(gang: Gang, used: Mapping[LeafKey, Amounts]) -> list[str]:
    domains = _by_domain(gang)
    return [path[-1] for path, own in domains.items() if _room(gang, own, used) >= gang.count]


def _room(gang: Gang, leaves: Iterable[LeafKey], used: Mapping[LeafKey, Amounts]) -> int:
    """Return how many of the pods fit on these leaves alone."""
    return most_pods(replace(gang, leaves={key: gang.leaves[key] for key in leaves}), used)


def _by_domain(gang: Gang) -> dict[tuple[str, ...], dict[LeafKey, Leaf]]:
    domains: dict[tuple[str, ...], dict[LeafKey, Leaf]] = {}
    for key, leaf in gang.leaves.items():
        domains.setdefault(gang.domain(leaf), {})[key] = leaf
    return domains


class _Nodes:
    """One flavor's nodes as a pod set finds them: now, with every possible victim gone, and empty."""

    def __init__(self, preemptor: Preemptor, gang: Gang) -> None:
        self._gang, self._request, self._snapshot = gang, preemptor.request, preemptor.request.snapshot
        flavor, table = gang.layout.name, preemptor.table
        asked = [(flavor, name) for need in self._request.needs if need.placed for name in need.charged]
        self._within_policy = {table.holdings[row].name for row in np.flatnonzero(preemptor.allowed)}
        rows = np.flatnonzero(preemptor.allowed & table.holds_any(asked))
        evictable = [table.holdings[row] for row in rows]
        self._evictable = {each.name for each in evictable}
        self._at_best = self._snapshot.topology.usage(self._request.node_usage, evictable, -1)
        labels = self._snapshot.forest.flavors[flavor].node_labels
        nodes = self._snapshot.store.models("Node", Node).values()
        self._all = [each for each in nodes if has_labels(each.labels, labels)]
        self._members: dict[LeafKey, list[Node]] = {}
        for node in self._all:
            if not self._why_out(node):
                key = gang.layout.key([node.labels[level] for level in gang.layout.levels])
                self._members.setdefault(key, []).append(node)
        empty = {key: leaf._replace(capacity=self._allocatable(key)) for key, leaf in gang.leaves.items()}
        self._bare = replace(gang, leaves=empty)
        self._running = list(self._snapshot.holdings(self._snapshot.by_queue))
        self._partly_done = [each for each in self._running if each.workload.reclaimable_pods]

    def _allocatable(self, key: LeafKey) -> Amounts:
        return total(to_amounts(node.allocatable) for node in self._members[key])

    def room(self) -> str:
        gang = self._gang
        if not gang.layout.leaves:
            return "No node that Kueue can use has the labels of this flavor and its topology."
        together = gang.required and gang.count > 1
        where = f"The best {gang.layout.levels[gang.level]} has" if together else "The nodes have"
        now, best = most_pods(gang, self._request.node_usage), most_pods(gang, self._at_best)
        text = f"{where} room for {now or 'none'} of its pods now."
        if now < best < gang.count:
            text += f" If every workload that it may evict were gone, only {best} would fit."
        if (ever := most_pods(self._bare, {})) < gang.count:
            text += f" Even on empty nodes, {f'only {ever}' if ever else 'none'} would fit."
        return text

    def obstacles(self) -> Iterator[str]:
        yield from self._blockers(*self._nearest) if self._nearest else self._too_small()
        if out := [each for each in self._all if self._why_out(each)]:
            yield f"Kueue leaves out {listed(f'node {each.name} ({self._why_out(each)})' for each in out)}."

    def _why_out(self, node: Node) -> str | None:
        return self._snapshot.topology.why_out(node, self._gang.layout.levels)

    @cached_property
    def _nearest(self) -> tuple[tuple[str, ...], dict[LeafKey, Leaf]] | None:
        """The domain that lacks least, among those that could hold the pods if they were empty."""
        gang, usages = self._gang, (self._request.node_usage, self._at_best)
        able = (each for each in _by_domain(gang).items() if _room(self._bare, each[1], {}) >= gang.count)
        return max(able, key=lambda each: [_room(gang, each[1], used) for used in usages], default=None)

    def queues_in_the_way(self) -> set[str]:
        full = {key for key in self._nearest[1] if self._limit(key)} if self._nearest else set()
        booked = self._snapshot.topology.leaf_requests
        return {each.queue for each in self._running if any(e.leaf in full for e in booked(each))}

    def _blockers(self, path: Sequence[str], leaves: Collection[LeafKey]) -> Iterator[str]:
        gang = self._gang
        if path and gang.count > 1 and len(leaves) > 1:
            room = _room(gang, leaves, self._request.node_usage) or "none"
            yield f"The nearest miss is {gang.layout.levels[gang.level]} {path[-1]}, with room for {room}."
        filled = [(key, name) for key in leaves if (name := self._limit(key))]
        filled.sort(key=lambda each: not self._done(each[0]))
        yield from starmap(self._filled, filled[:_MOST_NODES])

    def _too_small(self) -> Iterator[str]:
        """Name the lowest level whose domains, even when empty, are too small for what must lie in one."""
        gang, leaves = self._gang, list(self._bare.leaves.values())
        for name, amount in gang.pod.items() if leaves else ():
            largest = max(leaves, key=lambda leaf: leaf.capacity.get(name, 0))
            if largest.capacity.get(name, 0) < amount:
                yield f"The hardware is the limit: {self._has(largest.key, name)}, and none has more."
            pair = gang.layout.name, name
            nodes = installed(self._snapshot, pair) if name != "pods" else None
            if nodes and sum(nodes.values()) < min(amount * gang.count, promised(self._snapshot, pair)):
                yield against_quota(self._snapshot, pair, nodes)
        wholes = [*reversed(gang.layers), Layer(gang.level if gang.required else -1, gang.count)]
        for level, size in wholes if any(gang.slots(each.capacity) for each in leaves) else ():
            domains: dict[tuple[str, ...], list[Leaf]] = {}
            for leaf in leaves:
                domains.setdefault(leaf.path[: level + 1], []).append(leaf)
            room = {path: sum(gang.slots(each.capacity) for each in own) for path, own in domains.items()}
            if room[best := max(room, key=room.__getitem__)] < size:
                yield self._largest(domains[best], level, room[best], size)
                return

    def _largest(self, leaves: Sequence[Leaf], level: int, room: int, size: int) -> str:
        gang, nodes = self._gang, sum(len(self._members[each.key]) for each in leaves)
        what = "The flavor is too small: the pods may use"
        if level >= 0:
            what = f"Each {gang.layout.levels[level]} is too small: the largest, {leaves[0].path[level]}, has"
        roomiest = max(leaves, key=lambda leaf: gang.slots(leaf.capacity))
        limit = min(gang.pod, key=lambda name: roomiest.capacity.get(name, 0) // gang.pod[name])
        holds = f"{count(nodes, 'node')}, with room for {room} of {size} pods"
        return f"{what} {holds} ({self._has(roomiest.key, limit)})."

    def _limit(self, key: LeafKey) -> str | None:
        """Return the resource that keeps pods off a leaf, if any does.

        The leaf is taken with every possible victim gone. But if the pod set would then fit, it is taken as
        it is now.
        """
        gang, leaf = self._gang, self._gang.leaves[key]
        short_at_best = most_pods(gang, self._at_best) < gang.count
        free = free_at(leaf, self._at_best if short_at_best else self._request.node_usage)
        if gang.slots(free) >= min(gang.count, gang.slots(self._allocatable(key))):
            return None
        return min(gang.pod, key=lambda name: free.get(name, 0) // gang.pod[name])

    def _has(self, key: LeafKey, resource: str) -> str:
        layout, amount = self._gang.layout, self._allocatable(key).get(resource, 0)
        place = f"{'node' if layout.by_host else layout.levels[-1]} {layout.values(key)[-1]}"
        has = f"a pod limit of {amount}" if resource == "pods" else quantity(resource, amount)
        return f"{place} has {has}"

    def _done(self, key: LeafKey) -> list[str]:
        """Name the pod sets that book a leaf, although some of their pods have completed."""
        return [
            f"pod set {assigned.name} of {each.name}"
            for each in self._partly_done
            for assigned in (each.workload.admission.pod_set_assignments if each.workload.admission else ())
            if assigned.topology_assignment
            and any(done.name == assigned.name and done.count for done in each.workload.reclaimable_pods)
            and any(self._gang.layout.key(e.values) == key for e in assigned.topology_assignment.domains)
            and any(booked.leaf == key for booked in self._snapshot.topology.leaf_requests(each))
        ]

    def _filled(self, key: LeafKey, resource: str) -> str:
        topology = self._snapshot.topology
        pods = (pod for node in self._members[key] for pod in topology.outside(node.name))
        requests = {pod.key: to_amounts(pod_request(pod.spec)) | {"pods": 1} for pod in pods}
        foreign = Counter({name: each.get(resource, 0) for name, each in requests.items()})
        held = Counter[str]()
        for holding in self._running:
            here = (each for each in topology.leaf_requests(holding) if each.leaf == key)
            held[holding.name] += sum(each.amounts.get(resource, 0) for each in here)
        users = [f"pod {name} ({number(resource, n)})" for name, n in (+foreign).most_common()]
        stay_first = sorted((+held).items(), key=lambda each: (each[0] in self._evictable, -each[1], each[0]))
        users += [f"{name} ({number(resource, n)})" for name, n in stay_first]
        sentences = [sentence(f"{self._has(key, resource)}, taken up by {listed(users)}")]
        if +foreign:
            sentences.append("Kueue did not place such a pod, and never evicts it, whatever its priority.")
        if done := self._done(key):
            sentences.append(
                f"But in {listed(done)}, pods have completed. Kueue frees their quota, and keeps their nodes "
                "booked. From v0.19.4 on, it frees them once a whole pod set is done (Kueue change 15219)."
            )
        if idle := [name for name, _ in stay_first if name in self._within_policy - self._evictable]:
            wanted = listed((noun(name) for name in self._gang.pod if name != "pods"), last="or")
            sentences.append(f"Kueue does not weigh {listed(idle)} as a victim, as that holds no {wanted}.")
        return " ".join(sentences)
