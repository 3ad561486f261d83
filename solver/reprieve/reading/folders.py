"""Folders as repositories keep them: manifests among charts, values and other files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from reprieve.common.wording import count, some
from reprieve.reading.charts import is_values
from reprieve.reading.foreign import claim, readers
from reprieve_models import InputError, Notice

MANIFEST = re.compile(r"\.(ya?ml|jsonl?)(\.gz)?$", re.IGNORECASE)
_UNRENDERED = ("Chart.yaml", "kustomization.yaml", "kustomization.yml")
_TEXT_BYTES = 1 << 20
"""How much of a file that cannot be parsed is searched for signs of Kubernetes objects."""
_MOST_STRAYS = 100
"""How many other documents before a file's first object are kept, to be refused with it."""


class InFolder(str):
    """The path of a file that was found in a folder, and so may hold something other than objects."""

    __slots__ = ()


@dataclass(frozen=True)
class PassedOver:
    """A marker among the documents, which lists the files of a folder that held no objects."""

    files: Sequence[str]

    def notice(self) -> Notice:
        files = f"{count(len(self.files), 'file')} with no Kubernetes objects: {some(self.files, 20)}"
        advice = ""
        if any(PurePath(each).name in _UNRENDERED for each in self.files):
            advice = " Nothing was rendered: for that, pipe in `helm template` or `kubectl kustomize`."
        return Notice(
            code="skipped-files",
            message=f"Passed over {files}.{advice} --exclude leaves files out in silence.",
        )


def files_at(path: str, names: re.Pattern[str] = MANIFEST, exclude: Iterable[str] = ()) -> list[str]:
    """Return the path itself, or the files under a folder whose names match, less those excluded."""
    folder = Path(path)
    globs = [os.path.normpath(each) for each in ([exclude] if isinstance(exclude, str) else exclude)]
    if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on long names)
        return [] if path != "-" and _is_excluded(folder.parent, [folder.name], globs) else [path]
    found = []
    for parent, folders, files in os.walk(path, onerror=_refuse_unreadable):
        above = Path(parent).relative_to(folder).parts
        for listed in folders, files:
            shown = (each for each in listed if not each.startswith("."))
            listed[:] = [each for each in shown if not _is_excluded(folder, [*above, each], globs)]
        found += [file for each in files if names.search(each) and (file := Path(parent, each)).is_file()]
    if not found:
        rest = " that are not excluded" if globs else ""
        raise InputError(f"this folder has no .yaml, .yml or .json files{rest}", file=path)
    return [InFolder(each) for each in sorted(found)]


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(error.strerror, file=error.filename) from error


def _is_excluded(folder: Path, parts: Sequence[str], globs: Sequence[str]) -> bool:
    """A glob may match the end of the path within the folder. One with a slash may match all of it."""
    if not globs:
        return False
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    whole = [str(folder.joinpath(*parts)), str(folder.absolute().joinpath(*parts))]
    globs = [*globs, *(each.removeprefix("**/") for each in globs)]
    return any(fnmatchcase(path, glob) for glob in globs for path in (ends + whole if "/" in glob else ends))


def if_any_objects(file: str, documents: Iterator[Any]) -> Iterator[Any]:
    """Yield a file's documents, or none if it is not a file of objects. A damaged one is still refused."""
    before: list[Any] = []
    try:
        for document in documents:
            if holds_objects(document):
                before.append(document)
                break
            if len(before) < _MOST_STRAYS:
                before.append(document)
        else:
            return
    except InputError as error:
        if not _may_hold_objects(file):
            return
        if "templates" in PurePath(file).parts:
            raise InputError(f"{error}. Pipe in `helm template`, or add --exclude templates") from error
        raise
    yield from before
    yield from documents


def holds_objects(document: Any) -> bool:
    """Whether a document is meant as Kubernetes objects, however faulty.

    One key is not enough: a Helm chart has an `apiVersion`, and its values often have a `kind`.
    """
    if isinstance(document, list):
        return any(map(holds_objects, document))
    if not isinstance(document, Mapping):
        return False
    version = str(document.get("apiVersion"))
    if claim(document) or is_values(document) or "kueue" in version:
        return True
    if all(isinstance(document.get(key), list) for key in ("queues", "jobs")):
        return True
    if version.startswith("kustomize.config.k8s.io/"):
        return False
    if "apiVersion" in document and "kind" in document:
        return True
    if "apiVersion" in document or "kind" in document:
        return not {"metadata", "spec", "items"}.isdisjoint(document)
    return any(holds_objects(document.get(key)) for key in ("items", "object"))


def _may_hold_objects(file: str) -> bool:
    """Judge a file that cannot be parsed by its words. Of templates, only those that name Kueue matter."""
    with suppress(OSError, UnicodeError), Path(file).open(encoding="utf-8") as stream:
        text = stream.read(_TEXT_BYTES)
        if "templates" in Path(file).parts and "{{" in text:
            return "kueue.x-k8s.io" in text
        keys = "|".join(["apiVersion", "kind", *(key for each in readers() for key in each.first_keys)])
        return len(text) == _TEXT_BYTES or bool(re.search(rf"\b({keys})[\"']?\s*:", text))
    return True
