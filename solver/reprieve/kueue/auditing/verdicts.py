"""This module gives one of Kueue's decisions its verdict.

An accusation has to hold in every state that reproduces Kueue's choice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from reprieve.auditing.scheduler import AuditConfig, Judged
from reprieve.auditing.verdicts import (
    NOT_REPLAYED,
    UNPROVEN,
    alternative_of,
    concluded,
    doubted,
    is_better,
    updated,
)
from reprieve.common.wording import count, some
from reprieve.kueue.auditing.cases import AuditCase, workload_of
from reprieve.kueue.auditing.controlled import judged_as_ours
from reprieve.kueue.auditing.doubts import doubts
from reprieve.kueue.auditing.export import exported
from reprieve.kueue.auditing.forbidden import always_broken, broken_in_all, protected_victims
from reprieve.kueue.auditing.parties import listed
from reprieve.kueue.auditing.protections import protected_notes
from reprieve.kueue.auditing.releases import release_doubts
from reprieve.kueue.auditing.rescues import judged_as_rescue
from reprieve.kueue.auditing.savings import Optimum, evictions_in, first_only, least_sparing, savings_of
from reprieve.kueue.auditing.settled import SettledStates
from reprieve.kueue.auditing.shortages import needs_an_eviction
from reprieve.kueue.auditing.states import (
    CandidateState,
    StateSearch,
    explanation,
    request_in,
    request_of,
    with_versions,
)
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models import AuditedDecision, Notice, Violation
from reprieve_models.findings import Judgement

CIRCUMSTANTIAL = "broken-in-every-state"
"""The code of the note on an accusation that holds only if we model this cluster's Kueue."""
_ACCUSATIONS = ("excess", "illegal")


def judge(case: AuditCase, snapshot: Snapshot, config: AuditConfig) -> Judged:
    """Judge one case. `snapshot` is the recorded state just before it, with no pending Workloads."""
    unjudged, name = listed(case, snapshot, config), case.newcomer.name
    plain = with_versions(snapshot, {("Workload", name): case.preemptor})
    request, kept = request_in(plain, name), workload_of(case.preemptor)
    if case.kind == "undo" and kept:
        request = request_of(plain, kept)
    if request is None or not case.witnessed:
        return Judged(concluded(unjudged, "uncertain", _why_not(case, plain), code=NOT_REPLAYED))
    search, trial = StateSearch(case, request), judged_as_ours if case.is_ours else _judged
    trial = trial if case.kind == "preemption" else judged_as_rescue
    decision, state = trial(unjudged, search, config)
    found = list(doubts(case, search.record.request, acquitted=decision.verdict == "optimal"))
    if decision.verdict in _ACCUSATIONS and not found:
        retried = release_doubts(search, state, decision, lambda other: trial(unjudged, other, config)[0])
        found = list(islice(retried, 1))
    for doubt in reversed(found):
        decision = doubted(decision, doubt)
    if not case.is_ours and (notes := list(protected_notes(search.record, case.victims))):
        decision = updated(decision, notes=[*decision.notes, *notes])
    return Judged(decision, exported(decision, state) if config.export and case.kind != "undo" else None)


def _judged(
    decision: AuditedDecision, search: StateSearch, config: AuditConfig
) -> tuple[AuditedDecision, CandidateState]:
    """Return the verdict, and the state that it rests on: that of the plan shown, or else the likeliest.

    Most decisions need no look beyond the first state, and the search ends at any state that acquits Kueue.
    """
    remaining = search.found()
    first = next(remaining, None)
    if first is None:
        return _unexplained(decision, search), search.record
    decision = updated(decision, replay="explained" if first.deviations else "reproduced")
    if not _violations(first) and _is_one_needed_eviction(decision, first, config):
        return _acquitted(_replayed(decision, search, first), first, config), first
    known = {} if _violations(first) else {first: Optimum.of(first, config, decision.victims)}
    is_acquitted = first in known and known[first].gain(known[first].anywhere) <= 0
    ranked = iter([first]) if is_acquitted else search.confirmed_first(chain([first], remaining))
    likeliest = next(ranked)
    states, decision = chain([likeliest], ranked), _replayed(decision, search, likeliest)
    if likeliest not in known and _violations(likeliest):
        decision, basis = _illegal(decision, [_violations(each) for each in states]), likeliest
    else:
        decision, basis = _compared(decision, _optima(search, states, known, config), config)
    if decision.verdict in _ACCUSATIONS and search.case.messages and not search.is_confirmed(likeliest):
        message = "What Kueue wrote on the preemptor fits none of the states that reproduce its choice."
        decision = doubted(decision, Notice(code="other-figures", message=message))
    return decision, basis


def _replayed(decision: AuditedDecision, search: StateSearch, likeliest: CandidateState) -> AuditedDecision:
    choice, case = likeliest.decision.greedy(), search.case
    return updated(
        decision,
        states=1,
        explanation=explanation(likeliest),
        already_evicted=[name for name in choice.victims if name not in case.victims],
        flavors=choice.flavors,
        corroborated=search.is_confirmed(likeliest) and any(each.shortages for each in case.messages),
    )


def _is_one_needed_eviction(decision: AuditedDecision, state: CandidateState, config: AuditConfig) -> bool:
    """Most decisions have one victim. Only a plan with none has fewer, and sums can rule that out."""
    counts_victims = config.options.objective.measures[0] == "victims"
    return counts_victims and len(decision.evictions) == 1 and needs_an_eviction(state.request)


def _acquitted(decision: AuditedDecision, state: CandidateState, config: AuditConfig) -> AuditedDecision:
    is_governed = any(each.spec.protections for each in state.request.snapshot.policies.all)
    message = (
        f"No legal plan {is_better(config)} without reaching a higher priority or the preemptor's own queue"
    )
    return concluded(decision, "optimal", message + (", or breaking a protection." if is_governed else "."))


def _optima(
    search: StateSearch,
    states: Iterable[CandidateState],
    known: dict[CandidateState, Optimum],
    config: AuditConfig,
) -> list[Optimum]:
    """Stop at the first state in which Kueue did as well as it could: that acquits it."""
    optima: list[Optimum] = []
    for state in states:
        carried = optima[0].carried_to(state) if optima and state not in known else None
        optima.append(known.get(state) or carried or Optimum.of(state, config, search.case.victims))
        if optima[-1].gain(optima[-1].open_to_kueue) <= 0:
            break
        if len(optima) == 1:
            search.settled = SettledStates(optima[0], search.plain.snapshot)
            # Only the first state's plan is shown, so in the others ties need not be broken.
            config = replace(config, options=first_only(config.options))
    return optima


def _compared(
    decision: AuditedDecision, optima: Sequence[Optimum], config: AuditConfig
) -> tuple[AuditedDecision, CandidateState]:
    """An `excess` decision shows the plan that its proven saving rests on, so that the two agree."""
    likeliest, proven = optima[0], least_sparing(optima)
    basis = proven or likeliest
    spares = likeliest.gain(likeliest.open_to_kueue) > 0
    possible = likeliest.gain(likeliest.anywhere) > 0
    shown = basis.open_to_kueue if spares else basis.anywhere
    better, needed = is_better(config), evictions_in(shown)
    smaller = f"A legal plan {'' if config.is_for_fewest else f'{better}. It '}evicts {needed or 'nobody'}"
    smaller += f" instead of {len(decision.evictions)}" if needed != len(decision.evictions) else " too"
    smaller += ", by waiting for earlier evictions" if not needed and shown.victims else ""
    smaller += "" if shown is basis.same else ", with other flavors"
    verdict: Judgement
    if proven:
        kind = "smaller" if config.is_for_fewest else "better"
        others = f" A {kind} plan exists in every state that reproduces the choice."
        others += (
            "" if proven.state is likeliest.state else " This one is from the state in which least is spared."
        )
        verdict, code, message = "excess", "excess", f"{smaller}.{others if optima[1:] else ''}"
    elif spares:
        message = f"{smaller}. But another state reproduces the choice too, and does not bear that out."
        verdict, code = "uncertain", "states-disagree"
    elif not likeliest.proven:
        verdict, code, message = "uncertain", "time-limit", UNPROVEN
    elif possible:
        verdict, code = "optimal", "skipped-flavor"
        message = (
            f"No legal plan {better} with Kueue's flavors. Its scan began past the first flavor, and "
            f"with another {count(needed, 'eviction')} may have done."
        )
    else:
        return _acquitted(decision, likeliest.state, config), likeliest.state
    plan = alternative_of(shown, basis.evictions(shown)) if possible else None
    decision = updated(
        decision,
        states=len(optima),
        alternative=plan,
        savings=savings_of(decision, optima),
        sufficient=plan.evictions if plan and proven else None,
    )
    return concluded(decision, verdict, message, code=code), basis.state


def _illegal(decision: AuditedDecision, found: Sequence[list[Violation]]) -> AuditedDecision:
    decision = updated(decision, states=len(found))
    if always := broken_in_all(found):
        why = "It breaks a rule in each state that reproduces the choice."
        return concluded(decision, "illegal", why, violations=always)
    message = "Several states reproduce the choice, and no rule is broken in all of them."
    return doubted(updated(decision, violations=found[0]), Notice(code="states-disagree", message=message))


def _unexplained(decision: AuditedDecision, search: StateSearch) -> AuditedDecision:
    case, request = search.case, search.record.request
    notes = list(_oddities(search))
    code, violations = "illegal", protected_victims(case, request)
    if not violations and not request.snapshot.settings.assumed:
        code, violations = CIRCUMSTANTIAL, always_broken(case, request)
    if not violations:
        return updated(decision, notes=notes)
    why = "It breaks a rule in every state that Kueue could have seen."
    return concluded(decision, "illegal", why, notes, code, violations=violations)


def _oddities(search: StateSearch) -> Iterator[Notice]:
    """Say how the choice differs from the replay. This describes the record, and accuses nobody."""
    record, evicted = search.record, search.case.victims
    choice, expected = record.decision.greedy(), search.new_victims(record)
    if choice.outcome == "fits":
        odd = f"the preemptor fits with no eviction, yet Kueue evicted {some(evicted)}"
    elif not choice.admits:
        odd = f"Kueue's procedure finds no way to admit the preemptor, yet it evicted {some(evicted)}"
    elif needless := evicted - expected:
        instead = f", and evicts {some(expected - evicted)}" if expected - evicted else ""
        odd = f"Kueue's procedure does not need {some(needless)}{instead}"
    else:
        odd = f"Kueue's procedure also evicts {some(expected - evicted)}"
    yield Notice(code="unexplained", message=f"In the rebuilt state {odd}. No nearby state explains that.")
    waited = [each.targets for each in search.case.messages]
    if waited and max(waited) < len(evicted):
        message = (
            f"Kueue said that it was waiting for {waited[0]}, but {len(evicted)} were evicted in its name."
        )
        yield Notice(code="other-figures", message=message)


def _why_not(case: AuditCase, plain: Snapshot) -> str:
    if not case.witnessed:
        return (
            "The state before it is unknown: these evictions show only in a later copy of their victims. "
            "There may have been more, and for a victim that runs again the time is that of its restart."
        )
    preemptor = workload_of(case.preemptor)
    if preemptor and (why := refusal(plain, preemptor)):
        return f"It cannot be replayed. {why.message}"
    return "The history does not show the preemptor as a pending Workload."


def _violations(state: CandidateState) -> list[Violation]:
    return state.decision.violations(state.decision.greedy())
