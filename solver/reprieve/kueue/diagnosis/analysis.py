"""The work that the explanations of one cluster share.

An answer must not depend on the questions before it. So whatever is kept here is a function of the cluster
and of its key alone. Work that twins share is done for the first of them in line, whoever asks.
"""

import json
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from reprieve.cluster import Cluster, state_as
from reprieve.common.lazy import cached_property
from reprieve.diagnosis.editing import Json, PatchSet, written
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.diagnosis.words import UidNames
from reprieve.kueue.forecast import Forecast, Moment, Prediction, QueuedWorkload, competitors
from reprieve.kueue.state import KueueState
from reprieve.search.problem import Cutoff

_T = TypeVar("_T")
_MOST_VARIANTS = 32
"""The most variants of one cluster that are kept, so that twins can try a fix on the same one."""
_CONTROLLER_TIME = 0.2
"""The part of the time limit for one of the controller's searches: to keep protections, or to rescue."""


class Analysis:
    """One cluster with its lines, its forecasts and all else that has been worked out about it."""

    def __init__(self, cluster: Cluster, time_limit: float) -> None:
        self.cluster, self.state, self.time_limit = cluster, state_as(cluster, KueueState), time_limit
        self.snapshot = self.state.snapshot
        self.names = UidNames(self.snapshot.store)
        self.controller_s = time_limit * _CONTROLLER_TIME
        self.moment = Moment(self.snapshot, cluster.now, self.controller_s)
        self._known: dict[Hashable, Any] = {}
        self._variant = lru_cache(_MOST_VARIANTS)(lambda text: self.updated(json.loads(text)))

    @cached_property
    def stopping(self) -> set[str]:
        """The Workloads that are evicted, and still hold their quota."""
        return {each.name for each in self.snapshot.holdings(self.snapshot.by_queue) if each.draining}

    @classmethod
    def of(cls, cluster: Cluster, time_limit: float) -> "Analysis":
        """Return the cluster's analysis. Each time limit has its own, as a limit may cut work short."""
        kept, key = state_as(cluster, KueueState).kept, ("analysis", cluster.now, time_limit)
        if key not in kept:
            kept[key] = cls(cluster, time_limit)
        found: Analysis = kept[key]
        return found

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        """Do the work, or return what it gave before. The key must name all that the work depends on."""
        if key not in self._known:
            self._known[key] = work()
        found: _T = self._known[key]
        return found

    def after(self, patch_set: PatchSet) -> "Analysis":
        """Return the analysis once these patches are applied. Many Workloads need the same of an admin."""
        objects = written(self.snapshot.store, patch_set)
        if any(patch.by == "owner" for patch in patch_set):
            return self.updated(objects)
        return self.once(("after", repr(objects)), lambda: self.updated(objects))

    def updated(self, objects: Sequence[Json]) -> "Analysis":
        """Return a new analysis, with these objects in place."""
        return Analysis(self.cluster.update(objects), self.time_limit)

    def variant(self, objects: Sequence[Json]) -> "Analysis":
        """Return the analysis with these objects in place. Only the latest few are kept."""
        return self._variant(json.dumps(objects)) if objects else self

    def queued(self, name: str) -> QueuedWorkload:
        return self.once(("queued", name), lambda: QueuedWorkload.of(self.state.request(name)))

    def contest(self, queue: str) -> Sequence[QueuedWorkload]:
        """Return all who wait for the same quota or nodes as this ClusterQueue's Workloads, line by line."""
        key = "contest", self._arena(queue)
        return self.once(key, lambda: competitors(self.snapshot, self.cluster.now, queue))

    def line(self, queue: str) -> Sequence[QueuedWorkload]:
        return self.once(("line", queue), lambda: [e for e in self.contest(queue) if e.line == queue])

    def place(self, queued: QueuedWorkload) -> int | None:
        """Count from 1. Return None for one that is out of line."""
        line = self.line(queued.queue)
        places = self.once(("places", queued.queue), lambda: {e.name: n for n, e in enumerate(line, start=1)})
        return places.get(queued.name)

    def ahead(self, queued: QueuedWorkload) -> Sequence[QueuedWorkload]:
        line, place = self.line(queued.queue), self.place(queued)
        if place:
            return line[: place - 1]
        return [each for each in line if each.line == queued.line and each.rank < queued.rank]

    def twins(
        self, queued: QueuedWorkload, traits: Callable[["Analysis", QueuedWorkload], Hashable]
    ) -> Sequence[QueuedWorkload]:
        """Return those in its line, in order, that have its shape and its traits. It is among them."""

        def key(each: QueuedWorkload) -> Hashable:
            return each.shape, self.once(("traits", each.name, traits), lambda: traits(self, each))

        def grouped() -> dict[Hashable, list[QueuedWorkload]]:
            groups: dict[Hashable, list[QueuedWorkload]] = {}
            for each in self.line(queued.queue):
                if each.shape == queued.shape:
                    groups.setdefault(key(each), []).append(each)
            return groups

        if not self.place(queued):
            return [queued]
        return self.once(("twins", queued.shape, traits), grouped)[key(queued)]

    def predict(self, queued: QueuedWorkload, cutoff: Cutoff) -> Prediction:
        """Run the cycles until it has had its turn. One that is out of line is taken as having come back."""
        if self.place(queued) is None:
            return Forecast(self.moment, [*self.contest(queued.queue), queued]).predict(queued.name, cutoff)
        return self.forecast(queued.queue).predict(queued.name, cutoff)

    def forecast(self, queue: str) -> Forecast:
        return self.once(("forecast", self._arena(queue)), lambda: Forecast(self.moment, self.contest(queue)))

    def _arena(self, queue: str) -> Hashable:
        """Return a key that is equal for ClusterQueues with the same competitors."""
        forest = self.snapshot.forest
        return forest.tree_of[queue], frozenset(forest.levels.keys() & flavor_names(forest.queues[queue]))
