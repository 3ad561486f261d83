"""The parts of YuniKorn's state dump that bear on preemption, and the facts that a dump lacks."""

from dataclasses import field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator
from pydantic.alias_generators import to_camel

from reprieve_models.kubernetes import Object
from reprieve_models.quantities import INT64_MAX
from reprieve_models.record import Int32, Name, Text, at, record
from reprieve_models.yunikorn_config import QueueFile, parse_duration
from reprieve_models.yunikorn_pods import Cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment_of(nanoseconds: int) -> datetime:
    """Cut Unix nanoseconds to the microseconds that a `datetime` holds."""
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def nanoseconds_of(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def _without_zeros(amounts: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount} if 0 in amounts.values() else amounts


def _labels_among(tags: object) -> object:
    """The shim passes a pod's labels on as tags."""
    if not isinstance(tags, dict):
        return tags
    prefix = "kubernetes.io/label/"
    return {key.removeprefix(prefix): value for key, value in tags.items() if key.startswith(prefix)}


def _tag(name: str) -> Any:
    return Field(validation_alias=AliasPath("allocationTags", name))


Int64 = Annotated[int, Field(ge=-INT64_MAX - 1, le=INT64_MAX)]
Amounts = dict[str, Int64]
"""`vcore` is in millicores and `memory` in bytes."""
Size = Annotated[dict[str, Annotated[int, Field(ge=0, le=INT64_MAX)]], AfterValidator(_without_zeros)]
Duration = Annotated[int, PlainValidator(parse_duration)]


@record
class Claim:
    """The base of a request and of the allocation that it becomes."""

    key: Annotated[Name, at("allocationKey")]
    resource: Size = field(default_factory=dict)
    priority: Int32 = 0
    originator: bool = False
    placeholder: bool = False
    namespace: Annotated[str, _tag("kubernetes.io/meta/namespace")] = "default"
    pod_name: Annotated[str, _tag("kubernetes.io/meta/podName")] = ""
    tagged_node: Annotated[str, _tag("yunikorn.apache.org/requiredNode")] = ""


@record
class Allocation(Claim):
    """A pod that YuniKorn has placed on a node."""

    created: Annotated[Int64, at("allocationTime", "requestTime")]
    node_id: str = ""
    preempted: bool = False
    labels: Annotated[dict[str, Text], BeforeValidator(_labels_among), at("allocationTags")] = field(
        default_factory=dict
    )


@record
class LogEntry:
    """One line of a request's allocation log, which says why it was not placed."""

    message: str = ""
    last_occurrence: Int64 = 0


@record
class Request(Claim):
    """An ask: a pod that was submitted to YuniKorn."""

    created: Annotated[Int64, at("requestTime")]
    required_node_id: str = ""
    task_group_name: str = ""
    triggered_preemption: bool = False
    allocation_log: tuple[LogEntry, ...] = ()


@record
class Placeholders:
    """The counts of the placeholder pods of one task group in a gang."""

    task_group_name: str = ""
    count: int = 0
    replaced: int = 0
    timedout: int = 0


@record
class Application:
    """A YuniKorn application, with its asks and its allocations."""

    name: Annotated[str, at("applicationID")]
    queue_name: str = ""
    partition: str = ""
    user: str = ""
    application_state: str = ""
    allocations: tuple[Allocation, ...] = ()
    requests: tuple[Request, ...] = ()
    placeholder_data: tuple[Placeholders, ...] = ()


@record
class DumpNode:
    """A node as YuniKorn sees it."""

    name: Annotated[Name, at("nodeID")]
    capacity: Amounts = field(default_factory=dict)
    allocated: Amounts = field(default_factory=dict)
    available: Amounts = field(default_factory=dict)
    schedulable: bool
    reservations: tuple[str, ...] = ()


@record
class Nodes:
    """The nodes of one partition."""

    partition_name: str = ""
    nodes_info: tuple[DumpNode, ...] = ()


@record
class QueueInfo:
    """A queue in a state dump, with its quotas, its usage and its children."""

    path: Annotated[Name, at("queuename")]
    partition: str = ""
    is_leaf: bool | None = None
    is_managed: bool = True
    max_resource: Amounts = field(default_factory=dict)
    guaranteed_resource: Amounts = field(default_factory=dict)
    allocated_resource: Amounts = field(default_factory=dict)
    preempting_resource: Amounts = field(default_factory=dict)
    properties: dict[str, Text] = field(default_factory=dict)
    preemption_enabled: bool = True
    is_preemption_fence: bool | None = None
    """None in a dump from a release that reports only `properties`."""
    is_priority_fence: bool = False
    priority_offset: Int32 = 0
    preemption_delay: Duration = 0
    quota_preemption_delay: Duration = 0
    max_running_apps: int = 0
    running_apps: int = 0
    allocating_accepted_apps: tuple[str, ...] = ()
    children: tuple["QueueInfo", ...] = ()


@record
class PartitionInfo:
    """A partition in a state dump, with its switches for preemption."""

    name: str = "default"
    preemption_enabled: bool | None = None
    quota_preemption_enabled: bool = False


@record
class LimitInfo:
    """A limit on what some users or groups may run in a queue."""

    users: Annotated[tuple[str, ...], at("Users")] = ()
    groups: Annotated[tuple[str, ...], at("Groups")] = ()
    max_resources: Annotated[dict[str, str], at("MaxResources")] = field(default_factory=dict)
    max_applications: Annotated[int, at("MaxApplications")] = 0


@record
class Configured:
    """A partition or queue in the dump's `config`, which alone has the limits of users and groups."""

    name: Annotated[str, at("Name")] = ""
    limits: Annotated[tuple[LimitInfo, ...], at("Limits")] = ()
    queues: Annotated[tuple["Configured", ...], at("Queues")] = ()


@record
class Document(Object):
    """A whole document, which a cluster stores as it does an API object."""

    name: str = ""


@record
class Build:
    """The version of a YuniKorn shim and of its core."""

    version: Annotated[Text, at("buildVersion")] = ""
    core: Annotated[Text, at("coreSHA")] = ""


@record
class ClusterInfo:
    """The part of a state dump that says which build of YuniKorn wrote it."""

    rm_build_information: tuple[Build, ...] = ()


@record
class StateDump(Document):
    """YuniKorn's full state dump, from `/ws/v1/fullstatedump`."""

    timestamp: Annotated[Int64, Field(gt=0)]
    partitions: Annotated[tuple[PartitionInfo, ...], Field(min_length=1)]
    queues: Annotated[tuple[QueueInfo, ...], Field(min_length=1)]
    applications: tuple[Application, ...] = ()
    nodes: tuple[Nodes, ...] = ()
    configured: Annotated[tuple[Configured, ...], at("config.Partitions")] = ()
    cache: Annotated[Cache | None, at("rmDiagnostics.cache")] = None
    cluster_info: tuple[ClusterInfo, ...] = ()

    def times(self) -> list[datetime]:
        return [moment_of(self.timestamp)]


@record
class QueueConfig(Document):
    """A bare `queues.yaml`, or the files of one ConfigMap by their policy group."""

    policy_group: str | None = None
    files: dict[str, QueueFile]


class _Stated(BaseModel):
    """The base of facts. People write them by hand, so a misspelt key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True
    )


class Predicates(_Stated):
    """The stated results of Kubernetes' node checks: nodes that are ruled out, and pods that must go."""

    denied_nodes: frozenset[str] = frozenset()
    must_evict: dict[str, frozenset[str]] = {}


class Facts(_Stated):
    """The facts that a dump lacks and that a user may state. None means that nothing is known."""

    allow_preempt_self: dict[str, bool] | None = None
    allow_preempt_other: dict[str, bool] | None = None
    quota_timer_expired: bool | None = None
    predicates: Predicates | None = None
    stale_reservations: frozenset[str] = frozenset()


@record
class FactSheet(Document):
    """The document in which a cluster stores its `Facts`."""

    facts: Facts
