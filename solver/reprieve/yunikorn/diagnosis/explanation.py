"""The explanation of one YuniKorn ask: causes outside quota first, then quota, then fixes."""

from dataclasses import replace
from typing import Any

from reprieve.cluster import Cluster, state_as
from reprieve.diagnosis.assessment import HELD, Assessment, Diagnoser, not_tried, optimum
from reprieve.diagnosis.phrases import whereabouts
from reprieve.diagnosis.shrinking import blocking
from reprieve.search.problem import Cutoff
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.decision import SCHEDULER
from reprieve.yunikorn.diagnosis.blockers import blockers
from reprieve.yunikorn.diagnosis.faults import in_vain, older_build, why_missed
from reprieve.yunikorn.diagnosis.fixes import find_fixes
from reprieve.yunikorn.diagnosis.quirks import quirks
from reprieve.yunikorn.diagnosis.rules import RULES, Relaxations
from reprieve.yunikorn.diagnosis.victim import account_of, pod_named
from reprieve.yunikorn.request import DELAY, AskAttempt
from reprieve.yunikorn.state import YuniKornState
from reprieve_models import InputError, Plan
from reprieve_models.explanations import Explanation, Fix, Reason, Start, VictimAccount, Waiting

_SIGNS_OF_FAILURE = ("does not help", "guarantees check failed", "short of resources")


def explain_ask(
    cluster: Cluster, name: str, victim: str | None, time_limit: float, _history: object
) -> Explanation:
    state, cutoff = state_as(cluster, YuniKornState), Cutoff.after(time_limit)
    other = None if victim is None else pod_named(state, victim)
    if victim is not None and other is None:
        raise InputError(f"there is no running pod {victim!r} in the dump")
    common: dict[str, Any] = {"workload": name, "now": cluster.now, "scheduler": SCHEDULER}
    if not state.has_ask(name) and (running := pod_named(state, name)):
        message = f"YuniKorn is not looking for room for {running.name}."
        account = other and VictimAccount(name=other.name, chosen=False, message=message)
        found = Assessment("running", running.name, f"is already allocated, on node {running.node}.")
        return found.explanation(cluster.warnings, victim=account, **common)

    decision, plan, found = _waiting(cluster, name, cutoff)
    request, later = state.ask_decision(name, cluster.now).request, plan.after_delay or plan
    fixes, all_tried, words = list[Fix](), True, _words(decision)
    if not found.starts and found.status != "held":
        fixes, all_tried = find_fixes(cluster, decision, cutoff)
        common["settings"] = [each for queue in request.path for each in quirks(request.partition, queue)]
    return found.explanation(
        [each for each in later.warnings if each not in (request.barred, decision.request.barred)],
        fixes,
        all_tried,
        plan=plan,
        start=Start(expected=(start := cluster.now if found.starts else None), earliest=start, latest=start),
        scheduler_says=words,
        disagreement=_disagreement(request, words or "", found),
        victim=other and account_of(decision.request, other, later),
        **common,
    )


def in_brief(cluster: Cluster, name: str, time_limit: float, _history: object) -> Waiting:
    decision, _, found = _waiting(cluster, name, Cutoff.after(time_limit))
    own = found.cause if found.status == "held" else ""
    cause = found.reasons[0].message if found.status in ("blocked", "missed") else own
    return replace(found, cause=cause).waiting(
        decision.request.ask.name, decision.request.ask.queue, start=cluster.now if found.starts else None
    )


def _waiting(cluster: Cluster, name: str, cutoff: Cutoff) -> tuple[AskDecision, Plan, Assessment]:
    """Assess a pending ask. The decision that is returned is for the moment at which its delay is over."""
    decision = state_as(cluster, YuniKornState).ask_decision(name, cluster.now)
    request, plan = decision.request, optimum(cluster, name, cutoff)
    decision = replace(decision, request=replace(request, now=max(request.now, request.delay_ends)))
    found = _Diagnoser(decision, plan.after_delay or plan).assess(cutoff)
    if plan.after_delay and request.barred:
        delay = Reason(code=DELAY, message=request.barred.message)
        if found.status == "preempts":
            return decision, plan, found.held([delay], "waits for its preemption delay.")
        found = found.adding(delay)
    return decision, plan, found


def _words(decision: AskDecision) -> str | None:
    log = decision.request.ask.request.allocation_log
    return max(log, key=lambda each: each.last_occurrence).message if log else None


class _Diagnoser(Diagnoser):
    scheduler = "YuniKorn"

    def __init__(self, decision: AskDecision, plan: Plan) -> None:
        super().__init__(decision.request.ask.name, plan)
        self._decision = decision
        self._starts = self.greedy.outcome != "blocked" and self.greedy.scheduler_would_admit

    def assess(self, cutoff: Cutoff) -> Assessment:
        barred, skipped = self._decision.request.barred, self._decision.request.skipped
        if not self._starts and barred and barred.code in ("replaces-placeholder", "already-preempted"):
            more = " It waits for its victims to end." if barred.code == "already-preempted" else ""
            reason = Reason(code=barred.code, message=barred.message + more)
            return Assessment("held", self.name, HELD, [reason])
        if not self._starts and skipped:
            return not_tried(self.scheduler, self.name, skipped)
        return super().assess(cutoff)

    def how_it_starts(self) -> tuple[str, list[Reason]] | None:
        reasons: list[Reason] = []
        if self._starts and self.greedy.outcome != "fits":
            for each in self.greedy.violations[:1]:
                message = f"That goes against YuniKorn's own rules: {each.message}."
                reasons.append(Reason(code="breaks-a-rule", message=message))
            reasons += older_build(self._decision, _words(self._decision) or "")
        return (whereabouts(self.greedy), reasons) if self._starts else None

    def faults(self) -> list[Reason]:
        return [in_vain(self._decision, self.greedy)] if self.greedy.victims else []

    def why_missed(self) -> Reason:
        return why_missed(self._decision, self.plan)

    def blockers(self, cutoff: Cutoff) -> tuple[list[Reason], list[str], bool]:
        relaxations = Relaxations(self._decision)
        rules, minimal = blocking(RULES, relaxations.has_plan, cutoff)
        reasons = blockers(self._decision, relaxations, rules)
        return reasons, [each.code for each in reasons], minimal


def _disagreement(request: AskAttempt, words: str, found: Assessment) -> str | None:
    if any(each.code == "older-build" for each in found.reasons):
        return "By the dump the ask can preempt, so this YuniKorn may be a build without YUNIKORN-3449."
    if words == "Not enough queue quota" and not request.over_max:
        clash = "YuniKorn found a queue at its max, but by the dump every max has room"
    elif any(sign in words for sign in _SIGNS_OF_FAILURE) and found.starts:
        ours = "fits" if found.status == "fits" else "can preempt"
        clash = f"YuniKorn found that preemption does not help, but by the dump the ask {ours}"
    else:
        return None
    return f"{clash}. Its message may be from an earlier attempt, or the facts may lack a placement rule."
