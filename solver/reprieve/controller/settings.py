"""The options that the operator gave the controller."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reprieve.contract.protections import QueueBudget, qualified
from reprieve.kueue.api.checkpoints import assumed
from reprieve.kueue.cache.preemption_policies import cohort_names, unknown_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.measures import assumptions
from reprieve.patience import Patience
from reprieve_models.control import Mode

LONGEST_SEARCH_S = 3.0
"""The highest time limit of a search. Kueue is refused meanwhile, and we promise an answer within 5 s."""


@dataclass(frozen=True)
class ControlOptions(JudgingOptions):
    """The options of `reprieve control`."""

    mode: Mode = "shadow"
    longest_drain_s: float = 300.0
    checkpoint_s: float = math.inf
    restart_s: float = 0.0
    """These two hold for jobs of which no annotation or policy says, in both modes."""
    given: Sequence[Mapping[str, Any]] = ()
    """Objects that stand in for those that the cluster does not show, such as the Configuration."""

    @property
    def objects(self) -> list[Mapping[str, Any]]:
        """All that the options add to the cluster."""
        return [*self.given, *assumed(self.checkpoint_s, self.restart_s)]

    @property
    def assumed_costs(self) -> str:
        return assumptions.assumed_costs(self.checkpoint_s, self.restart_s)

    def misspelt(self, snapshot: Snapshot) -> Iterator[str]:
        """Say which of the names in the options match nothing in the cluster."""
        forest, patience = snapshot.forest, self.patience or Patience()
        cohorts = cohort_names(forest)
        plain = (qualified(each).protection for each in self.protections)
        budgets = [name for each in plain if isinstance(each, QueueBudget) for name in each.queues]
        for option, kind, names, known in (
            ("--cohort", "cohort", self.scope.cohorts, cohorts),
            ("--max-hold", "ClusterQueue", patience.queue_max_hold_s, forest.queues),
            ("--max-hold", "priority class", patience.class_max_hold_s, snapshot.settings.priority_classes),
            ("--protect", "ClusterQueue", budgets, forest.queues),
        ):
            yield from (f"{option}: {each}" for each in unknown_names(kind, names, known))
        if self.scope.labels and not self.scope.queues(snapshot):
            yield "--selector: it leaves no ClusterQueue to cover"
