"""Cordons nodes, and marks them in the same write, so that a drain that was interrupted can go on."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic import AwareDatetime, BaseModel, ValidationError

from reprieve.client.apiserver import NODES, ApiServer
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import MANAGER, MERGE
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models.kubernetes import Node

ANNOTATION = "reprieve/drain"


class Mark(BaseModel, frozen=True):
    """What each node of a drain says of that drain. One node is enough to go on from."""

    asked: str
    """A digest of the options that name the nodes."""
    began: AwareDatetime
    level: str | None = None
    domains: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    """All that were chosen. It is empty if the options left no choice."""


def cordoned_among(snapshot: Snapshot, names: Iterable[str]) -> set[str]:
    return {name for name in names if (node := snapshot.store.get("Node", name, Node)) and node.unschedulable}


class Cordons:
    """The marks on the nodes. A drain lasts until any node that it has marked is uncordoned."""

    def __init__(self, server: ApiServer, view: ClusterView) -> None:
        self._server = server
        self._nodes = view.snapshot.store.models("Node", Node)
        self._marks: dict[str, Mark] = {}
        for name in self._nodes:
            annotations = view.cluster.source("Node", name)["metadata"].get("annotations", {})
            with suppress(KeyError, ValidationError):
                self._marks[name] = Mark.model_validate_json(annotations[ANNOTATION])
        self._ended = {mark for name, mark in self._marks.items() if not self._nodes[name].unschedulable}

    def begun(self, asked: str) -> Mark | None:
        """Return the mark of the drain that these options began, if it lasts."""
        return next((e for e in self._marks.values() if e.asked == asked and e not in self._ended), None)

    def cordon(self, names: list[str], mark: Mark) -> None:
        # The marks of ended drains go first, or a later cordon by hand would bring them back to life.
        ended = (name for name, each in self._marks.items() if each in self._ended)
        for name in sorted(ended, key=lambda name: not self._nodes[name].unschedulable):
            self._write(name, None)
            del self._marks[name]
        for name in names:
            if self._marks.get(name) != mark:
                self._write(name, mark, unschedulable=True)

    def undo(self, names: list[str]) -> None:
        """Leave the nodes as this run found them."""
        for name in names:
            self._write(name, self._marks.get(name), unschedulable=self._nodes[name].unschedulable)

    def _write(self, name: str, mark: Mark | None, **spec: bool) -> None:
        patch = {"metadata": {"annotations": {ANNOTATION: mark and mark.model_dump_json()}}, "spec": spec}
        path, query = f"{NODES.path}/{name}", {"fieldManager": MANAGER}
        self._server.send("PATCH", path, patch, query=query, content_type=MERGE)
