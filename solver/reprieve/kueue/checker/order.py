"""This module checks rule K5, which asks for an order in which each victim may go when its turn comes.

Work backwards from the state with all victims gone, putting back any that could have gone last.
Putting one back only raises the usage on its own side, so it never spoils another's chance, and
the search needs no backtracking. Victims nearer to the preemptor go first, as they lower its share.
"""

from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.checker.case import Case
from reprieve.kueue.checker.usage import Usage


def eviction_order(case: Case) -> tuple[list[Holding], list[Holding]]:
    """Return the victims that have a place in a legal order, in that order, and those with none."""
    own = [each for each in case.victims if each.queue == case.request.queue.name]
    if not case.foreign:
        return own, []
    usage = case.without_victims.copy()
    if case.fair:
        usage.add(case.request.queue.name, case.asked_without_pods)
    compare_shares = case.fair and not _stays_within_quota(case)
    backwards: list[Holding] = []
    stuck: list[Holding] = []
    for depth in range(len(case.path), 0, -1):
        waiting = [each for each in reversed(case.foreign) if len(case.our_side(each)) == depth]
        progress = True
        while progress:
            left: list[Holding] = []
            for victim in waiting:
                (backwards if _put_back(case, usage, victim, compare_shares) else left).append(victim)
            progress, waiting = len(left) < len(waiting), left
        stuck += waiting
    return own + backwards[::-1], stuck


def _stays_within_quota(case: Case) -> bool:
    usage = Usage(case.request.table)
    usage.add(case.request.queue.name, case.asked_without_pods)
    gate = case.request.snapshot.settings.on("FairSharingPreemptWithinNominal")
    return gate and not usage.is_over(case.path[0], case.contested)


def _put_back(case: Case, usage: Usage, victim: Holding, compare_shares: bool) -> bool:
    """Return the victim to `usage` if it could be the last to go."""
    branch = case.branch(victim)
    final = usage.share(branch[-1]) if compare_shares else None
    usage.add(victim.queue, victim.usage)
    if victim in case.named:
        return True
    if case.fair:
        passes = all(usage.borrowed(node) for node in branch)
    else:
        passes = all(usage.is_over(node, case.contested) for node in branch)
    if passes and final is not None:
        ours = usage.share(case.our_side(victim)[-1])
        holds = {
            "LessThanInitialShare": ours < usage.share(branch[-1]),
            "LessThanOrEqualToFinalShare": ours <= final,
        }
        passes = any(holds[each] for each in case.request.snapshot.settings.strategies)
    if not passes:
        usage.add(victim.queue, victim.usage, -1)
    return passes
