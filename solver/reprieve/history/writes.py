"""The writes that one audit event shows: the objects that were stored, or that their bodies are missing."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from reprieve.history.changes import key_of, mapping
from reprieve.history.clouds import TRUNCATED, LoggedEvent, target_at
from reprieve.reading.objects import as_list_item
from reprieve_models.preemption_policies import GROUP, KIND, PLURAL

KUEUE = "kueue.x-k8s.io"
_VERBS = ("create", "update", "patch", "delete", "deletecollection")
_KINDS = {
    (KUEUE, "admissionchecks"): "AdmissionCheck",
    (KUEUE, "clusterqueues"): "ClusterQueue",
    (KUEUE, "cohorts"): "Cohort",
    (KUEUE, "localqueues"): "LocalQueue",
    (KUEUE, "preemptionconfigs"): "PreemptionConfig",
    (KUEUE, "resourceflavors"): "ResourceFlavor",
    (KUEUE, "topologies"): "Topology",
    (KUEUE, "workloadpriorityclasses"): "WorkloadPriorityClass",
    (KUEUE, "workloads"): "Workload",
    (GROUP, PLURAL): KIND,
    ("", "limitranges"): "LimitRange",
    ("", "namespaces"): "Namespace",
    ("", "nodes"): "Node",
    ("", "pods"): "Pod",
    ("apps", "deployments"): "Deployment",
    ("node.k8s.io", "runtimeclasses"): "RuntimeClass",
    ("resource.k8s.io", "deviceclasses"): "DeviceClass",
    ("resource.k8s.io", "resourceclaimtemplates"): "ResourceClaimTemplate",
}


class StoredWrite(NamedTuple):
    """A write that the log shows whole: a new version of an object, or its removal."""

    manifest: Mapping[str, Any]
    is_removal: bool
    is_creation: bool = False
    agent: str = ""


class LostWrite(NamedTuple):
    """A write whose outcome the log does not show."""

    kind: str
    """Empty where no decision reads what was written."""
    key: str | None
    is_delete: bool = False
    is_truncated: bool = False
    """The body was too large. Otherwise the policy leaves it out, or the record is damaged."""


_UNKNOWN = LostWrite("Workload", None)
"""Stands for a record that may have been any write. Most are to Workloads."""


def writes_in(logged: LoggedEvent) -> Iterator[StoredWrite | LostWrite]:
    """Yield nothing for a read, a refused request, a dry run, or a kind that we do not follow."""
    event = dict(list(logged.event.items())[:-1]) if logged.is_cut else logged.event
    if not _may_have_stored(event):
        return
    target = mapping(event.get("objectRef")) or target_at(str(logged.event.get("requestURI")))
    if not target or "verb" not in event:
        yield from [_UNKNOWN] if logged.is_cut or not event else []
        return
    kind = _KINDS.get((str(target.get("apiGroup") or ""), str(target.get("resource"))))
    if not kind or target.get("subresource") not in (None, "", "status"):
        return
    body = mapping(event.get("responseObject"))
    if body.get("kind") == kind:
        yield _stored(body, event)
    elif body.get("kind") == f"{kind}List":
        yield from (_stored(as_list_item(mapping(each), body), event) for each in body.get("items") or ())
    elif body.get("kind") == "Status" and event["verb"] == "delete":
        uid = mapping(body.get("details")).get("uid")
        yield StoredWrite({"kind": kind, "metadata": {**target, "uid": uid}}, is_removal=True)
    elif target.get("apiGroup") in (KUEUE, GROUP):
        is_read = kind == "Workload" or not target.get("subresource")
        is_truncated = logged.is_cut or TRUNCATED in mapping(event.get("annotations"))
        if is_read or is_truncated:
            bodies = (mapping(logged.event.get(name)) for name in ("responseObject", "requestObject"))
            key = key_of(kind, target, *(each.get("metadata") for each in bodies))
            yield LostWrite(kind if is_read else "", key, event["verb"] == "delete", is_truncated)


def _stored(manifest: Mapping[str, Any], event: Mapping[str, Any]) -> StoredWrite:
    verb, metadata = event["verb"], mapping(manifest.get("metadata"))
    lingers = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
    return StoredWrite(
        manifest,
        is_removal=bool(metadata.get("deletionTimestamp") or verb.startswith("delete")) and not lingers,
        is_creation=verb == "create" or mapping(event.get("responseStatus")).get("code") == 201,
        agent=str(event.get("userAgent") or ""),
    )


def _may_have_stored(event: Mapping[str, Any]) -> bool:
    query = str(event.get("requestURI")).partition("?")[2]
    return (
        event.get("verb", "patch") in _VERBS
        and event.get("stage", "ResponseComplete") == "ResponseComplete"
        and str(mapping(event.get("responseStatus")).get("code", 200)).startswith("2")
        and not ("dryRun" in query and "dryRun" in parse_qs(query))
        and not mapping(event.get("requestObject")).get("dryRun")
    )
