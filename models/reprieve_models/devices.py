"""The objects of dynamic resource allocation that decide what a pod is charged."""

from typing import Annotated

from pydantic import Field

from reprieve_models.kubernetes import Namespaced, Object
from reprieve_models.record import at, record


@record
class DeviceSelector:
    """A CEL expression that narrows the devices of a request."""

    expression: Annotated[str, at("cel.expression")] = ""


@record
class DeviceClass(Object):
    """A Kubernetes DeviceClass, with the extended resource that it stands for."""

    extended_resource_name: Annotated[str, at("spec.extendedResourceName")] = ""


@record
class DeviceAlternative:
    """One of the choices in a device request's `firstAvailable` list."""

    device_class_name: str = ""


def _exactly(name: str) -> object:
    """Before `resource.k8s.io/v1beta2`, these fields stood in the request itself."""
    return at(f"exactly.{name}", name)


@record
class DeviceRequest:
    """A request for devices in a ResourceClaimTemplate."""

    device_class_name: Annotated[str, _exactly("deviceClassName")] = ""
    allocation_mode: Annotated[str, _exactly("allocationMode")] = "ExactCount"
    count: Annotated[int, Field(ge=0, lt=2**63), _exactly("count")] = 1
    admin_access: Annotated[bool, _exactly("adminAccess")] = False
    selectors: Annotated[tuple[DeviceSelector, ...], _exactly("selectors")] = ()
    first_available: tuple[DeviceAlternative, ...] = ()


@record
class ResourceClaimTemplate(Namespaced):
    """A Kubernetes ResourceClaimTemplate: the devices that each pod claims."""

    requests: Annotated[tuple[DeviceRequest, ...], at("spec.spec.devices.requests")] = ()
