"""The places where YuniKorn's own search goes wrong for one ask, with the upstream reports of them."""

from collections.abc import Iterator, Sequence

from reprieve.diagnosis.phrases import evictions, listed, number, quantity, sentence
from reprieve.yunikorn.amounts import Amounts, total
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.diagnosis.blockers import usage_in_words
from reprieve.yunikorn.greedy import Ties
from reprieve.yunikorn.greedy.asks import Collected, collect
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.preemptor import Preemptor
from reprieve_models import Plan
from reprieve_models.explanations import Reason


def _collected(decision: AskDecision) -> Collected | None:
    request = decision.request
    return None if request.ask.required_node else collect(Preemptor(request, decision.table), Ties())


def _less(asked: Amounts, pods: Sequence[AllocatedPod]) -> str:
    """Say in which type these pods alone hold less than is asked, if in any."""
    freed = total(pod.resource for pod in pods)
    short = (name for name in asked if name in freed and freed[name] < asked[name])
    return next((f"{quantity(e, freed[e])} against the ask's {number(e, asked[e])}" for e in short), "")


def in_vain(decision: AskDecision, greedy: Plan) -> Reason:
    details = [sentence(each.message) for each in greedy.violations if each.rule in ("L2", "L3")]
    found, asked = _collected(decision), decision.request.ask.resource
    if found and found.cut:
        freed = total(pod.resource for pod in found.victims)
        passed = [
            f"{name} ({number(name, freed[name])} against {number(name, asked[name])})"
            for name in asked
            if freed.get(name, 0) > asked[name]
        ]
        why = f"exceed the ask in one resource type, here {listed(passed)}" if passed else "match the ask"
        cut = listed(pod.name for pod in found.cut)
        details.append(f"It had collected {cut} too, but cuts its list of victims as soon as they {why}.")
        details.append("YUNIKORN-3442 ended this for victims that clear a node, but not for the others.")
    message = f"YuniKorn {evictions(greedy.victims)}, but in vain: the ask still cannot start."
    return Reason(code="in-vain", message=message, details=details)


def older_build(decision: AskDecision, words: str) -> Iterator[Reason]:
    """The ask's log may show a shortfall that only builds before the modelled one find."""
    found = _collected(decision) if "short of resources" in words else None
    if found and not found.had_room and (less := _less(decision.request.ask.resource, found.victims)):
        message = (
            "Its log shows a shortfall that builds without YUNIKORN-3449 find here: they count only the "
            f"victims ({less}), and not what is free on node {found.node}. On such a build it stays pending."
        )
        fix = "That fix (yunikorn-core pull request 1157) came after v1.9.0, so it needs a later build."
        yield Reason(code="older-build", message=message, details=[fix])


def why_missed(decision: AskDecision, plan: Plan) -> Reason:
    found, request = _collected(decision), decision.request
    if found and found.falls_short and (less := _less(request.ask.resource, [*found.victims, *found.cut])):
        room = "the room that its queue has under its max" if found.had_room else "victims on other nodes"
        message = (
            f"YuniKorn picks {listed(pod.name for pod in found.victims)}, and then drops the plan. Its last "
            f"check finds that the victims alone are too little ({less}), as it leaves out {room}."
        )
        left = [
            f"{queue.path} has {quantity(name, most - queue.allocated.get(name, 0))} free under its max."
            for queue in request.path[:-1]
            for name, most in queue.max.items()
            if 0 < most - queue.allocated.get(name, 0) < request.ask.resource.get(name, 0)
        ]
        known = ["This is YUNIKORN-3450. The modelled build lacks its fix, yunikorn-core pull request 1163."]
        return Reason(code="shortfall", message=message, details=[*left, *known] if found.had_room else [])
    return Reason(code="victim-order", message=next(_misses(decision, plan, found)))


def _misses(decision: AskDecision, plan: Plan, found: Collected | None) -> Iterator[str]:
    """Yield the causes that fit, the most telling first."""
    request = decision.request
    victims = request.partition.named(each.name for each in plan.victims)
    if not victims:
        yield f"Node {plan.node} has room, but YuniKorn drops its old reservation only when it preempts."
    if request.ask.required_node:
        yield "YuniKorn clears a required node only for room, not for pods that may not run together."
    for (path, name), left in Preemptor(request, decision.table).guarantees(request.ask.queue):
        for pod in victims:
            if path not in request.partition.queues[pod.queue].lineage and pod.resource.get(name, 0) > left:
                yield (
                    "YuniKorn gives up at a victim that is larger than what is left of the ask's guarantee. "
                    f"{pod.name} has {quantity(name, pod.resource[name])}, and "
                    f"{usage_in_words(request.partition.queues[path], name)}."
                )
    took = listed(pod.name for pod in found.victims) if found else ""
    outcome = f"gets to {took}, which is not enough" if took else "clears no node"
    yield f"YuniKorn tries the newest pods first, whatever their size. In that order it {outcome}."
