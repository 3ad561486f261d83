"""This module reads the tree of queues, with every queue's properties resolved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reprieve.common.lazy import cached_property
from reprieve.yunikorn.amounts import Amounts
from reprieve_models import InputError
from reprieve_models.yunikorn import Configured, LimitInfo, QueueInfo
from reprieve_models.yunikorn_config import QueueLimit, parse_amounts, parse_duration

DEFAULT_DELAY = 30 * 10**9
"""How long an ask waits before it may preempt, in nanoseconds, unless its queue says otherwise."""
_OFFSET = re.compile(r"[+-]?[0-9]{1,10}")


class QueuePolicy(NamedTuple):
    """These are a queue's properties for preemption and priority. Delays are in nanoseconds."""

    disabled: bool = False
    fence: bool = False
    priority_fence: bool = False
    offset: int = 0
    delay: int = DEFAULT_DELAY
    quota_delay: int = 0


@dataclass(frozen=True)
class UserLimit:
    """This is the most that each of some users may hold in a queue."""

    users: tuple[str, ...]
    resources: Amounts
    is_partly_modelled: bool
    """It also limits groups or applications, whose use YuniKorn tracks outside the dump."""


@dataclass(frozen=True)
class Queue:
    """This is one queue with its settings and its usage."""

    path: str
    leaf: bool
    managed: bool = True
    """Named in the configuration, as opposed to made on demand."""
    max: Amounts = field(default_factory=dict)
    guaranteed: Amounts = field(default_factory=dict)
    allocated: Amounts = field(default_factory=dict)
    preempting: Amounts = field(default_factory=dict)
    policy: QueuePolicy = field(default_factory=QueuePolicy)
    limits: tuple[UserLimit, ...] = ()
    max_applications: int = 0
    running_applications: int = 0
    starting_applications: frozenset[str] = frozenset()

    @cached_property
    def lineage(self) -> tuple[str, ...]:
        """Its own path, then its ancestors' up to the root."""
        parts = self.path.split(".")
        return tuple(".".join(parts[:length]) for length in range(len(parts), 0, -1))

    @cached_property
    def used(self) -> Amounts:
        """What it holds, less what is already being preempted."""
        return {name: amount - self.preempting.get(name, 0) for name, amount in self.allocated.items()}


def read_tree(root: QueueInfo, configured: Sequence[Configured]) -> dict[str, Queue]:
    limits = dict(_limits_by_path(configured, ""))
    queues: dict[str, Queue] = {}
    for info, parent in _walk(root, ""):
        if info.path in queues:
            raise InputError("it is given twice", object=f"queue {info.path}", field="queuename")
        if info.path.rpartition(".")[0] != parent:
            raise InputError(
                f"expected the full path of a child of {parent!r}",
                object=f"queue {info.path}",
                field="queuename",
            )
        queues[info.path] = Queue(
            path=info.path,
            leaf=not info.children and info.is_leaf is not False,
            managed=info.is_managed,
            max=info.max_resource,
            guaranteed=unless_zero(info.guaranteed_resource),
            allocated=info.allocated_resource,
            preempting=info.preempting_resource,
            policy=_policy_in(info),
            limits=limits.get(info.path, ()),
            max_applications=info.max_running_apps,
            running_applications=info.running_apps,
            starting_applications=frozenset(info.allocating_accepted_apps),
        )
    return queues


def unless_zero(limit: Amounts) -> Amounts:
    """Return a max or a guarantee, or none if it is zero in every type, as YuniKorn then ignores it."""
    return limit if any(limit.values()) else {}


def user_limit(limit: QueueLimit | LimitInfo) -> UserLimit:
    try:
        resources = parse_amounts(limit.max_resources)
    except ValueError as error:
        raise InputError(f"Limits: MaxResources: {error}", field="config") from error
    return UserLimit(limit.users, resources, bool(limit.groups or limit.max_applications))


def policy_of(properties: Mapping[str, str]) -> tuple[QueuePolicy, list[str]]:
    """Parse a queue's properties. Also return the keys that YuniKorn cannot read, and so defaults."""
    preemption = properties.get("preemption.policy", "").lower()
    priority = properties.get("priority.policy", "").lower()
    offset = _offset(properties.get("priority.offset", "0"))
    delay = _duration(properties.get("preemption.delay", "30s"))
    quota_delay = _duration(properties.get("quota.preemption.delay", "0"))
    readable = {
        "preemption.policy": preemption in ("", "default", "fence", "disabled"),
        "priority.policy": priority in ("", "default", "fence"),
        "priority.offset": offset is not None,
        "preemption.delay": bool(delay),
        "quota.preemption.delay": quota_delay is not None,
    }
    policy = QueuePolicy(
        disabled=preemption == "disabled",
        fence=preemption == "fence",
        priority_fence=priority == "fence",
        offset=offset or 0,
        delay=delay or DEFAULT_DELAY,
        quota_delay=quota_delay or 0,
    )
    return policy, [key for key, is_readable in readable.items() if not is_readable]


def _offset(text: str) -> int | None:
    return int(text) if _OFFSET.fullmatch(text) and -(2**31) <= int(text) < 2**31 else None


def _duration(text: str) -> int | None:
    try:
        nanoseconds = parse_duration(text)
    except ValueError:
        return None
    return nanoseconds if nanoseconds >= 0 else None


def _policy_in(info: QueueInfo) -> QueuePolicy:
    if info.is_preemption_fence is None and info.properties:
        return policy_of(info.properties)[0]
    return QueuePolicy(
        disabled=not info.preemption_enabled,
        fence=bool(info.is_preemption_fence),
        priority_fence=info.is_priority_fence,
        offset=info.priority_offset,
        delay=info.preemption_delay if info.preemption_delay > 0 else DEFAULT_DELAY,
        quota_delay=max(info.quota_preemption_delay, 0),
    )


def _walk(info: QueueInfo, parent: str) -> Iterator[tuple[QueueInfo, str]]:
    yield info, parent
    for child in info.children:
        yield from _walk(child, info.path)


def _limits_by_path(queues: Sequence[Configured], prefix: str) -> Iterator[tuple[str, tuple[UserLimit, ...]]]:
    for queue in queues:
        path = prefix + queue.name.lower()
        yield path, tuple(map(user_limit, queue.limits))
        yield from _limits_by_path(queue.queues, f"{path}.")
