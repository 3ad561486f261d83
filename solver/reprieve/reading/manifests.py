"""API objects to validated models, with messages that name the file, the object and the field."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import msgspec
from pydantic import ValidationError

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.reading import schemas
from reprieve.reading.decoding import Decoded, as_json, decoder_of, invalid
from reprieve.reading.encoded import Encoded, decoded
from reprieve.reading.foreign import claim
from reprieve.reading.objects import api_objects
from reprieve.reading.parsing import parse_text
from reprieve.store import Entry, Model, Unnamed
from reprieve_models import InputError, devices, kubernetes, queues, releases
from reprieve_models.configuration import Configuration
from reprieve_models.job_kinds import JOB_MODELS, as_job
from reprieve_models.workloads import Workload

_Manifest = Mapping[str, Any]
_KUEUE = "kueue.x-k8s.io"
_CONFIG = "config.kueue.x-k8s.io"
_KUEUE_VERSIONS = ("v1alpha1", "v1beta1", "v1beta2")
_KINDS: dict[str, tuple[str, type[Model]]] = {
    "AdmissionCheck": (_KUEUE, queues.AdmissionCheck),
    "ClusterQueue": (_KUEUE, queues.ClusterQueue),
    "Cohort": (_KUEUE, queues.Cohort),
    "Configuration": (_CONFIG, Configuration),
    "DeviceClass": ("resource.k8s.io", devices.DeviceClass),
    "KueueRelease": ("reprieve.dev", releases.KueueRelease),
    "LimitRange": ("", kubernetes.LimitRange),
    "LocalQueue": (_KUEUE, queues.LocalQueue),
    "Namespace": ("", kubernetes.Namespace),
    "Node": ("", kubernetes.Node),
    "Pod": ("", kubernetes.Pod),
    "PriorityClass": ("scheduling.k8s.io", kubernetes.PriorityClass),
    "ResourceClaimTemplate": ("resource.k8s.io", devices.ResourceClaimTemplate),
    "ResourceFlavor": (_KUEUE, queues.ResourceFlavor),
    "RuntimeClass": ("node.k8s.io", kubernetes.RuntimeClass),
    "Topology": (_KUEUE, queues.Topology),
    "Workload": (_KUEUE, Workload),
    "WorkloadPriorityClass": (_KUEUE, kubernetes.PriorityClass),
}
MODELS: dict[str, Any] = {kind: model for kind, (_, model) in (_KINDS | JOB_MODELS).items()}
_MANAGER = "KueueManager"
MODELS[_MANAGER] = releases.Manager


def entries(documents: Iterable[tuple[str, Any]], *, with_jobs: bool = False) -> Iterator[Entry]:
    """Yield an entry for each object of a kind that we read. Each document comes with its origin."""
    for origin, document in documents:
        try:
            if type(document) is Encoded and _is_plain(document.api_version, document.kind):
                yield _entry(document, origin)
                continue
            document = decoded(document)
            for part in document if isinstance(document, list | tuple) else [document]:
                for manifest in [part] if claim(part) else api_objects(part):
                    yield from _entries_of(manifest, origin, with_jobs)
        except InputError as error:
            raise error.within(file=origin) from error


def identity(manifest: Mapping[str, Any]) -> tuple[str, str]:
    """Return the kind and the key under which a manifest is stored."""
    if claimed := claim(manifest):
        return claimed[1:]
    kind, metadata = str(manifest.get("kind")), manifest.get("metadata")
    if releases.is_manager(manifest):
        kind = _MANAGER
    if kind == "Configuration" or not isinstance(metadata, Mapping):
        return kind, ""
    name = str(metadata.get("name") or metadata.get("generateName") or "")
    if kind in MODELS and issubclass(MODELS[kind], kubernetes.Namespaced):
        return kind, f"{metadata.get('namespace') or 'default'}/{name}"
    return kind, name


def _entries_of(manifest: Mapping[str, Any], origin: str, with_jobs: bool = False) -> Iterator[Entry]:
    kind = str(manifest.get("kind"))
    try:
        if claimed := claim(manifest):
            yield claimed[0].entry(claimed[1], manifest, origin)
            return
        if kind == "ConfigMap":
            for embedded in _embedded_configurations(manifest):
                yield from _entries_of(embedded, origin)
            return
        if (stored := _as_stored(manifest, kind, with_jobs)) is None:
            return
        encoded = Encoded(str(manifest.get("apiVersion")), stored[0], as_json(stored[1]))
    except InputError as error:
        raise _about(manifest, error) from error
    yield _entry(encoded, origin)


def _about(manifest: Mapping[str, Any], error: InputError) -> InputError:
    return error.within(object=" ".join(identity(manifest)).strip())


def _as_stored(manifest: _Manifest, kind: str, with_jobs: bool) -> tuple[str, _Manifest] | None:
    """Return the kind and the manifest to keep, or None for an object that we do not read."""
    if releases.is_manager(manifest):
        return _MANAGER, manifest
    if kind in _KINDS and _is_ours(manifest, _KINDS[kind][0]):
        return kind, manifest
    if kind not in MODELS and (meant := _meant(str(manifest.get("apiVersion")), kind[:100])):
        raise InputError(f"there is no such kind{did_you_mean([meant])}", field="kind")
    if with_jobs and (job := as_job(manifest)) and _is_ours(job, JOB_MODELS[job["kind"]][0]):
        return job["kind"], job
    return None


@lru_cache(maxsize=1024)
def _is_plain(api_version: str, kind: str) -> bool:
    """Whether these two alone say that an object is read, and as what."""
    with suppress(InputError):
        return kind in _KINDS and _is_ours({"apiVersion": api_version}, _KINDS[kind][0])
    return False


@lru_cache(maxsize=1024)
def _meant(api_version: str, kind: str) -> str | None:
    """A misspelt kind would otherwise be passed over in silence, as other projects' kinds are."""
    group = api_version.rpartition("/")[0]
    known = [name for name, (own, _) in (_KINDS | JOB_MODELS).items() if own == group]
    return next(iter(near_names(normalize("NFKC", kind).lower(), known, likeness=0.85)), None)


def _is_ours(manifest: Mapping[str, Any], expected_group: str) -> bool:
    """Other projects have kinds named Workload, Node and Configuration too."""
    if not manifest.get("apiVersion"):
        raise InputError("this field is missing", field="apiVersion")
    group, _, version = str(manifest["apiVersion"]).rpartition("/")
    if group != expected_group:
        if "kueue" in group or version in (_KUEUE, _CONFIG):
            raise InputError(f"{manifest['apiVersion']} does not have this kind", field="apiVersion")
        return False
    if group in (_KUEUE, _CONFIG) and version not in _KUEUE_VERSIONS:
        raise InputError(f"{version} is not known; use v1beta1 or v1beta2", field="apiVersion")
    return True


def _embedded_configurations(config_map: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    data = config_map.get("data")
    for key, text in data.items() if isinstance(data, Mapping) else ():
        if isinstance(text, str) and _CONFIG in text and str(key).endswith((".yaml", ".yml")):
            try:
                found = list(api_objects(parse_text(text)))
            except InputError as error:
                raise error.within(field=f"data.{key}") from error
            yield from (each for each in found if each["kind"] == "Configuration")


class _Names(msgspec.Struct, rename="camel"):
    name: Any = None
    generate_name: Any = None


class _Named(msgspec.Struct):
    metadata: _Names


def _entry(encoded: Encoded, origin: str) -> Entry:
    kind, text = encoded.kind, encoded.source
    is_unnamed = b"generateName" in text and _is_unnamed(text)
    if is_unnamed:
        manifest = encoded.decoded()
        manifest["metadata"]["name"] = manifest["metadata"]["generateName"]
        text = as_json(manifest)
    try:
        model, ignored = _decoder(kind, encoded.api_version)(text)
    except InputError as error:
        raise _about(encoded.decoded(), error) from error
    return (Unnamed if is_unnamed else Entry)._make((kind, model, encoded.source, origin, ignored))


@lru_cache(maxsize=1024)
def _decoder(kind: str, api_version: str) -> Callable[[bytes], Decoded]:
    version = api_version.rpartition("/")[2]
    return decoder_of(MODELS[kind], schemas.Schema(kind, version) if kind in schemas.KINDS else None)


def _is_unnamed(source: bytes) -> bool:
    with suppress(msgspec.DecodeError):
        names = msgspec.json.decode(source, type=_Named).metadata
        return bool(names.generate_name) and not names.name
    return False


def describe(error: ValidationError) -> str:
    return str(invalid(error))
