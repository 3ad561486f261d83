"""This module says what makes an eviction legal. The scheduler checks nothing, so every answer must pass."""

from collections import Counter
from collections.abc import Iterator, Sequence

from reprieve.placement.matching import may_run_on
from reprieve.placement.requests import total
from reprieve.service.extender.state import CallState, NodeInfo, NodeVictims, PodInfo, newly_evicted
from reprieve_models import Violation
from reprieve_models.quantities import to_amounts


def violations(case: CallState, eviction: NodeVictims) -> list[Violation]:
    info = case.infos.get(eviction.node)
    if info is None:
        return [Violation(rule="node", message=f"{eviction.node} is not among the nodes on offer")]
    uids = [each.uid for each in eviction.victims]
    if not uids or len(set(uids)) < len(uids) or not info.pods.keys() >= set(uids):
        return [Violation(rule="victims", message=f"the victims must be distinct pods on {eviction.node}")]
    victims = [info.pods[uid] for uid in uids]
    rules = {
        "node": _node(case, info),
        "victims": _victims(case, victims),
        "room": _room(case, info, victims),
        "guard": _guard(case, victims),
        "budget": _budgets(case, victims),
    }
    return [Violation(rule=rule, message=message) for rule, faults in rules.items() for message in faults]


def is_just_enough(case: CallState, info: NodeInfo, victims: Sequence[PodInfo]) -> bool:
    """Whether the victims make room and none can be spared, as is true of the scheduler's own."""
    spare = _spare(case, info, victims)
    return min(spare.values()) >= 0 and all(
        pod.priority < case.preemptor.priority
        and any(pod.request.get(name, 0) > left for name, left in spare.items())
        for pod in victims
    )


def _node(case: CallState, info: NodeInfo) -> Iterator[str]:
    if info.node.unschedulable or not may_run_on(case.preemptor.spec, info.node):
        yield f"the pod may not run on {info.node.name}"


def _victims(case: CallState, victims: Sequence[PodInfo]) -> Iterator[str]:
    for pod in victims:
        if pod.priority >= case.preemptor.priority:
            yield f"{pod.key} has no lower priority than the preemptor"
        if pod.is_mirror or (pod.leaves and pod.leaves <= case.now):
            yield f"deleting {pod.key} frees nothing: it is a static pod, or stuck in terminating"


def _room(case: CallState, info: NodeInfo, victims: Sequence[PodInfo]) -> Iterator[str]:
    for name, left in _spare(case, info, victims).items():
        if left < 0:
            yield f"{info.node.name} still lacks {-left} of {name}"


def _spare(case: CallState, info: NodeInfo, victims: Sequence[PodInfo]) -> dict[str, int]:
    """Return what is left of each resource that the preemptor asks for, once it runs."""
    gone = {each.uid for each in victims}
    staying = [pod for uid, pod in info.pods.items() if uid not in gone]
    promised = [
        pod
        for pod in info.nominated
        if pod.priority >= case.preemptor.priority and pod.uid != case.preemptor.uid
    ]
    used = total([case.request, *(each.request for each in [*staying, *promised])])
    allocatable = to_amounts(info.node.allocatable)
    return {name: allocatable.get(name, 0) - used[name] for name, asked in case.request.items() if asked}


def _guard(case: CallState, victims: Sequence[PodInfo]) -> Iterator[str]:
    new = newly_evicted(victims)
    for baseline in map(newly_evicted, case.baselines):
        if len(new) >= len(baseline):
            yield f"it takes {len(new)} pods, and the scheduler takes {len(baseline)}"
        for pod in new:
            if all(pod.priority > each.priority for each in baseline):
                yield f"{pod.key} has a higher priority than any of the scheduler's victims"


def _budgets(case: CallState, victims: Sequence[PodInfo]) -> Iterator[str]:
    budgets = {each.key: each for pod in victims for each in case.budgets_of(pod)}
    ours = _drawn(case, victims)
    for baseline in case.baselines:
        theirs = _drawn(case, baseline)
        for key, budget in budgets.items():
            if ours[key] > budget.allowed and ours[key] > theirs[key]:
                yield f"it takes {ours[key]} pods under the budget {key}, which allows {budget.allowed}"


def _drawn(case: CallState, victims: Sequence[PodInfo]) -> Counter[str]:
    return Counter(budget.key for pod in victims for budget in case.budgets_of(pod))
