"""`solve` and `check`, as users call them."""

import time
from collections.abc import Mapping, Sequence

from reprieve.cluster import Cluster
from reprieve.engine import Task
from reprieve.objectives import parse_objective
from reprieve.options import FlavorOption, Options
from reprieve.search.problem import Horizon
from reprieve_models import InputError, Plan, Proposal, Verdict


def solve(
    cluster: Cluster,
    workload: str,
    *,
    policy: str = "optimal",
    objective: str | Sequence[str] = "fewest",
    guard: bool = True,
    flavors: FlavorOption = "auto",
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
) -> Plan:
    """Decide whom to evict so that a pending workload, named `namespace/name`, can start.

    Args:
        policy: `optimal`, or `greedy` for the scheduler's own choice.
        objective: A preset, or measures to minimise in order, such as `"priority,victims"`.
        guard: Never reach a higher priority, or take more from the own queue, than the greedy.
        flavors: `auto`, `keep`, `any`, or `{pod set: {resource: flavor}}` for some or all.
        strict: Has no effect on Kueue.
        weights: GPU-equivalents for a unit of a resource (a CPU, a GiB), over the defaults.
        time_limit: Seconds for the whole call. The greedy and the last check always finish.
    """
    started = time.monotonic()
    if policy not in ("optimal", "greedy"):
        raise InputError(f"policy: expected optimal or greedy, not {policy!r}")
    options = Options(parse_objective(objective), guard, flavors, strict, weights or {}, time_limit)
    task = Task(cluster._decide(workload), options)
    return task.greedy() if policy == "greedy" else task.optimal(Horizon(started + time_limit))


def check(
    cluster: Cluster,
    workload: str,
    plan: Plan | Proposal,
    *,
    objective: str | Sequence[str] = "fewest",
    guard: bool = False,
    flavors: FlavorOption = "any",
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
) -> Verdict:
    """Say which rules a plan breaks. By default these are the scheduler's rules alone.

    `guard`, `flavors` and a `no-regret` objective add the limits that they put on `solve`.
    A proposal without flavors gets the greedy's, without counts all its pods, and without a
    placement any that exists. A `blocked` or `unknown` plan proposes nothing, so it breaks nothing.
    """
    if not isinstance(plan, Plan | Proposal):
        raise InputError(f"plan: expected a Plan or a Proposal, not {type(plan).__name__}")
    options = Options(parse_objective(objective), guard, flavors, strict, weights or {})
    return Task(cluster._decide(workload), options).check(plan)
