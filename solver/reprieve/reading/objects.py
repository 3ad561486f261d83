"""The single API objects in a document: Lists are opened, and anything that is no object is refused."""

from collections.abc import Iterator, Mapping
from typing import Any

from reprieve.reading import limits
from reprieve.reading.charts import rendered
from reprieve.reading.folders import PassedOver
from reprieve.reading.foreign import claim
from reprieve.reading.streams import kubectl_failure
from reprieve_models import InputError
from reprieve_models.named import Named


def objects_in(document: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the API objects in a document. A scheduler's own document, such as a state dump, stays whole."""
    for part in document if isinstance(document, list | tuple) else [document]:
        if isinstance(part, Named):
            yield {f"{part.kind.lower()}s": [part]}
        else:
            yield from [part] if claim(part) or is_plain(part) else api_objects(rendered(part))


def is_plain(document: object) -> bool:
    """Whether a document is meant as plain queues and jobs."""
    keys = document.keys() if isinstance(document, Mapping) else set()
    return keys.isdisjoint(("kind", "apiVersion", "items")) and not keys.isdisjoint(
        ("queues", "jobs", "nodes")
    )


def api_objects(document: Any, depth: int = 0) -> Iterator[Mapping[str, Any]]:
    """Yield the objects in a document: itself, or the items of a List or an array."""
    if depth > limits.DEPTH:
        raise limits.too_deep()
    if document is None or type(document) is PassedOver:
        return
    if isinstance(document, list | tuple):
        for item in document:
            yield from api_objects(item, depth + 1)
    elif not isinstance(document, Mapping):
        raise InputError(f"expected a Kubernetes object, found {str(document)[:60]!r}")
    elif "items" in document and ("apiVersion" in document or "kind" in document):
        if not str(document.get("kind")).endswith("List"):
            raise InputError("there are items but no `kind: List`; the file looks truncated")
        if failure := kubectl_failure(document):
            raise failure
        items = document["items"] or []
        if not isinstance(items, list | tuple):
            raise InputError("the items of a List must be a list")
        yield from api_objects([as_list_item(item, document) for item in items], depth + 1)
    elif document.get("kind"):
        yield document
    elif "items" in document:
        yield from api_objects(document["items"], depth + 1)
    elif "apiVersion" in document:
        raise InputError(f"an object of {document['apiVersion']} has no kind")
    elif document.get("type") in ("ADDED", "MODIFIED", "DELETED"):
        raise InputError("this is a stream of watch events, not a dump of objects")


def as_list_item(item: Any, envelope: Mapping[str, Any]) -> Any:
    """Give an item of a typed list, such as the API's own NodeList, the kind that it omits."""
    kind = str(envelope.get("kind", "")).removesuffix("List")
    if kind and "apiVersion" in envelope and isinstance(item, Mapping) and "kind" not in item:
        return {"apiVersion": envelope["apiVersion"], "kind": kind, **item}
    return item
