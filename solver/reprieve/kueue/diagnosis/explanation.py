"""The explanation of one Kueue Workload: taken alone, then in its turn, then against the input's gaps."""

from dataclasses import replace
from functools import partial

from reprieve.cluster import Cluster
from reprieve.diagnosis.finding import Finding, in_time, optimum, within
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.pods_ready import awaited
from reprieve.kueue.cycle import holds
from reprieve.kueue.diagnosis.admitted import past_waiting
from reprieve.kueue.diagnosis.alone import Alone
from reprieve.kueue.diagnosis.causes.gaps import refused, trusted
from reprieve.kueue.diagnosis.causes.line import in_its_turn, place_in_line
from reprieve.kueue.diagnosis.causes.quirks import quirks
from reprieve.kueue.diagnosis.causes.submission import integration_off, misplaced_name, missing_class
from reprieve.kueue.diagnosis.fixes.job_changes import Subject, ungating
from reprieve.kueue.diagnosis.fixes.offers import find_fixes
from reprieve.kueue.diagnosis.fixes.repairs import reactivation
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.diagnosis.victim import account_of, is_our_victim, not_weighed
from reprieve.kueue.diagnosis.words import disagreement, eviction, kueues_words
from reprieve.kueue.request import Request
from reprieve.search.problem import Cutoff
from reprieve_models import Notice, Plan
from reprieve_models.explanations import Explanation, Reason, Waiting
from reprieve_models.workloads import Workload

_TOLD_AS_REASONS = ("held-back", "second-pass", "preemption-gate", "scan-ends", "pods-ready")


def explain_workload(cluster: Cluster, name: str, victim: str | None, time_limit: float) -> Explanation:
    outlook, cutoff = Outlook.of(cluster, time_limit), within(time_limit)
    settings, names = outlook.snapshot.settings, outlook.names
    fields = {"now": cluster.now, "scheduler": settings.release.scheduler}
    if misplaced := misplaced_name(outlook.snapshot, name):
        found = in_time(misplaced.finding, *find_fixes(outlook, name, None, cutoff))
        return found.explanation(cluster.warnings, workload=name, **fields)
    workload = outlook.state.workload(name)
    other = None if victim is None else outlook.state.workload(victim)
    case, words = _Case(outlook, workload, cutoff, in_full=True), kueues_words(workload, names)
    found, plan, request = case.finding, case.plan, case.request
    if case.needs_fixes:
        found = in_time(found, *find_fixes(outlook, workload.key, case.missed, cutoff))
    place = place_in_line(outlook, outlook.waiter(workload.key)) if request and workload.active else []
    history = filter(None, [eviction(workload, names)])
    account = other and not_weighed(other, workload, names)
    if other and request and plan and not is_our_victim(other, workload):
        account = account_of(request, other.key, plan)
    warnings = plan.warnings if plan else cluster.warnings
    return replace(found, reasons=[*found.reasons, *place, *history]).explanation(
        [each for each in warnings if each.code not in _TOLD_AS_REASONS and each != case.refusal],
        workload=workload.key,
        plan=plan,
        scheduler_says=words,
        disagreement=disagreement(words, found.status, bool(case.refusal), not settings.assumed),
        settings=_settings(outlook, request) if request and case.needs_fixes else [],
        victim=account,
        **fields,
    )


def in_brief(cluster: Cluster, name: str, time_limit: float) -> Waiting:
    outlook = Outlook.of(cluster, time_limit)
    if misplaced := misplaced_name(outlook.snapshot, name):
        return misplaced.finding.waiting(name)
    workload = outlook.state.workload(name)
    case = _Case(outlook, workload, within(time_limit), in_full=False)
    queue = cluster_queue(outlook.snapshot, workload)
    place = outlook.place(outlook.waiter(workload.key)) if case.request and workload.active else None
    return case.finding.waiting(workload.key, queue.name if queue else "", place)


class _Case:
    """One Workload's finding, and what was worked out on the way to it."""

    def __init__(self, outlook: Outlook, workload: Workload, cutoff: Cutoff, *, in_full: bool) -> None:
        self._workload, self._in_full, self._cutoff = workload, in_full, cutoff
        self.refusal = refusal(outlook.snapshot, workload)
        self.request: Request | None = None
        self.plan: Plan | None = None
        self.missed: Plan | None = None
        """A legal plan that Kueue misses."""
        self.needs_fixes = False
        self.finding = past_waiting(outlook.snapshot, workload) or self._waiting(outlook)

    def _waiting(self, outlook: Outlook) -> Finding:
        """What holds it back is put in front of the answer for a cluster in which that is over."""
        workload, name = self._workload, self._workload.key
        held, freed = _holds(outlook, workload), outlook
        if not workload.active:
            freed = outlook.after({reactivation(workload): 1})
        if self.refusal:
            self.plan = optimum(freed.cluster, name, self._cutoff)
            found = refused(outlook.snapshot, workload, self.refusal)
        else:
            self.request, self.plan = freed.state.request(name), self._alone(freed, name).plan(name)
            if gate := _closed_gate(self.request, self.plan):
                freed = freed.after({ungating(Subject(freed.snapshot, workload)): 1})
                held.append(gate)
            found = self._in_turn(freed, name)
        unmanaged = integration_off(outlook.snapshot, workload) or missing_class(outlook.snapshot, workload)
        self.needs_fixes = bool(unmanaged) or freed is not outlook or found.status not in ("fits", "preempts")
        found = trusted(freed, workload, self.request, self.plan, found)
        return found.held(f"{name} is held back by something other than quota.", held) if held else found

    def _in_turn(self, outlook: Outlook, name: str) -> Finding:
        alone = self._alone(outlook, name)
        found = alone.finding(name, self._in_full, self._cutoff)
        self.missed = alone.plan(name) if found.status == "missed" else None
        if notice := next((each for each in alone.plan(name).warnings if each.code == "second-pass"), None):
            found = replace(found, reasons=[Reason(code=notice.code, message=notice.message), *found.reasons])
        return in_its_turn(outlook, outlook.waiter(name), found, partial(self._other, outlook), self._cutoff)

    def _other(self, outlook: Outlook, name: str) -> Finding:
        return self._alone(outlook, name).finding(name, self._in_full, self._cutoff)

    def _alone(self, outlook: Outlook, name: str) -> Alone:
        waiter, work = outlook.waiter(name), partial(Alone, outlook, name, self._cutoff)
        shared = outlook.once(("alone", waiter.shape), work) if outlook.place(waiter) else None
        return shared if shared and shared.serves(name) else outlook.once(("alone", name), work)


def _closed_gate(request: Request, plan: Plan) -> Reason | None:
    gates = listed(request.workload.closed_gates)
    if not (gates and request.eviction_ban and (plan.baseline or plan).outcome == "blocked"):
        return None
    message = f"Kueue evicts nobody for it while its preemption gate {gates} is closed."
    return Reason(code="preemption-gate", message=message)


def _holds(outlook: Outlook, workload: Workload) -> list[Reason]:
    snapshot, reserved = outlook.snapshot, workload.condition("QuotaReserved")
    if workload.active and workload.has("QuotaReserved"):
        return []
    found = [
        Reason(code=e.code, message=e.message)
        for e in holds(snapshot.settings, workload, outlook.cluster.now)
    ]
    rule = "Kueue admits nothing until the pods of every admitted workload are ready"
    if unready := outlook.once("awaited", lambda: awaited(snapshot)):
        message = f"{rule} (waitForPodsReady.blockAdmission), and it still waits for {listed(unready)}."
        found.append(Reason(code="block-admission", message=message))
    elif snapshot.settings.assumed and reserved and "in PodsReady condition" in reserved.message:
        found.append(Reason(code="block-admission", message=f"By its own message, {rule}."))
    return found


def _settings(outlook: Outlook, request: Request) -> list[Notice]:
    tree = request.table.tree
    found = (quirks(outlook.snapshot, tree, tree.members[index]) for index in request.member.path)
    return list(
        outlook.once(("settings", request.queue.name), lambda: [each for own in found for each in own])
    )
