"""Cuts a watched object down to the part that decisions read, so that a change to the rest costs nothing."""

from collections.abc import Mapping
from typing import Any

from reprieve.history.changes import mapping

Manifest = Mapping[str, Any]

_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_CHURN = ("resourceVersion", "managedFields")


def essentials(manifest: Manifest) -> Manifest | None:
    """Return None for an object that is as good as gone. A Workload stays whole: we write it back."""
    kind, status = manifest.get("kind"), mapping(manifest.get("status"))
    if kind == "Workload":
        conditions = map(mapping, status.get("conditions") or ())
        done = any(each.get("type") == "Finished" and each.get("status") == "True" for each in conditions)
        return None if done else manifest
    metadata = {key: value for key, value in mapping(manifest.get("metadata")).items() if key not in _CHURN}
    if kind == "Pod":
        # Without its label, no Workload is made up for a Pod: Kueue makes the real one.
        metadata["labels"] = {k: v for k, v in mapping(metadata.get("labels")).items() if k != _QUEUE_LABEL}
    elif kind in ("ClusterQueue", "Cohort", "LocalQueue", "Deployment"):
        status = _without_usage(kind, status)
    return {**manifest, "metadata": metadata, **({"status": status} if "status" in manifest else {})}


def without_hints(manifest: Manifest) -> Manifest:
    """Drop our own annotations, which tenants write and nobody validates."""
    metadata = mapping(manifest.get("metadata"))
    kept = {k: v for k, v in mapping(metadata.get("annotations")).items() if not k.startswith("reprieve/")}
    bare = {**manifest, "metadata": {**metadata, "annotations": kept}}
    if pod_sets := mapping(manifest.get("spec")).get("podSets"):
        bare["spec"] = {**manifest["spec"], "podSets": [_pod_set_without_hints(each) for each in pod_sets]}
    return bare


def _pod_set_without_hints(pod_set: Manifest) -> Manifest:
    return {**pod_set, "template": without_hints(mapping(pod_set.get("template")))}


def _without_usage(kind: str, status: Manifest) -> Manifest:
    """A share's value changes with every admission. That there is one shows that fair sharing is on."""
    kept = {"conditions": status["conditions"]} if status.get("conditions") and kind != "Deployment" else {}
    if (quotas := status.get("effectiveQuotas")) is not None:
        kept["effectiveQuotas"] = quotas
    if shares := status.get("fairSharing"):
        kept["fairSharing"] = shares if kind == "LocalQueue" else {"weightedShare": 0}
    return kept
