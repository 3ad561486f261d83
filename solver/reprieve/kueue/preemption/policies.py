"""This module says what each value of a preemption policy means. Only the checker has a second reading.

This follows `SatisfiesPreemptionPolicy` in Kueue's `scheduler/preemption/common`.
"""

from functools import cache
from math import inf
from typing import NamedTuple, assert_never, get_args

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve_models.queues import BorrowWithinCohort, ClusterQueue, ReclaimWithinCohort, WithinClusterQueue

Value = WithinClusterQueue | ReclaimWithinCohort | BorrowWithinCohort

VALUES: dict[str, tuple[Value, ...]] = {
    "withinClusterQueue": get_args(WithinClusterQueue),
    "reclaimWithinCohort": get_args(ReclaimWithinCohort),
    "borrowWithinCohort": get_args(BorrowWithinCohort),
}
"""What each field may be set to. The default comes first."""


class PolicyField(NamedTuple):
    """One field of `spec.preemption`, and the Workloads that its value lets a preemptor evict."""

    field: str
    value: Value
    margin: float
    """How far the preemptor's priority must be above its victim's. It is infinite if nobody may go."""
    by_age: bool
    """Whether a victim of equal priority must also have been queued after the preemptor."""
    whom: str
    """The possible victims, in words."""

    @property
    def evicts(self) -> bool:
        return self.margin < inf

    @property
    def ignores_priority(self) -> bool:
        return self.margin == -inf

    @property
    def setting(self) -> str:
        return f"{self.field}: {self.value}"

    def highest_victim(self, priority: int) -> float:
        """Return the highest priority that a preemptor of this priority may evict."""
        return priority - self.margin

    def passing(self, priorities: Ints, queued_at: Floats, priority: int, newer_than: float) -> Bools:
        """Mark the Workloads that a preemptor of this priority may evict."""
        passing: Bools = priorities <= self.highest_victim(priority)
        if self.by_age:
            passing &= (priorities < priority) | (queued_at > newer_than)
        return passing

    def wider(self) -> list["PolicyField"]:
        """Return the values of this field that allow more victims, the narrowest first."""
        others = (policy_of(self.field, each) for each in VALUES[self.field])
        return sorted((each for each in others if each.margin < self.margin), key=lambda each: -each.margin)


class Policies(NamedTuple):
    """The three preemption policies of a ClusterQueue."""

    own: PolicyField
    """For victims in the same queue."""
    reclaim: PolicyField
    """For victims in the other queues of the cohort."""
    borrow: PolicyField
    """For victims in other queues, when the preemptor then has to borrow."""
    max_priority_threshold: int | None
    """The highest priority that `borrow` reaches."""

    def towards(self, own_queue: bool) -> PolicyField:
        return self.own if own_queue else self.reclaim

    def highest_victim_of_borrower(self, priority: int) -> float:
        highest, threshold = self.borrow.highest_victim(priority), self.max_priority_threshold
        return highest if threshold is None else min(highest, threshold)


@cache
def policy_of(field: str, value: Value) -> PolicyField:
    match value:
        case "Never":
            return PolicyField(field, value, inf, False, "no workload")
        case "LowerPriority":
            return PolicyField(field, value, 1, False, "workloads of lower priority")
        case "LowerOrNewerEqualPriority":
            return PolicyField(field, value, 0, True, "newer workloads of equal priority too")
        case "Any":
            return PolicyField(field, value, -inf, False, "workloads of any priority")
        case _:
            assert_never(value)


def policies_of(queue: ClusterQueue) -> Policies:
    given = queue.preemption
    return Policies(
        policy_of("withinClusterQueue", given.within_cluster_queue),
        policy_of("reclaimWithinCohort", given.reclaim_within_cohort),
        policy_of("borrowWithinCohort", given.borrow_within_cohort),
        given.max_priority_threshold,
    )
