"""This module splits an ask's decision by node, so that the search weighs nodes and victims together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.contract.options import Options
from reprieve.search.passes import LIKENESS, ONE_NODE
from reprieve.search.problem import Cutoff, Problem
from reprieve.yunikorn.amounts import lacking
from reprieve.yunikorn.optimum.order import EvictionOrder
from reprieve.yunikorn.optimum.problem import LoneVictim, NodeProblem, Rules
from reprieve.yunikorn.optimum.sums import FreedLimits
from reprieve.yunikorn.placing import NO_TERMS
from reprieve.yunikorn.preemptor import IMPOSSIBLE, Preemptor, Slot


def ask_problems(preemptor: Preemptor, options: Options, cutoff: Cutoff) -> Iterator[Problem]:
    request = preemptor.request
    if request.skipped:
        return
    rules = Rules(preemptor, FreedLimits(preemptor.table), EvictionOrder(preemptor))
    if not request.over_max:
        # Without victims no guarantee matters. The greedy misses this when a stale reservation is in the way.
        for index in np.flatnonzero(preemptor.roomy).tolist():
            if request.terms.get(preemptor.table.nodes[index].name, NO_TERMS).met_without(frozenset()):
                yield NodeProblem(rules, index, np.zeros(0, np.int64))
                if ONE_NODE not in options.passes_off:
                    return
    if request.barred or not (preemptor.ask.required_node or preemptor.guarantees(preemptor.ask.queue)):
        return
    if not preemptor.ask.required_node:
        ceilings = _s_ceilings(preemptor) if options.strict else {}
        rules = replace(rules, sums=FreedLimits(preemptor.table, _l3_l4_floors(preemptor), ceilings))
    by_likeness = not (LIKENESS in options.passes_off or options.objective.added or options.protections)
    split = _Split(rules, by_likeness)
    yield from split.node_by_node() if ONE_NODE in options.passes_off else split.problems(cutoff)


def _l3_l4_floors(preemptor: Preemptor) -> dict[Slot, int]:
    asked = preemptor.ask.resource
    floors = {
        (path, name): gap for path, gaps in preemptor.request.over_max.items() for name, gap in gaps.items()
    }
    for slot, left in preemptor.guarantees(preemptor.ask.queue):
        if slot[1] in asked and asked[slot[1]] - left > floors.get(slot, 0):
            floors[slot] = asked[slot[1]] - left
    return dict(sorted(floors.items()))


def _s_ceilings(preemptor: Preemptor) -> dict[Slot, int]:
    return {
        (path, name): queue.used.get(name, 0) - amount
        for path, queue in preemptor.partition.queues.items()
        for name, amount in sorted(queue.guaranteed.items())
        if name in preemptor.ask.resource
        and queue.used.get(name, 0) >= amount
        and path not in preemptor.request.path[0].lineage
    }


class _Split:
    """This makes the problems of an ask that needs victims, the most promising nodes first."""

    def __init__(self, rules: Rules, by_likeness: bool) -> None:
        self._by_likeness = by_likeness
        self._rules, self._preemptor, self._table = rules, rules.preemptor, rules.preemptor.table
        rows = np.flatnonzero(self._preemptor.candidates & rules.order.can_go_first())
        self._rows = rows[rules.sums.fit_alone(rows)]
        self._able = np.zeros(len(self._table.queue), dtype=bool)
        self._able[self._rows] = True
        self._plain = self._preemptor.usable.copy()
        """The usable nodes on which placement asks nothing."""
        self._plain[[self._table.node_index[name] for name in self._preemptor.request.terms]] = False

    def problems(self, cutoff: Cutoff) -> Iterator[Problem]:
        sums, preemptor = self._rules.sums, self._preemptor
        if any(self._table.held(*slot, self._rows).sum() < amount for slot, amount in sums.floors.items()):
            return
        if (free := self._plain & preemptor.roomy).any():
            # What is legal on any node is legal on one that needs nothing.
            yield NodeProblem(self._rules, int(free.argmax()), self._for_queues)
            return
        yield LoneVictim(preemptor, self._lone_victims())
        fewest = self._fewest()
        grouped, starts = preemptor.by_node(self._rows)
        for index in np.argsort(fewest, kind="stable").tolist():
            if fewest[index] > (IMPOSSIBLE - 1 if cutoff.most_victims is None else cutoff.most_victims):
                return
            yield self._at(index, grouped[starts[index] : starts[index + 1]])

    def node_by_node(self) -> Iterator[Problem]:
        grouped, starts = self._preemptor.by_node(self._rows)
        for index in np.flatnonzero(self._fewest() < IMPOSSIBLE).tolist():
            yield self._at(index, grouped[starts[index] : starts[index + 1]])

    def _lone_victims(self) -> Ints:
        table = self._table
        rows: Ints = self._rows[np.append(self._plain, False)[table.node[self._rows]]]
        for name, amount in self._preemptor.ask.resource.items():
            available = table.capacity_and_available(name)[1]
            rows = rows[available[table.node[rows]] >= amount - table.amounts(name)[rows]]
        for slot, amount in self._rules.sums.floors.items():
            rows = rows[table.held(*slot, rows) >= amount]
        return rows

    def _fewest(self) -> Ints:
        """Bound the victims of each node, for the plans that `LoneVictim` does not have."""
        fewest, rows = self._preemptor.fewest_on_nodes(self._able), self._preemptor.partition.rows
        fewest[self._plain] = np.maximum(fewest[self._plain], 2)
        for name, terms in self._preemptor.request.terms.items():
            index = self._table.node_index[name]
            is_possible = not terms.denied and all(
                key in rows and self._able[rows[key]] for key in terms.must_go
            )
            fewest[index] = max(fewest[index], len(terms.must_go) if is_possible else IMPOSSIBLE)
        return fewest

    def _at(self, index: int, rows: Ints) -> NodeProblem:
        """Pods on other nodes matter only for a floor that making room here may leave unmet."""
        node, rules = self._table.nodes[index], self._rules
        short = lacking(node.available, self._preemptor.ask.resource)
        floors = {
            (queue, name): amount
            for (queue, name), amount in rules.sums.floors.items()
            if amount > short.get(name, 0) or not self._table.is_under(queue, rows).all()
        }
        terms = self._preemptor.request.terms.get(node.name)
        if terms and terms.must_go:
            rows = np.union1d(rows, [self._preemptor.partition.rows[key] for key in terms.must_go])
        if floors:
            rows = np.union1d(rows, self._rows if terms and terms.companions else self._for_queues)
        return NodeProblem(replace(rules, sums=replace(rules.sums, floors=floors)), index, rows)

    @cached_property
    def _for_queues(self) -> Ints:
        """The candidates worth taking for a floor alone.

        Of pods that differ only in age, a plan with no needless victim takes no more than reach a
        floor together, and loses least by taking those that have the least unsaved work.
        """
        table, rows = self._table, self._rows
        enough = np.zeros(len(rows))
        for slot, amount in self._rules.sums.floors.items():
            held = table.held(*slot, rows)
            enough[held > 0] = np.maximum(enough[held > 0], amount / held[held > 0] + 1)
        rows, enough = rows[enough > 0], enough[enough > 0]
        if not self._by_likeness:
            return rows
        order = np.lexsort((~table.saved[rows], table.likeness[rows]))
        likeness = table.likeness[rows[order]]
        keep: Bools = np.arange(len(rows)) - likeness.searchsorted(likeness) < enough[order]
        return np.sort(rows[order[keep]])
