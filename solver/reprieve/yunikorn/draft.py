"""This module edits a state dump and keeps its totals right, to carry out a plan or to follow events."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from reprieve.yunikorn.amounts import Amounts

Json = dict[str, Any]
REQUIRED_NODE = "yunikorn.apache.org/requiredNode"
_KEPT_ON_START = ("allocationKey", "allocationTags", "resource", "priority", "originator", "placeholder")


class Draft:
    """This is a state dump that is being edited in place. The dump must have been read without fault."""

    def __init__(self, manifest: Json, partition: str | None = None) -> None:
        """Without a partition, names are looked up in all of them."""
        self.manifest = manifest
        only = partition if len(manifest["partitions"]) > 1 else None
        self.queues = {
            q["queuename"]: q for root in _of(manifest, "queues", "partition", only) for q in _walk(root)
        }
        groups = _of(manifest, "nodes", "partitionName", only)
        self.nodes = {str(node["nodeID"]): node for each in groups for node in each.get("nodesInfo") or ()}
        applications = _of(manifest, "applications", "partition", only)
        self.applications = {str(each["applicationID"]): each for each in applications}
        self.allocations = {
            str(c["allocationKey"]): (a, c) for a in applications for c in a.get("allocations") or ()
        }
        self.requests = {
            str(c["allocationKey"]): (a, c) for a in applications for c in a.get("requests") or ()
        }
        self.cached_pods: Json = ((manifest.get("rmDiagnostics") or {}).get("cache") or {}).get("pods") or {}
        self._cached_names = {pod.get("uid"): name for name, pod in self.cached_pods.items()}

    def cached_name(self, claim: Json) -> str | None:
        """Return the `namespace/name` of a claim's pod, if the dump has it."""
        tags = claim.get("allocationTags") or {}
        name, namespace = tags.get("kubernetes.io/meta/podName"), tags.get("kubernetes.io/meta/namespace")
        return self._cached_names.get(claim["allocationKey"], name and f"{namespace or 'default'}/{name}")

    def add_node(self, name: str, capacity: Amounts, schedulable: bool) -> None:
        node = {"nodeID": name, "capacity": capacity, "available": capacity, "schedulable": schedulable}
        self.manifest["nodes"] = [*(self.manifest.get("nodes") or ()), {"nodesInfo": [node]}]
        self.nodes[name] = node

    def add_queue(self, path: str) -> list[str]:
        """Add a dynamic queue with no settings, and its missing ancestors; return those added."""
        if path in self.queues:
            return []
        parent = path.rpartition(".")[0]
        added = self.add_queue(parent)
        self.queues[path] = {"queuename": path, "isManaged": False}
        self.queues[parent]["children"] = [*(self.queues[parent].get("children") or ()), self.queues[path]]
        return [*added, path]

    def add_application(self, name: str, queue: str) -> Json:
        self.applications[name] = {"applicationID": name, "queueName": queue}
        self.manifest["applications"] = [*(self.manifest.get("applications") or ()), self.applications[name]]
        return self.applications[name]

    def add_request(self, application: Json, request: Json) -> None:
        application["requests"] = [*(application.get("requests") or ()), request]
        self.requests[request["allocationKey"]] = application, request

    def withdraw(self, key: str) -> None:
        application, request = self.requests.pop(key)
        application["requests"].remove(request)

    def start(self, key: str, node: str) -> None:
        """Turn a request into an allocation. YuniKorn goes on dating it from the request."""
        application, request = self.requests[key]
        self.withdraw(key)
        allocation = {name: request[name] for name in _KEPT_ON_START if name in request}
        allocation |= {"nodeId": node, "allocationTime": request["requestTime"]}
        if required := request.get("requiredNodeId"):
            allocation["allocationTags"] = {**(request.get("allocationTags") or {}), REQUIRED_NODE: required}
        application["allocations"] = [*(application.get("allocations") or ()), allocation]
        application["applicationState"] = "Running"
        self.allocations[key] = application, allocation
        self._charge(application, allocation, +1)
        if node in self.nodes and "allocations" in self.nodes[node]:
            self.nodes[node]["allocations"] = [*(self.nodes[node]["allocations"] or ()), allocation]

    def mark_preempted(self, key: str) -> None:
        application, allocation = self.allocations[key]
        if not allocation.get("preempted"):
            allocation["preempted"] = True
            for queue in self._path(application):
                shift(queue, "preemptingResource", allocation.get("resource") or {}, +1)

    def release(self, key: str) -> None:
        application, allocation = self.allocations.pop(key)
        application["allocations"].remove(allocation)
        self._charge(application, allocation, -1)
        node = self.nodes.get(str(allocation.get("nodeId")), {})
        if node.get("allocations"):
            node["allocations"] = [each for each in node["allocations"] if each["allocationKey"] != key]
        self.cached_pods.pop(self.cached_name(allocation) or "", None)

    def reserve(self, node: str, key: str) -> None:
        self.nodes[node]["reservations"] = sorted({*(self.nodes[node].get("reservations") or ()), key})

    def unreserve(self, node: str, key: str) -> None:
        self.nodes[node]["reservations"] = [
            each for each in self.nodes[node].get("reservations") or () if each != key
        ]

    def _charge(self, application: Json, allocation: Json, sign: int) -> None:
        resource = allocation.get("resource") or {}
        for queue in self._path(application):
            shift(queue, "allocatedResource", resource, sign)
            if allocation.get("preempted"):
                shift(queue, "preemptingResource", resource, sign)
        if node := self.nodes.get(str(allocation.get("nodeId"))):
            shift(node, "allocated", resource, sign)
            shift(node, "available", resource, -sign)

    def _path(self, application: Json) -> Iterator[Json]:
        path = application.get("queueName") or ""
        while path in self.queues:
            yield self.queues[path]
            path = path.rpartition(".")[0]


def shift(owner: Json, field: str, resource: Amounts, sign: int) -> None:
    """Add to or take from one of an object's resource maps, which leave their zeros out."""
    amounts = {name: int(amount) for name, amount in (owner.get(field) or {}).items()}
    for name, amount in resource.items():
        amounts[name] = amounts.get(name, 0) + sign * int(amount)
    owner[field] = {name: amount for name, amount in amounts.items() if amount}


def facts_without(facts: Json, gone: Collection[str]) -> Json:
    """Return the facts once these pods have ended, when they are in no one's way any more."""
    left = dict(facts)
    if stated := facts.get("allowPreemptSelf"):
        left["allowPreemptSelf"] = {key: allows for key, allows in stated.items() if key not in gone}
    if must_evict := (facts.get("predicates") or {}).get("mustEvict"):
        staying = {node: [key for key in keys or () if key not in gone] for node, keys in must_evict.items()}
        left["predicates"] = {**facts["predicates"], "mustEvict": staying}
    return left


def _of(manifest: Mapping[str, Any], section: str, label: str, partition: str | None) -> list[Json]:
    return [
        each
        for each in manifest.get(section) or ()
        if partition is None or str(each.get(label)).rpartition("]")[2].lower() == partition
    ]


def _walk(queue: Json) -> Iterator[Json]:
    yield queue
    for child in queue.get("children") or ():
        yield from _walk(child)
