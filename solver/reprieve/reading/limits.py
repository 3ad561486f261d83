"""How much input is read before it is refused. docs/input.md states these."""

from typing import Any

from reprieve_models import InputError

FILE_BYTES = 2 * 1024**3
"""One file, after decompression."""

OBJECT_BYTES = 16 * 1024**2
"""One object. An API server stores at most 1.5 MiB."""

DEPTH = 100
"""Mappings and lists inside one another."""

ALIASED_VALUES = 200_000
"""Values that YAML aliases may add to a file, beyond `ALIAS_RATIO` for each one written out."""

ALIAS_RATIO = 50
"""Values that aliases may add for each value that is written out."""

COHORT_DEPTH = 100
"""Cohorts above one another."""


def require_small_file(size: int) -> None:
    if size > FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {FILE_BYTES >> 30} GiB")


def require_small_object(size: int) -> None:
    if size > OBJECT_BYTES:
        raise InputError(f"one object is larger than the limit of {OBJECT_BYTES >> 20} MiB")


def require_shallow(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(DEPTH):
        children = (child for each in level for child in (each.values() if type(each) is dict else each))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep()


def too_deep() -> InputError:
    return InputError(f"nested deeper than the limit of {DEPTH} levels")
