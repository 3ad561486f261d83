"""The settings of the Kueue manager that bear on preemption."""

from dataclasses import field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from reprieve_models.kubernetes import LabelSelector
from reprieve_models.quantities import SignedQuantity
from reprieve_models.record import at, record

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
STRATEGIES: tuple[Strategy, ...] = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


@record
class FairSharing:
    """The `fairSharing` section of the manager's Configuration."""

    enable: bool | None = None
    preemption_strategies: tuple[Strategy, ...] = ()


@record
class WaitForPodsReady:
    """The `waitForPodsReady` section of the manager's Configuration."""

    enable: bool | None = None
    block_admission: bool | None = None
    timestamp: Annotated[Literal["Eviction", "Creation"], at("requeuingStrategy.timestamp")] = "Eviction"


@record
class Transformation:
    """A rule that turns a requested resource into the resources that quota is counted in."""

    input: str
    strategy: Literal["", "Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[str, SignedQuantity] = field(default_factory=dict)


@record
class AdmissionFairSharing:
    """The `admissionFairSharing` section of the manager's Configuration."""

    resource_weights: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = field(default_factory=dict)


@record
class Meter:
    """A counter or a capacity of a DRA driver, by which devices are charged to quota."""

    driver: str = ""


@record
class DeviceSource:
    """One of the `sources` of a device class mapping."""

    counter: Meter | None = None
    capacity: Meter | None = None


@record
class DeviceClassMapping:
    """A quota resource, and the DeviceClasses whose devices are charged to it."""

    name: str
    device_class_names: tuple[str, ...] = ()
    sources: tuple[DeviceSource, ...] = ()


@record
class Configuration:
    """The Kueue manager's own configuration file."""

    api_version: str = "config.kueue.x-k8s.io/v1beta2"
    namespace: str = field(default="kueue-system", compare=False)
    managed_jobs_namespace_selector: LabelSelector | None = None
    fair_sharing: FairSharing | None = None
    wait_for_pods_ready: WaitForPodsReady | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None
    device_class_mappings: Annotated[tuple[DeviceClassMapping, ...], at("resources.deviceClassMappings")] = ()
    excluded_prefixes: Annotated[tuple[str, ...], at("resources.excludeResourcePrefixes")] = ()
    transformations: Annotated[tuple[Transformation, ...], at("resources.transformations")] = ()
    quota_check_strategy: Annotated[
        Literal["BlockUndeclared", "IgnoreUndeclared"], at("resources.quotaCheckStrategy")
    ] = "BlockUndeclared"
    feature_gates: dict[str, bool] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """A cluster has one Configuration, and it has no name."""
        return ""

    def times(self) -> list[datetime]:
        return []

    @property
    def strategies(self) -> tuple[Strategy, ...]:
        """The fair-sharing strategies in order; none when fair sharing is off."""
        if self.fair_sharing is None or not self._switched_on(self.fair_sharing.enable):
            return ()
        return self.fair_sharing.preemption_strategies or STRATEGIES

    @property
    def requeues_by_eviction_time(self) -> bool:
        """Whether a pods-ready time-out moves a Workload to the back of its queue."""
        waiting = self.wait_for_pods_ready
        if waiting is None or not self._switched_on(waiting.enable):
            return True
        return waiting.timestamp == "Eviction"

    @property
    def blocks_admission(self) -> bool:
        """Left out, `blockAdmission` is true in v1beta1 and false in v1beta2."""
        waiting = self.wait_for_pods_ready
        if waiting is None or not self._switched_on(waiting.enable):
            return False
        stated = waiting.block_admission
        return self.api_version.endswith("v1beta1") if stated is None else stated

    def _switched_on(self, enable: bool | None) -> bool:
        """v1beta1 needs `enable: true`; in v1beta2 the section's presence is the switch."""
        return not self.api_version.endswith("v1beta1") if enable is None else enable
