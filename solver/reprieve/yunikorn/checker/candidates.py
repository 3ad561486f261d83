"""This module checks rule L1: it says why one running pod may not be taken for an ask."""

from reprieve.yunikorn.amounts import above, total
from reprieve.yunikorn.checker.usage import Usage
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.request import AskAttempt


def protection(request: AskAttempt, pod: AllocatedPod) -> str | None:
    ask = request.ask
    if ask.resource.keys().isdisjoint(pod.resource):
        return "holds none of the resource types that are asked for"
    if not ask.required_node:
        return _by_queue(request, pod) or _by_priority(request, pod)
    if pod.node != ask.required_node:
        return f"is not on the required node {ask.required_node}"
    if pod.priority > ask.priority:
        return f"has priority {pod.priority}, above the ask's {ask.priority}"
    return None


def _by_queue(request: AskAttempt, pod: AllocatedPod) -> str | None:
    leaf, fence = request.partition.queues[pod.queue], _fence(request)
    if pod.queue == request.ask.queue:
        return "is in the ask's own queue"
    if fence.path not in leaf.lineage:
        cause = "a preemption fence" if fence.policy.fence else "which the ask would take over its max"
        return f"is outside {fence.path}, {cause}"
    if leaf.policy.disabled or not leaf.leaf:
        return f"is in {pod.queue}, where preemption is disabled"
    left = Usage(request.partition).remaining(pod.queue, request.path[0])
    if left and min(left.values()) >= 0:
        return f"is in {pod.queue}, which is within its guarantee"
    return None


def _fence(request: AskAttempt) -> Queue:
    for queue in request.path:
        projected = total([queue.allocated, request.ask.resource])
        if queue.policy.fence or any(above(projected, q.max) for q in request.partition.path(queue.path)):
            return queue
    return request.path[-1]


def _by_priority(request: AskAttempt, pod: AllocatedPod) -> str | None:
    theirs = request.partition.path(pod.queue)
    shared = [queue for queue in theirs if queue.path in request.path[0].lineage]
    priority = request.ask.priority
    for queue in request.path[: len(request.path) - len(shared) + 1]:
        priority = queue.policy.offset if queue.policy.priority_fence else priority + queue.policy.offset
    passed_fence = False
    for queue in reversed(theirs[: len(theirs) - len(shared)]):
        if not queue.policy.priority_fence:
            priority -= queue.policy.offset
        elif queue.policy.offset > priority:
            return f"is behind the priority fence {queue.path}, whose offset is above the ask's {priority}"
        else:
            passed_fence = True
    if passed_fence or pod.priority <= priority:
        return None
    return f"has priority {pod.priority}, above the {priority} that the ask has in {pod.queue}"
