"""This module reads the cluster-wide settings that decide what a Workload costs."""

from collections.abc import Mapping
from fractions import Fraction
from math import ceil

from reprieve.common.lazy import cached_property
from reprieve.kueue.versions import release
from reprieve.kueue.versions.table import RECORDED
from reprieve.placement.requests import NO_DEFAULTS, Defaults
from reprieve.store import Store
from reprieve_models.configuration import Configuration, DeviceClassMapping
from reprieve_models.kubernetes import (
    LimitRange,
    LimitRangeItem,
    PodSpec,
    PriorityClass,
    Resources,
    RuntimeClass,
)
from reprieve_models.quantities import NANO, to_amounts
from reprieve_models.queues import Fungibility
from reprieve_models.workloads import Workload

VERSION = str(RECORDED)

KINDS = (
    *("Configuration", "LimitRange", "RuntimeClass", "WorkloadPriorityClass", "PriorityClass"),
    *release.KINDS,
    "AssumedCosts",
)


class Settings:
    """The manager's Configuration and feature gates, with the cluster's priority classes and pod defaults."""

    def __init__(self, store: Store) -> None:
        given = store.get("Configuration", "", Configuration)
        self.assumed = given is None
        self.config = given or Configuration()
        self.release = release.Release(store)
        self.strategies = self.config.strategies
        self.runtime_classes = store.models("RuntimeClass", RuntimeClass)
        self.priority_classes = store.models("PriorityClass", PriorityClass) | store.models(
            "WorkloadPriorityClass", PriorityClass
        )
        self._ranges: dict[str, list[LimitRangeItem]] = {}
        for each in store.models("LimitRange", LimitRange).values():
            self._ranges.setdefault(each.namespace, []).extend(each.limits)

    def on(self, switch: str) -> bool:
        """Whether a gate or a behaviour of versions/table.toml is on in this cluster."""
        return self.release.on(switch)

    def preference(self, fungibility: Fungibility) -> str:
        """Return the preference that this Kueue acts on, which need not be the one that a queue names."""
        if fungibility.preference is None:
            implied = self.on("FlavorFungibilityImplicitPreferenceDefault")
            preempts = implied and fungibility.when_can_borrow == "TryNextFlavor"
        else:
            preempts = (fungibility.preference == "PreemptionOverBorrowing") == self.on("PreferenceAsNamed")
        return "PreemptionOverBorrowing" if preempts else "BorrowingOverPreemption"

    @cached_property
    def ignores_undeclared(self) -> bool:
        ignore = self.config.quota_check_strategy == "IgnoreUndeclared"
        return ignore and self.on("QuotaCheckStrategy")

    @cached_property
    def weighs_usage(self) -> bool:
        """Whether admission fair sharing is on, for the queues that ask for it."""
        return self.config.admission_fair_sharing is not None and self.on("AdmissionFairSharing")

    @cached_property
    def follows_configs(self) -> bool:
        """Whether a queue's PreemptionConfig counts. Where no gates are shown, it does if it can."""
        release, gate = self.release, "ConfigurablePreemptions"
        may_have_gate = release.version is None or gate in release.row.gates
        return self.on(gate) or (may_have_gate and not release.shows_gates)

    @cached_property
    def blocks_admission(self) -> bool:
        """Whether a Workload that fits waits until all that hold quota have their pods ready."""
        return self.config.blocks_admission and not self.on("DisableWaitForPodsReady")

    @cached_property
    def newer_by(self) -> float:
        """The seconds by which a victim of equal priority must be newer than its preemptor."""
        return 300.0 if self.on("SchedulerTimestampPreemptionBuffer") else 0.0

    @cached_property
    def device_mappings(self) -> Mapping[str, DeviceClassMapping]:
        """The mapping of each DeviceClass that has one."""
        return {name: each for each in self.config.device_class_mappings for name in each.device_class_names}

    def defaults(self, namespace: str, spec: PodSpec) -> Defaults:
        runtime = self.runtime_classes.get(spec.runtime_class_name)
        if not runtime and namespace not in self._ranges:
            return NO_DEFAULTS
        return Defaults(
            self._ranges.get(namespace, ()),
            runtime.overhead if runtime else {},
            self.on("LimitsBeforeDefaults"),
        )

    def priority(self, workload: Workload) -> int:
        """Return the priority that Kueue compares, with any boost."""
        boost = workload.boost if workload.stated_boost and self.on("PriorityBoost") else 0
        return self.base_priority(workload) + boost

    def base_priority(self, workload: Workload) -> int:
        """Kueue writes the class's value into a Workload; a typed one may name only the class."""
        if workload.priority is not None:
            return workload.priority
        named = self.priority_classes.get(workload.priority_class)
        return named.value if named else 0

    def queued_at(self, workload: Workload) -> float:
        """Return the time by which Workloads are ordered, as `GetQueueOrderTimestamp` does.

        No time means just now.
        """
        moment = workload.created
        evicted = workload.condition("Evicted")
        if evicted and evicted.holds:
            timed_out = evicted.reason == "PodsReadyTimeout"
            by_eviction = self.config.requeues_by_eviction_time or self.on("DisableWaitForPodsReady")
            if evicted.reason == "AdmissionCheck" or (timed_out and by_eviction):
                moment = evicted.last_transition_time
        return moment.timestamp() if moment else float("inf")

    def live_counts(self, workload: Workload) -> dict[str, int]:
        """Return each pod set's count, less the pods that are done and will not run again."""
        counts = {pod_set.name: pod_set.count for pod_set in workload.pod_sets}
        if workload.reclaimable_pods and self.on("ReclaimablePods"):
            for done in workload.reclaimable_pods:
                counts[done.name] = max(0, counts.get(done.name, 0) - done.count)
        return counts

    def quota_request(self, pod: Resources) -> dict[str, int]:
        """Return the quota that one pod is charged, after exclusions and transformations."""
        prefixes = self.config.excluded_prefixes
        kept = {name: value for name, value in pod.items() if not name.startswith(prefixes)}
        if not self.config.transformations:
            return to_amounts(kept)
        charged: dict[str, Fraction | int] = dict(kept)
        made: dict[str, Fraction] = {}
        for rule in {each.input: each for each in self.config.transformations}.values():
            if rule.input not in kept:
                continue
            units = Fraction(kept[rule.input] * kept.get(rule.multiply_by, NANO), NANO * NANO)
            for name, factor in rule.outputs.items():
                made[name] = made.get(name, 0) + units * factor
            if rule.strategy == "Replace":
                del charged[rule.input]
        for name, made_amount in made.items():
            charged[name] = charged.get(name, 0) + max(made_amount, Fraction())
        return to_amounts({name: ceil(value) for name, value in charged.items()})
