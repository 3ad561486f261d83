"""The bodies of requests. Each is data for one function of the library: never a path, code or a URL."""

from typing import Annotated, Any, ClassVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Discriminator, Field, Tag

from reprieve import api
from reprieve.cluster import Cluster
from reprieve_models import Plan, Proposal, Verdict
from reprieve_models.plans import Flavors

_Seconds = Annotated[float, Field(ge=0, description="Seconds for the search. The server has a maximum")]


class Question(BaseModel):
    """An option that is absent or null has the library's default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    answer: ClassVar[type[BaseModel]]
    subject: ClassVar[str] = "workload"

    objects: list[Any] | dict[str, Any] = Field(description="Kubernetes objects, or a YuniKorn state dump")
    now: AwareDatetime | None = Field(None, description="By default, the newest time in the objects")
    facts: dict[str, Any] | None = Field(None, description="What a YuniKorn state dump lacks")
    objective: str | list[str] | None = Field(None, description="A preset, or names of measures in order")
    guard: bool | None = None
    weights: dict[str, float] | None = Field(None, description="GPU-equivalents for a unit of a resource")

    def ask(self, cluster: Cluster, options: dict[str, Any]) -> BaseModel:
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """Return the arguments of the library's function, but for the cluster."""
        return {name: value for name, value in self if value is not None and name not in _CLUSTER}


_CLUSTER = ("objects", "now", "facts")


class _Search(BaseModel):
    policy: str | None = Field(None, description="optimal, greedy, or the name of an installed plug-in")
    time_limit: _Seconds | None = None


class _Rules(BaseModel):
    flavors: str | Flavors | None = Field(
        None, description="auto, keep, any, or pod set to resource to flavor"
    )
    strict: bool | None = Field(None, description="YuniKorn: take no queue below its guarantee")


class Solve(_Search, _Rules, Question):
    """Decide whom to evict so that a pending workload can start."""

    answer = Plan
    workload: str = Field(description="namespace/name, or the key of a YuniKorn ask")

    def ask(self, cluster: Cluster, options: dict[str, Any]) -> Plan:
        return api.solve(cluster, **options)


class EnforceQuota(_Search, Question):
    """Decide whom to evict from a YuniKorn queue that is above its max."""

    answer = Plan
    subject = "queue"
    queue: str
    reach_max: bool | None = None

    def ask(self, cluster: Cluster, options: dict[str, Any]) -> Plan:
        return api.enforce_quota(cluster, **options)


class BareProposal(Proposal):
    """A misspelt key would otherwise pass as a proposal to evict nobody."""

    model_config = ConfigDict(extra="forbid")


def _form_of(plan: object) -> str:
    return "whole" if isinstance(plan, dict) and "outcome" in plan else "bare"


class Check(_Rules, Question):
    """Say which rules a plan breaks."""

    answer = Verdict
    workload: str
    plan: Annotated[
        Annotated[Plan, Tag("whole")] | Annotated[BareProposal, Tag("bare")], Discriminator(_form_of)
    ]

    def ask(self, cluster: Cluster, options: dict[str, Any]) -> Verdict:
        return api.check(cluster, **options)


QUESTIONS: dict[str, type[Question]] = {"solve": Solve, "check": Check, "enforce-quota": EnforceQuota}
"""By their path under /v1."""
