"""This module keeps the Workloads that hold quota in one cohort tree as numpy columns."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import attrgetter, gt, or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.holdings import NO_RESTART, Holding, Pair, QueueHoldings
from reprieve.measures.objectives import Cost, weight_per_amount

_RANK = attrgetter("rank")
_MOST_KEPT = 128
"""The most arrays derived from the columns that a table caches. Each set of pairs has its own."""
_Column = tuple[NDArray[Any], Callable[[Sequence[Holding]], NDArray[Any]]]
"""A column's values, and the function that reads them."""


class _Patch(NamedTuple):
    """The way from an earlier table's columns to those of a revised one."""

    earlier: Mapping[object, _Column]
    added: Sequence[Holding]
    order: Ints

    def column(self, key: object) -> _Column:
        values, read = self.earlier[key]
        return (np.concatenate([values, read(self.added)]) if self.added else values).take(self.order), read


class Restarts(NamedTuple):
    """Each holding's `Restart`, as columns."""

    faulty: Bools
    interval_s: Floats
    cost_s: Floats
    warm_up_s: Floats


class Times(NamedTuple):
    """Each holding's seconds at one moment, which all the decisions at that moment share."""

    now: float
    running_s: Floats
    unsaved_s: Floats
    restart_s: Floats | float
    costs: dict[str, Cost]


class _Usage(dict[Pair, list[int]]):
    """Each member's usage of each pair, which is added up when it is first looked up."""

    def __init__(self, tree: Tree, by_queue: Sequence[QueueHoldings]) -> None:
        self._tree, self._by_queue = tree, by_queue

    def __missing__(self, pair: Pair) -> list[int]:
        size = len(self._tree.home.members)
        used = [in_queue.usage.get(pair, 0) for in_queue in self._by_queue[:size]]
        kept, parent = self._tree.quota(pair).kept, self._tree.parent
        for index in range(size - 1, 0, -1):
            used[parent[index]] += max(0, used[index] - kept[index])
        return self.setdefault(pair, used + [0] * (len(self._by_queue) - size))


class Table:
    """The holdings of one cohort tree, one to a row, in the order in which Kueue tries victims.

    A column is read from the holdings when it is first asked for, or else patched from an earlier table's.
    """

    def __init__(self, tree: Tree, by_queue: Sequence[QueueHoldings], holdings: list[Holding]) -> None:
        self.tree, self.by_queue, self.holdings = tree, by_queue, holdings
        self._columns: dict[object, _Column] = {}
        self._patch: _Patch | None = None
        self.usage: dict[Pair, list[int]] = _Usage(tree, by_queue)
        self.used: Callable[[Pair], list[int]] = self.usage.__getitem__
        """Each member's usage. Callers must not change the list."""
        self._derived: dict[object, NDArray[Any]] = {}
        self.times: Times | None = None
        """The last that `checkpoints.times_at` worked out."""

    @classmethod
    def of(cls, tree: Tree, by_queue: Mapping[str, QueueHoldings]) -> "Table":
        own = _of_members(tree, by_queue)
        return cls(tree, own, sorted((h for in_queue in own for h in in_queue.holdings.values()), key=_RANK))

    def revised(self, by_queue: Mapping[str, QueueHoldings]) -> "Table":
        """Return the table for these holdings, reading only the holdings that differ."""
        own = _of_members(self.tree, by_queue)
        before: set[Holding] = set()
        after: set[Holding] = set()
        for old, new in zip(self.by_queue, own, strict=True):
            if old is not new:
                before.update(old.holdings.values())
                after.update(new.holdings.values())
        if before == after:
            return self
        gone = sorted(map(self.row, before - after))
        added = sorted(after - before, key=_RANK)
        holdings = self.holdings.copy()
        for row in reversed(gone):
            del holdings[row]
        places = [bisect_left(holdings, each.rank, key=_RANK) for each in added]
        for place, each in zip(places[::-1], added[::-1], strict=True):
            holdings.insert(place, each)
        table, size = Table(self.tree, own, holdings), len(self.holdings)
        stays = np.ones(size, dtype=bool)
        stays[gone] = False
        is_old = np.ones(len(holdings), dtype=bool)
        is_old[[place + shift for shift, place in enumerate(places)]] = False
        order = np.empty(len(holdings), dtype=np.int64)
        order[is_old], order[~is_old] = stays.nonzero()[0], np.arange(size, size + len(added))
        table._patch = _Patch(self._all_columns(), added, order)
        return table

    def _all_columns(self) -> dict[object, _Column]:
        """Patch now what nobody has asked for, so that no table keeps a chain of earlier ones alive."""
        if patch := self._patch:
            for key in patch.earlier.keys() - self._columns.keys():
                self._columns[key] = patch.column(key)
            self._patch = None
        return self._columns.copy()

    def under(self, tree: Tree) -> "Table":
        """Return the same holdings for a tree that differs only in its settings."""
        if tree is self.tree:
            return self
        table = Table(tree, self.by_queue, self.holdings)
        table._columns, table._patch, table.times = self._columns, self._patch, self.times
        for pair, used in self.usage.copy().items() if tree.parent == self.tree.parent else ():
            if tree.quota(pair).kept == self.tree.quota(pair).kept:
                table.usage[pair] = used
        return table

    def warm(self) -> None:
        """Read now the columns that nearly every decision needs."""
        for name in ("queue", "priority", "draining", "queued_at", "reserved_at", "saved_at", "restarts"):
            getattr(self, name)
        self.size({})

    def row(self, holding: Holding) -> int:
        return bisect_left(self.holdings, holding.rank, key=_RANK)

    @cached_property
    def queue(self) -> Ints:
        queues = self.tree.queues
        return self.column("queue", np.int64, lambda each: (queues[h.queue] for h in each))

    @cached_property
    def priority(self) -> Ints:
        return self._attribute("priority", np.int64)

    @cached_property
    def draining(self) -> Bools:
        return self._attribute("draining", np.bool_)

    @cached_property
    def draining_count(self) -> int:
        """How many holdings are already evicted. They are the first rows."""
        return int(np.count_nonzero(self.draining))

    @property
    def queued_at(self) -> Floats:
        return self._attribute("queued_at", np.float64)

    @property
    def reserved_at(self) -> Floats:
        return self._attribute("reserved_at", np.float64)

    @property
    def saved_at(self) -> Floats:
        return self._attribute("saved_at", np.float64)

    @cached_property
    def restarts(self) -> Restarts | None:
        """Return None if no holding's annotations name an interval, a cost or anything faulty."""
        if not self.column("restart", np.bool_, lambda each: (h.restart != NO_RESTART for h in each)).any():
            return None
        faulty = self.column("faulty", np.bool_, lambda each: (bool(h.restart.faults) for h in each))
        return Restarts(faulty, *(self._attribute(f"restart.{e}", np.float64) for e in Restarts._fields[1:]))

    def amounts(self, pair: Pair, rows: Ints) -> Ints:
        return np.maximum(self._held(pair)[rows], 0)

    def held(self, pair: Pair) -> Floats:
        """Return every holding's amount as a float.

        This method and the five after it may return a cached array, which callers must not change.
        """
        return self._kept(("held", pair), lambda: np.maximum(self._held(pair), 0.0))

    def holds_any(self, pairs: Iterable[Pair]) -> Bools:
        """A Workload holds a pair if it was assigned that flavor, even for an amount of zero."""
        each = [self._kept(("holds", pair), lambda pair=pair: self._held(pair) >= 0) for pair in pairs]
        return reduce(or_, each) if each else np.zeros(len(self.holdings), dtype=bool)

    def over(self, pairs: Iterable[Pair]) -> Bools:
        """For each member, whether it uses more than its quota in one of the pairs."""
        return self._kept(("over", pairs := frozenset(pairs)), lambda: over(self.tree, self.usage, pairs))

    def first_within(self, pairs: Iterable[Pair]) -> Ints:
        """For each holding of one of the pairs, the lowest member above it that is not `over`.

        The other holdings get the number after the last member's.
        """

        def work_out() -> Ints:
            lowest = self.tree.lowest_without(self.over(pairs))
            return np.where(self.holds_any(pairs), lowest.take(self.queue), len(lowest))

        return self._kept(("within", pairs := frozenset(pairs)), work_out)

    def passed_up(self, pairs: tuple[Pair, ...]) -> Floats:
        """For each pair, the most that evictions under a member can give to each one on its path.

        A pair's line is laid out as `Tree.paths.flat`.
        """

        def of(pair: Pair) -> Floats:
            both = zip(self.used(pair), self.tree.quota(pair).kept, strict=True)
            lent = np.array([float(max(0, used - kept)) if kept else np.inf for used, kept in both])
            most = np.full(self.tree.paths.shape, np.inf)
            np.minimum.accumulate(lent.take(self.tree.paths[:-1]), out=most[1:])
            return most.ravel()

        def stacked() -> Floats:
            return np.array([self._kept(("passed up", pair), partial(of, pair)) for pair in pairs])

        return self._kept(("passed up", pairs), stacked)

    def size(self, weights: Mapping[str, float]) -> Floats:
        def work_out() -> Floats:
            size = np.zeros(len(self.holdings))
            for resource in self._resources:
                if weight := weight_per_amount(resource, weights):
                    size += self._over_flavors(resource) * weight
            return size

        return work_out() if weights else self._kept("size", work_out)

    def _kept(self, key: object, work_out: Callable[..., NDArray[Any]]) -> NDArray[Any]:
        if (found := self._derived.get(key)) is None:
            if len(self._derived) >= _MOST_KEPT:
                self._derived = {}
            found = self._derived[key] = work_out()
        return found

    @cached_property
    def _resources(self) -> list[str]:
        return sorted({resource for in_queue in self.by_queue for _, resource in in_queue.usage})

    def _over_flavors(self, resource: str) -> Floats:
        def read(each: Sequence[Holding]) -> Iterable[int]:
            alike = {id(h.usage): h.usage for h in each}
            sums = {
                key: sum([v for p, v in usage.items() if p[1] == resource]) for key, usage in alike.items()
            }
            return [sums[id(h.usage)] for h in each]

        return self.column(("", resource, "all flavors"), np.float64, read)

    def _held(self, pair: Pair) -> Ints:
        return self.column(pair, np.int64, lambda each: [h.usage.get(pair, -1) for h in each])

    def _attribute(self, name: str, dtype: type) -> NDArray[Any]:
        return self.column(name, dtype, lambda each: map(attrgetter(name), each))

    def column(
        self, key: object, dtype: type, values: Callable[[Sequence[Holding]], Iterable[float]]
    ) -> NDArray[Any]:
        """Return a value for each holding. Later tables reuse it, so `key` must say all that it rests on."""
        if key not in self._columns:

            def read(each: Sequence[Holding]) -> NDArray[Any]:
                return np.fromiter(values(each), dtype, len(each))

            patch = self._patch
            self._columns[key] = (
                patch.column(key) if patch and key in patch.earlier else (read(self.holdings), read)
            )
        return self._columns[key][0]


def over(tree: Tree, used: Mapping[Pair, list[int]], pairs: Iterable[Pair]) -> Bools:
    found = np.zeros(len(tree.members), dtype=bool)
    for pair in pairs:
        found |= np.fromiter(map(gt, used[pair], tree.quota(pair).total), bool, len(found))
    return found


_EMPTY = QueueHoldings()


def _of_members(tree: Tree, by_queue: Mapping[str, QueueHoldings]) -> list[QueueHoldings]:
    return [by_queue.get(each.name, _EMPTY) if each.queue else _EMPTY for each in tree.members]
