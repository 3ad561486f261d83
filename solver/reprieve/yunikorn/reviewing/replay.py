"""This module turns a usage into a state dump that `solve` and `explain` read, and replays it through the
greedy.
"""

from collections.abc import Iterator, Mapping
from typing import Literal

from reprieve.api import solve
from reprieve.cluster import from_objects
from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import quantities
from reprieve.reviewing.scheduler import story_of
from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.draft import Draft
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.reviewing.headroom import Headroom
from reprieve_models.reviews import Counterexample

Pods = Literal["plain", "senior", "whole"]
"""How a leaf's usage is split into pods.

With `plain`, its newest pod is as large as the ask. With `senior`, its pods also have the highest priority.
With `whole`, it has one pod.
"""

_NOW, _HOUR = 1_767_268_800 * 10**9, 3600 * 10**9
_ASK, _NODE, _HIGHEST = "within-guarantee", "all-nodes", 1_000_000_000


def empty_dump(partitions: Mapping[str, Json]) -> Json:
    """`partitions` has the root queue of each."""
    return {
        "timestamp": _NOW,
        "partitions": [{"name": name, "preemptionEnabled": True} for name in partitions],
        "queues": [{**root, "partition": name} for name, root in partitions.items()],
    }


def replay(
    headroom: Headroom, leaf: str, job: Amounts, usage: Mapping[str, Amounts], pods: Pods
) -> Counterexample | None:
    """Return the counterexample, if the greedy leaves the ask pending once its delay is over."""
    partition, root = headroom.partition, next(iter(headroom.queues.values()))
    draft = Draft(empty_dump({partition.name: _as_dumped(headroom, root)}))
    draft.manifest["partitions"][0]["preemptionEnabled"] = partition.preempts
    draft.add_node(_NODE, root.max, True)
    priority = _HIGHEST if pods == "senior" else 0
    for path, held in usage.items():
        application = draft.add_application(f"in-{path}", path)
        for position, resource in enumerate(_pods(held, job, pods)):
            key = f"{path}-{position + 1}"
            draft.add_request(application, _request(key, resource, priority, (position + 1) * _HOUR))
            draft.start(key, _NODE)
    ask = _request(_ASK, job, 0, headroom.queues[leaf].policy.delay)
    draft.add_request(draft.add_application(_ASK, leaf), ask)
    if solve(from_objects(draft.manifest), _ASK, policy="greedy").outcome != "blocked":
        return None
    running = [f"{path} runs {quantities(held)}" for path, held in usage.items()]
    how = {"plain": "", "senior": " at a higher priority", "whole": " in one pod"}[pods]
    story = story_of(running, "queues run theirs", f"a pod of {leaf} that asks for {quantities(job)}", how)
    return Counterexample(objects=[draft.manifest], workload=_ASK, story=story)


def _pods(held: Amounts, job: Amounts, pods: Pods) -> Iterator[Amounts]:
    """The newest comes first."""
    first = held if pods == "whole" else {name: min(amount, job[name]) for name, amount in held.items()}
    yield first
    if rest := {name: amount - first[name] for name, amount in held.items() if amount > first[name]}:
        yield rest


def _request(key: str, resource: Amounts, priority: int, age: int) -> Json:
    return {
        "allocationKey": key,
        "resource": dict(resource),
        "priority": str(priority),
        "requestTime": _NOW - age,
    }


def _as_dumped(headroom: Headroom, queue: Queue) -> Json:
    policy = queue.policy
    return {
        "queuename": queue.path,
        "isLeaf": queue.leaf,
        "maxResource": dict(queue.max),
        "guaranteedResource": dict(queue.guaranteed),
        "preemptionEnabled": not policy.disabled,
        "isPreemptionFence": policy.fence,
        "isPriorityFence": policy.priority_fence,
        "priorityOffset": policy.offset,
        "preemptionDelay": f"{policy.delay}ns" if policy.delay % 10**9 else f"{policy.delay // 10**9}s",
        "children": [_as_dumped(headroom, each) for each in headroom.children[queue.path]],
    }
