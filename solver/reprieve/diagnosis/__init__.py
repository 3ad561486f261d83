"""Why a workload waits, what would start it, and what a change of settings would do."""

import time

from reprieve.cluster import Cluster
from reprieve.diagnosis.comparing import what_if
from reprieve.diagnosis.kueue.explanation import explain_workload
from reprieve.diagnosis.queues import queue_tree
from reprieve.diagnosis.yunikorn.explanation import explain_ask
from reprieve.kueue.state import KueueState
from reprieve.options import Options
from reprieve.search.problem import Horizon
from reprieve_models.explanations import Explanation

__all__ = ["explain", "queue_tree", "what_if"]


def explain(
    cluster: Cluster, workload: str, *, victim: str | None = None, time_limit: float = 10.0
) -> Explanation:
    """Say why a Workload or a YuniKorn ask waits, and which changes make the stock scheduler start it.

    Args:
        victim: Also say why the scheduler takes or spares this running Workload or pod.
        time_limit: Seconds. If they run out, a warning says what is unfinished.
    """
    horizon = Horizon(time.monotonic() + Options(time_limit=time_limit).time_limit)
    of_one = explain_workload if isinstance(cluster._state, KueueState) else explain_ask
    return of_one(cluster, workload, victim, horizon)
