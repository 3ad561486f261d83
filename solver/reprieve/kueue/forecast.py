"""A forecast of Kueue's next cycles: who starts before whom, if nothing arrives and nothing finishes.

A preemptor's victims are taken to stop at once and to stay away. A Workload that its queue has set aside
is not tried again. Under the protections of PreemptionPolicies, our controller is taken to act: it evicts
other victims, or holds the preemptor out of line.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from typing import NamedTuple

from reprieve.common.lazy import cached_property
from reprieve.contract.protections import Protection
from reprieve.kueue.api.carrying_out import admitted
from reprieve.kueue.api.eviction import Manifest
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import CycleEntry, EntryResult
from reprieve.kueue.cycle.heads import Head, entry_of, request_of, results_of
from reprieve.kueue.cycle.line import (
    Line,
    Place,
    in_line,
    is_preempting,
    is_strict,
    place,
    rank,
    second_passes,
)
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.preemption.config_rules import labels_read
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.preemption.protections import protections_of
from reprieve.kueue.request import Request
from reprieve.kueue.steering import Steering
from reprieve.reading.manifests import entries
from reprieve.search.problem import Cutoff
from reprieve.store import collect
from reprieve_models.workloads import Workload

_NO_BEARING = frozenset(
    {"name", "uid", "created", "labels", "conditions", "owners", "evictions", "checkpoint", "requeue_at"}
    | {"hints", "time_limit_s", "past_runs_s", "deadline_s"}
)
"""The fields of a Workload that a shape leaves out. `QueuedWorkload.of` adds what Kueue reads of them."""


class QueuedWorkload(NamedTuple):
    """A Workload that waits for a turn, with its place in line, much like Kueue's `workload.Info`."""

    workload: Workload
    queue: str
    line: str
    """Its queue; or its own name on a second pass, which stands in no line."""
    rank: Place
    shape: tuple[str, int]
    """Equal for Workloads to which Kueue gives the same answer in the cluster as it is now."""

    @classmethod
    def of(cls, request: Request) -> "QueuedWorkload":
        workload = request.workload
        line = workload.key if request.second_pass else request.queue.name
        asked = [_bearing(each, _NO_BEARING - {"name"}) for each in workload.pod_sets]
        rest, owners = _bearing(workload, _NO_BEARING | {"pod_sets"}), [each.kind for each in workload.owners]
        config = request.snapshot.forest.config_of(request.queue)
        labels = config and [workload.labels.get(key) for key in sorted(labels_read([config]))]
        shape = repr((line, asked, rest, owners, labels)), _evictable_by_age(request)
        return cls(workload, request.queue.name, line, place(request.snapshot, workload), shape)

    @property
    def name(self) -> str:
        return self.workload.key

    def ageless(self) -> "QueuedWorkload":
        """Return it with a shape that lasts while others start and end: its age plays no part."""
        return self._replace(shape=(self.shape[0], 0))


def _evictable_by_age(request: Request) -> int:
    """Count the possible victims where the policy goes by age. Twins with the same count have the same."""
    return int(Preemptor(request).by_policy.sum()) if policies_of(request.queue).own.by_age else 0


def _bearing(record: object, left_out: frozenset[str]) -> list[object]:
    return [getattr(record, each.name) for each in fields(record) if each.name not in left_out]  # type: ignore[arg-type]


def competitors(
    snapshot: Snapshot, now: datetime, queue: str, held: Iterable[tuple[str, Workload]] = ()
) -> list[QueuedWorkload]:
    """Return all who wait for the same quota as this ClusterQueue's Workloads, or for the same nodes.

    `held` are out of line, each with its ClusterQueue, and count all the same.
    """
    forest = snapshot.forest
    placed = forest.levels.keys() & flavor_names(forest.queues[queue])
    lines = in_line(snapshot, now, None if placed else forest.tree_of[queue])
    found = [
        *(second_passes(snapshot) if placed else ()),
        *((name, w) for name in lines for w in lines[name]),
        *(each for each in held if each[1] not in lines.get(each[0], ())),
    ]
    return [
        QueuedWorkload.of(request_of(snapshot, each, name))
        for name, each in found
        if forest.tree_of[name] is forest.tree_of[queue]
        or placed.intersection(flavor_names(forest.queues[name]))
    ]


_Cycle = tuple[Sequence[EntryResult], Sequence[Head]]
"""The turns, and those that start."""


class Moment:
    """The cluster between two cycles. It remembers what follows it, so that forecasts share their start."""

    def __init__(self, snapshot: Snapshot, now: datetime, time_limit: float = 1.0) -> None:
        """`time_limit` is for each search for a plan that keeps the protections."""
        self.snapshot, self.now, self._time_limit = snapshot, now, time_limit
        self._heads: dict[Hashable, tuple[Head, Steering | None]] = {}
        self._cycles: dict[Hashable, _Cycle] = {}
        self._next: dict[str, Moment] = {}

    def head(self, queued: QueuedWorkload) -> Head:
        """Nominate it as if it were alone. The request may be that of a twin."""
        (request, entry), _ = self._nominated(queued)
        return request, entry._replace(name=queued.name, rank=rank(self.snapshot.settings, queued.workload))

    def steering(self, queued: QueuedWorkload) -> Steering | None:
        """Return what the protections make of it, or of a twin. Return None if the cluster has none."""
        return self._nominated(queued)[1] if self._protections else None

    def is_held(self, queued: QueuedWorkload) -> bool:
        """Whether the controller takes it out of line, as no plan keeps the hard protections."""
        steering = self.steering(queued)
        return bool(steering and steering.instead and steering.instead.outcome != "preempt")

    @cached_property
    def _protections(self) -> Sequence[Protection]:
        return list(protections_of(self.snapshot))

    def _nominated(self, queued: QueuedWorkload) -> tuple[Head, Steering | None]:
        """A shape may date from before a change of policy or an admission, so age is counted again here."""
        snapshot, workload = self.snapshot, queued.workload
        by_age = policies_of(snapshot.forest.queues[queued.queue]).own.by_age
        key = queued.shape, by_age and _evictable_by_age(request_of(snapshot, workload, queued.queue))
        if key not in self._heads:
            request = request_of(snapshot, workload, queued.queue)
            entry, steering = entry_of(request), None
            if self._protections:
                steering = Steering(request, self.now, self._protections, self._time_limit)
                entry = _steered(entry, steering) if entry.victims else entry
            self._heads[key] = (request, entry), steering
        return self._heads[key]

    def cycle(
        self, waiting: Sequence[QueuedWorkload], cutoff: Cutoff, waits_for_victims: bool = False
    ) -> _Cycle:
        """Give these heads their turns."""
        key = waits_for_victims, *((each.name, each.rank, each.shape) for each in waiting)
        if key not in self._cycles:
            heads = {}
            for each in waiting:
                cutoff.check_time()
                heads[each.name] = self.head(each)
            done = results_of(self.snapshot, list(heads.values()), waits_for_victims)
            self._cycles[key] = done, [(heads[e.entry.name][0], e.entry) for e in done if e.starts]
        return self._cycles[key]

    def after(self, starting: Sequence[Head]) -> "Moment":
        """Return the moment at which these heads are admitted, and their victims are gone."""
        key = repr([(entry.name, entry.usage, entry.nomination) for _, entry in starting])
        if key not in self._next:
            sources = self.snapshot.store.entries("Workload")
            started = [admitted(sources[e.name].manifest(), e.nomination, r, self.now) for r, e in starting]
            gone = [victim.name for _, entry in starting for victim in entry.victims]
            self._next[key] = self.changed(
                started, [*gone, *(r.old_slice for r, _ in starting if r.old_slice)]
            )
        return self._next[key]

    def changed(
        self, workloads: Sequence[Manifest] = (), gone: Iterable[str] = (), now: datetime | None = None
    ) -> "Moment":
        """Return a moment with these Workloads in place and those gone. It is not remembered."""
        written = collect(entries([("forecast", workloads)])).get("Workload", {}) if workloads else {}
        changes, snapshot = {"Workload": written | dict.fromkeys(gone)}, self.snapshot
        if changes["Workload"]:
            snapshot = snapshot.changed(snapshot.store.changed(changes), changes)
        return Moment(snapshot, now or self.now, self._time_limit)


def _steered(entry: CycleEntry, steering: Steering) -> CycleEntry:
    """Put the controller's plan in place of Kueue's. One that is held asks for nothing."""
    plan, request = steering.instead, steering.request
    if plan is None:
        return entry
    if plan.outcome != "preempt":
        return CycleEntry(entry.name, entry.queue, entry.rank, {}, blocked=True)
    rows = steering.decision.rows(each.name for each in plan.victims)
    return entry._replace(
        usage=request.amounts(plan.flavors, plan.counts),
        victims=[request.table.holdings[row] for row in rows],
        nomination=Nomination("preempt", plan.flavors, plan.counts, victims=rows, placement=plan.placement),
    )


class Prediction(NamedTuple):
    """What a forecast says will become of one Workload that is in line."""

    head: EntryResult
    """Its own last turn; or, if it gets none, that of the head which stays in front of it."""
    earlier: Sequence[CycleEntry]
    """Those that start before that turn, in order."""
    reserving: Sequence[EntryResult]
    """The blocked heads that keep some of the same quota in that cycle, and go before it."""
    starts: bool


_Tried = tuple[EntryResult, int, Sequence[EntryResult]]
"""A turn, how many had started before it, and the reservations in its way."""


class Forecast:
    """A run of Kueue's cycles over some waiting Workloads. It runs only as many as the questions need."""

    _waits_for_victims = False
    """Otherwise they are gone at once, so a preemptor is as good as admitted."""

    def __init__(self, moment: Moment, waiting: Iterable[QueuedWorkload]) -> None:
        self._moment, self._waiting = moment, {each.name: each for each in waiting}
        self._lines: dict[str, Line[QueuedWorkload]] = {}
        for each in self._waiting.values():
            self._line_of(each).add(each, preempting=is_preempting(each.workload))
        self.started: list[CycleEntry] = []
        self._starting: Sequence[Head] = []
        self._settled: dict[Hashable, _Tried] = {}
        """By name for those that start, and by shape for those that are set aside."""
        self._latest: dict[str, _Tried] = {}
        self._moving = True

    def predict(self, name: str, cutoff: Cutoff) -> Prediction:
        queued = self._waiting[name]
        while not (own := self._settled.get(name) or self._settled.get(queued.shape)) and self._moving:
            self._cycle(cutoff)
        turn, started, reserving = own or self._latest[queued.line]
        turn = turn._replace(entry=turn.entry._replace(name=name)) if own else turn
        return Prediction(turn, self.started[:started], reserving, turn.starts)

    def finish(self, cutoff: Cutoff) -> Snapshot:
        return self.settled(cutoff).snapshot

    def settled(self, cutoff: Cutoff) -> Moment:
        """Return the moment at which all have started that will."""
        while self._moving:
            self._cycle(cutoff)
        return self._moment

    def _line_of(self, queued: QueuedWorkload) -> Line[QueuedWorkload]:
        if queued.line not in self._lines:
            snapshot = self._moment.snapshot
            strict = queued.line == queued.queue and is_strict(snapshot.forest.queues[queued.queue])
            self._lines[queued.line] = Line(strict, snapshot.settings)
        return self._lines[queued.line]

    def _head(self, line: Line[QueuedWorkload], cutoff: Cutoff) -> QueuedWorkload | None:
        """Those that a protection holds leave the line, even a StrictFIFO one."""
        while (head := line.head()) and self._moment.is_held(head):
            turn = EntryResult(self._moment.head(head)[1], "blocked", {})
            self._settled[head.name] = turn, len(self.started), []
            line.take(head)
            cutoff.check_time()
        return head

    def _cycle(self, cutoff: Cutoff) -> None:
        if self._starting:
            self._moment, self._starting = self._moment.after(self._starting), []
        heads = list(filter(None, (self._head(line, cutoff) for line in self._lines.values())))
        cutoff.check_time()
        done, self._starting = self._moment.cycle(heads, cutoff, self._waits_for_victims)
        self._moving, reserving = False, list[EntryResult]()
        for turn in done:
            queued, entry = self._waiting[turn.entry.name], turn.entry
            in_the_way = [each for each in reserving if each.taken.keys() & entry.usage.keys()]
            tried = self._latest[queued.line] = turn, len(self.started), in_the_way
            line = self._lines[queued.line]
            if line.after(
                queued, "admitted" if turn.starts and not self._waits_for_victims else turn.outcome
            ):
                self._settled[queued.name if turn.starts else queued.shape] = tried
            self._moving |= line.head() is not queued
            if turn.starts:
                self.started.append(entry)
            elif turn.outcome == "reserves":
                reserving.append(turn)
