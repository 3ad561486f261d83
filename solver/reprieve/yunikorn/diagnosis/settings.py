"""The settings that a fix may change, as users write them, and the way back into a cluster's documents."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reprieve.diagnosis.editing import Json, section
from reprieve.store import Store
from reprieve.yunikorn.amounts import Amounts
from reprieve.yunikorn.draft import Draft as Dump
from reprieve.yunikorn.queues import DEFAULT_DELAY, Queue, policy_of
from reprieve.yunikorn.reading.documents import CONFIG, DUMP, FACTS
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.state import queue_file
from reprieve_models.quantities import format_amount
from reprieve_models.yunikorn_config import parse_amounts

Sheets = Mapping[tuple[str, str], Json]
"""The changed settings of a Queue, Pod, Node or Partition, by kind and name."""

_UNITS = {"m": 60 * 10**9, "s": 10**9, "ns": 1}


def spelled(name: str, amount: int) -> str:
    return format_amount("cpu" if name == "vcore" else name, amount)


def sheet_of(request: AskAttempt, kind: str, name: str) -> Json:
    if kind == "Queue":
        return queue_sheet(request.partition.queues[name])
    if kind == "Partition":
        return {"preemption": {"enabled": request.partition.preempts}}
    if kind == "Node":
        return {"unschedulable": not request.partition.nodes[name].schedulable}
    ask = request.ask
    policy = "PreemptLowerPriority" if ask.may_preempt else "Never"
    return {"priority": ask.priority, "preemptionPolicy": policy, "requests": _all_spelled(ask.resource)}


def _all_spelled(amounts: Amounts) -> dict[str, str]:
    return {name: spelled(name, amount) for name, amount in amounts.items()}


def queue_sheet(queue: Queue) -> Json:
    policy = queue.policy
    properties = {
        "preemption.policy": "disabled" if policy.disabled else "fence" if policy.fence else None,
        "priority.policy": "fence" if policy.priority_fence else None,
        "priority.offset": str(policy.offset) if policy.offset else None,
        "preemption.delay": _span(policy.delay) if policy.delay != DEFAULT_DELAY else None,
        "quota.preemption.delay": _span(policy.quota_delay) if policy.quota_delay else None,
    }
    limits = {"guaranteed": queue.guaranteed, "max": queue.max} if "." in queue.path else {}
    sheet = {
        "resources": {side: _all_spelled(amounts) for side, amounts in limits.items() if amounts},
        "properties": {key: value for key, value in properties.items() if value},
        "maxapplications": queue.max_applications,
    }
    return {key: value for key, value in sheet.items() if value}


def _span(nanoseconds: int) -> str:
    unit = next(name for name, size in _UNITS.items() if nanoseconds % size == 0)
    return f"{nanoseconds // _UNITS[unit]}{unit}"


def _with_sheet(queue: Queue, sheet: Json) -> Queue:
    resources = {side: parse_amounts(each) for side, each in sheet.get("resources", {}).items()}
    return replace(
        queue,
        guaranteed=resources.get("guaranteed", {}),
        max=resources.get("max", {}) if "." in queue.path else queue.max,
        policy=policy_of(sheet.get("properties", {}))[0],
        max_applications=sheet.get("maxapplications", 0),
    )


def changed_request(request: AskAttempt, sheets: Sheets) -> AskAttempt:
    """Apply the settings to the models alone, which is much quicker than reading the dump again."""
    partition, ask = request.partition, request.ask
    queues, nodes = dict(partition.queues), partition.nodes
    for (kind, name), sheet in sheets.items():
        if kind == "Queue":
            queues[name] = _with_sheet(queues[name], sheet)
        elif kind == "Partition":
            partition = replace(partition, preempts=sheet["preemption"]["enabled"])
        elif kind == "Node":
            nodes = {**nodes, name: replace(nodes[name], schedulable=not sheet["unschedulable"])}
        else:
            resource, may = parse_amounts(sheet["requests"]), sheet["preemptionPolicy"] != "Never"
            ask = replace(ask, priority=sheet["priority"], resource=resource, may_preempt=may)
    return AskAttempt(replace(partition, queues=queues, nodes=nodes), ask, request.now, request.terms)


def changed_documents(store: Store, request: AskAttempt, sheets: Sheets) -> Iterator[Json]:
    """Yield the dump, and the facts and `queues.yaml` where those would override it."""
    after, ask = changed_request(request, sheets), request.ask
    dump = Dump(store.entries(DUMP)[""].manifest(), request.partition.name)
    for kind, name in sheets:
        if kind == "Queue":
            _write_queue(dump.queues[name], after.partition.queues[name], sheets[kind, name])
        elif kind == "Node":
            dump.nodes[name]["schedulable"] = after.partition.nodes[name].schedulable
        elif kind == "Pod":
            dump.requests[ask.key][1].update(priority=str(after.ask.priority), resource=after.ask.resource)
        else:
            for each in dump.manifest["partitions"]:
                if str(each.get("name", "default")).rpartition("]")[2].lower() == name:
                    each["preemptionEnabled"] = after.partition.preempts
    yield dump.manifest
    if after.ask.may_preempt != ask.may_preempt:
        facts = store.entries(FACTS)[""].manifest() if store.entries(FACTS) else {}
        section(facts, "allowPreemptOther")[ask.key] = True
        yield facts
    if store.entries(CONFIG) and any(kind in ("Queue", "Partition") for kind, _ in sheets):
        yield _changed_file(store, after, sheets)


def _write_queue(info: Json, queue: Queue, sheet: Json) -> None:
    policy = queue.policy
    info |= {"guaranteedResource": queue.guaranteed, "maxResource": queue.max}
    info |= {"preemptionEnabled": not policy.disabled, "isPreemptionFence": policy.fence}
    info |= {"isPriorityFence": policy.priority_fence, "priorityOffset": policy.offset}
    info |= {"preemptionDelay": _span(policy.delay), "quotaPreemptionDelay": _span(policy.quota_delay)}
    info |= {"maxRunningApps": queue.max_applications}
    info["properties"] = (info.get("properties") or {}) | sheet.get("properties", {})


def _changed_file(store: Store, after: AskAttempt, sheets: Sheets) -> Json:
    file = queue_file(store).model_dump(mode="json", by_alias=True, exclude_unset=True)
    [partition] = (
        p for p in file["partitions"] if (p.get("name", "").lower() or "default") == after.partition.name
    )
    if [each["name"] for each in partition["queues"]] != ["root"]:
        partition["queues"] = [{"name": "root", "queues": partition["queues"]}]
    for (kind, name), sheet in sheets.items():
        if kind == "Partition":
            section(partition, "preemption").update(sheet["preemption"])
        elif kind == "Queue":
            entry = partition
            for queue in reversed(after.partition.path(name)):
                entry = _child(entry, queue)
            entry |= sheet | {"properties": entry.get("properties", {}) | sheet.get("properties", {})}
    return file


def _child(parent: Json, queue: Queue) -> Json:
    """A queue that the file leaves out is added with the settings that it has."""
    name, children = queue.path.rpartition(".")[2].lower(), parent.setdefault("queues", [])
    if all(each["name"] != name for each in children):
        children.append({"name": name, **queue_sheet(queue)})
    found: Json = next(each for each in children if each["name"] == name)
    return found
