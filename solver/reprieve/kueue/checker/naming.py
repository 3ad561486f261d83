"""This module says whether a rule of the queue's PreemptionConfig names a victim."""

from collections.abc import Collection
from typing import assert_never

from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.request import Request
from reprieve.placement.matching import selects
from reprieve_models.preemption_configs import TRIGGERS, CandidateSelector, Comparison, NumericLabel, Trigger
from reprieve_models.workloads import Workload, int32_in


def is_named(request: Request, victim: Holding, triggers: Collection[Trigger]) -> bool:
    config, labels = request.snapshot.forest.config_of(request.queue), request.workload.labels
    if config is None:
        return False
    for trigger in TRIGGERS:
        rules = [
            each
            for each in config.rules
            if each.trigger == trigger
            and (not each.preemptor_selector.is_valid or selects(each.preemptor_selector, labels))
        ]
        if not all(each.is_valid for each in rules):
            return False
        selectors = (each for rule in rules for each in rule.candidate_selectors)
        if trigger in triggers and any(_selects(each, request, victim) for each in selectors):
            return True
    return False


def _selects(selector: CandidateSelector, request: Request, victim: Holding) -> bool:
    snapshot, ours, theirs = request.snapshot, request.workload, victim.workload
    if wanted := selector.priority:
        of = snapshot.settings.priority if wanted.mode == "Boosted" else snapshot.settings.base_priority
        if not _compares(of(theirs), wanted.comparison, of(ours)):
            return False
    return (
        _in_scope(selector, request, victim)
        and selects(selector.cluster_queue_selector, snapshot.forest.queues[victim.queue].labels)
        and selects(selector.label_selector, theirs.labels)
        and all(_has_number(each, ours, theirs) for each in selector.numeric_labels)
    )


def _in_scope(selector: CandidateSelector, request: Request, victim: Holding) -> bool:
    forest, ours, theirs = request.snapshot.forest, request.workload, victim.workload
    same_queue = victim.queue == request.queue.name
    match selector.scope:
        case "WithinLocalQueue":
            return same_queue and (ours.namespace, ours.queue_name) == (theirs.namespace, theirs.queue_name)
        case "WithinClusterQueue":
            return same_queue
        case "WithinParentCohort":
            return same_queue or "" != request.queue.parent == forest.queues[victim.queue].parent
        case "WithinCohortTree":
            return victim.queue in forest.tree_of[request.queue.name].queues
        case "AnyClusterQueue":
            return True
        case _:
            assert_never(selector.scope)


def _has_number(wanted: NumericLabel, preemptor: Workload, victim: Workload) -> bool:
    stated = (int32_in(each.labels.get(wanted.key, "")) for each in (preemptor, victim))
    ours, theirs = (wanted.fallback_value if each is None else each for each in stated)
    return (
        theirs is not None
        and (wanted.min_value is None or theirs >= wanted.min_value)
        and (wanted.max_value is None or theirs <= wanted.max_value)
        and (wanted.comparison is None or (ours is not None and _compares(theirs, wanted.comparison, ours)))
    )


def _compares(theirs: int, comparison: Comparison, ours: int) -> bool:
    if theirs == ours:
        return comparison.endswith("OrEqual")
    return (theirs < ours) == comparison.startswith("LessThan")
