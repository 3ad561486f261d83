"""This module has the two problems of an ask: the victims for one node, or one victim on any node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.search.cpsat import Model, Solution, negated
from reprieve.search.problem import Choice, NoPlan, Reader
from reprieve.yunikorn.amounts import lacking, total
from reprieve.yunikorn.optimum.order import EvictionOrder
from reprieve.yunikorn.optimum.sums import FreedAmounts, FreedLimits, rows_of, twins, weighted
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.preemptor import Preemptor


@dataclass(frozen=True)
class Rules:
    """These are the rules for an ask's victims that do not depend on the node."""

    preemptor: Preemptor
    sums: FreedLimits
    order: EvictionOrder


class NodeProblem:
    """This is the search's `Problem` of starting an ask on one node."""

    def __init__(self, rules: Rules, index: int, rows: Ints) -> None:
        self._rules, self._index, self._table = rules, index, rules.preemptor.table
        self._node, self._partition = self._table.nodes[index], rules.preemptor.partition
        self._short = lacking(self._node.available, rules.preemptor.ask.resource)
        self._terms = rules.preemptor.request.terms.get(self._node.name, NO_TERMS)
        self._needed = sorted(self._partition.rows[key] for key in self._terms.must_go)
        self._freed = FreedAmounts(self._table)
        lines = [
            *(self._on_node(name, rows) / float(amount) for name, amount in self._short.items()),
            *(rows == row for row in self._needed),
            *rules.sums.cover(rows),
        ]
        cover = np.array(lines, dtype=float).reshape(len(lines), len(rows))
        useful = cover.any(axis=0)
        self.rows, self.cover = rows[useful], cover[:, useful]

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        rules, freed = self._rules, self._freed.of(victims)
        pods = [self._partition.pods[row] for row in victims]
        gone = frozenset(pod.key for pod in pods)
        if rules.sums.passes_ceiling(freed) or any(each <= gone for each in self._terms.companions):
            return NoPlan.DEAD
        if rules.order.stuck_leaves(victims):
            return NoPlan.DEAD
        here = total(pod.resource for pod in pods if pod.node == self._node.name)
        if lacking(here, self._short) or self._terms.must_go - gone or not rules.sums.reaches_floors(freed):
            return NoPlan.SHORT
        return self._table.choice(victims, self._node.name)

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        if self._terms != NO_TERMS:
            return np.zeros(len(others), dtype=bool)
        same = twins(self._table, row, others, list(self._rules.preemptor.ask.resource))
        if self._short and self._table.node[row] != self._index:
            same &= self._table.node[others] != self._index
        return same

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        order = self._rules.order
        self._l2_room(model, take)
        self._l2_placement(model, take)
        self._rules.sums.encode(model, take)
        order.encode_each_leaf(model, take)

        def read(solution: Solution, victims: Sequence[int]) -> Choice | None:
            if stuck := order.stuck_leaves(victims):
                order.encode(model, take, stuck)
                return None
            return self._table.choice(victims, self._node.name)

        return read

    def _l2_room(self, model: Model, take: Mapping[int, int]) -> None:
        for name, amount in self._short.items():
            model.at_least(weighted(take, self._on_node(name, rows_of(take))), amount)

    def _l2_placement(self, model: Model, take: Mapping[int, int]) -> None:
        for row in self._needed:
            model.any_of([take[row]] if row in take else [])
        for companions in self._terms.companions:
            rows = sorted(self._partition.rows.get(key, -1) for key in companions)
            if all(row in take for row in rows):
                model.any_of(negated(take[row]) for row in rows)

    def _on_node(self, name: str, rows: Ints) -> Ints:
        amounts: Ints = self._table.amounts(name)[rows] * (self._table.node[rows] == self._index)
        return amounts


class LoneVictim:
    """This is the `Problem` of the pods that are each a whole plan, on whichever node.

    In a large cluster it saves making a problem for most of the nodes.
    """

    def __init__(self, preemptor: Preemptor, rows: Ints) -> None:
        self._pods = preemptor.partition.pods
        self.rows, self.cover = rows, np.ones((1, len(rows)))

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        if len(victims) != 1:
            return NoPlan.DEAD if victims else NoPlan.SHORT
        return self._choice(victims[0])

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        return np.ones(len(others), dtype=bool)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        model.any_of(take.values())
        model.at_most_one(take.values())
        return lambda solution, victims: self._choice(victims[0])

    def _choice(self, row: int) -> Choice:
        return Choice("preempt", (self._pods[row].key,), node=self._pods[row].node)
