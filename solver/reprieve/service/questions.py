"""This module defines the bodies of requests.

Each is data for one function of the library, and never holds a path, code or a URL.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Discriminator, Field, Tag

from reprieve import api
from reprieve.contract.protections import PROTECTIONS, SOFT
from reprieve_models import Batch, Plan, Proposal, Verdict
from reprieve_models.plans import Flavors

_CLUSTER = ("objects", "now", "facts", "queues", "jobs", "nodes")
_AMOUNT = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?[a-z]{0,3}")


def _by_name(given: str | list[str]) -> str | list[str]:
    """An installed plug-in might take its argument for a file or a URL, so it gets only an amount."""
    for text in [given] if isinstance(given, str) else given:
        name, has_argument, argument = text.partition("=")
        if has_argument and not _AMOUNT.fullmatch(argument.strip()):
            raise ValueError(f"over HTTP, the argument of {name[:60]!r} must be an amount, such as 3 or 10m")
    return given


def _objective(given: str | list[str]) -> str | list[str]:
    _by_name(given.split(",") if isinstance(given, str) else given)
    return given


def _protections(given: str | list[str]) -> str | list[str]:
    listed = [each.removeprefix(SOFT) for each in ([given] if isinstance(given, str) else given)]
    _by_name([each for each in listed if each.partition("=")[0] not in PROTECTIONS.built_in])
    return given


def _option(meaning: str) -> Any:
    return Field(None, description=meaning)


class RequestBody(BaseModel):
    """This is what all requests share. An option that is absent or null has the library's default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    function: ClassVar[Callable[..., BaseModel]]
    answer: ClassVar[type[BaseModel]]
    subject: ClassVar[str] = "workload"

    objects: list[Any] | dict[str, Any] | None = _option("Kubernetes objects, or a YuniKorn state dump")
    queues: list[Any] | None = _option("In place of objects: plain queues, with their jobs and maybe nodes")
    jobs: list[Any] | None = None
    nodes: list[Any] | None = None
    now: AwareDatetime | None = _option("By default, the newest time in the objects")
    facts: dict[str, Any] | None = _option("What a YuniKorn state dump lacks")
    guard: bool | None = None
    weights: dict[str, float] | None = _option("GPU-equivalents for a unit of a resource")
    protections: Annotated[str | list[str], AfterValidator(_protections)] | None = _option(
        "Such as min-runtime=10m"
    )

    def options(self) -> dict[str, Any]:
        """Return the arguments of the library's function, but for the cluster."""
        return {name: value for name, value in self if value is not None and name not in _CLUSTER}


class _Timed(BaseModel):
    time_limit: Annotated[float, Field(ge=0)] | None = _option("In seconds. The server has a maximum")


class _Measured(BaseModel):
    objective: Annotated[str | list[str], AfterValidator(_objective)] | None = _option(
        "A preset, or names of measures in order"
    )


class _Planned(_Timed, _Measured):
    policy: Annotated[str, AfterValidator(_by_name)] | None = _option("optimal, greedy, or a plug-in's name")
    method: str | None = _option("auto, or cp-sat for the plain model with no shortcut")


class _Ruled(BaseModel):
    flavors: str | Flavors | None = _option("auto, keep, any, or pod set to resource to flavor")
    strict: bool | None = _option("YuniKorn: take no queue below its guarantee")


class Solve(_Planned, _Ruled, RequestBody):
    """Decide whom to evict so that a pending workload can start."""

    function, answer = api.solve, Plan
    workload: str = Field(description="namespace/name, or the key of a YuniKorn ask")
    rescue: str | None = _option("move, to move running jobs where no eviction will do")
    rivals: bool | None = _option("Also name those who would get the freed room first")


class SolveBatch(_Timed, _Ruled, RequestBody):
    """Admit as many of several workloads as can be, and then evict fewest."""

    function, answer, subject = api.solve_batch, Batch, "workloads"
    workloads: list[str]


class EnforceQuota(_Planned, RequestBody):
    """Decide whom to evict from a YuniKorn queue that is above its max."""

    function, answer, subject = api.enforce_quota, Plan, "queue"
    queue: str
    reach_max: bool | None = None


class BareProposal(Proposal):
    """This is a proposal that refuses unknown keys, so that a typo cannot mean "evict nobody"."""

    model_config = ConfigDict(extra="forbid")


def _form_of(plan: object) -> str:
    return "whole" if isinstance(plan, dict) and "outcome" in plan else "bare"


class Check(_Measured, _Ruled, RequestBody):
    """Say which rules a plan breaks."""

    function, answer = api.check, Verdict
    workload: str
    plan: Annotated[
        Annotated[Plan, Tag("whole")] | Annotated[BareProposal, Tag("bare")], Discriminator(_form_of)
    ]


QUESTIONS: dict[str, type[RequestBody]] = {
    "solve": Solve,
    "solve-batch": SolveBatch,
    "check": Check,
    "enforce-quota": EnforceQuota,
}
"""By their path under /v1."""
