"""YuniKorn's `queues.yaml`, with its own spellings of quantities and durations."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from reprieve_models.durations import parse_duration as parse_duration
from reprieve_models.quantities import parse_quantity, to_amount
from reprieve_models.record import Count, Text

_QUANTITY = re.compile(r"([0-9]{1,19})\s*(m|[kMGTPE]|[KMGTPE]i)?")


def parse_amounts(quantities: Mapping[str, str]) -> dict[str, int]:
    """Only `vcore` is counted in thousandths, and only it may end in `m`."""
    amounts = {}
    for name, text in quantities.items():
        found = _QUANTITY.fullmatch(text.strip())
        if found is None or (found[2] == "m" and name != "vcore"):
            raise ValueError(
                f"{name}: {text[:60]!r} is not a quantity that YuniKorn reads: use a whole number, such "
                "as 8 or 64Gi, or 500m for vcore"
            )
        billionths = parse_quantity(found[1] + (found[2] or ""))
        amounts[name] = to_amount("cpu" if name == "vcore" else "", billionths)
    return amounts


def _readable(quantities: dict[str, str]) -> dict[str, str]:
    parse_amounts(quantities)
    return quantities


Quantities = Annotated[dict[str, str], AfterValidator(_readable)]


class _Section(BaseModel):
    """The base of the sections of `queues.yaml`. Like YuniKorn, it refuses an unknown key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", ""),
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Resources(_Section):
    """The guaranteed and the maximum resources of a queue."""

    guaranteed: Quantities = {}
    max: Quantities = {}


class QueueLimit(_Section):
    """A limit on what some users or groups may run in a queue."""

    limit: Text = ""
    users: tuple[Text, ...] = ()
    groups: tuple[Text, ...] = ()
    max_resources: Quantities = {}
    max_applications: Count = 0


class ChildTemplate(_Section):
    """The settings that a queue has, or gives to the children that are created on demand."""

    resources: Resources = Field(default_factory=Resources)
    properties: dict[str, Text] = {}
    max_applications: Count = 0


class QueueSection(ChildTemplate):
    """A queue in `queues.yaml`, with its children."""

    name: Annotated[Text, Field(pattern=r"^[a-zA-Z0-9_:#/@-]{1,64}$"), AfterValidator(str.lower)]
    parent: bool = False
    submit_acl: Text = ""
    admin_acl: Text = ""
    child_template: ChildTemplate | None = None
    limits: tuple[QueueLimit, ...] = ()
    queues: tuple["QueueSection", ...] = ()

    @model_validator(mode="after")
    def _children_differ(self) -> Self:
        _require_distinct([each.name for each in self.queues], "queue")
        return self


class Switches(_Section):
    """The `preemption` section of a partition."""

    enabled: bool = True
    quota_preemption_enabled: bool = False


class PartitionSection(_Section):
    """A partition in `queues.yaml`, with its tree of queues."""

    name: Text = "default"
    queues: Annotated[tuple[QueueSection, ...], Field(min_length=1)]
    preemption: Switches = Field(default_factory=Switches)
    limits: tuple[QueueLimit, ...] = ()
    placement_rules: Any = None
    node_sort_policy: Any = None
    user_group_resolver: Any = None

    @property
    def root(self) -> QueueSection:
        """The file may leave the root out, and list its children."""
        if [each.name for each in self.queues] == ["root"]:
            return self.queues[0]
        return QueueSection(name="root", parent=True, queues=self.queues)

    @model_validator(mode="after")
    def _root_is_bare(self) -> Self:
        _require_distinct([each.name for each in self.queues], "queue")
        if self.root.resources.max or self.root.resources.guaranteed:
            raise ValueError("queue root: resources: the root takes none")
        return self


class QueueFile(_Section):
    """A whole `queues.yaml`."""

    partitions: Annotated[tuple[PartitionSection, ...], Field(min_length=1)]
    # The REST API adds the rest when it prints the configuration.
    checksum: Any = None
    extra: Any = None
    deadlock_detection_enabled: Any = None
    deadlock_timeout_seconds: Any = None

    @model_validator(mode="after")
    def _partitions_differ(self) -> Self:
        _require_distinct([each.name.lower() for each in self.partitions], "partition")
        return self


def _require_distinct(names: list[str], noun: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"the {noun} {name} is given twice")
        seen.add(name)
