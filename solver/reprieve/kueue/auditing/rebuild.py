"""This module turns a stream of writes into Kueue's decisions, each with the state just before it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from reprieve.auditing.scheduler import Selection, names_of
from reprieve.common.wording import clock_time
from reprieve.history.changes import HistoryGap, Listing, Revision, Step
from reprieve.kueue.api import marks
from reprieve.kueue.auditing import evidence, mending
from reprieve.kueue.auditing.cases import WINDOW, AuditCase, RecordedEviction, Write, workload_of
from reprieve.kueue.auditing.cluster import EPOCH, RebuiltCluster, is_finished
from reprieve.kueue.auditing.gaps import Gaps
from reprieve.kueue.cache.holdings import is_pending
from reprieve.kueue.request.movers import placement_of
from reprieve.kueue.versions.release import OBSERVED, release_object, version_in
from reprieve_models.findings import OtherEviction
from reprieve_models.kubernetes import Condition
from reprieve_models.plans import Placement
from reprieve_models.releases import Version
from reprieve_models.workloads import Workload

_ONE_PASS = timedelta(seconds=5)
"""Evictions for one preemptor that lie further apart than this belong to two decisions."""

_LONGEST_MOVE = timedelta(minutes=15)
"""A move stays open for so long, so that the admissions of its jobs in their new places are judged too."""


@dataclass
class _Group:
    """A group is a case that may still get more victims, with the time of its latest one."""

    case: AuditCase
    last: datetime

    def takes(self, eviction: RecordedEviction, time: datetime) -> bool:
        """A rescue takes longer than a pass if a successor finishes it, and ends with its admission."""
        case, cause = self.case, eviction.cause
        if case.start or case.kind != cause.kind or case.kind == "undo":
            return False
        first, longest = case.evictions[0].cause, WINDOW if self.is_rescue else _ONE_PASS
        is_alike = (cause.is_ours, cause.ground) == (first.is_ours, first.ground)
        return is_alike and time - self.last <= longest and eviction.party.name not in case.victims

    @property
    def is_rescue(self) -> bool:
        return self.case.kind in ("rescue", "move")


class Rebuilder:
    """A rebuilder follows a history write by write, and gathers each preemptor's evictions into cases."""

    def __init__(self, selection: Selection, has_streams: bool) -> None:
        self.cluster, self.gaps = RebuiltCluster(), Gaps()
        self.others: list[OtherEviction] = []
        self.starts: dict[tuple[int, str], datetime] = {}
        """For a case's number and a party's name, when that party next got quota."""
        self.places: dict[tuple[int, str], Placement] = {}
        """Likewise, the nodes that a moved job next got."""
        self.start: datetime | None = None
        self.streamed: set[str] = set()
        """The kinds whose writes the history follows."""
        self.queues: set[str] = set()
        self.workloads: set[str] = set()
        """The names that the history shows. Those of Workloads are kept only if one was asked for."""
        self.asked: set[str] = set()
        """The keys of the Workloads that have the name that was asked for."""
        self._selection, self._has_streams = selection, has_streams
        self._cases: deque[AuditCase] = deque()
        self._groups: dict[str, _Group] = {}
        self._awaited: dict[str, list[int]] = {}
        self._moving: dict[str, AuditCase] = {}
        """By name, the moved jobs that have not started again, each with its move."""
        self._held: set[str] = set()
        """The UIDs of the pending Workloads that our controller has held."""
        self._relisted: set[str] = set()
        self.versions: list[Version | None] = []
        """What Kueue's user agent said, each time that it changed."""
        self._traces: list[tuple[datetime, RecordedEviction]] = []
        """Preemptions that were found only afterwards."""

    def cases(self, steps: Iterable[Step]) -> Iterator[AuditCase]:
        """Yield each decision once the history has moved far enough past it."""
        for step in steps:
            match step:
                case HistoryGap():
                    self._missed(step)
                case Listing():
                    self._listed(step)
                case Revision():
                    self._seen(step)
            while self._cases and self._is_complete(self._cases[0]):
                yield self._cases.popleft()
        yield from self._cases
        yield from self._traced_cases()

    def _is_complete(self, case: AuditCase) -> bool:
        uid, clock = case.newcomer.uid, self.cluster.clock
        if clock - case.time <= WINDOW:
            return False
        if (group := self._groups.get(uid)) and group.case is case:
            if clock - group.last <= WINDOW:
                return False
            del self._groups[uid]
        is_moving = any(each is case for each in self._moving.values())
        return not is_moving or clock - case.time > _LONGEST_MOVE

    def _missed(self, hole: HistoryGap) -> None:
        self.gaps.report(hole.code, hole.message)
        kind, clock = hole.kind, self.cluster.clock
        if not kind:
            return
        if not hole.is_one_write:
            self.gaps.open(kind, clock)
        elif hole.key is None:
            self.gaps.lose_one_of(kind, self.cluster.unfinished(kind), clock)
        else:
            self._missed_one(hole, hole.key, self.cluster.held(kind, hole.key))

    def _missed_one(self, hole: HistoryGap, key: str, old: Revision | None) -> None:
        now = hole.time or self.cluster.clock
        if old and mending.is_final(hole, old):
            self._seen(Revision(hole.position, hole.kind, key, old.uid, time=hole.time))
        elif not is_finished(old):
            self.gaps.lose(hole.kind, key, now)
            if old:
                self._groups.pop(old.uid, None)
            if substitute := mending.substitute(hole, old, now):
                self._changed(substitute)

    def _seen(self, change: Revision) -> None:
        if self._changed(change):
            self.gaps.seen(change.kind, change.key, self.cluster.clock)

    def _listed(self, listing: Listing) -> None:
        """A run of ADDED events is a full list only if it repeats something that we knew."""
        if listing.is_dump or listing.kind in self._relisted:
            for removal in self.cluster.unlisted(listing):
                self._changed(removal)
        self._relisted.discard(listing.kind)
        if not listing.is_dump:
            self.streamed.add(listing.kind)
        self.gaps.close(listing.kind, self.cluster.clock)

    def _changed(self, change: Revision) -> bool:
        """Return whether it was news."""
        old, previous_time = self.cluster.current(change), self.cluster.clock
        if change.how == "listed" and old and change.entry:
            self._relisted.add(change.kind)
        if change.how != "dumped":
            self.streamed.add(change.kind)
        if not self.cluster.is_news(change):
            return False
        is_dated = self.cluster.advance(change, old)
        if self.start is None and change.how in ("created", "written") and self.cluster.clock > EPOCH:
            self.start = self.cluster.clock
        self._note_names(change)
        if change.kind == "Workload":
            self._note_version(change)
            self._workload_changed(change, old, previous_time)
        if write := self.cluster.apply(change, is_dated):
            since = previous_time - 2 * WINDOW
            for case in self._cases:
                if case.time >= since or case.kind == "move" or case is self._cases[0]:
                    case.later.append(write)
            if write.event == "admission" and (workload := workload_of(write.after)):
                self._admitted(write, workload)
        return True

    def _admitted(self, write: Write, workload: Workload) -> None:
        """Note where a moved job starts, and give an admission of our controller's to its rescue."""
        is_ours, group = marks.is_our_admission(workload), self._groups.get(workload.uid)
        if move := self._moving.pop(write.key, None):
            self.places[move.number, write.key] = placement_of(workload)
        if move and is_ours and write in move.later:
            move.admissions.append(write)
        if group and evidence.is_rescued(workload) and write in group.case.later:
            group.case.admissions.append(write)

    def _note_names(self, change: Revision) -> None:
        if change.kind == "ClusterQueue":
            self.queues.add(change.key)
        elif change.kind == "Workload" and self._selection.party:
            if (workload := workload_of(change.entry)) and workload.admission:
                self.queues.add(workload.admission.cluster_queue)
            names = names_of(change.owner, change.key) if self._selection.workload else set()
            self.workloads |= names
            if self._selection.workload in names:
                self.asked.add(change.key)

    def _note_version(self, change: Revision) -> None:
        """Under MultiKueue another cluster's manager writes here too, but only ours evicts and admits."""
        is_kueue, version = version_in(change.agent)
        workload = workload_of(change.entry)
        if is_kueue and self.versions[-1:] != [version] and workload and evidence.holds_quota(workload):
            self.versions.append(version)
            self.cluster.state(OBSERVED, version and release_object(OBSERVED, {"version": str(version)}))

    def _workload_changed(self, change: Revision, old: Revision | None, previous_time: datetime) -> None:
        before, after = workload_of(old.entry if old else None), workload_of(change.entry)
        # While our controller evicts, Kueue's refused attempts keep rewriting the preemptor.
        group, is_waiting = self._groups.get(change.uid), after and is_pending(after)
        # The job's own controller may touch a new Workload in the middle of the scheduler's evictions.
        is_untried = after is not None and is_pending(after) and evidence.is_untried(after)
        if group and not is_untried and not group.is_rescue and not (group.case.is_ours and is_waiting):
            self._close(self._groups.pop(change.uid), after)
        if not is_waiting:
            self._held.discard(change.uid)
        elif after and marks.shows_hold(after):
            self._held.add(change.uid)
        if after is None:
            self._awaited.pop(change.key, None)
            self._moving.pop(change.key, None)
            return
        witnessed = change.how == "written" and before is not None
        evicted = evidence.new_eviction(before, after)
        self._look_for_gap(change, old, previous_time)
        if evidence.holds_quota(after) and not (before and evidence.holds_quota(before)):
            is_rescued = witnessed and evidence.is_rescued(after)
            if is_rescued and not (group and group.is_rescue and self.cluster.clock - group.last <= WINDOW):
                self._open(change.uid)
            for number in self._awaited.pop(change.key, ()):
                self.starts[number, change.key] = self.cluster.clock
        if not self._has_streams:
            evicted = evicted or evidence.past_preemption(after)
        if evicted and (witnessed or self.start or not self._has_streams):
            self._evicted(change, old, after, evicted, witnessed)

    def _close(self, group: _Group, preemptor: Workload | None) -> None:
        """The preemptor's own next write ends a decision, and often says what Kueue saw."""
        message = preemptor and evidence.pending_message_of(preemptor)
        if message and self.cluster.clock - group.last <= _ONE_PASS:
            standing = workload_of(group.case.preemptor)
            earlier = standing and evidence.pending_message_of(standing)
            group.case.messages += [message, earlier] if earlier else [message]

    def _look_for_gap(self, change: Revision, old: Revision | None, previous_time: datetime) -> None:
        workload, now = workload_of(change.entry), self.cluster.clock
        if old is None and change.how == "written":
            since, sign = (workload and workload.created) or now, "appears without having been created"
            if now - since <= _ONE_PASS or self.gaps.explains("Workload", change.key, since):
                return
        elif old and change.how in ("listed", "dumped") and self.start:
            since, sign = previous_time, "was changed by writes that are not there"
        elif old and old.times_evicted and (change.times_evicted or 0) > old.times_evicted + 1:
            since, sign = old.time or old.stamp or now, "counts evictions that are not there"
            if self.gaps.explains("Workload", change.key):
                return
        else:
            return
        origin = change.entry.origin if change.entry else ""
        message = f"{origin}: the history has a gap before {clock_time(now)}: Workload {change.key} {sign}."
        self.gaps.report("gap", message)
        self.gaps.open("Workload", since)

    def _evicted(
        self,
        change: Revision,
        old: Revision | None,
        victim: Workload,
        evicted: Condition,
        witnessed: bool,
    ) -> None:
        cause = evidence.cause_of(victim, evicted, self.cluster.named)
        party = self.cluster.party(change.uid, "".join(cause.victim_path[-1:]), change)
        time = self.cluster.clock if witnessed else evicted.last_transition_time or self.cluster.clock
        if evicted.holds and not evidence.is_preemption(evicted):
            reason = "Drained" if marks.DRAINED in evicted.message else evicted.reason
            other = OtherEviction(**dict(party), time=time, reason=reason, message=evicted.message)
            self.others += [other] if self._selection.takes(time, [party]) else []
        elif change.entry:
            eviction = RecordedEviction(party, cause, old.entry if old else None, change.entry)
            if witnessed:
                self._join(eviction)
            else:
                self._traces.append((time, eviction))

    def _join(self, eviction: RecordedEviction) -> None:
        uid, now = eviction.cause.preemptor_uid, self.cluster.clock
        group = self._groups.get(uid)
        if group is None or not group.takes(eviction, now):
            group = self._open(uid, eviction.cause.preemptor_path)
        group.case.evictions.append(eviction)
        group.last = now
        self._awaited.setdefault(eviction.party.name, []).append(group.case.number)
        if eviction.cause.kind == "move":
            self._moving[eviction.party.name] = group.case
        elif eviction.cause.kind == "undo" and (kept := self.cluster.by_uid(uid)):
            group.case.preemptor = kept.entry

    def _open(self, uid: str, path: Sequence[str] = ()) -> _Group:
        case = self._new_case(uid, path, self.cluster.clock)
        case.changes, case.earlier = self.cluster.take_changes(), self.cluster.recent()
        preemptor = workload_of(case.preemptor)
        case.was_held = uid in self._held or bool(preemptor and marks.shows_hold(preemptor))
        case.follows_nodes = self.streamed >= {"Node", "Pod"}
        case.follows_policies = "PreemptionPolicy" in self.streamed
        case.follows_configs = "PreemptionConfig" in self.streamed
        self._cases.append(case)
        self._awaited.setdefault(case.newcomer.name, []).append(case.number)
        group = self._groups[uid] = _Group(case, case.time)
        return group

    def _new_case(self, uid: str, path: Sequence[str], time: datetime) -> AuditCase:
        newcomer = self.cluster.party(uid, "".join(path[-1:]))
        self.gaps.next_decision += 1
        return AuditCase(self.gaps.next_decision - 1, time, newcomer, self.cluster.last_pending(uid))

    def _traced_cases(self) -> list[AuditCase]:
        groups: dict[str, _Group] = {}
        cases = []
        for time, eviction in sorted(self._traces, key=lambda each: each[0]):
            group = groups.get(uid := eviction.cause.preemptor_uid)
            if group is None or not group.takes(eviction, time):
                group = groups[uid] = _Group(self._new_case(uid, eviction.cause.preemptor_path, time), time)
                group.case.witnessed, group.case.changes = False, self.cluster.take_changes()
                cases.append(group.case)
            group.case.evictions.append(eviction)
        return cases
