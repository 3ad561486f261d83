"""Audit events, wrapped as each cloud exports them."""

import gzip
import json
from datetime import datetime


def events_of(run):
    with gzip.open(run / "apiserver-audit.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def truncated(event):
    """The API server drops the bodies of an event that is too large, and says so."""
    kept = {name: each for name, each in event.items() if name not in ("requestObject", "responseObject")}
    return kept | {"annotations": {"audit.k8s.io/truncated": "true"}}


def evictions(events):
    """Return the indexes of the events that evict."""
    evicted, found = set(), []
    for index, event in enumerate(events):
        body = event.get("responseObject") or {}
        if body.get("kind") == "Workload":
            conditions = body.get("status", {}).get("conditions", [])
            marks = [each for each in conditions if (each["type"], each["status"]) == ("Preempted", "True")]
            for mark in {(body["metadata"]["uid"], each["lastTransitionTime"]) for each in marks} - evicted:
                evicted.add(mark)
                found.append(index)
    return found


def log_entry(event, cluster="gpus"):
    """Cloud Logging's `LogEntry` has the time of the request, gRPC's codes, and no query."""
    target, code = event["objectRef"], event["responseStatus"]["code"]
    group, version = target.get("apiGroup") or "core", target.get("apiVersion", "v1beta2")
    scope = ["namespaces", target["namespace"]] if "namespace" in target else []
    last = [target["resource"], target.get("name"), target.get("subresource")]
    method = [
        *reversed(group.split(".")),
        version,
        target["resource"],
        target.get("subresource"),
        event["verb"],
    ]
    payload = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "methodName": ".".join(filter(None, method)),
        "requestMetadata": {"callerSuppliedUserAgent": event.get("userAgent")},
        "resourceName": "/".join(filter(None, [group, version, *scope, *last])),
        "serviceName": "k8s.io",
        "status": {"code": 10} if code >= 300 else {},
    }
    for theirs, ours in (("request", "requestObject"), ("response", "responseObject")):
        if body := event.get(ours):
            payload[theirs] = (
                {"@type": f"{group}/{version}.Object", **body} if isinstance(body, dict) else body
            )
    return {
        "insertId": event.get("auditID"),
        "labels": event.get("annotations", {}),
        "logName": "projects/lab/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"first": True, "id": event.get("auditID"), "last": True, "producer": "k8s.io"},
        "protoPayload": payload,
        "resource": {"type": "k8s_cluster", "labels": {"cluster_name": cluster, "project_id": "lab"}},
        "timestamp": event.get("requestReceivedTimestamp", event["stageTimestamp"]),
    }


def log_event(event):
    moment = int(datetime.fromisoformat(event["stageTimestamp"]).timestamp() * 1000)
    return {"logStreamName": "kube-apiserver-audit-0", "timestamp": moment, "message": json.dumps(event)}


def diagnostic_record(event):
    properties = {"log": json.dumps(event), "stream": "stdout", "pod": "kube-apiserver-0"}
    names = {"category": "kube-audit", "resourceId": "/SUBSCRIPTIONS/0/MANAGEDCLUSTERS/GPUS"}
    return names | {"time": event["stageTimestamp"], "properties": properties}


def table_row(event, as_text=False):
    """A row of AKSAudit. It has a word of its own for a body that was too large."""
    bodies = {
        "ObjectRef": "objectRef",
        "ResponseStatus": "responseStatus",
        "ResponseObject": "responseObject",
    }
    row = {
        column: json.dumps(event.get(name)) if as_text else event.get(name) for column, name in bodies.items()
    }
    if "audit.k8s.io/truncated" in event.get("annotations", {}):
        row["ResponseObject"] = "skipped-too-big-size-object"
    names = {"AuditId": event.get("auditID", ""), "Stage": event["stage"], "Verb": event["verb"]}
    return row | names | {"RequestUri": event["requestURI"], "StageReceivedTime": event["stageTimestamp"]}


def _lines(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def _insights(event):
    return [{"field": "@timestamp", "value": "-"}, {"field": "@message", "value": json.dumps(event)}]


def _tables(events):
    rows = [table_row(each, as_text=True) for each in events]
    columns = [{"name": name, "type": "string"} for name in rows[0]]
    return {
        "tables": [{"name": "PrimaryResult", "columns": columns, "rows": [[*each.values()] for each in rows]}]
    }


def _batches(events, size=5):
    return [events[start : start + size] for start in range(0, len(events), size)]


EXPORTS = {
    "gke-gcloud": lambda events: json.dumps(list(map(log_entry, events)), indent=1),
    "gke-sink": lambda events: _lines(map(log_entry, events)),
    "gke-api": lambda events: json.dumps({"entries": list(map(log_entry, events)), "nextPageToken": "0"}),
    "eks-cli": lambda events: json.dumps(
        {"events": list(map(log_event, events)), "searchedLogStreams": []}, indent=1
    ),
    "eks-s3": lambda events: "".join(f"{each['stageTimestamp']} {json.dumps(each)}\n" for each in events),
    "eks-firehose": lambda events: "".join(
        json.dumps({"messageType": "DATA_MESSAGE", "logEvents": list(map(log_event, batch))})
        for batch in _batches(events)
    ),
    "eks-insights": lambda events: json.dumps(
        {"results": list(map(_insights, events)), "status": "Complete"}
    ),
    "eks-console": lambda events: json.dumps([{"@timestamp": "-", "@message": each} for each in events]),
    "aks-storage": lambda events: _lines(map(diagnostic_record, events)),
    "aks-event-hubs": lambda events: _lines(
        {"records": list(map(diagnostic_record, each))} for each in _batches(events)
    ),
    "aks-table": lambda events: json.dumps(list(map(table_row, events))),
    "aks-az": lambda events: json.dumps([table_row(each, as_text=True) for each in events], indent=1),
    "aks-api": lambda events: json.dumps(_tables(events)),
    "aks-diagnostics": lambda events: json.dumps(
        [{"Category": "kube-audit", "log_s": json.dumps(each)} for each in events]
    ),
}


def exported(run, export, folder):
    """Write a recording newest first, in two files that overlap, with one eviction's event truncated."""
    events = events_of(run)
    found = evictions(events)
    cut = found[len(found) // 2]
    events[cut] = truncated(events[cut])
    middle = len(events) // 3
    parts = {folder / "new.json": events[middle - 200 :], folder / "old.json": events[: middle + 200]}
    for path, part in parts.items():
        path.write_text(EXPORTS[export](part[::-1]))
    return [*parts, run / "kueue-config.yaml"]
