"""The reader of YuniKorn's dumps, queue files and facts. They have no `kind`, so their keys identify them."""

import base64
import gzip
import io
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from reprieve.reading import limits
from reprieve.reading.decoding import as_json, invalid, without_nulls
from reprieve.reading.parsing import parse_text
from reprieve.store import Entry
from reprieve_models import InputError
from reprieve_models.record import validated

DUMP, CONFIG, FACTS = "StateDump", "QueueConfig", "Facts"
KINDS = (DUMP, CONFIG, FACTS)
DEFAULTS = "yunikorn-defaults"
"""The ConfigMap that `yunikorn-configs`, or a bare file, is laid over."""

_DUMP_KEYS = {"timestamp", "partitions", "applications", "nodes", "queues"}
_FACT_KEYS = {"allowPreemptSelf", "allowPreemptOther", "quotaTimerExpired", "predicates", "staleReservations"}
_NAMING_KEYS = ("allocationKey", "applicationID", "nodeID", "queuename", "name")


def kind_of(document: object) -> str | None:
    """Say which of YuniKorn's documents this is, if any."""
    if not isinstance(document, Mapping):
        return None
    if "kind" in document:
        return CONFIG if document["kind"] == "ConfigMap" and _holds_queues(document) else None
    if len(found := _DUMP_KEYS & document.keys()) > 1 and found != {"queues", "nodes"}:  # Those are plain.
        return DUMP
    if "partitions" in document:
        return CONFIG
    return FACTS if _FACT_KEYS & document.keys() else None


def identity(document: Mapping[str, Any]) -> tuple[str, str] | None:
    kind = kind_of(document)
    return (kind, _key_of(document)) if kind else None


def entry_of(kind: str, document: Mapping[str, Any], origin: str) -> Entry:
    source, shaped = as_json(document), _shaped(kind, document)
    try:
        # A large dump is parsed again only if it has nulls to drop, as that holds a second copy in memory.
        text = source if shaped is document else as_json(shaped)
        fields = without_nulls(text) if b":null" in text else shaped
        return Entry(kind, validated(_model(kind), fields), source, origin)
    except ValidationError as error:
        name = _culprit(shaped, error.errors()[0]["loc"])
        fault = invalid(error, ("files..", "files.", "facts."))
        raise fault.within(object=name) from error


def _model(kind: str) -> Any:
    """The models are imported late, since every run loads this module and most have no YuniKorn files."""
    from reprieve_models.yunikorn import FactSheet, QueueConfig, StateDump

    return {DUMP: StateDump, CONFIG: QueueConfig, FACTS: FactSheet}[kind]


def _key_of(document: Mapping[str, Any]) -> str:
    return DEFAULTS if _section(document, "metadata").get("name") == DEFAULTS else ""


def _shaped(kind: str, document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a document in the shape of its model."""
    if kind == DUMP:
        return document
    if kind == FACTS:
        return {"facts": document}
    if "kind" not in document:
        return {"files": {"": document}}
    group = _section(document, "data").get("service.policyGroup")
    return {"name": _key_of(document), "policyGroup": group, "files": _queue_files(document)}


def _culprit(document: Any, path: Sequence[str | int]) -> str:
    """Name the innermost pod, application, node or queue on the way to a faulty field."""
    name = ""
    for step in path:
        try:
            document = document[step]
        except (LookupError, TypeError):
            break
        if isinstance(document, Mapping):
            name = next((str(document[key])[:100] for key in _NAMING_KEYS if document.get(key)), name)
    return name


def _section(document: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = document.get(name)
    return section if isinstance(section, Mapping) else {}


def _holds_queues(config_map: Mapping[str, Any]) -> bool:
    if _section(config_map, "metadata").get("name") in ("yunikorn-configs", DEFAULTS):
        return True
    text = _section(config_map, "data").get("queues.yaml")
    return "partitions" in str(text) or "queues.yaml.gz" in _section(config_map, "binaryData")


def _queue_files(config_map: Mapping[str, Any]) -> dict[str, Any]:
    """Return each policy group's file. A gzipped one takes the place of a plain one."""
    files: dict[str, Any] = {}
    for section, suffix in (("data", ".yaml"), ("binaryData", ".yaml.gz")):
        for key, value in _section(config_map, section).items():
            if str(key).endswith(suffix) and value:
                try:
                    found = _parsed(value if section == "data" else _unpacked(value))
                except InputError as error:
                    raise error.within(field=f"{section}.{key}") from error
                files |= {key.removesuffix(suffix): each for each in found}
    return files


def _parsed(text: object) -> list[Any]:
    if not isinstance(text, str):
        raise InputError("expected the file as text; is the `|` missing after the key?")
    found = [each for each in parse_text(text) if each is not None]
    if len(found) > 1:
        raise InputError("expected one document")
    return found


def _unpacked(encoded: object) -> str:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(str(encoded)))) as stream:
            content = stream.read(limits.OBJECT_BYTES + 1)
        text = content.decode() if len(content) <= limits.OBJECT_BYTES else None
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"not gzipped text in base64: {error}") from error
    if text is None:
        raise InputError(f"unpacks past the limit of {limits.OBJECT_BYTES >> 20} MiB")
    return text
