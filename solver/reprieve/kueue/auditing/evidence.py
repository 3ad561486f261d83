"""This module reads what Kueue says about a preemption in the conditions of the Workloads.

No object records a whole decision. The victims' conditions come from `IssuePreemptions` in Kueue's
`preemption.go`, and the preemptor's from `requeueAndUpdate` in `scheduler.go`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from reprieve.kueue.api.eviction import MOVED
from reprieve.kueue.api.marks import (
    DRAINED,
    RESCUE,
    RESCUED,
    UNDONE,
    destination_of,
    evicted_for,
    ground_of,
    is_ours,
    preemptor_name,
    preemptor_uid,
)
from reprieve.kueue.cache.holdings import Pair, is_live
from reprieve_models.findings import Kind
from reprieve_models.kubernetes import Condition
from reprieve_models.plans import Placement
from reprieve_models.quantities import parse_quantity, to_amount
from reprieve_models.workloads import Workload

_UNTRIED = "Workload is pending evaluation"
_PATHS = re.compile(r"preemptor path: (/\S+); preemptee path: (/\S+)")
_CONFIG = re.compile(r"because of preemption config ([^\s,]+)")
_TARGETS = re.compile(r"Pending the preemption of ([0-9]{1,9}) workload")
_POD_SET = re.compile(r"couldn't assign flavors to pod set ([^\s:]+):")
_SHORTAGE = re.compile(
    r"insufficient unused quota for (\S+) in flavor ([^\s,]+), "
    r"([0-9]{1,19}(?:[KMGTPE]i|[mkMGTPE])?) more needed"
)


@dataclass(frozen=True)
class EvictionCause:
    """This is what a victim's `Evicted` and `Preempted` conditions say about the cause of its eviction."""

    preemptor_uid: str
    reason: str
    preemptor_path: tuple[str, ...]
    victim_path: tuple[str, ...]
    is_ours: bool = False
    ground: str = ""
    """The ground that our controller gives for the eviction, such as `PASSED` or `RESCUE`."""
    destination: Placement | None = None
    """Where a job that our controller moves is to start again."""
    config: str = ""
    """The PreemptionConfig that the message names."""

    @property
    def kind(self) -> Kind:
        if self.ground == RESCUE:
            return "move" if self.reason == MOVED or self.destination else "rescue"
        return "undo" if self.ground == UNDONE else "preemption"


@dataclass(frozen=True)
class PendingMessage:
    """This is the content of the `QuotaReserved` message that Kueue writes on a preemptor that waits for
    victims.

    Its figures come from Kueue's own cache, which nothing else shows.
    """

    targets: int
    """How many victims it waits for, those that were already draining included."""
    shortages: Mapping[Pair, int]
    """What the first pod set lacked in each flavor that the scan looked at."""

    def is_among(self, lacked: Mapping[Pair, int]) -> bool:
        """Whether each shortage in the message is one of these."""
        return self.shortages.items() <= lacked.items()


def holds_quota(workload: Workload) -> bool:
    return workload.admission is not None and workload.has("QuotaReserved") and is_live(workload)


def is_untried(workload: Workload) -> bool:
    """Return whether the scheduler has yet to write on a Workload. Kueue may say so in a condition."""
    reserved = workload.condition("QuotaReserved")
    return reserved is None or reserved.message.startswith(_UNTRIED)


def is_rescued(workload: Workload) -> bool:
    """Return whether our controller wrote this Workload's admission in a rescue."""
    reserved = workload.condition("QuotaReserved")
    return reserved is not None and reserved.holds and reserved.message.endswith(RESCUED)


def new_eviction(old: Workload | None, new: Workload) -> Condition | None:
    """Return the `Evicted` condition if this write is an eviction.

    It need not turn from False to True: an eviction can overtake the write of its victim's admission.
    """
    evicted, before = new.condition("Evicted"), old.condition("Evicted") if old else None
    if evicted is None or not evicted.holds:
        return None
    if old is None or before is None or not before.holds:
        return evicted
    # Our controller changes the reason of its own eviction in order to hold the victim.
    is_same = before.reason == evicted.reason or (is_ours(evicted) and before.message == evicted.message)
    if before.last_transition_time != evicted.last_transition_time or not is_same:
        return evicted
    overtook = holds_quota(new) and not holds_quota(old)
    return evicted if overtook or _preemptor_in(before) != _preemptor_in(evicted) else None


def _preemptor_in(evicted: Condition) -> str:
    return preemptor_uid(evicted) or preemptor_name(evicted)


def past_preemption(workload: Workload) -> Condition | None:
    """Return the `Evicted` condition of an earlier preemption.

    A later admission turns it False, but keeps its message.
    """
    evicted = workload.condition("Evicted")
    return (
        evicted
        if evicted and not evicted.holds and _preemptor_in(evicted) and DRAINED not in evicted.message
        else None
    )


def cause_of(victim: Workload, evicted: Condition, named: Callable[[str], Workload | None]) -> EvictionCause:
    """`named` finds a Workload by its name, for a message that has no UID."""
    preempted, paths = victim.condition("Preempted"), _PATHS.search(evicted.message)
    ours, theirs = (tuple(path.split("/")[1:]) for path in paths.groups()) if paths else ((), ())
    return EvictionCause(
        preemptor_uid=evicted_for(victim, named) or (preemptor_uid(preempted) if preempted else ""),
        reason=preempted.reason if preempted and preempted.holds else "Preempted",
        preemptor_path=ours,
        victim_path=theirs,
        is_ours=is_ours(evicted),
        ground=ground_of(evicted.message),
        destination=place.placement if (place := destination_of(victim)) else None,
        config="".join(_CONFIG.findall(evicted.message)[:1]),
    )


def pending_message_of(preemptor: Workload) -> PendingMessage | None:
    reserved = preemptor.condition("QuotaReserved")
    if reserved is None or not (targets := _TARGETS.search(reserved.message)):
        return None
    return PendingMessage(int(targets[1]), shortages_of(preemptor))


def shortages_of(preemptor: Workload) -> Mapping[Pair, int]:
    """Return what the first pod set lacked in each flavor, by the preemptor's message.

    The figures for later pod sets include the earlier ones, so they are not read.
    """
    reserved = preemptor.condition("QuotaReserved")
    _, name, section, *_ = [*_POD_SET.split(reserved.message if reserved else ""), "", ""]
    return {
        (flavor, resource): to_amount(resource, parse_quantity(amount))
        for resource, flavor, amount in _SHORTAGE.findall(section)
        if name == preemptor.pod_sets[0].name
    }


def is_preemption(evicted: Condition) -> bool:
    """Return whether an eviction is a preemption. One of ours may have the reason `AdmissionCheck`."""
    return (evicted.reason == "Preempted" or is_ours(evicted)) and DRAINED not in evicted.message
