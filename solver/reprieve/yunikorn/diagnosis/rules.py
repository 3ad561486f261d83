"""The rules that a legal plan for an ask must keep. Most are lifted by changing a copy of the partition."""

from dataclasses import replace

from reprieve.common.arrays import Bools
from reprieve.common.lazy import cached_property
from reprieve.contract.options import Options
from reprieve.diagnosis.existence import any_plan
from reprieve.search.problem import Cutoff
from reprieve.yunikorn.amounts import total
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.optimum import ask_problems
from reprieve.yunikorn.preemptor import GuaranteeLeft, Preemptor
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.table import Table
from reprieve_models.yunikorn import DumpNode

RULES = (
    "pinned-pods",
    "own-queue",
    "priority",
    "their-guarantee",
    "disabled",
    "fence",
    "guarantee",
    "may-preempt",
    "max",
    "nodes",
    "placement",
)
"""Where several sets block, the later rules are kept, as they are the easier to understand."""

_ABOVE_ALL = 2**40
"""A priority that no pod reaches, even with the offsets of its queues."""


class RelaxedPreemptor(Preemptor):
    """A `Preemptor` that is bound by only some of the rules, and so may have more victims."""

    def __init__(self, request: AskAttempt, table: Table, rules: frozenset[str]) -> None:
        super().__init__(request, table)
        self._rules, self._whole = rules, Preemptor(request, table)

    def guarantees(self, path: str) -> tuple[GuaranteeLeft, ...]:
        if path != self.ask.queue:
            return self._whole.guarantees(path) if "their-guarantee" in self._rules else ()
        # A guarantee of a type that nobody asks for lets it preempt, and limits nothing.
        return self._whole.guarantees(path) if "guarantee" in self._rules else (GuaranteeLeft((path, ""), 0),)

    @cached_property
    def candidates(self) -> Bools:
        table, ask = self.table, self.ask
        able = table.holds_any(ask.resource) & (table.movable | ("pinned-pods" not in self._rules))
        if ask.required_node:
            on_node = table.node == table.node_index.get(ask.required_node, -1)
            allowed = on_node & (table.priority <= ask.priority)
        else:
            allowed = table.priority <= self.highest_priorities()[table.queue]
            if "own-queue" not in self._rules:
                allowed |= table.is_under(ask.queue, slice(None))
        found: Bools = able & allowed
        return found


class Relaxations:
    """One ask's decision with any choice of rules lifted, to find out which of them block it."""

    def __init__(self, decision: AskDecision) -> None:
        self._decision, self._request = decision, decision.request
        self._tables = {(True, True): decision.table}

    def has_plan(self, rules: frozenset[str], cutoff: Cutoff) -> bool | None:
        preemptor = self.preemptor(rules)
        return any_plan(self._decision, lambda within: [ask_problems(preemptor, Options(), within)], cutoff)

    def preemptor(self, rules: frozenset[str]) -> RelaxedPreemptor:
        request, table = self._request, self._table(rules)
        queues = {path: _lifted(queue, rules) for path, queue in request.partition.queues.items()}
        partition, ask = replace(table.partition, queues=queues), request.ask
        if "may-preempt" not in rules:
            partition, ask = replace(partition, preempts=True), replace(ask, may_preempt=True)
        if "priority" not in rules:
            ask = replace(ask, priority=_ABOVE_ALL)
        terms = request.terms if "placement" in rules else {}
        return RelaxedPreemptor(AskAttempt(partition, ask, request.now, terms), table, rules)

    def _table(self, rules: frozenset[str]) -> Table:
        key = "nodes" in rules, "placement" in rules
        if key not in self._tables:
            partition = self._request.partition
            nodes = {name: self._node(node, *key) for name, node in partition.nodes.items()}
            self._tables[key] = Table(replace(partition, nodes=nodes))
        return self._tables[key]

    def _node(self, node: DumpNode, is_finite: bool, is_choosy: bool) -> DumpNode:
        if not is_finite:
            asked = self._request.ask.resource
            free = {name: max(0, amount) for name, amount in node.available.items()}
            node = replace(node, capacity=total([node.capacity, asked]), available=total([free, asked]))
        return node if is_choosy else replace(node, schedulable=True, reservations=())


def _lifted(queue: Queue, rules: frozenset[str]) -> Queue:
    """The root's max is the sum of the nodes, and so a part of their rule."""
    policy = queue.policy._replace(
        disabled=queue.policy.disabled and "disabled" in rules,
        fence=queue.policy.fence and "fence" in rules,
        priority_fence=queue.policy.priority_fence and "priority" in rules,
    )
    is_capped = ("max" if "." in queue.path else "nodes") in rules
    return replace(queue, policy=policy, max=queue.max if is_capped else {})
