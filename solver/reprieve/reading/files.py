"""The way in from paths to documents: files, folders and standard input."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from reprieve.reading import limits
from reprieve.reading.folders import InFolder, PassedOver, if_any_objects
from reprieve.reading.folders import files_at as files_at
from reprieve.reading.parsing import parse
from reprieve.reading.streams import unpacked
from reprieve_models import InputError

StrPath = str | os.PathLike[str]

_YAML_NAME = re.compile(r"\.ya?ml(\.gz)?$", re.IGNORECASE)


def read_paths(paths: Iterable[StrPath], exclude: Iterable[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yield every document with the name of its file, and last a `PassedOver` if a folder had other files.

    `-` is standard input. A file that is given twice is read once.
    """
    globs = [exclude] if isinstance(exclude, str) else list(exclude)
    files: dict[str, str] = {}
    for path in paths:
        for file in files_at(os.fspath(path), exclude=globs):
            files.setdefault(os.path.normpath(file), file)
    passed = []
    for file in files.values():
        origin, is_empty = origin_of(file), True
        with blamed_on(origin):
            found = read_file(file)
            for document in if_any_objects(file, found) if isinstance(file, InFolder) else found:
                is_empty = False
                yield origin, document
        if is_empty and isinstance(file, InFolder):
            passed.append(origin)
    if passed:
        yield passed[0], PassedOver(passed)


def origin_of(file: str) -> str:
    return "standard input" if file == "-" else str(file)


@contextmanager
def blamed_on(origin: str) -> Iterator[None]:
    """Turn whatever can go wrong in reading into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise error.within(file=origin) from error
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(_cause(error), file=origin) from error


def read_file(file: str, lists: Collection[str] | None = None) -> Iterator[Any]:
    """Yield a file's documents. The items of an array, or of a top-level key in `lists`, come one by one."""
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
        if file != "-":
            limits.require_small_file(os.fstat(stream.fileno()).st_size)
        yield from parse(unpacked(stream), bool(_YAML_NAME.search(file)), lists)


def _cause(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the gzip data stops in the middle; the file looks truncated"
    if isinstance(error, zlib.error | gzip.BadGzipFile):
        return f"damaged gzip data: {error}"
    return error.strerror or str(error) if isinstance(error, OSError) else str(error)
