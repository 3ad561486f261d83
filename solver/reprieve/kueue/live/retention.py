"""Removes the old part of a recording, in such a way that the rest still opens as a whole recording."""

import json
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from reprieve.common.outputs import replacing
from reprieve.history.changes import mapping
from reprieve.history.recordings import MARK
from reprieve_models import InputError


class _Checkpoint(NamedTuple):
    """All the objects of a kind, at a line of the file up to which no change was missed."""

    objects: dict[tuple[str, str], Any]
    mark: dict[str, Any]
    end: int
    is_opening: bool
    """The file starts with this state already."""


def forget_before(path: Path, cutoff: datetime) -> datetime | None:
    """Fold what happened up to a time into an opening list. Return the time of that list, if it is so old."""
    with path.open("rb") as file:
        try:
            state = _last_checkpoint(file, cutoff)
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{path.name} is damaged, so its old part cannot be removed") from None
        if state and not state.is_opening:
            with replacing(path) as stream:
                for line in _as_list(state):
                    stream.buffer.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")
                file.seek(state.end)
                shutil.copyfileobj(file, stream.buffer)
    return datetime.fromisoformat(state.mark["at"]) if state else None


def _last_checkpoint(file: BinaryIO, cutoff: datetime) -> _Checkpoint | None:
    """Return the last checkpoint before the cutoff.

    Changes count only once a later line says that none was missed. A list replaces all before it.
    """
    state, objects = None, dict[tuple[str, str], Any]()
    changes: list[dict[str, Any]] = []
    for text in iter(file.readline, b""):
        line = dict(json.loads(text))
        mark = line.get(MARK)
        if "at" in line and datetime.fromisoformat(line["at"]) > cutoff:
            break
        if mark in (None, "item"):
            changes.append(line)
        elif mark == "list":
            changes = []
        elif mark in ("listed", "alive"):
            objects = {} if mark == "listed" else objects
            for change in changes:
                metadata = mapping(change["object"].get("metadata"))
                objects[key := (metadata.get("namespace", ""), metadata["name"])] = change["object"]
                if change["type"] == "DELETED":
                    del objects[key]
            state, changes = _Checkpoint(objects, line, file.tell(), state is None), []
    return state


def _as_list(state: _Checkpoint) -> list[dict[str, Any]]:
    end = {"type": "BOOKMARK", MARK: "listed", "at": state.mark["at"], "object": state.mark["object"]}
    start = end | {MARK: "list", "object": end["object"] | {"metadata": {"resourceVersion": ""}}}
    return [start, *({"type": "ADDED", MARK: "item", "object": each} for each in state.objects.values()), end]
