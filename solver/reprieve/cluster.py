"""The cluster that users hold: objects, a moment in time, and the scheduler's index of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from reprieve.common.collector import collector_paused
from reprieve.contract.decision import Decision, Governed, QuotaChanges, State
from reprieve.contract.matching import mismatches
from reprieve.contract.protections import Protection, ProtectionsOption, parse_protections
from reprieve.contract.reporting import choice_of
from reprieve.reading.files import StrPath, read_paths
from reprieve.reading.folders import PassedOver
from reprieve.reading.manifests import entries, identity
from reprieve.schedulers import SCHEDULERS, part_of, parts
from reprieve.store import PLAIN_KIND, Changes, Store, collect
from reprieve_models import InputError, Notice, Plan
from reprieve_models.named import Named

if TYPE_CHECKING:
    from reprieve_models.plain import Job, Node, Queue

Manifest = Mapping[str, Any]
_S = TypeVar("_S", bound=State)
_P = ParamSpec("_P")
_T = TypeVar("_T")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def in_plain_words(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Mark a public function of a cluster. For a plain cluster, its answers and errors are reworded."""

    @wraps(function)
    def called(*arguments: _P.args, **options: _P.kwargs) -> _T:
        cluster = arguments[0] if arguments else options.get("cluster")
        if not (isinstance(cluster, Cluster) and cluster._state.store.entries(PLAIN_KIND)):
            return function(*arguments, **options)
        from reprieve.plain.results import answer

        return cast("_T", answer(cluster._state.store, function, arguments, options))

    return called


class Cluster:
    """An immutable snapshot of a cluster. Get one from `load` or `from_objects`."""

    __slots__ = ("_now", "_pinned", "_state")

    def __init__(self, state: State, now: datetime, pinned: bool) -> None:
        self._state, self._now, self._pinned = state, now, pinned

    def __repr__(self) -> str:
        objects = sum(map(len, self._state.store.kinds.values()))
        return f"<Cluster of {objects} objects at {self._now.isoformat()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the objects alone. The indexes are rebuilt on arrival."""
        return _indexed, (self._state.store, self._now, self._pinned)

    @property
    def now(self) -> datetime:
        """The moment of every decision: as given, or else the newest time in the objects."""
        return self._now

    @property
    @in_plain_words
    def warnings(self) -> list[Notice]:
        """What was assumed about the cluster as a whole. Every plan repeats these."""
        return self._state.notices()

    def pending(self) -> list[str]:
        """Name the active, unfinished Workloads that hold no quota, or YuniKorn's asks, in order."""
        return self._state.pending()

    def over_max(self) -> list[str]:
        """Name the YuniKorn queues that use more than their max, for `enforce_quota`."""
        return self._state.over_max() if isinstance(self._state, QuotaChanges) else []

    def source(self, kind: str, name: str = "") -> dict[str, Any]:
        """Return a copy of an object's manifest. `name` is `namespace/name` where it has both.

        YuniKorn's documents have no name, and the kinds `StateDump`, `QueueConfig` and `Facts`.
        """
        entry = self._state.store.entries(kind).get(name)
        if entry is None:
            raise InputError(f"there is no {kind} {name!r} in the cluster").about(object=f"{kind} {name}")
        return entry.manifest()

    def jobs(self) -> "dict[str, Job]":
        """Return the jobs of a cluster from `from_queues` as they now are, by name."""
        return {name: self.job(name) for name in sorted(self._state.store.entries("Workload"))}

    def job(self, name: str) -> "Job":
        """Return one of those jobs."""
        from reprieve.plain.twins import job_of

        store = self._state.store
        if not store.entries(PLAIN_KIND) or not (entry := store.entries("Workload").get(name)):
            raise InputError(f"there is no plain job {name!r} in the cluster")
        return job_of(entry.manifest())

    def update(
        self,
        upsert: Iterable[Manifest | Named] = (),
        remove: Iterable[Manifest | Named | tuple[str, str] | str] = (),
        now: datetime | None = None,
    ) -> "Cluster":
        """Return the cluster with objects added or replaced, and others removed.

        Name what to remove by its manifest, by `(kind, name)`, or by a Workload's name alone.
        A cluster from `from_queues` takes `Queue`, `Job` and `Node` in place of manifests.
        Removing what is not there changes nothing.
        """
        state, removed = self._state, {_identity_of(each) for each in _listed(remove)}
        changes = collect(entries([("upsert", _listed(upsert))], with_jobs=True))
        for kind, key in removed:
            if key in state.store.entries(kind):
                changes.setdefault(kind, {}).setdefault(key, None)
        changes = twinned(state.store, changes, removed)
        moment = _aware(now) or (self._now if self._pinned else _newest(changes, self._now))
        changes = state.implied(state.store, changes)
        store = state.store.changed(changes)
        scheduler_of(store, "upsert")
        return Cluster(state.changed(store, changes), moment, self._pinned or bool(now))

    @in_plain_words
    def apply(self, plan: Plan) -> "Cluster":
        """Return the cluster with the plan's victims pending again and its workload running.

        Victims that it moves run in their new places. A plan that admits nothing changes nothing.
        One that cannot be carried out is refused.
        YuniKorn's victims are pods, which do not become pending but are gone.
        """
        if plan.outcome not in ("fits", "preempt"):
            return self
        decision = decide(self, plan.workload, moving=bool(plan.moves))
        if faults := decision.obstacles(choice_of(plan)) or mismatches(decision, plan):
            raise InputError(f"the plan for {plan.workload} cannot be carried out: {faults[0].message}")
        return self.update(self._state.carried_out(plan, self._now))


def state_of(cluster: Cluster) -> State:
    """Return the scheduler's index. The functions from here to `load` are for this package alone."""
    return cluster._state


def state_as(cluster: Cluster, kind: type[_S], asker: str = "this") -> _S:
    if not isinstance(cluster._state, kind):
        raise InputError(f"{asker} needs {kind.needs}, and the input is {cluster._state.needs}")
    return cluster._state


def decide(cluster: Cluster, name: str, now: datetime | None = None, *, moving: bool = False) -> Decision:
    """Return the decision of whom to evict for a pending workload, or with `moving` of whom to move."""
    state, now = cluster._state, now or cluster.now
    if not moving:
        return state.decide(name, now)
    if not isinstance(state, Governed):
        raise InputError("only Kueue's Workloads can be moved")
    return state.decide_moves(name, now)


def load(
    *paths: StrPath,
    now: datetime | None = None,
    facts: Mapping[str, Any] | None = None,
    exclude: Iterable[str] = (),
) -> Cluster:
    """Read files or folders of YAML or JSON, gzipped or not. `-` is standard input.

    A job that has Kueue's labels and no Workload in the input gets the one that Kueue would make,
    under the job's own name. `facts` is what a YuniKorn dump lacks. They may also be one of the files.

    In a folder, files that hold no objects are passed over with a warning. `exclude` has globs of
    files and subfolders to leave out, such as `overlays` or `*-test.yaml`.
    """
    documents = chain(read_paths(paths, exclude), _facts(facts))
    return from_documents(documents, now, ", ".join(map(str, paths)) or "no files")


def from_objects(
    objects: Iterable[Manifest] | Manifest,
    now: datetime | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Cluster:
    """Build a cluster from parsed Kubernetes objects, Lists of them, or a YuniKorn state dump."""
    documents = ((f"objects[{index}]", each) for index, each in enumerate(_listed(objects)))
    return from_documents(chain(documents, _facts(facts)), now, "objects")


def from_queues(
    queues: "Iterable[Queue]",
    jobs: "Iterable[Job]" = (),
    nodes: "Iterable[Node]" = (),
    now: datetime | None = None,
) -> Cluster:
    """Build a cluster from plain objects. `now` is by default the newest time in the jobs."""
    document = {"queues": _listed(queues), "jobs": _listed(jobs), "nodes": _listed(nodes)}
    return from_documents([("", document)], now, "queues")


def twinned(store: Store, changes: Changes, removed: Collection[tuple[str, str]] = ()) -> Changes:
    """Return the changes with Kueue's objects in place of any plain ones."""
    if PLAIN_KIND not in changes and not (removed and store.entries(PLAIN_KIND)):
        return changes
    from reprieve.plain.documents import with_twins

    return with_twins(store, changes, removed)


def _facts(facts: object) -> Iterator[tuple[str, Any]]:
    if facts and not isinstance(facts, Mapping):
        raise InputError(f"expected a mapping, not {type(facts).__name__}", field="facts")
    if facts and isinstance(facts, Mapping):
        # One key that is surely right has the others checked as facts, even if all are misspelt.
        yield "facts", {"predicates": None, **facts}


@collector_paused()
def from_documents(
    documents: Iterable[tuple[str, Any]],
    now: datetime | None,
    origin: str,
    complete: Callable[[Store], Store] | None = None,
) -> Cluster:
    """`complete` may add stand-ins for what the documents lack."""
    now = _aware(now)
    remarks: list[Notice] = []
    changes = twinned(Store({}), collect(entries(_noting(documents, remarks), with_jobs=True)))
    if not changes:
        wanted = " and no ".join(each.needs.removeprefix("a ") for each in parts("state")[::-1])
        raise InputError(". ".join([f"found no {wanted}", *(each.message for each in remarks)]), file=origin)
    empty = Store({}, tuple(remarks))
    store = empty.changed(changes)
    if (completed := scheduler_of(store).implied(empty, changes)) is not changes:
        store = empty.changed(completed)
    store = complete(store) if complete else store
    state = scheduler_of(store, origin).of(store)
    return Cluster(state, now or _newest(changes, _EPOCH), now is not None)


def _noting(documents: Iterable[tuple[str, Any]], remarks: list[Notice]) -> Iterator[tuple[str, Any]]:
    for each in documents:
        if type(each[1]) is PassedOver:
            remarks.append(each[1].notice())
        yield each


def scheduler_of(store: Store, origin: str | None = None) -> type[State]:
    """With the origin of the objects, also refuse those that do not belong together."""
    states: list[type[State]] = [
        part_of(name, "state")
        for name in SCHEDULERS
        if not (reading := part_of(name, "reading")) or any(map(store.entries, reading.kinds))
    ]
    claiming = [each for each in states if each.claims(store)]
    if origin and claiming[1:]:
        raise InputError(f"found both {claiming[0].needs} and {claiming[1].needs}; give one", file=origin)
    for each in states if origin else ():
        if each not in claiming and (stray := each.stray(store, bool(claiming))):
            raise InputError(f"{stray} {each.needs}, and there is none", file=origin)
    return claiming[0] if claiming else states[-1]


def _indexed(store: Store, now: datetime, pinned: bool) -> Cluster:
    return Cluster(scheduler_of(store).of(store), now, pinned)


def _listed(given: Any) -> Any:
    """Let one object stand for a list of one."""
    return (
        list(given)
        if isinstance(given, Iterable) and not isinstance(given, Mapping | str | Named)
        else [given]
    )


def _identity_of(given: object) -> tuple[str, str]:
    match given:
        case str():
            return "Workload", given
        case (str(kind), str(name)):
            return kind, name
        case Mapping():
            return identity(given)
        case Named():
            return given.kind, given.name
    raise InputError(f"expected a manifest, (kind, name) or a name, not {given!r}", field="remove")


def _newest(changes: Changes, floor: datetime) -> datetime:
    found = (entry for each in changes.values() for entry in each.values() if entry)
    return max([floor, *(moment for entry in found for moment in entry.model.times())]).astimezone(UTC)


def _aware(now: datetime | None) -> datetime | None:
    if now is not None and (not isinstance(now, datetime) or now.utcoffset() is None):
        raise InputError(f"expected a datetime with a time zone, not {now!r}", field="now")
    return now


def protections_in(cluster: Cluster, given: ProtectionsOption = ()) -> tuple[Protection, ...]:
    """Return the protections of a cluster's PreemptionPolicies, and then the caller's own."""
    state = state_of(cluster)
    return *(state.protections if isinstance(state, Governed) else ()), *parse_protections(given)
