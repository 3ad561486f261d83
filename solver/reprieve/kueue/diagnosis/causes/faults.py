"""The faults of Kueue's own that keep a Workload from running, and the releases that fix them."""

from collections.abc import Iterator

from reprieve.api import solve
from reprieve.cluster import Cluster, state_as
from reprieve.contract.reporting import starts
from reprieve.diagnosis.phrases import listed, noun, sentence
from reprieve.kueue.cycle.heads import results_of
from reprieve.kueue.forecast import Moment, QueuedWorkload
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.request import Request
from reprieve.kueue.state import KueueState
from reprieve.kueue.versions.release import GIVEN, release_object
from reprieve.kueue.versions.scopes import switches_met
from reprieve.kueue.versions.table import rows, switches
from reprieve_models import Plan
from reprieve_models.explanations import Reason


def runs_alone(moment: Moment, queued: QueuedWorkload) -> bool:
    """Whether a cycle with no other head starts the Workload, and its pods can run where Kueue puts them."""
    request, entry = head = moment.head(queued)
    if entry.blocked or not results_of(moment.snapshot, [head])[0].starts:
        return False
    return not _stranded_leader(request, entry.nomination)


def broken_nomination(request: Request, greedy: Plan) -> Iterator[Reason]:
    """Yield what is wrong with an answer that Kueue itself takes for a way to start the Workload."""
    scanned = [need for party in request.parties for need in party.needs]
    if left_out := [need.name for need in scanned if greedy.flavors and need.name not in greedy.flavors]:
        last = scanned[len(greedy.flavors) - 1]
        message = (
            f"Pod set {last.name} names only {listed(last.charged)}, for which the queue has no quota. Kueue "
            f"stops there, so {listed(left_out)} gets no flavor, and the API server refuses the admission."
        )
        yield Reason(code="scan-ends", message=message)
    elif greedy.outcome != "blocked" and (rules := {e.rule for e in greedy.violations} - {"protection"}):
        if "K3" in rules:
            yield _failed_last_check(greedy)
        elif "K6" in rules:
            yield _misplaced(request, greedy)
        else:
            broken = next(each for each in greedy.violations if each.rule in rules)
            message = f"That goes against Kueue's own rules: {broken.message}."
            known = request.snapshot.settings.strategies and "K5" in rules
            details = ["This is Kueue issue 14543."] if known else []
            yield Reason(code="breaks-a-rule", message=message, details=details)


def _failed_last_check(greedy: Plan) -> Reason:
    if greedy.outcome == "fits" and greedy.contested:
        short = listed(f"{noun(resource)} in flavor {flavor}" for flavor, resource in greedy.contested)
        cause = (
            f"Kueue sees that one resource fits by borrowing, and overlooks that {short} needs evictions "
            "(flavorFungibility prefers PreemptionOverBorrowing)."
        )
    elif any(resource == "pods" for _, resource in greedy.contested):
        cause = "Kueue leaves the quota for pods out when it picks victims, so it picks too few."
    else:
        cause = "The victims that Kueue picks do not make enough room."
    details = [f"It finds that {each.message}." for each in greedy.violations if each.rule == "K3"]
    message = f"{cause} Its last check then fails, every time, and it evicts nobody."
    return Reason(code="last-check", message=message, details=details)


def _stranded_leader(request: Request, plan: Plan | Nomination) -> str | None:
    """Say where Kueue puts a group's leader that its own selector or tolerations rule out."""
    for gang in request.gangs(plan.flavors, plan.counts) or () if plan.placement else ():
        for domain in (plan.placement or {})[gang.name].domains if gang.leads and not gang.barred else ():
            if gang.layout.key(domain.values) not in gang.leaves:
                return f"pod set {gang.name} on {'/'.join(domain.values)}"
    return None


def _misplaced(request: Request, greedy: Plan) -> Reason:
    if seat := _stranded_leader(request, greedy):
        message = (
            "Kueue places a pod set group by the workers' selectors and tolerations alone. It admits this "
            f"one with {seat}, where that leader may not run, so that pod stays pending."
        )
        fix = "This is Kueue issue 15373. Releases after v0.19.4 fix it (gate TASLeaderPodSetFeasibility)."
        return Reason(code="stranded-leader", message=message, details=[fix])
    details = [f"It finds that {each.message}." for each in greedy.violations if each.rule == "K6"]
    message = "Kueue picks a placement, and its last check then refuses that."
    return Reason(code="last-check", message=message, details=details)


def fixed_later(cluster: Cluster, name: str) -> Reason | None:
    """Find the first later release that starts the Workload, with the same gates set."""
    release = state_as(cluster, KueueState).snapshot.settings.release
    later = [row for row in rows() if release.version and row.version > release.version]

    def starts_in(index: int) -> bool:
        spec = {"version": str(later[index].version), "featureGates": dict(release.gates)}
        return starts(solve(cluster.update([release_object(GIVEN, spec)]), name, policy="greedy"))

    if not later or not starts_in(-1):
        return None
    first = next(filter(starts_in, range(len(later))))
    row, before = later[first], release.row.values
    changed = [e for key, e in switches().items() if row.values.get(key, False) != before.get(key, False)]
    changed = switches_met(state_as(cluster, KueueState).request(name), changed) or changed
    newest = [e for e in changed if all(r.values.get(e.name) == before.get(e.name) for r in later[:first])]
    details = [
        sentence(f"{'before that' if each in release.differences else 'from then on'}, {each.what}")
        if each.what
        else f"That release changes the default of the gate {each.name}."
        for each in newest or changed
        if each.modelled
    ]
    message = f"The cause is this cluster's Kueue, {release.version}: from {row.version} on, Kueue starts it."
    return Reason(code="fixed-later", message=message, details=details[:3])
