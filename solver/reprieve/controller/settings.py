"""The options that the operator gave the controller."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.contract.protections import Protection, QueueBudget
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.patience import Patience
from reprieve.placement.matching import meets
from reprieve.policies import Policy
from reprieve_models.control import Mode
from reprieve_models.kubernetes import Requirement

LONGEST_SEARCH_S = 3.0
"""The highest time limit of a search. Kueue is refused meanwhile, and we promise an answer within 5 s."""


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
        queue, tree = snapshot.forest.queues.get(name), snapshot.forest.tree_of.get(name)
        if queue is None or tree is None:
            return not self.cohorts and not self.labels
        above = {tree.members[index].name for index in tree.members[tree.queues[name]].path[1:]}
        in_cohort = not self.cohorts or not self.cohorts.isdisjoint(above)
        return in_cohort and all(meets(queue.labels, each) for each in self.labels)


@dataclass(frozen=True)
class ControlOptions:
    """The options of `reprieve control`."""

    mode: Mode = "shadow"
    scope: Scope = Scope()
    policy: str | Policy = "optimal"
    objective: str = "careful"
    protections: Sequence[Protection] = ()
    weights: Mapping[str, float] = field(default_factory=dict)
    time_limit: float = 1.0
    evictions_per_minute: int = 60
    longest_drain_s: float = 300.0
    patience: Patience | None = None
    given: Sequence[Mapping[str, Any]] = ()
    """Objects that stand in for those that the cluster does not show, such as the Configuration."""

    def misspelt(self, snapshot: Snapshot) -> Iterator[str]:
        """Say which of the names in the options match nothing in the cluster."""
        forest, patience = snapshot.forest, self.patience or Patience()
        cohorts = {each.name for tree in forest.trees for each in tree.members if not each.queue}
        budgets = [name for each in self.protections if isinstance(each, QueueBudget) for name in each.queues]
        for option, kind, names, known in (
            ("--cohort", "cohort", self.scope.cohorts, cohorts),
            ("--max-hold", "ClusterQueue", patience.queue_max_hold_s, forest.queues),
            ("--max-hold", "priority class", patience.class_max_hold_s, snapshot.settings.priority_classes),
            ("--protect", "ClusterQueue", budgets, forest.queues),
        ):
            for name in sorted(set(names) - set(known)):
                near = did_you_mean(near_names(name, known, likeness=0.4))
                yield f"{option}: there is no {kind} {name!r}{near}"
        if self.scope.labels and not self.scope.queues(snapshot):
            yield "--selector: it leaves no ClusterQueue to cover"
