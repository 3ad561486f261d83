"""`solve`, `enforce_quota` and `check`, as users call them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reprieve.cluster import Cluster
from reprieve.decision import Decision, Extended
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

    A YuniKorn ask is named by its key or its pod. While its preemption delay runs it is `blocked`,
    and `after_delay` has the plan for the moment that the delay ends.

    Args:
        policy: `optimal`, or `greedy` for the scheduler's own choice.
        objective: A preset, or measures to minimise in order, such as `"priority,victims"`.
        guard: Never reach a higher priority than the greedy, nor take more from the own queue
            (Kueue), or more opted-out pods or originators (YuniKorn).
        flavors: `auto`, `keep`, `any`, or `{pod set: {resource: flavor}}` for some or all.
        strict: Take no YuniKorn queue below its guarantee (condition S). No effect on Kueue.
        weights: GPU-equivalents for a unit of a resource (a CPU, a GiB), over the defaults.
        time_limit: Seconds for the whole call. The greedy and the last check always finish.
    """
    started = time.monotonic()
    options = Options(parse_objective(objective), guard, flavors, strict, weights or {}, time_limit)
    decision = cluster._decide(workload)
    plan = _planned(decision, policy, options, started)
    if isinstance(decision, Extended) and (later := decision.delayed_until()):
        after_delay = _planned(cluster._decide(workload, later), policy, options, started)
        return plan.model_copy(update={"after_delay": after_delay})
    return plan


def enforce_quota(
    cluster: Cluster,
    queue: str,
    *,
    policy: str = "optimal",
    reach_max: bool = False,
    objective: str | Sequence[str] = "fewest",
    guard: bool = True,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
) -> Plan:
    """Decide whom to evict from a YuniKorn queue, such as `root.team`, that is above its max.

    The optimum keeps within each leaf's share, leaves the least excess that those allow, and then
    follows the objective. The other arguments are those of `solve`.

    Args:
        reach_max: Bring the queue under its max whatever the shares. The plan's warnings name each
            share and guarantee that this crosses. The guard holds only if the greedy gets there too.
    """
    started = time.monotonic()
    options = Options(parse_objective(objective), guard, weights=weights or {}, time_limit=time_limit)
    decision = cluster._yunikorn().quota_change(queue, cluster.now)
    if reach_max:
        options = replace(options, reach_max=True, guard=guard and decision.greedy_reaches_max())
    return _planned(decision, policy, options, started)


def _planned(decision: Decision, policy: str, options: Options, started: float) -> Plan:
    if policy not in ("optimal", "greedy"):
        raise InputError(f"policy: expected optimal or greedy, not {policy!r}")
    task = Task(decision, options)
    return task.greedy() if policy == "greedy" else task.optimal(Horizon(started + options.time_limit))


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

    For YuniKorn, a proposal without a node gets any that will do, and `workload` may be a queue
    whose quota is enforced. Condition S is a warning, or with `strict` a violation.
    """
    if not isinstance(plan, Plan | Proposal):
        raise InputError(f"plan: expected a Plan or a Proposal, not {type(plan).__name__}")
    options = Options(parse_objective(objective), guard, flavors, strict, weights or {})
    return Task(cluster._decide(workload), options).check(plan)
