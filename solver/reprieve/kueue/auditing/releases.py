"""This module tests an accusation under every version of Kueue and feature gate that the input leaves
possible.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from reprieve.kueue.api.marks import preemptor_name
from reprieve.kueue.auditing.cases import AuditCase, workload_of
from reprieve.kueue.auditing.states import CandidateState, StateSearch, request_in, with_versions
from reprieve.kueue.preemption.preemptor import RECLAIM
from reprieve.kueue.request import Request
from reprieve.kueue.versions.notices import in_words, unknown_gates
from reprieve.kueue.versions.possible import Variant, variants
from reprieve.kueue.versions.release import GIVEN
from reprieve.kueue.versions.scopes import switches_met
from reprieve.kueue.versions.table import first_with, rows
from reprieve.reading.manifests import entries
from reprieve.search.problem import Choice
from reprieve_models import AuditedDecision, Notice
from reprieve_models.releases import Version

_MOST_VARIANTS = 16
"""Bounds the releases under which a decision is judged again. Where more are possible, it is uncertain."""
_SETTLE = "Give the manager's Deployment and Configuration, or --kueue-version and --feature-gates."

Rejudge = Callable[[StateSearch], AuditedDecision]


def outside_the_model(case: AuditCase, request: Request) -> Iterator[Notice]:
    """Yield a doubt if the release is too old, or has gates that we do not know.

    Then no verdict can be trusted.
    """
    release, oldest = request.snapshot.settings.release, rows()[0].version
    if release.version and release.version < oldest:
        message = f"Kueue {release.version} decided this, and releases before {oldest} follow other rules."
        yield Notice(code="kueue-version", message=message)
    elif not release.version and _earliest(case, request) < first_with("job-uid"):
        message = (
            f"Its message is worded as Kueue did before {oldest}, and those releases follow other rules."
        )
        yield Notice(code="kueue-version", message=message)
    for gate in unknown_gates(release):
        yield Notice(code="feature-gate", message=f"The feature gate {gate} is set, and we do not know it.")


def release_doubts(
    search: StateSearch, state: CandidateState, verdict: AuditedDecision, retry: Rejudge
) -> Iterator[Notice]:
    """Yield the doubts that the release casts on an accusation, which rests on `state`.

    Each further doubt costs time, so take only the first.
    """
    case, request = search.case, state.request
    release, met = request.snapshot.settings.release, switches_met(request)
    if release.is_too_new:
        message = f"Kueue {release.version} is newer than {release.modelled}, and its rules may have changed."
        yield Notice(code="kueue-version", message=message)
    if release.version and request.queue.fungibility.preference and not release.on("PreferenceAsNamed"):
        message = (
            f"{request.queue.name} sets flavorFungibility.preference, whose two values Kueue "
            f"{release.version} swaps. What its owner asked for is not known."
        )
        yield Notice(code="kueue-version", message=message)
    # A placement is replayed and never seen, so to call it illegal we must know how Kueue picks one.
    is_about_placement = any(each.rule == "K6" for each in verdict.violations)
    for switch in (each for each in release.differences if each in met):
        if not switch.modelled or (switch.misplaces and is_about_placement):
            why = "That is a fault of the release" if switch.modelled else "That is not modelled"
            code = "feature-gate" if switch.name in release.gates else "kueue-version"
            yield Notice(
                code=code, message=f"In Kueue {release.modelled}, {in_words(switch, release)}. {why}."
            )

    earliest = _earliest(case, request)
    if not release.version and earliest < rows()[0].version and not _is_plain(case, request, verdict):
        message = f"The input leaves a Kueue before {rows()[0].version} possible, which follows other rules."
        yield Notice(code="kueue-version", message=f"{message} {_SETTLE}")
    switches = [each for each in met if each.legality or is_about_placement]
    others = list(islice(variants(release, earliest, switches, _seen_on(case, request)), _MOST_VARIANTS + 1))
    if len(others) > _MOST_VARIANTS:
        yield Notice(code="release-unknown", message=f"Too many versions and gates are possible. {_SETTLE}")
    for variant in sorted(others, key=lambda each: len(each.differences)):
        is_modelled = all(each.modelled for each in variant.differences)
        if not (is_modelled and _holds_under(variant, search, state, verdict, retry)):
            outcome = "and then the verdict does not hold" if is_modelled else "which is not modelled"
            message = f"The input leaves it possible that {variant}, {outcome}."
            yield Notice(code="release-unknown", message=f"{message} {_SETTLE}")


def _holds_under(
    variant: Variant, search: StateSearch, state: CandidateState, verdict: AuditedDecision, retry: Rejudge
) -> bool:
    """Judge again. If the choice does not reproduce there, the grounds of the verdict must still stand."""
    stated = {("KueueRelease", GIVEN): next(entries([("a possible release", variant.manifest())]))}
    case, name = search.case, state.request.workload.key
    plain, moved = (
        request_in(with_versions(each.snapshot, stated), name) for each in (search.plain, state.request)
    )
    if plain is None or moved is None:
        return False
    again = retry(StateSearch(case, plain))
    if again.replay != "unexplained" or not verdict.states:
        return again.verdict == verdict.verdict and again.needless >= verdict.needless
    there, choice = CandidateState(moved, case.time, state.deviations).decision, state.decision.greedy()
    if verdict.verdict == "illegal":
        return {each.rule for each in verdict.violations} <= {each.rule for each in there.violations(choice)}
    plan = verdict.alternative
    if plan is None:
        return False
    victims = tuple(each.name for each in plan.victims)
    smaller = Choice("preempt" if victims else "fits", victims, plan.flavors, plan.counts, plan.placement)
    ours, theirs = (
        _highest(moved, [each.name for each in one]) for one in (plan.evictions, verdict.evictions)
    )
    return not there.violations(smaller) and ours <= theirs


def _highest(request: Request, names: list[str]) -> float:
    holdings = filter(None, map(request.snapshot.holding, names))
    return max((each.priority for each in holdings), default=-float("inf"))


def _earliest(case: AuditCase, request: Request) -> Version:
    """Return the oldest release of Kueue that could have written this eviction."""
    if not case.evictions:
        return rows()[0].version
    eviction, settings = case.evictions[0], request.snapshot.settings
    victim = workload_of(eviction.after)
    evicted = victim and victim.condition("Evicted")
    is_configured = not settings.assumed and settings.config.api_version.endswith("/v1beta2")
    signs = {
        "job-uid": evicted and "JobUID" in evicted.message,
        "eviction-counts": victim and victim.evictions,
        "preemptor-name": evicted and preemptor_name(evicted),
        "paths": eviction.cause.victim_path,
        "v1beta2": is_configured or str(eviction.after.manifest().get("apiVersion")).endswith("/v1beta2"),
    }
    return max((first_with(name) for name, is_seen in signs.items() if is_seen), default=Version(0, 0, 0))


def _seen_on(case: AuditCase, request: Request) -> list[str]:
    """With fair sharing, only this gate makes Kueue give the reason of a plain reclaim."""
    reclaims = request.snapshot.settings.strategies and any(
        eviction.cause.reason == RECLAIM for eviction in case.evictions
    )
    return ["FairSharingPreemptWithinNominal"] if reclaims else []


def _is_plain(case: AuditCase, request: Request, verdict: AuditedDecision) -> bool:
    """Within one queue and one flavor, and without nodes, every release has the same rules."""
    parties = [*case.parties, *(verdict.alternative.evictions if verdict.alternative else ())]
    scopes = {each.meets for each in switches_met(request)}
    return len({each.queue for each in parties}) == 1 and scopes.isdisjoint(
        ("flavors", "topology", "cohort-tree")
    )
