"""The effect of the line on a Workload: who goes before it, and whether that keeps it waiting."""

from collections.abc import Callable, Iterator
from datetime import datetime

from reprieve.common.wording import figure
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import capped, in_flavor, listed
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import EntryResult
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import is_preempting, is_strict
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.leaving import slow_to_stop
from reprieve.kueue.forecast import Prediction, QueuedWorkload
from reprieve.kueue.preemption.policies import policies_of
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models.explanations import Reason
from reprieve_models.workloads import Workload

_Assess = Callable[[str], Assessment]
_CHOOSES_AGAIN = "RecomputeAssignmentUponPreemptionTargetsOverlap"


def hold_reasons(snapshot: Snapshot, workload: Workload, now: datetime) -> list[Reason]:
    return [Reason(code=each.code, message=each.message) for each in holds(snapshot.settings, workload, now)]


def in_its_turn(
    analysis: Analysis, ours: QueuedWorkload, alone: Assessment, alone_of: _Assess, cutoff: Cutoff
) -> Assessment:
    """Let Kueue's cycles run until it has had its turn. `alone_of` explains another Workload."""
    strict = is_strict(analysis.snapshot.forest.queues[ours.queue])
    contested = any(each.name != ours.name for each in analysis.contest(ours.queue))
    if not ((alone.starts and contested) or (strict and analysis.ahead(ours))):
        return alone
    try:
        prediction = analysis.predict(ours, cutoff)
    except OutOfTimeError:
        message = "Time ran out before all who wait ahead of it had their turn, so it is taken alone."
        return alone.adding(Reason(code="line-unknown", message=message))
    if alone.starts and (slow := _slow_head(analysis, ours, prediction)):
        behind, cause = slow
    elif prediction.starts:
        return _after_others(analysis, ours, alone, prediction) if alone.starts else alone
    elif prediction.head.entry.name != ours.name:
        behind, cause = _stuck_head(analysis, ours, prediction, alone_of)
    elif alone.starts:
        behind, cause = _no_room(analysis, prediction, "it", alone_of)
    else:
        return alone
    if not alone.starts:
        return alone.adding(behind)
    first = Reason(code="at-the-front", message=f"If it were first in line: {alone.summary}")
    return Assessment("behind", ours.name, f"{cause}.", [behind, first], cause=cause)


def place_in_line(analysis: Analysis, ours: QueuedWorkload) -> list[Reason]:
    place, line = analysis.place(ours), analysis.line(ours.queue)
    if not (place and line[1:]):
        return []
    message = f"It is number {place} of the {len(line):,} workloads in line in ClusterQueue {ours.queue}."
    return [Reason(code="place-in-line", message=message)]


def _after_others(
    analysis: Analysis, ours: QueuedWorkload, alone: Assessment, prediction: Prediction
) -> Assessment:
    victims, planned = prediction.head.entry.victims, analysis.moment.head(ours)[1].victims
    if {each.name for each in victims} == {each.name for each in planned}:
        return alone
    deed = f"evicts {listed(each.name for each in victims) or 'nobody'}"
    takers = listed(_takers(prediction))
    message = f"Kueue first starts {takers}. For this one it then {deed}."
    reasons = [Reason(code="after-others", message=message), *_shared_victim(analysis, ours, prediction)]
    reasons.append(Reason(code="at-the-front", message=f"If it were first in line: {alone.summary}"))
    turn = "had their turn" if planned else "taken the free room"
    verdict = f"can start by preempting, once others have {turn}: Kueue {deed}."
    cause, own = f"after {takers}, Kueue {deed}", alone.reasons if planned else []
    return Assessment("preempts", ours.name, verdict, [*reasons, *own], cause=cause)


def _shared_victim(analysis: Analysis, ours: QueuedWorkload, prediction: Prediction) -> Iterator[Reason]:
    """A head of another queue goes first in the same cycle, and picks one of its victims."""
    planned = {each.name for each in analysis.moment.head(ours)[1].victims}
    others = (each for each in prediction.earlier if analysis.queued(each.name).line != ours.line)
    shared = [
        (each.name, victim.name) for each in others for victim in each.victims if victim.name in planned
    ]
    if shared and not analysis.snapshot.settings.on(_CHOOSES_AGAIN):
        message = (
            f"{shared[0][0]} goes first and picks the same victim, {shared[0][1]}, so Kueue skips this one "
            "in that cycle. Each new job that does the same has it skipped again, perhaps without end."
        )
        cure = f"With the feature gate {_CHOOSES_AGAIN} (from v0.19.1), it chooses again within the cycle."
        yield Reason(code="shared-victim", message=f"{message} {cure}")


def _takers(prediction: Prediction) -> list[str]:
    """Name those that start before it and use the same quota; or else all that start before it."""
    earlier, usage = prediction.earlier, prediction.head.entry.usage
    return [each.name for each in [e for e in earlier if e.usage.keys() & usage.keys()] or earlier]


def _stuck_head(
    analysis: Analysis, ours: QueuedWorkload, prediction: Prediction, alone_of: _Assess
) -> tuple[Reason, str]:
    head = analysis.queued(prediction.head.entry.name)
    own = alone_of(head.name)
    if own.starts:
        obstacle, cause = _no_room(analysis, prediction, head.name, alone_of)
        details = [obstacle.message, *obstacle.details]
    else:
        details, cause = _in_lines(own), own.cause
    order = f"ClusterQueue {ours.queue} starts workloads strictly in order (StrictFIFO)"
    if not is_strict(analysis.snapshot.forest.queues[ours.queue]):
        order = f"Kueue finds a flavor for the head of ClusterQueue {ours.queue}, and so keeps trying that"
    message = f"{order}. {head.name} comes first because {_precedence(head, ours)}, and it cannot start."
    reason = Reason(code="strict-order", message=message, details=details)
    return reason, f"waits behind {head.name}, the head of its queue ({cause})"


def _slow_head(analysis: Analysis, ours: QueuedWorkload, prediction: Prediction) -> tuple[Reason, str] | None:
    """The forecast takes victims to stop at once. A head whose victims do not stop holds up its line."""
    for entry in prediction.earlier if analysis.stopping else ():
        victims = [each.name for each in entry.victims if each.name in analysis.stopping]
        slow = list(slow_to_stop(analysis.snapshot, victims, analysis.cluster.now))
        if slow and analysis.queued(entry.name).line == ours.line:
            message = (
                f"{entry.name} stays the head of ClusterQueue {ours.queue} until its victims have stopped, "
                "whatever the queueingStrategy. Kueue tries nothing behind it."
            )
            details = capped([line for each in slow for line in (each.message, *each.details)])
            cause = f"waits behind {entry.name}, the head of its queue (an eviction for that looks stuck)"
            return Reason(code="stuck-eviction", message=message, details=details), cause
    return None


def _in_lines(head: Assessment) -> list[str]:
    lines = [line for each in head.reasons for line in (each.message, *each.details[:2])]
    return [head.summary, *lines[:6]]


def _precedence(head: QueuedWorkload, ours: QueuedWorkload) -> str:
    (usage, (priority, *_)), (our_usage, (our_priority, *_)) = head.rank, ours.rank
    if head.rank > ours.rank and is_preempting(head.workload):
        return "it waits for its victims"
    if usage < our_usage:
        usages = f"{figure(usage)} against {figure(our_usage)}"
        return f"its LocalQueue has used less lately ({usages}, admission fair sharing)"
    if priority < our_priority:
        return f"it has priority {-priority} against {-our_priority}"
    return "it is older"


def _no_room(analysis: Analysis, prediction: Prediction, who: str, alone_of: _Assess) -> tuple[Reason, str]:
    """Say why a head that would start alone does not in its turn: in full, and in a few words."""
    if prediction.reserving and prediction.head.outcome == "skipped":
        names = listed(each.entry.name for each in prediction.reserving)
        message = (
            f"In every cycle Kueue tries {names} first, finds nobody to evict for that, and reserves the "
            f"idle quota for it. So {who} is skipped every time (Kueue issue 4809)."
        )
        details = capped([_reserved(analysis, each) for each in prediction.reserving], 3)
        details += _in_lines(alone_of(prediction.reserving[0].entry.name))
        reason = Reason(code="reserved", message=message, details=details)
        return reason, f"waits behind {names}, which reserves the idle quota"
    queued, takers = analysis.queued(prediction.head.entry.name), _takers(prediction)
    details = [
        f"{other.name} comes first because {_precedence(other, queued)}."
        if other.line == queued.line
        else f"{other.name} waits in ClusterQueue {other.queue}, and its turn comes sooner."
        for other in map(analysis.queued, takers[:2])
    ]
    message = f"Kueue first starts {listed(takers)}. After that, there is no room left for {who}."
    reason = Reason(code="behind", message=message, details=details)
    return reason, f"waits behind {listed(takers)}, for which Kueue uses the room first"


def _reserved(analysis: Analysis, turn: EntryResult) -> str:
    queue = analysis.snapshot.forest.queues[analysis.queued(turn.entry.name).queue]
    kept = listed(in_flavor(pair, amount) for pair, amount in turn.taken.items())
    return (
        f"{turn.entry.name} is the head of ClusterQueue {queue.name} ({queue.queueing_strategy}) and keeps "
        f"{kept}, as that queue could not be sure to take it back ({policies_of(queue).reclaim.setting})."
    )
