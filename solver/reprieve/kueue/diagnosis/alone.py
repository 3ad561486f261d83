"""What Kueue would do for a Workload if nobody else waited, and why."""

from collections.abc import Iterator
from dataclasses import replace

from reprieve.diagnosis.finding import Finding, fewer_would_do, half_of, optimum
from reprieve.diagnosis.phrases import evictions, fewer_pods, listed, whereabouts
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.diagnosis.causes.blockers import blockers
from reprieve.kueue.diagnosis.causes.borrowing import borrowing
from reprieve.kueue.diagnosis.causes.faults import broken_nomination, fixed_later, runs_alone
from reprieve.kueue.diagnosis.causes.hardware import beyond_hardware
from reprieve.kueue.diagnosis.causes.leaving import waits_for_leavers
from reprieve.kueue.diagnosis.causes.misses import why_missed
from reprieve.kueue.diagnosis.causes.rules import blocking_rules
from reprieve.kueue.diagnosis.causes.shortage import Shortage
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Reason


class Alone:
    """It is worked out for one Workload, and holds for all that are alike."""

    def __init__(self, outlook: Outlook, name: str, cutoff: Cutoff) -> None:
        self._cluster, self._name = outlook.cluster, name
        self.request = outlook.state.request(name)
        self._plan = optimum(outlook.cluster, name, cutoff)
        self._greedy = self._plan.baseline or self._plan
        self._runs = self._greedy.outcome != "blocked" and runs_alone(outlook.moment, outlook.waiter(name))
        self._findings: dict[bool, Finding] = {}

    def serves(self, name: str) -> bool:
        return name == self._name or not any(self._name in each.message for each in self._plan.warnings)

    def plan(self, name: str) -> Plan:
        return renamed(self._plan, name)

    def finding(self, name: str, in_full: bool, cutoff: Cutoff) -> Finding:
        """The status is the same either way. Only the full finding has every reason."""
        if in_full not in self._findings:
            self._findings[in_full] = self._finding(in_full, cutoff)
        found = self._findings[in_full]
        return replace(found, summary=name + found.summary.removeprefix(self._name))

    def _finding(self, in_full: bool, cutoff: Cutoff) -> Finding:
        found = self._starting() if self._runs else self._stuck(in_full, cutoff)
        return replace(found, reasons=[*found.reasons, *_particulars(self.request, self._greedy, self._runs)])

    def _starting(self) -> Finding:
        name, request, greedy, reasons = self._name, self.request, self._greedy, []
        if partial := fewer_pods(greedy, request.full_counts):
            reasons.append(Reason(code="partial-admission", message=partial))
        where = whereabouts(greedy)
        if borrowed := borrowing(request, greedy):
            reasons.append(borrowed)
            where += " by borrowing"
        pods = [
            (need.on_node, greedy.flavors.get(need.name, {}), greedy.counts.get(need.name, 0))
            for need in request.needs
        ]
        gone = [each.name for each in greedy.victims]
        lacking = beyond_hardware(request.snapshot, request.workload, pods, gone)
        reasons += filter(None, [lacking])
        but = " But its pods would find no room on the nodes." if lacking else ""
        if greedy.outcome == "fits":
            if not any(greedy.flavors.values()):
                where = "as it is charged no quota"
            return Finding("fits", f"{name} fits now, {where}, with no eviction.{but}", reasons)
        if not greedy.scheduler_would_admit:
            message = (
                "Once those are gone, Kueue decides anew and does not admit it at once. It may evict more."
            )
            reasons.append(Reason(code="decides-anew", message=message))
        reasons += [*broken_nomination(request, greedy), *fewer_would_do(self._plan, greedy)]
        deed = f"Kueue {evictions(greedy.victims)}, and runs it {where}"
        return Finding("preempts", f"{name} can start by preempting: {deed}.{but}", reasons, cause=deed)

    def _stuck(self, in_full: bool, cutoff: Cutoff) -> Finding:
        name, request, plan = self._name, self.request, self._plan
        faults = list(broken_nomination(request, self._greedy))
        if plan.outcome in ("fits", "preempt"):
            found = self._missed(faults)
        elif plan.outcome == "unknown":
            summary = f"{name} stays pending. Time ran out before a plan was found or ruled out."
            found = Finding("unknown", summary, faults, cause=Shortage(Preemptor(request)).in_brief())
        else:
            found = Finding(
                "blocked", f"{name} cannot start, and no legal eviction would change that.", faults
            )
            found = replace(found, cause=Shortage(Preemptor(request)).in_brief())
            if in_full:
                decision = KueueDecision(request, self._cluster.now, [])
                rules, proven = blocking_rules(request, decision, half_of(cutoff))
                reasons = blockers(request, rules)
                codes = [each.code for each in reasons if each.code != "side-resource"]
                found = replace(found, reasons=[*reasons, *faults], blocking_rules=codes, minimal=proven)
        if in_full and (later := fixed_later(self._cluster, name)):
            found = replace(found, reasons=[later, *found.reasons])
        return (
            found
            if any(each.code == "stranded-leader" for each in faults)
            else waits_for_leavers(request, found)
        )

    def _missed(self, faults: list[Reason]) -> Finding:
        plan, request = self._plan, self.request
        way = f"A legal plan runs it {whereabouts(plan)}, and {evictions(plan.victims)}."
        by_hand = (
            "would start it"
            if plan.scheduler_would_admit
            else "would not help: Kueue would still not start it"
        )
        details = [f"Evicting by hand {by_hand}."] if plan.victims else []
        details += filter(None, [fewer_pods(plan, request.full_counts)])
        reasons = [
            *(faults or [why_missed(request, plan)]),
            Reason(code="legal-plan", message=way, details=details),
        ]
        cause = f"Kueue misses a plan that runs it {whereabouts(plan)} and {evictions(plan.victims)}"
        return Finding(
            "missed", f"{self._name} could start, but Kueue's search misses the way.", reasons, cause=cause
        )


def renamed(plan: Plan, name: str) -> Plan:
    if plan.workload == name:
        return plan
    return plan.model_copy(
        update={"workload": name, "baseline": plan.baseline and renamed(plan.baseline, name)}
    )


def _particulars(request: Request, greedy: Plan, runs: bool) -> Iterator[Reason]:
    """Yield what its own features mean for this answer."""
    workload, queue = request.workload, request.queue
    if request.old_slice:
        message = (
            f"It replaces the elastic slice {request.old_slice}: it keeps its flavors, and needs "
            "only the difference."
        )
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
    if checks := [
        rule.name for rule in queue.check_rules if not rule.on_flavors or chosen & {*rule.on_flavors}
    ]:
        late = request.needs_nodes and any(map(request.is_delayed, chosen))
        message = (
            f"It gets its quota first, and runs only once the admission check {listed(checks)} is Ready."
        )
        details = ["Its pods are placed only after that, so the nodes play no part yet."] * late
        yield Reason(code="checks-follow", message=message, details=details)
