"""This module makes queue preemption's choice of a node, and of the victims on it."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.yunikorn.greedy.ledger import Ledger
from reprieve.yunikorn.greedy.ties import Ties
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.preemptor import IMPOSSIBLE, Preemptor
from reprieve_models.yunikorn import DumpNode

_BATCH = 10
"""The nodes that YuniKorn puts to the shim's placement checks at a time."""


class CandidateNode(NamedTuple):
    """This is a node on which the ask could run, with the victims that YuniKorn would take there."""

    node: DumpNode
    victims: list[AllocatedPod]
    spares: Iterator[AllocatedPod]
    """Who is next, should placement need more than room."""
    candidates: list[AllocatedPod]


def best_offer(preemptor: Preemptor, ordered: Ints, ties: Ties) -> CandidateNode | None:
    """Ask the shim about ten nodes at a time, until one needs no protected pod."""
    offers = _shortest_first(preemptor, ordered)
    passed: list[CandidateNode] = []
    while batch := list(islice(offers, _BATCH)):
        passed += filter(None, (_placed(preemptor, each) for each in batch))
        passed = sorted(
            passed, key=lambda each: (_drawbacks(each), len(each.victims), each.node.name != ties.node)
        )[:1]
        if passed and not any(_drawbacks(passed[0])):
            break
    return passed[0] if passed else None


def _drawbacks(offer: CandidateNode) -> tuple[bool, bool, bool]:
    """Return whether a node has no candidates, would lose an opted-out pod, or would lose an originator.

    YuniKorn looks at the node's first candidates for this, whether or not those are the victims.
    """
    first = offer.candidates[: len(offer.victims)]
    return not offer.candidates, any(pod.opted_out for pod in first), any(pod.originator for pod in first)


def _placed(preemptor: Preemptor, offer: CandidateNode) -> CandidateNode | None:
    """Add victims until the shim's placement checks pass, or return None if they never do."""
    terms, victims = preemptor.request.terms.get(offer.node.name, NO_TERMS), list(offer.victims)
    while not terms.met_without(frozenset(pod.key for pod in victims)):
        if terms.denied or (pod := next(offer.spares, None)) is None:
            return None
        victims.append(pod)
    return offer._replace(victims=victims)


def _shortest_first(preemptor: Preemptor, ordered: Ints) -> Iterator[CandidateNode]:
    """Yield offers by length and node name. A node is worked out only once its bound comes up."""
    table, pods = preemptor.table, preemptor.partition.pods
    rows, starts = preemptor.by_node(ordered)
    fewest = preemptor.fewest_on_nodes(preemptor.candidates)
    # With headroom to spare, a node with room has already refused the ask.
    wanted = np.flatnonzero((fewest < IMPOSSIBLE) & (bool(preemptor.request.over_max) | ~preemptor.roomy))
    heap = sorted(zip(fewest[wanted].tolist(), wanted.tolist(), strict=True))
    known: dict[int, CandidateNode] = {}
    while heap:
        _, index = heapq.heappop(heap)
        if index in known:
            yield known.pop(index)
            continue
        candidates = [pods[row] for row in rows[starts[index] : starts[index + 1]].tolist()]
        if offer := _offer(preemptor, table.nodes[index], candidates):
            known[index] = offer
            heapq.heappush(heap, (len(offer.victims), index))


def _offer(preemptor: Preemptor, node: DumpNode, candidates: list[AllocatedPod]) -> CandidateNode | None:
    short = {name: amount - node.available.get(name, 0) for name, amount in preemptor.ask.resource.items()}
    if max(short.values()) <= 0:
        return CandidateNode(node, [], iter(()), candidates)
    victims, listed = [], _still_above_guarantee(preemptor, _helpful_first(preemptor, node, candidates))
    for pod in listed:
        victims.append(pod)
        short = {name: amount - pod.resource.get(name, 0) for name, amount in short.items()}
        if max(short.values()) <= 0:
            return CandidateNode(node, victims, listed, candidates)
    return None


def _helpful_first(
    preemptor: Preemptor, node: DumpNode, candidates: Sequence[AllocatedPod]
) -> Iterator[AllocatedPod]:
    """Yield a node's candidates, first those that free a type which the node lacks.

    The scan ends at the first victim that is larger than what is left of the asker's guarantee.
    """
    ledger, asked, free = Ledger(preemptor), preemptor.ask.resource, dict(node.available)
    unhelpful = []
    for pod in candidates:
        if not ledger.may_evict(pod):
            continue
        ledger.evict(pod)
        if not ledger.asker_has_room(pod.resource):
            break
        if any(free.get(name, 0) < asked.get(name, 0) for name in pod.resource):
            ledger.charge_asker(pod.resource)
            for name, amount in pod.resource.items():
                free[name] = free.get(name, 0) + amount
            yield pod
        else:
            ledger.spare(pod)
            unhelpful.append(pod)
    yield from unhelpful


def _still_above_guarantee(preemptor: Preemptor, pods: Iterator[AllocatedPod]) -> Iterator[AllocatedPod]:
    ledger = Ledger(preemptor)
    for pod in pods:
        if ledger.may_evict(pod):
            ledger.evict(pod)
            yield pod
