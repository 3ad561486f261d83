"""The audit events within the records that GKE, EKS and AKS export. See docs/audit.md."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import from_json

from reprieve.history.changes import mapping, start_of

LISTS = ("entries", "events", "logEvents", "records", "results")
"""The keys under which an export lists its records."""

TRUNCATED = "audit.k8s.io/truncated"
_GKE_DRY_RUN = "command.gke.io/dryRun"

_STAMPED = re.compile(rb"([0-9]{4}-[0-9-]{5}T[0-9:.]+(?:Z|[+-][0-9:]+)?) (?:kube-apiserver\S* )?(.*)")
_CUT_MARK = re.compile(r"\[Truncated[^\]]{0,20}\]\s*$", re.IGNORECASE)
_PATH = re.compile(
    r"(?:/api|(?:/apis/)?(?P<apiGroup>[^/]+))/v[0-9]\w*(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>[^/]+))?"
)
_AKS_COLUMNS = {
    "AuditId": "auditID",
    "Stage": "stage",
    "Verb": "verb",
    "RequestUri": "requestURI",
    "UserAgent": "userAgent",
    "RequestReceivedTime": "requestReceivedTimestamp",
    "StageReceivedTime": "stageTimestamp",
}
_AKS_OBJECTS = ("ObjectRef", "ResponseStatus", "RequestObject", "ResponseObject", "Annotations")


class LoggedEvent(NamedTuple):
    """One audit event, with what the cloud's record around it adds."""

    event: Mapping[str, Any]
    """In the API server's own form."""
    is_cut: bool = False
    """Its text stopped midway, so its last field may be incomplete."""
    cluster: str = ""
    time: object = None
    """The time of the record around it."""


def stamped_line(line: bytes) -> dict[str, str] | None:
    """CloudWatch's export to S3 and `aws logs tail` put a time before each message."""
    found = _STAMPED.match(line)
    return found and {"timestamp": found[1].decode(), "message": found[2].decode(errors="replace")}


def cloud_of(record: object) -> str | None:
    """Name the cloud that writes records like this one."""
    if isinstance(record, list):
        return cloud_of(record[0]) if record else None
    fields = mapping(record)
    if "kind" in fields or "auditID" in fields:
        return None
    if not fields.keys().isdisjoint(("protoPayload", "insertId", "logName")):
        return "GKE"
    if fields.keys() >= {"timestamp", "message"} or fields.keys() >= {"field", "value"}:
        return "EKS"
    if not fields.keys().isdisjoint(("@message", "logEvents", "logStreamName", "searchedLogStreams")):
        return "EKS"
    if fields.keys() >= {"category", "properties"} or not fields.keys().isdisjoint(("AuditId", "log_s")):
        return "AKS"
    return next((cloud_of(each) for each in _inner(fields)), None)


def events_in(record: object, cluster: str = "") -> Iterator[LoggedEvent]:
    """Yield the audit events of one record. Exports hold other logs too, and those yield nothing."""
    fields = mapping(record)
    if "verb" in fields:
        yield LoggedEvent(fields, cluster=cluster)
    elif "protoPayload" in fields:
        yield from _of_log_entry(fields)
    elif "AuditId" in fields:
        yield _of_table_row(fields)
    elif message := _message(fields):
        cluster = str(fields.get("resourceId") or fields.get("ResourceId") or cluster)
        yield from _of_message(message, cluster, _time_around(fields))
    else:
        for each in record if isinstance(record, list) else _inner(fields):
            yield from events_in(each, str(fields.get("logGroup") or cluster))


def salvaged(line: bytes) -> LoggedEvent:
    """Return as much of an event as stands before the cut in a line."""
    record = start_of(line)
    if "verb" in record:
        return LoggedEvent(record, is_cut=True)
    if "protoPayload" in record:
        event = next(_of_log_entry(record), LoggedEvent({})).event
        return LoggedEvent({**event, "responseObject": None} if event.get("objectRef") else {})
    return next(
        _of_message(_message(start_of(line, "trailing-strings")), "", None), LoggedEvent({}, is_cut=True)
    )


def target_at(path: str) -> dict[str, str]:
    """Return the `objectRef` of a request's path, or of a Cloud Logging entry's `resourceName`."""
    found = _PATH.fullmatch(path.partition("?")[0])
    return (
        {name: part for name, part in found.groupdict().items() if part and part != "core"} if found else {}
    )


def _inner(fields: Mapping[str, Any]) -> Iterator[Any]:
    for key in (*LISTS, "items") if fields.get("kind") == "EventList" else LISTS:
        yield from _list(fields.get(key))
    for table in map(mapping, _list(fields.get("tables"))):
        names = [str(mapping(each).get("name")) for each in _list(table.get("columns"))]
        yield from (dict(zip(names, _list(row), strict=False)) for row in _list(table.get("rows")))


def _message(fields: Mapping[str, Any]) -> object:
    if fields.get("field") == "@message":
        return fields.get("value")
    keys = ("message", "@message", "log_s", "jsonPayload", "textPayload")
    return next(filter(None, map(fields.get, keys)), None) or _object(fields.get("properties")).get("log")


def _of_message(message: object, cluster: str, time: object) -> Iterator[LoggedEvent]:
    event = _object(message)
    if "verb" in event:
        yield LoggedEvent(event, False, cluster, time)
    elif not event and isinstance(message, str) and message.startswith("{"):
        yield LoggedEvent(start_of(_CUT_MARK.sub("", message)), True, cluster, time)


def _of_log_entry(entry: Mapping[str, Any]) -> Iterator[LoggedEvent]:
    """Cloud Logging keeps no audit event, but the same facts under other names."""
    payload, piece = mapping(entry["protoPayload"]), mapping(entry.get("split"))
    if payload.get("serviceName", "k8s.io") != "k8s.io" or piece.get("index") or "methodName" not in payload:
        return
    *method, verb = str(payload["methodName"]).split(".")
    checked = mapping(next(iter(_list(payload.get("authorizationInfo"))), None))
    target = target_at(str(payload.get("resourceName") or checked.get("resource")))
    body = {} if piece else {k: v for k, v in mapping(payload.get("response")).items() if k != "@type"}
    was_never_stored = "uid" in mapping(body.get("metadata")) and "resourceVersion" not in body["metadata"]
    is_dry_run = was_never_stored or _GKE_DRY_RUN in mapping(entry.get("labels"))
    operation = mapping(entry.get("operation"))
    event = {
        "auditID": operation.get("id") or entry.get("insertId"),
        "stage": "RequestReceived"
        if operation.keys() & {"first", "last"} == {"first"}
        else "ResponseComplete",
        "verb": verb,
        "userAgent": mapping(payload.get("requestMetadata")).get("callerSuppliedUserAgent"),
        "objectRef": target | ({"subresource": "status"} if target and method[-1:] == ["status"] else {}),
        "responseStatus": {"code": 400 if mapping(payload.get("status")).get("code") or is_dry_run else 200},
        "requestObject": payload.get("request"),
        "responseObject": body,
        "annotations": {TRUNCATED: "true"} if piece else entry.get("labels"),
    }
    labels = mapping(mapping(entry.get("resource")).get("labels"))
    cluster = "/".join(str(labels[k]) for k in ("project_id", "location", "cluster_name") if k in labels)
    yield LoggedEvent(event, False, cluster, entry.get("timestamp"))


def _of_table_row(row: Mapping[str, Any]) -> LoggedEvent:
    """A row of AKSAudit or AKSAuditAdmin. The `az` command gives its objects as text."""
    event = {name: row[column] for column, name in _AKS_COLUMNS.items() if column in row}
    event |= {column[0].lower() + column[1:]: _object(row.get(column)) for column in _AKS_OBJECTS}
    if "too-big" in str(row.get("ResponseObject"))[:40]:
        event["annotations"] = {TRUNCATED: "true"}
    return LoggedEvent(event, False, str(row.get("_ResourceId") or ""), row.get("TimeGenerated"))


def _time_around(fields: Mapping[str, Any]) -> object:
    time = fields.get("timestamp") or fields.get("time") or fields.get("TimeGenerated")
    with suppress(OverflowError, OSError, ValueError):
        return datetime.fromtimestamp(time / 1000, UTC).isoformat() if isinstance(time, int) else time
    return None


def _object(value: object) -> Mapping[str, Any]:
    with suppress(ValueError):
        return mapping(from_json(value) if isinstance(value, str) else value)
    return {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
