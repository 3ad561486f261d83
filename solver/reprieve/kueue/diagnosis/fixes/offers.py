"""The fixes that are offered to one Workload.

Repairs come first, for what keeps Kueue from looking at quota. Then patches are looked for that would start
the Workload alone, and then those that start it in its line. Twins share both searches, but only as
proposals: each proposal is tried out for the very Workload that it is offered to.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count as counting
from itertools import islice

from reprieve.api import solve
from reprieve.common.wording import count
from reprieve.contract.reporting import starts
from reprieve.diagnosis.editing import Json, PatchSet, Remedy, diff_of, fix_of, ranked, written
from reprieve.diagnosis.phrases import fewer_pods, listed
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.leaving import slow_to_stop
from reprieve.kueue.diagnosis.fixes.dry_run import DryRun, applied
from reprieve.kueue.diagnosis.fixes.job_changes import JobManifest
from reprieve.kueue.diagnosis.fixes.repairs import repairs
from reprieve.kueue.diagnosis.fixes.search import FixSearch
from reprieve.kueue.forecast import Prediction, QueuedWorkload
from reprieve.kueue.jobs.deriving import is_resubmitted
from reprieve.kueue.jobs.eligibility import SUBMITTED
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.steering import breaks_a_protection
from reprieve.reading.manifests import identity
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve.store import Store
from reprieve_models.explanations import Fix

_MOST_REPAIRS = 8
"""The most obstacles that are repaired one after another."""
_MOST_STARTS = 4
"""The most ways of repairing a Workload that each get a search of their own."""
_FEW_PENDING = 50
"""The most pending Workloads with which each gets the fixes for its own place in line."""
_STRETCH = 16
"""With more of them, a line is cut at the powers of this number, and twins share a search in each stretch."""
_MOST_PLAYED = 8
"""The most Workloads of other queues in a dry run, and the longest line for which amounts are minimised."""
_MOST_TOO_LATE = 2
"""The most fixes that are built upon when they would work alone, but others in line would take the room."""
_SEARCH_TIME = 0.75
"""The part of the time that the searches may use. The rest is for trying out what they propose."""
_UNCOUNTED = "The many workloads that wait in other queues were not counted."
_STEERED = "The controller chooses those victims, as Kueue's own would break a protection."

_Flavors = dict[str, dict[str, str]]
_Proposals = tuple[list[PatchSet], bool]
"""What a search found, and whether it ended in time."""


def find_fixes(
    analysis: Analysis, name: str, flavors: _Flavors, cutoff: Cutoff, known: Iterable[Remedy] = ()
) -> tuple[list[Fix], bool]:
    """Return the fixes, and whether all were tried in time.

    `flavors` are of a plan that Kueue misses. The `known` remedies are ranked with the rest.
    """
    remedies, finished = list(known), True
    for repaired, repair in islice(_repaired(analysis, name, {}, _MOST_REPAIRS), _MOST_STARTS):
        ours = repaired.queued(name)
        found, in_time = _remedies(repaired, ours, flavors, bool(repair), cutoff)
        finished &= in_time
        remedies += (
            _passing(repaired, ours, each._replace(patch_set={**repair, **each.patch_set}))
            for each in found
            if repair or each.patch_set
        )
    return [_fix(analysis, each) for each in ranked(remedies)], finished


def _repaired(
    analysis: Analysis, name: str, repair: PatchSet, left: int
) -> Iterator[tuple[Analysis, PatchSet]]:
    """Yield each way to get the Workload as far as a look at quota, with the cluster that it leaves."""
    ways = repairs(analysis.state, name)
    if ways is None:
        yield analysis, repair
    elif left:
        for more in (dict.fromkeys(way, 1) for way in ways):
            yield from _repaired(analysis.after(more), name, {**repair, **more}, left - 1)


def _remedies(
    analysis: Analysis, ours: QueuedWorkload, flavors: _Flavors, repaired: bool, cutoff: Cutoff
) -> tuple[list[Remedy], bool]:
    """Search alone for its first twin, and in line for the last of its stretch. Try both for itself."""
    twins, line, limit = (
        analysis.twins(ours, _traits),
        _stretch(analysis, ours),
        cutoff.part(_SEARCH_TIME),
    )
    first, last = twins[0], next(e for e in reversed(twins) if (analysis.place(e) or 0) <= len(line))
    alone, finished = analysis.once(
        ("fixes alone", first.name, repr(flavors)),
        lambda: _proposals(analysis, FixSearch(DryRun(analysis, first.name, limit), flavors).alone()),
    )
    behind = not repaired and {} in alone
    in_line, in_time = analysis.once(
        ("fixes in line", last.name, repr(flavors), repaired),
        lambda: _proposals(analysis, _in_line(analysis, last, line, alone, behind, limit)),
    )
    found: list[Remedy] = []
    try:
        rivals, uncounted = _rivals(analysis, ours, behind, cutoff)
        dry_run = DryRun(analysis, ours.name, cutoff, rivals)
        found += (_among_rivals(dry_run, e) for e in _verified(analysis, ours, [] if behind else alone))
        for each in _verified(analysis, ours, filter(dry_run.works, in_line)):
            found.append(each._replace(notes=[*each.notes, uncounted]))
    except OutOfTimeError:
        return found or list(_verified(analysis, ours, alone)), False
    return found, finished and in_time


def _traits(analysis: Analysis, queued: QueuedWorkload) -> Hashable:
    """Return what a search reads beside the shape: how the manifest is laid out, and the Workload's age.

    A patch may raise its priority, make its queue's policy go by age, or move it to a queue whose does.
    So its age counts against every running Workload of those queues that it does not outrank already.
    """
    request, snapshot = analysis.state.request(queued.name), analysis.snapshot

    def times() -> list[float]:
        queues = snapshot.forest.queues
        names = {queued.queue, *(name for name in queues if policies_of(queues[name]).own.by_age)}
        return sorted(
            each.queued_at for each in snapshot.holdings(names) if each.priority >= request.priority
        )

    running = analysis.once(("running since", queued.queue, request.priority), times)
    older = bisect_right(running, request.queued_at + snapshot.settings.newer_by)
    return JobManifest(snapshot, queued.workload).form, older


def _stretch(analysis: Analysis, ours: QueuedWorkload) -> Sequence[QueuedWorkload]:
    """Return its line, as far as the search for its fixes is to reach."""
    place = analysis.place(ours)
    if place is None or len(analysis.snapshot.pending) <= _FEW_PENDING:
        return [*analysis.ahead(ours), ours]
    return analysis.line(ours.queue)[: next(end for n in counting() if (end := _STRETCH**n) >= place)]


def _rivals(
    analysis: Analysis, ours: QueuedWorkload, behind: bool, cutoff: Cutoff
) -> tuple[list[QueuedWorkload], str | None]:
    """Return who else has a turn in its dry runs, and a note if some had to be left out.

    They are those ahead of it, the heads of other StrictFIFO queues, which may reserve quota in every
    cycle, and, if it would start alone, those of other queues that start before it.
    """
    queues = analysis.snapshot.forest.queues
    strict = (e for e in analysis.contest(ours.queue) if e.line != ours.line and is_strict(queues[e.queue]))
    rivals = [*analysis.ahead(ours), *(each for each in strict if analysis.place(each) == 1)]
    earlier = (
        [analysis.queued(each.name) for each in analysis.predict(ours, cutoff).earlier] if behind else []
    )
    others = [each for each in earlier if each.line != ours.line]
    return (rivals, _UNCOUNTED) if len(others) > _MOST_PLAYED else ([*rivals, *others], None)


def _in_line(
    analysis: Analysis,
    ours: QueuedWorkload,
    line: Sequence[QueuedWorkload],
    alone: list[PatchSet],
    behind: bool,
    cutoff: Cutoff,
) -> Iterator[PatchSet]:
    """Look for more patches where its rivals would take the room that those for it alone make."""
    rivals, uncounted = _rivals(analysis, ours, behind, cutoff)
    dry_run = DryRun(analysis, ours.name, cutoff, rivals)
    too_late = alone if behind else [e for e in alone if e and rivals and not dry_run.works(e)]
    if bases := [each.patch_set for each in ranked(list(_verified(analysis, ours, too_late)))]:
        exact = len(line) <= _MOST_PLAYED and len(analysis.snapshot.pending) <= _FEW_PENDING and not uncounted
        yield from FixSearch(dry_run, {}).in_line(line, bases[:_MOST_TOO_LATE], exact)


def _proposals(analysis: Analysis, search: Iterable[PatchSet]) -> _Proposals:
    """Run a search to its end or its cutoff. Of patches that write the same manifests, keep the first."""
    found: dict[str, PatchSet] = {}
    try:
        for each in search:
            found.setdefault(repr(written(analysis.snapshot.store, each)), each)
    except OutOfTimeError:
        return list(found.values()), False
    return list(found.values()), True


def _verified(analysis: Analysis, ours: QueuedWorkload, proposals: Iterable[PatchSet]) -> Iterator[Remedy]:
    """Put each proposal's objects in place, as a user would, and yield those that then start it.

    The plan is the greedy's, or the controller's where the greedy's breaks a protection.
    """
    job = JobManifest(analysis.snapshot, ours.workload).target
    for patch_set in proposals:
        variant, own = applied(analysis, patch_set, job)
        changed = variant.updated(own) if own else variant
        plan, notes = solve(changed.cluster, ours.name, policy="greedy"), list[str | None]()
        if breaks_a_protection(plan) and (steering := changed.moment.steering(changed.queued(ours.name))):
            plan = (steering.instead or steering.kueue).model_copy(
                update={"workload": ours.name, "warnings": plan.warnings}
            )
            notes += [_STEERED if steering.instead else None, *(e.message for e in steering.giving_way(plan))]
        if starts(plan) and plan.outcome != "unknown" and plan.scheduler_would_admit:
            request, doubtful = changed.state.request(ours.name), any(e.doubtful for e in patch_set)
            notes.append(fewer_pods(plan, request.full_counts))
            yield Remedy(patch_set, plan, notes, doubtful, priority=request.priority, job=job)


def _among_rivals(dry_run: DryRun, remedy: Remedy) -> Remedy:
    """Mark a remedy that starts the Workload alone, but not once its rivals have had their turns."""
    late = dry_run.answer(remedy.patch_set) if dry_run.rivals or dry_run.job.exists else None
    if not isinstance(late, Prediction):
        return remedy
    note = f"It would still wait behind {late.head.entry.name}."
    if late.head.entry.name == dry_run.request.workload.key:
        first = [each.entry for each in late.reserving] or late.earlier
        note = f"The room would go to those ahead of it first, such as {listed(e.name for e in first[:1])}."
    return remedy._replace(notes=[*remedy.notes, note], doubtful=bool(remedy.patch_set))


def _passing(analysis: Analysis, ours: QueuedWorkload, remedy: Remedy) -> Remedy:
    """Count whom a higher priority overtakes, in its own queue or in another, as that is a harm."""
    if all(patch.code != "priority" for patch in remedy.patch_set):
        return remedy
    rank = (ours.rank[0], (-remedy.priority, *ours.rank[1][1:]))
    passed = sum(rank < each.rank and not analysis.moment.is_held(each) for each in analysis.ahead(ours))
    overtakes = not (remedy.plan.victims or analysis.moment.head(ours)[1].blocked)
    note = f"It passes {count(passed, 'workload')} that waited ahead of it." if passed else None
    return remedy._replace(passed=passed or int(overtakes), notes=[*remedy.notes, note])


def _fix(analysis: Analysis, remedy: Remedy) -> Fix:
    """A fix has objects only if they are all of it, and each owns the fields that change in it."""
    store = analysis.snapshot.store
    objects = written(store, remedy.patch_set, remedy.job)
    notes = [_how_to_apply(store, each) for each in objects]
    shown = [each for each in objects if not _belongs_to_a_job(store, each)]
    victims = [each.name for each in remedy.plan.victims if each.already_evicted]
    notes += (each.message for each in slow_to_stop(analysis.snapshot, victims, analysis.cluster.now))
    remedy = remedy._replace(notes=[*notes, *remedy.notes])
    return fix_of(remedy, objects if shown == objects else [], diff_of(store, shown))


def _belongs_to_a_job(store: Store, manifest: Json) -> bool:
    """Whether it changes what Kueue copies from a job. The pods would still be those of the job."""
    kind, key = identity(manifest)
    if kind != "Workload" or not manifest["metadata"].get("ownerReferences"):
        return False
    return bool(
        manifest["spec"] | {"active": True} != store.entries(kind)[key].manifest()["spec"] | {"active": True}
    )


def _how_to_apply(store: Store, manifest: Json) -> str | None:
    kind, key = identity(manifest)
    if _belongs_to_a_job(store, manifest):
        owner = store.entries(kind)[key].manifest()["metadata"]["ownerReferences"][0]
        return (
            f"Make the change in {owner.get('kind')} {owner.get('name')} and submit it again. Do not edit "
            "its Workload, which only describes the pods."
        )
    old = store.entries(kind).get(key) if kind in SUBMITTED else None
    if old and is_resubmitted(old, manifest["metadata"].get("uid", "")):
        return (
            f"Kueue does not follow this in a job that exists, so delete {kind} {key} and create it again "
            "(`kubectl replace --force`). It then queues as a new job."
        )
    return None
