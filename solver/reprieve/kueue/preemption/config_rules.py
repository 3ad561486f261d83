"""This module says whom the rules of a PreemptionConfig name. Only the checker has a second reading.

It follows `PreemptionEvaluator` and its filters, in Kueue's `scheduler/preemption/config`.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf, nan
from typing import Any, assert_never

import numpy as np

from reprieve.common.arrays import Bools
from reprieve.kueue.cache.forest import Forest
from reprieve.kueue.request import Request
from reprieve.placement.matching import selects
from reprieve_models.preemption_configs import (
    TRIGGERS,
    CandidateSelector,
    Comparison,
    ConfigRule,
    NumericLabel,
    PreemptionConfig,
    Trigger,
)
from reprieve_models.queues import ClusterQueue
from reprieve_models.workloads import int32_in

COMPARISONS: Mapping[Comparison, Callable[[Any, Any], Any]] = {
    "LessThan": operator.lt,
    "LessThanOrEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanOrEqual": operator.ge,
}
"""Each takes the candidate's number, and then the preemptor's."""


def rules_for(config: PreemptionConfig, labels: Mapping[str, str]) -> Iterator[ConfigRule]:
    """Yield the rules that serve a preemptor with these labels, trigger by trigger.

    At a trigger with a selector that it cannot use, Kueue gives up on that trigger and on the later ones.
    """
    for trigger in TRIGGERS:
        rules = [each for each in config.rules if each.trigger == trigger]
        if not all(each.preemptor_selector.is_valid for each in rules):
            return
        rules = [each for each in rules if selects(each.preemptor_selector, labels)]
        if not all(each.is_valid for each in rules):
            return
        yield from rules


def labels_read(configs: Iterable[PreemptionConfig]) -> set[str]:
    """Return the keys of the labels of a Workload that can change what these rules do."""
    rules = [rule for each in configs for rule in each.rules]
    candidates = [each for rule in rules for each in rule.candidate_selectors]
    keys = {wanted.key for each in candidates for wanted in each.numeric_labels}
    for selector in [*(e.preemptor_selector for e in rules), *(e.label_selector for e in candidates)]:
        keys.update(selector.match_labels, (each.key for each in selector.match_expressions))
    return keys


def reaches(selector: CandidateSelector, forest: Forest, ours: ClusterQueue, theirs: ClusterQueue) -> bool:
    """Whether a selector lets a preemptor in one ClusterQueue look for victims in another, or in its own."""
    match selector.scope:
        case "WithinLocalQueue" | "WithinClusterQueue":
            in_scope = False
        case "WithinParentCohort":
            in_scope = bool(ours.parent) and ours.parent == theirs.parent
        case "WithinCohortTree":
            in_scope = forest.tree_of[ours.name] is forest.tree_of[theirs.name]
        case "AnyClusterQueue":
            in_scope = True
        case _:
            assert_never(selector.scope)
    return (in_scope or ours.name == theirs.name) and selects(selector.cluster_queue_selector, theirs.labels)


def looks_into(forest: Forest, ours: ClusterQueue, theirs: ClusterQueue) -> bool:
    """Whether any rule of one ClusterQueue's PreemptionConfig reaches another, whoever the preemptor is."""
    config = forest.config_of(ours)
    selectors = (each for rule in (config.rules if config else ()) for each in rule.candidate_selectors)
    return any(each.is_valid and reaches(each, forest, ours, theirs) for each in selectors)


def number_in(labels: Mapping[str, str], wanted: NumericLabel) -> float:
    """Return a Workload's number for a condition. NaN stands for none, and fails every comparison."""
    stated = int32_in(labels.get(wanted.key, ""))
    return next((each for each in (stated, wanted.fallback_value) if each is not None), nan)


def bounds_of(wanted: NumericLabel) -> tuple[float, float]:
    low, high = wanted.min_value, wanted.max_value
    return -inf if low is None else low, inf if high is None else high


class NamedCandidates:
    """The holdings that a queue's PreemptionConfig names for one preemptor, whatever the quota says."""

    def __init__(self, request: Request, config: PreemptionConfig) -> None:
        self._request, self._table, self.config = request, request.table, config
        self.by_rule = [(each, self._of_rule(each)) for each in rules_for(config, request.workload.labels)]
        self.by_trigger: dict[Trigger, Bools] = {}
        for rule, named in self.by_rule:
            self.by_trigger[rule.trigger] = self.by_trigger.get(rule.trigger, False) | named

    def under(self, triggers: Sequence[Trigger]) -> Bools:
        found = np.zeros(len(self._table.holdings), dtype=bool)
        for trigger in self.by_trigger.keys() & triggers:
            found |= self.by_trigger[trigger]
        return found

    def rules_naming(self, row: int) -> list[ConfigRule]:
        return [rule for rule, named in self.by_rule if named[row]]

    def unmet(self, selector: CandidateSelector, row: int) -> list[str]:
        """Say which of a selector's conditions a holding fails, by the names of their fields."""
        return [field for field, passes in self._conditions(selector) if not passes[row]]

    def _of_rule(self, rule: ConfigRule) -> Bools:
        found = np.zeros(len(self._table.holdings), dtype=bool)
        for selector in rule.candidate_selectors:
            found |= np.logical_and.reduce([passes for _, passes in self._conditions(selector)])
        return found

    def _conditions(self, selector: CandidateSelector) -> Iterator[tuple[str, Bools]]:
        request, table, labels = self._request, self._table, selector.label_selector
        forest, workload = request.snapshot.forest, request.workload
        queues = [
            bool(each.queue and not each.inactive and reaches(selector, forest, request.queue, each.queue))
            for each in table.tree.members
        ]
        scope, by_queue = f"scope: {selector.scope}", selector.cluster_queue_selector
        narrowed = by_queue.match_labels or by_queue.match_expressions
        yield f"{scope} with its clusterQueueSelector" if narrowed else scope, np.array(queues)[table.queue]
        found = table.column(repr(labels), bool, lambda rs: (selects(labels, h.workload.labels) for h in rs))
        yield "labelSelector", found
        if selector.scope == "WithinLocalQueue":
            ours = f"{workload.namespace}/{workload.queue_name}"
            yield scope, table.column(("in", ours, ""), bool, lambda rs: (h.local_queue == ours for h in rs))
        yield from ((f"numericLabels: {e.key}", self._by_number(e)) for e in selector.numeric_labels)
        if not (wanted := selector.priority):
            return
        field, compare = f"priority: {wanted.comparison}", COMPARISONS[wanted.comparison]
        if wanted.mode == "Boosted":
            yield field, compare(table.priority, request.priority)
        else:
            base = request.snapshot.settings.base_priority
            theirs = table.column("base priority", int, lambda rows: (base(h.workload) for h in rows))
            yield field, compare(theirs, base(workload))

    def _by_number(self, wanted: NumericLabel) -> Bools:
        theirs = self._table.column(
            wanted, float, lambda rows: (number_in(h.workload.labels, wanted) for h in rows)
        )
        low, high = bounds_of(wanted)
        passes: Bools = (low <= theirs) & (theirs <= high)
        if wanted.comparison:
            passes &= COMPARISONS[wanted.comparison](theirs, number_in(self._request.workload.labels, wanted))
        return passes
