"""Kueue's settings as its installers keep them: Helm's values, and the object of OpenShift's operator."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from reprieve_models.job_kinds import JOB_KINDS
from reprieve_models.record import at, record

CONFIGURATION = "managerConfig.controllerManagerConfigYaml"
GATES = "controllerManager.featureGates"
REPOSITORY = "controllerManager.manager.image.repository"
TAG = "controllerManager.manager.image.tag"
"""The paths of what we read in the chart's values."""

_RENAMED = {"Job": "BatchJob", "JAXJob": "JaxJob"}
_INTEGRATIONS = {"Pod": "pod"} | {
    _RENAMED.get(kind, kind): each.integration for kind, each in JOB_KINDS.items() if kind != "CronJob"
}
"""Kueue's name for each of OpenShift's frameworks."""


@record
class Gate:
    """One of the feature gates in the chart's values."""

    name: str
    enabled: bool


@record
class ChartValues:
    """The values of Kueue's Helm chart that bear on scheduling."""

    repository: Annotated[str, at(REPOSITORY)] = ""
    tag: Annotated[str, at(TAG)] = ""
    gates: Annotated[tuple[Gate, ...], at(GATES)] = ()
    configuration: Annotated[str, at(CONFIGURATION)] = ""


def _integration(framework: str) -> str:
    if framework not in _INTEGRATIONS:
        raise ValueError(f"{framework[:60]!r} is none of {', '.join(sorted(_INTEGRATIONS))}")
    return _INTEGRATIONS[framework]


@record
class ResourceWeight:
    """The weight of one resource in admission fair sharing."""

    name: str
    weight: float


@record
class OperatorConfig:
    """The `spec.config` of OpenShift's `Kueue` object."""

    frameworks: Annotated[
        tuple[Annotated[str, AfterValidator(_integration)], ...], at("integrations.frameworks")
    ] = ()
    external: Annotated[
        tuple[Any, ...], at("integrations.externalFrameworks", "multiKueue.externalFrameworks")
    ] = ()
    preemption_policy: Annotated[
        Literal["", "Classical", "FairSharing"], at("preemption.preemptionPolicy")
    ] = ""
    gangs: Annotated[Literal["", "ByWorkload", "ByWorkloadDefaults", "None"], at("gangScheduling.policy")] = (
        ""
    )
    admission: Annotated[Literal["", "Parallel", "Sequential"], at("gangScheduling.byWorkload.admission")] = (
        ""
    )
    timestamp: Annotated[
        Literal["Eviction", "Creation"], at("gangScheduling.byWorkload.requeuingStrategy.timeReference")
    ] = "Eviction"
    usage: Annotated[Literal["", "Default", "Custom"], at("admissionFairSharing.configuration")] = ""
    weights: Annotated[tuple[ResourceWeight, ...], at("admissionFairSharing.custom.resourceWeights")] = ()
    resources: dict[str, Any] | None = None


@record
class OpenShiftKueue:
    """The object from which OpenShift's operator makes Kueue's Configuration."""

    config: Annotated[OperatorConfig, at("spec.config")]
