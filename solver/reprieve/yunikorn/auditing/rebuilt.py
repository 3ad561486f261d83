"""This module carries a state dump forward, by applying the events that follow it."""

from collections.abc import Mapping
from typing import NamedTuple

from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.auditing.decisions import RecordedDecision
from reprieve.yunikorn.draft import REQUIRED_NODE, Draft, Json, shift
from reprieve.yunikorn.reading.history import Event
from reprieve_models.yunikorn_events import Happening as H

_DUMP_TAKES = 5 * 10**9
"""A dump is dated when it starts, so it may already show the events of this many nanoseconds after."""
_LASTING = ("allocationTags", "priority", "originator", "placeholder", "requiredNodeId", "requestTime")
"""The fields of a request that never change, so that a later dump can supply them."""


class PodDetails(NamedTuple):
    """These are the details of a pod that events do not give, taken from a later dump that has it."""

    request: Json
    cached: Mapping[str, Json]


class RebuiltDump:
    """This is a state dump with all the events so far applied to it."""

    def __init__(self, manifest: Json, details: Mapping[str, PodDetails], queues: Mapping[str, str]) -> None:
        """`queues` has the queue of each application that the events show arriving."""
        self.draft, self.since = Draft(manifest), int(manifest["timestamp"])
        self._details, self._queue_of = details, queues
        self.undescribed: set[str] = set()
        """Pods, nodes and queues that no dump describes."""
        self.contradiction: str | None = None
        self._unclaimed: dict[str, str] = {}
        """The node of each pod that took room without a request: a foreign or a recovered one."""
        self._vacated: dict[str, str] = {}
        """For each application, the node of the placeholder that it last replaced."""
        self.gone: set[str] = set()
        self._schedulable: dict[str, bool] = {}

    def decided(self, recorded: RecordedDecision) -> None:
        for key in recorded.keys:
            if key in self.draft.allocations:
                self.draft.mark_preempted(key)
        if recorded.preemptor in self.draft.requests:
            self.draft.requests[recorded.preemptor][1]["triggeredPreemption"] = True

    def follow(self, event: Event) -> None:
        match event.what:
            case H.ASKED:
                self._ask(event)
            case H.ALLOCATED:
                self._allocated(event)
            case H.ASK_CANCELLED | H.ASK_TIMED_OUT if event.reference in self.draft.requests:
                self.draft.withdraw(event.reference)
            case H.REPLACED if event.reference in self.draft.allocations:
                self._vacated[event.subject] = self.draft.allocations[event.reference][1].get("nodeId", "")
                self._release(event.reference, event)
            case H.STOPPED | H.PREEMPTED | H.TIMED_OUT | H.REPLACED | H.LOST_WITH_NODE:
                self._release(event.reference, event)
            case H.APPLICATION_REMOVED:
                self._remove_application(event)
            case H.QUEUE_MAX | H.QUEUE_GUARANTEE if event.subject in self.draft.queues:
                field = "maxResource" if event.what is H.QUEUE_MAX else "guaranteedResource"
                self.draft.queues[event.subject][field] = event.resource
            case H.NODE_SCHEDULABLE:
                self._schedulable[event.subject] = event.message.endswith("true")
                self.draft.nodes.get(event.subject, {})["schedulable"] = self._schedulable[event.subject]
            case H.NODE_ADDED if event.subject not in self.draft.nodes:
                self.draft.add_node(event.subject, event.resource, self._schedulable.get(event.subject, True))
                self.undescribed.add(event.subject)
            case _ if event.subject in self.draft.nodes:
                self._on_node(event, self.draft.nodes[event.subject])

    def _on_node(self, event: Event, node: Json) -> None:
        key, draft = event.reference, self.draft
        match event.what:
            case H.NODE_TOOK if key in draft.requests:
                self._start(key, event.subject)
            case H.NODE_TOOK if key not in draft.allocations and key not in self.gone:
                self._unclaimed[key] = event.subject
                _occupy(node, event.resource, +1)
            case H.NODE_FREED if key in draft.allocations:
                self._release(key, event)
            case H.NODE_FREED if key not in self.gone:
                _occupy(node, event.resource, -1)
            case H.NODE_CAPACITY | H.NODE_OCCUPIED:
                node["capacity" if event.what is H.NODE_CAPACITY else "occupied"] = event.resource
                node["available"] = dict(node.get("capacity") or {})
                for taken in ("allocated", "occupied"):
                    shift(node, "available", node.get(taken) or {}, -1)
            case H.NODE_REMOVED:
                node["schedulable"] = False
            case H.RESERVED:
                draft.reserve(event.subject, key)
            case H.UNRESERVED:
                draft.unreserve(event.subject, key)

    def _ask(self, event: Event) -> None:
        key, draft = event.reference, self.draft
        if key in draft.requests or key in draft.allocations:
            return
        application = draft.applications.get(event.subject) or self._new_application(event.subject)
        if application is None:
            self._contradict(event, f"application {event.subject} asks, and is in no known queue")
            return
        request = {"allocationKey": key, "requestTime": event.time, "resource": event.resource}
        if key in self._details:
            request |= self._details[key].request
            draft.cached_pods.update(self._details[key].cached)
        if key not in self._details or application["queueName"] in self.undescribed:
            self.undescribed.add(key)
        draft.add_request(application, request)

    def _new_application(self, name: str) -> Json | None:
        queue = self._queue_of.get(name)
        if queue is None or queue.partition(".")[0] not in self.draft.queues:
            return None
        self.undescribed.update(self.draft.add_queue(queue))
        return self.draft.add_application(name, queue)

    def _allocated(self, event: Event) -> None:
        key = event.reference
        if node := self._unclaimed.pop(key, None):
            _occupy(self.draft.nodes[node], event.resource, -1)
            self._ask(event)
            if key in self.draft.requests:
                self._start(key, node)
        elif key in self.draft.requests and event.subject in self._vacated:
            self._start(key, self._vacated.pop(event.subject))
        elif key not in self.draft.allocations:
            self._contradict(event, f"{key} starts on a node that the events do not name")

    def _start(self, key: str, node: str) -> None:
        """Start a pod.

        One that no dump describes is pinned to its node, so that no plan of ours evicts it.
        """
        if key in self.undescribed:
            self.draft.requests[key][1]["allocationTags"] = {REQUIRED_NODE: node}
        self.draft.start(key, node)

    def _release(self, key: str, event: Event) -> None:
        if key in self.draft.allocations:
            self.draft.release(key)
        elif key not in self.gone:
            self._contradict(event, f"{key} ends, and was never seen to run")
        self.gone.add(key)

    def _remove_application(self, event: Event) -> None:
        application = self.draft.applications.get(event.subject, {})
        for each in list(application.get("requests") or ()):
            self.draft.withdraw(each["allocationKey"])
        for each in list(application.get("allocations") or ()):
            self._release(each["allocationKey"], event)

    def _contradict(self, event: Event, text: str) -> None:
        if event.time > self.since + _DUMP_TAKES or event.what is H.ASKED:
            self.contradiction = self.contradiction or text


def _occupy(node: Json, resource: Amounts, sign: int) -> None:
    shift(node, "occupied", resource, sign)
    shift(node, "available", resource, -sign)


def details_in(manifest: Json, keys: set[str]) -> dict[str, PodDetails]:
    draft, found = Draft(manifest), {}
    for key, (_, claim) in [*draft.allocations.items(), *draft.requests.items()]:
        if key in keys:
            request = {name: claim[name] for name in _LASTING if claim.get(name)}
            name = draft.cached_name(claim)
            cached = {name: {**draft.cached_pods[name], "nodeName": ""}} if name in draft.cached_pods else {}
            found[key] = PodDetails(request, cached)
    return found
