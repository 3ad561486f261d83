"""The option `--running`, which takes a pending job as running before a question is put."""

from reprieve.api import solve
from reprieve.cluster import Cluster, in_plain_words
from reprieve.contract.reporting import starts
from reprieve.diagnosis.phrases import evictions, whereabouts
from reprieve_models import InputError


@in_plain_words
def with_running(cluster: Cluster, name: str, time_limit: float = 10.0) -> tuple[Cluster, str]:
    """Start a pending workload as the scheduler would, or else as the optimum does. Also say how."""
    plan, whose = solve(cluster, name, policy="greedy"), ""
    if not starts(plan) or any(each.rule == "protection" for each in plan.violations):
        why = "choice breaks a protection" if starts(plan) else "search finds none"
        plan = solve(cluster, name, time_limit=time_limit)
        whose = f" That is the optimal plan, as the scheduler's own {why}."
    if plan.outcome not in ("fits", "preempt"):
        raise InputError(
            f"found no legal plan that starts {name}; `explain -w {name}` says why", field="--running"
        )
    cost = f", which {evictions(plan.victims)}" if plan.victims else ""
    return cluster.apply(plan), f"{name} is taken as running {whereabouts(plan)}{cost}.{whose}"
