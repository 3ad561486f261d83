"""What `explain` asks of a scheduler."""

from collections.abc import Callable
from dataclasses import dataclass

from reprieve.cluster import Cluster, state_of
from reprieve.schedulers import part_of
from reprieve_models.explanations import Explanation, Waiting


@dataclass(frozen=True)
class Diagnosis:
    """The two functions by which a scheduler explains a workload: in full, and as one row of a list."""

    explain: Callable[[Cluster, str, str | None, float], Explanation]
    """Takes the pending workload's name, that of a running one to ask about, and the time limit."""
    in_brief: Callable[[Cluster, str, float], Waiting]


def diagnosis_of(cluster: Cluster) -> Diagnosis:
    found: Diagnosis = part_of(state_of(cluster).scheduler, "diagnosis")
    return found
