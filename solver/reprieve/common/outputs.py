"""Writes a command's output files, which are checked before the work and replaced whole or not at all."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TextIO

from reprieve.common.signals import unwound_by_sigterm
from reprieve_models import InputError

_REPORT_START = re.compile(rb'\{\s*"schema_version"|<!doctype html>|"id","time",', re.IGNORECASE)
"""How our own reports begin. One that lies in a folder of inputs may be overwritten."""
_STDIN, _STDOUT = 0, 1
_FileId = tuple[int, int]


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write beside the file and rename, so that a failure or a signal leaves the old one as it was."""
    with _blamed_on(path):
        if _is_stream(path):
            with path.open("a", encoding="utf-8", newline="") as stream:
                yield stream
            return
        with _beside(path) as (draft, target):
            with draft.open("w", encoding="utf-8", newline="") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)


class Outputs:
    """A command's output files, by flag. Make it before the work, and write inside `with`.

    A failed write stops neither the other files nor the rest of the block. It is raised at the end.

    Args:
        inputs: The files and folders that the command reads. None of them may be overwritten.
        folders: By flag, a folder that will get files, and the glob of their names.
    """

    def __init__(
        self,
        files: Mapping[str, Path | None],
        inputs: Iterable[str | Path | None],
        folders: Mapping[str, tuple[Path | None, str]] | None = None,
    ) -> None:
        self._paths = {flag: path for flag, path in files.items() if path is not None}
        self._failures: list[InputError] = []
        planned = [(flag, path) for flag, path in self._paths.items() if _check_file(path)]
        for flag, (folder, names) in (folders or {}).items():
            if folder is not None:
                _check_folder(folder)
                named = [each for _, each in planned if _real(each).parent == _real(folder)]
                taken = {*folder.glob(names), *(folder / each.name for each in named if each.match(names))}
                planned += [(flag, path) for path in sorted(taken)]
        _check_distinct(planned)
        _check_not_read([path for _, path in planned], [str(each) for each in inputs if each is not None])

    def write(self, flag: str, writer: Callable[[TextIO], object]) -> None:
        """Write the flag's file, if it was asked for."""
        if flag in self._paths:
            try:
                with replacing(self._paths[flag]) as stream:
                    writer(stream)
            except InputError as error:
                self._failures.append(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._failures:
            faults = [*self._failures, *([error] if isinstance(error, InputError) else [])]
            raise InputError("; ".join(map(str, faults))).about(file=faults[0].file) from error


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(error.strerror or error, file=str(path)) from error


@contextmanager
def _beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a new hidden file with the old one's permissions, and the file that `path` leads to."""
    target = _real(path)
    draft = target.with_name(f".reprieve-{os.urandom(6).hex()}.tmp")
    with unwound_by_sigterm():
        try:
            draft.touch(exist_ok=False)
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor has no old content to keep, and must not be replaced."""
    is_descriptor = str(path).startswith(("/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/self/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _check_file(path: Path) -> bool:
    """Refuse a path that cannot be written. Return whether writing it replaces a file."""
    with _blamed_on(path):
        if _is_stream(path):
            return False
        if path.is_dir() or not _real(path).parent.is_dir():
            raise InputError("expected a file in a folder that exists", file=str(path))
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError("this file is read-only", file=str(path))
        with _beside(path):
            return True


def _check_folder(folder: Path) -> None:
    with _blamed_on(folder):
        nearest = next(each for each in (_real(folder), *_real(folder).parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"expected a folder, and {nearest} is a file", file=str(folder))
        with _beside(nearest / ".probe"):
            pass


def _check_distinct(planned: list[tuple[str, Path]]) -> None:
    writers: dict[object, str] = {_id_of(_STDOUT): "standard output"}
    for flag, path in planned:
        first = writers.setdefault(_id_of(path) or _real(path), flag)
        if first != flag:
            raise InputError(f"{first} and {flag} would both write this file", file=str(path))


def _check_not_read(paths: list[Path], inputs: list[str]) -> None:
    existing = {found: path for path in paths if (found := _id_of(path))}
    for given in inputs if existing else ():
        is_folder = os.path.isdir(given)  # noqa: PTH112 (Path.is_dir raises on long names)
        files = Path(given).rglob("*") if is_folder else [_STDIN if given == "-" else Path(given)]
        for found in filter(None, map(_id_of, files)):
            if found in existing and not (is_folder and _is_report(existing[found])):
                where = f" in {given}" if is_folder else ""
                message = f"this is one of the inputs{where}, and would be overwritten"
                raise InputError(message, file=str(existing[found]))


def _id_of(file: Path | int) -> _FileId | None:
    """Tell a regular file from all others, whatever name or link leads to it."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_report(path: Path) -> bool:
    with _blamed_on(path), path.open("rb") as stream:
        head = stream.read(64)
    return not head or bool(_REPORT_START.match(head))
