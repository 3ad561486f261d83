"""A signal is the message by which Kueue shows that it is trying to preempt. This module reads signals.

The wording is no API. tests/controller pins it against real Kueue, and `watchdog` notices if it changes.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from reprieve.common.wording import count
from reprieve.kueue.api.marks import DRAINED, HELD_BY_REPRIEVE, LIFTED, evicted_for, is_ours
from reprieve.kueue.auditing.evidence import is_untried, shortages_of
from reprieve.kueue.cache.admissibility import cluster_queue
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.runs import draining_near, new_victims
from reprieve_models import Plan
from reprieve_models.workloads import Workload

ASKED = "reprieve waits for Kueue to try this Workload again."
"""What we write over a message that may be stale. Kueue replaces it at once if it is trying the Workload."""

_REFUSED = re.compile(r"Preempting ([0-9]{1,9}) workload\(s\) failed, will retry")
_DRAINING = re.compile(r"Pending the preemption of ([0-9]{1,9}) workload\(s\)")
_AT_ONCE = 8
"""Kueue evicts this many in parallel, and starts no more after the first refusal."""
_SHORTAGE = "couldn't assign flavors"
_EXCLUDED_NODES = re.compile(r"\. Total nodes: [0-9]+; excluded: ")
_PASSING = (
    "Workload has overlapping preemption targets",
    "Workload no longer fits after processing",
    "Workload requires preemption, but it's gated",
    "waiting for all admitted workloads",
    "Bypassed scheduling evaluation",
    "Preempted to accommodate",
    "Preempted by ",
    LIFTED,
    HELD_BY_REPRIEVE,
    ASKED,
)
"""What Kueue, or we, say of a Workload that is not evicting just now."""


class Signal(NamedTuple):
    """What Kueue said of its last attempt to preempt for a Workload."""

    refused: int
    draining: int
    """With any of these, Kueue does not mention the refusals."""
    shortages: Mapping[Pair, int]


def last_word(workload: Workload) -> str:
    """Return why Kueue last left a Workload pending."""
    reserved = workload.condition("QuotaReserved")
    return reserved.message if reserved and not reserved.holds and not is_untried(workload) else ""


def signal_of(workload: Workload) -> Signal | None:
    message = last_word(workload)
    refused, draining = _REFUSED.search(message), _DRAINING.search(message)
    if not refused and not draining:
        return None
    return Signal(
        int(refused[1]) if refused else 0, int(draining[1]) if draining else 0, shortages_of(workload)
    )


def is_strange(workload: Workload) -> bool:
    """A shortage is one sentence, but for a count of nodes. What Kueue did about it follows as another."""
    message = last_word(workload)
    if not message or message.startswith(_PASSING) or signal_of(workload):
        return False
    return ". " in _EXCLUDED_NODES.sub("", message) or not message.startswith(_SHORTAGE)


def queue_of(snapshot: Snapshot, workload: Workload) -> str:
    queue = cluster_queue(snapshot, workload)
    return queue.name if queue else ""


def draining_for(snapshot: Snapshot, preemptor: Workload) -> list[Workload]:
    """Return the victims of a preemptor that still hold their quota, whoever chose them."""
    victims = draining_near(snapshot, queue_of(snapshot, preemptor))
    return [each for each in victims if evicted_for(each, snapshot.workload) == preemptor.uid]


def surroundings_of(snapshot: Snapshot, workload: Workload) -> list[object]:
    """Return parts of the snapshot, of which one is replaced whenever its prospects may change."""
    tree = snapshot.forest.tree_of[queue_of(snapshot, workload)]
    queues = snapshot.by_queue if snapshot.topology.layouts else tree.queues
    return [
        workload,
        snapshot.forest,
        snapshot.topology,
        snapshot.policies,
        *map(snapshot.by_queue.get, queues),
    ]


def is_our_victim(victim: Workload) -> bool:
    evicted = victim.condition("Evicted")
    return evicted is not None and is_ours(evicted) and DRAINED not in evicted.message


def is_hung(victim: Workload, now: datetime, longest_drain_s: float) -> bool:
    """Whether a draining Workload has had its time. Its eviction is stamped in whole seconds."""
    evicted = victim.condition("Evicted")
    since = (evicted and evicted.last_transition_time) or now
    return (now - since).total_seconds() > longest_drain_s + 1


def difference(signal: Signal, greedy: Plan, shortages: Mapping[Pair, int]) -> str:
    """Say how Kueue's message departs from our greedy and our shortages, if it does."""
    if greedy.outcome != "preempt":
        return f"Kueue tries to preempt, where our greedy says `{greedy.outcome}`."
    new = len(new_victims(greedy))
    draining = len(greedy.victims) - new
    if signal.draining:
        agrees = signal.draining == draining or (signal.draining < draining and new >= _AT_ONCE)
    else:
        agrees = not draining and signal.refused in (new, min(new, _AT_ONCE))
    if not agrees:
        said = f"waits for {signal.draining}" if signal.draining else f"was refused {signal.refused}"
        return f"Kueue {said}, where our greedy has {count(new, 'new victim')} and {draining} draining."
    for (flavor, resource), lacking in signal.shortages.items():
        if lacking > shortages.get((flavor, resource), lacking):
            return f"Kueue lacks more {resource} in flavor {flavor} than we compute."
    return ""
