"""Follows a live cluster, and writes the history that `audit` reads: one growing file for each kind."""

import json
import math
import mmap
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from queue import Empty, Queue
from typing import Any, BinaryIO

from reprieve.client.apiserver import ApiServer, Resource, WatchEvent, version_of
from reprieve.client.slimming import slim
from reprieve.history.changes import mapping
from reprieve.history.recordings import MARK
from reprieve.kueue.live.objects import NODES_AND_PODS, has_topology, is_stray, of_manager, resources_of
from reprieve.kueue.live.retention import forget_before
from reprieve.reading.files import blamed_on
from reprieve_models import InputError

_BACKLOG = 1000
"""The most events that may wait to be written. Beyond that, the watches wait."""
_LEAD = timedelta(minutes=5)
"""How much longer the other kinds are kept than the Workloads, so the oldest decision has its state."""
_WATCHED = ("ADDED", "MODIFIED", "DELETED")


class _KindFile:
    """The file in which one kind is recorded, with the state of its watch."""

    def __init__(self, resource: Resource, path: Path, files: ExitStack) -> None:
        self.resource, self._path, self._file = resource, path, path.open("a+b")
        files.callback(lambda: self._file.close())
        last = _last_line(self._file)
        self.is_new = not last
        self.version = "" if last.get(MARK) == "item" else version_of(mapping(last.get("object")))
        self.is_live = False
        self.stop = threading.Event()

    def write(self, event: WatchEvent, seen: int | None = None) -> None:
        """Hand each line to the system at once, so that a killed recorder loses none."""
        line: dict[str, Any]
        if event.what in _WATCHED:
            line = {"type": event.what, "object": slim(event.manifest)}
        elif event.what == "item":
            line = {"type": "ADDED", MARK: "item", "object": slim(event.manifest)}
        else:
            line = {"type": "ERROR" if event.why else "BOOKMARK", MARK: event.what}
            line["at"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
            line |= {name: value for name, value in [("why", event.why), ("seen", seen)] if value}
            line["object"] = {"kind": self.resource.kind, "metadata": {"resourceVersion": event.version}}
        self._file.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")
        self._file.flush()
        self.version, self.is_live = event.version, bool(event.version and not event.why)

    def forget_before(self, cutoff: datetime) -> datetime | None:
        self._file.close()
        start = forget_before(self._path, cutoff)
        self._file = self._path.open("a+b")
        return start


class Recorder:
    """A recorder of one cluster's changes into a folder.

    One thread follows each kind. The caller's thread does all the writing.
    """

    def __init__(
        self, server: ApiServer, folder: Path, tell: Callable[[str], None], keep: timedelta | None = None
    ) -> None:
        self._server, self._folder, self._tell, self._keep = server, folder, tell, keep
        self._kinds: dict[Resource, _KindFile] = {}
        self._events: Queue[tuple[_KindFile, WatchEvent | Exception]] = Queue(_BACKLOG)
        self._files = ExitStack()
        self._newest = 0
        self._broken: set[str] = set()
        self._forget_at = 0.0 if keep else math.inf
        self.changes = 0

    def run(self, stopping: Callable[[], bool]) -> None:
        *others, workloads = resources_of(self._server)
        flavors = [each for each in others if each.kind == "ResourceFlavor"]
        placed = any(any(self._server.items(each, has_topology)) for each in flavors)
        others += [each for each in NODES_AND_PODS if placed or self._path(each).exists()]
        for resource in [*others, workloads]:
            self._server.require_watch(resource)
        with blamed_on(str(self._folder)), _claimed(self._folder, self._cluster_uid()), self._files:
            try:
                for resource in others:
                    self._follow(resource)
                # Decisions show in the Workloads, so these come once the rest of the state is known.
                self._write_until(lambda: stopping() or all(each.version for each in self._kinds.values()))
                self._follow(workloads)
                self._forget(workloads)
                self._write_until(lambda: stopping() or all(each.is_live for each in self._kinds.values()))
                if not stopping():
                    self._tell(f"recording {len(self._kinds)} kinds of {self._server.address}")
                while not stopping():
                    self._write_until(lambda: stopping() or time.monotonic() >= self._forget_at)
                    self._forget(workloads)
                self._finish()
            finally:
                for file in self._kinds.values():
                    file.stop.set()

    def _forget(self, workloads: Resource) -> None:
        """Remove what is too old. That rewrites each file, so it is done daily, or four times in `keep`."""
        if self._keep is None or time.monotonic() < self._forget_at:
            return
        if start := self._kinds[workloads].forget_before(datetime.now(UTC) - self._keep):
            for resource in self._kinds.keys() - {workloads}:
                self._kinds[resource].forget_before(start - _LEAD)
        self._forget_at = time.monotonic() + min(self._keep / 4, timedelta(days=1)).total_seconds()

    def _cluster_uid(self) -> str:
        """Return the UID of `kube-system`, which by custom identifies a cluster."""
        system = Resource("Namespace", "v1", "namespaces", fields="metadata.name=kube-system")
        return "".join(self._server.items(system, lambda each: str(each["metadata"]["uid"])))

    def _path(self, resource: Resource) -> Path:
        return self._folder / f"{resource.plural}.jsonl"

    def _follow(self, resource: Resource, gap: str = "") -> None:
        file = self._kinds[resource] = _KindFile(resource, self._path(resource), self._files)
        if gap:
            file.write(WatchEvent("gap", why=gap), self._newest)
        elif not file.is_new:
            file.write(WatchEvent("cut", file.version, why="the recorder was not running"))
        threading.Thread(target=self._feed, args=(file, file.version), daemon=True).start()

    def _feed(self, file: _KindFile, version: str) -> None:
        try:
            for event in self._server.follow(file.resource, file.stop, version):
                self._events.put((file, event))
        except Exception as error:
            self._events.put((file, error))

    def _write_until(self, done: Callable[[], bool]) -> None:
        while not done():
            with suppress(Empty):
                self._write(*self._events.get(timeout=0.1))

    def _write(self, file: _KindFile, event: WatchEvent | Exception) -> None:
        if file.stop.is_set():
            return
        if isinstance(event, Exception):
            raise event
        kind = file.resource.kind
        if is_stray(file.resource, event.manifest):
            if kind == "Deployment":
                self._move_to_manager()
            return
        if event.what == "cut" and kind in self._broken:
            return
        file.write(event, self._newest if event.what == "alive" else None)
        self.changes += event.what in _WATCHED
        if event.version.isdecimal():
            self._newest = max(self._newest, int(event.version))
        self._report(file, event)
        if has_topology(event.manifest):
            for resource in NODES_AND_PODS:
                if resource not in self._kinds:
                    self._follow(resource, gap="no flavor had a topology until then")

    def _move_to_manager(self) -> None:
        """Follow the manager's own two objects, now that a Deployment of its name has appeared."""
        for resource in of_manager(self._server):
            for old in [each for each in self._kinds if each.kind == resource.kind and each != resource]:
                self._kinds.pop(old).stop.set()
                self._follow(resource, gap="Kueue's Deployment was not found until then")

    def _report(self, file: _KindFile, event: WatchEvent) -> None:
        """Tell the user of gaps and outages. Watches tend to break together, so an outage is told once."""
        kind = file.resource.kind
        if event.what == "gap":
            self._tell(f"{file.resource.plural}: marked a gap, and listing again: {event.why}")
        elif event.what == "cut":
            if not self._broken:
                self._tell(f"cut off, and trying again: {event.why}")
            self._broken.add(kind)
        elif file.is_live and kind in self._broken:
            self._broken.remove(kind)
            if not self._broken:
                self._tell("recording again")

    def _finish(self) -> None:
        for _ in range(self._events.qsize()):
            self._write(*self._events.get())
        for file in self._kinds.values():
            if file.is_live:
                file.write(WatchEvent("alive", file.version), self._newest)


@contextmanager
def _claimed(folder: Path, cluster: str) -> Iterator[None]:
    """Keep a second recorder, and the versions of a second cluster, out of the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".cluster").open("a+") as claim:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("another recorder is writing here") from None
        claim.seek(0)
        owner = claim.read()
        if owner and owner != cluster:
            raise InputError("this is a recording of another cluster; give a new folder")
        if not owner:
            claim.write(cluster)
            claim.flush()
        yield


def _last_line(file: BinaryIO) -> dict[str, Any]:
    """Return the last whole line, and drop the half of one that a crash may have left after it."""
    if not file.tell():
        return {}
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        last = text[text.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end]
        first = text.readline()
    try:
        line = dict(json.loads(last)) if last else {}
        is_ours = MARK in json.loads(first) if last else first.startswith(b'{"type"')
    except (ValueError, TypeError):
        is_ours = False
    if not is_ours:
        raise InputError(f"{Path(file.name).name} is damaged, or not from `record`; give a new folder")
    file.truncate(end)
    return line
