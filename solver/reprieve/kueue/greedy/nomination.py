"""This module nominates one Workload as Kueue does: flavors, then nodes, then victims, then fewer pods.

It follows `getInitialAssignments` in Kueue's `scheduler/scheduler.go`.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.greedy.flavors import Scanner, evicts_last, find_victims, search_with
from reprieve.kueue.greedy.placer import Placer
from reprieve.kueue.greedy.view import GreedyView, Trial
from reprieve.kueue.request import Counts, Need, Request
from reprieve_models.plans import Flavors, Outcome, Placement
from reprieve_models.preemption_configs import Trigger


class Nomination(NamedTuple):
    """Kueue's verdict on one Workload in one cycle, with its flavors, victims and placement."""

    outcome: Outcome
    flavors: Flavors = {}
    """Empty when no flavor could ever do."""
    counts: Counts = {}
    contested: frozenset[Pair] = frozenset()
    victims: Sequence[int] = ()
    placement: Placement | None = None
    gated: Sequence[int] = ()
    """The victims that Kueue found, and does not evict while a preemption gate is closed."""
    by_rule: Collection[int] = ()
    """Has those of the victims that a PreemptionConfig gave, and no policy."""


_NO_FIT = Nomination("blocked")


def nominate(view: GreedyView) -> Nomination:
    scanner = Scanner(view)
    found = _with_fewer_pods(view, lambda counts: _evict(view, _assign(view, scanner, counts)))
    if found.victims and view.preemptor.request.eviction_ban:
        return found._replace(outcome="blocked", victims=(), placement=None, gated=found.victims)
    return found


def admits_at_once(view: GreedyView) -> bool:
    """Whether Kueue admits the Workload with no eviction, and its last check and the API server agree."""
    request = view.preemptor.request
    found = nominate(view) if request.spare_pods else _assign(view, Scanner(view), request.full_counts)
    if found.outcome != "fits" or found.contested or len(found.flavors) < len(request.needs):
        return False
    return not found.placement or not any(
        each.barred for each in request.gangs(found.flavors, found.counts) or ()
    )


def admits_whatever_fits(request: Request) -> bool:
    """Whether `admits_at_once` surely holds once any flavors have room, which spares the scan."""
    if len(request.needs) != 1 or request.spare_pods or request.reservation:
        return False
    [need] = request.needs
    by_quota = bool(need.slots) and not need.placed and not _is_uncovered(request, need, need.count)
    return by_quota and evicts_last(request)


def triggers_fired(view: GreedyView, flavors: Flavors, counts: Counts) -> Sequence[Trigger]:
    """Return the triggers whose rules apply to a plan with these flavors and counts.

    Kueue defines the conditional ones by its own search: they fire if it comes to them before it has room.
    """
    preemptor, request = view.preemptor, view.preemptor.request
    if preemptor.rules is None or preemptor.rules.by_trigger.keys() <= {"Always"}:
        return ("Always",)
    asked = request.amounts(flavors, counts)
    short = frozenset(e for e, amount in asked.items() if amount > view.ledger.available(preemptor.queue, e))
    found = _place(view, Nomination("blocked" if short else "fits", flavors, counts, short))
    trials: list[Trial] = []

    def begin() -> Trial:
        trials.append(Trial(view, asked, found.contested, Placer.of(request, flavors, counts)))
        return trials[-1]

    if found.contested and (last := search_with(view, begin)):
        trials = [last]
    return ("Always", *(trigger for each in trials for trigger in each.triggers))


def _with_fewer_pods(view: GreedyView, attempt: Callable[[Counts], Nomination]) -> Nomination:
    """Try the full counts, and then bisect on the pods dropped, as Kueue's `PodSetReducer` does.

    Success need not be monotone in the pods dropped, so this can miss a larger count that works.
    """
    request = view.preemptor.request
    best = attempt(request.full_counts)
    if best.outcome != "blocked" or not request.spare_pods:
        return best
    dropping = cache(lambda pods: attempt(request.reduced_counts(pods)))
    fewest = bisect_left(range(request.spare_pods + 1), True, key=lambda n: dropping(n).outcome != "blocked")
    return dropping(fewest) if fewest <= request.spare_pods else best


def _assign(view: GreedyView, scanner: Scanner, counts: Counts) -> Nomination:
    """Give each party its flavors in turn. `blocked` with flavors means that victims are needed."""
    request = view.preemptor.request
    picks: list[str] = []
    scanned: list[str] = []
    taken: dict[Pair, int] = {}
    contested: set[Pair] = set()
    fits, cut_short = True, False
    for party in request.parties:
        if any(_is_uncovered(request, need, counts[need.name]) for need in party.needs):
            return _NO_FIT
        for scan in party.scans:
            pick = scanner.pick(scan, counts, taken)
            if pick is None:
                return _NO_FIT
            picks.append(pick.flavor)
            fits &= pick.counts_as_fit
            contested.update((pick.flavor, name) for name in pick.short)
            for name, amount in scan.amounts(counts).items():
                taken[pick.flavor, name] = taken.get((pick.flavor, name), 0) + amount
        scanned += (need.name for need in party.needs)
        # A pod set that names resources and gets no flavor ends the scan, before any look at nodes.
        if cut_short := any(need.charged and not need.slots for need in party.needs):
            break
    flavors = {name: each for name, each in request.flavors(picks).items() if name in scanned}
    counts = {name: counts[name] for name in flavors}
    found = Nomination("fits" if fits else "blocked", flavors, counts, frozenset(contested))
    return found if cut_short else _place(view, found)


def _is_uncovered(request: Request, need: Need, count: int) -> bool:
    if request.snapshot.settings.on("ZeroRequestsPass") or request.snapshot.settings.ignores_undeclared:
        return bool(need.uncovered and count)
    return len(need.charged) > sum(len(slot.per_pod) for slot in need.slots)


def _place(view: GreedyView, found: Nomination) -> Nomination:
    placer = Placer.of(view.preemptor.request, found.flavors, found.counts)
    if placer is None:
        return _NO_FIT
    if not placer.gangs:
        return found._replace(placement=placer.placement(None)) if found.outcome == "fits" else found
    if found.outcome == "fits" and (placement := placer.place(view.topology_usage)):
        return found._replace(placement=placement)
    if not _replaces_node(view.preemptor.request) and not placer.capacity({}).packs():
        return _NO_FIT
    placed = {(flavor, name) for gang in placer.gangs for name, flavor in found.flavors[gang.name].items()}
    return found._replace(outcome="blocked", contested=found.contested | placed)


def _replaces_node(request: Request) -> bool:
    return request.reservation is not None and request.reservation.kind == "node-replacement"


def _evict(view: GreedyView, found: Nomination) -> Nomination:
    request = view.preemptor.request
    if found.outcome == "fits" or len(found.flavors) < len(request.needs) or _replaces_node(request):
        return found
    placer, asked = Placer.of(request, found.flavors, found.counts), _searched_for(request, found)
    if placer is None:
        return _NO_FIT
    trial = None if asked is None else find_victims(view, asked, found.contested, placer)
    if trial is None:
        return found
    trial.give_back()
    placement = _after(trial, placer)
    return found._replace(
        outcome="preempt", victims=trial.victims, placement=placement, by_rule=trial.by_rule
    )


def _after(trial: Trial, placer: Placer) -> Placement | None:
    """Kueue places the pods anew without the victims, and only now without an old slice too."""
    request = trial.preemptor.request
    if trial.capacity and request.reservation and request.old_slice:
        trial.capacity.shift(request.snapshot.topology.leaf_requests(request.reservation.holding), -1)
    return placer.placement(trial.capacity)


def _searched_for(request: Request, found: Nomination) -> Mapping[Pair, int] | None:
    """Return the quota that the victim search makes room for, or None where Kueue crashes.

    Most releases pair the pod sets, in the Workload's order, with counts and flavors in the scan's order.
    They leave `pods` out, but on a second pass ask for all that is already held.
    """
    asked: dict[Pair, int] = {}
    scanned = [need for party in request.parties for need in party.needs]
    paired = request.needs if request.snapshot.settings.on("PodSetsByName") else scanned
    for need, other in zip(request.needs, (each.name for each in paired), strict=True):
        count = found.counts[other] if need.count else 0
        if request.reservation and request.old_slice:
            count = need.count - request.reservation.count(need.name)
        for name, amount in (each for slot in need.slots for each in slot.per_pod.items()):
            if amount * count and (name != "pods" or request.second_pass or request.searches_pods):
                if name not in found.flavors[other]:
                    return None
                pair = found.flavors[other][name], name
                asked[pair] = asked.get(pair, 0) + amount * count
    return asked
