"""This module works out what a pod asks of a node, by Kubernetes' rules and in exact billionths."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from reprieve_models.kubernetes import LimitRangeItem, PodSpec, Requirements, Resources


@dataclass(frozen=True)
class Defaults:
    """What a pod gets from its namespace's LimitRanges and from its RuntimeClass."""

    ranges: Sequence[LimitRangeItem] = ()
    overhead: Resources = field(default_factory=dict)
    limits_first: bool = False
    """A limit stands in for a missing request before any range gives one."""

    def complete(self, stated: Requirements | None, scope: str) -> tuple[Resources, Resources]:
        """Return the requests and limits of a Container or a Pod, with what it leaves out."""
        if stated is None and scope == "Pod":
            return {}, {}
        requests, limits = (stated.requests, stated.limits) if stated else ({}, {})
        if self.limits_first:
            requests = limits | requests
        for item in self.ranges:
            if item.type == scope:
                # The API server completes a container range: max stands in for the default limit,
                # and that, or else min, for the default request.
                default = item.max | item.default if scope == "Container" else item.default
                floor = item.min | default if scope == "Container" else {}
                requests, limits = floor | item.default_request | requests, default | limits
        return limits | requests, limits


NO_DEFAULTS = Defaults()


def pod_request(spec: PodSpec, defaults: Defaults = NO_DEFAULTS) -> Resources:
    """Return the most that the pod uses at any moment of its life, with its overhead."""
    sidecars: Resources = {}
    startup: Resources = {}
    for container in spec.init_containers:
        with_sidecars = total([sidecars, defaults.complete(container.resources, "Container")[0]])
        if container.restart_policy == "Always":
            sidecars = with_sidecars
        startup = _larger(startup, with_sidecars)
    main = [defaults.complete(each.resources, "Container")[0] for each in spec.containers]
    whole_pod = {
        name: value
        for name, value in defaults.complete(spec.resources, "Pod")[0].items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }
    peak = _larger(total([sidecars, *main]), startup) | whole_pod
    return total([peak, spec.overhead or defaults.overhead])


def out_of_range(spec: PodSpec, defaults: Defaults) -> str | None:
    """Say how a pod's requests exceed its own limits or leave its namespace's range."""
    containers = [
        defaults.complete(each.resources, "Container") for each in (*spec.init_containers, *spec.containers)
    ]
    for requests, limits in [*containers, defaults.complete(spec.resources, "Pod")]:
        if name := _above(requests, limits):
            return f"requests more {name} than its own limit"
    if not defaults.ranges:
        return None
    stated = {
        "Container": [values for both in containers for values in both],
        "Pod": [pod_request(spec, defaults)],
    }
    for item in defaults.ranges:
        for values in stated.get(item.type, []):
            if name := _above(values, item.max) or _above(item.min, values):
                return f"has {name} outside the namespace's LimitRange for a {item.type}"
    return None


def total(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Add up resource lists."""
    result: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            result[name] = result.get(name, 0) + value
    return result


def _larger(one: Resources, other: Resources) -> Resources:
    return one | {name: max(value, one.get(name, 0)) for name, value in other.items()}


def _above(values: Resources, ceiling: Resources) -> str | None:
    return next((name for name, value in values.items() if value > ceiling.get(name, value)), None)
