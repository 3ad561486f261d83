"""Fields that a Kueue object's API version lacks: dropped, as the API server drops them, and named."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.reading.schemas import Schema

_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")


def prune(manifest: dict[str, Any], schema: Schema) -> tuple[str, ...]:
    """Take those fields out, and return a sentence on each."""
    return tuple(_dropped(manifest, schema, "", schema))


def _dropped(value: Any, schema: Schema, path: str, root: Schema) -> Iterator[str]:
    """A value of the wrong shape is left for validation to name."""
    fields = schema.fields
    for key in list(value) if isinstance(value, dict) else ():
        if key not in fields:
            del value[key]
            hint = _hint(key[:100], schema, root)
            yield f"{path}{key[:100]} is not a field in {schema.version}, so it was ignored.{hint}"
        elif (inner := fields[key].type and schema.inner(key)) and isinstance(value[key], list):
            for index, item in enumerate(value[key]):
                yield from _dropped(item, inner, f"{path}{key}[{index}].", root)
        elif inner:
            yield from _dropped(value[key], inner, f"{path}{key}.", root)


@lru_cache(maxsize=1024)
def _hint(key: str, schema: Schema, root: Schema) -> str:
    """A field may be another version's, misspelt, or indented under the wrong key."""
    if (schema.name, key) in (("FairSharing", "enable"), ("PodsReady", "enable")):
        return " It is v1beta1's. Here the section itself is the switch."
    other = next((each for each in _VERSIONS if key in Schema(schema.name, each).fields), None)
    homes = [path for path, field in _paths(root) if field == key]
    near = near_names(key, schema.fields, likeness=0.85 if homes and not other else 0.6)
    meant = near or sorted(homes, key=len)[:1]
    return (f" It is {other}'s." if other else "") + did_you_mean(meant, sentence=True)


def _paths(schema: Schema, above: str = "") -> Iterator[tuple[str, str]]:
    for key, field in schema.fields.items():
        yield above + key, key
        if inner := schema.inner(key):
            yield from _paths(inner, f"{above}{key}{'[]' * field.is_list}.")
