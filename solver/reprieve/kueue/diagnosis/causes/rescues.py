"""What the controller's rescue does for a Workload that Kueue finds no way to start, or why it does not."""

from collections.abc import Iterator
from dataclasses import replace

from reprieve.common.wording import count, figure
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import capped, deeds, places, whereabouts
from reprieve.kueue.api.back_off import held_for, is_part_of_rescue
from reprieve.kueue.api.marks import destination_of
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.line import hold_reasons
from reprieve.kueue.diagnosis.causes.protections import patience
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.judging.runs import new_victims, runs_of
from reprieve.kueue.rescuing.judging import RescueAnswer, judge_rescue
from reprieve.kueue.rescuing.turns import next_in_line
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Reason, Status
from reprieve_models.workloads import Workload

NEEDS_CONTROLLER = "That needs the controller in act mode: Kueue alone leaves it pending."


def with_rescue(
    analysis: Analysis, name: str, stuck: Assessment, cutoff: Cutoff
) -> tuple[Assessment, Plan | None]:
    """Assess a Workload anew under its queue's `rescue`. Also return the plan, if that starts it."""
    queue, policies = analysis.queued(name).queue, analysis.snapshot.policies
    mode = policies.rescue(queue, None)
    if mode == "Never" or analysis.moment.is_held(analysis.queued(name)):
        return stuck, None
    kind, why, plan, _ = rescue_of(analysis, name, cutoff)
    has = f"A PreemptionPolicy gives ClusterQueue {queue} rescue: {mode}"
    if plan is None:
        if kind == "none" and (most := policies.rescue_limits(queue).max_lost_work) is not None:
            why += f" A rescue may lose {count(most, 'GPU-hour')} at most (rescueLimits.maxLostWork)."
        reason = Reason(code="no-rescue", message=f"{has}, but the controller does not start it now. {why}")
        cause = stuck.cause if kind == "none" else f"not rescued now. {why}"
        return replace(stuck, cause=cause).adding(reason), None
    deed = f"the controller {deeds(plan)}, and runs it {whereabouts(plan)}"
    reasons = [
        Reason(code="rescue", message=f"{has}. {NEEDS_CONTROLLER}", details=list(costs(analysis, plan))),
        *patience(plan),
        Reason(code="without-rescue", message=f"Without a rescue: {stuck.summary}"),
        *(each for each in stuck.reasons if each.code != "legal-plan"),
    ]
    status: Status = "preempts" if plan.victims else "fits"
    return Assessment(status, name, f"can start by a rescue: {deed}.", reasons, cause=deed), plan


def being_rescued(analysis: Analysis, workload: Workload) -> Assessment | None:
    """Assess a held Workload whose admission we are about to write, so that Kueue's view is of no matter."""
    held = hold_reasons(analysis.snapshot, workload, analysis.cluster.now)
    if not (is_part_of_rescue(workload) and [each.code for each in held] == ["held-by-reprieve"]):
        return None
    if place := destination_of(workload):
        verdict = f"is being moved to {places(place.placement or {})}."
    elif not held_for(workload):
        verdict = "is being rescued: reprieve makes room for it, and then admits it."
    else:
        return None
    return Assessment("held", workload.key, verdict, held)


def costs(analysis: Analysis, plan: Plan) -> Iterator[str]:
    """Say who moves where, and what work a rescue loses."""
    yield from capped(
        [f"{e.name} moves from {places(e.before)} to {places(e.placement)}." for e in plan.moves]
    )
    if lost := runs_of(analysis.cluster, [each.name for each in new_victims(plan)]):
        yield f"The work that is lost comes to {figure(sum(lost.values()))} GPU-hours."


def rescue_of(analysis: Analysis, name: str, cutoff: Cutoff) -> RescueAnswer:
    """Go through the lines as the controller does, since an earlier rescue may take the same room.

    The answer has a plan only if the controller carries that out, at once or when its patience ends.
    """
    ours, settings = analysis.queued(name), JudgingOptions(time_limit=analysis.controller_s)

    def judged(key: str) -> RescueAnswer:
        return analysis.once(("rescue", key), lambda: judge_rescue(Attempt(analysis.cluster, key, settings)))

    def tried() -> list[str]:
        return [e.workload.key for e in next_in_line(analysis.snapshot, analysis.cluster.now, settings)]

    answer = judged(analysis.twins(ours, _no_traits)[0].name)
    if answer.plan is None or answer.kind not in ("rescue", "patience"):
        return answer._replace(plan=None)
    rivals = {each.name for each in analysis.contest(ours.queue)}
    for other in filter(rivals.__contains__, analysis.once("tried for a rescue", tried)):
        if other == name:
            return answer._replace(plan=answer.plan.model_copy(update={"patience": answer.advice}))
        if cutoff.seconds_left() <= 0:
            return RescueAnswer("cannot", "Time ran out before it was known who is rescued first.")
        if judged(other).kind == "rescue":
            return RescueAnswer("wait", f"{other} is rescued first.")
    return RescueAnswer("wait", "Others in its queue come first.")


def _no_traits(analysis: Analysis, queued: object) -> None:
    """Of Workloads with one shape, the controller tries only the first in line."""
