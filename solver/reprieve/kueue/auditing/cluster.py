"""This module keeps the objects as the API server had them, while a history is read write by write."""

from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from reprieve.history.changes import Listing, Position, Revision
from reprieve.kueue.auditing.cases import Event, Write, workload_of
from reprieve.kueue.auditing.evidence import holds_quota
from reprieve.kueue.cache.holdings import is_pending
from reprieve.kueue.versions import release
from reprieve.kueue.versions.release import Release
from reprieve.reading.manifests import entries
from reprieve.store import Changes, Entry, Store
from reprieve_models.findings import Party
from reprieve_models.kubernetes import Condition, Object
from reprieve_models.queues import LocalQueue, QuotaHolder
from reprieve_models.workloads import Workload

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
"""The time on the clock before any write has shown one."""
_REMEMBERED_REMOVALS = 10_000
"""Bounds the deleted objects that are remembered, and so the memory that a long history takes."""
_KUEUES = ("Workload", "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor")


class RebuiltCluster:
    """This is the cluster as the API server had it at the point that the history has reached, with its recent
    writes.
    """

    def __init__(self) -> None:
        self.clock = EPOCH
        self._objects: dict[str, dict[str, Revision]] = {}
        self._workloads: dict[str, str] = {}
        """UID to key."""
        self._removed: OrderedDict[str, Revision] = OrderedDict()
        """By UID, so that a late copy of a write does not bring its object back."""
        self._unsent: Changes = {}
        self._recent: deque[Write] = deque()
        self._undated: dict[tuple[str, str, Position | None], Write] = {}
        """Writes with no time in them. They may be as late as the next one that has a time.

        Nodes and pods change often, so those to one of them are merged.
        """

    def __bool__(self) -> bool:
        """Whether it has any object of Kueue's. A cloud's log may have Pods and Nodes alone."""
        return not self._objects.keys().isdisjoint(_KUEUES)

    def state(self, key: str, manifest: Mapping[str, Any] | None) -> None:
        """Say which release of Kueue runs from now on. That is not a write, so no stale view undoes it."""
        entry = next(entries([("the options or the user agent", manifest)])) if manifest else None
        self._unsent.setdefault("KueueRelease", {})[key] = entry
        objects = self._objects.setdefault("KueueRelease", {})
        objects[key] = Revision((0, 0), "KueueRelease", key, "", entry)

    def release(self) -> Release:
        kinds = ("Configuration", *release.KINDS)
        known = {
            kind: {key: each.entry for key, each in self._objects.get(kind, {}).items()} for kind in kinds
        }
        return Release(Store({}).changed(known))

    def has(self, kind: str) -> bool:
        return bool(self._objects.get(kind))

    def held(self, kind: str, key: str) -> Revision | None:
        return self._objects.get(kind, {}).get(key)

    def unfinished(self, kind: str) -> list[str]:
        return [key for key, each in self._objects.get(kind, {}).items() if not is_finished(each)]

    def current(self, change: Revision) -> Revision | None:
        """Return the version of the same object that we hold. A name may be used again."""
        known = self.held(change.kind, change.key)
        return known if known and (known.uid == change.uid or not change.uid) else None

    def is_news(self, change: Revision) -> bool:
        known = self.current(change)
        if change.entry is None:
            return known is not None
        known = known or self._removed.get(change.uid)
        return not (known and known.version and change.version and change.version <= known.version)

    def advance(self, change: Revision, old: Revision | None) -> bool:
        """Move the clock to a change, and return whether the change says when it was written."""
        moment = change.time or (change.stamp if _has_new_time(change, old) else None)
        if moment is None:
            return False
        self.clock = max(self.clock, moment)
        if self._undated:
            self._recent += (replace(each, time=self.clock) for each in self._undated.values())
            self._undated.clear()
        while self._recent and not self._recent[0].is_recent(self.clock):
            self._recent.popleft()
        return True

    def apply(self, change: Revision, is_dated: bool) -> Write | None:
        """Store a change, and return it as a write if it can matter to a decision."""
        objects = self._objects.setdefault(change.kind, {})
        old = objects.pop(change.key, None)
        if old and change.kind == "Workload":
            self._workloads.pop(old.uid, None)
        if change.entry:
            objects[change.key] = change
            if change.kind == "Workload":
                self._workloads[change.uid] = change.key
        elif old and old.uid:
            self._removed[old.uid] = replace(old, entry=None)
            if len(self._removed) > _REMEMBERED_REMOVALS:
                self._removed.popitem(last=False)

        before, after = old.entry if old else None, change.entry
        write = write_of(change.kind, change.key, before, after, self.clock)
        if (write or change.kind == "Workload") and (_counts(before) or _counts(after)):
            self._unsent.setdefault(change.kind, {})[change.key] = after if _counts(after) else None
        if write is None or (old is None and change.how in ("listed", "dumped")):
            return None
        if is_dated:
            self._recent.append(write)
        else:
            name = change.kind, change.key, None if change.kind in ("Node", "Pod") else change.position
            self._undated[name] = replace(write, before=self._undated.get(name, write).before)
        return write

    def unlisted(self, listing: Listing) -> Iterator[Revision]:
        """Yield the removals that a list implies. It may cover only some namespaces."""
        objects = self._objects.get(listing.kind, {})
        namespaces = {key.rpartition("/")[0] for key in listing.keys}
        everywhere = len(namespaces) > 1 and not listing.is_dump
        for key, known in list(objects.items()):
            covered = everywhere or key.rpartition("/")[0] in namespaces
            if covered and key not in listing.keys and not (listing.is_dump and known.how == "dumped"):
                yield Revision(listing.position, listing.kind, key, known.uid, how="listed")

    def take_changes(self) -> Changes:
        """Return what changed since the last call. Workloads count only while they hold quota."""
        changes, self._unsent = self._unsent, {}
        return changes

    def recent(self) -> list[Write]:
        return [*self._recent, *self._undated.values()]

    def by_uid(self, uid: str) -> Revision | None:
        return self.held("Workload", self._workloads.get(uid, "")) if uid else None

    def named(self, key: str) -> Workload | None:
        """Return the last Workload of this name. Kueue may still evict for one that has just been deleted."""
        if known := self.held("Workload", key):
            return workload_of(known.entry)
        gone = (workload_of(each.before) for each in reversed(self.recent()) if each.key == key)
        return next(filter(None, gone), None)

    def last_pending(self, uid: str) -> Entry | None:
        """Return a Workload's last version that Kueue would try.

        Kueue may still try one that has just been deleted or deactivated.
        """
        known = self.by_uid(uid)
        earlier = (each.before for each in reversed(self.recent()))
        for entry in chain([known.entry if known else None], earlier):
            if (workload := workload_of(entry)) and uid and workload.uid == uid and _is_tried(workload):
                return entry
        return None

    def party(self, uid: str, queue: str = "", change: Revision | None = None) -> Party:
        """Describe a Workload for the report.

        `queue` is what a message says, and is used when the objects do not.
        """
        change = change or self.by_uid(uid) or self._removed.get(uid)
        if change is None:
            return Party(name=f"unknown (UID {uid})" if uid else "unknown", uid=uid, queue=queue)
        workload = workload_of(change.entry)
        return Party(
            name=change.key,
            uid=uid,
            job=change.owner,
            namespace=change.key.partition("/")[0],
            queue=(workload and self._queue_of(workload)) or queue,
            priority=workload.priority if workload else None,
        )

    def _queue_of(self, workload: Workload) -> str:
        if workload.admission:
            return workload.admission.cluster_queue
        local = self.held("LocalQueue", f"{workload.namespace}/{workload.queue_name}")
        model = local.entry.model if local and local.entry else None
        return model.cluster_queue if isinstance(model, LocalQueue) else ""


def is_finished(change: Revision | None) -> bool:
    """Whether this is a finished Workload, to which no later write can matter."""
    workload = workload_of(change.entry if change else None)
    return workload is not None and workload.has("Finished")


def write_of(kind: str, key: str, before: Entry | None, after: Entry | None, time: datetime) -> Write | None:
    """Return None for a change that no decision can see."""
    if before and after and before.model is after.model:
        return None
    differs = _essence(before) != _essence(after)
    return Write(kind, key, _event(before, after), before, after, time) if differs else None


def _is_tried(workload: Workload) -> bool:
    """Whether Kueue's scheduler tries this Workload.

    One that holds quota is tried again if its placement was delayed.
    """
    assigned = workload.admission.pod_set_assignments if workload.admission and holds_quota(workload) else ()
    return is_pending(workload) or any(each.delayed_topology_request == "Pending" for each in assigned)


def _has_new_time(change: Revision, old: Revision | None) -> bool:
    if change.kind in ("Node", "Pod"):
        return False
    if change.stamp is None or old is None or old.stamp is None:
        return change.stamp is not None
    before, after = _conditions(old.entry), _conditions(change.entry)
    return change.stamp > old.stamp or (before is not after and _states(before) != _states(after))


def _conditions(entry: Entry | None) -> Sequence[Condition]:
    return entry.model.conditions if entry and isinstance(entry.model, Object) else ()


def _states(conditions: Sequence[Condition]) -> set[tuple[str, bool]]:
    return {(each.type, each.holds) for each in conditions}


def _counts(entry: Entry | None) -> bool:
    workload = workload_of(entry)
    return holds_quota(workload) if workload else entry is not None


def _essence(entry: Entry | None) -> object:
    """Return the part of an object that a decision reads. Most writes change only the rest."""
    if entry is None:
        return None
    model = entry.model
    if isinstance(model, Workload):
        rank = model.uid, model.priority, model.stated_boost, model.labels
        if holds_quota(model):
            return rank, model.admission, model.reclaimable_pods, model.has("Evicted")
        return (rank, model.queue_name, model.pod_sets, model.closed_gates) if is_pending(model) else None
    if not isinstance(model, Object):
        return model
    unread = ("conditions", "reported_share") if isinstance(model, QuotaHolder) else ("conditions",)
    fields = [getattr(model, name) for name in model.__dataclass_fields__ if name not in unread]
    return fields, entry.kind != "Pod" and (model.has("Active") or model.has("Ready"))


def _event(before: Entry | None, after: Entry | None) -> Event:
    old, new = workload_of(before), workload_of(after)
    if after is None:
        return "removal"
    if new and holds_quota(new) and not (old and holds_quota(old)):
        return "admission"
    if old and new and holds_quota(old):
        if not holds_quota(new):
            return "release"
        if new.has("Evicted") and not old.has("Evicted"):
            return "eviction"
    return "change" if before else "creation"
