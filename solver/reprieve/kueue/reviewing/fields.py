"""This module walks a manifest that may be of any shape, with the checks that Kubernetes schemas have."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.reviewing.scheduler import Fault
from reprieve_models.quantities import parse_quantity
from reprieve_models.workloads import int32_in


class Syntax(NamedTuple):
    """A syntax is a pattern that a name or a value must match, and its description for an error message."""

    pattern: str
    what: str


_LABEL, _WORD = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?", "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
NAME = Syntax(f"(?=.{{1,253}}$){_DOMAIN}", "a name of at most 253 lower-case letters, digits, - and .")
SHORT_NAME = Syntax(f"(?=.{{1,63}}$){_LABEL}", "a name of at most 63 lower-case letters, digits and -")
KEY = Syntax(f"(?:(?=[^/]{{1,253}}/){_DOMAIN}/)?{_WORD}", "a name such as example.com/gpu")
VALUE = Syntax(f"(?:{_WORD})?", "a label value of at most 63 letters, digits, -, _ and .")
_LONGEST = 400
"""Bounds the characters of a text that is matched against a pattern. No valid name is that long."""


class Cursor:
    """A cursor points at one field of a manifest, which may be absent, and offers checks on it.

    A check passes over a field that is absent, and notes a fault in the list that all cursors share.
    """

    def __init__(self, value: Any, path: str = "", faults: list[Fault] | None = None) -> None:
        self.value, self.path = value, path
        self.faults: list[Fault] = [] if faults is None else faults

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Cursor":
        if self and not isinstance(self.value, dict):
            self.fault("expected a mapping")
        value = self.value.get(key) if isinstance(self.value, dict) else None
        return Cursor(value, f"{self.path}.{key}".lstrip("."), self.faults)

    @property
    def text(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return str(self.value) if self else ""

    def fault(self, why: str) -> None:
        self.faults.append((self.path, why))

    def required(self) -> "Cursor":
        if not self:
            self.fault("this field is required")
        return self

    def items(self, least: int = 0, most: int | None = None) -> list["Cursor"]:
        if not isinstance(self.value, list):
            if self:
                self.fault("expected a list")
            return []
        if len(self.value) < least:
            self.fault("must not be empty")
        self.count(len(self.value), most, "items")
        return [Cursor(each, f"{self.path}[{index}]", self.faults) for index, each in enumerate(self.value)]

    def count(self, found: int, most: int | None, what: str) -> None:
        if most is not None and found > most:
            self.fault(f"has {found} {what}, and may have at most {most}")

    def matches(self, syntax: Syntax) -> "Cursor":
        if self and (self.text[_LONGEST:] or not re.fullmatch(syntax.pattern, self.text)):
            self.fault(f"{self.text[:70]!r} is not {syntax.what}")
        return self

    def one_of(self, *allowed: str) -> str:
        """Return the value, or else the first that is allowed, which is the default."""
        if self and self.text not in allowed:
            hint = did_you_mean(near_names(self.text, allowed))
            self.fault(f"{self.text[:70]!r} is not one of {', '.join(filter(None, allowed))}{hint}")
        return self.text if self else allowed[0]

    def quantity(self) -> int | None:
        """Return it in billionths."""
        try:
            amount = parse_quantity(self.text) if self else None
        except ValueError as error:
            self.fault(str(error))
            return None
        if amount is not None and amount < 0:
            self.fault(f"{self.text} is negative")
        return amount

    def int32(self) -> int | None:
        number = int32_in(self.text)
        if self and number is None:
            self.fault(f"{self.text[:70]!r} is not a whole number of 32 bits")
        return number

    def labels(self, most: int | None = None) -> None:
        if not isinstance(self.value, dict):
            if self:
                self.fault("expected a mapping")
            return
        self.count(len(self.value), most, "labels")
        for key in self.value:
            Cursor(key, self.path, self.faults).matches(KEY)
            self[key].matches(VALUE)

    def unchanged_from(self, old: "Cursor", when: str = "") -> None:
        if (self.value or None) != (old.value or None):
            self.fault(f"cannot be changed{when}; delete the object and create it again")


def distinct(fields: Iterable[Cursor], keys: Sequence[object] | None = None) -> None:
    seen = set()
    for position, field in enumerate(fields):
        key = keys[position] if keys else field.text
        if field and key in seen:
            field.fault(f"{field.text[:70]} is listed twice")
        seen.add(key)
