"""The one function that decides whether a Workload is rescued, and by which plan."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from reprieve.common.wording import count, figure, some
from reprieve.contract.options import Options
from reprieve.contract.protections import DoNotEvict, Protection, Qualified
from reprieve.contract.reporting import starts
from reprieve.kueue.api.marks import evicted_for
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.doubts import fault_in, unmodelled_in
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.judging.runs import new_victims
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.kueue.request.movers import why_write_is_not_enough
from reprieve.kueue.rescuing.turns import why_not_yet
from reprieve.kueue.state import KueueState
from reprieve.policies import POLICIES, rescued
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.patience import Advice


class RescueAnswer(NamedTuple):
    """What a Workload that may need a rescue gets.

    With `none`, Kueue has a way or nobody has. With `cannot`, we are not sure enough to act. With `wait`, the
    plan is sound but others come first, and with `patience` it is put off until `advice.not_before`.
    """

    kind: Literal["rescue", "none", "cannot", "wait", "patience"]
    why: str
    plan: Plan | None = None
    advice: Advice | None = None


def judge_rescue(attempt: Attempt, recent_evictions: int = 0, *, has_begun: bool = False) -> RescueAnswer:
    """`recent_evictions` are ours in the last minute. A rescue that `has_begun` goes on if it can."""
    settings, snapshot, request = attempt.settings, attempt.state.snapshot, attempt.request
    if settings.rescue_in(snapshot, request.queue.name) == "Never":
        return RescueAnswer("none", "Its queue has no rescue.")
    if not has_begun and starts(attempt.greedy):
        return RescueAnswer("none", "Kueue finds a way to start it.")
    if why := unmodelled_in(attempt.greedy):
        return RescueAnswer("cannot", why)
    plan = _plan(attempt)
    if fault := fault_in(plan):
        return RescueAnswer("cannot", fault[1])
    if plan.outcome == "unknown":
        return RescueAnswer("cannot", f"The search found no plan in {figure(settings.time_limit)} s.")
    if plan.outcome == "blocked" or plan.violations:
        return RescueAnswer("none", "No plan would start it.")
    if why := why_write_is_not_enough(request, plan.flavors):
        return RescueAnswer("cannot", f"A plan exists, but our admission may not be enough: {why}.", plan)
    leaving = (attempt.state.workload(each.name) for each in plan.victims if each.already_evicted)
    if others := [
        each.key for each in leaving if evicted_for(each, request.snapshot.workload) != request.workload.uid
    ]:
        return RescueAnswer("wait", f"It needs the room of {some(others)}, which must stop first.", plan)
    return (not has_begun and _put_off(attempt, plan, recent_evictions)) or RescueAnswer(
        "rescue", in_words(plan), plan
    )


def in_words(plan: Plan) -> str:
    """Say what a rescue does."""
    victims = new_victims(plan)
    means = f"by {'moving' if plan.moves else 'evicting'} {count(len(victims), 'Workload')}"
    return f"Kueue finds no way to start it. We admit it {means if victims else 'with no eviction'}."


def _plan(attempt: Attempt) -> Plan:
    settings = attempt.settings
    options = Options(
        attempt.objective,
        weights=settings.weights,
        time_limit=settings.time_limit,
        protections=protections_for(settings, attempt.state, attempt.hung),
    )
    policy, cutoff = POLICIES.get(settings.policy), Cutoff.after(settings.time_limit)
    return rescued(attempt.cluster, attempt.decision, policy, options, cutoff, settings.rescue)


def protections_for(
    settings: JudgingOptions, state: KueueState, hung: Collection[str] = ()
) -> tuple[Protection, ...]:
    """Return the operator's protections, and ones for the queues outside our scope and for hung victims."""
    snapshot, everyone = state.snapshot, DoNotEvict(())
    outside = frozenset(each for each in snapshot.forest.queues if not settings.scope.covers(snapshot, each))
    return (
        *settings.protections_in(state),
        *([Qualified(everyone, queues=outside)] if outside else []),
        *([Qualified(everyone, covers=lambda each: each.name in hung)] if hung else []),
    )


def _put_off(attempt: Attempt, plan: Plan, recent_evictions: int) -> RescueAnswer | None:
    settings = attempt.settings
    advice = advice_for(attempt.request, plan, settings.patience, settings.weights)
    if advice and advice.holds:
        return RescueAnswer("patience", advice.message, plan, advice)
    evictions, limit = len(new_victims(plan)), settings.evictions_per_minute
    if evictions and recent_evictions + evictions > limit:
        why = (
            f"Its plan evicts {evictions}, which would pass the limit of {count(limit, 'eviction')} a minute."
        )
        return RescueAnswer("cannot" if evictions > limit else "wait", why, plan)
    why = why_not_yet(attempt, plan, Cutoff.after(max(settings.time_limit, 1.0)))
    return RescueAnswer("wait", why, plan) if why else None
