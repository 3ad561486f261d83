"""This module reads what each LocalQueue has used lately, for admission fair sharing.

It follows Kueue's `CalcLocalQueueFSUsage`.
"""

from math import inf

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve_models.quantities import NANO
from reprieve_models.queues import ClusterQueue, LocalQueue


def shares_by_usage(snapshot: Snapshot, queue: ClusterQueue) -> bool:
    """Whether the usage of its LocalQueues orders a ClusterQueue's Workloads."""
    return snapshot.settings.weighs_usage and queue.name in snapshot.forest.by_usage


def local_usage(snapshot: Snapshot, key: str) -> float:
    """Return the weighted usage in a LocalQueue's status. `key` is its namespace/name."""
    local = snapshot.store.get("LocalQueue", key, LocalQueue)
    sharing = snapshot.settings.config.admission_fair_sharing
    if local is None or sharing is None:
        return 0.0
    consumed = sorted(local.consumed.items())
    usage = sum(sharing.resource_weights.get(name, 1.0) * (amount / NANO) for name, amount in consumed)
    return usage / (local.weight / NANO) if local.weight else inf
