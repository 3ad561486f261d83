"""What `explain` asks of a scheduler."""

from collections.abc import Callable
from dataclasses import dataclass

from reprieve.cluster import Cluster, state_of
from reprieve.diagnosis.like_jobs import History
from reprieve.schedulers import part_of
from reprieve_models.explanations import Explanation, Waiting


@dataclass(frozen=True)
class Diagnosis:
    """The two functions by which a scheduler explains a workload: in full, and as one row of a list."""

    explain: Callable[[Cluster, str, str | None, float, History | None], Explanation]
    """Takes the pending workload's name, a running one's to ask about, the time limit, and past jobs."""
    in_brief: Callable[[Cluster, str, float, History | None], Waiting]


def diagnosis_of(cluster: Cluster) -> Diagnosis:
    found: Diagnosis = part_of(state_of(cluster).scheduler, "diagnosis")
    return found
