"""Cuts manifests down to the fields that scheduling reads.

The fields to keep are listed by name, so one that Kubernetes adds later is never leaked.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from reprieve.history.changes import mapping

_METADATA = (
    "name",
    "generateName",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "labels",
)
_ANNOTATIONS = ("kueue.x-k8s.io/", "reprieve/")
_CONTAINER = ("name", "resources", "restartPolicy")
_POD = (
    "resources",
    "overhead",
    "runtimeClassName",
    "priorityClassName",
    "nodeName",
    "nodeSelector",
    "affinity",
    "tolerations",
    "resourceClaims",
    "activeDeadlineSeconds",
)
_OWNER = ("apiVersion", "kind", "name", "uid")
_CONDITION = ("type", "status", "reason", "lastTransitionTime")


def slim(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy without environments, commands, images, volumes and foreign annotations."""
    kept = {**manifest, "metadata": _metadata(mapping(manifest.get("metadata")))}
    spec, status = mapping(manifest.get("spec")), mapping(manifest.get("status"))
    match manifest.get("kind"):
        case "Workload":
            kept["spec"] = {**spec, "podSets": _each(spec, "podSets", _pod_set)}
        case "Pod":
            kept |= {"spec": _pod(spec), "status": _status(status, "phase")}
        case "Deployment":
            pod = mapping(mapping(spec.get("template")).get("spec"))
            template = {"spec": {"containers": _each(pod, "containers", _manager_container)}}
            kept |= {"spec": _only(spec, "replicas") | {"template": template}, "status": {}}
        case "Node":
            kept["status"] = _status(status, "allocatable", "capacity")
    return kept


def _metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """`managedFields` spells out the names of variables, so only its newest time stays."""
    times = _each(metadata, "managedFields", lambda each: str(each.get("time") or ""))
    extras = {
        "annotations": _annotations(metadata),
        "ownerReferences": _each(metadata, "ownerReferences", lambda each: _only(each, *_OWNER)),
        "managedFields": [{"time": max(times)}] if any(times) else [],
    }
    return _only(metadata, *_METADATA) | {name: value for name, value in extras.items() if value}


def _annotations(metadata: Mapping[str, Any]) -> dict[str, Any]:
    annotations = mapping(metadata.get("annotations")).items()
    return {key: value for key, value in annotations if key.startswith(_ANNOTATIONS)}


def _pod_set(pod_set: Mapping[str, Any]) -> dict[str, Any]:
    template = mapping(pod_set.get("template"))
    given = mapping(template.get("metadata"))
    marks = {"labels": given.get("labels"), "annotations": _annotations(given)}
    kept = {name: value for name, value in marks.items() if value}
    metadata = {"metadata": kept} if kept else {}
    return {**pod_set, "template": metadata | {"spec": _pod(mapping(template.get("spec")))}}


def _pod(spec: Mapping[str, Any]) -> dict[str, Any]:
    lists = [name for name in ("containers", "initContainers") if spec.get(name)]
    containers = {name: _each(spec, name, lambda each: _only(each, *_CONTAINER)) for name in lists}
    return containers | _only(spec, *_POD)


def _manager_container(container: Mapping[str, Any]) -> dict[str, Any]:
    """The image shows Kueue's version. Of its command line, only the feature gates stay."""
    words = [str(each) for name in ("command", "args") for each in container.get(name) or ()]
    flags = [
        word
        for before, word in pairwise(["", *words])
        if "feature-gates" in (before.lstrip("-"), word.lstrip("-").partition("=")[0])
    ]
    return _only(container, "name", "image") | {"args": flags}


def _condition(condition: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the message of every condition but kube-scheduler's."""
    message = ["message"] if condition.get("type") == "PodScheduled" else []
    return _only(condition, *_CONDITION, *message)


def _status(status: Mapping[str, Any], *names: str) -> dict[str, Any]:
    conditions = _each(status, "conditions", _condition)
    return _only(status, *names) | ({"conditions": conditions} if conditions else {})


def _each(fields: Mapping[str, Any], name: str, change: Callable[[Mapping[str, Any]], Any]) -> list[Any]:
    return [change(mapping(each)) for each in fields.get(name) or ()]


def _only(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}
