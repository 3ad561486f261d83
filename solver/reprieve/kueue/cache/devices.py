"""This module charges quota for a pod's DRA devices, and finds the claims that Kueue refuses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.placement.requests import pod_request
from reprieve_models import Notice
from reprieve_models.devices import DeviceClass, DeviceRequest, ResourceClaimTemplate
from reprieve_models.kubernetes import Resources
from reprieve_models.quantities import NANO, to_amounts
from reprieve_models.workloads import PodSet, Workload

_KUBECTL = "`kubectl get deviceclasses,resourceclaimtemplates -A -o yaml`"


@dataclass(eq=False, repr=False)
class _Charge:
    """What the devices of one pod come to."""

    added: Counter[str] = field(default_factory=Counter)
    renamed: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    """What the charge depends on, and the input does not show. Kueue's own figure is then better."""
    assumptions: list[str] = field(default_factory=list)


def with_devices(
    snapshot: Snapshot, workload: Workload, pod_set: PodSet, pod: Resources, charged: dict[str, int]
) -> dict[str, int]:
    """Return the quota that one pod is charged, given what it would be without devices."""
    if not _may_have_devices(snapshot, workload, pod_set):
        return charged
    charge = _charge(snapshot, workload, pod_set, pod)
    if charge.lacks and (recorded := _recorded(snapshot, workload, pod_set)) is not None:
        return recorded
    kept = {name: amount for name, amount in charged.items() if name not in charge.renamed}
    added = to_amounts({name: devices * NANO for name, devices in charge.added.items()})
    return kept | {name: kept.get(name, 0) + amount for name, amount in added.items()}


def device_refusal(snapshot: Snapshot, workload: Workload) -> Notice | None:
    """Return why Kueue calls the Workload's devices inadmissible."""
    for pod_set, charge in _charges(snapshot, workload):
        if charge.refusals and not (charge.lacks and _recorded(snapshot, workload, pod_set) is not None):
            supply = f" If the cluster differs, give {charge.lacks[0]}." if charge.lacks else ""
            message = f"Pod set {pod_set.name} {charge.refusals[0]}, so Kueue does not try the Workload."
            return Notice(code="device-claim", message=message + supply)
    return None


def device_doubts(snapshot: Snapshot, workload: Workload) -> Iterator[str]:
    """Say what was assumed about each pod set's devices."""
    for pod_set, charge in _charges(snapshot, workload):
        if charge.lacks:
            known = _recorded(snapshot, workload, pod_set) is not None
            taken = (
                "Kueue's last figure in status.resourceRequests was taken"
                if known
                else "It was left out. The Workload's status.resourceRequests would show it too"
            )
            yield f"What pod set {pod_set.name} is charged for devices depends on {charge.lacks[0]}. {taken}."
        yield from dict.fromkeys(charge.assumptions)


def uses_dra(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether it claims devices, or requests an extended resource that a DeviceClass backs."""
    classes = snapshot.store.models("DeviceClass", DeviceClass).values()
    backed = {each.extended_resource_name for each in classes}
    specs = [each.spec for each in workload.pod_sets]
    pods = (pod_request(each, snapshot.settings.defaults(workload.namespace, each)) for each in specs)
    return any(each.resource_claims for each in specs) or not all(map(backed.isdisjoint, pods))


def _may_have_devices(snapshot: Snapshot, workload: Workload, pod_set: PodSet) -> bool:
    settings = snapshot.settings
    unmapped = settings.assumed and workload.resource_requests
    return bool(pod_set.spec.resource_claims or settings.device_mappings or unmapped)


def _charges(snapshot: Snapshot, workload: Workload) -> Iterator[tuple[PodSet, _Charge]]:
    for pod_set in workload.pod_sets:
        if _may_have_devices(snapshot, workload, pod_set):
            pod = pod_request(pod_set.spec, snapshot.settings.defaults(workload.namespace, pod_set.spec))
            yield pod_set, _charge(snapshot, workload, pod_set, pod)


def _recorded(snapshot: Snapshot, workload: Workload, pod_set: PodSet) -> dict[str, int] | None:
    """Return what Kueue last worked out for one pod."""
    pods = max(snapshot.settings.live_counts(workload)[pod_set.name], 1)
    for each in workload.resource_requests:
        if each.name == pod_set.name:
            return {name: amount // pods for name, amount in to_amounts(each.resources).items()}
    return None


def _charge(snapshot: Snapshot, workload: Workload, pod_set: PodSet, pod: Resources) -> _Charge:
    charge, settings = _Charge(), snapshot.settings
    if not settings.on("KueueDRAIntegration"):
        if pod_set.spec.resource_claims and settings.on("KueueDRARejectWorkloadsWhenDRADisabled"):
            charge.refusals.append("has resourceClaims while the gate KueueDRAIntegration is off")
        return charge
    for claim in pod_set.spec.resource_claims:
        name = f"{workload.namespace}/{claim.resource_claim_template_name}"
        if claim.resource_claim_name:
            charge.refusals.append(f"names the ResourceClaim {claim.resource_claim_name}, not a template")
        elif template := snapshot.store.get("ResourceClaimTemplate", name, ResourceClaimTemplate):
            for request in template.requests:
                _add_request(snapshot, charge, request, name)
        elif claim.resource_claim_template_name:
            charge.refusals.append(f"needs the ResourceClaimTemplate {name}, which is not in the input")
            charge.lacks.append(f"the ResourceClaimTemplate {name} ({_KUBECTL})")
    if settings.device_mappings and settings.on("KueueDRAIntegrationExtendedResource"):
        _add_extended(snapshot, charge, pod)
    elif settings.assumed and (recorded := _recorded(snapshot, workload, pod_set)):
        unlisted = [name for name in pod.keys() - recorded.keys() if pod[name] and _is_extended(name)]
        if unlisted and recorded.keys() - pod.keys():
            charge.lacks.append(f"the manager's Configuration, as Kueue has renamed {min(unlisted)}")
    return charge


def _add_request(snapshot: Snapshot, charge: _Charge, request: DeviceRequest, template: str) -> None:
    settings, name = snapshot.settings, request.device_class_name
    unsupported = {
        "firstAvailable": bool(request.first_available),
        "adminAccess": request.admin_access,
        f"allocationMode: {request.allocation_mode}": request.allocation_mode != "ExactCount",
    }
    if used := [what for what, is_used in unsupported.items() if is_used]:
        charge.refusals.append(f"claims devices with {used[0]} (in {template}), which Kueue cannot count")
    elif name and name not in settings.device_mappings:
        charge.refusals.append(f"claims the DeviceClass {name}, which deviceClassMappings does not map")
        if settings.assumed:
            charge.lacks.append("deviceClassMappings in the manager's Configuration")
    elif name and _is_metered(snapshot, name):
        charge.lacks.append(f"the counters or capacity that ResourceSlices give {name}, which are not read")
    elif name:
        charge.added[settings.device_mappings[name].name] += request.count
        if request.selectors:
            charge.assumptions.append(f"Assumed that enough devices match the selectors of {template}.")


def _add_extended(snapshot: Snapshot, charge: _Charge, pod: Resources) -> None:
    """An extended resource that a mapped class backs is charged under that mapping's name."""
    mappings = snapshot.settings.device_mappings
    extended = [name for name, amount in pod.items() if amount > 0 and _is_extended(name)]
    classes = snapshot.store.models("DeviceClass", DeviceClass) if extended else {}
    if extended and not classes:
        charge.lacks.append(f"whether a DeviceClass backs {extended[0]} ({_KUBECTL})")
    for resource in extended:
        backing = _newest(classes, resource)
        if backing in mappings and _is_metered(snapshot, backing):
            charge.refusals.append(
                f"requests {resource}, whose DeviceClass {backing} needs a claim to be counted"
            )
        elif backing in mappings:
            charge.renamed.append(resource)
            charge.added[mappings[backing].name] += -(-pod[resource] // NANO)


def _newest(classes: Mapping[str, DeviceClass], resource: str) -> str:
    backing = [each for each in classes.values() if each.extended_resource_name == resource]
    ranked = ((-each.created.timestamp() if each.created else 0.0, each.name) for each in backing)
    return min(ranked, default=(0.0, ""))[1]


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _is_metered(snapshot: Snapshot, device_class: str) -> bool:
    """Whether a class is charged by what its devices consume, not by their number."""
    on = snapshot.settings.on
    return any(
        (each.counter is not None and on("KueueDRAIntegrationPartitionableDevices"))
        or (each.capacity is not None and on("KueueDRAIntegrationConsumableCapacity"))
        for each in snapshot.settings.device_mappings[device_class].sources
    )
