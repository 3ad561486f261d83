"""The work that the explanations of one cluster share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from reprieve.cluster import Cluster, state_as
from reprieve.diagnosis.editing import Turns, written
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.diagnosis.words import Names
from reprieve.kueue.forecast import Fate, Forecast, Moment, Waiter, waiters
from reprieve.kueue.state import KueueState
from reprieve.search.problem import Cutoff

_T = TypeVar("_T")


class Outlook:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.state = cluster, state_as(cluster, KueueState)
        self.snapshot = self.state.snapshot
        self.names, self.moment = Names(self.snapshot.store), Moment(self.snapshot, cluster.now)
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, cluster: Cluster, time_limit: float) -> "Outlook":
        """What was worked out within one limit is not taken for another."""
        kept, key = state_as(cluster, KueueState).kept, ("outlook", cluster.now, time_limit)
        if key not in kept:
            kept[key] = cls(cluster)
        found: Outlook = kept[key]
        return found

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        if key not in self._known:
            self._known[key] = work()
        found: _T = self._known[key]
        return found

    def after(self, turns: Turns, shared_as: Hashable = None) -> "Outlook":
        """Return the outlook once these changes are made."""

        def changed() -> Outlook:
            return Outlook(self.cluster.update(written(self.snapshot.store, turns)))

        return self.once(("after", shared_as), changed) if shared_as else changed()

    def waiter(self, name: str) -> Waiter:
        return self.once(("waiter", name), lambda: Waiter.of(self.state.request(name)))

    def contest(self, queue: str) -> Sequence[Waiter]:
        """Return all who wait for the same quota or nodes as this ClusterQueue's Workloads, line by line."""
        return self.once(
            ("contest", self._arena(queue)), lambda: waiters(self.snapshot, self.cluster.now, queue)
        )

    def line(self, queue: str) -> Sequence[Waiter]:
        return self.once(
            ("line", queue), lambda: [each for each in self.contest(queue) if each.line == queue]
        )

    def place(self, waiter: Waiter) -> int | None:
        """Count from 1. Return None for one that is out of line."""
        line = self.line(waiter.queue)
        places = self.once(("places", waiter.queue), lambda: {e.name: n for n, e in enumerate(line, start=1)})
        return places.get(waiter.name)

    def ahead(self, waiter: Waiter) -> Sequence[Waiter]:
        line, place = self.line(waiter.queue), self.place(waiter)
        return (
            line[: place - 1]
            if place
            else [e for e in line if e.line == waiter.line and e.rank < waiter.rank]
        )

    def fate(self, waiter: Waiter, cutoff: Cutoff) -> Fate:
        """One that is out of line is taken as having come back."""
        contest = self.contest(waiter.queue)
        if self.place(waiter) is None:
            return Forecast(self.moment, [*contest, waiter]).fate(waiter.name, cutoff)
        forecast = self.once(("forecast", self._arena(waiter.queue)), lambda: Forecast(self.moment, contest))
        return forecast.fate(waiter.name, cutoff)

    def _arena(self, queue: str) -> Hashable:
        forest = self.snapshot.forest
        return forest.tree_of[queue], frozenset(forest.levels.keys() & flavor_names(forest.queues[queue]))
