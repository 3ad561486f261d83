"""Queues, jobs and nodes in the words that every scheduler shares. docs/plain.md describes them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from reprieve_models.named import Named
from reprieve_models.quantities import NANO, billionths_in, is_bytes
from reprieve_models.record import Count, Int32, Name, Text


def _countable(amounts: object) -> dict[str, Any]:
    if not isinstance(amounts, Mapping) or not all(isinstance(each, str) and each for each in amounts):
        raise ValueError("expected a mapping of resources to amounts")
    for name, amount in amounts.items():
        if name == "pods":
            raise ValueError("this name is reserved for the count of tasks")
        if billionths_in(amount) % NANO and name != "cpu" and not is_bytes(name):
            raise ValueError(
                f"{amount} {name} is not whole; count it in a smaller unit, such as {name}-milli"
            )
    return dict(amounts)


Amounts = Annotated[
    Mapping[str, float | str], PlainValidator(_countable, dict[str, float | str]), PlainSerializer(dict)
]


class Queue(Named):
    """A queue in a tree of queues. Those under one root lend each other what they do not use."""

    kind = "Queue"
    parent: Text | None = None
    guarantee: Amounts = {}
    """What it is promised. That of a queue with children is shared by them, on top of their own."""
    borrowing_limit: Amounts = {}
    """The most that it may use above its guarantee. A resource that is left out has no limit."""
    lending_limit: Amounts = {}
    """The most of its guarantee that others may use."""
    weight: Annotated[float, Field(ge=0)] | None = None
    """Its part of what is spare, 1 by default. A weight on any queue turns fair sharing on."""
    reclaim: Literal["any", "lower-priority", "never"] = "any"
    """Which jobs of borrowers it evicts to get its guarantee back."""
    preempt_own: Literal["lower-priority", "lower-or-newer", "never"] = "lower-priority"
    """Which of its own jobs it evicts."""
    preempt_to_borrow: Literal["lower-priority", "never"] = "never"
    """Which jobs of borrowers it evicts in order to borrow itself. Fair sharing has its own rule."""


class Job(Named):
    """A job of equal tasks that start together. It runs if it has `started`, and waits otherwise."""

    kind = "Job"
    queue: Text
    requests: Amounts
    """What each task needs."""
    tasks: Annotated[Count, Field(ge=1)] = 1
    priority: Int32 = 0
    labels: Mapping[str, Text] = {}
    """For protections and plug-ins."""
    submitted: AwareDatetime | None = None
    started: AwareDatetime | None = None
    checkpoint: AwareDatetime | None = None
    """When it last saved its work."""
    checkpoint_interval_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    restart_s: Annotated[float, Field(ge=0, le=3600)] = 0
    """How long it takes to resume after an eviction."""
    expected_runtime_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """How long it is expected to run, from `started`. `explain` says from this when others start."""
    required_level: Text | None = None
    """All its tasks must lie in one domain of this level: `node`, or a key of the nodes' `within`."""
    nodes: Annotated[Sequence[Text], AfterValidator(tuple)] = ()
    """The node of each task, while it runs."""
    evictions: Count = 0
    """How often it has been evicted."""
    stopping: bool = False
    """It has been evicted, and still holds its resources."""


class Node(Named):
    """A machine. With nodes, a job starts only if its tasks also fit on them."""

    kind = "Node"
    capacity: Amounts
    within: Annotated[Mapping[Name, Text], Field(max_length=15)] = {}
    """The domains that it lies in, such as `{"block": "b1", "rack": "r7"}`."""


class Document(BaseModel):
    """A whole cluster as one YAML or JSON document."""

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)
    queues: Sequence[Queue] = ()
    jobs: Sequence[Job] = ()
    nodes: Sequence[Node] = ()
    now: AwareDatetime | None = None
    """By default, the newest time in the jobs."""
