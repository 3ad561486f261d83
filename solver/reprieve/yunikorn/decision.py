"""This module holds what the decisions for an ask and for a quota change have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from reprieve.contract.decision import Extended, Identity
from reprieve.measures.devices import devices_in
from reprieve.measures.objectives import MARKS
from reprieve.yunikorn.greedy import Ties
from reprieve.yunikorn.partition import AllocatedPod
from reprieve.yunikorn.table import Table
from reprieve_models.plans import RunningPod

SCHEDULER = "yunikorn be3bb487+3442+3506"
REASON = "PREEMPTED_BY_SCHEDULER"


@dataclass(kw_only=True)
class PodDecision(Extended):
    """This is the base of YuniKorn's decisions, whose victims are the pods of one partition."""

    workload: str
    now: datetime
    table: Table
    ties: Ties
    scheduler: str = field(default=SCHEDULER, init=False)
    guarded: tuple[str, ...] = field(default=("priority", *MARKS), init=False)

    def rows(self, names: Iterable[str]) -> list[int]:
        rows = self.table.partition.rows
        return [rows[name] for name in names if name in rows]


def identities(pods: Sequence[AllocatedPod]) -> list[Identity]:
    return [
        Identity(
            name=pod.key,
            uid=pod.key,
            queue=pod.queue,
            reason=REASON,
            gpus=devices_in(pod.resource.items()),
            pod=RunningPod(
                name=pod.name,
                application=pod.application,
                node=pod.node,
                opted_out=pod.opted_out,
                originator=pod.originator,
            ),
        )
        for pod in pods
    ]
