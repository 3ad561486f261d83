"""The cluster that users hold: objects, a moment in time, and the scheduler's index of them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from reprieve.decision import Decision, State
from reprieve.ingest import yunikorn
from reprieve.ingest.files import StrPath, read_paths
from reprieve.ingest.job_workloads import with_workloads
from reprieve.ingest.live import read_live
from reprieve.ingest.manifests import entries, identity
from reprieve.kueue.state import KueueState
from reprieve.reporting import choice_of
from reprieve.store import Changes, Store, collect
from reprieve.yunikorn.state import YuniKornState
from reprieve_models import InputError, Notice, Plan

Manifest = Mapping[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Cluster:
    """An immutable snapshot of a cluster. Get one from `load` or `from_objects`."""

    __slots__ = ("_now", "_pinned", "_state", "_store")

    def __init__(self, store: Store, state: State, now: datetime, pinned: bool) -> None:
        self._store, self._state, self._now, self._pinned = store, state, now, pinned

    def __repr__(self) -> str:
        objects = sum(map(len, self._store.kinds.values()))
        return f"<Cluster of {objects} objects at {self._now.isoformat()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the objects alone. The indexes are rebuilt on arrival."""
        return _indexed, (self._store, self._now, self._pinned)

    @property
    def now(self) -> datetime:
        """The moment of every decision: as given, or else the newest time in the objects."""
        return self._now

    @property
    def warnings(self) -> list[Notice]:
        """What was assumed about the cluster as a whole. Every plan repeats these."""
        return self._state.notices()

    def pending(self) -> list[str]:
        """Name the active, unfinished Workloads that hold no quota, or YuniKorn's asks, in order."""
        return self._state.pending()

    def over_max(self) -> list[str]:
        """Name the YuniKorn queues that use more than their max, for `enforce_quota`."""
        return self._state.over_max() if isinstance(self._state, YuniKornState) else []

    def source(self, kind: str, name: str = "") -> dict[str, Any]:
        """Return a copy of an object's manifest. `name` is `namespace/name` where it has both.

        YuniKorn's documents have no name, and the kinds `StateDump`, `QueueConfig` and `Facts`.
        """
        entry = self._store.entries(kind).get(name)
        if entry is None:
            raise InputError(f"there is no {kind} {name!r} in the cluster")
        return entry.manifest()

    def update(
        self,
        upsert: Iterable[Manifest] = (),
        remove: Iterable[Manifest | tuple[str, str] | str] = (),
        now: datetime | None = None,
    ) -> "Cluster":
        """Return the cluster with objects added or replaced, and others removed.

        Name what to remove by its manifest, by `(kind, name)`, or by a Workload's name alone.
        Removing what is not there changes nothing.
        """
        return self._updated("upsert", upsert, remove, now)

    def _overlaid(self, objects: Iterable[Manifest]) -> "Cluster":
        """The moment stays, so that only the objects differ."""
        return self._updated("overlay", objects, (), self._now)

    def _updated(self, origin: str, upsert: object, remove: object, now: datetime | None) -> "Cluster":
        changes = collect(entries([(origin, _listed(upsert))], with_jobs=True))
        moment = _aware(now) or (self._now if self._pinned else _newest(changes, self._now))
        for each in _listed(remove):
            kind, key = _identity_of(each)
            if key in self._store.entries(kind):
                changes.setdefault(kind, {}).setdefault(key, None)
        changes = with_workloads(self._store, changes)
        store = self._store.changed(changes)
        _require_one_scheduler(store, origin)
        return Cluster(store, self._state.changed(store, changes), moment, self._pinned or bool(now))

    def apply(self, plan: Plan) -> "Cluster":
        """Return the cluster with the plan's victims pending again and its workload running.

        A plan that admits nothing changes nothing. One that cannot be carried out is refused.
        YuniKorn's victims are pods, which do not become pending but are gone.
        """
        if plan.outcome not in ("fits", "preempt"):
            return self
        if faults := self._decide(plan.workload).obstacles(choice_of(plan)):
            raise InputError(f"the plan for {plan.workload} cannot be carried out: {faults[0].message}")
        return self.update(self._state.carried_out(plan, self._now))

    def _decide(self, name: str, now: datetime | None = None) -> Decision:
        return self._state.decide(name, now or self._now)

    def _yunikorn(self) -> YuniKornState:
        if not isinstance(self._state, YuniKornState):
            raise InputError("quota-change preemption is YuniKorn's, and the input has no state dump")
        return self._state


def load(*paths: StrPath, now: datetime | None = None, facts: Mapping[str, Any] | None = None) -> Cluster:
    """Read files or folders of YAML or JSON, gzipped or not. `-` is standard input.

    A job that has Kueue's labels and no Workload in the input gets the one that Kueue would make,
    under the job's own name. `facts` is what a YuniKorn dump lacks. They may also be one of the files.
    """
    documents = chain(read_paths(paths), _facts(facts))
    return _build(documents, now, ", ".join(map(str, paths)) or "no files")


def from_objects(
    objects: Iterable[Manifest] | Manifest,
    now: datetime | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Cluster:
    """Build a cluster from parsed Kubernetes objects, Lists of them, or a YuniKorn state dump."""
    documents = ((f"objects[{index}]", each) for index, each in enumerate(_listed(objects)))
    return _build(chain(documents, _facts(facts)), now, "objects")


def load_live(
    kubeconfig: str | None, context: str | None, *paths: StrPath, now: datetime | None = None
) -> Cluster:
    """Read a live cluster, and files that add to it, such as the manager's Configuration."""
    documents = chain(read_live(kubeconfig, context), read_paths(paths))
    return _build(documents, now, "the live cluster")


def _facts(facts: object) -> Iterator[tuple[str, Any]]:
    if facts and not isinstance(facts, Mapping):
        raise InputError(f"facts: expected a mapping, not {type(facts).__name__}")
    if facts and isinstance(facts, Mapping):
        # One key that is surely right has the others checked as facts, even if all are misspelt.
        yield "facts", {"predicates": None, **facts}


def _build(documents: Iterable[tuple[str, Any]], now: datetime | None, origin: str) -> Cluster:
    now = _aware(now)
    changes = collect(entries(documents, with_jobs=True))
    if not changes:
        raise InputError(f"{origin}: found no Kueue objects and no YuniKorn state dump")
    store = Store({}).changed(with_workloads(Store({}), changes))
    _require_one_scheduler(store, origin)
    return _indexed(store, now or _newest(changes, _EPOCH), now is not None)


def _require_one_scheduler(store: Store, origin: str) -> None:
    """A YuniKorn ConfigMap among Kueue's objects is let pass: a cluster may run both."""
    is_kueue = any(store.entries(kind) for kind in ("ClusterQueue", "Workload"))
    if store.entries(yunikorn.DUMP):
        if is_kueue:
            raise InputError(f"{origin}: found both a YuniKorn state dump and Kueue objects; give one")
    elif store.entries(yunikorn.FACTS):
        raise InputError(f"{origin}: facts describe a YuniKorn state dump, and there is none")
    elif store.entries(yunikorn.CONFIG) and not is_kueue:
        raise InputError(f"{origin}: queues.yaml is laid over a YuniKorn state dump, and there is none")


def _indexed(store: Store, now: datetime, pinned: bool) -> Cluster:
    state = YuniKornState.of(store) if store.entries(yunikorn.DUMP) else KueueState.of(store)
    return Cluster(store, state, now, pinned)


def _listed(given: Any) -> Any:
    """Let one object stand for a list of one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping | str) else [given]


def _identity_of(given: object) -> tuple[str, str]:
    match given:
        case str():
            return "Workload", given
        case (str(kind), str(name)):
            return kind, name
        case Mapping():
            return identity(given)
    raise InputError(f"remove: expected a manifest, (kind, name) or a name, not {given!r}")


def _newest(changes: Changes, floor: datetime) -> datetime:
    found = (entry for each in changes.values() for entry in each.values() if entry)
    return max([floor, *(moment for entry in found for moment in entry.model.times())]).astimezone(UTC)


def _aware(now: datetime | None) -> datetime | None:
    if now is not None and (not isinstance(now, datetime) or now.utcoffset() is None):
        raise InputError(f"now: expected a datetime with a time zone, not {now!r}")
    return now
