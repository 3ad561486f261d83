"""The answer to `--victim`: why YuniKorn takes, or spares, one running pod for an ask."""

from collections.abc import Iterator

from reprieve.diagnosis.assessment import what_the_optimum_does
from reprieve.diagnosis.phrases import evictions, quantities
from reprieve.yunikorn.checker.candidates import protection
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.state import YuniKornState
from reprieve_models import Plan
from reprieve_models.explanations import VictimAccount


def pod_named(state: YuniKornState, name: str) -> AllocatedPod | None:
    pods = (pod for each in state.partitions for pod in each.partition.pods)
    return next((pod for pod in pods if name in (pod.key, pod.name)), None)


def account_of(request: AskAttempt, pod: AllocatedPod, plan: Plan) -> VictimAccount:
    greedy = plan.baseline or plan
    taken = any(each.name == pod.key for each in greedy.victims)
    details = list(_chosen(request, pod) if taken else _spared(request, pod, greedy))
    details += what_the_optimum_does(pod.key, taken, plan)
    message = f"YuniKorn {'evicts' if taken else 'does not evict'} {pod.name} for {request.ask.name}."
    return VictimAccount(name=pod.name, chosen=taken, message=message, details=details)


def _chosen(request: AskAttempt, pod: AllocatedPod) -> Iterator[str]:
    held = {name: amount for name, amount in pod.resource.items() if name in request.ask.resource}
    yield f"It holds {quantities(held)} on node {pod.node}."
    yield f"Its priority is {pod.priority}, and the ask's is {request.ask.priority}."
    if not request.ask.required_node:
        yield f"No guarantee that counts for this ask covers what {pod.queue} uses."
    if pod.opted_out:
        yield "Opting out of preemption only moves a pod to the back. It does not protect it."
    yield _order(request)


def _spared(request: AskAttempt, pod: AllocatedPod, greedy: Plan) -> Iterator[str]:
    if greedy.outcome == "fits":
        yield "The ask fits without any eviction."
    elif pod.key not in request.partition.rows:
        yield "It is in another partition."
    elif pod.preempted or pod.pinned:
        yield "It is already being preempted." if pod.preempted else "It is tied to its node."
    elif why := protection(request, pod):
        yield f"It {why}."
    elif not greedy.victims:
        in_vain = "It could be evicted, but YuniKorn finds no victims that make room."
        yield request.barred.message if request.barred else in_vain
    else:
        yield f"It could be evicted, but YuniKorn uses node {greedy.node}, and {evictions(greedy.victims)}."
        yield _order(request)


def _order(request: AskAttempt) -> str:
    last = "Pods that opted out or own their application come last."
    if request.ask.required_node:
        return f"On a required node, YuniKorn takes the lowest priority first, then the newest. {last}"
    return f"YuniKorn takes the newest pods first, whatever their size, on the node that needs fewest. {last}"
