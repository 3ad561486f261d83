"""Documents built from a parser's events. The items of a List are handed on one at a time."""

from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from typing import Any

from reprieve.reading import limits
from reprieve.reading.objects import as_list_item
from reprieve.reading.yaml_events import MERGE, Event
from reprieve_models import InputError

_NO_KEY = object()
_Outer = list[tuple[Any, Any]]
"""The containers around the value that is being read, each with the key under which it goes on."""


def documents(events: Iterable[Event], lists: Collection[str] = ()) -> Iterator[Any]:
    """Yield each top-level value, after the items taken out of it.

    Taken are the items of a top-level array, of a top-level key among `lists`, and the objects in `items`.
    """
    outer: _Outer = []
    here: Any = None
    key: Any = _NO_KEY
    for event, value in events:
        if event == "start_map" or event == "start_array":
            if len(outer) >= limits.DEPTH:
                raise limits.too_deep()
            # An item goes when the next one starts. The last stays in its List, so that a file cut
            # in the middle of an item is reported as cut, and not as a bad object.
            if len(outer) <= 2 and type(here) is list:
                yield from _last_item(here, outer, lists)
            outer.append((here, key))
            here, key = {} if event == "start_map" else [], _NO_KEY
            continue
        if event == "end_map" or event == "end_array":
            if len(outer) <= 2 and event == "end_array" and _holds_records(outer, lists):
                yield from _last_item(here, outer, lists)
            value = _merged(here) if event == "end_map" and MERGE in here else here
            here, key = outer.pop()
        elif type(value) is Decimal:
            value = str(value)

        if here is None:
            yield value
        elif type(here) is list:
            here.append(value)
        elif key is _NO_KEY:
            key = value if type(value) is str else _key(value)
        elif key in here:
            raise _repeated(key, here, outer)
        else:
            here[key], key = value, _NO_KEY


def _holds_records(outer: _Outer, lists: Collection[str]) -> bool:
    """Whether the open list is a top-level array, or the value of a key among `lists`."""
    envelope, key = outer[-1]
    return envelope is None or key in lists


def _last_item(items: list[Any], outer: _Outer, lists: Collection[str]) -> Iterator[Any]:
    """Take the last item out of the open list, if it is a record or an object of a Kubernetes List."""
    envelope, key = outer[-1]
    if items and _holds_records(outer, lists):
        yield items.pop()
    elif items and key == "items":
        item = as_list_item(items[-1], envelope)
        if isinstance(item, dict) and "kind" in item:
            items.pop()
            yield item


def _key(value: object) -> object:
    if isinstance(value, dict | list):
        raise InputError("a mapping or list stands where a key should; is this a template?")
    return value if value is MERGE else str(value).lower()


def _merged(mapping: dict[Any, Any]) -> dict[Any, Any]:
    lenders = mapping.pop(MERGE)
    for lender in lenders if isinstance(lenders, list) else [lenders]:
        if not isinstance(lender, dict):
            raise InputError("the merge key << needs a mapping, or a list of them")
        mapping = lender | mapping
    return mapping


def _repeated(key: object, here: dict[Any, Any], outer: _Outer) -> InputError:
    field = ".".join(part for part in [*(name for _, name in outer), key] if isinstance(part, str)) or "<<"
    title = None
    for mapping in [*(parent for parent, _ in outer), here]:
        metadata = mapping.get("metadata") if isinstance(mapping, dict) else None
        if isinstance(metadata, dict) and "name" in metadata:
            title = f"{mapping.get('kind', 'object')} {metadata['name']}"
            break
    hint = "; is a `---` missing between two documents?" if len(outer) == 1 else ""
    return InputError(f"{field} is given twice{hint}", object=title).about(field=field)
