"""This module says what a change of settings does to running Workloads, before anyone preempts."""

from collections.abc import Iterator, Mapping

from reprieve.diagnosis.phrases import listed, quantity
from reprieve.kueue.cache.admissibility import local_queue
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models.reviews import RunningChange


def running_changes(before: Snapshot, after: Snapshot) -> Iterator[RunningChange]:
    for queue, in_queue in sorted(after.by_queue.items()):
        staying = {name: each for name, each in sorted(in_queue.holdings.items()) if not each.draining}
        if queue not in after.forest.queues:
            if staying and queue in before.forest.queues:
                text = (
                    f"ClusterQueue {queue} is deleted under {listed(staying)}. Kueue keeps it, admitting "
                    "nothing, until that has ended."
                )
                yield RunningChange(change="orphaned", queue=queue, workloads=list(staying), message=text)
            continue
        drained = drained_by(after, queue, staying)
        earlier = drained_by(before, queue, staying) if drained else {}
        for cause in dict.fromkeys(drained.values()):
            if names := [name for name, each in drained.items() if each == cause and name not in earlier]:
                text = f"Kueue evicts {listed(names)}, as {cause} has stopPolicy: HoldAndDrain."
                yield RunningChange(change="evicted", queue=queue, workloads=names, message=text)
        old, new = _excess(before, queue), _excess(after, queue)
        worse = {pair: amount for pair, amount in new.items() if amount > old.get(pair, 0)}
        names = [
            name for name, each in staying.items() if name not in drained and worse.keys() & each.usage.keys()
        ]
        if names:
            amounts = listed(
                f"{quantity(resource, amount)} in {flavor}" for (flavor, resource), amount in worse.items()
            )
            text = (
                f"{queue} uses {amounts} more than it could now be given. Kueue does not evict "
                f"{listed(names)} for that: `reprieve drain --queue {queue}` chooses whom to stop."
            )
            yield RunningChange(change="above-limit", queue=queue, workloads=names, message=text)


def drained_by(snapshot: Snapshot, queue: str, holdings: Mapping[str, Holding]) -> dict[str, str]:
    """For each of these that `HoldAndDrain` evicts, name the queue that says so."""
    if (known := snapshot.forest.queues.get(queue)) and known.stop_policy == "HoldAndDrain":
        return dict.fromkeys(holdings, f"ClusterQueue {queue}")
    workloads = filter(None, map(snapshot.workload, holdings))
    return {
        each.key: f"LocalQueue {local.key}"
        for each in workloads
        if (local := local_queue(snapshot, each)) and local.stop_policy == "HoldAndDrain"
    }


def _excess(snapshot: Snapshot, queue: str) -> dict[Pair, int]:
    """Usage above the most that the queue could have in an empty cluster."""
    tree, in_queue = snapshot.forest.tree_of.get(queue), snapshot.by_queue.get(queue)
    if not (tree and in_queue):
        return {}
    member = tree.members[tree.queues[queue]]
    most = {
        pair: tree.most_ever(member.index, pair) if pair in member.quotas else 0 for pair in in_queue.usage
    }
    return {pair: used - most[pair] for pair, used in in_queue.usage.items() if used > most[pair]}
