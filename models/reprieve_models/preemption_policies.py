"""The PreemptionPolicy, in which an operator states reprieve's rules for a set of ClusterQueues.

Its CustomResourceDefinition is generated from `PolicySpec` and `PolicyStatus`, so the descriptions here are
what `kubectl explain` shows.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from reprieve_models.durations import parse_duration
from reprieve_models.kubernetes import Object, Requirement
from reprieve_models.record import Count, Int32, Name, Text, at, record

KIND, GROUP, VERSION, PLURAL = "PreemptionPolicy", "reprieve.dev", "v1", "preemptionpolicies"

Rescue = Literal["Never", "Evict", "Move"]


def _duration(text: str) -> str:
    if parse_duration(text) < 0:
        raise ValueError(f"{text[:60]!r} is negative")
    return text


Duration = Annotated[
    str,
    AfterValidator(_duration),
    # The digits are bounded, so that whatever the API server accepts can be read.
    WithJsonSchema(
        {
            "type": "string",
            "pattern": r"^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$",
        }
    ),
]
Names = Annotated[tuple[Name, ...], Field(min_length=1, max_length=5000)]


def _about(description: str, default: object = None, **more: Any) -> Any:
    return Field(default, description=description, **more)


class _Section(BaseModel):
    """A part of a policy. A field that it lacks is refused, since a misspelt one would protect nothing."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )
    alternatives: ClassVar[tuple[str, ...]] = ()
    """Fields of which at most one may be set."""
    needs_one: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Leave out a field that has no value, as the API server does."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @model_validator(mode="after")
    def _has_one_alternative(self) -> Self:
        chosen = [name for name in self.alternatives if getattr(self, name) is not None]
        if len(chosen) > 1 or (self.needs_one and not chosen):
            raise ValueError(self.rule_of_alternatives())
        return self

    @classmethod
    def rule_of_alternatives(cls) -> str:
        names = ", ".join(map(to_camel, cls.alternatives))
        return f"give {'exactly' if cls.needs_one else 'at most'} one of {names}"


class MatchExpression(_Section):
    """One condition on a label."""

    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[Text, ...] = ()


class PolicySelector(_Section):
    """A label selector. An empty one selects everything."""

    match_labels: dict[str, Text] = {}
    match_expressions: tuple[MatchExpression, ...] = ()

    @property
    def requirements(self) -> list[Requirement]:
        labels = (
            Requirement(key=key, operator="In", values=(one,)) for key, one in self.match_labels.items()
        )
        others = (
            Requirement(key=e.key, operator=e.operator, values=e.values) for e in self.match_expressions
        )
        return [*labels, *others]


class ProtectionRule(_Section):
    """One limit on which of the jobs that run in these queues may be evicted."""

    alternatives = ("do_not_evict", "min_runtime", "max_evictions", "queue_budget")
    needs_one = True

    do_not_evict: PolicySelector | None = _about("Spares the jobs whose Workload or pods have these labels.")
    min_runtime: Duration | None = _about("Spares a job until it has held its quota for this long.")
    max_evictions: Count | None = _about("Spares a job that has been preempted this many times.")
    queue_budget: Count | None = _about("Lets one preemptor evict at most this many jobs of each queue.")
    soft: bool = _about("Gives way where no plan keeps it. Otherwise the preemptor waits.", False)
    within_nominal: bool = _about("Covers only the jobs that run within their queue's nominal quota.", False)


class PatienceRule(_Section):
    """How long the preemptors of these queues wait before they evict. An empty section takes the defaults."""

    max_hold: Duration | None = _about("The longest hold. By default 8h.")
    top_max_hold: Duration | None = _about("The longest hold of the top priority. By default 30m.")
    class_max_hold: dict[str, Duration] | None = _about("The longest hold, by WorkloadPriorityClass.")
    wait_per_gpu_hour: Duration | None = _about("What one GPU waits per GPU-hour of harm. By default 20m.")
    eviction_cost: float | None = _about("The GPU-hours of harm in an eviction itself. By default 1.")
    urgency: float | None = _about("How many times less an urgent job waits. By default 10.")
    top_priority: Int32 | None = _about("The least priority that counts as the top.")
    hold_strict_fifo: bool | None = _about("Holds in StrictFIFO queues too.", alias="holdStrictFIFO")


class CheckpointDefaults(_Section):
    """What an eviction costs a job of these queues, unless an annotation says otherwise."""

    interval: Duration | None = _about("The work between two checkpoints.")
    restart_cost: Duration | None = _about("How long a job takes to resume.")


@record
class AssumedCosts(Object):
    """Our own kind of object, which states what `--checkpoint` and `--restart` do.

    It counts for every queue, after all annotations and policies.
    """

    checkpoints: Annotated[CheckpointDefaults, at("spec")]


class TenantAnnotations(_Section):
    """Bounds on reprieve's annotations, where a tenant has put them on a job or a LocalQueue."""

    ignore: (
        tuple[Literal["max-hold", "restart-cost", "checkpoint-interval", "last-checkpoint"], ...] | None
    ) = _about("The annotations that have no effect, each named without `reprieve/`.")
    shortest_max_hold: Duration | None = _about("A shorter `reprieve/max-hold` counts as this.")
    longest_restart_cost: Duration | None = _about("A longer `reprieve/restart-cost` counts as this.")
    longest_checkpoint_interval: Duration | None = _about(
        "A longer `reprieve/checkpoint-interval` counts as this."
    )


class RescueLimits(_Section):
    """Limits on the rescue of a job of these queues."""

    max_lost_work: float | None = _about("The most GPU-hours that one rescue may lose.", ge=0, le=1e12)
    move_from: Names | None = _about("Moves only jobs of these ClusterQueues. By default, those of any.")
    move_higher_priority: bool | None = _about("Also moves jobs of a higher priority than the rescued one.")
    min_move_interval: Duration | None = _about(
        "How long a moved job runs before its next move. By default 1h."
    )


class PolicySpec(_Section):
    """The rules, and the ClusterQueues that they cover. If it names no queues, it covers all."""

    alternatives = ("cluster_queues", "cohorts", "cluster_queue_selector")

    cluster_queues: Names | None = _about("Covers these ClusterQueues.")
    cohorts: Names | None = _about("Covers the ClusterQueues at any depth under these cohorts.")
    cluster_queue_selector: PolicySelector | None = _about("Covers the ClusterQueues with these labels.")
    protections: tuple[ProtectionRule, ...] = _about(
        "Limits on evicting what runs in these queues. Of the soft ones, the last gives way first.",
        (),
        max_length=64,
    )
    objective: Name | None = _about("What to minimise for the preemptors of these queues, as for `solve`.")
    patience: PatienceRule | None = None
    checkpoints: CheckpointDefaults | None = None
    tenant_annotations: TenantAnnotations | None = None
    rescue: Rescue | None = _about(
        "What to do for a job that Kueue finds no way to start: nothing, which is the default; evict as its "
        "queue's preemption policy allows; or that, and failing that move running jobs to other nodes."
    )
    rescue_limits: RescueLimits | None = None


class PolicyCondition(_Section):
    """The condition InForce: whether the controller acts on this policy."""

    type: str
    status: Literal["True", "False"]
    reason: str
    message: str
    last_transition_time: str
    observed_generation: int


class PolicyStatus(_Section):
    """What the acting controller makes of this policy."""

    conditions: tuple[PolicyCondition, ...] = ()
    cluster_queues: tuple[str, ...] = _about("The ClusterQueues in which it is in force.", ())
    problems: tuple[str, ...] = _about("What is wrong with it. The rest of it holds all the same.", ())
    observed_generation: int = 0


@record
class PreemptionPolicy(Object):
    """A PreemptionPolicy as it is read from a file or a cluster."""

    spec: Annotated[PolicySpec, at("spec")]
