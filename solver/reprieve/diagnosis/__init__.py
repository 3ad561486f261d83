"""Why a workload waits, and what would start it."""

import time

from reprieve.cluster import Cluster
from reprieve.diagnosis.kueue.explanation import explain_workload
from reprieve.options import Options
from reprieve.search.problem import Horizon
from reprieve_models.explanations import Explanation


def explain(
    cluster: Cluster, workload: str, *, victim: str | None = None, time_limit: float = 10.0
) -> Explanation:
    horizon = Horizon(time.monotonic() + Options(time_limit=time_limit).time_limit)
    return explain_workload(cluster, workload, victim, horizon)
