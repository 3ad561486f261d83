"""The wording of each rule that blocks an ask, with the names and numbers of the cluster at hand."""

from collections.abc import Iterator, Sequence

import numpy as np

from reprieve.diagnosis.assessment import reasons_of
from reprieve.diagnosis.phrases import listed, noun, number, quantities, quantity
from reprieve.yunikorn.amounts import lacking
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.checker.candidates import protection
from reprieve.yunikorn.diagnosis.rules import RULES, Relaxations
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.preemptor import Preemptor
from reprieve.yunikorn.queues import Queue
from reprieve_models.explanations import Reason

_RESERVED = "Reserved for another ask"
_MOST_PODS = 50
"""The most pods that are looked at for an example of how offsets and fences protect one."""


def blockers(decision: AskDecision, relaxations: Relaxations, rules: Sequence[str]) -> list[Reason]:
    """What is lacking comes first, then what keeps the ask from taking it."""
    told = _Sentences(decision, relaxations, frozenset(rules))
    writers = {
        "placement": told.placement,
        "nodes": told.nodes,
        "max": told.maximum,
        "may-preempt": told.may_preempt,
        "guarantee": told.guarantee,
        "fence": told.fence,
        "disabled": told.disabled,
        "their-guarantee": told.their_guarantee,
        "priority": told.priority,
        "own-queue": told.own_queue,
        "pinned-pods": told.pinned,
    }
    node = decision.request.ask.required_node
    nowhere = f"Its required node {node} is not in the dump." if node else "The partition has no nodes."
    return reasons_of(writers, rules) or [Reason(code="no-node", message=nowhere)]


def usage_in_words(queue: Queue, name: str) -> str:
    used, promised = queue.used.get(name, 0), number(name, queue.guaranteed[name])
    return f"{queue.path} uses {quantity(name, used)} against a guarantee of {promised}"


class _Sentences:
    """The sentences for one ask's blocking rules. Each method yields a message, and then its details."""

    def __init__(self, decision: AskDecision, relaxations: Relaxations, rules: frozenset[str]) -> None:
        self._request, self._relaxations, self._rules = decision.request, relaxations, rules
        self._ask, self._partition = self._request.ask, self._request.partition
        self._preemptor = Preemptor(self._request, decision.table)

    def _protected_by(self, rule: str) -> list[AllocatedPod]:
        kept, lifted = (
            self._relaxations.preemptor(each).candidates for each in (self._rules, self._rules - {rule})
        )
        return [self._partition.pods[row] for row in np.flatnonzero(lifted & ~kept).tolist()]

    def _protects(self, rule: str) -> Iterator[str]:
        if pods := self._protected_by(rule):
            yield f"That protects {listed(pod.name for pod in pods)}."

    def placement(self) -> Iterator[str]:
        yield "It may not use nodes that it needs."
        closed: dict[str, list[str]] = {}
        for name, node in self._partition.nodes.items():
            terms = self._request.terms.get(name, NO_TERMS)
            causes = {
                "Not schedulable": not node.schedulable and not self._ask.required_node,
                _RESERVED: not self._ask.required_node and self._request.is_reserved_by_other(node),
                "Ruled out by its selector, affinity or tolerations": terms.denied,
                "Open only if pods that it may not run beside are evicted": terms.must_go,
                "Open only while a pod that it must run beside stays": terms.companions,
            }
            if self._ask.required_node in ("", name) and any(causes.values()):
                closed.setdefault(next(why for why, holds in causes.items() if holds), []).append(name)
        yield from (f"{why}: {listed(names)}." for why, names in closed.items())
        if reserved := closed.get(_RESERVED):
            nodes = self._partition.nodes
            held = listed(f"{key} (on {name})" for name in reserved for key in nodes[name].reservations)
            yield f"The reservations are those of {held}. YuniKorn preempts on no node that is reserved."
            yield "Deleting the pod of such an ask frees its node."

    def nodes(self) -> Iterator[str]:
        asked, preemptor = self._ask.resource, self._relaxations.preemptor(self._rules)
        size = quantities({name: amount for name, amount in asked.items() if name != "pods"} or asked)
        nodes = [preemptor.table.nodes[index] for index in np.flatnonzero(preemptor.usable).tolist()]
        if self._ask.required_node:
            small = any(lacking(node.capacity, asked) for node in nodes)
            fault = "is too small, even when empty," if small else "has no room"
            yield f"Its required node {self._ask.required_node} {fault} for its {size}."
        elif not nodes:
            yield f"No node that it may use is large enough for its {size}, even when empty."
        else:
            yield f"No node that it may use has room for its {size}."
        gaps = ((node.name, lacking(node.available, asked)) for node in nodes)
        nearest = sorted(gaps, key=lambda each: sum(gap / asked[name] for name, gap in each[1].items()))
        yield from (f"{name} lacks {quantities(gap)}." for name, gap in nearest[:2] if gap)
        if gap := self._request.over_max.get(self._request.path[-1].path):
            yield f"All the nodes together lack {quantities(gap)}."
            if self._ask.required_node:
                yield "YuniKorn clears a required node only while the cluster as a whole has room."

    def maximum(self) -> Iterator[str]:
        yield "It would take a queue over its max."
        for queue in self._request.path[:-1]:
            for name, most in queue.max.items():
                used, asked = queue.allocated.get(name, 0), self._ask.resource.get(name, 0)
                if used + asked > most:
                    yield (
                        f"{queue.path} uses {quantity(name, used)} of its max of {number(name, most)}, "
                        f"and the ask needs {number(name, asked)}."
                    )
        if not self._ask.required_node:
            yield "Only pods under that queue can be evicted for it."

    def may_preempt(self) -> Iterator[str]:
        causes = {
            f"preemption is switched off in partition {self._partition.name}": not self._partition.preempts,
            "its pod has preemptionPolicy: Never": not self._ask.may_preempt,
        }
        yield f"It may not evict anyone: {listed(why for why, holds in causes.items() if holds)}."

    def guarantee(self) -> Iterator[str]:
        rule, queue = "YuniKorn preempts only for an ask that stays within a guarantee", self._ask.queue
        guarantees = self._preemptor.guarantees(queue)
        yield f"{rule}." if guarantees else f"{rule}, and neither {queue} nor a queue above it has one."
        for (path, name), left in guarantees:
            if (asked := self._ask.resource.get(name, 0)) and asked > left:
                usage = usage_in_words(self._partition.queues[path], name)
                yield f"{usage}, and the ask needs {number(name, asked)}."

    def fence(self) -> Iterator[str]:
        fence = next(queue.path for queue in self._request.path if queue.policy.fence)
        yield f"It may evict only inside {fence}, which has preemption.policy: fence."
        yield from self._protects("fence")

    def disabled(self) -> Iterator[str]:
        queues = listed(pod.queue for pod in self._protected_by("disabled"))
        yield f"Nothing is evicted from {queues} (preemption.policy: disabled)."

    def their_guarantee(self) -> Iterator[str]:
        yield "Another queue gives up pods only while it uses more than its guarantee."
        preemptor = self._relaxations.preemptor(self._rules - {"their-guarantee"})
        leaves = {self._partition.pods[row].queue for row in np.flatnonzero(preemptor.candidates).tolist()}
        for leaf in sorted(leaves - {self._ask.queue}):
            slots = [slot for slot, _ in self._preemptor.guarantees(leaf)]
            asked = [slot for slot in slots if slot[1] in self._ask.resource]
            yield from (f"{usage_in_words(self._partition.queues[path], name)}." for path, name in asked)
            if slots and not asked:
                types = listed(noun(name) for _, name in slots)
                yield f"The guarantee of {leaf} names only {types}, and so always protects it from this ask."

    def priority(self) -> Iterator[str]:
        policies = [queue.policy for queue in self._partition.queues.values()]
        adjusted = not self._ask.required_node and any(e.offset or e.priority_fence for e in policies)
        after = ", after the queues' priority offsets and fences" if adjusted else ""
        yield f"It may evict only pods whose priority is at most its own {self._ask.priority}{after}."
        pods = self._protected_by("priority")
        yield f"That protects {listed(f'{pod.name} (priority {pod.priority})' for pod in pods)}."
        if adjusted:
            lifted = self._relaxations.preemptor(frozenset(RULES) - {"priority"}).request
            by_priority = (pod for pod in pods[:_MOST_PODS] if not protection(lifted, pod))
            yield from [f"{e.name} {why}." for e in by_priority if (why := protection(self._request, e))][:1]

    def own_queue(self) -> Iterator[str]:
        yield f"YuniKorn never evicts from the ask's own queue, {self._ask.queue}, whatever the priorities."
        yield from self._protects("own-queue")

    def pinned(self) -> Iterator[str]:
        yield "Pods that are tied to their node, or are already being preempted, cannot be evicted."
        yield from self._protects("pinned-pods")
