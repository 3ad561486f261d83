"""This module says whom each leaf queue could evict, by its policies and today's usage, if an ask came."""

from functools import cache

import numpy as np
from pydantic import TypeAdapter

from reprieve.common.arrays import Floats
from reprieve.reviewing.exposure import OPEN, SAFE
from reprieve.yunikorn.partition import Ask
from reprieve.yunikorn.preemptor import Preemptor
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.state import Indexed, YuniKornState
from reprieve_models.yunikorn import Application


class YuniKornExposure:
    """This is the `Exposure` of a YuniKorn cluster: which running pods each leaf queue could preempt."""

    def __init__(self, state: YuniKornState) -> None:
        self._partitions = state.partitions
        self.running = [(pod.name, pod.queue) for each in state.partitions for pod in each.partition.pods]
        self.queues = [q.path for each in state.partitions for q in each.partition.queues.values() if q.leaf]

    def thresholds(self, queue: str) -> Floats:
        return np.concatenate([_thresholds(each, queue) for each in self._partitions])


def _thresholds(indexed: Indexed, path: str) -> Floats:
    partition, table = indexed.partition, indexed.table
    queue, safe = partition.queues.get(path), np.full(len(partition.pods), SAFE)
    if not (queue and queue.leaf and partition.preempts):
        return safe
    low, high = (newcomer(indexed, path, priority) for priority in (0, 1))
    has_room = all(amount > queue.used.get(name, 0) for name, amount in queue.guaranteed.items())
    if not (has_room and low.guarantees(path)):
        return safe
    # What an ask may take rises with its priority one for one, unless a priority fence is in between.
    at_zero, at_one = (each.highest_priorities()[table.queue] for each in (low, high))
    fenced = np.where(table.priority <= at_zero, OPEN, SAFE)
    return np.where(table.movable, np.where(at_zero == at_one, fenced, table.priority - at_zero), SAFE)


def newcomer(indexed: Indexed, path: str, priority: int) -> Preemptor:
    """An ask for nothing, which still shows whom the queue's policies let it take."""
    ask = Ask("", "", path, {}, priority, 0, "", True, _blank(), _blank().requests[0])
    return Preemptor(AskAttempt(indexed.partition, ask, 0, {}), indexed.table)


@cache
def _blank() -> Application:
    requests = [{"allocationKey": "ask", "requestTime": 0}]
    return TypeAdapter(Application).validate_python({"applicationID": "", "requests": requests})
