"""The phrases by which a Workload's conditions show what our controller did, and for which preemptor."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from pydantic import ValidationError

from reprieve_models import Proposal
from reprieve_models.kubernetes import Condition
from reprieve_models.workloads import Workload

CHOSEN = "chosen by reprieve"
"""How the message of an eviction by our controller ends."""
PASSED = "because it passed a held job,"
"""What precedes `CHOSEN` when the victim took room while the preemptor was held."""
PUT_OFF = "as Kueue chose before others passed a held job,"
"""What precedes `CHOSEN` when a hold had put off this eviction, and Kueue would no longer make it."""
IN_PLACE = "in place of a victim that does not stop,"
"""What precedes `CHOSEN` when an earlier victim of the same preemptor drains for too long."""
RESCUE = "in a rescue,"
"""What precedes `CHOSEN` when Kueue found no way to start the preemptor, and we admit it ourselves."""
UNDONE = "because it was admitted into the same room,"
"""What precedes `CHOSEN` when an admission of ours and one of Kueue's crossed, and this was the later."""
RESCUED, MOVED_HERE = "by reprieve, in a rescue", "by reprieve, after a move"
"""How the `QuotaReserved` message ends when we wrote the admission: for a rescued job, or a moved one."""
FOR_A_DRAIN = "by reprieve, in a drain"
"""How it ends when `drain --for` wrote it. That rests on the operator's authority, and on no rule."""
HELD_BY_REPRIEVE = "Held by reprieve"
"""How the message of a hold begins."""
HELD_FOR_PROTECTION = f"{HELD_BY_REPRIEVE} for a protection."
"""How it begins if no plan keeps the hard protections."""
HELD_FOR_RESCUE = f"{HELD_BY_REPRIEVE} for a rescue."
"""How it begins for a Workload that we are about to admit, and for those that could take its room."""
LIFTED = "No longer held"
"""How the message begins with which our controller ends a hold."""
DRAINED = "Evicted by reprieve drain"
"""How the message of a drain's eviction begins. That is no preemption, whatever the condition's reason."""

_BACKED_OFF = ("PodsReadyTimeout", "AdmissionCheck")
_PREEMPTOR = re.compile(r"to accommodate a (?:higher priority )?[Ww]orkload \(UID: ([^,)\s]+)")
_NAMED_PREEMPTOR = re.compile(r"Preempted by ([^\s/]+/[^\s/]+) because of preemption config ")
_MOVES_TO = re.compile(r" and moves to (\{.*\}) " + RESCUE)
_CLOCKS_APART = timedelta(seconds=5)
"""Kueue stamps an eviction, and the API server a creation. So much may lie between their clocks."""
_LONGEST_DESTINATION = 30_000
"""The most characters of a destination. The API server refuses a message of more than 32 KiB."""


def is_ours(evicted: Condition) -> bool:
    """Return whether our controller made this eviction."""
    return CHOSEN in evicted.message


def ground_of(message: str) -> str:
    """Return the ground that a message of our controller gives for an eviction, or an empty string."""
    return next(
        (each for each in (PASSED, PUT_OFF, IN_PLACE, RESCUE, UNDONE) if f"{each} {CHOSEN}" in message), ""
    )


def moving_to(destination: Proposal) -> str:
    """Return the ground for evicting a job that is moved. It says where to, so that any successor knows."""
    text = destination.model_dump_json(exclude_defaults=True)
    return f"and moves to {text} {RESCUE}" if len(text) < _LONGEST_DESTINATION else RESCUE


def destination_of(victim: Workload) -> Proposal | None:
    """Return the flavors, counts and placement that an evicted job is to get, if we are moving it."""
    evicted = victim.condition("Evicted")
    if evicted and evicted.holds and (found := _MOVES_TO.search(evicted.message)):
        with suppress(ValidationError):
            return Proposal.model_validate_json(found[1])
    return None


def without_destination(message: str) -> str:
    """Return a message as people are to read it, without the JSON that says where a job moves to."""
    return _MOVES_TO.sub(f" and moves to other nodes {RESCUE}", message)


def is_our_admission(workload: Workload) -> bool:
    """Return whether we wrote the admission that a Workload has: for a rescue or a drain, or after a move."""
    reserved = workload.condition("QuotaReserved")
    ours = RESCUED, MOVED_HERE, FOR_A_DRAIN
    return reserved is not None and reserved.holds and reserved.message.endswith(ours)


def shows_hold(workload: Workload) -> bool:
    """Return whether our controller holds this Workload, or was the last to keep it out of line.

    Kueue ends a hold that lapses as it ends any back-off, so that counts only if nothing else caused one.
    """
    requeued, evicted = workload.condition("Requeued"), workload.condition("Evicted")
    if requeued is None:
        return False
    if requeued.reason == "BackoffFinished":
        return not (evicted and evicted.reason in _BACKED_OFF and not is_ours(evicted))
    return requeued.message.startswith((HELD_BY_REPRIEVE, LIFTED))


def preemptor_uid(condition: Condition) -> str:
    """Return the UID of the Workload that the message names as the preemptor, or an empty string."""
    found = _PREEMPTOR.search(condition.message)
    return found[1] if found and found[1] != "UNKNOWN" else ""


def preemptor_name(condition: Condition) -> str:
    """For a victim of a PreemptionConfig, Kueue gives the preemptor's `namespace/name` and not its UID."""
    found = _NAMED_PREEMPTOR.search(condition.message)
    return found[1] if found else ""


def evicted_for(victim: Workload, named: Callable[[str], Workload | None] | None = None) -> str:
    """Return the UID of the preemptor for which a Workload was last evicted.

    `named` finds a Workload by its name. Our own evictions give the UID, and do not need it.
    """
    evicted = victim.condition("Evicted")
    if evicted is None:
        return ""
    if named and (name := preemptor_name(evicted)) and (found := named(name)):
        then = evicted.last_transition_time
        is_namesake = found.created and then and found.created > then + _CLOCKS_APART
        return "" if is_namesake else found.uid
    return preemptor_uid(evicted)
