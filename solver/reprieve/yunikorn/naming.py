"""This module lists the names by which people know an ask: its pod's, its key, and its queues'."""

from collections.abc import Iterator
from itertools import accumulate

from reprieve.contract.naming import NamedWorkload, Naming, Stage
from reprieve.yunikorn import partition
from reprieve.yunikorn.state import YuniKornState


def _listings(state: YuniKornState) -> Iterator[NamedWorkload]:
    for indexed in state.partitions:
        yield from (_listing(each, Stage.PENDING) for each in indexed.partition.asks.values())
        yield from (_listing(each, Stage.STARTED) for each in indexed.partition.pods)


def _listing(claim: partition.Ask | partition.AllocatedPod, stage: Stage) -> NamedWorkload:
    namespace, _, name = claim.name.rpartition("/")
    queues = list(accumulate(claim.queue.split("."), "{}.{}".format))
    return NamedWorkload(claim.key, namespace, [("Ask", claim.key), ("Pod", name)], queues, stage, claim.name)


def _queues(state: YuniKornState) -> Iterator[str]:
    return (path for each in state.partitions for path in each.partition.queues)


NAMING = Naming(_listings, _queues, dict.fromkeys(("pod", "pods", "po"), "Pod") | {"ask": "Ask"})
