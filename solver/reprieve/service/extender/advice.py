"""This module goes from the scheduler's offers to an eviction of fewer pods, or to why there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from reprieve.common.wording import count, some
from reprieve.search.problem import Cutoff
from reprieve.service.extender.checker import violations
from reprieve.service.extender.doubts import DoubtError, Reason, doubt_about, unmodelled_in
from reprieve.service.extender.optimum import fewest
from reprieve.service.extender.state import (
    CallState,
    NodeInfo,
    NodeVictims,
    PodInfo,
    newly_evicted,
    request_of,
)
from reprieve.service.extender.watcher import Watcher
from reprieve_models.extender import Offer, SchedulerPod

_READING_BACK = 0.25
"""The part of the time that is kept for reading the chosen node from the API server."""


@dataclass(frozen=True)
class Recommendation:
    """This is what we make of one call: victims of our own, or the reason why the scheduler's stand."""

    reason: Reason
    message: str
    eviction: NodeVictims | None = None
    over_budget: int = 0
    """Victims that a disruption budget does not allow."""
    scheduler_victims: int = 0
    saved: int = 0


def advise(
    watcher: Watcher, pod: SchedulerPod, offers: Mapping[str, Offer], cutoff: Cutoff
) -> Recommendation:
    """Look for an eviction that takes fewer pods than the scheduler's, and confirm it with the API server.

    Raises `DoubtError`, `OutOfTimeError` or `ApiError` where the scheduler's choice must stand.
    """
    if uses := list(unmodelled_in(pod)):
        raise DoubtError("unmodelled", f"the pod has {' and '.join(uses)}")
    infos, budgets = watcher.watched(offers, pod.version)
    offered = {name: _victims_in(infos.get(name), name, offer) for name, offer in offers.items()}
    now = datetime.now(UTC)
    ranks = {name: _rank(offers[name], victims, now) for name, victims in offered.items()}
    best = min(ranks.values())
    baselines = [offered[name] for name, rank in ranks.items() if rank == best]
    theirs = min(len(newly_evicted(each)) for each in baselines)

    case = CallState(pod, request_of(pod), infos, budgets, baselines, now)
    doubts = {name: doubt for name in offers if (doubt := doubt_about(case, infos[name], offered[name]))}
    case = replace(case, infos={name: info for name, info in infos.items() if name not in doubts})
    eviction = fewest(case, cutoff.deadline - _READING_BACK * cutoff.seconds_left())
    if eviction is None:
        if doubts:
            raise doubts[min(doubts, key=ranks.__getitem__)]
        message = f"nothing within the guard beats the scheduler's {count(theirs, 'victim')}"
        return Recommendation("no-saving", message, scheduler_victims=theirs)
    if faults := violations(case, eviction):
        raise DoubtError("error", f"BUG in reprieve: the answer failed its check ({faults[0].message})")
    _confirm(watcher, case, eviction, offered[eviction.node], cutoff)
    ours = newly_evicted(eviction.victims)
    names = some(each.key for each in ours) or "only pods that are terminating"
    message = f"{names} on {eviction.node} in place of the scheduler's {count(theirs, 'victim')}"
    return Recommendation("fewer", message, eviction, _over_budget(case, ours), theirs, theirs - len(ours))


def repeated(watcher: Watcher, earlier: NodeVictims, cutoff: Cutoff) -> Recommendation | None:
    """Return our earlier answer again if the scheduler has begun to carry it out, or else None.

    The scheduler may ask again while it deletes. It then offers other pods than ours, and both sets would
    go. We always keep our last victim in the answer: it is deleted last, so the scheduler still knows it.
    """
    present = watcher.read_node(earlier.node, cutoff).pods
    if all(pod.uid in present and present[pod.uid].is_doomed == pod.is_doomed for pod in earlier.victims):
        return None
    victims = (*(pod for pod in earlier.victims[:-1] if pod.uid in present), earlier.victims[-1])
    message = f"the eviction on {earlier.node} is under way"
    return Recommendation("repeat", message, NodeVictims(earlier.node, victims))


def _victims_in(info: NodeInfo | None, name: str, offer: Offer) -> list[PodInfo]:
    """Return the offered victims as we know them. Unless we know all, we cannot rank the nodes."""
    if info is None or any(each.uid not in info.pods for each in offer.pods):
        raise DoubtError("stale", f"we do not know {name}, or one of the scheduler's victims on it")
    victims = [info.pods[each.uid] for each in offer.pods]
    if unknown := [each for each in victims if not each.request]:
        raise DoubtError("unmodelled", f"{unknown[0].key} on {name} {unknown[0].unknown}")
    return victims


def _rank(offer: Offer, victims: Sequence[PodInfo], now: datetime) -> tuple[int, int, int, int, float]:
    """Return a key that sorts nodes as kube-scheduler's `pickOneNodeForPreemption` does, the best first.

    To the scheduler, a pod with no start time starts now.
    """
    highest = max(each.priority for each in victims)
    oldest = min(each.started or now for each in victims if each.priority == highest)
    weight = sum(each.priority + 2**31 for each in victims)
    return offer.violations, victims[0].priority, weight, len(victims), -oldest.timestamp()


def _confirm(
    watcher: Watcher, case: CallState, eviction: NodeVictims, offered: Sequence[PodInfo], cutoff: Cutoff
) -> None:
    """Check the eviction again, on the node and the budgets as the API server has them now."""
    info = watcher.read_node(eviction.node, cutoff)
    budgets = watcher.read_budgets(sorted({each.namespace for each in eviction.victims}), cutoff)
    case = replace(case, infos={eviction.node: info}, budgets=budgets)
    if doubt := doubt_about(case, info, offered):
        raise doubt
    if faults := violations(case, eviction):
        raise DoubtError("stale", f"the cluster has changed: {faults[0].message}")


def _over_budget(case: CallState, victims: Sequence[PodInfo]) -> int:
    left: dict[str, int] = {}
    over = set()
    for pod in victims:
        for budget in case.budgets_of(pod):
            left[budget.key] = left.get(budget.key, budget.allowed) - 1
            if left[budget.key] < 0:
                over.add(pod.uid)
    return len(over)
