"""The one function that decides what a judged preemptor gets, in a live cluster and in a replay."""

from typing import Literal, NamedTuple

from reprieve.common.wording import count
from reprieve.kueue.cycle.entries import reserves
from reprieve.kueue.judging.attempt import Judgement
from reprieve.kueue.judging.runs import new_victims
from reprieve.kueue.preemption.waiters import ends_within_nominal
from reprieve_models.control import HandOver

MOST_ROUNDS = 3
"""How often we evict for one preemptor before Kueue decides."""


class Progress(NamedTuple):
    """What has been done so far: for one preemptor, and in the last minute."""

    rounds: int = 0
    """How often we have evicted for it."""
    by_us: bool = False
    by_kueue: bool = False
    recent_evictions: int = 0
    """Ours, for any preemptor."""
    can_hold: bool = True


class Answer(NamedTuple):
    """What a preemptor gets.

    With `wait`, those that drain suffice. With `hung`, only victims that do not stop would do. With
    `protected`, it is held until a plan keeps the hard protections.
    """

    kind: Literal["evict", "hand-over", "wait", "hung", "protected"]
    may_be_patient: bool = False
    """Whether patience may put this answer off."""
    reason: HandOver = "no-better"
    why: str = ""
    """With `reason`, why Kueue decides."""


def answer_to(judgement: Judgement, progress: Progress) -> Answer:
    hung = judgement.attempt.hung
    if not new_victims(judgement.chosen) and judgement.is_ours_to_do:
        return Answer("wait")
    if hung and not judgement.is_ours_to_do:
        return Answer("hung")
    if judgement.barrier:
        return Answer("protected")
    is_patient = not (progress.by_us or progress.by_kueue or hung) and _may_be_patient(judgement)
    doubt = _why_kueue(judgement, progress)
    return Answer("hand-over", is_patient, *doubt) if doubt else Answer("evict", is_patient)


def _why_kueue(judgement: Judgement, progress: Progress) -> tuple[HandOver, str] | None:
    """Whoever has begun to evict for a preemptor goes on. Only a protection comes before that."""
    limit, plan = judgement.attempt.settings.evictions_per_minute, judgement.chosen
    if judgement.protects or judgement.attempt.hung:
        return None
    if progress.rounds >= MOST_ROUNDS:
        return "rounds", f"{MOST_ROUNDS} rounds have not started it."
    if progress.by_us and not progress.by_kueue and judgement.is_ours_to_do:
        return None
    if judgement.reason:
        return judgement.reason, judgement.message
    if progress.by_kueue:
        return "begun", "Kueue has evicted for it already."
    if progress.recent_evictions + len(new_victims(plan)) > limit:
        return "rate-limit", f"Our plan would pass the limit of {count(limit, 'eviction')} a minute."
    if not progress.can_hold and judgement.attempt.would_be_refused(plan):
        return "would-not-admit", "Kueue would ask for other victims until ours stop, and it cannot be held."
    return None


def _may_be_patient(judgement: Judgement) -> bool:
    attempt, plan = judgement.attempt, judgement.chosen
    if attempt.patience is None or judgement.reason == "unmodelled":
        return False
    if any(each.already_evicted for each in plan.victims):
        return False  # Only Kueue's attempts keep others out of the room that is being freed.
    request = attempt.request
    if all(attempt.settings.scope.covers(request.snapshot, name) for name in request.table.tree.queues):
        return True
    # We evict nobody outside our scope. Beside such queues, Kueue must be able to reclaim the room.
    return not reserves(request.queue) and ends_within_nominal(request, plan)
