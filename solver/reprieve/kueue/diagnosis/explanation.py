"""The explanation of one Kueue Workload.

It is assessed alone, then in its turn among the others, then under its queue's rescue, and then against the
gaps in the input. If it does not start, fixes are looked for.
"""

from dataclasses import replace
from functools import partial

from reprieve.cluster import Cluster
from reprieve.contract.giving_way import GAVE_WAY
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.like_jobs import History
from reprieve.diagnosis.phrases import listed
from reprieve.kueue.api.back_off import is_held_for_protection
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.diagnosis.admitted import past_waiting
from reprieve.kueue.diagnosis.alone import advised, assess_alone, plan_alone, unrescued
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.drift import drift_reasons, left_alone
from reprieve.kueue.diagnosis.causes.gaps import refused, trusted
from reprieve.kueue.diagnosis.causes.line import hold_reasons, in_its_turn, place_in_line
from reprieve.kueue.diagnosis.causes.protections import PROTECTION, patience
from reprieve.kueue.diagnosis.causes.quirks import quirks
from reprieve.kueue.diagnosis.causes.rescues import being_rescued, with_rescue
from reprieve.kueue.diagnosis.causes.submission import integration_off, missing_class, unqueued
from reprieve.kueue.diagnosis.fixes.job_changes import JobManifest, ungating
from reprieve.kueue.diagnosis.fixes.offers import find_fixes
from reprieve.kueue.diagnosis.fixes.repairs import reactivation
from reprieve.kueue.diagnosis.fixes.rescue import rescue_fix
from reprieve.kueue.diagnosis.start import Dating
from reprieve.kueue.diagnosis.victim import account_of, in_a_rescue, is_our_victim, not_weighed
from reprieve.kueue.diagnosis.words import disagreement, eviction, kueues_words
from reprieve.kueue.notices.hardware import NO_NODE
from reprieve.kueue.request import Request
from reprieve.kueue.steering import Steering
from reprieve.search.problem import Cutoff
from reprieve_models import Notice, Plan
from reprieve_models.explanations import Explanation, Fix, Reason, Start, Waiting
from reprieve_models.workloads import Workload

_TOLD_AS_REASONS = (
    "held-back",
    "second-pass",
    "preemption-gate",
    "scan-ends",
    "pods-ready",
    "protected",
    NO_NODE,
    GAVE_WAY,
)
"""The codes of a plan's warnings that an explanation gives as reasons instead."""


def explain_workload(
    cluster: Cluster, name: str, victim: str | None, time_limit: float, history: History | None
) -> Explanation:
    analysis, cutoff = Analysis.of(cluster, time_limit), Cutoff.after(time_limit)
    settings, names = analysis.snapshot.settings, analysis.names
    fields = {"now": cluster.now, "scheduler": settings.release.scheduler}
    if outside := unqueued(analysis.snapshot, name):
        fixes, all_tried = find_fixes(analysis, name, {}, cutoff)
        return outside.assessment.explanation(cluster.warnings, fixes, all_tried, workload=name, **fields)
    workload = analysis.state.workload(name)
    other = None if victim is None else analysis.state.workload(victim)
    inquiry, words = _Inquiry(analysis, workload, cutoff, in_full=True), kueues_words(workload, names)
    found, plan, request = inquiry.assessment, inquiry.plan, inquiry.request
    fixes, all_tried = list[Fix](), True
    start = inquiry.dating(analysis, history).start(cutoff.part(1 / 2)) if inquiry.is_datable else Start()
    if inquiry.needs_fixes:
        stuck = inquiry.stuck
        rescues, obstacles = rescue_fix(analysis, workload.key, stuck, cutoff) if stuck else ([], [])
        fixes, all_tried = find_fixes(analysis, workload.key, inquiry.missed_flavors, cutoff, rescues)
        found = found.adding(*obstacles)
    place = place_in_line(analysis, analysis.queued(workload.key)) if request and workload.active else []
    past = filter(None, [eviction(workload, names)])
    account = other and not_weighed(other, workload, names)
    if other and inquiry.rescue:
        account = in_a_rescue(other.key, inquiry.rescue)
    elif other and request and plan and not is_our_victim(other, workload):
        account = account_of(request, other.key, plan, inquiry.steering)
    # Kueue knows neither protections nor rescues.
    doubted = None if inquiry.rescue or PROTECTION in found.blocking_rules else words
    warnings = plan.warnings if plan else cluster.warnings
    return found.adding(*place, *past).explanation(
        [each for each in warnings if each.code not in _TOLD_AS_REASONS and each != inquiry.refusal],
        fixes,
        all_tried,
        workload=workload.key,
        plan=inquiry.rescue or plan,
        scheduler_says=words,
        disagreement=disagreement(doubted, found.status, bool(inquiry.refusal), not settings.assumed),
        settings=_settings(request) if request and inquiry.needs_fixes else [],
        victim=account,
        start=start,
        **fields,
    )


def in_brief(cluster: Cluster, name: str, time_limit: float, history: History | None) -> Waiting:
    analysis = Analysis.of(cluster, time_limit)
    if outside := unqueued(analysis.snapshot, name):
        return outside.assessment.waiting(name)
    workload = analysis.state.workload(name)
    inquiry = _Inquiry(analysis, workload, Cutoff.after(time_limit), in_full=False)
    queue = cluster_queue(analysis.snapshot, workload)
    place = analysis.place(analysis.queued(workload.key)) if inquiry.request and workload.active else None
    start = (
        inquiry.dating(analysis, history).expected(Cutoff.after(time_limit)) if inquiry.is_datable else None
    )
    return inquiry.assessment.waiting(workload.key, queue.name if queue else "", place, start)


class _Inquiry:
    """One Workload's assessment, and what was worked out on the way to it."""

    def __init__(self, analysis: Analysis, workload: Workload, cutoff: Cutoff, *, in_full: bool) -> None:
        self._workload, self._in_full, self._cutoff = workload, in_full, cutoff
        self.refusal = refusal(analysis.snapshot, workload)
        self.request: Request | None = None
        self.plan: Plan | None = None
        self.steering: Steering | None = None
        self.missed_flavors: dict[str, dict[str, str]] = {}
        """The flavors of a legal plan that Kueue misses."""
        self.rescue: Plan | None = None
        """The plan by which the controller rescues it."""
        self.stuck: Assessment | None = None
        """Its assessment, if Kueue tries it as it is and finds no way."""
        self.needs_fixes = False
        self.is_datable = False
        """Whether Kueue's cycles decide when it starts, and the input has all that they go by."""
        settled = past_waiting(analysis.snapshot, workload, analysis.cluster.now) or being_rescued(
            analysis, workload
        )
        self.assessment = settled or self._waiting(analysis)

    def dating(self, analysis: Analysis, history: History | None) -> Dating:
        return Dating(analysis, self.assessment, self.rescue, history)

    def _waiting(self, analysis: Analysis) -> Assessment:
        """Assess it as if nothing held it back, and put any hold in front of that."""
        workload, name = self._workload, self._workload.key
        held, freed = _holds(analysis, workload), analysis
        if not workload.active:
            freed = analysis.after({reactivation(workload): 1})
        if self.refusal:
            self.plan = unrescued(freed.cluster, name, self._cutoff)
            found = refused(analysis.snapshot, workload, self.refusal)
        else:
            self.request, self.plan = freed.state.request(name), plan_alone(freed, name, self._cutoff)
            self.steering = freed.moment.steering(freed.queued(name))
            if gate := _closed_gate(self.request, self.plan):
                freed = freed.after({ungating(JobManifest(freed.snapshot, workload)): 1})
                held.append(gate)
            found = self._in_turn(freed, name)
            if found.status in ("missed", "blocked", "unknown") and not held:
                self.stuck = None if found.status == "unknown" else found
                found, self.rescue = with_rescue(analysis, name, found, self._cutoff)
        unmanaged = integration_off(analysis.snapshot, workload) or missing_class(analysis.snapshot, workload)
        self.needs_fixes = bool(unmanaged) or freed is not analysis or not found.starts
        self.needs_fixes &= not (found.status == "behind" and found.reasons[0].code == "stuck-eviction")
        if self._in_full:
            drift = list(drift_reasons(analysis.snapshot, workload))
            found = found.adding(*drift) if found.starts else replace(found, reasons=[*drift, *found.reasons])
        verdict, found = found.verdict, trusted(freed, workload, self.request, self.plan, found)
        is_tried = self.request and workload.active and all(each.code != "block-admission" for each in held)
        self.is_datable = bool(is_tried) and found.verdict == verdict
        if PROTECTION in found.blocking_rules and len(held) == 1 and is_held_for_protection(workload):
            return replace(found, status="held").adding(*held)
        return found.held(held) if held else found

    def _in_turn(self, analysis: Analysis, name: str) -> Assessment:
        found = assess_alone(analysis, name, self._cutoff, self._in_full)
        other = partial(assess_alone, analysis, cutoff=self._cutoff, in_full=self._in_full, aside=True)
        plan = plan_alone(analysis, name, self._cutoff)
        self.missed_flavors = plan.flavors if found.status == "missed" else {}
        if notice := next((each for each in plan.warnings if each.code == "second-pass"), None):
            found = replace(found, reasons=[Reason(code=notice.code, message=notice.message), *found.reasons])
        if found.status == "preempts" and analysis.snapshot.policies:
            steering = analysis.moment.steering(analysis.queued(name))
            evicting = (steering and steering.instead) or plan.baseline or plan
            found = found.adding(*patience(advised(analysis, evicting.model_copy(update={"workload": name}))))
        return in_its_turn(analysis, analysis.queued(name), found, other, self._cutoff)


def _closed_gate(request: Request, plan: Plan) -> Reason | None:
    gates = listed(request.workload.closed_gates)
    if not (gates and request.eviction_ban and (plan.baseline or plan).outcome == "blocked"):
        return None
    message = f"Kueue evicts nobody for it while its preemption gate {gates} is closed."
    return Reason(code="preemption-gate", message=message)


def _holds(analysis: Analysis, workload: Workload) -> list[Reason]:
    snapshot, reserved = analysis.snapshot, workload.condition("QuotaReserved")
    if workload.active and workload.has("QuotaReserved"):
        return []
    found = [*left_alone(snapshot, workload), *hold_reasons(snapshot, workload, analysis.cluster.now)]
    rule = "Kueue admits nothing until the pods of every admitted workload are ready"
    if unready := analysis.once("awaited", lambda: sorted(snapshot.unready)):
        message = f"{rule} (waitForPodsReady.blockAdmission), and it still waits for {listed(unready)}."
        found.append(Reason(code="block-admission", message=message))
    elif snapshot.settings.assumed and reserved and "in PodsReady condition" in reserved.message:
        found.append(Reason(code="block-admission", message=f"By its own message, {rule}."))
    return found


def _settings(request: Request) -> list[Notice]:
    tree = request.table.tree.home
    return [e for index in request.member.path for e in quirks(request.snapshot, tree, tree.members[index])]
