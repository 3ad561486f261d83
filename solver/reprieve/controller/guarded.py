"""Tells the veto whom Kueue may evict in a queue with hard protections, when a preemptor is left to Kueue.

The heartbeat lists those that are not protected, and the veto refuses all others. A list of the protected
would come too late for a job that has only just been admitted.
"""

from collections.abc import Collection, Iterator

import numpy as np

from reprieve.controller.clock import Clock
from reprieve.controller.settings import ControlOptions
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.judging.doubts import hard_bounds_of
from reprieve.kueue.preemption.roster import candidates_in

_MOST_LISTED = 20_000
"""The most UIDs in the list, so that the heartbeat stays below etcd's limit for one object."""
_FRESH_S = 0.5
"""The time for which a list is used before it is worked out again."""


class GuardedQueues:
    """The ClusterQueues in which a hard protection is in force, and what may be evicted there."""

    def __init__(self, view: ClusterView, clock: Clock, settings: ControlOptions) -> None:
        self._view, self._clock, self._settings = view, clock, settings
        self._of: tuple[object, object] = None, None
        self._names = frozenset[str]()
        self._lists: dict[Tree, tuple[float, dict[str, str]]] = {}

    @property
    def names(self) -> frozenset[str]:
        snapshot = self._view.snapshot
        if self._of[0] is not snapshot.forest or self._of[1] is not snapshot.policies:
            self._of, self._lists = (snapshot.forest, snapshot.policies), {}
            self._names = self._settings.guarded(self._view.state)
        return self._names

    def is_near(self, queue: str) -> bool:
        """Whether a preemptor of this ClusterQueue could have a victim in one of them."""
        return not self.names.isdisjoint(self._within_reach(queue))

    def _within_reach(self, queue: str) -> Collection[str]:
        """Return the queues in which its preemptors can have victims. An unknown one may be anywhere."""
        forest = self._view.snapshot.forest
        return forest.reach_of(queue).queues if queue in forest.queues else {*forest.queues, *self.names}

    def hear(self, change: WorkloadChange) -> None:
        """A Workload that has changed may be protected now, by a new label or a new admission."""
        for _, listed in self._lists.values():
            listed.pop(change.key, None)

    def unprotected(self, queues: Collection[str]) -> list[str]:
        """Return the UIDs that Kueue may evict for preemptors of these queues."""
        forest, now = self._view.snapshot.forest, self._clock.ticks()
        near = self.names & {name for each in queues for name in self._within_reach(each)}
        trees = [tree for tree in forest.trees if not near.isdisjoint(tree.queues)]
        for tree in trees:
            if tree not in self._lists or now - self._lists[tree][0] > _FRESH_S:
                self._lists[tree] = now, dict(self._unprotected_in(tree))
        return [uid for tree in trees for uid in self._lists[tree][1].values()][:_MOST_LISTED]

    def _unprotected_in(self, tree: Tree) -> Iterator[tuple[str, str]]:
        """Of those that a budget covers, as many as it allows are listed, in Kueue's order of victims."""
        state = self._view.state
        table = state.snapshot.table(tree)
        nobody = np.zeros(len(table.holdings), dtype=bool)
        candidates = candidates_in(table, state.store, nobody, self._clock.now(), self._settings.weights)
        is_free = ~table.draining
        for bound in hard_bounds_of(self._settings.protections_in(state), candidates):
            is_free[bound.rows[is_free[bound.rows]][bound.at_most :]] = False
        free = (table.holdings[row] for row in np.flatnonzero(is_free))
        return ((each.name, each.uid) for each in free if each.queue in self._names)
