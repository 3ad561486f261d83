"""The detection of Workloads that a ClusterQueue's status counts, but that are missing from the input."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated, NamedTuple

from reprieve.common.wording import some
from reprieve.kueue.cache.admissibility import cluster_queue
from reprieve.kueue.cache.holdings import Pair, QueueHoldings
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.reading.decoding import model_of, without_nulls
from reprieve_models import InputError, Notice
from reprieve_models.quantities import Quantity, to_amount
from reprieve_models.record import at, record
from reprieve_models.workloads import Workload

COLLECT = "kubectl get workloads -A -o yaml"
_NOTHING = QueueHoldings()
_LAG = timedelta(minutes=1)
"""How long a queue's status may go on counting a Workload that has left, since it is written later."""


@record
class _Total:
    name: str
    total: Quantity = 0


@record
class _FlavorUsage:
    name: str
    resources: tuple[_Total, ...] = ()


@record
class _Status:
    usage: Annotated[tuple[_FlavorUsage, ...], at("status.flavorsReservation", "status.flavorsUsage")] = ()
    reserving: Annotated[int, at("status.reservingWorkloads", "status.admittedWorkloads")] = 0
    pending_workloads: Annotated[int, at("status.pendingWorkloads")] = 0


class MissingUsage(NamedTuple):
    """The quota that a ClusterQueue's status shows as held, beyond what the input's Workloads hold."""

    queue: str
    reported: Mapping[Pair, int]
    """All the usage that the status shows, in the pairs where the input has less."""
    lacking: Mapping[Pair, int]
    workloads: int
    """How many Workloads are missing, or 0 if the status does not say."""


def reserved_by_status(snapshot: Snapshot, queue: str) -> dict[Pair, int]:
    usage = _status(snapshot, queue).usage
    return {(f.name, r.name): to_amount(r.name, r.total) for f in usage for r in f.resources}


def unseen_usage(snapshot: Snapshot, queues: Iterable[str], now: datetime) -> Iterator[MissingUsage]:
    for queue in queues:
        in_queue, totals = snapshot.by_queue.get(queue, _NOTHING), reserved_by_status(snapshot, queue)
        if reported := {pair: n for pair, n in totals.items() if n > in_queue.usage.get(pair, 0)}:
            gone = sum(
                _just_left(each, now)
                for each in _of_queue(snapshot, queue)
                if each.key not in in_queue.holdings
            )
            missing = _status(snapshot, queue).reserving - len(in_queue.holdings) - gone
            if missing > 0 or not gone:
                lacking = {pair: n - in_queue.usage.get(pair, 0) for pair, n in reported.items()}
                yield MissingUsage(queue, reported, lacking, max(missing, 0))


def unseen_notices(snapshot: Snapshot, queues: Iterable[str], now: datetime) -> list[Notice]:
    names = [each.queue for each in unseen_usage(snapshot, queues, now)]
    message = f"The status of ClusterQueue {some(names)} shows quota held by Workloads that the input lacks."
    return [Notice(code="missing-workloads", message=f"{message} Add `{COLLECT}`.")] if names else []


def unseen_pending(snapshot: Snapshot, queue: str, now: datetime) -> int:
    """Return how many more Workloads wait in a queue, by its status, than the input can account for."""
    waiting = _status(snapshot, queue).pending_workloads
    for each in _of_queue(snapshot, queue) if waiting else ():
        waiting -= each.key in snapshot.pending or any(now - moment <= _LAG for moment in each.times())
    return max(waiting, 0)


def _status(snapshot: Snapshot, queue: str) -> _Status:
    return _status_in(snapshot.store.entries("ClusterQueue")[queue].source)


@lru_cache(maxsize=4096)
def _status_in(source: bytes) -> _Status:
    """The queue's model leaves the status out, as it changes with every admission and decides nothing."""
    if b'"status"' in source:
        with suppress(InputError):
            return model_of(_Status, without_nulls(source))
    return _Status()


def _of_queue(snapshot: Snapshot, queue: str) -> Iterator[Workload]:
    models = (entry.model for entry in snapshot.store.entries("Workload").values())
    for each in models:
        if isinstance(each, Workload) and (own := cluster_queue(snapshot, each)) and own.name == queue:
            yield each


def _just_left(workload: Workload, now: datetime) -> bool:
    ended = workload.has("Evicted") or workload.has("Finished")
    return ended and any(now - moment <= _LAG for moment in workload.times())
