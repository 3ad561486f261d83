"""Conversion between a manifest, its JSON text and its model, with pydantic's errors in plain words."""

import json
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, TypeVar

import msgspec
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from reprieve_models import InputError
from reprieve_models.record import validated

FieldPath = tuple[str | int, ...]
_T = TypeVar("_T")
_SHAPES = {"dataclass_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list"}

from_json = msgspec.json.Decoder(float_hook=str).decode
"""Parses JSON. A fraction stays text, so that a quantity such as 0.1 is read exactly."""


class Parsed(dict[str, Any]):
    """A manifest from a JSON file, with its compact text. It must not be changed, or the two would differ."""

    __slots__ = ("source",)
    source: bytes


def parsed(source: bytes) -> Parsed:
    """Parse the JSON of one manifest, and keep its text without the spaces."""
    manifest = Parsed(from_json(source))
    manifest.source = msgspec.json.format(source, indent=-1)
    return manifest


def text_and_fields(manifest: Mapping[str, Any]) -> tuple[bytes, Any]:
    """Return a manifest's JSON, and its fields that are not null, sharing nothing with a caller's objects."""
    if type(manifest) is Parsed and b":null" not in manifest.source:
        return manifest.source, manifest
    source = as_json(manifest)
    return source, without_nulls(source)


def as_json(manifest: Mapping[str, Any]) -> bytes:
    try:
        return to_json(manifest, inf_nan_mode="strings")
    except (PydanticSerializationError, RecursionError) as error:
        raise InputError(f"not plain JSON data: {error}") from error


def without_nulls(source: bytes) -> Any:
    """Parse JSON and leave out its null fields, which an API server treats as absent."""
    if b":null" in source:
        return json.loads(source, parse_float=str, object_hook=set_fields)
    return from_json(source)


def set_fields(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that are not null."""
    return {key: value for key, value in mapping.items() if value is not None}


def model_of(model: type[_T], fields: object, place: str = "") -> _T:
    """Validate a manifest, or the part of one at `place`. A fault is an `InputError` that names the field."""
    try:
        return validated(model, fields)
    except ValidationError as error:
        raise invalid(error, place=place) from error


def invalid(error: ValidationError, wrappers: Iterable[str] = (), place: str = "") -> InputError:
    """Return the first fault with its field's path, less `wrappers`: prefixes that no user wrote."""
    fault = error.errors(include_url=False)[0]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        message = "this field is missing"
    elif fault["type"] == "extra_forbidden":
        message = "there is no such key"
    elif fault["type"] in _SHAPES:
        message = f"expected {_SHAPES[fault['type']]}"
    elif fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
        message += f", not {str(fault['input'])[:60]!r}"
    return InputError(message, field=reduce(str.removeprefix, wrappers, dotted((place, *fault["loc"]))))


def value_at(manifest: Any, path: FieldPath) -> Any:
    for step in path:
        manifest = manifest[step]
    return manifest


def dotted(path: FieldPath) -> str:
    """Spell a path as `spec.podSets[0].count`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
