"""The reason why Kueue's own search misses a plan that exists, found by replaying that search."""

from collections import Counter
from collections.abc import Sequence

from reprieve.diagnosis.phrases import flavor_list, listed, noun, quantities, quantity, whereabouts
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.diagnosis.causes.shortage import ceiling_in_words, open_flavors, title
from reprieve.kueue.greedy import GreedyView, Placer, nominate
from reprieve.kueue.greedy.classical import classical_search
from reprieve.kueue.greedy.fair import fair_search
from reprieve.kueue.greedy.flavors import Scanner
from reprieve.kueue.greedy.view import Trial
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request, Scan
from reprieve_models import Plan
from reprieve_models.explanations import Reason

_Picks = Sequence[tuple[Scan, str]]


def why_missed(request: Request, plan: Plan) -> Reason:
    preemptor = Preemptor(request)
    picks, failing = _scanned(preemptor, plan)
    if failing and (crowded := _crowded_out(preemptor, plan, picks, failing)):
        return crowded
    if any(
        plan.flavors[s.pod_set][next(iter(s.per_pod))] != flavor for scan, flavor in picks for s in scan.slots
    ):
        several = len(request.needs) > 1
        chosen = listed(f"flavor {f} for {_names(scan)}" if several else f"flavor {f}" for scan, f in picks)
        message = (
            f"Kueue settles on flavors first, by quota and one resource at a time, and picks {chosen}. It "
            f"then cannot make room there, and does not go back to try it {whereabouts(plan)}."
        )
        return Reason(code="flavor-choice", message=message)
    return Reason(code="victim-order", message=_victim_order(preemptor, plan))


def _names(scan: Scan) -> str:
    return listed(slot.pod_set for slot in scan.slots)


def _victim_order(preemptor: Preemptor, plan: Plan) -> str:
    request, view = preemptor.request, GreedyView(preemptor)
    victims = [each for victim in plan.victims if (each := request.snapshot.holding(victim.name))]
    placer = Placer.of(request, plan.flavors, plan.counts)
    freed = request.snapshot.topology.usage(request.node_usage, victims, -1)
    if placer and placer.gangs and not placer.capacity(freed).packs():
        even = f", even with {listed(each.name for each in victims)} gone" if victims else ""
        order = listed(each.name for each in placer.gangs)
        return (
            f"Kueue places {order} in a fixed order and never goes back. That way it finds no room "
            f"for every pod{even}."
        )
    pods, some = sum(plan.counts.values()), "Kueue tries only some pod counts between count and minCount"
    if plan.counts != request.full_counts and not (victims and nominate(view).flavors):
        return f"{some}. {pods} would do, and it settles on none."
    trials: list[Trial] = []

    def begin() -> Trial:
        asked = request.amounts(plan.flavors, plan.counts, pods=False)
        trials.append(Trial(view, asked, plan.contested, placer))
        return trials[-1]

    if fair_search(begin()) if preemptor.strategies else classical_search(begin):
        return f"{some}, and not the {pods} that would do."
    trial = max(trials, key=lambda each: len(each.victims))
    taken = [preemptor.table.holdings[row] for row in trial.victims]
    names = listed(each.name for each in taken)
    first = f"It takes {names}, which is not enough" if taken else "It finds nobody to take"
    passed = next((each for each in victims if each not in taken), None)
    then = f", and passes over {passed.name}{_why_passed(trial, passed)}" if passed else ""
    order = "Kueue tries victims in a fixed order: the lowest priority first, then the latest to start"
    order += ", and those that only a rule names after all others" if preemptor.rules else ""
    return f"{order}. {first}{then}."


def _why_passed(trial: Trial, holding: Holding) -> str:
    preemptor, tree = trial.preemptor, trial.preemptor.tree
    if not any(pair in holding.usage for pair in trial.contested):
        return f", which holds no {listed((noun(name) for _, name in trial.contested), last='or')}"
    if not preemptor.by_policy[preemptor.table.row(holding)]:
        return ", which only a rule names whose trigger does not fire by then"
    branch = preemptor.branch(tree.queues[holding.queue])
    if settled := [index for index in branch if not trial.ledger.is_over(index, trial.contested)]:
        return f", as by then {title(tree.members[settled[0]])} no longer borrows"
    return ", which fair sharing protects by then" if preemptor.strategies and branch else ""


def _scanned(preemptor: Preemptor, plan: Plan) -> tuple[_Picks, Scan | None]:
    """Replay Kueue's scan with the plan's counts: its picks, and the scan for which it finds none."""
    scanner, picks = Scanner(GreedyView(preemptor)), list[tuple[Scan, str]]()
    taken: Counter[Pair] = Counter()
    for scan in preemptor.request.scans:
        pick = scanner.pick(scan, plan.counts, taken)
        if pick is None:
            return picks, scan
        picks.append((scan, pick.flavor))
        taken.update({(pick.flavor, name): amount for name, amount in scan.amounts(plan.counts).items()})
    return picks, None


def _crowded_out(preemptor: Preemptor, plan: Plan, picks: _Picks, failing: Scan) -> Reason | None:
    """An earlier pod set takes the flavor that a later one needs."""
    wanted = failing.amounts(plan.counts)
    able = [
        flavor
        for flavor in open_flavors(failing)
        if all(n <= preemptor.tree.most_ever(preemptor.queue, (flavor, name)) for name, n in wanted.items())
    ]
    rivals = [(other, flavor) for other, flavor in picks if flavor in able]
    if not rivals:
        return None
    flavors = flavor_list(flavor for _, flavor in rivals)
    which = "the only flavor that could hold" if len(able) == 1 else "which leaves no flavor with room for"
    message = (
        "Kueue gives each pod set a flavor in turn, and never goes back. It puts "
        f"{listed(_names(other) for other, _ in rivals)} in {flavors}, {which} {_names(failing)} "
        f"({quantities(wanted)})."
    )
    details = []
    for flavor in dict.fromkeys(flavor for _, flavor in rivals):
        for name, amount in wanted.items():
            earlier = (other.amounts(plan.counts).get(name, 0) for other, own in rivals if own == flavor)
            if (total := amount + sum(earlier)) > preemptor.tree.most_ever(preemptor.queue, (flavor, name)):
                ceiling = ceiling_in_words(preemptor.request, (flavor, name))
                details.append(f"Together they need {quantity(name, total)} in {flavor}, but {ceiling}.")
                break
    return Reason(code="pod-set-order", message=message, details=details)
