"""This module reads the fields of a status that a write has changed, without the rest of the object."""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

from reprieve.reading.decoding import from_json, model_of, without_nulls
from reprieve.reading.manifests import entries
from reprieve.store import Entry
from reprieve_models import InputError
from reprieve_models.kubernetes import Condition

_LONGEST = 1024
"""The bytes up to which a field of a Workload's status is read alone, and remembered."""
_items_in = Decoder(list[Raw]).decode


def changed_fields(
    kind: str, api_version: str, old: Mapping[str, Raw], new: Mapping[str, Raw]
) -> dict[str, Any] | None:
    """Return the new values of a model's fields, or None if the whole object has to be read.

    That is also how a fault or an unknown field gets its message.
    """
    changed: dict[str, Any] = {}
    try:
        for name in old.keys() | new.keys():
            before, after = old.get(name), new.get(name)
            if before == after:
                continue
            if name == "conditions":
                changed[name] = tuple(map(_condition, map(bytes, _items_in(after or b"[]"))))
            elif kind == "Workload" and max(len(before or b""), len(after or b"")) <= _LONGEST:
                blank = _blank(api_version).model
                if before:
                    changed |= {
                        each: getattr(blank, each) for each in _set_by(api_version, name, bytes(before))
                    }
                if after:
                    changed |= _set_by(api_version, name, bytes(after))
            else:
                return None
    except (DecodeError, InputError):
        return None
    return changed


@lru_cache(maxsize=4096)
def _condition(text: bytes) -> Condition:
    return model_of(Condition, without_nulls(text))


@lru_cache(maxsize=4096)
def _set_by(api_version: str, name: str, text: bytes) -> Mapping[str, Any]:
    """Return the fields of a Workload that one field of its status sets, by reading one with no other."""
    entry, blank = _workload_with(api_version, {name: from_json(text)}), _blank(api_version).model
    if entry.ignored:
        raise InputError(entry.ignored[0])
    values = {each.name: getattr(entry.model, each.name) for each in fields(blank)}
    return {field: value for field, value in values.items() if value != getattr(blank, field)}


@lru_cache(maxsize=8)
def _blank(api_version: str) -> Entry:
    return _workload_with(api_version, {})


def _workload_with(api_version: str, status: Mapping[str, Any]) -> Entry:
    rest = {"metadata": {"name": "blank"}, "spec": {"podSets": [{"template": {"spec": {}}}]}}
    return next(entries([("", {"apiVersion": api_version, "kind": "Workload", **rest, "status": status})]))
