"""This module checks rules L0 to L5 and condition S, for queue and required-node preemption."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reprieve.common.lazy import cached_property
from reprieve.common.wording import some
from reprieve.yunikorn.amounts import lacking, spelled, total
from reprieve.yunikorn.checker.candidates import protection
from reprieve.yunikorn.checker.usage import Usage, unavailable
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.request import AskAttempt
from reprieve_models import Notice, Violation


@dataclass(frozen=True)
class Case:
    """This is a plan to be checked: an ask, the keys of its victims, and its node."""

    request: AskAttempt
    keys: Sequence[str]
    node: str | None

    @cached_property
    def victims(self) -> list[AllocatedPod]:
        return self.request.partition.named(self.keys)

    @cached_property
    def after(self) -> Usage:
        return Usage(self.request.partition, self.victims)


def violations(case: Case, strict: bool) -> list[Violation]:
    """An ask that evicts no one needs only room, and one for a required node ignores the queues."""
    rules = {"L0": _l0_may_ask, "L1": _l1_candidates, "L2": _l2_node, "L3": _l3_maxima}
    if case.keys and not case.request.ask.required_node:
        rules |= {"L4": _l4_asker_guarantee, "L5": _l5_order}
        rules |= {"S": below_guarantee} if strict else {}
    return [Violation(rule=name, message=text) for name, rule in rules.items() for text in rule(case)]


def room_violations(case: Case) -> list[Violation]:
    """Return what would keep the ask from starting once the victims are gone."""
    rules = {"L2": _l2_node, "L3": _l3_maxima}
    return [Violation(rule=name, message=text) for name, rule in rules.items() for text in rule(case)]


def _l0_may_ask(case: Case) -> Iterator[str]:
    why: Notice | None = case.request.barred if case.keys else case.request.skipped
    if why:
        yield why.message.removesuffix(".")


def _l1_candidates(case: Case) -> Iterator[str]:
    yield from unavailable(case.request.partition, case.keys)
    for pod in case.victims:
        if why := protection(case.request, pod):
            yield f"{pod.key} {why}"


def _l2_node(case: Case) -> Iterator[str]:
    request, ask = case.request, case.request.ask
    node = request.partition.nodes.get(case.node or "")
    if node is None:
        yield f"there is no node {case.node}" if case.node else "there is no node for the ask"
        return
    if ask.required_node:
        if node.name != ask.required_node:
            yield f"the ask requires {ask.required_node}, not {node.name}"
    elif not node.schedulable:
        yield f"{node.name} is not schedulable"
    elif request.is_reserved_by_other(node):
        yield f"{node.name} is reserved for another ask"
    elif gap := lacking(node.capacity, ask.resource):
        yield f"{node.name} is too small for the ask by {spelled(gap)}"
    free = total([node.available, *(pod.resource for pod in case.victims if pod.node == node.name)])
    if gap := lacking(free, ask.resource):
        yield f"{node.name} still lacks {spelled(gap)}"
    yield from _l2_placement(case, node.name)


def _l2_placement(case: Case, node: str) -> Iterator[str]:
    terms, gone = case.request.terms.get(node, NO_TERMS), frozenset(case.keys)
    if terms.denied:
        yield f"placement rules keep the ask off {node}"
    if staying := terms.must_go - gone:
        yield f"placement rules keep the ask off {node} while {some(staying)} runs"
    for companions in terms.companions:
        if companions <= gone:
            yield f"the ask's pod affinity needs one of {some(companions)} to stay"


def _l3_maxima(case: Case) -> Iterator[str]:
    for path, over in case.request.over_max.items():
        if gap := lacking(case.after.freed[path], over):
            yield f"the ask would still take {path} over its max by {spelled(gap)}"


def _l4_asker_guarantee(case: Case) -> Iterator[str]:
    asker, asked = case.request.path[0], case.request.ask.resource
    left = case.after.remaining(asker.path, asker)
    if not left:
        yield f"neither {asker.path} nor a queue above it has a guarantee"
    elif gap := lacking(left, {name: amount for name, amount in asked.items() if name in left}):
        yield f"the ask would take {asker.path} over its guarantee by {spelled(gap)}"


def _l5_order(case: Case) -> Iterator[str]:
    if stuck := eviction_order(case)[1]:
        keys, queues = some([pod.key for pod in stuck]), some({pod.queue for pod in stuck})
        yield f"in any order, one of {keys} goes when {queues} is within its guarantee"


def eviction_order(case: Case) -> tuple[list[AllocatedPod], list[AllocatedPod]]:
    """Return the victims in a legal order, and apart from them those that have none.

    Putting back a victim that could go last only helps the others, so any such victim will do.
    """
    request, usage = case.request, Usage(case.request.partition, case.victims)
    last_first: list[AllocatedPod] = []
    left = case.victims[::-1]
    while True:
        stuck = []
        for pod in left:
            usage.put_back(pod)
            remaining = usage.remaining(pod.queue, request.path[0])
            if not remaining or any(remaining.get(name, 0) < 0 for name in request.ask.resource):
                last_first.append(pod)
            else:
                usage.remove(pod)
                stuck.append(pod)
        if len(stuck) == len(left):
            return last_first[::-1], stuck[::-1]
        left = stuck


def below_guarantee(case: Case) -> Iterator[str]:
    """Condition S, which YuniKorn's design promises and its code does not enforce."""
    request = case.request
    for queue, lack in case.after.fallen_below_guarantee():
        asked = {name: amount for name, amount in lack.items() if name in request.ask.resource}
        if asked and queue.path not in request.path[0].lineage:
            yield f"{queue.path} ends {spelled(asked)} below its guarantee"
