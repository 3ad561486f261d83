"""Kueue's own messages on a Workload: what they say, with names for UIDs, and where we disagree."""

import re

from reprieve.common.lazy import cached_property
from reprieve.common.wording import clock_time, count
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.api import marks
from reprieve.kueue.preemption.preemptor import FAIR_SHARING, OWN_QUEUE, RECLAIM, RECLAIM_WHILE_BORROWING
from reprieve.store import Store
from reprieve_models.explanations import Reason, Status
from reprieve_models.kubernetes import Object
from reprieve_models.workloads import Workload

_SIGNS_OF_NO_ROOM = ("couldn't assign flavors", "insufficient", "doesn't allow to fit")
_SIGNS_OF_REFUSAL = ("inactive", "doesn't exist", "doesn't match ClusterQueue selector", "is stopped")
_UID = re.compile(r"\b(?:Job)?UID: ([\w.-]+)|\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
_STATED = re.compile(r"due to [^;]+|because of preemption config [^\s,]+(?: rule .+)?")
_CAUSES = {
    OWN_QUEUE: "which outranked it in its own ClusterQueue",
    RECLAIM: "which took back quota that its ClusterQueue had borrowed",
    RECLAIM_WHILE_BORROWING: "which has a higher priority and may evict even in order to borrow",
    FAIR_SHARING: "as its ClusterQueue had more than its fair share",
    "PodsReadyTimeout": "its pods were not ready in time",
    "AdmissionCheck": "an admission check asked for a retry",
    "ClusterQueueStopped": "its ClusterQueue was stopped",
    "LocalQueueStopped": "its LocalQueue was stopped",
    "Deactivated": "it was deactivated",
    "NodeFailures": "one of its nodes failed",
    "FlavorMigration": "another variant of it got a better flavor",
}
_GROUNDS = {
    marks.PASSED: "which it had passed while that was held",
    marks.PUT_OFF: "which Kueue had chosen it for before a hold put that off",
    marks.IN_PLACE: "in place of a victim that did not stop",
    marks.RESCUE: "which Kueue had found no way to start",
    marks.UNDONE: "which had been admitted into the same room",
}
"""What our controller may say in its message. That is then the cause, whatever the condition's reason."""


class UidNames:
    """The names of the objects in the input by their UIDs, which is how Kueue refers to them in messages."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _by_uid(self) -> dict[str, str]:
        """A job that is not in the input is still named by its Workload's owner."""
        names: dict[str, str] = {}
        for kind, entries in self._store.kinds.items():
            for model in (each.model for each in entries.values() if isinstance(each.model, Object)):
                if isinstance(model, Workload):
                    names |= {e.uid: f"{e.kind} {model.namespace}/{e.name}" for e in model.owners}
                names[model.uid] = model.key if kind == "Workload" else f"{kind} {model.key}"
        return names

    def spelled(self, message: str) -> str:
        return _UID.sub(
            lambda found: self._by_uid.get(found[1] or found[2], found[0]), marks.without_destination(message)
        )

    def preemptor(self, message: str) -> str:
        uids = [each for each, _ in _UID.findall(message) if each and each != "UNKNOWN"]
        unknown = f"a workload that is not in the input (UID {uids[0]})" if uids else "another workload"
        return next(filter(None, map(self._by_uid.get, uids)), unknown)


def eviction(workload: Workload, names: UidNames) -> Reason | None:
    """Say by whom, when and why it was last evicted."""
    evicted, preempted = workload.condition("Evicted"), workload.condition("Preempted")
    if evicted is None or not (evicted.holds or evicted.message.startswith("Previously")):
        return None
    said = evicted.message.removeprefix("Previously: ").rstrip(".")
    when = f" at {clock_time(evicted.last_transition_time)}" if evicted.last_transition_time else ""
    if said.startswith(marks.DRAINED):
        cause = names.spelled(said).removeprefix("Evicted")
    elif evicted.reason == "Preempted" or said.startswith("Preempted"):
        told = said if "UID" in said or not preempted else preempted.message
        why = _GROUNDS.get(marks.ground_of(told))
        if not why and preempted and preempted.reason in _CAUSES:
            why = f"{_CAUSES[preempted.reason]} ({preempted.reason})"
        why = why or "".join(_STATED.findall(told)[:1])
        chosen = ", as reprieve chose" if marks.CHOSEN in told else ""
        move = "" if marks.without_destination(told) == told else " for a move to other nodes,"
        who = marks.preemptor_name(evicted) or names.preemptor(told)
        cause = f"{move} to make room for {who}{f', {why}' if why else ''}{chosen}"
    else:
        known = next((words for reason, words in _CAUSES.items() if evicted.reason.startswith(reason)), None)
        cause = f" because {known}" if known else f" ({evicted.reason})" if evicted.holds else ""
        cause += f': "{names.spelled(said)}"' if said else ""
    what = f"{when}{cause}" if evicted.holds else f"{cause}, and got quota again{when}"
    times = [f"{count(each.count, 'time')} for {each.reason}" for each in workload.evictions]
    often = sum(each.count for each in workload.evictions) > 1
    details = [f"In all it was evicted {listed(times)}."] if often else []
    return Reason(code="evicted", message=f"It was evicted{what}.", details=details)


def kueues_words(workload: Workload, names: UidNames) -> str | None:
    """Return the message of the condition that tells most about why it does not run."""
    for kind, state in (("Finished", True), ("QuotaReserved", False), ("Evicted", True), ("Admitted", False)):
        condition = workload.condition(kind)
        if condition and condition.holds == state and condition.message:
            by_us = marks.is_ours(condition) or condition.message.startswith(marks.HELD_FOR_RESCUE)
            return None if by_us else names.spelled(condition.message)
    return None


def disagreement(words: str | None, status: Status, refused: bool, has_configuration: bool) -> str | None:
    if not words or status not in ("fits", "preempts", "missed", "blocked"):
        return None
    preempting, no_room = "Pending the preemption" in words, any(e in words for e in _SIGNS_OF_NO_ROOM)
    if any(sign in words for sign in _SIGNS_OF_REFUSAL) and not refused:
        clash = "Kueue found its queue unusable, but the input shows nothing wrong with the queue"
    elif preempting and status != "preempts":
        ours = "fits without that" if status == "fits" else "cannot"
        clash = f"Kueue says that it is preempting for this workload, but by the input it {ours}"
    elif not preempting and no_room and status in ("fits", "preempts"):
        clash = f"Kueue found no room, but by the input it {'fits' if status == 'fits' else 'can preempt'}"
    else:
        return None
    lacking = "objects" if has_configuration else "objects, such as the manager's Configuration"
    return f"{clash}. Its message may be from an earlier attempt, or the input may lack {lacking}."
