"""Kubernetes quantities, kept exact as whole billionths, which is the API's own precision."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Annotated

from pydantic import PlainValidator

NANO = 10**9
INT64_MAX = 2**63 - 1

_SYNTAX = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?")
_LONGEST = 64
"""The most characters in a quantity, which bounds the cost of exact arithmetic on it."""
_DECIMAL = dict(zip("numkMGTPE", (-9, -6, -3, 3, 6, 9, 12, 15, 18), strict=True))
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}


@lru_cache(maxsize=8192)
def parse_quantity(text: str) -> int:
    """Return `text` in billionths of a unit, rounded away from zero as the API server does."""
    found = _SYNTAX.fullmatch(text.strip()) if len(text) <= _LONGEST else None
    if found is None:
        raise ValueError(f"{text[:_LONGEST]!r} is not a quantity such as 8, 500m or 64Gi")
    number, suffix, exponent = found.groups()
    if number.isdigit() and not exponent:
        return int(int(number) * _BINARY.get(suffix, 1) * 10 ** (9 + _DECIMAL.get(suffix, 0)))
    scale = _BINARY.get(suffix) or Fraction(10) ** _DECIMAL.get(suffix, int(exponent or 0))
    value = Fraction(number) * scale * NANO
    return ceil(value) if value >= 0 else -ceil(-value)


def to_amount(resource: str, billionths: int) -> int:
    """Return the integer that schedulers count: millicores for CPU, else whole units, rounded up."""
    unit = NANO // 1000 if resource == "cpu" else NANO
    return min(-(-billionths // unit), INT64_MAX)


def to_amounts(quantities: Mapping[str, int]) -> dict[str, int]:
    """Apply `to_amount` to a resource list."""
    return {resource: to_amount(resource, value) for resource, value in quantities.items()}


def is_bytes(resource: str) -> bool:
    return resource.startswith(("memory", "ephemeral-storage", "hugepages-"))


def format_amount(resource: str, amount: int) -> str:
    """Spell an amount as a quantity that reads back to the same amount."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def _signed(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected a quantity such as 8, 500m or 64Gi")
    return parse_quantity(str(value))


def billionths_in(value: object) -> int:
    """Read a number or a quantity that is not negative."""
    billionths = _signed(value)
    if billionths < 0:
        raise ValueError(f"{value!r} is negative")
    return billionths


Quantity = Annotated[int, PlainValidator(billionths_in)]
SignedQuantity = Annotated[int, PlainValidator(_signed)]
