"""The queue tree of either scheduler."""

from reprieve.cluster import Cluster
from reprieve.diagnosis.kueue.queues import roots_of
from reprieve.diagnosis.yunikorn.queues import root_of
from reprieve.kueue.state import KueueState
from reprieve_models.explanations import QueueTree


def queue_tree(cluster: Cluster) -> QueueTree:
    """Return cohorts and queues with quota and usage, and the settings that cannot work as they read."""
    if isinstance(cluster._state, KueueState):
        roots = list(roots_of(cluster._state.snapshot))
    else:
        roots = [root_of(each.partition) for each in cluster._yunikorn().partitions]
    return QueueTree(roots=roots, warnings=cluster.warnings)
