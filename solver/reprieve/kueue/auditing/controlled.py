"""This module judges the evictions that our own controller made.

They are not Kueue's choice, so no replay of Kueue's procedure can match them.
"""

from dataclasses import replace

from reprieve.auditing.scheduler import AuditConfig
from reprieve.auditing.verdicts import (
    UNPROVEN,
    best_plan,
    concluded,
    is_better,
    none_better,
    updated,
)
from reprieve.common.wording import count
from reprieve.kueue.api.marks import IN_PLACE, PASSED, PUT_OFF, is_ours
from reprieve.kueue.auditing.forbidden import protected_victims
from reprieve.kueue.auditing.savings import Optimum, evictions_in
from reprieve.kueue.auditing.states import CandidateState, StateSearch, explanation, request_in, with_versions
from reprieve.kueue.judging.runs import draining_near
from reprieve.measures.objectives import Objective
from reprieve_models import AuditedDecision, Notice, Plan

_OURS = Notice(code="chosen-by-reprieve", message="reprieve's controller chose these victims, not Kueue.")
_PASSER = Notice(
    code="passed-held-job",
    message="The controller held the preemptor, and says that these victims passed it meanwhile. "
    "Their room was on loan, so the queue's policy does not protect them.",
)
_PUT_OFF = Notice(
    code="put-off",
    message="The controller held the preemptor, and says that Kueue had chosen these victims before that.",
)
_STAND_IN = Notice(
    code="in-place",
    message="An earlier victim of the controller had not stopped, and these were evicted in its place.",
)


def judged_as_ours(
    decision: AuditedDecision, search: StateSearch, config: AuditConfig
) -> tuple[AuditedDecision, CandidateState]:
    """Return the verdict, and the state that it rests on.

    No log shows the controller's flags, which may set an objective or protections, so a plan that is larger
    than the best is never called excess.
    """
    decision = updated(decision, replay="explained", explanation=[_OURS])
    ground = search.case.evictions[0].cause.ground
    if ground in (PASSED, PUT_OFF) and search.case.was_held:
        return _accepted(decision, _PASSER if ground == PASSED else _PUT_OFF), search.record
    if violations := protected_victims(search.case, search.record.request):
        why = "It breaks a rule in every state that could have been seen."
        return concluded(decision, "illegal", why, violations=violations), search.record
    if ground == IN_PLACE and any(map(_has_draining_victim, search.nearby())):
        return _accepted(decision, _STAND_IN), search.record
    state = next((each for each in search.nearby() if _makes_room(each, search, config)), None)
    if state is None:
        message = "These evictions do not make room by themselves. The controller may have stopped midway."
        return concluded(decision, "uncertain", message, code="unfinished"), search.record

    optimum, theirs = Optimum.of(state, config, decision.victims), sorted(search.new_victims(state))
    instead = Notice(code="instead", message=f"Kueue would have made {count(len(theirs), 'eviction')}.")
    decision = updated(decision, notes=[instead], explanation=[_OURS, *explanation(state)], instead_of=theirs)
    return beside_the_best(
        decision, optimum.anywhere, optimum.gain(optimum.anywhere) > 0, optimum.proven, config
    ), state


def beside_the_best(
    decision: AuditedDecision, best: Plan, is_gain: bool, is_proven: bool, config: AuditConfig
) -> AuditedDecision:
    """Give a legal decision of our controller's its verdict."""
    if is_gain:
        fewer = f"evicts {evictions_in(best)} instead of {len(decision.evictions)}"
        better = fewer if config.is_for_fewest else is_better(config)
        why = f"A legal plan {better}. An objective or a protection may rule it out."
        return concluded(decision, "uncertain", why, code="other-objective")
    if not is_proven:
        return concluded(decision, "uncertain", UNPROVEN, code="time-limit")
    why = "No legal plan moves fewer." if decision.kind == "move" else none_better(config)
    return concluded(decision, "optimal", why)


def _accepted(decision: AuditedDecision, note: Notice) -> AuditedDecision:
    """Kueue alone would have made none of these evictions, so they count against the controller's savings."""
    return updated(decision, verdict="optimal", notes=[note], instead_of=[])


def _has_draining_victim(state: CandidateState) -> bool:
    """Return whether a Workload that our controller evicted still holds quota in the preemptor's tree."""
    evictions = (
        each.condition("Evicted") for each in draining_near(state.request.snapshot, state.request.queue.name)
    )
    return any(map(is_ours, filter(None, evictions)))


def _makes_room(state: CandidateState, search: StateSearch, config: AuditConfig) -> bool:
    """Whether Kueue wanted victims here, and a legal plan needs none beyond ours and those that drain."""
    if state.decision.greedy().outcome != "preempt":
        return False
    evicted = {("Workload", eviction.party.name): eviction.after for eviction in search.case.evictions}
    request = request_in(with_versions(state.request.snapshot, evicted), state.request.workload.key)
    if request is None:
        return False
    options = replace(config.options, guard=False, flavors="any", objective=Objective(("victims",)))
    return evictions_in(best_plan(CandidateState(request, search.case.time).decision, options)) == 0
