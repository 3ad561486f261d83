"""This module does what YuniKorn does for an ask: start it, preempt for its queue, or clear its node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.search.problem import Choice
from reprieve.yunikorn.amounts import Amounts, lacking, total
from reprieve.yunikorn.greedy.ledger import Ledger
from reprieve.yunikorn.greedy.nodes import CandidateNode, best_offer
from reprieve.yunikorn.greedy.ties import Ties
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.preemptor import Preemptor

_BLOCKED = Choice("blocked")


def nominate(preemptor: Preemptor, ties: Ties) -> Choice:
    if node := _free_node(preemptor):
        return Choice("fits", node=node)
    if preemptor.request.barred:
        return _BLOCKED
    if preemptor.ask.required_node:
        return _clear_required_node(preemptor, ties)
    return _preempt_for_queue(preemptor, ties)


def _free_node(preemptor: Preemptor) -> str | None:
    """Return a node that takes the ask as things are: the one that it reserved, or else the first."""
    request, ask = preemptor.request, preemptor.ask
    if request.skipped or request.over_max:
        return None
    nodes = [
        node
        for node in map(preemptor.table.nodes.__getitem__, np.flatnonzero(preemptor.roomy).tolist())
        if (ask.required_node or not node.reservations or ask.key in node.reservations)
        and request.terms.get(node.name, NO_TERMS).met_without(frozenset())
    ]
    return min(nodes, key=lambda node: not node.reservations).name if nodes else None


def _clear_required_node(preemptor: Preemptor, ties: Ties) -> Choice:
    """It takes victims until they alone cover the ask, however much the node has free."""
    ask, node = preemptor.ask, preemptor.partition.nodes.get(preemptor.ask.required_node)
    if node is None or preemptor.roomy.any():
        return _BLOCKED
    candidates = [preemptor.partition.pods[row] for row in np.flatnonzero(preemptor.candidates).tolist()]
    types = sorted({name for pod in candidates for name in pod.resource})

    def rank(pod: AllocatedPod) -> tuple[int, int, int, list[int], bool]:
        standing = 2 if pod.originator else pod.opted_out
        size = [pod.resource.get(name, 0) for name in types]
        return standing, pod.priority, -pod.created, size, pod.key not in ties.pods

    victims: list[AllocatedPod] = []
    short = ask.resource
    for pod in sorted(candidates, key=rank):
        if short:
            victims.append(pod)
            short = lacking(pod.resource, short)
    if lacking(total([node.available, *(pod.resource for pod in victims)]), ask.resource):
        return _BLOCKED
    return Choice("preempt", tuple(pod.key for pod in victims), node=node.name)


class Collected(NamedTuple):
    """These are the victims that queue preemption has collected, before it checks that they are enough."""

    node: str
    had_room: bool
    """The node could take the ask already, so only its queue is short."""
    victims: list[AllocatedPod]
    cut: list[AllocatedPod]
    """Those that it collected and then left off the list."""
    falls_short: bool


def _preempt_for_queue(preemptor: Preemptor, ties: Ties) -> Choice:
    found = collect(preemptor, ties)
    if found is None or found.falls_short or not found.victims:
        return _BLOCKED
    return Choice("preempt", tuple(pod.key for pod in found.victims), node=found.node)


def collect(preemptor: Preemptor, ties: Ties) -> Collected | None:
    if not _guarantee_could_hold_ask(preemptor):
        return None
    table = preemptor.table
    order = table.usual_order
    if ties.pods:
        order = table.order(np.array([pod.key in ties.pods for pod in preemptor.partition.pods], dtype=bool))
    ordered = order[preemptor.candidates[order]]
    offer = best_offer(preemptor, ordered, ties)
    extras = _extras(preemptor, ordered, offer.victims) if offer else None
    return None if offer is None or extras is None else _trimmed(preemptor.ask.resource, offer, extras)


def _guarantee_could_hold_ask(preemptor: Preemptor) -> bool:
    """YuniKorn tests this with every candidate gone, not with the victims that it goes on to choose."""
    rows, asked = np.flatnonzero(preemptor.candidates), preemptor.ask.resource
    guarantees = preemptor.guarantees(preemptor.ask.queue)
    return bool(guarantees) and all(
        left + int(preemptor.table.held(queue, name, rows).sum()) >= asked[name]
        for (queue, name), left in guarantees
        if name in asked
    )


def _extras(preemptor: Preemptor, ordered: Ints, chosen: Sequence[AllocatedPod]) -> list[AllocatedPod] | None:
    """Collect victims anywhere until the asker's guarantee is full. None: YuniKorn gives up."""
    ledger, keys = Ledger(preemptor), {pod.key for pod in chosen}
    for pod in chosen:
        ledger.evict(pod)
    guaranteed = {name for (_, name), _ in preemptor.guarantees(preemptor.ask.queue)}
    extras = []
    for row in ordered[preemptor.table.holds_any(guaranteed)[ordered]].tolist():
        pod = preemptor.partition.pods[row]
        if pod.key in keys or not ledger.may_evict(pod):
            continue
        ledger.evict(pod)
        if not ledger.asker_has_room(pod.resource):
            ledger.spare(pod)
            break
        ledger.charge_asker(pod.resource)
        extras.append(pod)
    return extras if not extras or ledger.asker_has_room(dict.fromkeys(preemptor.ask.resource, 0)) else None


def _trimmed(asked: Amounts, offer: CandidateNode, extras: Sequence[AllocatedPod]) -> Collected:
    """Keep all of the node's victims, and further ones for as long as `_looks_larger` holds."""
    had_room = not lacking(offer.node.available, asked)
    victims, cut, freed = (
        list(offer.victims),
        list[AllocatedPod](),
        total(pod.resource for pod in offer.victims),
    )
    for pod in extras:
        if had_room or pod.node == offer.node.name:
            (victims if _looks_larger(asked, freed) else cut).append(pod)
            freed = total([freed, pod.resource])
    if not had_room:
        freed = total([freed, offer.node.available])
    falls_short = any(freed[name] < asked[name] for name in asked.keys() & freed.keys())
    return Collected(offer.node.name, had_room, victims, cut, falls_short)


def _looks_larger(asked: Amounts, freed: Amounts) -> bool:
    """Whether YuniKorn thinks that the ask needs more than is freed.

    It stops thinking so once more is freed than asked of any one type, which soon happens with `pods`.
    """
    gaps = [asked[name] - freed[name] for name in asked.keys() & freed.keys()]
    return not gaps or (min(gaps) >= 0 and max(gaps) > 0)
