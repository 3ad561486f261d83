"""This module judges our controller's rescues: their evictions or moves, and the admissions that it wrote.

Kueue finds no way to start such a Workload, so there is no greedy to replay. The checker is asked about the
plan that the writes spell out, in the recorded state and in each older one that the controller may have seen.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from reprieve.auditing.scheduler import DEFAULT_OBJECTIVE, AuditConfig
from reprieve.auditing.verdicts import best_plan, concluded, doubted, updated
from reprieve.contract.protections import hard_ones
from reprieve.kueue import checker
from reprieve.kueue.api.marks import is_our_admission
from reprieve.kueue.auditing.cases import AuditCase, Write, workload_of
from reprieve.kueue.auditing.controlled import beside_the_best
from reprieve.kueue.auditing.forbidden import broken_in_all, protected_victims
from reprieve.kueue.auditing.protections import broken_by
from reprieve.kueue.auditing.savings import evictions_in
from reprieve.kueue.auditing.states import (
    NEAR_S,
    CandidateState,
    StateSearch,
    bears_on,
    request_in,
    with_versions,
)
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.holdings import admitted_count, holding_of
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.checker import moves
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.moving import MoveDecision
from reprieve.kueue.preemption.protections import protections_of
from reprieve.kueue.request import Request
from reprieve.kueue.request.movers import placement_of
from reprieve.kueue.rescuing.room import crossed_admissions, draining_in
from reprieve.measures.objectives import PRESETS
from reprieve_models import AuditedDecision, Notice, Violation
from reprieve_models.workloads import Workload

_ONE_GO = timedelta(seconds=2)
"""Writes that span so long may come from two plans, such as a controller's and its successor's."""
_WHAT = {
    "rescue": "Kueue found no way to start it, so reprieve's controller set out to rescue it.",
    "move": "Kueue found no way to start it, so reprieve's controller set out to move other jobs for it.",
    "undo": "reprieve's controller says that one of its admissions crossed another, and undid one of them.",
}
_UNFINISHED = "The controller did not admit it afterwards: it gave up, was stopped, or left that to Kueue."

_Check = Callable[[Snapshot], list[Violation] | None]
"""Returns the rules that are broken in a state, or None if the Workload could not be tried there."""


class _Finding(NamedTuple):
    violations: list[Violation]
    doubt: str = ""
    """Why they may not be what the controller saw."""


def judged_as_rescue(
    decision: AuditedDecision, search: StateSearch, config: AuditConfig
) -> tuple[AuditedDecision, CandidateState]:
    """Return the verdict on a rescue, a move or an undo, and the state just before it."""
    case, state = search.case, search.record
    what = Notice(code=case.kind, message=_WHAT[case.kind])
    decision = updated(decision, replay="explained", explanation=[what], instead_of=[])
    found = [each for each in _findings(case, search.plain) if each.violations]
    if sure := list(dict.fromkeys(one for each in found if not each.doubt for one in each.violations)):
        why = "It breaks a rule in every state that could have been seen."
        return concluded(decision, "illegal", why, violations=sure), state
    if found:
        doubt = Notice(code="states-disagree", message=found[0].doubt)
        return doubted(updated(decision, violations=found[0].violations), doubt), state
    if case.kind == "undo":
        return concluded(decision, "optimal", "Together they used more quota or nodes than there is."), state
    if not (start := case.start):
        return concluded(decision, "uncertain", _UNFINISHED, code="unfinished"), state
    decision = updated(decision, flavors=_as_written(search.plain, start, ()).flavors)
    if not case.evictions:
        return concluded(decision, "optimal", "It had its room with no further eviction."), state
    config = replace(config, options=replace(config.options, objective=PRESETS[DEFAULT_OBJECTIVE]))
    options = replace(config.options, flavors="any", protections=tuple(protections_of(search.plain.snapshot)))
    best = best_plan(_question(case, search.plain), replace(options, guard=case.kind == "rescue"))
    is_gain = evictions_in(best) < len(case.evictions)
    return beside_the_best(decision, best, is_gain, best.proof == "optimal", config), state


def _findings(case: AuditCase, request: Request) -> Iterator[_Finding]:
    snapshot = request.snapshot
    if case.kind == "undo":
        yield _tried(case, snapshot, partial(_needless_undo, case))
        return
    for write in case.admissions:
        yield _tried(*_just_before(write, case, snapshot), partial(_admission_faults, write))
    if not case.evictions:
        return
    if start := case.start:
        whole = _tried(case, snapshot, partial(_plan_faults, case, start))
        if not whole.violations:
            return
        others = (e for e in case.later[: case.later.index(start)] if e.key not in case.victims)
        if start.time - case.time >= _ONE_GO or any(bears_on(each, request) for each in others):
            whole = whole._replace(doubt="The controller may have changed its plan between these writes.")
        yield whole
        if not whole.doubt:
            return
    for eviction in case.evictions:
        its = next((each for each in case.later if each.after is eviction.after), None)
        alone, before = _just_before(its, case, snapshot) if its else (case, snapshot)
        alone = replace(alone, evictions=[eviction])
        yield _tried(alone, before, partial(_victim_faults, alone))
        if case.kind == "rescue" and (then := request_in(before, case.newcomer.name)):
            yield _Finding(protected_victims(alone, then))


def _just_before(write: Write, case: AuditCase, snapshot: Snapshot) -> tuple[AuditCase, Snapshot]:
    """Return the case as it stood at one of its later writes, and the recorded state then."""
    done = case.later[: case.later.index(write)]
    versions = {(each.kind, each.key): each.after for each in done} | {(write.kind, write.key): write.before}
    recent = [each for each in (*case.earlier, *done) if each.is_recent(write.time)]
    then = replace(case, time=write.time, earlier=recent, later=case.later[len(done) :])
    return then, with_versions(snapshot, versions)


def _tried(case: AuditCase, snapshot: Snapshot, check: _Check) -> _Finding:
    if not (recorded := check(snapshot)):
        return _Finding([])
    found = [recorded]
    for violations in map(check, _older_views(case.earlier, snapshot)):
        if violations == []:
            return _Finding(recorded, "No rule is broken if the controller had not yet seen the last writes.")
        found += [violations] if violations else []
    grounds = broken_in_all(found) or recorded
    if snapshot.settings.assumed:
        return _Finding(grounds, "The input lacks Kueue's Configuration, on which the rules depend.")
    victims = filter(None, map(snapshot.workload, case.victims if case.kind == "move" else ()))
    if why := next(filter(None, (refusal(snapshot, each) for each in victims)), None):
        return _Finding(grounds, f"The input may lack an object. {why.message}")
    policies = (each.manifest()["metadata"] for each in snapshot.store.entries("PreemptionPolicy").values())
    if case.follows_policies and all("resourceVersion" in each for each in policies):
        return _Finding(grounds)
    if firm := [each for each in grounds if each.rule not in ("M1", "protection")]:
        return _Finding(firm)
    return _Finding(grounds, "The input does not show which PreemptionPolicies the controller had.")


def _older_views(writes: Sequence[Write], snapshot: Snapshot) -> Iterator[Snapshot]:
    """Yield the states before each write. The watch of one kind may also lag by itself."""
    for kind in (None, *sorted({each.kind for each in writes})):
        view = snapshot
        for write in (each for each in reversed(writes) if kind in (None, each.kind)):
            yield (view := with_versions(view, {(write.kind, write.key): write.before}))


def _admission_faults(write: Write, snapshot: Snapshot) -> list[Violation] | None:
    if not (request := request_in(_drained(snapshot), write.key)):
        return None
    plan, workload = _as_written(request, write, ()), workload_of(write.after)
    faults = checker.violations(plan)
    holding = workload and holding_of(workload, snapshot.settings)
    if holding and checker.is_well_formed(plan):
        charged = holding.usage if holding.queue == request.queue.name else {}
        faults += [
            Violation(rule="A1", message=f"{request.queue.name} is charged too little {name} in {flavor}")
            for (flavor, name), amount in plan.asked.items()
            if charged.get((flavor, name), 0) < amount
        ]
    return [
        Violation(rule=each.rule, message=f"as {write.key} is admitted, {each.message}") for each in faults
    ]


def _plan_faults(case: AuditCase, start: Write, snapshot: Snapshot) -> list[Violation] | None:
    """Judge all the victims together. Whether evictions made room is judged with the admission."""
    names = sorted(case.victims)
    if not (request := request_in(_drained(snapshot) if case.kind == "move" else snapshot, start.key)):
        return None
    if case.kind == "move":
        found = moves.violations(_move_case(case, _as_written(request, start, ())))
        # A destination that is too long for a message is not written down.
        is_whole = all(each.cause.destination for each in case.evictions)
        found = [each for each in found if is_whole or each.rule != "M5"]
    else:
        own = [each.name for each in draining_in(snapshot) if each.queue == request.queue.name]
        plans = (_as_written(request, start, each) for each in (names, sorted({*names, *own})))
        found = [e for e in broken_in_all(list(map(checker.violations, plans))) if e.rule not in ("K3", "K6")]
    return found or _protection_faults(case, request)


def _victim_faults(case: AuditCase, snapshot: Snapshot) -> list[Violation] | None:
    """Find what forbids an eviction whatever plan it was part of."""
    if not (request := request_in(snapshot, case.newcomer.name)):
        return None
    plan, found = _move_case(case, checker.Case(request, (), {}, {}, None)), list[Violation]()
    for name, rule in (("M1", moves.m1_may_move), ("M3", moves.m3_starts_again)):
        found += [Violation(rule=name, message=each) for each in rule(plan)] if case.kind == "move" else []
    return found or _protection_faults(case, request)


def _protection_faults(case: AuditCase, request: Request) -> list[Violation]:
    protections = hard_ones(protections_of(request.snapshot))
    return broken_by(_question(case, request), protections, case.victims)


def _needless_undo(case: AuditCase, snapshot: Snapshot) -> list[Violation]:
    kept, undone = (each.name for each in case.parties)
    for ours, other in ((kept, undone), (undone, kept)):
        workload, holding = snapshot.workload(ours), snapshot.holding(ours)
        is_ours = (
            workload and is_our_admission(workload) and holding and holding.queue in snapshot.forest.queues
        )
        if is_ours and holding and other in {each.name for each in crossed_admissions(snapshot, holding)}:
            return []
    message = f"{kept} and {undone} were not admitted into the same room, one of them by the controller"
    return [Violation(rule="A2", message=message)]


def _question(case: AuditCase, request: Request) -> KueueDecision | MoveDecision:
    """The moment is put a little late, so that another clock does not make a job seem too young to go."""
    evicting = KueueDecision(request, case.time + timedelta(seconds=NEAR_S), [])
    return MoveDecision(evicting) if case.kind == "move" else evicting


def _move_case(case: AuditCase, gang: checker.Case) -> moves.MoveCase:
    places = {each.party.name: each.cause.destination or {} for each in case.evictions}
    return moves.MoveCase(gang, sorted(places), places, _question(case, gang.request).now)


def _as_written(request: Request, admission: Write, victims: Sequence[str]) -> checker.Case:
    """Return the plan with the flavors, counts and placement that an admission has."""
    workload: Workload = workload_of(admission.after) or request.workload
    assigned = workload.admission.pod_set_assignments if workload.admission else ()
    flavors = {each.name: each.flavors for each in assigned}
    counts = {each.name: admitted_count(workload, each) for each in assigned}
    return checker.Case(request, victims, flavors, counts, placement_of(workload) or None)


def _drained(snapshot: Snapshot) -> Snapshot:
    return with_versions(snapshot, {("Workload", each.name): None for each in draining_in(snapshot)})
