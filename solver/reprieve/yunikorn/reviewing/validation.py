"""This module finds what YuniKorn refuses in a `queues.yaml`.

The maxima and the guarantees are compared in `yunikorn/overlay.py`.
"""

from collections.abc import Iterator
from itertools import product

from pydantic import ValidationError

from reprieve.diagnosis.editing import Json
from reprieve.reading.manifests import entries
from reprieve.reviewing.scheduler import Fault
from reprieve.yunikorn.amounts import Amounts, above, spelled
from reprieve.yunikorn.reading.documents import CONFIG, kind_of
from reprieve_models import InputError
from reprieve_models.yunikorn import QueueConfig
from reprieve_models.yunikorn_config import QueueFile, QueueLimit, QueueSection, parse_amounts

_Limits = dict[tuple[str, str], tuple[Amounts, int]]
"""The most resources and applications, by `user` or `group` and a name."""


def faults(document: Json, replaced: Json | None) -> Iterator[Fault]:
    if kind_of(document) != CONFIG:
        return
    try:
        [entry] = entries([("", document)])
    except InputError as error:
        yield from _unreadable(document, error)
        return
    for file in entry.model.files.values() if isinstance(entry.model, QueueConfig) else ():
        for partition in file.partitions:
            root = partition.root
            if root.limits and partition.limits and root.limits != partition.limits:
                yield f"partition {partition.name}: limits", "differ from those of its root queue"
            limited = root.model_copy(update={"limits": root.limits or partition.limits})
            yield from _of_queue(limited, "root", {})


def _unreadable(document: Json, error: InputError) -> Iterator[Fault]:
    """Yield all the faults of a bare file, or the first of a file in a ConfigMap."""
    if "kind" in document:
        yield "", str(error)
        return
    try:
        QueueFile.model_validate(document)
    except ValidationError as invalid:
        for each in invalid.errors(include_url=False):
            path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in each["loc"])
            why = "there is no such key" if each["type"] == "extra_forbidden" else each["msg"]
            if each["type"] != "too_short" or invalid.error_count() == 1:
                yield path.lstrip("."), why.removeprefix("Value error, ")


def _of_queue(queue: QueueSection, path: str, inherited: _Limits) -> Iterator[Fault]:
    """`inherited` has the limits of the queues above."""
    for name, acl in (("submitacl", queue.submit_acl), ("adminacl", queue.admin_acl)):
        if len(acl.split()) > 2:
            yield f"{path}: {name}", "has more than a list of users and a list of groups"
    own: _Limits = {}
    for limit in queue.limits:
        yield from ((f"{path}: limits", why) for why in _of_limit(limit, queue, own, inherited))
    for child in queue.queues:
        below = f"{path}.{child.name}"
        if queue.max_applications and not 0 < child.max_applications <= queue.max_applications:
            why = f"must be set, and at most the {queue.max_applications} of {path}"
            yield f"{below}: maxapplications", why
        yield from _of_queue(child, below, {**inherited, **own})


def _of_limit(limit: QueueLimit, queue: QueueSection, own: _Limits, inherited: _Limits) -> Iterator[str]:
    resources, applications = parse_amounts(limit.max_resources), limit.max_applications
    if not (limit.users or limit.groups):
        yield "a limit names no user and no group"
    if not (any(resources.values()) if resources else applications):
        yield "a limit needs maxresources above zero, or maxapplications"
    if 0 < queue.max_applications < applications:
        yield "a limit's maxapplications is above the queue's"
    if excess := above(resources, parse_amounts(queue.resources.max)):
        yield f"a limit is above the queue's max by {spelled(excess)}"
    for key in [*product(["user"], limit.users), *product(["group"], limit.groups)]:
        who, wildcard = " ".join(key), (key[0], "*")
        if key in own or wildcard in own:
            yield f"{who} is given twice, or after the wildcard"
        own[key] = resources, applications
        most, most_applications = inherited.get(key) or inherited.get(wildcard) or ({}, 0)
        if above(resources, most) or 0 < most_applications < applications:
            yield f"{who} is allowed more than in a parent queue"
    if [name for kind, name in own if kind == "group"] == ["*"] and "*" in limit.groups:
        yield "the group wildcard needs a limit for a named group before it"
