"""Fields that a Kueue object's API version lacks: they are dropped, as the API server would, and named."""

from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.kueue.manifests.schemas import KINDS, Schema, schema_of
from reprieve.reading.decoding import FieldPath, dotted, value_at

_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
_Unknown = list[tuple[FieldPath, str, Schema]]
"""For each unknown field: the path of its mapping, its key, and the type that lacks it."""


def pruned(kind: str, manifest: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the manifest less its unknown fields, and a sentence on each. Only Kueue's kinds are checked."""
    if kind not in KINDS:
        return manifest, ()
    root = schema_of(kind, manifest["apiVersion"].rpartition("/")[2])
    unknown: _Unknown = []
    _find_unknown(manifest, root, (), unknown)
    if not unknown:
        return manifest, ()
    rest, sentences = deepcopy(manifest), []
    for path, key, home in unknown:
        del value_at(rest, path)[key]
        field, hint = dotted((*path, key[:100])), _hint(key[:100], home, root)
        sentences.append(f"{field} is not a field in {root.version}, so it was ignored.{hint}")
    return rest, tuple(sentences)


def _find_unknown(value: Any, schema: Schema, path: FieldPath, found: _Unknown) -> None:
    """A value of the wrong shape is left for validation to name."""
    if isinstance(value, dict):
        if not schema.fields.issuperset(value):
            found += [(path, key, schema) for key in value if key not in schema.fields]
        for key in schema.inner:
            if key in value:
                _find_unknown(value[key], schema.inner[key], (*path, key), found)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _find_unknown(item, schema, (*path, index), found)


@lru_cache(maxsize=1024)
def _hint(key: str, schema: Schema, root: Schema) -> str:
    """Suggest a cause: the field may be another version's, misspelt, or indented under the wrong key."""
    if (schema.name, key) in (("FairSharing", "enable"), ("PodsReady", "enable")):
        return " It is v1beta1's. Here the section itself is the switch."
    other = next((each for each in _VERSIONS if key in schema_of(schema.name, each).fields), None)
    homes = [path for path, field in _paths(root) if field == key]
    near = near_names(key, sorted(schema.fields), likeness=0.85 if homes and not other else 0.6)
    meant = near or sorted(homes, key=len)[:1]
    return (f" It is {other}'s." if other else "") + did_you_mean(meant, sentence=True)


def _paths(schema: Schema, above: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path and the key of every field at any depth."""
    yield from ((above + key, key) for key in schema.fields)
    for key, inner in schema.inner.items():
        yield from _paths(inner, f"{above}{key}[]." if key in schema.lists else f"{above}{key}.")
