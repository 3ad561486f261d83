"""A record of YuniKorn's events API."""

from dataclasses import field
from enum import Enum
from typing import Annotated

from pydantic import Field

from reprieve_models.record import at, record
from reprieve_models.yunikorn import Int64

_REQUEST, _APPLICATION, _NODE, _QUEUE = 1, 2, 3, 4
_SET, _ADD, _REMOVE = 1, 2, 3


class Happening(Enum):
    """A type of event that bears on preemption, as YuniKorn's numbers for type, change and detail."""

    MESSAGE = _REQUEST, 0, 0
    ASKED = _APPLICATION, _ADD, 201
    ALLOCATED = _APPLICATION, _ADD, 200
    ASK_CANCELLED = _APPLICATION, _REMOVE, 100
    ASK_TIMED_OUT = _APPLICATION, _REMOVE, 102
    STOPPED = _APPLICATION, _REMOVE, 500
    PREEMPTED = _APPLICATION, _REMOVE, 501
    TIMED_OUT = _APPLICATION, _REMOVE, 502
    REPLACED = _APPLICATION, _REMOVE, 503
    LOST_WITH_NODE = _APPLICATION, _REMOVE, 504
    APPLICATION_REMOVED = _APPLICATION, _REMOVE, 0
    NODE_ADDED = _NODE, _ADD, 0
    NODE_REMOVED = _NODE, _REMOVE, 300
    NODE_SCHEDULABLE = _NODE, _SET, 302
    NODE_TOOK = _NODE, _ADD, 303
    NODE_FREED = _NODE, _REMOVE, 303
    NODE_CAPACITY = _NODE, _SET, 304
    NODE_OCCUPIED = _NODE, _SET, 305
    RESERVED = _NODE, _ADD, 306
    UNRESERVED = _NODE, _REMOVE, 306
    QUEUE_MAX = _QUEUE, _SET, 403
    QUEUE_GUARANTEE = _QUEUE, _SET, 404
    APPLICATION_QUEUED = _QUEUE, _ADD, 405
    QUOTA_ENFORCED = _QUEUE, _SET, 407


_BY_NUMBERS = {each.value: each for each in Happening}


@record
class EventAmount:
    """The amount of one resource in an event."""

    value: Int64 = 0


@record
class EventRecord:
    """One event from YuniKorn's events API."""

    time: Annotated[Int64, Field(gt=0), at("timestampNano")]
    type: int = 0
    event_change_type: int = 0
    event_change_detail: int = 0
    subject: Annotated[str, at("objectID")] = ""
    reference: Annotated[str, at("referenceID")] = ""
    message: str = ""
    amounts: Annotated[dict[str, EventAmount], at("resource.resources")] = field(default_factory=dict)

    @property
    def happening(self) -> Happening | None:
        return _BY_NUMBERS.get((self.type, self.event_change_type, self.event_change_detail))
