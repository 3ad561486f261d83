"""This module finds patterns that no single decision shows, such as a workload that is evicted again and
again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from reprieve.auditing.costs import device_hours, known_device_hours, share_of, suffered_by, weighted_hours
from reprieve.auditing.narration import loss
from reprieve.auditing.scheduler import Selection
from reprieve.auditing.verdicts import PROTECTED_VICTIM
from reprieve.common.wording import count, duration, figure
from reprieve_models.findings import AuditedDecision, Eviction, Finding, Flow

Decisions = Sequence[AuditedDecision]

_MOST_OF_A_KIND = 5
"""Bounds the findings that the report lists for each code."""
_REPEATED = 3
"""This many decisions for one preemptor, with no start in between, make a pattern."""

_LONGEST_LOOP = 4
"""Bounds the number of queues in a loop of queues that evict from one another."""
_MOST_LOOPS_COMPARED = 10_000
"""Bounds the loops that are listed for each length, since a dense graph has very many."""


class _Pattern(NamedTuple):
    message: str
    subjects: list[str]
    evidence: Iterable[AuditedDecision]


def findings_of(decisions: Decisions, advice: Mapping[str, str], selection: Selection) -> list[Finding]:
    """Return the worst few of each kind. With a party, they are about what it did and what it suffered."""
    is_party = selection.is_party
    caused = [each for each in decisions if is_party(each.newcomer)]
    suffered = [suffered_by(is_party, each) for each in decisions]
    kinds = {
        PROTECTED_VICTIM: _protected_victims(decisions),
        "repeated-preemptor": _repeated_preemptors(_taking(caused)),
        "victims-readmitted-first": _readmitted_first(_taking(suffered)),
        "queue-loop": _queue_loops(_taking(share_of(is_party, decisions))),
        "most-evicted": _most_evicted(suffered),
        "lost-work": _losses(suffered, selection.workload),
        "skipped-flavor": _skipped_flavors(caused),
    }
    return [
        Finding(
            code=code,
            message=each.message,
            subjects=each.subjects,
            decisions=sorted({decision.id for decision in each.evidence}),
            setting=advice.get(code, ""),
        )
        for code, patterns in kinds.items()
        for each in islice(patterns, _MOST_OF_A_KIND)
    ]


def flows_of(decisions: Decisions) -> list[Flow]:
    """Return who evicts whom, the largest loss first."""
    hits: dict[tuple[str, str], list[Eviction]] = defaultdict(list)
    for decision, eviction in _evictions(decisions):
        hits[decision.newcomer.queue, eviction.queue].append(eviction)
    flows = [
        Flow(
            by_queue=by,
            queue=queue,
            evictions=len(evictions),
            lost_gpu_hours=weighted_hours(evictions),
            lost_device_hours=known_device_hours(evictions),
        )
        for (by, queue), evictions in sorted(hits.items())
    ]
    return sorted(flows, key=lambda each: (-each.lost_gpu_hours, -each.evictions))


def _evictions(decisions: Decisions) -> Iterator[tuple[AuditedDecision, Eviction]]:
    return ((decision, eviction) for decision in decisions for eviction in decision.evictions)


def _taking(decisions: Decisions) -> Decisions:
    """Keep those that take quota from running jobs. A move gives it back, and an undo mends a race."""
    return [each for each in decisions if each.evictions and each.kind not in ("move", "undo")]


def _protected_victims(decisions: Decisions) -> Iterator[_Pattern]:
    broken = [each for each in decisions if any(note.code == PROTECTED_VICTIM for note in each.notes)]
    if broken:
        queues = Counter(each.newcomer.queue for each in broken).most_common()
        message = (
            f"In {count(len(broken), 'decision')} the scheduler evicted a job that a hard protection covers. "
            f"The preemptors were in {_tally(queues)}."
        )
        yield _Pattern(message, [name for name, _ in queues], broken)


def _repeated_preemptors(decisions: Decisions) -> Iterator[_Pattern]:
    waits: dict[object, list[AuditedDecision]] = defaultdict(list)
    for each in decisions:
        waits[each.preemptor, each.newcomer.uid, each.newcomer.started].append(each)
    for wait in sorted(waits.values(), key=lambda wait: -sum(len(each.evictions) for each in wait)):
        if len(wait) >= _REPEATED:
            first, victims = wait[0], sum(len(each.evictions) for each in wait)
            span = duration((wait[-1].time - first.time).total_seconds())
            ending = "before it started" if first.newcomer.started else "and was not seen to start"
            message = (
                f"{first.preemptor} made {victims} evictions in {len(wait)} decisions over {span} {ending}."
            )
            yield _Pattern(message, [first.preemptor], wait)


def _readmitted_first(decisions: Decisions) -> Iterator[_Pattern]:
    early = [
        (decision, eviction)
        for decision, eviction in _evictions(decisions)
        if eviction.started
        and (not decision.newcomer.started or eviction.started < decision.newcomer.started)
    ]
    if early:
        queues = Counter(decision.newcomer.queue for decision, _ in early).most_common()
        lost = loss([eviction for _, eviction in early])
        total = sum(len(each.evictions) for each in decisions)
        message = (
            f"{len(early)} of {count(total, 'victim')} were admitted again before their preemptor, after "
            f"losing {lost}. The preemptors were in {_tally(queues)}."
        )
        yield _Pattern(message, [name for name, _ in queues], (decision for decision, _ in early))


def _queue_loops(decisions: Decisions) -> Iterator[_Pattern]:
    """Find queues that evict from one another in a ring.

    Rank each ring by the step with the fewest evictions.
    """
    import networkx  # Slow to import.

    edges: dict[tuple[str, str], list[AuditedDecision]] = defaultdict(list)
    for decision, eviction in _evictions(decisions):
        by, queue = decision.newcomer.queue, eviction.queue
        if by and queue and by != queue:
            edges[by, queue].append(decision)
    names, loops = sorted({queue for edge in edges for queue in edge}), set()
    number = {name: index for index, name in enumerate(names)}  # Sets of numbers keep one order.
    numbered = networkx.DiGraph([(number[by], number[queue]) for by, queue in sorted(edges)])
    for longest in range(2, _LONGEST_LOOP + 1):
        for cycle in islice(networkx.simple_cycles(numbered, longest), _MOST_LOOPS_COMPARED):
            queues = [names[index] for index in cycle]
            turn = queues.index(min(queues))
            queues = queues[turn:] + queues[:turn]
            loops.add(tuple(zip(queues, [*queues[1:], queues[0]], strict=True)))
    for loop in sorted(loops, key=lambda loop: (-min(len(edges[each]) for each in loop), len(loop), loop)):
        steps = ", ".join(f"{by} evicted {len(edges[by, queue])} from {queue}" for by, queue in loop)
        evidence = [decision for edge in loop for decision in edges[edge]]
        yield _Pattern(f"{steps}.", [by for by, _ in loop], evidence)


def _most_evicted(decisions: Decisions) -> Iterator[_Pattern]:
    hits: dict[tuple[str, str], list[tuple[AuditedDecision, Eviction]]] = defaultdict(list)
    for decision, eviction in _evictions(decisions):
        hits[eviction.name, eviction.uid].append((decision, eviction))
    for (name, _), each in sorted(hits.items(), key=lambda item: -len(item[1])):
        if len(each) > 1:
            lost = loss([eviction for _, eviction in each])
            message = f"{name} was evicted {len(each)} times and lost {lost}."
            yield _Pattern(message, [name], (decision for decision, _ in each))


def _losses(decisions: Decisions, workload: str | None) -> Iterator[_Pattern]:
    hits: dict[str, list[tuple[AuditedDecision, Eviction]]] = defaultdict(list)
    for decision, eviction in _evictions(decisions):
        hits[workload or eviction.queue].append((decision, eviction))
    lost = {name: device_hours(eviction for _, eviction in each) for name, each in hits.items()}
    for name in sorted(filter(lost.get, lost), key=lambda name: (-lost[name], name)):
        causes: dict[str, float] = defaultdict(float)
        for decision, eviction in hits[name]:
            causes[decision.newcomer.queue] += device_hours([eviction])
        by = _tally(sorted(causes.items(), key=lambda each: (-each[1], each[0])))
        what = f"{loss([eviction for _, eviction in hits[name]])} in {count(len(hits[name]), 'eviction')}"
        yield _Pattern(f"{name} lost {what}, to {by}.", [name], (decision for decision, _ in hits[name]))


def _skipped_flavors(decisions: Decisions) -> Iterator[_Pattern]:
    costly = [each for each in decisions if any(note.code == "skipped-flavor" for note in each.notes)]
    if costly:
        queues = Counter(each.newcomer.queue for each in costly).most_common()
        message = (
            f"In {count(len(costly), 'decision')} the scheduler resumed its scan past a flavor that may "
            f"have needed fewer evictions. The preemptors were in {_tally(queues)}."
        )
        yield _Pattern(message, [name for name, _ in queues], costly)


def _tally(amounts: Sequence[tuple[str, float]]) -> str:
    shown = [f"{name or 'an unknown queue'} ({figure(amount)})" for name, amount in amounts[:3]]
    return ", ".join(shown) + (f" and {len(amounts) - 3} more" if amounts[3:] else "")
