"""The quota that a Workload which starts has only borrowed, and who may take that back."""

from collections.abc import Iterator

from reprieve.diagnosis.phrases import capped, in_flavor, listed, number
from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.diagnosis.causes.shortage import title
from reprieve.kueue.preemption.config_rules import looks_into
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models import Plan
from reprieve_models.explanations import Reason


def borrowing(request: Request, plan: Plan) -> Reason | None:
    preemptor, asked = Preemptor(request), request.amounts(plan.flavors, plan.counts)
    tree, after = preemptor.tree, preemptor.ledger(asked)
    for victim in filter(None, (request.snapshot.holding(each.name) for each in plan.victims)):
        after.shift(tree.queues[victim.queue], victim.usage, -1)
    after.shift(preemptor.queue, asked, +1)
    borrowed = {
        pair: min(n, over) for pair, n in asked.items() if (over := after.surplus(preemptor.queue, pair)) > 0
    }
    if not borrowed:
        return None
    parts = (
        f"{'all' if n == asked[pair] else f'{number(pair[1], n)} of'} its {in_flavor(pair, asked[pair])}"
        for pair, n in borrowed.items()
    )
    lenders = [
        title(each)
        for each in tree.members
        if each.index != preemptor.queue and any(_lends(after, each, pair) for pair in borrowed)
    ]
    source = f", from the idle quota of {listed(lenders)}" if lenders else ""
    takers = capped(
        [*_takers(preemptor, after, list(borrowed)), *_takers_by_rule(request, list(borrowed))], 4
    )
    details = takers or ["No other ClusterQueue's policy lets it take that back by evicting."]
    return Reason(code="borrows", message=f"It borrows {listed(parts)}{source}.", details=details)


def _lends(after: Ledger, member: Member, pair: Pair) -> bool:
    quota, stated = after.tree.quota(pair), member.quotas.get(pair)
    idle = quota.total[member.index] > max(after.used[pair][member.index], quota.kept[member.index])
    return bool(stated and stated.nominal_quota) and (idle or not member.queue)


def _takers_by_rule(request: Request, pairs: list[Pair]) -> Iterator[str]:
    for member in request.table.tree.home.members:
        other = member.queue if member.name != request.queue.name and not member.inactive else None
        if (
            other
            and member.quotas.keys() & pairs
            and looks_into(request.snapshot.forest, other, request.queue)
        ):
            config = other.preemption_config
            yield f"{title(member)} may evict it if a rule of PreemptionConfig {config} names it."


def _takers(preemptor: Preemptor, after: Ledger, pairs: list[Pair]) -> Iterator[str]:
    """Say which queues may evict it. One may for as long as our whole side of their common cohort borrows."""
    ours = preemptor.request.priority
    for member in preemptor.tree.home.members:
        if not member.queue or member.inactive or member.index == preemptor.queue:
            continue
        policies, theirs = policies_of(member.queue), [pair for pair in pairs if pair in member.quotas]
        our_side = preemptor.path[: preemptor.member_level[member.index]]
        if not policies.reclaim.evicts or not all(after.is_over(each, theirs) for each in our_side):
            continue
        owed = any(after.surplus(each, p) < 0 for each in preemptor.branch(member.index) for p in theirs)
        anyone = policies.reclaim.ignores_priority and (owed or preemptor.strategies)
        whom = "any job" if anyone else f"a job of priority above {ours}"
        setting = policies.reclaim.setting
        threshold = policies.max_priority_threshold
        if owed:
            yield f"{title(member)} may take that back for {whom} ({setting}), which may evict this one."
        elif preemptor.strategies:
            yield f"{title(member)} may evict it for {whom}, while its own share stays lower ({setting})."
        elif policies.borrow.evicts and (threshold is None or ours <= threshold):
            yield f"{title(member)} may evict it for {whom} (borrowWithinCohort)."
