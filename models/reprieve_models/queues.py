"""Kueue's queues, cohorts and flavors. v1beta1 and v1beta2 read to the same models."""

from dataclasses import field
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, model_validator

from reprieve_models.hints import Hints
from reprieve_models.kubernetes import Labels, LabelSelector, Namespaced, Object, Resources, Taint, Toleration
from reprieve_models.quantities import NANO, Quantity
from reprieve_models.record import Int32, Name, Text, annotation, at, record

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]


def _distinct(names: list[str], what: str) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{what} {twice!r} is listed twice")


@record
class ResourceQuota:
    """The quota of one resource in one flavor, with its borrowing and lending limits."""

    name: Name
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


@record
class FlavorQuotas:
    """The quotas of one flavor within a resource group."""

    name: Name
    resources: Annotated[tuple[ResourceQuota, ...], Field(max_length=256)] = ()


@record
class ResourceGroup:
    """A set of resources that take their flavor together, and the flavors in the order of trial."""

    covered_resources: Annotated[tuple[str, ...], Field(max_length=256)] = ()
    flavors: Annotated[tuple[FlavorQuotas, ...], Field(max_length=256)] = ()

    @model_validator(mode="after")
    def _quotas_are_unambiguous(self) -> Self:
        _distinct([flavor.name for flavor in self.flavors], "flavor")
        for flavor in self.flavors:
            _distinct([quota.name for quota in flavor.resources], "resource")
        return self


def _one_group_per_resource(groups: tuple[ResourceGroup, ...]) -> tuple[ResourceGroup, ...]:
    _distinct([name for group in groups for name in group.covered_resources], "resource")
    return groups


_Groups = Annotated[tuple[ResourceGroup, ...], Field(max_length=16), AfterValidator(_one_group_per_resource)]


@record
class EffectiveQuotas:
    """The quotas that an orchestrator has written into a status, which take the place of the spec's."""

    resource_groups: _Groups = ()


@record
class QuotaHolder(Object):
    """The base of ClusterQueue and Cohort: a member of a cohort tree, with its quotas."""

    resource_groups: Annotated[_Groups, at("spec.resourceGroups")] = ()
    effective_quotas: Annotated[EffectiveQuotas | None, at("status.effectiveQuotas")] = None
    weight: Annotated[Quantity, at("spec.fairSharing.weight")] = NANO
    reported_share: Annotated[int | None, at("status.fairSharing.weightedShare")] = None


@record
class Cohort(QuotaHolder):
    """Kueue's Cohort."""

    parent: Annotated[str, at("spec.parentName", "spec.parent")] = ""


WithinClusterQueue = Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
ReclaimWithinCohort = Literal["Never", "LowerPriority", "Any"]
BorrowWithinCohort = Literal["Never", "LowerPriority"]


@record
class Preemption:
    """The preemption policies of a ClusterQueue."""

    within_cluster_queue: WithinClusterQueue = "Never"
    reclaim_within_cohort: ReclaimWithinCohort = "Never"
    borrow_within_cohort: Annotated[BorrowWithinCohort, at("borrowWithinCohort.policy")] = "Never"
    max_priority_threshold: Annotated[Int32 | None, at("borrowWithinCohort.maxPriorityThreshold")] = None


def _current_spelling(value: object) -> object:
    return "MayStopSearch" if value in ("Borrow", "Preempt") else value


Search = Annotated[Literal["MayStopSearch", "TryNextFlavor"], BeforeValidator(_current_spelling)]


@record
class Fungibility:
    """A ClusterQueue's `flavorFungibility`: when the search for a flavor goes on to the next."""

    when_can_borrow: Search = "MayStopSearch"
    when_can_preempt: Search = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


@record
class CheckRule:
    """An AdmissionCheck that a ClusterQueue requires, and the flavors that it applies to."""

    name: str
    on_flavors: tuple[str, ...] = ()
    """Empty for all of the queue's flavors."""


def _as_rule(rule: object) -> object:
    """v1beta1 can list checks by name alone."""
    return {"name": rule} if isinstance(rule, str) else rule


@record
class ClusterQueue(QuotaHolder):
    """Kueue's ClusterQueue."""

    parent: Annotated[str, at("spec.cohortName", "spec.cohort")] = ""
    namespace_selector: Annotated[LabelSelector | None, at("spec.namespaceSelector")] = None
    preemption: Annotated[Preemption, at("spec.preemption")] = field(default_factory=Preemption)
    fungibility: Annotated[Fungibility, at("spec.flavorFungibility")] = field(default_factory=Fungibility)
    queueing_strategy: Annotated[Literal["StrictFIFO", "BestEffortFIFO"], at("spec.queueingStrategy")] = (
        "BestEffortFIFO"
    )
    stop_policy: Annotated[StopPolicy, at("spec.stopPolicy")] = "None"
    check_rules: Annotated[
        tuple[Annotated[CheckRule, BeforeValidator(_as_rule)], ...],
        at("spec.admissionChecksStrategy.admissionChecks", "spec.admissionChecks"),
    ] = ()
    hints: Annotated[Hints, at("metadata.annotations")] = None
    preemption_config: Annotated[Text, annotation("kueue.x-k8s.io/preemption-config-name")] = ""
    admission_mode: Annotated[str, at("spec.admissionScope.admissionMode")] = ""

    @property
    def admission_checks(self) -> tuple[str, ...]:
        return tuple(rule.name for rule in self.check_rules)


_USAGE = "status.fairSharing.admissionFairSharingStatus"


@record
class LocalQueue(Namespaced):
    """Kueue's LocalQueue."""

    cluster_queue: Annotated[str, at("spec.clusterQueue")]
    stop_policy: Annotated[StopPolicy, at("spec.stopPolicy")] = "None"
    weight: Annotated[Quantity, at("spec.fairSharing.weight")] = NANO
    hints: Annotated[Hints, at("metadata.annotations")] = None
    consumed: Annotated[Resources, at(f"{_USAGE}.consumedResources")] = field(default_factory=dict)
    sampled_at: Annotated[AwareDatetime | None, at(f"{_USAGE}.lastUpdate")] = None


@record
class ResourceFlavor(Object):
    """Kueue's ResourceFlavor."""

    node_labels: Annotated[Labels, at("spec.nodeLabels")] = field(default_factory=dict)
    node_taints: Annotated[tuple[Taint, ...], at("spec.nodeTaints")] = ()
    tolerations: Annotated[tuple[Toleration, ...], at("spec.tolerations")] = ()
    topology_name: Annotated[str, at("spec.topologyName")] = ""


@record
class TopologyLevel:
    """One level of a Topology, such as a rack, known by its node label."""

    node_label: Name


@record
class Topology(Object):
    """Kueue's Topology: the levels of a data centre, from the widest down."""

    levels: Annotated[tuple[TopologyLevel, ...], Field(min_length=1, max_length=16), at("spec.levels")]


@record
class AdmissionCheck(Object):
    """Kueue's AdmissionCheck."""

    controller: Annotated[str, at("spec.controllerName")] = ""
    config_kind: Annotated[str, at("spec.parameters.kind")] = ""
    config_name: Annotated[str, at("spec.parameters.name")] = ""

    @property
    def is_unapplied(self) -> bool:
        """Whether it is a manifest that no cluster has seen, so that its lack of a status says nothing."""
        return not (self.uid or self.created or self.conditions)
