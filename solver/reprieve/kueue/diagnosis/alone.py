"""The assessment of a Workload as if nobody else waited: what Kueue would do for it, and why."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

from reprieve.api import objective_in
from reprieve.cluster import Cluster, decide, protections_in
from reprieve.contract.options import Options
from reprieve.diagnosis.assessment import Assessment, Diagnoser
from reprieve.diagnosis.phrases import evictions, fewer_pods, listed, whereabouts
from reprieve.diagnosis.shrinking import blocking
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.blockers import blockers
from reprieve.kueue.diagnosis.causes.borrowing import borrowing
from reprieve.kueue.diagnosis.causes.configured import CONFIG_RULES
from reprieve.kueue.diagnosis.causes.faults import broken_nomination, fixed_later, runs_alone
from reprieve.kueue.diagnosis.causes.hardware import beyond_hardware
from reprieve.kueue.diagnosis.causes.leaving import behind_slow_victims, slow_to_stop, waits_for_leavers
from reprieve.kueue.diagnosis.causes.misses import why_missed
from reprieve.kueue.diagnosis.causes.protections import PROTECTION, kept_waiting, while_preempting
from reprieve.kueue.diagnosis.causes.rules import RULES, has_plan
from reprieve.kueue.diagnosis.causes.shortage import QuotaShortage
from reprieve.kueue.forecast import QueuedWorkload
from reprieve.kueue.notices.cluster import workload_notices
from reprieve.kueue.notices.hardware import planned_pods, pods_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.policies import Optimal, planned
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Reason


def plan_alone(analysis: Analysis, name: str, cutoff: Cutoff, aside: bool = False) -> Plan:
    """Return the best plan for a Workload, with Kueue's own choice as its baseline.

    `aside` marks work for another Workload's explanation. It has only the time that is left over there, so it
    is kept apart, and never becomes this one's own answer.
    """
    first = analysis.twins(analysis.queued(name), _traits)[0].name
    plan = analysis.once(("plan", first, aside), lambda: unrescued(analysis.cluster, first, cutoff))
    baseline = plan.baseline and plan.baseline.model_copy(update={"workload": name})
    return advised(analysis, plan.model_copy(update={"workload": name, "baseline": baseline}))


def unrescued(cluster: Cluster, name: str, cutoff: Cutoff) -> Plan:
    """Solve as if no policy had a `rescue`, in a third of the time. The rest is for rules and fixes."""
    objective, protections = objective_in(cluster, name, None)[0], protections_in(cluster, ())
    options = Options(objective, time_limit=max(cutoff.seconds_left(), 0) / 3, protections=protections)
    return planned(cluster, decide(cluster, name), Optimal(), options, cutoff.part(1 / 3))


def advised(analysis: Analysis, plan: Plan) -> Plan:
    """Give a plan the patience of its own Workload, which may have waited for less long than its twins."""
    return plan.model_copy(update={"patience": analysis.state.advice(plan, {})})


def assess_alone(
    analysis: Analysis, name: str, cutoff: Cutoff, in_full: bool, aside: bool = False
) -> Assessment:
    """The status is the same either way. Only the full assessment has every reason."""
    first = analysis.twins(analysis.queued(name), _traits)[0].name
    diagnoser = _Diagnoser(analysis, plan_alone(analysis, first, cutoff, aside), in_full)
    found = analysis.once(("assessment", first, in_full, aside), lambda: diagnoser.assess(cutoff))
    return replace(found, name=name)


def _traits(analysis: Analysis, queued: QueuedWorkload) -> Hashable:
    """Return what an assessment reads beside the shape: the plan's warnings, and pods of an earlier run."""
    snapshot, workload = analysis.snapshot, queued.workload
    pods = pods_of(snapshot, workload) if workload.condition("Evicted") else []
    notices = workload_notices(analysis.state.request(queued.name), analysis.cluster.now)
    return *notices, *(pod.key for pod in pods if pod.spec.node_name)


class _Diagnoser(Diagnoser):
    scheduler = "Kueue"

    def __init__(self, analysis: Analysis, plan: Plan, in_full: bool) -> None:
        super().__init__(plan.workload, plan)
        self._analysis, self._request, self._in_full = analysis, analysis.state.request(self.name), in_full
        self._steering = analysis.moment.steering(analysis.queued(self.name))
        self._is_held = analysis.moment.is_held(analysis.queued(self.name))
        if self._steering and (instead := self._steering.instead) and not self._is_held:
            self.greedy, self.scheduler = instead, "the controller"

    def _under_protections(self, cutoff: Cutoff) -> Assessment:
        steering = self._steering
        if steering is None:
            return super().assess(cutoff)
        if steering.instead and steering.instead.outcome == "unknown":
            verdict = "may have to wait. Time ran out before a plan that keeps the protections was found."
            return Assessment("unknown", self.name, verdict)
        is_ruled_out = any(each.code == "protected" for each in self.plan.warnings)
        if self._is_held or (is_ruled_out and not steering.has_way()):
            return kept_waiting(steering, self.name, cutoff.part(1 / 2))
        found = super().assess(cutoff)
        return found.adding(*while_preempting(steering)) if found.status == "preempts" else found

    def assess(self, cutoff: Cutoff) -> Assessment:
        found, request, plan = self._under_protections(cutoff), self._request, self.plan
        is_stuck = not (found.starts or self._is_held or PROTECTION in found.blocking_rules)
        codes, now = {each.code for each in found.reasons}, self._analysis.cluster.now
        if "hardware" in codes:
            found = replace(found, verdict=f"{found.verdict} But its pods would find no room on the nodes.")
        if found.status == "missed":
            way = f"runs it {whereabouts(plan)} and {evictions(plan.victims)}"
            found = replace(found, cause=f"Kueue misses a plan that {way}")
        elif is_stuck:
            found = replace(found, cause=QuotaShortage(Preemptor(request)).in_brief())
        if is_stuck and self._in_full and (later := fixed_later(self._analysis.cluster, self.name)):
            found = replace(found, reasons=[later, *found.reasons])
        if not found.starts and "stranded-leader" not in codes:
            found = waits_for_leavers(request, found, now)
        elif found.starts:
            awaited = [each.name for each in self.greedy.victims]
            found = behind_slow_victims(found, slow_to_stop(request.snapshot, awaited, now))
        return found.adding(*_particulars(request, self.greedy, found.starts))

    def how_it_starts(self) -> tuple[str, list[Reason]] | None:
        analysis = self._analysis
        if self.greedy.outcome == "blocked" or not runs_alone(analysis.moment, analysis.queued(self.name)):
            return None
        request, greedy, where, reasons = self._request, self.greedy, whereabouts(self.greedy), []
        if fewer := fewer_pods(greedy, request.full_counts):
            reasons.append(Reason(code="partial-admission", message=fewer))
        if borrowed := borrowing(request, greedy):
            reasons.append(borrowed)
            where += " by borrowing"
        pods = planned_pods(request, greedy.flavors, greedy.counts, greedy.placement)
        gone = [each.name for each in greedy.victims]
        reasons += filter(None, [beyond_hardware(request.snapshot, request.workload, pods, gone)])
        if greedy.outcome == "fits":
            return where if any(greedy.flavors.values()) else "as it is charged no quota", reasons
        if not greedy.scheduler_would_admit:
            anew = "Once those are gone, Kueue decides anew and does not admit it at once. It may evict more."
            reasons.append(Reason(code="decides-anew", message=anew))
        return where, [*reasons, *self.faults()]

    def faults(self) -> list[Reason]:
        return list(broken_nomination(self._request, self.greedy))

    def why_missed(self) -> Reason:
        return why_missed(self._request, self.plan)

    def plan_details(self) -> list[str]:
        plan = self.plan
        effect = "start it" if plan.scheduler_would_admit else "not help: Kueue would still not start it"
        by_hand = f"Evicting by hand would {effect}." if plan.victims else None
        return list(filter(None, [by_hand, fewer_pods(plan, self._request.full_counts)]))

    def blockers(self, cutoff: Cutoff) -> tuple[list[Reason], list[str], bool]:
        if not self._in_full:
            return [], [], True
        decision = KueueDecision(self._request, self._analysis.cluster.now, [])
        rules, minimal = blocking(RULES, partial(has_plan, self._request, decision), cutoff)
        reasons = blockers(self._request, rules)
        codes = [each.code for each in reasons if each.code not in ("side-resource", CONFIG_RULES)]
        return reasons, codes, minimal


def _particulars(request: Request, greedy: Plan, runs: bool) -> Iterator[Reason]:
    """Yield what the Workload's own features, such as a priority boost or an admission check, mean here."""
    workload, queue = request.workload, request.queue
    if request.old_slice:
        keeps = "it keeps its flavors, and needs only the difference"
        message = f"It replaces the elastic slice {request.old_slice}: {keeps}."
        yield Reason(code="elastic-slice", message=message)
    if workload.boost and request.snapshot.settings.on("PriorityBoost"):
        message = f"Its priority counts as {request.priority}, with a priority-boost of {workload.boost:+}."
        yield Reason(code="priority-boost", message=message)
    if not runs or request.second_pass:
        return
    if free := [need.name for need in request.needs if need.count and not greedy.flavors.get(need.name)]:
        who = "It requests" if len(request.needs) == 1 else f"Pod set {listed(free)} requests"
        asked = {name for need in request.needs if need.name in free for name, n in need.on_node.items() if n}
        what = f"only {listed(sorted(asked))}, for which Kueue charges nothing" if asked else "no resources"
        message = (
            f"{who} {what}, and ClusterQueue {queue.name} has no quota for pods. So Kueue admits it with no "
            "flavor and adds no node selector: its pods may land on any node."
        )
        yield Reason(code="no-requests", message=message)
    chosen = {flavor for each in greedy.flavors.values() for flavor in each.values()}
    checks = [rule.name for rule in queue.check_rules if not rule.on_flavors or chosen & {*rule.on_flavors}]
    if checks:
        late = request.needs_nodes and any(map(request.is_delayed, chosen))
        message = f"It gets quota first, and runs only once the admission check {listed(checks)} is Ready."
        details = ["Its pods are placed only after that, so the nodes play no part yet."] if late else []
        yield Reason(code="checks-follow", message=message, details=details)
