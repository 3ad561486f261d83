"""Kueue's PreemptionConfig, whose rules name victims beyond those of a ClusterQueue's policies."""

from dataclasses import field
from typing import Annotated, Literal, get_args

from pydantic import Field

from reprieve_models.kubernetes import LabelSelector, Object, Requirement
from reprieve_models.record import Int32, Name, at, record

KIND = "PreemptionConfig"

Trigger = Literal["Always", "InsufficientQuota", "QuotaFeasibleAndInsufficientTopology"]
TRIGGERS: tuple[Trigger, ...] = get_args(Trigger)
"""In the order in which Kueue turns to them."""
Scope = Literal[
    "WithinLocalQueue", "WithinClusterQueue", "WithinParentCohort", "WithinCohortTree", "AnyClusterQueue"
]
Comparison = Literal["LessThan", "LessThanOrEqual", "GreaterThan", "GreaterThanOrEqual"]
"""How a candidate's number must compare with the preemptor's."""

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


@record
class UncheckedRequirement(Requirement):
    """A match expression with any word as its operator."""

    operator: str  # type: ignore[assignment]


@record
class UncheckedSelector(LabelSelector):
    """A label selector that the API server stores as it is given, and that Kueue may then fail to use."""

    match_expressions: tuple[UncheckedRequirement, ...] = ()

    @property
    def is_valid(self) -> bool:
        return all(_TAKES_VALUES.get(each.operator) == bool(each.values) for each in self.match_expressions)


@record
class NumericLabel:
    """A condition on a label of the candidate that holds an integer."""

    key: str
    fallback_value: Int32 | None = None
    """It stands in for a label that is missing or is no integer. Without it, such a Workload never passes."""
    comparison: Comparison | None = None
    min_value: Int32 | None = None
    max_value: Int32 | None = None


@record
class PriorityConstraint:
    """A condition on the candidate's priority, with or without its boost."""

    mode: Literal["Base", "Boosted"]
    comparison: Comparison


@record
class CandidateSelector:
    """One set of candidates: the running Workloads that meet all of these conditions."""

    scope: Scope
    cluster_queue_selector: UncheckedSelector = field(default_factory=UncheckedSelector)
    label_selector: UncheckedSelector = field(default_factory=UncheckedSelector)
    numeric_labels: Annotated[tuple[NumericLabel, ...], Field(max_length=32)] = ()
    priority: PriorityConstraint | None = None

    @property
    def is_valid(self) -> bool:
        return self.cluster_queue_selector.is_valid and self.label_selector.is_valid


@record
class ConfigRule:
    """One rule: which preemptors it serves, when it applies, and whom it lets them evict."""

    name: Name
    trigger: Annotated[Trigger, at("activationPolicy.trigger")]
    preemptor_selector: UncheckedSelector = field(default_factory=UncheckedSelector)
    candidate_selectors: Annotated[tuple[CandidateSelector, ...], Field(max_length=32)] = ()

    @property
    def is_valid(self) -> bool:
        return self.preemptor_selector.is_valid and all(each.is_valid for each in self.candidate_selectors)


@record
class PreemptionConfig(Object):
    """Kueue's PreemptionConfig. A ClusterQueue names one in an annotation."""

    rules: Annotated[tuple[ConfigRule, ...], Field(max_length=64), at("spec.rules")] = ()
