"""A record's annotations, compiled to the msgspec type that decodes its manifest and a way to build it.

This reads well-formed objects several times faster than pydantic does, and skips every field that the
record lacks. It converts nothing: a quoted number, a null or a fault is a `ValueError`, and the object
then goes to pydantic. So does every object of a record that uses something unknown here.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from datetime import datetime
from functools import cache, partial, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    AllowInfNan,
    AwareDatetime,
    BeforeValidator,
    PlainValidator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from reprieve.reading.encoded import without_nulls
from reprieve.reading.schemas import Schema
from reprieve_models.record import Shared, Text

_MOST_SHARED, _LONGEST_SHARED = 4096, 1024
_BOUNDS = ("ge", "gt", "le", "lt", "min_length", "max_length")
_Convert = Callable[[Any], Any]


class Compiled(NamedTuple):
    shape: Any
    """The type for msgspec."""
    convert: _Convert | None = None
    """From what msgspec decodes to the field's value, unless they are the same."""

    def then(self, step: _Convert) -> "Compiled":
        first = self.convert
        return Compiled(self.shape, (lambda value: step(first(value))) if first else step)

    def reader(self) -> Callable[[Any], Any]:
        """Return a function from JSON to the value."""
        decode, convert = msgspec.json.Decoder(self.shape, float_hook=str).decode, self.convert
        return (lambda source: convert(decode(source))) if convert else decode


def compiled(hint: Any, schema: Schema | None) -> Compiled:
    """Raise `TypeError` for what is unknown here. With a schema, a field that it lacks is a fault too."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in (str, int, float, bool) or origin is Literal:
        return Compiled(hint)
    if hint in (Any, object):
        return Compiled(msgspec.Raw, without_nulls)
    if hint is AwareDatetime:
        return Compiled(Annotated[datetime, msgspec.Meta(tz=True)])
    if hasattr(hint, "__dataclass_fields__") and origin is None:
        return _record(hint, schema)
    if origin is Annotated:
        found = compiled(arguments[0], schema)
        for mark in _marks(arguments[1:]):
            found = _marked(found, mark)
        return found
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return compiled(arguments[0], schema)
    if origin is tuple and arguments[1:] == (...,):
        return _tuple_of(*compiled(arguments[0], schema))
    if origin is dict and arguments[0] is str:
        return _dict_of(*compiled(arguments[1], None))
    raise TypeError(hint)


def _tuple_of(item: Any, each: Any) -> Compiled:
    return Compiled(tuple[item, ...], each and (lambda items: tuple(map(each, items))))


def _dict_of(item: Any, each: Any) -> Compiled:
    return Compiled(dict[str, item], each and (lambda found: {key: each(found[key]) for key in found}))


def _marks(metadata: Sequence[object]) -> Iterator[object]:
    for mark in metadata:
        if isinstance(mark, FieldInfo) and mark.is_required() and not mark.alias:
            yield from mark.metadata
        elif mark not in get_args(Text):  # Text changes only what is not a string.
            yield mark


def _marked(inner: Compiled, mark: Any) -> Compiled:
    function: Any = getattr(mark, "func", None)
    if isinstance(mark, PlainValidator):
        return Compiled(str | int, function)
    if isinstance(mark, AfterValidator):
        return inner.then(function)
    if isinstance(mark, BeforeValidator):
        return Compiled(msgspec.Raw, partial(_prepared, function, inner.reader()))
    if isinstance(mark, Shared):
        return Compiled(msgspec.Raw, _sharing(inner.reader()))
    if isinstance(mark, AllowInfNan):
        return inner
    bounds = {name: getattr(mark, name) for name in _BOUNDS if hasattr(mark, name)}
    if "lt" in bounds and type(bounds["lt"]) is int:
        bounds["le"] = bounds.pop("lt") - 1  # msgspec's bounds have 64 bits.
    if len(bounds) != 1 or inner.shape in (msgspec.Raw, str | int):
        raise TypeError(mark)
    return Compiled(Annotated[inner.shape, msgspec.Meta(**bounds)], inner.convert)


def _prepared(prepare: _Convert, read: _Convert, raw: msgspec.Raw) -> Any:
    value = prepare(without_nulls(raw))
    return None if value is None else read(msgspec.json.encode(value))


def _sharing(read: Callable[[bytes], Any]) -> _Convert:
    """Values are known by their text and, since that has fields that we skip, by what we read of it."""
    by_text: dict[bytes, Any] = {}
    by_value: dict[bytes, Any] = {}

    def shared(raw: msgspec.Raw) -> Any:
        if (value := by_text.get(text := bytes(raw))) is None:
            value = read(text)
            value = _kept(by_text, text, _kept(by_value, msgspec.json.encode(value), value))
        return value

    return shared


def _kept(known: dict[bytes, Any], key: bytes, value: Any) -> Any:
    if len(known) >= _MOST_SHARED:
        known.clear()
    return known.setdefault(key, value) if len(key) <= _LONGEST_SHARED else value


@dataclass(eq=False, repr=False)
class _Section:
    """A mapping in the manifest. A record's fields may lie in several, one inside another."""

    schema: Schema | None
    sections: dict[str, "_Section"] = field(default_factory=dict)
    leaves: dict[str, tuple[Any, object]] = field(default_factory=dict)
    """Each key's type for msgspec, and its value when it is absent."""
    attributes: dict[str, str] = field(default_factory=dict)

    def section_of(self, path: Sequence[str]) -> tuple["_Section", str] | None:
        """Return the section of a path's last key, and the key's dotted attribute, if the schema has it."""
        key, *rest = path
        if self.schema and key not in self.schema.fields:
            return None
        attribute = self.attributes.setdefault(key, f"field{len(self.attributes)}")
        if not rest:
            return self, attribute
        inner = self.sections.setdefault(key, _Section(self.schema and self.schema.inner(key)))
        found = inner.section_of(rest)
        return found and (found[0], f"{attribute}.{found[1]}")

    def struct(self) -> Any:
        members = dict(self.leaves)
        for key, section in self.sections.items():
            inner = section.struct()
            members[key] = inner, inner()
        for key in self.schema.fields.keys() - members.keys() if self.schema else ():
            members[key] = _unread(self.schema, key), None
            self.attributes[key] = f"field{len(self.attributes)}"
        return msgspec.defstruct(
            "Section",
            [(self.attributes[key], *member) for key, member in members.items()],
            rename={attribute: key for key, attribute in self.attributes.items()},
            forbid_unknown_fields=bool(self.schema),
            frozen=True,
            gc=False,
        )


@cache
def _unread(schema: Schema, key: str) -> Any:
    if (inner := schema.inner(key)) is None:
        return msgspec.Raw
    shape = _Section(inner).struct()
    return (list[shape] if schema.fields[key].is_list else shape) | None  # type: ignore[valid-type]


@cache
def _record(cls: Any, schema: Schema | None) -> Compiled:
    root = _Section(schema)
    lines: list[str] = []
    scope: dict[str, Any] = {"cls": cls, "new": object.__new__, "required": _required}
    paths = {each.name: _paths(each) for each in fields(cls)}
    overlaps = _overlaps([tuple(path) for listed in paths.values() for path in listed])
    for each in fields(cls):
        default = each.default if each.default_factory is MISSING else each.default_factory()
        own, below = _up_to(overlaps, paths[each.name])
        ways = [(*found, path[-1]) for path in own if (found := root.section_of(path))]
        scope[f"{each.name}_default"] = default
        if not ways:
            lines.append(f"made.{each.name} = {each.name}_default")
            continue
        first, _, key = ways[0]
        inner = first.schema and first.schema.inner(key)
        if inner and below is not None:
            raise TypeError(f"{key} is read twice")
        shape, convert = _within(below, compiled(each.type, inner), default)
        is_plain = not ways[1:] and not convert and isinstance(default, str | int | tuple | None)
        blank = default if is_plain else None
        for section, _, key in ways:
            section.leaves[key] = shape if blank is not None or shape is msgspec.Raw else shape | None, blank
        scope[f"{each.name}_convert"] = convert
        attributes = [attribute for _, attribute, _ in ways]
        if is_plain:
            lines.append(f"made.{each.name} = sections.{attributes[0]}")
        else:
            lines.append(_assignment(each.name, attributes, bool(convert), default is MISSING))
    # As in `dataclasses`: written out, this is twice as fast as a loop over the fields. No input gets here.
    exec("\n    ".join(["def build(sections):", "made = new(cls)", *lines, "return made"]), scope)
    built = Compiled(root.struct(), scope["build"])
    return reduce(Compiled.then, _model_checks(cls), built)


def _overlaps(paths: list[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """Return the paths of values that one field reads whole, and another too or in part."""
    starts = Counter(path[:end] for path in paths for end in range(1, len(path) + 1))
    return {path for path in paths if starts[path] > 1}


def _up_to(
    overlaps: set[tuple[str, ...]], paths: list[list[str]]
) -> tuple[list[list[str]], list[str] | None]:
    """Cut a field's path where it meets an overlap, and also return the rest."""
    for path in paths:
        for end in range(1, len(path) + 1):
            if tuple(path[:end]) in overlaps:
                if paths[1:]:
                    raise TypeError(f"{path} is read twice")
                return [path[:end]], path[end:]
    return paths, None


def _within(path: list[str] | None, value: Compiled, default: object) -> Compiled:
    """Leave a mapping that several fields read as text, in which each finds its own path."""
    if path is None:
        return value
    shape, convert = value
    for key in reversed(path):
        shape = msgspec.defstruct("Step", [("value", shape, None)], rename={"value": key})

    def follow(found: Any) -> Any:
        for _ in path:
            if (found := found.value) is None:
                return _required(default)
        return convert(found) if convert else found

    return Compiled(msgspec.Raw, Compiled(shape, follow).reader())


def _required(default: object) -> object:
    if default is MISSING:
        raise ValueError("a field is missing")
    return default


def _assignment(name: str, attributes: list[str], converts: bool, is_required: bool) -> str:
    """Return a line that sets a field from the first of these attributes that was given."""
    value = f"{name}_convert(value)" if converts else "value"
    given = " or ".join(f"(value := sections.{each}) is not None" for each in attributes)
    absent = f"required({name}_default)" if is_required else f"{name}_default"
    return f"made.{name} = {value} if {given} else {absent}"


def _paths(each: Field[Any]) -> list[list[str]]:
    marks = get_args(each.type)[1:] if get_origin(each.type) is Annotated else ()
    aliases = [
        mark.validation_alias for mark in marks if isinstance(mark, FieldInfo) and mark.validation_alias
    ]
    alias = aliases[-1] if aliases else to_camel(each.name)
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths: list[Any] = [choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices]
    if isinstance(each.default, FieldInfo) or not all(isinstance(key, str) for path in paths for key in path):
        raise TypeError(each.name)
    return paths


def _model_checks(cls: type) -> Iterator[_Convert]:
    """Yield the methods under `model_validator(mode="after")`."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    for name, member in members.items():
        info = getattr(member, "decorator_info", None)
        if name == "__post_init__" or (info and (hasattr(info, "fields") or info.mode != "after")):
            raise TypeError(name)
        if info:
            yield member.wrapped
