"""The `record` decorator, which makes the model of an API object, and the marks for its fields.

A record has slots, reads its fields in camel case, and ignores the fields that it does not name.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import cache
from operator import attrgetter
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

    Slots matter: a large cluster holds half a million of these. So do shared methods: compiling them
    for each class, as `dataclass` would, takes longer than a small cluster takes to solve.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    made = dataclass(init=False, repr=False, eq=False, match_args=False, slots=True, kw_only=True)(cls)
    for name, member in vars(_Methods).items():
        if callable(member) or name == "__pydantic_config__":
            setattr(made, name, member)
    return made


class _Methods:
    """The methods that `record` gives to every class."""

    __pydantic_config__ = _CONFIG

    def __init__(self: Any, **given: object) -> None:
        for each in fields(self):
            value = given.pop(each.name, each.default)
            if value is MISSING:
                if each.default_factory is MISSING:
                    raise TypeError(f"{type(self).__name__} needs {each.name}")
                value = each.default_factory()
            setattr(self, each.name, value)
        if given:
            raise TypeError(f"{type(self).__name__} has no field {min(given)}")

    def __eq__(self: Any, other: object) -> bool:
        return type(other) is type(self) and _values(self) == _values(other)

    def __hash__(self: Any) -> int:
        return hash(_values(self))

    def __repr__(self: Any) -> str:
        listed = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
        return f"{type(self).__name__}({listed})"

    def __getstate__(self: Any) -> object:
        return _values(self)

    def __setstate__(self: Any, state: tuple[object, ...]) -> None:
        for name, value in zip(_names(self.__class__), state, strict=False):
            setattr(self, name, value)


def _values(each: Any) -> tuple[object, ...]:
    return _reader(each.__class__)(each)


@cache
def _names(cls: Any) -> list[str]:
    return [each.name for each in fields(cls)]


@cache
def _reader(cls: Any) -> Callable[[object], tuple[object, ...]]:
    """The class comes last, so that even one field gives a tuple."""
    return attrgetter(*_names(cls), "__class__")


@cache
def adapter_of(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def validated(cls: type[_T], manifest: object) -> _T:
    """Make a record from fields as a manifest spells them."""
    return cast("_T", adapter_of(cast("type", cls)).validator.validate_python(manifest))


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
