"""The settings of a ClusterQueue or a cohort that cannot work as they read."""

from collections.abc import Iterator

from reprieve.diagnosis.phrases import listed, noun, sentence
from reprieve.kueue.cache.hierarchy import Member, Tree
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.shortage import title
from reprieve.kueue.preemption.policies import policies_of
from reprieve_models import Notice
from reprieve_models.queues import ClusterQueue


def quirks(snapshot: Snapshot, tree: Tree, member: Member) -> list[Notice]:
    found = [*_limits(tree, member), *_unusable_quota(tree, member)]
    if member.queue:
        found += _policies(snapshot, tree, member.queue)
    if member.weight != 1 and not snapshot.settings.strategies and not snapshot.settings.assumed:
        text = f"{title(member)} has a fairSharing weight, but fair sharing is off in the Configuration"
        found.append(("weight-unused", text))
    return [Notice(code=code, message=sentence(text)) for code, text in found]


def _pairs(pairs: list[Pair]) -> str:
    resources, flavors = listed(noun(name) for _, name in pairs), [flavor for flavor, _ in pairs]
    if len(pairs) == len(set(flavors)) * len({name for _, name in pairs}):
        return f"{resources} in {listed(flavors)}"
    return listed(f"{noun(name)} in {flavor}" for flavor, name in pairs)


def _limits(tree: Tree, member: Member) -> Iterator[tuple[str, str]]:
    name, stated = title(member), member.quotas
    if not member.index:
        if any(e.borrowing_limit is not None or e.lending_limit is not None for e in stated.values()):
            above = "is in no cohort" if member.queue else "has no parent"
            text = f"{name} has a borrowing or lending limit but {above}, which Kueue rejects"
            yield "limit-without-cohort", text
        return
    dry = [
        pair
        for pair, each in stated.items()
        if each.borrowing_limit and tree.most_ever(member.index, pair) <= tree.quota(pair).total[member.index]
    ]
    if dry:
        alone = len(tree.queues) == 1
        why = (
            f"it is alone in cohort {tree.name}" if alone else f"nobody in cohort {tree.name} can lend it any"
        )
        yield "nothing-to-borrow", f"the borrowing limits of {name} ({_pairs(dry)}) give nothing: {why}"
    lending = [pair for pair, each in stated.items() if each.lending_limit is not None]
    if idle := [pair for pair in lending if not _has_taker(tree, member, pair)]:
        text = f"the lending limits of {name} ({_pairs(idle)}) do nothing: no other queue lists that"
        yield "nobody-to-lend-to", text
    over = [pair for pair in lending if (stated[pair].lending_limit or 0) > stated[pair].nominal_quota]
    if member.queue and over:
        text = f"{name} lends more than its nominalQuota ({_pairs(over)}), which Kueue rejects"
        yield "lends-more-than-it-has", text


def _has_taker(tree: Tree, lender: Member, pair: Pair) -> bool:
    return any(each.queue and pair in each.quotas and lender.index not in each.path for each in tree.members)


def _unusable_quota(tree: Tree, member: Member) -> Iterator[tuple[str, str]]:
    if not member.queue:
        listing = {pair for each in tree.members if each.queue for pair in each.quotas}
        if unused := [p for p, each in member.quotas.items() if each.nominal_quota and p not in listing]:
            text = f"no ClusterQueue lists the quota of {title(member)} ({_pairs(unused)})"
            yield "quota-unreachable", f"{text}, so none can borrow it. A nominalQuota of 0 would do"


def _policies(snapshot: Snapshot, tree: Tree, queue: ClusterQueue) -> Iterator[tuple[str, str]]:
    name, policies = f"ClusterQueue {queue.name}", policies_of(queue)
    reclaims, borrows = policies.reclaim.evicts, policies.borrow.evicts
    if reclaims and len(tree.queues) == 1:
        settings = "reclaimWithinCohort and borrowWithinCohort" if borrows else "reclaimWithinCohort"
        yield "nobody-to-reclaim-from", f"{name} sets {settings}, but it shares a cohort with no other queue"
    if borrows and not reclaims:
        text = f"{name} sets borrowWithinCohort with reclaimWithinCohort: Never, which Kueue rejects"
        yield "borrow-without-reclaim", text
    elif borrows and snapshot.settings.strategies:
        yield "borrow-policy-unused", f"{name} sets borrowWithinCohort, which has no effect with fair sharing"
    elif not borrows and policies.max_priority_threshold is not None:
        text = f"{name} sets maxPriorityThreshold, but its borrowWithinCohort policy is Never"
        yield "threshold-unused", text
    evicts = reclaims or policies.own.evicts or snapshot.forest.config_of(queue)
    if queue.fungibility.when_can_preempt == "MayStopSearch" and not evicts:
        yield "never-preempts", f"{name} sets whenCanPreempt, but both of its preemption policies are Never"
