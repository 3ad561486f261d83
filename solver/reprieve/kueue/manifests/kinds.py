"""The kinds that we read for Kueue, and the validation of one manifest as the model of its kind."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.kueue.manifests import openshift
from reprieve.kueue.manifests.pruning import pruned
from reprieve.reading.decoding import model_of, text_and_fields
from reprieve.reading.manifests import Manifest
from reprieve.reading.objects import api_objects
from reprieve.reading.parsing import parse_text
from reprieve.store import Entry, Model, Unnamed
from reprieve_models import InputError, devices, kubernetes, preemption_policies, queues, releases
from reprieve_models.configuration import Configuration
from reprieve_models.job_kinds import JOB_MODELS, as_job
from reprieve_models.preemption_configs import PreemptionConfig
from reprieve_models.workloads import PLAIN, Workload

_KUEUE = "kueue.x-k8s.io"
_CONFIG = "config.kueue.x-k8s.io"
_KUEUE_VERSIONS = ("v1alpha1", "v1beta1", "v1beta2")
_KINDS: dict[str, tuple[str, type[Model]]] = {
    "AdmissionCheck": (_KUEUE, queues.AdmissionCheck),
    "AssumedCosts": ("reprieve.dev", preemption_policies.AssumedCosts),
    "ClusterQueue": (_KUEUE, queues.ClusterQueue),
    "Cohort": (_KUEUE, queues.Cohort),
    "Configuration": (_CONFIG, Configuration),
    "DeviceClass": ("resource.k8s.io", devices.DeviceClass),
    "KueueRelease": ("reprieve.dev", releases.KueueRelease),
    "LimitRange": ("", kubernetes.LimitRange),
    "LocalQueue": (_KUEUE, queues.LocalQueue),
    "MultiKueueConfig": (_KUEUE, kubernetes.Object),
    "Namespace": ("", kubernetes.Namespace),
    "Node": ("", kubernetes.Node),
    "Pod": ("", kubernetes.Pod),
    "PreemptionConfig": (_KUEUE, PreemptionConfig),
    "PreemptionPolicy": (preemption_policies.GROUP, preemption_policies.PreemptionPolicy),
    "PriorityClass": ("scheduling.k8s.io", kubernetes.PriorityClass),
    "ProvisioningRequestConfig": (_KUEUE, kubernetes.Object),
    "ResourceClaimTemplate": ("resource.k8s.io", devices.ResourceClaimTemplate),
    "ResourceFlavor": (_KUEUE, queues.ResourceFlavor),
    "RuntimeClass": ("node.k8s.io", kubernetes.RuntimeClass),
    "Topology": (_KUEUE, queues.Topology),
    "Workload": (_KUEUE, Workload),
    "WorkloadPriorityClass": (_KUEUE, kubernetes.PriorityClass),
}
"""The API group and the model of each kind, apart from jobs."""
MODELS: dict[str, Any] = {kind: model for kind, (_, model) in (_KINDS | JOB_MODELS).items()}
_MANAGER = "KueueManager"
MODELS[_MANAGER] = releases.Manager


def identity(manifest: Manifest) -> tuple[str, str]:
    """Return the kind and the key under which a manifest is stored."""
    kind = _MANAGER if releases.is_manager(manifest) else str(manifest.get("kind"))
    metadata = manifest.get("metadata")
    if kind == "Configuration" or not isinstance(metadata, Mapping):
        return kind, ""
    name = str(metadata.get("name") or metadata.get("generateName") or "")
    if kind == "Workload" and metadata.get("namespace") == PLAIN:
        return kind, name
    if kind in MODELS and issubclass(MODELS[kind], kubernetes.Namespaced):
        return kind, f"{metadata.get('namespace') or 'default'}/{name}"
    return kind, name


def entries_of(manifest: Manifest, origin: str, with_jobs: bool) -> list[Entry]:
    """Return what is stored of a manifest, which is nothing for a kind that we do not read."""
    kind = str(manifest.get("kind"))
    if kind in _KINDS and _is_ours(manifest, _KINDS[kind][0]):
        return [_entry(kind, manifest, origin)]
    if kind == "ConfigMap":
        embedded = _embedded_configurations(manifest)
        return [_entry("Configuration", each, origin) for each in embedded if _is_ours(each, _CONFIG)]
    if kind == "Kueue" and _is_ours(manifest, openshift.GROUP):
        fields, ignored = pruned(kind, text_and_fields(manifest)[1])
        return [_entry("Configuration", openshift.configuration_of(fields), origin)._replace(ignored=ignored)]
    if releases.is_manager(manifest):
        return [_entry(_MANAGER, manifest, origin)]
    if kind not in MODELS and (meant := _meant(str(manifest.get("apiVersion")), kind[:100])):
        raise InputError(f"there is no such kind{did_you_mean([meant])}", field="kind")
    if with_jobs and (job := as_job(manifest)) and _is_ours(job, JOB_MODELS[job["kind"]][0]):
        return [_entry(job["kind"], job, origin)]
    return []


def _entry(kind: str, manifest: Manifest, origin: str) -> Entry:
    source, fields = text_and_fields(manifest)
    for section in ("metadata", "spec", "status"):
        if not isinstance(fields.get(section) or {}, dict):
            raise InputError("expected a mapping", field=section)
    metadata = fields.get("metadata") or {}
    is_unnamed = metadata.get("generateName") and not metadata.get("name")
    if is_unnamed:
        fields = fields | {"metadata": metadata | {"name": metadata["generateName"]}}
    fields, ignored = pruned(kind, fields)
    return (Unnamed if is_unnamed else Entry)(kind, model_of(MODELS[kind], fields), source, origin, ignored)


@lru_cache(maxsize=1024)
def _meant(api_version: str, kind: str) -> str | None:
    """Return the kind that this one misspells. Like other projects' kinds, it would be skipped silently."""
    group = api_version.rpartition("/")[0]
    known = [name for name, (own, _) in (_KINDS | JOB_MODELS).items() if own == group]
    known += ["Kueue"] if group == openshift.GROUP else []
    return next(iter(near_names(normalize("NFKC", kind).lower(), known, likeness=0.85)), None)


def _is_ours(manifest: Manifest, expected_group: str) -> bool:
    """Check the API group, since other projects have kinds named Workload, Node and Configuration too."""
    if not manifest.get("apiVersion"):
        raise InputError("this field is missing", field="apiVersion")
    group, _, version = str(manifest["apiVersion"]).rpartition("/")
    if group != expected_group:
        if "kueue" in group or "reprieve" in f"{group}{version}" or version in (_KUEUE, _CONFIG):
            raise InputError(f"{manifest['apiVersion']} does not have this kind", field="apiVersion")
        return False
    if group in (_KUEUE, _CONFIG) and version not in _KUEUE_VERSIONS:
        raise InputError(f"{version} is not known; use v1beta1 or v1beta2", field="apiVersion")
    if manifest["kind"] == preemption_policies.KIND and version != preemption_policies.VERSION:
        raise InputError(f"{version} is not known; use {preemption_policies.VERSION}", field="apiVersion")
    return True


def _embedded_configurations(config_map: Manifest) -> Iterator[Manifest]:
    data = config_map.get("data")
    for key, text in data.items() if isinstance(data, Mapping) else ():
        if isinstance(text, str) and _CONFIG in text and str(key).endswith((".yaml", ".yml")):
            try:
                found = list(api_objects(parse_text(text)))
            except InputError as error:
                raise error.within(field=f"data.{key}") from error
            yield from (each for each in found if each["kind"] == "Configuration")
