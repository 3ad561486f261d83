"""The fixes for one Workload: repairs first, then a search that alike Workloads share, then its line."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count as counting
from itertools import islice

from reprieve.api import solve
from reprieve.cluster import state_as
from reprieve.common.wording import count
from reprieve.contract.reporting import starts
from reprieve.diagnosis.editing import Solution, Turns, diff_of, fix_of, ranked, words_of, written
from reprieve.diagnosis.phrases import fewer_pods, listed
from reprieve.kueue.cycle import is_strict
from reprieve.kueue.diagnosis.alone import renamed
from reprieve.kueue.diagnosis.fixes.job_changes import Subject
from reprieve.kueue.diagnosis.fixes.probe import Probe
from reprieve.kueue.diagnosis.fixes.repairs import repairs
from reprieve.kueue.diagnosis.fixes.search import Search
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.forecast import Fate, Waiter
from reprieve.kueue.state import KueueState
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Fix

_MOST_REPAIRS = 8
_MOST_STARTS = 4
_FEW_PENDING = 50
"""Up to here each Workload gets the fixes for its own place in line. With more, they share by stretches."""
_STRETCH = 16
_MOST_PLAYED = 8
"""How many Workloads of other queues start again in each probe, and how long a line is shrunk for."""
_UNCOUNTED = "The many workloads that wait in other queues were not counted."
_MOST_TOO_LATE = 2

_Found = tuple[list[Solution], bool]
"""What was found, and whether the search ended in time."""


def find_fixes(outlook: Outlook, name: str, plan: Plan | None, cutoff: Cutoff) -> tuple[list[Fix], bool]:
    """Return the fixes, and whether the search ended in time. `plan` is a legal one that Kueue misses."""
    solutions, finished = list[Solution](), True
    for repaired, turns in islice(_repaired(outlook, name, {}, _MOST_REPAIRS), _MOST_STARTS):
        ours = repaired.waiter(name)
        subject = Subject(repaired.snapshot, ours.workload)
        found, in_time = _solutions(repaired, ours, subject, plan, bool(turns), cutoff)
        finished &= in_time
        solutions += (
            _passing(repaired, ours, each._replace(turns={**turns, **each.turns}, subject=subject.target))
            for each in found
            if turns or each.turns
        )
    return [_fix(outlook, name, each) for each in ranked(solutions)], finished


def _repaired(outlook: Outlook, name: str, turns: Turns, left: int) -> Iterator[tuple[Outlook, Turns]]:
    """Yield each way to get the Workload as far as a look at quota."""
    ways = repairs(outlook.state, name)
    if ways is None:
        yield outlook, turns
    for way in ways or () if left else ():
        more = dict.fromkeys(way, 1)
        shared = all(knob.by == "admin" for knob in way)
        after = outlook.after(more, words_of(more) if shared else None)
        yield from _repaired(after, name, {**turns, **more}, left - 1)


def _solutions(
    outlook: Outlook, ours: Waiter, subject: Subject, plan: Plan | None, repaired: bool, cutoff: Cutoff
) -> _Found:
    kind = ours.shape, subject.form

    def search() -> _Found:
        probe = Probe(outlook, ours.name, cutoff)
        return _collected(_verified(probe, each) for each in _distinct(Search(probe, plan).alone()))

    alone, finished = outlook.once(("fixes", kind), search)
    line = _stretch(outlook, ours)
    last = next(
        each for each in reversed(line) if each.shape == ours.shape and _form(outlook, each) == subject.form
    )

    def in_line() -> _Found:
        return _collected(_in_line(outlook, last, line, alone, repaired, cutoff))

    found, in_time = outlook.once(("fixes in line", kind, last.name, repaired), in_line)
    return (found, finished) if in_time else (found or alone, False)


def _form(outlook: Outlook, waiter: Waiter) -> Hashable:
    return outlook.once(("form", waiter.name), lambda: Subject(outlook.snapshot, waiter.workload).form)


def _stretch(outlook: Outlook, ours: Waiter) -> Sequence[Waiter]:
    """Return its line, as far as its fixes are to reach. What starts a later Workload starts it too."""
    place = outlook.place(ours)
    if place is None or len(outlook.snapshot.pending) <= _FEW_PENDING:
        return [*outlook.ahead(ours), ours]
    return outlook.line(ours.queue)[: next(end for n in counting() if (end := _STRETCH**n) >= place)]


def _lasting_heads(outlook: Outlook, ours: Waiter) -> list[Waiter]:
    """Return the heads of the other StrictFIFO queues, which may reserve quota in every cycle."""
    queues, contest = outlook.snapshot.forest.queues, outlook.contest(ours.queue)
    return [
        e for e in contest if e.line != ours.line and is_strict(queues[e.queue]) and outlook.place(e) == 1
    ]


def _in_line(
    outlook: Outlook,
    ours: Waiter,
    line: Sequence[Waiter],
    alone: list[Solution],
    repaired: bool,
    cutoff: Cutoff,
) -> Iterator[Solution]:
    """Try the solutions with its rivals, and look for more if those would take the room."""
    behind = not repaired and any(not each.turns for each in alone)
    first = [outlook.waiter(each.name) for each in outlook.fate(ours, cutoff).earlier] if behind else []
    others = [each for each in first if each.line != ours.line]
    uncounted = _UNCOUNTED if len(others) > _MOST_PLAYED else None
    rivals = [*outlook.ahead(ours), *_lasting_heads(outlook, ours), *(() if uncounted else others)]
    probe, too_late = Probe(outlook, ours.name, cutoff, rivals), alone * behind
    for each in [] if behind else alone:
        if rivals and isinstance(fate := probe.answer(each.turns), Fate):
            too_late += [each] * bool(each.turns)
            each = each._replace(notes=[*each.notes, _too_late(probe, fate)], doubtful=bool(each.turns))
        yield each
    bases = [each.turns for each in ranked(too_late)[:_MOST_TOO_LATE]]
    exact = len(line) <= _MOST_PLAYED and len(outlook.snapshot.pending) <= _FEW_PENDING and not uncounted
    for turns in _distinct(Search(probe).in_line(line, bases, exact)) if bases else ():
        if solution := _verified(probe, turns):
            yield solution._replace(notes=[*solution.notes, uncounted])


def _too_late(probe: Probe, fate: Fate) -> str:
    if fate.head.entry.name != probe.request.workload.key:
        return f"It would still wait behind {fate.head.entry.name}."
    first = [each.entry for each in fate.reserving] or fate.earlier
    return f"The room would go to those ahead of it first, such as {listed(each.name for each in first[:1])}."


def _distinct(found: Iterable[Turns]) -> Iterator[Turns]:
    seen = set()
    for turns in found:
        if (words := words_of(turns)) not in seen:
            seen.add(words)
            yield turns


def _collected(found: Iterable[Solution | None]) -> _Found:
    solutions: list[Solution] = []
    try:
        solutions.extend(filter(None, found))
    except OutOfTimeError:
        return solutions, False
    return solutions, True


def _verified(probe: Probe, turns: Turns) -> Solution | None:
    """Put the objects in place, as a user would, and ask the greedy."""
    outlook, name = probe.outlook, probe.request.workload.key
    changed = outlook.cluster.update(written(outlook.snapshot.store, turns, probe.subject.target))
    plan = solve(changed, name, policy="greedy")
    if not (starts(plan) and plan.scheduler_would_admit):
        return None
    request = state_as(changed, KueueState).request(name)
    notes = [fewer_pods(plan, request.full_counts)]
    return Solution(turns, plan, notes, any(knob.doubtful for knob in turns), priority=request.priority)


def _passing(outlook: Outlook, ours: Waiter, solution: Solution) -> Solution:
    """A higher priority costs those whom it passes their turn, in its own queue or in another."""
    if all(knob.code != "priority" for knob in solution.turns):
        return solution
    rank = (ours.rank[0], (-solution.priority, *ours.rank[1][1:]))
    passed = sum(rank < each.rank for each in outlook.ahead(ours))
    overtakes = not (solution.plan.victims or outlook.moment.head(ours)[1].blocked)
    note = f"It passes {count(passed, 'workload')} that waited ahead of it." if passed else None
    return solution._replace(passed=passed or int(overtakes), notes=[*solution.notes, note])


def _fix(outlook: Outlook, name: str, solution: Solution) -> Fix:
    store, workload = outlook.snapshot.store, outlook.snapshot.workload(name)
    objects = written(store, solution.turns, solution.subject)
    mine = any(knob.by == "owner" and knob.code != "reactivate" for knob in solution.turns)
    notes = [workload and mine and Subject(outlook.snapshot, workload).note, *solution.notes]
    solution = solution._replace(plan=renamed(solution.plan, name), notes=[each or None for each in notes])
    return fix_of(solution, objects, diff_of(store, objects))
