"""The parts of `explain` that all schedulers share: why a workload waits, and what would start it."""

from collections.abc import Iterable

from reprieve.cluster import Cluster, in_plain_words
from reprieve.common.collector import collector_slowed
from reprieve.contract.options import Options
from reprieve.diagnosis.like_jobs import History
from reprieve.diagnosis.scheduler import diagnosis_of
from reprieve_models import InputError
from reprieve_models.explanations import Explanation, Waiting

__all__ = ["explain", "overview"]


@in_plain_words
@collector_slowed()
def explain(
    cluster: Cluster,
    workload: str,
    *,
    victim: str | None = None,
    time_limit: float = 10.0,
    history: History | None = None,
) -> Explanation:
    """Say why a Workload or a YuniKorn ask waits, and which changes make the stock scheduler start it.

    Args:
        victim: Also say why the scheduler takes or spares this running Workload or pod.
        time_limit: Seconds. If they run out, a warning says what is unfinished.
        history: Past jobs from `load_history`, to estimate the ends that running jobs do not state.
    """
    if not isinstance(history, History | None):
        raise InputError(f"expected what load_history returns, not {type(history).__name__}", field="history")
    return diagnosis_of(cluster).explain(
        cluster, workload, victim, Options(time_limit=time_limit).time_limit, history
    )


@in_plain_words
def overview(
    cluster: Cluster, workloads: Iterable[str], time_limit: float = 10.0, history: History | None = None
) -> list[Waiting]:
    """Give each workload's status and cause in a few words, queue by queue and in the order of its line."""
    in_brief, seconds = diagnosis_of(cluster).in_brief, Options(time_limit=time_limit).time_limit
    rows = (in_brief(cluster, name, seconds, history) for name in workloads)
    return sorted(rows, key=lambda each: (each.queue, each.place is None, each.place, each.workload))
