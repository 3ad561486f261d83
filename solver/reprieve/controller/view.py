"""The one `Cluster` that the controller keeps, brought up to date change by change."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reprieve.client.apiserver import ApiError, ApiServer, Resource
from reprieve.cluster import Cluster, state_as
from reprieve.controller.clock import Clock
from reprieve.controller.essentials import essentials, without_hints
from reprieve.controller.journal import say
from reprieve.controller.signals import queue_of
from reprieve.controller.watches import HeardEvent, Watches
from reprieve.history.changes import mapping
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.live.objects import NODES_AND_PODS, has_topology, is_stray, of_manager, resources_of
from reprieve.kueue.state import KueueState
from reprieve.reading.manifests import entries, identity
from reprieve.store import Store
from reprieve_models.preemption_policies import GROUP, PLURAL, VERSION
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.workloads import Workload

_LOOK_S = 2.0
"""The time between two looks for the definition of PreemptionPolicy, while it is not installed."""

Manifest = Mapping[str, Any]
Name = tuple[str, str]
"""A kind and a key."""
Observer = Callable[[Name, Cluster, Cluster], None]


class WorkloadChange(NamedTuple):
    """One new version of a Workload, with the cluster as it was just before and just after."""

    key: str
    before: Snapshot
    after: Snapshot
    heard: float
    is_live: bool
    """We saw it happen. What a list brings may be of any age."""

    @property
    def old(self) -> Workload | None:
        """Return the version before, unless that was another Workload of the same name."""
        old, new = self.before.workload(self.key), self.new
        return None if old and new and old.uid != new.uid else old

    @property
    def new(self) -> Workload | None:
        return self.after.workload(self.key)


class ClusterView:
    """The controller's copy of the cluster, as the watches have shown it so far."""

    def __init__(self, server: ApiServer, watches: Watches, clock: Clock, given: Sequence[Manifest]) -> None:
        self._server, self.watches, self._clock = server, watches, clock
        resources = resources_of(server)
        for resource in resources:
            server.require_watch(resource)
        self.workloads = next(each for each in resources if each.kind == "Workload")
        self.cluster = Cluster(KueueState.of(Store({})), clock.now(), True).update(given)
        self.unreadable: dict[Name, tuple[Manifest, str]] = {}
        """What the cluster has and `cluster` lacks, each with the fault."""
        self._changes: list[WorkloadChange] = []
        self.observer: Observer | None = None
        """Is shown each change alone, with the cluster before and after it."""
        self._given = {(each.kind, each.model.key) for each in entries(("given", each) for each in given)}
        self._marks: dict[Resource, dict[Name, int]] = {}
        """A Workload's resourceVersion, or a hash of the essentials of any other object."""
        self._unlisted: dict[Resource, set[Name]] = {}
        self._stored_as: dict[Name, list[Name]] = {}
        self._batch: dict[Name, tuple[Manifest | None, HeardEvent]] = {}
        self.has_policies, self._next_look = any(each.kind == POLICY for each in resources), 0.0
        for resource in resources:
            watches.follow(resource)

    @property
    def state(self) -> KueueState:
        return state_as(self.cluster, KueueState)

    @property
    def snapshot(self) -> Snapshot:
        return self.state.snapshot

    def queue_of(self, key: str) -> str:
        """Return the ClusterQueue of a Workload, or an empty string if either is gone."""
        workload = self.snapshot.workload(key)
        return queue_of(self.snapshot, workload) if workload else ""

    def now(self) -> Cluster:
        """Return the cluster at this moment."""
        return Cluster(self.state, self._clock.now(), True)

    def advance(self, seconds: float = 0.0) -> None:
        """Take in what has happened, after waiting so long for something to."""
        for news in self.watches.news(seconds):
            self._hear(news)
        self._flush()

    def look_for_policies(self) -> None:
        """Follow PreemptionPolicies from the moment that their definition is installed."""
        if not self.has_policies and self._clock.ticks() > self._next_look:
            self._next_look = self._clock.ticks() + _LOOK_S
            with suppress(ApiError):
                listed = self._server.send("GET", f"/apis/{GROUP}/{VERSION}", None, seconds=_LOOK_S / 2)
                if any(each["kind"] == POLICY for each in listed.get("resources") or ()):
                    self.has_policies = True
                    self.watches.follow(Resource(POLICY, f"{GROUP}/{VERSION}", PLURAL))

    def changes(self) -> list[WorkloadChange]:
        """Return the changes to Workloads since the last call, in order."""
        changes, self._changes = self._changes, []
        return changes

    def put(self, workload: Manifest) -> None:
        """Take in the server's answer to our own request, which may be ahead of the watch."""
        self._hear(HeardEvent(self.workloads, "MODIFIED", workload, "", self._clock.ticks()))
        self._flush()

    def manifest(self, key: str) -> dict[str, Any]:
        """Return a copy of a Workload. One that Kueue has never tried gets an empty status."""
        return {"status": {}} | self.cluster.source("Workload", key)

    def _hear(self, news: HeardEvent) -> None:
        marks = self._marks.setdefault(news.resource, {})
        if news.what == "list":
            self._unlisted[news.resource] = set(marks)
        elif news.what == "listed":
            for name in self._unlisted.pop(news.resource, ()):
                marks.pop(name, None)
                self._change(name, None, news)
        elif news.manifest and is_stray(news.resource, news.manifest):
            # Kueue was not found at the start. This may be its Deployment, or a tenant's object of that name.
            with suppress(ApiError):
                for resource in of_manager(self._server) if news.resource.kind == "Deployment" else ():
                    self.watches.follow(resource)
        elif news.manifest:
            name = identity(news.manifest)
            kept = None if news.what == "DELETED" else essentials(news.manifest)
            self._unlisted.get(news.resource, set()).discard(name)
            if _is_news(marks, name, news, kept):
                self._change(name, kept, news)
            if has_topology(news.manifest):
                for resource in NODES_AND_PODS:
                    self.watches.follow(resource)

    def _change(self, name: Name, manifest: Manifest | None, news: HeardEvent) -> None:
        observer = self.observer if news.what not in ("item", "listed") else None
        if observer or (name[0] == "Workload" and name in self._batch):
            self._flush()
        self._batch[name] = manifest, news
        if observer:
            before = self.cluster
            self._flush()
            observer(name, before, self.cluster)

    def _flush(self) -> None:
        batch, self._batch = self._batch, {}
        for name in batch:
            self.unreadable.pop(name, None)
        if not batch:
            return
        before = self.snapshot
        self._apply([(name, manifest) for name, (manifest, _) in batch.items()])
        self._changes += [
            WorkloadChange(key, before, self.snapshot, news.heard, news.what != "item")
            for (kind, key), (_, news) in batch.items()
            if kind == "Workload"
        ]

    def _apply(self, changes: Sequence[tuple[Name, Manifest | None]], *, hints: bool = True) -> None:
        """One object that we cannot read must not hide the others, so halve the batch until it is alone."""
        try:
            self._update(changes)
        except Exception as error:  # Whatever a tenant's object sets off, it must not end the controller.
            (name, manifest), middle = changes[0], len(changes) // 2
            if middle:
                self._apply(changes[:middle])
                self._apply(changes[middle:])
            elif manifest is None:
                raise
            elif hints:
                self._apply([(name, without_hints(manifest))], hints=False)
            else:
                self.unreadable[name] = manifest, str(error).removeprefix("upsert: ")
                if name[0] != POLICY:  # The last version that could be read goes on protecting.
                    self._update([(name, None)])
                say(f"warning: left out {self.unreadable[name][1]}")

    def _update(self, changes: Sequence[tuple[Name, Manifest | None]]) -> None:
        """The manager's ConfigMap and Deployment are stored as what they hold, unless that was given."""
        upsert, remove = list[Manifest](), list[Name]()
        for name, manifest in changes:
            remove += self._stored_as.get(name, [name])
            if manifest and name[0] in ("ConfigMap", "Deployment"):
                self._stored_as[name] = [(each.kind, each.model.key) for each in entries([("", manifest)])]
            if manifest and self._given.isdisjoint(self._stored_as.get(name, ())):
                upsert.append(manifest)
        self.cluster = self.cluster.update(upsert, [each for each in remove if each not in self._given])


def _is_news(marks: dict[Name, int], name: Name, news: HeardEvent, kept: Manifest | None) -> bool:
    """Note a version. A list overrules what we knew, since etcd may have been restored."""
    if name[0] == "Workload":
        mark = int(mapping(news.manifest.get("metadata")).get("resourceVersion") or 0)
        known = marks.get(name, -1)
        if (mark == known and kept) or (mark < known and news.what != "item"):
            return False
    else:
        mark = hash(json.dumps(kept, sort_keys=True))
        if mark == marks.get(name):
            return False
    if news.what == "DELETED":
        marks.pop(name, None)
    else:
        marks[name] = mark
    return True
