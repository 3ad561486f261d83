"""Who goes before a Workload, and whether that keeps it waiting."""

from collections.abc import Callable
from dataclasses import replace

from reprieve.common.wording import count, figure
from reprieve.diagnosis.finding import Finding
from reprieve.diagnosis.phrases import capped, listed, quantity
from reprieve.kueue.cycle import Turn, is_preempting, is_strict
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.forecast import Fate, Waiter
from reprieve.kueue.preemption.policies import policies_of
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models.explanations import Reason


def in_its_turn(
    outlook: Outlook, ours: Waiter, alone: Finding, alone_of: Callable[[str], Finding], cutoff: Cutoff
) -> Finding:
    """Let Kueue's cycles run until it has had its turn. `alone_of` explains another Workload."""
    would_start = alone.status in ("fits", "preempts")
    strict = is_strict(outlook.snapshot.forest.queues[ours.queue])
    if not (
        (would_start and len(outlook.contest(ours.queue)) > bool(outlook.place(ours)))
        or (strict and outlook.ahead(ours))
    ):
        return alone
    try:
        fate = outlook.fate(ours, cutoff)
    except OutOfTimeError:
        message = "Time ran out before all who wait ahead of it had their turn, so it is taken alone."
        return replace(alone, reasons=[*alone.reasons, Reason(code="line-unknown", message=message)])
    if fate.starts:
        return _after_others(outlook, ours, alone, fate) if would_start else alone
    if fate.head.entry.name != ours.name:
        behind, cause = _stuck_head(outlook, ours, fate, alone_of)
    elif would_start:
        behind, cause = _no_room(outlook, fate, "it", alone_of)
    else:
        return alone
    if not would_start:
        return replace(alone, reasons=[*alone.reasons, behind])
    first = Reason(code="at-the-front", message=f"If it were first in line: {alone.summary}")
    return Finding("behind", f"{ours.name} {cause}.", [behind, first], cause=cause)


def place_in_line(outlook: Outlook, ours: Waiter) -> list[Reason]:
    place, line = outlook.place(ours), outlook.line(ours.queue)
    if not (place and line[1:]):
        return []
    message = (
        f"It is number {place} of the {count(len(line), 'workload')} in line in ClusterQueue {ours.queue}."
    )
    return [Reason(code="place-in-line", message=message)]


def _after_others(outlook: Outlook, ours: Waiter, alone: Finding, fate: Fate) -> Finding:
    victims, planned = fate.head.entry.victims, outlook.moment.head(ours)[1].victims
    if {each.name for each in victims} == {each.name for each in planned}:
        return alone
    deed = f"evicts {listed(each.name for each in victims) or 'nobody'}"
    first = f"Kueue first starts {_takers(fate)}."
    reason = Reason(code="after-others", message=f"{first} For this one it then {deed}.")
    if planned:
        return replace(alone, reasons=[reason, *alone.reasons])
    front = Reason(code="at-the-front", message=f"If it were first in line: {alone.summary}")
    summary = f"{ours.name} can start by preempting, once others have taken the free room: Kueue {deed}."
    return Finding("preempts", summary, [reason, front], cause=f"after {_takers(fate)}, Kueue {deed}")


def _takers(fate: Fate) -> str:
    usage = fate.head.entry.usage
    return listed(e.name for e in [e for e in fate.earlier if e.usage.keys() & usage.keys()] or fate.earlier)


def _stuck_head(
    outlook: Outlook, ours: Waiter, fate: Fate, alone_of: Callable[[str], Finding]
) -> tuple[Reason, str]:
    head = outlook.waiter(fate.head.entry.name)
    own = alone_of(head.name)
    if own.status in ("fits", "preempts"):
        obstacle, cause = _no_room(outlook, fate, head.name, alone_of)
        details = [obstacle.message, *obstacle.details]
    else:
        details, cause = _in_lines(own), own.cause
    order = f"ClusterQueue {ours.queue} starts workloads strictly in order (StrictFIFO)"
    if not is_strict(outlook.snapshot.forest.queues[ours.queue]):
        order = (
            f"Kueue tries the head of ClusterQueue {ours.queue} again in every cycle, as it "
            "finds a flavor for it"
        )
    message = f"{order}. {head.name} comes first because {_precedence(head, ours)}, and it cannot start."
    reason = Reason(code="strict-order", message=message, details=details)
    return reason, f"waits behind {head.name}, the head of its queue ({cause})"


def _in_lines(head: Finding) -> list[str]:
    lines = [line for each in head.reasons for line in (each.message, *each.details[:2])]
    return [head.summary, *lines[:6]]


def _precedence(head: Waiter, ours: Waiter) -> str:
    (usage, (priority, *_)), (our_usage, (our_priority, *_)) = head.rank, ours.rank
    if head.rank > ours.rank and is_preempting(head.workload):
        return "it waits for its victims"
    if usage < our_usage:
        return (
            f"its LocalQueue has used less lately ({figure(usage)} against {figure(our_usage)}, "
            "admission fair sharing)"
        )
    return (
        f"it has priority {-priority} against {-our_priority}" if priority < our_priority else "it is older"
    )


def _no_room(
    outlook: Outlook, fate: Fate, who: str, alone_of: Callable[[str], Finding]
) -> tuple[Reason, str]:
    """Say why a head that would start alone does not, in its turn."""
    if fate.reserving and fate.head.outcome == "skipped":
        names = listed(each.entry.name for each in fate.reserving)
        message = (
            f"In every cycle Kueue tries {names} first, finds nobody to evict for that, and "
            "reserves the idle "
            f"quota for it. So {who} is skipped every time (Kueue issue 4809)."
        )
        details = [_reserved(outlook, each) for each in fate.reserving]
        details = [*capped(details, 3), *_in_lines(alone_of(fate.reserving[0].entry.name))]
        return Reason(
            code="reserved", message=message, details=details
        ), f"waits behind {names}, which reserves the idle quota"
    waiter, names = outlook.waiter(fate.head.entry.name), _takers(fate)
    details = [
        f"{each.name} comes first because {_precedence(other, waiter)}."
        if (other := outlook.waiter(each.name)).line == waiter.line
        else f"{each.name} waits in ClusterQueue {other.queue}, and its turn comes sooner."
        for each in [e for e in fate.earlier if e.name in names][:2]
    ]
    message = f"Kueue first starts {names}. After that, there is no room left for {who}."
    return Reason(
        code="behind", message=message, details=details
    ), f"waits behind {names}, for which Kueue uses the room first"


def _reserved(outlook: Outlook, turn: Turn) -> str:
    queue = outlook.snapshot.forest.queues[outlook.waiter(turn.entry.name).queue]
    kept = listed(f"{quantity(name, n)} in flavor {flavor}" for (flavor, name), n in turn.taken.items())
    return (
        f"{turn.entry.name} is the head of ClusterQueue {queue.name} ({queue.queueing_strategy}) "
        f"and keeps {kept}, "
        f"as that queue could not be sure to take it back ({policies_of(queue).reclaim.setting})."
    )
