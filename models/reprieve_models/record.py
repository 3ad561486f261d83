"""The `record` decorator, which makes the model of an API object, and the marks for its fields.

A record has slots, reads its fields in camel case, and ignores the fields that it does not name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

from msgspec.json import encode
from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field, TypeAdapter, WrapValidator
from pydantic.alias_generators import to_camel

_T = TypeVar("_T")
_CONFIG = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)
_MOST_SHARED = 4096
"""How many different values of a `shared` field are remembered. Past this, all are forgotten."""
_LONGEST_SHARED = 1024
"""The bytes of JSON up to which a value of a `shared` field is remembered."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
def record(cls: type[_T]) -> type[_T]:
    """Make a dataclass that `adapter_of` validates. Its constructor takes its fields as they are.

    Records share their parts, so never change one. The type checker enforces that, at no cost to loading.

    Slots matter, since a large cluster holds half a million of these.
    """
    made = dataclass(slots=True, kw_only=True, unsafe_hash=True)(cls)
    made.__pydantic_config__ = _CONFIG  # type: ignore[attr-defined]
    return made


@cache
def adapter_of(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def validated(cls: type[_T], manifest: object) -> _T:
    """Make a record from fields as a manifest spells them."""
    return cast("_T", adapter_of(cast("type", cls)).validator.validate_python(manifest))


def with_fields(model: _T, fields: Mapping[str, object]) -> _T:
    """Return a record with other values in some fields, in under half the time of `dataclasses.replace`."""
    copy = object.__new__(type(model))
    for name in model.__dataclass_fields__:  # type: ignore[attr-defined]
        setattr(copy, name, getattr(model, name))
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


def annotation(name: str) -> object:
    """Mark a field that is read from an annotation. Its name has dots, so `at` cannot spell it."""
    return Field(validation_alias=AliasPath("metadata", "annotations", name))


def shared() -> WrapValidator:
    """Mark a field whose value many objects have in common. Equal values are then one and the same object.

    The same input is validated only once. Inputs that differ only in fields that we skip are shared too.
    """
    by_input: dict[bytes, Any] = {}
    by_value: dict[bytes, Any] = {}

    def read(given: object, validate: Callable[[object], object]) -> object:
        if (value := by_input.get(text := encode(given))) is None:
            value = validate(given)
            value = _remembered(by_input, text, _remembered(by_value, encode(value), value))
        return value

    return WrapValidator(read)


def _remembered(known: dict[bytes, Any], key: bytes, value: object) -> object:
    if len(known) >= _MOST_SHARED:
        known.clear()
    return known.setdefault(key, value) if len(key) <= _LONGEST_SHARED else value


def at(*paths: str) -> Any:
    """Read a field from the first of these dotted paths that the manifest has."""
    return Field(validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)))


def _spell_booleans(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(_spell_booleans)]
"""A string that people leave unquoted, such as the label value `true`."""

Name = Annotated[str, Field(min_length=1)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
