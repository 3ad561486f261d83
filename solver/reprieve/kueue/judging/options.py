"""The options by which a preemption is judged. They count as a PreemptionPolicy for every queue in scope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reprieve.contract.protections import Protection, hard_ones, qualified
from reprieve.kueue.cache.preemption_policies import is_under
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.state import KueueState
from reprieve.measures.objectives import ObjectiveOption
from reprieve.patience import Patience
from reprieve.placement.matching import meets
from reprieve.policies import Policy
from reprieve_models.kubernetes import Requirement
from reprieve_models.preemption_policies import Rescue

DEFAULT_OBJECTIVE = "careful"
"""The controller's objective where neither a flag nor a policy gives one."""


@dataclass(frozen=True)
class Scope:
    """The ClusterQueues that we cover: those under any of the cohorts, with all of the labels."""

    cohorts: frozenset[str] = frozenset()
    labels: Sequence[Requirement] = ()

    def queues(self, snapshot: Snapshot) -> list[str] | None:
        """Return None for all, so that a new queue is covered at once."""
        if not self.cohorts and not self.labels:
            return None
        return sorted(name for name in snapshot.forest.queues if self.covers(snapshot, name))

    def covers(self, snapshot: Snapshot, name: str) -> bool:
        if (queue := snapshot.forest.queues.get(name)) is None:
            return not self.cohorts and not self.labels
        in_cohort = not self.cohorts or is_under(snapshot.forest, name, self.cohorts)
        return in_cohort and all(meets(queue.labels, each) for each in self.labels)


@dataclass(frozen=True)
class JudgingOptions:
    """What the flags say of whom to evict, and when."""

    scope: Scope = Scope()
    policy: str | Policy = "optimal"
    objective: ObjectiveOption | None = None
    protections: Sequence[Protection] = ()
    weights: Mapping[str, float] = field(default_factory=dict)
    time_limit: float = 1.0
    evictions_per_minute: int = 60
    patience: Patience | None = None
    rescue: Rescue | None = None

    def protections_in(self, state: KueueState) -> tuple[Protection, ...]:
        """Return the protections of the cluster's policies and of the flags, as far as the scope reaches."""
        found = (*state.protections, *self.protections)
        if not found or (covered := self.scope.queues(state.snapshot)) is None:
            return found
        return tuple(
            replace(each, queues=frozenset(covered) if each.queues is None else each.queues & set(covered))
            for each in map(qualified, found)
        )

    def guarded(self, state: KueueState) -> frozenset[str]:
        """Name the ClusterQueues in which a hard protection is in force."""
        everywhere = frozenset(state.snapshot.forest.queues)
        reaches = (qualified(each).queues for each in hard_ones(self.protections_in(state)))
        return frozenset[str]().union(*(everywhere if each is None else each for each in reaches))

    def patience_in(self, snapshot: Snapshot, queue: str) -> Patience | None:
        is_covered = self.scope.covers(snapshot, queue)
        return snapshot.policies.patience(queue, self.patience) if is_covered else None

    def rescue_in(self, snapshot: Snapshot, queue: str) -> Rescue:
        is_covered = self.scope.covers(snapshot, queue)
        return snapshot.policies.rescue(queue, self.rescue) if is_covered else "Never"
