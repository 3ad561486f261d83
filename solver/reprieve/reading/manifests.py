"""Documents to the store's entries, with errors that name the file, the object and the field."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from pydantic import ValidationError

from reprieve.reading.decoding import invalid
from reprieve.reading.foreign import claim
from reprieve.reading.objects import is_plain, objects_in
from reprieve.schedulers import parts
from reprieve.store import PLAIN_KIND, Entry
from reprieve_models import InputError
from reprieve_models.kubernetes import Object
from reprieve_models.record import record

Manifest = Mapping[str, Any]
_NUMBERS = count(1)


@record
class PlainDocument(Object):
    """Plain queues and jobs that are yet to be read. Its name is a number, as none is a copy of another."""

    fields: Manifest


class ManifestReader(NamedTuple):
    """How a scheduler reads Kubernetes objects. It gets all that no scheduler claims as its own document."""

    models: Mapping[str, Any]
    """The model of each kind that is stored."""
    identity: Callable[[Manifest], tuple[str, str]]
    """Returns the kind and the key under which a manifest is stored."""
    entries: Callable[[Manifest, str, bool], Iterable[Entry]]
    """Takes a manifest, its origin, and whether jobs are wanted. A kind that is not read gives nothing."""


def entries(documents: Iterable[tuple[str, Any]], *, with_jobs: bool = False) -> Iterator[Entry]:
    """Yield an entry for each object of a kind that we read. Each document comes with its origin."""
    for origin, document in documents:
        try:
            for manifest in objects_in(document):
                yield from _entries_of(manifest, origin, with_jobs)
        except InputError as error:
            raise error.within(file=origin) from error


def _entries_of(manifest: Manifest, origin: str, with_jobs: bool) -> Iterable[Entry]:
    try:
        if claimed := claim(manifest):
            return [claimed.reader.entry(claimed.kind, manifest, origin)]
        if is_plain(manifest):
            return [
                Entry(PLAIN_KIND, PlainDocument(name=identity(manifest)[1], fields=manifest), b"", origin)
            ]
        return api_reader().entries(manifest, origin, with_jobs)
    except InputError as error:
        raise error.within(object=" ".join(identity(manifest)).strip()) from error


def identity(manifest: Manifest) -> tuple[str, str]:
    """Return the kind and the key under which a manifest is stored."""
    if claimed := claim(manifest):
        return claimed.kind, claimed.key
    return (PLAIN_KIND, str(next(_NUMBERS))) if is_plain(manifest) else api_reader().identity(manifest)


def models() -> Mapping[str, Any]:
    """Return the model of each kind of Kubernetes object that is stored."""
    return api_reader().models


def api_reader() -> ManifestReader:
    """Return the reader of Kubernetes objects."""
    reader: ManifestReader = parts("manifests")[-1]
    return reader


def describe(error: ValidationError) -> str:
    return str(invalid(error))
