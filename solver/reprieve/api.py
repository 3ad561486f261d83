"""This module has `solve`, `solve_batch`, `enforce_quota` and `check`, as users call them."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from reprieve.cluster import Cluster, decide, in_plain_words, protections_in, state_of
from reprieve.common.plugins import PluginError
from reprieve.common.wording import some
from reprieve.contract.decision import Decision, Extended, Governed, QuotaChanges
from reprieve.contract.giving_way import soft_breaches
from reprieve.contract.options import FlavorOption, Options, parse_rescue
from reprieve.contract.protections import ProtectionsOption, hard_ones
from reprieve.engine import Task
from reprieve.engine.softening import softened
from reprieve.measures.objectives import (
    BY_LOST_WORK,
    PRESETS,
    Objective,
    ObjectiveOption,
    parse_objective,
    weight_per_amount,
)
from reprieve.policies import POLICIES, Policy, planned, rescued
from reprieve.search.cpsat import Model
from reprieve.search.problem import Cutoff
from reprieve_models import Batch, InputError, Notice, Plan, Proposal, Verdict
from reprieve_models.preemption_policies import Rescue


@in_plain_words
def solve(
    cluster: Cluster,
    workload: str,
    *,
    policy: str | Policy = "optimal",
    objective: ObjectiveOption | None = None,
    guard: bool = True,
    flavors: FlavorOption = "auto",
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    protections: ProtectionsOption = (),
    rivals: bool = False,
    method: str = "auto",
    rescue: str | None = None,
) -> Plan:
    """Decide whom to evict so that a pending workload, named `namespace/name`, can start.

    A YuniKorn ask is named by its key or its pod. While its preemption delay runs it is `blocked`,
    and `after_delay` has the plan for the moment that the delay ends.

    Args:
        policy: `optimal`, `greedy` for the scheduler's own choice, `largest-first`, or a plug-in.
        objective: A preset, or measures to minimise in order, such as `"priority,victims"`. A list
            may have plug-ins among its names. By default it is that of the queue's PreemptionPolicy, or
            else `fewest`. Like `protections`, it counts as a policy for every queue, so a narrower one wins.
        guard: Never reach a higher priority than the greedy, nor take more from the own queue
            (Kueue), or more opted-out pods or originators (YuniKorn).
        flavors: `auto`, `keep`, `any`, or `{pod set: {resource: flavor}}` for some or all.
        strict: Take no YuniKorn queue below its guarantee (condition S). No effect on Kueue.
        weights: GPU-equivalents for a unit of a resource (a CPU, a GiB), over the defaults.
        time_limit: Seconds for the whole call. The greedy and the last check always finish.
        protections: Limits on who may be evicted, as objects or as text such as `"min-runtime=10m"`.
            They are hard, unless they begin with `soft:`. Those of the cluster's policies apply too.
        rivals: Also name the pending Workloads that Kueue would give the freed room to first.
        method: `auto`, or `cp-sat` to hand the whole decision to the CP-SAT model, with no shortcut.
        rescue: With `move`, where Kueue finds no way and no eviction will do, running jobs are moved to other
            nodes; `plan.moves` says where. By default it is as the queue's PreemptionPolicy says.
    """
    started = time.monotonic()
    chosen, (measures, overridden) = POLICIES.get(policy), objective_in(cluster, workload, objective)
    guards = protections_in(cluster, protections)
    options = Options(measures, guard, flavors, strict, weights or {}, time_limit, guards, method)
    decision, cutoff = decide(cluster, workload), Cutoff(started + time_limit)
    plan = rescued(cluster, decision, chosen, options, cutoff, parse_rescue(rescue))
    if isinstance(decision, Extended) and (later := decision.delayed_until()):
        after_delay = planned(cluster, decide(cluster, workload, later), chosen, options, cutoff)
        plan = plan.model_copy(update={"after_delay": after_delay})
    notices = [*filter(None, [overridden]), *_rescue_overridden(cluster, plan, parse_rescue(rescue))]
    if notices := [*notices, *_unweighted(plan, options)]:
        plan = plan.model_copy(update={"warnings": [*plan.warnings, *notices]})
    if isinstance(state := state_of(cluster), Governed) and (advice := state.advice(plan, options.weights)):
        plan = plan.model_copy(update={"patience": advice})
    if not rivals:
        return plan
    from reprieve.batch.steps import batching_of

    return batching_of(cluster).rivals(cluster, plan, cutoff)


def objective_in(
    cluster: Cluster, workload: str, given: ObjectiveOption | None
) -> tuple[Objective, Notice | None]:
    """Return the objective that holds for a workload, and a warning if that is not the one that was given."""
    state, asked = state_of(cluster), parse_objective("fewest" if given is None else given)
    if not (found := isinstance(state, Governed) and state.objective_for(workload, given is not None)):
        return asked, None
    objective = parse_objective(found[0])
    why = f"The objective is {found[0]}, and not the one given, as PreemptionPolicy {found[1]} is narrower."
    is_overridden = given is not None and objective != asked
    return objective, Notice(code="policy-objective", message=why) if is_overridden else None


def _unweighted(plan: Plan, options: Options) -> Iterator[Notice]:
    """Warn if the objective rests on lost work, and what the workload is short of does not count in that."""
    objective, short = options.objective, sorted({resource for _, resource in plan.contested})
    if not plan.victims or {objective.measures[0], *objective.no_worse}.isdisjoint(BY_LOST_WORK):
        return
    weighed = [each in options.weights or weight_per_amount(each, {}) for each in short]
    if not any(weighed or [each.size for each in plan.victims]):
        what = some(short) or "what the victims hold"
        message = f"The objective rests on lost work, which gives no weight to {what}. Set one with --weight."
        yield Notice(code="no-weight", message=message)


def _rescue_overridden(cluster: Cluster, plan: Plan, given: Rescue | None) -> Iterator[Notice]:
    if given is None:
        return
    if not isinstance(state := state_of(cluster), Governed):
        raise InputError("only Kueue's Workloads can be rescued", field="rescue")
    if (mode := state.rescue_for(plan.workload, given)[0]) != given:
        message = f"The rescue is {mode}, and not the one given, as a PreemptionPolicy is narrower."
        yield Notice(code="policy-rescue", message=message)


@in_plain_words
def solve_batch(
    cluster: Cluster,
    workloads: Iterable[str],
    *,
    guard: bool = True,
    flavors: str = "auto",
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    protections: ProtectionsOption = (),
) -> Batch:
    """Admit as many of these workloads as can be, in priority order, and then evict fewest in all.

    Each plan is legal, and within the options, in the state that the earlier ones leave. None evicts a
    workload that the batch admitted. The options are those of `solve`; `time_limit` is for the whole.
    """
    from reprieve.batch.search import best_batch

    started = time.monotonic()
    if not isinstance(flavors, str):
        raise InputError("a batch takes auto, keep or any", field="flavors")
    guards = protections_in(cluster, protections)
    options = Options(PRESETS["fewest"], guard, flavors, strict, weights or {}, time_limit, guards)
    ranks = set(map(state_of(cluster).rank, [workloads] if isinstance(workloads, str) else workloads))
    names = [key for *_, key in sorted(ranks)]
    try:
        return best_batch(cluster, names, options, Cutoff(started + time_limit))
    except PluginError as error:
        raise InputError(str(error)) from error


def enforce_quota(
    cluster: Cluster,
    queue: str,
    *,
    policy: str | Policy = "optimal",
    reach_max: bool = False,
    objective: ObjectiveOption = "fewest",
    guard: bool = True,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    protections: ProtectionsOption = (),
    method: str = "auto",
) -> Plan:
    """Decide whom to evict from a YuniKorn queue, such as `root.team`, that is above its max.

    The optimum keeps within each leaf's share, leaves the least excess that those allow, and then
    follows the objective. The other arguments are those of `solve`.

    Args:
        reach_max: Bring the queue under its max whatever the shares. The plan's warnings name each
            share and guarantee that this crosses. The guard and a preset's limits hold only if the
            greedy gets there too.
    """
    started = time.monotonic()
    chosen, measures = POLICIES.get(policy), parse_objective(objective)
    guards = protections_in(cluster, protections)
    options = Options(measures, guard, "auto", False, weights or {}, time_limit, guards, method)
    decision, options = quota_change(cluster, queue, replace(options, reach_max=reach_max))
    return planned(cluster, decision, chosen, options, Cutoff(started + time_limit))


def quota_change(cluster: Cluster, queue: str, options: Options) -> tuple[Decision, Options]:
    """Return the decision for a queue above its max, and the options that hold for it."""
    if not isinstance(state := state_of(cluster), QuotaChanges):
        raise InputError("quota-change preemption is YuniKorn's, and the input has no state dump")
    decision = state.quota_change(queue, cluster.now)
    if options.reach_max and not decision.greedy_reaches_max():
        options = replace(options, guard=False, objective=options.objective._replace(no_worse=()))
    return decision, options


@in_plain_words
def plain_model(cluster: Cluster, plan: Plan, options: Options) -> Model:
    """Return the CP-SAT model of the decision that this plan answers."""
    cutoff = Cutoff.after(options.time_limit)
    if plan.kind == "quota-change":
        decision, options = quota_change(cluster, plan.workload, options)
    else:
        decision = decide(cluster, plan.workload, (plan.after_delay or plan).now, moving=bool(plan.moves))
        options = replace(options, guard=False) if plan.moves else options
    try:
        task = Task(decision, replace(options, protections=protections_in(cluster, options.protections)))
        return softened(task, cutoff).model(cutoff)
    except PluginError as error:
        raise InputError(str(error)) from error


@in_plain_words
def check(
    cluster: Cluster,
    workload: str,
    plan: Plan | Proposal,
    *,
    objective: ObjectiveOption = "fewest",
    guard: bool = False,
    flavors: FlavorOption = "any",
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
    protections: ProtectionsOption = (),
) -> Verdict:
    """Say which rules a plan breaks.

    By default these are the scheduler's, and the cluster's hard protections. `guard`, `flavors`,
    `protections`, `no-regret` and `careful` add the limits that they put on `solve`. A soft protection that
    the plan breaks gets a warning. A proposal without flavors gets the greedy's, without counts all its pods,
    and without a placement any that exists. A `blocked` or `unknown` plan proposes nothing, so it breaks
    nothing. A plan with `moves` is held to the rules of a move, M1 to M5.

    For YuniKorn, a proposal without a node gets any that will do, and `workload` may be a queue whose quota
    is enforced. Condition S is a warning, or with `strict` a violation.
    """
    if not isinstance(plan, Plan | Proposal):
        raise InputError(f"expected a Plan or a Proposal, not {type(plan).__name__}", field="plan")
    guards = protections_in(cluster, protections)
    options = Options(
        parse_objective(objective), guard, flavors, strict, weights or {}, protections=hard_ones(guards)
    )
    try:
        task = Task(decide(cluster, workload, moving=bool(plan.moves)), options)
        verdict = task.check(plan)
        if not verdict.legal or len(options.protections) == len(guards):
            return verdict
        names = [each if isinstance(each, str) else each.name for each in plan.victims]
        given_way = soft_breaches(guards, task.terms.report.candidates, task.terms.decision.rows(names))
        return verdict.model_copy(update={"warnings": [*verdict.warnings, *given_way]})
    except PluginError as error:
        raise InputError(str(error)) from error
